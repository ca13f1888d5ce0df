//! The areas that a curvilinear cell shares with the cells of a regular grid.
//!
//! The plane of longitude and the sine of latitude keeps areas, and in it regular cells are exact
//! rectangles. A curvilinear cell's sides are great circles, which are cut into pieces until each is
//! as good as straight. An area is then a sum over the pieces, of what lies between each and the
//! nearer pole. That needs no clipping, and holds for a cell on the seam or around the pole.

use std::ops::Range;

use super::terms::PURPOSE;
use crate::error::Result;
use crate::grid::Axes;
use crate::memory;
use crate::sphere::{Vector, shortest_turn};

/// The edges of a regular grid in that plane.
pub(super) struct Lattice<'g> {
    pub axes: &'g Axes,
    sines: Vec<f64>,
    longitudes: Vec<f64>,
}

impl<'g> Lattice<'g> {
    pub fn of(axes: &'g Axes) -> Result<Self> {
        Ok(Self {
            axes,
            sines: axes.lat.area_edges()?,
            longitudes: axes.lon.area_edges()?,
        })
    }

    pub fn row(&self, row: usize) -> [f64; 2] {
        [self.sines[row], self.sines[row + 1]]
    }

    pub fn column(&self, column: usize) -> [f64; 2] {
        [self.longitudes[column], self.longitudes[column + 1]]
    }

    pub fn rows_within(&self, south: f64, north: f64) -> Range<usize> {
        within(&self.sines, south, north)
    }

    /// Visits each column with the part of `west..east` that lies in it, on any turn of the globe.
    pub fn columns_within(&self, west: f64, east: f64, visit: &mut dyn FnMut(usize, f64, f64)) {
        let mut turn = 360.0 * ((west - self.longitudes[0]) / 360.0).floor();
        while self.longitudes[0] + turn < east {
            for column in within(&self.longitudes, west - turn, east - turn) {
                let [low, high] = self.column(column);
                visit(column, west.max(low + turn), east.min(high + turn));
            }
            turn += 360.0;
        }
    }
}

fn within(edges: &[f64], low: f64, high: f64) -> Range<usize> {
    let first = edges.partition_point(|&edge| edge <= low).saturating_sub(1);
    first..edges[..edges.len() - 1].partition_point(|&edge| edge < high)
}

#[derive(Clone, Copy)]
struct Point {
    longitude: f64,
    sine: f64,
}

/// One cell's border. It keeps its memory for the next.
#[derive(Default)]
pub(super) struct Outline {
    /// The last is the first again, a turn further on if the cell holds a pole.
    points: Vec<Point>,
    /// The nearer pole's sine.
    pole: f64,
    shares: Vec<((usize, usize), f64)>,
}

impl Outline {
    /// What a piece may cut off, as a share of the square on the cell's side.
    const TOLERANCE: f64 = 1e-6;
    const MOST_HALVINGS: u32 = 24;

    pub fn trace(&mut self, corners: &[Vector; 4]) {
        self.points.clear();
        if !corners.iter().all(|corner| corner.is_finite()) {
            return;
        }
        self.pole = 1_f64.copysign(corners[0].z() + corners[2].z());
        self.points.push(Point {
            longitude: corners[0].longitude(),
            sine: corners[0].z(),
        });
        for (side, &from) in corners.iter().enumerate() {
            let to = corners[(side + 1) % 4];
            let tolerance = (Self::TOLERANCE * from.squared_distance(to))
                .to_degrees()
                .max(1e-17);
            self.follow(from, to, to.longitude(), tolerance, Self::MOST_HALVINGS);
        }
    }

