//! Each call to each driver fails in turn. The outcome is right or an error, and nothing leaks.

use std::sync::Arc;

use anabranch_devices::cache::Cache;
use anabranch_devices::driver::{Driver, Loaded, find};
use anabranch_engine::device::Stream;
use anabranch_engine::{DeviceKind, ErrorKind};
use anabranch_engine::{Failure, Stage};
use anabranch_stand_in::{Counts, Drivers, Failure as Injected, with_drivers};

use crate::case::arguments;
use crate::contract::{copy_each_way, download, rows, saxpy, upload};
use crate::opencl::runtime;
use crate::{cases, in_process};

type Device = Arc<dyn Driver>;

/// `scenario` asserts what must hold of its results. Gives the functions that failed.
fn sweep(drivers: &Drivers, most: usize, scenario: impl Fn() -> Result<(), Failure>) -> Counts {
    let (before, mut errors) = (drivers.live(), 0);
    let failed = drivers.fail_each_call(most, |failure| {
        match (scenario(), failure) {
            (Err(error), None) => panic!("{error}"),
            (Err(error), Some(Injected::Once)) if error.stage() == Stage::OutOfMemory => {
                panic!("{error}")
            }
            // A kernel's work survives anything but the loss of its device.
            (Err(error), Some(Injected::Once | Injected::NoMemory))
                if error.stage() == Stage::Interrupted =>
            {
                panic!("{error}")
            }
            (result, _) => errors += usize::from(result.is_err()),
        }
        assert_eq!(drivers.live(), before);
    });
    assert!(errors > 0);
    failed
}

fn last_device(kind: DeviceKind) -> Result<Device, Failure> {
    let unavailable = |why| Failure::new(ErrorKind::Unavailable, Stage::NotStarted, why);
    Ok(find(kind).map_err(unavailable)?.pop().unwrap())
}

/// A launch that says it did not start has changed nothing, and a fault is never missed.
fn launch(device: &Device, loaded: &Loaded) -> Result<(), Failure> {
    let (y, x) = (
        upload(device, &[1.0_f32; 9])?,
        upload(device, &[2.0_f32; 9])?,
    );
    let ended = saxpy(loaded, 9, &*y, (&*x, 9));
    let got: Vec<f32> = download(device, &*y, 9)?;
    match ended
        .as_ref()
        .map_err(|error| (error.kind(), error.stage()))
    {
        Ok(_) => assert_eq!(got, [5.0; 9]),
        Err((ErrorKind::Device, Stage::NotStarted) | (_, Stage::OutOfMemory)) => {
            assert_eq!(got, [1.0; 9])
        }
        Err((_, stage)) => assert_eq!(stage, Stage::Interrupted, "{ended:?}"),
    }
    ended?.unwrap();
    saxpy(loaded, 9, &*y, (&*x, 8))?.unwrap_err();
    Ok(())
}

/// A timer that fails only gives no time.
fn time(device: &Device) -> Result<(), Failure> {
    let mut timer = device.start_timer(Stream(0));
    timer.iter_mut().for_each(|timer| timer.stop());
    device.record(Stream(0)).wait()?;
    let time = timer.and_then(|timer| timer.read());
    assert!(time.is_none_or(|time| time.as_secs() < 60), "{time:?}");
    Ok(())
}

/// `most` bounds the tries of each function while building, and so many `functions` must be reached.
fn each_call_fails(kind: DeviceKind, most: usize, functions: usize) {
    with_drivers(|drivers| {
        let kernel = cases::saxpy(1, 1).kernel;
        let mut failed = sweep(drivers, usize::MAX, || last_device(kind).map(drop));

        let device = last_device(kind).unwrap();
        failed.extend(sweep(drivers, most, || {
            let folder = tempfile::tempdir().unwrap();
            let (device, cache) = (last_device(kind)?, Cache::new(Some(folder.path())));
            device.start()?;
            Loaded::build(&device, &kernel, &cache)?;
            Loaded::build(&device, &kernel, &cache).map(drop)
        }));

        let loaded = Loaded::build(&device, &kernel, &Cache::new(None)).unwrap();
        failed.extend(sweep(drivers, usize::MAX, || {
            let ended = copy_each_way(&device, rows(8, 2, [1, 9], [2, (1 << 20) + 1]))
                .and_then(|()| launch(&device, &loaded));
            let ended = ended.and_then(|()| time(&device));
            device.trim();
            ended
        }));
        assert_eq!(failed.len(), functions, "{failed:?}");
        drop((device, loaded));
        assert_eq!(drivers.live(), Counts::new());
    });
}

#[test]
fn each_cuda_call_fails() {
    each_call_fails(DeviceKind::Cuda, 4, 42);
}

#[test]
fn each_hip_call_fails() {
    each_call_fails(DeviceKind::Hip, 4, 37);
}

#[test]
fn each_opencl_call_fails() {
    each_call_fails(DeviceKind::OpenCl, 2, 33);
}

/// A direct launch changes the host's arrays only if it succeeds or says that it was interrupted.
#[test]
fn each_call_of_a_direct_launch_fails() {
    with_drivers(|drivers| {
        let (device, case) = (last_device(DeviceKind::Cuda).unwrap(), cases::saxpy(9, 9));
        let loaded = Loaded::build(&device, &case.kernel, &Cache::new(None)).unwrap();
        // SAFETY: a case's arguments fit its kernel.
        let run = |grid: &_, arguments: &[_]| unsafe {
            loaded.run_with_copies(&runtime(), grid, arguments)
        };
        case.check(run);
        let expected = case.run(run).unwrap().unwrap();
        device.trim();
        sweep(drivers, usize::MAX, || {
            let mut values = case.values.clone();
            let ended = run(
                &case.grid,
                &arguments(&case.kernel.signature.parameters, &mut values),
            );
            device.trim();
            match ended.as_ref().map_err(Failure::stage) {
                Ok(_) => assert_eq!(values, expected),
                Err(Stage::Interrupted) => {}
                Err(_) => assert_eq!(values, case.values),
            }
            ended.map(Result::unwrap)
        });
    });
}

/// These take turns with two pinned buffers.
#[test]
fn each_call_of_a_long_copy_fails() {
    with_drivers(|drivers| {
        let device = last_device(DeviceKind::Cuda).unwrap();
        let bytes = Vec::from_iter(0..=250_u8).repeat(17_000);
        device.start().unwrap();
        sweep(drivers, usize::MAX, || {
            let there = upload(&device, &bytes);
            let back = there.and_then(|there| download::<u8>(&device, &*there, bytes.len()));
            device.trim();
            assert!(back? == bytes);
            Ok(())
        });
    });
}

#[test]
fn a_wrong_library_is_a_reason_and_not_a_crash() {
    for library in ["/absent/library.so", "libm.so.6"] {
        let environment = [("ANABRANCH_CUDA", library), ("ANABRANCH_HIP", library)];
        in_process("failures::with_wrong_libraries", &environment);
    }
}

#[test]
#[ignore = "run by a_wrong_library_is_a_reason_and_not_a_crash"]
fn with_wrong_libraries() {
    for (kind, variable) in [
        (DeviceKind::Cuda, "ANABRANCH_CUDA"),
        (DeviceKind::Hip, "ANABRANCH_HIP"),
    ] {
        let why = find(kind).err().unwrap();
        assert!(why.starts_with(variable), "{why}");
        assert!(
            why.contains("/absent") || why.contains("Init: it is too old"),
            "{why}"
        );
    }
}
