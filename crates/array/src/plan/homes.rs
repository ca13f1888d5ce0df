//! Gives each stored version a block of memory.
//!
//! A version that dies passes its home on: to the result of the same kernel if each item reads only what
//! it then writes, and otherwise to the next version of its size. So a loop needs as few blocks as it has
//! live arrays, and they stay in the cache.

use super::Version;
use super::fuse::{Group, Kind};
use crate::record::{Place, Slot};
use crate::run::launch::COUNTED;

/// A larger home is not kept for later while another is allocated.
const MOST_IDLE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct Home {
    pub bytes: usize,
    /// The slot whose memory it is. Otherwise it is allocated for its first step.
    pub from: Option<u32>,
    /// The slot that gets it. Otherwise it is freed after its last step.
    pub to: Option<u32>,
    pub last_step: Option<usize>,
}

/// The homes, and that of each version which is stored.
pub(super) fn assign(
    groups: &[Group],
    versions: &[Version],
    slots: &[Slot],
) -> (Vec<Home>, Vec<Option<usize>>) {
    let mut last_use = vec![None; versions.len()];
    for (position, group) in groups.iter().enumerate() {
        used(group).for_each(|version| last_use[version] = Some(position));
    }
    let (mut homes, mut home_of, mut free) = (Vec::new(), vec![None; versions.len()], Vec::new());
    for (
        at,
        &Version {
            bytes,
            origin,
            keeper,
            ..
        },
    ) in versions.iter().enumerate()
    {
        if origin.is_some_and(|slot| slots[slot as usize].has_memory) {
            home_of[at] = Some(homes.len());
            free.extend((keeper.is_none() && last_use[at].is_none()).then_some(homes.len()));
            homes.push(Home {
                bytes,
                from: origin,
                ..Home::default()
            });
        }
    }
    for (position, group) in groups.iter().enumerate() {
        let is_dying = |&version: &usize| {
            last_use[version] == Some(position) && versions[version].keeper.is_none()
        };
        let mut dying = Vec::from_iter(used(group).filter(is_dying));
        dying.sort_unstable();
        dying.dedup();
        for version in used(group) {
            if home_of[version].is_some() {
                continue;
            }
            let bytes = versions[version].bytes;
            let in_place = |&old: &usize| {
                versions[old].bytes == bytes && can_replace(group, old, version, bytes)
            };
            home_of[version] = if let Some(at) = dying.iter().position(in_place) {
                home_of[dying.swap_remove(at)]
            } else if let Some(at) = free.iter().rposition(|&home| homes[home].bytes == bytes) {
                Some(free.remove(at))
            } else {
                free.retain(|&home| homes[home].bytes.min(bytes) <= MOST_IDLE_BYTES);
                homes.push(Home {
                    bytes,
                    ..Home::default()
                });
                Some(homes.len() - 1)
            };
        }
        free.extend(dying.into_iter().filter_map(|version| home_of[version]));
    }
    for (version, home) in versions
        .iter()
        .zip(&home_of)
        .filter(|it| it.0.keeper.is_some())
    {
        home.inspect(|&home| homes[home].to = version.keeper);
    }
    (homes, home_of)
}

/// Those that it loads come first.
fn used(group: &Group) -> impl Iterator<Item = usize> {
    let is_tiled = |slot: u32| group.preludes.iter().any(|it| it.stores[0].0.slot == slot);
    let loads = group
        .preludes
        .iter()
        .chain([group])
        .flat_map(|it| &it.loads);
    let slots = loads
        .chain(group.stores.iter().map(|store| &store.0))
        .map(|place| place.slot);
    slots
        .filter(move |&slot| slot != COUNTED && !is_tiled(slot))
        .map(|slot| slot as usize)
}

/// Whether the kernel fills `new`, and each item reads of `old` just the element that it writes there.
fn can_replace(group: &Group, old: usize, new: usize, bytes: usize) -> bool {
    let is_of = |version: usize| move |place: &&Place| place.slot as usize == version;
    let stores = || group.stores.iter().map(|store| &store.0);
    (group.kind == Kind::Map && group.preludes.is_empty())
        && stores().find(is_of(old)).is_none()
        && group.loads.iter().find(is_of(new)).is_none()
        && stores().find(is_of(new)).is_some_and(|store| {
            let mut loads = group.loads.iter().filter(is_of(old));
            store.layout.bytes() == bytes && loads.all(|load| load.layout.is_same(&store.layout))
        })
}
