//! Launches of IR through `Kernel`, with and without an origin, on every back end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anabranch_devices::launch::{Argument, Array, Device, Extent, Kernel, Parameter, Target};
use anabranch_engine::Stage;
use anabranch_engine::{
    Access, Attachment, Config, Datum, DeviceKind, ElementType, ErrorKind, LinkCosts, Mode,
    Runtime, TaskOptions,
};
use anabranch_kernel::ir::{self, ArrayId, Binary, Builder, Id};
use anabranch_kernel::{ParameterType, Signature, Type};
use anabranch_stand_in::with_drivers;

use crate::shorthand::Shorthand;
use crate::{available, fails};

const HOST: [Device; 3] = [Device::Cpu, Device::Interpreter, Device::Checker];
const GPUS: [Device; 3] = [Device::OpenCl(0), Device::Cuda(0), Device::Hip(0)];
const IDS: [Id; 6] = [
    Id::Global,
    Id::Local,
    Id::Group,
    Id::GlobalSize,
    Id::LocalSize,
    Id::NumGroups,
];

fn runtime(device_memory: Option<usize>) -> Runtime {
    use DeviceKind::*;
    let config = Config {
        threads: Some(2),
        devices: Some(vec![Cpu, OpenCl, Cuda, Hip]),
        device_memory,
        ..Config::default()
    };
    Runtime::new(config).unwrap()
}

/// A kernel on arrays of `u64` with these numbers of axes.
fn ir(axes: &[usize], grouped: bool, body: impl FnOnce(&mut Builder)) -> ir::Kernel {
    let array = |&axes: &usize| ParameterType::Array {
        element: ElementType::U64,
        axes,
        unit_stride: Some(axes - 1),
    };
    let parameters = axes.iter().map(array).collect();
    let mut builder = Builder::new(
        "k",
        Signature {
            parameters,
            grouped,
        },
    );
    body(&mut builder);
    builder.finish().unwrap()
}

/// `p0[i, j] += p1[i, j]`.
fn add_ir(grouped: bool) -> ir::Kernel {
    ir(&[2, 2], grouped, |b| {
        let at = [0, 1].map(|d| b.id(Id::Global, d));
        let [y, x] = [0, 1].map(|array| b.load(ArrayId(array), &at));
        let sum = b.binary(Binary::Add, y, x);
        b.store(ArrayId(0), &at, sum);
    })
}

fn array(
    first: *const u64,
    shape: &[usize],
    strides: &[isize],
    writable: bool,
) -> Argument<*mut u8> {
    Argument::Array(Array::new(
        first.cast_mut().cast(),
        ElementType::U64,
        shape,
        strides,
        writable,
    ))
}

/// Adds a ramp to zeros, with one launch for each of `boxes`.
fn add_ramp(runtime: &Runtime, device: Device, kernel: &Kernel, boxes: &[Extent]) {
    // The rows are those of a box that covers them all, or else 6.
    let rows = 6.max(boxes[0].words()[0] as usize);
    let (x, mut y) = (Vec::from_iter(1..=rows as u64 * 700), vec![0; rows * 700]);
    let arguments = [
        array(y.as_mut_ptr(), &[rows, 700], &[700, 1], true),
        array(x.as_ptr(), &[rows, 700], &[700, 1], false),
    ];
    for &extent in boxes {
        // SAFETY: the arrays are ours, and have these shapes.
        unsafe { kernel.run(runtime, device, extent, &arguments) }.unwrap();
    }
    assert!(x == y, "on {device}");
}

fn boxes_together_give_the_whole_launch(runtime: &Runtime, device: Device) {
    let boxes = [
        Extent::items(&[6, 3]),
        Extent::items(&[2, 697]).at(&[0, 3]),
        Extent::items(&[4, 600]).at(&[2, 3]),
        Extent::items(&[4, 97]).at(&[2, 603]),
        Extent::items(&[0, 9]).at(&[99]),
    ];
    add_ramp(runtime, device, &Kernel::from_ir(add_ir(false)), &boxes);
    let halves = [0, 3].map(|row| Extent::groups(&[1, 70], &[3, 10]).at(&[row]));
    add_ramp(runtime, device, &Kernel::from_ir(add_ir(true)), &halves);
}

