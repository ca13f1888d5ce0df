//! Variables that hold references.
//!
//! Such a variable is a [`Slot`]. Where one assignment is sure to be its latest, reading it gives
//! what was assigned, and costs nothing. Elsewhere, reading it takes a [`Snapshot`]: an array in its
//! own right, of which only the number of axes is known. What it can be is settled only when the
//! whole kernel has been seen, so until then each use is a [`Placeholder`], which `choices` expands.

use std::collections::HashMap;

use super::views::{Access, Amount, Base, View};
use super::{Flow, Item, Lowering};
use crate::ir::{Label, Statement, ValueId, VariableId};
use crate::syntax::{Callee, Expr, Kind, Type};
use crate::{Line, Type as Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub usize);

/// One reading of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Snapshot {
    pub slot: Slot,
    number: usize,
    /// Whether some path here gives the slot no value.
    pub may_be_unset: bool,
}

/// Statements that cannot be written yet.
pub enum Placeholder {
    Declare(Slot),
    /// With no view, what is assigned cannot be chosen.
    Assign(Slot, Option<View>),
    /// Defines the length of each axis.
    Read(Snapshot, Vec<ValueId>),
    /// Checks an index along an axis, unless the arrays' own checks do that.
    Bound(View, usize, Amount),
    /// Puts what it finds in the variable.
    Access(View, Access, Option<VariableId>),
    /// Puts the view's [`placement`](Lowering::placement) in the variables.
    Placement(View, Vec<VariableId>),
}

/// What is known of a slot at the point being lowered.
#[derive(Clone)]
enum State {
    MaybeUnset,
    Set,
    RefersTo(Item),
}

struct Entry {
    name: String,
    /// Of what it refers to.
    ty: Type,
    state: State,
    has_held_local: bool,
}

#[derive(Default)]
pub struct Slots {
    entries: Vec<Entry>,
    /// The assignments in the blocks that are open, and whether each slot had a value before.
    trail: Vec<(Slot, bool)>,
    snapshots: usize,
    /// Whether any access has become a branch between arrays.
    pub has_branched: bool,
    /// By the label of the empty block that stands for each.
    pub placeholders: HashMap<Label, (Placeholder, Line)>,
}

impl Slots {
    pub fn name(&self, slot: Slot) -> &str {
        &self.entries[slot.0].name
    }

    pub fn has_held_local(&self, snapshot: Snapshot) -> bool {
        self.entries[snapshot.slot.0].has_held_local
    }

    fn enter(&mut self, slot: Slot, state: State) {
        let before = std::mem::replace(&mut self.entries[slot.0].state, state);
        (self.trail).push((slot, !matches!(before, State::MaybeUnset)));
    }

    /// Where a block starts, for [`leave`](Self::leave).
    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// The slots that have got their first value since `mark`.
    pub fn started_since(&self, mark: usize) -> Vec<Slot> {
        let first = self.trail[mark..].iter().filter(|(_, was_set)| !was_set);
        first.map(|&(slot, _)| slot).collect()
    }

    /// Forgets what a block has assigned, since control may pass it by or leave it early.
    pub fn leave(&mut self, mark: usize) {
        for (slot, was_set) in self.trail.drain(mark..).rev() {
            self.entries[slot.0].state = match was_set {
                true => State::Set,
                false => State::MaybeUnset,
            };
        }
    }

    /// Notes that every path here has given `slot` a value.
    pub fn note_set(&mut self, slot: Slot) {
        self.enter(slot, State::Set);
    }

    /// Notes that these slots are never read before they are assigned.
    pub fn promise(&mut self, item: &Item) {
        item.visit_slots(&mut |slot| self.entries[slot.0].state = State::Set);
    }

    fn forget(&mut self, item: &Item) {
        item.visit_slots(&mut |slot| {
            if let state @ State::RefersTo(_) = &mut self.entries[slot.0].state {
                *state = State::Set;
            }
        });
    }
}

/// Whether a reference to `target`, of type `ty`, can be kept in variables.
pub fn can_be_chosen(target: &Item, ty: &Type) -> bool {
    match target {
        Item::View(view) => view.part.is_none(),
        _ => target.is_value() && ty.is_array() && ty.axes().0.element().is_some(),
    }
}

