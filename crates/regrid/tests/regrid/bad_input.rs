//! Each mistake names its cause and its file, and leaves nothing behind.

use anabranch_regrid::{Grid, Method, Regridder};

use crate::support::{Case, File, RUNTIME};

fn on(grid: File) -> File {
    grid.hours(&[0.0])
        .uniform("a", "K", &[1.0])
        .uniform("b", "K", &[2.0])
}

#[test]
fn variables_that_cannot_be_regridded_are_named() {
    let case = Case::onto_point(&[on(File::small())]);
    case.assert_fails(
        case.job().variable("c"),
        &["0.nc", "no variable \"c\"", "a, b"],
    );
    case.assert_fails(
        case.job().variable("time"),
        &["0.nc", "\"time\" is not a field", "a, b"],
    );
    case.assert_fails(case.job().mask("c"), &["no variable \"c\""]);
    case.assert_fails(
        case.job().ldasin(case.path("forcing")),
        &["0.nc", "none of a, b", "RAINRATE"],
    );
    let empty = Case::onto_point(&[File::small()]);
    empty.assert_fails(empty.job(), &["0.nc", "no variable lies on the grid"]);
    let changed = Case::onto_point(&[
        on(File::small()),
        File::small().hours(&[1.0]).uniform("a", "C", &[1.0]),
    ]);
    changed.assert_fails(changed.job(), &["1.nc", "the units of \"a\"", "0.nc"]);
}

#[test]
fn grids_that_cannot_be_used_are_named() {
    let unplaced = File::default()
        .axis("lat", "m", &[0.0, 1.0])
        .axis("lon", "m", &[0.0, 1.0]);
    let cases: [(&[File], File, &[&str]); 6] = [
        (
            &[on(unplaced.clone())],
            File::small(),
            &["0.nc", "cannot find latitudes", "time, a, b"],
        ),
        (
            &[on(File::small())],
            unplaced,
            &["grid.nc", "cannot find latitudes"],
        ),
        (
            &[on(File::small())],
            File::on(&[10.0], &[10.0]),
            &[
                "do not overlap",
                "0.nc has latitudes 39.00 to 41.00",
                "grid.nc",
            ],
        ),
        (
            &[on(File::on(&[1.0, 3.0, 2.0], &[0.0]))],
            File::small(),
            &["0.nc", "neither rise nor fall"],
        ),
        (
            &[on(File::small())],
            File::on(&[91.0], &[0.0]),
            &["grid.nc", "beyond a pole"],
        ),
        (
            &[
                on(File::small()),
                on(File::on(&[39.0, 42.0], &[-106.0, -104.0])),
            ],
            File::small(),
            &["1.nc", "grid is not that of", "0.nc"],
        ),
    ];
    for (sources, grid, words) in cases {
        let case = Case::new(sources, &grid);
        case.assert_fails(case.job(), words);
    }
    let case = Case::onto_point(&[on(File::small())]);
    case.assert_fails(
        case.job().method(Method::Conservative),
        &["grid.nc", "needs bounds"],
    );
}

#[test]
fn files_that_cannot_be_read_or_written_are_named() {
    let case = Case::onto_point(&[on(File::small())]);
    case.assert_fails(
        case.job().output(case.path("absent/out.nc")),
        &["absent/out.nc", "cannot write"],
    );
    case.assert_fails(
        case.job().output(case.path("./0.nc")),
        &["0.nc", "is an input"],
    );
    let whole = std::fs::read(&case.sources[0]).unwrap();
    std::fs::write(&case.sources[0], &whole[..whole.len() - 1]).unwrap();
    case.assert_fails(case.job(), &["0.nc", "truncated"]);
}

#[test]
fn a_mask_with_levels_and_an_unmarked_missing_longitude_are_refused() {
    let layered = on(File::small()).dimension("depth", 2);
    let case = Case::onto_point(&[layered.field("wet", "", "depth lat lon", |_| 1.0)]);
    case.assert_fails(case.job().mask("wet"), &["0.nc", "\"wet\" has levels"]);

    let grid = (File::default().dimension("y", 1).dimension("x", 2))
        .field("lat", "", "y x", |_| 40.0)
        .field("lon", "", "y x", |at| [-105.0, -999.0][at[1]]);
    let case = Case::new(&[on(File::small())], &grid);
    case.assert_fails(case.job(), &["grid.nc", "longitude -999.0"]);
}

#[test]
fn a_result_that_memory_cannot_hold_is_refused() {
    let grid = Grid::regular(&[0.0, 1.0], &[0.0, 1.0]).unwrap();
    let regridder = Regridder::builder(&grid, &grid)
        .cache(false)
        .build(&RUNTIME);
    let one = ndarray::arr0(0.0);
    let many = one.broadcast((1 << 50, 2, 2)).unwrap();
    let error = regridder.unwrap().apply(&RUNTIME, many).unwrap_err();
    assert!(error.to_string().contains("36.0 PB of memory"), "{error}");
}
