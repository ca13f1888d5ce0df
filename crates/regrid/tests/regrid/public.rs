//! Public files, against SciPy's results.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anabranch_formats::netcdf::Dataset;
use anabranch_regrid::{Job, Method};

use crate::support::{RUNTIME, assert_close, text, values};

fn public_files() -> Option<PathBuf> {
    let data = std::env::var_os("ANABRANCH_TEST_DATA").unwrap_or("../shared/data".into());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(data)
        .join("netcdf");
    if !folder.exists() {
        // The test harness would hide `eprintln!`.
        let note = "skipped: the public NetCDF files; set ANABRANCH_TEST_DATA";
        writeln!(std::io::stderr(), "{note}").ok()?;
    }
    folder.exists().then_some(folder)
}

fn table(path: PathBuf) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(path)
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn bilinear_gives_scipys_values() {
    let Some(folder) = public_files() else { return };
    let (rows, points) = (
        table(folder.join("expected_regrid.csv")),
        table(folder.join("expected_regrid_points.csv")),
    );
    let (scratch, mut checked) = (tempfile::tempdir().unwrap(), 0);
    let out = scratch.path().join("out.nc");
    for rows in rows.chunk_by(|a, b| (&a["source"], &a["target"]) == (&b["source"], &b["target"])) {
        let job = Job::new(
            [folder.join(&rows[0]["source"])],
            folder.join(&rows[0]["target"]),
        );
        let job = rows
            .iter()
            .fold(job, |job, row| job.variable(&row["variable"]));
        let summary = job.output(&out).cache(false).run(&RUNTIME).unwrap();
        let (file, (height, width)) = (Dataset::open(&out).unwrap(), summary.shape);
        for row in rows {
            let number =
                |row: &HashMap<String, String>, name: &str| row[name].parse::<f64>().unwrap();
            let field = &values(&file, &row["variable"])[..height * width];
            let covered = (field.len() - summary.missing_cells) as f64;
            assert_eq!(
                [field.len() as f64, covered],
                ["cells", "cells_covered"].map(|name| number(row, name))
            );
            let [least, most] =
                [f64::min, f64::max].map(|pick| field.iter().copied().fold(f64::NAN, pick));
            let tolerance = 1e-6 * least.abs().max(most.abs());
            let found = [least, most, field.iter().sum::<f64>() / covered];
            assert_close(
                &found,
                &["min", "max", "mean"].map(|name| number(row, name)),
                tolerance,
            );
            for point in points.iter().filter(|p| {
                ["source", "variable", "target"]
                    .iter()
                    .all(|&k| p[k] == row[k])
            }) {
                let cell = number(point, "row") as usize * width + number(point, "col") as usize;
                assert_close(&[field[cell]], &[number(point, "value")], tolerance);
                checked += 1;
            }
        }
    }
    assert!(checked == points.len() && checked > 500);
}

#[test]
fn era5_is_downscaled_onto_croton() {
    let Some(folder) = public_files() else { return };
    let (scratch, grid) = (
        tempfile::tempdir().unwrap(),
        folder.join("geogrid/geo_em_croton.nc"),
    );
    let [plain, fine] = [false, true].map(|downscale| {
        let out = scratch.path().join(format!("{downscale}.nc"));
        let job = Job::new(
            [folder.join("source/era5_conus_with_terrain_derived.nc")],
            &grid,
        );
        job.output(&out).downscale(downscale).run(&RUNTIME).unwrap();
        Dataset::open(out).unwrap()
    });
    let (coarse, ground) = (
        values(&plain, "HGT"),
        values(&Dataset::open(grid).unwrap(), "HGT_M"),
    );
    let wanted = Vec::from_iter(
        (values(&plain, "T2D").iter().enumerate())
            .map(|(i, t)| t + 0.00649 * (coarse[i] - ground[i])),
    );
    assert_close(&values(&fine, "T2D"), &wanted, 1e-4);
    assert_eq!(values(&fine, "U2D"), values(&plain, "U2D"));
    assert_eq!(text(&fine, "T2D", "coordinates"), "XLAT_M XLONG_M");
    assert_eq!(text(&fine, "XLAT_M", "units"), "degrees_north");
}

#[test]
fn wrf_output_keeps_its_times_and_its_staggered_winds_can_be_asked_for() {
    let Some(folder) = public_files() else { return };
    let (scratch, source) = (
        tempfile::tempdir().unwrap(),
        folder.join("source/wrf_d01_allvars_cropped.nc"),
    );
    let (out, original) = (
        scratch.path().join("out.nc"),
        Dataset::open(&source).unwrap(),
    );
    let job = |name| {
        Job::new([&source], &source)
            .output(&out)
            .variable(name)
            .cache(false)
    };
    for method in [Method::Bilinear, Method::Nearest, Method::Conservative] {
        job("T2").method(method).run(&RUNTIME).unwrap();
        let file = Dataset::open(&out).unwrap();
        assert_eq!(values(&file, "T2"), values(&original, "T2"));
        let labels = |file: &Dataset| file.read_text(file.variable("Times").unwrap()).unwrap();
        assert_eq!(labels(&file), labels(&original));
        assert_eq!(values(&file, "Time")[0], 18_787_680.0);
    }
    job("U").renormalise(true).run(&RUNTIME).unwrap();
    let (staggered, centred) = (
        values(&original, "U"),
        values(&Dataset::open(&out).unwrap(), "U"),
    );
    assert_close(
        &[centred[34]],
        &[staggered[37].midpoint(staggered[38])],
        0.01,
    );
}
