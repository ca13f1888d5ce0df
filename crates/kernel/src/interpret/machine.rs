//! Runs groups one after another. Within one, each item in turn runs up to its next pause.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use smallvec::SmallVec;

use super::arithmetic::{binary, cast, compare, mul_add, unary};
use super::code::{Code, Instruction, Pause, PlaceId};
use super::hazards::{Checker, Use};
use super::{Cell, Memory, Stop};
use crate::PartType;
use crate::ir::{Atomic, Id, Kernel, Operation, Space};
use crate::launch::{Fault, Grid, Groups, Layout, SHUFFLE_WIDTH};

/// Where number `n` lies in a box whose dimension 0 varies fastest.
pub(super) fn coordinates(n: u64, [x, y, _]: [u64; 3]) -> [u64; 3] {
    if n < x {
        [n, 0, 0]
    } else {
        [n % x, n / x % y, n / x / y]
    }
}

/// One item's place in its launch.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Item {
    pub group: [u64; 3],
    pub local: [u64; 3],
}

impl Item {
    pub fn id(&self, groups: Groups, id: Id, dimension: u8) -> u64 {
        let d = usize::from(dimension);
        let (count, size) = (groups.count[d], groups.size[d]);
        match id {
            Id::Global => self.group[d] * size + self.local[d],
            Id::Local => self.local[d],
            Id::Group => self.group[d],
            Id::GlobalSize => count * size,
            Id::LocalSize => size,
            Id::NumGroups => count,
        }
    }

    /// Its global id.
    pub fn name(&self, groups: Groups) -> String {
        let [x, y, z] = [0, 1, 2].map(|dimension| self.id(groups, Id::Global, dimension));
        match groups.dimensions {
            1 => x.to_string(),
            2 => format!("({x}, {y})"),
            _ => format!("({x}, {y}, {z})"),
        }
    }

    /// Its number within its group.
    fn number(&self, groups: Groups) -> u64 {
        let ([x, y, z], [width, height, _]) = (self.local, groups.size);
        (z * height + y) * width + x
    }
}

/// Where an access lands.
#[derive(Clone, Copy)]
enum Location {
    Argument(Cell),
    Shared(usize),
    Frame(usize),
}

pub(super) struct Machine<'a> {
    code: &'a Code,
    steps: u64,
    groups: Groups,
    memory: &'a dyn Memory,
    /// One for each array.
    layouts: Vec<Layout>,
    shared: Vec<u64>,
    checker: Option<Checker<'a>>,
}

impl<'a> Machine<'a> {
    pub fn new(
        code: &'a Code,
        grid: &Grid,
        memory: &'a dyn Memory,
        checker: Option<Checker<'a>>,
    ) -> Self {
        Self {
            code,
            groups: grid.into(),
            memory,
            steps: 0,
            layouts: layouts(&code.kernel, memory),
            shared: vec![0; code.shared_size],
            checker,
        }
    }

    pub fn run(mut self, units: Range<u64>) -> Result<(), Stop> {
        let size = self.groups.size.iter().product::<u64>();
        let frame_count = if self.code.pauses { size as usize } else { 1 };
        let (first, mut frames) = (self.first_frame()?, Vec::new());
        for _ in 1..frame_count {
            let mut frame = self.empty_frame()?;
            frame.extend(&first);
            frames.push(frame);
        }
        frames.push(first);
        for group in units {
            if let Some(checker) = &mut self.checker {
                checker.start_group(group);
            }
            self.run_group(coordinates(group, self.groups.count), size, &mut frames)?;
        }
        self.checker.iter().try_for_each(Checker::require_replaced)
    }

    /// Counts an item or a jump, and now and then asks whether to go on.
    fn poll(&mut self) -> Result<(), Stop> {
        self.steps += 1;
        match self.steps.is_multiple_of(1 << 10) && self.memory.is_stop_requested() {
            true => Err(Stop::Requested),
            false => Ok(()),
        }
    }

    /// With room for an item's values.
    fn empty_frame(&self) -> Result<Vec<u64>, Stop> {
        let mut frame = Vec::new();
        match frame.try_reserve_exact(self.code.frame_size) {
            Ok(()) => Ok(frame),
            Err(_) => Err(Stop::OutOfMemory(
                "the interpreter has no memory for the values of a group's items: use smaller groups",
            )),
        }
    }

