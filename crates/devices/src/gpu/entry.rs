//! Launches a function of a module.
//!
//! # Ownership
//!
//! A launch has a [`Timer`] to itself, and gives it back only after the stream has passed it.

use std::ffi::{CString, c_uint};
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anabranch_engine::device::Rows;
use anabranch_kernel::emit::items::Report;
use anabranch_kernel::launch::Fault;

use super::api::{
    Direction, FUNCTION_MAX_THREADS, FUNCTION_SHARED_BYTES, LAUNCH_BUFFER_POINTER,
    LAUNCH_BUFFER_SIZE, NOT_FOUND, Status, Word,
};
use super::context::{Entered, Fence, Object};
use super::device::{Started, address};
use crate::driver::{CArgument, Entry, KernelCommand};
use crate::{Failure, Outcome, Result, lock};

pub(super) struct Function {
    raw: Word,
    group_size: u64,
    shared_bytes: u64,
    _module: Object,
    /// HIP does not promise to copy it.
    _image: Vec<u8>,
    started: Arc<Started>,
}

/// What follows one launch through the stream.
pub(super) struct Timer {
    began: Object,
    ended: Object,
    /// Pinned room for a [`Report`].
    report: Object,
    fence: Fence,
}

impl Function {
    pub fn new(started: &Arc<Started>, image: Vec<u8>, name: &str) -> Result<Self> {
        let missing = || {
            Failure::not_compiled(format!(
                "it has no `extern \"C\" __global__` function called {name:?}"
            ))
        };
        let name = CString::new(name).map_err(|_| missing())?;
        let calls = &started.context.api.calls;
        // SAFETY: a compiler made the image, the name ends in NUL, and the function is the module's.
        let loaded = started.attempt("load the kernel", |gpu| unsafe {
            let load = |raw| (calls.load_module)(raw, image.as_ptr().cast());
            let module = gpu.object(load, calls.unload_module)?;
            let raw = match gpu
                .api
                .ask(|raw| (calls.function)(raw, module.raw, name.as_ptr()))
            {
                Err(NOT_FOUND) => return Ok(None),
                found => found?,
            };
            let ask = |what| {
                gpu.api
                    .ask(|value| (calls.function_attribute)(value, what, raw))
            };
            Ok(Some(Self {
                raw,
                group_size: ask(FUNCTION_MAX_THREADS)?.unsigned_abs().into(),
                shared_bytes: ask(FUNCTION_SHARED_BYTES)?.unsigned_abs().into(),
                _module: module,
                _image: image,
                started: started.clone(),
            }))
        });
        loaded?.ok_or_else(missing)
    }

    /// # Safety
    /// As for [`Entry::run`], until the stream has passed the kernel.
    unsafe fn enqueue(&self, gpu: &Entered<'_>, command: &KernelCommand<'_>) -> Result<(), Status> {
        let mut arguments = laid_out(command.arguments);
        let mut bytes = arguments.len();
        let mut options = [
            LAUNCH_BUFFER_POINTER,
            arguments.as_mut_ptr().expose_provenance(),
            LAUNCH_BUFFER_SIZE,
            (&raw mut bytes).expose_provenance(),
            gpu.api.end_of_launch,
        ];
        let options = match command.arguments {
            [] => ptr::null_mut(),
            _ => options.as_mut_ptr(),
        };
        // The device's limits, which the launch is within, are 32-bit numbers.
        let [[x, y, z], [width, height, depth]] =
            [command.groups, command.size].map(|shape| shape.map(|side| side as c_uint));
        let (call, stream, none) = (
            gpu.api.calls.launch,
            self.started.kernels.raw,
            ptr::null_mut(),
        );
        // SAFETY: the driver copies the arguments before it returns. The caller vouches for them.
        let status = unsafe {
            call(
                self.raw, x, y, z, width, height, depth, 0, stream, none, options,
            )
        };
        gpu.api.check(status)
    }

    /// The outer status is from before the kernel started, and the inner one from after.
    ///
    /// # Safety
    /// As for [`Entry::run`].
    unsafe fn run_in(
        &self,
        gpu: &Entered<'_>,
        command: &KernelCommand<'_>,
    ) -> Result<Result<Result<Duration, Fault>, Status>, Status> {
        let (started, stream) = (&self.started, &self.started.kernels);
        let mut timer = started.timers.take(|| Timer::new(gpu))?;
        let queueing = lock(&started.queueing);
        let (began, has_start) = (Instant::now(), gpu.record(&timer.began, stream));
        // SAFETY: the caller promises the same, and every path below waits.
        unsafe { self.enqueue(gpu, command) }?;
        let is_timed = has_start && gpu.record(&timer.ended, stream);
        let asked = command.report.map_or(Ok(()), |report| {
            let mut rows = Rows::contiguous(size_of::<Report>());
            (rows.from.offset, rows.to.offset) = (address(report), timer.report.raw);
            // SAFETY: both sides hold a report.
            let ask = || unsafe { gpu.copy(Direction::Down, rows, stream) };
            // Without the report, all that the kernel wrote is lost.
            ask().or_else(|_| ask())
        });
        gpu.mark(&mut timer.fence, stream);
        drop(queueing);

        Ok(gpu.wait(&timer.fence, stream).and(asked).map(|()| {
            let arrived = ptr::with_exposed_provenance::<Report>(timer.report.raw);
            // SAFETY: the copy has ended, and pinned memory is aligned for any number.
            let report = command.report.map(|_| unsafe { arrived.read() });
            let time = is_timed.then(|| timer.elapsed(gpu)).flatten();
            started.timers.put(timer);
            let time = time.unwrap_or_else(|| began.elapsed());
            report.and_then(Report::fault).map_or(Ok(time), Err)
        }))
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
        let context = &self.started.context;
        let most = context.api.most_threads;
        if let Some(dimension) = (0..3).find(|&d| command.groups[d] * command.size[d] > most) {
            return Err(Failure::beyond_limits(format!(
                "{} runs at most {most} items along dimension {dimension} of a launch: use another \
                 shape",
                context.title
            )));
        }
        // SAFETY: the caller promises the same.
        let run = |gpu: &Entered<'_>| unsafe { self.run_in(gpu, command) };
        (self.started.attempt("start the kernel", run)?)
            .map_err(|status| Failure::interrupted(context.failed("finish the kernel", status)))
    }
}

impl Timer {
    fn new(gpu: &Entered<'_>) -> Result<Self, Status> {
        Ok(Self {
            began: gpu.event(0)?,
            ended: gpu.event(0)?,
            report: gpu.pinned(size_of::<Report>())?,
            fence: gpu.fence()?,
        })
    }

    fn elapsed(&self, gpu: &Entered<'_>) -> Option<Duration> {
        let (call, began, ended) = (gpu.api.calls.elapsed, self.began.raw, self.ended.raw);
        // SAFETY: it writes one number.
        let milliseconds = gpu
            .api
            .ask(|time| unsafe { call(time, began, ended) })
            .ok()?;
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok()
    }
}

/// The arguments as the function finds them. Each is aligned to its size, which for a complex
/// number is that of `float2` or `double2`.
fn laid_out(arguments: &[CArgument<'_>]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(size_of::<Word>() * arguments.len());
    for argument in arguments {
        let (size, value) = match *argument {
            CArgument::Pointer(array) => (size_of::<Word>(), address(array) as u128),
            CArgument::Bytes { size, bits } => (size, bits),
        };
        bytes.resize(bytes.len().next_multiple_of(size), 0);
        bytes.extend_from_slice(&value.to_le_bytes()[..size]);
    }
    bytes
}
