//! Kernels on an OpenCL device, and under oclgrind.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anabranch_devices::cache::Cache;
use anabranch_devices::driver::{Driver, Loaded, installed};
use anabranch_devices::launch::{Argument, Array};
use anabranch_devices::{Outcome, opencl};
use anabranch_engine::{DeviceKind, ErrorKind, Runtime};
use anabranch_kernel::Type;
use anabranch_kernel::ir::{ArrayId, Id, Kernel, Space};

use crate::case::{Case, Value, array, groups, items, strided};
use crate::shorthand::Shorthand;
use crate::{available, cases, contract, fails, generated, in_process, skip};

const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

type Device = Arc<dyn Driver>;

pub fn device() -> Option<Device> {
    Some(installed(DeviceKind::OpenCl).map_err(skip).ok()?[0].clone())
}

/// It has started no device, so it serves for copies to any.
pub fn runtime() -> Runtime {
    contract::runtime(DeviceKind::Cpu)
}

pub fn build(device: &Device, kernel: &Kernel) -> Loaded {
    let folder = tempfile::tempdir().unwrap();
    Loaded::build(device, kernel, &Cache::new(Some(folder.path()))).unwrap()
}

pub fn check(loaded: &Loaded, case: &Case) {
    // SAFETY: a case's arguments fit its kernel.
    case.check(|grid, arguments| unsafe { loaded.run_with_copies(&runtime(), grid, arguments) });
}

fn run(device: &Device, case: &Case) -> Outcome<Vec<Value>> {
    let loaded = build(device, &case.kernel);
    // SAFETY: a case's arguments fit its kernel.
    case.run(|grid, arguments| unsafe { loaded.run_with_copies(&runtime(), grid, arguments) })
}

#[test]
fn agrees_with_the_interpreter() {
    let Some(device) = device() else { return };
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(Some(folder.path()));
    for case in cases::all() {
        // The second comes from the cached binary, for which a driver may make other code.
        let builds = [(); 2].map(|()| Loaded::build(&device, &case.kernel, &cache).unwrap());
        for loaded in builds.iter().rev() {
            check(loaded, &case);
        }
    }
}

#[test]
fn a_cached_binary_runs_from_many_threads_and_after_a_fault() {
    let Some(device) = device() else { return };
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(Some(folder.path()));
    let entries = || -> Vec<u64> {
        let entries = cache.folder().unwrap().read_dir().unwrap();
        entries
            .map(|e| e.unwrap().metadata().unwrap().ino())
            .collect()
    };
    let kernel = cases::saxpy(1, 1).kernel;
    Loaded::build(&device, &kernel, &cache).unwrap();
    let first = entries();
    let loaded = &Loaded::build(&device, &kernel, &cache).unwrap();
    // A second compilation would have replaced the file.
    assert_eq!((first.len(), &first), (1, &entries()));

    std::thread::scope(|scope| {
        for n in 300..304 {
            let lengths = [(n, n - 1), (n, n), (0, 0)];
            scope.spawn(move || lengths.map(|(n, length)| check(loaded, &cases::saxpy(n, length))));
        }
    });
}

#[test]
fn compiling_gives_the_source_and_a_binary() {
    let Some(artifact) = available(opencl::compile(&cases::saxpy(1, 1).kernel)) else {
        return;
    };
    let entry = format!("__kernel void {}(", artifact.entry_name);
    assert!(artifact.source.contains(&entry) && !artifact.binary.is_empty());
}

