//! Launches an entry function.
//!
//! # Ownership
//!
//! The report is read by a command that follows the kernel in its queue, into memory on the heap.
//! If that command cannot be shown to have ended, the memory is leaked.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anabranch_kernel::emit::items::Report;
use opencl3::command_queue::{enqueue_nd_range_kernel, enqueue_read_buffer};
use opencl3::error_codes::CL_INVALID_KERNEL_NAME;
use opencl3::event::{
    CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START, get_event_profiling_info,
};
use opencl3::kernel::{
    CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_NUM_ARGS, CL_KERNEL_WORK_GROUP_SIZE, create_kernel,
    get_kernel_info, get_kernel_work_group_info, release_kernel, set_kernel_arg,
};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_bool, cl_device_id, cl_int, cl_mem};

use super::context::{Context, Handle, poll_briefly, wait};
use super::device::buffer;
use crate::driver::{CArgument, Entry, KernelCommand};
use crate::{Failure, Outcome, Result, lock};

/// A larger launch on a device that is the CPU needs the core that polling would take.
const MOST_POLLED_ITEMS: u64 = 4096;

pub(super) struct Function {
    handle: Handle,
    context: Arc<Context>,
    parameters: usize,
    group_size: u64,
    shared_bytes: u64,
}

/// A report that is on its way to the host.
struct PendingRead {
    event: Handle,
    to: *mut Report,
}

impl Function {
    pub fn new(
        context: &Arc<Context>,
        device: cl_device_id,
        program: &Handle,
        name: &str,
    ) -> Result<Self> {
        let missing =
            || Failure::not_compiled(format!("it has no `__kernel` function called {name:?}"));
        let failed = |status| match status {
            CL_INVALID_KERNEL_NAME => missing(),
            _ => context.failed("load the kernel", status),
        };
        let name = CString::new(name).map_err(|_| missing())?;
        let raw = create_kernel(program.get(), &name).map_err(failed)?;
        let handle = Handle::new(raw, release_kernel);
        let ask = |what| get_kernel_work_group_info(raw, device, what).map_err(failed);
        let parameters = get_kernel_info(raw, CL_KERNEL_NUM_ARGS).map_err(failed)?;
        Ok(Self {
            parameters: parameters.to_uint() as usize,
            group_size: ask(CL_KERNEL_WORK_GROUP_SIZE)?.to_size() as u64,
            shared_bytes: ask(CL_KERNEL_LOCAL_MEM_SIZE)?.to_ulong(),
            context: context.clone(),
            handle,
        })
    }

    /// Gives the kernel's event.
    ///
    /// # Safety
    /// As for [`Entry::run`], and the caller holds the context's lock `queueing`.
    unsafe fn enqueue(&self, command: &KernelCommand<'_>) -> Result<Handle, cl_int> {
        let kernel = self.handle.get();
        for (index, argument) in (0..).zip(command.arguments) {
            let (bytes, value) = match *argument {
                CArgument::Pointer(array) => (
                    size_of::<cl_mem>(),
                    buffer(array).expose_provenance() as u128,
                ),
                CArgument::Bytes { size, bits } => (size, bits),
            };
            // SAFETY: the value is in the first `bytes`, and the caller vouches for its type.
            unsafe { set_kernel_arg(kernel, index, bytes, (&raw const value).cast()) }?;
        }
        let size = command.size.map(|size| size as usize);
        let all: [usize; 3] = std::array::from_fn(|d| command.groups[d] as usize * size[d]);
        let (queue, all, size) = (self.context.kernels.get(), all.as_ptr(), size.as_ptr());
        // SAFETY: both sizes have three dimensions, and the caller vouches for the code.
        unsafe { enqueue_nd_range_kernel(queue, kernel, 3, ptr::null(), all, size, 0, ptr::null()) }
            .map(Handle::event)
    }

    /// # Safety
    /// `from` holds a report, and `to` is left alone until the read has ended.
    unsafe fn read(
        &self,
        from: cl_mem,
        to: *mut Report,
        blocks: cl_bool,
    ) -> Result<Handle, cl_int> {
        let (queue, bytes) = (self.context.kernels.get(), size_of::<Report>());
        // SAFETY: the caller promises the same.
        unsafe { enqueue_read_buffer(queue, from, blocks, 0, bytes, to.cast(), 0, ptr::null()) }
            .map(Handle::event)
    }

    /// Waits for the `kernel`, and for the report that is `arriving` or else reads it now.
    fn finish(
        &self,
        kernel: &Handle,
        report: Option<cl_mem>,
        arriving: Option<PendingRead>,
    ) -> Result<Report, cl_int> {
        let queue = &self.context.kernels;
        if let Some(PendingRead { event, to }) = arriving
            && wait(queue, &[kernel.get(), event.get()]).is_ok()
        {
            // SAFETY: it was a box, and the driver is done with it.
            return Ok(*unsafe { Box::from_raw(to) });
        }
        wait(queue, &[kernel.get()])?;
        let mut outcome = Report::default();
        if let Some(report) = report {
            // SAFETY: the read blocks.
            unsafe { self.read(report, &mut outcome, CL_BLOCKING) }?;
        }
        Ok(outcome)
    }
}

impl Entry for Function {
    fn group_size(&self) -> u64 {
        self.group_size
    }

    fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    unsafe fn run(&self, command: &KernelCommand<'_>) -> Outcome<Duration> {
        let (context, given) = (&self.context, command.arguments.len());
        if given != self.parameters {
            let takes = self.parameters;
            return Err(Failure::beyond_limits(format!(
                "it takes {takes} arguments, not {given}"
            )));
        }
        let (began, report) = (Instant::now(), command.report.map(buffer));
        let queueing = lock(&context.queueing);
        // SAFETY: the caller promises the same, and we hold the lock.
        let kernel = unsafe { self.enqueue(command) }
            .map_err(|status| context.failed("start the kernel", status))?;
        let arriving = report.and_then(|report| {
            let to = Box::into_raw(Box::default());
            // SAFETY: only `finish` touches `to`, after the read.
            let event = unsafe { self.read(report, to, CL_NON_BLOCKING) }.ok()?;
            Some(PendingRead { event, to })
        });
        drop(queueing);

        let items = command.groups.iter().chain(&command.size);
        if items.copied().fold(1, u64::saturating_mul) <= MOST_POLLED_ITEMS {
            let last = arriving.as_ref().map_or(&kernel, |read| &read.event);
            poll_briefly(&context.kernels, last);
        }
        let report = self
            .finish(&kernel, report, arriving)
            .map_err(|status| Failure::interrupted(context.failed("finish the kernel", status)))?;
        let time = duration(&kernel).unwrap_or_else(|| began.elapsed());
        Ok(report.fault().map_or(Ok(time), Err))
    }
}

fn duration(event: &Handle) -> Option<Duration> {
    let at = |moment| {
        Some(
            get_event_profiling_info(event.get(), moment)
                .ok()?
                .to_ulong(),
        )
    };
    let nanoseconds = at(CL_PROFILING_COMMAND_END)?.checked_sub(at(CL_PROFILING_COMMAND_START)?)?;
    Some(Duration::from_nanos(nanoseconds))
}
