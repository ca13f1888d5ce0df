//! The vendors' BLAS: cuBLAS and rocBLAS as the stand-ins play them, and CLBlast on an OpenCL device.

use std::io::Write;
use std::process::{Command, Stdio};

use anabranch::{Device, DeviceKind, Runtime, RuntimeBuilder};
use anabranch_simd::Real;
use anabranch_stand_in::{Drivers, Failure, with_drivers};
use ndarray::{Array1, Array2, ArrayView2, Axis, ShapeBuilder, s};
use num_complex::{Complex32, Complex64};

use crate::codelets::{self, axpy, gemm, gemv};
use crate::scalar::epsilon;
use crate::{Error, Method, Scalar, Solver, cholesky, matmul};

const GPUS: [DeviceKind; 2] = [DeviceKind::Cuda, DeviceKind::Hip];
/// Three tiles a side, the last of them ragged.
const ORDER: usize = 139;

fn on(kind: DeviceKind) -> RuntimeBuilder {
    Runtime::builder()
        .threads(2)
        .devices(&[DeviceKind::Cpu, kind])
}

fn asked(kind: DeviceKind) -> Runtime {
    on(kind).blas(true).build().unwrap()
}

fn cpu() -> Runtime {
    on(DeviceKind::Cpu).build().unwrap()
}

fn number<T: Scalar>(re: f64, im: f64) -> T {
    T::from_parts(Real::narrow(re), Real::narrow(im))
}

/// Small integers, so that sums are exact in any order.
fn integers<T: Scalar>(rows: usize, columns: usize, is_column_major: bool) -> Array2<T> {
    let part = |n: usize| (n % 7) as f64 - 3.0;
    let entry = |(i, j)| number(part(3 * i + 5 * j + i * j / 3), part(i + 2 * j));
    Array2::from_shape_fn((rows, columns).set_f(is_column_major), entry)
}

fn definite<T: Scalar>() -> Array2<T> {
    let factor = integers::<T>(ORDER, ORDER, false);
    let mut a = matmul(&cpu(), &factor, &factor.t().mapv(|x| x.conjugate())).unwrap();
    a.diag_mut().mapv_inplace(|x| x + number(4000.5, 0.0));
    a
}

#[track_caller]
fn assert_close<T: Scalar>(found: &Array2<T>, expected: &Array2<T>) {
    let most = 64.0 * epsilon::<T>() * expected.fold(0.0, |most, x| x.magnitude().max(most));
    for (place, &x) in found.indexed_iter() {
        assert!(
            (x - expected[place]).magnitude() <= most,
            "{x:?} at {place:?}"
        );
    }
}

/// The calls of the routines whose names have `stem`.
fn calls(drivers: &Drivers, stem: &str) -> usize {
    let calls = drivers.calls().into_iter();
    calls
        .filter(|(name, _)| name.contains(stem))
        .map(|(_, calls)| calls)
        .sum()
}

fn check_cholesky<T: Scalar>(runtime: &Runtime) {
    let mut a = definite::<T>();
    let expected = cholesky(&cpu(), &a).unwrap();
    let b = a.sum_axis(Axis(1));
    let solution = Solver::new().solve(runtime, &a, &b).unwrap();
    assert_eq!(solution.method(), Method::Cholesky);
    assert!(
        solution.residual() < 16.0 * epsilon::<T>(),
        "{}",
        solution.residual()
    );
    // Only the lower triangle is used, in either layout.
    a.slice_mut(s![0, 1..]).fill(number(f64::NAN, 0.0));
    assert_close(&cholesky(runtime, &a).unwrap(), &expected);
    let by_columns = a.t().as_standard_layout().into_owned().reversed_axes();
    assert_close(&cholesky(runtime, &by_columns).unwrap(), &expected);
}

/// The codelet by one of its variants, on a part of an array.
fn factor_part<T: Scalar>(
    runtime: &Runtime,
    variant: &'static str,
    a: &mut Array2<T>,
) -> anabranch::Result {
    runtime.flow(|f| {
        let a = f.array(&mut *a);
        let part = f.part(a, (2, 2), (65, 65))?;
        f.with()
            .variant(variant)
            .call(&codelets::cholesky(), part.update(), ());
        Ok(())
    })
}

