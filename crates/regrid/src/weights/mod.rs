//! The sparse matrix from source cells to target cells.
//!
//! A target cell's terms and their order depend only on the grids, so the rows of the target can be
//! shared among tasks and ranks in any way without changing a bit.

mod apply;
mod bilinear;
mod cache;
mod conservative;
mod nearest;
mod outline;
mod source_part;
mod terms;

use std::fmt;
use std::ops::Range;

use anabranch::{Canceller, Runtime};
use anabranch_formats::require_memory;

use crate::error::{Error, Result, invalid};
use crate::grid::Grid;
pub use apply::Value;
pub(crate) use apply::{Ring, Stages, Wanted, interleave, separate};
pub(crate) use cache::Cache;
use source_part::SourcePart;
use terms::{Rule, Terms};

/// How a target cell's value follows from the source's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// From the four centres around it. On a regular source, linear in latitude and longitude.
    #[default]
    Bilinear,
    /// From the nearest centre on the sphere.
    Nearest,
    /// The mean over its area, which keeps a field's integral.
    Conservative,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bilinear => "bilinear",
            Self::Nearest => "nearest",
            Self::Conservative => "conservative",
        })
    }
}

impl std::str::FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Bilinear, Self::Nearest, Self::Conservative];
        (all.into_iter()
            .find(|method| method.to_string().eq_ignore_ascii_case(name)))
        .ok_or_else(|| {
            invalid(format!(
                "the method {name:?} is not bilinear, nearest or conservative"
            ))
        })
    }
}

/// All that weights depend on.
#[derive(Clone, Copy)]
pub(crate) struct Recipe<'g> {
    pub source: &'g Grid,
    pub target: &'g Grid,
    pub method: Method,
    pub mask: Option<&'g [bool]>,
    pub renormalise: bool,
}

impl<'g> Recipe<'g> {
    #[inline]
    fn is_used(&self, cell: usize) -> bool {
        self.mask.is_none_or(|mask| mask[cell])
    }

    fn rule(self, canceller: &Canceller) -> Result<Rule<'g>> {
        match self.method {
            Method::Bilinear => bilinear::rule(self.source, self.target, canceller),
            Method::Nearest => nearest::rule(self),
            Method::Conservative => conservative::rule(self.source, self.target, canceller),
        }
    }

    /// Two short lists of coordinates can make a grid of any size. This counts on the grids overlapping.
    fn require_room(&self, cells: usize) -> Result {
        const TERM_BYTES: usize = size_of::<u32>() + size_of::<f64>();
        let terms = match self.method {
            Method::Nearest if !self.renormalise => cells,
            Method::Conservative => cells,
            _ => 4 * cells,
        };
        let bytes = terms * TERM_BYTES + cells * size_of::<u32>();
        require_memory(bytes as f64, || {
            format!("finding weights for {cells} cells")
        })
        .map_err(invalid)
    }

    pub fn no_overlap(&self, source: &str, target: &str) -> Error {
        let (from, to) = (self.source.extent(), self.target.extent());
        let how = match (self.mask, self.method) {
            (Some(_), _) => " outside the mask",
            (_, Method::Conservative) if !self.renormalise => " by a whole cell",
            _ => "",
        };
        invalid(format!(
            "the grids do not overlap{how}: {source} has {from}, and {target} {to}"
        ))
    }
}

/// Some whole rows of the target, in compressed sparse rows.
#[derive(Default)]
pub(crate) struct Block {
    /// Which of the target's these are.
    pub cells: Range<usize>,
    starts: Vec<u32>,
    sources: Vec<u32>,
    weights: Vec<f64>,
}

/// The weights of a range of the target's rows. Their sources count the cells of the `source_part`.
pub(crate) struct Weights {
    pub blocks: Vec<Block>,
    pub source_part: SourcePart,
    method: Method,
    renormalise: bool,
}

impl Weights {
    /// Large enough for an efficient write, and small enough to stay in a core's cache.
    const BLOCK_CELLS: usize = 1 << 15;

    pub fn new(
        runtime: &Runtime,
        recipe: Recipe<'_>,
        rows: Range<usize>,
        cache: Option<&Cache>,
    ) -> Result<Self> {
        let columns = recipe.target.shape().1;
        recipe.require_room(rows.len() * columns)?;
        let height = Self::BLOCK_CELLS.div_ceil(columns);
        let mut blocks = Vec::from_iter(rows.clone().step_by(height).map(|first| Block {
            cells: first * columns..rows.end.min(first + height) * columns,
            ..Block::default()
        }));
        let cache = cache.filter(|_| !rows.is_empty());
        let entry = cache.map(|cache| cache.entry(&recipe, &rows));
        if (entry.as_ref()).is_none_or(|entry| cache::load(entry, &mut blocks).is_err()) {
            let rule = runtime.flow(|f| Ok(recipe.rule(&f.canceller())?))?;
            each(runtime, "find weights", &mut blocks, &|block, canceller| {
                let rows = block.cells.start / columns..block.cells.end / columns;
                rule(rows, &mut Terms::new(block, &recipe, canceller)?)?;
                block.sources.shrink_to_fit();
                block.weights.shrink_to_fit();
                Ok(())
            })?;
            if let Some((cache, entry)) = cache.filter(|cache| cache.stores).zip(entry) {
                let _ = cache.store(&entry, &blocks);
            }
        }
        let source_part = SourcePart::around(&blocks, recipe.source.shape().1);
        each(runtime, "renumber", &mut blocks, &|block, canceller| {
            for sources in block.sources.chunks_mut(Self::BLOCK_CELLS) {
                canceller.check()?;
                source_part.renumber(sources);
            }
            Ok(())
        })?;
        Ok(Self {
            blocks,
            source_part,
            method: recipe.method,
            renormalise: recipe.renormalise,
        })
    }

    pub fn cells(&self) -> usize {
        self.blocks.iter().map(|block| block.cells.len()).sum()
    }

    /// Those of the largest block.
    pub fn block_cells(&self) -> usize {
        self.blocks.first().map_or(0, |block| block.cells.len())
    }

    /// How many cells have no terms.
    pub fn cells_without(&self) -> usize {
        let terms = self.blocks.iter().flat_map(|block| block.starts.windows(2));
        terms.filter(|ends| ends[0] == ends[1]).count()
    }
}

fn each(
    runtime: &Runtime,
    name: &'static str,
    blocks: &mut [Block],
    body: &(dyn Fn(&mut Block, &Canceller) -> Result + Sync),
) -> Result {
    Ok(runtime.flow(|f| {
        for block in blocks {
            let (block, canceller) = (f.borrow_mut(block), f.canceller());
            f.with().name(name).try_task(block.update(), move |block| {
                // After one failure, the other blocks would work in vain.
                let done = body(block, &canceller).inspect_err(|_| canceller.cancel());
                done.map_err(Error::into_cause)
            });
        }
        Ok(())
    })?)
}
