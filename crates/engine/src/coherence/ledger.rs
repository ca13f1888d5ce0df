//! What the lock guards: tracked arrays, their replicas, and what each device holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anabranch_base::bounds::lengths;
use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::{SmallVec, smallvec};

use super::copy::{Strides, packed_strides};
use super::pinning::Pinning;
use crate::data::{Bounds, Cells, Region, volume};
use crate::device::Allocation;
use crate::policy::HOST;

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) roots: Slab<Root>,
    pub(super) replicas: Slab<Replica>,
    usage: Box<[DeviceUsage]>,
    /// Counts uses of replicas.
    clock: u64,
    pub(super) waiters: usize,
}

/// One device's replicas.
#[derive(Default)]
pub(super) struct DeviceUsage {
    pub(super) allocated: usize,
    pub(super) pins: usize,
    /// By their last use, or by an earlier one until an eviction looks.
    by_age: BTreeMap<u64, usize>,
}

pub(super) struct Root {
    /// It comes first, so that it is dropped before the array is.
    pub(super) pinning: Pinning,
    pub(super) whole: Arc<Region>,
    pub(super) cells: Cells<Cell>,
    /// The host's elements are the program's again, so nothing is copied to them.
    pub(super) is_recalled: bool,
    /// By memory and box.
    pub(super) replicas: FxHashMap<(usize, Bounds), usize>,
    /// Its [shared replica](super::shared), which is not among those.
    pub(super) shared: Option<usize>,
    /// Whether a copy to a replica has ever been queued.
    pub(super) has_copied: bool,
    /// How many queued tasks write it.
    pub(super) promises: usize,
    /// How many replicas it has, for the host to read without the lock.
    pub(super) replica_count: Arc<AtomicUsize>,
}

/// Somewhere that a cell's value can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Host,
    Replica(usize),
}

#[derive(Clone)]
pub(super) struct Cell {
    /// Never empty.
    pub(super) holders: SmallVec<[Holder; 2]>,
    /// Where it is being copied to.
    pub(super) arriving: SmallVec<[Holder; 1]>,
    pub(super) promise: Option<Promise>,
}

/// Queued tasks will leave a cell's next value in a replica.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Promise {
    pub(super) replica: usize,
    pub(super) writers: usize,
}

#[derive(Clone)]
pub(super) struct RootBox {
    pub(super) root: usize,
    pub(super) bounds: Bounds,
    /// In the replica, in elements.
    pub(super) strides: Strides,
    /// For a shared replica: from the start of its allocation to its first element, in bytes.
    pub(super) shared_from: Option<usize>,
}

pub(super) struct Replica {
    /// A task's temporary has none.
    pub(super) of: Option<RootBox>,
    pub(super) memory: usize,
    pub(super) allocation: Arc<Allocation>,
    bytes: usize,
    /// How many of its elements are valid. With none, and no pin, it is dropped.
    valid: usize,
    pub(super) pins: usize,
    last_use: u64,
    /// Its key in `by_age`.
    filed_at: u64,
    /// It was prefetched, and its task has yet to come.
    pub(super) awaited: bool,
}

impl Ledger {
    pub(super) fn new(devices: usize) -> Self {
        Self {
            usage: (0..devices).map(|_| DeviceUsage::default()).collect(),
            ..Self::default()
        }
    }

    pub(super) fn usage(&mut self, memory: usize) -> &mut DeviceUsage {
        &mut self.usage[memory - 1]
    }

    /// Up to `most` of the replicas in `memory` that nothing uses, the least recently used first.
    pub(super) fn unpinned(&mut self, memory: usize, most: usize) -> Vec<usize> {
        let (by_age, mut found, mut from) = (&mut self.usage[memory - 1].by_age, Vec::new(), 0);
        while found.len() < most
            && let Some((&filed_at, &id)) = by_age.range(from..).next()
        {
            let replica = &mut self.replicas[id];
            if replica.last_use != filed_at {
                by_age.remove(&filed_at);
                replica.filed_at = replica.last_use;
                by_age.insert(replica.filed_at, id);
            } else if replica.pins == 0 {
                found.push(id);
            }
            from = filed_at + 1;
        }
        found
    }

    /// A replica with nothing valid and no pin. Pin it before letting go of the lock.
    pub(super) fn add(
        &mut self,
        memory: usize,
        of: Option<RootBox>,
        bytes: usize,
        allocation: Arc<Allocation>,
    ) -> usize {
        let id = self.replicas.vacant_key();
        self.clock += 1;
        self.usage[memory - 1].by_age.insert(self.clock, id);
        if let Some(RootBox { root, bounds, .. }) = &of {
            let root = &mut self.roots[*root];
            root.replicas.insert((memory, bounds.clone()), id);
            root.replica_count.fetch_add(1, SeqCst);
        }
        self.replicas.insert(Replica {
            of,
            memory,
            allocation,
            bytes,
            valid: 0,
            pins: 0,
            last_use: self.clock,
            filed_at: self.clock,
            awaited: false,
        })
    }

    /// Makes a shared replica the only holder of its array, which the host alone has held.
    pub(super) fn add_shared(
        &mut self,
        memory: usize,
        of: RootBox,
        allocation: Arc<Allocation>,
    ) -> usize {
        let (id, root, bounds) = (self.add(memory, None, 0, allocation), of.root, &of.bounds);
        // Evictions look nowhere else, and with an element to spare it is never useless.
        self.usage[memory - 1].by_age.remove(&self.clock);
        self.replicas[id].valid = 1;
        self.make_sole(root, bounds, Holder::Replica(id));
        self.replicas[id].of = Some(of);
        self.roots[root].shared = Some(id);
        self.roots[root].replica_count.fetch_add(1, SeqCst);
        id
    }

