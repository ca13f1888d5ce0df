//! Views of panel-major storage, and the ways in which a kernel can read one.

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use ndarray::{ArrayRef2, ArrayView2, ArrayViewMut2, Axis};

use crate::scalar::Packed;

pub type Block<'a, T> = ArrayView2<'a, <T as Packed>::Line>;
pub type BlockMut<'a, T> = ArrayViewMut2<'a, <T as Packed>::Line>;

#[inline(always)]
pub fn entry<T: Packed>(block: &ArrayRef2<T::Line>, row: usize, column: usize) -> T {
    block[[row / T::LANES, column]][row % T::LANES]
}

#[inline(always)]
pub fn entry_mut<T: Packed>(block: &mut ArrayRef2<T::Line>, row: usize, column: usize) -> &mut T {
    &mut block[[row / T::LANES, column]][row % T::LANES]
}

#[inline(always)]
pub fn panel<L>(block: ArrayView2<'_, L>, index: usize) -> &[L] {
    let lines = block.index_axis_move(Axis(0), index);
    lines.to_slice().expect("a panel is contiguous")
}

#[inline(always)]
pub fn panel_mut<L>(block: ArrayViewMut2<'_, L>, index: usize) -> &mut [L] {
    let lines = block.index_axis_move(Axis(0), index);
    lines.into_slice().expect("a panel is contiguous")
}

/// Whether a block stands for itself or for its conjugate transpose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Plain,
    Adjoint,
}

impl Form {
    pub fn adjoint(self) -> Self {
        match self {
            Self::Plain => Self::Adjoint,
            Self::Adjoint => Self::Plain,
        }
    }
}

/// The order in which a triangular solve finds its unknowns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sweep {
    Forward,
    Backward,
}

/// What a triangular matrix has on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagonal {
    /// The entries that are stored there.
    Stored,
    /// Ones, whatever is stored there.
    Unit,
}

/// The right factor of a product. Its entries are broadcast one at a time, so it can be read in
/// either form without being packed again.
#[derive(Clone, Copy)]
pub struct Operand<'a, T: Packed> {
    pub block: Block<'a, T>,
    pub form: Form,
}

impl<'a, T: Packed> Operand<'a, T> {
    pub fn plain(block: Block<'a, T>) -> Self {
        Self {
            block,
            form: Form::Plain,
        }
    }

    pub fn adjoint(block: Block<'a, T>) -> Self {
        Self {
            block,
            form: Form::Adjoint,
        }
    }

    /// The given rows and columns, which begin and end at multiples of `LANES`.
    pub fn slice(mut self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let (rows, columns) = match self.form {
            Form::Plain => (rows, columns),
            Form::Adjoint => (columns, rows),
        };
        let panels = rows.start / T::LANES..rows.end / T::LANES;
        self.block.slice_axis_inplace(Axis(0), panels.into());
        self.block.slice_axis_inplace(Axis(1), columns.into());
        self
    }

    #[inline(always)]
    pub fn entry(&self, row: usize, column: usize) -> T {
        match self.form {
            Form::Plain => entry(&self.block, row, column),
            Form::Adjoint => entry::<T>(&self.block, column, row).conjugate(),
        }
    }
}

/// Working space that is aligned to cache lines.
pub struct Scratch<T: Packed>(Vec<T>);

impl<T: Packed> Default for Scratch<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Packed> Scratch<T> {
    /// With room for a block of this shape, if the memory can be had.
    pub fn for_block(shape: (usize, usize)) -> Option<Self> {
        let mut entries = Vec::new();
        let length = (shape.0 * shape.1 + 1) * T::LANES;
        entries.try_reserve_exact(length).ok()?;
        Some(Self(entries))
    }

    /// A block with unspecified contents.
    pub fn block(&mut self, shape: (usize, usize)) -> BlockMut<'_, T> {
        let length = shape.0 * shape.1 * T::LANES;
        if self.0.len() < length + T::LANES {
            self.0.resize(length + T::LANES, Zeroable::zeroed());
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % size_of::<T::Line>() / size_of::<T>();
        let lines = cast_slice_mut(&mut self.0[start..start + length]);
        ArrayViewMut2::from_shape(shape, lines).expect("the length fits the shape")
    }
}
