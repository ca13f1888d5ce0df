//! A task's hold on its arrays on a device, while it is being queued.
//!
//! Ownership: a temporary belongs to its task and to those that share it, and the caller knows its size.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anabranch_base::Counter;
use smallvec::SmallVec;

use super::copy::{Strides, retry};
use super::ledger::{Holder, Ledger};
use super::{CopyReporter, Memories, Pins, Use};
use crate::data::{Handle, Mode};
use crate::device::{Allocation, Device, Rows};
use crate::failure::Failure;

/// The device memory of a task that is about to be queued.
pub struct Lease<'a> {
    memories: &'a Memories,
    memory: usize,
    uses: &'a [Use],
    reporter: CopyReporter<'a>,
    /// A replica for each use, and then the temporaries.
    held: SmallVec<[Option<Pinned>; 4]>,
    /// The replica of another task's temporary.
    shared: OnceCell<usize>,
    /// Whether a cell that it reads is missing, or a copy involves one that it writes.
    is_unsettled: bool,
}

#[derive(Clone)]
struct Pinned {
    replica: usize,
    allocation: Arc<Allocation>,
    offset: usize,
    strides: Strides,
}

/// Where the elements of an array are on a device.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// It may hold more than the array.
    pub allocation: &'a Allocation,
    /// From its start to the first element, in bytes.
    pub offset: usize,
    /// In elements.
    pub strides: &'a [isize],
}

/// A task's temporary, for use after the task is queued. It counts against the device's limit until
/// that task, and any that [shares](Lease::share) it, has ended.
#[derive(Clone)]
pub struct Temporary {
    replica: usize,
    allocation: Arc<Allocation>,
    device: Arc<dyn Device>,
}

impl Temporary {
    /// Its memory.
    pub fn allocation(&self) -> &Allocation {
        &*self.allocation
    }

