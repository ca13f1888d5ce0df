//! A device's memory, and copies.
//!
//! # Ownership
//!
//! A copy to or from the host blocks, so the driver never holds a host address after the call.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Arc, OnceLock};

use crate::Result;
use anabranch_engine::device::{Allocation, Capacity, Device, DeviceInfo, Rows, Side};
use opencl3::command_queue::{
    enqueue_copy_buffer, enqueue_copy_buffer_rect, enqueue_read_buffer, enqueue_read_buffer_rect,
    enqueue_write_buffer, enqueue_write_buffer_rect,
};
use opencl3::error_codes::{
    CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES,
};
use opencl3::memory::{CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use opencl3::types::{CL_BLOCKING, cl_event, cl_int, cl_mem};

use super::context::{Context, Handle, wait};
use super::describe::Description;
use crate::driver::{HeapMemory, Pool, check_size, joined, one_by_one};

pub(super) struct OpenCl {
    pub description: Description,
    pub reports: Pool<Box<Allocation>>,
    pub context: OnceLock<Arc<Context>>,
}

pub(super) fn buffer(allocation: &Allocation) -> cl_mem {
    let memory: &HeapMemory<Handle> = allocation.downcast_ref().expect("it is OpenCL memory");
    memory.get()
}

impl OpenCl {
    pub fn new(description: Description) -> Self {
        Self {
            description,
            reports: Pool::default(),
            context: OnceLock::new(),
        }
    }

    /// Made at first use, since it takes memory on a GPU. A failure is not remembered.
    pub fn context(&self) -> Result<&Arc<Context>> {
        if let Some(context) = self.context.get() {
            return Ok(context);
        }
        let context = Context::new(&self.description)?;
        Ok(self.context.get_or_init(|| Arc::new(context)))
    }
}

impl Device for OpenCl {
    fn info(&self) -> &DeviceInfo {
        &self.description.info
    }

    fn start(&self) -> Result<Capacity> {
        // OpenCL cannot tell how much is free, so we count our own bytes.
        let used = self.context()?.heap.usage().used;
        let properties = &self.description.properties;
        let size = |bytes| usize::try_from(bytes).unwrap_or(usize::MAX);
        Ok(Capacity {
            free: size(properties.memory_bytes).saturating_sub(used),
            largest: size(properties.buffer_bytes),
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>> {
        let (context, bytes) = (self.context()?, bytes.max(1));
        check_size(self, bytes)?;
        let (owner, none) = (context.handle.get(), ptr::null_mut());
        let failed = |status| context.failed(&format!("allocate {bytes} bytes"), status);
        // SAFETY: there is no host memory to misuse.
        let make = || match unsafe { create_buffer(owner, CL_MEM_READ_WRITE, bytes, none) } {
            Ok(raw) => Ok(Handle::new(raw, release_mem_object)),
            Err(CL_OUT_OF_RESOURCES) => Err(failed(CL_MEM_OBJECT_ALLOCATION_FAILURE)),
            Err(status) => Err(failed(status)),
        };
        Ok(Box::new(context.heap.allocate(bytes, make)?))
    }

    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result {
        let context = self.context()?;
        let (queue, to, none) = (context.uploads.get(), buffer(to), ptr::null());
        // SAFETY: the caller vouches for the rows, and the call blocks.
        let send = |rows: Rows| unsafe {
            let from = from.add(rows.from.offset).cast();
            match rows.count {
                1 => enqueue_write_buffer(
                    queue,
                    to,
                    CL_BLOCKING,
                    rows.to.offset,
                    rows.width,
                    from,
                    0,
                    none,
                ),
                _ => enqueue_write_buffer_rect(
                    queue,
                    to,
                    CL_BLOCKING,
                    origin(rows.to).as_ptr(),
                    [0; 3].as_ptr(),
                    region(rows).as_ptr(),
                    rows.to.pitch,
                    0,
                    rows.from.pitch,
                    0,
                    from,
                    0,
                    none,
                ),
            }
        };
        copy(&context.uploads, rows, send)
            .map_err(|status| context.failed("copy from the host", status))
    }

    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result {
        let context = self.context()?;
        let (queue, from, none) = (context.downloads.get(), buffer(from), ptr::null());
        // SAFETY: the caller vouches for the rows, and the call blocks.
        let fetch = |rows: Rows| unsafe {
            let to = to.add(rows.to.offset).cast();
            match rows.count {
                1 => enqueue_read_buffer(
                    queue,
                    from,
                    CL_BLOCKING,
                    rows.from.offset,
                    rows.width,
                    to,
                    0,
                    none,
                ),
                _ => enqueue_read_buffer_rect(
                    queue,
                    from,
                    CL_BLOCKING,
                    origin(rows.from).as_ptr(),
                    [0; 3].as_ptr(),
                    region(rows).as_ptr(),
                    rows.from.pitch,
                    0,
                    rows.to.pitch,
                    0,
                    to,
                    0,
                    none,
                ),
            }
        };
        copy(&context.downloads, rows, fetch)
            .map_err(|status| context.failed("copy to the host", status))
    }

    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result {
        let context = self.context()?;
        let (queue, from, to, none) = (context.copies.get(), buffer(from), buffer(to), ptr::null());
        // SAFETY: the caller vouches for the rows.
        let start = |rows: Rows| unsafe {
            match rows.count {
                1 => enqueue_copy_buffer(
                    queue,
                    from,
                    to,
                    rows.from.offset,
                    rows.to.offset,
                    rows.width,
                    0,
                    none,
                ),
                _ => enqueue_copy_buffer_rect(
                    queue,
                    from,
                    to,
                    origin(rows.from).as_ptr(),
                    origin(rows.to).as_ptr(),
                    region(rows).as_ptr(),
                    rows.from.pitch,
                    0,
                    rows.to.pitch,
                    0,
                    0,
                    none,
                ),
            }
        };
        copy(&context.copies, rows, start)
            .map_err(|status| context.failed("copy within its memory", status))
    }
}

/// Some drivers want room for the last row's whole pitch, so refused rows go one by one.
fn copy(
    queue: &Handle,
    rows: Rows,
    start: impl Fn(Rows) -> Result<cl_event, cl_int>,
) -> Result<(), cl_int> {
    // A blocking write may return before its bytes are where other queues see them.
    let whole = |rows| wait(queue, &[Handle::event(start(rows)?).get()]);
    let rows = joined(rows);
    match whole(rows) {
        Err(CL_INVALID_VALUE) if rows.count > 1 => one_by_one(rows).try_for_each(whole),
        result => result,
    }
}

fn origin(side: Side) -> [usize; 3] {
    [side.offset % side.pitch, side.offset / side.pitch, 0]
}

fn region(rows: Rows) -> [usize; 3] {
    [rows.width, rows.count, 1]
}
