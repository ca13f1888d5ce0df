//! Waiting on a thread of rayon's.
//!
//! A task on one of our workers may hand a job to rayon and wait for it. If every thread of rayon's
//! pool is meanwhile waiting for one of our tasks, nobody runs that job. Only then does such a thread
//! run rayon's jobs. At other times it just sleeps, because its caller may hold a lock that an
//! unrelated job wants.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::context;
use crate::stack;

/// How often a sleeping thread looks whether the pool needs it.
const INTERVAL: Duration = Duration::from_millis(1);

/// Rayon does not tell its pools apart, so this counts for all. That can only err towards helping.
static ASLEEP: AtomicUsize = AtomicUsize::new(0);

pub(super) fn is_on_rayon_thread() -> bool {
    rayon_core::current_thread_index().is_some()
}

/// Calls `sleep` with `limit`, or on a thread of rayon's with a shorter one.
pub(super) fn sleep(limit: Option<Duration>, sleep: impl FnOnce(Option<Duration>)) {
    if !is_on_rayon_thread() {
        return sleep(limit);
    }
    let (limit, started) = (limit.unwrap_or(INTERVAL).min(INTERVAL), Instant::now());
    ASLEEP.fetch_add(1, Relaxed);
    sleep(Some(limit));
    let all_slept = ASLEEP.fetch_sub(1, Relaxed) >= rayon_core::current_num_threads();
    if all_slept && started.elapsed() >= limit && !stack::is_nearly_full() {
        context::enter(None, None, rayon_core::yield_now);
    }
}
