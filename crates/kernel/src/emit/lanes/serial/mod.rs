//! Serial code: items run one after another, as plain C, and lanes hold the turns of a loop.
//!
//! That is the only way to use lanes in a launch of one item, and the better one where each item
//! walks along a row and stores it. A *lane loop* is a counted loop whose turns can run side by side
//! with the same result. [`dependence`] decides that for its arrays, and [`carried`] for its
//! variables. [`cost`] chooses among the loops of a nest, and between this and lanes of items.

mod carried;
mod cost;
mod dependence;
mod print;

use std::collections::{HashMap, HashSet};

use super::InstructionSet;
use super::classify::{Classes, Lanes};
use super::outline::Outline;
use crate::ir::{Counted, Kernel, Label, Statement, ValueId, VariableId, any, walk, walk_mut};
use carried::Partial;
use cost::Costs;
use dependence::Distance;

/// Each costs a classification of the whole kernel.
const MOST_CANDIDATES: usize = 64;
/// Estimates are rough, so the more involved code has to promise clearly less.
const MARGIN: f64 = 0.85;
const SHORT_BODY: usize = 40;
/// In values.
const SHORT_PROGRAM: usize = 128;

#[derive(Clone)]
pub(super) struct LaneLoop {
    pub counted: Counted,
    /// Turns that are this far apart may touch one element, so they are never in one run.
    distances: Vec<Distance>,
    /// The variables in which each lane keeps a result of its own.
    pub partials: Vec<Partial>,
    /// The other variables that one turn hands to the next, and what is computed from them. That is
    /// done for each lane in order, after the rest of a run.
    pub ordered_variables: HashSet<VariableId>,
    pub ordered_values: HashSet<ValueId>,
    /// Whether a run that fails a check is taken again a turn at a time, so that earlier turns finish.
    pub retries: bool,
}

pub(super) type LaneLoops = HashMap<Label, LaneLoop>;

impl LaneLoop {
    fn of(kernel: &Kernel, outline: &Outline, label: Label, body: &[Statement]) -> Option<Self> {
        let counted = Counted::of(label, body).filter(|counted| counted.is_plain(body))?;
        let mut inside = HashSet::new();
        walk(body, &mut |statement| inside.extend(statement.result()));
        let retries = kernel.may_show_memory(body);
        let suits = (!retries || checks_first(body))
            && kernel.values[counted.now.index()].size() == 8
            && outline.constant(counted.step) == Some(1)
            && !inside.contains(&counted.end)
            && !kernel.assumptions.short_loops.contains(&label)
            && !any(body, |statement| {
                matches!(statement, Statement::Atomic { .. })
            });
        let distances = suits.then(|| {
            dependence::distances(kernel, outline, (label, body), counted.now, &inside)
        })??;
        let (partials, ordered_variables, ordered_values) =
            carried::sort(kernel, (label, body), counted)?;
        Some(Self {
            counted,
            distances,
            partials,
            ordered_variables,
            ordered_values,
            retries,
        })
    }

    fn is_ordered(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(value, _) => self.ordered_values.contains(value),
            Statement::Set(variable, _) => self.ordered_variables.contains(variable),
            _ => false,
        }
    }
}

/// Whether a turn has made all of its checks before it stores anything.
fn checks_first(body: &[Statement]) -> bool {
    let is_store = |statement: &Statement| matches!(statement, Statement::Store(..));
    let (mut has_stored, mut suits) = (false, true);
    walk(body, &mut |statement| {
        has_stored |= match statement {
            Statement::Loop(_, inner) => any(inner, is_store),
            other => is_store(other),
        };
        suits &= !(has_stored && statement.is_check());
    });
    suits
}

/// The kernel as serial code and its lane loops, unless lanes of items are better.
pub(super) fn plan(kernel: &Kernel, set: InstructionSet) -> Option<(Kernel, LaneLoops)> {
    // A lane that spins on a lock would wait for good for the lane that holds it.
    let exchanges = |s: &Statement| matches!(s, Statement::Atomic { operation, .. } if operation.binary().is_none());
    let spins = any(
        &kernel.body,
        |s| matches!(s, Statement::Loop(_, body) if any(body, exchanges)),
    );
    let (outline, is_forced) = (
        &Outline::new(kernel),
        kernel.assumptions.is_narrow || kernel.lifted.is_some() || spins,
    );
    let loops = any(&kernel.body, |statement| {
        matches!(statement, Statement::Loop(..))
    });
    if !is_forced && (!loops || !outline.barriers().is_empty()) {
        return None;
    }
    let costs =
        |lanes: Lanes| Costs::new(kernel, outline, Classes::new(kernel, outline, lanes), set);
    let (mut candidates, mut turns) = (LaneLoops::new(), HashMap::new());
    for step in &outline.steps {
        if let Statement::Loop(label, body) = step.statement
            && candidates.len() < MOST_CANDIDATES
            && let Some(found) = LaneLoop::of(kernel, outline, *label, body)
        {
            let alone = LaneLoops::from([(*label, found)]);
            turns.insert(
                *label,
                costs(Lanes::Turns(&alone)).of_lane_loop(*label, &alone[label], body),
            );
            candidates.extend(alone);
        }
    }
    let mut chosen = Vec::new();
    let serial = costs(Lanes::Turns(&LaneLoops::new())).cheapest(&kernel.body, &turns, &mut chosen);
    if !is_forced
        && serial >= MARGIN * costs(Lanes::Items(kernel.lane_dimension())).of_item(&kernel.body)
    {
        return None;
    }
    candidates.retain(|label, _| chosen.contains(label));
    Some((with_partials(kernel, &mut candidates), candidates))
}

/// A lifted program mostly only takes longer to compile, unless it is short and has no lanes. But where a short
/// loop hands floats from turn to turn, GCC copies them with an instruction that lengthens the chain.
pub(super) fn gains_from_unrolling(kernel: &Kernel, loops: &LaneLoops) -> bool {
    let sets_float = |s: &&Statement| matches!(s, Statement::Set(x, _) if kernel.variables[x.index()].is_float());
    let is_recurrence = |statement: &Statement| match statement {
        Statement::Loop(label, body) if !loops.contains_key(label) && body.len() <= SHORT_BODY => {
            body.iter().filter(sets_float).count() > 1
        }
        _ => false,
    };
    let is_short = loops.is_empty() && kernel.values.len() <= SHORT_PROGRAM;
    kernel.lifted.is_none() || is_short || any(&kernel.body, is_recurrence)
}

/// Gives each partial result a variable of its own, which its loop uses in place of the total.
fn with_partials(kernel: &Kernel, loops: &mut LaneLoops) -> Kernel {
    let mut b = crate::ir::Builder::resume((**kernel).clone());
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, mut statement| {
        if let Statement::Loop(label, body) = &mut statement {
            for partial in loops
                .get_mut(label)
                .into_iter()
                .flat_map(|found| &mut found.partials)
            {
                let total = b.get(partial.total);
                let ty = b.type_of(total);
                let first = partial
                    .identity(ty)
                    .map_or(total, |bits| b.constant(ty, bits));
                partial.own = b.declare(first);
                walk_mut(body, &mut |inner| {
                    (inner.variable_mut().filter(|x| **x == partial.total))
                        .into_iter()
                        .for_each(|x| *x = partial.own);
                });
            }
        }
        b.push(statement);
    });
    b.finish().expect("another variable keeps a kernel valid")
}
