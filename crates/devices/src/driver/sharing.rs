//! What it takes to use a device's memory together with other libraries.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use anabranch_engine::device::Allocation;

use crate::Result;

/// A device whose addresses and streams mean the same to every library in the process.
pub trait Sharing {
    /// Its driver's number for it, which other libraries use too.
    fn ordinal(&self) -> i32;

    /// Whether the driver allocated `address` for this device. This does not start the device.
    fn has(&self, address: usize) -> Result<bool>;

    /// Whether all of `bytes`, of which there is at least one, are allocated for this device.
    fn has_all(&self, bytes: Range<usize>) -> Result<bool>;

    /// The memory from `address` on. It is never freed, but `owner` is dropped with it.
    ///
    /// # Safety
    /// What is used of it is this device's, and stays allocated for as long as `owner` lasts.
    unsafe fn wrap(&self, address: usize, owner: Box<dyn Any + Send + Sync>) -> Arc<Allocation>;

    /// Where one of this device's allocations starts.
    fn address(&self, allocation: &Allocation) -> usize;

    /// A stream of ours, for another library to keep behind its own work.
    fn stream(&self) -> Result<usize>;

    /// Keeps all that we queue from now on behind what that stream has been given so far.
    fn follow_own_stream(&self);

    /// Keeps all that we queue from now on behind what another library has queued on `stream`. The
    /// legacy default stream is 1, and this thread's default stream is 2.
    ///
    /// # Safety
    /// It is one of those, or a live stream of this device.
    unsafe fn follow_stream(&self, stream: usize) -> Result;

    /// Waits for all that any library has queued on the device.
    fn wait_for_all(&self) -> Result;
}
