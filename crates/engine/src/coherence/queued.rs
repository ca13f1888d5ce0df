//! What becomes of the cells that a queued task has promised, once the host knows how it ended.

use smallvec::SmallVec;

use super::ledger::{Cell, Holder, Ledger, Promise};
use super::{Memories, Use};
use crate::data::Mode;

/// A queued task's replicas: one for each use, and then its temporaries.
#[must_use = "the replicas stay pinned until the task is ended"]
pub(crate) struct Pins(SmallVec<[usize; 4]>);

impl Pins {
    fn written<'a>(&'a self, uses: &'a [Use]) -> impl Iterator<Item = (&'a Use, usize)> {
        let all = uses.iter().zip(self.0.iter().copied());
        all.filter(|(used, _)| used.mode != Mode::Read)
    }

    fn release(self, ledger: &mut Ledger, uses: &[Use]) {
        for (used, _) in self.written(uses) {
            let root = &mut ledger.roots[used.root()];
            root.promises -= 1;
            root.cells.each(&used.bounds, |cell, _| {
                cell.promise.take_if(|promise| {
                    promise.writers -= 1;
                    promise.writers == 0
                });
            });
        }
        (self.0.into_iter()).for_each(|id| ledger.unpin(Holder::Replica(id)));
    }
}

impl Memories {
    pub(super) fn promise(&self, uses: &[Use], replicas: SmallVec<[usize; 4]>) -> Pins {
        let (pins, mut ledger) = (Pins(replicas), self.lock());
        for (used, replica) in pins.written(uses) {
            let root = &mut ledger.roots[used.root()];
            root.promises += 1;
            root.cells.each(&used.bounds, |cell, _| {
                let writers = 1 + cell.promise.map_or(0, |promise| promise.writers);
                cell.promise = Some(Promise { replica, writers });
            });
        }
        pins
    }

    /// For a task that has run: what it wrote is now the only valid copy. The others have lasted until
    /// now, so that a task whose device fails can run again.
    pub(crate) fn commit(&self, uses: &[Use], pins: Pins) {
        let mut ledger = self.lock();
        for (used, replica) in pins.written(uses) {
            ledger = self.settle(ledger, used.root(), &used.bounds);
            ledger.make_sole(used.root(), &used.bounds, Holder::Replica(replica));
        }
        pins.release(&mut ledger, uses);
        self.notify(&ledger);
    }

    /// For a task that a guard has stopped before it wrote anything.
    pub(crate) fn withdraw(&self, uses: &[Use], pins: Pins) {
        let mut ledger = self.lock();
        pins.release(&mut ledger, uses);
        self.notify(&ledger);
    }

    /// Discards what all the tasks that are queued on a device may have half written. Says of each
    /// whether it can run again, in their order. One cannot if it needs a value that only the
    /// device had, and that one of them may have changed.
    pub(crate) fn roll_back(&self, tasks: Vec<(&[Use], Pins)>) -> Vec<bool> {
        let mut ledger = self.lock();
        for (used, replica) in tasks.iter().flat_map(|(uses, pins)| pins.written(uses)) {
            ledger = self.settle(ledger, used.root(), &used.bounds);
            ledger.invalidate(used.root(), &used.bounds, |id, _| id == replica);
        }
        let is_lost = |cell: &Cell| {
            (cell.promise).is_some_and(|to| cell.holders.contains(&Holder::Replica(to.replica)))
        };
        let roll_back = |(uses, pins): (&[Use], Pins)| {
            let mut needed = uses.iter().filter(|used| used.mode != Mode::Write);
            let has_lost = needed.any(|u| ledger.roots[u.root()].cells.any(&u.bounds, is_lost));
            // It will write these anew, or else poison them.
            for (used, _) in pins.written(uses) {
                (ledger.roots[used.root()].cells).each(&used.bounds, |cell, _| cell.promise = None);
            }
            pins.release(&mut ledger, uses);
            !has_lost
        };
        let can_run = tasks.into_iter().map(roll_back).collect();
        self.notify(&ledger);
        can_run
    }
}
