//! Letting other threads run for a moment, whether or not the cores are free.
//!
//! Yielding is the quickest way to wait while nobody else wants the core, or while those who do are
//! waiting too. But a thread that yields to a busy one loses a whole time slice, and has to wait for
//! the end of it even if its news came at once. A thread that sleeps gets the core back when it wakes.
//!
//! So a yield that takes long marks the cores as *crowded*, and waits sleep for a while. That while
//! is short at first, since one slow yield may be an accident, and grows as long as more follow.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// In microseconds, as are all numbers here. It is less than a scheduler's time slice.
const SLOW_YIELD: u64 = 500;
const SHORTEST_PERIOD: u64 = 1_000;
const LONGEST_PERIOD: u64 = 256_000;
/// A slow yield that starts this soon after a crowded period shows that the crowd is still there.
const RELAPSE: u64 = 20_000;
/// The system's timers make it several times as long.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);

static CROWDING: Crowding = Crowding::new();

/// Threads update it without a lock. If they race, a period is only longer or shorter.
struct Crowding {
    until: AtomicU64,
    period: AtomicU64,
}

impl Crowding {
    const fn new() -> Self {
        Self {
            until: AtomicU64::new(0),
            period: AtomicU64::new(0),
        }
    }

    fn holds_at(&self, time: u64) -> bool {
        time < self.until.load(Relaxed)
    }

    fn note_yield(&self, start: u64, end: u64) {
        if end - start < SLOW_YIELD || self.holds_at(end) {
            return;
        }
        let is_relapse = start < self.until.load(Relaxed) + RELAPSE;
        let period = u64::from(is_relapse) * 4 * self.period.load(Relaxed);
        let period = period.clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        self.period.store(period, Relaxed);
        self.until.store(end + period, Relaxed);
    }
}

fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// Yields the core, unless the cores are crowded. It then returns false, and the caller should sleep.
pub fn try_yield() -> bool {
    let start = now();
    if CROWDING.holds_at(start) {
        return false;
    }
    std::thread::yield_now();
    CROWDING.note_yield(start, now());
    true
}

/// Yields the core, or sleeps as briefly as it can if the cores are crowded.
pub fn yield_or_sleep() {
    if !try_yield() {
        std::thread::sleep(SHORTEST_SLEEP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that a wait of ten seconds spends in yields, and asleep.
    fn wait(yield_takes: impl Fn(u64) -> u64) -> (u64, u64) {
        let (crowding, mut yielding, mut asleep) = (Crowding::new(), 0, 0);
        while let time @ ..10_000_000 = yielding + asleep {
            if crowding.holds_at(time) {
                asleep += 50;
            } else {
                crowding.note_yield(time, time + yield_takes(time));
                yielding += yield_takes(time);
            }
        }
        (yielding, asleep)
    }

    #[test]
    fn beside_a_busy_process_a_wait_hardly_yields() {
        let (yielding, _) = wait(|_| 3_000);
        assert!(yielding < 200_000, "{yielding}");
    }

    #[test]
    fn on_free_cores_a_wait_hardly_sleeps() {
        assert_eq!(wait(|_| 20).1, 0);
        let (_, asleep) = wait(|time| if time % 100_000 < 20 { 2_000 } else { 20 });
        assert!(asleep <= 100_000, "after accidents: {asleep}");
        let (_, asleep) = wait(|time| if time < 1_000_000 { 3_000 } else { 20 });
        assert!(asleep < 1_300_000, "once the crowd has gone: {asleep}");
    }
}
