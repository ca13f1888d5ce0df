//! Matrices as they come from the caller.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anabranch_simd::{BlockMut, Form, Kernels};
use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};
use ndarray::{ArrayBase, ArrayView2, Data, Ix2, ViewRepr, s};

use crate::sharing::Stripes;
use crate::{Error, Input, Result, Scalar};

/// The entries of a matrix: an array with any strides, or a function of the row and column.
///
/// Functions that take a matrix accept a view or a reference to an array directly.
///
/// ```
/// use anabranch_linalg::{Entries, matmul};
///
/// let runtime = anabranch::Runtime::new()?;
/// let a = Entries::from_fn((2, 3), |row, column| (10 * row + column) as f64);
/// let ones = Entries::from_fn((3, 1), |_, _| 1.0);
/// assert_eq!(matmul(&runtime, &a, ones)?, ndarray::array![[3.0], [33.0]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Entries<'a, T: Scalar> {
    shape: (usize, usize),
    source: Source<'a, T>,
    /// If set, a rank may ask only for the columns that it has.
    pub(crate) stripes: Option<Stripes>,
}

#[derive(Clone)]
enum Source<'a, T: Scalar> {
    /// An `ArrayView2`, whose alias would make the lifetime invariant.
    View(ArrayBase<ViewRepr<&'a T>, Ix2, T>),
    Function(Arc<dyn Function<T> + 'a>),
}

/// Some rows and columns of a matrix.
#[derive(Clone)]
pub(crate) struct TileBounds {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl<'a, T: Scalar> Entries<'a, T> {
    /// The matrix of this shape that has `entry(row, column)` at each place.
    ///
    /// Tasks call `entry` as they need it, from any thread and more than once for a place, so it
    /// must give the same value each time.
    pub fn from_fn(
        shape: (usize, usize),
        entry: impl Fn(usize, usize) -> T + Send + Sync + 'a,
    ) -> Self {
        Self {
            shape,
            source: Source::Function(Arc::new(entry)),
            stripes: None,
        }
    }

    /// The number of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        self.shape
    }

    /// The square matrix of which these are one rank's stripes.
    pub(crate) fn among_stripes(self, stripes: Stripes) -> Result<Self> {
        let (order, columns) = self.shape;
        let expected = (0..order).filter(|&column| stripes.has(column)).count();
        if columns != expected {
            return Err(Error::StripeColumns {
                expected,
                found: columns,
            });
        }
        let entry = move |row, column| self.get(row, stripes.slot(column));
        Ok(Self {
            stripes: Some(stripes),
            ..Self::from_fn((order, order), entry)
        })
    }

    /// The number of rows of a square matrix.
    pub(crate) fn order(&self) -> Result<usize> {
        match self.shape {
            (rows, columns) if rows == columns => Ok(rows),
            (rows, columns) => Err(Error::NotSquare { rows, columns }),
        }
    }

    pub(crate) fn get(&self, row: usize, column: usize) -> T {
        match &self.source {
            Source::View(view) => view[[row, column]],
            Source::Function(function) => function.get(row, column),
        }
    }

    /// The array, if it is one that holds each entry at a place of its own.
    pub(crate) fn as_view(&self) -> Option<ArrayView2<'_, T>> {
        let is_broadcast = |(&length, &stride): (&usize, &isize)| length > 1 && stride == 0;
        match &self.source {
            Source::View(view) if !view.shape().iter().zip(view.strides()).any(is_broadcast) => {
                Some(view.view())
            }
            _ => None,
        }
    }

    pub(crate) fn loader(&self) -> Loader<'_, T> {
        Loader {
            source: &self.source,
            form: Form::Plain,
            factor: 1.0,
        }
    }

    /// Finds NaN or infinity among the entries that are `used`. This is slow, and meant for when
    /// a sum has shown that there may be one.
    pub(crate) fn require_finite(
        &self,
        input: Input,
        used: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        for row in 0..self.shape.0 {
            for column in (0..self.shape.1).filter(|&column| used(row, column)) {
                self.finite(input, row, column)?;
            }
        }
        Ok(())
    }

    /// An entry, unless it is NaN or infinite.
    pub(crate) fn finite(&self, input: Input, row: usize, column: usize) -> Result<T> {
        let entry = self.get(row, column);
        match entry.non_finite_part() {
            Some(value) => Err(Error::NotFinite {
                input,
                row,
                column,
                value,
            }),
            None => Ok(entry),
        }
    }
}

