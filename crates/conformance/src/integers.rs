//! Integers and casts at their edges, where C leaves the result undefined or to the device.

use anabranch::kernel::*;
use anabranch::ndarray::{Array3, ArrayRef3, s};

use crate::trial::{pairs, same};
use crate::{Outcome, Trial};

/// Cut down to any width, these include its extremes and shifts by that width.
const EDGES: [i64; 16] = [
    0,
    1,
    -1,
    -7,
    8,
    16,
    33,
    64,
    127,
    128,
    0x7fff,
    0x8000,
    0x7fff_ffff,
    0x8000_0000,
    i64::MAX,
    i64::MIN,
];

const OPERATIONS: [&str; 10] = ["+", "-", "*", "/", "%", "<<", ">>", "bits", "min", "<"];

macro_rules! each_integer {
    ($($row:literal $ty:ident)*) => {
        #[kernel]
        fn calculate(out: &mut ArrayRef3<i64>, left: &[i64], right: &[i64]) {
            let i = global_id(0);
            $(
                let (a, b) = (left[i] as $ty, right[i] as $ty);
                let divisor = if b == 0 { 3 } else { b };
                out[[$row, 0, i]] = (a + b) as i64;
                out[[$row, 1, i]] = (a - b) as i64;
                out[[$row, 2, i]] = (a * b) as i64;
                out[[$row, 3, i]] = (a / divisor) as i64;
                out[[$row, 4, i]] = (a % divisor) as i64;
                out[[$row, 5, i]] = (a << b) as i64;
                out[[$row, 6, i]] = (a >> b) as i64;
                out[[$row, 7, i]] = ((!a & b) ^ (a | 5)) as i64;
                out[[$row, 8, i]] = a.min(b) as i64;
                out[[$row, 9, i]] = (a < b) as i64;
            )*
        }

        pub(crate) fn arithmetic(trial: &Trial<'_>) -> Outcome {
            let (left, right) = pairs(&EDGES);
            let mut out = Array3::zeros((8, OPERATIONS.len(), left.len()));
            trial.forall(calculate(), left.len(), (&mut out, &left, &right))?;
            for (i, (&left, &right)) in left.iter().zip(&right).enumerate() {$(
                let (a, b) = (left as $ty, right as $ty);
                let divisor = if b == 0 { 3 } else { b };
                let expected = [
                    a.wrapping_add(b),
                    a.wrapping_sub(b),
                    a.wrapping_mul(b),
                    a.wrapping_div(divisor),
                    a.wrapping_rem(divisor),
                    a.wrapping_shl(b as u32),
                    a.wrapping_shr(b as u32),
                    (!a & b) ^ (a | 5),
                    a.min(b),
                    (a < b).into(),
                ];
                same(
                    &format!("{a} and {b} as {}", stringify!($ty)),
                    OPERATIONS.iter().zip(out.slice(s![$row, .., i])),
                    OPERATIONS.iter().zip(expected.map(|value| value as i64)),
                )?;
            )*}
            Ok(())
        }

        #[kernel]
        fn convert(whole: &mut ArrayRef3<i64>, real: &mut ArrayRef3<f64>, floats: &[f64], integers: &[i64]) {
            let i = global_id(0);
            $(
                whole[[$row, 0, i]] = floats[i] as $ty as i64;
                whole[[$row, 1, i]] = floats[i] as f32 as $ty as i64;
                real[[$row, 0, i]] = integers[i] as $ty as f64;
                real[[$row, 1, i]] = integers[i] as $ty as f32 as f64;
            )*
        }

        pub(crate) fn casts(trial: &Trial<'_>) -> Outcome {
            let mut floats = vec![0.0, 0.9, 2.7, 1e300, f64::INFINITY, f64::NAN];
            for power in [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| (1_u128 << bits) as f64) {
                floats.extend([power.next_down(), power, power + 1.0]);
            }
            floats.extend(floats.clone().iter().map(|x| -x));
            let integers: Vec<i64> = EDGES.into_iter().cycle().take(floats.len()).collect();

            let shape = (8, 2, floats.len());
            let (mut whole, mut real) = (Array3::zeros(shape), Array3::zeros(shape));
            trial.forall(convert(), floats.len(), (&mut whole, &mut real, &floats, &integers))?;
            for (i, (&x, &integer)) in floats.iter().zip(&integers).enumerate() {$(
                let what = format!("{x:?} from f64 and f32 to {}", stringify!($ty));
                same(&what, whole.slice(s![$row, .., i]), [x as $ty as i64, x as f32 as $ty as i64])?;
                let n = integer as $ty;
                let what = format!("{n} from {} to f64 and f32", stringify!($ty));
                same(&what, real.slice(s![$row, .., i]), [n as f64, n as f32 as f64])?;
            )*}
            Ok(())
        }
    };
}

each_integer!(0 i8 1 u8 2 i16 3 u16 4 i32 5 u32 6 i64 7 u64);
