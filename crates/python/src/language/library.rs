//! Python's operations that are simplest to write in the kernel language. Integers wrap here.

#![allow(dead_code, reason = "kernels use the trees, and nothing calls these")]

use anabranch_kernel::rust::__private::Device;
use anabranch_kernel::rust::{Integer, Number, Real, device, max, min};
use anabranch_kernel::syntax::{Callee, Expr};
use num_complex::Complex;

use super::Scope;

impl Scope<'_> {
    /// Calls one of the functions below, which then fails at the user's line.
    pub(super) fn library<F: Device>(&self, arguments: impl Into<Vec<Expr>>) -> Expr {
        let mut function = F::tree();
        function.relocate(self.place().file, self.line);
        self.invoke(Callee::Inline(function.into()), arguments)
    }
}

/// The remainder is exact before its sign is corrected, and the quotient is derived from it.
#[device(crate = anabranch_kernel)]
pub fn float_divmod<T: Real>(a: T, b: T) -> (T, T) {
    let mut remainder = a % b;
    let mut quotient = (a - remainder) / b;
    if remainder == T::ZERO {
        remainder = T::ZERO.copysign(b);
    } else if (b < T::ZERO) != (remainder < T::ZERO) {
        remainder += b;
        quotient -= T::ONE;
    }
    let mut whole = quotient.floor();
    if quotient - whole > T::of(0.5) {
        whole += T::ONE;
    }
    if quotient == T::ZERO {
        whole = T::ZERO.copysign(a / b);
    }
    (if b == T::ZERO { a / b } else { whole }, remainder)
}

#[device(crate = anabranch_kernel)]
pub fn integer_power<T: Integer>(mut square: T, mut exponent: T) -> T {
    assert!(exponent >= T::ZERO, "an integer to a negative power");
    let mut product = T::ONE;
    while exponent > T::ZERO {
        if exponent & T::ONE == T::ONE {
            product *= square;
        }
        square = square * square;
        exponent >>= 1;
    }
    product
}

/// Numba cuts a negative power of an integer short.
#[device(crate = anabranch_kernel)]
pub fn truncated_power<T: Integer>(base: T, exponent: T) -> T {
    let is_negative = exponent < T::ZERO;
    assert!(!is_negative | (base != T::ZERO), "zero to a negative power");
    if is_negative & (base != T::ONE) & (base + T::ONE != T::ZERO) {
        T::ZERO
    } else {
        integer_power(
            base,
            if is_negative {
                exponent & T::ONE
            } else {
                exponent
            },
        )
    }
}

#[device(crate = anabranch_kernel)]
pub fn power_by_products<T: Real>(base: T, exponent: i64, most: i64) -> T {
    if (-most <= exponent) & (exponent <= most) {
        base.powi(exponent as i32)
    } else {
        base.powf(T::of(exponent))
    }
}

#[device(crate = anabranch_kernel)]
pub fn complex_power<T: Real>(base: Complex<T>, exponent: Complex<T>) -> Complex<T> {
    let zero = Complex::new(T::ZERO, T::ZERO);
    if exponent == zero {
        Complex::new(T::ONE, T::ZERO)
    } else if base == zero && exponent.re > T::ZERO {
        zero
    } else {
        (exponent * base.ln()).exp()
    }
}

#[device(crate = anabranch_kernel)]
pub fn shift_left<T: Integer>(a: T, count: T) -> T {
    let count = u64::of(count);
    if count < T::BITS as u64 {
        a << (count as u32)
    } else {
        T::ZERO
    }
}

#[device(crate = anabranch_kernel)]
pub fn shift_right<T: Integer>(a: T, count: T) -> T {
    let count = u64::of(count);
    if count < T::BITS as u64 {
        a >> (count as u32)
    } else {
        (a >> (T::BITS - 1)) >> 1
    }
}

#[device(crate = anabranch_kernel)]
pub fn to_int<T: Real>(x: T) -> i64 {
    let limit = T::of(9223372036854775808.0);
    let is_small = x.abs() < limit;
    if !is_small {
        assert!(x == -limit, "this float has no 64-bit integer");
    }
    i64::of(x)
}

#[device(crate = anabranch_kernel)]
pub fn range_length(start: i64, stop: i64, step: i64) -> u64 {
    assert!(step != 0, "a range with a step of zero");
    let (low, high) = if step > 0 {
        (start, stop)
    } else {
        (stop, start)
    };
    if low < high {
        (high - low - 1) as u64 / step.unsigned_abs() + 1
    } else {
        0
    }
}

#[device(crate = anabranch_kernel)]
pub fn range_has(value: i64, start: i64, stop: i64, step: i64) -> bool {
    let count = range_length(start, stop, step);
    let distance = value.abs_diff(start);
    let is_ahead = (value == start) | ((value > start) == (step > 0));
    is_ahead
        & distance.is_multiple_of(step.unsigned_abs())
        & (distance / step.unsigned_abs() < count)
}

/// The start or the stop of a slice, within its axis.
#[device(crate = anabranch_kernel)]
pub fn slice_end(given: i64, length: i64, falls: bool) -> i64 {
    let low = -(falls as i64);
    if given < 0 {
        max(given + length, low)
    } else {
        min(given, length + low)
    }
}

/// One that the slice leaves out.
#[device(crate = anabranch_kernel)]
pub fn open_slice_end(is_stop: bool, length: i64, falls: bool) -> i64 {
    (if is_stop == falls { 0 } else { length }) - falls as i64
}

/// Counts the negative lengths of a shape, and multiplies the others. An overflow counts twice.
#[device(crate = anabranch_kernel)]
pub fn tally_length(tally: (i64, i64), length: i64) -> (i64, i64) {
    if length < 0 {
        (tally.0 + 1, tally.1)
    } else {
        let overflows = tally.1 > i64::MAX / max(length, 1);
        (tally.0 + 2 * overflows as i64, tally.1 * length)
    }
}

/// What a negative length stands for, or -1 if the shape does not have `size` elements.
#[device(crate = anabranch_kernel)]
pub fn open_length(tally: (i64, i64), size: i64) -> i64 {
    let rest = size / max(tally.1, 1);
    if (tally.0 == 0) & (tally.1 == size) {
        0
    } else if (tally.0 == 1) & (tally.1 > 0) & (rest * tally.1 == size) {
        rest
    } else {
        -1
    }
}
