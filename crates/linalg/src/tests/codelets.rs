//! The ready-made codelets. Small integers make every result exact.

use anabranch::{Add, Runtime};
use ndarray::{Array1, Array2, array, s};
use num_complex::Complex64;

use crate::codelets::{axpy, dot, gemm, scal};

fn runtime() -> Runtime {
    Runtime::builder().threads(2).build().unwrap()
}

#[test]
fn axpy_then_scal_on_blocks() {
    let (x, mut y) = (vec![1.0_f32, 2.0, 3.0], vec![10.0, 20.0, 30.0]);
    runtime()
        .flow(|f| {
            let (x, y) = (f.array(&x), f.array(&mut y));
            for (x, y) in f.split(x, 2)?.into_iter().zip(f.split(y, 2)?) {
                f.call(&axpy(), (x.read(), y.update()), 2.0);
            }
            f.read(y, |y| assert_eq!(y, array![12.0, 24.0, 36.0]))?;
            Ok(f.call(&scal(), y.update(), -0.5))
        })
        .unwrap();
    assert_eq!(y, [-6.0, -12.0, -18.0]);
}

#[test]
fn dot_conjugates_and_takes_any_strides() {
    let x = Array1::from_shape_fn(74, |i| Complex64::new(i as f64, 1.0));
    for step in [1, -2] {
        let (x, mut total) = (x.slice(s![..; step]), Complex64::I);
        runtime()
            .flow(|f| {
                let (x, total) = (f.array(x), f.borrow_mut(&mut total));
                Ok(f.call(&dot(), (x.read(), x.read(), total.reduce(Add)), ()))
            })
            .unwrap();
        assert_eq!(
            total,
            Complex64::new(x.iter().map(Complex64::norm_sqr).sum(), 1.0)
        );
    }
}

#[test]
fn gemm_scales_and_adds_for_any_shape() {
    let filled = |shape| Array2::from_shape_fn(shape, |(i, j)| ((3 * i + 5 * j) % 7) as f64 - 3.0);
    for (m, n, k) in [(0, 3, 2), (3, 2, 0), (1, 1, 1), (13, 29, 7), (25, 9, 300)] {
        let (a, b) = (filled((m, k)), filled((n, k)));
        for (alpha, beta) in [(1.0, 1.0), (-2.0, 0.5), (3.0, 0.0)] {
            let expected = alpha * a.dot(&b.t()) + beta * filled((m, n));
            let mut c = filled((m, n)) * if beta == 0.0 { f64::NAN } else { 1.0 };
            runtime()
                .flow(|f| {
                    let (a, b, c) = (f.array(&a), f.array(b.t()), f.array(&mut c));
                    Ok(f.call(&gemm(), (a.read(), b.read(), c.update()), (alpha, beta)))
                })
                .unwrap();
            assert_eq!(c, expected);
        }
    }
}

#[test]
fn shapes_that_differ_fail_the_task() {
    let errors = runtime().flow(|f| {
        let [wide, square] = [3, 2].map(|columns| f.array(Array2::<f64>::ones((2, columns))));
        let (out, total) = (f.array(Array2::ones((2, 2))), f.own(0.0));
        let tasks = [
            f.call(&dot(), (wide.read(), square.read(), total.reduce(Add)), ()),
            f.call(
                &gemm(),
                (wide.read(), square.read(), out.update()),
                (1.0, 0.0),
            ),
            f.call(&axpy(), (square.read(), wide.update()), 1.0),
        ];
        Ok(tasks.map(|task| f.wait(task).unwrap_err().to_string()))
    });
    let [dot, gemm, axpy] = errors.unwrap();
    assert!(
        dot.contains("\"dot\" failed: an array has shape [2, 2] where [2, 3]"),
        "{dot}"
    );
    assert!(gemm.contains("cannot multiply a 2 by 3 matrix"), "{gemm}");
    assert!(
        axpy.contains("\"axpy\" failed: an array has shape [2, 3]"),
        "{axpy}"
    );
}
