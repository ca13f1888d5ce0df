//! Tiled storage, and the tasks that copy to and from it.

use std::marker::PhantomData;
use std::ops::{Index, Range};

use anabranch::ranks::{Communicator, Distribution, Op};
use anabranch::{Array, Buffer, Data, Flow, Handle, ReadOnlyArray};
use anabranch_simd::{Block, BlockMut, Kernels, Scratch, entry};
use bytemuck::{cast_slice, cast_slice_mut, try_zeroed_vec};
use ndarray::{
    Array1, Array2, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis, Ix1, Ix2, Ix3, s,
};

use crate::context::Context;
use crate::entries::{Loader, TileBounds};
use crate::{Error, Result, Scalar};

/// The side of a tile for a problem of this order. It is a multiple of every register block.
pub fn default_tile_size<T: Scalar>(order: usize) -> usize {
    let largest = if size_of::<T>() > 8 { 192 } else { 288 };
    (order / 12).next_multiple_of(48).clamp(96, largest)
}

/// How a matrix is cut into square tiles, which are smaller in the last row and column.
#[derive(Clone, Copy, Debug)]
pub struct Grid<T> {
    pub rows: usize,
    pub columns: usize,
    pub tile: usize,
    element: PhantomData<T>,
}

impl<T: Scalar> Grid<T> {
    /// Rounds the tile size up to whole panels.
    pub fn new((rows, columns): (usize, usize), tile: usize) -> Self {
        let tile = tile
            .min(rows.max(columns))
            .max(1)
            .next_multiple_of(T::LANES);
        Self {
            rows,
            columns,
            tile,
            element: PhantomData,
        }
    }

    /// The number of tiles down and across.
    pub fn count(&self) -> (usize, usize) {
        (
            self.rows.div_ceil(self.tile),
            self.columns.div_ceil(self.tile),
        )
    }

    /// The place of every tile, column by column.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<T> {
        let (down, across) = self.count();
        (0..across).flat_map(move |j| (0..down).map(move |i| (i, j)))
    }

    pub fn bounds(&self, i: usize, j: usize) -> TileBounds {
        TileBounds {
            rows: self.span(i, self.rows),
            columns: self.span(j, self.columns),
        }
    }

    /// The panels and columns of a tile, padding included.
    pub fn block_shape(&self, i: usize, j: usize) -> (usize, usize) {
        let TileBounds { rows, columns } = self.bounds(i, j);
        (
            rows.len().div_ceil(T::LANES),
            columns.len().next_multiple_of(T::LANES),
        )
    }

    /// What a rank keeps of the others' tiles in a factorisation: enough to work a few steps ahead.
    pub fn lookahead_bytes(&self) -> usize {
        const STEPS: usize = 3;
        STEPS * self.column_length() * size_of::<T>()
    }

    /// A flow's records of many small tiles can outweigh the tiles, and their allocation aborts.
    fn has_room_for_handles(&self) -> bool {
        const BYTES_EACH: usize = 1024;
        const FEW: usize = 1024;
        let tiles = self.count().0 * self.count().1;
        tiles <= FEW || Buffer::<u8, Ix1>::zeros(tiles.saturating_mul(BYTES_EACH)).is_ok()
    }

    fn span(&self, index: usize, length: usize) -> Range<usize> {
        index * self.tile..length.min((index + 1) * self.tile)
    }

    fn panels(&self) -> usize {
        self.rows.div_ceil(T::LANES)
    }

    fn column_length(&self) -> usize {
        (self.panels() * T::LANES * self.tile).max(1)
    }

    fn column_shape(&self, j: usize) -> (usize, usize, usize) {
        (self.panels(), self.block_shape(0, j).1, T::LANES)
    }
}

/// A matrix in panel-major tiles, padded to whole panels on both sides.
///
/// A tile is a `[panel][column][lane]` array. The tiles of a column follow one another, so the
/// column from any tile down is such an array too. Pages that no task writes are never allocated.
pub struct Tiles<T: Scalar> {
    pub grid: Grid<T>,
    buffer: Buffer<T, Ix1>,
    /// Without this, every rank has every tile.
    owners: Option<Owners>,
}

/// A distribution, and the number of ranks.
#[derive(Clone, Copy)]
struct Owners(Distribution, usize);

/// How the tiles of a matrix are best dealt out to ranks.
#[derive(Clone, Copy)]
pub enum Dealing {
    /// To a square of ranks, so that each needs few of the others' tiles.
    Square,
    /// A column at a time, since LU's pivoting works on whole columns.
    ByColumns,
}

impl<T: Scalar> Tiles<T> {
    pub fn zeros(shape: (usize, usize), tile: usize) -> Result<Self> {
        Self::dealt(None, shape, tile, Dealing::Square)
    }

