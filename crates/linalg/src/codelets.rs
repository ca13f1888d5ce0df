//! Ready-made codelets for a program's own flows.
//!
//! ```
//! use anabranch::{Runtime, Add};
//! use anabranch_linalg::codelets;
//!
//! let (x, mut y, mut dot) = (vec![1.0, 2.0, 3.0], vec![10.0, 20.0, 30.0], 0.0);
//! Runtime::new()?.flow(|f| {
//!     let (x, y, dot) = (f.array(&x), f.array(&mut y), f.borrow_mut(&mut dot));
//!     f.call(&codelets::axpy(), (x.read(), y.update()), 2.0);
//!     f.call(&codelets::dot(), (x.read(), y.read(), dot.reduce(Add)), ());
//!     Ok(())
//! })?;
//! assert_eq!((y, dot), (vec![12.0, 24.0, 36.0], 168.0));
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! A call is one task, so split the arrays to use several threads. Any strides will do. Shapes that
//! do not agree fail the task. Calls on arrays of one or two axes may also run on devices.
//! There, large calls of [`gemm`], [`gemv`], [`cholesky`] and of [`axpy`] on vectors may use the
//! vendor's BLAS.

use std::any::Any;
use std::time::Duration;

use anabranch::{
    Add, Array, Axes, BoxError, Codelet, Data, DeviceKind, Operator, Read, Reduce, Update,
};
use anabranch_simd::{Kernels, Operand, Scratch};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, Ix1, Ix2, Zip};

use crate::fill::pad_with_identity;
use crate::portable::{self, dot_grid, product_grid};
use crate::tiles::{Grid, scratch, unpack_lower};
use crate::{Entries, Error, Scalar, dense};

/// The accesses of [`axpy`]: `x` and `y`.
pub type Axpy<T, D> = (Read<Array<T, D>>, Update<Array<T, D>>);
/// The accesses of [`dot`]: `x`, `y` and the total.
pub type Dot<T, D> = (Read<Array<T, D>>, Read<Array<T, D>>, Reduce<Data<T>, Add>);
/// The accesses of [`gemm`]: `a`, `b` and `c`.
pub type Gemm<T> = (
    Read<Array<T, Ix2>>,
    Read<Array<T, Ix2>>,
    Update<Array<T, Ix2>>,
);

/// The accesses of [`gemv`]: `a`, `x` and `y`.
pub type Gemv<T> = (
    Read<Array<T, Ix2>>,
    Read<Array<T, Ix1>>,
    Update<Array<T, Ix1>>,
);

/// Independent sums hide the latency of addition. The count is fixed, and so is the rounding.
const PARTIAL_SUMS: usize = 16;
/// The inner dimension that `gemm` packs at a time, so that its operands stay in the cache.
const PACKED_DEPTH: usize = 256;

/// `y = a·x + y`, with `a` as the parameter.
pub fn axpy<T: Scalar, D: Axes>() -> Codelet<Axpy<T, D>, T> {
    let codelet = Codelet::<Axpy<T, D>, T>::new("axpy")
        .color(0x4e79a7)
        .try_cpu("loop", |(x, y), &a| {
            same_shape(x.shape(), y.shape())?;
            Zip::from(y).and(x).for_each(|y, &x| *y = a * x + *y);
            Ok(())
        });
    let codelet = for_type(codelet, |vectors: Codelet<Axpy<T, Ix1>, T>| {
        let added = vectors.kernel("kernel", |(x, y), &a| {
            (portable::axpy().forall(y.shape()), (y, x, a))
        });
        (on_devices(added).when(|(x, y), _| x.shape() == y.shape()))
            .blas(|stream, (x, y), &a| stream.axpy(a, x, y))
            .when(|(x, y), a| x.shape() == y.shape() && suits_blas(a, x.shape()))
    });
    for_type(codelet, |matrices: Codelet<Axpy<T, Ix2>, T>| {
        let added = matrices.kernel("kernel", |(x, y), &a| {
            (portable::axpy_matrix().forall(y.shape()), (y, x, a))
        });
        on_devices(added).when(|(x, y), _| x.shape() == y.shape())
    })
}

/// `x = a·x`, with `a` as the parameter.
pub fn scal<T: Scalar, D: Axes>() -> Codelet<Update<Array<T, D>>, T> {
    let codelet = Codelet::<Update<Array<T, D>>, T>::new("scal")
        .color(0x76b7b2)
        .cpu("loop", |mut x, &a| x.mapv_inplace(|x| a * x));
    let codelet = for_type(codelet, |vectors: Codelet<Update<Array<T, Ix1>>, T>| {
        on_devices(vectors.kernel("kernel", |x, &a| {
            (portable::scal().forall(x.shape()), (x, a))
        }))
    });
    for_type(codelet, |matrices: Codelet<Update<Array<T, Ix2>>, T>| {
        on_devices(matrices.kernel("kernel", |x, &a| {
            (portable::scal_matrix().forall(x.shape()), (x, a))
        }))
    })
}