/// The memory between the rows of both arrays can be neither read nor written, and the array that
/// is only read cannot be written.
#[test]
fn only_an_arrays_own_elements_are_touched() {
    let Some(device) = device() else { return };
    // SAFETY: it takes a name and touches no memory.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let axes = [(2, -2 * page as isize), (page, 1)];
    let inputs = vec![strided(Type::U8, &axes, |_| 0); 2];
    let case = Case::new("copy", items([2, page as u64, 1]), inputs, |b| {
        let at = [b.id(Id::Global, 0), b.id(Id::Global, 1)];
        let x = b.load(ArrayId(1), &at);
        b.store(ArrayId(0), &at, x);
    });
    let Value::Array { layout, .. } = &case.values[0] else {
        unreachable!()
    };
    // SAFETY: every address lies in the new mapping, and the rows are open to what is done to them.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = libc::mmap(
            std::ptr::null_mut(),
            7 * page,
            libc::PROT_NONE,
            flags,
            -1,
            0,
        );
        assert_ne!(start, libc::MAP_FAILED);
        let row = |n: usize| start.byte_add(2 * n * page);
        for n in 0..4 {
            assert_eq!(
                libc::mprotect(row(n), page, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            row(n).cast::<u8>().write_bytes(n as u8, page);
            assert!(n < 2 || libc::mprotect(row(n), page, libc::PROT_READ) == 0);
        }
        let arguments = [1, 3].map(|n| {
            Argument::Array(Array {
                memory: row(n).cast(),
                element: Type::U8.into(),
                layout: layout.clone(),
                writable: true,
            })
        });
        build(&device, &case.kernel)
            .run_with_copies(&runtime(), &case.grid, &arguments)
            .unwrap()
            .unwrap();
        for n in 0..2 {
            let row = std::slice::from_raw_parts(row(n).cast::<u8>(), page);
            assert!(row.iter().all(|&byte| byte == n as u8 + 2));
        }
        libc::munmap(start, 7 * page);
    }
}

#[test]
fn a_launch_beyond_the_devices_limits_says_what_to_change() {
    let Some(device) = device() else { return };
    let refused = |result: Outcome<_>, advice: &str| {
        for words in [advice, &device.info().name] {
            assert!(
                fails(&result, ErrorKind::InvalidLaunch, words),
                "{result:?}"
            );
        }
    };
    let mut case = cases::reduction();
    case.grid = groups([1; 3], [1 << 20, 1, 1]);
    refused(run(&device, &case), "use smaller groups");

    let mut case = cases::saxpy(1, 1);
    if let Value::Array { layout, .. } = &mut case.values[1] {
        // It is refused before any element is read.
        layout.shape[0] = 1 << 50;
    }
    refused(run(&device, &case), "`p1` is larger");
}

/// What oclgrind logs while the ignored test `name` runs on it. Unless it is `strict`, items may
/// race to store the same value.
fn oclgrind(name: &str, strict: bool) -> Option<String> {
    if !Path::new(OCLGRIND).exists() {
        skip("oclgrind is not installed");
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("oclgrind.icd"), OCLGRIND).unwrap();
    let log = folder.path().join("log");
    let environment = [
        ("OCL_ICD_VENDORS", folder.path().to_str().unwrap()),
        ("OCLGRIND_LOG", log.to_str().unwrap()),
        ("OCLGRIND_DATA_RACES", "1"),
        ("OCLGRIND_UNIFORM_WRITES", if strict { "1" } else { "0" }),
    ];
    in_process(name, &environment);
    Some(fs::read_to_string(log).unwrap())
}

#[test]
fn oclgrind_finds_nothing() {
    for (name, strict) in [("opencl::on_oclgrind", true), ("opencl::generated", false)] {
        let log = oclgrind(name, strict).unwrap_or_default();
        assert!(log.is_empty(), "{log}");
    }
}

#[test]
#[ignore = "run by oclgrind_finds_nothing"]
fn generated() {
    generated::on(&device().unwrap(), 0..8);
}

#[test]
#[ignore = "run by oclgrind_finds_nothing"]
fn on_oclgrind() {
    let device = device().unwrap();
    assert!(device.info().name.contains("Oclgrind"));
    agrees_with_the_interpreter();

    // It has 32 KiB of shared memory.
    let inputs = vec![array(Type::U64, &[1], |_| 0)];
    let case = Case::new("large", groups([1; 3], [1; 3]), inputs, |b| {
        let shared = b.array("shared", Type::U64, Space::Shared(vec![5000]));
        let i = b.id(Id::Local, 0);
        b.store(shared, &[i], i);
    });
    let refusal = run(&device, &case).unwrap_err().to_string();
    assert!(refusal.contains("the kernel needs 40000"), "{refusal}");
}

#[test]
fn oclgrind_finds_a_planted_race() {
    if let Some(log) = oclgrind("opencl::racing", false) {
        assert!(log.contains("data race"), "{log}");
    }
}

#[test]
#[ignore = "run by oclgrind_finds_a_planted_race"]
fn racing() {
    let inputs = vec![array(Type::U64, &[1], |_| 0)];
    let case = Case::new("racing", groups([1; 3], [2, 1, 1]), inputs, |b| {
        let (i, zero) = (b.id(Id::Local, 0), b.u64(0));
        b.store(ArrayId(0), &[zero], i);
    });
    run(&device().unwrap(), &case).unwrap().unwrap();
}
