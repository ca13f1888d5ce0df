//! The inner loops. Each is compiled for every instruction set, and left to the compiler's vectoriser.
#![allow(unsafe_code)]

use std::hint::{black_box, select_unpredictable};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use fearless_simd::prelude::*;
use fearless_simd::{mask8x32, u8x32};

use crate::mask::{CHUNK, Mask, bits};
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

/// A register, or an operand that is in none.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Contents {
    pub value: Value,
    pub buffer: *mut u8,
}

/// What a [`Function`] works on.
pub struct Frame {
    pub registers: *mut Contents,
    /// As in a [`Mask`].
    pub chunks: u32,
}

/// An operation on up to three operands. Those that it does not take are ignored.
pub trait Function: Sync {
    fn one(&self, a: u64, b: u64) -> u64;

    /// Sets the first of `registers` from the others. It refuses, with `false`, if one is a ramp.
    ///
    /// # Safety
    /// The frame has these registers. The operands' lanes and the result's buffer have its chunks,
    /// of the function's types. That buffer holds an operand of its own size, or overlaps none.
    unsafe fn apply(&self, frame: &Frame, registers: &[u32; 4]) -> bool;
}

pub fn function<S: Simd, A: Lane, B: Lane, C: Lane, R: Lane>(
    simd: S,
    compute: impl Fn(A, B, C) -> R + Copy + Sync + 'static,
) -> &'static dyn Function {
    // It has no size, so nothing is allocated and nothing leaks.
    Box::leak(Box::new(Lanewise(simd, compute, PhantomData)))
}

struct Lanewise<S, F, Operands>(S, F, PhantomData<fn(Operands)>);

#[repr(C, align(64))]
struct Aligned<T>([T; CHUNK]);

/// Reads the chunks of an operand. One that is the same in all lanes has a single chunk and a mask
/// of 0, so one loop serves every mix of operands.
struct Reader<T> {
    first: *const [T; CHUNK],
    mask: usize,
}

impl<T: Lane> Reader<T> {
    #[inline(always)]
    fn new(value: &Value, spare: &mut MaybeUninit<Aligned<T>>) -> Option<Self> {
        let (first, mask) = match *value {
            _ if size_of::<T>() == 0 => (spare.as_ptr().cast(), 0),
            Value::Lanes(lanes) => (lanes.cast(), usize::MAX),
            Value::Same(bits) => (
                &raw const spare.write(Aligned([T::from_word(bits); _])).0,
                0,
            ),
            Value::Ramp(_) => return None,
        };
        Some(Self { first, mask })
    }

    /// # Safety
    /// The operand has that chunk, and the spare one has not moved.
    #[inline(always)]
    unsafe fn read(&self, chunk: usize) -> [T; CHUNK] {
        let offset = (chunk * size_of::<[T; CHUNK]>()) & self.mask;
        // SAFETY: the caller promises it.
        unsafe { self.first.wrapping_byte_add(offset).read() }
    }
}

impl<S: Simd, F, A: Lane, B: Lane, C: Lane, R: Lane> Function for Lanewise<S, F, (A, B, C, R)>
where
    F: Fn(A, B, C) -> R + Copy + Sync,
{
    fn one(&self, a: u64, b: u64) -> u64 {
        (self.1)(A::from_word(a), B::from_word(b), C::default()).word()
    }

    unsafe fn apply(&self, frame: &Frame, registers: &[u32; 4]) -> bool {
        let (simd, compute) = (self.0, self.1);
        // With only two words in the closure, this call is a jump.
        simd.vectorize(
            #[inline(always)]
            move || {
                // The baseline's loops are not unrolled, which halves the time to compile this crate.
                let width = match simd.level().is_fallback() {
                    true => black_box(CHUNK).min(CHUNK),
                    false => CHUNK,
                };
                // SAFETY: the caller promises the same.
                unsafe { apply(compute, width, frame, registers) }.is_some()
            },
        )
    }
}

