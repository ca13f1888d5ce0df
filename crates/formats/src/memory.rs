//! Allocation that fails with an error, where the system would abort or kill the process.

use anabranch_base::memory::require_memory;
use ndarray::{Array2, Order, ShapeBuilder};

use crate::error::Fault;
use crate::matrix::Matrix;

/// A matrix of zeros. The pages of a real one are not touched until they are used.
pub(crate) fn zeros(dim: (usize, usize), order: Order, complex: bool) -> Result<Matrix, Fault> {
    let (rows, columns) = dim;
    let bytes = rows as f64 * columns as f64 * if complex { 16.0 } else { 8.0 };
    require(bytes, || format!("a dense {rows} x {columns} matrix"))?;
    let shape = dim.set_f(order.is_column_major());
    Ok(match complex {
        true => Matrix::Complex(Array2::zeros(shape)),
        false => Matrix::Real(Array2::zeros(shape)),
    })
}

/// Makes room for `more` items. Tables and lines declare no size, so memory is checked as they double.
#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), Fault> {
    if items.capacity() - items.len() < more {
        let doubled = (items.len() + more).max(2 * items.capacity());
        let purpose = || "reading more of the file".to_owned();
        require(doubled as f64 * size_of::<T>() as f64, purpose)?;
        items.reserve(more);
    }
    Ok(())
}

pub(crate) fn copy(line: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut copy = Vec::new();
    reserve(&mut copy, line.len())?;
    copy.extend_from_slice(line);
    Ok(copy)
}

/// Checks that `bytes` can be allocated.
pub(crate) fn require(bytes: f64, purpose: impl FnOnce() -> String) -> Result<(), Fault> {
    require_memory(bytes, purpose).map_err(Fault::new)
}
