//! What an empty `Vec` or `String` counts as against the window, before a task has filled it.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::element::heap_bytes;

/// For each line of the program that gives a flow such values.
#[derive(Default)]
pub(crate) struct Sizes(BTreeMap<&'static Location<'static>, LastSize>);

/// The size that the last value from one line had when it was freed. It falls by at most a quarter
/// at a time, or one small value would let a whole window of large ones in.
#[derive(Clone)]
pub(crate) struct LastSize(Arc<AtomicUsize>);

impl Sizes {
    /// That of the caller's line. It is `guess` until a value has been freed.
    #[track_caller]
    pub(crate) fn of_caller(&mut self, guess: usize) -> LastSize {
        let first = || LastSize(Arc::new(guess.into()));
        self.0
            .entry(Location::caller())
            .or_insert_with(first)
            .clone()
    }
}

impl LastSize {
    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn record(&self, value: &dyn Any) {
        let (freed, before) = (heap_bytes(value).unwrap_or(0), self.bytes());
        self.0
            .store(freed.max(before - before.div_ceil(4)), Relaxed);
    }
}
