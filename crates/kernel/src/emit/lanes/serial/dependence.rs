//! Whether one turn of a loop can touch an element that another turn stores.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::super::outline::Outline;
use crate::ir::{Binary, Kernel, Label, Operation, Place, Statement, ValueId, walk};

/// Each store is compared with every access to its array.
const MOST_PAIRS: usize = 4096;
/// Each is worked out for every run of lanes.
const MOST_DISTANCES: usize = 8;

/// A sum of multiples of 64-bit integers, which wraps. They are the loop's counter and values from
/// before the loop, and `None` stands for 1.
pub(super) type Sum = BTreeMap<Option<ValueId>, u64>;

/// What limits the turns that run side by side.
#[derive(Clone, PartialEq)]
pub(super) struct Distance {
    /// Two accesses meet only in turns that are this far apart, in one direction or the other.
    pub turns: Sum,
    /// If so, one of them is to a fixed element, which the other reaches after this many turns.
    pub is_to_fixed: bool,
    /// They never meet if one of these is not zero.
    pub unless: Vec<Sum>,
}

/// `None` if turns may meet in a way that is not worth telling as the loop runs.
pub(super) fn distances(
    kernel: &Kernel,
    outline: &Outline,
    (label, body): (Label, &[Statement]),
    now: ValueId,
    inside: &HashSet<ValueId>,
) -> Option<Vec<Distance>> {
    let (mut stores, mut accesses) = (Vec::new(), Vec::new());
    let mut sums = Sums {
        outline,
        inside,
        known: HashMap::from([(now, one(Some(now), 1))]),
    };
    walk(body, &mut |statement| {
        if let &Statement::Let(value, operation) = statement
            && kernel.values[value.index()].is_integer()
            && kernel.values[value.index()].size() == 8
            && let Some(sum) = sums.compute(kernel, operation)
        {
            sums.known.insert(value, sum);
        }
        accesses.extend(statement.place());
        if let Statement::Store(place, _) = statement
            && !kernel
                .lifted
                .as_ref()
                .is_some_and(|it| it.is_independent(label, place.array))
        {
            stores.push(place);
        }
    });
    if stores.len() * accesses.len() > MOST_PAIRS {
        return None;
    }
    // Lanes store in order, so a store that each turn makes at most once cannot undo a later turn's.
    let mut repeated = Vec::new();
    walk(body, &mut |statement| {
        if let Statement::Loop(_, inner) = statement {
            walk(inner, &mut |statement| repeated.extend(statement.place()));
        }
    });
    let is_once = |store: &Place| {
        kernel.lifted.is_some() && !repeated.iter().any(|it| std::ptr::eq(*it, store))
    };
    let mut distances = Vec::new();
    for store in stores {
        for other in accesses
            .iter()
            .filter(|other| (other.array, other.part) == (store.array, store.part))
            .filter(|other| !(std::ptr::eq(**other, store) && is_once(store)))
        {
            let distance = sums.distance([store, other], now)?;
            distances.extend(distance.filter(|distance| !distances.contains(distance)));
        }
    }
    (distances.len() <= MOST_DISTANCES).then_some(distances)
}

fn one(term: Option<ValueId>, factor: u64) -> Sum {
    add(Sum::new(), &Sum::from([(term, 1)]), factor)
}

fn add(mut sum: Sum, other: &Sum, factor: u64) -> Sum {
    for (&term, own) in other {
        let total = sum.entry(term).or_default();
        *total = total.wrapping_add(own.wrapping_mul(factor));
    }
    sum.retain(|_, factor| *factor != 0);
    sum
}

struct Sums<'a> {
    outline: &'a Outline<'a>,
    inside: &'a HashSet<ValueId>,
    known: HashMap<ValueId, Sum>,
}

impl Sums<'_> {
    fn of(&self, value: ValueId) -> Option<Sum> {
        match self.outline.constant(value) {
            Some(bits) => Some(one(None, bits)),
            None if self.inside.contains(&value) => self.known.get(&value).cloned(),
            None => Some(one(Some(value), 1)),
        }
    }

    fn compute(&self, kernel: &Kernel, operation: Operation) -> Option<Sum> {
        let scaled = |a, b| Some(add(Sum::new(), &self.of(a)?, self.outline.constant(b)?));
        match operation {
            Operation::Cast(a)
                if kernel.values[a.index()].size() == 8 && !kernel.values[a.index()].is_float() =>
            {
                self.of(a)
            }
            Operation::Binary(Binary::Add, a, b) => Some(add(self.of(a)?, &self.of(b)?, 1)),
            Operation::Binary(Binary::Subtract, a, b) => {
                Some(add(self.of(a)?, &self.of(b)?, u64::MAX))
            }
            Operation::Binary(Binary::Multiply, a, b) => scaled(a, b).or_else(|| scaled(b, a)),
            _ => None,
        }
    }

    /// The inner `None` if the two never meet in different turns.
    fn distance(&self, [store, other]: [&Place; 2], now: ValueId) -> Option<Option<Distance>> {
        let (mut unless, mut found) = (Vec::new(), None);
        for (&a, &b) in store.indices.iter().zip(&other.indices) {
            let Some((a, b)) = self.of(a).zip(self.of(b)) else {
                continue;
            };
            let steps =
                [&a, &b].map(|sum| sum.get(&Some(now)).map_or(0, |step| step.cast_signed()));
            let gap = add(b, &a, u64::MAX);
            let constant = gap
                .keys()
                .all(Option::is_none)
                .then(|| gap.get(&None).map_or(0, |n| n.cast_signed()));
            match (steps, constant) {
                ([0, 0], Some(0)) => {}
                ([0, 0], Some(_)) => return Some(None),
                ([0, 0], None) => unless.push(gap),
                // So small a step does not wrap round within a run.
                ([step, _], Some(gap))
                    if step.unsigned_abs() < 1 << 32
                        && (gap == 0 || gap.wrapping_rem(step) != 0)
                        && gap.unsigned_abs() < 1 << 32 =>
                {
                    return Some(None);
                }
                ([1, 1] | [1, 0], _) => found = Some((gap, steps[1] == 0, constant.is_some())),
                _ => {}
            }
        }
        let (turns, is_to_fixed, is_constant) = found?;
        // A fixed gap with nothing else to part them is a recurrence.
        (!is_constant || !unless.is_empty()).then_some(Some(Distance {
            turns,
            is_to_fixed,
            unless,
        }))
    }
}
