//! The types of the built-in functions that give a view of an array.

use super::table::Class;
use super::{Error, Inference, USIZE};
use crate::launch::MAX_AXES;
use crate::syntax::Type;

/// Whether `name` is one of them. Each takes an array, and then integers of any types.
pub fn gives_view(name: &str) -> bool {
    matches!(
        name,
        "as_view" | "index_axis" | "slice_axis" | "insert_axis" | "permuted_axes" | "reshaped"
    )
}

impl Inference {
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
            ("as_view", axes, 0) | ("slice_axis", axes @ 1.., 4) => Some(axes),
            ("index_axis", axes, 2) => axes.checked_sub(1),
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
