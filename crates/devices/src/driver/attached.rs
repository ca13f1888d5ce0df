//! A device as one runtime holds it. This only passes its caller's promises on.

use std::sync::Arc;

use crate::Result;
use anabranch_engine::device::{Allocation, Capacity, Device, DeviceInfo, Rows};

use super::Driver;

/// Drivers last as long as the process, so this gives their spare memory back when it is dropped.
pub(super) struct Attached(pub Arc<dyn Driver>);

impl Drop for Attached {
    fn drop(&mut self) {
        self.0.trim();
    }
}

impl Device for Attached {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn start(&self) -> Result<Capacity> {
        self.0.start()
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>> {
        self.0.allocate(bytes)
    }

    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result {
        // SAFETY: the caller promises the same.
        unsafe { self.0.upload(from, to, rows) }
    }

    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result {
        // SAFETY: the caller promises the same.
        unsafe { self.0.download(from, to, rows) }
    }

    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result {
        // SAFETY: the caller promises the same.
        unsafe { self.0.copy(from, to, rows) }
    }
}
