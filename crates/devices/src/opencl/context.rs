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
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use anabranch_engine::device::Stream;
use anabranch_engine::{Failure, Stage};
use opencl3::command_queue::{
    CL_QUEUE_PROFILING_ENABLE, create_command_queue, finish, release_command_queue,
};
use opencl3::context::context::{create_context, release_context};
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError};
use opencl3::event::release_event;
use opencl3::types::{cl_device_id, cl_event, cl_int};

use super::describe::Description;
use crate::driver::{Heap, title};
use crate::lock;

pub(super) struct Handle {
    raw: *mut c_void,
    release: unsafe fn(*mut c_void) -> Result<(), cl_int>,
}

// SAFETY: every OpenCL call is safe from any thread, but for setting a kernel's arguments, which is
// done under that kernel's own lock.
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

pub(super) struct Context {
    queues: Vec<Queue>,
    /// Copies of small uploads that may still be queued.
    pub staged: Mutex<Staged>,
    pub heap: Arc<Heap<Buffer>>,
    pub handle: Handle,
    pub title: String,
}

/// It runs its commands in order.
pub(super) struct Queue {
    pub handle: Handle,
    /// Whether it has had a kernel since it was last flushed.
    pub is_dirty: AtomicBool,
    /// The items of its kernels since its last event.
    pub items: AtomicU64,
    /// While a timer runs, what has been queued.
    pub timed: Mutex<Option<Vec<Timed>>>,
}

pub(super) enum Timed {
    Kernel(Handle),
    /// The markers around a library's commands, whose events we do not get.
    Between(Handle, Handle),
}

#[derive(Default)]
pub(super) struct Staged {
    pub copies: Vec<Box<[u8]>>,
    pub bytes: usize,
}

pub(super) struct Buffer {
    pub handle: Handle,
    /// Unlike the handle, no later buffer has it.
    pub id: u64,
}

impl Context {
    pub fn new(description: &Description) -> Result<Self, Failure> {
        let (title, id) = (title(&description.info), description.raw.id());
        let failed = |status| failure(&title, "start", status);
        let context = create_context(&[id], ptr::null(), None, ptr::null_mut()).map_err(failed)?;
        let handle = Handle::new(context, release_context);
        let queues = (0..Stream::COUNT).map(|stream| {
            let is_timed = stream < Stream::FOR_TASKS;
            let properties = if is_timed {
                CL_QUEUE_PROFILING_ENABLE
            } else {
                0
            };
            Ok(Queue {
                handle: queue(&handle, id, properties).map_err(failed)?,
                is_dirty: AtomicBool::new(false),
                items: AtomicU64::new(0),
                timed: Mutex::default(),
            })
        });
        Ok(Self {
            queues: queues.collect::<Result<_, Failure>>()?,
            staged: Mutex::default(),
            heap: Heap::new(false),
            handle,
            title,
        })
    }

    pub fn queue(&self, stream: Stream) -> &Queue {
        &self.queues[stream.0]
    }

    /// Waits for the uploads that use `staged`, and frees it. It is kept if the wait fails.
    pub fn free_staged(&self, staged: &mut Staged) {
        if !staged.copies.is_empty() && finish(self.queue(Stream::COPIES).handle.get()).is_ok() {
            *staged = Staged::default();
        }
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

impl Drop for Context {
    fn drop(&mut self) {
        let mut staged = std::mem::take(&mut *lock(&self.staged));
        self.free_staged(&mut staged);
        // The driver may still read what is left.
        std::mem::forget(staged);
    }
}
