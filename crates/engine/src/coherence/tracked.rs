//! An array that devices may hold, and the host's way to its elements.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use anabranch_base::bounds::whole;
use smallvec::{SmallVec, smallvec};

use super::fetch::Fetch;
use super::ledger::{Cell, Holder, Root};
use super::shared::SharedReplica;
use super::{CopyReporter, LinkCosts, Memories, Purpose, Room};
use crate::data::{Bounds, Cells, ElementType, Handle, Mode, Region, volume};
use crate::error::{ErrorKind, Fault};
use crate::failure::Failure;
use crate::policy::HOST;

/// For a link that has not been measured: a slow PCI Express, in seconds and bytes a second.
const GUESSED_LATENCY: f64 = 10e-6;
const GUESSED_RATE: f64 = 5e9;

/// A whole array whose parts may be on devices. Dropping it discards them.
pub(crate) struct Tracked {
    pub(super) memories: Arc<Memories>,
    pub(super) root: usize,
    pub(super) whole: Arc<Region>,
    replica_count: Arc<AtomicUsize>,
    pub(super) shared: Option<SharedReplica>,
}

/// One access of a task to a tracked array.
#[derive(Clone)]
pub(crate) struct Use {
    pub(crate) array: Arc<Tracked>,
    pub(crate) handle: Handle,
    pub(crate) bounds: Bounds,
    /// Never `Reduce`.
    pub(crate) mode: Mode,
}

impl Tracked {
    /// The host holds all of `whole` so far.
    pub(crate) fn new(memories: Arc<Memories>, whole: Arc<Region>) -> Arc<Self> {
        Arc::new(Self::on_host(memories, whole))
    }

    pub(super) fn on_host(memories: Arc<Memories>, whole: Arc<Region>) -> Self {
        let replica_count = Arc::<AtomicUsize>::default();
        let on_host = Cell {
            holders: smallvec![Holder::Host],
            arriving: SmallVec::new(),
            promise: None,
        };
        let root = memories.lock().roots.insert(Root {
            cells: Cells::new(whole.shape(), on_host),
            whole: whole.clone(),
            is_recalled: false,
            replicas: Default::default(),
            shared: None,
            has_copied: false,
            promises: 0,
            pinning: Default::default(),
            replica_count: replica_count.clone(),
        });
        Self {
            memories,
            root,
            whole,
            replica_count,
            shared: None,
        }
    }

    pub(crate) fn belongs_to(&self, memories: &Arc<Memories>) -> bool {
        Arc::ptr_eq(&self.memories, memories)
    }

    /// Boxes of another array would lead copies out of bounds.
    pub(super) fn assert_is(&self, whole: Option<&Region>) {
        let is_same = whole.is_some_and(|whole| self.whole.is_same(whole));
        assert!(is_same, "a residence serves one array");
    }

    /// Forgets the cuts of earlier flows where it can, or an array that serves many would gather them.
    pub(super) fn tidy(&self) {
        let is_alike = |a: &Cell, b: &Cell| {
            a.holders == b.holders && b.arriving.is_empty() && b.promise.is_none()
        };
        (self.memories.lock().roots[self.root].cells).merge_if_alike(is_alike);
    }

    /// A prefetch adds its replica before it looks whether it is called off, and a task calls it off
    /// before it looks here. So one of them sees the other.
    #[inline]
    fn is_on_host_alone(&self) -> bool {
        self.replica_count.load(SeqCst) == 0
    }

    /// Lets the host use the whole array in `mode`, outside any flow.
    pub(super) fn bring_home(&self, mode: Mode) -> Result<(), Fault> {
        self.claim_whole(mode, CopyReporter::silent(Purpose::WriteBack))
    }

    /// See [`Loans::recall`](super::Loans::recall).
    pub(super) fn recall(&self) {
        // What cannot be had now is given up.
        if self.is_shared() {
            return drop(self.give_back(CopyReporter::silent(Purpose::WriteBack)));
        }
        let _ = self.bring_home(Mode::Read);
        let mut ledger = (self.memories).settled(self.root, &whole(self.whole.shape()));
        ledger.roots[self.root].is_recalled = true;
    }

    /// Whether the host holds every cell. It says no rather than wait for the lock.
    pub(super) fn is_at_home(&self) -> bool {
        let is_away = |cell: &Cell| !cell.holders.contains(&Holder::Host);
        self.is_on_host_alone()
            || self.memories.ledger.try_lock().is_ok_and(|mut ledger| {
                !(ledger.roots[self.root].cells).any(&whole(self.whole.shape()), is_away)
            })
    }

    pub(super) fn claim_whole(&self, mode: Mode, reporter: CopyReporter<'_>) -> Result<(), Fault> {
        self.claim(&whole(self.whole.shape()), mode, reporter)
    }

    /// Makes `bounds` valid in `to`, which is pinned, and leaves the other holders as they are.
    pub(super) fn fetch(
        &self,
        bounds: &Bounds,
        to: Holder,
        called_off: Option<&AtomicBool>,
        reporter: CopyReporter<'_>,
    ) -> Result<(), Failure> {
        let fetch = Fetch {
            root: self.root,
            bounds,
            to,
            sole_in: None,
            called_off,
        };
        self.memories.fetch(fetch, reporter)
    }

