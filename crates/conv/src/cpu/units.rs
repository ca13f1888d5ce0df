//! Cuts an output into units of work, and has a team do them.
//!
//! A *block* is some pixels of one group, and a unit is some of its filters. A thread readies a
//! block's input once for all the units of it that it takes in a row, so small units cost little.

use std::sync::OnceLock;

use anabranch::{Buffer, Result, Team};
use ndarray::{ArrayViewMut4, Axis, Ix1};

use super::lines::{in_task, with_scratch};
use crate::problem::Problem;
use crate::simd::Line;

/// Threads finish at most one unit apart.
const UNITS_PER_THREAD: usize = 16;
/// In multiply-adds. Less is done before another thread has started.
const LEAST_SHARED: f64 = 4e5;
/// What moving one value costs, in multiply-adds.
const MOVE: f64 = 8.0;

/// The most that a block or a unit has along each axis of the output.
#[derive(Clone, Copy)]
pub struct Cuts {
    pub images: usize,
    pub group: usize,
    pub filters: usize,
    pub rows: usize,
    pub columns: usize,
    /// Units are in order of this many runs of filters first, and then of their blocks.
    pub shares: usize,
}

/// Where a block starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Block {
    pub image: usize,
    pub group: usize,
    pub row: usize,
    pub column: usize,
}

pub struct Unit<'a> {
    pub block: Block,
    /// Its first, within the group.
    pub filter: usize,
    pub out: ArrayViewMut4<'a, f32>,
    /// Whether the thread's last unit was of another block.
    pub is_new_block: bool,
}

/// How large a method likes its blocks.
pub struct Wish {
    /// The rows and columns of a tile, which is never cut.
    pub tile: [usize; 2],
    /// With fewer tiles, too little use is made of each weight that is fetched.
    pub least: usize,
    /// With more, the input does not stay in the cache. The least prevails.
    pub most: usize,
    /// A unit has a multiple of this many filters.
    pub filters: usize,
}

impl Cuts {
    pub fn new(problem: &Problem, threads: usize, wish: Wish) -> Self {
        let rows = problem.rows.output.div_ceil(wish.tile[0]);
        let columns = problem.columns.output.div_ceil(wish.tile[1]);
        let tiles = problem.images * problem.groups * rows * columns;
        let wanted = if threads > 1 {
            UNITS_PER_THREAD * threads
        } else {
            1
        };
        let size = (tiles / wanted).min(wish.most).max(wish.least);
        let part = |length: usize, tiles_each: usize| {
            length.div_ceil(((length * tiles_each + size / 2) / size).max(1))
        };
        let block = [
            part(problem.images, rows * columns),
            part(rows, columns),
            part(columns, 1),
        ];
        let blocks = tiles.div_ceil(block.iter().product());
        let filters = problem.filters.div_ceil(wanted.div_ceil(blocks));
        Self {
            images: block[0],
            group: problem.filters,
            filters: filters.next_multiple_of(wish.filters),
            rows: block[1] * wish.tile[0],
            columns: block[2] * wish.tile[1],
            shares: 1,
        }
    }

    /// Gives each thread whole planes of the output, at the price of readying every block itself.
    /// Threads that write parts of one plane take cache lines from each other by prefetching.
    pub fn by_filters(mut self, threads: usize, multiple: usize) -> Self {
        let share = self.group.div_ceil(threads).next_multiple_of(multiple);
        (self.filters, self.shares) = (self.filters.min(share), threads);
        self
    }

    pub fn pixels(&self) -> usize {
        self.images * self.rows * self.columns
    }

