//! The types of a kernel's parameters, and the values that a direct launch takes for them.

use std::marker::PhantomData;

use anabranch_devices::launch as devices;
use anabranch_kernel::rust::Scalar;
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Ix1};

use crate::{Axes, Buffer, Element};

/// In the type of a [`Kernel`](crate::Kernel), an array that it only reads: `&[E]` or
/// `&ArrayRef2<E>`, for example.
pub struct In<E, D>(PhantomData<(E, D)>);

/// In the type of a [`Kernel`](crate::Kernel), an array that it may change: `&mut [E]` or
/// `&mut ArrayRef2<E>`, for example.
pub struct InOut<E, D>(PhantomData<(E, D)>);

/// An argument without its Rust type.
pub type Erased = devices::Argument<*mut u8>;

/// The tuple that [`Runtime::launch`](crate::Runtime::launch) takes for a kernel with the
/// parameters `P`, of which there are at most 16.
///
/// | parameter | argument |
/// |---|---|
/// | [`In`] | `&` an `ndarray` array, a [`Buffer`], a slice, an array or a `Vec`; an `ArrayView` |
/// | [`InOut`] | `&mut` any of those; an `ArrayViewMut` |
/// | a number | one of its type |
///
/// Arrays may have any strides.
#[diagnostic::on_unimplemented(
    message = "`{Self}` are not the arguments of a kernel that takes `{P}`",
    note = "give a tuple with one argument for each parameter, such as `(&mut y,)` for one"
)]
pub trait Arguments<P>: EraseAll<P> {}

/// Public in name only, like the rest below.
pub trait EraseAll<P> {
    fn erase_all(self) -> impl AsRef<[Erased]>;
}

/// Borrows an array, if it is one, and exclusively if the result says that it is writable.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an argument for the kernel's parameter `{P}`",
    note = "`In` takes `&array` and `InOut` takes `&mut array`; handles go to `Flow::launch`"
)]
pub trait Argument<P> {
    fn erase(self) -> Erased;
}

impl<S: Scalar> Argument<S> for S {
    #[inline]
    fn erase(self) -> Erased {
        let (element, bits) = (S::TYPE, self.bits());
        Erased::Number { element, bits }
    }
}

pub(super) const fn axes<D: Axes>() -> usize {
    const {
        match D::NDIM {
            Some(axes @ 1..=4) => axes,
            _ => panic!("a kernel's arrays have 1 to 4 axes"),
        }
    }
}

#[inline]
fn erase_array<E: Scalar, D: Axes>(
    first: *mut E,
    array: &ArrayRef<E, D>,
    writable: bool,
) -> Erased {
    let (shape, strides) = (&array.shape()[..axes::<D>()], array.strides());
    Erased::Array(devices::Array::new(
        first.cast(),
        E::TYPE,
        shape,
        strides,
        writable,
    ))
}

macro_rules! arrays {
    ($([$($generics:tt)*] $source:ty => $parameter:ty = |$array:pat_param| $how:expr;)*) => {$(
        impl<$($generics)*> Argument<$parameter> for $source {
            #[inline]
            fn erase(self) -> Erased {
                let $array = self;
                $how
            }
        }
    )*};
}

arrays! {
    [E: Scalar, D: Axes] ArrayView<'_, E, D> => In<E, D>
        = |view| erase_array(view.as_ptr().cast_mut(), &view, false);
    [E: Scalar, D: Axes] ArrayViewMut<'_, E, D> => InOut<E, D>
        = |mut view| erase_array(view.as_mut_ptr(), &view, true);
    [E: Scalar, D: Axes] &ArrayRef<E, D> => In<E, D> = |array| array.view().erase();
    [E: Scalar, D: Axes] &mut ArrayRef<E, D> => InOut<E, D> = |array| array.view_mut().erase();
    [E: Scalar, D: Axes, S: ndarray::Data<Elem = E>] &ArrayBase<S, D, E> => In<E, D>
        = |array| array.view().erase();
    [E: Scalar, D: Axes, S: ndarray::DataMut<Elem = E>] &mut ArrayBase<S, D, E> => InOut<E, D>
        = |array| array.view_mut().erase();
    [E: Scalar + Element, D: Axes] &Buffer<E, D> => In<E, D> = |buffer| buffer.view().erase();
    [E: Scalar + Element, D: Axes] &mut Buffer<E, D> => InOut<E, D>
        = |buffer| buffer.view_mut().erase();
    [E: Scalar] &[E] => In<E, Ix1> = |slice| ArrayView::from(slice).erase();
    [E: Scalar] &mut [E] => InOut<E, Ix1> = |slice| ArrayViewMut::from(slice).erase();
    [E: Scalar, const N: usize] &[E; N] => In<E, Ix1> = |array| array.as_slice().erase();
    [E: Scalar, const N: usize] &mut [E; N] => InOut<E, Ix1> = |array| array.as_mut_slice().erase();
    [E: Scalar] &Vec<E> => In<E, Ix1> = |vec| vec.as_slice().erase();
    [E: Scalar] &mut Vec<E> => InOut<E, Ix1> = |vec| vec.as_mut_slice().erase();
}

/// Calls a macro with a parameter's and an argument's type for each place of each size of tuple.
macro_rules! for_each_arity {
    ($each:ident) => {
        for_each_arity!($each:
            P0 A0 P1 A1 P2 A2 P3 A3 P4 A4 P5 A5 P6 A6 P7 A7
            P8 A8 P9 A9 P10 A10 P11 A11 P12 A12 P13 A13 P14 A14 P15 A15);
    };
    ($each:ident:) => { $each!(); };
    ($each:ident: $parameter:ident $argument:ident $($rest:ident)*) => {
        $each!($parameter $argument $($rest)*);
        for_each_arity!($each: $($rest)*);
    };
}
pub(super) use for_each_arity;

macro_rules! tuple {
    ($($parameter:ident $argument:ident)*) => {
        impl<$($parameter, $argument: Argument<$parameter>),*> Arguments<($($parameter,)*)>
            for ($($argument,)*) {}

        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$($parameter, $argument: Argument<$parameter>),*> EraseAll<($($parameter,)*)>
            for ($($argument,)*)
        {
            #[inline]
            fn erase_all(self) -> impl AsRef<[Erased]> {
                let ($($argument,)*) = self;
                [$($argument.erase()),*]
            }
        }
    };
}

for_each_arity!(tuple);
