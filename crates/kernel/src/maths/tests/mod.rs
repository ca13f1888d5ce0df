//! Holds the functions to the bounds that `docs/kernel-maths.md` states.
//!
//! They run natively here, which gives the same bits as a kernel does.

mod table;
mod wide;

use std::ops::Range;

use super::{double, single};
use table::{Subject, subjects};
use wide::Wide;

const MANUAL: &str = include_str!("../../../../../docs/kernel-maths.md");

/// The bound in the manual's row for a function.
fn stated_bound(name: &str) -> f64 {
    let start = format!("| `{name}` |");
    let row = MANUAL.lines().find_map(|line| line.strip_prefix(&start));
    let cell = row.and_then(|row| row.split('|').next());
    cell.and_then(|cell| cell.trim().parse().ok())
        .unwrap_or_else(|| panic!("no bound for {name}"))
}

/// How many arguments to draw from each range.
fn samples() -> usize {
    std::env::var("MATHS_SAMPLES").map_or(2000, |count| count.parse().unwrap())
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn within(&mut self, range: &Range<f64>) -> f64 {
        let fraction = self.bits() as f64 / u64::MAX as f64;
        fraction.mul_add(range.end - range.start, range.start)
    }
}

/// Arguments at which something changes, with both signs and both neighbours.
macro_rules! landmarks {
    ($float:ident, $($more:expr),*) => {{
        let (min, max) = ($float::MIN_POSITIVE, $float::MAX);
        let (epsilon, least) = ($float::EPSILON, $float::from_bits(1));
        let mut points = vec![0.0, 0.5, 0.625, 0.875, 1.0, 2.0, 2.125, 2.5, 3.0, 8.0, 28.0, 200.0];
        points.extend([least, min, max, $float::INFINITY, $float::NAN, $($more),*]);
        points.extend([epsilon, epsilon * epsilon, 1.0 / epsilon, 2.0 / epsilon]);
        points.extend([max.ln(), max.acosh().min(max.ln() + (2.0 as $float).ln()), min.ln(), least.ln()]);
        points.extend([max.log2(), least.log2(), max.sqrt(), min.sqrt(), max / (max.ln() - 5.0)]);
        points.extend([1.0, 2.0, 3.0, 4.0, 58.0].map(|n| n * std::$float::consts::FRAC_PI_4));
        let points = points.into_iter().flat_map(|x| [x.next_down(), x, x.next_up()]);
        points.flat_map(|x| [x, -x]).collect::<Vec<$float>>()
    }};
}

/// The greatest error seen, in ulp.
struct Worst {
    name: &'static str,
    error: f64,
    arguments: (f64, f64),
    /// The spacing of the format at one and at zero, and the least number that overflows it.
    format: (f64, f64, f64),
}

impl Worst {
    fn of_single(subject: &Subject) -> Self {
        let overflow = f64::from(f32::MAX) + 2.0_f64.powi(103);
        Self::new(
            subject,
            (f32::EPSILON.into(), f32::from_bits(1).into(), overflow),
        )
    }

    fn of_double(subject: &Subject) -> Self {
        Self::new(subject, (f64::EPSILON, f64::from_bits(1), f64::INFINITY))
    }

    fn new(subject: &Subject, format: (f64, f64, f64)) -> Self {
        Self {
            name: subject.name,
            error: 0.0,
            arguments: (0.0, 0.0),
            format,
        }
    }

    fn record(&mut self, arguments: (f64, f64), got: f64, exact: Wide) {
        let (epsilon, least, overflow) = self.format;
        let mut magnitude = exact.0.abs();
        // Near its negative zeros, only the absolute error of `ln_gamma` is small.
        if self.name == "ln_gamma" && arguments.0 < 0.0 && magnitude < 1.0 {
            magnitude = 1.0;
        }
        let wrong_unless = |right: bool| if right { 0.0 } else { f64::INFINITY };
        let error = if exact.0.is_nan() || got.is_nan() {
            wrong_unless(exact.0.is_nan() && got.is_nan())
        } else if magnitude >= overflow {
            wrong_unless(got == f64::INFINITY.copysign(exact.0))
        } else if got == 0.0 && got.is_sign_negative() != exact.0.is_sign_negative() {
            f64::INFINITY
        } else {
            let binade = f64::from_bits(magnitude.to_bits() & f64::INFINITY.to_bits());
            ((got - exact.0) - exact.1).abs() / (binade * epsilon).max(least)
        };
        if error > self.error {
            (self.error, self.arguments) = (error, arguments);
        }
    }
}