fn an_origin_changes_only_global_ids(runtime: &Runtime, device: Device) {
    const ORIGIN: [usize; 3] = [5, 1 << 40, (1 << 63) - 2];
    for extent in [
        Extent::items(&[40, 3, 2]),
        Extent::groups(&[2, 3, 1], &[20, 1, 2]),
    ] {
        // Each item records its ids, at a place that does not depend on its global id.
        let kernel = Kernel::from_ir(ir(&[4], extent.is_grouped(), |b| {
            let at = [0, 1, 2].map(|d| {
                let [group, size, local] =
                    [Id::Group, Id::LocalSize, Id::Local].map(|id| b.id(id, d));
                let first = b.binary(Binary::Multiply, group, size);
                b.binary(Binary::Add, first, local)
            });
            for (row, (id, d)) in
                (0..).zip(IDS.into_iter().flat_map(|id| [0, 1, 2].map(|d| (id, d))))
            {
                if extent.is_grouped() && row == 1 {
                    b.barrier();
                }
                let (row, value) = (b.u64(row), b.id(id, d));
                b.store(ArrayId(0), &[row, at[0], at[1], at[2]], value);
            }
        }));
        let [mut expected, got] = [extent, extent.at(&ORIGIN)].map(|extent| {
            let mut ids = vec![0; 18 * 240];
            let out = array(ids.as_mut_ptr(), &[18, 40, 3, 2], &[240, 6, 2, 1], true);
            // SAFETY: the array is ours, and has this shape.
            unsafe { kernel.run(runtime, device, extent, &[out]) }.unwrap();
            ids
        });
        for (row, first) in expected.chunks_mut(240).zip(ORIGIN) {
            row.iter_mut().for_each(|id| *id += first as u64);
        }
        assert!(got == expected, "{extent:?} on {device}");
    }
}

fn ir_takes_any_strides(runtime: &Runtime, device: Device) {
    let (kernel, x) = (Kernel::from_ir(add_ir(false)), Vec::from_iter(0..20));
    // Reversed, broadcast, overlapping and transposed.
    for (first, strides) in [
        (19, [-4, -1]),
        (2, [0, 1]),
        (7, [0, 0]),
        (0, [1, 1]),
        (0, [1, 3]),
    ] {
        let mut y = [100; 12];
        let arguments = [
            array(y.as_mut_ptr().wrapping_add(3), &[3, 4], &[4, -1], true),
            array(x.as_ptr().wrapping_add(first), &[3, 4], &strides, false),
        ];
        // SAFETY: the arrays are ours, and hold these layouts.
        unsafe { kernel.run(runtime, device, Extent::items(&[3, 4]), &arguments) }.unwrap();
        let source = |n: isize| first as isize + n / 4 * strides[0] + (3 - n % 4) * strides[1];
        assert!(
            y.into_iter().eq((0..12).map(|n| 100 + source(n) as u64)),
            "{strides:?} on {device}"
        );
    }

    // No device could hold the second array if it were expanded.
    let (mut y, one) = ([1], Extent::items(&[1, 1]));
    let y_array = array(y.as_mut_ptr(), &[1, 1], &[1, 1], true);
    let broadcast = array(&x[5], &[1 << 28, 1 << 28], &[0, 0], false);
    let empty = array(x.as_ptr(), &[0, 4], &[0, 0], false);
    // SAFETY: as above.
    let run = |x| unsafe { kernel.run(runtime, device, one, &[y_array.clone(), x]) };
    run(broadcast).unwrap();
    let fault = run(empty).unwrap_err();
    assert!(
        fault
            .to_string()
            .contains("out of bounds for `p1`, of shape [0, 4]"),
        "{fault}"
    );
    assert_eq!(fault.kind(), ErrorKind::KernelFault);
    assert_eq!(y, [6]);
}

fn launch_on(devices: [Device; 3]) {
    let runtime = &runtime(None);
    for device in devices {
        boxes_together_give_the_whole_launch(runtime, device);
        an_origin_changes_only_global_ids(runtime, device);
        ir_takes_any_strides(runtime, device);
    }
}

#[test]
fn origins_and_ir_work_on_the_host() {
    launch_on(HOST);
}

#[test]
fn origins_and_ir_work_on_devices() {
    with_drivers(|_| launch_on(GPUS));
}

#[test]
fn a_task_has_an_origin_too() {
    let (runtime, kernel) = (runtime(None), Arc::new(Kernel::from_ir(add_ir(false))));
    let (mut y, mut flow) = ([0_u64; 4], runtime.flow().unwrap());
    let (data, address) = (
        flow.register(Datum::default()),
        y.as_mut_ptr().expose_provenance(),
    );
    let on = runtime.clone();
    flow.submit(
        &[Access::new(data, Mode::Update)],
        TaskOptions::new("add"),
        move |running| {
            let y = std::ptr::with_exposed_provenance(address);
            let arguments = [
                array(y, &[2, 2], &[2, 1], true),
                array(&7, &[2, 2], &[0, 0], false),
            ];
            let extent = Extent::items(&[1, 2]).at(&[1]);
            // SAFETY: `y` is left alone until the flow has ended, and the constant is static.
            unsafe { kernel.run_as_task(&on, Device::Cpu, extent, &arguments, running, 2) }
        },
    );
    flow.wait_all().unwrap();
    assert_eq!(y, [0, 0, 7, 7]);
}

/// The interpreter is slow enough for these launches to be shared, by a nested flow.
#[test]
fn a_long_direct_launch_runs_inside_a_task() {
    let runtime = runtime(None);
    let (mut flow, inner) = (runtime.flow().unwrap(), runtime.clone());
    flow.submit(&[], TaskOptions::new("outer"), move |_| {
        let kernel = Kernel::from_ir(add_ir(false));
        for _ in 0..3 {
            add_ramp(
                &inner,
                Device::Interpreter,
                &kernel,
                &[Extent::items(&[600, 700])],
            );
        }
        Ok(())
    });
    flow.wait_all().unwrap();
}

