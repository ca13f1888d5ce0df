//! Factors a diagonal tile, or a whole matrix, on one stream. BLAS has no routine for that.
//!
//! Every index of `factor_block` is bounded by a test or by the launch. It so keeps no check, which the
//! next call of BLAS would have to wait for.

use anabranch::kernel::*;
use anabranch::{BoxError, DeviceStream, DeviceViewMut};
use ndarray::{ArrayRef3, Ix2};

/// The largest side that the kernel takes. It has an item for each row.
const BLOCK: usize = 32;

/// Replaces the lower triangle of `a` by its Cholesky factor, half by half.
pub fn factor<T: crate::Scalar>(
    stream: &mut DeviceStream<'_>,
    mut a: DeviceViewMut<'_, T, Ix2>,
) -> Result<(), BoxError> {
    let order = a.shape()[0];
    if order <= BLOCK {
        if let Some(parts) = a.parts::<f32>() {
            return stream.launch(factor_block::<f32>().groups(1, BLOCK), [parts.into()]);
        }
        let parts = a.parts::<f64>().expect("there are two precisions");
        return stream.launch(factor_block::<f64>().groups(1, BLOCK), [parts.into()]);
    }
    let half = (order / 2).next_multiple_of(BLOCK);
    let (top, bottom) = a.split_at(0, half);
    let (mut first, (mut below, mut last)) = (top.slice(1, 0..half), bottom.split_at(1, half));
    factor(stream, first.reborrow())?;
    stream.trsm(first.view(), below.reborrow())?;
    stream.syrk(below.view(), last.reborrow())?;
    factor(stream, last)
}

/// As `factor`, and fails the task unless every pivot was positive.
pub fn factor_or_fail<T: crate::Scalar>(
    stream: &mut DeviceStream<'_>,
    mut a: DeviceViewMut<'_, T, Ix2>,
) -> Result<(), BoxError> {
    let order = a.shape()[0];
    factor(stream, a.reborrow())?;
    if let Some(parts) = a.parts::<f32>() {
        return stream.launch(check_pivots::<f32>().forall(order), [parts.view().into()]);
    }
    let parts = a.parts::<f64>().expect("there are two precisions");
    stream.launch(check_pivots::<f64>().forall(order), [parts.view().into()])
}

#[kernel]
fn check_pivots<R: Real>(factor: &ArrayRef3<R>) {
    let root = factor[[global_id(0), global_id(0), 0]];
    assert!(root > R::ZERO, "the matrix is not positive definite");
}

/// The last axis has an entry's real part, and any imaginary one. A pivot that is not positive leaves
/// NaN or zero on the diagonal.
#[kernel]
fn factor_block<R: Real>(a: &mut ArrayRef3<R>) {
    // They hold the columns, so that neighbouring items have neighbouring entries.
    let (re, im) = (
        shared::<[[R; BLOCK]; BLOCK]>(),
        shared::<[[R; BLOCK]; BLOCK]>(),
    );
    let (me, (rows, columns, parts)) = (local_id(0), a.dim());
    for row in 0..BLOCK {
        re[me][row] = if row == me { R::ONE } else { R::ZERO };
        im[me][row] = R::ZERO;
        if row < rows && me < columns && me <= row {
            re[me][row] = a[[row, me, 0]];
            im[me][row] = if parts == 2 {
                a[[row, me, parts - 1]]
            } else {
                R::ZERO
            };
        }
    }
    for column in 0..BLOCK {
        barrier();
        let (mut x, mut y) = (re[column][me], im[column][me]);
        let mut pivot = re[column][column];
        for k in 0..column {
            let (c, d) = (re[k][column], im[k][column]);
            pivot -= c * c + d * d;
            x -= re[k][me] * c + im[k][me] * d;
            y -= im[k][me] * c - re[k][me] * d;
        }
        let root = pivot.sqrt();
        barrier();
        if me >= column {
            re[column][me] = if me == column { root } else { x / root };
            im[column][me] = if me == column { R::ZERO } else { y / root };
        }
    }
    barrier();
    for row in 0..BLOCK {
        if row < rows && me < columns && me <= row {
            a[[row, me, parts - 1]] = im[me][row];
            a[[row, me, 0]] = re[me][row];
        }
    }
}

#[test]
fn the_block_kernel_keeps_no_check_on_a_device() {
    let target = || anabranch::Target::parse("opencl").unwrap();
    let has_check = |source: &str| source.contains("fail(reports,");
    for shape in [(32, 32, 1), (11, 11, 2), (1, 1, 1)] {
        let mut a = ndarray::Array3::zeros(shape);
        let launch = factor_block::<f64>().groups(1, BLOCK);
        let code = launch.compile(target(), (&mut a,)).unwrap();
        assert!(!has_check(code.source()), "{shape:?}");
        let launch = check_pivots::<f64>().forall(shape.0);
        assert!(has_check(launch.compile(target(), (&a,)).unwrap().source()));
    }
}
