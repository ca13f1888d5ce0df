//! Sums, means and changes of shape.

use anabranch::{Error, ErrorKind, Result};
use ndarray::{ArrayD, ArrayRefD, Axis, arr0};

use crate::{Real, Variable, expect_room, mistake, of_count, require_room};

/// The index of `axis` among `axes`, where -1 is the last.
#[track_caller]
pub(crate) fn resolve(axis: isize, axes: usize) -> Result<Axis> {
    match usize::try_from(axis).ok().or(axes.checked_add_signed(axis)) {
        Some(index) if index < axes => Ok(Axis(index)),
        _ => Err(mistake(format!("a {axes}-D array has no axis {axis}"))),
    }
}

/// The same elements in row-major order.
#[track_caller]
pub(crate) fn reshaped<E: Real>(array: &ArrayRefD<E>, shape: &[usize]) -> Result<ArrayD<E>> {
    require_room::<E>(array.len())?;
    Ok(array.to_shape(shape).map_err(Error::other)?.into_owned())
}

#[track_caller]
pub(crate) fn sums_along<E: Real>(array: &ArrayRefD<E>, axis: Axis) -> Result<ArrayD<E>> {
    let others = array.axes().filter(|other| other.axis != axis);
    require_room::<E>(others.map(|other| other.len).product())?;
    Ok(array.sum_axis(axis))
}

impl<'t, E: Real> Variable<'t, E> {
    /// An operation with one input.
    #[track_caller]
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
    #[track_caller]
    pub fn sum(&self) -> Self {
        let shape = self.value.raw_dim();
        self.unary(arr0(self.value.sum()).into_dyn(), move |gradient| {
            Ok(ArrayD::from_elem(shape.clone(), gradient.sum()))
        })
    }

    /// The mean of all elements, which is NaN if there are none.
    #[must_use]
    #[track_caller]
    pub fn mean(&self) -> Self {
        self.sum().over(self.value.len())
    }

    /// The sums along `axis`, which is dropped. It fails if there is no such axis.
    #[track_caller]
    pub fn sum_axis(&self, axis: isize) -> Result<Self> {
        let (axis, shape) = (resolve(axis, self.value.ndim())?, self.value.raw_dim());
        Ok(self.unary(sums_along(&self.value, axis)?, move |gradient| {
            Ok(ArrayD::zeros(shape.clone()) + gradient.view().insert_axis(axis))
        }))
    }

    /// The means along `axis`, which is dropped. It fails if there is no such axis.
    #[track_caller]
    pub fn mean_axis(&self, axis: isize) -> Result<Self> {
        let len = self.value.len_of(resolve(axis, self.value.ndim())?);
        let sums = self.sum_axis(axis)?;
        require_room::<E>(sums.value.len())?;
        Ok(sums.over(len))
    }

    #[track_caller]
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
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Err(error),
            Err(_) => Err(mistake(format!("cannot reshape {original:?} to {shape:?}"))),
        }
    }

    /// The same elements with the axes in reverse order.
    #[must_use]
    #[track_caller]
    pub fn transpose(&self) -> Self {
        expect_room::<E>(self.value.len());
        self.unary(self.value.t().to_owned(), |gradient| {
            Ok(gradient.t().to_owned())
        })
    }
}
