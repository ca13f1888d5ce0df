//! Makes a box valid in one holder.
//!
//! Ownership: the host's elements are read only while it holds them, and written only while they
//! are marked as arriving there. Either way a writer, and the end of the array, waits for the copy.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use anabranch_base::Counter;

use super::copy::{BoxTransfer, End};
use super::ledger::{Holder, Ledger};
use super::{CopyReporter, Direction, Memories, Purpose, Transfer};
use crate::data::{Bounds, Region, coalesce, volume};
use crate::device::Stream;
use crate::failure::Failure;
use crate::sync::lock;

/// Waiting for an upload that is this large costs little beside it, so it is always timed.
const LARGE_BYTES: usize = 4 << 20;
/// Of the others, one in so many is.
const SAMPLED: usize = 32;

pub(super) struct Fetch<'a> {
    pub(super) root: usize,
    pub(super) bounds: &'a Bounds,
    /// It is pinned.
    pub(super) to: Holder,
    /// Only the cells that this holder alone has.
    pub(super) sole_in: Option<Holder>,
    /// No copy starts once this is set.
    pub(super) called_off: Option<&'a AtomicBool>,
}

/// The boxes to copy from one holder to another.
type Copies = BTreeMap<(Holder, Holder), Vec<Bounds>>;

impl Memories {
    pub(super) fn fetch(
        &self,
        fetch: Fetch<'_>,
        reporter: CopyReporter<'_>,
    ) -> Result<(), Failure> {
        let mut ledger = self.lock();
        while !fetch.called_off.is_some_and(|flag| flag.load(SeqCst)) {
            let Some(plan) = self.plan(&mut ledger, &fetch) else {
                break;
            };
            if plan.is_empty() {
                ledger = self.wait(ledger);
            } else {
                ledger = self.carry_out(ledger, fetch.root, plan, reporter)?;
            }
        }
        Ok(())
    }

