//! Prints a kernel for a CPU, where one thread runs several items at once in vector lanes.
//!
//! Lanes hold neighbouring items along one dimension of the launch. `on` is the set of lanes that
//! have come to the current statement, and no statement runs while it is empty. A uniform value is
//! one C scalar, and so is a linear one, which holds lane 0. A varying `Bool` is a set of lanes, and
//! any other varying value is a few registers, its *parts*. Parts are never wider than the machine's
//! registers, since compilers handle wider vectors badly.
//!
//! In [`serial`] code the lanes hold the turns of a loop instead, and outside those loops all is uniform.
//!
//! The first failed check ends the call, which the IR allows: the other items never go on.

mod bent;
mod classify;
mod control;
mod counters;
mod entry;
mod memory;
mod outline;
mod pairs;
mod polls;
mod prefetch;
mod serial;
mod storage;
mod stretch;
mod tiles;
mod values;
mod vector;

use std::collections::HashSet;

use super::dialect::Dialect;
use super::text::Text;
use super::{Source, entry_name};
use crate::Type;
use crate::ir::{Kernel, ValueId};
use crate::launch::Grid;
use crate::passes::{expand_maths, lower_shuffles};
use classify::{Class, Classes, Lanes};
use outline::Outline;
use serial::LaneLoops;

pub use entry::{GRID_WORDS, STOPPED};

const C: Dialect = Dialect {
    preamble: include_str!("c/common.c"),
    likely: "LIKELY",
    maths_prefix: "__builtin_",
    f32_suffix: "f",
    from_bits: ["u32_as_f32", "u64_as_f64"],
    to_bits: ["f32_as_u32", "f64_as_u64"],
};

/// The vector instructions that the code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// AVX-512 F, DQ, BW and VL.
    Avx512,
    /// AVX2 and FMA.
    Avx2,
    /// Whatever the C compiler has for vectors of 16 bytes, such as NEON or SSE2.
    Portable,
}

impl InstructionSet {
    /// The bytes in a register.
    fn width(self) -> usize {
        match self {
            Self::Avx512 => 64,
            Self::Avx2 => 32,
            Self::Portable => 16,
        }
    }

    fn helpers(self) -> &'static str {
        match self {
            Self::Avx512 => include_str!("c/avx512.c"),
            Self::Avx2 => include_str!("c/avx2.c"),
            Self::Portable => include_str!("c/portable.c"),
        }
    }
}

/// What the caller of the entry function must know. In C that function is
///
/// `u32 entry(const u64 *words, u64 unit, u64 end, u64 scratch, u64 report[5], bool stopped(void))`
///
/// and runs the units from `unit` up to `end`, which are at least one.
///
/// - `words` starts with [`GRID_WORDS`]: the number of dimensions, the groups along each, and the
///   size of a group along each. Then come the parameters: the two parts of a scalar, or an
///   array's address, shape and strides.
/// - `scratch` is the address of [`scratch_bytes`](Self::scratch_bytes), aligned to 64.
/// - The kernel's loops call `stopped` now and then.
/// - It returns 0, or [`STOPPED`] if that said so, or 1 with a fault's site and indices in `report`.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The items in a run, which is 1 in serial code.
    lanes: u64,
    /// The turns in a run of a lifted program's parallel loop.
    turns: u64,
    dimension: usize,
    shared_bytes: u64,
    /// For the local arrays of one run of lanes, and what it keeps while it waits at a barrier.
    frame_bytes: u64,
    barriers: bool,
    unrolls: bool,
    statements: usize,
}

impl Plan {
    /// Whether its loops gain from being unrolled.
    pub fn unrolls(&self) -> bool {
        self.unrolls
    }

    /// How many turns of a lifted program's parallel loop run side by side.
    pub fn turns_in_run(&self) -> u64 {
        self.turns
    }

    /// Whether it is so long that compiling it thoroughly would take seconds.
    pub fn is_huge(&self) -> bool {
        self.statements > 1500
    }

    /// The number of independent pieces of a launch: groups, or else runs of lanes.
    pub fn units(&self, grid: &Grid) -> u64 {
        match *grid {
            _ if grid.global_size().contains(&0) => 0,
            Grid::Groups { groups, .. } => groups.iter().product(),
            Grid::Items { items, .. } => self.runs(items),
        }
    }

    /// The most items that one of the [`units`](Self::units) has.
    pub fn items_in_unit(&self, grid: &Grid) -> u64 {
        match *grid {
            Grid::Groups { size, .. } => size.iter().product(),
            Grid::Items { .. } => self.lanes,
        }
    }

    /// The memory that one call works in. It saturates.
    pub fn scratch_bytes(&self, grid: &Grid) -> u64 {
        let frames = match *grid {
            Grid::Groups { size, .. } if self.barriers => self.runs(size),
            _ => 1,
        };
        (self.frame_bytes.saturating_mul(frames)).saturating_add(self.shared_bytes)
    }

    fn runs(&self, mut items: [u64; 3]) -> u64 {
        items[self.dimension] = items[self.dimension].div_ceil(self.lanes);
        items.into_iter().fold(1, u64::saturating_mul)
    }
}

