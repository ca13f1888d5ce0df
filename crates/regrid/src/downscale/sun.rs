//! Shortwave on sloping ground.
//!
//! The cosine of the sun's angle to a surface is the product of two directions in the Earth's
//! frame. That of the surface is found once and that of the sun once a step, so the kernel has no
//! trigonometry.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use anabranch::kernel::*;
use anabranch::{Array, Flow, ReadOnlyArray};
use ndarray::{Array2, ArrayRef2, Ix2};

use crate::grid::Grid;
use crate::sphere::{Vector, shortest_turn};
use crate::time::{Calendar, DAY, HOUR, Instant};

/// WRF's, in metres.
const EARTH_RADIUS: f64 = 6_370_000.0;

/// The target's ground.
pub(crate) struct Relief<'g> {
    pub grid: &'g Grid,
    /// In metres.
    pub heights: &'g [f64],
    /// Between rows and between columns, in metres. Without it, distances are on the sphere.
    pub spacing: Option<[f64; 2]>,
    /// The angle of each cell's axes to north and east, in radians.
    pub rotation: Option<Vec<f64>>,
}

impl Relief<'_> {
    /// For each cell, the three components of the vertical and then of the ground's normal.
    pub fn normals(&self, cells: Range<usize>) -> Array2<f32> {
        let (mut normals, columns) = (Array2::zeros((6, cells.len())), self.grid.shape().1);
        for (position, cell) in cells.enumerate() {
            let (lat, lon) = self.grid.centre(cell / columns, cell % columns);
            let up = Vector::at(lat, lon);
            let (north, east) = (Vector::at(lat + 90.0, lon), Vector::at(0.0, lon + 90.0));
            let [along_y, along_x] = [0, 1].map(|axis| self.gradient(cell, axis));
            let slope = along_x.hypot(along_y).atan();
            let slope = if slope < 1e-4 { 0.0 } else { slope };
            let rotation = self.rotation.as_ref().map_or(0.0, |angles| angles[cell]);
            let aspect = along_x.atan2(along_y) + PI - rotation;
            let downhill = north * aspect.cos() + east * aspect.sin();
            let normal = up * slope.cos() + downhill * slope.sin();
            for (component, value) in up.0.into_iter().chain(normal.0).enumerate() {
                normals[[component, position]] = value as f32;
            }
        }
        normals
    }

    /// Centred, or one-sided beside an edge or a missing height.
    fn gradient(&self, cell: usize, axis: usize) -> f64 {
        let ((rows, columns), heights) = (self.grid.shape(), self.heights);
        let (position, length, stride) = [
            (cell / columns, rows, columns),
            (cell % columns, columns, 1),
        ][axis];
        let neighbour =
            |found: Option<usize>| found.filter(|&n| !heights[n].is_nan()).unwrap_or(cell);
        let before = neighbour((position > 0).then(|| cell - stride));
        let after = neighbour((position + 1 < length).then(|| cell + stride));
        if heights[cell].is_nan() || before == after {
            return heights[cell] * 0.0;
        }
        let run = match self.spacing {
            Some(spacing) => ((after - before) / stride) as f64 * spacing[axis],
            None => {
                let [a, b] = [before, after].map(|n| self.grid.centre(n / columns, n % columns));
                let distance = Vector::at(a.0, a.1).distance(Vector::at(b.0, b.1)) * EARTH_RADIUS;
                // Rows may run south and columns west. A rotation already says where they run.
                let onward = [b.0 - a.0, shortest_turn(b.1 - a.1)][axis];
                if self.rotation.is_none() && onward < 0.0 {
                    -distance
                } else {
                    distance
                }
            }
        };
        // All of a row at a pole is one point.
        if run.abs() < 1e-3 {
            0.0
        } else {
            (heights[after] - heights[before]) / run
        }
    }
}

/// The point that has the sun overhead.
pub(crate) fn sun(calendar: Calendar, time: Instant) -> Vector {
    let day = calendar.day_of_year(time) as f64;
    let season = TAU / 365.0 * if day >= 80.0 { day - 80.0 } else { day + 285.0 };
    let declination = (23.5_f64.to_radians().sin() * season.sin()).asin();
    let d = TAU * (day - 1.0) / 365.0;
    let minutes_ahead = 229.18
        * (0.000075 + 0.001868 * d.cos()
            - 0.032077 * d.sin()
            - 0.014615 * (2.0 * d).cos()
            - 0.04089 * (2.0 * d).sin());
    let hour = time.rem_euclid(DAY) as f64 / HOUR as f64;
    Vector::at(
        declination.to_degrees(),
        -15.0 * (hour + minutes_ahead / 60.0 - 12.0),
    )
}

/// Changes one column of `batch`, whose unit is `watts_each` W/m².
pub(crate) fn submit(
    f: &mut Flow<'_>,
    batch: Array<f32, Ix2>,
    column: usize,
    normals: ReadOnlyArray<f32, Ix2>,
    Vector([x, y, z]): Vector,
    watts_each: f64,
) {
    let most = (1400.0 / watts_each) as f32;
    let arguments = (batch, normals, column, x as f32, y as f32, z as f32, most);
    f.launch(downscale_shortwave().forall(normals.shape()[1]), arguments);
}

#[kernel]
fn downscale_shortwave(
    batch: &mut ArrayRef2<f32>,
    normals: &ArrayRef2<f32>,
    column: usize,
    x: f32,
    y: f32,
    z: f32,
    most: f32,
) {
    let cell = global_id(0);
    let flat = normals[[0, cell]] * x + normals[[1, cell]] * y + normals[[2, cell]] * z;
    let tilted = normals[[3, cell]] * x + normals[[4, cell]] * y + normals[[5, cell]] * z;
    let flux = batch[[cell, column]];
    let changed = flux.clamp(0.0, most) * (tilted.max(1e-4) / flat.max(1e-4)).min(1.3);
    batch[[cell, column]] = if flux.is_nan() || tilted.is_nan() {
        f32::NAN
    } else {
        changed
    };
}
