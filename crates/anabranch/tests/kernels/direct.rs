//! Launches on the caller's own arrays.

use anabranch::kernel::*;
use anabranch::ndarray::{Array, Array2, Array3, ArrayRef3, ShapeBuilder, arr1, s};
use anabranch::num_complex::Complex32;
use anabranch::{Buffer, Device, DeviceKind, Runtime};

use crate::library::{churn, churned, clamped, copy, rotate, saxpy, sum};
use crate::{HOST, builder, pieces_of, runtime, skip};

#[test]
fn every_kind_of_array_is_an_argument() {
    let (rt, launch) = (runtime(1), saxpy::<f32>().forall(2));
    let (mut vec, mut fixed, mut array) = (vec![1.0, 2.0], [0.0; 2], arr1(&[0.0; 2]));
    let mut buffer = Buffer::zeros(2).unwrap();
    rt.launch(launch, (&mut fixed, &vec, 2.0)).unwrap();
    rt.launch(launch, (&mut array, &fixed, 2.0)).unwrap();
    rt.launch(launch, (&mut buffer, &array, 2.0)).unwrap();
    rt.launch(launch, (&mut vec, &buffer, 1.0)).unwrap();
    rt.launch(launch, (array.view_mut(), &vec[..], 1.0))
        .unwrap();
    rt.launch(launch, (&mut vec[..], array.view(), 1.0))
        .unwrap();
    rt.launch(launch, (&mut *array, &*buffer.view(), 1.0))
        .unwrap();
    assert_eq!((vec, array.to_vec()), (vec![22.0, 44.0], vec![21.0, 42.0]));
}

#[test]
fn generic_code_launches_a_generic_kernel() {
    fn doubled<T: Real>(rt: &Runtime, x: T) -> T {
        let mut y = [x];
        rt.launch(saxpy().forall(1), (&mut y, &[x], T::ONE))
            .unwrap();
        y[0]
    }
    let rt = runtime(1);
    assert_eq!((doubled(&rt, 0.1_f32), doubled(&rt, 0.1_f64)), (0.2, 0.2));
}

#[test]
fn arrays_may_have_any_strides() {
    let rt = runtime(2);
    let numbers = Array::from_shape_fn((40, 70), |(i, j)| 100 * i as i32 + j as i32);
    let sources = [
        numbers.slice(s![..20, ..35]),
        numbers.slice(s![..35, ..20]).reversed_axes(),
        numbers.slice(s![..;-2, ..;-2]),
        numbers.slice(s![..1, ..35]),
    ];
    for device in HOST {
        for from in &sources {
            let from = from.broadcast((20, 35)).unwrap();
            let launch = copy().forall(from.shape()).on(device);
            let mut columns = Array2::zeros((20, 35).f());
            rt.launch(launch, (&mut columns, from)).unwrap();
            assert_eq!(columns, from, "{device}");
        }
    }
}

#[test]
fn interleaved_views_of_one_array_do_not_overlap() {
    let rt = runtime(1);
    for device in rt.devices() {
        let mut both = Array::range(0.0_f32, 100.0, 1.0);
        let (even, odd) = both.multi_slice_mut((s![..;2], s![1..;2]));
        rt.launch(saxpy().forall(50).on(device), (even, &odd, -1.0))
            .unwrap();
        let expected = Array::from_shape_fn(100, |i| if i % 2 == 0 { -1.0 } else { i as f32 });
        assert_eq!(both, expected, "{device}");
    }
}

#[kernel]
fn keep(out: &mut [f64], flag: bool, short: i16, count: usize, z: Complex32) {
    out[0] = if flag { short as f64 } else { 0.0 };
    out[1] = count as f64;
    out[2] = z.re as f64;
    out[3] = z.im as f64;
}

#[test]
fn numbers_arrive_exactly() {
    for device in HOST {
        let (mut out, z) = ([0.0; 4], Complex32::new(12.0, 1.0 / 3.0));
        let arguments = (&mut out, true, -123, 1 << 40, z);
        runtime(1)
            .launch(keep().forall(1).on(device), arguments)
            .unwrap();
        assert_eq!(
            out,
            [-123.0, 2.0_f64.powi(40), 12.0, z.im.into()],
            "{device}"
        );
    }
}

