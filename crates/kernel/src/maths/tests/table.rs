//! Each function with its references and the arguments that deserve the most samples.

use std::ops::Range;

use super::wide::{LN_2, ONE, Wide};
use crate::maths::{double, single};

/// A function of one argument ignores the second.
pub struct Subject {
    pub name: &'static str,
    pub single: fn(f32, f32) -> f32,
    pub double: fn(f64, f64) -> f64,
    /// Takes any argument, but has an error of its own.
    pub libm: fn(f64, f64) -> f64,
    /// Good throughout `ranges`.
    pub wide: fn(Wide, Wide) -> Wide,
    /// Of the first argument and of the second.
    pub ranges: Vec<(Range<f64>, Range<f64>)>,
}

macro_rules! unary {
    ($name:ident, $libm:ident, [$($range:expr),*], |$x:ident| $wide:expr) => {
        Subject {
            name: stringify!($name),
            single: |x, _| single::functions::$name(x),
            double: |x, _| double::functions::$name(x),
            libm: |x, _| libm::$libm(x),
            wide: |$x, _| $wide,
            ranges: vec![$(($range, 0.0..0.0)),*],
        }
    };
}

macro_rules! binary {
    ($name:ident, $libm:ident, $ranges:expr, $wide:expr) => {
        Subject {
            name: stringify!($name),
            single: single::functions::$name,
            double: double::functions::$name,
            libm: libm::$libm,
            wide: $wide,
            ranges: $ranges.to_vec(),
        }
    };
}

#[rustfmt::skip]
pub fn subjects() -> Vec<Subject> {
    vec![
        unary!(exp, exp, [-2.0..2.0, -105.0..90.0, -650.0..709.0], |x| x.exp()),
        unary!(exp2, exp2, [-2.0..2.0, -151.0..129.0, -950.0..1023.0], |x| (x * LN_2).exp()),
        unary!(exp_m1, expm1, [-0.01..0.01, -2.0..2.0, -40.0..90.0], |x| x.exp_m1()),
        unary!(ln, log, [0.99..1.01, 0.0..4.0, 0.0..1e30], |x| x.ln()),
        unary!(ln_1p, log1p, [-1e-15..1e-15, -1e-6..1e-6, -1.0..3.0, 0.0..1e9], |x| x.ln_1p()),
        unary!(log2, log2, [0.99..1.01, 0.0..4.0, 0.0..1e30], |x| x.ln() / LN_2),
        unary!(log10, log10, [0.99..1.01, 0.0..4.0, 0.0..1e30], |x| x.ln() / (ONE * 10.0).ln()),
        binary!(powf, pow, [
            (0.0..10.0, -30.0..30.0), (0.7..1.42, -300.0..300.0), (0.7..1.42, -1800.0..1800.0),
            (0.9999..1.0001, -1e6..1e6), (0.0..1e30, -1.5..1.5),
        ], |x, y| (x.ln() * y).exp()),
        unary!(cbrt, cbrt, [0.0..8.0, 0.0..1e30], |x| (x.ln() / 3.0).exp()),
        binary!(hypot, hypot, [(-2.0..2.0, -2.0..2.0), (0.0..1e30, 0.0..1e29)],
            |x, y| (x * x + y * y).sqrt()),
        binary!(fmod, fmod, [(-100.0..100.0, -3.0..3.0), (0.0..1e8, 0.0..2.0), (0.0..1e17, 0.0..2.0)],
            |x, y| (x.0 % y.0).into()),
        unary!(sin, sin, [-7.0..7.0, -1e5..1e5], |x| x.sin()),
        unary!(cos, cos, [-7.0..7.0, -1e5..1e5], |x| x.cos()),
        unary!(tan, tan, [-7.0..7.0, -1e5..1e5], |x| x.sin() / x.cos()),
        unary!(asin, asin, [-1.0..1.0, 0.999..1.0], |x| x.atan2((ONE - x * x).sqrt())),
        unary!(acos, acos, [-1.0..1.0, 0.999..1.0], |x| (ONE - x * x).sqrt().atan2(x)),
        unary!(atan, atan, [-2.0..2.0, -100.0..100.0], |x| x.atan2(ONE)),
        binary!(atan2, atan2, [(-2.0..2.0, -2.0..2.0), (-1.0..1.0, -50.0..50.0)], Wide::atan2),
        unary!(sinh, sinh, [-3.0..3.0, -90.0..90.0, 0.0..700.0], |x| x.sinh()),
        unary!(cosh, cosh, [-3.0..3.0, -90.0..90.0, 0.0..700.0], |x| x.cosh()),
        unary!(tanh, tanh, [-2.0..2.0, -20.0..20.0], |x| x.sinh() / x.cosh()),
        unary!(asinh, asinh, [-0.1..0.1, -3.0..3.0, 0.0..1e8, 0.0..1e17],
            |x| x.invert(x.0.asinh(), Wide::sinh, x.0.hypot(1.0))),
        Subject {
            // Left to itself, `libm` gives numbers for some negative arguments.
            libm: |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
            ..unary!(acosh, acosh, [1.0..1.01, 1.0..4.0, 1.0..1e8, 1.0..1e17],
                |x| (x + (x * x - 1.0).sqrt()).ln())
        },
        unary!(atanh, atanh, [-0.1..0.1, -1.0..1.0], |x| (x.ln_1p() - (-x).ln_1p()) / 2.0),
        unary!(erf, erf, [-0.01..0.01, -1.5..1.5, -7.0..7.0], |x| x.erf()),
        unary!(erfc, erfc, [-0.1..0.1, -6.0..11.0, 0.0..3.0, 0.0..25.0], |x| x.erfc()),
        unary!(gamma, tgamma, [-1e-4..1e-4, -10.0..10.0, -43.0..36.0, -160.0..171.0],
            |x| x.ln_gamma().0.exp() * x.ln_gamma().1),
        unary!(ln_gamma, lgamma, [0.0..3.0, -10.0..10.0, -160.0..200.0, 0.0..1e20],
            |x| x.ln_gamma().0),
    ]
}
