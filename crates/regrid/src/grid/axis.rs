//! One axis of a regular grid, in ascending order.

use crate::error::{Result, invalid};
use crate::sphere::shortest_turn;

/// How far single precision can move a coordinate, in degrees.
pub(super) const ROUNDING: f64 = 4e-5;
/// No convention comes near it, and the usual marks for missing values are beyond it.
pub(super) const MOST_DEGREES: f64 = 900.0;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    given: Vec<f64>,
    is_latitude: bool,
    is_descending: bool,
    /// Ascending. Longitudes do not jump at a seam, and none repeats a meridian.
    pub centres: Vec<f64>,
    /// Those of `centres`, or none if there is only one and it has no bounds.
    pub edges: Vec<f64>,
    /// Whether it goes round the globe.
    pub is_periodic: bool,
}

/// Two neighbours in an axis, and how far a point is from the first towards the second.
#[derive(Clone, Copy)]
pub(crate) struct Between {
    pub low: usize,
    pub high: usize,
    pub fraction: f64,
}

impl Axis {
    pub fn latitudes(given: &[f64], is_global: bool) -> Result<Self> {
        let mut axis = Self::new(
            given,
            given.iter().map(|x| x.clamp(-90.0, 90.0)).collect(),
            true,
        )?;
        axis.edges = halfway(&axis.centres);
        (axis.edges.iter_mut()).for_each(|edge| *edge = edge.clamp(-90.0, 90.0));
        for (pole, edge) in [(-90.0, 0), (90.0, given.len())] {
            if is_global && axis.row_at_pole(pole).is_some() {
                axis.edges[edge] = pole;
            }
        }
        Ok(axis)
    }

    pub fn longitudes(given: &[f64]) -> Result<Self> {
        let mut unbroken = given.to_vec();
        let is_in_order = given.is_sorted() || given.is_sorted_by(|a, b| a >= b);
        let jumps = given
            .windows(2)
            .any(|pair| (pair[1] - pair[0]).abs() > 180.0);
        if !is_in_order || jumps {
            for i in 1..given.len() {
                unbroken[i] -= 360.0 * ((given[i] - unbroken[i - 1]) / 360.0).round();
            }
        }
        let mut axis = Self::new(given, unbroken, false)?;
        let first = axis.centres[0];
        axis.centres.retain(|&x| x < first + 360.0 - ROUNDING);
        axis.edges = halfway(&axis.centres);
        let count = axis.centres.len();
        let gap = first + 360.0 - axis.centres[count - 1];
        let steps = axis.centres.windows(2).map(|pair| pair[1] - pair[0]);
        axis.is_periodic = gap < 1.5 * steps.fold(0.0, f64::max);
        if axis.is_periodic {
            axis.edges[0] = first - gap / 2.0;
            axis.edges[count] = axis.edges[0] + 360.0;
        }
        Ok(axis)
    }

    fn new(given: &[f64], mut centres: Vec<f64>, is_latitude: bool) -> Result<Self> {
        let is_descending = centres.first() > centres.last();
        if is_descending {
            centres.reverse();
        }
        let axis = Self {
            given: given.to_vec(),
            is_latitude,
            is_descending,
            centres,
            edges: Vec::new(),
            is_periodic: false,
        };
        let problem = if !given.iter().all(|x| x.abs() < MOST_DEGREES) {
            "are not all there, or are not in degrees"
        } else if !axis.centres.is_sorted_by(|a, b| a < b) {
            "neither rise nor fall throughout"
        } else {
            return Ok(axis);
        };
        Err(invalid(format!("the {} {problem}", axis.name())))
    }

