//! What the output keeps, and that it is the same however the work is shared.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anabranch::Runtime;
use anabranch::ranks::InProcess;
use anabranch_regrid::{Method, Stage};

use crate::support::{Case, File, assert_close, evenly, text, values};

#[test]
fn levels_times_and_attributes_are_kept_in_any_order_of_axes() {
    let mut source = (File::on(&[50.0, 44.0, 30.0], &[0.0, 120.0, 240.0]).dimension("ends", 2))
        .axis("level", "hPa", &[850.0, 500.0])
        .hours(&[12.0, 36.0])
        .with("calendar", "noleap")
        .with("bounds", "time_bnds")
        .field("time_bnds", "", "time ends", |at| {
            24.0 * (at[0] + at[1]) as f64
        })
        .field("height", "m", "", |_| 2.0)
        .field("v", "m s-1", "lon time lat level", |at| {
            (at[0] * 1000 + at[1] * 100 + at[2] * 10 + at[3]) as f64
        })
        .with("long_name", "speed")
        .with("coordinates", "height")
        .with("grid_mapping", "old");
    source.attributes.set("history", "made");
    let case = Case::new(&[source], &File::on(&[37.0, 47.0], &[-30.0]));
    let file = case.run(case.job()).1;
    let v = file.variable("v").unwrap();
    assert_eq!(
        Vec::from_iter(v.dimensions.iter().map(|axis| &axis.name)),
        ["time", "level", "lat", "lon"]
    );
    assert_eq!(
        values(&file, "v"),
        [515.0, 505.0, 516.0, 506.0, 615.0, 605.0, 616.0, 606.0]
    );
    let names = Vec::from_iter(v.attributes.iter().map(|pair| pair.0));
    assert_eq!(names, ["units", "long_name", "_FillValue", "coordinates"]);
    let kept = ["level", "height", "time_bnds", "lat"].map(|name| values(&file, name));
    assert_eq!(
        kept,
        [
            vec![850.0, 500.0],
            vec![2.0],
            vec![0.0, 24.0, 24.0, 48.0],
            vec![37.0, 47.0]
        ]
    );
    assert_eq!(
        (
            text(&file, "time", "calendar"),
            text(&file, "time", "bounds")
        ),
        ("noleap", "time_bnds")
    );
    assert_eq!(
        file.attributes().text("history"),
        Some("anabranch regrid: bilinear\nmade")
    );
}

#[test]
fn missing_cells_are_counted_and_a_mask_leaves_cells_out() {
    let source = (File::on(&[0.0, 1.0], &evenly(0.0, 1.0, 4)).hours(&[0.0, 1.0]))
        .field("v", "", "time lat lon", |at| {
            if at == [1, 0, 0] {
                f64::NAN
            } else {
                at[2] as f64
            }
        })
        .field("land", "", "lat lon", |at| f64::from(at[1] < 3));
    let case = Case::new(&[source], &File::on(&[0.25], &[0.25, 1.5, 2.75, 9.0]));
    let summary = case.run(case.job().variable("v")).0;
    assert_eq!(
        (
            summary.outside_cells,
            summary.missing_cells,
            summary.missing_values
        ),
        (1, 2, 3)
    );
    let file = case.run(case.job().mask("land").renormalise(true)).1;
    assert_close(&values(&file, "v")[..4], &[0.25, 1.5, 2.0, f64::NAN], 0.0);
}

