//! A device's memory, and copies.
//!
//! # Ownership
//!
//! A download or a large upload blocks, and a small upload is made from a copy. So the driver never
//! holds the caller's address after the call.
#![allow(unsafe_code)]

use std::any::Any;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anabranch_base::Counter;
use anabranch_engine::device::{
    Allocation, Capacity, Device, DeviceInfo, Event, Rows, Side, Stream, Timer,
};
use opencl3::command_queue::{
    enqueue_copy_buffer, enqueue_copy_buffer_rect, enqueue_read_buffer, enqueue_read_buffer_rect,
    enqueue_write_buffer, enqueue_write_buffer_rect, flush,
};
use opencl3::error_codes::{
    CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES,
};
use opencl3::memory::{CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_bool, cl_event, cl_int};

use super::blas::ClBlast;
use super::context::{Buffer, Context, Handle};
use super::describe::Description;
use super::events::{ClTimer, Marker};
use crate::driver::{CopyOrder, HeapMemory, Passed, ReportTables, check_size, joined, one_by_one};
use crate::{Result, lock};

/// The most bytes of an upload that is made from a copy, and of all those that may still be queued.
const SMALL_BYTES: usize = 256 << 10;
const MOST_STAGED_BYTES: usize = 4 << 20;

pub(super) struct OpenCl {
    pub description: Description,
    pub reports: ReportTables,
    pub copy_order: CopyOrder,
    pub context: OnceLock<Arc<Context>>,
    pub blas: OnceLock<Result<ClBlast, String>>,
}

pub(super) fn buffer(allocation: &Allocation) -> &Buffer {
    let memory: &HeapMemory<Buffer> = allocation.downcast_ref().expect("it is OpenCL memory");
    memory
}

impl OpenCl {
    pub fn new(description: Description) -> Self {
        Self {
            description,
            reports: ReportTables::default(),
            copy_order: CopyOrder::default(),
            context: OnceLock::new(),
            blas: OnceLock::new(),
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
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (context, bytes) = (self.context()?, bytes.max(1));
        check_size(self, bytes)?;
        let (owner, none) = (context.handle.get(), ptr::null_mut());
        let failed = |status| context.failed(&format!("allocate {bytes} bytes"), status);
        // SAFETY: there is no host memory to misuse.
        let make = |size| match unsafe { create_buffer(owner, CL_MEM_READ_WRITE, size, none) } {
            Ok(raw) => Ok(Buffer {
                handle: Handle::new(raw, release_mem_object),
                id: NEXT_ID.fetch_add(1, Relaxed),
            }),
            Err(CL_OUT_OF_RESOURCES) => Err(failed(CL_MEM_OBJECT_ALLOCATION_FAILURE)),
            Err(status) => Err(failed(status)),
        };
        Ok(Box::new(context.heap.allocate(bytes, make)?))
    }

    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result {
        let context = self.context()?;
        let bytes = rows.width * rows.count;
        let queued = if bytes > SMALL_BYTES {
            Counter::DeviceWaits.add(1);
            // SAFETY: the caller vouches for the rows, and the call blocks.
            unsafe { write(context, from, to, rows, CL_BLOCKING) }
        } else {
            let mut staged = lock(&context.staged);
            if staged.bytes + bytes > MOST_STAGED_BYTES {
                Counter::DeviceWaits.add(1);
                context.free_staged(&mut staged);
            }
            let mut copy = Vec::with_capacity(bytes);
            for row in one_by_one(rows) {
                // SAFETY: the caller vouches for the rows.
                let row =
                    unsafe { std::slice::from_raw_parts(from.add(row.from.offset), row.width) };
                copy.extend_from_slice(row);
            }
            staged.bytes += bytes;
            staged.copies.push(copy.into());
            let copy = staged.copies.last().expect("it was pushed").as_ptr();
            let from = Rows::contiguous(rows.width).from;
            // SAFETY: the copy has the rows with no gaps, and is freed only after this queue.
            unsafe { write(context, copy, to, Rows { from, ..rows }, CL_NON_BLOCKING) }
        };
        // Even a blocking write may return before its bytes are where other queues see them.
        self.copy_order.add();
        queued.map_err(|status| context.failed("copy from the host", status))
    }

    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result {
        let context = self.context()?;
        self.copy_order.follow(self, Stream::DOWNLOADS)?;
        Counter::DeviceWaits.add(1);
        let queue = context.queue(Stream::DOWNLOADS).handle.get();
        let (from, none) = (buffer(from).handle.get(), ptr::null());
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
        copy(rows, fetch).map_err(|status| context.failed("copy to the host", status))
    }

    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result {
        let context = self.context()?;
        let (queue, none) = (context.queue(Stream::COPIES).handle.get(), ptr::null());
        let [from, to] = [from, to].map(|side| buffer(side).handle.get());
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
        let queued = copy(rows, start);
        self.copy_order.add();
        queued.map_err(|status| context.failed("copy within its memory", status))
    }

    fn record(&self, stream: Stream) -> Arc<dyn Event> {
        match self.context.get() {
            Some(context) => Arc::new(Marker::new(context, stream)),
            None => Arc::new(Passed),
        }
    }

    fn follow(&self, stream: Stream, event: &dyn Event) -> Result {
        match (event as &dyn Any).downcast_ref::<Marker>() {
            Some(marker) => marker.precede(stream),
            None => event.wait(),
        }
    }

    fn start_timer(&self, stream: Stream) -> Option<Box<dyn Timer>> {
        Some(Box::new(ClTimer::start(self.context.get()?, stream)))
    }

    fn trim(&self) {
        self.reports.clear();
        if let Some(context) = self.context.get() {
            context.free_staged(&mut lock(&context.staged));
            context.heap.trim();
        }
    }

    fn keeps_work_back(&self) -> bool {
        true
    }

    fn flush(&self) {
        for stream in (0..Stream::FOR_TASKS).map(Stream) {
            if let Some(queue) = self.context.get().map(|context| context.queue(stream))
                && queue.is_dirty.swap(false, Relaxed)
            {
                // The next event flushes again.
                let _ = flush(queue.handle.get());
            }
        }
    }
}

/// # Safety
/// The rows at `from` can be read until the copy has ended, which is on return if it `blocks`. They
/// lie within `to`.
unsafe fn write(
    context: &Context,
    from: *const u8,
    to: &Allocation,
    rows: Rows,
    blocks: cl_bool,
) -> Result<(), cl_int> {
    let queue = context.queue(Stream::COPIES).handle.get();
    let (to, none) = (buffer(to).handle.get(), ptr::null());
    // SAFETY: the caller promises the same.
    let send = |rows: Rows| unsafe {
        let from = from.add(rows.from.offset).cast();
        match rows.count {
            1 => enqueue_write_buffer(queue, to, blocks, rows.to.offset, rows.width, from, 0, none),
            _ => enqueue_write_buffer_rect(
                queue,
                to,
                blocks,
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
    copy(rows, send)
}

/// Some drivers want room for the last row's whole pitch, so refused rows go one by one.
fn copy(rows: Rows, start: impl Fn(Rows) -> Result<cl_event, cl_int>) -> Result<(), cl_int> {
    let whole = |rows| start(rows).map(|event| drop(Handle::event(event)));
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
