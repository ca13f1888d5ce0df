//! Finds what all the views that a slot can hold have in common.
//!
//! This takes no account of the order of the assignments. It starts from nothing, and each one adds
//! arrays and unsettles numbers, until no summary changes.

use std::collections::{BTreeSet, HashMap};

use super::slots::Slot;
use super::views::{Amount, Base, View};
use crate::ir::ArrayId;

/// An array, or all of its elements along one axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub array: ArrayId,
    pub is_flat: bool,
}

impl Choice {
    /// Tells it from the others at run time. A slot with no value has 0.
    pub fn code(self) -> u64 {
        1 + 2 * u64::from(self.array.0) + u64::from(self.is_flat)
    }
}

/// The numbers that describe a view of an array.
#[derive(Clone, PartialEq)]
pub struct Numbers<T> {
    pub code: T,
    pub lengths: Vec<T>,
    /// The origin, and then the steps of each axis. Arrays with fewer axes have zeros at the end.
    pub rows: Vec<Vec<T>>,
}

impl<T: Copy> Numbers<T> {
    pub fn map<U>(&self, mut change: impl FnMut(T) -> U) -> Numbers<U> {
        let code = change(self.code);
        let mut list = |list: &Vec<T>| list.iter().map(|&number| change(number)).collect();
        Numbers {
            code,
            lengths: list(&self.lengths),
            rows: self.rows.iter().map(list).collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        let rest = self.lengths.iter().chain(self.rows.iter().flatten());
        std::iter::once(self.code).chain(rest.copied())
    }

    pub fn width(&self) -> usize {
        self.rows[0].len()
    }

    pub fn widen(&mut self, width: usize, zero: T) {
        self.rows.iter_mut().for_each(|row| row.resize(width, zero));
    }

    /// Restates indices of a view that `base` describes as indices of its array.
    pub fn within(mut self, base: &Self, zero: T, mut add: impl FnMut(&mut [T], T, &[T])) -> Self {
        for (number, row) in self.rows.iter_mut().enumerate() {
            let mut indices = match number {
                0 => base.rows[0].clone(),
                _ => vec![zero; base.width()],
            };
            (row.iter().zip(&base.rows[1..])).for_each(|(&n, steps)| add(&mut indices, n, steps));
            *row = indices;
        }
        self.code = base.code;
        self
    }
}

impl Numbers<Amount> {
    /// In terms of the view's own base.
    pub fn of(view: &View) -> Self {
        let steps = view.axes.iter().map(|axis| axis.steps.clone());
        Self {
            code: Amount::Constant(choice(view).map_or(0, Choice::code)),
            lengths: view.axes.iter().map(|axis| axis.length).collect(),
            rows: std::iter::once(view.origin.clone()).chain(steps).collect(),
        }
    }
}

/// A number that is the same wherever the kernel computes it.
type Settled = Option<Amount>;

fn settled(amount: Amount) -> Settled {
    (!matches!(amount, Amount::Value(_))).then_some(amount)
}

/// [`Lowering::advance`], as far as it gives settled numbers.
fn advance(indices: &mut [Settled], count: Settled, steps: &[Settled]) {
    let constant = |number: Settled| number.and_then(Amount::constant);
    for (index, &step) in indices.iter_mut().zip(steps) {
        if constant(count) != Some(0) && constant(step) != Some(0) {
            let known = constant(*index).zip(constant(count)).zip(constant(step));
            *index = known.map(|((i, n), s)| Amount::Constant(i.wrapping_add(n.wrapping_mul(s))));
        }
    }
}

/// The base of a view, if a slot can hold that and it is not in a slot itself.
pub fn choice(view: &View) -> Option<Choice> {
    let (array, is_flat) = match &view.base {
        Base::Array(array) => (*array, false),
        Base::Flat(inner) => match inner.base {
            Base::Array(array) if inner.is_whole() => (array, true),
            _ => return None,
        },
        Base::Held(_) => return None,
    };
    Some(Choice { array, is_flat })
}

/// What holds of every view that a slot is given.
#[derive(Clone, PartialEq)]
pub struct Summary {
    pub choices: BTreeSet<Choice>,
    pub numbers: Numbers<Settled>,
    /// Whether each axis is the whole of one of the array's.
    pub whole: Vec<bool>,
    pub may_be_unset: bool,
}

impl Summary {
    fn join(mut self, other: &Self) -> Self {
        let (mut numbers, zero) = (other.numbers.clone(), Some(Amount::ZERO));
        let width = self.numbers.width().max(numbers.width());
        numbers.widen(width, zero);
        self.numbers.widen(width, zero);
        let mut others = numbers.iter();
        self.numbers =
            (self.numbers).map(|own| others.next().flatten().filter(|&n| own == Some(n)));
        self.choices.extend(&other.choices);
        (self.whole.iter_mut().zip(&other.whole)).for_each(|(own, other)| *own &= other);
        self.may_be_unset |= other.may_be_unset;
        self
    }
}

/// Of the slots that are both read and assigned.
#[derive(Default)]
pub struct Summaries(pub HashMap<Slot, Summary>);

impl Summaries {
    /// `None` while nothing is known to reach the slot that `view` comes from.
    pub fn of(&self, view: &View) -> Option<Summary> {
        let mut summary = Summary {
            choices: choice(view).into_iter().collect(),
            numbers: Numbers::of(view).map(settled),
            whole: view.axes.iter().map(|axis| axis.whole.is_some()).collect(),
            may_be_unset: false,
        };
        if let Base::Held(snapshot) = view.base {
            let base = self.0.get(&snapshot.slot)?;
            summary.choices = base.choices.clone();
            summary.numbers = (summary.numbers).within(&base.numbers, Some(Amount::ZERO), advance);
            summary.may_be_unset = snapshot.may_be_unset || base.may_be_unset;
            for (k, axis) in view.axes.iter().enumerate() {
                if let Some(from) = axis.whole {
                    summary.whole[k] = base.whole[from];
                    summary.numbers.lengths[k] = base.numbers.lengths[from];
                }
            }
        }
        Some(summary)
    }

    /// Joins the assignments until no summary changes. Each can change only a few times.
    pub fn solve(&mut self, assignments: &[(Slot, &View)]) {
        let mut readers = HashMap::<Slot, Vec<_>>::new();
        for &(slot, view) in assignments {
            if let Base::Held(source) = view.base {
                readers.entry(source.slot).or_default().push((slot, view));
            }
        }
        let mut pending = Vec::from_iter(assignments.iter().rev().copied());
        while let Some((slot, view)) = pending.pop() {
            let Some(mut summary) = self.of(view) else {
                continue;
            };
            if let Some(known) = self.0.get(&slot) {
                summary = summary.join(known);
                if summary == *known {
                    continue;
                }
            }
            self.0.insert(slot, summary);
            pending.extend(readers.get(&slot).into_iter().flatten());
        }
    }
}
