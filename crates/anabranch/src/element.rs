//! What arrays can hold, and how many axes they can have.

use std::any::{Any, TypeId};

use anabranch_engine::ElementType;
use half::f16;
use ndarray::Dimension;
use num_complex::{Complex32, Complex64};

use crate::sealed::Sealed;

/// A plain number: `bool`, an integer of 8 to 64 bits, `isize`, `usize`, [`f16`](struct@f16), `f32`,
/// `f64`, or a complex one of the last two. All-zero bytes are a value of each. Kernels
/// take all but `f16`.
pub trait Element:
    Sealed + Copy + Default + PartialEq + std::fmt::Debug + Send + Sync + 'static
{
    #[doc(hidden)]
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($number:ty => $name:ident),*) => {
        $(
            impl Sealed for $number {}
            impl Element for $number {
                const TYPE: ElementType = ElementType::$name;
            }
            const _: () = assert!(size_of::<$number>() == ElementType::$name.size());
        )*

        /// The element type and the number of axes, if `T` is a number or a slice of numbers.
        pub(crate) fn numbers_in<T: ?Sized + 'static>() -> Option<(ElementType, usize)> {
            let words = [holds::<T, usize>(ElementType::U64), holds::<T, isize>(ElementType::I64)];
            [$(holds::<T, $number>(ElementType::$name)),*].into_iter().chain(words).flatten().next()
        }

        /// The bytes that `value` has allocated, if it is a `Vec` of numbers or a `String`.
        pub(crate) fn heap_bytes(value: &dyn Any) -> Option<usize> {
            let text = value.downcast_ref().map(String::capacity);
            let words = vec_bytes::<usize>(value).or(vec_bytes::<isize>(value));
            text.or(words)$(.or(vec_bytes::<$number>(value)))*
        }
    };
}

fn vec_bytes<N: 'static>(value: &dyn Any) -> Option<usize> {
    (value.downcast_ref::<Vec<N>>()).map(|vec| vec.capacity() * size_of::<N>())
}

fn holds<T: ?Sized + 'static, N: 'static>(element: ElementType) -> Option<(ElementType, usize)> {
    let forms = [TypeId::of::<N>(), TypeId::of::<[N]>()];
    let axes = forms.iter().position(|&form| form == TypeId::of::<T>())?;
    (size_of::<N>() == element.size()).then_some((element, axes))
}

elements!(
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
    u64 => U64, f16 => F16, f32 => F32, f64 => F64, Complex32 => Complex32,
    Complex64 => Complex64
);

/// Files, kernels and other ranks see these as 64-bit integers.
#[cfg(target_pointer_width = "64")]
mod words {
    use super::{Element, ElementType, Sealed};

    impl Sealed for isize {}
    impl Sealed for usize {}

    impl Element for isize {
        const TYPE: ElementType = ElementType::I64;
    }

    impl Element for usize {
        const TYPE: ElementType = ElementType::U64;
    }
}

/// A fixed number of axes: `ndarray`'s `Ix0` to `Ix6`.
pub trait Axes: Dimension + Copy + 'static {}

impl<D: Dimension + Copy + 'static> Axes for D {}

pub(crate) fn axes_from<D: Axes>(values: impl IntoIterator<Item = usize>) -> D {
    let mut axes = D::default();
    (axes.slice_mut().iter_mut().zip(values)).for_each(|(axis, value)| *axis = value);
    axes
}