    fn first_frame(&self) -> Result<Vec<u64>, Stop> {
        let mut frame = self.empty_frame()?;
        frame.resize(self.code.frame_size, 0);
        for &(register, fixed) in &self.code.fixed {
            frame[register as usize] = match fixed {
                Operation::Constant(constant) => constant.bits,
                Operation::Parameter { position, part } => self.memory.scalar(position, part),
                Operation::Length(array, axis) => {
                    self.layouts[array.index()].shape[usize::from(axis)] as u64
                }
                Operation::WorkDim => self.groups.dimensions.into(),
                _ => unreachable!("{fixed:?} differs by item"),
            };
        }
        Ok(frame)
    }

    fn run_group(
        &mut self,
        group: [u64; 3],
        size: u64,
        frames: &mut [Vec<u64>],
    ) -> Result<(), Stop> {
        let mut start = 0;
        loop {
            let mut reached = None;
            for number in 0..size {
                let local = coordinates(number, self.groups.size);
                let frame = &mut frames[if self.code.pauses { number as usize } else { 0 }];
                let item = Item { group, local };
                self.poll()?;
                let paused = self.run_item(&item, frame, start)?;
                let first = *reached.get_or_insert(paused);
                if paused.1 != first.1 {
                    return Err(self.diverged([first.0, paused.0]));
                }
            }
            let Some((pause, next)) = reached else {
                return Ok(());
            };
            match pause {
                Pause::Done => return Ok(()),
                Pause::Barrier(_) => self.checker.iter_mut().for_each(Checker::barrier),
                Pause::Shuffle {
                    result,
                    value,
                    lane,
                    ..
                } => {
                    for run in frames.chunks_mut(SHUFFLE_WIDTH as usize) {
                        for item in 0..run.len() {
                            let source = run[item][lane as usize] % SHUFFLE_WIDTH;
                            let source = run.get(source as usize);
                            run[item][result as usize] =
                                source.map_or(0, |frame| frame[value as usize]);
                        }
                    }
                }
            }
            start = next;
        }
    }

    /// The checker refuses such kernels, so only a fault in it, or IR from elsewhere, leads here.
    fn diverged(&self, pauses: [Pause; 2]) -> Stop {
        let [one, other] = pauses.map(|pause| match pause {
            Pause::Barrier(site) | Pause::Shuffle { site, .. } => {
                format!("waits at {}", self.code.kernel.sites[site.index()].line)
            }
            Pause::Done => "has finished".to_owned(),
        });
        Stop::Hazard(format!("one item of a group {one} while another {other}"))
    }

