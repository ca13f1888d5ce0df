//! The products of tiles, in which a factorisation spends its time, for the CPU and for devices.

use anabranch::{Array, Codelet, DeviceKind, Launch, Read, Update};
use anabranch::{In, InOut};
use anabranch_simd::{Form, Operand};
use ndarray::Ix3;

use crate::Scalar;
use crate::context::Context;
use crate::portable::{product_grid, subtract_tile_product};
use crate::tiles::{block, block_mut};

pub type Tile<T> = Array<T, Ix3>;
/// `a`, `b` and `c`.
type Product<T> = (Read<Tile<T>>, Read<Tile<T>>, Update<Tile<T>>);
/// `a` and `c`.
type Gram<T> = (Read<Tile<T>>, Update<Tile<T>>);
type Parameters<T> = (InOut<T, Ix3>, In<T, Ix3>, In<T, Ix3>, bool, bool);

/// `c -= a · b`, with `b` in the form that the parameter gives.
pub fn gemm<T: Scalar>(context: Context<T>) -> Codelet<Product<T>, Form> {
    let kernels = context.kernels;
    let on_cpu = Codelet::<Product<T>, Form>::new("gemm")
        .work(|(a, _, c), _| multiplications(a.shape(), c.shape()))
        .cpu("panels", move |(a, b, c), &form| {
            let b = Operand {
                block: block(b),
                form,
            };
            kernels.subtract_product(block_mut(c), block(a), b);
        });
    if context.runtime.is_for_cpu() {
        return on_cpu;
    }
    on_cpu
        .kernel("kernel", |(a, b, c), &form| {
            (launch(c.shape()), (c, a, b, form == Form::Adjoint, false))
        })
        .on_kinds(DeviceKind::DEVICES)
}

/// `c -= a · aᴴ` on and below the diagonal. What lies above it becomes unspecified.
pub fn syrk<T: Scalar>(context: Context<T>) -> Codelet<Gram<T>> {
    let kernels = context.kernels;
    let on_cpu = Codelet::<Gram<T>>::new("syrk")
        .work(|(a, c), ()| multiplications(a.shape(), c.shape()) / 2.0)
        .cpu("panels", move |(a, c), ()| {
            kernels.subtract_gram(block_mut(c), block(a))
        });
    if context.runtime.is_for_cpu() {
        return on_cpu;
    }
    on_cpu
        .kernel("kernel", |(a, c), ()| {
            (launch(c.shape()), (c, a, a, true, true))
        })
        .on_kinds(DeviceKind::DEVICES)
}

fn multiplications(a: &[usize], c: &[usize]) -> f64 {
    c.iter().product::<usize>() as f64 * a[1] as f64
}

fn launch<T: Scalar>(c: &[usize]) -> Launch<Parameters<T>> {
    // With the panel's height as a constant, finding an entry takes no division.
    let kernel = match T::LANES {
        4 => subtract_tile_product::<T, 4>(),
        8 => subtract_tile_product::<T, 8>(),
        _ => subtract_tile_product::<T, 16>(),
    };
    let (groups, size) = product_grid(c[0] * T::LANES, c[1]);
    kernel.groups(groups, size)
}
