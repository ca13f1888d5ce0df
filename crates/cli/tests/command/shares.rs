//! The ranks of a node share its GPUs out. The stand-in driver has two, whatever is made visible.
#![cfg(target_os = "linux")]

use std::process::Command;

use anabranch::kernel::*;
use anabranch::ndarray::{Array1, ArrayRef1};
use anabranch::{Device, Runtime};

use crate::launch::{self, Mpi};

/// The GPUs that each of `ranks` uses, if it first runs the shell command `prelude`.
fn shares(mpi: &Mpi, ranks: usize, visible: Option<&str>, prelude: &str) -> Option<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(r#"{prelude} exec "$0" devices >"$OMPI_COMM_WORLD_RANK$PMI_RANK""#);
    let mut command = mpi.command(ranks, "sh");
    command
        .args(["-c", &script, env!("CARGO_BIN_EXE_anabranch")])
        .current_dir(folder.path())
        .envs(anabranch_stand_in::environment()?)
        .envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list)))
        .env("ANABRANCH_DEVICES", "cuda");
    let outcome = launch::run(&mut command);
    assert!(outcome.succeeded, "{outcome:#?}");
    let used = |rank: usize| {
        let table = std::fs::read_to_string(folder.path().join(rank.to_string())).unwrap();
        let reason = format!("unused: it is left to another of this node's {ranks} ranks");
        let gpus = table.lines().filter_map(|line| line.strip_prefix("cuda:"));
        gpus.filter(|line| !line.contains(&reason))
            .map(|line| &line[..1])
            .collect()
    };
    Some((0..ranks).map(used).collect())
}

#[test]
fn ranks_deal_out_only_the_gpus_that_all_of_them_see() {
    for mpi in Mpi::installed() {
        let Some(of_three) = shares(&mpi, 3, None, "") else {
            return;
        };
        assert_eq!(of_three, ["0", "1", "0"]);
        assert_eq!(shares(&mpi, 2, Some("4,5"), "").unwrap(), ["0", "1"]);
        let narrowed = shares(&mpi, 2, Some("4,5,6,7"), "export CUDA_VISIBLE_DEVICES=4,5;");
        assert_eq!(narrowed.unwrap(), ["01", "01"]);
    }
}

#[test]
fn another_ranks_gpu_runs_only_what_names_it() {
    let Some(environment) = anabranch_stand_in::environment() else {
        return;
    };
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--ignored", "--exact", "shares::as_the_second_rank"])
        .envs(environment)
        .env("ANABRANCH_DEVICES", "cuda")
        .envs([("MPI_LOCALRANKID", "1"), ("MPI_LOCALNRANKS", "2")]);
    let outcome = crate::run(&mut command);
    assert!(outcome.stdout.contains("1 passed"), "{}", outcome.stdout);
}

#[kernel]
fn increment(x: &mut ArrayRef1<u32>) {
    x[global_id(0)] += 1;
}

#[test]
#[ignore = "run by another_ranks_gpu_runs_only_what_names_it"]
fn as_the_second_rank() {
    let runtime = Runtime::builder().record_trace().build().unwrap();
    assert!(
        runtime
            .devices()
            .ends_with(&[Device::Cuda(0), Device::Cuda(1)])
    );
    let mut x = Array1::<u32>::zeros(8);
    let submitted = runtime.flow(|f| {
        let x = f.array(&mut x);
        f.launch(increment().forall(8), (x,));
        Ok(())
    });
    submitted.unwrap();
    let mut trace = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut trace).unwrap();
    let trace = String::from_utf8(trace).unwrap();
    assert!(
        trace.contains("host to cuda:1") && !trace.contains("host to cuda:0"),
        "{trace}"
    );

    let named = || increment().forall(8).on(Device::Cuda(0));
    runtime.launch(named(), (&mut x,)).unwrap();
    let submitted = runtime.flow(|f| {
        let x = f.array(&mut x);
        for launch in [increment().forall(8), named(), increment().forall(8)] {
            f.launch(launch, (x,));
        }
        Ok(())
    });
    submitted.unwrap();
    assert_eq!(x, Array1::from_elem(8, 5));
}
