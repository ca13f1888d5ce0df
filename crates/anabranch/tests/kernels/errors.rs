//! Faults in items, and launches that cannot start.

use anabranch::kernel::*;
use anabranch::ndarray::Array2;
use anabranch::{Device, DeviceKind, ErrorKind};

use crate::library::{churn, copy, rotate, saxpy, sum};
use crate::{HOST, assert_fails, builder, marked_line, runtime};

#[test]
fn an_index_out_of_bounds_names_everything() {
    let (rt, line) = (runtime(2), marked_line!("library.rs", "saxpy"));
    for device in rt.devices() {
        let (mut y, x) = ([0.0_f32; 101], [1.0; 100]);
        let (result, caller) = (
            rt.launch(saxpy().forall(101).on(device), (&mut y, &x, 1.0)),
            line!(),
        );
        let words = [
            "kernel \"saxpy\"",
            &line,
            "index [100]",
            "`x`",
            "shape [100]",
        ];
        let error = assert_fails(result, ErrorKind::KernelFault, &words);
        let location = error.location().unwrap();
        assert!(
            location.file() == file!() && location.line().abs_diff(caller) < 3,
            "{error}"
        );
    }
}

#[test]
fn each_axis_is_checked_on_its_own() {
    for device in HOST {
        let (mut to, from) = (Array2::zeros((1, 4)), Array2::zeros((9, 3)));
        let result = runtime(1).launch(copy().forall((1, 4)).on(device), (&mut to, &from));
        assert_fails(
            result,
            ErrorKind::KernelFault,
            &["[0, 3]", "`from`", "[9, 3]"],
        );
    }
}

#[test]
fn a_fault_on_any_thread_ends_a_long_launch() {
    let rt = runtime(3);
    for _ in 0..2 {
        let result = rt.launch(churn().forall(10_001), (&mut vec![1; 10_000], 1000));
        let error = assert_fails(result, ErrorKind::KernelFault, &["\"churn\"", "[10000]"]);
        assert_eq!(
            (error.task_name(), error.location().unwrap().file()),
            (None, file!())
        );
    }
    rt.launch(churn().forall(10_000), (&mut vec![1; 10_000], 1000))
        .unwrap();
}

#[kernel]
fn divide_previous(x: &mut [i32], by: i32, from: usize) {
    x[from - 1] /= by; // divide
}

#[test]
fn division_by_zero_and_an_index_below_zero_name_their_line() {
    let (rt, line) = (runtime(1), marked_line!("errors.rs", "divide"));
    for device in HOST {
        let launch = divide_previous().forall(1).on(device);
        let words = ["\"divide_previous\"", &line, "division by zero"];
        assert_fails(
            rt.launch(launch, (&mut [1], 0, 1)),
            ErrorKind::KernelFault,
            &words,
        );
        let words = [&line, "index [-1]"];
        assert_fails(
            rt.launch(launch, (&mut [1], 1, 0)),
            ErrorKind::KernelFault,
            &words,
        );
    }
}

#[test]
fn an_impossible_grid_is_refused() {
    let launches = [
        (churn().groups(1, 1025), "1 to 1024 items, not 1025 × 1 × 1"),
        (churn().groups(1, (32, 32, 2)), "not 32 × 32 × 2"),
        (churn().groups(1, (4, 0)), "not 4 × 0 × 1"),
        (churn().groups(1, (1 << 32, 1 << 32)), "1 to 1024 items"),
        (churn().groups(usize::MAX, 2), "2^63"),
        (churn().groups((0, usize::MAX), (1, 2)), "2^63"),
        (churn().forall((1 << 32, 1 << 31)), "2^63"),
        (churn().forall((1, 1, 1, 1)), "1 to 3 dimensions, not 4"),
        (churn().forall(()), "1 to 3 dimensions, not 0"),
    ];
    for (launch, why) in launches {
        let result = runtime(1).launch(launch, (&mut [1], 1));
        assert_fails(
            result,
            ErrorKind::InvalidLaunch,
            &["\"churn\"", why, "errors.rs:"],
        );
    }
}

#[test]
fn cooperation_needs_suitable_groups() {
    let rt = runtime(1);
    let result = rt.launch(sum().forall(64), (&mut [0], &[1; 64]));
    assert_fails(
        result,
        ErrorKind::InvalidLaunch,
        &["\"sum\"", "`groups`", "library.rs:"],
    );
    let result = rt.launch(rotate().groups(1, 48), (&mut [1; 48],));
    assert_fails(
        result,
        ErrorKind::InvalidLaunch,
        &["\"rotate\"", "multiple of 32 items, not 48"],
    );
}

#[kernel]
fn much_shared(x: &mut [f64]) {
    let room = shared::<[f64; 6145]>();
    room[local_id(0)] = x[0];
    x[0] = room[0];
}

#[kernel]
fn much_local(x: &mut [f64]) {
    let mut room = [0.0; 2049];
    room[global_id(0)] = x[0];
    x[0] = room[x.len()];
}

#[test]
fn shared_and_local_arrays_are_limited() {
    let result = runtime(1).launch(much_shared().groups(1, 1), (&mut [0.0],));
    assert_fails(
        result,
        ErrorKind::InvalidLaunch,
        &["\"much_shared\"", "49160", "49152"],
    );
    let result = runtime(1).launch(much_local().forall(1), (&mut [0.0],));
    assert_fails(
        result,
        ErrorKind::InvalidLaunch,
        &["\"much_local\"", "16392", "16384"],
    );
}

#[kernel]
fn divergent(x: &mut [f32]) {
    if x[global_id(0)] > 0.0 {
        barrier(); // divergent
    }
    x[global_id(0)] = 1.0;
}

#[test]
fn an_invalid_kernel_fails_each_time_it_is_launched() {
    let words = ["\"divergent\"", &marked_line!("errors.rs", "divergent")];
    for _ in 0..2 {
        let result = runtime(1).launch(divergent().groups(1, 2), (&mut [0.0, 1.0],));
        assert_fails(result, ErrorKind::Compile, &words);
    }
}

#[test]
fn a_device_that_is_not_in_use_is_refused() {
    let rt = builder(1).devices(&[DeviceKind::Cpu]).build().unwrap();
    let result = rt.launch(churn().forall(1).on(Device::OpenCl(0)), (&mut [1], 1));
    assert_fails(result, ErrorKind::Unavailable, &["\"churn\"", "opencl:0"]);
}
