//! Finds two items that both read and write one element, before a launch starts.
//!
//! Some hundreds of the items are each run as if they came first, without storing anything. Only
//! accesses that an item is then sure to make are noted. Another item could change what it does only
//! by racing with it, so a race that is found here is one that the checker finds too.

mod doubts;
mod trial;

use std::collections::HashMap;

use super::Memory;
use super::hazards::CURE;
use super::machine::Item;
use crate::Constant;
use crate::ir::{ArrayId, Kernel, SiteId, Space, Updates, ValueId};
use crate::launch::{Grid, Groups};
pub use doubts::doubt;
use trial::Trial;

/// How many ids are tried along each axis of groups or of items, by how many such axes there are.
const IDS_PER_AXIS: [u64; 7] = [1, 512, 22, 8, 4, 3, 2];
/// No item is started after this many statements, unless it is the first one's neighbour.
const STEPS: usize = 40_000;
/// How far each item follows its loops in the second pass.
const LOOP_STEPS: usize = 20_000;

/// Says where two items race, if it finds any that do. `memory` is asked for elements only if it
/// `has_elements`, and is never changed.
pub fn rehearse(
    kernel: &Kernel,
    updates: &Updates,
    grid: &Grid,
    memory: &dyn Memory,
    has_elements: bool,
) -> Option<String> {
    let groups = Groups::from(grid);
    let mut trial = Trial::new(kernel, updates, groups, memory, has_elements);
    // Many items with short loops, and then fewer with long ones.
    find_race(kernel, groups, &mut trial).or_else(|| {
        trial.loop_steps = trial.has_cut_loops.then_some(LOOP_STEPS)?;
        find_race(kernel, groups, &mut trial)
    })
}

fn find_race(kernel: &Kernel, groups: Groups, trial: &mut Trial<'_>) -> Option<String> {
    let (mut earlier, mut steps) = (HashMap::<Element, Vec<Update>>::new(), 0);
    for (distance, item) in sample(groups) {
        if steps > STEPS && distance > 1 {
            break;
        }
        // The launch itself reports a fault.
        let found = trial.run(item)?;
        steps += trial.steps;
        for (element, update) in found {
            let array = &kernel.arrays[element.array.index()];
            let layout = &trial.layouts[element.array.index()];
            let (name, line) = (&array.name, &kernel.sites[update.store.site.index()].line);
            let is_shared = matches!(array.space, Space::Shared(_));
            let others = earlier.entry(element).or_default();
            match element.index {
                Index::Known(number) => {
                    if let Some(other) = others.iter().find(|other| other.races(&update, is_shared))
                    {
                        let [first, second] = [other.item, item].map(|item| item.name(groups));
                        let index = layout.index_of(number, update.store.axes);
                        return Some(format!(
                            "data race on `{name}{index:?}`: items {first} and {second} both read \
                             it and write it, at {line}. {CURE}"
                        ));
                    }
                }
                Index::Unknown(_) if is_shared || update.barriers > 0 => continue,
                Index::Unknown(_) if update.store.kind != Kind::FeedsBack => continue,
                Index::Unknown(_) if others.len() < layout.shape.iter().product() => {}
                // With no element at all, the launch faults.
                Index::Unknown(_) if others.is_empty() => return None,
                Index::Unknown(_) => {
                    return Some(format!(
                        "data race on `{name}`: more items read and write one of its elements than \
                         it has, at {line}. {CURE}"
                    ));
                }
            }
            others.push(update);
        }
    }
    None
}

/// Items from the start, the middle and the end of each axis, by their distance from the first.
fn sample(groups: Groups) -> Vec<(u64, Item)> {
    let lengths = [groups.size, groups.count].concat();
    let ids = IDS_PER_AXIS[lengths.iter().filter(|&&length| length > 1).count()];
    let (from_start, from_middle) = ((ids / 2).max(2), ids / 4);
    let id = |nth: u64, length: u64| match nth {
        _ if length <= ids || nth < from_start => nth,
        _ if nth < from_start + from_middle => nth + (length - ids) / 2,
        _ => nth + (length - ids),
    };
    let count = lengths.iter().map(|&length| length.min(ids)).product();
    let item = |mut number: u64| {
        let mut distance = 0;
        let [x, y, z, a, b, c] = std::array::from_fn(|axis| {
            let tried = lengths[axis].min(ids);
            let nth = number % tried;
            (number, distance) = (number / tried, distance + nth);
            id(nth, lengths[axis])
        });
        let (local, group) = ([x, y, z], [a, b, c]);
        (distance, Item { group, local })
    };
    let mut items: Vec<_> = (0..count).map(item).collect();
    items.sort_by_key(|&(distance, _)| distance);
    items
}

/// One part of one element.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Element<'a> {
    array: ArrayId,
    index: Index<'a>,
    part: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Index<'a> {
    /// The element's number, in row-major order.
    Known(u64),
    /// The values that give it.
    Unknown(&'a [ValueId]),
}

#[derive(Clone, Copy)]
struct Store {
    site: SiteId,
    axes: usize,
    value: Option<Constant>,
    kind: Kind,
}

/// When two stores to one element do harm.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Never. It is like `if parent[v] < 0 { parent[v] = u }`, where any item may win.
    Claims,
    /// If their values differ.
    Replaces,
    /// Always, since its value is computed from the element, or from another that may change.
    FeedsBack,
}

/// A read and a write of one element, with no barrier between them.
struct Update {
    item: Item,
    barriers: usize,
    store: Store,
}

impl Update {
    fn races(&self, other: &Self, is_shared: bool) -> bool {
        let is_unordered = match self.item.group == other.item.group {
            true => self.item != other.item && self.barriers == other.barriers,
            false => !is_shared,
        };
        let (ours, theirs) = (self.store, other.store);
        is_unordered
            && match ours.kind.min(theirs.kind) {
                Kind::Claims => false,
                Kind::Replaces => ours.value.zip(theirs.value).is_some_and(|(a, b)| a != b),
                Kind::FeedsBack => true,
            }
    }
}
