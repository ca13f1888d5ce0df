//! What arrays can hold, and how many axes they can have.

use anabranch_engine::ElementType;
use ndarray::Dimension;
use num_complex::{Complex32, Complex64};

use crate::sealed::Sealed;

/// A plain number: `bool`, an integer of 8 to 64 bits, `f32`, `f64`, or a complex one of those two.
/// All-zero bytes are a value of each.
pub trait Element:
    Sealed + Copy + Default + PartialEq + std::fmt::Debug + Send + Sync + 'static
{
    #[doc(hidden)]
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($number:ty => $name:ident),*) => {$(
        impl Sealed for $number {}
        impl Element for $number {
            const TYPE: ElementType = ElementType::$name;
        }
        const _: () = assert!(size_of::<$number>() == ElementType::$name.size());
    )*};
}

elements!(
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
    u64 => U64, f32 => F32, f64 => F64, Complex32 => Complex32, Complex64 => Complex64
);

/// A fixed number of axes: `ndarray`'s `Ix0` to `Ix6`.
pub trait Axes: Dimension + Copy + 'static {}

impl<D: Dimension + Copy + 'static> Axes for D {}

pub(crate) fn axes_from<D: Axes>(values: impl IntoIterator<Item = usize>) -> D {
    let mut axes = D::default();
    (axes.slice_mut().iter_mut().zip(values)).for_each(|(axis, value)| *axis = value);
    axes
}
