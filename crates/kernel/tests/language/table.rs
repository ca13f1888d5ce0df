//! Every operator and method of the manual's tables, on every type that has it, against the same
//! function run as Rust. One kernel holds all expressions of a type, and one launch all of its cases.

#![allow(clippy::unnecessary_cast, clippy::useless_conversion)]
#![allow(clippy::bool_comparison, clippy::neg_cmp_op_on_partial_ord)]

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, catch_unwind};

use anabranch_kernel::check;
use anabranch_kernel::launch::Grid;
use anabranch_kernel::syntax::Function;
use num_complex::Complex;

use crate::harness::*;

const MANUAL: &str = include_str!("../../../../docs/kernel-language.md");

/// A table's expressions, and the function that gives the bits of two numbers for each.
struct Table<T> {
    texts: &'static [&'static str],
    native: fn(u64, T, T) -> (u64, u64),
    tree: Function,
}

macro_rules! table {
    ($ty:ty, |$value:ident| $bits:expr, |$a:ident, $b:ident| $($expr:expr),* $(,)?) => {{
        #[device(crate = anabranch_kernel)]
        #[allow(unused_assignments, unused_variables)]
        fn one(wanted: u64, $a: $ty, $b: $ty) -> (u64, u64) {
            let (mut number, mut result) = (0, (0, 0));
            $(
                if number == wanted {
                    let $value = $expr;
                    result = $bits;
                }
                number += 1;
            )*
            result
        }

        #[device(crate = anabranch_kernel)]
        fn all(y: &mut [u64], x: &[$ty]) {
            let i = 2 * global_id(0);
            (y[i], y[i + 1]) = one(y[i], x[i], x[i + 1]);
        }

        Table { texts: &[$(stringify!($expr)),*], native: one, tree: all::tree() }
    }};
}

