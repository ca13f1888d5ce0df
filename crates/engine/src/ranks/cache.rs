//! The boxes of other ranks' data that one rank has room for.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::data::{Bounds, Handle};

/// A tiny box takes more to keep track of than to hold.
const MOST_ENTRIES: usize = 1 << 14;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) whole: Handle,
    pub(super) bounds: Bounds,
}

struct Entry {
    last_use: u64,
    bytes: usize,
}

/// Boxes may overlap, which only makes it hold less than it could.
#[derive(Default)]
pub(super) struct Cache {
    entries: FxHashMap<Key, Entry>,
    by_age: BTreeMap<u64, Key>,
    bytes: usize,
    clock: u64,
}

impl Cache {
    /// Later uses have larger numbers.
    pub(super) fn now(&self) -> u64 {
        self.clock
    }

    pub(super) fn touch(&mut self, whole: Handle, bounds: &Bounds, bytes: usize) {
        let (bounds, last_use) = (bounds.clone(), self.clock);
        let key = Key { whole, bounds };
        self.remove(&key);
        self.entries.insert(key.clone(), Entry { last_use, bytes });
        self.by_age.insert(self.clock, key);
        (self.clock, self.bytes) = (self.clock + 1, self.bytes.saturating_add(bytes));
    }

    fn remove(&mut self, key: &Key) {
        if let Some(Entry { last_use, bytes }) = self.entries.remove(key) {
            self.by_age.remove(&last_use);
            self.bytes = self.bytes.saturating_sub(bytes);
        }
    }

    /// Removes the oldest box if it is over `limit` bytes or has too many, unless it was used `since`.
    pub(super) fn overflow(&mut self, limit: usize, since: u64) -> Option<Key> {
        let is_full = self.bytes > limit || self.entries.len() > MOST_ENTRIES;
        let (&used, key) = self.by_age.first_key_value()?;
        let key = (is_full && used < since).then(|| key.clone())?;
        self.remove(&key);
        Some(key)
    }
}