    /// Copies its first `bytes` to the host, once the tasks that write it have ended.
    ///
    /// # Safety
    /// `bytes` can be written at `to`, and it has as many.
    pub unsafe fn download(&self, to: *mut u8, bytes: usize) -> Result<(), Failure> {
        Counter::BytesFromDevice.add(bytes);
        // SAFETY: the caller promises the same.
        unsafe { collect(&*self.device, self.allocation(), to, bytes) }
    }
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
            shared: OnceCell::new(),
            is_unsettled: false,
        }
    }

    /// Pins replica `id` for the use or the temporary at `index`.
    pub(super) fn hold(&mut self, ledger: &mut Ledger, index: usize, id: usize) {
        ledger.pin(Holder::Replica(id));
        ledger.touch(id);
        let replica = &ledger.replicas[id];
        let mut pinned = Pinned {
            replica: id,
            allocation: replica.allocation.clone(),
            offset: 0,
            strides: Strides::new(),
        };
        if let Some((used, of)) = self.uses.get(index).zip(replica.of.as_ref()) {
            let axes = used.bounds.iter().zip(&of.bounds).zip(&of.strides);
            let steps =
                axes.map(|((part, all), stride)| (part.start - all.start) as isize * stride);
            let bytes = steps.sum::<isize>() * used.array.whole.element_bytes() as isize;
            pinned.offset = of.shared_from.unwrap_or(0).wrapping_add_signed(bytes);
            pinned.strides = Strides::from_slice(&of.strides);
            let (reads, writes) = (used.is_fetched_to_device(), used.mode != Mode::Read);
            self.is_unsettled |= ledger.roots[used.root()].cells.any(&used.bounds, |cell| {
                (reads && !cell.is_in(Holder::Replica(id))) || (writes && !cell.arriving.is_empty())
            });
        }
        self.held.resize(self.held.len().max(index + 1), None);
        self.held[index] = Some(pinned);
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

    /// The elements of an array that the task has declared. Their axes are in the host's order of
    /// speed. If the task asked for packed arrays, they are as [`packed_strides`] lays them out, at
    /// the start of the allocation.
    ///
    /// [`packed_strides`]: crate::packed_strides
    pub fn array(&self, handle: Handle) -> Option<View<'_>> {
        let index = self.uses.iter().position(|used| used.handle == handle)?;
        let pinned = self.held[index].as_ref()?;
        Some(View {
            allocation: &*pinned.allocation,
            offset: pinned.offset,
            strides: &pinned.strides,
        })
    }

    /// The temporary with this index among those that the task asked for.
    pub fn temporary(&self, index: usize) -> &Arc<Allocation> {
        self.allocation(self.uses.len() + index)
    }

    /// That of the use or the temporary at `index`.
    pub(crate) fn allocation(&self, index: usize) -> &Arc<Allocation> {
        &self.pinned(index).allocation
    }

    /// A temporary, for longer than the lease lasts.
    pub fn keep(&self, index: usize) -> Temporary {
        let pinned = self.pinned(self.uses.len() + index);
        Temporary {
            replica: pinned.replica,
            allocation: pinned.allocation.clone(),
            device: self.memories.device(self.memory).clone(),
        }
    }

    /// Pins a temporary of another task for this one too, if that task is still on this device and
    /// this one shares no other.
    pub fn share(&self, temporary: &Temporary) -> bool {
        let (id, mut ledger) = (temporary.replica, self.memories.lock());
        let is_here = ledger.replicas.get(id).is_some_and(|replica| {
            replica.memory == self.memory && Arc::ptr_eq(&replica.allocation, &temporary.allocation)
        });
        let is_shared = is_here && self.shared.set(id).is_ok();
        if is_shared {
            ledger.pin(Holder::Replica(id));
        }
        is_shared
    }

    fn pinned(&self, index: usize) -> &Pinned {
        let held = self.held[index].as_ref();
        held.expect("a lease is whole before anyone sees it")
    }

    /// Sets a temporary.
    ///
    /// # Safety
    /// `bytes` can be read at `from`, and the temporary has as many.
    pub unsafe fn fill(&self, index: usize, from: *const u8, bytes: usize) -> Result<(), Failure> {
        let (to, rows) = (&**self.temporary(index), Rows::contiguous(bytes));
        Counter::BytesToDevice.add(bytes);
        match bytes {
            0 => Ok(()),
            // SAFETY: the caller promises the same.
            _ => retry(|| unsafe { self.device().upload(from, to, rows) }),
        }
    }

    /// Brings in what the task reads, and waits until no copy reads what it is about to change.
    pub(crate) fn fetch(&self, called_off: Option<&AtomicBool>) -> Result<(), Failure> {
        if !self.is_unsettled {
            return Ok(());
        }
        for (used, pinned) in self.uses.iter().zip(self.held.iter().flatten()) {
            if used.is_fetched_to_device() {
                let to = Holder::Replica(pinned.replica);
                (used.array).fetch(&used.bounds, to, called_off, self.reporter)?;
            }
            if used.mode != Mode::Read && called_off.is_none() {
                drop(self.memories.settled(used.root(), &used.bounds));
            }
        }
        Ok(())
    }

    /// For a task that has been queued. Tasks behind it may now use what it writes.
    pub(crate) fn promise(mut self) -> Pins {
        let replicas = self.held.drain(..).flatten().map(|pinned| pinned.replica);
        let replicas = replicas.chain(self.shared.take());
        self.memories.promise(self.uses, replicas.collect())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if self.held.is_empty() && self.shared.get().is_none() {
            return;
        }
        let mut ledger = self.memories.lock();
        for pinned in self.held.drain(..).flatten() {
            drop(pinned.allocation);
            ledger.unpin(Holder::Replica(pinned.replica));
        }
        (self.shared.take()).inspect(|&id| ledger.unpin(Holder::Replica(id)));
        self.memories.notify(&ledger);
    }
}

/// Copies a task's temporary to the host, once the task has ended.
///
/// # Safety
/// `bytes` can be written at `to`, and `from` is `device`'s and has as many.
pub unsafe fn collect(
    device: &dyn Device,
    from: &Allocation,
    to: *mut u8,
    bytes: usize,
) -> Result<(), Failure> {
    match bytes {
        0 => Ok(()),
        // SAFETY: the caller promises the same.
        _ => retry(|| unsafe { device.download(from, to, Rows::contiguous(bytes)) }),
    }
}
