//! Declares arrays, and prints the check and the address of an access.

use super::dialects::Gpu;
use super::interface::Slot;
use crate::emit::scalar::stored;
use crate::ir::{ArrayId, Kernel, Place, Space};
use crate::{ParameterType, PartType};

/// The arrays of one kernel.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    pub kernel: &'a Kernel,
    pub dialect: &'a Gpu,
}

impl<'a> Memory<'a> {
    fn space(self, array: ArrayId) -> &'a Space {
        &self.kernel.arrays[array.index()].space
    }

    fn name(self, array: ArrayId) -> String {
        match *self.space(array) {
            Space::Parameter(position) => Slot::Array(position).name(),
            Space::Shared(_) => format!("shared{}", array.0),
            Space::Local(_) => format!("private{}", array.0),
        }
    }

    /// The declaration of a parameter, a shared array or a local one.
    ///
    /// What another item may write is `volatile`. A compiler could otherwise load an index again
    /// after its check, and a race would become an access out of bounds.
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
        match self.space(array) {
            Space::Parameter(_) if self.kernel.writes(array) => {
                format!("volatile {global_pointer}{ty} *{name}")
            }
            Space::Parameter(_) => format!("const {global_pointer}{ty} *{restrict}{name}"),
            Space::Shared(shape) => format!("{shared}volatile {ty} {name}[{}]", parts(shape)),
            // A faulted item may leave the loop that fills it.
            Space::Local(shape) => format!("{ty} {name}[{}] = {{0}}", parts(shape)),
        }
    }

    pub fn length(self, array: ArrayId, axis: usize) -> String {
        match self.space(array) {
            Space::Parameter(position) => Slot::Length(*position, axis).name(),
            Space::Shared(shape) | Space::Local(shape) => shape[axis].to_string(),
        }
    }

    /// The stride in elements, unless it is known to be 1.
    fn stride(self, array: ArrayId, axis: usize) -> Option<String> {
        match self.space(array) {
            Space::Parameter(position) => match self.kernel.signature.parameters[*position] {
                ParameterType::Array { unit_stride, .. } if unit_stride == Some(axis) => None,
                _ => Some(Slot::Stride(*position, axis).name()),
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

    /// The memory at `place`, which must be in bounds.
    pub fn element(self, place: &Place) -> String {
        let mut terms = Vec::new();
        if let Space::Parameter(position) = *self.space(place.array) {
            terms.push(Slot::Origin(position).name());
        }
        for (axis, index) in place.indices.iter().enumerate() {
            terms.push(match self.stride(place.array, axis) {
                Some(stride) => format!("(i64)v{} * {stride}", index.0),
                None => format!("(i64)v{}", index.0),
            });
        }
        let (name, offset) = (self.name(place.array), terms.join(" + "));
        match self.kernel.arrays[place.array.index()].element.is_complex() {
            true => format!("{name}[2 * ({offset}) + {}]", place.part),
            false => format!("{name}[{offset}]"),
        }
    }
}
