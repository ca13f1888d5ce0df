//! A task's hold on its arrays on a device.
//!
//! Ownership: a temporary belongs to its lease alone, and the lease checks its size.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;

use super::copy::retry;
use super::ledger::Holder;
use super::{CopyReporter, Memories, Use};
use crate::data::{Handle, Mode};
use crate::device::{Allocation, Device, Rows};
use crate::failure::Failure;

/// The device memory of a running task.
pub struct Lease<'a> {
    memories: &'a Memories,
    memory: usize,
    uses: &'a [Use],
    reporter: CopyReporter<'a>,
    /// A replica for each use, and then the temporaries.
    held: SmallVec<[Option<Pinned>; 4]>,
}

#[derive(Clone)]
struct Pinned {
    replica: usize,
    allocation: Arc<Allocation>,
}

impl<'a> Lease<'a> {
    pub(super) fn new(
        memories: &'a Memories,
        memory: usize,
        uses: &'a [Use],
        reporter: CopyReporter<'a>,
    ) -> Self {
        Self {
            memories,
            memory,
            uses,
            reporter,
            held: SmallVec::new(),
        }
    }

    /// Takes over a pin.
    pub(super) fn hold(&mut self, index: usize, replica: usize, allocation: Arc<Allocation>) {
        self.held.resize(self.held.len().max(index + 1), None);
        self.held[index] = Some(Pinned {
            replica,
            allocation,
        });
    }

    pub(super) fn holds(&self, index: usize) -> bool {
        matches!(self.held.get(index), Some(Some(_)))
    }

    pub(super) fn pins(&self) -> usize {
        self.held.iter().flatten().count()
    }

    /// The device that the task runs on.
    pub fn device(&self) -> &dyn Device {
        &**self.memories.device(self.memory)
    }

    /// The elements of an array that the task has declared, as [`packed_strides`] lays them out.
    ///
    /// [`packed_strides`]: crate::packed_strides
    pub fn array(&self, handle: Handle) -> Option<&Allocation> {
        let index = self.uses.iter().position(|used| used.handle == handle)?;
        Some(&*self.held[index].as_ref()?.allocation)
    }

    /// The temporary with this index among those that the task asked for.
    pub fn temporary(&self, index: usize) -> &Allocation {
        let held = self.held[self.uses.len() + index].as_ref();
        let pinned = held.expect("a lease is whole before anyone sees it");
        &*pinned.allocation
    }

    /// Sets a temporary.
    ///
    /// # Safety
    /// `bytes` can be read at `from`, and the temporary has as many.
    pub unsafe fn fill(&self, index: usize, from: *const u8, bytes: usize) -> Result<(), Failure> {
        let (to, rows) = (self.temporary(index), Rows::contiguous(bytes));
        match bytes {
            0 => Ok(()),
            // SAFETY: the caller promises the same.
            _ => retry(|| unsafe { self.device().upload(from, to, rows) }),
        }
    }

    /// Copies a temporary to the host.
    ///
    /// # Safety
    /// `bytes` can be written at `to`, and the temporary has as many.
    pub unsafe fn collect(&self, index: usize, to: *mut u8, bytes: usize) -> Result<(), Failure> {
        let (from, rows) = (self.temporary(index), Rows::contiguous(bytes));
        match bytes {
            0 => Ok(()),
            // SAFETY: the caller promises the same.
            _ => retry(|| unsafe { self.device().download(from, to, rows) }),
        }
    }

    fn replicas(&self) -> impl Iterator<Item = (&Use, usize)> {
        (self.uses.iter()).zip(self.held.iter().flatten().map(|pinned| pinned.replica))
    }

    fn written(&self) -> impl Iterator<Item = (&Use, usize)> {
        self.replicas().filter(|(used, _)| used.mode != Mode::Read)
    }

    /// Brings in what the task reads.
    pub(crate) fn fetch(&self, called_off: Option<&AtomicBool>) -> Result<(), Failure> {
        let mut needed = (self.replicas()).filter(|(used, _)| used.is_fetched_to_device());
        needed.try_for_each(|(used, replica)| {
            let to = Holder::Replica(replica);
            used.array
                .fetch(&used.bounds, to, called_off, self.reporter)
        })
    }

    /// Waits until no copy reads what the task is about to change.
    pub(crate) fn settle(&self) {
        for (used, _) in self.written() {
            drop(self.memories.settled(used.root(), &used.bounds));
        }
    }

    /// Makes what the task wrote the only valid copy. The others last until now, so that a task
    /// whose device fails can run again.
    pub(crate) fn commit(self) {
        for (used, replica) in self.written() {
            let mut ledger = self.memories.settled(used.root(), &used.bounds);
            ledger.make_sole(used.root(), &used.bounds, Holder::Replica(replica));
        }
    }

    /// Discards what the task may have half written. False if that held a value which the task
    /// needs and nobody else has.
    pub(crate) fn roll_back(self) -> bool {
        let mut intact = true;
        for (used, replica) in self.written() {
            let mut ledger = self.memories.settled(used.root(), &used.bounds);
            ledger.invalidate(used.root(), &used.bounds, |id, _| id == replica);
            intact &= used.mode == Mode::Write || !ledger.is_last_holder(replica);
        }
        intact
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut ledger = self.memories.lock();
        for pinned in self.held.drain(..).flatten() {
            drop(pinned.allocation);
            ledger.unpin(Holder::Replica(pinned.replica));
        }
        self.memories.notify(&ledger);
    }
}
