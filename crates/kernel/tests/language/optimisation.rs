//! What the IR of a kernel looks like.

use anabranch_kernel::ir::{Operation, Statement};
use anabranch_kernel::{ParameterType, Signature, Type, check};
use ndarray::ArrayRef2;

use crate::harness::*;

#[test]
fn a_single_precision_kernel_has_no_doubles() {
    #[device(crate = anabranch_kernel)]
    fn f<T: Real>(y: &mut [T], x: &[f32]) {
        let mut scale = 0.1;
        scale *= x[1];
        let a = T::of(x[0] * scale) * T::of(0.1) + T::PI;
        y[0] = a
            .exp()
            .ln()
            .sin()
            .powf(a)
            .erf()
            .gamma()
            .to_degrees()
            .round()
            % a;
    }

    let kernel = compile(&f::tree(), f::<f32>).unwrap();
    assert!(!kernel.values.contains(&Type::F64));
}

#[test]
fn only_a_product_written_in_a_sum_is_fused() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f32], x: &[f32]) {
        let (a, b) = (x[0], x[1]);
        let product = a * b;
        y[0] = a * b - product;
        y[1] = product - (a * b);
        y[2] = a * b - b * a;
        y[3] = product - x[2];
        y[4] = product;
        y[4] -= a * b;
    }

    let (a, b) = (0.1_f32, 0.7);
    let error = a.mul_add(b, -(a * b));
    assert_ne!(error, 0.0);
    let kernel = compile(&f::tree(), f).unwrap();
    let found = launch(&kernel, one_group(1), &[0_f32; 5], &[a, b, a * b]);
    assert_eq!(found, Ok(bits(&[error, -error, error, 0.0, -error])));
}

#[test]
fn small_branches_become_choices() {
    #[device(crate = anabranch_kernel)]
    fn limited(a: f32) -> f32 {
        if a < -1.0 || a.is_nan() {
            return -1.0;
        }
        if a > 1.0 && a < 9.0 { a * 0.5 } else { a }
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f32], x: &[f32]) {
        y[0] = limited(x[0]).exp();
    }

    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(kernel.variables, []);
    assert_eq!(
        count(&kernel, |s| matches!(
            s,
            Statement::If { .. } | Statement::Block(..)
        )),
        0
    );
}

#[test]
fn work_is_shared_and_unused_work_dropped() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f32], x: &[f32]) {
        let _unused = x[0].exp();
        y[0] = (x[0] + 1.0) * (x[0] + (3.0 - 2.0));
    }

    // The index, the load, 1, the sum and the product.
    assert_eq!(compile(&f::tree(), f).unwrap().values.len(), 5);
}

#[test]
fn small_local_arrays_become_variables() {
    const WEIGHTS: [f32; 3] = [0.5, 2.0, 4.0];

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f32], x: &[f32]) {
        let mut sums = [[0.0; 3]; 2];
        for n in 0..x.len() {
            for i in 0..2 {
                for j in i..3 {
                    sums[i][j] += x[n] * WEIGHTS[j];
                }
            }
        }
        for k in 0..6 {
            y[k] = sums[k / 3][k % 3];
        }
    }

    agree(f::tree(), f, [[1.0, 0.3, 7.0]]);
    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(kernel.arrays.len(), 2);
    assert_eq!(count(&kernel, |s| matches!(s, Statement::Loop(..))), 1);
}

#[test]
fn lanes_follow_the_contiguous_axis() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut ArrayRef2<f32>) {
        let ((i, j), (rows, _)) = ((global_id(0), global_id(1)), y.dim());
        if i + 1 < rows && j < y.ncols() && y.nrows() == y.shape()[0] {
            y[[i + 1, j]] = y[(i, j)] + y.len() as f32 / y.ndim() as f32;
        }
    }

    let _ = f;
    for axis in 0..2 {
        let parameters = vec![ParameterType::Array {
            element: Type::F32.into(),
            axes: 2,
            unit_stride: Some(axis),
        }];
        let signature = Signature {
            parameters,
            grouped: false,
        };
        let kernel = check::check(&f::tree(), &signature).unwrap();
        assert_eq!(kernel.lane_dimension(), axis);
        assert_eq!(
            count(&kernel, |s| matches!(
                s,
                Statement::Let(_, Operation::Length(..))
            )),
            2
        );
    }
}
