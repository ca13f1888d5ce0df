//! The system to solve, checked as far as it can be before any work.

use anabranch_formats::{Input, Matrix, Stripes, available_memory};
use anabranch_linalg::{Entries, Error};
use indicatif::HumanBytes;
use num_complex::Complex64;

use super::{Choice, Solve, Solving, blame};
use crate::Result;
use crate::hash::mix;

/// A tile costs about this much to keep track of, whatever its size.
const BYTES_PER_TILE: u128 = 1024;
/// The right-hand sides, the solution, their tiles and the residual.
const COPIES_OF_B: u128 = 4;

pub(super) struct System {
    pub(super) a: Coefficients,
    pub(super) b: Option<Matrix>,
    /// The solution should be written with one dimension.
    pub(super) is_vector: bool,
}

pub(super) enum Coefficients {
    /// This rank's stripes.
    File(Matrix),
    /// `matrix_entry` of `benches/peers/cholesky.h`, of this order.
    Random(usize),
}

impl System {
    pub(super) fn load(solving: &Solving) -> Result<Self> {
        let (options, world) = (solving.options, solving.world);
        let stripes = Stripes {
            width: &|order| solving.solver.stripe_width(order),
            reader: world.rank(),
            readers: world.size(),
        };
        let read = |file| Input::read_stripes(file, stripes);
        let file = options.matrix.as_ref().map(read);
        let a = match file.transpose()?.map(|file| (file.dim(), file)) {
            Some(((rows, columns), _)) if rows != columns => {
                return Err(options.explain(&Error::NotSquare { rows, columns }).into());
            }
            Some((_, file)) => Coefficients::File(file.into_matrix()),
            None => Coefficients::Random(options.random.unwrap_or_default()),
        };
        let rows = a.dim().0;
        let b = options.rhs.as_ref().map(Input::read).transpose()?;
        let system = Self {
            a,
            is_vector: b.as_ref().is_none_or(Input::is_vector),
            b: b.map(Input::into_matrix),
        };
        // Pages are provided as they are written, so without this check the process would be
        // killed half-way rather than refused.
        let needed = system.working_bytes(options, world.size());
        let available = available_memory();
        if let Some(available) = available.filter(|&available| needed > available.into()) {
            let needed = HumanBytes(u64::try_from(needed).unwrap_or(u64::MAX));
            let file = blame(&options.matrix);
            let available = HumanBytes(available);
            let problem = format!("needs {needed} of memory, but {available} is available");
            return Err(format!("{file}a system of order {rows} {problem}").into());
        }
        Ok(system)
    }

    fn working_bytes(&self, options: &Solve, ranks: usize) -> u128 {
        let one_triangle = match self.a {
            Coefficients::File(_) => options.method == Choice::Cholesky && ranks == 1,
            Coefficients::Random(_) => options.method != Choice::Lu,
        };
        let is_complex = self.a.is_complex() || matches!(self.b, Some(Matrix::Complex(_)));
        let element = if is_complex { 16 } else { 8 };
        let order = self.a.dim().0 as u128;
        let sides = self.b.as_ref().map_or(1, |b| b.dim().1);
        let factor = order * order / if one_triangle { 2 } else { 1 };
        let tiles = options
            .tile
            .map_or(0, |tile| (order / tile.max(4) as u128).pow(2));
        (factor / ranks as u128 + COPIES_OF_B * order * sides as u128) * element
            + tiles * BYTES_PER_TILE
    }
}

impl Coefficients {
    fn dim(&self) -> (usize, usize) {
        match self {
            Self::File(matrix) => matrix.dim(),
            &Self::Random(order) => (order, order),
        }
    }

    pub(super) fn is_complex(&self) -> bool {
        matches!(self, Self::File(Matrix::Complex(_)))
    }

    /// The entries, or for a complex matrix their real parts.
    pub(super) fn real(&self) -> Entries<'_, f64> {
        match self {
            Self::File(Matrix::Real(a)) => a.into(),
            Self::File(Matrix::Complex(a)) => a.view().split_complex().re.into(),
            &Self::Random(order) => {
                Entries::from_fn(self.dim(), move |i, j| random_entry(order, i, j))
            }
        }
    }

    /// The entries as complex numbers, without a copy.
    pub(super) fn complex(&self) -> Entries<'_, Complex64> {
        match self {
            Self::File(Matrix::Complex(a)) => a.into(),
            Self::File(Matrix::Real(a)) => Entries::from_fn(a.dim(), |i, j| a[(i, j)].into()),
            &Self::Random(order) => {
                Entries::from_fn(self.dim(), move |i, j| random_entry(order, i, j).into())
            }
        }
    }
}

/// Symmetric and diagonally dominant, hence positive definite.
#[inline]
pub(super) fn random_entry(order: usize, row: usize, column: usize) -> f64 {
    let hash = mix(mix(1, row.max(column) as u64), row.min(column) as u64);
    let uniform = (hash >> 11) as f64 / (1_u64 << 53) as f64;
    uniform - 0.5 + if row == column { order as f64 } else { 0.0 }
}
