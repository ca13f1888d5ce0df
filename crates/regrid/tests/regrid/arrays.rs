//! The three methods, between every kind of grid.

use anabranch::Runtime;
use anabranch_regrid::Method::{self, Bilinear, Conservative, Nearest};
use anabranch_regrid::{Grid, Regridder, RegridderBuilder};
use ndarray::{Array2, Array3, Axis, array};

use crate::support::{RUNTIME, assert_close, evenly};

const NAN: f64 = f64::NAN;

fn builder<'g>(source: &'g Grid, target: &'g Grid, method: Method) -> RegridderBuilder<'g> {
    Regridder::builder(source, target)
        .method(method)
        .cache(false)
}

fn apply(builder: RegridderBuilder<'_>, field: &Array2<f64>) -> Vec<f64> {
    let regridder = builder.build(&RUNTIME).unwrap();
    let found = regridder
        .apply(&RUNTIME, field.view().insert_axis(Axis(0)))
        .unwrap();
    found.into_iter().collect()
}

fn regular(lat: &[f64], lon: &[f64]) -> Grid {
    Grid::regular(lat, lon).unwrap()
}

/// Equal cells side by side, from 0 to 12°E.
fn strip(cells: usize) -> Grid {
    let width = 12.0 / cells as f64;
    let bounds = Vec::from_iter(
        evenly(0.0, width, cells)
            .iter()
            .map(|&west| [west, west + width]),
    );
    let grid = regular(&[0.5], &evenly(width / 2.0, width, cells));
    grid.with_bounds(Some(&[[0.0, 1.0]]), Some(&bounds))
        .unwrap()
}

#[test]
fn the_worked_examples_hold() {
    let (square, corners) = (
        regular(&[0.0, 1.0], &[0.0, 1.0]),
        array![[0.0, 10.0], [20.0, 30.0]],
    );
    assert_eq!(
        apply(
            builder(&square, &regular(&[0.5], &[0.25]), Bilinear),
            &corners
        ),
        [12.5]
    );
    assert_eq!(
        apply(
            builder(&square, &regular(&[0.75], &[0.25]), Nearest),
            &corners
        ),
        [20.0]
    );
    let halves = apply(
        builder(&strip(3), &strip(2), Conservative),
        &array![[1.0, 2.0, 3.0]],
    );
    assert_close(&halves, &[4.0 / 3.0, 8.0 / 3.0], 1e-14);
}

#[test]
fn a_missing_cell_spreads_unless_renormalising_is_asked_for() {
    let (four, one, field) = (strip(4), strip(1), array![[2.0, NAN, 4.0, NAN]]);
    let plain = || builder(&four, &one, Conservative);
    assert!(apply(plain(), &field)[0].is_nan());
    assert_eq!(apply(plain().renormalise(true), &field), [3.0]);
    let coverage = plain()
        .build(&RUNTIME)
        .unwrap()
        .coverage(&RUNTIME, field.view().insert_axis(Axis(0)));
    assert_eq!(coverage.unwrap()[[0, 0, 0]], 0.5);

    // A cell with no weight passes nothing on.
    let (field, target) = (
        array![[2.0, NAN, 4.0, 8.0]],
        regular(&[0.5], &[1.5, 5.0, 9.5, 11.5, 13.0]),
    );
    let mask = array![[true, false, true, true]];
    let cases = [
        (
            builder(&four, &target, Bilinear),
            [2.0, NAN, 20.0 / 3.0, NAN, NAN],
        ),
        (
            builder(&four, &target, Bilinear).renormalise(true),
            [2.0, 4.0, 20.0 / 3.0, NAN, NAN],
        ),
        (builder(&four, &target, Nearest), [2.0, NAN, 8.0, 8.0, NAN]),
        (
            builder(&four, &target, Nearest).renormalise(true),
            [2.0, 4.0, 8.0, 8.0, NAN],
        ),
        (
            builder(&four, &target, Nearest).mask(mask.view()),
            [2.0, 4.0, 8.0, 8.0, NAN],
        ),
    ];
    for (builder, wanted) in cases {
        assert_close(&apply(builder, &field), &wanted, 1e-14);
    }
}

