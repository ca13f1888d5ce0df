//! Runs the steps of a kernel on one block after another.
//!
//! Ownership: the buffers, and the shared and local arrays, are in the thread's workspace, which a
//! run takes for itself. Each buffer has room for a block's lanes and a chunk more. A register's
//! `Lanes` are in its own buffer, or in an array that this thread does not write meanwhile.
//!
//! The lanes that are on where a value is used were all on where it was set, or the kernel would not
//! be valid. So the chunks that a step reads are ones that its operands have.
#![allow(unsafe_code)]

mod memory;
mod workspace;

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use anabranch_kernel::Type;
use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::Comparison;
use anabranch_kernel::launch::{Fault, Grid};

use crate::Argument;
use crate::arithmetic::Loop;
use crate::code::{Code, Computation, Depth, Register, Step};
use crate::loops::{Contents, Frame};
use crate::mask::{CHUNK, Mask, bits};
use crate::tiling::{Block, Tiling};
use crate::value::{Hull, Ramp, Value};
use workspace::Workspace;

/// Blocks and iterations between two questions of whether to stop.
const POLL_INTERVAL: u32 = 256;

/// # Safety
/// As for [`Blocks::run`](crate::Blocks::run).
pub unsafe fn run<'a>(
    code: &Code,
    grid: &Grid,
    argument: &dyn Fn(usize) -> Argument<'a>,
    units: Range<u64>,
    is_stop_requested: fn() -> bool,
) -> Result<(), Stop> {
    let tiling = Tiling::new(code, grid);
    let mut machine = Machine {
        code,
        space: Workspace::take(code, &tiling, argument)?,
        tiling,
        block: Block::default(),
        on: Mask::default(),
        hull: None,
        polls: 0,
        is_stop_requested,
    };
    let ended = machine.run_blocks(units);
    machine.space.keep();
    ended.map_err(|stop| *stop)
}

/// Boxed, so that a step's result fits in a register.
type Outcome<T = ()> = Result<T, Box<Stop>>;

struct Machine<'a> {
    code: &'a Code,
    space: Workspace,
    tiling: Tiling,
    block: Block,
    on: Mask,
    /// The smallest box with all of those lanes, if it has been found since they last changed.
    hull: Option<Hull>,
    polls: u32,
    is_stop_requested: fn() -> bool,
}