fn check_cholesky_codelet<T: Scalar>(runtime: &Runtime) {
    let mut a = definite::<T>().slice_move(s![..70, ..70]).to_owned();
    a[[3, 40]] = number(-7.0, 1.0);
    let (mut expected, part) = (a.clone(), s![2..67, 2..67]);
    crate::cholesky_in_place(&cpu(), expected.slice_mut(part)).unwrap();
    for (runtime, variant) in [(runtime, "blas"), (&cpu(), "packed")] {
        for is_column_major in [false, true] {
            let mut found = Array2::from_shape_fn(a.dim().set_f(is_column_major), |at| a[at]);
            factor_part(runtime, variant, &mut found).unwrap();
            assert_close(
                &found.slice(part).to_owned(),
                &expected.slice(part).to_owned(),
            );
            assert_eq!((found.row(67), found.column(1)), (a.row(67), a.column(1)));
            found[[50, 50]] = number(-1.0, 0.0);
            let error = factor_part(runtime, variant, &mut found)
                .unwrap_err()
                .to_string();
            assert!(error.contains("not positive definite"), "{error}");
        }
    }
}

/// Each codelet's variant "blas" against its variant for the CPU, on parts of arrays.
fn check_codelets<T: Scalar>(runtime: &Runtime, layouts: &[[bool; 3]]) {
    let (alpha, nan) = (number::<T>(2.0, -1.0), number::<T>(f64::NAN, 0.0));
    for &[a, b, c] in layouts {
        let (a, b) = (integers::<T>(9, 7, a), integers::<T>(5, 6, b));
        let run = |runtime: &Runtime, variants: [&'static str; 2]| {
            let mut c = Array2::from_elem((8, 6).set_f(c), nan);
            let (x, mut y) = (b.column(1).to_owned(), Array1::from_elem(8, nan));
            let z = a.column(0).slice(s![..8]).to_owned();
            let flow = runtime.flow(|f| {
                let (a, b, c) = (f.array(&a), f.array(&b), f.array(&mut c));
                let (x, y, z) = (f.array(&x), f.array(&mut y), f.array(&z));
                let a = f.part(a, (1, 2), (8, 5))?;
                for factors in [(alpha, T::zero()), (T::one(), alpha)] {
                    let accesses = (a.read(), b.read(), c.update());
                    f.with()
                        .variant(variants[0])
                        .call(&gemm(), accesses, factors);
                    let accesses = (a.read(), x.read(), y.update());
                    f.with()
                        .variant(variants[1])
                        .call(&gemv(), accesses, factors);
                }
                f.with()
                    .variant(variants[1])
                    .call(&axpy(), (z.read(), y.update()), alpha);
                Ok(())
            });
            flow.unwrap();
            (c, y)
        };
        assert_eq!(run(runtime, ["blas"; 2]), run(&cpu(), ["packed", "loop"]));
    }
}

fn check_matmul<T: Scalar>(runtime: &Runtime) {
    let (a, b) = (
        integers::<T>(129, 130, true),
        integers::<T>(130, 128, false),
    );
    let b = b.slice(s![..;-1, ..]);
    assert_eq!(
        matmul(runtime, &a, b).unwrap(),
        matmul(&cpu(), &a, b).unwrap()
    );
}

#[test]
fn every_routine_of_every_precision_gives_what_the_cpu_does() {
    fn check<T: Scalar>(runtime: &Runtime) {
        let layouts = Vec::from_iter((0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)));
        check_codelets::<T>(runtime, &layouts);
        check_cholesky::<T>(runtime);
        check_cholesky_codelet::<T>(runtime);
    }
    let warnings = with_drivers(|drivers| {
        for runtime in GPUS.map(asked) {
            check::<f32>(&runtime);
            check::<f64>(&runtime);
            check::<Complex32>(&runtime);
            check::<Complex64>(&runtime);
        }
        let mut routines = drivers.calls();
        let stems = ["gemm", "gemv", "axpy", "syrk", "herk", "trsm"];
        routines.retain(|name, _| stems.iter().any(|stem| name.contains(stem)));
        assert_eq!(routines.len(), 2 * 4 * 5, "{routines:?}");
        drivers.reset();
        check_matmul::<f32>(&asked(DeviceKind::Cuda));
        assert_eq!(calls(drivers, "gemm"), 3 * 3 * 2);
    });
    assert_eq!(warnings.unwrap_or_default(), "");
}

