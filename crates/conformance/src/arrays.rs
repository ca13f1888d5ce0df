//! Arguments: every element type, every layout, and generic kernels.

use std::fmt::Debug;
use std::iter::repeat_n;

use anabranch::kernel::*;
use anabranch::ndarray::{Array, Array1, ArrayRef3, ArrayRef4, s};
use anabranch::num_complex::Complex;

use crate::trial::same;
use crate::{Outcome, Trial};

#[kernel]
fn copy(to: &mut [f32], from: &[f32]) {
    let i = global_id(0);
    to[i] = from[i];
}

pub(crate) fn copies(trial: &Trial<'_>) -> Outcome {
    let from: Vec<f32> = (1..=1024_u16).map(f32::from).collect();
    let mut to = vec![0.0; 1024];
    trial.groups(copy(), 4, 256, (&mut to, &from))?;
    same("4 groups of 256", &to, &from)?;

    for items in [0, 1, 1000] {
        to.fill(0.0);
        trial.forall(copy(), items, (&mut to, &from))?;
        let expected = from[..items].iter().chain(repeat_n(&0.0, 1024 - items));
        same(&format!("exactly {items} items"), &to, expected)?;
    }
    Ok(())
}

/// Enough for full vectors of lanes, and a part of one.
const HALF: usize = 37;

/// Moves this item's element to the array's second half, and leaves `value` in its place.
#[device]
fn displace<T: Scalar>(array: &mut [T], value: T) {
    let i = global_id(0);
    array[i + HALF] = array[i];
    array[i] = value;
}

/// Checks [`displace`] in one kernel, with an array and a scalar of each of the given types.
macro_rules! displace_each {
    ($trial:ident, $kernel:ident, $($array:ident, $scalar:ident: $ty:ty = $value:expr, $fill:expr;)*) => {
        #[kernel]
        fn $kernel($($array: &mut [$ty], $scalar: $ty),*) {
            $(displace($array, $scalar);)*
        }

        $(let mut $array: Vec<$ty> = (0..2 * HALF).map($fill).collect();)*
        $trial.forall($kernel(), HALF, ($(&mut $array, $value),*))?;
        $(displaced(stringify!($ty), &$array, $value, $fill)?;)*
    };
}

fn displaced<T: Copy + Debug>(what: &str, got: &[T], value: T, fill: fn(usize) -> T) -> Outcome {
    same(what, got, repeat_n(value, HALF).chain((0..HALF).map(fill)))
}

pub(crate) fn element_types(trial: &Trial<'_>) -> Outcome {
    displace_each! { trial, displace_narrow,
        bools, a: bool = true, |i| i % 3 == 0;
        i8s, b: i8 = -123, |i| i8::MIN + i as i8;
        u8s, c: u8 = 251, |i| u8::MAX - i as u8;
        i16s, d: i16 = 123, |i| i16::MIN + i as i16;
        u16s, e: u16 = 65_001, |i| u16::MAX - i as u16;
        i32s, f: i32 = 123, |i| i32::MIN + i as i32;
        u32s, g: u32 = 4_000_000_001, |i| u32::MAX - i as u32;
    }
    displace_each! { trial, displace_wide,
        i64s, a: i64 = i64::MIN + 123, |i| i64::MAX - i as i64;
        u64s, b: u64 = u64::MAX - 123, |i| u64::MAX - i as u64;
        f32s, c: f32 = 1.0 / 3.0, |i| -0.1 * i as f32;
        f64s, d: f64 = 1.0 / 3.0, |i| -0.1 * i as f64;
        singles, e: Complex<f32> = Complex::new(12.0, 34.0), |i| Complex::new(i as f32, -0.1);
        doubles, f: Complex<f64> = Complex::new(12.0, 34.0), |i| Complex::new(-0.1, i as f64);
    }
    Ok(())
}

#[kernel]
fn weigh(out: &mut ArrayRef4<i32>, cube: &ArrayRef3<i32>, weights: &[i32]) {
    let (i, j, k) = (global_id(0), global_id(1), global_id(2));
    for l in 0..out.shape()[3] {
        out[[i, j, k, l]] += cube[[i, j, k]] * weights[l];
    }
}

pub(crate) fn strides(trial: &Trial<'_>) -> Outcome {
    let mut count = 0;
    let mut next = || {
        count += 1;
        count
    };
    let mut whole = Array::from_shape_simple_fn((7, 4, 39, 3), &mut next);
    let plane = Array::from_shape_simple_fn((19, 3), &mut next);
    let weights = Array1::from_shape_simple_fn(6, &mut next);

    // Stepped, reversed and cropped; repeated and transposed; reversed and stepped.
    let part = s![1..;2, ..;-1, 1..;2, ..2];
    let cube = plane
        .broadcast((4, 19, 3))
        .ok_or("cannot broadcast")?
        .permuted_axes([2, 0, 1]);
    let weights = weights.slice(s![..;-3]);

    let mut expected = whole.clone();
    for ((i, j, k, l), value) in expected.slice_mut(part).indexed_iter_mut() {
        *value += cube[[i, j, k]] * weights[l];
    }
    trial.forall(weigh(), cube.dim(), (whole.slice_mut(part), cube, weights))?;
    same("a strided part and what lies around it", &whole, &expected)
}

#[kernel]
fn axpy<T: Number>(y: &mut [T], x: &[T], a: T) {
    let i = global_id(0);
    if i < y.len() {
        y[i] += a * x[i] + T::ONE;
    }
}

pub(crate) fn generics(trial: &Trial<'_>) -> Outcome {
    fn run<T: Number + Debug>(trial: &Trial<'_>, number: fn(i16) -> T) -> Outcome {
        let x: Vec<T> = (0..100).map(number).collect();
        let (mut y, a) = (vec![number(7); 100], number(-3));
        trial.groups(axpy::<T>(), 2, 64, (&mut y, &x, a))?;
        let expected = x.iter().map(|&x| number(7) + a * x + T::ONE);
        same(std::any::type_name::<T>(), y, expected)
    }
    run(trial, |n| n)?;
    run(trial, |n| Complex::new(f64::from(n), 0.5))
}
