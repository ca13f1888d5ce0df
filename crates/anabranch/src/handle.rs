//! What the two kinds of handle have in common, and using data on the submitting thread.
//!
//! Ownership: a handle is inert. It gives a *place*, and a place gives a reference, only after the
//! engine has accepted the handle's id and ordered the access.
#![allow(unsafe_code)]

use anabranch_core::{self as core, Footprint, at_caller};
use anabranch_engine::{self as engine, Fault, Mode};

use crate::sealed::Sealed;
use crate::{Flow, Result};

/// A [`Data`](crate::Data) or an [`Array`](crate::Array): a small, copyable name for data in one
/// flow. Using it in another flow, or after its release, is an error.
pub trait Handle: Sealed + Copy + 'static {
    /// What a reader receives.
    type Ref<'t>;
    /// What a writer receives.
    type Mut<'t>;

    /// What a task keeps to find the data.
    #[doc(hidden)]
    type Place: Send + 'static;

    #[doc(hidden)]
    fn id(&self) -> engine::Handle;

    #[doc(hidden)]
    fn measure(&self, footprint: &mut Footprint);

    #[doc(hidden)]
    fn place(&self, core: &core::Flow) -> Self::Place;

    /// # Safety
    /// For `'t`, the engine must have granted this handle's data to the caller for reading.
    #[doc(hidden)]
    unsafe fn open<'t>(place: &Self::Place) -> Result<Self::Ref<'t>, Fault>;

    /// # Safety
    /// For `'t`, the engine must have granted this handle's data to the caller for writing.
    #[doc(hidden)]
    unsafe fn open_mut<'t>(place: &Self::Place) -> Result<Self::Mut<'t>, Fault>;
}

/// A [`Handle`] that allows writing.
pub trait HandleMut: Handle {}

impl Flow<'_> {
    /// Waits for the tasks that write `data`, then calls `look` on this thread. Other tasks go on.
    ///
    /// # Errors
    /// The failure that poisoned the data, or that it was never written.
    #[track_caller]
    pub fn read<H: Handle, R>(&mut self, data: H, look: impl FnOnce(H::Ref<'_>) -> R) -> Result<R> {
        self.core.engine.acquire(data.id(), Mode::Read)?;
        // SAFETY: acquired above, and nothing can be submitted while we borrow the flow.
        at_caller(unsafe { H::open(&data.place(&self.core)) }).map(look)
    }

    /// Waits for all tasks that use `data`, then calls `change` on this thread.
    ///
    /// # Errors
    /// As for [`Flow::read`].
    #[track_caller]
    pub fn update<H: HandleMut, R>(
        &mut self,
        data: H,
        change: impl FnOnce(H::Mut<'_>) -> R,
    ) -> Result<R> {
        self.change(data, Mode::Update, change)
    }

    /// As [`Flow::update`], but `fill` replaces the value, so the data may be unwritten or poisoned.
    #[track_caller]
    pub fn write<H: HandleMut, R>(
        &mut self,
        data: H,
        fill: impl FnOnce(H::Mut<'_>) -> R,
    ) -> Result<R> {
        self.change(data, Mode::Write, fill)
    }

    #[track_caller]
    fn change<H: HandleMut, R>(
        &mut self,
        data: H,
        mode: Mode,
        change: impl FnOnce(H::Mut<'_>) -> R,
    ) -> Result<R> {
        self.core.engine.acquire(data.id(), mode)?;
        // SAFETY: acquired above, and nothing can be submitted while we borrow the flow.
        at_caller(unsafe { H::open_mut(&data.place(&self.core)) }).map(change)
    }
}
