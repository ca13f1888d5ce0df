//! Tasks that are queued behind each other: what they cost, and whom a fault stops.

use anabranch::kernel::*;
use anabranch::ndarray::{Array1, Array2, ArrayRef2, Ix1, array};
use anabranch::{Codelet, Device, DeviceArray, DeviceKind, ErrorKind, Read, Runtime, Update};
use anabranch_base::Counter;
use anabranch_stand_in::{Drivers, Failure, with_drivers};

use crate::assert_mentions;

const GPUS: [Device; 3] = [Device::Cuda(0), Device::Hip(1), Device::OpenCl(0)];

fn runtime() -> Runtime {
    Runtime::builder().threads(2).build().unwrap()
}

#[kernel]
fn step(x: &mut [u32]) {
    x[global_id(0)] = x[global_id(0)].wrapping_mul(3).wrapping_add(1);
}

/// No analysis can prove its indices.
#[kernel]
fn gather(to: &mut [u32], from: &[u32], at: &[u32]) {
    to[global_id(0)] += from[at[global_id(0)] as usize];
}

/// The host's waits and the driver's calls while `work` runs.
fn cost_of(drivers: &Drivers, work: impl FnOnce()) -> (usize, usize) {
    drivers.reset();
    let before = Counter::DeviceWaits.total();
    work();
    let calls = drivers.calls();
    let blocks = ["Synchronize", "clWait", "clFinish", "clEnqueueRead"];
    let blocking = calls
        .iter()
        .filter(|(name, _)| blocks.iter().any(|word| name.contains(word)));
    let waits = blocking.map(|(_, calls)| calls).sum();
    assert_eq!(
        Counter::DeviceWaits.total() - before,
        waits as u64,
        "{calls:?}"
    );
    (waits, calls.values().sum())
}

#[test]
fn a_thousand_launches_take_two_calls_each_and_five_waits_in_all() {
    with_drivers(|drivers| {
        for (device, can_fault) in GPUS.into_iter().flat_map(|d| [(d, false), (d, true)]) {
            let (runtime, mut x) = (runtime(), Array1::<u32>::zeros(8));
            let (ones, at) = (Array1::<u32>::ones(8), Array1::from_iter(0..8_u32));
            let mut chain = |length| {
                let flow = runtime.flow(|f| {
                    let (x, ones, at) = (f.array(&mut x), f.array(&ones), f.array(&at));
                    for _ in 0..length {
                        match can_fault {
                            true => f.launch(gather().forall(8).on(device), (x, ones, at)),
                            false => f.launch(step().forall(8).on(device), (x,)),
                        };
                    }
                    Ok(())
                });
                flow.unwrap();
            };
            chain(4);
            let (waits, calls) = cost_of(drivers, || chain(1000));
            // On OpenCL, naming its report is a launch's second call. That leaves none for the flow's
            // own copies and timers, nor for the flush that comes each millisecond.
            let flushes = drivers.calls().get("clFlush").copied().unwrap_or(0);
            let most = match can_fault && device == GPUS[2] {
                true => (2120 + flushes).min(3000),
                false => 2000,
            };
            assert!(
                waits <= 5 && calls <= most,
                "{device}: {waits} waits, {calls} calls"
            );
            let stepped = (0..1004).fold(0_u32, |x, _| x.wrapping_mul(3).wrapping_add(1));
            assert_eq!(
                x,
                Array1::from_elem(8, if can_fault { 1004 } else { stepped })
            );
        }
    });
}

/// `from` has a halo of `top` and `left` before the tile, and one after it except at an edge.
#[kernel]
fn spread(to: &mut ArrayRef2<u32>, from: &ArrayRef2<u32>, top: usize, left: usize) {
    let (i, j) = (global_id(0) + top, global_id(1) + left);
    let mut sum = from[[i, j]];
    if i > 0 {
        sum = sum.wrapping_add(from[[i - 1, j]]);
    }
    if j + 1 < from.ncols() {
        sum = sum.wrapping_add(from[[i, j + 1]]);
    }
    to[[global_id(0), global_id(1)]] = sum;
}