/// Prints `kernel` as C with the vector extensions of GCC 12 and Clang.
///
/// It must be compiled with `-ffp-contract=off -fno-strict-aliasing`.
pub fn emit(kernel: &Kernel, set: InstructionSet) -> (Source, Plan) {
    let kernel = lower_shuffles(&expand_maths(kernel));
    let (kernel, lane_loops) = &match serial::plan(&kernel, set) {
        Some((kernel, loops)) => (kernel, Some(loops)),
        None => (counters::separate(&kernel).unwrap_or(kernel), None),
    };
    let (dimension, outline) = (kernel.lane_dimension(), &Outline::new(kernel));
    let lanes = lane_loops
        .as_ref()
        .map_or(Lanes::Items(dimension), Lanes::Turns);
    let classes = Classes::new(kernel, outline, lanes);
    let lanes = lane_count(kernel, &classes, set);
    let parallel = kernel.lifted.as_ref().and_then(|lifted| lifted.parallel);
    let is_parallel_in_lanes = (parallel.zip(lane_loops.as_ref()))
        .is_some_and(|(label, loops)| loops.contains_key(&label));
    let mut walker = Walker {
        kernel,
        outline,
        lane_loops: lane_loops.as_ref(),
        tiles: tiles::find(kernel, outline, &classes),
        prefetched: prefetch::find(kernel, outline, &classes),
        volatile: kernel.volatile_loads(),
        classes,
        set,
        stretch: None,
        retry: None,
        width: set.width(),
        lanes,
        plan: Plan {
            lanes: if lane_loops.is_some() {
                1
            } else {
                lanes as u64
            },
            turns: if is_parallel_in_lanes {
                lanes as u64
            } else {
                1
            },
            dimension,
            shared_bytes: 0,
            frame_bytes: 0,
            barriers: false,
            unrolls: lane_loops
                .as_ref()
                .is_some_and(|loops| serial::gains_from_unrolling(kernel, loops)),
            statements: outline.steps.len(),
        },
        text: Text::default(),
        names: vec![None; kernel.values.len()],
        conditions: vec![None; kernel.values.len()],
        foreseen: vec![false; kernel.values.len()],
        arrays: Vec::new(),
        flow: control::Flow::new(outline),
        temporaries: 0,
    };
    let entry_name = entry_name(&kernel.name);
    walker.entry(&entry_name);
    let (geometry, helpers) = (walker.geometry(), set.helpers());
    let tiles = if walker.tiles.is_empty() {
        ""
    } else {
        include_str!("c/tiles.c")
    };
    let text = format!(
        "{geometry}\n{}\n{helpers}{tiles}\n{}",
        C.preamble,
        walker.text.finish()
    );
    (Source { entry_name, text }, walker.plan)
}

/// Two registers of the kernel's usual float, so that two chains of arithmetic overlap.
fn lane_count(kernel: &Kernel, classes: &Classes, set: InstructionSet) -> usize {
    /// Tiles are often this wide, and lanes beyond a group's edge would idle.
    const MOST_IN_A_GROUP: usize = 16;
    let varying = |ty| {
        let values = kernel.values.iter().zip(&classes.values);
        values
            .filter(|&value| value == (&ty, &Class::Varying))
            .count()
    };
    let size = if varying(Type::F64) > varying(Type::F32) {
        8
    } else {
        4
    };
    let lanes = 2 * set.width() / size;
    match kernel.signature.grouped && !classes.is_serial {
        true => lanes.min(MOST_IN_A_GROUP),
        false => lanes,
    }
}

/// Prints one kernel. Its methods are spread over this module's files by subject.
struct Walker<'k> {
    kernel: &'k Kernel,
    outline: &'k Outline<'k>,
    /// `None` if the lanes hold items.
    lane_loops: Option<&'k LaneLoops>,
    tiles: HashSet<ValueId>,
    prefetched: HashSet<ValueId>,
    /// For each value, whether it is a load that must be made exactly once.
    volatile: Vec<bool>,
    classes: Classes,
    set: InstructionSet,
    /// The id that a [`stretch`] counts, while its copy of the body is printed.
    stretch: Option<String>,
    /// Where a failed check goes, while a lane loop that retries is printed.
    retry: Option<String>,
    /// The bytes in a register.
    width: usize,
    lanes: usize,
    plan: Plan,
    text: Text,
    /// For the values that need no C variable of their own: literals, parameters, ids and lengths.
    names: Vec<Option<String>>,
    /// For the `Bool`s that are still at hand as a comparison left them.
    conditions: Vec<Option<vector::Condition>>,
    /// The values whose range is known, while the copy of the body for a [`stretch`] is printed.
    foreseen: Vec<bool>,
    arrays: Vec<storage::Storage>,
    flow: control::Flow,
    temporaries: usize,
}

impl Walker<'_> {
    fn is_serial(&self) -> bool {
        self.plan.lanes == 1
    }

    /// Whether the kernel would take too long to compile if each access had several forms.
    fn is_long(&self) -> bool {
        self.outline.steps.len() > 150
    }

    /// A C name that nothing has yet.
    fn fresh(&mut self, stem: &str) -> String {
        self.temporaries += 1;
        format!("{stem}{}", self.temporaries)
    }
}