#[test]
fn blas_is_not_loaded_unless_it_is_wanted() {
    with_drivers(|drivers| {
        let a = definite::<f64>();
        let expected = cholesky(&cpu(), &a).unwrap();
        let large = Array1::<f64>::ones(1 << 19);
        let add = |runtime: &Runtime, length: usize| {
            let (x, mut y) = (large.slice(s![..length]), Array1::zeros(length));
            let flow = runtime.flow(|f| {
                let (x, y) = (f.array(x), f.array(&mut y));
                (0..6).try_for_each(|_| {
                    f.call(&axpy(), (x.read(), y.update()), 1.0);
                    f.wait_all()
                })
            });
            flow.unwrap();
            assert_eq!(y[length - 1], 6.0);
        };
        let gpu = || on(DeviceKind::Cuda).devices(&[DeviceKind::Cuda]);
        let folder = tempfile::tempdir().unwrap();
        let by_default = gpu().cache(folder.path()).build().unwrap();
        add(&by_default, 1000);
        assert_close(&cholesky(&by_default, &a).unwrap(), &expected);
        for builder in [gpu().blas(false), gpu().blas(true).deterministic(true)] {
            let runtime = builder.build().unwrap();
            add(&runtime, large.len());
            assert_eq!(runtime.blas_kind(u64::MAX / 2), None);
        }
        assert_eq!(
            on(DeviceKind::OpenCl).build().unwrap().blas_kind(1 << 40),
            None
        );
        assert_eq!(calls(drivers, "blas"), 0);

        add(&by_default, large.len());
        assert!(calls(drivers, "Daxpy") > 0);
        assert_eq!(by_default.blas_kind(1 << 32), Some(DeviceKind::Cuda));
    });
}

#[test]
fn a_gpu_gives_the_errors_that_the_cpu_does() {
    with_drivers(|_| {
        let gpu = asked(DeviceKind::Cuda);
        let error = |a: ArrayView2<f64>| {
            let [found, expected] = [&gpu, &cpu()].map(|on| cholesky(on, a).unwrap_err());
            assert_eq!(found.to_string(), expected.to_string());
            found
        };
        for pivot in [0, 40, 64, ORDER - 1] {
            let mut a = definite::<f64>();
            a[[pivot, pivot]] = if pivot == 0 { 0.0 } else { -1.0 };
            let found = error(a.view());
            assert!(matches!(found, Error::NotPositiveDefinite { pivot: p } if p == pivot));
            let solution = Solver::new().solve(&gpu, &a, &a.sum_axis(Axis(1))).unwrap();
            assert!(solution.fell_back() && solution.residual() < 1e-14);
        }
        let mut a = definite::<f64>();
        let tiny = &a * 2.0_f64.powi(-1060);
        assert_eq!(
            cholesky(&gpu, &tiny).unwrap(),
            cholesky(&cpu(), &tiny).unwrap()
        );
        a[[100, 3]] = f64::INFINITY;
        assert!(matches!(error(a.view()), Error::NotFinite { row: 100, .. }));
        assert!(matches!(
            error(a.slice(s![1.., ..])),
            Error::NotSquare { .. }
        ));
    });
}

#[test]
fn the_cpu_takes_over_from_a_blas_that_fails() {
    let warnings = with_drivers(|drivers| {
        let a = definite::<f64>();
        let expected = cholesky(&cpu(), &a).unwrap();
        for (kind, routine, failure) in [
            (DeviceKind::Hip, "rocblas_dgemm", Failure::NoMemory),
            (DeviceKind::Hip, "rocblas_dtrsm", Failure::Once),
            (DeviceKind::Cuda, "cublasDsyrk_v2", Failure::Once),
            (DeviceKind::Cuda, "cublasDtrsm_v2", Failure::Lost),
        ] {
            drivers.fail(routine, 1, failure);
            assert_close(&cholesky(&asked(kind), &a).unwrap(), &expected);
            assert!(calls(drivers, routine) > 0);
        }
    });
    let has_warned = |text: &String| text.starts_with("warning: starting again without BLAS");
    assert!(warnings.iter().all(has_warned), "{warnings:?}");
}

