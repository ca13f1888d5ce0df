//! A reference of about 100 bits, from textbook series on sums of two `f64`s.
//!
//! It shares no code or coefficient with the functions under test. It is for moderate arguments.

use std::f64::consts;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// The sum of its two fields.
#[derive(Clone, Copy, Debug)]
pub struct Wide(pub f64, pub f64);

pub const ONE: Wide = Wide(1.0, 0.0);
pub const LN_2: Wide = Wide(consts::LN_2, 2.3190468138462996e-17);
const PI: Wide = Wide(consts::PI, 1.2246467991473532e-16);

impl From<f64> for Wide {
    fn from(value: f64) -> Self {
        Self(value, 0.0)
    }
}

fn exact_sum(a: f64, b: f64) -> Wide {
    let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
    Wide(a + b, small - (a + b - large))
}

impl<T: Into<Self>> Add<T> for Wide {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let Self(high, low) = exact_sum(self.0, other.0);
        exact_sum(high, low + self.1 + other.1)
    }
}

impl Neg for Wide {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl<T: Into<Self>> Sub<T> for Wide {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<T: Into<Self>> Mul<T> for Wide {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.into();
        let high = self.0 * other.0;
        exact_sum(
            high,
            self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0,
        )
    }
}

impl<T: Into<Self>> Div<T> for Wide {
    type Output = Self;

    fn div(self, other: T) -> Self {
        let other = other.into();
        let high = self.0 / other.0;
        exact_sum(high, (self - other * high).0 / other.0)
    }
}

/// Sums the terms from `first` on, where `ratio(n)` is term `n` over the one before.
fn series(first: Wide, ratio: impl Fn(f64) -> Wide) -> Wide {
    let (mut sum, mut term, mut n) = (first, first, 0.0);
    while term.0.abs() > 1e-33 * sum.0.abs() {
        n += 1.0;
        term = term * ratio(n);
        sum = sum + term;
    }
    sum
}

impl Wide {
    /// Improves `guess` at the inverse of `function` by a step of Newton's method.
    pub fn invert(self, guess: f64, function: impl Fn(Self) -> Self, slope: f64) -> Self {
        (self - function(guess.into())) / slope + guess
    }

    pub fn sqrt(self) -> Self {
        let guess = self.0.sqrt();
        self.invert(guess, |root| root * root, 2.0 * guess)
    }

    pub fn exp_m1(self) -> Self {
        match self.0.abs() < 0.5 {
            true => series(self, |n| self / (n + 1.0)),
            false => self.exp() - 1.0,
        }
    }

    pub fn exp(self) -> Self {
        let n = (self.0 / LN_2.0).round();
        ((self - LN_2 * n).exp_m1() + 1.0) * n.exp2()
    }

    pub fn ln(self) -> Self {
        match (self.0 - 1.0).abs() < 0.5 {
            true => (self - 1.0).ln_1p(),
            false => self.invert(self.0.ln(), Self::exp, self.0),
        }
    }

    pub fn ln_1p(self) -> Self {
        self.invert(self.0.ln_1p(), Self::exp_m1, (self + 1.0).0)
    }

    pub fn sinh(self) -> Self {
        (self.exp_m1() - (-self).exp_m1()) / 2.0
    }

    pub fn cosh(self) -> Self {
        (self.exp() + (-self).exp()) / 2.0
    }

    pub fn sin(self) -> Self {
        let half_turns = (self.0 / PI.0).round();
        let r = self - PI * half_turns;
        let sine = series(r, |n| -r * r / (2.0 * n * (2.0 * n + 1.0)));
        if half_turns % 2.0 == 0.0 { sine } else { -sine }
    }

    pub fn cos(self) -> Self {
        (self + PI / 2.0).sin()
    }

    pub fn atan2(self, x: Self) -> Self {
        let guess = Self::from(self.0.atan2(x.0));
        let (sin, cos) = (guess.sin(), guess.cos());
        guess + (self * cos - x * sin) / (x * cos + self * sin)
    }

    pub fn erf(self) -> Self {
        let sum = series(self, |n| self * self / (n + 0.5));
        sum * (-self * self).exp() * 2.0 / PI.sqrt()
    }

    pub fn erfc(self) -> Self {
        if self.0 < 4.0 {
            return ONE - self.erf();
        }
        // Laplace's continued fraction.
        let fraction = (1..80).rfold(self, |rest, n| self + Self::from(f64::from(n) / 2.0) / rest);
        (-self * self).exp() / (fraction * PI.sqrt())
    }

    /// The logarithm of the magnitude of the gamma function, and its sign.
    pub fn ln_gamma(self) -> (Self, f64) {
        let (mut z, mut factors) = (self, ONE);
        // The scale keeps two hundred factors from overflowing.
        let mut halvings = 0.0;
        while z.0 < 60.0 {
            (z, factors, halvings) = (z + 1.0, factors * z / 32.0, halvings + 5.0);
        }
        let terms = [
            (1.0, 12.0),
            (-1.0, 360.0),
            (1.0, 1260.0),
            (-1.0, 1680.0),
            (1.0, 1188.0),
            (-691.0, 360360.0),
        ];
        let sum = terms.iter().rfold(Self::from(0.0), |rest, &(over, under)| {
            rest / (z * z) + Self::from(over) / under
        });
        let stirling = (z - 0.5) * z.ln() - z + (PI * 2.0).ln() / 2.0 + sum / z;
        let sign = factors.0.signum();
        (stirling - (factors * sign).ln() - LN_2 * halvings, sign)
    }
}