    fn follow(&mut self, from: Vector, to: Vector, longitude: f64, tolerance: f64, halvings: u32) {
        let (start, middle) = (self.points[self.points.len() - 1], (from + to).unit());
        let halfway = middle.longitude();
        let [run, half_run] = [longitude, halfway].map(|x| shortest_turn(x - start.longitude));
        let (rise, half_rise) = (to.z() - start.sine, middle.z() - start.sine);
        if halvings > 0 && (run * half_rise - half_run * rise).abs() > 2.0 * tolerance {
            self.follow(from, middle, halfway, tolerance, halvings - 1);
            return self.follow(middle, to, longitude, tolerance, halvings - 1);
        }
        // A parabola holds a third more than the triangle within it, so the middle moves out.
        let outward = |half: f64, whole: f64| half + (half - whole / 2.0) / 3.0;
        let apex = (start.sine + outward(half_rise, rise)).clamp(-1.0, 1.0);
        for (run, sine) in [(outward(half_run, run), apex), (run, to.z())] {
            let longitude = start.longitude + run;
            self.points.push(Point { longitude, sine });
        }
    }

    /// Whether it runs round the pole, or through it.
    fn winds(&self) -> bool {
        (self.points[self.points.len() - 1].longitude - self.points[0].longitude).abs() > 1.0
    }

    fn signed_area(&self) -> f64 {
        let Some(first) = self.points.first() else {
            return 0.0;
        };
        // A closed border gives the same area from any parallel, and a near one keeps the digits.
        let base = if self.winds() { self.pole } else { first.sine };
        let strip = |p: &[Point]| {
            (p[1].longitude - p[0].longitude) * (base - p[0].sine.midpoint(p[1].sine))
        };
        self.points.windows(2).map(strip).sum()
    }

    pub fn area(&self) -> f64 {
        self.signed_area().abs()
    }

    /// Visits the rows and columns of `lattice` in order, with the area that each shares.
    pub fn overlaps(
        &mut self,
        lattice: &Lattice,
        visit: &mut dyn FnMut(usize, usize, f64) -> Result,
    ) -> Result {
        let area = self.signed_area();
        if area == 0.0 {
            return Ok(());
        }
        let sines =
            || (self.points.iter().map(|p| p.sine)).chain(self.winds().then_some(self.pole));
        let (south, north) = (sines().fold(1.0, f64::min), sines().fold(-1.0, f64::max));
        let rows = lattice.rows_within(south, north);
        self.shares.clear();
        for piece in self.points.windows(2) {
            let (a, b) = (piece[0], piece[1]);
            let run = b.longitude - a.longitude;
            let sine_at =
                |longitude: f64| a.sine + (b.sine - a.sine) * ((longitude - a.longitude) / run);
            let (west, east) = (a.longitude.min(b.longitude), a.longitude.max(b.longitude));
            if west == east {
                continue;
            }
            let mut columns = 0;
            lattice.columns_within(west, east, &mut |_, _, _| columns += 1);
            memory::reserve(&mut self.shares, columns * rows.len(), PURPOSE)?;
            lattice.columns_within(west, east, &mut |column, from, to| {
                for row in rows.clone() {
                    let [low, high] = lattice.row(row);
                    let (low, high) = (low.max(south), high.min(north));
                    let base = if self.pole > 0.0 { high } else { low };
                    let height = base - clamped_mean([sine_at(from), sine_at(to)], [low, high]);
                    let share = (to - from) * height * (run * area).signum();
                    match self.shares.last_mut() {
                        Some((cell, sum)) if *cell == (row, column) => *sum += share,
                        _ => self.shares.push(((row, column), share)),
                    }
                }
            });
        }
        // Sorting takes half as much again.
        memory::require::<((usize, usize), f64)>(self.shares.len() / 2, PURPOSE)?;
        self.shares.sort_by_key(|share| share.0);
        for same in self.shares.chunk_by(|a, b| a.0 == b.0) {
            let (row, column) = same[0].0;
            visit(row, column, same.iter().map(|share| share.1).sum())?;
        }
        Ok(())
    }
}

/// The mean height of a straight piece with these ends, once it is pressed between `low` and `high`.
fn clamped_mean([a, b]: [f64; 2], [low, high]: [f64; 2]) -> f64 {
    let (a, b) = (a.min(b), a.max(b));
    let (from, to) = (a.max(low).min(high), b.max(low).min(high));
    if from == to {
        return from;
    }
    from + (to - from) * ((to - from) / 2.0 + (b - to)) / (b - a)
}