/// A grid and the directions of its centres.
struct Sample {
    grid: Grid,
    points: Array2<[f64; 3]>,
}

impl Sample {
    fn of(shape: (usize, usize), place: impl Fn(f64, f64) -> (f64, f64)) -> Self {
        let places = Array2::from_shape_fn(shape, |(j, i)| place(j as f64, i as f64));
        let grid =
            Grid::curvilinear(places.map(|p| p.0).view(), places.map(|p| p.1).view()).unwrap();
        let point = |&(lat, lon): &(f64, f64)| {
            let (lat, lon) = (lat.to_radians(), lon.to_radians());
            [lat.cos() * lon.cos(), lat.cos() * lon.sin(), lat.sin()]
        };
        Self {
            grid,
            points: places.map(point),
        }
    }

    /// Regular, from north to south, with no row at the poles.
    fn globe() -> Self {
        Self::of((30, 48), |j, i| (87.0 - 6.0 * j, 7.5 * i))
    }

    /// A square of `side` cells, `step` radians apart, on the plane that touches a place.
    fn patch((lat, lon): (f64, f64), side: usize, step: f64) -> Self {
        let (middle, (sine, cosine)) = ((side - 1) as f64 / 2.0, lat.to_radians().sin_cos());
        Self::of((side, side), |j, i| {
            let (u, v) = ((i - middle) * step, (j - middle) * step);
            let (east, north) = (0.8 * u - 0.6 * v, 0.6 * u + 0.8 * v);
            let (out, z) = (cosine - north * sine, sine + north * cosine);
            (
                z.atan2(out.hypot(east)).to_degrees(),
                lon + east.atan2(out).to_degrees(),
            )
        })
    }

    fn smooth(&self) -> Array2<f64> {
        self.points.map(|[x, y, z]| x + 2.0 * y - z)
    }
}

/// On the seam, on the date line, around the north pole and beside the south one.
const PLACES: [(f64, f64); 4] = [(40.0, 0.0), (-10.0, 180.0), (90.0, 20.0), (-87.0, -100.0)];

/// Each source covers its target.
fn pairs(place: (f64, f64)) -> [(Sample, Sample); 4] {
    let around = |j: f64, i: f64| {
        (
            place.0 - place.0.signum() * 1.3 * j,
            place.1 - 5.0 + 2.1 * i,
        )
    };
    [
        (Sample::globe(), Sample::patch(place, 7, 0.03)),
        (Sample::globe(), Sample::of((5, 6), around)),
        (
            Sample::patch(place, 12, 0.05),
            Sample::patch((place.0 - 1.0, place.1), 6, 0.04),
        ),
        (Sample::patch(place, 12, 0.05), Sample::of((5, 6), around)),
    ]
}

#[test]
fn bilinear_follows_a_smooth_field_everywhere() {
    for (source, target) in PLACES.into_iter().flat_map(pairs) {
        let found = apply(
            builder(&source.grid, &target.grid, Bilinear),
            &source.smooth(),
        );
        assert_close(&found, target.smooth().as_slice().unwrap(), 0.008);
    }
    let patch = Sample::patch(PLACES[0], 6, 0.01);
    let same = apply(builder(&patch.grid, &patch.grid, Bilinear), &patch.smooth());
    assert_close(&same, patch.smooth().as_slice().unwrap(), 1e-12);
}