/// # Safety
/// As for [`Function::apply`].
#[inline(always)]
unsafe fn apply<A: Lane, B: Lane, C: Lane, R: Lane>(
    compute: impl Fn(A, B, C) -> R,
    width: usize,
    frame: &Frame,
    &[result, a, b, c]: &[u32; 4],
) -> Option<()> {
    let at = |register: u32| frame.registers.wrapping_add(register as usize);
    let operand = |register, size: usize| match size {
        0 => &Value::Same(0),
        // SAFETY: the caller promises the registers.
        _ => unsafe { &(*at(register)).value },
    };
    let (a, b, c) = (
        operand(a, 1),
        operand(b, size_of::<B>()),
        operand(c, size_of::<C>()),
    );
    if let (&Value::Same(a), &Value::Same(b), &Value::Same(c)) = (a, b, c) {
        let bits = compute(A::from_word(a), B::from_word(b), C::from_word(c)).word();
        // SAFETY: likewise.
        unsafe { (*at(result)).value = Value::Same(bits) };
        return Some(());
    }
    let mut spare = (
        MaybeUninit::uninit(),
        MaybeUninit::uninit(),
        MaybeUninit::uninit(),
    );
    let a = Reader::<A>::new(a, &mut spare.0)?;
    let b = Reader::<B>::new(b, &mut spare.1)?;
    let c = Reader::<C>::new(c, &mut spare.2)?;
    // SAFETY: likewise, and the operands' registers are not looked at again.
    let result = unsafe { &mut *at(result) };
    let to = result.buffer;
    result.value = Value::Lanes(to);
    for chunk in bits(frame.chunks) {
        // SAFETY: the caller promises the chunks.
        let (a, b, c) = unsafe { (a.read(chunk), b.read(chunk), c.read(chunk)) };
        let mut lanes = [R::default(); CHUNK];
        for lane in 0..width {
            lanes[lane] = compute(a[lane], b[lane], c[lane]);
        }
        // SAFETY: likewise, and the operands' chunks have been read.
        unsafe { to.cast::<[R; CHUNK]>().add(chunk).write(lanes) };
    }
    Some(())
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
    /// `from` is no ramp, and both have the chunks of `on`.
    unsafe fn blend(&self, to: *mut u8, from: &Value, on: &Mask);

    /// Copies `count` lanes. For a row of a block this is quicker than the C library's routine.
    ///
    /// # Safety
    /// Both have so many, and they do not overlap.
    unsafe fn copy(&self, to: *mut u8, from: *const u8, count: usize);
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

    unsafe fn copy(&self, to: *mut u8, from: *const u8, count: usize) {
        const LINE: usize = 64;
        let bytes = count * size_of::<T>();
        self.0.vectorize(
            #[inline(always)]
            // SAFETY: the caller promises the lanes. The first and last lines overlap aligned ones.
            move || unsafe {
                let Some(last) = bytes.checked_sub(LINE) else {
                    return to.copy_from_nonoverlapping(from, bytes);
                };
                let line = |at| to.add(at).copy_from_nonoverlapping(from.add(at), LINE);
                line(0);
                let mut at = LINE - to.addr() % LINE;
                while at < last {
                    line(at);
                    // This keeps the compiler from calling the C library after all.
                    compiler_fence(Ordering::SeqCst);
                    at += LINE;
                }
                line(last);
            },
        );
    }

    unsafe fn blend(&self, to: *mut u8, from: &Value, on: &Mask) {
        self.0.vectorize(
            #[inline(always)]
            move || {
                let mut spare = MaybeUninit::uninit();
                let from = Reader::<T>::new(from, &mut spare).expect("it is no ramp");
                for chunk in bits(on.chunks) {
                    // SAFETY: the caller promises the chunks.
                    let (new, old) =
                        unsafe { (from.read(chunk), to.cast::<[T; CHUNK]>().add(chunk)) };
                    // SAFETY: likewise.
                    let mut result = unsafe { old.read() };
                    let is_on = mask8x32::from_bitmask(self.0, on.words[chunk].into());
                    let is_on: [i8; CHUNK] = is_on.into();
                    for lane in 0..CHUNK {
                        result[lane] =
                            select_unpredictable(is_on[lane] < 0, new[lane], result[lane]);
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