    /// Lets the host use `bounds` in `mode`. The fault continues a sentence about who asked.
    #[inline]
    fn claim(&self, bounds: &Bounds, mode: Mode, reporter: CopyReporter<'_>) -> Result<(), Fault> {
        if self.is_on_host_alone() {
            return Ok(());
        }
        // A writer that fails must not leave the host's rubbish in another library's array.
        if mode != Mode::Write || self.is_shared() {
            (self.fetch(bounds, Holder::Host, None, reporter)).map_err(lost)?;
        }
        if mode != Mode::Read {
            (self.memories.settled(self.root, bounds)).make_sole(self.root, bounds, Holder::Host);
        }
        Ok(())
    }
}

fn lost(error: Failure) -> Fault {
    let message = format!("cannot get its data back: {error}");
    Fault::new(ErrorKind::Device, message).caused_by(error)
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let mut ledger = self.memories.lock();
        // Only an eviction can still be at work.
        while (ledger.roots[self.root].all_replicas()).any(|id| ledger.replicas[id].pins > 0) {
            ledger = self.memories.wait(ledger);
        }
        let root = ledger.forget(self.root);
        self.memories.notify(&ledger);
        drop((ledger, root));
    }
}

impl Use {
    pub(super) fn root(&self) -> usize {
        self.array.root
    }

    pub(super) fn bytes(&self) -> usize {
        volume(&self.bounds).saturating_mul(self.array.whole.element_bytes())
    }

    /// What `uses` take in `memory`, where a box that is named twice is held once.
    pub(crate) fn distinct_sizes(uses: &[Self], memory: usize) -> impl Iterator<Item = usize> {
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct = uses
            .iter()
            .filter(move |u| (u.array.shared.as_ref()).is_none_or(|it| it.memory != memory))
            .filter(move |u| seen.insert((u.root(), &u.bounds)));
        distinct.map(Self::bytes)
    }

    /// What a kernel leaves unset comes back as it was on the device, and not every byte is a `bool`.
    pub(super) fn is_fetched_to_device(&self) -> bool {
        self.mode != Mode::Write || self.array.whole.element() == ElementType::Bool
    }

    /// Lets a task on the host, or the program, go ahead.
    #[inline]
    pub(crate) fn claim_on_host(&self, reporter: CopyReporter<'_>) -> Result<(), Fault> {
        self.array.claim(&self.bounds, self.mode, reporter)
    }

    /// Starts a task's data on its way to `memory`, unless that is hard. Failures are left for the
    /// task to meet.
    pub(crate) fn prefetch(
        uses: &[Self],
        memory: usize,
        called_off: &AtomicBool,
        reporter: CopyReporter<'_>,
    ) {
        let needed = uses.iter().filter(|used| used.mode != Mode::Write);
        let needed: SmallVec<[_; 4]> = needed.cloned().collect();
        let Some(first) = needed.first().filter(|_| !called_off.load(SeqCst)) else {
            return;
        };
        let memories = &first.array.memories;
        if memory != HOST {
            let lease = memories.reserve(memory, &needed, &Room::default(), reporter);
            let _ = lease.and_then(|lease| lease.fetch(Some(called_off)));
            return;
        }
        let fetch = |used: &Self| {
            (used.array).fetch(&used.bounds, Holder::Host, Some(called_off), reporter)
        };
        let _ = needed.iter().try_for_each(fetch);
    }

    /// Gives the host a copy, and leaves the others valid.
    pub(crate) fn fetch_to_host(&self, reporter: CopyReporter<'_>) -> Result<(), Failure> {
        self.array.fetch(&self.bounds, Holder::Host, None, reporter)
    }

    /// Brings the box to the host, and takes it from the replicas that no task is using.
    pub(crate) fn evict(&self, reporter: CopyReporter<'_>) {
        if self.array.claim(&self.bounds, Mode::Read, reporter).is_ok() {
            let mut ledger = self.array.memories.lock();
            let shared = ledger.roots[self.root()].shared;
            ledger.invalidate(self.root(), &self.bounds, |id, replica| {
                replica.pins == 0 && Some(id) != shared
            });
            self.array.memories.notify(&ledger);
        }
    }

    /// The seconds that bringing this to `memory` should take, if it is needed.
    pub(crate) fn transfer_seconds(&self, memory: usize) -> f64 {
        let memories = &self.array.memories;
        let seconds = |costs: &dyn LinkCosts, bytes: usize| match bytes {
            0 => 0.0,
            _ => (costs.predict(bytes)).unwrap_or(GUESSED_LATENCY + bytes as f64 / GUESSED_RATE),
        };
        let upload = |bytes| match memory {
            HOST => 0.0,
            _ => seconds(&*memories.memory(memory).attachment.upload, bytes),
        };
        if self.mode == Mode::Write {
            return 0.0;
        } else if self.array.is_on_host_alone() {
            return upload(self.bytes());
        }
        let (mut missing, mut far, mut source) = (0, 0, HOST);
        let ledger = &mut *memories.lock();
        (ledger.roots[self.root()].cells).each(&self.bounds, |cell, bounds| {
            let mut places = cell.holders.iter().chain(&cell.arriving);
            if !(places.clone()).any(|holder| holder.memory(&ledger.replicas) == memory) {
                missing += volume(bounds) * self.array.whole.element_bytes();
                if !places.any(|holder| *holder == Holder::Host) {
                    far += volume(bounds) * self.array.whole.element_bytes();
                    source = cell.holders[0].memory(&ledger.replicas);
                }
            }
        });
        upload(missing)
            + match source {
                HOST => 0.0,
                // A direct copy takes about as long as one from the host.
                _ if memories.may_reach(source, memory) => 0.0,
                _ => seconds(&*memories.memory(source).attachment.download, far),
            }
    }
}
