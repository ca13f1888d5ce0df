//! Many files as one series, interpolation in time, and WRF-Hydro's files.

use std::time::Duration;

use anabranch_formats::netcdf::Dataset;
use anabranch_regrid::{Interpolation, Quantity};

use crate::support::{Case, File, assert_close, text, values};

const HOUR: Duration = Duration::from_secs(3600);

/// Its temperature is 280 K and twice the hour.
fn at(hours: &[f64]) -> File {
    let temperatures = Vec::from_iter(hours.iter().map(|hour| 280.0 + 2.0 * hour));
    File::small()
        .hours(hours)
        .uniform("T2D", "K", &temperatures)
}

#[test]
fn files_join_in_order_of_time_whatever_their_units_and_variables() {
    let later = File::small()
        .axis("time", "minutes since 2021-06-21 02:00", &[0.0])
        .uniform("T2D", "K", &[284.0]);
    let wind = File::small()
        .hours(&[0.0, 1.0, 2.0])
        .uniform("u", "m/s", &[5.0, 6.0, 7.0]);
    let constant = File::small().field("land", "", "lat lon", |_| 1.0);
    let case = Case::onto_point(&[later, wind, at(&[0.0, 1.0]), constant]);
    let (summary, file) = case.run(case.job());
    assert_eq!(
        (summary.steps, summary.variables.join(" ").as_str()),
        (3, "T2D u land")
    );
    assert_eq!(text(&file, "time", "units"), "hours since 2021-06-21");
    let found = ["time", "T2D", "u", "land"].map(|name| values(&file, name));
    assert_eq!(
        found,
        [
            vec![0.0, 1.0, 2.0],
            vec![280.0, 282.0, 284.0],
            vec![5.0, 6.0, 7.0],
            vec![1.0]
        ]
    );
}

#[test]
fn single_times_make_a_dimension_and_unknown_ones_pass_through() {
    let single = |hour: f64| {
        (File::small().field("time", "hours since 2000-01-01", "", |_| hour)).field(
            "v",
            "",
            "lat lon",
            |_| hour,
        )
    };
    for (hours, shape) in [(&[3.0][..], vec![1, 1]), (&[3.0, 6.0], vec![2, 1, 1])] {
        let case = Case::onto_point(&Vec::from_iter(hours.iter().map(|&hour| single(hour))));
        let file = case.run(case.job()).1;
        assert_eq!(file.variable("v").unwrap().shape(), shape);
        assert_eq!([values(&file, "time"), values(&file, "v")], [hours, hours]);
    }
    let monthly = |months: &[f64]| {
        File::small()
            .axis("time", "months", months)
            .uniform("T2D", "K", months)
    };
    let case = Case::onto_point(&[monthly(&[12.0]), monthly(&[1.0, 5.0])]);
    case.assert_fails(
        case.job().every(HOUR),
        &["0.nc", "needs the time", "\"months\""],
    );
    let file = case.run(case.job()).1;
    assert_eq!(
        (values(&file, "time"), text(&file, "time", "units")),
        (vec![12.0, 1.0, 5.0], "months")
    );
}

