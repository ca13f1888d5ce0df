//! Flows on the stand-in drivers while their calls fail. A program gets the serial run's numbers
//! or an error that names the device, and leaves nothing behind.
//!
//! `PROGRAMS=20` tries that many programs, and every one of their calls.

use std::panic::Location;

use anabranch::ndarray::{Array2, ShapeBuilder, s};
use anabranch::{Data, DeviceArray, Error, ErrorKind, Fold, Reduce, Result, Scheduler, Write};
use anabranch_stand_in::{Counts, Drivers, Failure, with_drivers};

use super::*;
use crate::assert_mentions;

const SIDE: usize = 16;
const DATA_BYTES: usize = 2 * SIDE * SIDE * size_of::<u32>();

type Total = Reduce<Data<u32>, Fold<u32, fn(&mut u32, u32)>>;

/// However slow a busy machine makes the transfers.
pub(super) fn host_is_a_last_resort<A, P>(_: &A, _: &P, kind: DeviceKind) -> Duration {
    Duration::from_millis(if kind == DeviceKind::Cpu { 500 } else { 1 })
}

pub(super) fn blend_anywhere() -> Codelet<(Update<Matrix>, Read<Matrix>), u32> {
    Codelet::<(Update<Matrix>, Read<Matrix>), u32>::new("blend")
        .cost(host_is_a_last_resort)
        .cpu("loop", |(mut to, from), &keep| {
            // Or the schedulers that ignore costs would leave the devices idle.
            std::thread::sleep(Duration::from_millis(1));
            blend_on_host(&mut to, &from, keep)
        })
        .kernel("kernel", |(to, from), &keep| {
            (blend_kernel().forall(to.shape()), (to, from, keep))
        })
        .on_kinds(DeviceKind::DEVICES)
}

fn sum() -> Codelet<(Read<Matrix>, Total)> {
    Codelet::<(Read<Matrix>, Total)>::new("sum")
        .cost(host_is_a_last_resort)
        .cpu("loop", |(x, total), ()| *total = wrapping_sum(&x))
        .kernel("rows", |(x, total), ()| {
            (
                row_sums().forall(x.shape()[0]),
                (total.partials(x.shape()[0]), x),
            )
        })
        .on_kinds(DeviceKind::DEVICES)
}

fn wrapping_sum(x: &ArrayRef2<u32>) -> u32 {
    x.fold(0, |sum, &x| sum.wrapping_add(x))
}

/// Each such codelet loads its source anew, so that loading can fail too.
#[allow(unsafe_code)]
fn fill(kind: DeviceKind) -> Codelet<Write<Matrix>, u32> {
    let text = match kind {
        DeviceKind::OpenCl => {
            "__kernel void fill(__global uint *x, uint v) { x[get_local_id(0)] = v; }"
        }
        _ => "extern \"C\" __global__ void fill(unsigned *x, unsigned v) { x[threadIdx.x] = v; }",
    };
    let codelet = Codelet::<Write<Matrix>, u32>::new("fill")
        .cost(host_is_a_last_resort)
        .cpu("loop", |mut x, &value| x.fill(value));
    // SAFETY: there is one item for each element.
    unsafe {
        codelet.source((kind, "fill"), text, |x, &value| {
            (1, x.shape()[0] * x.shape()[1], (x, value))
        })
    }
}

