//! The worked values of WRF-Hydro's formulas.

use anabranch_regrid::Quantity;

use crate::support::{Case, File, assert_close, evenly, text, values};

/// 290 K, 900 hPa and 8 g/kg, 500 m below the target.
fn air(units: [(&str, f64); 4]) -> File {
    let named = ["t2m", "sp", "huss", "z"].into_iter().zip(units);
    named.fold(
        File::small().hours(&[0.0]),
        |file, (name, (units, value))| file.uniform(name, units, &[value]),
    )
}

const IN_SI: [(&str, f64); 4] = [
    ("K", 290.0),
    ("Pa", 90_000.0),
    ("kg kg-1", 0.008),
    ("", 1000.0),
];

#[test]
fn air_is_lifted_in_any_units_and_any_selection() {
    let others = [
        ("degC", 16.85),
        ("hPa", 900.0),
        ("g/kg", 8.0),
        ("m**2 s**-2", 9806.65),
    ];
    for (units, wanted) in [
        (IN_SI, [286.755, 84_642.403, 0.006_905_12]),
        (others, [13.605, 846.424_03, 6.905_12]),
    ] {
        let case = Case::onto_point(&[air(units)]);
        for (position, name) in ["t2m", "sp", "huss"].into_iter().enumerate() {
            for job in [case.job(), case.job().variable(name)] {
                let (summary, file) = case.run(job.downscale(true));
                assert_close(
                    &values(&file, name),
                    &wanted[position..=position],
                    1e-6 * wanted[position],
                );
                assert_eq!(text(&file, name, "units"), units[position].0);
                assert_eq!(summary.downscaled.len(), summary.variables.len().min(3));
                assert_eq!(
                    file.variable("t2m").is_some(),
                    summary.variables[0] == "t2m"
                );
            }
        }
    }
}

#[test]
fn names_units_and_the_lapse_rate_can_be_stated() {
    let source = File::small()
        .hours(&[0.0])
        .uniform("warmth", "", &[20.0])
        .uniform("ground", "km", &[1.0]);
    let grid = File::on(&[40.0], &[-105.0, -104.5])
        .field("dem", "", "lat lon", |at| [1500.0, f64::NAN][at[1]]);
    let case = Case::new(&[source], &grid);
    case.assert_fails(
        case.job().downscale(true),
        &["0.nc", "none of warmth, ground"],
    );
    let job = |names: usize| {
        let job = case
            .job()
            .downscale(true)
            .quantity(Quantity::Temperature, "warmth");
        ["dem", "ground"][..names]
            .iter()
            .fold(job.units("warmth", "C"), |job, &name| job.terrain(name))
    };
    case.assert_fails(job(0), &["grid.nc", "terrain", "dem"]);
    case.assert_fails(job(1), &["0.nc", "terrain", "ground"]);
    case.assert_fails(job(2).terrain("hill"), &["\"hill\"", "grid.nc has dem"]);
    case.assert_fails(
        job(2).units("warmth", "furlongs"),
        &["0.nc", "\"warmth\"", "unknown units \"furlongs\""],
    );
    case.assert_fails(
        job(2).units("ground", "Pa"),
        &["0.nc", "\"ground\"", "unknown units"],
    );
    case.assert_fails(job(2).lapse_rate(f64::NAN), &["lapse rate"]);
    let (summary, file) = case.run(job(2).lapse_rate(10.0));
    assert_close(&values(&file, "warmth"), &[15.0, f64::NAN], 1e-5);
    assert_eq!((summary.missing_cells, summary.outside_cells), (1, 0));
}

/// The middle of three by three cells at 40°N 105°W, at 18 UTC on a day of the year.
fn shortwave(grid: &File, day: f64, flux: f64) -> f64 {
    let source = File::small().axis("time", "days since 2021-01-01 18:00", &[day - 1.0]);
    let case = Case::new(&[source.uniform("SWDOWN", "W/m^2", &[flux])], grid);
    values(&case.run(case.job().downscale(true)).1, "SWDOWN")[4]
}

