//! Allocating what grows with a grid. Memory that cannot be had is an error.

use anabranch_formats::require_memory;

use crate::error::{Result, invalid};

/// Fails unless `count` items can be allocated. `purpose` is the subject of the error's sentence.
pub(crate) fn require<T>(count: usize, purpose: &str) -> Result {
    require_memory(count as f64 * size_of::<T>() as f64, || purpose.into()).map_err(invalid)
}

/// Makes room for `more` items, and for as many again as there are.
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize, purpose: &str) -> Result {
    if items.capacity() - items.len() < more {
        let more = more.max(items.len());
        require::<T>(more, purpose)?;
        // Another thread may have taken it since.
        let refused = |_| {
            invalid(format!(
                "{purpose} needs more memory than the system grants"
            ))
        };
        items.try_reserve_exact(more).map_err(refused)?;
    }
    Ok(())
}

pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>, purpose: &str) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, items.len(), purpose)?;
    list.extend(items);
    Ok(list)
}
