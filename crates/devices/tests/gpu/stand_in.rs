//! Each kind of device on the stand-in drivers, with nothing failing.

use anabranch_devices::cache::Cache;
use anabranch_devices::driver::{Loaded, installed};
use anabranch_devices::launch::{Extent, Target};
use anabranch_engine::DeviceKind;
use anabranch_engine::Stage;
use anabranch_stand_in::with_drivers;

use crate::contract::{self, download, saxpy, source, upload};
use crate::{cases, opencl};

const GPUS: [DeviceKind; 2] = [DeviceKind::Cuda, DeviceKind::Hip];

fn keeps_the_contract(kind: DeviceKind) {
    with_drivers(|drivers| {
        contract::all(kind);
        assert!(drivers.thread_is_as_new());
        installed(kind).unwrap().iter().for_each(|d| d.trim());
        let live = drivers.live();
        let memory = ["CUDA memory", "HIP memory", "OpenCL memory"];
        assert!(!memory.iter().any(|&m| live.contains_key(m)), "{live:?}");
    });
}

#[test]
fn opencl_keeps_the_contract() {
    keeps_the_contract(DeviceKind::OpenCl);
}

#[test]
fn cuda_keeps_the_contract() {
    keeps_the_contract(DeviceKind::Cuda);
}

#[test]
fn hip_keeps_the_contract() {
    keeps_the_contract(DeviceKind::Hip);
}

#[test]
fn gpus_agree_with_the_interpreter() {
    with_drivers(|_| {
        for kind in GPUS {
            let devices = installed(kind).unwrap().iter().cycle();
            for (case, device) in cases::all().iter().zip(devices) {
                opencl::check(&opencl::build(device, &case.kernel), case);
            }
        }
    });
}

#[test]
fn gpus_are_described_as_their_drivers_say_without_starting() {
    with_drivers(|drivers| {
        let expected = [
            ("Stand-in sm_107", "CUDA 13.5", 0x10de),
            ("Stand-in gfx1100", "HIP 6.3.42134", 0x1002),
        ];
        for (kind, expected) in GPUS.into_iter().zip(expected) {
            let device = &installed(kind).unwrap()[1];
            let (info, limits) = (device.info(), device.properties());
            assert_eq!((&*info.name, &*info.driver, limits.vendor), expected);
            let architecture = info.name.strip_prefix("Stand-in ");
            let stem = limits
                .architecture
                .as_ref()
                .and_then(|a| a.split(':').next());
            assert_eq!(stem, architecture);
            assert_ne!(Target::find(&kind.to_string()).unwrap(), Target::Cpu);
            assert_eq!(
                [limits.memory_bytes, limits.shared_bytes],
                [256 << 20, 48 << 10]
            );
            assert_eq!(limits.group_shape, [1024, 1024, 64]);
            assert_eq!(limits.grid_shape, [(1 << 31) - 1, 65_535, 65_535]);
            device.check_compiler().unwrap();
        }
        assert_eq!(drivers.live().len(), 0);
    });
}

#[test]
fn a_launch_beyond_a_gpus_limits_never_reaches_the_driver() {
    with_drivers(|_| {
        for kind in GPUS {
            let (runtime, device) = (contract::runtime(kind), &installed(kind).unwrap()[0]);
            let kernel = source(device, "f", "f() {}");
            // SAFETY: it takes nothing and does nothing.
            let run = |groups, size| unsafe {
                contract::run_on(
                    device,
                    &runtime,
                    (&kernel, Extent::groups(groups, size)),
                    &[],
                )
            };
            let refused = |groups, size, words| {
                let failure = run(groups, size).unwrap_err().to_string();
                assert!(failure.contains(words), "{failure}");
            };
            run(&[1], &[1, 1, 64]).unwrap();
            refused(&[1], &[1, 1, 65], "at most 64 items along dimension 2");
            refused(&[1, 65_536], &[1], "at most 65535 groups along dimension 1");
            refused(&[1 << 32], &[1], "at most 2147483647 groups");
            if kind == DeviceKind::Hip {
                refused(&[1 << 30], &[4], "at most 4294967295 items");
            }
        }
    });
}

#[test]
fn repeated_work_compiles_and_allocates_nothing() {
    with_drivers(|drivers| {
        let folder = tempfile::tempdir().unwrap();
        let (cache, kernel) = (Cache::new(Some(folder.path())), cases::saxpy(1, 1).kernel);
        for device in GPUS.map(|kind| &installed(kind).unwrap()[0]) {
            let work = || {
                let loaded = Loaded::build(device, &kernel, &cache).unwrap();
                let [y, x] = [(); 2].map(|()| upload(device, &[1.0_f32; 9]).unwrap());
                saxpy(&loaded, 9, &*y, (&*x, 9)).unwrap().unwrap();
                assert_eq!(download::<f32>(device, &*y, 9).unwrap(), [3.0; 9]);
                let words = ["Compile", "lloc", "Create", "Free", "StreamSynchronize"];
                let mut calls = drivers.calls();
                calls.retain(|name, _| words.iter().any(|word| name.contains(word)));
                drivers.reset();
                calls
            };
            assert!(work().len() >= 4);
            assert_eq!(work(), Default::default());
        }
    });
}

#[test]
fn a_full_gpu_says_so_and_recovers() {
    with_drivers(|drivers| {
        drivers.limit_memory(1000);
        for device in GPUS.map(|kind| &installed(kind).unwrap()[1]) {
            let first = device.allocate(600).unwrap();
            let error = device.allocate(500).err().unwrap();
            assert!(error.stage() == Stage::OutOfMemory, "{error}");
            let start = format!("{} ({})", device.info(), device.info().name);
            assert!(
                error
                    .to_string()
                    .starts_with(&(start + " could not allocate 500 bytes: "))
            );
            assert!(drivers.thread_is_as_new());
            drop(first);
            device.allocate(1000).unwrap();
        }
    });
}
