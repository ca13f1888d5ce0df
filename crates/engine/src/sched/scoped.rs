//! A borrowed closure that other threads may call for a while.
//!
//! Ownership: a helper may turn up after the borrow has ended. It reaches the closure only under a
//! read lock, and the owner empties that lock before it returns or unwinds. So the owner waits only
//! for helpers that are at work, never for one that has yet to start.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::Duration;

use super::rayon;
use crate::sync::{Backoff, lock};

/// How often an owner that must not block looks whether its helpers have returned.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

pub(super) type SharedFn<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
pub(super) struct ScopedFn {
    code: RwLock<Option<SharedFn<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl ScopedFn {
    /// Lets helpers call `code` while `meanwhile` runs. A helper's panic continues here.
    pub(super) fn share(&self, code: SharedFn<'_>, meanwhile: impl FnOnce()) {
        // SAFETY: only the lifetime changes, and every use ends below; see the module's rules.
        let code = unsafe { std::mem::transmute::<SharedFn<'_>, SharedFn<'static>>(code) };
        self.set(Some(code));
        let own = catch_unwind(AssertUnwindSafe(meanwhile));
        self.set(None);
        let helpers = lock(&self.panic).take();
        if let Some(payload) = own.err().or(helpers) {
            resume_unwind(payload);
        }
    }

    /// Calls the closure, if it is still shared.
    pub(super) fn help(&self) {
        if let Ok(shared) = self.code.try_read()
            && let Some(code) = *shared
            && let Err(payload) = catch_unwind(AssertUnwindSafe(code))
        {
            lock(&self.panic).get_or_insert(payload);
        }
    }

    /// It spins first, since the last helper usually ends sooner than a sleeping thread wakes.
    fn set(&self, code: Option<SharedFn<'static>>) {
        let mut backoff = Backoff::default();
        while self.code.try_write().map(|mut old| *old = code).is_err() {
            if backoff.pause_if_patient() {
                continue;
            } else if !rayon::is_on_rayon_thread() {
                *self.code.write().unwrap_or_else(PoisonError::into_inner) = code;
                return;
            }
            rayon::sleep(Some(POLL_INTERVAL), |_| std::thread::sleep(POLL_INTERVAL));
        }
    }
}
