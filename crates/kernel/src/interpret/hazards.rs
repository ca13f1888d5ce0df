//! Finds data races, reads of unset memory, and elements that a `write` leaves unset.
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
use super::machine::{Item, coordinates};
use super::{Memory, Stop};
use crate::ParameterType;
use crate::ir::{ArrayId, Place, SiteId, Space};
use crate::launch::{Grid, Groups};

/// How to write an update that several items make.
pub(super) const CURE: &str = "Update it with an atomic, such as `atomic_add` (`ab.atomic.add` or \
    `cuda.atomic.add` in Python), give each item an element of its own, or make it a reduction by \
    passing a flow's handle as `h.reduce(op)`";

const NO_MEMORY: Stop = Stop::OutOfMemory(
    "the checker has no memory left to note the launch's accesses: check it on smaller arrays",
);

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
    memory: &'a dyn Memory,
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
    pub fn new(code: &'a Code, grid: &Grid, memory: &'a dyn Memory) -> Self {
        Self {
            code,
            groups: grid.into(),
            memory,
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
    ) -> Result<(), Stop> {
        let array = &self.code.kernel.arrays[place.array.index()];
        let (shared, starts_unset) = match array.space {
            Space::Shared(_) => (true, true),
            Space::Parameter(position) => (false, self.memory.is_unset(position)),
            Space::Local(_) => return Ok(()),
        };
        if !starts_unset && !self.written[place.array.index()] {
            return Ok(());
        }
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

        if starts_unset && how != Use::Write && !history.contains_key(&key(Use::Write)) {
            return Err(Stop::Hazard(format!(
                "{}`{}{index:?}` has not been set when {}",
                if shared { "shared " } else { "" },
                array.name,
                self.describe(now, how),
            )));
        }
        for &other in how.conflicts() {
            let mut witnesses = history.get(&key(other)).into_iter().flatten();
            if let Some(&before) = witnesses.find(|before| !self.ordered(before, &now)) {
                let cause = match before.group == now.group {
                    true => "with no barrier between them",
                    false if self.code.kernel.signature.grouped => "in different groups",
                    false => "in no fixed order",
                };
                let line = |access: Access| &self.code.kernel.sites[access.site.index()].line;
                let cure = match how == Use::Read && line(before) == line(now) {
                    true => format!(". {CURE}"),
                    false => String::new(),
                };
                return Err(Stop::Hazard(format!(
                    "data race on `{}{index:?}`: {} and {}, {cause}{cure}",
                    array.name,
                    self.describe(before, other),
                    self.describe(now, how),
                )));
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
        history.try_reserve(1).map_err(|_| NO_MEMORY)?;
        history.insert(key(how), witnesses);
        if how == Use::Atomic {
            self.ordering.had_atomic = true;
            self.published.try_reserve(1).map_err(|_| NO_MEMORY)?;
            self.published
                .extend(self.ordering.last_fence.map(|time| (self.group, time)));
        }
        Ok(())
    }

    /// After the launch, finds an element that it was to replace and did not store.
    pub fn require_replaced(&self) -> Result<(), Stop> {
        let (kernel, memory) = (&self.code.kernel, self.memory);
        for (id, array) in (0..).map(ArrayId).zip(&kernel.arrays) {
            if let Space::Parameter(position) = array.space
                && let ParameterType::Array { axes, .. } = kernel.signature.parameters[position]
                && memory.is_replaced(position)
            {
                let (layout, parts) = (memory.layout(position), array.element.parts() as isize);
                let is_stored = |cell| {
                    let is_used = |how| self.arguments.contains_key(&(id, cell, how));
                    is_used(Use::Write) || is_used(Use::Atomic)
                };
                let is_unset = |index: &Vec<u64>| {
                    let steps = index.iter().zip(&layout.strides);
                    let offset: isize = steps.map(|(&at, stride)| at as isize * stride).sum();
                    !(0..parts).all(|part| is_stored(offset * parts + part))
                };
                let count = layout.shape.iter().product::<usize>() as u64;
                if let Some(index) = (0..count).map(|n| layout.index_of(n, axes)).find(is_unset) {
                    return Err(Stop::Hazard(format!(
                        "`{}{index:?}` is left unwritten, although the array is passed as `write`: \
                         store every element, or pass it as `update`",
                        array.name
                    )));
                }
            }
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
        let item = Item {
            group: coordinates(access.group, self.groups.count),
            local: coordinates(access.item.into(), self.groups.size),
        };
        let id = item.name(self.groups);
        let line = &self.code.kernel.sites[access.site.index()].line;
        format!("item {id} {} at {line}", how.verb())
    }
}
