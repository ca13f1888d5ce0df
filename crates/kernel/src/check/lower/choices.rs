//! Expands the placeholders of views that are chosen as the kernel runs.
//!
//! A slot becomes a variable for each number that describes a view: which array it is of, its
//! lengths, its origin and its steps. An access through it becomes a branch over the arrays that it
//! can be of. A [`Summary`] of all assignments to each slot keeps this cheap. A number that they
//! agree on needs no variable, so two buffers that a loop swaps need only one between them.

use std::collections::{BTreeSet, HashMap};

use super::slots::{Placeholder, Slot, Snapshot};
use super::views::{Amount, Axis, Base, View};
use super::{Flow, Lowering};
use crate::Type;
use crate::ir::{ArrayId, Binary, Comparison, Operation, Statement, ValueId, VariableId, walk};

/// An array, or all of its elements along one axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Choice {
    array: ArrayId,
    is_flat: bool,
}

impl Choice {
    /// Tells it from the others at run time. A slot with no value has 0.
    fn code(self) -> u64 {
        1 + 2 * u64::from(self.array.0) + u64::from(self.is_flat)
    }
}

/// The numbers that describe a view of an array.
#[derive(Clone, PartialEq)]
struct Numbers<T> {
    code: T,
    lengths: Vec<T>,
    /// The origin, and then the steps of each axis. Arrays with fewer axes have zeros at the end.
    rows: Vec<Vec<T>>,
}