impl<'a, T: Scalar> From<ArrayView2<'a, T>> for Entries<'a, T> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        Self {
            shape: view.dim(),
            source: Source::View(view),
            stripes: None,
        }
    }
}

impl<'a, T: Scalar, S: Data<Elem = T>> From<&'a ArrayBase<S, Ix2>> for Entries<'a, T> {
    fn from(array: &'a ArrayBase<S, Ix2>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Scalar> From<&Entries<'a, T>> for Entries<'a, T> {
    fn from(entries: &Self) -> Self {
        entries.clone()
    }
}

impl<T: Scalar> fmt::Debug for Entries<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Entries")
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

/// A multiple of a matrix or of its conjugate transpose, for tasks to fill tiles from.
#[derive(Clone, Copy)]
pub(crate) struct Loader<'a, T: Scalar> {
    source: &'a Source<'a, T>,
    form: Form,
    factor: f64,
}

impl<T: Scalar> Loader<'_, T> {
    pub fn adjoint(self) -> Self {
        Self {
            form: self.form.adjoint(),
            ..self
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            factor: self.factor * factor,
            ..self
        }
    }

    /// Copies a part to `block`, padded with zeros.
    pub fn load(self, kernels: &dyn Kernels<T>, mut block: BlockMut<T>, bounds: TileBounds) {
        let (to, is_adjoint) = (block.view_mut(), self.form == Form::Adjoint);
        match self.source {
            Source::View(view) => {
                let view = if is_adjoint { view.t() } else { view.view() };
                kernels.pack(to, view.slice(s![bounds.rows, bounds.columns]));
            }
            Source::Function(function) if is_adjoint => function.load_transposed(to, bounds),
            Source::Function(function) => function.load(to, bounds),
        }
        if is_adjoint {
            kernels.conjugate(block.view_mut());
        }
        kernels.scale(block, self.factor);
    }
}

/// An entry function with its loops, so that a tile costs one indirect call and not one per entry.
trait Function<T: Scalar>: Send + Sync {
    fn get(&self, row: usize, column: usize) -> T;
    fn load(&self, block: BlockMut<T>, bounds: TileBounds);
    fn load_transposed(&self, block: BlockMut<T>, bounds: TileBounds);
}

impl<T: Scalar, F: Fn(usize, usize) -> T + Send + Sync> Function<T> for F {
    fn get(&self, row: usize, column: usize) -> T {
        self(row, column)
    }

    fn load(&self, block: BlockMut<T>, bounds: TileBounds) {
        dispatch!(Level::new(), _simd => evaluate(block, bounds, self));
    }

    fn load_transposed(&self, block: BlockMut<T>, bounds: TileBounds) {
        dispatch!(Level::new(), _simd => evaluate(block, bounds, |row, column| self(column, row)));
    }
}

#[inline(always)]
fn evaluate<T: Scalar>(
    mut block: BlockMut<T>,
    bounds: TileBounds,
    entry: impl Fn(usize, usize) -> T,
) {
    let TileBounds { rows, columns } = bounds;
    for (mut panel, top) in block.outer_iter_mut().zip(rows.clone().step_by(T::LANES)) {
        let lines = panel.as_slice_mut().expect("a panel is contiguous");
        let (lines, padding) = lines.split_at_mut(columns.len());
        padding.fill(Zeroable::zeroed());
        for (line, column) in lines.iter_mut().zip(columns.clone()) {
            // With a constant length the compiler can evaluate a line as one vector.
            if top + T::LANES <= rows.end {
                for lane in 0..T::LANES {
                    line[lane] = entry(top + lane, column);
                }
            } else {
                *line = Zeroable::zeroed();
                for row in top..rows.end {
                    line[row - top] = entry(row, column);
                }
            }
        }
    }
}
