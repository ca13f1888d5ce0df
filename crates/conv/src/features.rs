//! What the cost model is told of a convolution.

use crate::codelets::Workload;
use crate::simd::LANES;

pub const NAMES: [&str; 20] = [
    "images",
    "groups",
    "channels",
    "filters",
    "output_rows",
    "output_columns",
    "filter_rows",
    "filter_columns",
    "row_stride",
    "column_stride",
    "row_dilation",
    "column_dilation",
    "prepared",
    "pixels",
    "depth",
    "channel_waste",
    "filter_waste",
    "strip_waste",
    "tile2_waste",
    "tile4_waste",
];

/// A *waste* is the factor by which rounding up to whole lines or tiles adds to the work. It jumps
/// with the sizes, so a small network could not learn it from them.
pub fn of(workload: &Workload) -> [f64; NAMES.len()] {
    let problem = &workload.problem;
    let (rows, columns) = (problem.rows, problem.columns);
    let waste = |length: usize, unit| length.next_multiple_of(unit) as f64 / length as f64;
    let tile_waste = |side| waste(rows.output, side) * waste(columns.output, side);
    [
        problem.images as f64,
        problem.groups as f64,
        problem.channels as f64,
        problem.filters as f64,
        rows.output as f64,
        columns.output as f64,
        rows.filter as f64,
        columns.filter as f64,
        rows.stride as f64,
        columns.stride as f64,
        rows.dilation as f64,
        columns.dilation as f64,
        f64::from(workload.prepared.is_some()),
        problem.images as f64 * problem.pixels() as f64,
        problem.depth() as f64,
        waste(problem.channels, LANES),
        waste(problem.filters, LANES),
        waste(problem.pixels(), LANES),
        tile_waste(2),
        tile_waste(4),
    ]
}

/// As a network takes them.
pub fn with_work(workload: &Workload) -> [f64; NAMES.len() + 1] {
    let mut values = [workload.problem.work(); NAMES.len() + 1];
    values[..NAMES.len()].copy_from_slice(&of(workload));
    values
}
