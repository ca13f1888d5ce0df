//! One rank's value to all.

use anabranch_comm::{self as comm, Output};
use ndarray::{Array, Array0, Array1, ArrayRef, ArrayView, Dimension, Ix0, Ix1, aview0, aview1};

use super::Communicator;
use super::sealed::Sealed;
use super::untyped::{self, at_caller, in_place, input};
use crate::{Element, Result};

/// What [`broadcast`](Communicator::broadcast) takes: a number, an array, a `Vec` or a `String`.
pub trait Message: Sealed + Sized {
    #[doc(hidden)]
    type Element: Element;
    #[doc(hidden)]
    type Dim: Dimension;
    #[doc(hidden)]
    fn elements(&self) -> ArrayView<'_, Self::Element, Self::Dim>;
    /// The error says what else the elements would have had to be.
    #[doc(hidden)]
    fn from_elements(elements: Array<Self::Element, Self::Dim>) -> Result<Self, &'static str>;
}

impl<E: Element> Sealed for E {}
impl<E: Element> Message for E {
    type Element = E;
    type Dim = Ix0;

    fn elements(&self) -> ArrayView<'_, E, Ix0> {
        aview0(self)
    }

    fn from_elements(elements: Array0<E>) -> Result<Self, &'static str> {
        Ok(elements.into_scalar())
    }
}

impl<E: Element, D: Dimension> Message for Array<E, D> {
    type Element = E;
    type Dim = D;

    fn elements(&self) -> ArrayView<'_, E, D> {
        self.view()
    }

    fn from_elements(elements: Self) -> Result<Self, &'static str> {
        Ok(elements)
    }
}

impl<E: Element> Sealed for Vec<E> {}
impl<E: Element> Message for Vec<E> {
    type Element = E;
    type Dim = Ix1;

    fn elements(&self) -> ArrayView<'_, E, Ix1> {
        aview1(self)
    }

    fn from_elements(elements: Array1<E>) -> Result<Self, &'static str> {
        Ok(elements.into_raw_vec_and_offset().0)
    }
}

impl Sealed for String {}
impl Message for String {
    type Element = u8;
    type Dim = Ix1;

    fn elements(&self) -> ArrayView<'_, u8, Ix1> {
        aview1(self.as_bytes())
    }

    fn from_elements(elements: Array1<u8>) -> Result<Self, &'static str> {
        Self::from_utf8(Vec::from_elements(elements)?).map_err(|_| "text")
    }
}

impl Communicator {
    /// Gives all ranks the `value` of `root`. The others pass `None`, and need not know its shape.
    #[track_caller]
    pub fn broadcast<T: Message>(&self, value: Option<T>, root: usize) -> Result<T> {
        let elements = value.as_ref().map(T::elements);
        let output = untyped::new::<T::Element, T::Dim>();
        let received = self
            .turn()
            .broadcast(elements.as_deref().map(input), root, output)
            .wait();
        let Some(received) = at_caller(received)? else {
            return Ok(value.expect("the root refuses to broadcast nothing"));
        };
        at_caller(untyped::typed(received).and_then(|elements| {
            T::from_elements(elements).map_err(|expected| {
                let message =
                    format!("ranks disagree in broadcast: the root did not send {expected}");
                comm::Error::new(comm::ErrorKind::Mismatch, message)
            })
        }))
    }

    /// Overwrites `array` with that of `root`, which has the same shape.
    #[track_caller]
    pub fn broadcast_in_place<E: Element, D: Dimension>(
        &self,
        array: &mut ArrayRef<E, D>,
        root: usize,
    ) -> Result {
        let (input, place) = in_place(array);
        let operation = self
            .turn()
            .broadcast(Some(input), root, Output::Into(place));
        at_caller(operation.wait()).map(drop)
    }
}
