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
    assert_eq!(
        lines[1],
        "cuda:0    Stand-in sm_90; 256.00 MiB free of 256.00 MiB; driver CUDA 13.5"
    );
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
