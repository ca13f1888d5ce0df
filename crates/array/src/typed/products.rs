//! Products of vectors and matrices.

use anabranch_linalg::{Scalar, matmul};
use ndarray::{Ix2, NewAxis, s};

use super::{Array, Numeric};
use crate::Error;

impl<T: Scalar + Numeric> Array<T> {
    /// The product of two matrices, two vectors, or one of each.
    ///
    /// One with a vector is recorded, and fused with what computes its factors. That of two matrices is
    /// computed at once by `anabranch_linalg::matmul`.
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Self {
        let shapes = self
            .shape()
            .and_then(|own| Ok((own, &other.view_in(&self.arrays)?.layout.shape[..])));
        match shapes {
            Ok((&[.., depth], &[length]))
                if depth == length && self.shape().is_ok_and(|own| own.len() <= 2) =>
            {
                let terms = self * other;
                terms.sum_axis(terms.shape().map_or(0, |shape| shape.len() - 1))
            }
            Ok((&[length], &[depth, _])) if depth == length => {
                (self.slice(s![.., NewAxis]) * other).sum_axis(0)
            }
            Ok((&[_, length], &[depth, _])) if depth == length => self.arrays.make(|context| {
                let [a, b] = [self, other].map(|it| it.packed(context));
                let (a, b) = (a?, b?);
                let [a, b] = [&a, &b].map(|it| {
                    it.as_ndarray()
                        .into_dimensionality::<Ix2>()
                        .expect("it is a matrix")
                });
                let product = matmul(&self.arrays.0.runtime, a, b).map_err(Error::other)?;
                Ok(super::transfer::adopt(product.into_dyn()))
            }),
            _ => self.arrays.make(|_| {
                let (own, its) = shapes?;
                Err(Error::Invalid(format!(
                    "arrays of the shapes {own:?} and {its:?} have no product"
                )))
            }),
        }
    }
}
