//! Where each array is: behind a parameter, or in the scratch memory of a group or a run of lanes.

use super::super::text::put;
use super::Walker;
use crate::ir::{ArrayId, Space};
use crate::{ElementType, ParameterType};

/// Where an array's elements are, as C expressions of type `u64`.
pub(super) struct Storage {
    pub address: String,
    pub lengths: Vec<String>,
    /// In bytes.
    pub strides: Vec<String>,
    /// Whether each lane has its own array. Their elements are interleaved.
    pub local: bool,
}

/// Takes `bytes` after the `used` ones, and returns where they start.
fn reserve(used: &mut u64, bytes: u64) -> u64 {
    let start = *used;
    *used = start.saturating_add(bytes.div_ceil(64).saturating_mul(64));
    start
}

impl Walker<'_> {
    pub(super) fn reserve_in_frame(&mut self, bytes: u64) -> u64 {
        reserve(&mut self.plan.frame_bytes, bytes)
    }

    /// Reads the array parameters, and lays out the other arrays in scratch memory, since the
    /// thread's stack may be too small for them.
    pub(super) fn place_arrays(&mut self) {
        for (a, array) in self.kernel.arrays.iter().enumerate() {
            let storage = match &array.space {
                Space::Parameter(position) => self.place_parameter(ArrayId(a as u32), *position),
                Space::Shared(shape) => self.place_fixed(array.element, shape, false),
                Space::Local(shape) => self.place_fixed(array.element, shape, true),
            };
            self.arrays.push(storage);
        }
    }

    fn place_parameter(&mut self, array: ArrayId, position: usize) -> Storage {
        let ParameterType::Array {
            element,
            axes,
            unit_stride,
        } = self.kernel.signature.parameters[position]
        else {
            unreachable!("an array's parameter is an array");
        };
        let (a, size) = (array.index(), element.size());
        let word = self.first_word(position);
        put!(self.text, "const u64 a{a} = words[{word}];");
        for axis in 0..axes {
            let length = word + 1 + axis;
            let stride = match unit_stride == Some(axis) {
                true => size.to_string(),
                false => format!("{size} * words[{}]", length + axes),
            };
            // The mask tells the compiler that a length has no sign.
            put!(
                self.text,
                "const u64 n{a}_{axis} = words[{length}] & -1ull >> 1, s{a}_{axis} = {stride};"
            );
        }
        Storage {
            address: format!("a{a}"),
            lengths: (0..axes).map(|axis| format!("n{a}_{axis}")).collect(),
            strides: (0..axes).map(|axis| format!("s{a}_{axis}")).collect(),
            local: false,
        }
    }

    fn place_fixed(&mut self, element: ElementType, shape: &[usize], local: bool) -> Storage {
        let is_interleaved = local && !self.is_serial();
        let mut bytes = (element.size() * if is_interleaved { self.lanes } else { 1 }) as u64;
        let mut strides = Vec::new();
        for &length in shape.iter().rev() {
            strides.insert(0, format!("{bytes}u"));
            bytes = bytes.saturating_mul(length as u64);
        }
        Storage {
            address: match local {
                true => format!("frame + {}u", self.reserve_in_frame(bytes)),
                false => format!("scratch + {}u", reserve(&mut self.plan.shared_bytes, bytes)),
            },
            lengths: shape.iter().map(|n| format!("((u64){n}u)")).collect(),
            strides,
            local: is_interleaved,
        }
    }
}
