//! Calls of functions that are written in Python.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anabranch_kernel::Line;
use anabranch_kernel::syntax::{self, Callee};

use super::functions::{self, Outcome};
use super::tree::Function;
use super::types::{Array, Class, Form, Identity, Operation, Origin, Origins, Rules, Type};
use super::{Result, Scope, Value};

/// The deepest nest of calls. The package cannot count those of functions that are values.
const MOST_CALLS: usize = 200;

/// All that the code of a function depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub function: Identity,
    pub types: Vec<Type>,
    pub rules: Rules,
    /// Where one of the package's functions is called, which is where it fails.
    pub place: Option<Line>,
    /// Whether nothing takes the result, so that its paths may return different things.
    pub discards: bool,
}

pub(super) type Callable = (Callee, Outcome);

impl Call {
    /// A function that has no rules of its own takes its caller's.
    pub fn new(function: &Arc<Function>, types: Vec<Type>, callers: Rules) -> Self {
        Self {
            function: Identity(function.clone()),
            types,
            rules: match function.traits.rules.as_deref() {
                Some("numba") => Rules::Numba,
                Some(_) => Rules::NumPy,
                None => callers,
            },
            place: None,
            discards: false,
        }
    }
}

/// Mixes two of the numbers that tell places in the code apart.
pub(super) fn within(outer: usize, inner: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    (outer, inner).hash(&mut hasher);
    hasher.finish() as usize
}

impl Scope<'_> {
    /// `arguments` has one for each parameter.
    pub(super) fn call(
        &mut self,
        callee: &Identity,
        arguments: Vec<Value>,
        discards: bool,
    ) -> Result {
        let callee = &self.overload(callee, &arguments)?;
        if callee.0.traits.is_elementwise && arguments.iter().any(|one| one.ty.axes() > 0) {
            return self.lazy(Operation::Call(callee.clone()), arguments);
        }
        let (code, types): (Vec<_>, Vec<_>) = arguments.into_iter().map(|a| (a.expr, a.ty)).unzip();
        let is_library = callee.0.traits.is_library;
        let mut call = Call::new(&callee.0, types, self.rules);
        call.place = is_library.then(|| self.place());
        call.discards = discards && call.rules == Rules::Numba;
        if !self.program.calls.contains_key(&call) {
            self.enter(&call)?;
        }
        let (source, outcome) = self.program.calls[&call].clone()?;
        self.effects += usize::from(outcome.has_effects);
        let given: Origins = call.types.iter().flat_map(Type::origins).collect();
        let is_outer = |origin: &Origin| given.contains(origin) || !origin.is_made();
        self.memory
            .store(outcome.written.into_iter().filter(is_outer).collect());
        if outcome.waits {
            self.memory.wait();
        }
        let keeps_known = is_library || call.rules == Rules::Numba;
        let ty = self.returned(&outcome.result, &given, keeps_known);
        let expr = self.invoke(source, code);
        Ok(Value { expr, ty })
    }

    /// Specialises the function of `call`, which has not been met before.
    fn enter(&mut self, call: &Call) -> Result<()> {
        let name = &call.function.0.name;
        let mut open = self.program.open.iter();
        let is_again = |open: &Call| {
            open.function == call.function && (call.place.is_none() || open.types == call.types)
        };
        if open.any(is_again) {
            return self.fail(format!(
                "kernels have no recursion, but `{name}` calls itself: use a loop"
            ));
        } else if self.program.open.len() > MOST_CALLS {
            return self.fail("this nests too deeply: give some of its parts names");
        }
        self.program.open.push(call.clone());
        let made = functions::specialise(self.program, call, false).map(|(tree, outcome)| {
            let source = syntax::Source(Arc::new(move || tree.clone()));
            (Callee::Device(source), outcome)
        });
        self.program.open.pop();
        self.program.calls.insert(call.clone(), made);
        Ok(())
    }

    /// A result as its caller sees it. Each call has its own of the arrays that the function makes.
    fn returned(&mut self, ty: &Type, given: &Origins, keeps_known: bool) -> Type {
        match ty {
            // A store wraps what a user's function returns, though it refuses such a constant.
            Type::Number(number, _) if !keeps_known && number.class() != Class::Bool => {
                ty.unknown()
            }
            Type::Array(array) => {
                let mut own = |&origin: &Origin| match origin {
                    _ if given.contains(&origin) => origin,
                    Origin::Local(site) => self.made(Origin::Local(within(self.site, site))),
                    Origin::Shared(site) => Origin::Shared(within(self.site, site)),
                    other => other,
                };
                Type::Array(Array {
                    origins: array.origins.iter().map(&mut own).collect(),
                    ..array.clone()
                })
            }
            _ => {
                let keeps_known = keeps_known || ty.shape().is_some();
                ty.map(|member| self.returned(member, given, keeps_known))
            }
        }
    }

    /// Calls a value. The last of `given` have the `names`.
    pub(super) fn apply(&mut self, callee: Value, given: Vec<Value>, names: &[String]) -> Result {
        self.block(|this, before| {
            let callee = this.reusable(callee, before);
            let Type::Compound(Form::Function(function), _) = callee.ty.clone() else {
                return match (&callee.ty, names) {
                    (Type::Dtype(_), []) => this.builtin("call", &[&[callee], &given[..]].concat()),
                    (other, _) => this.fail(format!("{other} cannot be called")),
                };
            };
            let members = this.members(callee, before);
            let given = given
                .into_iter()
                .map(|one| this.keep(one, before))
                .collect();
            let arguments = this.bind(&function.0, members, given, names)?;
            this.call(&function, arguments, false)
        })
    }

    /// One value for each parameter, by Python's rules.
    fn bind(
        &self,
        function: &Function,
        mut members: Vec<Value>,
        mut given: Vec<Value>,
        names: &[String],
    ) -> Result<Vec<Value>> {
        let (traits, parameters, title) = (&function.traits, &function.parameters, &function.name);
        let defaults = members.split_off(traits.captured);
        let keywords = given.split_off(given.len() - names.len());
        let (count, most) = (given.len(), traits.positional);
        let rest = given.split_off(count.min(most));
        let mut bound: Vec<_> = members.into_iter().chain(given).map(Some).collect();
        bound.resize(parameters.len(), None);
        if traits.is_variadic {
            bound[traits.captured + most] = Some(self.tuple(rest));
        } else if count > most {
            return self.fail(format!("`{title}` takes {most} arguments, not {count}"));
        }
        for (name, value) in names.iter().zip(keywords) {
            let mut positions = traits.captured..parameters.len();
            match positions.find(|&at| parameters[at] == *name && bound[at].is_none()) {
                Some(position) => bound[position] = Some(value),
                None => {
                    return self.fail(format!("`{title}` cannot take the keyword `{name}` here"));
                }
            }
        }
        for (&position, value) in traits.defaults.iter().zip(defaults) {
            bound[position].get_or_insert(value);
        }
        let require = |(value, name): (Option<Value>, _)| match value {
            Some(value) => Ok(value),
            None => self.fail(format!("`{title}` needs the argument `{name}`")),
        };
        bound.into_iter().zip(parameters).map(require).collect()
    }
}
