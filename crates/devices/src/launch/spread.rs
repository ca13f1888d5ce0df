//! Decides how many threads a launch deserves, and deals its units out to them.
//!
//! The number of items says little about time, and even the same kernel on the same grid may loop a
//! million times more than before. So a launch is shared at once only if the last of its size was
//! long. Any other starts on the calling thread, in growing chunks, and is shared as soon as the
//! clock shows that the rest is worth it.
//!
//! Each worker starts on a share of its own and then helps with the others. A repeated launch thus
//! finds most of its data in the cache of the core that had it last time.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::time::Instant;

use anabranch_engine::{Failure, Runtime, current_worker};
use anabranch_kernel::launch::Grid;

use crate::{Result, stop};

/// Times are counted in ticks. One is the least work that pays for a thread which is awake.
const TICK_NANOS: u64 = 2_500;
/// The least that pays for one more thread if it has to be woken.
const TICKS_TO_WAKE: u64 = 8;
/// A shorter measurement is mostly the cost of starting.
const RELIABLE_NANOS: u64 = 2_000;
/// The calling thread's first chunk is this fraction of an even share.
const FIRST_CHUNKS_PER_THREAD: u64 = 8;
const GROWTH: u64 = 4;
/// A thread claims this fraction of what is left of a share, so that all end together.
const CLAIMS_PER_THREAD: u64 = 4;
/// The smallest claim, as a fraction of an even share of the whole. It is half a tick at least.
const MOST_CLAIMS_PER_THREAD: u64 = 32;

/// For each power of two of items, the ticks that the last such launch took.
pub(super) struct RecentTimes([AtomicU16; 64]);

impl RecentTimes {
    pub fn new() -> Self {
        Self([const { AtomicU16::new(0) }; 64])
    }

    #[inline]
    pub fn of(&self, grid: &Grid) -> &AtomicU16 {
        let items: u64 = grid.global_size().iter().product();
        &self.0[items.ilog2() as usize]
    }
}

/// The threads that a launch may have, and what each costs.
#[derive(Clone, Copy)]
pub(super) struct Threads {
    count: u64,
    ticks_each: u64,
}

impl Threads {
    /// Threads that are not woken for a short launch, and so cost little.
    pub fn awake(threads: usize) -> Self {
        Self {
            count: threads as u64,
            ticks_each: 1,
        }
    }

    /// Those of a direct launch.
    #[inline]
    pub fn of_direct(runtime: &Runtime) -> Self {
        match current_worker() {
            None => Self::awake(runtime.threads()),
            // Inside a task it takes a nested flow to reach other threads, which costs more.
            Some(_) => Self::asleep(runtime.threads()),
        }
    }

    pub fn asleep(threads: usize) -> Self {
        Self {
            count: threads as u64,
            ticks_each: TICKS_TO_WAKE,
        }
    }
}

fn ticks(nanos: u64) -> u16 {
    (nanos / TICK_NANOS).try_into().unwrap_or(u16::MAX)
}

/// Short launches on many threads would fight over the recent time if each wrote to it.
fn note(recent: &AtomicU16, nanos: u64) {
    if recent.load(Relaxed) != ticks(nanos) {
        recent.store(ticks(nanos), Relaxed);
    }
}

fn nanos_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

