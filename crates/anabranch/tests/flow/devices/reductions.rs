//! Reductions whose copies are filled, folded and merged on a device.

use anabranch::kernel::*;
use anabranch::ndarray::{Array1, Array2, ArrayRef2, Ix1, ShapeBuilder, array};
use anabranch::{
    Add, Array, Codelet, Device, DeviceArray, DeviceKind, ErrorKind, Fold, Max, Read, Reduce,
    Result, Runtime, RuntimeBuilder,
};
use anabranch_base::Counter;
use anabranch_stand_in::{Failure, with_drivers};

use super::failures::{assert_blames, builder_for, host_is_a_last_resort, transient};
use crate::assert_mentions;

const GPUS: [Device; 3] = [Device::Cuda(0), Device::Hip(1), Device::OpenCl(0)];
const HOST: Device = Device::Interpreter;

type Vector = Array<f32, Ix1>;

fn builder() -> RuntimeBuilder {
    Runtime::builder().threads(2)
}

fn numbers(length: usize) -> Array1<f32> {
    Array1::from_shape_fn(length, |i| (i * i % 1009) as f32 / 101.0 + 0.1)
}

/// The host's waits, and the bytes to devices and from them, while `work` runs.
fn cost_of(work: impl FnOnce()) -> [u64; 3] {
    let counters = [
        Counter::DeviceWaits,
        Counter::BytesToDevice,
        Counter::BytesFromDevice,
    ];
    let before = counters.map(Counter::total);
    work();
    [0, 1, 2].map(|n| counters[n].total() - before[n])
}

#[kernel]
fn squares(sum: &mut [f32], x: &[f32]) {
    sum[0] += x[global_id(0)] * x[global_id(0)];
}

#[kernel]
fn nudge(x: &mut [f32], sum: &[f32]) {
    x[global_id(0)] = x[global_id(0)] / sum[0].sqrt() + 0.25;
}

/// No analysis can prove its indices.
#[kernel]
fn tally(counts: &mut [u32], at: &[u32]) {
    counts[at[global_id(0)] as usize] += 1;
}

#[test]
fn a_thousand_dot_products_and_their_readers_wait_five_times_and_move_nothing() {
    let iterate = |runtime: &Runtime, device, arrays: &mut [DeviceArray<f32, Ix1>; 2], times| {
        let flow = runtime.flow(|f| {
            let [x, sum] = arrays.each_mut().map(|array| f.array(array));
            for step in 0..times {
                if step % 2 == 0 {
                    f.invalidate(sum)?;
                }
                f.launch(squares().forall(70).on(device), (sum.reduce(Add), x.read()));
                f.launch(nudge().forall(70).on(device), (x, sum.read()));
            }
            Ok(())
        });
        flow.unwrap();
    };
    with_drivers(|_| {
        let results = [HOST, GPUS[0], GPUS[1], GPUS[2]].map(|device| {
            let runtime = builder().build().unwrap();
            let mut arrays = [70, 1].map(|n| DeviceArray::copy_of(&numbers(n)).unwrap());
            iterate(&runtime, device, &mut arrays, 4);
            let [waits, up, down] = cost_of(|| iterate(&runtime, device, &mut arrays, 1000));
            assert!(waits <= 5, "{device}: {waits} waits");
            assert_eq!([up, down], [0, 0], "{device}");
            arrays
                .each_ref()
                .map(|array| array.view().unwrap().to_owned())
        });
        assert!(results.iter().all(|result| *result == results[0]));
    });
}

#[test]
fn a_number_brings_back_only_its_folded_result() {
    with_drivers(|_| {
        let x = DeviceArray::copy_of(&numbers(5003)).unwrap();
        let totals = [HOST, GPUS[0], GPUS[1], GPUS[2]].map(|device| {
            let (runtime, mut total) = (builder().build().unwrap(), 0.5_f32);
            let mut add = || {
                let flow = runtime.flow(|f| {
                    let arguments = (f.borrow_mut(&mut total).reduce(Add), f.array(&x));
                    Ok(f.launch(squares().forall(5003).on(device), arguments))
                });
                flow.unwrap();
            };
            add();
            let [_, up, down] = cost_of(add);
            assert_eq!([up, down], [0, if device == HOST { 0 } else { 4 }]);
            total
        });
        assert_eq!(totals, [totals[0]; 4]);
    });
}

#[kernel]
fn describe(sums: &mut ArrayRef2<f32>, most: &mut [f32], last: &mut [u32], x: &[f32]) {
    let i = global_id(0);
    sums[[i % 2, i % 3]] += x[i];
    most[i % 3] = most[i % 3].max(-x[i]);
    if i == 5 {
        last[0] = x[i] as u32;
    }
}