#[test]
fn nearest_is_what_a_full_search_finds() {
    for (source, target) in PLACES.into_iter().flat_map(pairs) {
        let numbered = Array2::from_shape_fn(source.grid.shape(), |(j, i)| {
            (j * source.grid.shape().1 + i) as f64
        });
        let (points, mask) = (
            source.points.as_slice().unwrap(),
            numbered.map(|n| n % 3.0 == 0.0),
        );
        for stride in [1, 3] {
            let plain = builder(&source.grid, &target.grid, Nearest);
            let found = apply(
                if stride == 1 {
                    plain
                } else {
                    plain.mask(mask.view())
                },
                &numbered,
            );
            for (cell, to) in found.into_iter().zip(&target.points) {
                let closeness = |p: &[f64; 3]| p[0] * to[0] + p[1] * to[1] + p[2] * to[2];
                let best = points
                    .iter()
                    .step_by(stride)
                    .map(closeness)
                    .fold(-1.0, f64::max);
                assert!(
                    cell % stride as f64 == 0.0 && closeness(&points[cell as usize]) > best - 1e-14
                );
            }
        }
    }
}

#[test]
fn conservative_keeps_the_integral() {
    let other_globe = Sample::of((19, 20), |j, i| (10.0 * j - 90.0, 18.0 * i - 180.0));
    let patches = PLACES.into_iter().flat_map(|place| {
        let (small, large) = (
            || Sample::patch(place, 5, 0.04),
            || Sample::patch(place, 8, 0.07),
        );
        [
            (small(), Sample::globe()),
            (small(), large()),
            (Sample::globe(), large()),
        ]
    });
    for (source, target) in patches.chain([(Sample::globe(), other_globe)]) {
        // Nothing of it lies outside the target.
        let middle = target.points[[target.points.nrows() / 2, target.points.ncols() / 2]];
        let is_inside = |p: &[f64; 3]| {
            source.points.len() < 99 || (0..3).map(|a| p[a] * middle[a]).sum::<f64>() > 0.995
        };
        let field = source.points.map(|p| {
            if is_inside(p) {
                3.0 + (40.0 * p[0]).sin() + p[1]
            } else {
                0.0
            }
        });
        let regridder = builder(&source.grid, &target.grid, Conservative)
            .renormalise(true)
            .build(&RUNTIME)
            .unwrap();
        let stack = field.view().insert_axis(Axis(0));
        let amounts = regridder.apply(&RUNTIME, stack).unwrap()
            * regridder.coverage(&RUNTIME, stack).unwrap();
        let after = (amounts.map(|x| x.max(0.0)) * target.grid.areas().unwrap()).sum();
        let before = (&field * source.grid.areas().unwrap()).sum();
        assert!(
            before > 0.0 && (after / before - 1.0).abs() < 1e-6,
            "{before} became {after}"
        );
    }
    for (source, target) in PLACES.into_iter().flat_map(pairs) {
        let found = apply(
            builder(&source.grid, &target.grid, Conservative),
            &source.smooth(),
        );
        assert_close(&found, target.smooth().as_slice().unwrap(), 0.16);
    }
}

#[test]
fn cells_outside_the_source_are_missing() {
    let target = regular(&[39.0, 40.0], &[-0.2, 0.0, 40.0, 180.0]);
    let sources = [
        Sample::patch(PLACES[0], 12, 0.1),
        Sample::of((9, 9), |j, i| (35.0 + j, (310.0 + 10.0 * i) % 360.0)),
    ];
    for (source, method) in sources
        .iter()
        .flat_map(|source| [(source, Bilinear), (source, Nearest)])
    {
        let found = apply(
            builder(&source.grid, &target, method),
            &source.points.map(|_| 1.0),
        );
        let covers_40 = if source.points.len() == 144 { 1.0 } else { NAN };
        assert_close(&found[..4], &[1.0, 1.0, covers_40, NAN], 1e-14);
    }
    let (source, half_out) = (
        strip(2),
        strip(2)
            .with_bounds(None, Some(&[[0.0, 6.0], [6.0, 18.0]]))
            .unwrap(),
    );
    let partly = || builder(&source, &half_out, Conservative);
    assert_close(&apply(partly(), &array![[1.0, 2.0]]), &[1.0, NAN], 0.0);
    assert_eq!(
        apply(partly().renormalise(true), &array![[1.0, 2.0]]),
        [1.0, 2.0]
    );
}

