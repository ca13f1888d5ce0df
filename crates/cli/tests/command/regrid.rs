//! `regrid`, alone and under real launchers.

use std::process::Command;

use anabranch_formats::netcdf::Dataset;
use serde_json::json;

use crate::launch::{self, Mpi};
use crate::netcdf::{Case, File, assert_close, evenly, values};
use crate::{anabranch, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_anabranch");

/// Three files of three hours each, onto a grid whose last column is outside them.
fn case() -> Case {
    let file = |first: f64| {
        let hours = evenly(first, 1.0, 3);
        let warmth = |at: &[usize]| hours[at[0]] + at[1] as f64;
        (File::small()
            .hours(&hours)
            .field("warmth", "", "time lat lon", warmth))
        .field("HGT", "m", "lat lon", |_| 1000.0)
    };
    let grid =
        File::on(&[39.0, 40.0, 41.0], &[-105.0, -100.0]).field("dem", "", "lat lon", |_| 0.0);
    Case::new(&[0.0, 3.0, 6.0].map(file), &grid)
}

fn words(options: &str) -> Vec<&str> {
    "regrid 0.nc 1.nc 2.nc --to grid.nc"
        .split(' ')
        .chain(options.split_whitespace())
        .collect()
}

#[test]
fn it_writes_both_outputs_and_says_what_it_did() {
    let case = case();
    let regrid = |options| run(anabranch(&words(options)).current_dir(case.path("")));
    let outcome = regrid(
        "-o out.nc --ldasin forcing --json --var warmth --quantity t2d=warmth --units warmth=C --sync \
         --downscale --terrain dem --lapse-rate -2 --every 30min --start 2021-06-21T02:00 --end 2021-06-21T03:00",
    );
    let result = outcome.json();
    let found = ["variables", "downscaled", "steps", "missing_cells", "ranks"]
        .map(|key| result[key].clone());
    assert_eq!(
        found,
        [
            json!(["warmth"]),
            json!(["warmth"]),
            json!(3),
            json!(3),
            json!(1)
        ]
    );
    assert!(result["seconds"].as_f64().unwrap() > 0.0 && result["lacking"][0] == "PSFC");
    assert!(
        outcome
            .stderr
            .starts_with("warning: the LDASIN files lack PSFC, Q2D,")
    );
    let file = Dataset::open(case.path("forcing/202106210230.LDASIN_DOMAIN1")).unwrap();
    assert_close(
        &values(&file, "T2D")[..3],
        &[273.65, f64::NAN, 274.15],
        1e-4,
    );

    let text = regrid("-o out.nc --method nearest").stdout;
    assert!(
        ["warmth, HGT", "3 x 2, nearest", "3 of 6 cells"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    regrid("-o out.nc --var heat").assert_fails_with(&["0.nc", "\"heat\"", "warmth, HGT"]);
    for usage in [
        "",
        "-o a --method cubic",
        "-o a --every 0h",
        "-o a --start noon",
        "-o a --quantity T=a",
        "-o a --terrain dem",
    ] {
        assert_eq!(regrid(usage).status, 2, "{usage}");
    }
}

#[test]
fn options_that_do_nothing_are_named() {
    let case = case();
    let warnings = |options: &str| {
        let outcome = run(anabranch(&words(options)).current_dir(case.path("")));
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        outcome.stderr
    };
    assert_eq!(warnings("-o a --every 1h --interpolation nearest"), "");
    for (options, warning) in [
        (
            "-o a --quantity t2d=warmth",
            "without --ldasin or --downscale",
        ),
        ("-o a --interpolation nearest", "without --every"),
        (
            "-o a --units warmth=C --units warmth=K",
            "warmth=C has no effect",
        ),
    ] {
        assert!(warnings(options).contains(warning), "{options}");
    }
}

#[test]
fn ranks_write_the_file_that_one_process_does() {
    let case = case();
    // Nine steps are shared by steps, and two by rows.
    for (mpi, (ranks, end)) in Mpi::installed().zip([(4, "2021-06-21T08"), (3, "2021-06-21T01")]) {
        let options = |name| format!("--json --end {end} -o {name}");
        run(anabranch(&words(&options("alone.nc"))).current_dir(case.path(""))).json();
        let mut command = mpi.command(ranks, PROGRAM);
        let outcome = launch::run(
            command
                .args(words(&options("shared.nc")))
                .current_dir(case.path("")),
        );
        assert!(outcome.succeeded, "{outcome:#?}");
        let result: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(
            (&result["ranks"], &result["missing_cells"]),
            (&json!(ranks), &json!(3))
        );
        let [alone, shared] =
            ["alone.nc", "shared.nc"].map(|name| std::fs::read(case.path(name)).unwrap());
        assert_eq!(alone, shared);
    }
}

#[test]
fn a_missing_file_fails_every_rank_by_name() {
    let (case, Some(mpi)) = (case(), Mpi::installed().last()) else {
        return;
    };
    std::fs::remove_file(&case.sources[1]).unwrap();
    let mut command = mpi.command(3, PROGRAM);
    let outcome = launch::run(command.args(words("-o out.nc")).current_dir(case.path("")));
    let told = outcome
        .stderr
        .lines()
        .filter(|line| line.contains("1.nc: No such file"));
    assert!(!outcome.succeeded && told.count() == 3, "{outcome:#?}");
    assert_eq!(case.names_in(""), ["0.nc", "2.nc", "grid.nc"]);
}

#[test]
fn an_output_that_does_not_fit_leaves_nothing() {
    let source = File::small().hours(&[0.0]).uniform("T2D", "K", &[280.0]);
    let case = Case::new(
        &[source],
        &File::on(&evenly(39.0, 0.01, 200), &evenly(-106.0, 0.01, 200)),
    );
    std::fs::write(case.path("out.nc"), "earlier").unwrap();
    for (output, name) in [
        ("-o out.nc", "out.nc"),
        ("--ldasin forcing", "forcing/202106210000"),
    ] {
        let script =
            format!("ulimit -f 120; exec \"$0\" regrid 0.nc --to grid.nc --no-cache {output}");
        run(Command::new("bash")
            .args(["-c", &script, PROGRAM])
            .current_dir(case.path("")))
        .assert_fails_with(&[name, "cannot write: File too large"]);
        assert_eq!(case.names_in(""), ["0.nc", "grid.nc", "out.nc"]);
        assert_eq!(std::fs::read(case.path("out.nc")).unwrap(), b"earlier");
    }
}

#[test]
fn weights_that_do_not_fit_in_memory_are_refused() {
    let source = File::small().hours(&[0.0]).uniform("T2D", "K", &[280.0]);
    let grid = File::on(&evenly(39.0, 1e-4, 8000), &evenly(-106.0, 1e-4, 8000));
    let case = Case::new(&[source], &grid);
    let script = "ulimit -v 2000000; exec \"$0\" regrid 0.nc --to grid.nc --ldasin forcing";
    let mut shell = Command::new("bash");
    shell.envs([("ANABRANCH_THREADS", "1"), ("ANABRANCH_DEVICES", "cpu")]);
    run(shell
        .args(["-c", script, PROGRAM])
        .current_dir(case.path("")))
    .assert_fails_with(&["grid.nc", "64000000 cells needs 3.3 GB of memory"]);
}