#[test]
fn a_stencil_on_tiles_moves_nothing_between_its_first_step_and_its_last() {
    const SIDE: usize = 12;
    let first = Array2::from_shape_fn((SIDE, SIDE), |(i, j)| (i * 31 + j) as u32);
    let expected = (0..100).fold(first.clone(), |x, _| {
        let at = |i: usize, j: usize| x.get((i, j)).copied().unwrap_or(0);
        let sum = |(i, j): (usize, usize)| [at(i, j), at(i.wrapping_sub(1), j), at(i, j + 1)];
        Array2::from_shape_fn((SIDE, SIDE), |at| {
            sum(at).into_iter().fold(0, u32::wrapping_add)
        })
    });
    with_drivers(|drivers| {
        for device in GPUS {
            let counters = [
                Counter::BytesToDevice,
                Counter::BytesFromDevice,
                Counter::BytesWithinDevice,
            ];
            let (mut x, before) = (first.clone(), counters.map(Counter::total));
            drivers.reset();
            let flow = runtime().flow(|f| {
                let wholes = [f.array(&mut x), f.array(Array2::<u32>::zeros((SIDE, SIDE)))];
                let mut sides = Vec::new();
                for whole in wholes {
                    let tiles = f.tiles(whole, (4, 4))?;
                    sides.push((tiles.map(|&tile| f.halo(tile, (1, 1)).unwrap()), tiles));
                }
                for step in 0..100 {
                    let (from, to) = (&sides[step % 2].0, &sides[1 - step % 2].1);
                    for ((i, j), &tile) in to.indexed_iter() {
                        let launch = spread().forall((4, 4)).on(device);
                        f.launch(launch, (tile.write(), from[[i, j]], i.min(1), j.min(1)));
                    }
                }
                Ok(())
            });
            flow.unwrap();
            assert_eq!(x, expected);
            let moved = [0, 1, 2].map(|n| counters[n].total() - before[n]);
            assert_eq!(moved, [4 * 144, 4 * 144, 0], "{device}");
            let is_within = |name: &String| name.contains("DtoD") || name.contains("CopyBuffer");
            assert!(!drivers.calls().keys().any(is_within));
        }
    });
}

#[test]
fn a_fault_stops_only_the_queued_kernels_that_use_its_result_and_names_its_own_line() {
    with_drivers(|_| {
        for device in GPUS {
            let zeros = || DeviceArray::<u32, Ix1>::zeros(8).unwrap();
            let (mut spoilt, mut downstream, mut further) = (zeros(), zeros(), zeros());
            let (mut apart, ones) = (Array1::<u32>::zeros(8), Array1::<u32>::ones(8));
            let (mut bad, good) = (Array1::from_elem(8, 77_u32), Array1::from_iter(0..8_u32));
            let (launch, mut line) = (|| gather().forall(8).on(device), 0);
            let flow = runtime().flow(|f| {
                let [spoilt, downstream, further] =
                    [&mut spoilt, &mut downstream, &mut further].map(|array| f.array(array));
                let (apart, bad) = (f.array(&mut apart), f.array(&mut bad));
                let (ones, good) = (f.array(&ones), f.array(&good));
                for round in 0..20 {
                    f.launch(launch(), (apart, ones, good));
                    if round == 10 {
                        line = line!() + 1;
                        f.launch(launch(), (spoilt, ones, bad.read()));
                        // It follows the faulty one, but only so as not to change what that reads.
                        f.launch(step().forall(8).on(device), (bad,));
                    }
                    f.launch(launch(), (downstream, spoilt.read(), good));
                    f.launch(launch(), (further, ones, downstream.read()));
                }
                Ok(())
            });
            let error = flow.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::KernelFault);
            assert_eq!(error.location().unwrap().line(), line);
            assert_mentions(&error, &["index [77] is out of bounds for `from`"]);
            assert_eq!((apart[0], bad[0]), (20, 232));
            assert_eq!(
                further.view().unwrap(),
                Array1::from_elem(8, 10),
                "{device}"
            );
        }
    });
}

#[test]
fn a_fault_in_any_of_nine_queued_predecessors_stops_a_kernel() {
    with_drivers(|_| {
        for (device, faulty) in GPUS.into_iter().flat_map(|d| (0..9).map(move |n| (d, n))) {
            let (ones, bad) = (Array1::<u32>::ones(8), Array1::from_elem(8, 77_u32));
            let (mut y, good) = (Array1::from_elem(8, 5_u32), Array1::from_iter(0..8_u32));
            let flow = runtime().flow(|f| {
                let (x, y) = (f.array(Array1::<u32>::ones(72)), f.array(&mut y));
                let (ones, bad, good) = (f.array(&ones), f.array(&bad), f.array(&good));
                let tiles = f.tiles(x, 8)?;
                // The host would wait for nine kernels that have never been timed, and see the fault.
                // This also leaves `y` on the device alone, where a stray write would show.
                for _ in 0..8 {
                    f.launch(gather().forall(8).on(device), (y, ones, good));
                    f.wait_all()?;
                }
                for (n, &tile) in tiles.iter().enumerate() {
                    let at = if n == faulty { bad } else { good };
                    f.launch(gather().forall(8).on(device), (tile, ones, at));
                }
                f.launch(gather().forall(8).on(device), (y, x.read(), good));
                Ok(())
            });
            assert_eq!(flow.unwrap_err().kind(), ErrorKind::KernelFault);
            assert_eq!(y, Array1::from_elem(8, 13), "{device}, {faulty}");
        }
    });
}

