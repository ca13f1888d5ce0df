//! Declares arrays, and prints the check and the address of an access.

use super::dialects::Gpu;
use super::interface::{Word, pointer_name};
use crate::emit::scalar::stored;
use crate::ir::{ArrayId, Binary, Kernel, Operation, Place, Space, ValueId};
use crate::{ParameterType, PartType, Type};

/// The arrays of one kernel.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    pub kernel: &'a Kernel,
    pub dialect: &'a Gpu,
    /// How each value is computed.
    pub operations: &'a [Option<Operation>],
}

impl<'a> Memory<'a> {
    fn space(self, array: ArrayId) -> &'a Space {
        &self.kernel.arrays[array.index()].space
    }

    fn name(self, array: ArrayId) -> String {
        match *self.space(array) {
            Space::Parameter(position) => pointer_name(position),
            Space::Shared(_) => format!("shared{}", array.0),
            Space::Local(_) => format!("private{}", array.0),
        }
    }

    /// The declaration of a parameter, a shared array or a local one.
    pub fn declaration(self, array: ArrayId) -> String {
        let element = self.kernel.arrays[array.index()].element;
        let (ty, name) = (stored(element.part()), self.name(array));
        let parts = |shape: &[usize]| element.parts() * shape.iter().product::<usize>();
        let Gpu {
            global_pointer,
            restrict,
            shared,
            ..
        } = self.dialect;
        let volatile = if self.kernel.may_lock() {
            "volatile "
        } else {
            ""
        };
        match self.space(array) {
            Space::Parameter(_) if self.kernel.writes(array) => {
                format!("{volatile}{global_pointer}{ty} *{name}")
            }
            Space::Parameter(_) => format!("const {global_pointer}{ty} *{restrict}{name}"),
            Space::Shared(shape) => format!("{shared}{volatile}{ty} {name}[{}]", parts(shape)),
            // A faulted item may leave the loop that fills it.
            Space::Local(shape) => format!("{ty} {name}[{}] = {{0}}", parts(shape)),
        }
    }

    pub fn length(self, array: ArrayId, axis: usize) -> String {
        match self.space(array) {
            Space::Parameter(position) => Word::Length(*position, axis).name(),
            Space::Shared(shape) | Space::Local(shape) => shape[axis].to_string(),
        }
    }

    /// The stride in elements, unless it is known to be 1.
    fn stride(self, array: ArrayId, axis: usize) -> Option<String> {
        match self.space(array) {
            Space::Parameter(position) => match self.kernel.signature.parameters[*position] {
                ParameterType::Array { unit_stride, .. } if unit_stride == Some(axis) => None,
                _ => Some(Word::Stride(*position, axis).name()),
            },
            Space::Shared(shape) | Space::Local(shape) => {
                let stride: usize = shape[axis + 1..].iter().product();
                (stride != 1).then(|| stride.to_string())
            }
        }
    }

    /// The condition that `place` is in bounds.
    pub fn in_bounds(self, place: &Place) -> String {
        let axes = place.checked();
        let tests = axes.map(|(axis, i)| format!("v{} < {}", i.0, self.length(place.array, axis)));
        tests.collect::<Vec<_>>().join(" && ")
    }

    /// What qualifies a pointer into `array`.
    pub fn pointer(self, array: ArrayId) -> &'static str {
        match self.space(array) {
            Space::Parameter(_) => self.dialect.global_pointer,
            Space::Shared(_) => self.dialect.shared_pointer,
            Space::Local(_) => "",
        }
    }

    /// The memory at `place`, which must be in bounds.
    pub fn element(self, place: &Place) -> String {
        let is_small = self.kernel.assumptions.is_small
            || !matches!(self.space(place.array), Space::Parameter(_));
        let ty = if is_small { Type::I32 } else { Type::I64 };
        let (mut terms, mut displacement) = (Vec::new(), 0);
        for (axis, &index) in place.indices.iter().enumerate() {
            terms.push(match self.stride(place.array, axis) {
                Some(stride) => format!("({ty})v{} * ({ty}){stride}", index.0),
                None => {
                    let (base, constant) = self
                        .displaced(index)
                        .filter(|_| is_small)
                        .unwrap_or((index, 0));
                    displacement += constant;
                    format!("({ty})v{}", base.0)
                }
            });
        }
        let (name, offset) = (self.name(place.array), terms.join(" + "));
        match self.kernel.arrays[place.array.index()].element.is_complex() {
            true => format!(
                "{name}[2 * (i64)({offset}) + {}]",
                2 * displacement + i32::from(place.part)
            ),
            false if displacement == 0 => format!("{name}[{offset}]"),
            false => format!("{name}[(i64)({offset}) + {displacement}]"),
        }
    }

    /// `index` as a value and a small constant, which a load takes for free. A compiler cannot part
    /// them, since it does not know that the sum is in bounds and so has not wrapped.
    fn displaced(self, index: ValueId) -> Option<(ValueId, i32)> {
        let is_wide = |value: ValueId| {
            matches!(
                self.kernel.values[value.index()],
                Type::I32 | Type::U32 | Type::I64 | Type::U64
            )
        };
        match self.operations[index.index()].filter(|_| is_wide(index))? {
            Operation::Cast(a) => self.displaced(a),
            Operation::Binary(operation @ (Binary::Add | Binary::Subtract), base, constant) => {
                let Operation::Constant(constant) = self.operations[constant.index()]? else {
                    return None;
                };
                let constant = i32::from(i16::try_from(constant.bits as i32).ok()?);
                Some((
                    base,
                    if operation == Binary::Add {
                        constant
                    } else {
                        -constant
                    },
                ))
            }
            _ => None,
        }
    }
}