#[test]
fn shortwave_follows_slope_and_aspect() {
    let rise = 20_f64.to_radians().tan() * 1000.0;
    let wrf = |along_y: f64, along_x: f64| {
        let mut grid = (File::default().dimension("y", 3).dimension("x", 3))
            .field("XLAT_M", "", "y x", |at| 39.99 + 0.01 * at[0] as f64)
            .field("XLONG_M", "", "y x", |at| -105.01 + 0.01 * at[1] as f64)
            .field("HGT_M", "meters MSL", "y x", |at| {
                rise * (along_y * at[0] as f64 + along_x * at[1] as f64)
            });
        ["DX", "DY"]
            .iter()
            .for_each(|name| grid.attributes.set(name, 1000_f32));
        grid
    };
    let rotated = |grid: File, sine, cosine| {
        (grid.field("SINALPHA", "", "y x", |_| sine)).field("COSALPHA", "", "y x", |_| cosine)
    };
    let kilometre = (1.0_f64 / 6370.0).to_degrees();
    let southward = File::on(
        &evenly(40.0 + kilometre, -kilometre, 3),
        &evenly(-105.01, 0.01, 3),
    );
    let facing_north = [
        wrf(-1.0, 0.0),
        rotated(wrf(0.0, -1.0), 1.0, 0.0),
        rotated(wrf(1.0, 0.0), 0.0, -1.0),
        southward.field("z", "", "lat lon", |at| rise * at[0] as f64),
    ];
    for grid in &facing_north {
        assert_close(&[shortwave(grid, 172.0, 800.0)], &[674.671], 1e-3);
    }
    assert_close(&[shortwave(&wrf(1.0, 0.0), 355.0, 400.0)], &[520.0], 1e-4);
    // It is morning, so a slope that faces east gains.
    assert!(
        shortwave(&wrf(0.0, -1.0), 172.0, 800.0) > 100.0 + shortwave(&wrf(0.0, 1.0), 172.0, 800.0)
    );
    let flat = [-1.0, 2000.0, f64::NAN].map(|flux| shortwave(&wrf(0.0, 0.0), 172.0, flux));
    assert_close(&flat, &[0.0, 1400.0, f64::NAN], 0.0);
}

#[test]
fn what_downscaling_lacks_is_named() {
    let only_pressure =
        Case::onto_point(&[File::small().hours(&[0.0]).uniform("PSFC", "Pa", &[9e4])]);
    only_pressure.assert_fails(
        only_pressure.job().downscale(true),
        &["0.nc", "\"PSFC\"", "without T2D"],
    );
    let undated = Case::onto_point(&[File::small().axis("time", "months", &[1.0]).uniform(
        "rsds",
        "W m-2",
        &[1.0],
    )]);
    undated.assert_fails(
        undated.job().downscale(true),
        &["0.nc", "shortwave needs the time", "\"months\""],
    );
    let mut bare = IN_SI;
    bare[0].0 = "";
    let bare = Case::onto_point(&[air(bare)]);
    bare.assert_fails(
        bare.job().downscale(true),
        &["0.nc", "\"t2m\" has no units"],
    );
}

/// That is how ERA5's invariant fields come.
#[test]
fn terrain_with_one_time_holds_at_all() {
    let series = (File::small().hours(&[5.0, 6.0])).uniform("t2m", "K", &[290.0, 291.0]);
    let terrain = File::small().hours(&[0.0]).uniform("z", "m", &[1000.0]);
    let case = Case::onto_point(&[series, terrain]);
    let file = case.run(case.job().downscale(true)).1;
    assert_close(&values(&file, "t2m"), &[286.755, 287.755], 1e-4);
    assert_eq!(values(&file, "z"), [1000.0]);
}

#[test]
fn fields_on_one_pressure_level_are_not_taken_for_the_grounds() {
    let aloft = (File::small().hours(&[0.0]).axis("level", "hPa", &[500.0]))
        .field("z", "m2 s-2", "time level lat lon", |_| 55_000.0)
        .field("t", "K", "time level lat lon", |_| 250.0)
        .with("standard_name", "air_temperature");
    let case = Case::onto_point(&[aloft]);
    let job = || case.job().downscale(true);
    case.assert_fails(job(), &["0.nc", "none of z, t"]);
    let named = || job().quantity(Quantity::Temperature, "t");
    case.assert_fails(named(), &["0.nc", "needs the terrain"]);
    assert_eq!(case.run(named().terrain("z")).0.downscaled, ["t"]);
}
