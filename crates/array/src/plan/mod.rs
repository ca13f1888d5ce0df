//! The optimiser: plain functions from recorded nodes to a plan, with no I/O.
//!
//! | module | what it does |
//! |---|---|
//! | `rename` | gives each new value of a buffer a *version* of its own, so copies and overlaps cost little |
//! | `inline` | chooses the temporaries that are computed where they are read |
//! | `fuse` | builds a formula for each statement that is left, and merges neighbours |
//! | `tiled` | keeps a costly temporary for one tile of the kernel that reads it |
//! | `homes` | gives each stored version a *home*, a block of memory that dead versions pass on |
//! | `lower` | makes steps of index launches, with the bytes that each row of items touches |
//! | `bands` | cuts runs of launches into pieces for the threads |
//!
//! A plan holds no buffer and no number, so it serves every record of the same structure.

mod bands;
mod cache;
mod fuse;
mod homes;
mod inline;
mod lower;
mod mapping;
mod rename;
mod steps;
#[cfg(test)]
mod tests;
mod tiled;

use crate::formula::Kernels;
use crate::record::{Node, Slot};
pub use bands::{Band, Cut};
pub use cache::Plans;
pub use homes::Home;
pub use steps::{Footprint, Step, Work};

/// What a plan depends on, besides the nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub threads: usize,
    pub fuses: bool,
    /// What a thread works through between two turns of a step. Its times scale with this.
    pub tile_bytes: usize,
}

impl Settings {
    pub const TILE_BYTES: usize = 256 << 10;

    /// `usual`, or less where tests have made tiles small.
    fn scaled(&self, usual: usize) -> usize {
        usual * self.tile_bytes.min(Self::TILE_BYTES) / Self::TILE_BYTES
    }
}

/// One value of a buffer, which partial stores may still change.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub bytes: usize,
    /// The slot that has it at the start.
    pub origin: Option<u32>,
    /// The slot that has it at the end.
    pub keeper: Option<u32>,
    /// The statement that computes all of it, if no other writes it.
    definition: Option<usize>,
}

/// A node whose slots are versions.
struct Statement {
    /// The position of the node that it comes from.
    position: u32,
    node: Node,
}

pub struct Plan {
    pub versions: Vec<Version>,
    pub homes: Vec<Home>,
    pub steps: Vec<Step>,
    pub bands: Vec<Band>,
}

pub fn plan(nodes: &[&Node], slots: &[Slot], settings: Settings, kernels: &mut Kernels) -> Plan {
    let (statements, versions) = rename::rename(nodes, slots, settings);
    let is_inlined = inline::choose(&statements, &versions, settings);
    let groups = fuse::fuse(&statements, &versions, &is_inlined, settings);
    let groups = tiled::keep_for_tiles(groups, &versions, settings);
    let (mut homes, home_of) = homes::assign(&groups, &versions, slots);
    let steps = lower::lower(groups, &home_of, settings, kernels);
    for (position, step) in steps.iter().enumerate() {
        (step.footprints.iter()).for_each(|print| homes[print.home].last_step = Some(position));
    }
    let bands = bands::cut(&steps, &homes, settings);
    Plan {
        versions,
        homes,
        steps,
        bands,
    }
}