/// One launch has two results that a device merges, and one with an operator of the program's own.
#[test]
fn contributions_from_anywhere_are_merged_in_their_order_into_a_part_of_an_array() {
    let program = |devices: [Device; 6]| {
        let mut sums = Array2::from_elem((4, 5).f(), 0.1_f32);
        let (mut most, mut last) = (array![f32::NAN, -0.0, -1e9], array![0_u32]);
        let flow = builder().build().unwrap().flow(|f| {
            let (sums, most, last) = (f.array(&mut sums), f.array(&mut most), f.array(&mut last));
            let sums = f.part(sums, (1, 2), (2, 3))?;
            for (turn, device) in devices.into_iter().enumerate() {
                let x = f.array(numbers(301) * (1 + turn) as f32);
                let append = Fold::new(0, |all: &mut u32, one| *all = *all * 10 + one);
                let results = (sums.reduce(Add), most.reduce(Max), last.reduce(append));
                let arguments = (results.0, results.1, results.2, x.read());
                f.launch(describe().forall(301).on(device), arguments);
            }
            Ok(())
        });
        flow.unwrap();
        (sums, most.mapv(f32::to_bits), last)
    };
    with_drivers(|_| {
        let (wanted, [a, b, c]) = (program([HOST; 6]), GPUS);
        for devices in [[a; 6], [b; 6], [c; 6], [a, HOST, a, b, c, c]] {
            assert_eq!(program(devices), wanted, "{devices:?}");
        }
    });
}

#[test]
fn a_launch_that_faults_poisons_its_target_and_stops_the_merges_behind_it() {
    with_drivers(|_| {
        for device in GPUS {
            let (mut counts, mut line) = (DeviceArray::<u32, Ix1>::zeros(2).unwrap(), 0);
            let (good, bad) = (Array1::<u32>::ones(50), Array1::from_iter(0..50_u32));
            let flow = builder().build().unwrap().flow(|f| {
                let (counts, good, bad) = (f.array(&mut counts), f.array(&good), f.array(&bad));
                for turn in 0..9 {
                    let at = if turn == 4 { bad } else { good };
                    line = line!() + 1;
                    f.launch(tally().forall(50).on(device), (counts.reduce(Add), at));
                }
                f.read(counts, |_| ())
            });
            let error = flow.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::KernelFault);
            assert_eq!(error.location().unwrap().line(), line);
            assert_mentions(&error, &["out of bounds for `counts`"]);
            assert_eq!(counts.view().unwrap(), array![0, 200], "{device}");
        }
    });
}

#[kernel]
fn add_each(sums: &mut [f32], x: &[f32]) {
    sums[global_id(0)] += x[global_id(0)];
}

/// With room for two arrays, the host has to merge.
#[test]
fn results_make_way_for_other_tasks_when_memory_is_short() {
    with_drivers(|_| {
        for arrays in [2, 3, 5] {
            let (x, mut sums) = (numbers(1024), Array1::<f32>::zeros(1024));
            let runtime = builder().device_memory(arrays * 4096).build().unwrap();
            let flow = runtime.flow(|f| {
                let (x, sums) = (f.array(&x), f.array(&mut sums));
                for _ in 0..50 {
                    f.launch(add_each().forall(1024).on(GPUS[0]), (sums.reduce(Add), x));
                }
                Ok(())
            });
            flow.unwrap();
            assert_eq!(sums, x.mapv(|x| (0..50).fold(0.0, |sum, _| sum + x)));
        }
    });
}

/// Three sums into one array, each of which the host can also run.
fn sums_anywhere(builder: RuntimeBuilder) -> Result<Array1<f32>> {
    let sum = Codelet::<(Reduce<Vector, Add>, Read<Vector>)>::new("squares")
        .cost(host_is_a_last_resort)
        .kernel("kernel", |all, ()| (squares().forall(all.1.shape()), all));
    let (x, mut total) = (numbers(301), array![0.5]);
    builder.build()?.flow(|f| {
        let (x, total) = (f.array(&x), f.array(&mut total));
        (0..3).for_each(|_| _ = f.call(&sum, (total.reduce(Add), x.read()), ()));
        Ok(())
    })?;
    Ok(total)
}

fn each_call_fails(kind: DeviceKind, launch: &str) {
    with_drivers(|drivers| {
        let wanted = sums_anywhere(builder().devices(&[DeviceKind::Cpu])).unwrap();
        assert_eq!(sums_anywhere(builder_for(kind)).unwrap(), wanted);
        let before = transient(drivers);
        let attempt = |failure| {
            match sums_anywhere(builder_for(kind)) {
                Err(error) if failure == Some(Failure::Lost) => assert_blames(&error, kind),
                result => assert_eq!(result.unwrap(), wanted),
            }
            assert_eq!(transient(drivers), before);
        };
        assert!(drivers.fail_each_call(2, attempt).contains_key(launch));
        // Each sum takes a fill, its own kernel, two folds and a merge.
        for nth in 1..=15 {
            for failure in [Failure::Once, Failure::Lost] {
                drivers.fail(launch, nth, failure);
                attempt(Some(failure));
            }
        }
    });
}

#[test]
fn each_cuda_call_of_a_reduction_fails() {
    each_call_fails(DeviceKind::Cuda, "cuLaunchKernel");
}

#[test]
fn each_opencl_call_of_a_reduction_fails() {
    each_call_fails(DeviceKind::OpenCl, "clEnqueueNDRangeKernel");
}