    /// Makes the replica the last to be evicted.
    pub(super) fn touch(&mut self, id: usize) {
        self.clock += 1;
        self.replicas[id].last_use = self.clock;
    }

    pub(super) fn pin(&mut self, holder: Holder) {
        if let Holder::Replica(id) = holder {
            self.replicas[id].pins += 1;
            self.usage[self.replicas[id].memory - 1].pins += 1;
        }
    }

    pub(super) fn unpin(&mut self, holder: Holder) {
        if let Holder::Replica(id) = holder {
            self.replicas[id].pins -= 1;
            self.usage[self.replicas[id].memory - 1].pins -= 1;
            self.drop_if_useless(id);
        }
    }

    /// Ends the copy of `bounds` to `holder`, which is pinned.
    pub(super) fn arrive(&mut self, root: usize, bounds: &Bounds, holder: Holder, intact: bool) {
        self.roots[root].has_copied |= holder != Holder::Host;
        self.roots[root].cells.each(bounds, |cell, _| {
            cell.arriving.retain(|other| *other != holder);
            cell.holders.extend(intact.then_some(holder));
        });
        if let (Holder::Replica(id), true) = (holder, intact) {
            self.replicas[id].valid += volume(bounds);
        }
    }

    /// `writer`, which is pinned, has the only valid copy of `bounds`. No copy of it is under way.
    pub(super) fn make_sole(&mut self, root: usize, bounds: &Bounds, writer: Holder) {
        let (replicas, mut emptied) = (&mut self.replicas, Vec::new());
        self.roots[root].cells.each(bounds, |cell, bounds| {
            if cell.holders[..] == [writer] {
                return;
            }
            if let Holder::Replica(id) = writer {
                replicas[id].valid += volume(bounds);
            }
            for holder in std::mem::replace(&mut cell.holders, smallvec![writer]) {
                if let Holder::Replica(id) = holder {
                    replicas[id].valid -= volume(bounds);
                    emptied.extend((replicas[id].valid == 0).then_some(id));
                }
            }
        });
        emptied.into_iter().for_each(|id| self.drop_if_useless(id));
    }

    /// Takes `bounds` from the replicas that `chosen` names, except where one is the last holder.
    pub(super) fn invalidate(
        &mut self,
        root: usize,
        bounds: &Bounds,
        chosen: impl Fn(usize, &Replica) -> bool,
    ) {
        let (replicas, mut emptied) = (&mut self.replicas, Vec::new());
        self.roots[root].cells.each(bounds, |cell, bounds| {
            let mut left = cell.holders.len();
            cell.holders.retain(|&mut holder| match holder {
                Holder::Replica(id) if left > 1 && chosen(id, &replicas[id]) => {
                    left -= 1;
                    replicas[id].valid -= volume(bounds);
                    emptied.extend((replicas[id].valid == 0).then_some(id));
                    false
                }
                _ => true,
            });
        });
        emptied.into_iter().for_each(|id| self.drop_if_useless(id));
    }

    /// Whether some value would be lost with this replica.
    pub(super) fn is_last_holder(&mut self, id: usize) -> bool {
        let is_sole = |cell: &Cell| cell.holders[..] == [Holder::Replica(id)];
        let of = self.replicas[id].of.as_ref();
        of.is_some_and(|of| self.roots[of.root].cells.any(&of.bounds, is_sole))
    }

    /// Ends a root, none of whose replicas is pinned.
    pub(super) fn forget(&mut self, root: usize) -> Root {
        let root = self.roots.remove(root);
        root.all_replicas().for_each(|id| self.recycle(id));
        root
    }

    fn drop_if_useless(&mut self, id: usize) {
        let replica = &mut self.replicas[id];
        if replica.valid > 0 || replica.pins > 0 {
            return;
        }
        if let Some(RootBox { root, bounds, .. }) = replica.of.take() {
            let root = &mut self.roots[root];
            root.replicas.remove(&(replica.memory, bounds));
            root.replica_count.fetch_sub(1, SeqCst);
        }
        self.recycle(id);
    }

    /// Devices keep what is freed for reuse, so this makes no call to a driver.
    fn recycle(&mut self, id: usize) {
        let replica = self.replicas.remove(id);
        let usage = self.usage(replica.memory);
        usage.by_age.remove(&replica.filed_at);
        usage.allocated -= replica.bytes;
    }
}

impl RootBox {
    /// Whether it has no gaps, and starts where its allocation does.
    pub(super) fn is_packed(&self) -> bool {
        let packed = || packed_strides(&lengths(&self.bounds), &self.strides);
        (self.shared_from).is_none_or(|first| first == 0 && self.strides == packed())
    }
}

impl Root {
    pub(super) fn all_replicas(&self) -> impl Iterator<Item = usize> {
        self.replicas.values().copied().chain(self.shared)
    }
}

impl Cell {
    /// Whether a task that is queued now would find it there.
    pub(super) fn is_in(&self, holder: Holder) -> bool {
        self.holders.contains(&holder)
            || (self.promise).is_some_and(|promise| Holder::Replica(promise.replica) == holder)
    }
}

impl Holder {
    pub(super) fn replica(self) -> Option<usize> {
        match self {
            Self::Host => None,
            Self::Replica(id) => Some(id),
        }
    }

    pub(super) fn memory(self, replicas: &Slab<Replica>) -> usize {
        match self {
            Self::Host => HOST,
            Self::Replica(id) => replicas[id].memory,
        }
    }
}