/// Adds the sum of `x̄·y` over all elements to the total, where `x̄` is the conjugate of `x`.
pub fn dot<T: Scalar, D: Axes>() -> Codelet<Dot<T, D>>
where
    Add: Operator<T>,
{
    let codelet =
        Codelet::<Dot<T, D>>::new("dot")
            .color(0x59a14f)
            .try_cpu("loop", |(x, y, total), ()| {
                same_shape(x.shape(), y.shape())?;
                let mut sums = [T::zero(); PARTIAL_SUMS];
                let add = |sum: &mut T, x: T, y: T| *sum += x.conjugate() * y;
                let mut add_chunk = |x: &[T], y: &[T]| {
                    (sums.iter_mut().zip(x).zip(y)).for_each(|((sum, &x), &y)| add(sum, x, y));
                };
                if let (Some(x), Some(y)) = (x.as_slice(), y.as_slice()) {
                    let ((x, x_rest), (y, y_rest)) =
                        (x.as_chunks::<PARTIAL_SUMS>(), y.as_chunks::<PARTIAL_SUMS>());
                    x.iter().zip(y).for_each(|(x, y)| add_chunk(x, y));
                    add_chunk(x_rest, y_rest);
                } else {
                    for (index, (&x, &y)) in x.iter().zip(&y).enumerate() {
                        add(&mut sums[index % PARTIAL_SUMS], x, y);
                    }
                }
                *total = sums.into_iter().fold(T::zero(), |total, sum| total + sum);
                Ok(())
            });
    let codelet = for_type(codelet, |vectors: Codelet<Dot<T, Ix1>>| {
        let added = vectors.kernel("kernel", |(x, y, total), ()| {
            let (groups, size) = dot_grid(x.shape()[0]);
            (
                portable::dot().groups(groups, size),
                (total.partials(groups), x, y),
            )
        });
        on_devices(added).when(|(x, y, _), ()| x.shape() == y.shape())
    });
    for_type(codelet, |matrices: Codelet<Dot<T, Ix2>>| {
        let added = matrices.kernel("kernel", |(x, y, total), ()| {
            let (groups, size) = dot_grid(x.shape().iter().product());
            (
                portable::dot_matrix().groups(groups, size),
                (total.partials(groups), x, y),
            )
        });
        on_devices(added).when(|(x, y, _), ()| x.shape() == y.shape())
    })
}

/// `c = alpha·a·b + beta·c`, with `(alpha, beta)` as the parameter. If `beta` is zero, what `c`
/// held does not matter, even if it is NaN.
pub fn gemm<T: Scalar>() -> Codelet<Gemm<T>, (T, T)> {
    let kernels = T::kernels()[0];
    let codelet = Codelet::<Gemm<T>, (T, T)>::new("gemm").color(0xf28e2b);
    let codelet =
        codelet.work(|(a, b, _), _| (a.shape()[0] * a.shape()[1]) as f64 * b.shape()[1] as f64);
    let codelet = codelet.try_cpu("packed", move |(a, b, mut c), &(alpha, beta)| {
        let (left, right) = (a.dim(), b.dim());
        if left.1 != right.0 {
            return Err(Error::ProductShapes { left, right }.into());
        }
        same_shape(&[left.0, right.1], c.shape())?;
        if beta.is_zero() {
            c.fill(T::zero());
        } else if !beta.is_one() {
            c.mapv_inplace(|c| beta * c);
        }
        if !c.is_empty() {
            add_product(kernels, c, alpha, a, b);
        }
        Ok(())
    });
    let codelet = codelet.kernel("kernel", |(a, b, c), &(alpha, beta)| {
        let (groups, size) = product_grid(c.shape()[1], c.shape()[0]);
        (
            portable::gemm().groups(groups, size),
            (c, a, b, alpha, beta),
        )
    });
    let agree = |(a, b, c): &Gemm<T>| {
        a.shape()[1] == b.shape()[0] && c.shape() == [a.shape()[0], b.shape()[1]]
    };
    (on_devices(codelet).when(move |accesses, _| agree(accesses)))
        .blas(|stream, (a, b, c), &factors| stream.gemm(factors, [a, b], c))
        .when(move |all @ (a, b, _), (alpha, _)| {
            agree(all) && suits_blas(alpha, a.shape()) && suits_blas(alpha, b.shape())
        })
}

/// `y = alpha·a·x + beta·y`, with `(alpha, beta)` as the parameter. If `beta` is zero, what `y`
/// held does not matter, even if it is NaN.
pub fn gemv<T: Scalar>() -> Codelet<Gemv<T>, (T, T)> {
    let agree = |(a, x, y): &Gemv<T>| a.shape() == [y.shape()[0], x.shape()[0]];
    let codelet = Codelet::<Gemv<T>, (T, T)>::new("gemv").color(0xedc948);
    let codelet = codelet.try_cpu("loop", |(a, x, y), &(alpha, beta)| {
        same_shape(&[y.len(), x.len()], a.shape())?;
        Zip::from(y).and(a.rows()).for_each(|y, row| {
            let sum = Zip::from(row)
                .and(x)
                .fold(T::zero(), |sum, &a, &x| sum + a * x);
            *y = alpha * sum + if beta.is_zero() { beta } else { beta * *y };
        });
        Ok(())
    });
    let codelet = codelet.kernel("kernel", |(a, x, y), &(alpha, beta)| {
        (portable::gemv().forall(y.shape()), (y, a, x, alpha, beta))
    });
    (on_devices(codelet).when(move |accesses, _| agree(accesses)))
        .blas(|stream, (a, x, y), &factors| stream.gemv(factors, (a, x), y))
        .when(move |all @ (a, _, _), (alpha, _)| agree(all) && suits_blas(alpha, a.shape()))
}

