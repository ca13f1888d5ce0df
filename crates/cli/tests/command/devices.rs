//! `anabranch devices`, and `check` on GPUs.

use std::process::Command;

use anabranch_conformance::CASES;
use serde_json::Value;

use crate::{anabranch, run};

pub fn on_stand_ins(arguments: &[&str]) -> Option<Command> {
    let mut command = anabranch(arguments);
    command.envs(anabranch_stand_in::environment()?);
    Some(command)
}

pub fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let entries = list.as_array().unwrap().iter();
    entries.map(|entry| entry[key].as_str().unwrap()).collect()
}

#[test]
fn every_device_is_listed() {
    let Some(mut command) = on_stand_ins(&["devices"]) else {
        return;
    };
    let table = run(command.env("ANABRANCH_THREADS", "3")).stdout;
    let lines: Vec<_> = table.lines().collect();
    assert!(
        lines[0].starts_with("cpu ") && lines[0].ends_with("; 3 threads"),
        "{table}"
    );
    let (device, library) = lines[1].split_once("; cuBLAS (").unwrap();
    assert_eq!(
        device,
        "cuda:0    Stand-in sm_90; 256.00 MiB free of 256.00 MiB; driver CUDA 13.5"
    );
    assert!(library.ends_with("/libstand_in.so)"), "{table}");
    assert_eq!(lines.len(), 7, "{table}");

    let found = run(command.arg("--json")).json();
    let kinds = ["cpu", "cuda", "cuda", "hip", "hip", "opencl", "opencl"];
    assert_eq!(column(&found["devices"], "kind"), kinds);
    assert_eq!(column(&found["devices"], "name")[4], "Stand-in gfx1100");
    assert_eq!(found["devices"][4]["free_bytes"], 256 << 20);
    assert!(column(&found["absent"], "kind").is_empty());
}

#[test]
fn each_missing_device_has_a_reason() {
    let Some(mut command) = on_stand_ins(&["devices"]) else {
        return;
    };
    command
        .env_remove("ANABRANCH_DEVICES")
        .env("ANABRANCH_NVRTC", "/absent/libnvrtc.so")
        .env("ANABRANCH_HIP", "/absent/libamdhip64.so");
    let table = run(&mut command).stdout;
    assert!(
        table.contains("\ncuda:1    Stand-in sm_107; unused: ANABRANCH_NVRTC"),
        "{table}"
    );
    assert!(
        table.contains("\nhip       absent: ANABRANCH_HIP"),
        "{table}"
    );

    let found = run(command.arg("--json")).json();
    assert_eq!(column(&found["devices"], "kind"), ["cpu"]);
    assert_eq!(
        column(&found["unused"], "kind"),
        ["cuda", "cuda", "opencl", "opencl"]
    );
    assert!(column(&found["unused"], "reason")[2].contains("add `opencl` to ANABRANCH_DEVICES"));
    assert!(column(&found["absent"], "reason")[0].contains("/absent/libamdhip64.so"));
}

#[test]
fn a_blas_that_is_missing_or_does_not_fit_has_a_reason() {
    let Some(mut command) = on_stand_ins(&["devices", "--json"]) else {
        return;
    };
    // This copy of rocBLAS has kernels for only the first of the two GPUs.
    let folder = tempfile::tempdir().unwrap();
    for name in ["TensileLibrary_lazy_gfx90a.dat", "TensileManifest.txt"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    command.env("ROCBLAS_TENSILE_LIBPATH", folder.path());
    for (library, reason) in [
        (
            "/absent/libcublas.so",
            "ANABRANCH_CUBLAS cannot be used: /absent/libcublas.so",
        ),
        ("libm.so.6", "the library has no function cublasSgemm_v2"),
    ] {
        let found = run(command.env("ANABRANCH_CUBLAS", library)).json();
        let text = |device: usize, key| found["devices"][device][key].as_str().unwrap();
        assert!(text(1, "blas_reason").contains(reason), "{found}");
        assert!(text(3, "blas").starts_with("rocBLAS ("), "{found}");
        assert!(
            text(4, "blas_reason").contains("without kernels for gfx1100"),
            "{found}"
        );
        assert!(
            text(5, "blas_reason").contains("set ANABRANCH_BLAS=1"),
            "{found}"
        );
    }
}

#[test]
fn the_environment_chooses_the_kinds() {
    let with = |kinds| run(anabranch(&["devices", "--json"]).env("ANABRANCH_DEVICES", kinds));
    let found = with("cpu").json();
    assert_eq!(column(&found["devices"], "kind"), ["cpu"]);
    assert_eq!(column(&found["absent"], "kind"), ["cuda", "hip", "opencl"]);
    assert!(column(&found["absent"], "reason")[0].contains("add `cuda`"));
    with("abacus").assert_fails_with(&["ANABRANCH_DEVICES", "abacus"]);
}

#[test]
fn the_conformance_suite_passes_on_gpus() {
    let Some(mut command) = on_stand_ins(&["check", "--json"]) else {
        return;
    };
    let summary = run(command.env("ANABRANCH_DEVICES", "cuda,hip")).json();
    let devices = column(&summary["devices"], "device");
    assert_eq!(devices[2..], ["cuda:0", "cuda:1", "hip:0", "hip:1"]);
    assert_eq!(summary["passed"], 6 * CASES.len());
}
