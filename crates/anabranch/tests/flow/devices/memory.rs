//! The ways that arrays take between the host and GPUs, on the stand-in drivers.

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2, Ix2, s};
use anabranch::{Device, DeviceArray, Result, Runtime};
use anabranch_stand_in::{Drivers, Failure, with_drivers};

#[kernel]
fn add_one(x: &mut ArrayRef2<u32>) {
    x[[global_id(0), global_id(1)]] += 1;
}

fn count(drivers: &Drivers, words: &[&str]) -> usize {
    let calls = drivers.calls().into_iter();
    let named = calls.filter(|(name, _)| words.iter().any(|word| name.contains(word)));
    named.map(|(_, calls)| calls).sum()
}

/// Changes a whole array and then a tile of it on each of `devices`, and gives the calls that brought
/// it to the host before the end.
fn relay(drivers: &Drivers, devices: [Device; 2]) -> Result<usize> {
    let (mut x, mut downloads) = (Array2::<u32>::zeros((20, 20)), 0);
    Runtime::new()?.flow(|f| {
        let whole = f.array(&mut x);
        let tile = f.part(whole, (2, 1), (5, 18))?;
        f.launch(add_one().forall((20, 20)).on(devices[0]), (whole,));
        f.launch(add_one().forall((5, 18)).on(devices[1]), (tile,));
        f.launch(add_one().forall((20, 20)).on(devices[1]), (whole,));
        f.wait_all()?;
        downloads = count(drivers, &["DtoH"]);
        Ok(())
    })?;
    let mut expected = Array2::from_elem((20, 20), 2);
    expected.slice_mut(s![2..7, 1..19]).fill(3);
    assert_eq!(x, expected);
    Ok(downloads)
}

#[test]
fn gpus_that_reach_each_other_copy_directly_and_others_through_the_host() {
    with_drivers(|drivers| {
        for (devices, is_direct) in [
            ([Device::Cuda(0), Device::Cuda(1)], true),
            ([Device::Hip(0), Device::Hip(1)], true),
            ([Device::Hip(1), Device::Hip(0)], false),
            ([Device::Cuda(1), Device::Hip(1)], false),
        ] {
            drivers.reset();
            let downloads = relay(drivers, devices).unwrap();
            assert_eq!(downloads == 0, is_direct, "{devices:?}");
        }
        for call in [
            "cuDeviceCanAccessPeer",
            "cuCtxEnablePeerAccess",
            "cuMemcpyAsync",
        ] {
            drivers.fail(call, 1, Failure::Once);
            relay(drivers, [Device::Cuda(1), Device::Cuda(0)]).unwrap();
        }
    });
}

#[test]
fn an_array_of_the_runtimes_that_moves_often_is_pinned_while_it_lasts() {
    if !anabranch_devices::can_pin() {
        return;
    }
    with_drivers(|drivers| {
        let locked = || {
            drivers
                .live()
                .into_iter()
                .filter(|(kind, _)| kind.ends_with("locked pages"))
                .count()
        };
        for (device, is_refused) in [
            (Device::Cuda(1), false),
            (Device::Hip(0), false),
            (Device::Cuda(0), true),
        ] {
            let (runtime, shape) = (Runtime::new().unwrap(), (1100, 512));
            let (mut own, mut lent) = (
                DeviceArray::<u32, Ix2>::zeros(shape).unwrap(),
                Array2::<u32>::zeros(shape),
            );
            drivers.fail(
                "cuMemHostRegister_v2",
                usize::from(is_refused),
                Failure::NoMemory,
            );
            let flow = runtime.flow(|f| {
                let arrays = [f.array(&mut own), f.array(&mut lent)];
                for round in 1..=4 {
                    for array in arrays {
                        f.launch(add_one().forall((2, 2)).on(device), (array,));
                        f.task(array.update(), |mut x| x[[1099, 511]] += 1);
                        f.read(array, |x| {
                            assert_eq!([x[[1, 1]], x[[1099, 511]]], [round; 2])
                        })?;
                    }
                    assert_eq!(locked(), usize::from(round > 1 && !is_refused));
                }
                Ok(())
            });
            flow.unwrap();
            assert_eq!(count(drivers, &["HostRegister"]), 1);
            // A pinned array goes in one copy, and any other in two pieces.
            let uploads = count(drivers, &["HtoD"]);
            assert_eq!(uploads, if is_refused { 16 } else { 13 }, "{device}");
            drop(own);
            assert_eq!(locked(), 0);
        }
    });
}
