//! What the lock guards: tracked arrays, their replicas, and what each device holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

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
    /// By their last use.
    by_age: BTreeMap<u64, usize>,
}

pub(super) struct Root {
    pub(super) whole: Arc<Region>,
    pub(super) cells: Cells<Cell>,
    /// The host's elements are the program's again, so nothing is copied to them.
    pub(super) is_recalled: bool,
    /// By memory and box.
    pub(super) replicas: FxHashMap<(usize, Bounds), usize>,
    /// The length of `replicas`, for the host to read without the lock.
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
}

#[derive(Clone)]
pub(super) struct RootBox {
    pub(super) root: usize,
    pub(super) bounds: Bounds,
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

    /// The replicas in `memory` that nothing uses, the least recently used first.
    pub(super) fn unpinned(&self, memory: usize) -> impl Iterator<Item = usize> {
        let by_age = self.usage[memory - 1].by_age.values().copied();
        by_age.filter(|&id| self.replicas[id].pins == 0)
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
        if let Some(RootBox { root, bounds }) = &of {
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
            last_use: 0,
            awaited: false,
        })
    }

    /// Makes the replica the last to be evicted.
    pub(super) fn touch(&mut self, id: usize) {
        self.clock += 1;
        let replica = &mut self.replicas[id];
        let by_age = &mut self.usage[replica.memory - 1].by_age;
        by_age.remove(&std::mem::replace(&mut replica.last_use, self.clock));
        by_age.insert(self.clock, id);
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
        let replicas = &mut self.replicas;
        self.roots[root].cells.each(bounds, |cell, bounds| {
            if !cell.holders.contains(&writer) {
                cell.holders.push(writer);
                if let Holder::Replica(id) = writer {
                    replicas[id].valid += volume(bounds);
                }
            }
        });
        self.invalidate(root, bounds, |id, _| Holder::Replica(id) != writer);
        if writer != Holder::Host {
            (self.roots[root].cells).each(bounds, |cell, _| cell.holders.retain(|h| *h == writer));
        }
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
        for &id in root.replicas.values() {
            self.recycle(id);
        }
        root
    }

    fn drop_if_useless(&mut self, id: usize) {
        let replica = &mut self.replicas[id];
        if replica.valid > 0 || replica.pins > 0 {
            return;
        }
        if let Some(RootBox { root, bounds }) = replica.of.take() {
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
        usage.by_age.remove(&replica.last_use);
        usage.allocated -= replica.bytes;
    }
}

impl Holder {
    pub(super) fn memory(self, replicas: &Slab<Replica>) -> usize {
        match self {
            Self::Host => HOST,
            Self::Replica(id) => replicas[id].memory,
        }
    }
}