/// Overwrites the lower triangle of a positive definite `A = L·Lᴴ` with `L`. The entries above the
/// diagonal are neither used nor changed. A pivot that is not positive fails the task.
///
/// A large matrix is factored by a GPU's BLAS, and stays on that GPU. Without one, the task runs on one
/// thread, and [`cholesky_in_place`](crate::cholesky_in_place) is faster.
pub fn cholesky<T: Scalar>() -> Codelet<Update<Array<T, Ix2>>> {
    let kernels = T::kernels()[0];
    let codelet = Codelet::<Update<Array<T, Ix2>>>::new("cholesky").color(0xe15759);
    // Measuring them would take a large matrix to the CPU, for minutes.
    let codelet = codelet.cost(|a, (), kind| {
        let order = a.shape()[0] as f64;
        let (per_row, rate) = if kind == DeviceKind::Cpu {
            (0.0, 2e10)
        } else {
            (2e-6, 2e12)
        };
        Duration::from_secs_f64(order * per_row + order.powi(3) / 6.0 / rate)
    });
    let codelet = codelet.try_cpu("packed", move |a, ()| {
        let order = Entries::from(a.view()).order()?;
        if order == 0 {
            return Ok(());
        }
        let grid = Grid::<T>::new(a.dim(), order);
        let mut space = scratch::<T>(grid.block_shape(0, 0))?;
        let mut block = space.block(grid.block_shape(0, 0));
        kernels.pack(block.view_mut(), a.view());
        pad_with_identity::<T>(block.view_mut(), grid.bounds(0, 0));
        let floors = vec![0.0; block.ncols()];
        let factored = kernels.cholesky(block.view_mut(), &floors);
        factored.map_err(|pivot| Error::NotPositiveDefinite { pivot })?;
        unpack_lower(a, block.view());
        Ok(())
    });
    (codelet.packed_blas(|stream, a, ()| dense::factor_or_fail(stream, a)))
        .when(|a, ()| a.shape()[0] == a.shape()[1] && suits_blas(&T::one(), a.shape()))
}

/// BLAS counts in `int`, and does not read an operand whose factor is zero, so it would miss a NaN.
fn suits_blas<T: Scalar>(factor: &T, shape: &[usize]) -> bool {
    !factor.is_zero() && (shape.iter()).all(|&length| length > 0 && i32::try_from(length).is_ok())
}

/// On the CPU, the closures are as fast as the kernels and need no compiler.
fn on_devices<A: anabranch::Access, P>(codelet: Codelet<A, P>) -> Codelet<A, P> {
    codelet.on_kinds(DeviceKind::DEVICES)
}

/// Applies `change` if `value` is a `U`. A kernel takes a fixed number of axes, and these codelets
/// take any.
fn for_type<T: Any, U: Any + Clone>(mut value: T, change: impl FnOnce(U) -> U) -> T {
    if let Some(same) = (&mut value as &mut dyn Any).downcast_mut::<U>() {
        *same = change(same.clone());
    }
    value
}

fn add_product<T: Scalar>(
    kernels: &dyn Kernels<T>,
    c: ArrayViewMut2<T>,
    alpha: T,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) {
    let padded = |(rows, columns): (usize, usize)| {
        (rows.div_ceil(T::LANES), columns.next_multiple_of(T::LANES))
    };
    let [mut a_space, mut b_space, mut c_space] = [(); 3].map(|()| Scratch::<T>::default());
    let mut sums = c_space.block(padded(c.dim()));
    kernels.pack(sums.view_mut(), c.view());
    let slabs = a.axis_chunks_iter(Axis(1), PACKED_DEPTH);
    for (a, b) in slabs.zip(b.axis_chunks_iter(Axis(0), PACKED_DEPTH)) {
        let mut left = a_space.block(padded(a.dim()));
        let mut right = b_space.block(padded(b.dim()));
        kernels.pack(left.view_mut(), a);
        kernels.pack(right.view_mut(), b);
        // The micro-kernel subtracts.
        let factor = T::zero() - alpha;
        right.map_inplace(|line| line.as_mut().iter_mut().for_each(|b| *b = factor * *b));
        kernels.subtract_product(sums.view_mut(), left.view(), Operand::plain(right.view()));
    }
    kernels.unpack(c, sums.view());
}

fn same_shape(expected: &[usize], found: &[usize]) -> Result<(), BoxError> {
    match expected == found {
        true => Ok(()),
        false => Err(format!("an array has shape {found:?} where {expected:?} is needed").into()),
    }
}
