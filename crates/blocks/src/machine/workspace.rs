//! The memory of a run, which a thread keeps so that launches do not allocate.

use std::cell::Cell;

use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::{Operation, Space};
use anabranch_kernel::{PartType, Type};

use crate::Argument;
use crate::code::{Code, bytes_of};
use crate::loops::Contents;
use crate::mask::{CHUNK, Mask};
use crate::tiling::{Block, Tiling};
use crate::value::{Ramp, Value};

/// A thread keeps this much between launches: 4 MiB.
const KEPT_LINES: usize = 1 << 16;
const SPARES: usize = 5;
const NO_MEMORY: &str =
    "the interpreter has no memory for the values of a group's items: use smaller groups";

thread_local! {
    static KEPT: Cell<Workspace> = Cell::default();
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Where an array is. Distances are in bytes.
pub struct Array {
    /// The address of the first element, as each lane sees it.
    pub first: Ramp,
    /// From the real part of an element to the imaginary part.
    pub part_stride: u64,
    /// The position of its first axis in [`Workspace::axes`].
    pub axes: usize,
    /// The distance between its copies, and whether those are of groups rather than of lanes.
    copies: Option<(u64, bool)>,
}

#[derive(Default)]
pub struct Workspace {
    pub registers: Vec<Contents>,
    /// Buffers for any type, which hold nothing from one step to the next.
    pub spares: [*mut u8; SPARES],
    pub arrays: Vec<Array>,
    /// The length and the stride of each.
    pub axes: Vec<(u64, u64)>,
    /// The lanes that wait at each depth.
    pub waiting: Vec<Mask>,
    memory: Vec<CacheLine>,
}

impl Workspace {
    /// The thread's own, set up for a launch. A signal's handler that launches meanwhile gets another.
    pub fn take<'a>(
        code: &Code,
        tiling: &Tiling,
        argument: &dyn Fn(usize) -> Argument<'a>,
    ) -> Result<Self, Stop> {
        let mut space = KEPT.try_with(Cell::take).unwrap_or_default();
        let groups = tiling.group_count();
        let lanes = groups * tiling.group_size();
        // With a chunk to spare, and a whole number of cache lines for any type.
        let room = (lanes + CHUNK).next_multiple_of(size_of::<CacheLine>());
        let bytes = (code.buffer_bytes + SPARES * Type::U64.size()) * room
            + groups * code.shared_bytes
            + lanes * code.local_bytes;
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        if let Some(more) = lines.checked_sub(space.memory.len()) {
            (space.memory.try_reserve_exact(more)).map_err(|_| Stop::OutOfMemory(NO_MEMORY))?;
            space.memory.resize(lines, CacheLine([0; _]));
        }
        let mut next = space.memory.as_mut_ptr().cast::<u8>();
        let mut carve = |bytes: usize| {
            next = next.wrapping_add(bytes);
            next.wrapping_sub(bytes)
        };

        space.spares = [(); SPARES].map(|()| carve(Type::U64.size() * room));
        space.registers.clear();
        space
            .registers
            .extend(code.registers.iter().map(|ty| Contents {
                value: Value::Same(0),
                buffer: carve(ty.map_or(0, Type::size) * room),
            }));
        space.waiting.clear();
        space.waiting.resize(code.depths, Mask::default());

        space.arrays.clear();
        space.axes.clear();
        for array in &code.arrays {
            let (size, part) = (
                array.element.size() as u64,
                array.element.part().size() as u64,
            );
            let axes = space.axes.len();
            let (first, part_stride, copies) = match &array.space {
                Space::Parameter(position) => {
                    let Argument::Array(first, shape, strides) = argument(*position) else {
                        unreachable!("the signature has an array here");
                    };
                    let strides = strides.iter().map(|&step| size.wrapping_mul(step as u64));
                    (space.axes).extend(shape.iter().map(|&length| length as u64).zip(strides));
                    (first, part, None)
                }
                Space::Shared(shape) => {
                    let bytes = bytes_of(array, shape);
                    space.push_row_major(shape, size);
                    (carve(groups * bytes), part, Some((bytes as u64, true)))
                }
                // The lanes of each element lie together, so that one index is one copy.
                Space::Local(shape) => {
                    space.push_row_major(shape, size * lanes as u64);
                    let first = carve(lanes * bytes_of(array, shape));
                    (first, part * lanes as u64, Some((part, false)))
                }
            };
            space.arrays.push(Array {
                first: Ramp::flat(first.expose_provenance() as u64),
                part_stride,
                axes,
                copies,
            });
        }

        for &(register, input) in &code.inputs {
            space.registers[register as usize].value = Value::Same(match input {
                Operation::Constant(constant) => constant.bits,
                Operation::Parameter { position, part } => match argument(position) {
                    Argument::Number(bits) => bits[usize::from(part)],
                    Argument::Array(..) => unreachable!("the signature has a number here"),
                },
                Operation::Length(array, axis) => {
                    space.axes[space.arrays[array.index()].axes + usize::from(axis)].0
                }
                Operation::Id(id, d) => tiling.id(&Block::default(), id, d.into()).start,
                Operation::WorkDim => tiling.groups.dimensions.into(),
                _ => unreachable!("{input:?} is computed"),
            });
        }
        Ok(space)
    }

    fn push_row_major(&mut self, shape: &[usize], last_stride: u64) {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as u64 * last_stride;
        (self.axes).extend((0..shape.len()).map(|axis| (shape[axis] as u64, stride(axis))));
    }

    /// Gives each group of `block` its shared arrays, and each lane its local ones.
    pub fn place_fixed_arrays(&mut self, tiling: &Tiling, block: &Block) {
        for array in &mut self.arrays {
            if let Some((distance, of_group)) = array.copies {
                let first = Ramp::flat(array.first.start);
                array.first = first.plus(distance, tiling.number(block, of_group));
            }
        }
    }

    /// Gives it back to the thread.
    pub fn keep(self) {
        if self.memory.capacity() <= KEPT_LINES {
            // A thread that is ending has nowhere to keep it.
            let _ = KEPT.try_with(|kept| kept.set(self));
        }
    }
}
