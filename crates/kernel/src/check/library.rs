//! The built-in methods that are simplest to write in the kernel language. Integers wrap here.

#![allow(dead_code, reason = "kernels use the trees, and nothing calls these")]

use num_complex::Complex;

use crate::rust::{Integer, Number, Ordered, Real, device, max, tree_among};
use crate::syntax::Function;

/// A function that gives random numbers.
pub fn random(name: &str) -> Option<Function> {
    use crate::rust::{random_bits, random_normal, random_uniform};
    tree_among! { name; random_bits, random_normal, random_uniform }
}

/// A method of floats.
pub fn for_floats(name: &str) -> Option<Function> {
    tree_among! { name;
        clamp, div_euclid = float_div_euclid, fract, is_finite, is_infinite, powi, recip,
        rem_euclid, round, signum = float_signum, sin_cos, to_degrees, to_radians,
    }
}

/// A method of integers.
pub fn for_integers(name: &str) -> Option<Function> {
    tree_among! { name;
        abs_diff, clamp, div_ceil, div_euclid, is_multiple_of, pow, rem_euclid,
        saturating_add, saturating_sub, signum,
    }
}

/// A method of integers that works on their bits, as an unsigned number.
pub fn for_bits(name: &str) -> Option<Function> {
    tree_among! { name;
        count_ones, is_power_of_two, leading_zeros, rotate_left, rotate_right, trailing_zeros,
    }
}

/// A method of complex numbers.
pub fn for_complex(name: &str) -> Option<Function> {
    tree_among! { name;
        abs = norm, arg, cis, conj, exp, from_polar, inv = recip, ln, norm, norm_sqr, powi, sqrt,
    }
}

#[device(crate = crate)]
fn clamp<T: Ordered>(x: T, low: T, high: T) -> T {
    let raised = if x < low { low } else { x };
    if raised > high { high } else { raised }
}

#[device(crate = crate)]
fn recip<T: Number>(x: T) -> T {
    T::ONE / x
}

#[device(crate = crate)]
fn pow<T: Number>(mut square: T, mut exponent: u32) -> T {
    let mut product = T::ONE;
    while exponent != 0 {
        if exponent & 1 == 1 {
            product *= square;
        }
        square = square * square;
        exponent >>= 1;
    }
    product
}

#[device(crate = crate)]
fn powi<T: Number>(x: T, exponent: i32) -> T {
    let product = pow(x, exponent.unsigned_abs());
    if exponent < 0 {
        T::ONE / product
    } else {
        product
    }
}

#[device(crate = crate)]
fn rem_euclid<T: Ordered>(a: T, b: T) -> T {
    let (remainder, magnitude) = (a % b, if b < T::ZERO { T::ZERO - b } else { b });
    if remainder < T::ZERO {
        remainder + magnitude
    } else {
        remainder
    }
}

/// Corrects the truncated quotient of `a` and `b`, so that the remainder is not negative.
#[device(crate = crate)]
fn euclidean<T: Ordered>(quotient: T, a: T, b: T) -> T {
    let corrected = if b > T::ZERO {
        quotient - T::ONE
    } else {
        quotient + T::ONE
    };
    if a % b < T::ZERO { corrected } else { quotient }
}

#[device(crate = crate)]
fn div_euclid<T: Integer>(a: T, b: T) -> T {
    euclidean(a / b, a, b)
}

#[device(crate = crate)]
fn float_div_euclid<T: Real>(a: T, b: T) -> T {
    euclidean((a / b).trunc(), a, b)
}

#[device(crate = crate)]
fn fract<T: Real>(x: T) -> T {
    x - x.trunc()
}

#[device(crate = crate)]
fn round<T: Real>(x: T) -> T {
    let whole = x.trunc();
    if (x - whole).abs() >= T::of(0.5) {
        whole + T::ONE.copysign(x)
    } else {
        whole
    }
}

#[device(crate = crate)]
fn is_finite<T: Real>(x: T) -> bool {
    x.abs() < T::INFINITY
}

#[device(crate = crate)]
fn is_infinite<T: Real>(x: T) -> bool {
    x.abs() == T::INFINITY
}

#[device(crate = crate)]
fn float_signum<T: Real>(x: T) -> T {
    if x.is_nan() { x } else { T::ONE.copysign(x) }
}

#[device(crate = crate)]
fn sin_cos<T: Real>(x: T) -> (T, T) {
    (x.sin(), x.cos())
}

#[device(crate = crate)]
fn to_degrees<T: Real>(x: T) -> T {
    x * T::of(180.0 / std::f64::consts::PI)
}

#[device(crate = crate)]
fn to_radians<T: Real>(x: T) -> T {
    x * (T::PI / T::of(180))
}

#[device(crate = crate)]
fn signum<T: Integer>(x: T) -> T {
    T::of((x > T::ZERO) as u8) - T::of((x < T::ZERO) as u8)
}

#[device(crate = crate)]
fn abs_diff<T: Integer>(a: T, b: T) -> T {
    if a < b { b - a } else { a - b }
}

#[device(crate = crate)]
fn div_ceil<T: Integer>(a: T, b: T) -> T {
    let remainder = a % b;
    let is_short = remainder != T::ZERO && (remainder < T::ZERO) == (b < T::ZERO);
    a / b + T::of(is_short as u8)
}

#[device(crate = crate)]
fn is_multiple_of<T: Integer>(a: T, b: T) -> bool {
    T::ZERO == if b == T::ZERO { a } else { a % b }
}