/// Two flows of random tasks on overlapping tiles, each of which the host can also run. All that
/// the program gets to see is checked.
fn program(builder: &RuntimeBuilder, kind: DeviceKind, seed: u64) -> Result {
    let entry = |(i, j)| (i * 1_000_003 + j * 7919) as u32;
    let mut serial = [(); 2].map(|()| Array2::from_shape_fn((SIDE, SIDE), entry));
    let mut resident = DeviceArray::copy_of(&serial[0])?;
    let mut by_columns = Array2::from_shape_fn((SIDE, SIDE).f(), entry);
    let (mut total, mut serial_total) = (0, 0_u32);
    let add: fn(&mut u32, u32) = |total, part| *total = total.wrapping_add(part);
    let (blend, sum, fill) = (blend_anywhere(), sum(), fill(kind));
    let (runtime, mut random) = (builder.clone().build()?, fastrand::Rng::with_seed(seed));
    let devices = Vec::from_iter(
        runtime
            .devices()
            .into_iter()
            .filter(|device| device.kind() != DeviceKind::Cpu),
    );
    for _ in 0..2 {
        runtime.flow(|f| {
            let wholes = [f.array(&mut resident), f.array(&mut by_columns)];
            let total = f.borrow_mut(&mut total);
            for step in 0..12 {
                let (which, shape) = (random.usize(..2), (8, 8));
                let corners = [(); 2].map(|()| (4 * random.usize(..3), 4 * random.usize(..3)));
                let to = f.part(wholes[which], corners[0], shape)?;
                let from = f.part(wholes[1 - which], corners[1], shape)?;
                let [to_box, from_box] = corners.map(|(i, j)| s![i..i + 8, j..j + 8]);
                let expected = serial[1 - which].slice(from_box).to_owned();
                let mut serial_to = serial[which].slice_mut(to_box);
                match (step, random.usize(..8)) {
                    (_, 0..2) | (3, _) if which == 0 => {
                        f.call(&fill, to.write(), step);
                        serial_to.fill(step);
                    }
                    (5, _) => {
                        f.call(&sum, (from.read(), total.reduce(Fold::new(0, add))), ());
                        add(&mut serial_total, wrapping_sum(&expected));
                    }
                    (_, 2) => f.prefetch(from, devices[random.usize(..devices.len())])?,
                    (_, 7) => {
                        let accesses = (to.update(), from.read());
                        f.task(accesses, |(mut to, from)| blend_on_host(&mut to, &from, 5));
                        blend_on_host(&mut serial_to, &expected, 5);
                    }
                    (7, 3..5) => f.evict(from)?,
                    (9, 3..7) => f.read(from, |from| assert_eq!(from, expected))?,
                    _ => {
                        f.call(&blend, (to.update(), from.read()), 3);
                        blend_on_host(&mut serial_to, &expected, 3);
                    }
                }
            }
            Ok(())
        })?;
        assert_eq!((by_columns.view(), total), (serial[1].view(), serial_total));
    }
    assert_eq!(resident.view()?, serial[0]);
    Ok(())
}

pub(super) fn builder_for(kind: DeviceKind) -> RuntimeBuilder {
    Runtime::builder()
        .threads(2)
        .devices(&[DeviceKind::Cpu, kind])
}

/// What a device needs only while it works. Compiled kernels last as long as the process.
pub(super) fn transient(drivers: &Drivers) -> Counts {
    let mut live = drivers.live();
    let kept = ["context", "module", "function", "kernel"];
    live.retain(|name, _| !kept.iter().any(|kind| name.ends_with(kind)));
    live
}

#[track_caller]
pub(super) fn assert_blames(error: &Error, kind: DeviceKind) {
    assert_eq!(error.kind(), ErrorKind::Device, "{error}");
    assert_mentions(
        error,
        &[&format!("{kind}:"), "could not", Location::caller().file()],
    );
}

/// Tries at most `most` calls of each function. Schedulers and caps on memory take turns.
fn each_call_fails(kind: DeviceKind, launch: &str, most: usize) {
    with_drivers(|drivers| {
        let asked = std::env::var("PROGRAMS").ok();
        let (programs, most) = asked.map_or((1, most), |n| (n.parse().unwrap(), usize::MAX));
        let memories = [DATA_BYTES / 4 + 32, usize::MAX].into_iter().cycle();
        let mut settings = Scheduler::ALL.into_iter().cycle().zip(memories);
        for seed in 0..programs {
            program(&builder_for(kind), kind, seed).unwrap();
            let before = transient(drivers);
            let is_on_device = |name: &String| name.ends_with("memory") && !name.contains("pinned");
            assert!(!before.keys().any(is_on_device), "{before:?}");
            let failed = drivers.fail_each_call(most, |failure| {
                let ((scheduler, _), memory) = settings.next().unwrap();
                eprintln!("program {seed} under {scheduler} in {memory} bytes");
                let builder = builder_for(kind).scheduler(scheduler).device_memory(memory);
                match program(&builder, kind, seed) {
                    Err(error) if failure == Some(Failure::Lost) => assert_blames(&error, kind),
                    result => result.unwrap(),
                }
                assert_eq!(transient(drivers), before);
            });
            assert!(failed.contains_key(launch), "{failed:?}");
        }
    });
}

#[test]
fn each_cuda_call_fails() {
    each_call_fails(DeviceKind::Cuda, "cuLaunchKernel", 4);
}

#[test]
fn each_hip_call_fails() {
    each_call_fails(DeviceKind::Hip, "hipModuleLaunchKernel", 2);
}

#[test]
fn each_opencl_call_fails() {
    each_call_fails(DeviceKind::OpenCl, "clEnqueueNDRangeKernel", 2);
}

