//! Functions whose body the program chooses by the types of their arguments, with Numba's `overload`.
//!
//! Choosing runs the program's code, which may need locks that the launching thread holds. So a
//! specialisation only notes the calls that lack a body, and is made again once that thread has chosen.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::tree::Translated;
use super::types::{Form, Identity, Type};
use super::{Result, Scope, Value};

/// A type as `anabranch._overloads` reads it: its kind, its name, its axes and its parts.
#[derive(Clone, PartialEq, Eq, Hash, IntoPyObject)]
struct Described(&'static str, String, usize, Vec<Described>);

impl Described {
    fn of(ty: &Type) -> Self {
        let leaf = |kind, name: &str| Self(kind, name.to_owned(), ty.axes(), Vec::new());
        match ty {
            Type::None => leaf("none", ""),
            Type::Number(number, _) | Type::Widening(number) => {
                leaf("number", number.element.numpy_name())
            }
            Type::Array(array) => leaf("array", array.element.numpy_name()),
            Type::Compound(Form::Lazy(_, _, element), _) => leaf("array", &Self::of(element).1),
            Type::Text(..) => leaf("text", ""),
            Type::Compound(Form::Function(function), _) => leaf("function", &function.0.name),
            Type::Tuple(parts) => {
                let parts = parts.iter().map(Self::of).collect();
                Self("tuple", String::new(), 0, parts)
            }
            other => leaf("other", &other.to_string()),
        }
    }
}

/// The body for each call of an overloaded function, or why it has none.
#[derive(Clone, Default)]
pub struct Bodies {
    chosen: HashMap<(Identity, Described), std::result::Result<Identity, String>>,
    wanted: Vec<(Identity, Described)>,
}

impl Bodies {
    /// Chooses those that are wanted, and says whether any was.
    pub fn choose(&mut self, py: Python<'_>) -> PyResult<bool> {
        let any = !self.wanted.is_empty();
        for call in std::mem::take(&mut self.wanted) {
            let choose = call.0.0.traits.choose.as_ref().expect("it is overloaded");
            let answer = choose.bind(py).call1((call.1.clone(),))?;
            let body = match answer.cast::<Translated>() {
                Ok(body) => Ok(Identity(body.get().0.clone())),
                Err(_) => Err(answer.extract()?),
            };
            self.chosen.insert(call, body);
        }
        Ok(any)
    }
}

impl Scope<'_> {
    /// The function that a call of `callee` runs. An overloaded one takes its arguments as one tuple.
    pub(super) fn overload(&mut self, callee: &Identity, arguments: &[Value]) -> Result<Identity> {
        if callee.0.traits.choose.is_none() {
            return Ok(callee.clone());
        }
        let call = (callee.clone(), Described::of(&arguments[0].ty));
        let bodies = &mut self.program.bodies;
        let body = bodies.chosen.get(&call).cloned();
        if body.is_none() && !bodies.wanted.contains(&call) {
            bodies.wanted.push(call);
        }
        (body.unwrap_or_else(|| Err("its body is not chosen yet".into())))
            .or_else(|why| self.fail(why))
    }
}