#[kernel]
fn label(out: &mut ArrayRef3<u32>) {
    let group = group_id(0) + num_groups(0) * group_id(1);
    let label = 1000 * work_dim() + 100 * group + 10 * local_id(0) + local_size(1);
    out[[global_id(0), global_id(1), global_id(2)]] = label as u32;
}

#[test]
fn the_shorter_of_groups_and_size_is_padded_with_ones() {
    for device in HOST {
        let mut out = Array3::zeros((8, 3, 1));
        runtime(1)
            .launch(label().groups((2, 3), 4).on(device), (&mut out,))
            .unwrap();
        let expected = |(x, y, _)| (2000 + 100 * (x / 4 + 2 * y) + 10 * (x % 4) + 1) as u32;
        assert_eq!(out, Array3::from_shape_fn((8, 3, 1), expected), "{device}");
    }
}

#[kernel]
fn differences(out: &mut [f64], x: &[f64]) {
    let i = global_id(0);
    out[i] = clamped(x, i + 1) - x[i];
}

#[test]
fn a_device_function_comes_from_another_module() {
    for device in HOST {
        let (mut out, x) = ([9.0; 3], [1.0, 4.0, 9.0]);
        runtime(1)
            .launch(differences().forall(3).on(device), (&mut out, &x))
            .unwrap();
        assert_eq!(out, [3.0, 5.0, 0.0], "{device}");
    }
}

#[test]
fn groups_share_memory_and_shuffle_on_every_back_end() {
    let rt = runtime(2);
    if !rt.devices().contains(&Device::OpenCl(0)) {
        skip("there is no OpenCL device");
    }
    for device in rt.devices() {
        let (mut total, x) = ([0], Vec::from_iter(1..=6400));
        rt.launch(sum().groups(100, 64).on(device), (&mut total, &x))
            .unwrap();
        assert_eq!(total, [6400 * 6401 / 2], "{device}");

        let mut x = Vec::from_iter(0..128);
        rt.launch(rotate().groups(2, 64).on(device), (&mut x,))
            .unwrap();
        let expected = Vec::from_iter((0..128).map(|i| i / 32 * 32 + (i + 1) % 32));
        assert_eq!(x, expected, "{device}");
    }
}

#[test]
fn no_items_is_a_launch_that_does_nothing() {
    let (rt, mut y) = (runtime(2), [1.0_f32]);
    for device in rt.devices() {
        for launch in [
            saxpy().forall(0),
            saxpy().forall((5, 0)),
            saxpy().groups(0, 64),
        ] {
            rt.launch(launch.on(device), (&mut y, &[], 2.0)).unwrap();
        }
    }
    assert_eq!(y, [1.0]);
}

#[test]
fn a_long_launch_is_spread_over_the_threads() {
    let steps = 1000;
    for device in [Device::Cpu, Device::Interpreter] {
        let (rt, mut x) = (
            builder(3).record_trace().build().unwrap(),
            Vec::from_iter(0..10_007),
        );
        rt.launch(churn().forall(x.len()).on(device), (&mut x, steps))
            .unwrap();
        assert!(
            (0..).zip(x).all(|(i, x)| x == churned(i, steps)),
            "{device}"
        );
        assert_eq!(pieces_of(&rt, "churn"), 3, "{device}");
    }
}

#[test]
fn a_long_launch_inside_a_task_is_spread_too() {
    let (rt, mut x) = (builder(3).record_trace().build().unwrap(), vec![1; 10_000]);
    let launch = |()| Ok(rt.launch(churn().forall(10_000), (&mut x, 1000))?);
    rt.flow(|f| Ok(f.try_task((), launch))).unwrap();
    assert_eq!(x, [churned(1, 1000); 10_000]);
    assert_eq!(pieces_of(&rt, "churn"), 3);
}

#[test]
fn the_back_ends_in_use_follow_the_settings() {
    let with = |kinds: &[_]| builder(1).devices(kinds).build().unwrap().devices();
    assert_eq!(with(&[DeviceKind::Cpu]), HOST);
    assert_eq!(with(&[DeviceKind::Hip]), HOST[1..]);
    for device in with(&[DeviceKind::OpenCl]).into_iter().skip(2) {
        assert!(device.to_string().starts_with("opencl:") && device.name().is_some());
    }
}
