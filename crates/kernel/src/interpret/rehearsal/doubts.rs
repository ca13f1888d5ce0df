//! Races that deserve a warning but no refusal, since some programs are right in spite of them.

use std::collections::HashMap;

use super::trial::{Exposed, Trial};
use super::{Index, STEPS, find_race, sample};
use crate::interpret::Memory;
use crate::ir::{Kernel, Statement, Updates, any};
use crate::launch::{Grid, Groups};

/// Says why a launch that has passed its [rehearsal](super::rehearse) may race all the same.
pub fn doubt(
    kernel: &Kernel,
    updates: &Updates,
    grid: &Grid,
    memory: &dyn Memory,
    has_elements: bool,
) -> Option<String> {
    let groups = Groups::from(grid);
    let mut trial = Trial::new(kernel, updates, groups, memory, has_elements);
    reads_of_neighbours(kernel, groups, &mut trial)
        .or_else(|| rare_updates(kernel, updates, groups, memory))
}

/// Finds one like `y[i] = y[i - 1] + x[i]`. A relaxation converges with it, but little else is right.
/// In a shared array it is a missing barrier, which a warp in lock step would forgive.
fn reads_of_neighbours(kernel: &Kernel, groups: Groups, trial: &mut Trial<'_>) -> Option<String> {
    let (mut readers, mut writers, mut steps) = (HashMap::new(), HashMap::new(), 0);
    for (_, item) in sample(groups) {
        if steps > STEPS {
            break;
        }
        trial.run(item)?;
        steps += trial.steps;
        let reads = (trial.inputs.iter()).filter_map(|&at| Some((at, item, *writers.get(&at)?)));
        let writes = trial.outputs.iter();
        let writes =
            writes.filter_map(|&(at, store)| Some((at, *readers.get(&at)?, (item, store))));
        if let Some((Exposed { element, group, .. }, reader, (writer, store))) =
            reads.chain(writes).min_by_key(|race| race.0)
            && let Index::Known(number) = element.index
        {
            let array = element.array.index();
            let (name, line) = (
                &kernel.arrays[array].name,
                &kernel.sites[store.site.index()].line,
            );
            let index = trial.layouts[array].index_of(number, store.axes);
            let [reader, writer] = [reader, writer].map(|item| item.name(groups));
            let cure = match group {
                Some(_) => "Put a barrier between the two, also within a warp",
                None => "Write the results to a second array",
            };
            return Some(format!(
                "has a data race on `{name}{index:?}`: item {reader} reads it and item {writer} \
                 changes it at {line}, in either order. {cure}"
            ));
        }
        readers.extend(trial.inputs.iter().map(|&at| (at, item)));
        writers.extend(trial.outputs.iter().map(|&(at, store)| (at, (item, store))));
    }
    None
}

/// Finds one like `if x[i] < 0 { count[0] += 1 }`, where too few of the rehearsed items pass.
fn rare_updates(
    kernel: &Kernel,
    updates: &Updates,
    groups: Groups,
    memory: &dyn Memory,
) -> Option<String> {
    // An atomic's result can pick one item.
    let picks = any(&kernel.body, |one| matches!(one, Statement::Atomic { .. }));
    let updates = updates.of_fixed_elements().filter(|_| !picks)?;
    let mut trial = Trial::new(kernel, &updates, groups, memory, false);
    trial.takes_all_branches = true;
    let race = find_race(kernel, groups, &mut trial)?;
    Some(format!(
        "has, if its tests let several items through, a {race}"
    ))
}
