//! The inner loops. Each is compiled for every instruction set, and left to the compiler's vectoriser.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use crate::mask::{CHUNK, Mask};
use crate::value::{Hull, Ramp, Value};

/// What a lane of a buffer holds. Any bits are a value of it.
pub trait Lane: Copy + Default + 'static {
    fn from_word(bits: u64) -> Self;

    /// Its bits, as in a `Constant`.
    fn word(self) -> u64;
}

macro_rules! lanes {
    ($([$($ty:ty: $bits:ty),*] $from:expr, $to:expr;)*) => {$($(
        impl Lane for $ty {
            #[inline(always)]
            fn from_word(bits: u64) -> Self {
                ($from)(bits as $bits)
            }

            #[inline(always)]
            fn word(self) -> u64 {
                ($to)(self) as $bits as u64
            }
        }
    )*)*};
}

lanes! {
    [u8: u8, u16: u16, u32: u32, u64: u64] |bits| bits, |lane| lane;
    [i8: u8, i16: u16, i32: u32, i64: u64] |bits| bits as Self, |lane| lane;
    [f32: u32, f64: u64] Self::from_bits, Self::to_bits;
    [(): u8] |_| (), |()| 0;
}

/// An operation on up to three operands. Those that it does not take are ignored.
pub trait Function: Sync {
    fn one(&self, a: u64, b: u64, c: u64) -> u64;

    /// # Safety
    /// No operand is a ramp. They and `to` have these chunks, of the function's types. `to` is one
    /// of the operands, of its own size, or overlaps none.
    unsafe fn many(&self, to: *mut u8, operands: [&Value; 3], chunks: Range<usize>);
}

pub fn function<S: Simd, A: Lane, B: Lane, C: Lane, R: Lane>(
    simd: S,
    compute: impl Fn(A, B, C) -> R + Sync + 'static,
) -> &'static dyn Function {
    // It has no size, so nothing is allocated and nothing leaks.
    Box::leak(Box::new(Lanewise(simd, compute, PhantomData)))
}

struct Lanewise<S, F, Operands>(S, F, PhantomData<fn(Operands)>);

#[repr(C, align(64))]
struct Aligned<T>([T; CHUNK]);

/// Reads an operand chunk by chunk. One that is the same in all lanes has one chunk and a step of 0,
/// so a single loop serves every mix of operands.
struct Reader<T> {
    next: *const [T; CHUNK],
    step: usize,
}

impl<T: Lane> Reader<T> {
    #[inline(always)]
    fn new(value: &Value, first: usize, spare: &mut MaybeUninit<Aligned<T>>) -> Self {
        let (next, step) = match *value {
            Value::Lanes(lanes) => (lanes.cast::<[T; CHUNK]>().wrapping_add(first), 1),
            Value::Same(bits) => (
                &raw const spare.write(Aligned([T::from_word(bits); _])).0,
                0,
            ),
            Value::Ramp(_) => unreachable!("a ramp is spread out first"),
        };
        Self { next, step }
    }

    /// # Safety
    /// The operand has another chunk, and the spare one has not moved.
    #[inline(always)]
    unsafe fn read(&mut self) -> [T; CHUNK] {
        let next = self.next;
        self.next = next.wrapping_add(self.step);
        // SAFETY: the caller promises it.
        unsafe { next.read() }
    }
}

impl<S: Simd, F, A: Lane, B: Lane, C: Lane, R: Lane> Function for Lanewise<S, F, (A, B, C, R)>
where
    F: Fn(A, B, C) -> R + Sync,
{
    fn one(&self, a: u64, b: u64, c: u64) -> u64 {
        (self.1)(A::from_word(a), B::from_word(b), C::from_word(c)).word()
    }

    unsafe fn many(&self, to: *mut u8, [a, b, c]: [&Value; 3], chunks: Range<usize>) {
        self.0.vectorize(
            #[inline(always)]
            move || {
                let mut spare = (
                    MaybeUninit::uninit(),
                    MaybeUninit::uninit(),
                    MaybeUninit::uninit(),
                );
                let mut a = Reader::<A>::new(a, chunks.start, &mut spare.0);
                let mut b = Reader::<B>::new(b, chunks.start, &mut spare.1);
                let mut c = Reader::<C>::new(c, chunks.start, &mut spare.2);
                for chunk in chunks {
                    // SAFETY: the caller promises the chunks.
                    let (a, b, c) = unsafe { (a.read(), b.read(), c.read()) };
                    let mut result = [R::default(); CHUNK];
                    for lane in 0..CHUNK {
                        result[lane] = (self.1)(a[lane], b[lane], c[lane]);
                    }
                    // SAFETY: likewise, and the operands' chunks have been read.
                    unsafe { to.cast::<[R; CHUNK]>().add(chunk).write(result) };
                }
            },
        );
    }
}

