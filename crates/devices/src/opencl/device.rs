//! A device's memory, and copies.
//!
//! # Ownership
//!
//! A copy to or from the host blocks, so the driver never holds a host address after the call.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anabranch_engine::device::{Allocation, Capacity, Device, DeviceError, DeviceInfo, Rows, Side};
use opencl3::command_queue::{
    enqueue_copy_buffer, enqueue_copy_buffer_rect, enqueue_read_buffer, enqueue_read_buffer_rect,
    enqueue_write_buffer, enqueue_write_buffer_rect,
};
use opencl3::error_codes::{CL_INVALID_VALUE, CL_OUT_OF_RESOURCES};
use opencl3::memory::{CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use opencl3::types::{CL_BLOCKING, cl_event, cl_int, cl_mem};

use super::context::{Context, Handle, wait};
use super::describe::Description;
use crate::driver::{Pool, joined, one_by_one};

pub(super) struct OpenCl {
    pub description: Description,
    pub reports: Pool<Box<Allocation>>,
    /// OpenCL cannot tell how much is free, so we count our own bytes.
    allocated: Arc<AtomicUsize>,
    context: OnceLock<Arc<Context>>,
}

struct Buffer {
    handle: Handle,
    bytes: usize,
    allocated: Arc<AtomicUsize>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.allocated.fetch_sub(self.bytes, Relaxed);
    }
}

pub(super) fn buffer(allocation: &Allocation) -> cl_mem {
    let buffer: &Buffer = allocation.downcast_ref().expect("it is OpenCL memory");
    buffer.handle.get()
}

impl OpenCl {
    pub fn new(description: Description) -> Self {
        Self {
            description,
            reports: Pool::default(),
            allocated: Arc::default(),
            context: OnceLock::new(),
        }
    }

    /// Made at first use, since it takes memory on a GPU. A failure is not remembered.
    pub fn context(&self) -> Result<&Arc<Context>, DeviceError> {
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

    fn start(&self) -> Result<Capacity, DeviceError> {
        self.context()?;
        let properties = &self.description.properties;
        let size = |bytes| usize::try_from(bytes).unwrap_or(usize::MAX);
        Ok(Capacity {
            free: size(properties.memory_bytes).saturating_sub(self.allocated.load(Relaxed)),
            largest: size(properties.buffer_bytes),
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>, DeviceError> {
        let (context, bytes) = (self.context()?, bytes.max(1));
        // SAFETY: there is no host memory to misuse.
        let made = unsafe {
            create_buffer(
                context.handle.get(),
                CL_MEM_READ_WRITE,
                bytes,
                ptr::null_mut(),
            )
        };
        let raw = made.map_err(|status| {
            let error = context.failed(&format!("allocate {bytes} bytes"), status);
            let too_large = bytes as u64 > self.description.properties.buffer_bytes;
            match too_large || status == CL_OUT_OF_RESOURCES {
                true => DeviceError::OutOfMemory(error.to_string()),
                false => error,
            }
        })?;
        self.allocated.fetch_add(bytes, Relaxed);
        Ok(Box::new(Buffer {
            handle: Handle::new(raw, release_mem_object),
            bytes,
            allocated: self.allocated.clone(),
        }))
    }

    unsafe fn upload(
        &self,
        from: *const u8,
        to: &Allocation,
        rows: Rows,
    ) -> Result<(), DeviceError> {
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
        copy(rows, send, |_| Ok(())).map_err(|status| context.failed("copy from the host", status))
    }

    unsafe fn download(
        &self,
        from: &Allocation,
        to: *mut u8,
        rows: Rows,
    ) -> Result<(), DeviceError> {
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
        copy(rows, fetch, |_| Ok(())).map_err(|status| context.failed("copy to the host", status))
    }

    unsafe fn copy(
        &self,
        from: &Allocation,
        to: &Allocation,
        rows: Rows,
    ) -> Result<(), DeviceError> {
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
        copy(rows, start, |event| wait(&context.copies, &[event]))
            .map_err(|status| context.failed("copy within its memory", status))
    }
}

/// Some drivers want room for the last row's whole pitch, so refused rows go one by one.
fn copy(
    rows: Rows,
    start: impl Fn(Rows) -> Result<cl_event, cl_int>,
    end: impl Fn(cl_event) -> Result<(), cl_int>,
) -> Result<(), cl_int> {
    let whole = |rows| end(Handle::event(start(rows)?).get());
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
