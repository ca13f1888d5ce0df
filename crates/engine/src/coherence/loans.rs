//! Takes the program's arrays back from a flow that is left before its tasks have ended.

use std::sync::{Arc, Mutex, Weak};

use super::Tracked;
use crate::sync::lock;

/// The arrays that one flow has borrowed and has let devices hold. Any thread may have a clone.
#[derive(Clone, Default)]
pub struct Loans(Arc<Mutex<Vec<Weak<Tracked>>>>);

impl Loans {
    pub(crate) fn add(&self, array: &Arc<Tracked>) {
        lock(&self.0).push(Arc::downgrade(array));
    }

    /// Copies each array to the host as it is now, and for the last time. What a device computes
    /// afterwards is lost, and so cannot replace what the program has written by then.
    pub fn recall(&self) {
        let arrays = std::mem::take(&mut *lock(&self.0));
        (arrays.iter().filter_map(Weak::upgrade)).for_each(|array| array.recall());
    }
}
