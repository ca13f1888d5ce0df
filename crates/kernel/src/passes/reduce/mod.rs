//! Makes a kernel's updates of a reduction's array free of races, with no atomics.
//!
//! The kernel becomes one for a bounded number of *slots*. Each slot runs some of the items one after
//! another, and has a copy of the array to itself. The caller fills the copies with the operator's
//! identity, and combines them afterwards. Which slot runs an item follows from the shapes alone, and
//! so does every rounding.
//!
//! Slots come in *teams*. A team takes a box of the items, and its slots, which are its *lanes*, take
//! neighbouring items at each turn. With groups, a team is a group that takes a box of the groups.

mod facts;
mod slots;
mod updates;

use crate::ir::{ArrayId, Binary, Kernel, Space};
use crate::launch::{Groups, MAX_AXES};
use crate::{ElementType, Line};
use facts::{Facts, LOCAL};

/// A launch gets a slot for this many items, within the bounds below.
const ITEMS_PER_SLOT: u64 = 256;
const LEAST_SLOTS: u64 = 4096;
const MOST_SLOTS: u64 = 1 << 18;
/// Groups are large, and threads and devices need enough of them.
const LEAST_TEAMS: u64 = 64;
/// All copies together have one element for this many items, or else [`LEAST_ELEMENTS`].
const ITEMS_PER_ELEMENT: u64 = 8;
const LEAST_ELEMENTS: u64 = 1 << 16;
/// A `forall` may always have so many copies, however large the array.
const LEAST_COPIES: u64 = 4;
/// What the lanes of a team take at each turn: two vector registers, or one transaction of a GPU.
const TURN_BYTES: u64 = 128;
const MOST_LANES: u64 = 32;

/// A kernel for slots. Its parameters are the original's, and then those of [`Teams::numbers`].
pub struct Reduction {
    /// Each array that has copies has an axis of teams before its own, and one of lanes after them.
    pub kernel: Kernel,
    /// The position of each such array, and whether each lane needs a copy rather than each team.
    pub copied: Vec<(usize, bool)>,
    /// The dimensions, from the one along which items are nearest in memory.
    order: [usize; 3],
    /// The size of the largest element that is reduced.
    element_size: u64,
}

/// Why a kernel that is sure to race is no reduction.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{line}: {message}")]
pub struct Misuse {
    line: Line,
    message: String,
}

/// How one launch is dealt out.
#[derive(Clone, Copy, Debug)]
pub struct Teams {
    /// How many there are.
    pub count: u64,
    /// The slots of each.
    pub lanes: u64,
    /// The values of the kernel's added parameters.
    pub numbers: [u64; slots::PARAMETERS],
}

/// Which ids differ among the items of a launch. With the operators, it is all that the code depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Varying(u8);

impl Varying {
    /// Those of a launch of `groups`.
    pub fn of(groups: &Groups) -> Self {
        let lengths = groups.count.iter().chain(&groups.size);
        Self((lengths.enumerate()).fold(0, |all, (bit, &n)| all | u8::from(n > 1) << bit))
    }
}

impl Reduction {
    /// `operators` has the position of each array that is reduced, and its operator. There is no
    /// reduction if `kernel` can run as it is, or has to because its updates are of another kind.
    pub fn of(
        kernel: &Kernel,
        operators: &[(usize, Binary)],
        varying: Varying,
    ) -> Result<Option<Self>, Misuse> {
        let (facts, mut copied, mut element_size) = (Facts::of(kernel), Vec::new(), 1);
        for (id, array) in (0..).map(ArrayId).zip(&kernel.arrays) {
            let is_it = |(position, _): &&(usize, _)| array.space == Space::Parameter(*position);
            let (Some(&(position, operator)), Some(accesses)) =
                (operators.iter().find(is_it), facts.updates_of(kernel, id))
            else {
                continue;
            };
            let shared_by = varying.0 & !accesses.pins;
            if shared_by == 0 || accesses.axes + 2 > MAX_AXES || array.element == ElementType::F16 {
                continue;
            }
            match updates::check(kernel, &facts, id, operator) {
                Ok(()) => {}
                Err(misuse) if accesses.is_fixed => return Err(misuse),
                // The indices may all differ. If they do not, the launch is refused for its race.
                Err(_) => continue,
            }
            let by_lane = !kernel.signature.grouped || shared_by & LOCAL != 0;
            copied.push(slots::Copied {
                array: id,
                position,
                by_lane,
                in_variables: by_lane && accesses.are_apart,
            });
            element_size = element_size.max(array.element.size() as u64);
        }
        let order = match kernel.lane_dimension() {
            0 => [0, 1, 2],
            1 => [1, 0, 2],
            _ => [2, 1, 0],
        };
        Ok((!copied.is_empty()).then(|| Self {
            kernel: slots::transform(kernel, &facts, &copied, order),
            copied: Vec::from_iter(copied.iter().map(|one| (one.position, one.by_lane))),
            order,
            element_size,
        }))
    }

    /// Deals out a launch that has items. `size_of` gives the number of elements of the array at a
    /// position.
    pub fn teams(
        &self,
        groups: &Groups,
        origin: [u64; 3],
        size_of: impl Fn(usize) -> u64,
    ) -> Teams {
        let (count, group_size) = (groups.count, groups.size.iter().product::<u64>());
        let items = count.iter().product::<u64>() * group_size;
        let slots = (items / ITEMS_PER_SLOT).clamp(LEAST_SLOTS, MOST_SLOTS);
        let elements = self.copied.iter().map(|&(position, by_lane)| {
            size_of(position).saturating_mul(if by_lane { group_size } else { 1 })
        });
        let room = (items / ITEMS_PER_ELEMENT).max(LEAST_ELEMENTS)
            / elements.fold(0, u64::saturating_add).max(1);

        // `width` is how many of the original's groups a team takes at each turn.
        let (teams, lanes, width) = if self.kernel.signature.grouped {
            let teams = (slots / group_size).max(LEAST_TEAMS).min(room).max(1);
            (teams, group_size, 1)
        } else {
            let slots = slots.min(room).max(LEAST_COPIES);
            // Where copies are scarce, threads gain more from them than lanes do.
            let lanes = 1 << (slots / 8).clamp(1, MOST_LANES).ilog2();
            let lanes = count[self.order[0]]
                .min(lanes)
                .min(TURN_BYTES / self.element_size);
            (slots / lanes, lanes, lanes)
        };
        let mut turns = count;
        turns[self.order[0]] = count[self.order[0]].div_ceil(width);
        let (mut each, mut span, mut total) =
            (turns.iter().product::<u64>().div_ceil(teams), [1; 3], 1);
        for dimension in self.order {
            span[dimension] = each.min(turns[dimension]);
            each = each.div_ceil(turns[dimension]);
            total *= turns[dimension].div_ceil(span[dimension]);
        }
        span[self.order[0]] *= width;
        Teams {
            count: total,
            lanes,
            numbers: slots::numbers(groups, span, origin),
        }
    }
}