#[test]
fn a_seam_is_closed_once() {
    let (repeating, open) = (
        regular(&[-45.0, 45.0], &evenly(0.0, 90.0, 5)),
        regular(&[-45.0, 45.0], &evenly(45.0, 90.0, 4)),
    );
    let field = Array2::from_shape_fn((2, 5), |(_, i)| (i % 4) as f64);
    for method in [Bilinear, Conservative] {
        assert_close(
            &apply(builder(&repeating, &open, method), &field)[..4],
            &[0.5, 1.5, 2.5, 1.5],
            1e-14,
        );
    }
    let ring = Sample::of((4, 36), |j, i| (5.0 * j + (i / 5.73).sin(), 10.0 * i));
    let target = Sample::of((1, 1), |_, _| (7.0, 355.0));
    let found = apply(builder(&ring.grid, &target.grid, Bilinear), &ring.smooth());
    assert_close(&found, target.smooth().as_slice().unwrap(), 0.008);
}

#[test]
fn a_stack_of_any_strides_is_its_fields_one_by_one() {
    let (source, target) = (Sample::globe(), Sample::patch(PLACES[0], 3, 0.1));
    let regridder = builder(&source.grid, &target.grid, Bilinear)
        .build(&RUNTIME)
        .unwrap();
    let stack =
        Array3::from_shape_fn((48, 30, 35), |(i, j, n)| (i * j + n * n) as f32).reversed_axes();
    let all = regridder.apply(&RUNTIME, stack.view()).unwrap();
    for (field, wanted) in stack
        .axis_chunks_iter(Axis(0), 1)
        .zip(all.axis_chunks_iter(Axis(0), 1))
    {
        assert_eq!(regridder.apply(&RUNTIME, field).unwrap(), wanted);
    }
}

#[test]
fn weights_are_cached_by_both_grids_mask_and_method() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime::builder()
        .threads(1)
        .cache(folder.path())
        .build()
        .unwrap();
    let entries = || {
        Vec::from_iter(
            folder
                .path()
                .join("weights")
                .read_dir()
                .unwrap()
                .map(|e| e.unwrap().path()),
        )
    };
    let (a, b, c, mask) = (
        strip(4),
        strip(3),
        strip(2),
        array![[true, true, true, false]],
    );
    let of = |source, target| Regridder::builder(source, target);
    let found = |builder: RegridderBuilder<'_>| {
        let regridder = builder.build(&runtime).unwrap();
        regridder
            .apply(&RUNTIME, array![[[1.0, 2.0, 4.0, 8.0]]].view())
            .unwrap()
    };
    let first = found(of(&a, &c));
    let entry = entries().remove(0);
    let stored = std::fs::read(&entry).unwrap();
    let others = [
        of(&a, &b),
        of(&b, &c),
        of(&a, &c).method(Nearest),
        of(&a, &c).mask(mask.view()),
        of(&a, &c).renormalise(true),
    ];
    for (count, builder) in others.into_iter().enumerate() {
        builder.build(&runtime).unwrap();
        assert_eq!(entries().len(), count + 2);
    }

    // An entry is used as it is, and a damaged one is made again.
    let file_number = || std::os::unix::fs::MetadataExt::ino(&entry.metadata().unwrap());
    let before = file_number();
    assert_eq!((found(of(&a, &c)), file_number()), (first.clone(), before));
    for position in [0, 20, stored.len() - 9] {
        let mut damaged = stored.clone();
        damaged[position] ^= 1;
        std::fs::write(&entry, damaged).unwrap();
        assert_eq!(
            (found(of(&a, &c)), std::fs::read(&entry).unwrap()),
            (first.clone(), stored.clone())
        );
    }
}
