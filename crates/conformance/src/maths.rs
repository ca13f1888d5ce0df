//! The maths functions give the interpreter's bits, and those are near the standard library's.

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2};

use crate::trial::same;
use crate::{Outcome, Trial};

/// A function's name, and what it is in `f64` on the host.
type Reference = (&'static str, fn(f64, f64) -> f64);

macro_rules! functions {
    (|$x:ident, $y:ident| $($row:literal: $call:expr,)*) => {
        #[kernel]
        fn evaluate<T: Real>(out: &mut ArrayRef2<T>, first: &[T], second: &[T]) {
            let i = global_id(0);
            let ($x, $y) = (first[i], second[i]);
            $(out[[$row, i]] = $call;)*
        }

        #[allow(unused_variables, reason = "most take one argument")]
        const FUNCTIONS: &[Reference] = &[$((stringify!($call), |$x, $y| $call)),*];
    };
}

functions! { |x, y|
    0: x.exp(), 1: x.exp2(), 2: x.exp_m1(), 3: x.ln(), 4: x.ln_1p(), 5: x.log2(), 6: x.log10(),
    7: x.powf(y), 8: x.cbrt(), 9: x.hypot(y), 10: x % y,
    11: x.sin(), 12: x.cos(), 13: x.tan(), 14: x.asin(), 15: x.acos(), 16: x.atan(), 17: x.atan2(y),
    18: x.sinh(), 19: x.cosh(), 20: x.tanh(), 21: x.asinh(), 22: x.acosh(), 23: x.atanh(),
    24: Real::erf(x), 25: Real::erfc(x), 26: Real::gamma(x), 27: Real::ln_gamma(x),
}

/// Arguments with nothing special about them come first.
const ORDINARY: usize = 24;

fn run<T: Real + Into<f64> + std::fmt::Debug>(trial: &Trial<'_>, narrow: fn(f64) -> T) -> Outcome {
    let ordinary = (0..ORDINARY).map(|n| (n as f64 - 9.7).powi(3) / 300.0);
    let special = [
        0.0,
        1.0,
        2.0,
        1e-42,
        1e-310,
        88.7,
        709.7,
        1e6,
        1e30,
        1e300,
        f64::INFINITY,
        f64::NAN,
    ];
    let first: Vec<T> = ordinary
        .chain(special.into_iter().flat_map(|x| [x, -x]))
        .map(narrow)
        .collect();
    let second: Vec<T> = (0..first.len())
        .map(|n| first[(5 * n + 3) % (n + 1).max(ORDINARY)])
        .collect();

    let results = |trial: &Trial<'_>| {
        let mut out = Array2::from_elem((FUNCTIONS.len(), first.len()), T::ZERO);
        let launched = trial.forall(evaluate::<T>(), first.len(), (&mut out, &first, &second));
        launched.map(|()| out)
    };
    let (got, expected) = (results(trial)?, results(&trial.oracle())?);

    for (row, (name, reference)) in FUNCTIONS.iter().enumerate() {
        same(
            name,
            first.iter().zip(got.row(row)),
            first.iter().zip(expected.row(row)),
        )?;
        for i in 0..ORDINARY {
            let (x, y, got) = (first[i].into(), second[i].into(), got[[row, i]].into());
            let exact = reference(x, y);
            // The host's functions have errors too. Tighter bounds are tested where these are written.
            let near = (got - exact).abs() <= 16.0 * T::EPSILON.into() * exact.abs();
            if !(near || got.is_nan() && exact.is_nan()) {
                return Err(format!("{name} is {got} at x = {x}, y = {y}, not {exact}").into());
            }
        }
    }
    Ok(())
}

pub(crate) fn single_precision(trial: &Trial<'_>) -> Outcome {
    run(trial, |x| x as f32)
}

pub(crate) fn double_precision(trial: &Trial<'_>) -> Outcome {
    run(trial, |x| x)
}
