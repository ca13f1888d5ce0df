//! A lock for sections of a few instructions. It takes one atomic update where a mutex takes two,
//! which is a tenth of an empty task.
//!
//! Ownership: the value belongs to whoever has set `locked`.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicBool, Backoff, UnsafeCell};

pub(super) struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    /// `section` must not panic, which would leave the lock held.
    #[inline(always)]
    pub(super) fn with<R>(&self, section: impl FnOnce(&mut T) -> R) -> R {
        let mut backoff = Backoff::default();
        while (self.locked.compare_exchange(false, true, Acquire, Relaxed)).is_err() {
            // It yields after a while, in case the holder has lost its core.
            backoff.pause();
        }
        // SAFETY: we have set `locked`.
        let result = self.value.with_mut(|value| section(unsafe { &mut *value }));
        self.locked.store(false, Release);
        result
    }
}

impl<T: Default> Default for SpinLock<T> {
    fn default() -> Self {
        Self {
            locked: AtomicBool::new(false),
            value: UnsafeCell::new(T::default()),
        }
    }
}
