//! Calling codelets by name, with accesses that are put together at run time.

use std::any::{Any, type_name};
use std::collections::BTreeMap;

use anabranch_core::{at_caller, invalid, short_type_name};
use anabranch_engine::Fault;

use crate::{
    Access, Codelet, Commute, ErrorKind, Flow, Read, Reduce, Result, Scratch, Task, Update, With,
    Write,
};

/// Fails with what is wrong with the arguments.
type Submit = dyn Fn(With<'_, '_>, Given, Erased) -> Result<Task, String> + Send + Sync;

/// Codelets by name, for [`Flow::call_by_name`].
#[derive(Default)]
pub struct Registry(BTreeMap<String, Box<Submit>>);

/// One access of any mode and type. Make it with `into`, as in `x.read().into()`.
#[derive(Debug)]
pub struct AnyAccess(Erased);

#[derive(Debug)]
struct Erased {
    value: Box<dyn Any>,
    type_name: &'static str,
}

/// The accesses of a call, as they are being matched with the codelet's.
pub struct Given {
    accesses: Vec<AnyAccess>,
    taken: usize,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `codelet` under its name.
    ///
    /// # Errors
    /// If the name is taken.
    #[track_caller]
    pub fn register<A: Access, P: Send + 'static>(&mut self, codelet: Codelet<A, P>) -> Result {
        let name = codelet.name().to_owned();
        if self.0.contains_key(&name) {
            return invalid(format!("a codelet named {name:?} is already registered"));
        }
        let call = move |with: With<'_, '_>, given: Given, parameter: Erased| {
            let accesses = given.take_all::<A>()?;
            match parameter.value.downcast() {
                Ok(parameter) => Ok(with.call(&codelet, accesses, *parameter)),
                Err(_) => Err(mismatch::<P>("its parameter", parameter.type_name)),
            }
        };
        self.0.insert(name, Box::new(call));
        Ok(())
    }

    /// The codelets' names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Flow<'_> {
    /// Submits a task that runs the codelet called `name`. `accesses` is the codelet's access list
    /// written flat. A `Vec` or `Option` in it takes as many as match and can be spared.
    ///
    /// # Errors
    /// If there is no such codelet, or the number, modes or types of the accesses or the type of
    /// the parameter are not those that it declares. Nothing is submitted then.
    #[track_caller]
    pub fn call_by_name(
        &mut self,
        registry: &Registry,
        name: &str,
        accesses: impl IntoIterator<Item = AnyAccess>,
        parameter: impl Any,
    ) -> Result<Task> {
        self.with()
            .call_by_name(registry, name, accesses, parameter)
    }
}

impl With<'_, '_> {
    /// Submits a task that runs the codelet called `name`. See [`Flow::call_by_name`].
    #[track_caller]
    pub fn call_by_name(
        self,
        registry: &Registry,
        name: &str,
        accesses: impl IntoIterator<Item = AnyAccess>,
        parameter: impl Any,
    ) -> Result<Task> {
        let Some(call) = registry.0.get(name) else {
            return invalid(format!(
                "there is no codelet named {name:?} in {registry:?}"
            ));
        };
        let accesses = accesses.into_iter().collect();
        let task = call(self, Given { accesses, taken: 0 }, Erased::new(parameter));
        let explain = |problem| format!("codelet {name:?} {problem}");
        at_caller(task.map_err(|why| Fault::new(ErrorKind::SignatureMismatch, explain(why))))
    }
}

impl Erased {
    fn new<T: Any>(value: T) -> Self {
        Self {
            value: Box::new(value),
            type_name: type_name::<T>(),
        }
    }
}

fn mismatch<T>(role: &str, found: &str) -> String {
    let (wanted, found) = (short_type_name(type_name::<T>()), short_type_name(found));
    format!("takes {wanted} as {role}, but was given {found}")
}

impl Given {
    fn take_all<A: Access>(mut self) -> Result<A, String> {
        let (declared, total) = (type_name::<A>(), self.accesses.len());
        let wrong_count = || {
            format!(
                "takes the accesses {}, but was given {total}",
                short_type_name(declared)
            )
        };
        if total < A::FEWEST {
            return Err(wrong_count());
        }
        let accesses = A::take(&mut self, 0)?;
        (self.taken == total)
            .then_some(accesses)
            .ok_or_else(wrong_count)
    }

    pub(crate) fn take<T: Any + Clone>(&mut self) -> Result<T, String> {
        let next = self.accesses.get(self.taken).map(|access| &access.0);
        self.taken += 1;
        next.and_then(|next| next.value.downcast_ref().cloned())
            .ok_or_else(|| {
                let found = next.map_or("none", |next| next.type_name);
                mismatch::<T>(&format!("access {}", self.taken), found)
            })
    }

    /// The next item of a list, if there is one and `reserved` accesses are left after it.
    pub(crate) fn take_if_next<A: Access>(&mut self, reserved: usize) -> Option<A> {
        let before = self.taken;
        let item = A::take(self, reserved).ok();
        let item =
            item.filter(|_| self.taken > before && self.taken + reserved <= self.accesses.len());
        if item.is_none() {
            self.taken = before;
        }
        item
    }
}

macro_rules! any_access {
    ($($mode:ident<$($parameter:ident),*>),*) => {$(
        impl<$($parameter),*> From<$mode<$($parameter),*>> for AnyAccess
        where
            $mode<$($parameter),*>: Access,
        {
            fn from(access: $mode<$($parameter),*>) -> Self {
                Self(Erased::new(access))
            }
        }
    )*};
}

any_access!(Read<H>, Update<H>, Write<H>, Commute<H>, Reduce<H, O>, Scratch<E, D>);

impl std::fmt::Debug for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
