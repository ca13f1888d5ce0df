//! Keeps what is costly to make, for the next launch.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Spare items. There are never more than were once in use together.
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Pool<T> {
    /// A spare item, or else a new one.
    pub(crate) fn take<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let spare = self.items().pop();
        spare.map_or_else(make, Ok)
    }

    /// Keeps an item that is as good as new.
    pub(crate) fn put(&self, item: T) {
        self.items().push(item);
    }

    /// Drops the spare items.
    pub(crate) fn clear(&self) {
        let spare = std::mem::take(&mut *self.items());
        drop(spare);
    }

    fn items(&self) -> MutexGuard<'_, Vec<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
