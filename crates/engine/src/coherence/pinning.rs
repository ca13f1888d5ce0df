//! Locks the pages of the runtime's own arrays that move often, so that a GPU reads them directly.
//!
//! Ownership: the lock is dropped before the array's root lets go of its memory.
#![allow(unsafe_code)]

use std::any::Any;

use super::Memories;
use super::ledger::Ledger;
use crate::data::pages::Locked;

/// Locking pages takes about as long as copying them twice. A smaller array gains too little.
const MOVES: usize = 3;
const LEAST_BYTES: usize = 1 << 20;

/// What an array's root knows of its pages.
#[derive(Default)]
pub(super) struct Pinning {
    /// The bytes that have gone between the host and devices.
    moved: usize,
    was_tried: bool,
    held: Option<(Box<dyn Any + Send + Sync>, Locked)>,
}

impl Ledger {
    /// Counts a copy to or from the host. Says whether it is now time to pin the array.
    pub(super) fn count_move(&mut self, root: usize, bytes: usize) -> bool {
        let root = &mut self.roots[root];
        root.pinning.moved = root.pinning.moved.saturating_add(bytes);
        let size = root.whole.own_bytes().filter(|&size| size >= LEAST_BYTES);
        size.is_some_and(|size| root.pinning.moved / MOVES >= size)
            && !std::mem::replace(&mut root.pinning.was_tried, true)
    }
}

impl Memories {
    /// For a caller that keeps the root alive. A refusal only leaves its copies as slow as they were.
    pub(super) fn pin_pages(&self, root: usize, memory: usize) -> Option<()> {
        let whole = self.lock().roots[root].whole.clone();
        let (start, bytes) = (whole.lowest().ok()?, whole.own_bytes()?);
        let locked = Locked::new(start, bytes)?;
        // SAFETY: the root keeps the array, and no page is given back while `locked` lasts.
        let pin = unsafe { self.device(memory).pin(start, bytes) }?;
        self.lock().roots[root].pinning.held = Some((pin, locked));
        Some(())
    }
}
