//! Random programs over a few small arrays.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;

/// A borrowed array, a strided and reversed one, one that the flow allocates, and a slice.
pub const ROOTS: usize = 4;
pub const LAZY: usize = 2;
pub const SLICE: usize = 3;
pub const SIDE: usize = 6;

pub fn shape_of(root: usize) -> [usize; 2] {
    [if root == SLICE { 1 } else { SIDE }, SIDE]
}

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// The part `index` of `parts` along `axis`.
    Even {
        axis: usize,
        parts: usize,
        index: usize,
    },
    /// The first `size` along `axis`, or the rest.
    Uneven {
        axis: usize,
        size: usize,
        rest: bool,
    },
    /// The tile `index` in row-major order.
    Tile { side: usize, index: usize },
}

/// A root after nested cuts, and for readers of arrays a halo around it.
#[derive(Clone, Debug)]
pub struct Place {
    pub root: usize,
    pub cuts: Vec<Cut>,
    pub halo: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Read,
    Update,
    Write,
    Commute,
    Reduce,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub uses: Vec<(Use, Place)>,
    pub scratch: bool,
    pub priority: i32,
    pub worker: Option<usize>,
    /// It follows the task this many before it, directly or through that task's tag.
    pub after: Option<(usize, bool)>,
    /// A bystander, submitted first, waits for this task's tag.
    pub awaited: bool,
    /// Without sequential consistency. Only for a task whose accesses all commute anyway.
    pub unordered: bool,
    pub fails: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    Task(Task),
    Read(Place),
    Invalidate(Place),
    /// Releases the array that the flow allocates, and makes another.
    Renew,
}

/// What a host read, or the flow as a whole, gave.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Values(Vec<u64>),
    FailureOf(usize),
    Unwritten,
}

pub fn mix(hash: u64, value: u64) -> u64 {
    let hash = (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 32)
}

/// An element's new value, given the hash of all that the task read.
pub fn apply(mode: Use, old: u64, hash: u64) -> u64 {
    match mode {
        Use::Read => old,
        Use::Update => mix(old, hash),
        Use::Write => hash,
        Use::Commute | Use::Reduce => old.wrapping_add(hash),
    }
}

impl Place {
    /// The rows and columns, worked out without the library.
    pub fn ranges(&self) -> [Range<usize>; 2] {
        let whole = shape_of(self.root);
        let mut ranges = whole.map(|length| 0..length);
        for &cut in &self.cuts {
            match cut {
                Cut::Even { axis, parts, index } => {
                    let range = &mut ranges[if self.root == SLICE { 1 } else { axis }];
                    let edge = |i: usize| {
                        range.start + i * (range.len() / parts) + i.min(range.len() % parts)
                    };
                    *range = edge(index % parts)..edge(index % parts + 1);
                }
                Cut::Uneven { axis, size, rest } => {
                    let range = &mut ranges[if self.root == SLICE { 1 } else { axis }];
                    let edge = range.start + size.min(range.len());
                    *range = if rest {
                        edge..range.end
                    } else {
                        range.start..edge
                    };
                }
                Cut::Tile { side, index } => {
                    let [rows, columns] = ranges.clone().map(|range| range.len().div_ceil(side));
                    if let Some(index) = index.checked_rem(rows * columns) {
                        for (range, at) in ranges.iter_mut().zip([index / columns, index % columns])
                        {
                            let start = range.start + at * side;
                            *range = start..range.end.min(start + side);
                        }
                    }
                }
            }
        }
        let grown = |axis: usize| {
            let range = &ranges[axis];
            range.start.saturating_sub(self.halo)..whole[axis].min(range.end + self.halo)
        };
        [grown(0), grown(1)]
    }
}

fn place(halo: usize) -> impl Strategy<Value = Place> {
    let cut = prop_oneof![
        (0..2_usize, 1..5_usize, 0..4_usize).prop_map(|(axis, parts, index)| Cut::Even {
            axis,
            parts,
            index
        }),
        (0..2_usize, 0..SIDE, any::<bool>()).prop_map(|(axis, size, rest)| Cut::Uneven {
            axis,
            size,
            rest
        }),
        (1..5_usize, 0..36_usize).prop_map(|(side, index)| Cut::Tile { side, index }),
    ];
    (0..ROOTS, vec(cut, 0..3), 0..=halo).prop_map(|(root, cuts, halo)| {
        let halo = if root == SLICE { 0 } else { halo };
        Place { root, cuts, halo }
    })
}

fn task() -> impl Strategy<Value = Task> {
    use proptest::{bool::weighted, option};
    let written =
        proptest::sample::select(&[Use::Update, Use::Write, Use::Commute, Use::Reduce][..]);
    let uses = prop_oneof![(Just(Use::Read), place(1)), (written, place(0))];
    let order = (
        -1..2,
        option::weighted(0.1, 0..16_usize),
        option::weighted(0.2, (1..9_usize, any::<bool>())),
    );
    let flags = (weighted(0.2), weighted(0.1), weighted(0.5), weighted(0.04));
    (vec(uses, 0..4), order, flags).prop_map(|(mut uses, (priority, worker, after), flags)| {
        let (scratch, awaited, unordered, fails) = flags;
        for (mode, place) in &mut uses {
            if place.root == SLICE && *mode != Use::Read {
                *mode = Use::Update;
            }
        }
        let unordered = unordered && uses.iter().all(|(mode, _)| *mode == Use::Commute);
        Task {
            uses,
            scratch,
            priority,
            worker,
            after,
            awaited,
            unordered,
            fails,
        }
    })
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        40 => task().prop_map(Step::Task),
        2 => place(1).prop_map(Step::Read),
        1 => place(0).prop_map(Step::Invalidate),
        1 => Just(Step::Renew),
    ];
    vec(step, 0..120)
}