/// Across the seam, with holes, and partly outside.
fn weather(steps: usize) -> Case {
    let wave = |mean: f64| {
        move |at: &[usize]| mean * (1.0 + 0.01 * ((at[0] + 3 * at[1] + 7 * at[2]) as f64).sin())
    };
    let source = (File::on(&evenly(40.0, 2.0, 6), &evenly(0.0, 10.0, 36))
        .hours(&evenly(0.0, 2.0, steps)))
    .field("U2D", "m/s", "time lat lon", |at| {
        if at[0] == at[1] && at[2] == 0 {
            f64::NAN
        } else {
            1.0
        }
    })
    .field("T2D", "K", "time lat lon", wave(280.0))
    .field("PSFC", "Pa", "time lat lon", wave(9e4))
    .field("Q2D", "1", "time lat lon", wave(0.005))
    .field("SWDOWN", "W m-2", "time lat lon", wave(500.0))
    .field("HGT", "m", "lat lon", |at| 10.0 * at[1] as f64);
    let grid = (File::default().dimension("y", 3).dimension("x", 9))
        .field("lat", "", "y x", |at| {
            43.0 + 3.0 * at[0] as f64 + 0.3 * at[1] as f64
        })
        .field("lon", "", "y x", |at| {
            -12.0 + 3.0 * at[1] as f64 - at[0] as f64
        })
        .field("HGT", "m", "y x", |at| (3000 * at[0] * at[1] % 1700) as f64);
    Case::new(&[source], &grid)
}

#[test]
fn every_count_of_ranks_and_threads_writes_the_same_bytes() {
    // One step is shared by rows, of which a rank may have none, and nine by steps.
    for (steps, method) in [
        (1, Method::Bilinear),
        (1, Method::Conservative),
        (5, Method::Nearest),
        (5, Method::Bilinear),
    ] {
        let case = weather(steps);
        let written = [(1, 1), (1, 5), (2, 1), (3, 2), (4, 1)].map(|(ranks, threads)| {
            let summaries = InProcess::new(ranks).run(|world| {
                let job = case
                    .job()
                    .ranks(world)
                    .method(method)
                    .downscale(true)
                    .ldasin(case.path("forcing"));
                Ok(job.run(&Runtime::builder().threads(threads).build()?)?)
            });
            let hourly = case
                .names_in("forcing")
                .into_iter()
                .map(|name| format!("forcing/{name}"));
            let bytes = hourly
                .chain(["out.nc".into()])
                .map(|name| std::fs::read(case.path(&name)).unwrap());
            (summaries.unwrap().pop().unwrap(), Vec::from_iter(bytes))
        });
        let (summary, files) = &written[0];
        assert!(
            summary.outside_cells > 0 && files.len() == 2 * steps,
            "{summary:?}"
        );
        assert!(written.iter().all(|other| *other == written[0]));
    }
}

#[test]
fn a_failure_on_one_rank_reaches_all_and_changes_no_output() {
    let case = Case::onto_point(
        &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
            .map(|hour| File::small().hours(&[hour]).uniform("T2D", "K", &[280.0])),
    );
    std::fs::write(case.path("out.nc"), "earlier").unwrap();
    // Only the last rank reads this file, and it vanishes once all have seen its header.
    let stages = Mutex::new(Vec::new());
    let remove = |stage, done| {
        stages.lock().unwrap().push((stage, done));
        let _ = std::fs::remove_file(&case.sources[5]);
    };
    for _vanished_before_the_start in [false, true] {
        let errors = InProcess::new(3).run(|world| {
            let job = case
                .job()
                .ranks(world)
                .ldasin(case.path("new/forcing"))
                .progress(&remove);
            Ok(job
                .run(&Runtime::builder().threads(1).build()?)
                .unwrap_err()
                .to_string())
        });
        let errors = errors.unwrap();
        assert!(
            errors
                .iter()
                .all(|error| error.contains("5.nc: No such file")),
            "{errors:?}"
        );
        assert_eq!(
            case.names_in(""),
            ["0.nc", "1.nc", "2.nc", "3.nc", "4.nc", "grid.nc", "out.nc"]
        );
        assert_eq!(std::fs::read(case.path("out.nc")).unwrap(), b"earlier");
    }
    assert!(stages.into_inner().unwrap().contains(&(Stage::Fields, 0.0)));
}

#[test]
fn a_job_that_is_stopped_leaves_nothing() {
    let (case, flag) = (weather(9), AtomicBool::new(false));
    let halfway = |_, done| flag.store(done > 0.4, Ordering::Relaxed);
    let job = case.job().ldasin(case.path("forcing"));
    case.assert_fails(job.stop_when(&flag).progress(&halfway), &["interrupted"]);
}