/// Runs units from the first on, and gives the rest if they are worth sharing.
#[inline]
pub(super) fn start(
    recent: &AtomicU16,
    units: u64,
    available: Threads,
    run: impl Fn(Range<u64>) -> Result,
) -> Result<Option<Remainder>> {
    let threads = units.min(available.count);
    if threads <= 1 {
        return run(0..units).map(|()| None);
    }
    let worth = |ticks: u16| threads.min(u64::from(ticks) / available.ticks_each);
    let last = recent.load(Relaxed);
    if worth(last) > 1 {
        return Ok(Some(Remainder::new(0..units, worth(last), last, 0)));
    }
    let (started, mut done) = (Instant::now(), 0);
    let mut chunk = units.div_ceil(FIRST_CHUNKS_PER_THREAD * threads);
    loop {
        let end = done + chunk.min(units - done);
        run(done..end)?;
        (done, chunk) = (end, chunk.saturating_mul(GROWTH));
        let (nanos, left) = (nanos_since(started), units - done);
        if left == 0 {
            note(recent, nanos);
            return Ok(None);
        }
        let expected = ticks((nanos as f64 * left as f64 / done as f64) as u64);
        if nanos >= RELIABLE_NANOS && worth(expected) > 1 && left > 1 {
            return Ok(Some(Remainder::new(
                done..units,
                worth(expected),
                expected,
                nanos,
            )));
        }
    }
}

/// The units of a launch that no thread has claimed yet.
pub(super) struct Remainder {
    /// One for each thread.
    shares: Box<[Share]>,
    smallest_claim: u64,
    is_long: bool,
    /// Units that no thread has reported done.
    left: AtomicU64,
    /// The time that all threads have spent so far.
    nanos: AtomicU64,
    failure: OnceLock<Failure>,
}

/// Apart from the others, so that claims on different shares do not contend.
#[repr(align(128))]
struct Share {
    next: AtomicU64,
    end: u64,
}

impl Remainder {
    /// The units should take `ticks`, and the launch has already taken `nanos`.
    fn new(units: Range<u64>, threads: u64, ticks: u16, nanos: u64) -> Self {
        let threads = threads.max(1);
        let even = (units.end - units.start).div_ceil(threads);
        let edge = |share: u64| units.end.min(units.start + share * even);
        let share = |share| Share {
            next: edge(share).into(),
            end: edge(share + 1),
        };
        Self {
            shares: (0..threads).map(share).collect(),
            smallest_claim: even
                .div_ceil((2 * u64::from(ticks) / threads).clamp(1, MOST_CLAIMS_PER_THREAD)),
            is_long: u64::from(ticks) >= 2 * TICKS_TO_WAKE,
            left: (units.end - units.start).into(),
            nanos: nanos.into(),
            failure: OnceLock::new(),
        }
    }

    /// Whether it pays to wake a thread.
    pub fn is_long(&self) -> bool {
        self.is_long
    }

    /// How many threads should call [`Self::work`]. One is enough.
    pub fn threads(&self) -> usize {
        self.shares.len()
    }

    /// The first failure of any thread.
    pub fn failure(&self) -> Option<Failure> {
        self.failure.get().cloned()
    }

    /// Whether every unit has run, or never will.
    pub fn has_ended(&self) -> bool {
        self.left.load(Relaxed) == 0 || self.failure.get().is_some()
    }

    /// Claims and runs units until none is left, or any thread fails.
    pub fn work(&self, recent: &AtomicU16, run: impl Fn(Range<u64>) -> Result) -> Result {
        let (started, mut done) = (Instant::now(), 0);
        for units in self.claims(current_worker().unwrap_or(0)) {
            done += units.end - units.start;
            if let Err(failure) = stop::SHARED_FAILURE.set(&self.failure, || run(units)) {
                return Err(self.fail(failure));
            }
        }
        if done > 0 {
            self.nanos.fetch_add(nanos_since(started), Relaxed);
            if self.left.fetch_sub(done, AcqRel) == done {
                note(recent, self.nanos.load(Relaxed));
            }
        }
        Ok(())
    }

    /// Stops the other threads, and gives the first failure.
    pub fn fail(&self, failure: Failure) -> Failure {
        for share in &self.shares {
            share.next.store(share.end, Relaxed);
        }
        self.failure.get_or_init(|| failure).clone()
    }

    fn claims(&self, worker: usize) -> impl Iterator<Item = Range<u64>> {
        let (before, from_own) = self.shares.split_at(worker % self.threads());
        let shares = from_own.iter().chain(before);
        shares.flat_map(|share| std::iter::from_fn(|| share.claim(self.smallest_claim)))
    }
}