    /// Waits until no copy involves `bounds`.
    pub(super) fn settled(&self, root: usize, bounds: &Bounds) -> MutexGuard<'_, Ledger> {
        self.settle(self.lock(), root, bounds)
    }

    pub(super) fn settle<'a>(
        &'a self,
        mut ledger: MutexGuard<'a, Ledger>,
        root: usize,
        bounds: &Bounds,
    ) -> MutexGuard<'a, Ledger> {
        while (ledger.roots[root].cells).any(bounds, |cell| !cell.arriving.is_empty()) {
            ledger = self.wait(ledger);
        }
        ledger
    }

    /// The copies that can start now, marked as under way. `None` if nothing is missing.
    fn plan(&self, ledger: &mut Ledger, fetch: &Fetch<'_>) -> Option<Copies> {
        let (replicas, mut plan) = (&ledger.replicas, None::<Copies>);
        let memory = fetch.to.memory(replicas);
        // A shared replica with other strides could take a call for each element.
        let is_packed = |holder: Holder| {
            let of = holder.replica().and_then(|id| replicas[id].of.as_ref());
            of.is_none_or(|of| of.is_packed())
        };
        // So would one that runs backwards, within its device. The host can turn it round.
        let is_reversed = |holder: Holder| {
            let of = holder.replica().and_then(|id| replicas[id].of.as_ref());
            of.is_some_and(|of| of.shared_from.is_some() && of.strides.iter().any(|&s| s < 0))
        };
        let is_near = |from: Holder| {
            from.memory(replicas) == memory && !is_reversed(from) && !is_reversed(fetch.to)
        };
        let is_direct = |from: Holder| {
            self.may_reach(from.memory(replicas), memory) && is_packed(from) && is_packed(fetch.to)
        };
        (ledger.roots[fetch.root].cells).each(fetch.bounds, |cell, bounds| {
            let is_spared = |holder| cell.holders[..] != [holder];
            if cell.is_in(fetch.to) || fetch.sole_in.is_some_and(is_spared) {
                return;
            }
            let plan = plan.get_or_insert_default();
            let near = cell.holders.iter().find(|&&h| is_near(h));
            let (from, to) = match near {
                Some(&near) => (near, fetch.to),
                None if cell.holders.contains(&Holder::Host) => (Holder::Host, fetch.to),
                None => match cell.holders.iter().find(|&&h| is_direct(h)) {
                    Some(&peer) => (peer, fetch.to),
                    None => (cell.holders[0], Holder::Host),
                },
            };
            let is_coming =
                |h: &Holder| *h == fetch.to || (near.is_none() && h.memory(replicas) == memory);
            if !cell.arriving.contains(&to) && !cell.arriving.iter().any(is_coming) {
                cell.arriving.push(to);
                plan.entry((from, to)).or_default().push(bounds.clone());
            }
        });
        plan
    }

    fn carry_out<'a>(
        &'a self,
        mut ledger: MutexGuard<'a, Ledger>,
        root: usize,
        plan: Copies,
        reporter: CopyReporter<'_>,
    ) -> Result<MutexGuard<'a, Ledger>, Failure> {
        plan.keys().for_each(|&(from, _)| ledger.pin(from));
        let (whole, mut result) = (ledger.roots[root].whole.clone(), Ok(()));
        for ((from, to), mut boxes) in plan {
            let ends = [from, to].map(|holder| end(&ledger, holder));
            let is_lost = to == Holder::Host && ledger.roots[root].is_recalled;
            let bytes =
                boxes.iter().map(|part| volume(part)).sum::<usize>() * whole.element_bytes();
            let pinner = match &ends {
                [Some(end), None] | [None, Some(end)] if !is_lost => Some(end.memory),
                _ => None,
            };
            let pinner = pinner.filter(|_| ledger.count_move(root, bytes));
            drop(ledger);
            pinner.and_then(|memory| self.pin_pages(root, memory));
            coalesce(&mut boxes);
            let send = |part| match &ends {
                _ if is_lost => Ok(true),
                [Some(from), Some(to)] if from.memory != to.memory => {
                    Ok(self.send_across(&whole, part, [from, to], reporter))
                }
                _ => self.send(&whole, part, &ends, reporter).map(|()| true),
            };
            let mut intact = result.is_ok();
            for part in &boxes {
                intact = intact
                    && send(part).unwrap_or_else(|failure| {
                        result = Err(failure);
                        false
                    });
            }
            drop(ends);
            ledger = self.lock();
            (boxes.iter()).for_each(|part| ledger.arrive(root, part, to, intact));
            ledger.unpin(from);
            self.notify(&ledger);
        }
        result.map(|()| ledger)
    }

    /// Copies from one device to another. If that fails, this and later copies go through the host.
    fn send_across(
        &self,
        whole: &Region,
        part: &Bounds,
        [from, to]: [&End; 2],
        reporter: CopyReporter<'_>,
    ) -> bool {
        let memory = self.memory(to.memory);
        let transfer = BoxTransfer {
            device: &*memory.attachment.device,
            whole,
            part,
        };
        let _alone = lock(&memory.copying[Direction::Upload as usize]);
        let (started, bytes) = (Instant::now(), transfer.bytes());
        if (transfer.copy_from(&**self.device(from.memory), from, to)).is_err() {
            memory.unreachable.fetch_or(1 << from.memory, SeqCst);
            return false;
        }
        Counter::BytesFromDevice.add(bytes);
        Counter::BytesToDevice.add(bytes);
        (reporter.report)(Transfer {
            memory: to.memory,
            direction: Direction::Upload,
            purpose: reporter.purpose,
            bytes,
            time: started..Instant::now(),
        });
        true
    }

    fn send(
        &self,
        whole: &Region,
        part: &Bounds,
        ends: &[Option<End>; 2],
        reporter: CopyReporter<'_>,
    ) -> Result<(), Failure> {
        let (number, direction) = match ends {
            [None, Some(to)] => (to.memory, Direction::Upload),
            [Some(from), None] => (from.memory, Direction::Download),
            [Some(from), Some(_)] => (from.memory, Direction::Within),
            [None, None] => unreachable!("the host is one holder"),
        };
        let memory = self.memory(number);
        let transfer = BoxTransfer {
            device: &*memory.attachment.device,
            whole,
            part,
        };
        let bytes = transfer.bytes();
        // A task's own copies stay queued ahead of its kernel, unless their time is wanted.
        let is_timed = match direction {
            Direction::Download => true,
            _ if reporter.is_traced => true,
            Direction::Within => false,
            Direction::Upload if !memory.attachment.upload.learns() => false,
            Direction::Upload => {
                reporter.purpose == Purpose::Prefetch
                    || bytes >= LARGE_BYTES
                    || memory.uploads.fetch_add(1, SeqCst).is_multiple_of(SAMPLED)
            }
        };
        let wait = |()| match is_timed {
            true => transfer.device.record(Stream::COPIES).wait(),
            false => Ok(()),
        };
        let _alone = lock(&memory.copying[direction as usize]);
        let started = Instant::now();
        match ends {
            [Some(from), Some(to)] => transfer.copy(from, to).and_then(wait),
            // SAFETY: the host holds the part; see the module's rules.
            [_, Some(to)] => unsafe { transfer.upload(to) }.and_then(wait),
            // SAFETY: the part is arriving at the host, and only a writable array ever left it.
            [Some(from), _] => unsafe { transfer.download(from) },
            [None, None] => Ok(()),
        }
        .inspect_err(|_| memory.has_failed_a_copy.store(true, SeqCst))?;
        let time = started..Instant::now();
        let (counter, link) = match direction {
            Direction::Upload => (Counter::BytesToDevice, Some(&memory.attachment.upload)),
            Direction::Download => (Counter::BytesFromDevice, Some(&memory.attachment.download)),
            Direction::Within => (Counter::BytesWithinDevice, None),
        };
        counter.add(bytes);
        if let Some(link) = link.filter(|_| is_timed) {
            link.record(bytes, (time.end - time.start).as_secs_f64());
        }
        (reporter.report)(Transfer {
            memory: number,
            direction,
            purpose: reporter.purpose,
            bytes,
            time,
        });
        Ok(())
    }
}

/// `None` for the host.
fn end(ledger: &Ledger, holder: Holder) -> Option<End> {
    let Holder::Replica(id) = holder else {
        return None;
    };
    let replica = &ledger.replicas[id];
    let of = replica.of.as_ref().expect("a holder is no temporary");
    Some(End {
        memory: replica.memory,
        allocation: replica.allocation.clone(),
        of: of.clone(),
    })
}