impl Lowering {
    pub fn defer(&mut self, placeholder: Placeholder) {
        let (label, line) = (self.builder.new_label(), self.builder.line.clone());
        self.slots.placeholders.insert(label, (placeholder, line));
        self.builder.push(Statement::Block(label, Vec::new()));
    }

    /// Starts a variable that refers to values of type `ty`.
    pub fn new_slot(&mut self, name: &str, ty: &Type) -> Slot {
        let slot = Slot(self.slots.entries.len());
        self.slots.entries.push(Entry {
            name: name.to_owned(),
            ty: ty.clone(),
            state: State::MaybeUnset,
            has_held_local: false,
        });
        self.defer(Placeholder::Declare(slot));
        slot
    }

    /// Makes `slot` refer to `target`.
    pub fn assign_slot(&mut self, slot: Slot, target: Item) -> Flow<()> {
        let Entry { name, ty, .. } = &self.slots.entries[slot.0];
        let (name, ty) = (name.clone(), ty.clone());
        self.name_shared(&target, &name);
        let view = can_be_chosen(&target, &ty).then(|| self.view(target.clone(), &ty));
        let view = view.transpose()?;
        let is_local = view.as_ref().is_some_and(|view| self.is_local(view));
        self.slots.entries[slot.0].has_held_local |= is_local;
        self.defer(Placeholder::Assign(slot, view));
        self.slots.enter(slot, State::RefersTo(target));
        Ok(())
    }

    /// What `item` refers to, or else itself.
    pub fn referent(&mut self, item: Item) -> Flow {
        match item {
            Item::Reference(target) => Ok(*target),
            Item::Slot(slot) => match &self.slots.entries[slot.0].state {
                State::RefersTo(target) => Ok(target.clone()),
                state => self.snapshot(slot, matches!(state, State::MaybeUnset)),
            },
            other => Ok(other),
        }
    }

    fn snapshot(&mut self, slot: Slot, may_be_unset: bool) -> Flow {
        let (element, stated) = self.slots.entries[slot.0].ty.axes();
        let Some(element) = element.element() else {
            return self.refuse_choice();
        };
        self.slots.snapshots += 1;
        let snapshot = Snapshot {
            slot,
            number: self.slots.snapshots,
            may_be_unset,
        };
        let lengths = Vec::from_iter(stated.iter().map(|_| self.builder.new_value(Scalar::U64)));
        let amounts = Vec::from_iter(lengths.iter().copied().map(Amount::Value));
        let mut view = self.all_of(Base::Held(snapshot), element, &amounts);
        for (axis, stated) in view.axes.iter_mut().zip(stated) {
            axis.stated = stated;
        }
        self.defer(Placeholder::Read(snapshot, lengths));
        Ok(Item::View(view))
    }

    pub fn refuse_choice<T>(&self) -> Flow<T> {
        self.error(
            "only a reference to an array of numbers, to a view or to an element can be chosen or \
             changed as the kernel runs: choose an index or a value instead",
        )
    }

    /// Before a loop, forgets what the slots hold that its iterations may assign.
    pub fn forget_assigned(&mut self, the_loop: &Expr) {
        if self.slots.entries.is_empty() {
            return;
        }
        let (mut pending, mut assigned) = (vec![the_loop], Vec::new());
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                Kind::Assign(None, target, _) => assigned.push(&**target),
                Kind::Call {
                    callee: Callee::Builtin("swap"),
                    arguments,
                    ..
                } => assigned.extend(arguments),
                // A slot inside something else can be assigned through a reference, by any callee.
                Kind::Local(local) => match &self.frame.locals[local.0].1 {
                    Some(Item::Slot(slot)) => {
                        if let State::RefersTo(target) = self.slots.entries[slot.0].state.clone() {
                            self.slots.forget(&target);
                        }
                    }
                    Some(item) => self.slots.forget(item),
                    None => {}
                },
                _ => {}
            }
            expr.kind.inner(&mut pending);
        }
        while let Some(target) = assigned.pop() {
            match &target.kind {
                Kind::Tuple(parts) | Kind::Array(parts) => assigned.extend(parts),
                Kind::MutableReference(place) => assigned.push(place),
                Kind::Local(local) => {
                    (self.frame.locals[local.0].1.iter()).for_each(|item| self.slots.forget(item));
                }
                _ => {}
            }
        }
    }
}
