//! Oclgrind is an OpenCL device that reports races, bad accesses and divergent barriers.
//!
//! The environment selects it, so each test runs itself again in a new process. Its findings do not
//! change the exit status, and are read from its log.

use std::fs;
use std::path::Path;

use anabranch::kernel::*;
use anabranch::{Device, Runtime};
use anabranch_conformance::Trial;

use crate::{assert_conforms, is_child, rerun_as_child, runtime, skip};

const DRIVER: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

/// Runs `launches` on Oclgrind, and gives its log to `judge`.
fn under_oclgrind(launches: fn(&Runtime, Device), judge: fn(&str)) {
    if is_child() {
        let (runtime, device) = (runtime(), Device::OpenCl(0));
        assert!(device.name().unwrap().contains("Oclgrind"));
        return launches(&runtime, device);
    }
    if !Path::new(DRIVER).exists() {
        return skip("Oclgrind is not installed");
    }
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    fs::write(folder.path().join("oclgrind.icd"), DRIVER).unwrap();
    let stderr = rerun_as_child(&[
        ("OCL_ICD_VENDORS", folder.path().as_ref()),
        ("OCLGRIND_DATA_RACES", "1".as_ref()),
        ("OCLGRIND_LOG", log.as_ref()),
    ]);
    assert_eq!(stderr, "");
    judge(&fs::read_to_string(log).unwrap());
}

#[test]
fn oclgrind_finds_nothing_in_the_suite() {
    under_oclgrind(
        |runtime, device| assert_conforms(&Trial::new(runtime, device)),
        |log| assert!(log.is_empty(), "{log}"),
    );
}

#[kernel]
fn store_to_one_place(values: &mut [u32]) {
    let i = local_id(0);
    values[i / 2] = i as u32;
}

#[test]
fn oclgrind_finds_a_race() {
    under_oclgrind(
        |runtime, device| {
            let launch = store_to_one_place().groups(1, 8).on(device);
            runtime.launch(launch, (&mut [0; 8],)).unwrap();
        },
        |log| assert!(log.contains("data race"), "{log}"),
    );
}
