//! Reductions, with the types of their values.

use anabranch_core::array::raw_view;
use anabranch_core::{Contribution, Partial, Reducer};
use anabranch_engine::{Fault, Mode};
use ndarray::ArrayViewMut;

use super::{Access, Binder};
use crate::sealed::Sealed;
use crate::{Array, Axes, Data, Element, Handle, Operator};

/// The [`Access`] of a task that contributes to a value through the [`Operator`] `O`.
///
/// If the value has never been written, or was invalidated, the first contribution replaces it.
#[derive(Clone, Copy, Debug)]
#[must_use = "an access does nothing until a task declares it"]
pub struct Reduce<H, O>(pub(crate) H, pub(crate) O);

impl<H, O> Reduce<H, O> {
    pub(crate) fn reducer<E: Element>(&self) -> Reducer
    where
        O: Operator<E>,
    {
        // SAFETY: an element names its own type.
        unsafe { Reducer::new::<E>(E::TYPE, self.1.clone()) }
    }
}

impl<H, O> Sealed for Reduce<H, O> {}

impl<T: Send + 'static, O: Operator<T>> Access for Reduce<Data<T>, O> {
    type View<'t> = &'t mut T;
    type Bound = (Contribution<T>, O);

    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
        let (place, operator) = (binder.declare(self.0, Mode::Reduce, false), self.1.clone());
        let merge = move |part, is_first| {
            // SAFETY: this is the body of the task that declares the target for writing.
            let total = unsafe { Data::<T>::open_mut(&place) }?;
            match is_first {
                true => *total = part,
                false => operator.combine(total, part),
            }
            Ok(())
        };
        (
            binder.core.reduce(self.0.id(), size_of::<T>(), merge),
            self.1,
        )
    }

    unsafe fn open((part, operator): &mut Self::Bound) -> Result<&mut T, Fault> {
        Ok(part.value.insert(operator.identity()))
    }
}

impl<E: Element, D: Axes, O: Operator<E>> Access for Reduce<Array<E, D>, O> {
    type View<'t> = ArrayViewMut<'t, E, D>;
    type Bound = Partial;

    fn bind(self, binder: &mut Binder<'_>) -> Partial {
        binder.declare(self.0, Mode::Reduce, false);
        binder.core.reduce_array(self.0.id(), self.reducer())
    }

    unsafe fn open(partial: &mut Partial) -> Result<Self::View<'_>, Fault> {
        // SAFETY: it has the target's type, and is borrowed exclusively.
        Ok(unsafe { raw_view(partial.open()?)?.deref_into_view_mut() })
    }
}
