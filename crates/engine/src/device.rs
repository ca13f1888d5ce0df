//! What the engine needs of a device: memory, and copies to, from and within it.
//!
//! Every call blocks until it is done, and any thread may make any call at any time. A device keeps
//! a queue for each of uploads, downloads and kernels, so that calls from different threads overlap.
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;

use crate::config::DeviceKind;
use crate::failure::Failure;

/// Memory on a device, which keeps it for reuse when this is dropped. Only its device knows the type.
pub type Allocation = dyn Any + Send + Sync;

/// What tells a device from the others.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Its back end.
    pub kind: DeviceKind,
    /// Counted from 0 within its kind.
    pub number: usize,
    /// What its driver calls it.
    pub name: String,
    /// The version of its driver. Costs that were measured with another do not count.
    pub driver: String,
    /// Whether it is the host's own processor, and so competes with the workers for cores.
    pub is_cpu: bool,
}

/// How much a device can hold, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// What is free.
    pub free: usize,
    /// The most in one allocation.
    pub largest: usize,
}

/// Where one side of a copy lies, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// From the start of the allocation, or from the host address, to the first row.
    pub offset: usize,
    /// From one row to the next. It is at least the width.
    pub pitch: usize,
}

/// A copy of rows of bytes. Neither the width nor the count is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// The bytes in each.
    pub width: usize,
    /// How many there are.
    pub count: usize,
    /// Where they are read.
    pub from: Side,
    /// Where they are written.
    pub to: Side,
}

/// A processor with a memory of its own.
///
/// A copy touches only its rows, and has stopped touching them when it returns, even with an error.
pub trait Device: Any + Send + Sync {
    /// Known without starting it.
    fn info(&self) -> &DeviceInfo;

    /// Makes it ready for the other calls. Calling it again only measures what is free.
    fn start(&self) -> Result<Capacity, Failure>;

    /// At least one byte, aligned for any number, with unspecified contents.
    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>, Failure>;

    /// Copies from the host.
    ///
    /// # Safety
    /// The rows at `from` can be read, and lie within `to`, which is this device's.
    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result<(), Failure>;

    /// Copies to the host.
    ///
    /// # Safety
    /// The rows at `to` can be written and nothing else uses them. They lie within `from`, which is
    /// this device's.
    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result<(), Failure>;

    /// Copies between two different allocations.
    ///
    /// # Safety
    /// Both are this device's, and the rows lie within them.
    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result<(), Failure>;
}

impl Rows {
    /// One row, at the start of both sides.
    pub fn contiguous(bytes: usize) -> Self {
        let side = Side {
            offset: 0,
            pitch: bytes,
        };
        Self {
            width: bytes,
            count: 1,
            from: side,
            to: side,
        }
    }
}

/// Such as `cuda:0`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.number)
    }
}
