//! Functions whose body the program chooses by the types of their arguments, with Numba's `overload`.

use pyo3::prelude::*;

use super::tree::Translated;
use super::types::{Form, Identity, Type};
use super::{Result, Scope, Value};

/// A type as `anabranch._overloads` reads it: its kind, its dtype or text, its axes and its parts.
#[derive(Clone, PartialEq, Eq, Hash, IntoPyObject)]
pub(super) struct Described(&'static str, String, usize, Vec<Described>);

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
            Type::Dtype(number) => leaf("dtype", number.element.numpy_name()),
            Type::Text(text, _) => leaf("text", text),
            Type::Compound(Form::Function(function), _) => leaf("function", &function.0.name),
            Type::Tuple(parts) => Self(
                "tuple",
                String::new(),
                0,
                parts.iter().map(Self::of).collect(),
            ),
            other => leaf("other", &other.to_string()),
        }
    }
}

impl Scope<'_> {
    /// The function that a call of `callee` runs.
    pub(super) fn overload(&mut self, callee: &Identity, arguments: &[Value]) -> Result<Identity> {
        let Some(choose) = &callee.0.traits.choose else {
            return Ok(callee.clone());
        };
        let types: Vec<_> = arguments.iter().map(|one| Described::of(&one.ty)).collect();
        let known = self.program.chosen.entry((callee.clone(), types.clone()));
        let chosen = known.or_insert_with(|| {
            Python::attach(|py| {
                let chosen = choose.bind(py).call1((types,));
                chosen
                    .and_then(|chosen| Ok(Identity(chosen.cast::<Translated>()?.get().0.clone())))
                    .map_err(|error| error.value(py).to_string())
            })
        });
        chosen.clone().or_else(|why| self.fail(why))
    }
}
