//! Lists of accesses. Each passes its caller's promise on to its items.

use anabranch_engine::Fault;

use super::{Access, Binder};
use crate::registry::Given;
use crate::sealed::Sealed;

/// Calls a macro with the type parameters of each size of tuple.
macro_rules! for_each_tuple {
    ($each:ident) => { $crate::access::for_each_tuple!($each: A B C D E F G H I J K L); };
    ($each:ident:) => {};
    ($each:ident: $first:ident $($rest:ident)*) => {
        $each!($first $($rest)*);
        $crate::access::for_each_tuple!($each: $($rest)*);
    };
}
pub(crate) use for_each_tuple;

macro_rules! tuple {
    ($($item:ident)*) => {
        impl<$($item),*> Sealed for ($($item,)*) {}

        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        #[allow(unused, clippy::unused_unit, reason = "the empty tuple has no items")]
        impl<$($item: Access),*> Access for ($($item,)*) {
            type View<'t> = ($($item::View<'t>,)*);
            type Bound = ($($item::Bound,)*);
            const FEWEST: usize = 0 $(+ $item::FEWEST)*;

            #[inline(always)]
            fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
                let ($($item,)*) = self;
                ($($item.bind(binder),)*)
            }

            #[inline(always)]
            unsafe fn open(($($item,)*): &mut Self::Bound) -> Result<Self::View<'_>, Fault> {
                // SAFETY: the caller's promise covers each item.
                Ok(unsafe { ($($item::open($item)?,)*) })
            }

            fn take(given: &mut Given, reserved: usize) -> Result<Self, String> {
                let mut reserved = reserved + Self::FEWEST;
                Ok(($({
                    reserved -= $item::FEWEST;
                    $item::take(given, reserved)?
                },)*))
            }
        }
    };
}

for_each_tuple!(tuple);
tuple!();

impl<A: Access> Sealed for Vec<A> {}

impl<A: Access> Access for Vec<A> {
    type View<'t> = Vec<A::View<'t>>;
    type Bound = Vec<A::Bound>;
    const FEWEST: usize = 0;

    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
        self.into_iter().map(|item| item.bind(binder)).collect()
    }

    unsafe fn open(bound: &mut Self::Bound) -> Result<Self::View<'_>, Fault> {
        // SAFETY: the caller's promise covers each item.
        bound
            .iter_mut()
            .map(|item| unsafe { A::open(item) })
            .collect()
    }

    fn take(given: &mut Given, reserved: usize) -> Result<Self, String> {
        Ok(std::iter::from_fn(|| given.take_if_next(reserved)).collect())
    }
}

impl<A: Access> Sealed for Option<A> {}

impl<A: Access> Access for Option<A> {
    type View<'t> = Option<A::View<'t>>;
    type Bound = Option<A::Bound>;
    const FEWEST: usize = 0;

    #[inline(always)]
    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
        self.map(|item| item.bind(binder))
    }

    #[inline(always)]
    unsafe fn open(bound: &mut Self::Bound) -> Result<Self::View<'_>, Fault> {
        // SAFETY: the caller's promise covers the item.
        bound
            .as_mut()
            .map(|item| unsafe { A::open(item) })
            .transpose()
    }

    fn take(given: &mut Given, reserved: usize) -> Result<Self, String> {
        Ok(given.take_if_next(reserved))
    }
}

impl<A: Access, const N: usize> Sealed for [A; N] {}

impl<A: Access, const N: usize> Access for [A; N] {
    type View<'t> = [A::View<'t>; N];
    type Bound = [A::Bound; N];
    const FEWEST: usize = N * A::FEWEST;

    #[inline(always)]
    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
        self.map(|item| item.bind(binder))
    }

    #[inline(always)]
    unsafe fn open(bound: &mut Self::Bound) -> Result<Self::View<'_>, Fault> {
        // SAFETY: the caller's promise covers each item.
        all_or_first_error(bound.each_mut().map(|item| unsafe { A::open(item) }))
    }

    fn take(given: &mut Given, reserved: usize) -> Result<Self, String> {
        let take = |index| A::take(given, reserved + (N - 1 - index) * A::FEWEST);
        all_or_first_error(std::array::from_fn(take))
    }
}

#[inline(always)]
fn all_or_first_error<T, E, const N: usize>(results: [Result<T, E>; N]) -> Result<[T; N], E> {
    let mut first_error = None;
    let values = results.map(|result| result.map_err(|e| _ = first_error.get_or_insert(e)).ok());
    match first_error {
        Some(error) => Err(error),
        None => Ok(values.map(|value| value.expect("there was no error"))),
    }
}