#[test]
fn times_between_steps_are_interpolated() {
    let gappy = File::small()
        .hours(&[0.0, 3.0, 6.0])
        .uniform("v", "", &[1.0, 4.0, f64::NAN]);
    let case = Case::onto_point(&[at(&[0.0]), at(&[3.0, 6.0]), gappy]);
    let file = case.run(case.job().every(HOUR)).1;
    assert_eq!(values(&file, "time"), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(
        values(&file, "T2D"),
        [280.0, 282.0, 284.0, 286.0, 288.0, 290.0, 292.0]
    );
    assert_close(&values(&file, "v")[2..5], &[3.0, 4.0, f64::NAN], 0.0);

    let job = || {
        case.job()
            .every(HOUR / 2)
            .start("2021-06-21T01:00".parse().unwrap())
    };
    let file = case
        .run(
            job()
                .end("2021-06-21 2:10".parse().unwrap())
                .interpolation(Interpolation::Nearest),
        )
        .1;
    assert_eq!(values(&file, "T2D"), [280.0, 286.0, 286.0]);
    case.assert_fails(
        job().interpolation(Interpolation::None),
        &["1.nc", "no step is at 2021-06-21 01:00"],
    );
    case.assert_fails(
        job().end("2021-06-22".parse().unwrap()),
        &["1.nc", "end at 2021-06-21 06:00"],
    );
}

#[test]
fn an_absent_hour_is_never_replaced_by_another() {
    let case = Case::onto_point(&[at(&[1.0, 2.0]), at(&[4.0]), at(&[15.0])]);
    let three = "2021-06-21T03:00".parse().unwrap();
    let gap = ["1.nc", "gap in time: 2021-06-21 03:00 is absent", "0.nc"];
    case.assert_fails(case.job(), &gap);
    case.assert_fails(case.job().start(three).end(three), &gap);
    case.assert_fails(case.job().allow_gaps(true).every(HOUR), &gap);
    case.assert_fails(case.job().ldasin(case.path("forcing")), &gap);
    case.assert_fails(
        case.job().allow_gaps(true).start(three).end(three),
        &["0 steps"],
    );
    assert_eq!(
        values(&case.run(case.job().allow_gaps(true)).1, "time"),
        [1.0, 2.0, 4.0, 15.0]
    );
    assert_eq!(
        case.run(case.job().end("2021-06-21T02".parse().unwrap()))
            .0
            .steps,
        2
    );

    let repeated = Case::onto_point(&[at(&[0.0, 1.0]), at(&[1.0, 2.0])]);
    repeated.assert_fails(
        repeated.job(),
        &["1.nc", "repeat in time", "2021-06-21 01:00", "0.nc"],
    );
    let uneven = Case::onto_point(&[
        at(&[0.0, 1.0]),
        File::small().hours(&[0.0]).uniform("u", "", &[1.0]),
    ]);
    uneven.assert_fails(
        uneven.job(),
        &["0.nc", "2021-06-21 01:00", "no file has \"u\""],
    );
}

#[test]
fn ldasin_files_are_hourly_and_in_wrf_hydros_units() {
    let source = (File::small()
        .hours(&[22.0, 25.0])
        .uniform("t2m", "degC", &[10.0, 13.0]))
    .uniform("tp", "mm/h", &[3.6, -1e-9])
    .uniform("other", "", &[0.0, 0.0]);
    let case = Case::new(&[source], &File::on(&[40.0], &[-105.0, -90.0]));
    let (summary, whole) = case.run(case.job().ldasin(case.path("a/forcing")));
    let names = [
        "202106212200",
        "202106212300",
        "202106220000",
        "202106220100",
    ]
    .map(|n| format!("{n}.LDASIN_DOMAIN1"));
    assert_eq!(case.names_in("a/forcing"), names);
    let lacking = Vec::from_iter(summary.lacking.iter().map(Quantity::to_string));
    assert_eq!(lacking, ["PSFC", "Q2D", "SWDOWN", "LWDOWN", "U2D", "V2D"]);
    assert_eq!(values(&whole, "t2m")[2], 11.0);
    for (hour, name) in names.iter().enumerate() {
        let path = case.path("a/forcing").join(name);
        let (file, bytes) = (Dataset::open(&path).unwrap(), std::fs::read(&path).unwrap());
        assert!(bytes.starts_with(b"CDF\x01") && bytes.ends_with(&(-999_999_f32).to_be_bytes()));
        assert_eq!(file.variable("T2D").unwrap().shape(), [1, 1, 2]);
        assert_close(
            &values(&file, "T2D"),
            &[283.15 + hour as f64, f64::NAN],
            1e-4,
        );
        assert_close(
            &values(&file, "RAINRATE")[..1],
            &[0.001 - hour as f64 / 3000.0],
            1e-10,
        );
        assert!(values(&file, "RAINRATE")[0] >= 0.0 && file.variable("other").is_none());
        let minutes = ["time", "reference_time"].map(|name| values(&file, name)[0]);
        assert_eq!(minutes, [27_071_880.0 + 60.0 * hour as f64, 27_071_880.0]);
    }
    let short = || case.job().ldasin(case.path("short")).short_names(true);
    case.assert_fails(short().every(HOUR / 2), &["whole hours"]);
    case.run(short());
    assert_eq!(case.names_in("short")[0], "2021062122.LDASIN_DOMAIN1");
}

#[test]
fn files_whose_fields_lack_the_dimension_of_their_one_time_are_steps() {
    let snapshot = |hour: f64| {
        File::small()
            .hours(&[hour])
            .field("v", "", "lat lon", |_| hour)
    };
    let case = Case::onto_point(&[snapshot(6.0), snapshot(3.0)]);
    let file = case.run(case.job()).1;
    assert_eq!([values(&file, "time"), values(&file, "v")], [[3.0, 6.0]; 2]);

    let with_land = |hour: f64| at(&[hour]).field("land", "", "lat lon", |_| 1.0);
    let case = Case::onto_point(&[with_land(0.0), with_land(1.0)]);
    assert_eq!(values(&case.run(case.job()).1, "land"), [1.0]);
}

#[test]
fn ldasin_files_take_no_value_that_wrf_hydro_would_refuse() {
    for (name, units, value, words) in [
        (
            "tas",
            "K",
            -5.0,
            "\"tas\" gives a T2D of -5.0 K at 2021-06-21 01:00",
        ),
        ("pr", "mm/s", -9999.0, "RAINRATE of -9999.0"),
        ("rsds", "W m-2", 3.6e6, "takes 0 to 5000"),
        ("uas", "m/s", f64::INFINITY, "U2D of inf"),
    ] {
        let hour = |hour, value| File::small().hours(&[hour]).uniform(name, units, &[value]);
        let case = Case::onto_point(&[hour(0.0, 1.0), hour(1.0, value)]);
        case.assert_fails(case.job().ldasin(case.path("forcing")), &["1.nc", words]);
    }
}

#[test]
fn a_damaged_time_does_not_fill_the_disk_with_hours() {
    let case = Case::onto_point(&[at(&[0.0, 2e7])]);
    case.assert_fails(case.job().every(HOUR), &["0.nc", "20000001 steps"]);
}
