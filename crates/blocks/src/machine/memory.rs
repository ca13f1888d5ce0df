//! Loads, stores, atomics and shuffles.
//!
//! An address is made only of indices that have been checked, and that are in registers, where no
//! other thread can change them. Items on other threads may race for an element, so single elements
//! are relaxed atomics, and rows are copied by a function that is called through a pointer.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use anabranch_kernel::Type;
use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::SiteId;
use anabranch_kernel::launch::{Fault, SHUFFLE_WIDTH};

use super::{Machine, Outcome};
use crate::arithmetic::Loop;
use crate::code::{Place, Register};
use crate::loops::Lane;
use crate::mask::CHUNK;
use crate::value::{Ramp, Value};

/// An unsigned integer, which stands for all types of its size.
trait Word: Lane {
    /// # Safety
    /// For each of these, `address` is that of an element of this size, which may be used so.
    unsafe fn load(address: u64) -> Self;
    unsafe fn store(self, address: u64);
    unsafe fn update(address: u64, change: impl Fn(u64) -> u64) -> Self;
}

fn pointer<T>(address: u64) -> *mut T {
    with_exposed_provenance_mut(address as usize)
}

macro_rules! words {
    ($($word:ident $atomic:ident),*) => {$(
        impl Word for $word {
            #[inline(always)]
            unsafe fn load(address: u64) -> Self {
                // SAFETY: the caller promises it. This is allowed even from read-only memory.
                unsafe { &*pointer::<$atomic>(address) }.load(Relaxed)
            }

            #[inline(always)]
            unsafe fn store(self, address: u64) {
                // SAFETY: the caller promises it.
                unsafe { &*pointer::<$atomic>(address) }.store(self, Relaxed);
            }

            #[inline(always)]
            unsafe fn update(address: u64, change: impl Fn(u64) -> u64) -> Self {
                let changed = |old: Self| Some(Self::from_word(change(old.word())));
                // SAFETY: the caller promises it.
                let atomic = unsafe { &*pointer::<$atomic>(address) };
                let (Ok(old) | Err(old)) = atomic.fetch_update(Relaxed, Relaxed, changed);
                old
            }
        }
    )*};
}

words!(u8 AtomicU8, u16 AtomicU16, u32 AtomicU32, u64 AtomicU64);

