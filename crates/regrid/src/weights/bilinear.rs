//! Weights from the four centres around a point.

use std::ops::Range;

use anabranch::Canceller;

use super::terms::{Rule, Terms};
use crate::error::Result;
use crate::grid::{Axes, Between, BoundingBox, Form, Grid, Mesh, Tree};
use crate::sphere::Vector;

pub(super) fn rule<'g>(
    source: &'g Grid,
    target: &'g Grid,
    canceller: &Canceller,
) -> Result<Rule<'g>> {
    Ok(match &source.form {
        Form::Regular(source) => Box::new(move |rows, terms| {
            for row in rows {
                for column in 0..target.shape().1 {
                    around(source, target.centre(row, column), terms);
                    terms.end_cell()?;
                }
            }
            Ok(())
        }),
        Form::Curvilinear { .. } => {
            let mesh = Mesh::new(source)?;
            let bounds = |cell| match mesh.quad(cell) {
                Some([a, b, c, d]) => BoundingBox::of_cell(&[a, b, d, c].map(|at| mesh.centre(at))),
                None => BoundingBox::EMPTY,
            };
            let tree = Tree::new(mesh.shape, &bounds, canceller)?;
            let rule = FromMesh { mesh, tree, target };
            Box::new(move |rows, terms| rule.add(rows, terms))
        }
    })
}

fn around(source: &Axes, (lat, lon): (f64, f64), terms: &mut Terms<'_>) {
    let mut along = |row: usize, columns: Option<Between>, share: f64| {
        if let Some(at) = columns {
            terms.push(source.cell(row, at.low), share * (1.0 - at.fraction));
            terms.push(source.cell(row, at.high), share * at.fraction);
        }
    };
    let (columns, pole) = (source.lon.between(lon), 90_f64.copysign(lat));
    if let Some(at) = source.lat.between(lat) {
        along(at.low, columns, 1.0 - at.fraction);
        along(at.high, columns, at.fraction);
    } else if source.lon.is_periodic
        && let Some(row) = source.lat.row_at_pole(pole)
        && let last = source.lat.centres[row]
        && let t @ 0.0..=0.51 = (lat - last) / (2.0 * (pole - last))
    {
        // The meridian goes on over the pole, and meets the same row on the far side.
        along(row, columns, 1.0 - t);
        along(row, source.lon.between(lon + 180.0), t);
    }
}

struct FromMesh<'g> {
    mesh: Mesh,
    tree: Tree,
    target: &'g Grid,
}

#[derive(Clone, Copy)]
struct Place {
    quad: [usize; 4],
    s: f64,
    t: f64,
    /// How far outside the quadrilateral the point is, as a share of a side.
    excess: f64,
}

impl FromMesh<'_> {
    /// Enough for coordinates that were rounded to single precision.
    const MOST_EXCESS: f64 = 1e-3;

    fn add(&self, rows: Range<usize>, terms: &mut Terms<'_>) -> Result {
        for row in rows {
            // Neighbours mostly share a quadrilateral. Each row starts afresh, so that no result
            // depends on how the rows are shared out.
            let mut latest = None;
            for column in 0..self.target.shape().1 {
                let point = self.target.point(row, column);
                let again = latest.and_then(|cell| self.place_in(cell, point));
                let found =
                    (again.filter(|place| place.excess == 0.0)).or_else(|| self.find(point));
                latest = found.map(|place| place.quad[0]);
                if let Some(Place { quad, s, t, .. }) = found {
                    let weights = [(1.0 - s) * (1.0 - t), s * (1.0 - t), (1.0 - s) * t, s * t];
                    (0..4).for_each(|corner| terms.push(quad[corner], weights[corner]));
                }
                terms.end_cell()?;
            }
        }
        Ok(())
    }

    fn find(&self, point: Vector) -> Option<Place> {
        let mut best: Option<Place> = None;
        self.tree
            .search(&BoundingBox::around(&[point]), &mut |cell| {
                if let Some(place) = self.place_in(cell, point)
                    && best.is_none_or(|best| place.excess < best.excess)
                {
                    best = Some(place);
                }
                best.is_some_and(|best| best.excess == 0.0)
            });
        best
    }

    /// Finds the blend of the corners that lies straight under `point`, by Newton's method.
    fn place_in(&self, cell: usize, point: Vector) -> Option<Place> {
        let quad = self.mesh.quad(cell)?;
        let [a, b, c, d] = quad.map(|corner| self.mesh.centre(corner));
        let reach = a.squared_distance(d).max(b.squared_distance(c));
        let (across, up, twist) = (b - a, c - a, (d - c) - (b - a));
        if a.squared_distance(point) > 1.01 * reach.max(across.dot(across)).max(up.dot(up)) {
            return None;
        }
        let (mut s, mut t) = (0.5, 0.5);
        for _ in 0..20 {
            let miss = (a - point) + across * s + up * t + twist * (s * t);
            let (by_s, by_t) = (across + twist * t, up + twist * s);
            let area = point.dot(by_s.cross(by_t));
            let steps = [miss.cross(by_t), by_s.cross(miss)].map(|v| point.dot(v) / area);
            (s, t) = (s - steps[0], t - steps[1]);
            if steps[0].abs() + steps[1].abs() < 1e-8 {
                let excess = ((s - 0.5).abs().max((t - 0.5).abs()) - 0.5).max(0.0);
                let (s, t) = (s.clamp(0.0, 1.0), t.clamp(0.0, 1.0));
                return (excess <= Self::MOST_EXCESS).then_some(Place { quad, s, t, excess });
            }
        }
        None
    }
}
