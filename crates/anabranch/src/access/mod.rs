//! What a task declares, and the views that its body receives.
//!
//! Ownership: `bind` tells the engine of every access that `open` will make a view for. The engine
//! runs the body only if all of them are valid and none conflicts with another, and only while no
//! conflicting task runs.
#![allow(unsafe_code)]

mod lists;
mod reduce;
mod scratch;

use anabranch_core::{self as core, Footprint};
use anabranch_engine::{self as engine, Fault, Mode};

pub(crate) use lists::for_each_tuple;
pub use reduce::Reduce;
pub use scratch::Scratch;

use crate::registry::Given;
use crate::sealed::Sealed;
use crate::{Handle, Result};

/// How a task uses its data.
///
/// | access | the body receives | it may overlap with |
/// |---|---|---|
/// | [`Read`] | `&T` or `ArrayView` | other readers |
/// | [`Update`], [`Write`] | `&mut T` or `ArrayViewMut` | nothing |
/// | [`Commute`] | the same | nothing, but its neighbours that commute run in any order |
/// | [`Reduce`] | the same, of a private value | anything |
/// | [`Scratch`] | a temporary `ArrayViewMut` | anything |
/// | `()`, a tuple of up to 12, an array, a `Vec` or an `Option` of accesses | the same of views | |
///
/// Lists nest, so a task can have any number. It may name the same or overlapping data twice only
/// to read it both times.
pub trait Access: Sealed + Clone + 'static {
    /// What the body receives. It cannot outlive the body's call.
    type View<'t>;

    /// What a task keeps until it runs.
    #[doc(hidden)]
    type Bound: Send + 'static;

    /// The fewest handles that this takes.
    #[doc(hidden)]
    const FEWEST: usize = 1;

    #[doc(hidden)]
    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound;

    /// # Safety
    /// Only the body of the task that `bound` was bound for may call this, once.
    #[doc(hidden)]
    unsafe fn open(bound: &mut Self::Bound) -> Result<Self::View<'_>, Fault>;

    /// Takes this access from a list made at run time, leaving at least `reserved` for later.
    #[doc(hidden)]
    fn take(given: &mut Given, _reserved: usize) -> Result<Self, String> {
        given.take()
    }
}

/// What accesses declare themselves to.
pub struct Binder<'f> {
    pub(crate) core: &'f mut core::Flow,
    pub(crate) footprint: Option<&'f mut Footprint>,
}

impl Binder<'_> {
    #[inline(always)]
    fn declare<H: Handle>(&mut self, data: H, mode: Mode, commutes: bool) -> H::Place {
        let handle = data.id();
        self.core.declare(engine::Access {
            handle,
            mode,
            commutes,
        });
        if let Some(footprint) = &mut self.footprint {
            data.measure(footprint);
        }
        data.place(self.core)
    }
}

macro_rules! accesses {
    ($(#[doc = $doc:literal] $name:ident: $mode:ident, $commutes:literal, $view:ident, $open:ident;)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug)]
        #[must_use = "an access does nothing until a task declares it"]
        pub struct $name<H>(pub(crate) H);

        impl<H> Sealed for $name<H> {}

        impl<H: Handle> Access for $name<H> {
            type View<'t> = H::$view<'t>;
            type Bound = H::Place;

            #[inline(always)]
            fn bind(self, binder: &mut Binder<'_>) -> H::Place {
                binder.declare(self.0, Mode::$mode, $commutes)
            }

            #[inline(always)]
            unsafe fn open(place: &mut H::Place) -> Result<Self::View<'_>, Fault> {
                // SAFETY: `bind` declared this mode, and the caller is that task's body.
                unsafe { H::$open(place) }
            }
        }

        impl<E: crate::Element, D: crate::Axes> $name<crate::Array<E, D>> {
            /// The array's shape, for a codelet's [`when`](crate::Codelet::when) and launches.
            pub fn shape(&self) -> &[usize] {
                self.0.shape()
            }

            /// As [`Array::offset`](crate::Array::offset).
            pub fn offset(&self) -> &[usize] {
                self.0.offset()
            }

            /// As [`Array::halo`](crate::Array::halo).
            pub fn halo(&self) -> (&[usize], &[usize]) {
                self.0.halo()
            }
        }

        impl<T> $name<crate::Data<[T]>> {
            /// The slice's length, for a codelet's [`when`](crate::Codelet::when).
            pub fn shape(&self) -> [usize; 1] {
                [self.0.len()]
            }
        }
    )*};
}

accesses! {
    /// The [`Access`] of a task that needs a value and leaves it.
    Read: Read, false, Ref, open;
    /// A [`Read`] that a parallel loop does not cut.
    Whole: Read, false, Ref, open;
    /// The [`Access`] of a task that needs a value and changes it.
    Update: Update, false, Mut, open_mut;
    /// The [`Access`] of a task that replaces a value. It also ends poison.
    Write: Write, false, Mut, open_mut;
    /// The [`Access`] of a task that changes a value, in any order with its neighbours that do.
    Commute: Update, true, Mut, open_mut;
}

impl<H> Read<H> {
    /// In a parallel loop, every block reads all of the data rather than its own rows.
    pub fn whole(self) -> Whole<H> {
        Whole(self.0)
    }
}
