//! Keeps what is costly to make, for the next launch.

use std::sync::Mutex;

use crate::lock;

/// Spare items. There are never more than were once in use together.
pub(crate) struct Pool<T>(Mutex<Vec<T>>);

impl<T> Pool<T> {
    /// A spare item, or else a new one.
    pub(crate) fn take<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let spare = lock(&self.0).pop();
        spare.map_or_else(make, Ok)
    }

    /// Keeps an item that is as good as new.
    pub(crate) fn put(&self, item: T) {
        lock(&self.0).push(item);
    }

    /// Drops the spare items.
    pub(crate) fn clear(&self) {
        let spare = std::mem::take(&mut *lock(&self.0));
        drop(spare);
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