#[test]
fn an_origin_keeps_lanes_contiguous_and_the_identity_the_same() {
    let kernel = add_ir(false);
    let with_origin = anabranch_kernel::passes::add_origin(&kernel);
    assert_eq!(with_origin.lane_dimension(), 1);
    let parameters = |kernel: &ir::Kernel| -> Vec<_> {
        let types = kernel.signature.parameters.iter();
        types.map(|&ty| Parameter { ty, writable: true }).collect()
    };
    let compiled = Kernel::from_ir(with_origin.clone()).compile(
        &Target::Cpu,
        &parameters(&with_origin),
        false,
    );
    if let Some(artifact) = available(compiled) {
        // Only consecutive accesses are checked for a whole stretch of a row at once.
        assert_eq!(artifact.source.matches("sure = least(sure,").count(), 3);
    }
    let (kernel, extent) = (Kernel::from_ir(kernel), Extent::items(&[2, 2]));
    let arguments = vec![array(&0, &[2, 2], &[2, 1], true); 2];
    let code = |extent| kernel.identify(extent, &arguments).unwrap();
    assert_eq!(code(extent), code(extent.at(&[1, 1])));
}

#[test]
fn what_does_not_fit_is_explained() {
    let (runtime, kernel) = (runtime(None), Kernel::from_ir(add_ir(false)));
    let of = |element, shape: &[usize]| {
        Argument::Array(Array::new((), element, shape, &vec![1; shape.len()], true))
    };
    let (good, two) = (|| of(ElementType::U64, &[2, 2]), Extent::items(&[2, 2]));
    let read_only = Argument::Array(Array::new((), ElementType::U64, &[2, 2], &[2, 1], false));
    let number = Argument::Number {
        element: Type::U64.into(),
        bits: [0; 2],
    };
    let refused = |extent, arguments: &[_], words| {
        let prepared = kernel.prepare(&runtime, Device::Interpreter, extent, arguments);
        for result in [prepared, kernel.identify(extent, arguments).map(drop)] {
            assert!(
                fails(&result, ErrorKind::InvalidLaunch, words),
                "{result:?}"
            );
            assert_eq!(result.unwrap_err().stage(), Stage::Invalid);
        }
    };
    refused(
        two,
        &[good()],
        "kernel \"k\" cannot be launched: it takes 2 arguments, not 1",
    );
    refused(
        two,
        &[good(), number],
        "`p1` is a 2-D array of u64, not a number of u64",
    );
    refused(
        two,
        &[good(), of(ElementType::I64, &[2, 2])],
        "not a 2-D array of i64",
    );
    refused(
        two,
        &[good(), of(ElementType::U64, &[2])],
        "not a 1-D array of u64",
    );
    refused(
        two,
        &[good(), of(ElementType::F16, &[2, 2])],
        "not a 2-D array of f16",
    );
    refused(
        two,
        &[good(), of(ElementType::U64, &[])],
        "argument 1 has 0 axes",
    );
    refused(
        two,
        &[good(), of(ElementType::U64, &[1; 65])],
        "argument 1 has 65 axes",
    );
    refused(
        two,
        &[read_only, good()],
        "it writes `p0`, which is read-only",
    );
    refused(
        Extent::groups(&[1], &[1]),
        &[good(), good()],
        "it needs `forall`",
    );
    refused(
        two.at(&[0; 3]),
        &[good(), good()],
        "its origin has 3 dimensions, but its items have 2",
    );
    for far in [(1 << 63) - 1, usize::MAX] {
        refused(
            two.at(&[0, far]),
            &[good(), good()],
            "its origin takes a global id beyond",
        );
    }
}

/// Counts the copies that a runtime's own ledger makes.
#[derive(Default)]
struct Counter(AtomicUsize);

impl LinkCosts for Counter {
    fn predict(&self, _: usize) -> Option<f64> {
        None
    }

    fn record(&self, _: usize, _: f64) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_direct_launch_uses_the_runtimes_ledger_if_its_arrays_fit_there() {
    with_drivers(|_| {
        let (kernel, bytes) = (Kernel::from_ir(add_ir(false)), 2 * 6 * 700 * 8);
        // The first upload is timed, and every download.
        for (limit, copies) in [(bytes, 2), (bytes - 1, 0)] {
            let (runtime, counter) = (runtime(Some(limit)), Arc::new(Counter::default()));
            let attach = |(device, is_own)| Attachment {
                device,
                is_own,
                upload: counter.clone(),
                download: counter.clone(),
            };
            runtime.device_set(|| {
                Vec::from_iter(
                    anabranch_devices::discover(&runtime)
                        .into_iter()
                        .map(attach),
                )
            });
            add_ramp(
                &runtime,
                Device::Cuda(1),
                &kernel,
                &[Extent::items(&[6, 700])],
            );
            assert_eq!(counter.0.load(Relaxed), copies);
        }
    });
}
