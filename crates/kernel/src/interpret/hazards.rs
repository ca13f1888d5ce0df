//! Finds data races and reads of unset shared memory.
//!
//! Two items race if they use one cell, unless both read, both are atomic, or something orders
//! them. A barrier orders the items of a group. Fences order any two, if one group has a fence and
//! then an atomic after its access, and the other an atomic and then a fence before its own. Which
//! atomics these are is not checked, so a wrong use of fences can go unreported.
//!
//! Groups run in turn, so two witnesses for each use of a cell are enough: one of an earlier group
//! races with whatever comes later, and of two items since the last barrier at least one is not
//! the current item.

use std::collections::HashMap;

use super::code::Code;
use super::machine::coordinates;
use crate::ir::{ArrayId, Place, SiteId, Space};
use crate::launch::{Grid, Groups};

/// How an item uses a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Use {
    Read,
    Write,
    Atomic,
}

impl Use {
    fn conflicts(self) -> &'static [Self] {
        match self {
            Self::Read => &[Self::Write, Self::Atomic],
            Self::Write => &[Self::Write, Self::Atomic, Self::Read],
            Self::Atomic => &[Self::Write, Self::Read],
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads it",
            Self::Write => "writes it",
            Self::Atomic => "updates it atomically",
        }
    }
}

#[derive(Clone, Copy)]
struct Access {
    group: u64,
    time: u64,
    item: u32,
    site: SiteId,
}

/// The witnesses of each use of each cell. The two may be the same.
type History = HashMap<(ArrayId, isize, Use), [Access; 2]>;

/// What the running group has done to order its accesses.
#[derive(Default)]
struct Ordering {
    last_barrier: u64,
    last_fence: Option<u64>,
    had_atomic: bool,
    /// It had an atomic and then a fence, so it sees what others have published.
    acquired: bool,
}

pub(super) struct Checker<'a> {
    code: &'a Code,
    groups: Groups,
    /// Whether the kernel may change each array. Nothing can race on the others.
    written: Vec<bool>,
    arguments: History,
    shared: History,
    /// For each group, the time of its last fence that an atomic followed.
    published: HashMap<u64, u64>,
    group: u64,
    ordering: Ordering,
    /// The number of accesses so far.
    time: u64,
}

impl<'a> Checker<'a> {
    pub fn new(code: &'a Code, grid: &Grid) -> Self {
        Self {
            code,
            groups: grid.into(),
            written: code.kernel.written(),
            arguments: History::new(),
            shared: History::new(),
            published: HashMap::new(),
            group: 0,
            ordering: Ordering::default(),
            time: 0,
        }
    }

    pub fn start_group(&mut self, group: u64) {
        self.group = group;
        self.ordering = Ordering::default();
        self.shared.clear();
    }

    pub fn barrier(&mut self) {
        self.ordering.last_barrier = self.time;
    }

    pub fn fence(&mut self) {
        self.ordering.last_fence = Some(self.time);
        self.ordering.acquired = self.ordering.had_atomic;
    }

    /// Records that `item` of the running group uses the cell at `offset`, or says why it may not.
    pub fn access(
        &mut self,
        item: u64,
        how: Use,
        place: &Place,
        index: &[u64],
        offset: isize,
    ) -> Result<(), String> {
        let array = &self.code.kernel.arrays[place.array.index()];
        let shared = match array.space {
            Space::Shared(_) => true,
            Space::Parameter(_) if self.written[place.array.index()] => false,
            Space::Parameter(_) | Space::Local(_) => return Ok(()),
        };
        self.time += 1;
        let now = Access {
            group: self.group,
            time: self.time,
            item: item as u32,
            site: place.site,
        };
        let key = |how| (place.array, offset, how);
        let history = if shared {
            &self.shared
        } else {
            &self.arguments
        };

        if shared && how != Use::Write && !history.contains_key(&key(Use::Write)) {
            return Err(format!(
                "shared `{}{index:?}` has not been set when {}",
                array.name,
                self.describe(now, how),
            ));
        }
        for &other in how.conflicts() {
            let mut witnesses = history.get(&key(other)).into_iter().flatten();
            if let Some(&before) = witnesses.find(|before| !self.ordered(before, &now)) {
                let cause = match before.group == now.group {
                    true => "with no barrier between them",
                    false if self.code.kernel.signature.grouped => "in different groups",
                    false => "in no fixed order",
                };
                return Err(format!(
                    "data race on `{}{index:?}`: {} and {}, {cause}",
                    array.name,
                    self.describe(before, other),
                    self.describe(now, how),
                ));
            }
        }

        let witnesses = match history.get(&key(how)) {
            Some(&[first, _]) if !self.ordered(&first, &now) => [first, now],
            Some(&[_, second]) if !self.ordered(&second, &now) => [second, now],
            _ => [now, now],
        };
        let history = if shared {
            &mut self.shared
        } else {
            &mut self.arguments
        };
        history.insert(key(how), witnesses);
        if how == Use::Atomic {
            self.ordering.had_atomic = true;
            self.published
                .extend(self.ordering.last_fence.map(|time| (self.group, time)));
        }
        Ok(())
    }

    fn ordered(&self, before: &Access, now: &Access) -> bool {
        let in_group = before.item == now.item || before.time <= self.ordering.last_barrier;
        let published = || {
            self.published
                .get(&before.group)
                .is_some_and(|&at| before.time <= at)
        };
        (before.group == now.group && in_group) || (self.ordering.acquired && published())
    }

    /// Names the item by its global id.
    fn describe(&self, access: Access, how: Use) -> String {
        let Groups {
            dimensions,
            count,
            size,
        } = self.groups;
        let group = coordinates(access.group, count);
        let local = coordinates(access.item.into(), size);
        let [x, y, z] = std::array::from_fn(|d| group[d] * size[d] + local[d]);
        let id = match dimensions {
            1 => x.to_string(),
            2 => format!("({x}, {y})"),
            _ => format!("({x}, {y}, {z})"),
        };
        let line = &self.code.kernel.sites[access.site.index()].line;
        format!("item {id} {} at {line}", how.verb())
    }
}
