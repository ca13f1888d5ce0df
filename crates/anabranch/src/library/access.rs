//! From a codelet's accesses to the arguments of its library variant, and from those to views.

use anabranch_core::Argument;
use anabranch_devices::driver::Driver;
use anabranch_devices::launch::{self as devices, Pointer};
use anabranch_engine::{self as engine, Mode};
use ndarray::Ix1;

use super::{DeviceView, DeviceViewMut};
use crate::access::for_each_tuple;
use crate::{
    Access, Array, Axes, Commute, Data, Element, Handle, Operator, Read, Reduce, Scratch, Update,
    Write,
};

/// The accesses of a codelet that can have a [library variant](crate::Codelet::library_variant).
///
/// | access | the variant receives |
/// |---|---|
/// | [`Read`] of an array | a [`DeviceView`] |
/// | [`Update`], [`Write`] or [`Commute`] of an array, or a [`Scratch`] | a [`DeviceViewMut`] |
/// | [`Reduce`] of an array or a number | a [`DeviceViewMut`] of a private array that holds the operator's identity. A number has one element |
/// | a tuple of up to 12 of these | a tuple of views |
pub trait DeviceAccess: Access {
    /// What the variant receives. It cannot outlive the variant's call.
    type OnDevice<'t>;

    #[doc(hidden)]
    fn add_arguments(&self, arguments: &mut Vec<Argument>);

    /// Takes as many as `add_arguments` has added.
    #[doc(hidden)]
    fn views<'t>(arrays: &mut Arrays<'t>) -> Self::OnDevice<'t>;
}

/// A call's arrays that have no view yet. It is public in name only.
pub struct Arrays<'t> {
    pub(crate) driver: &'static dyn Driver,
    pub(crate) rest: std::slice::Iter<'t, devices::Argument<Pointer<'t>>>,
}

impl<'t> Arrays<'t> {
    fn next<E: Element, D: Axes, const MUT: bool>(&mut self) -> DeviceView<'t, E, D, MUT> {
        let array = self.rest.next().and_then(devices::Argument::array);
        DeviceView::new(self.driver, array.expect("each access has an array"))
    }
}

macro_rules! accesses {
    ($($access:ident => $view:ident, $mode:ident, $commutes:literal;)*) => {$(
        impl<E: Element, D: Axes> DeviceAccess for $access<Array<E, D>> {
            type OnDevice<'t> = $view<'t, E, D>;

            fn add_arguments(&self, arguments: &mut Vec<Argument>) {
                let (handle, mode, commutes) = (self.0.id(), Mode::$mode, $commutes);
                arguments.push(Argument::Data(engine::Access { handle, mode, commutes }));
            }

            fn views<'t>(arrays: &mut Arrays<'t>) -> Self::OnDevice<'t> {
                arrays.next()
            }
        }
    )*};
}

accesses! {
    Read => DeviceView, Read, false;
    Update => DeviceViewMut, Update, false;
    Write => DeviceViewMut, Write, false;
    Commute => DeviceViewMut, Update, true;
}

impl<E: Element, D: Axes> DeviceAccess for Scratch<E, D> {
    type OnDevice<'t> = DeviceViewMut<'t, E, D>;

    fn add_arguments(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Scratch {
            element: E::TYPE,
            shape: self.0.slice().into(),
            is_fresh: false,
        });
    }

    fn views<'t>(arrays: &mut Arrays<'t>) -> Self::OnDevice<'t> {
        arrays.next()
    }
}

impl<E: Element, D: Axes, O: Operator<E>> DeviceAccess for Reduce<Array<E, D>, O> {
    type OnDevice<'t> = DeviceViewMut<'t, E, D>;

    fn add_arguments(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Partial {
            target: self.0.id(),
            reducer: self.reducer::<E>(),
            shape: self.0.shape().into(),
        });
    }

    fn views<'t>(arrays: &mut Arrays<'t>) -> Self::OnDevice<'t> {
        arrays.next()
    }
}

impl<E: Element, O: Operator<E>> DeviceAccess for Reduce<Data<E>, O> {
    type OnDevice<'t> = DeviceViewMut<'t, E, Ix1>;

    fn add_arguments(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Partial {
            target: self.0.id(),
            reducer: self.reducer::<E>(),
            shape: [1][..].into(),
        });
    }

    fn views<'t>(arrays: &mut Arrays<'t>) -> Self::OnDevice<'t> {
        arrays.next()
    }
}

macro_rules! tuple {
    ($($item:ident)*) => {
        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$($item: DeviceAccess),*> DeviceAccess for ($($item,)*) {
            type OnDevice<'t> = ($($item::OnDevice<'t>,)*);

            fn add_arguments(&self, arguments: &mut Vec<Argument>) {
                let ($($item,)*) = self;
                $($item.add_arguments(arguments);)*
            }

            fn views<'t>(arrays: &mut Arrays<'t>) -> Self::OnDevice<'t> {
                ($($item::views(arrays),)*)
            }
        }
    };
}

for_each_tuple!(tuple);
