//! How workers sleep without sleeping through new work.
//!
//! A worker is busy, searching or asleep. The rule is: *while there is work that any worker could
//! take, and one is asleep, some worker is searching.* Three places keep it:
//!
//! - Whoever fills an empty queue calls [`Sleep::published`]. Adding to a queue that holds work
//!   already changes nothing about the rule.
//! - A worker that gives up searching counts itself asleep, and looks once more.
//! - The last searcher to find work looks once more, and wakes a replacement if there is more.
//!
//! Each writes its own side, passes a sequentially consistent fence, and reads the other side. Of
//! two such fences one comes first, so the publisher sees the sleeper or the sleeper sees the work.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::{AtomicUsize, Mutex, Padded, Parker, fence};

pub(crate) struct Sleep {
    /// The length of `asleep`. It has its own line because every publisher reads it.
    sleepers: Padded<AtomicUsize>,
    searchers: Padded<AtomicUsize>,
    asleep: Mutex<Vec<usize>>,
    parkers: Box<[Parker]>,
}

impl Sleep {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            sleepers: Padded::default(),
            searchers: Padded::default(),
            asleep: Mutex::default(),
            parkers: (0..threads).map(|_| Parker::default()).collect(),
        }
    }

    /// Call after filling an empty queue. It includes the fence.
    #[inline]
    pub(crate) fn published(&self) {
        fence(SeqCst);
        self.wake_searcher();
    }

    /// As [`Sleep::published`], for a caller that has passed the fence.
    #[inline]
    pub(super) fn wake_searcher(&self) {
        if self.sleepers.load(Relaxed) > 0 && self.searchers.load(Relaxed) == 0 {
            self.wake(|asleep| asleep.len().checked_sub(1));
        }
    }

    /// Call after publishing work that only `worker` may take.
    pub(crate) fn published_for(&self, worker: usize) {
        self.wake(|asleep| asleep.iter().position(|&sleeper| sleeper == worker));
    }

    #[cold]
    fn wake(&self, choose: impl FnOnce(&[usize]) -> Option<usize>) {
        if let Some(worker) = self.resume_searching(choose) {
            self.parkers[worker].unpark();
        }
    }

    fn resume_searching(&self, choose: impl FnOnce(&[usize]) -> Option<usize>) -> Option<usize> {
        let mut asleep = self.asleep.lock();
        let position = choose(&asleep)?;
        self.start_searching();
        self.sleepers.fetch_sub(1, Relaxed);
        Some(asleep.swap_remove(position))
    }

    pub(crate) fn start_searching(&self) {
        self.searchers.fetch_add(1, Relaxed);
    }

    pub(crate) fn stop_searching(&self, more_work: impl FnOnce() -> bool) {
        if self.searchers.fetch_sub(1, Relaxed) == 1 {
            fence(SeqCst);
            if self.sleepers.load(Relaxed) > 0 && more_work() {
                self.published();
            }
        }
    }

    /// Turns a searcher into a sleeper unless there is work. It returns as a searcher.
    pub(crate) fn sleep(&self, worker: usize, has_work: impl FnOnce() -> bool) {
        {
            let mut asleep = self.asleep.lock();
            asleep.push(worker);
            self.sleepers.fetch_add(1, Relaxed);
            self.searchers.fetch_sub(1, Relaxed);
        }
        fence(SeqCst);
        if !has_work() {
            self.parkers[worker].park(None);
        }
        self.resume_searching(|asleep| asleep.iter().position(|&sleeper| sleeper == worker));
    }
}
