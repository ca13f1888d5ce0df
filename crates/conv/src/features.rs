//! What the cost model is told of a convolution.

use crate::codelets::Workload;
use crate::problem::Problem;
use crate::simd::LANES;

type Feature = (&'static str, fn(&Workload) -> f64);

const FEATURES: [Feature; 20] = [
    ("images", |w| w.problem.images as f64),
    ("groups", |w| w.problem.groups as f64),
    ("channels", |w| w.problem.channels as f64),
    ("filters", |w| w.problem.filters as f64),
    ("output_rows", |w| w.problem.rows.output as f64),
    ("output_columns", |w| w.problem.columns.output as f64),
    ("filter_rows", |w| w.problem.rows.filter as f64),
    ("filter_columns", |w| w.problem.columns.filter as f64),
    ("row_stride", |w| w.problem.rows.stride as f64),
    ("column_stride", |w| w.problem.columns.stride as f64),
    ("row_dilation", |w| w.problem.rows.dilation as f64),
    ("column_dilation", |w| w.problem.columns.dilation as f64),
    ("prepared", |w| f64::from(w.prepared.is_some())),
    ("pixels", |w| {
        w.problem.images as f64 * w.problem.pixels() as f64
    }),
    ("depth", |w| w.problem.depth() as f64),
    ("channel_waste", |w| waste(w.problem.channels, LANES)),
    ("filter_waste", |w| waste(w.problem.filters, LANES)),
    ("strip_waste", |w| waste(w.problem.pixels(), LANES)),
    ("tile2_waste", |w| tile_waste(&w.problem, 2)),
    ("tile4_waste", |w| tile_waste(&w.problem, 4)),
];

/// The factor by which rounding up to whole lines or tiles adds to the work. It jumps with the
/// sizes, so a small network could not learn it from them.
fn waste(length: usize, unit: usize) -> f64 {
    length.next_multiple_of(unit) as f64 / length as f64
}

fn tile_waste(problem: &Problem, side: usize) -> f64 {
    waste(problem.rows.output, side) * waste(problem.columns.output, side)
}

pub fn names() -> [&'static str; FEATURES.len()] {
    FEATURES.map(|(name, _)| name)
}

pub fn of(workload: &Workload) -> [f64; FEATURES.len()] {
    FEATURES.map(|(_, value)| value(workload))
}

/// As a network takes them.
pub fn with_work(workload: &Workload) -> [f64; FEATURES.len() + 1] {
    let mut values = [workload.problem.work(); FEATURES.len() + 1];
    values[..FEATURES.len()].copy_from_slice(&of(workload));
    values
}