/// Evaluates `$result` with `$word` as the [`Word`] of a type.
macro_rules! by_size {
    ($ty:expr, $word:ident, $result:expr) => {
        by_size!($ty, $word, $result, 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($ty:expr, $word:ident, $result:expr, $($size:tt $rust:ty),+) => {
        match $ty.size() {
            $($size => {
                type $word = $rust;
                $result
            })+
        }
    };
}

impl Machine<'_> {
    /// The address of `place` in each lane that is on. A ramp is valid throughout the hull.
    #[inline]
    fn locate(&mut self, place: &Place) -> Outcome<Value> {
        let array = &self.space.arrays[place.array];
        let (mut sum, axes) = (array.first, array.axes);
        sum.start = sum
            .start
            .wrapping_add(u64::from(place.part) * array.part_stride);
        let mut scattered = Value::Same(0);
        for (axis, &index) in (axes..).zip(&place.indices) {
            let ((length, stride), index) = (self.space.axes[axis], *self.get(index));
            match index {
                Value::Same(index) if index < length => {
                    sum.start = sum.start.wrapping_add(stride.wrapping_mul(index));
                }
                Value::Ramp(ramp) if self.is_inside(index, length) => sum = sum.plus(stride, ramp),
                _ => match self.first_beyond(index, Value::Same(length)) {
                    Some(lane) => return Err(self.fault(place.site, &place.indices, lane)),
                    None => scattered = self.advance(scattered, stride, index),
                },
            }
        }
        Ok(match scattered {
            Value::Lanes(_) => self.advance(scattered, 1, sum.value(Type::U64)),
            _ => sum.value(Type::U64),
        })
    }

    /// `address + stride * index`, in the last spare buffer.
    fn advance(&mut self, address: Value, stride: u64, index: Value) -> Value {
        let (mul_add, to) = (
            self.code.instructions.mul_add(Type::U64),
            self.space.spares[4],
        );
        let operands = [index, Value::Same(stride), address];
        self.apply(mul_add, operands, [Type::U64; 3], to)
    }

    /// Reports what `registers` hold in `lane`, which is on.
    #[cold]
    pub(super) fn fault(&mut self, site: SiteId, registers: &[Register], lane: usize) -> Box<Stop> {
        let numbers = registers.iter().map(|&register| {
            let lanes = self.lanes::<u64>(*self.get(register), Type::U64, 0);
            // SAFETY: the lane is on.
            unsafe { lanes.wrapping_add(lane).read() }
        });
        Box::new(Stop::Fault(Fault::new(site, numbers)))
    }

    /// Gives what `value` is in any lane that is on.
    #[inline]
    fn lanes<W>(&mut self, value: Value, ty: Type, spare: usize) -> *const W {
        self.lanes_of(value, ty, spare).cast()
    }

    /// The address of `place`, if that is in bounds and the same in all lanes.
    #[inline(always)]
    fn locate_one(&self, place: &Place) -> Option<u64> {
        let array = &self.space.arrays[place.array];
        let mut address = array.first.start + u64::from(place.part) * array.part_stride;
        for (&(length, stride), &index) in self.space.axes[array.axes..].iter().zip(&place.indices)
        {
            match *self.get(index) {
                Value::Same(index) if index < length => {
                    address = address.wrapping_add(stride.wrapping_mul(index));
                }
                _ => return None,
            }
        }
        (array.first.steps == [0; 3]).then_some(address)
    }

    #[inline(never)]
    pub(super) fn load(&mut self, to: Register, place: &Place, borrows: bool) -> Outcome {
        if let Some(address) = self.locate_one(place) {
            // SAFETY: it has been located.
            let bits = by_size!(place.ty, W, unsafe { W::load(address) }.word());
            self.set(to, Value::Same(bits));
            return Ok(());
        }
        let addresses = self.locate(place)?;
        let (buffer, ty) = (self.buffer(to), place.ty);
        let lanes = match addresses {
            Value::Ramp(ref ramp) if ramp.steps[0] == ty.size() as u64 => {
                self.read_rows(buffer, ty, ramp, borrows)
            }
            Value::Ramp(ref ramp) => by_size!(ty, W, self.read_spaced::<W>(buffer.cast(), ramp)),
            _ => by_size!(ty, W, self.gather::<W>(buffer.cast(), addresses)),
        };
        self.set(to, Value::Lanes(lanes));
        Ok(())
    }

    fn gather<W: Word>(&mut self, to: *mut W, addresses: Value) -> *const u8 {
        let addresses = self.lanes::<u64>(addresses, Type::U64, 4);
        self.on.for_each_in(self.on.reach(), |lane| {
            // SAFETY: the lane is on, so it has been located.
            unsafe { to.add(lane).write(W::load(addresses.add(lane).read())) };
        });
        to.cast()
    }

    /// For elements that are evenly spaced, such as one part of complex numbers.
    fn read_spaced<W: Word>(&mut self, to: *mut W, ramp: &Ramp) -> *const u8 {
        let step = ramp.steps[0];
        self.hull()
            .rows(self.block.lengths, ramp, |row, mut address| {
                for lane in row {
                    // SAFETY: the whole hull has been located.
                    unsafe { to.add(lane).write(W::load(address)) };
                    address = address.wrapping_add(step);
                }
            });
        to.cast()
    }

    /// Gives the lanes. If it `borrows`, those of a single row of whole chunks are not copied.
    #[inline]
    fn read_rows(&mut self, to: *mut u8, ty: Type, ramp: &Ramp, borrows: bool) -> *const u8 {
        let (mut lanes, reach) = (to.cast_const(), self.on.reach());
        let (mover, size) = (self.code.instructions.mover(ty), ty.size());
        self.hull().rows(self.block.lengths, ramp, |row, address| {
            let (from, start) = (pointer::<u8>(address), row.start * size);
            match borrows && row == reach {
                true => lanes = from.wrapping_sub(start),
                // SAFETY: the whole hull has been located.
                false => unsafe { mover.copy(to.add(start), from, row.len()) },
            }
        });
        lanes
    }

    #[inline(never)]
    pub(super) fn store(&mut self, place: &Place, from: Register) -> Outcome {
        if let Value::Same(bits) = *self.get(from)
            && let Some(address) = self.locate_one(place)
        {
            // SAFETY: it has been located.
            by_size!(place.ty, W, unsafe { W::from_word(bits).store(address) });
            return Ok(());
        }
        let addresses = self.locate(place)?;
        by_size!(
            place.ty,
            W,
            self.write::<W>(addresses, *self.get(from), place.ty)
        );
        Ok(())
    }

    #[inline]
    fn write<W: Word>(&mut self, addresses: Value, value: Value, ty: Type) {
        let (lanes, size) = (self.lanes::<W>(value, ty, 0), size_of::<W>() as u64);
        // SAFETY: it is given only lanes that are on, and the addresses that were located for them.
        let store = |lane, address| unsafe { lanes.wrapping_add(lane).read().store(address) };
        let Some(ramp) = addresses.ramp() else {
            let addresses = self.lanes::<u64>(addresses, Type::U64, 4);
            // SAFETY: the lane is on.
            let scatter = |lane| store(lane, unsafe { addresses.add(lane).read() });
            return self.on.for_each_in(self.on.reach(), scatter);
        };
        let (hull, step, mover) = (self.hull(), ramp.steps[0], self.code.instructions.mover(ty));
        hull.rows(self.block.lengths, &ramp, |row, first| {
            let address = |lane| first.wrapping_add(step.wrapping_mul((lane - row.start) as u64));
            if !self.on.covers(row.clone()) {
                (self.on).for_each_in(row.clone(), |lane| store(lane, address(lane)));
            } else if step == size {
                // SAFETY: as for `store`.
                unsafe {
                    mover.copy(
                        pointer(first),
                        lanes.wrapping_add(row.start).cast(),
                        row.len(),
                    )
                };
            } else {
                row.clone().for_each(|lane| store(lane, address(lane)));
            }
        });
    }

    #[inline(never)]
    pub(super) fn atomic(
        &mut self,
        old: Register,
        place: &Place,
        combine: Option<Loop>,
        operand: Register,
        expected: Option<Register>,
    ) -> Outcome {
        let addresses = self.locate(place)?;
        let addresses = self.lanes::<u64>(addresses, Type::U64, 4);
        let change = |old, operand, wanted| match combine {
            Some(combine) => combine.one(old, operand),
            None if expected.is_some() && old != wanted => old,
            None => operand,
        };
        let operands = [operand, expected.unwrap_or(operand)];
        by_size!(
            place.ty,
            W,
            self.update::<W>(old, place, addresses, operands, change)
        );
        Ok(())
    }

    fn update<W: Word>(
        &mut self,
        old: Register,
        place: &Place,
        addresses: *const u64,
        operands: [Register; 2],
        change: impl Fn(u64, u64, u64) -> u64,
    ) {
        let operands = [0, 1].map(|at| self.lanes::<W>(*self.get(operands[at]), place.ty, at));
        let buffer = self.buffer(old);
        // SAFETY: the lane is on, so it has its operands and has been located.
        self.on.for_each_in(self.on.reach(), |lane| unsafe {
            let [a, b] = operands.map(|lanes| lanes.wrapping_add(lane).read().word());
            let old = W::update(addresses.add(lane).read(), |old| change(old, a, b));
            buffer.cast::<W>().add(lane).write(old);
        });
        self.set(old, Value::Lanes(buffer));
    }

    #[inline(never)]
    pub(super) fn shuffle(&mut self, to: Register, ty: Type, operands: [Register; 2]) {
        by_size!(ty, W, self.exchange::<W>(to, ty, operands));
    }

    fn exchange<W: Word>(&mut self, to: Register, ty: Type, [value, source]: [Register; 2]) {
        let values = self.lanes::<W>(*self.get(value), ty, 0);
        let sources = self.lanes::<u64>(*self.get(source), Type::U64, 1);
        let (results, size) = (self.space.spares[2].cast::<W>(), self.tiling.group_size());
        self.on.for_each_in(self.on.reach(), |lane| {
            let (item, width) = (lane % size, SHUFFLE_WIDTH as usize);
            // SAFETY: the lane is on.
            let source = unsafe { sources.wrapping_add(lane).read() } as usize % width;
            let from = lane - item % width + source;
            let exists = item - item % width + source < size
                && self.on.words[from / CHUNK] >> (from % CHUNK) & 1 != 0;
            // SAFETY: likewise.
            let result = exists.then(|| unsafe { values.wrapping_add(from).read() });
            // SAFETY: a spare buffer has every lane.
            unsafe { results.add(lane).write(result.unwrap_or_default()) };
        });
        // The result's buffer may be an operand's, so it is written last.
        self.set(to, Value::Lanes(results.cast()));
        self.copy(to, to, ty);
    }
}
