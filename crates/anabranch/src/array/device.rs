//! Arrays that stay on devices between flows, and hints about where an array should be.

use std::sync::Arc;

use anabranch_core::at_caller;
use anabranch_engine::{Fault, Mode, Residence};
use ndarray::{ArrayView, ArrayViewMut, AsArray, IntoDimension};

use super::Array;
use crate::{Axes, Buffer, Device, Element, Flow, Handle, Result};

/// An array in row-major order that stays wherever its tasks left it when a flow ends. Give it to
/// one flow after another with [`Flow::array`], and it moves only when a task or a view needs it
/// elsewhere.
pub struct DeviceArray<E, D> {
    pub(super) on_host: Buffer<E, D>,
    pub(super) residence: Arc<Residence>,
}

impl<E: Element, D: Axes> DeviceArray<E, D> {
    /// An array of zeros.
    ///
    /// # Errors
    /// If the host's memory cannot be had.
    #[track_caller]
    pub fn zeros(shape: impl IntoDimension<Dim = D>) -> Result<Self> {
        Buffer::zeros(shape).map(Self::from)
    }

    /// A copy of `array`.
    ///
    /// # Errors
    /// If the host's memory cannot be had.
    #[track_caller]
    pub fn copy_of<'a>(array: impl AsArray<'a, E, D>) -> Result<Self> {
        let array = array.into();
        let mut copy = Buffer::zeros(array.raw_dim())?;
        copy.view_mut().assign(&array);
        Ok(copy.into())
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.on_host.shape()
    }

    /// Fetches what only devices have, and gives the elements to read. The devices keep their copies.
    ///
    /// # Errors
    /// If a device cannot give its part back.
    #[track_caller]
    pub fn view(&self) -> Result<ArrayView<'_, E, D>> {
        at_caller(
            self.residence
                .bring_home(Mode::Read)
                .map_err(Fault::of_host),
        )?;
        Ok(self.on_host.view())
    }

    /// Takes the array off all devices, and gives the elements to change.
    ///
    /// # Errors
    /// If a device cannot give its part back.
    #[track_caller]
    pub fn view_mut(&mut self) -> Result<ArrayViewMut<'_, E, D>> {
        at_caller(
            self.residence
                .bring_home(Mode::Update)
                .map_err(Fault::of_host),
        )?;
        Ok(self.on_host.view_mut())
    }
}

impl<E, D> From<Buffer<E, D>> for DeviceArray<E, D> {
    fn from(on_host: Buffer<E, D>) -> Self {
        let residence = Arc::default();
        Self { on_host, residence }
    }
}

impl<E: Element, D: Axes> std::fmt::Debug for DeviceArray<E, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DeviceArray<{:?}>{:?}", E::TYPE, self.shape())
    }
}

impl Flow<'_> {
    /// Starts to copy `array` to where `device` runs, once the tasks so far have written it. It is a
    /// hint, which does nothing if the array has no value, or the device is absent or has no room.
    ///
    /// # Errors
    /// If the handle is not valid.
    #[track_caller]
    pub fn prefetch<E: Element, D: Axes, const MUT: bool>(
        &mut self,
        array: Array<E, D, MUT>,
        device: Device,
    ) -> Result {
        self.core.prefetch(array.id(), device)
    }

    /// Brings `array` to the host once the tasks so far have written it, and frees its room on
    /// devices, and on the ranks that do not own it. It is a hint, which does nothing if the array has no value.
    ///
    /// # Errors
    /// If the handle is not valid.
    #[track_caller]
    pub fn evict<E: Element, D: Axes, const MUT: bool>(
        &mut self,
        array: Array<E, D, MUT>,
    ) -> Result {
        self.core.engine.evict(array.id())
    }
}
