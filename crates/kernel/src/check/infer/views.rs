//! The types of the built-in functions on whole arrays and views.

use super::builtins::Signature;
use super::table::Class;
use super::{Error, Inference, USIZE};
use crate::launch::MAX_AXES;
use crate::syntax::Type;

/// Whether `name` takes an array and then integers of any types, and gives a view of its numbers.
pub fn gives_view(name: &str) -> bool {
    matches!(
        name,
        "as_view"
            | "index_axis"
            | "slice_axis"
            | "insert_axis"
            | "permuted_axes"
            | "reshaped"
            | "t"
            | "s_index"
            | "s_from"
            | "s_to"
            | "s_through"
    )
}

impl Inference {
    /// The other parameters and the result of a method that only arrays have.
    pub fn array_signature(
        &self,
        name: &str,
        array: &Type,
        arguments: &[Type],
    ) -> Option<Signature> {
        let (element, axes) = match array {
            Type::Array(element, axes) => (element, *axes),
            Type::Fixed(element, _) => (element, 1),
            _ => return None,
        };
        let of = |axes| Type::Array(element.clone(), axes);
        let others = match arguments.get(1).map(|other| self.table.target(other)) {
            Some(Type::Array(_, axes)) => axes,
            _ => 1,
        };
        Some(match name {
            "range" | "range_through" if axes == 1 => {
                let ends = arguments.len().clamp(2, 3) - 1;
                (vec![USIZE; ends], Type::Reference(of(1).into()))
            }
            "fill" => (vec![*element.clone()], Type::UNIT),
            "assign" | "copy_from_slice" => (vec![of(others)], Type::UNIT),
            "sum" => (vec![], *element.clone()),
            "dot" if axes + others <= 2 => (vec![of(others)], *element.clone()),
            "dot" => (vec![of(others)], of(axes + others - 2)),
            _ => return None,
        })
    }

    /// Types a call, or says that too little is known for that yet.
    pub fn view(
        &mut self,
        name: &str,
        owner: &Type,
        arguments: &[Type],
        result: &Type,
    ) -> Result<bool, Error> {
        let Some((array, integers)) = arguments.split_first() else {
            return self.error(format!("`{name}` takes an array"));
        };
        self.expect(owner, &self.table.target(array))?;
        let array = self.table.resolve(owner);
        let (element, axes) = array.axes();
        if self.table.class(element) == Some(Class::Any) {
            return Ok(false);
        }
        let gives = match (name, axes.len(), integers.len()) {
            _ if !array.is_array() => None,
            ("as_view" | "t", axes, 0)
            | ("slice_axis" | "s_to" | "s_through", axes @ 1.., 4)
            | ("s_from", axes @ 1.., 3) => Some(axes),
            ("index_axis" | "s_index", axes, 2) => axes.checked_sub(1),
            ("insert_axis", axes, 2) => Some(axes + 1),
            ("permuted_axes", axes, given) if given == axes => Some(axes),
            ("reshaped", _, given) => Some(given),
            _ => None,
        };
        let Some(axes) = gives.filter(|&axes| axes <= MAX_AXES) else {
            let (array, given) = (self.table.describe(&array), integers.len());
            return self.error(format!(
                "{array} has no `{name}` that takes {given} integers"
            ));
        };
        for integer in integers {
            let integer = self.table.target(integer);
            if !matches!(integer, Type::Scalar(ty) if ty.is_integer()) {
                self.expect(&USIZE, &integer)?;
            }
        }
        let view = Type::Reference(Type::Array(element.clone().into(), axes).into());
        self.expect(result, &view).map(|()| true)
    }
}
