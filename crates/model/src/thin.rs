//! Choosing which entries to keep when there are too many.

use std::collections::HashMap;

/// Keeps `limit` of `items`, which are oldest first and stay so. The oldest go first, but from the
/// most crowded sizes, so that the regression keeps its range.
pub(crate) fn thin<T>(items: &mut Vec<T>, limit: usize, size: impl Fn(&T) -> f64) {
    if items.len() <= limit {
        return;
    }
    let mut newer_by_octave = HashMap::new();
    let mut ranked: Vec<(usize, usize)> = (items.iter().enumerate().rev())
        .map(|(index, item)| {
            let newer = newer_by_octave.entry(size(item).log2().floor() as i32);
            (*newer.and_modify(|newer| *newer += 1).or_insert(0), index)
        })
        .collect();
    ranked.sort_by_key(|&(newer, _)| newer);
    let mut kept = vec![false; items.len()];
    for &(_, index) in &ranked[..limit] {
        kept[index] = true;
    }
    let mut kept = kept.into_iter();
    items.retain(|_| kept.next() == Some(true));
}