    /// Calls `work` for each unit, with `scratch` lines that last from one of a thread's to the next.
    pub fn run(
        &self,
        team: &mut Team<'_>,
        problem: &Problem,
        out: ArrayViewMut4<f32>,
        scratch: usize,
        work: &(dyn Fn(Unit<'_>, &mut [Line]) + Sync),
    ) -> Result {
        let (units, failure, canceller) = (self.units(out)?, OnceLock::new(), team.canceller());
        let each = |units: &mut dyn Iterator<Item = Unit<'_>>| {
            let result = with_scratch(scratch, &mut |scratch| {
                let mut last = None;
                for mut unit in units.take_while(|_| canceller.check().is_ok()) {
                    unit.is_new_block = last.replace(unit.block) != Some(unit.block);
                    work(unit, scratch);
                }
            });
            if let Err(error) = result {
                failure.get_or_init(|| error);
            }
        };
        let values = |shape: [usize; 4]| shape.iter().product::<usize>() as f64;
        let moves = values(problem.input_shape()) + values(problem.output_shape());
        match problem.work() + MOVE * moves < LEAST_SHARED {
            true => each(&mut units.into_iter()),
            false => team.share(units, each),
        }
        failure.into_inner().map_or_else(|| canceller.check(), Err)
    }

    fn units<'a>(&self, out: ArrayViewMut4<'a, f32>) -> Result<Vec<Unit<'a>>> {
        const FEW: usize = 1 << 12;
        let (images, filters, rows, columns) = out.dim();
        let count = images.div_ceil(self.images)
            * filters.div_ceil(self.group)
            * self.group.div_ceil(self.filters)
            * rows.div_ceil(self.rows)
            * columns.div_ceil(self.columns);
        if count > FEW {
            // The units of tiny images outweigh their output, and the team copies the list.
            in_task(Buffer::<u8, Ix1>::zeros(2 * count * size_of::<Unit<'_>>()))?;
        }
        let mut units = Vec::with_capacity(count);
        for (image, out) in parts(out, 0, self.images) {
            for (group, (_, out)) in parts(out, 1, self.group).enumerate() {
                for (row, out) in parts(out, 2, self.rows) {
                    for (column, out) in parts(out, 3, self.columns) {
                        let block = Block {
                            image,
                            group,
                            row,
                            column,
                        };
                        units.extend(parts(out, 1, self.filters).map(|(filter, out)| Unit {
                            block,
                            filter,
                            out,
                            is_new_block: true,
                        }));
                    }
                }
            }
        }
        if self.shares > 1 {
            units.sort_by_key(|unit| unit.filter * self.shares / self.group);
        }
        Ok(units)
    }
}

/// The runs of `size` along `axis`, each with its start.
pub fn parts(
    array: ArrayViewMut4<'_, f32>,
    axis: usize,
    size: usize,
) -> impl Iterator<Item = (usize, ArrayViewMut4<'_, f32>)> {
    let (length, mut rest) = (array.len_of(Axis(axis)), Some(array));
    (0..length).step_by(size).map_while(move |start| {
        let (part, later) = rest.take()?.split_at(Axis(axis), size.min(length - start));
        rest = Some(later);
        Some((start, part))
    })
}

/// Takes a part's index, the part and some scratch.
type Fill<'a> = &'a (dyn Fn(usize, &mut [Line], &mut [Line]) + Sync);

/// Has the team fill each run of `size` lines, with `scratch` lines to spare.
pub fn fill_parts(
    team: &mut Team<'_>,
    lines: &mut [Line],
    size: usize,
    scratch: usize,
    fill: Fill<'_>,
) -> Result {
    let parts = lines.chunks_mut(size).enumerate();
    share_out(team, parts, scratch, &|(index, part), scratch| {
        fill(index, part, scratch)
    })
}

/// Has the team do `work` on each item, with `scratch` lines to spare.
pub fn share_out<T: Send>(
    team: &mut Team<'_>,
    items: impl Iterator<Item = T>,
    scratch: usize,
    work: &(dyn Fn(T, &mut [Line]) + Sync),
) -> Result {
    let (failure, canceller) = (OnceLock::new(), team.canceller());
    team.share(items, |items| {
        let result = with_scratch(scratch, &mut |scratch| {
            let items = items.take_while(|_| canceller.check().is_ok());
            items.for_each(|item| work(item, scratch));
        });
        if let Err(error) = result {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or_else(|| canceller.check(), Err)
}