/// Fails if any function's worst error exceeds its stated bound by more than `slack`.
fn hold_to_bounds(slack: impl Fn(&str) -> f64, measure: impl Fn(&Subject) -> Worst) {
    let mut failures = Vec::new();
    for subject in subjects() {
        let Worst {
            name,
            error,
            arguments,
            ..
        } = measure(&subject);
        println!("{name}: {error:.2} ulp at {arguments:?}");
        if error > stated_bound(name) + slack(name) {
            failures.push(name);
        }
    }
    assert!(failures.is_empty(), "over their bounds: {failures:?}");
}

fn in_ranges(subject: &Subject, mut visit: impl FnMut(f64, f64)) {
    let mut random = Random(1);
    for (first, second) in &subject.ranges {
        (0..samples()).for_each(|_| visit(random.within(first), random.within(second)));
    }
}

/// Visits every pair of landmarks, and pairs of random bits.
fn anywhere<T: Copy>(landmarks: &[T], from_bits: fn(u64) -> T, mut visit: impl FnMut(T, T)) {
    for &x in landmarks {
        landmarks.iter().for_each(|&y| visit(x, y));
    }
    let mut random = Random(2);
    (0..4 * samples()).for_each(|_| visit(from_bits(random.bits()), from_bits(random.bits())));
}

#[test]
fn single_precision_is_within_its_bounds() {
    // The first lies nearest of all to a multiple of π / 2.
    let landmarks = landmarks!(f32, 16_367_173.0 * 2.0_f32.powi(72), 32768.0, 35.04, 10.05);
    hold_to_bounds(
        |_| 0.0,
        |subject| {
            let mut worst = Worst::of_single(subject);
            let mut visit = |x: f32, y: f32| {
                let exact = (subject.libm)(x.into(), y.into());
                worst.record(
                    (x.into(), y.into()),
                    (subject.single)(x, y).into(),
                    exact.into(),
                );
            };
            in_ranges(subject, |x, y| visit(x as f32, y as f32));
            anywhere(&landmarks, |bits| f32::from_bits(bits as u32), visit);
            worst
        },
    );
}

#[test]
fn double_precision_is_within_its_bounds() {
    hold_to_bounds(
        |_| 0.0,
        |subject| {
            let mut worst = Worst::of_double(subject);
            in_ranges(subject, |x, y| {
                worst.record(
                    (x, y),
                    (subject.double)(x, y),
                    (subject.wide)(x.into(), y.into()),
                );
            });
            worst
        },
    );
}

#[test]
fn double_precision_agrees_with_libm_at_the_extremes() {
    // The first lies nearest of all to a multiple of π / 2.
    let landmarks = landmarks!(
        f64,
        6_381_956_970_095_103.0 * 2.0_f64.powi(797),
        2.0_f64.powi(44),
        171.62,
        177.5,
        27.2
    );
    let error_of_libm = |name: &str| match name {
        "fmod" => 0.0,
        "gamma" => 8.0,
        _ => 1.0,
    };
    hold_to_bounds(error_of_libm, |subject| {
        let mut worst = Worst::of_double(subject);
        anywhere(&landmarks, f64::from_bits, |x, y| {
            worst.record((x, y), (subject.double)(x, y), (subject.libm)(x, y).into());
        });
        worst
    });
}

macro_rules! exact_results {
    ($test:ident, $module:ident, $float:ty) => {
        #[test]
        fn $test() {
            use $module::functions::*;
            assert_eq!(
                [
                    exp(0.0),
                    cos(0.0),
                    cosh(0.0),
                    erfc(0.0),
                    erf(7.0),
                    tanh(20.0)
                ],
                [1.0; 6]
            );
            assert_eq!(
                [ln(1.0), acos(1.0), acosh(1.0), ln_gamma(1.0), ln_gamma(2.0)],
                [0.0; 5]
            );
            assert_eq!(hypot(3.0, 4.0), 5.0);
            let mut factorial = 1.0;
            for n in 1..=10 {
                let x = n as $float;
                assert_eq!(gamma(x), factorial);
                factorial *= x;
                assert_eq!(log10(10_u64.pow(n) as $float), x);
                assert_eq!((exp2(x), log2((1 << n) as $float)), ((1 << n) as $float, x));
            }
            for x in (-200..=200).map(|n| n as $float) {
                assert_eq!(
                    [powf(x, 1.0), powf(x, 2.0), powf(x, 3.0)],
                    [x, x * x, x * x * x]
                );
                assert_eq!((cbrt(x * x * x), powf(x * x, 0.5)), (x, x.abs()));
            }
        }
    };
}

exact_results!(single_precision_gives_exact_results_exactly, single, f32);
exact_results!(double_precision_gives_exact_results_exactly, double, f64);