#[test]
fn one_runtime_uses_three_kinds_of_device() {
    with_drivers(|drivers| {
        let builder = Runtime::builder().threads(2).devices(DeviceKind::DEVICES);
        let launches = [
            "cuLaunchKernel",
            "hipModuleLaunchKernel",
            "clEnqueueNDRangeKernel",
        ];
        for (seed, &kind) in (0..6).zip(DeviceKind::DEVICES.iter().cycle()) {
            program(&builder, kind, seed).unwrap();
        }
        let calls = drivers.calls();
        assert!(
            launches.iter().all(|&name| calls.contains_key(name)),
            "{calls:?}"
        );
    });
}

#[test]
fn a_device_that_cannot_start_is_left_out_with_a_warning() {
    let warnings = with_drivers(|drivers| {
        drivers.fail("cuDevicePrimaryCtxRetain", 1, Failure::NoMemory);
        program(&builder_for(DeviceKind::Cuda), DeviceKind::Cuda, 0).unwrap();
        assert_eq!(drivers.live()["CUDA context"], 1);
        assert!(drivers.calls()["cuLaunchKernel"] > 0);
    });
    if let Some(warnings) = warnings {
        assert_eq!(warnings.lines().count(), 1, "{warnings}");
        assert!(warnings.starts_with("warning: cuda:0 (Stand-in sm_90) is left out"));
        assert!(warnings.contains("CUDA_ERROR_OUT_OF_MEMORY"), "{warnings}");
    }
}

/// Adds `x` to itself in a task that only the first NVIDIA GPU may run.
fn double_on_gpu(runtime: &Runtime, x: &mut DeviceArray<u32, Ix2>) -> Result {
    runtime.flow(|f| {
        let (x, zeros) = (f.array(x), f.array(Array2::<u32>::zeros((SIDE, SIDE))));
        let launch = blend_kernel().forall((SIDE, SIDE)).on(Device::Cuda(0));
        f.launch(launch, (x, zeros, 2));
        Ok(())
    })
}

#[test]
fn a_device_that_another_process_fills_leaves_its_tasks_to_the_host() {
    with_drivers(|drivers| {
        let runtime = builder_for(DeviceKind::Cuda)
            .scheduler(Scheduler::Dmda)
            .build()
            .unwrap();
        let mut x = DeviceArray::copy_of(&Array2::ones((SIDE, SIDE))).unwrap();
        // The GPU starts, but has too little memory for its pool to keep any spare.
        drivers.limit_memory(1 << 20);
        let start = runtime.flow(|f| {
            let nothing = f.array(Array2::<u32>::zeros((0, 0)));
            f.prefetch(nothing, Device::Cuda(0))
        });
        start.unwrap();
        x.view_mut().unwrap().fill(2);
        drivers.limit_memory(100);
        drivers.reset();
        let (mut y, blend) = (Array2::ones((9, 9)), blend_anywhere());
        let flow = runtime.flow(|f| {
            let (y, x) = (f.array(&mut y), f.array(&mut x));
            let corner = f.part(x, (0, 0), (9, 9))?;
            Ok(f.call(&blend, (y.update(), corner.read()), 3))
        });
        flow.unwrap();
        assert_eq!(y, Array2::from_elem((9, 9), 5));
        assert!(drivers.calls().contains_key("cuMemAlloc_v2"));

        let error = double_on_gpu(&runtime, &mut x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert_mentions(
            &error,
            &["blend_kernel", "cuda:0", "CUDA_ERROR_OUT_OF_MEMORY"],
        );
        drivers.limit_memory(usize::MAX);
        double_on_gpu(&runtime, &mut x).unwrap();
        assert!(x.view().unwrap().iter().all(|&x| x == 4));
    });
}

/// The host still has the array's first value, which must never pass for a later one.
#[test]
fn an_array_that_was_lost_with_its_device_is_an_error_from_then_on() {
    with_drivers(|drivers| {
        let runtime = builder_for(DeviceKind::Cuda).build().unwrap();
        let mut x = DeviceArray::copy_of(&Array2::ones((SIDE, SIDE))).unwrap();
        double_on_gpu(&runtime, &mut x).unwrap();
        drivers.fail("cuEventElapsedTime", 1, Failure::Once);
        double_on_gpu(&runtime, &mut x).unwrap();
        drivers.fail("cuLaunchKernel", 1, Failure::Lost);
        assert_blames(
            &double_on_gpu(&runtime, &mut x).unwrap_err(),
            DeviceKind::Cuda,
        );
        for _ in 0..2 {
            assert_blames(&x.view().unwrap_err(), DeviceKind::Cuda);
            let read = runtime.flow(|f| {
                let x = f.array(&x);
                f.read(x, |x| x[[0, 0]])
            });
            assert_blames(&read.unwrap_err(), DeviceKind::Cuda);
        }
    });
}
