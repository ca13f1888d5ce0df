//! Synchronisation primitives: the standard library's, or loom's when model checking.

use std::ops::Deref;
use std::sync::PoisonError;
use std::time::Duration;

use anabranch_base::pause::try_yield;
#[cfg(not(loom))]
use anabranch_base::pause::yield_or_sleep;
#[cfg(loom)]
pub(crate) use loom::{cell::UnsafeCell, thread, thread_local};
#[cfg(loom)]
use loom::{sync as imp, thread::yield_now as yield_or_sleep};
#[cfg(not(loom))]
use std::sync as imp;
#[cfg(not(loom))]
pub(crate) use std::{thread, thread_local};

pub(crate) use imp::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize, fence};

/// A cell with loom's interface, which lets loom see each access.
#[cfg(not(loom))]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, f: impl FnOnce(*const T) -> R) -> R {
        f(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
        f(self.0.get())
    }
}

/// A mutex without poisoning: no user code runs under the engine's locks.
#[derive(Default)]
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> imp::MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Likewise for the standard library's mutex, which code outside the model checks uses.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts one thread to sleep. A wake-up that comes first is kept, so none is lost.
#[derive(Default)]
pub(crate) struct Parker {
    woken: Mutex<bool>,
    signal: imp::Condvar,
}

impl Parker {
    /// May return early: callers check their condition again.
    pub(crate) fn park(&self, limit: Option<Duration>) {
        let mut woken = self.woken.lock();
        if !*woken {
            woken = match limit {
                None => (self.signal.wait(woken)).unwrap_or_else(PoisonError::into_inner),
                Some(limit) => {
                    let timed = self.signal.wait_timeout(woken, limit);
                    timed.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
        *woken = false;
    }

    pub(crate) fn unpark(&self) {
        *self.woken.lock() = true;
        self.signal.notify_one();
    }
}

/// Keeps a value off its neighbours' cache lines, which processors fetch in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

impl<T> Deref for Padded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Waits for another thread without sleeping: first by spinning, then by yielding, in case that
/// thread needs this core.
#[derive(Default)]
pub(crate) struct Backoff {
    rounds: u32,
}

impl Backoff {
    const SPINNING_ROUNDS: u32 = if cfg!(loom) { 0 } else { 16 };
    /// Together about as long as it takes to wake a sleeping thread.
    const PATIENT_ROUNDS: u32 = if cfg!(loom) { 0 } else { 128 };

    pub(crate) fn pause(&mut self) {
        if !self.spin() {
            yield_or_sleep();
        }
    }

    /// Pauses, or returns false when it is time to sleep instead. On crowded cores that is as soon
    /// as it has spun.
    pub(crate) fn pause_if_patient(&mut self) -> bool {
        (0..Self::PATIENT_ROUNDS).contains(&self.rounds) && (self.spin() || try_yield())
    }

    /// Counts a round, and returns whether it was one of spinning.
    fn spin(&mut self) -> bool {
        let spins = (0..Self::SPINNING_ROUNDS).contains(&self.rounds);
        self.rounds = self.rounds.saturating_add(1);
        if spins {
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        spins
    }
}
