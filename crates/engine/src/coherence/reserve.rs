//! Gathers the device memory of one task, all of it or none, and evicts to make room.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anabranch_base::bounds::{is_empty, lengths, whole};
use smallvec::SmallVec;

use super::fetch::Fetch;
use super::ledger::{Holder, Ledger, RootBox};
use super::{CopyReporter, Lease, Memories, Purpose, Use, packed_strides};
use crate::data::{Bounds, volume};
use crate::device::Allocation;
use crate::failure::{Failure, Stage};
use crate::sync::lock;

/// How many of the oldest replicas a prefetch looks at for one that it can drop.
const PREFETCH_CANDIDATES: usize = 8;
/// A box gets room for its whole array if that is small, or at most this many times the box.
const SMALL_BYTES: usize = 64 << 20;
const MOST_BOXES: usize = 1024;

/// What a task needs of a device's memory, besides the elements of its arrays.
#[derive(Default)]
pub struct Room {
    /// The sizes of its temporaries.
    pub temporaries: SmallVec<[usize; 2]>,
    /// Whether each array must have an allocation to itself, with no gaps.
    pub is_packed: bool,
}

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
        let (capacity, device) = (self.memory(memory).start()?, self.device(memory).info());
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

    /// Pins a replica for each of `uses`, and the temporaries. A prefetch never waits, and drops only
    /// what it need not copy.
    pub(crate) fn reserve<'a>(
        &'a self,
        memory: usize,
        uses: &'a [Use],
        room: &Room,
        reporter: CopyReporter<'a>,
    ) -> Result<Lease<'a>, Failure> {
        let gather = |is_packed| self.gather(memory, uses, &room.temporaries, is_packed, reporter);
        match gather(room.is_packed) {
            // The larger replicas that it had pinned may be all that was in its way.
            Err(failure) if failure.stage() == Stage::OutOfMemory && !room.is_packed => {
                match reporter.purpose {
                    Purpose::Prefetch => Err(failure),
                    _ => gather(true),
                }
            }
            gathered => gathered,
        }
    }

    fn gather<'a>(
        &'a self,
        memory: usize,
        uses: &'a [Use],
        temporaries: &[usize],
        is_packed: bool,
        reporter: CopyReporter<'a>,
    ) -> Result<Lease<'a>, Failure> {
        let is_hint = reporter.purpose == Purpose::Prefetch;
        let gathering = &self.memory(memory).gathering;
        let _alone = match is_hint {
            true => gathering.try_lock().map_err(|_| self.full(memory, 0))?,
            false => lock(gathering),
        };
        let mut lease = Lease::new(self, memory, uses, reporter);
        let hold = |lease: &mut Lease<'_>, ledger: &mut Ledger, index, id| {
            lease.hold(ledger, index, id);
            ledger.replicas[id].awaited = is_hint;
        };
        // What is there already comes first, or making room for the rest might evict it.
        let mut ledger = self.lock();
        for (index, used) in uses.iter().enumerate() {
            if let Some(id) = existing(&mut ledger, memory, used, is_packed)? {
                hold(&mut lease, &mut ledger, index, id);
            }
        }
        let count = uses.len() + temporaries.len();
        if lease.pins() == count {
            drop(ledger);
            return Ok(lease);
        }
        drop(ledger);
        let sizes = Use::distinct_sizes(uses, memory).chain(temporaries.iter().copied());
        // The sizes of temporaries may differ among the tasks that share their candidates.
        self.check_fit(memory, sizes)
            .map_err(|failure| match temporaries {
                [] => failure.at(Stage::NotStarted),
                _ => failure,
            })?;
        for index in 0..count {
            if lease.holds(index) {
                continue;
            }
            let (used, mut ledger) = (uses.get(index), self.lock());
            if let Some(used) = used
                && let Some(id) = existing(&mut ledger, memory, used, is_packed)?
            {
                hold(&mut lease, &mut ledger, index, id);
                continue;
            }
            drop(ledger);
            let enclosing = used.filter(|_| !is_packed);
            let (bounds, bytes, allocation) = match enclosing
                .and_then(|used| self.allocate_whole(memory, used))
            {
                Some((bounds, bytes, allocation)) => (Some(bounds), bytes, allocation),
                None => {
                    let bytes = used.map_or_else(|| temporaries[index - uses.len()], Use::bytes);
                    let made = self.allocate(memory, bytes.max(1), lease.pins(), reporter)?;
                    (used.map(|used| used.bounds.clone()), bytes.max(1), made)
                }
            };
            let of = used.zip(bounds).map(|(used, bounds)| RootBox {
                root: used.root(),
                strides: packed_strides(&lengths(&bounds), used.array.whole.strides()),
                bounds,
                shared_from: None,
            });
            let mut ledger = self.lock();
            let id = ledger.add(memory, of, bytes, allocation);
            hold(&mut lease, &mut ledger, index, id);
        }
        Ok(lease)
    }

    /// Room for all of the array that `used` is a part of, if the device can easily spare it. Its
    /// other parts then need no allocation, and parts that overlap need no copies between them.
    fn allocate_whole(
        &self,
        memory: usize,
        used: &Use,
    ) -> Option<(Bounds, usize, Arc<Allocation>)> {
        let (array, capacity) = (&used.array.whole, self.memory(memory).start().ok()?);
        let bounds = whole(array.shape());
        let bytes = volume(&bounds).checked_mul(array.element_bytes())?;
        let free = capacity.free - self.lock().usage(memory).allocated;
        let worth = SMALL_BYTES.max(used.bytes().saturating_mul(MOST_BOXES));
        let most = worth.min(free / 2).min(capacity.largest);
        if bytes > most || bounds == used.bounds || is_empty(&used.bounds) {
            return None;
        }
        let allocation = self.device(memory).allocate(bytes).ok()?;
        self.lock().usage(memory).allocated += bytes;
        Some((bounds, bytes, allocation.into()))
    }

    fn allocate(
        &self,
        memory: usize,
        bytes: usize,
        own_pins: usize,
        reporter: CopyReporter<'_>,
    ) -> Result<Arc<Allocation>, Failure> {
        let (here, capacity) = (self.memory(memory), self.memory(memory).start()?.free);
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
                // A task that joins the queue is hurried here, or sees the flag.
                here.is_full.store(true, Relaxed);
                (here.hurry)();
                drop(self.wait(ledger));
                here.is_full.store(false, Relaxed);
            } else {
                return Err(refusal.map_or_else(|| self.full(memory, bytes), |(_, error)| error));
            }
        }
    }

    /// Takes the caller's pin off a replica, and drops it unless a copy has come to need it.
    fn evict(&self, victim: usize, mut reporter: CopyReporter<'_>) -> Result<(), Failure> {
        let holder = Holder::Replica(victim);
        let of = self.lock().replicas[victim].of.clone();
        let RootBox { root, bounds, .. } = &of.expect("a temporary is always pinned");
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

/// The replica in `memory` that `used` should be a view of, if there is one. Where a queued task has
/// promised some of its cells, no other than that one's will do.
fn existing(
    ledger: &mut Ledger,
    memory: usize,
    used: &Use,
    is_packed: bool,
) -> Result<Option<usize>, Failure> {
    let (root, replicas) = (&mut ledger.roots[used.root()], &ledger.replicas);
    let is_exact = is_packed || is_empty(&used.bounds);
    let suits = |&id: &usize| {
        let encloses = |(all, part): (&Range<usize>, &Range<usize>)| match is_exact {
            true => all == part,
            false => all.start <= part.start && part.end <= all.end,
        };
        let of = (replicas[id].of.as_ref()).filter(|of| !is_exact || of.is_packed());
        replicas[id].memory == memory
            && of.is_some_and(|of| of.bounds.iter().zip(&used.bounds).all(encloses))
    };
    let (mut promised, mut is_split, mut holding) = (None, false, None);
    if root.promises > 0 || (root.replicas.len() > 1 && !is_exact) {
        root.cells.each(&used.bounds, |cell, _| {
            if let Some(promise) = cell.promise {
                is_split |= *promised.get_or_insert(promise.replica) != promise.replica;
            }
            let ids = cell.holders.iter().filter_map(|holder| holder.replica());
            holding = holding.or_else(|| ids.into_iter().find(suits));
        });
    }
    if let Some(id) = promised {
        return (!is_split && suits(&id))
            .then_some(Some(id))
            .ok_or_else(Failure::too_early);
    } else if let Some(id) = root.shared.filter(suits) {
        return Ok(Some(id));
    } else if root.replicas.len() == 1 {
        return Ok(root.replicas.values().copied().find(suits));
    }
    let find = |bounds: &Bounds| root.replicas.get(&(memory, bounds.clone())).copied();
    let whole = find(root.cells.extent()).filter(suits);
    Ok(whole.or(holding).or_else(|| find(&used.bounds)))
}

fn victim(ledger: &mut Ledger, memory: usize, is_hint: bool) -> Option<usize> {
    if !is_hint {
        return ledger.unpinned(memory, 1).pop();
    }
    let oldest = ledger.unpinned(memory, PREFETCH_CANDIDATES);
    (oldest.into_iter()).find(|&id| !ledger.replicas[id].awaited && !ledger.is_last_holder(id))
}