    /// Tiles of which each of `ranks` has its own.
    pub fn dealt(
        ranks: Option<&Communicator>,
        shape: (usize, usize),
        tile: usize,
        dealing: Dealing,
    ) -> Result<Self> {
        let owners = ranks.map(Communicator::size).map(|ranks| match dealing {
            Dealing::Square => Owners(Distribution::square(ranks), ranks),
            Dealing::ByColumns => Owners(Distribution::BlockCyclic(1, ranks), ranks),
        });
        let padded = |length: usize| length.checked_next_multiple_of(T::LANES);
        let length = padded(shape.0).and_then(|rows| rows.checked_mul(padded(shape.1)?));
        let buffer = length.and_then(|length| match owners {
            Some(_) => Buffer::sparse(length).ok(),
            None => Buffer::zeros(length).ok(),
        });
        let buffer = buffer.ok_or(Error::out_of_memory::<T>(shape))?;
        let grid = Grid::new(shape, tile);
        if !grid.has_room_for_handles() {
            return Err(Error::out_of_memory::<T>(shape));
        }
        Ok(Self {
            grid,
            buffer,
            owners,
        })
    }

    /// A function from a tile's place to its rank, if it has one.
    fn owner(&self) -> impl Fn(usize, usize) -> Option<usize> + use<T> {
        let (owners, (down, across)) = (self.owners, self.grid.count());
        move |i, j| {
            owners.and_then(|Owners(dealt, ranks)| dealt.owner(&[i, j], &[down, across], ranks))
        }
    }

    /// The entries at some places, on every rank.
    pub fn gather(
        &self,
        context: Context<T>,
        places: impl Iterator<Item = (usize, usize)>,
    ) -> Result<Array1<T>> {
        let (owner, tile) = (self.owner(), self.grid.tile);
        let rank = context.ranks.map(Communicator::rank);
        let mut entries = Array1::from_iter(places.map(|(row, column)| {
            match owner(row / tile, column / tile) == rank {
                true => self.get(row, column),
                false => T::zero(),
            }
        }));
        if let Some(ranks) = context.ranks {
            context.blame(ranks.all_reduce_in_place(&mut entries, Op::Add))?;
        }
        Ok(entries)
    }

    pub fn diagonal(&self, context: Context<T>) -> Result<Array1<T>> {
        self.gather(context, (0..self.grid.rows).map(|index| (index, index)))
    }

    fn get(&self, row: usize, column: usize) -> T {
        let (j, column) = (column / self.grid.tile, column % self.grid.tile);
        let width = self.grid.column_shape(j).1;
        let line = row / T::LANES * width + column;
        self.buffer.view()[j * self.grid.column_length() + line * T::LANES + row % T::LANES]
    }

    /// Lends each column of tiles to a flow as one array.
    pub fn lend_columns<'env>(&'env mut self, flow: &mut Flow<'env>) -> Lent<Vec<Array<T, Ix3>>> {
        let owner = self.owner();
        let columns = Handles(
            self.columns_mut()
                .map(|column| vec![flow.array(column)])
                .collect(),
        );
        Ok(columns.owned_by(owner, flow)?.0.concat())
    }

    /// Lends each tile to a flow.
    pub fn lend<'env>(&'env mut self, flow: &mut Flow<'env>) -> Lent<Handles<Array<T, Ix3>>> {
        let (owner, panels) = (self.owner(), self.grid.tile / T::LANES);
        let columns = self.columns_mut().map(|column| {
            let tiles = column.into_axis_chunks_iter_mut(Axis(0), panels);
            tiles.map(|tile| flow.array(tile)).collect()
        });
        Handles(columns.collect()).owned_by(owner, flow)
    }

    /// Lends each tile to a flow that only reads it.
    pub fn share<'env>(&'env self, flow: &mut Flow<'env>) -> Lent<Handles<ReadOnlyArray<T, Ix3>>> {
        let entries = self
            .buffer
            .view()
            .to_slice()
            .expect("a buffer is contiguous");
        let columns = entries
            .chunks(self.grid.column_length())
            .enumerate()
            .map(|(j, entries)| {
                let column = ArrayView3::from_shape(self.grid.column_shape(j), entries)
                    .expect("a whole column");
                let tiles = column.into_axis_chunks_iter(Axis(0), self.grid.tile / T::LANES);
                tiles.map(|tile| flow.array(tile)).collect()
            });
        Handles(columns.collect()).owned_by(self.owner(), flow)
    }

    fn columns_mut(&mut self) -> impl Iterator<Item = ArrayViewMut3<'_, T>> {
        let grid = self.grid;
        let entries = self
            .buffer
            .view_mut()
            .into_slice()
            .expect("a buffer is contiguous");
        entries
            .chunks_mut(grid.column_length())
            .enumerate()
            .map(move |(j, entries)| {
                ArrayViewMut3::from_shape(grid.column_shape(j), entries).expect("a whole column")
            })
    }

    /// Lends each tile to a flow, with a task that fills it.
    pub fn load<'env>(
        &'env mut self,
        flow: &mut Flow<'env>,
        kernels: &'static dyn Kernels<T>,
        loader: Loader<'env, T>,
    ) -> Lent<Handles<Array<T, Ix3>>> {
        let grid = self.grid;
        let tiles = self.lend(flow)?;
        for (i, j) in grid.places() {
            flow.with()
                .name("pack")
                .task(tiles[(i, j)].write(), move |tile| {
                    loader.load(kernels, block_mut(tile), grid.bounds(i, j));
                });
        }
        Ok(tiles)
    }

    /// Copies the matrix, or only its lower triangle, to `target`.
    pub fn store(&self, context: Context<T>, target: ArrayViewMut2<T>, part: Part) -> Result<()> {
        let (grid, kernels) = (self.grid, context.kernels);
        context.blame(context.runtime.flow(|flow| {
            let tiles = self.share(flow)?;
            let parts = lend_parts(flow, target.reborrow(), grid.tile);
            for (i, j) in grid.places().filter(|(i, j)| part == Part::Whole || i >= j) {
                let accesses = (tiles[(i, j)].read(), parts[(i, j)].update());
                flow.with()
                    .name("unpack")
                    .task(accesses, move |(tile, to)| {
                        if part == Part::Lower && i == j {
                            unpack_lower(to, block(tile));
                        } else {
                            kernels.unpack(to, block(tile));
                        }
                    });
            }
            Ok(())
        }))
    }
}