impl Share {
    fn claim(&self, smallest: u64) -> Option<Range<u64>> {
        let end_of = |first: u64| {
            let left = self.end - first;
            first + (left / CLAIMS_PER_THREAD).max(smallest).min(left)
        };
        let advance = |first| (first < self.end).then(|| end_of(first));
        let first = self.next.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(first..end_of(first))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use anabranch_engine::ErrorKind;

    use super::*;
    use anabranch_engine::Stage;

    /// The ranges that a launch ran, in order, and on how many threads.
    fn ranges(recent: u16, units: u64, threads: usize) -> (Vec<Range<u64>>, usize) {
        let (recent, ranges) = (AtomicU16::new(recent), Mutex::new(Vec::new()));
        let run = |units| {
            ranges.lock().unwrap().push(units);
            Ok(())
        };
        let rest = start(&recent, units, Threads::awake(threads), run).unwrap();
        std::thread::scope(|scope| {
            for rest in rest
                .iter()
                .flat_map(|rest| std::iter::repeat_n(rest, rest.threads()))
            {
                scope.spawn(|| rest.work(&recent, run).unwrap());
            }
        });
        let mut ranges = ranges.into_inner().unwrap();
        ranges.sort_by_key(|range| range.start);
        (ranges, rest.map_or(1, |rest| rest.threads()))
    }

    #[test]
    fn every_unit_runs_exactly_once() {
        for units in [1, 2, 3, 17, 1000, (1 << 63) - 1] {
            for (recent, threads) in [(0, 1), (0, 2), (0, 7), (3, 7), (u16::MAX, 4)] {
                let follow = |next, range: &Range<u64>| {
                    (range.start == next && !range.is_empty()).then_some(range.end)
                };
                let (ranges, _) = ranges(recent, units, threads);
                assert_eq!(ranges.iter().try_fold(0, follow), Some(units), "{ranges:?}");
            }
        }
    }

    #[test]
    fn a_launch_gets_the_threads_that_the_last_one_kept_busy() {
        assert_eq!(ranges(3, 1000, 8).1, 3);
        assert_eq!(ranges(100, 1000, 8).1, 8);
        assert_eq!(ranges(100, 2, 8).1, 2);
    }

    #[test]
    fn a_short_launch_is_shared_only_with_threads_that_are_awake() {
        let rest = |available| start(&AtomicU16::new(4), 2, available, |_| Ok(())).unwrap();
        assert!(rest(Threads::awake(2)).is_some_and(|rest| !rest.is_long()));
        assert!(rest(Threads::asleep(2)).is_none());
    }

    #[test]
    fn a_launch_that_proves_slow_is_shared() {
        let slow = |_| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            Ok(())
        };
        let rest = start(&AtomicU16::new(0), 64, Threads::asleep(4), slow)
            .unwrap()
            .unwrap();
        assert_eq!(
            (rest.threads(), rest.claims(0).next().unwrap().start),
            (4, 2)
        );
    }

    #[test]
    fn each_worker_starts_on_its_own_share() {
        let rest = Remainder::new(0..900, 3, 99, 0);
        let starts = [2, 0, 1].map(|worker| rest.claims(worker).next().unwrap().start);
        assert_eq!(starts, [600, 0, 300]);
    }

    #[test]
    fn nothing_is_claimed_after_a_failure() {
        let (rest, recent) = (Remainder::new(0..1000, 2, 99, 0), AtomicU16::new(0));
        let fail = |_| {
            Err(Failure::new(
                ErrorKind::KernelFault,
                Stage::Faulted,
                "stopped",
            ))
        };
        assert!(rest.work(&recent, fail).is_err());
        assert!(rest.claims(0).next().is_none() && rest.failure().is_some());
    }
}
