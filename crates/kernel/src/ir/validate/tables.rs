//! Checks that a program's signature, arrays and sites agree.

use super::require;
use crate::ParameterType;
use crate::ir::{Program, SiteKind, Space};
use crate::launch::MAX_AXES;

pub fn validate(program: &Program) -> Result<(), String> {
    let parameters = &program.signature.parameters;
    require(
        program.parameter_names.len() == parameters.len(),
        "each parameter needs one name",
    )?;
    let mut arrays = program.arrays.iter();
    for (position, &parameter) in parameters.iter().enumerate() {
        if let ParameterType::Array {
            element,
            axes,
            unit_stride,
        } = parameter
        {
            require(
                (1..=MAX_AXES).contains(&axes) && unit_stride.is_none_or(|axis| axis < axes),
                "a parameter's axes are out of range",
            )?;
            let listed = arrays.next().map(|array| (&array.space, array.element));
            require(
                listed == Some((&Space::Parameter(position), element)),
                "the arrays do not start with the array parameters",
            )?;
        }
    }
    for array in arrays {
        let shape = match &array.space {
            Space::Local(shape) => shape,
            Space::Shared(shape) if program.signature.grouped => shape,
            Space::Shared(_) => return Err("a shared array needs groups".to_owned()),
            Space::Parameter(_) => return Err("an array has no parameter".to_owned()),
        };
        let bytes = (shape.iter()).try_fold(array.element.size(), |n, &m| n.checked_mul(m));
        require(
            (1..=MAX_AXES).contains(&shape.len()) && bytes.is_some_and(|bytes| bytes > 0),
            "an array's shape is empty or too large",
        )?;
    }
    program.sites.iter().try_for_each(|site| match site.kind {
        SiteKind::Access(array) => require(
            array.index() < program.arrays.len(),
            "a site names no array",
        ),
        _ => Ok(()),
    })
}
