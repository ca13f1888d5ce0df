//! What the optimiser makes of typical programs, as snapshots of their plans.

#![allow(
    clippy::reversed_empty_ranges,
    reason = "a negative end counts from the end"
)]

use std::fmt::Write;

use anabranch::Runtime;
use ndarray::{NewAxis, s};

use super::{Plan, Settings, Work};
use crate::formula::Kernels;
use crate::record::{Need, Node};
use crate::run::describe;
use crate::run::launch::SCRATCH;
use crate::{Array, Arrays};

const SETTINGS: Settings = Settings {
    threads: 2,
    fuses: true,
    tile_bytes: Settings::TILE_BYTES,
};

fn picture(plan: &Plan, nodes: &[&Node]) -> String {
    let mut text = String::new();
    for band in &plan.bands {
        match &band.cut {
            Some(cut) => writeln!(
                text,
                "{} pieces of {} tiles, {} wedges",
                cut.pieces.len(),
                cut.tiles,
                cut.wedges.len()
            ),
            None => writeln!(text, "one thread"),
        }
        .unwrap();
        for (at, step) in plan.steps[band.steps.clone()].iter().enumerate() {
            let homes = |is_written: bool| {
                let mut homes = Vec::from_iter(
                    step.footprints
                        .iter()
                        .filter(|it| it.is_written == is_written)
                        .map(|it| it.home),
                );
                homes.sort_unstable();
                homes.dedup();
                homes
            };
            write!(
                text,
                "  {:?} <- {:?}: {}",
                homes(true),
                homes(false),
                describe(step, nodes)
            )
            .unwrap();
            if let Work::Map(launch, _) = &step.work {
                let loads = launch.arrays.iter().filter(|it| it.home < SCRATCH).count();
                write!(text, "; {loads} views of {:?}", launch.shape).unwrap();
            }
            band.cut
                .as_ref()
                .inspect(|cut| write!(text, "; first piece {:?}", cut.pieces[0][at]).unwrap());
            text.push('\n');
        }
    }
    let allocated = plan
        .homes
        .iter()
        .filter(|home| home.from.is_none())
        .map(|home| home.bytes);
    text + &format!("allocates {:?}\n", Vec::from_iter(allocated))
}

/// The plan of a `program` on `N` arrays of this `shape`, whose results are still named.
fn plan_of<const N: usize, R>(
    shape: &[usize],
    program: impl FnOnce(&[Array<f64>; N]) -> R,
) -> String {
    let arrays = Arrays::new(&Runtime::builder().threads(1).build().unwrap());
    let inputs = [(); N].map(|()| arrays.from_ndarray(ndarray::ArrayD::<f64>::zeros(shape)));
    let _results = program(&inputs);
    let context = arrays.context();
    let (record, selection) = (&context.record, context.record.select(Need::Everything));
    let nodes = Vec::from_iter(
        record
            .nodes
            .iter()
            .zip(&selection.runs)
            .filter(|it| *it.1)
            .map(|it| it.0),
    );
    picture(
        &super::plan(&nodes, &selection.slots, SETTINGS, &mut Kernels::default()),
        &nodes,
    )
}

fn neighbours(u: &Array<f64>) -> Array<f64> {
    u.slice(s![..-2, 1..-1])
        + u.slice(s![2.., 1..-1])
        + u.slice(s![1..-1, ..-2])
        + u.slice(s![1..-1, 2..])
}

#[test]
fn temporaries_are_never_stored_and_statements_merge() {
    insta::assert_snapshot!(plan_of(&[100_000], |[x, y]| {
        let shared = (x * y).exp();
        (&shared + 1.0, &shared * y)
    }));
}

#[test]
fn a_cheap_temporary_is_computed_again() {
    insta::assert_snapshot!(plan_of(&[1000, 1000], |[u]| {
        let sums = neighbours(u);
        sums.slice(s![1.., ..]) - sums.slice(s![..-1, ..])
    }));
}

#[test]
fn a_turn_of_a_loop_is_not_computed_again_in_the_next() {
    insta::assert_snapshot!(plan_of(&[500, 500], |[u]| (0..3)
        .fold(u.clone(), |u, _| neighbours(&u))));
}

#[test]
fn a_costly_temporary_is_kept_for_a_tile() {
    insta::assert_snapshot!(plan_of(&[1000, 1000], |[u]| neighbours(&u.sin())));
}

#[test]
fn a_reduction_joins_its_producer() {
    insta::assert_snapshot!(plan_of(&[1000, 1000], |[a]| (2.0 * a).dot(&a.slice(s![0, ..]))));
}

#[test]
fn softmax_finishes_each_row_in_the_cache() {
    insta::assert_snapshot!(plan_of(&[4000, 500], |[x]| {
        let powers = (x - x.max_axis(1).slice(s![.., NewAxis])).exp();
        &powers / powers.sum_axis(1).slice(s![.., NewAxis])
    }));
}

#[test]
fn a_store_that_overlaps_its_right_side_swaps_buffers() {
    insta::assert_snapshot!(plan_of(&[500, 500], |[u]| {
        for _ in 0..2 {
            let old = u.copy();
            u.slice(s![1..-1, 1..-1]).assign(neighbours(&old)).unwrap();
        }
    }));
}

#[test]
fn time_steps_run_in_skewed_bands() {
    insta::assert_snapshot!(plan_of(&[2000, 2000], |[a, b]| {
        for (to, from) in [(b, a), (a, b)].into_iter().cycle().take(8) {
            to.slice(s![1..-1, 1..-1]).assign(neighbours(from)).unwrap();
            to.slice(s![0, ..]).assign(1.0).unwrap();
        }
    }));
}

#[test]
fn a_loop_over_slices_has_one_kernel_and_a_repeated_step_one_plan() {
    let arrays = Arrays::new(&Runtime::builder().threads(1).build().unwrap());
    let (a, x) = (arrays.full(&[10, 60_000], 1.0), arrays.full(&[60_000], 2.0));
    assert_eq!(a.sum().unwrap() + x.sum().unwrap(), 720_000.0);
    let step = |row: usize, factor: f64| {
        let mut part = a.slice(s![row, row..]);
        part += factor * x.slice(s![row..]);
        a.slice(s![row, -1]).item().unwrap();
        let context = arrays.context();
        [context.kernels.0.len(), context.plans.known.len()]
    };
    step(0, 1.0);
    let [kernels, plans] = step(1, 1.0);
    assert_eq!(step(1, 7.0), [kernels, plans]);
    for row in 2..10 {
        assert_eq!(step(row, row as f64), [kernels, plans + row - 1]);
    }
}