#[test]
fn work_goes_elsewhere_if_blas_does_not_start() {
    let warnings = with_drivers(|drivers| {
        let (a, runtime) = (definite::<f64>(), asked(DeviceKind::Cuda));
        drivers.fail("cublasCreate_v2", 2, Failure::Once);
        assert_close(
            &cholesky(&runtime, &a).unwrap(),
            &cholesky(&cpu(), &a).unwrap(),
        );
        // The second GPU has done it.
        assert!(calls(drivers, "Dgemm") > 0);
        assert_eq!(drivers.live()["cuBLAS handle"], 4);
    });
    let words = ["cuda:0", "has no BLAS", "CUBLAS_STATUS_INTERNAL_ERROR"];
    assert!(
        warnings
            .iter()
            .all(|text| words.iter().all(|it| text.contains(it))),
        "{warnings:?}"
    );
}

/// A runtime that has asked for CLBlast, and records what ran. PoCL would optimise CLBlast's kernels for
/// a minute, so the calling test runs again in a process in which it does not. Only that one gets it.
fn with_clblast() -> Option<Runtime> {
    const FLAGS: &str = "POCL_EXTRA_BUILD_FLAGS";
    if std::env::var_os(FLAGS).is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args([
            "--exact",
            std::thread::current().name()?,
            "--include-ignored",
        ]);
        again.envs([
            (FLAGS, "-cl-opt-disable"),
            ("POCL_WORK_GROUP_METHOD", "loops"),
        ]);
        let output = again.stderr(Stdio::inherit()).output().unwrap();
        let summary = String::from_utf8_lossy(&output.stdout);
        assert!(summary.contains("ok. 1 passed"), "{summary}");
        return None;
    }
    let runtime = on(DeviceKind::OpenCl)
        .blas(true)
        .record_trace()
        .build()
        .unwrap();
    if runtime.devices().contains(&Device::OpenCl(0)) && runtime.blas_kind(1).is_some() {
        return Some(runtime);
    }
    let _ = writeln!(
        std::io::stderr(),
        "skipped: BLAS on a device needs OpenCL and CLBlast"
    );
    None
}

fn blas_runs(runtime: &Runtime) -> usize {
    let mut text = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut text).unwrap();
    String::from_utf8(text)
        .unwrap()
        .matches(r#""variant":"blas","why""#)
        .count()
}

/// CLBlast compiles each routine for each precision, which takes seconds.
#[test]
fn clblast_gives_what_the_cpu_does() {
    let Some(runtime) = with_clblast() else {
        return;
    };
    check_cholesky::<Complex64>(&runtime);
    check_codelets::<Complex64>(&runtime, &[[false; 3], [true; 3]]);
    // Three factorisations of ten tasks, and twice five calls.
    assert_eq!(blas_runs(&runtime), 40);
    check_cholesky_codelet::<Complex64>(&runtime);
}

#[test]
#[ignore = "CLBlast compiles for half a minute"]
fn clblast_does_so_in_the_other_precisions() {
    fn check<T: Scalar>(runtime: &Runtime) {
        check_cholesky::<T>(runtime);
        check_codelets::<T>(runtime, &[[false; 3], [true; 3]]);
        check_matmul::<T>(runtime);
    }
    let Some(runtime) = with_clblast() else {
        return;
    };
    check::<f32>(&runtime);
    check::<f64>(&runtime);
    check::<Complex32>(&runtime);
    assert_eq!(blas_runs(&runtime), 3 * (40 + 18));
}

#[test]
fn a_library_that_refuses_a_routine_is_given_up_with_a_warning() {
    let warnings = with_drivers(|drivers| {
        let (runtime, a) = (asked(DeviceKind::Cuda), definite::<f64>());
        let expected = cholesky(&cpu(), &a).unwrap();
        drivers.fail("cublasDtrsm_v2", 1, Failure::Refusal);
        assert_close(&cholesky(&runtime, &a).unwrap(), &expected);
    });
    let is_warned = |said: String| said.matches("has no BLAS from now on").count() == 1;
    assert!(warnings.is_none_or(is_warned));
}
