//! Random arguments, in arrays that touch a guard page.

use anabranch_devices::interpreter::Interpreter;
use anabranch_devices::launch::{Argument, Array};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::{Fault, Grid};
use anabranch_kernel::{ElementType, ParameterType, PartType, Type};

use crate::random::Random;

/// A multiple of any page size.
const GUARD: usize = 1 << 16;

/// Interprets a whole launch on this thread, an item at a time.
///
/// # Safety
/// As for [`Interpreter::run`].
pub unsafe fn interpret(
    kernel: &Kernel,
    grid: &Grid,
    arguments: &[Argument<*mut u8>],
) -> Result<(), Fault> {
    let interpreter = Interpreter::by_item(kernel);
    // SAFETY: the caller promises the same.
    unsafe { interpreter.run(grid, arguments, 0..interpreter.units(grid)) }.unwrap()
}

/// What one argument is like.
pub enum Input {
    Scalar(Type),
    /// Row-major, with `step` elements from one to the next.
    Array {
        element: ElementType,
        shape: Vec<usize>,
        step: isize,
    },
}

impl Input {
    pub fn parameter(&self) -> ParameterType {
        match *self {
            Self::Scalar(ty) => ParameterType::Scalar(ty.into()),
            Self::Array {
                element,
                ref shape,
                step,
            } => ParameterType::Array {
                element,
                axes: shape.len(),
                unit_stride: (step == 1).then_some(shape.len() - 1),
            },
        }
    }
}

pub struct Data {
    pub arguments: Vec<Argument<*mut u8>>,
    arrays: Vec<(Type, Guarded)>,
}

impl Data {
    pub fn new(inputs: &[Input], seed: u64) -> Self {
        let random = &mut Random(!seed);
        let mut arrays = Vec::new();
        let argument = |input: &Input| match *input {
            Input::Scalar(ty) => Argument::Number {
                element: ty.into(),
                bits: [random.bits(ty), 0],
            },
            Input::Array {
                element,
                ref shape,
                step,
            } => {
                let span = (shape.iter().product::<usize>() - 1) * step.unsigned_abs();
                let mut memory = Guarded::new((span + 1) * element.size(), random.one_in(4));
                for part in memory.bytes_mut().chunks_mut(element.part().size()) {
                    part.copy_from_slice(&random.bits(element.part()).to_le_bytes()[..part.len()]);
                }
                let stride =
                    |axis: usize| step * shape[axis + 1..].iter().product::<usize>() as isize;
                let strides: Vec<_> = (0..shape.len()).map(stride).collect();
                let first = if step < 0 { span * element.size() } else { 0 };
                let first = memory.start.wrapping_add(first);
                arrays.push((element.part(), memory));
                Argument::Array(Array::new(first, element, shape, &strides, true))
            }
        };
        let arguments = inputs.iter().map(argument).collect();
        Self { arguments, arrays }
    }

    /// The number of an array, and a position in its memory. All NaNs are alike.
    pub fn first_difference(&self, other: &Self) -> Option<(usize, usize)> {
        let pairs = self.arrays.iter().zip(&other.arrays);
        pairs.enumerate().find_map(|(array, ((ty, a), (_, b)))| {
            let is_nan = |bytes: &[u8]| match ty {
                Type::F32 => f32::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
                Type::F64 => f64::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
                _ => false,
            };
            let mut parts = a.bytes().chunks(ty.size()).zip(b.bytes().chunks(ty.size()));
            Some((
                array,
                parts.position(|(a, b)| a != b && !(is_nan(a) && is_nan(b)))?,
            ))
        })
    }
}

/// Bytes that end at a page that cannot be touched, or else start at one.
struct Guarded {
    mapping: *mut libc::c_void,
    mapped: usize,
    start: *mut u8,
    length: usize,
}

impl Guarded {
    fn new(length: usize, at_start: bool) -> Self {
        let usable = length.next_multiple_of(GUARD);
        let (mapped, flags) = (usable + 2 * GUARD, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, and all offsets are within it.
        unsafe {
            let mapping = libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            let inner = mapping.add(GUARD);
            assert_eq!(
                libc::mprotect(inner, usable, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            let start = inner.add(if at_start { 0 } else { usable - length }).cast();
            Self {
                mapping,
                mapped,
                start,
                length,
            }
        }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: they are mapped, and no kernel is running.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's.
        unsafe { libc::munmap(self.mapping, self.mapped) };
    }
}
