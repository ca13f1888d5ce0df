//! The kernel variants, on an OpenCL device.

use std::io::Write;

use anabranch::{Add, Device, DeviceKind, Runtime, RuntimeBuilder, Scheduler};
use ndarray::{Array2, Axis, ShapeBuilder};
use num_complex::Complex32;

use crate::codelets::{axpy, dot, gemm, scal};
use crate::{Method, Scalar, Solver, matmul};

fn on(kinds: &[DeviceKind]) -> RuntimeBuilder {
    Runtime::builder().threads(2).devices(kinds).record_trace()
}

/// A runtime on which whatever can run on the device does.
fn device_only() -> Option<Runtime> {
    let runtime = on(&[DeviceKind::OpenCl]).build().unwrap();
    if runtime.devices().contains(&Device::OpenCl(0)) {
        return Some(runtime);
    }
    let _ = writeln!(
        std::io::stderr(),
        "skipped: linear algebra on devices needs OpenCL"
    );
    None
}

/// How many tasks have run the kernel variant.
fn kernel_runs(runtime: &Runtime) -> usize {
    let mut text = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    text.matches(r#""variant":"kernel","why""#).count()
}

/// Small integers, so that sums are exact in any order.
fn integers<T: Scalar>(shape: (usize, usize), make: fn(f32, f32) -> T) -> Array2<T> {
    let part = |n: usize| (n % 7) as f32 - 3.0;
    Array2::from_shape_fn(shape, |(i, j)| make(part(3 * i + 5 * j), part(i + 2 * j)))
}

/// Hermitian and positive definite, with a side that is no multiple of anything.
fn definite<T: Scalar>(make: fn(f32, f32) -> T) -> Array2<T> {
    let factor = integers((109, 109), make);
    let mut a = product(&factor, &factor.t().mapv(|x| x.conjugate()));
    a.diag_mut().mapv_inplace(|x| x + make(100.5, 0.0));
    a
}

fn product<T: Scalar>(a: &Array2<T>, b: &Array2<T>) -> Array2<T> {
    let entry = |(i, j)| (0..b.nrows()).fold(T::zero(), |sum, k| sum + a[[i, k]] * b[[k, j]]);
    Array2::from_shape_fn((a.nrows(), b.ncols()), entry)
}

fn solve<T: Scalar>(runtime: &Runtime, a: &Array2<T>, method: Method) -> (Array2<T>, f64) {
    let b = a.sum_axis(Axis(1)).insert_axis(Axis(1));
    let solution = Solver::new()
        .method(method)
        .tile_size(40)
        .solve(runtime, a, &b)
        .unwrap();
    let residual = solution.residual();
    (solution.into_x(), residual)
}

#[test]
fn a_real_solve_has_the_same_bits_on_the_cpu_on_a_device_and_on_both() {
    let Some(device) = device_only() else { return };
    let both = on(&[DeviceKind::Cpu, DeviceKind::OpenCl]).scheduler(Scheduler::Eager);
    let both = both.device_memory(64 << 10).build().unwrap();
    let (cpu, a) = (
        on(&[DeviceKind::Cpu]).build().unwrap(),
        definite(|re, _| f64::from(re)),
    );
    for method in [Method::Cholesky, Method::Lu] {
        let expected = solve(&cpu, &a, method).0;
        for runtime in [&device, &both] {
            let (x, residual) = solve(runtime, &a, method);
            assert!(residual < 1e-15, "{method:?}: {residual}");
            // Without fused arithmetic, the micro-kernel rounds each product.
            #[cfg(target_arch = "x86_64")]
            if !is_x86_feature_detected!("fma") {
                continue;
            }
            assert_eq!(x, expected, "{method:?}");
        }
    }
    // Three tiles a side: one product and three updates for Cholesky, and five products for LU.
    assert_eq!((kernel_runs(&device), kernel_runs(&cpu)), (9, 0));
}

#[test]
fn complex_solves_and_products_run_on_a_device() {
    let Some(device) = device_only() else { return };
    let a = definite(Complex32::new);
    for method in [Method::Cholesky, Method::Lu] {
        assert!(solve(&device, &a, method).1 < 1e-6, "{method:?}");
    }
    let (a, b) = (
        integers((101, 35), Complex32::new),
        integers((35, 130), Complex32::new),
    );
    assert_eq!(matmul(&device, &a, &b).unwrap(), product(&a, &b));
    assert_eq!(kernel_runs(&device), 9 + 4);
}

#[test]
fn a_deterministic_solve_stays_on_its_first_variant() {
    let Some(_) = device_only() else { return };
    let both = on(&[DeviceKind::Cpu, DeviceKind::OpenCl]).scheduler(Scheduler::Eager);
    let (both, a) = (
        both.deterministic(true).build().unwrap(),
        definite(Complex32::new),
    );
    let cpu = on(&[DeviceKind::Cpu]).build().unwrap();
    assert_eq!(solve(&both, &a, Method::Lu), solve(&cpu, &a, Method::Lu));
    assert_eq!(kernel_runs(&both), 0);
}

#[test]
fn the_codelets_give_on_a_device_what_they_give_on_the_cpu() {
    let Some(device) = device_only() else { return };
    let factor = Complex32::new(2.0, -1.0);
    let run = |runtime: &Runtime| {
        let (a, b) = (
            integers((37, 19), Complex32::new),
            integers((19, 45), Complex32::new),
        );
        let mut c = Array2::from_elem((37, 45).f(), Complex32::new(f32::NAN, 0.0));
        let x = integers((37, 45), Complex32::new);
        let (flat, mut total) = (x.flatten().to_owned(), Complex32::ZERO);
        let mut y = flat.mapv(|x| x * Complex32::I);
        let flow = runtime.flow(|f| {
            let (a, b, c, x) = (f.array(&a), f.array(&b), f.array(&mut c), f.array(&x));
            let (flat, y, total) = (f.array(&flat), f.array(&mut y), f.borrow_mut(&mut total));
            for beta in [Complex32::ZERO, factor] {
                f.call(
                    &gemm(),
                    (a.read(), b.read(), c.update()),
                    (Complex32::I, beta),
                );
            }
            f.call(&axpy(), (x.read(), c.update()), factor);
            f.call(&scal(), c.update(), factor);
            f.call(&dot(), (x.read(), c.read(), total.reduce(Add)), ());
            f.call(&axpy(), (flat.read(), y.update()), factor);
            f.call(&scal(), y.update(), factor);
            Ok(f.call(&dot(), (flat.read(), y.read(), total.reduce(Add)), ()))
        });
        flow.unwrap();
        (c, y, total)
    };
    assert_eq!(run(&device), run(&on(&[DeviceKind::Cpu]).build().unwrap()));
    assert_eq!(kernel_runs(&device), 8);
}