    /// Runs from instruction `next` to a pause, and gives that and the instruction after it.
    fn run_item(
        &mut self,
        item: &Item,
        frame: &mut [u64],
        mut next: usize,
    ) -> Result<(Pause, usize), Stop> {
        let instructions = &self.code.instructions[..];
        macro_rules! get {
            ($register:expr) => {
                frame[$register as usize]
            };
        }
        loop {
            next += 1;
            match instructions[next - 1] {
                Instruction::Copy(to, from) => get!(to) = get!(from),
                Instruction::Id(to, id, dimension) => {
                    get!(to) = item.id(self.groups, id, dimension)
                }
                Instruction::Unary(to, operation, ty, a) => {
                    get!(to) = unary(operation, ty, get!(a))
                }
                Instruction::Binary(to, operation, ty, [a, b]) => {
                    get!(to) = binary(operation, ty, get!(a), get!(b));
                }
                Instruction::Compare(to, comparison, ty, [a, b]) => {
                    get!(to) = compare(comparison, ty, get!(a), get!(b)).into();
                }
                Instruction::MulAdd(to, ty, [a, b, c]) => {
                    get!(to) = mul_add(ty, get!(a), get!(b), get!(c));
                }
                Instruction::Select(to, [condition, a, b]) => {
                    get!(to) = get!(if get!(condition) != 0 { a } else { b });
                }
                Instruction::Cast(result, from, to, a) => get!(result) = cast(from, to, get!(a)),
                Instruction::Load(result, place) => {
                    get!(result) = match self.locate(item, frame, place, Use::Read)? {
                        Location::Argument(cell) => self.memory.load(cell),
                        Location::Shared(at) => self.shared[at],
                        Location::Frame(at) => frame[at],
                    };
                }
                Instruction::Store(place, value) => {
                    match self.locate(item, frame, place, Use::Write)? {
                        Location::Argument(cell) => self.memory.store(cell, get!(value)),
                        Location::Shared(at) => self.shared[at] = get!(value),
                        Location::Frame(at) => frame[at] = get!(value),
                    }
                }
                Instruction::Atomic(old, operation, place, operand) => {
                    let location = self.locate(item, frame, place, Use::Atomic)?;
                    let (ty, operand) = (self.code.kernel.values[old as usize], get!(operand));
                    let change = |old| match operation {
                        Atomic::CompareExchange(expected) if old != get!(expected.0) => old,
                        _ => {
                            (operation.binary()).map_or(operand, |op| binary(op, ty, old, operand))
                        }
                    };
                    get!(old) = match location {
                        Location::Argument(cell) => self.memory.update(cell, &change),
                        Location::Shared(at) => {
                            let new = change(self.shared[at]);
                            std::mem::replace(&mut self.shared[at], new)
                        }
                        Location::Frame(_) => unreachable!("no atomic is local"),
                    };
                }
                Instruction::Check(condition, site) => {
                    if get!(condition) == 0 {
                        return Err(Stop::Fault(Fault::new(site, [])));
                    }
                }
                Instruction::Bound([index, length], site) => {
                    if get!(index) >= get!(length) {
                        return Err(Stop::Fault(Fault::new(site, [get!(index), get!(length)])));
                    }
                }
                Instruction::Jump(target) => {
                    self.poll()?;
                    next = target as usize;
                }
                Instruction::JumpUnless(condition, target) => {
                    if get!(condition) == 0 {
                        next = target as usize;
                    }
                }
                Instruction::Fence => {
                    fence(Ordering::SeqCst);
                    self.checker.iter_mut().for_each(Checker::fence);
                }
                Instruction::Pause(pause) => return Ok((pause, next)),
            }
        }
    }

    /// Checks an access, and finds where it lands.
    fn locate(
        &mut self,
        item: &Item,
        frame: &[u64],
        place: PlaceId,
        how: Use,
    ) -> Result<Location, Stop> {
        let place = &self.code.places[place as usize];
        let array = &self.code.kernel.arrays[place.array.index()];
        let layout = &self.layouts[place.array.index()];
        let index = || place.indices.iter().map(|value| frame[value.index()]);
        let mut offset = 0isize;
        for ((at, &length), stride) in index().zip(&layout.shape).zip(&layout.strides) {
            if at >= length as u64 {
                return Err(Stop::Fault(Fault::new(place.site, index())));
            }
            offset = offset.wrapping_add(stride.wrapping_mul(at as isize));
        }
        let offset = offset * array.element.parts() as isize + isize::from(place.part);
        if let Some(checker) = &mut self.checker {
            let index = &index().collect::<SmallVec<[u64; 4]>>();
            checker.access(item.number(self.groups), how, place, index, offset)?;
        }
        let start = self.code.starts[place.array.index()];
        Ok(match array.space {
            Space::Parameter(position) => Location::Argument(Cell {
                position,
                offset,
                ty: array.element.part(),
            }),
            Space::Shared(_) => Location::Shared(start + offset as usize),
            Space::Local(_) => Location::Frame(start + offset as usize),
        })
    }
}

/// One for each array.
pub(super) fn layouts(kernel: &Kernel, memory: &dyn Memory) -> Vec<Layout> {
    let layouts = kernel.arrays.iter().map(|array| match &array.space {
        Space::Parameter(position) => memory.layout(*position),
        Space::Shared(shape) | Space::Local(shape) => row_major(shape),
    });
    layouts.collect()
}

fn row_major(shape: &[usize]) -> Layout {
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    Layout {
        shape: shape.into(),
        strides: (0..shape.len()).map(stride).collect(),
    }
}
