//! Loops for the commonest small statements, copies and arithmetic in one type.
//!
//! Starting the interpreter takes longer than NumPy does for all of such a statement, and a program that
//! has many should not need a compiler to keep up. Each operation is rounded as it is in a kernel.
#![allow(unsafe_code)]

use std::num::Wrapping;
use std::ops::{Add, Mul, Sub};

use anabranch_base::ElementType::{self, *};
use num_complex::Complex;

use crate::op::Op;
use crate::routines::by_size;
use crate::run::folds::widely;

/// Elements at equal distances.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Run {
    pub element: ElementType,
    pub first: *mut u8,
    /// In bytes.
    pub stride: isize,
}

/// Says whether there is a loop for the statement, which it has then run.
///
/// # Safety
///
/// Each run has `count` elements, which nothing else uses. One that overlaps `to` is the same.
#[inline]
pub(super) unsafe fn run(
    op: Op,
    element: ElementType,
    count: usize,
    to: Run,
    operands: &[Run],
) -> bool {
    if to.element != element || operands.iter().any(|run| run.element != element) {
        return false;
    }
    let runs = [to, operands[0], operands[operands.len() - 1]];
    // SAFETY: the caller promises the same, and the types are the runs'.
    unsafe {
        match (op, element) {
            (Op::Copy, Bool | F16) => return false,
            (Op::Copy, _) => by_size!(element.size(), W, each::<W>(count, runs, |a, _| a)),
            (Op::Divide, F64) => each(count, runs, |a: f64, b| a / b),
            (Op::Divide, F32) => each(count, runs, |a: f32, b| a / b),
            (Op::Sqrt, F64) => each(count, runs, |a: f64, _| a.sqrt()),
            (Op::Sqrt, F32) => each(count, runs, |a: f32, _| a.sqrt()),
            (Op::Multiply | Op::Square, Complex64) => each(
                count,
                runs,
                #[inline(always)]
                |a: Complex<f64>, b| {
                    Complex::new(
                        a.re.mul_add(b.re, -(a.im * b.im)),
                        a.re.mul_add(b.im, a.im * b.re),
                    )
                },
            ),
            (_, F64) => return arithmetic::<f64>(op, count, runs),
            (_, F32) => return arithmetic::<f32>(op, count, runs),
            (_, I64) => return arithmetic::<Wrapping<i64>>(op, count, runs),
            (_, Complex64) => return arithmetic::<Complex<f64>>(op, count, runs),
            _ => return false,
        }
    }
    true
}

#[inline]
unsafe fn arithmetic<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>>(
    op: Op,
    count: usize,
    runs: [Run; 3],
) -> bool {
    // SAFETY: as for `run`.
    unsafe {
        match op {
            Op::Add => each(count, runs, T::add),
            Op::Subtract => each(count, runs, T::sub),
            Op::Multiply | Op::Square => each(count, runs, T::mul),
            _ => return false,
        }
    }
    true
}

#[inline(never)]
unsafe fn each<T: Copy>(count: usize, [to, a, b]: [Run; 3], combine: impl Fn(T, T) -> T) {
    // A chunk is loaded before it is stored, so it makes a vector although the target may be an operand.
    const CHUNK: usize = 8;
    let (size, mut done) = (size_of::<T>() as isize, 0);
    widely(
        #[inline(always)]
        // SAFETY: as for `run`. Each index is below `count`.
        || unsafe {
            if count >= CHUNK
                && to.stride == size
                && [a, b]
                    .iter()
                    .all(|run| run.stride == size || run.stride == 0)
            {
                let same = [a, b].map(|run| [run.first.cast::<T>().read(); CHUNK]);
                let chunks = |run: Run, same: &[T; CHUNK]| match run.stride {
                    0 => (std::ptr::from_ref(same), 0),
                    _ => (run.first.cast_const().cast(), 1),
                };
                let ((x, i), (y, j)) = (chunks(a, &same[0]), chunks(b, &same[1]));
                for at in 0..count / CHUNK {
                    let (mut x, y) = (x.add(at * i).read(), y.add(at * j).read());
                    for k in 0..CHUNK {
                        x[k] = combine(x[k], y[k]);
                    }
                    to.first.cast::<[T; CHUNK]>().add(at).write(x);
                }
                done = count - count % CHUNK;
            }
            for at in done as isize..count as isize {
                let at = |run: Run| run.first.offset(at * run.stride).cast::<T>();
                at(to).write(combine(at(a).read(), at(b).read()));
            }
        },
    )
}