#[test]
fn an_empty_launch_does_not_hide_a_fault_from_the_tasks_after_it() {
    with_drivers(|_| {
        for device in GPUS {
            let (ones, bad) = (Array1::<u32>::ones(8), Array1::from_elem(8, 77_u32));
            let (mut y, good) = (Array1::from_elem(8, 5_u32), Array1::from_iter(0..8_u32));
            let flow = runtime().flow(|f| {
                let (x, y) = (f.array(Array1::<u32>::ones(8)), f.array(&mut y));
                let (ones, bad, good) = (f.array(&ones), f.array(&bad), f.array(&good));
                f.launch(gather().forall(8).on(device), (x, ones, bad));
                f.launch(step().forall(0).on(device), (x,));
                f.launch(gather().forall(8).on(device), (y, x.read(), good));
                Ok(())
            });
            assert_eq!(flow.unwrap_err().kind(), ErrorKind::KernelFault);
            assert_eq!(y, Array1::from_elem(8, 5), "{device}");
        }
    });
}

#[test]
fn a_callback_that_blocks_lets_the_devices_other_tasks_end() {
    with_drivers(|_| {
        let (sender, receiver) = std::sync::mpsc::sync_channel(0);
        let launch = || step().forall(8).on(GPUS[0]);
        let flow = runtime().flow(|f| {
            let [x, y] = [(); 2].map(|()| f.array(Array1::<u32>::zeros(8)));
            let (started, has_started) = std::sync::mpsc::channel();
            let task = f.with().on_done(move |_| {
                started.send(()).unwrap();
                sender.send(()).unwrap();
            });
            task.launch(launch(), (x,));
            has_started.recv().unwrap();
            f.launch(launch(), (y,));
            let first = f.read(y, |y| y[0])?;
            receiver.recv().unwrap();
            Ok(first)
        });
        assert_eq!(flow.unwrap(), 1);
    });
}

/// Nothing could stop it, and it would follow the spoilt indices out of its array.
#[test]
fn a_source_of_ones_own_waits_for_a_kernel_that_may_fault() {
    type Vector = anabranch::Array<u32, Ix1>;
    let text =
        "extern \"C\" __global__ void mark(unsigned *x, const unsigned *at) { x[at[0] - 1] = 5; }";
    let codelet = Codelet::<(Update<Vector>, Read<Vector>)>::new("mark");
    #[allow(unsafe_code)]
    // SAFETY: the index is 1 if the task before has succeeded.
    let mark = unsafe { codelet.source((DeviceKind::Hip, "mark"), text, |data, ()| (1, 1, data)) };
    with_drivers(|_| {
        for index in [0_u32, 9] {
            let mut x = Array1::<u32>::zeros(1);
            let flow = runtime().flow(|f| {
                let (x, at) = (f.array(&mut x), f.array(Array1::<u32>::zeros(1)));
                let (one, index) = (f.array(array![1_u32]), f.array(array![index]));
                f.launch(
                    gather().forall(1).on(GPUS[1]),
                    (at, one.read(), index.read()),
                );
                Ok(f.call(&mark, (x.update(), at.read()), ()))
            });
            assert_eq!(
                (flow.is_ok(), x[0]),
                if index == 0 { (true, 5) } else { (false, 0) }
            );
        }
    });
}

#[test]
fn a_chain_that_has_only_a_lost_device_fails_at_its_first_task_and_leaves_the_hosts_values() {
    with_drivers(|drivers| {
        let (runtime, mut x, mut first) = (runtime(), Array1::<u32>::ones(8), 0);
        // Once the kernel has been timed, the host has no reason to wait within the chain.
        let timed = runtime.flow(|f| {
            let x = f.array(Array1::<u32>::ones(8));
            (0..4).for_each(|_| _ = f.launch(step().forall(8).on(GPUS[0]), (x,)));
            Ok(())
        });
        timed.unwrap();
        drivers.fail("cuLaunchKernel", 50, Failure::Lost);
        let flow = runtime.flow(|f| {
            let x = f.array(&mut x);
            first = line!() + 1;
            f.launch(step().forall(8).on(GPUS[0]), (x,));
            (0..99).for_each(|_| _ = f.launch(step().forall(8).on(GPUS[0]), (x,)));
            Ok(())
        });
        let error = flow.unwrap_err();
        assert_eq!(
            (error.kind(), error.location().unwrap().line()),
            (ErrorKind::Device, first)
        );
        assert_eq!(x, Array1::<u32>::ones(8));
    });
}

/// It might take seconds, and nothing could call back the thousands that would be queued.
#[test]
fn only_a_few_launches_of_a_kernel_that_was_never_timed_are_queued_before_the_host_waits() {
    with_drivers(|drivers| {
        let (mut x, mut first) = (Array1::<u32>::ones(8), 0);
        // A task that the host has seen end is not blamed for the loss.
        drivers.fail("cuLaunchKernel", 12, Failure::Lost);
        let cache = tempfile::tempdir().unwrap();
        let runtime = Runtime::builder().threads(2).cache(cache.path());
        let flow = runtime.build().unwrap().flow(|f| {
            let x = f.array(&mut x);
            first = line!() + 1;
            f.launch(step().forall(8).on(GPUS[0]), (x,));
            (0..99).for_each(|_| _ = f.launch(step().forall(8).on(GPUS[0]), (x,)));
            Ok(())
        });
        assert_eq!(flow.unwrap_err().location().unwrap().line(), first + 1);
    });
}
