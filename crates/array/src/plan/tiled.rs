//! Keeps a costly temporary for a tile only, where one kernel reads it at several offsets.
//!
//! Its producer becomes a *prelude* of that kernel. Before each tile of items, the thread computes the rows
//! of the temporary that those read, into a buffer of its own. Only the few at the edges are computed twice.

use super::fuse::{Group, Kind};
use super::{Settings, Version};
use crate::run::launch::COUNTED;

/// The temporary must be this many tiles, and this many times the part that one row of items reads.
const LEAST_TILES: usize = 8;
const LEAST_REACHES: usize = 48;
/// With a longer reach, a tile would not stay in the cache.
const MOST_REACH: usize = 256 << 10;

pub(super) fn keep_for_tiles(
    groups: Vec<Group>,
    versions: &[Version],
    settings: Settings,
) -> Vec<Group> {
    let mut loads = vec![0; versions.len()];
    let all = groups.iter().flat_map(|group| &group.loads);
    (all.filter(|it| it.slot != COUNTED)).for_each(|it| loads[it.slot as usize] += 1);
    let mut result = Vec::<Group>::with_capacity(groups.len());
    for mut group in groups {
        while let Some(producer) =
            result.pop_if(|it| settings.fuses && suits(it, &group, versions, &loads, settings))
        {
            group.preludes.push(producer);
        }
        result.push(group);
    }
    result
}

fn suits(
    producer: &Group,
    consumer: &Group,
    versions: &[Version],
    loads: &[usize],
    settings: Settings,
) -> bool {
    let (Kind::Map, Kind::Map, [(store, _)], []) = (
        &producer.kind,
        &consumer.kind,
        &producer.stores[..],
        &producer.preludes[..],
    ) else {
        return false;
    };
    let (version, target) = (&versions[store.slot as usize], &consumer.stores[0].0.layout);
    let reads = || {
        consumer
            .loads
            .iter()
            .filter(|it| it.slot == store.slot)
            .map(|it| &it.layout)
    };
    let slowest = target
        .order()
        .into_iter()
        .find(|&axis| target.shape[axis] > 1);
    let (Some(axis), Some(first)) = (slowest, reads().next()) else {
        return false;
    };
    let rows = || reads().map(|layout| layout.cut(axis, 0..1).span());
    let reach = rows().map(|row| row.end).max().unwrap_or(0)
        - rows().map(|row| row.start).min().unwrap_or(0);
    // The producer fills whole indices of its own slowest axis.
    let unit = store
        .layout
        .axes()
        .filter(|axis| axis.0 > 1)
        .map(|axis| axis.1)
        .max();
    let reach = reach + unit.unwrap_or(0);
    let is_stored = |slot: u32| consumer.stores.iter().any(|it| it.0.slot == slot);
    (version.definition.is_some()
        && version.keeper.is_none()
        && store.layout.bytes() == version.bytes)
        && reads().count() == loads[store.slot as usize]
        && reads().all(|it| it.strides[axis] == first.strides[axis] && it.strides[axis] > 0)
        && version.bytes >= LEAST_TILES * settings.tile_bytes
        && reach as usize <= (version.bytes / settings.scaled(LEAST_REACHES).max(1)).min(MOST_REACH)
        && !producer.loads.iter().any(|it| is_stored(it.slot))
}