    fn name(&self) -> &'static str {
        if self.is_latitude {
            "latitudes"
        } else {
            "longitudes"
        }
    }

    pub fn set_bounds(&mut self, bounds: &[[f64; 2]]) -> Result {
        let bad = invalid(format!(
            "the bounds of the {} do not lie around them",
            self.name()
        ));
        if bounds.len() != self.given.len() {
            return Err(bad);
        }
        let mut edges = Vec::new();
        for (position, &centre) in self.centres.iter().enumerate() {
            let [a, b] = bounds[self.given_index(position)].map(|edge| match self.is_latitude {
                true => edge.clamp(-90.0, 90.0),
                false if (edge - centre).abs() <= 180.0 => edge,
                false => centre + shortest_turn(edge - centre),
            });
            let (low, high) = if a < b { (a, b) } else { (b, a) };
            let joins = edges
                .pop()
                .is_none_or(|end: f64| (end - low).abs() <= 0.01 * (high - low) + ROUNDING);
            if !(joins && low < high && (low - ROUNDING..=high + ROUNDING).contains(&centre)) {
                return Err(bad);
            }
            edges.extend([low, high]);
        }
        if self.is_periodic {
            edges[self.centres.len()] = edges[0] + 360.0;
        }
        self.edges = edges;
        Ok(())
    }

    pub fn given(&self) -> &[f64] {
        &self.given
    }

    #[inline]
    pub fn given_index(&self, position: usize) -> usize {
        match self.is_descending {
            true => self.given.len() - 1 - position,
            false => position,
        }
    }

    /// The inverse of `given_index`, which takes a repeated meridian to its first place.
    pub fn position(&self, index: usize) -> usize {
        self.given_index(index) % self.centres.len()
    }

    /// The edges in a measure that gives areas: longitudes, or the sines of latitudes.
    pub fn area_edges(&self) -> Result<Vec<f64>> {
        if self.edges.is_empty() {
            let name = self.name();
            return Err(invalid(format!(
                "a grid is one cell wide in its {name}, so it needs bounds"
            )));
        }
        Ok(match self.is_latitude {
            true => self.edges.iter().map(|x| x.to_radians().sin()).collect(),
            false => self.edges.clone(),
        })
    }

    pub fn given_extents(&self) -> Result<Vec<f64>> {
        let edges = self.area_edges()?;
        let positions = (0..self.given.len()).map(|index| self.position(index));
        Ok(positions.map(|p| edges[p + 1] - edges[p]).collect())
    }

    /// The outermost row, if there is no room for another between it and `pole`.
    pub fn row_at_pole(&self, pole: f64) -> Option<usize> {
        let inner = self.centres.len().checked_sub(2)?;
        let (row, inner) = if pole < 0.0 {
            (0, 1)
        } else {
            (inner + 1, inner)
        };
        let spacing = (self.centres[row] - self.centres[inner]).abs();
        ((pole - self.centres[row]).abs() < 0.99 * spacing).then_some(row)
    }

    /// A longitude is moved to the turn that begins at `start`.
    #[inline]
    fn from(&self, start: f64, x: f64) -> f64 {
        match self.is_latitude || (start..start + 360.0).contains(&x) {
            true => x,
            false => x - 360.0 * ((x - start) / 360.0).floor(),
        }
    }

    /// The centres on either side of `x`.
    #[inline]
    pub fn between(&self, x: f64) -> Option<Between> {
        let between = |low, high, fraction| Between {
            low,
            high,
            fraction,
        };
        let (centres, last) = (&self.centres[..], self.centres.len() - 1);
        let x = self.from(
            centres[0] - if self.is_periodic { 0.0 } else { ROUNDING },
            x,
        );
        if x >= centres[last] && self.is_periodic {
            let fraction = (x - centres[last]) / (centres[0] + 360.0 - centres[last]);
            return Some(between(last, 0, fraction));
        }
        if !(x > centres[0] && x < centres[last]) {
            let end = if x <= centres[0] { 0 } else { last };
            return ((x - centres[end]).abs() <= ROUNDING).then_some(between(end, end, 0.0));
        }
        // Most axes are evenly spaced.
        let guess = ((x - centres[0]) / (centres[last] - centres[0]) * last as f64) as usize;
        let low = match centres.get(guess..guess + 2) {
            Some(&[a, b]) if a <= x && x < b => guess,
            _ => centres.partition_point(|&centre| centre <= x) - 1,
        };
        let fraction = (x - centres[low]) / (centres[low + 1] - centres[low]);
        Some(between(low, low + 1, fraction))
    }

    /// Whether `x` is within the outer edges.
    pub fn covers(&self, x: f64) -> bool {
        let ends = if self.edges.is_empty() {
            &self.centres
        } else {
            &self.edges
        };
        let (low, high) = (ends[0] - ROUNDING, ends[ends.len() - 1] + ROUNDING);
        (low..=high).contains(&self.from(low, x))
    }

    pub fn nearest(&self, x: f64) -> usize {
        let last = self.centres.len() - 1;
        let away = |position: usize| shortest_turn(x - self.centres[position]).abs();
        match self.between(x) {
            Some(at) => [at.low, at.high][usize::from(at.fraction > 0.5)],
            None if self.is_latitude => [0, last][usize::from(x > self.centres[0])],
            None => [0, last][usize::from(away(last) < away(0))],
        }
    }
}

fn halfway(centres: &[f64]) -> Vec<f64> {
    let (Some(&[a, b]), Some(&[y, z])) = (centres.first_chunk(), centres.last_chunk()) else {
        return Vec::new();
    };
    let inner = centres.windows(2).map(|pair| pair[0].midpoint(pair[1]));
    let (first, last) = (a - (b - a) / 2.0, z + (z - y) / 2.0);
    [first].into_iter().chain(inner).chain([last]).collect()
}