/// The entries of a square matrix that an operation touches.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    Lower,
}

/// A flow's handles to the tiles of a matrix, indexed by row and column.
pub struct Handles<H>(pub Vec<Vec<H>>);

type Lent<H> = anabranch::Result<H>;

impl<H: Handle> Handles<H> {
    fn owned_by(
        self,
        owner: impl Fn(usize, usize) -> Option<usize>,
        flow: &mut Flow,
    ) -> Lent<Self> {
        for (j, column) in self.0.iter().enumerate() {
            for (i, &tile) in column.iter().enumerate() {
                owner(i, j).map_or(Ok(()), |rank| flow.set_owner(tile, rank))?;
            }
        }
        Ok(self)
    }
}

impl<H> Index<(usize, usize)> for Handles<H> {
    type Output = H;

    fn index(&self, (i, j): (usize, usize)) -> &H {
        &self.0[j][i]
    }
}

/// Lends the tile-sized parts of an ordinary matrix to a flow.
pub fn lend_parts<'env, T: Scalar>(
    flow: &mut Flow<'env>,
    matrix: ArrayViewMut2<'env, T>,
    tile: usize,
) -> Handles<Array<T, Ix2>> {
    let columns = matrix
        .into_axis_chunks_iter_mut(Axis(1), tile)
        .map(|column| {
            let parts = column.into_axis_chunks_iter_mut(Axis(0), tile);
            parts.map(|part| flow.array(part)).collect()
        });
    Handles(columns.collect())
}

/// Lends a slice to a flow in chunks of `size`.
pub fn lend_chunks<'env, V: Send + 'static>(
    flow: &mut Flow<'env>,
    values: &'env mut [V],
    size: usize,
) -> Vec<Data<[V]>> {
    let chunks = values.chunks_mut(size);
    chunks.map(|chunk| flow.borrow_mut(chunk)).collect()
}

/// A row-major matrix for a result.
pub fn zeros<T: Scalar>(shape: (usize, usize)) -> Result<Array2<T>> {
    let entries = shape
        .0
        .checked_mul(shape.1)
        .and_then(|length| try_zeroed_vec(length).ok());
    let matrix = entries.and_then(|entries| Array2::from_shape_vec(shape, entries).ok());
    matrix.ok_or(Error::out_of_memory::<T>(shape))
}

/// A task's own memory, for a block of these panels and columns.
pub fn scratch<T: Scalar>((panels, columns): (usize, usize)) -> Result<Scratch<T>> {
    Scratch::for_block((panels, columns))
        .ok_or(Error::out_of_memory::<T>((panels * T::LANES, columns)))
}

/// A tile as the kernels see it.
pub fn block<T: Scalar>(tile: ArrayView3<'_, T>) -> Block<'_, T> {
    let (panels, columns, _) = tile.dim();
    let entries = tile.to_slice().expect("a tile is contiguous");
    ArrayView2::from_shape((panels, columns), cast_slice(entries))
        .expect("a line per panel and column")
}

pub fn block_mut<T: Scalar>(tile: ArrayViewMut3<'_, T>) -> BlockMut<'_, T> {
    let (panels, columns, _) = tile.dim();
    let entries = tile.into_slice().expect("a tile is contiguous");
    ArrayViewMut2::from_shape((panels, columns), cast_slice_mut(entries))
        .expect("a line per panel and column")
}

pub fn unpack_lower<T: Scalar>(mut to: ArrayViewMut2<T>, from: Block<T>) {
    for column in 0..to.ncols() {
        for (offset, value) in to.slice_mut(s![column.., column]).iter_mut().enumerate() {
            *value = entry(&from, column + offset, column);
        }
    }
}
