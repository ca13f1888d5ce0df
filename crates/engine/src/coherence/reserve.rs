//! Gathers the device memory of one task, all of it or none, and evicts to make room.

use std::sync::Arc;

use super::fetch::Fetch;
use super::ledger::{Holder, Ledger, RootBox};
use super::{CopyReporter, Lease, Memories, Purpose, Use};
use crate::device::Allocation;
use crate::failure::{Failure, Stage};
use crate::sync::lock;

/// How many of the oldest replicas a prefetch looks at for one that it can drop.
const PREFETCH_CANDIDATES: usize = 8;

impl Memories {
    /// Says why allocations of these sizes can never be in `memory` together.
    pub(crate) fn check_fit(
        &self,
        memory: usize,
        sizes: impl Iterator<Item = usize>,
    ) -> Result<(), Failure> {
        let (total, largest) = sizes.fold((0, 0), |(total, largest): (usize, usize), bytes| {
            (total.saturating_add(bytes.max(1)), largest.max(bytes))
        });
        let (capacity, device) = (self.memory(memory).capacity, self.device(memory).info());
        Err(Failure::out_of_memory(if total > capacity.free {
            let free = capacity.free;
            format!("its arrays take {total} bytes, and {device} has {free}")
        } else if largest > capacity.largest {
            let most = capacity.largest;
            format!("an array takes {largest} bytes, and {device} allows {most} in one")
        } else {
            return Ok(());
        }))
    }

    /// Pins a replica for each of `uses`, and one of each size of `temporaries`. A prefetch never
    /// waits, and drops only what it need not copy.
    pub(crate) fn reserve<'a>(
        &'a self,
        memory: usize,
        uses: &'a [Use],
        temporaries: &[usize],
        reporter: CopyReporter<'a>,
    ) -> Result<Lease<'a>, Failure> {
        let is_hint = reporter.purpose == Purpose::Prefetch;
        let sizes = Use::distinct_sizes(uses).chain(temporaries.iter().copied());
        self.check_fit(memory, sizes)?;
        let gathering = &self.memory(memory).gathering;
        let _alone = match is_hint {
            true => gathering.try_lock().map_err(|_| self.full(memory, 0))?,
            false => lock(gathering),
        };
        let mut lease = Lease::new(self, memory, uses, reporter);
        let hold = |lease: &mut Lease<'_>, ledger: &mut Ledger, index, id| {
            ledger.pin(Holder::Replica(id));
            ledger.touch(id);
            ledger.replicas[id].awaited = is_hint;
            lease.hold(index, id, ledger.replicas[id].allocation.clone());
        };
        let existing = |ledger: &Ledger, used: &Use| {
            let replicas = &ledger.roots[used.root()].replicas;
            replicas.get(&(memory, used.bounds.clone())).copied()
        };
        // What is there already comes first, or making room for the rest might evict it.
        let mut ledger = self.lock();
        for (index, used) in uses.iter().enumerate() {
            if let Some(id) = existing(&ledger, used) {
                hold(&mut lease, &mut ledger, index, id);
            }
        }
        for index in 0..uses.len() + temporaries.len() {
            let used = uses.get(index);
            let id = match used.and_then(|used| existing(&ledger, used)) {
                _ if lease.holds(index) => continue,
                Some(id) => id,
                None => {
                    let bytes = used.map_or_else(|| temporaries[index - uses.len()], Use::bytes);
                    drop(ledger);
                    let allocation = self.allocate(memory, bytes.max(1), lease.pins(), reporter)?;
                    ledger = self.lock();
                    let of = used.map(|used| RootBox {
                        root: used.root(),
                        bounds: used.bounds.clone(),
                    });
                    ledger.add(memory, of, bytes.max(1), allocation)
                }
            };
            hold(&mut lease, &mut ledger, index, id);
        }
        drop(ledger);
        Ok(lease)
    }

    fn allocate(
        &self,
        memory: usize,
        bytes: usize,
        own_pins: usize,
        reporter: CopyReporter<'_>,
    ) -> Result<Arc<Allocation>, Failure> {
        let capacity = self.memory(memory).capacity.free;
        let is_hint = reporter.purpose == Purpose::Prefetch;
        // Others may have taken some of the device. This holds what we had when it last refused.
        let mut refusal: Option<(usize, _)> = None;
        loop {
            let mut ledger = self.lock();
            let allocated = ledger.usage(memory).allocated;
            let is_hopeless = refusal.as_ref().is_some_and(|(at, _)| allocated >= *at);
            if allocated + bytes <= capacity && !is_hopeless {
                drop(ledger);
                match self.device(memory).allocate(bytes) {
                    Ok(allocation) => {
                        self.lock().usage(memory).allocated += bytes;
                        return Ok(allocation.into());
                    }
                    Err(error) if error.stage() == Stage::OutOfMemory => {
                        refusal = Some((allocated, error))
                    }
                    Err(error) => return Err(error),
                }
            } else if let Some(victim) = victim(&mut ledger, memory, is_hint) {
                ledger.pin(Holder::Replica(victim));
                drop(ledger);
                self.evict(victim, reporter)?;
            } else if !is_hint && ledger.usage(memory).pins > own_pins {
                drop(self.wait(ledger));
            } else {
                return Err(refusal.map_or_else(|| self.full(memory, bytes), |(_, error)| error));
            }
        }
    }

    /// Takes the caller's pin off a replica, and drops it unless a copy has come to need it.
    fn evict(&self, victim: usize, mut reporter: CopyReporter<'_>) -> Result<(), Failure> {
        let holder = Holder::Replica(victim);
        let of = self.lock().replicas[victim].of.clone();
        let RootBox { root, bounds } = &of.expect("a temporary is always pinned");
        let fetch = Fetch {
            root: *root,
            bounds,
            to: Holder::Host,
            sole_in: Some(holder),
            called_off: None,
        };
        reporter.purpose = Purpose::Eviction;
        let saved = self.fetch(fetch, reporter);
        let mut ledger = self.lock();
        ledger.invalidate(*root, bounds, |id, _| id == victim);
        ledger.unpin(holder);
        self.notify(&ledger);
        saved
    }

    fn full(&self, memory: usize, bytes: usize) -> Failure {
        let device = self.device(memory).info();
        Failure::out_of_memory(format!("{device} has no room for {bytes} more bytes"))
    }
}

fn victim(ledger: &mut Ledger, memory: usize, is_hint: bool) -> Option<usize> {
    if !is_hint {
        return ledger.unpinned(memory).next();
    }
    let oldest: Vec<_> = ledger.unpinned(memory).take(PREFETCH_CANDIDATES).collect();
    (oldest.into_iter()).find(|&id| !ledger.replicas[id].awaited && !ledger.is_last_holder(id))
}
