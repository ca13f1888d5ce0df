//! Sums, means and changes of shape.

use anabranch::{Error, Result};
use ndarray::{ArrayD, ArrayRefD, Axis, arr0};

use crate::{Real, Variable, mistake, of_count};

/// The index of `axis` among `axes`, where -1 is the last.
#[track_caller]
pub(crate) fn resolve(axis: isize, axes: usize) -> Result<Axis> {
    match usize::try_from(axis).ok().or(axes.checked_add_signed(axis)) {
        Some(index) if index < axes => Ok(Axis(index)),
        _ => Err(mistake(format!("a {axes}-D array has no axis {axis}"))),
    }
}

/// The same elements in row-major order.
pub(crate) fn reshaped<E: Real>(array: &ArrayRefD<E>, shape: &[usize]) -> Result<ArrayD<E>> {
    Ok(array.to_shape(shape).map_err(Error::other)?.into_owned())
}

impl<'t, E: Real> Variable<'t, E> {
    /// An operation with one input.
    pub(crate) fn unary(
        &self,
        result: ArrayD<E>,
        pullback: impl Fn(&ArrayRefD<E>) -> Result<ArrayD<E>> + 'static,
    ) -> Self {
        (self.tape).derive(
            &[self],
            result.into(),
            Box::new(move |_, gradient| pullback(gradient)),
        )
    }

    /// The sum of all elements.
    #[must_use]
    pub fn sum(&self) -> Self {
        let shape = self.value.raw_dim();
        self.unary(arr0(self.value.sum()).into_dyn(), move |gradient| {
            Ok(ArrayD::from_elem(shape.clone(), gradient.sum()))
        })
    }

    /// The mean of all elements, which is NaN if there are none.
    #[must_use]
    pub fn mean(&self) -> Self {
        self.sum().over(self.value.len())
    }

    /// The sums along `axis`, which is dropped. It fails if there is no such axis.
    #[track_caller]
    pub fn sum_axis(&self, axis: isize) -> Result<Self> {
        let (axis, shape) = (resolve(axis, self.value.ndim())?, self.value.raw_dim());
        Ok(self.unary(self.value.sum_axis(axis), move |gradient| {
            Ok(ArrayD::zeros(shape.clone()) + gradient.view().insert_axis(axis))
        }))
    }

    /// The means along `axis`, which is dropped. It fails if there is no such axis.
    #[track_caller]
    pub fn mean_axis(&self, axis: isize) -> Result<Self> {
        let len = self.value.len_of(resolve(axis, self.value.ndim())?);
        Ok(self.sum_axis(axis)?.over(len))
    }

    pub(crate) fn over(&self, count: usize) -> Self {
        let count: E = of_count(count);
        self.map(|x| x / count, move |_, _| count.recip())
    }

    /// The same elements in row-major order. It fails if `shape` has another number of them.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let original = self.shape().to_vec();
        match reshaped(&self.value, shape) {
            Ok(result) => Ok(self.unary(result, move |gradient| reshaped(gradient, &original))),
            Err(_) => Err(mistake(format!("cannot reshape {original:?} to {shape:?}"))),
        }
    }

    /// The same elements with the axes in reverse order.
    #[must_use]
    pub fn transpose(&self) -> Self {
        self.unary(self.value.t().to_owned(), |gradient| {
            Ok(gradient.t().to_owned())
        })
    }
}