impl Machine<'_> {
    fn run_blocks(&mut self, units: Range<u64>) -> Outcome {
        self.run(&self.code.prologue)?;
        for unit in units {
            self.poll()?;
            self.block = self.tiling.block(unit);
            self.on.reset(self.block.lengths.iter().product());
            self.hull = Some(Hull::whole(self.block.lengths));
            self.space.place_fixed_arrays(&self.tiling, &self.block);
            self.run(&self.code.body)?;
        }
        Ok(())
    }

    fn poll(&mut self) -> Outcome {
        self.polls = (self.polls + 1) % POLL_INTERVAL;
        match self.polls == 0 && (self.is_stop_requested)() {
            true => Err(Box::new(Stop::Requested)),
            false => Ok(()),
        }
    }

    #[inline(always)]
    fn get(&self, register: Register) -> &Value {
        &self.space.registers[register as usize].value
    }

    #[inline(always)]
    fn set(&mut self, register: Register, value: Value) {
        self.space.registers[register as usize].value = value;
    }

    #[inline(always)]
    fn buffer(&self, register: Register) -> *mut u8 {
        self.space.registers[register as usize].buffer
    }

    /// Runs until `steps` end, or no lane is on.
    fn run(&mut self, steps: &[Step]) -> Outcome {
        for step in steps {
            match *step {
                Step::Compute(ref computation) => self.compute(computation),
                Step::Select(ref computation) => {
                    let [result, condition, a, b] = computation.registers;
                    match *self.get(condition) {
                        Value::Same(0) => self.copy(result, b, computation.types[1]),
                        Value::Same(_) => self.copy(result, a, computation.types[1]),
                        _ => self.compute(computation),
                    }
                }
                Step::Id(to, id, dimension) => {
                    let ramp = self.tiling.id(&self.block, id, dimension.into());
                    self.set(to, ramp.value(Type::U64));
                }
                Step::Assign {
                    to,
                    from,
                    ty,
                    is_last,
                    ref readers,
                } => match (self.space.waiting[readers.clone()].iter()).all(Mask::is_empty) {
                    true if is_last && self.has_own_lanes(from) => {
                        let (old, new) = (self.buffer(to), self.buffer(from));
                        self.space.registers[from as usize].buffer = old;
                        self.space.registers[to as usize].buffer = new;
                        self.set(to, Value::Lanes(new));
                    }
                    true => self.copy(to, from, ty),
                    false => self.blend(to, from, ty),
                },
                Step::Load(to, ref place, borrows) => self.load(to, place, borrows)?,
                Step::Store(ref place, from) => self.store(place, from)?,
                Step::Atomic {
                    old,
                    ref place,
                    combine,
                    operand,
                    expected,
                } => self.atomic(old, place, combine, operand, expected)?,
                Step::Check(condition, site) => {
                    if self.first_false(*self.get(condition)).is_some() {
                        return Err(Box::new(Stop::Fault(Fault::new(site, []))));
                    }
                }
                Step::Bound(operands, site) => {
                    let [index, length] = operands.map(|register| *self.get(register));
                    if let Some(lane) = self.first_beyond(index, length) {
                        return Err(self.fault(site, &operands, lane));
                    }
                }
                Step::Shuffle(to, ty, operands) => self.shuffle(to, ty, operands),
                Step::Fence => fence(Ordering::SeqCst),
                Step::If(condition, second, depth, ref arms) => {
                    match *self.get(condition) {
                        Value::Same(test) => match &arms[usize::from((test != 0) == second)][..] {
                            [] => continue,
                            arm => self.run(arm)?,
                        },
                        _ => self.run_both(condition, second, depth, arms)?,
                    }
                    if self.on.is_empty() {
                        break;
                    }
                }
                Step::Block(depth, ref body) => {
                    self.run(body)?;
                    if !self.resume(depth) {
                        break;
                    }
                }
                Step::Loop(depth, ref body) => {
                    while !self.on.is_empty() {
                        self.poll()?;
                        self.run(body)?;
                    }
                    if !self.resume(depth) {
                        break;
                    }
                }
                Step::Exit(depth) => {
                    self.space.waiting[depth].take_from(&mut self.on);
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn run_both(
        &mut self,
        condition: Register,
        second: bool,
        depth: Depth,
        arms: &[Vec<Step>; 2],
    ) -> Outcome {
        let condition = self.spread(condition, Type::Bool, 0);
        let (on, waiting) = (&mut self.on, &mut self.space.waiting[depth]);
        // SAFETY: see the module's rules.
        unsafe { self.code.instructions.split(condition, second, on, waiting) };
        let is_taken = !waiting.is_empty();
        if is_taken {
            self.hull = None;
        }
        if !arms[0].is_empty() && !self.on.is_empty() {
            self.run(&arms[0])?;
        }
        if is_taken {
            self.on.swap(&mut self.space.waiting[depth]);
            self.hull = None;
            self.run(&arms[1])?;
            self.resume(depth);
        }
        Ok(())
    }

    /// Turns on the lanes that wait at `depth`, and tells whether any is on.
    #[inline]
    fn resume(&mut self, depth: Depth) -> bool {
        if !self.space.waiting[depth].is_empty() {
            self.on.take_from(&mut self.space.waiting[depth]);
            self.hull = None;
        }
        !self.on.is_empty()
    }

    #[inline]
    fn hull(&mut self) -> Hull {
        let (on, block) = (&self.on, self.block.lengths);
        *self.hull.get_or_insert_with(|| Hull::around(on, block))
    }

    #[inline(always)]
    fn compute(&mut self, computation: &Computation) {
        let (registers, chunks) = (self.space.registers.as_mut_ptr(), self.on.chunks);
        let frame = Frame { registers, chunks };
        // SAFETY: see the module's rules. A register keeps its size when it is reused.
        if !unsafe { computation.function.apply(&frame, &computation.registers) } {
            self.compute_with_ramps(computation);
        }
    }

    #[inline(never)]
    fn compute_with_ramps(&mut self, computation: &Computation) {
        let [result, a, b, c] = computation.registers;
        if let Some(rule) = computation.rule
            && let (Some(a), Some(b)) = (self.get(a).ramp(), self.get(b).ramp())
            && let Some(value) = rule.follow(a, b, &self.hull())
        {
            return self.set(result, value);
        }
        let (operands, to) = ([a, b, c].map(|one| *self.get(one)), self.buffer(result));
        let value = self.apply(computation.function, operands, computation.types, to);
        self.set(result, value);
    }

    /// Computes into `to`, which is a buffer of the result's type but not one of the first three spares.
    fn apply(&mut self, f: Loop, operands: [Value; 3], types: [Type; 3], to: *mut u8) -> Value {
        let mut registers = [0, 1, 2].map(|at| Contents {
            value: match &operands[at] {
                Value::Ramp(ramp) => Value::Lanes(self.fill(ramp, types[at], at)),
                other => *other,
            },
            buffer: to,
        });
        let frame = Frame {
            registers: registers.as_mut_ptr(),
            chunks: self.on.chunks,
        };
        // SAFETY: see the module's rules.
        unsafe { f.apply(&frame, &[0, 0, 1, 2]) };
        registers[0].value
    }

    /// The lanes of `register`. They are written to a spare buffer, unless it has them already.
    #[inline]
    fn spread(&mut self, register: Register, ty: Type, spare: usize) -> *const u8 {
        match *self.get(register) {
            Value::Lanes(lanes) => lanes,
            other => self.lanes_of(other, ty, spare),
        }
    }

    /// The same for a value that is in no register.
    fn lanes_of(&mut self, value: Value, ty: Type, spare: usize) -> *const u8 {
        match value {
            Value::Lanes(lanes) => lanes,
            Value::Same(bits) => self.fill(&Ramp::flat(bits), ty, spare),
            Value::Ramp(ramp) => self.fill(&ramp, ty, spare),
        }
    }

    fn fill(&mut self, ramp: &Ramp, ty: Type, spare: usize) -> *const u8 {
        let (to, hull) = (self.space.spares[spare], self.hull());
        // SAFETY: a spare buffer has room for any type.
        unsafe { (self.code.instructions.mover(ty)).fill(to, ramp, &hull, self.block.lengths) };
        to
    }

    fn has_own_lanes(&self, register: Register) -> bool {
        matches!(*self.get(register), Value::Lanes(lanes) if lanes == self.buffer(register))
    }

    /// Sets the lanes that are on, and may spoil the others.
    #[inline]
    fn copy(&mut self, to: Register, from: Register, ty: Type) {
        let lanes = match *self.get(from) {
            Value::Same(bits) => return self.set(to, Value::Same(bits)),
            Value::Ramp(ramp) => return self.set(to, Value::Ramp(ramp)),
            Value::Lanes(lanes) => lanes,
        };
        let (buffer, reach) = (self.buffer(to), self.on.reach());
        let (start, bytes) = (reach.start * ty.size(), reach.len() * ty.size());
        // SAFETY: see the module's rules.
        unsafe { std::ptr::copy(lanes.wrapping_add(start), buffer.add(start), bytes) };
        self.set(to, Value::Lanes(buffer));
    }

    /// Sets the lanes that are on, and keeps the others. `to` is a variable, so it borrows no array.
    #[inline(never)]
    fn blend(&mut self, to: Register, from: Register, ty: Type) {
        let (mover, block) = (self.code.instructions.mover(ty), self.block.lengths);
        let buffer = self.buffer(to);
        if let Some(old) = self.get(to).ramp() {
            // SAFETY: see the module's rules.
            unsafe { mover.fill(buffer, &old, &Hull::whole(block), block) };
            self.set(to, Value::Lanes(buffer));
        }
        let new = match *self.get(from) {
            Value::Same(bits) => Value::Same(bits),
            _ => Value::Lanes(self.spread(from, ty, 0)),
        };
        // SAFETY: see the module's rules.
        unsafe { mover.blend(buffer, &new, &self.on) };
    }

    /// The first lane that is on and in which `condition` is false.
    fn first_false(&mut self, condition: Value) -> Option<usize> {
        if let Value::Same(1..) = condition {
            return None;
        }
        let condition = self.lanes_of(condition, Type::Bool, 0);
        let (mut passed, mut failed) = (self.on.clone(), Mask::default());
        // SAFETY: see the module's rules.
        unsafe { (self.code.instructions).split(condition, false, &mut passed, &mut failed) };
        let chunk = bits(failed.chunks).next()?;
        Some(chunk * CHUNK + failed.words[chunk].trailing_zeros() as usize)
    }

    /// Whether `index` is below `length` throughout the hull, as far as is known without a loop.
    #[inline]
    fn is_inside(&mut self, index: Value, length: u64) -> bool {
        match index {
            Value::Same(index) => index < length,
            Value::Ramp(index) => (index.limits(Type::U64, &self.hull()))
                .is_some_and(|(_, greatest)| greatest < length.into()),
            Value::Lanes(_) => false,
        }
    }

    /// The first lane that is on and in which `index` is not below `length`.
    fn first_beyond(&mut self, index: Value, length: Value) -> Option<usize> {
        if matches!(length, Value::Same(length) if self.is_inside(index, length)) {
            return None;
        }
        let less = self.code.instructions.compare(Comparison::Less, Type::U64);
        let (operands, to) = ([index, length, Value::Same(0)], self.space.spares[3]);
        let is_below = self.apply(less, operands, [Type::U64; 3], to);
        self.first_false(is_below)
    }
}