/// The loops that only move the lanes of one size.
pub trait Mover: Sync {
    /// Writes `ramp` to the lanes in `hull`, of a block with these lengths.
    ///
    /// # Safety
    /// `to` is a buffer with a chunk to spare after the block's lanes. That and lanes outside `hull`
    /// may be overwritten.
    unsafe fn fill(&self, to: *mut u8, ramp: &Ramp, hull: &Hull, block: [usize; 3]);

    /// Copies the lanes that are `on`, and keeps the others.
    ///
    /// # Safety
    /// As for [`Function::many`], with the chunks of `on`.
    unsafe fn blend(&self, to: *mut u8, from: &Value, on: &Mask);
}

pub fn mover<S: Simd, T: Lane>(simd: S) -> &'static dyn Mover {
    Box::leak(Box::new(Lanewise::<S, (), T>(simd, (), PhantomData)))
}

impl<S: Simd, T: Lane> Mover for Lanewise<S, (), T> {
    unsafe fn fill(&self, to: *mut u8, ramp: &Ramp, hull: &Hull, block: [usize; 3]) {
        self.0.vectorize(
            #[inline(always)]
            move || {
                let step = ramp.steps[0];
                let mut rises = [T::default(); CHUNK];
                for (lane, rise) in (0..).zip(&mut rises) {
                    *rise = T::from_word(step.wrapping_mul(lane));
                }
                hull.rows(
                    block,
                    ramp,
                    #[inline(always)]
                    |lanes, mut first| {
                        // A row's last chunk runs into the next row, which is written later.
                        for lane in lanes.step_by(CHUNK) {
                            let mut chunk = rises;
                            for value in &mut chunk {
                                *value = T::from_word(value.word().wrapping_add(first));
                            }
                            // SAFETY: the caller promises the room.
                            unsafe { to.cast::<T>().add(lane).cast::<[T; CHUNK]>().write(chunk) };
                            first = first.wrapping_add(step.wrapping_mul(CHUNK as u64));
                        }
                    },
                );
            },
        );
    }

    unsafe fn blend(&self, to: *mut u8, from: &Value, on: &Mask) {
        self.0.vectorize(
            #[inline(always)]
            move || {
                let mut spare = MaybeUninit::uninit();
                let mut from = Reader::<T>::new(from, on.chunks.start, &mut spare);
                for chunk in on.chunks.clone() {
                    // SAFETY: the caller promises the chunks.
                    let (new, old) = unsafe { (from.read(), to.cast::<[T; CHUNK]>().add(chunk)) };
                    // SAFETY: likewise.
                    let (word, mut result) = (on.words[chunk], unsafe { old.read() });
                    for lane in 0..CHUNK {
                        let is_on = word & (1 << lane) != 0;
                        result[lane] =
                            std::hint::select_unpredictable(is_on, new[lane], result[lane]);
                    }
                    // SAFETY: likewise.
                    unsafe { old.write(result) };
                }
            },
        );
    }
}

/// Moves the lanes of `from` in which `condition` is `when` to `to`.
///
/// # Safety
/// `condition` has a `Bool` for each lane in the chunks of `from`.
pub unsafe fn split<S: Simd>(
    simd: S,
    condition: *const u8,
    when: bool,
    from: &mut Mask,
    to: &mut Mask,
) {
    let flip = if when { u32::MAX } else { 0 };
    simd.vectorize(
        #[inline(always)]
        move || {
            from.give(
                to,
                #[inline(always)]
                |chunk| {
                    // SAFETY: the caller promises it.
                    let bytes = unsafe { &*condition.cast::<[u8; CHUNK]>().wrapping_add(chunk) };
                    u8x32::from_slice(simd, bytes).simd_eq(0).to_bitmask() as u32 ^ flip
                },
            );
        },
    );
}
