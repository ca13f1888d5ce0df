//! A borrowed job that other threads may run for a while.
//!
//! Ownership: a helper may turn up after the borrow has ended. It reaches the job only under a read
//! lock, and the lender empties that lock before it returns or unwinds. So the lender waits only for
//! helpers that are at work, never for one that has yet to start.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError, RwLock};

use crate::sync::Backoff;

pub(crate) type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
pub(super) struct Loan {
    job: RwLock<Option<Job<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Loan {
    /// Lets helpers run `job` while `meanwhile` runs. A helper's panic continues here.
    pub(super) fn lend(&self, job: Job<'_>, meanwhile: impl FnOnce()) {
        // SAFETY: only the lifetime changes, and every use ends below; see the module's rules.
        self.set(Some(unsafe {
            std::mem::transmute::<Job<'_>, Job<'static>>(job)
        }));
        let own = catch_unwind(AssertUnwindSafe(meanwhile));
        self.set(None);
        let helpers = (self.panic.lock().unwrap_or_else(PoisonError::into_inner)).take();
        if let Some(payload) = own.err().or(helpers) {
            resume_unwind(payload);
        }
    }

    /// Runs the job, if it is still lent.
    pub(super) fn help(&self) {
        if let Ok(lent) = self.job.try_read()
            && let Some(job) = *lent
            && let Err(payload) = catch_unwind(AssertUnwindSafe(job))
        {
            (self.panic.lock().unwrap_or_else(PoisonError::into_inner)).get_or_insert(payload);
        }
    }

    /// It spins first, since the last helper usually ends sooner than a sleeping thread wakes.
    fn set(&self, job: Option<Job<'static>>) {
        let mut backoff = Backoff::default();
        while self.job.try_write().map(|mut lent| *lent = job).is_err() {
            if !backoff.pause_if_patient() {
                *self.job.write().unwrap_or_else(PoisonError::into_inner) = job;
                return;
            }
        }
    }
}