impl<T: Copy> Numbers<T> {
    fn map<U>(&self, mut change: impl FnMut(T) -> U) -> Numbers<U> {
        let code = change(self.code);
        let mut list = |list: &Vec<T>| list.iter().map(|&number| change(number)).collect();
        Numbers {
            code,
            lengths: list(&self.lengths),
            rows: self.rows.iter().map(list).collect(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = T> {
        let rest = self.lengths.iter().chain(self.rows.iter().flatten());
        std::iter::once(self.code).chain(rest.copied())
    }

    fn width(&self) -> usize {
        self.rows[0].len()
    }

    fn widen(&mut self, width: usize, zero: T) {
        self.rows.iter_mut().for_each(|row| row.resize(width, zero));
    }

    /// Restates indices of a view that `base` describes as indices of its array.
    fn within(mut self, base: &Self, zero: T, mut add: impl FnMut(&mut [T], T, &[T])) -> Self {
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
    fn of(view: &View) -> Self {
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
fn choice(view: &View) -> Option<Choice> {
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
struct Summary {
    choices: BTreeSet<Choice>,
    numbers: Numbers<Settled>,
    /// Whether each axis is the whole of one of the array's.
    whole: Vec<bool>,
    may_be_unset: bool,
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

#[derive(Clone, Copy)]
enum Storage {
    Settled(Amount),
    Variable(VariableId),
}

#[derive(Default)]
struct Expansion {
    /// Of the slots that are both read and assigned.
    summaries: HashMap<Slot, Summary>,
    storage: HashMap<Slot, Numbers<Storage>>,
    snapshots: HashMap<Snapshot, Numbers<Amount>>,
}

impl Expansion {
    /// `None` while nothing is known to reach the slot that `view` comes from.
    fn summary(&self, view: &View) -> Option<Summary> {
        let mut summary = Summary {
            choices: choice(view).into_iter().collect(),
            numbers: Numbers::of(view).map(settled),
            whole: view.axes.iter().map(|axis| axis.whole.is_some()).collect(),
            may_be_unset: false,
        };
        if let Base::Held(snapshot) = view.base {
            let base = self.summaries.get(&snapshot.slot)?;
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
    fn solve(&mut self, assignments: &[(Slot, &View)]) {
        let mut readers = HashMap::<Slot, Vec<_>>::new();
        for &(slot, view) in assignments {
            if let Base::Held(source) = view.base {
                readers.entry(source.slot).or_default().push((slot, view));
            }
        }
        let mut pending = Vec::from_iter(assignments.iter().rev().copied());
        while let Some((slot, view)) = pending.pop() {
            let Some(mut summary) = self.summary(view) else {
                continue;
            };
            if let Some(known) = self.summaries.get(&slot) {
                summary = summary.join(known);
                if summary == *known {
                    continue;
                }
            }
            self.summaries.insert(slot, summary);
            pending.extend(readers.get(&slot).into_iter().flatten());
        }
    }
}

impl Lowering {
    /// Replaces every placeholder of the finished body.
    pub fn expand_choices(&mut self) -> Flow<()> {
        if self.slots.placeholders.is_empty() {
            return Ok(());
        }
        let body = std::mem::take(&mut self.builder.program.body);
        let mut expansion = self.survey(&body)?;
        self.expand(body, &mut expansion)
    }

    fn survey(&mut self, body: &[Statement]) -> Flow<Expansion> {
        // A loop that was then unrolled has left placeholders that are not in the body.
        let (mut read, mut assigned) = (HashMap::new(), Vec::new());
        walk(body, &mut |statement| {
            if let Statement::Block(label, _) = statement {
                match self.slots.placeholders.get(label) {
                    Some((Placeholder::Read(snapshot, _), _)) => {
                        *read.entry(snapshot.slot).or_insert(false) |= snapshot.may_be_unset;
                    }
                    Some((Placeholder::Assign(slot, view), line)) => {
                        assigned.push((*slot, view, line));
                    }
                    _ => {}
                }
            }
        });
        let mut assignments = Vec::new();
        for (slot, view, line) in assigned {
            let can_hold = |view: &&View| {
                view.part.is_none()
                    && (matches!(view.base, Base::Held(_)) || choice(view).is_some())
            };
            match view.as_ref().filter(can_hold) {
                _ if !read.contains_key(&slot) => {}
                Some(view) => assignments.push((slot, view)),
                None => {
                    self.builder.line = line.clone();
                    return match view {
                        Some(view) if view.part.is_none() => self.error(
                            "a part of an array that has been reshaped cannot be chosen as the \
                             kernel runs: choose the part first, and reshape it afterwards",
                        ),
                        _ => self.refuse_choice(),
                    };
                }
            }
        }
        let mut expansion = Expansion::default();
        expansion.solve(&assignments);
        for (slot, summary) in &mut expansion.summaries {
            if read[slot] || summary.may_be_unset {
                summary.numbers.code = None;
            }
        }
        Ok(expansion)
    }

    fn expand(&mut self, block: Vec<Statement>, expansion: &mut Expansion) -> Flow<()> {
        for mut statement in block {
            if let Statement::Block(label, _) = &statement
                && let Some((placeholder, line)) = self.slots.placeholders.remove(label)
            {
                self.builder.line = line;
                self.write_out(placeholder, expansion)?;
                self.spend(1)?;
                continue;
            }
            for inner in statement.blocks_mut() {
                let statements = std::mem::take(inner);
                (*inner, _) = self.nested(|this| this.expand(statements, expansion))?;
            }
            self.builder.push(statement);
        }
        Ok(())
    }

    fn write_out(&mut self, placeholder: Placeholder, expansion: &mut Expansion) -> Flow<()> {
        match placeholder {
            Placeholder::Declare(slot) => {
                if let Some(summary) = expansion.summaries.get(&slot) {
                    let zero = self.constant(Type::U64, 0);
                    let mut variable = || Storage::Variable(self.builder.declare(zero));
                    let storage =
                        (summary.numbers).map(|n| n.map_or_else(&mut variable, Storage::Settled));
                    expansion.storage.insert(slot, storage);
                }
            }
            Placeholder::Assign(slot, view) => {
                if let Some((storage, view)) = expansion.storage.get(&slot).zip(view) {
                    self.store_numbers(storage, &view, expansion);
                }
            }
            Placeholder::Read(snapshot, lengths) => {
                let numbers = expansion.storage.get(&snapshot.slot).map(|storage| {
                    storage.map(|number| match number {
                        Storage::Settled(amount) => amount,
                        Storage::Variable(variable) => Amount::Value(self.builder.get(variable)),
                    })
                });
                for (axis, length) in lengths.into_iter().enumerate() {
                    let amount = numbers.as_ref().map_or(Amount::ZERO, |n| n.lengths[axis]);
                    let (value, zero) = (self.computed(amount), self.constant(Type::U64, 0));
                    // The IR has no copy, and the passes remove this.
                    let copy = Operation::Binary(Binary::Add, value, zero);
                    self.builder.push(Statement::Let(length, copy));
                }
                expansion.snapshots.extend(numbers.map(|n| (snapshot, n)));
            }
            Placeholder::Bound(view, axis, index) => {
                if (expansion.summary(&view)).is_some_and(|summary| !summary.whole[axis]) {
                    self.bound(&view, axis, index);
                }
            }
            Placeholder::Access(view, access, found) => {
                let write = |this: &mut Self, view| Ok(Vec::from_iter(this.access(&view, access)?));
                return self.dispatch(&view, found.as_slice(), expansion, write);
            }
            Placeholder::Placement(view, found) => {
                return self.dispatch(&view, &found, expansion, |this, view| this.placement(view));
            }
        }
        Ok(())
    }

    /// The numbers of `view` in terms of its array. It faults if no path gives it one.
    fn numbers(&mut self, view: &View, expansion: &Expansion) -> Option<Numbers<Amount>> {
        let numbers = Numbers::of(view);
        let Base::Held(snapshot) = &view.base else {
            return Some(numbers);
        };
        let Some(base) = expansion.snapshots.get(snapshot) else {
            let code = self.constant(Type::U64, 0);
            self.require_set(snapshot.slot, code);
            return None;
        };
        let add = |indices: &mut [_], count, steps: &[_]| self.advance(indices, count, steps);
        Some(numbers.within(base, Amount::ZERO, add))
    }

    fn require_set(&mut self, slot: Slot, code: ValueId) {
        let failure = format!("`{}` is used before it has a value", self.slots.name(slot));
        self.require_nonzero(code, &failure);
    }

    fn store_numbers(&mut self, storage: &Numbers<Storage>, view: &View, expansion: &Expansion) {
        let Some(mut numbers) = self.numbers(view, expansion) else {
            return;
        };
        numbers.widen(storage.width(), Amount::ZERO);
        for (storage, number) in storage.iter().zip(numbers.iter()) {
            if let Storage::Variable(variable) = storage {
                let value = self.computed(number);
                self.builder.set(variable, value);
            }
        }
    }

    /// Branches on the array that `view` is of, and puts what `write` gives for it in `results`.
    fn dispatch(
        &mut self,
        view: &View,
        results: &[VariableId],
        expansion: &Expansion,
        write: impl Fn(&mut Self, View) -> Flow<Vec<ValueId>>,
    ) -> Flow<()> {
        let (Base::Held(snapshot), Some(numbers)) = (&view.base, self.numbers(view, expansion))
        else {
            return Ok(());
        };
        let (summary, code) = (
            &expansion.summaries[&snapshot.slot],
            self.computed(numbers.code),
        );
        if snapshot.may_be_unset || summary.may_be_unset {
            self.require_set(snapshot.slot, code);
        }
        let choices = Vec::from_iter(summary.choices.iter().copied());
        self.among(&choices, code, &|this, choice| {
            let mut chosen = this.whole(choice.array);
            if choice.is_flat {
                chosen = this.flattened(chosen);
            }
            let width = chosen.origin.len();
            let axes = numbers.lengths.iter().zip(&numbers.rows[1..]);
            chosen.axes = axes
                .map(|(&n, steps)| Axis::new(n, steps[..width].into()))
                .collect();
            (chosen.origin, chosen.part) = (numbers.rows[0][..width].into(), view.part);
            for (&variable, value) in results.iter().zip(write(this, chosen)?) {
                this.builder.set(variable, value);
            }
            Ok(())
        })
    }

    /// A search by halves among `choices`, which are in the order of their codes.
    fn among(
        &mut self,
        choices: &[Choice],
        code: ValueId,
        write: &dyn Fn(&mut Self, Choice) -> Flow<()>,
    ) -> Flow<()> {
        let (lower, upper) = choices.split_at(choices.len() / 2);
        if lower.is_empty() {
            return write(self, upper[0]);
        }
        let middle = self.constant(Type::U64, upper[0].code());
        let condition = self.compare(Comparison::Less, code, middle);
        let (then, _) = self.nested(|this| this.among(lower, code, write))?;
        let (otherwise, _) = self.nested(|this| this.among(upper, code, write))?;
        self.builder.push(Statement::If {
            condition,
            then,
            otherwise,
        });
        Ok(())
    }
}