impl<T: Scalar + Debug + RefUnwindSafe> Table<T> {
    /// Leaves out the cases where Rust panics, which the manual lists as differences.
    fn compare(self, values: &[T], agree: impl Fn((u64, u64), (u64, u64)) -> bool) {
        let (mut y, mut x, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for (number, text) in (0..).zip(self.texts) {
            let (native, before) = (self.native, expected.len());
            for pair in pairs(values) {
                if let Ok(result) = catch_unwind(|| native(number, pair[0], pair[1])) {
                    y.extend([number, 0]);
                    x.extend(pair);
                    expected.push((text, pair, result));
                }
            }
            assert!(expected.len() > before, "`{text}` always panics");
        }
        let kernel = check::check(&self.tree, &signature::<u64, T>(false)).unwrap();
        let (dimensions, items) = (1, [expected.len() as u64, 1, 1]);
        let found = launch(&kernel, Grid::Items { dimensions, items }, &y, &x).unwrap();
        let wrong = (found.chunks(2).zip(expected))
            .filter(|(found, (.., expected))| !agree((found[0], found[1]), *expected))
            .map(|(found, (text, pair, expected))| {
                format!("`{text}` of {pair:?} is {found:x?}, not {expected:x?}\n")
            });
        let wrong: String = wrong.take(40).collect();
        assert!(wrong.is_empty(), "{wrong}");
    }
}

#[device(crate = anabranch_kernel)]
fn ordered<T: Ordered>(a: T, b: T) -> T {
    if a < b && a != T::MIN {
        min(a, T::ONE).conj()
    } else if b <= T::MAX {
        max(b, T::ZERO)
    } else {
        T::of(2.5)
    }
}

#[device(crate = anabranch_kernel)]
fn integer<T: Integer>(mut a: T, b: T) -> T {
    a ^= !b >> (T::BITS - 3);
    (a.max(b) & a.clamp(T::ZERO, T::of(300.7))) | (Ord::min(a, b) << 1)
}

#[device(crate = anabranch_kernel)]
fn atomics<T: Ordered>(y: &mut [T], x: &[T]) {
    (y[0], y[1], y[2], y[3], y[4]) = (x[0], x[0], x[0], x[0], x[0]);
    y[5] = atomic_add(&mut y[0], x[1]);
    y[6] = atomic_min(&mut y[1], x[1]);
    y[7] = atomic_max(&mut y[2], x[1]);
    y[8] = atomic_exchange(&mut y[3], x[1]);
    y[9] = atomic_compare_exchange(&mut y[4], x[1], T::of(9));
}

/// `$a op= $b`, as an expression.
macro_rules! with_assignments {
    ($ty:ty, |$value:ident| $bits:expr, |$a:ident, $b:ident| [$($op:tt)*] $($expr:expr),* $(,)?) => {
        table!($ty, |$value| $bits, |$a, $b| $({ let mut c = $a; c $op $b; c },)* $($expr),*)
    };
}

macro_rules! integers {
    ($($ty:ident)*: |$a:ident, $b:ident| $more:tt) => {$(integers!($ty |$a, $b| $more);)*};
    ($ty:ident |$a:ident, $b:ident| [$($more:expr),*]) => {
        #[test]
        fn $ty() {
            let table = with_assignments!($ty, |v| (v as u64, 0), |$a, $b|
                [+= -= *= /= %= &= |= ^= <<= >>=]
                $a + $b, $a - $b, $a * $b, $a / $b, $a % $b, $a & $b, $a | $b, $a ^ $b, !$a,
                $a << $b, $a >> $b, $a << ($b as u8), $a >> ($b as i64),
                $a == $b, $a != $b, $a < $b, $a <= $b, $a > $b, $a >= $b,
                $a as i8, $a as u8, $a as i16, $a as u16, $a as i32, $a as u32, $a as isize,
                ($a as f32).to_bits(), ($a as f64).to_bits(), f32::of($a).to_bits(), i16::of($a),
                $ty::from($a < $b), ordered($a, $b), integer($a, $b), min($a, $b), max($a, $b),
                $a.min($b), $ty::max($a, $b), $a.clamp($b, 90), $a.rem_euclid($b), $a.div_euclid($b),
                $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg(),
                $a.wrapping_shl($b as u32), $a.wrapping_shr($b as u32),
                $a.saturating_add($b), $a.saturating_sub($b), $a.pow($b as u32), $a.pow(3),
                $a.abs_diff($b), $a.count_ones(), $a.leading_zeros(), $a.trailing_zeros(),
                $a.rotate_left($b as u32), $a.rotate_right($b as u32),
                $($more),*
            );
            let (low, high) = ($ty::MIN, $ty::MAX);
            let values = [low, low + 1, !6, !0, 0, 1, 2, 7, 31, 64, high / 2 + 1, high];
            table.compare(&values, |found, expected| found == expected);
        }
    };
}

integers!(i8 i16 i32 i64 isize: |a, b| [-a, a.abs(), a.signum(), a.wrapping_abs(), a.unsigned_abs()]);
integers!(u8 u16 u32 u64 usize: |a, b| [a.div_ceil(b), a.is_multiple_of(b), a.is_power_of_two()]);

#[test]
fn bools() {
    let table = with_assignments!(bool, |v| (v as u64, 0), |a, b| [&= |= ^=]
        !a, a & b, a | b, a ^ b, a && b, a || b, a == b, a != b, a < b, a <= b, a > b, a >= b,
        a as i8, u16::from(a), f32::from(a), (a, b) == (b, a), [a, b] != [true, b],
    );
    table.compare(&[false, true], |found, expected| found == expected);
}

/// Whether two pairs of `f64`s differ by at most `tolerance` times the larger part. Zeros agree in
/// their signs.
fn are_close(found: (u64, u64), expected: (u64, u64), tolerance: f64) -> bool {
    let [a, b, c, d] = [found.0, found.1, expected.0, expected.1].map(f64::from_bits);
    let size = c.abs().max(d.abs());
    let is_close = |a: f64, b: f64| {
        a.to_bits() == b.to_bits()
            || a.is_nan() && b.is_nan()
            || size.is_finite() && (a - b).abs() < tolerance * size
    };
    is_close(a, c) && is_close(b, d)
}

#[device(crate = anabranch_kernel)]
fn limits<T: Real>(a: T) -> T {
    match_sign(a, T::PI * T::EPSILON, T::MIN_POSITIVE)
        + match_sign(a - T::of(3), T::ZERO, T::NAN.min(T::INFINITY).recip())
        + T::NEG_INFINITY.exp()
}

#[device(crate = anabranch_kernel)]
fn match_sign<T: Real>(a: T, positive: T, other: T) -> T {
    if a > T::ZERO { positive } else { other }
}

macro_rules! floats {
    ($($ty:ident $complex:ident)*) => {$(
        #[test]
        fn $ty() {
            let values = [
                0.0, 0.1, 0.5, $ty::next_down(0.5), 1.0, 2.5, 3.0, 77.7, 3e9, 1e19, $ty::MAX / 4.0,
                $ty::MIN_POSITIVE / 8.0, $ty::INFINITY,
            ];
            let values = [&values[..], &values.map(|x| -x), &[$ty::NAN]].concat();
            let exact = with_assignments!($ty, |v| ((v as f64).to_bits(), 0), |a, b| [+= -= *= /= %=]
                a + b, a - b, a * b, a / b, a % b, -a, a as f32, f64::from(a), f32::of(a),
                a.abs(), a.signum(), min(a, b), max(a, b), a.clamp(b, 3.0), ordered(a, b), limits(a),
                // The standard library leaves it open which zero wins.
                a.min(b) + 0.0, $ty::max(a, b) + 0.0,
                a.rem_euclid(b), a.div_euclid(b), a.sqrt(), a.floor(), a.ceil(), a.trunc(),
                a.round(), a.round_ties_even(), a.fract(), a.recip(), a.copysign(b),
                a.mul_add(b, 0.1), a.to_degrees(), a.to_radians(), $ty::from_bits(a.to_bits() ^ 1),
                a.erf(), a.erfc(), a.gamma(), Real::ln_gamma(a),
            );
            exact.compare(&values, |found, expected| are_close(found, expected, 0.0));
            let whole = table!($ty, |v| (v as u64, 0), |a, b|
                a == b, a != b, a < b, a <= b, a > b, a >= b, !(a < b),
                a as i8, a as u8, a as i16, a as u16, a as i32, a as u32, a as i64, a as usize,
                i32::of(a), a.is_nan(), a.is_infinite(), a.is_finite(), a.is_sign_positive(),
                a.is_sign_negative(),
            );
            whole.compare(&values, |found, expected| found == expected);
            let rounded = table!($ty, |v| ((v as f64).to_bits(), 0), |a, b|
                a.powi(b.clamp(-9.0, 9.0) as i32), a.powi(-3), a.powf(b), a.hypot(b), a.atan2(b),
                a.exp(), a.exp2(), a.exp_m1(), a.ln(), a.ln_1p(), a.log2(), a.log10(), a.cbrt(),
                a.sin(), a.cos(), a.sin_cos().0, a.sin_cos().1, a.tan(), a.asin(), a.acos(),
                a.atan(), a.sinh(), a.cosh(), a.tanh(), a.asinh(), a.acosh(), a.atanh(),
            );
            let tolerance = 16.0 * f64::from($ty::EPSILON);
            rounded.compare(&values, |found, expected| are_close(found, expected, tolerance));
        }

        #[test]
        fn $complex() {
            let parts = [-2.5, -0.0, 0.0, 0.1, 3.0];
            let values = pairs(&parts).map(|[re, im]| Complex::<$ty>::new(re, im));
            let values = Vec::from_iter(values.filter(|z| z.norm() > 0.0));
            let table = with_assignments!(
                Complex<$ty>, |z| ((z.re as f64).to_bits(), (z.im as f64).to_bits()), |a, b|
                [+= -= *= /=]
                a + b, a - b, a * b, a / b, -a, a + b.re, a - b.re, a * b.re, a / b.norm(),
                b.re + a, b.re - a, b.re * a, b.re / a, a * Complex::I + Complex::<$ty>::ONE,
                { let mut c = a; c += b.im; c *= b.re; c -= 0.5; c /= 4.0; c.im = -c.re; c },
                Complex::new(a.norm(), a.arg()), Complex::from(a.norm_sqr()),
                Complex::<$ty>::of((a == b) as u8 + 2 * (a != b.conj()) as u8),
                Complex::from_polar(a.re, b.im), Complex::cis(a.im), a.conj(), a.inv(),
                a.powi(b.re as i32), a.powi(3), a.sqrt(), a.exp(), a.ln(),
            );
            let tolerance = 16.0 * f64::from($ty::EPSILON);
            // A zero has no size to be close to, and its parts may have either sign.
            let unsigned = |(re, im): (u64, u64)| if (re | im) << 1 == 0 { (0, 0) } else { (re, im) };
            table.compare(&values, |a, b| are_close(unsigned(a), unsigned(b), tolerance));
        }
    )*};
}

floats!(f32 complex_f32 f64 complex_f64);

#[test]
fn atomics_give_what_their_functions_do() {
    let floats = [-1.5, -0.0, 0.0, 7.0, f64::NAN];
    agree(atomics::tree(), atomics, pairs(&[-3_i32, 0, 7]));
    agree(atomics::tree(), atomics, pairs(&[-3_i64 << 40, 0, 7]));
    agree(atomics::tree(), atomics, pairs(&[0_u32, 7, u32::MAX / 2]));
    agree(atomics::tree(), atomics, pairs(&[0_u64, 7, u64::MAX / 2]));
    agree(atomics::tree(), atomics, pairs(&floats));
    agree(atomics::tree(), atomics, pairs(&floats.map(|x| x as f32)));
}

#[test]
fn atomics_on_bits() {
    #[device(crate = anabranch_kernel)]
    fn f<T: Integer>(y: &mut [T], x: &[T]) {
        y[1] = atomic_or(&mut y[0], x[0]);
        y[2] = atomic_xor(&mut y[0], x[1]);
        y[3] = atomic_and(&mut y[0], x[0]);
    }

    agree(f::tree(), f, pairs(&[-2_i64, 3, 6]));
    agree(f::tree(), f, pairs(&[u32::MAX, 3, 6]));
}

#[test]
fn no_constant_or_atomic_of_the_manual_is_left_out() {
    let words = MANUAL.split(|c: char| !(c.is_alphanumeric() || "_:".contains(c)));
    let is_wanted = |word: &&str| word.starts_with("T::") || word.starts_with("atomic_");
    let names = Vec::from_iter(words.filter(is_wanted));
    assert!(names.len() > 16);
    for name in names {
        assert!(include_str!("table.rs").contains(name), "{name}");
    }
}

#[test]
fn no_method_of_the_manual_is_left_out() {
    let (_, methods) = MANUAL.split_once("## Methods").unwrap();
    let rows = methods.lines().skip_while(|line| !line.starts_with('|'));
    let rows = rows.take_while(|line| line.starts_with('|'));
    let names = rows.flat_map(|row| row.split('`').skip(1).step_by(2));
    let names = Vec::from_iter(names.filter(|name| name.starts_with(char::is_lowercase)));
    assert!(names.len() > 80);
    for name in names {
        let is_called = |before| include_str!("table.rs").contains(&format!("{before}{name}("));
        assert!(is_called(".") || is_called("::"), "{name}");
    }
}
