//! Python's operations that are simplest to write in the kernel language. Integers wrap here.

#![allow(dead_code, reason = "kernels use the trees, and nothing calls these")]

use anabranch_kernel::rust::__private::Device;
use anabranch_kernel::rust::{Integer, Number, Real, device};
use anabranch_kernel::syntax::{Callee, Expr};
use num_complex::Complex;

use super::Scope;

impl Scope<'_> {
    /// Calls one of the functions below, which then fails at the user's line.
    pub(super) fn library<F: Device>(&self, arguments: impl Into<Vec<Expr>>) -> Expr {
        let mut function = F::tree();
        function.relocate(self.function.file.clone(), self.line);
        self.invoke(Callee::Inline(function.into()), arguments)
    }
}

#[device(crate = anabranch_kernel)]
pub fn integer_divmod<T: Integer>(a: T, b: T) -> (T, T) {
    let quotient = a / b;
    let remainder = a - quotient * b;
    if (remainder != T::ZERO) & ((remainder ^ b) < T::ZERO) {
        (quotient - T::ONE, remainder + b)
    } else {
        (quotient, remainder)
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
    assert!(
        (-limit <= x) & (x < limit),
        "this float has no 64-bit integer"
    );
    i64::of(x)
}

/// NumPy rounds the scaled number. Python rounds the exact one, so there what the scaling lost
/// decides a tie.
#[device(crate = anabranch_kernel)]
pub fn round_float<T: Real>(x: T, digits: i64, is_python: bool) -> T {
    let mut power = 1.0f64;
    for _ in 0..digits.unsigned_abs().min(309) {
        power *= 10.0;
    }
    let scale = T::of(power);
    let scaled = if digits < 0 { x / scale } else { x * scale };
    let lost = if digits < 0 {
        scaled.mul_add(-scale, x)
    } else {
        x.mul_add(scale, -scaled)
    };
    let half = T::of(0.5);
    let mut whole = scaled.round_ties_even();
    if is_python & ((scaled - whole).abs() == half) & (lost != T::ZERO) {
        whole = (scaled + half.copysign(lost)).copysign(x);
    }
    let has_digits_to_lose = scaled.abs() < T::of(2.0) / T::EPSILON;
    if !has_digits_to_lose {
        x
    } else if whole == T::ZERO {
        whole
    } else if digits < 0 {
        whole * scale
    } else {
        whole / scale
    }
}

#[device(crate = anabranch_kernel)]
pub fn round_integer<T: Integer>(x: T, digits: i64) -> T {
    if digits < -19 {
        return T::ZERO;
    }
    let unit = 10u64.pow(-digits.min(0) as u32);
    let bits = u64::of(x);
    let size = if x < T::ZERO { 0 - bits } else { bits };
    let (count, below) = (size / unit, size % unit);
    let above = unit - below;
    let goes_up = (above < below) | ((above == below) & (count % 2 == 1));
    let rounded = (count + goes_up as u64) * unit;
    T::of(if x < T::ZERO { 0 - rounded } else { rounded })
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

/// An index that is out of bounds either way stays as the user wrote it, for the error.
#[device(crate = anabranch_kernel)]
pub fn from_the_end(index: i64, length: i64) -> i64 {
    let wrapped = index + length;
    if (wrapped as u64) < length as u64 {
        wrapped
    } else {
        index
    }
}