#[device(crate = crate)]
fn saturating_add<T: Integer>(a: T, b: T) -> T {
    let (sum, limit) = (a + b, if b < T::ZERO { T::MIN } else { T::MAX });
    if (sum < a) == (b < T::ZERO) {
        sum
    } else {
        limit
    }
}

#[device(crate = crate)]
fn saturating_sub<T: Integer>(a: T, b: T) -> T {
    let (difference, limit) = (a - b, if b < T::ZERO { T::MAX } else { T::MIN });
    if (difference > a) == (b < T::ZERO) {
        difference
    } else {
        limit
    }
}

/// Sums the bits of each pair, nibble and byte, and then the bytes by a multiplication.
#[device(crate = crate)]
fn count_ones<T: Integer>(x: T) -> u32 {
    let each_byte = T::MAX / T::of(0xff);
    let (odd, pairs) = (each_byte * T::of(0x55), each_byte * T::of(0x33));
    let x = x - ((x >> 1) & odd);
    let x = (x & pairs) + ((x >> 2) & pairs);
    let x = (x + (x >> 4)) & (each_byte * T::of(0x0f));
    u32::of((x * each_byte) >> (T::BITS - 8))
}

#[device(crate = crate)]
fn is_power_of_two<T: Integer>(x: T) -> bool {
    x != T::ZERO && x & (x - T::ONE) == T::ZERO
}

/// Copies the highest bit into all below it. A shift by a multiple of the width does nothing.
#[device(crate = crate)]
fn leading_zeros<T: Integer>(mut x: T) -> u32 {
    x |= x >> 1;
    x |= x >> 2;
    x |= x >> 4;
    x |= x >> 8;
    x |= x >> 16;
    x |= x >> 32;
    count_ones(!x)
}

#[device(crate = crate)]
fn trailing_zeros<T: Integer>(x: T) -> u32 {
    count_ones(!x & (x - T::ONE))
}

#[device(crate = crate)]
fn rotate_left<T: Integer>(x: T, count: u32) -> T {
    (x << count) | (x >> count.wrapping_neg())
}

#[device(crate = crate)]
fn rotate_right<T: Integer>(x: T, count: u32) -> T {
    rotate_left(x, count.wrapping_neg())
}

/// With nothing fused, so that a number times its conjugate is exactly real.
#[device(crate = crate)]
pub fn multiply<T: Real>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex::new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
}

/// A power of four that takes a number with parts as large as `size` away from overflow and from
/// the subnormal range.
#[device(crate = crate)]
fn safe_scale<T: Real>(size: T) -> T {
    let raised = if size < T::MIN_POSITIVE / T::EPSILON {
        T::ONE / (T::EPSILON * T::EPSILON)
    } else {
        T::ONE
    };
    if size > T::MAX / T::of(4) {
        T::of(0.25)
    } else {
        raised
    }
}

#[device(crate = crate)]
fn larger_part<T: Real>(z: Complex<T>) -> T {
    max(z.re.abs(), z.im.abs())
}

/// Smith's method, which squares nothing: it divides through by the divisor's larger part.
#[device(crate = crate)]
pub fn divide<T: Real>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    let (scale_a, scale_b) = (safe_scale(larger_part(a)), safe_scale(larger_part(b)));
    let (a, b) = (a * scale_a, b * scale_b);
    // Multiplying both by -i exchanges the divisor's parts.
    let (a, b) = if b.re.abs() < b.im.abs() {
        (Complex::new(a.im, -a.re), Complex::new(b.im, -b.re))
    } else {
        (a, b)
    };
    let ratio = b.im / b.re;
    let numerator = Complex::new(a.im.mul_add(ratio, a.re), a.re.mul_add(-ratio, a.im));
    numerator / b.im.mul_add(ratio, b.re) * (scale_b / scale_a)
}

#[device(crate = crate)]
fn conj<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(z.re, -z.im)
}

#[device(crate = crate)]
fn norm<T: Real>(z: Complex<T>) -> T {
    z.re.hypot(z.im)
}

#[device(crate = crate)]
fn norm_sqr<T: Real>(z: Complex<T>) -> T {
    z.re * z.re + z.im * z.im
}

#[device(crate = crate)]
fn arg<T: Real>(z: Complex<T>) -> T {
    z.im.atan2(z.re)
}

#[device(crate = crate)]
fn cis<T: Real>(angle: T) -> Complex<T> {
    Complex::new(angle.cos(), angle.sin())
}

#[device(crate = crate)]
fn from_polar<T: Real>(radius: T, angle: T) -> Complex<T> {
    cis(angle) * radius
}

#[device(crate = crate)]
fn exp<T: Real>(z: Complex<T>) -> Complex<T> {
    let result = from_polar(z.re.exp(), z.im);
    // A real argument gives a real result, even an infinite one.
    Complex::new(result.re, if z.im == T::ZERO { z.im } else { result.im })
}

#[device(crate = crate)]
fn ln<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(norm(z).ln(), arg(z))
}

/// Finds the root's larger part without cancellation, and the other by a division.
#[device(crate = crate)]
fn sqrt<T: Real>(z: Complex<T>) -> Complex<T> {
    let scale = safe_scale(larger_part(z));
    let scaled = z * scale;
    let larger = ((scaled.re.abs() + norm(scaled)) * T::of(0.5)).sqrt() / scale.sqrt();
    let smaller = if larger == T::ZERO || z.im.is_infinite() {
        larger
    } else {
        z.im.abs() / (larger + larger)
    };
    if z.re < T::ZERO {
        Complex::new(smaller, larger.copysign(z.im))
    } else {
        Complex::new(larger, smaller.copysign(z.im))
    }
}
