//! A device that has started.
//!
//! # Ownership
//!
//! A [`Handle`] owns one reference to an object of the driver's, which keeps the object alive for
//! the commands that still use it. The wrappers of `opencl3` are not used, since they panic if a
//! release fails.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opencl3::command_queue::{
    CL_QUEUE_PROFILING_ENABLE, create_command_queue, finish, flush, release_command_queue,
};
use opencl3::context::context::{create_context, release_context};
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError};
use opencl3::event::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, get_event_info, release_event, wait_for_events,
};
use opencl3::types::{cl_device_id, cl_event, cl_int};

use super::describe::Description;
use crate::driver::{Heap, title};
use anabranch_engine::{Failure, Stage};

pub(super) struct Handle {
    raw: *mut c_void,
    release: unsafe fn(*mut c_void) -> Result<(), cl_int>,
}

// SAFETY: every OpenCL call is safe from any thread, but for setting a kernel's arguments, which is
// done under `Context::queueing`.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    /// Takes over the reference of an object that was just made, which `release` is for.
    pub fn new(raw: *mut c_void, release: unsafe fn(*mut c_void) -> Result<(), cl_int>) -> Self {
        Self { raw, release }
    }

    pub fn event(raw: cl_event) -> Self {
        Self::new(raw, release_event)
    }

    pub fn get(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and is not used again. A failure only leaks it.
        let _ = unsafe { (self.release)(self.raw) };
    }
}

/// Its queues run in order, and independently of each other.
pub(super) struct Context {
    pub kernels: Handle,
    pub uploads: Handle,
    pub downloads: Handle,
    pub copies: Handle,
    /// Held while a launch is queued, since an entry function keeps its arguments.
    pub queueing: Mutex<()>,
    pub heap: Arc<Heap<Handle>>,
    pub handle: Handle,
    pub title: String,
}

impl Context {
    pub fn new(description: &Description) -> Result<Self, Failure> {
        let (title, id) = (title(&description.info), description.raw.id());
        let failed = |status| failure(&title, "start", status);
        let context = create_context(&[id], ptr::null(), None, ptr::null_mut()).map_err(failed)?;
        let handle = Handle::new(context, release_context);
        let queue = |properties| queue(&handle, id, properties).map_err(failed);
        Ok(Self {
            kernels: queue(CL_QUEUE_PROFILING_ENABLE)?,
            uploads: queue(0)?,
            downloads: queue(0)?,
            copies: queue(0)?,
            queueing: Mutex::new(()),
            heap: Heap::new(),
            handle,
            title,
        })
    }

    /// Says what the device was doing when a call to its driver failed.
    pub fn failed(&self, action: &str, status: cl_int) -> Failure {
        let error = failure(&self.title, action, status);
        // Some drivers find a buffer its memory only when a command first uses it.
        if error.stage() == Stage::OutOfMemory {
            self.heap.trim();
        }
        error
    }
}

fn queue(context: &Handle, device: cl_device_id, properties: u64) -> Result<Handle, cl_int> {
    // SAFETY: the device is the context's.
    let queue = unsafe { create_command_queue(context.get(), device, properties) }?;
    Ok(Handle::new(queue, release_command_queue))
}

fn failure(title: &str, action: &str, status: cl_int) -> Failure {
    let text = format!("{title} could not {action}: {}", ClError(status));
    match status {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => Failure::out_of_memory(text),
        _ => Failure::of_driver(text),
    }
}

/// Gives a short command time to end, since waking from [`wait`] takes as long again. Whatever fails
/// here is left for that to find.
pub(super) fn poll_briefly(queue: &Handle, event: &Handle) {
    const PATIENCE: Duration = Duration::from_micros(100);
    let began = Instant::now();
    let status = || get_event_info(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
    let _ = flush(queue.get());
    while status().is_ok_and(|status| status.to_int() > CL_COMPLETE) && began.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
}

/// Sleeps until all of `events` of `queue` have succeeded. If that fails, it waits for the whole
/// queue and asks how they ended.
pub(super) fn wait(queue: &Handle, events: &[cl_event]) -> Result<(), cl_int> {
    wait_for_events(events).or_else(|_| {
        finish(queue.get())?;
        events.iter().try_for_each(|&event| {
            match get_event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS)?.to_int() {
                CL_COMPLETE => Ok(()),
                status => Err(status),
            }
        })
    })
}
