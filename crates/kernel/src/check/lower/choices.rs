//! Expands the placeholders of views that are chosen as the kernel runs.
//!
//! A slot becomes a variable for each number that describes a view: which array it is of, its
//! lengths, its origin and its steps. An access through it becomes a branch over the arrays that it
//! can be of. A summary of all assignments to each slot keeps this cheap. A number that they
//! agree on needs no variable, so two buffers that a loop swaps need only one between them.

use std::collections::HashMap;

use super::slots::{Placeholder, Slot, Snapshot};
use super::summaries::{Choice, Numbers, Summaries, choice};
use super::views::{Amount, Axis, Base, View};
use super::{Flow, Lowering};
use crate::Type;
use crate::ir::{Binary, Comparison, Operation, Statement, ValueId, VariableId, walk};

#[derive(Clone, Copy)]
enum Storage {
    Settled(Amount),
    Variable(VariableId),
}

#[derive(Default)]
struct Expansion {
    summaries: Summaries,
    storage: HashMap<Slot, Numbers<Storage>>,
    snapshots: HashMap<Snapshot, Numbers<Amount>>,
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
            let can_hold =
                |view: &&View| matches!(view.base, Base::Held(_)) || choice(view).is_some();
            match view.as_ref().filter(can_hold) {
                _ if !read.contains_key(&slot) => {}
                Some(view) => assignments.push((slot, view)),
                None => {
                    self.builder.line = line.clone();
                    return match view {
                        Some(_) => self.error(
                            "a part of an array that has been reshaped cannot be chosen as the \
                             kernel runs: choose the part first, and reshape it afterwards",
                        ),
                        _ => self.refuse_choice(),
                    };
                }
            }
        }
        let mut expansion = Expansion::default();
        expansion.summaries.solve(&assignments);
        for (slot, summary) in &mut expansion.summaries.0 {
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
                if let Some(summary) = expansion.summaries.0.get(&slot) {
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
                if (expansion.summaries.of(&view)).is_some_and(|summary| !summary.whole[axis]) {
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
            &expansion.summaries.0[&snapshot.slot],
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
        self.slots.has_branched = true;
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
