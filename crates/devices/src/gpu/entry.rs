//! Launches a function of a module.

use std::ffi::{CString, c_uint};
use std::ptr;
use std::sync::Arc;

use anabranch_engine::device::Stream;
use smallvec::SmallVec;

use super::api::{
    FUNCTION_MAX_THREADS, FUNCTION_SHARED_BYTES, LAUNCH_BUFFER_POINTER, LAUNCH_BUFFER_SIZE,
    NOT_FOUND, Status, Word,
};
use super::context::{Entered, Object};
use super::device::{Started, address};
use crate::driver::{CArgument, Entry, KernelCommand};
use crate::{Failure, Result};

pub(super) struct Function {
    raw: Word,
    group_size: u64,
    shared_bytes: u64,
    _module: Object,
    /// HIP does not promise to copy it.
    _image: Vec<u8>,
    started: Arc<Started>,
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
    /// As for [`Entry::queue`].
    unsafe fn enqueue(
        &self,
        gpu: &Entered<'_>,
        stream: Stream,
        command: &KernelCommand<'_>,
    ) -> Result<(), Status> {
        let mut arguments = laid_out(command);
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
            self.started.stream(stream).raw,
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
}

impl Entry for Function {
    fn group_size(&self) -> u64 {
        self.group_size
    }

    fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    unsafe fn queue(&self, stream: Stream, command: &KernelCommand<'_>) -> Result {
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
        let queue = |gpu: &Entered<'_>| unsafe { self.enqueue(gpu, stream, command) };
        self.started.attempt("start the kernel", queue)
    }
}

/// The arguments as the function finds them. Each is aligned to its size, which for a complex
/// number is that of `float2` or `double2`.
fn laid_out(command: &KernelCommand<'_>) -> SmallVec<[u8; 512]> {
    let KernelCommand {
        arguments, words, ..
    } = *command;
    let most = 16 * (arguments.len() + 1) + size_of_val(words);
    let (mut bytes, mut end) = (SmallVec::from_elem(0, most), 0_usize);
    for argument in arguments {
        let (size, value) = match *argument {
            CArgument::Pointer(to) => {
                (size_of::<Word>(), (address(to.allocation) + to.offset) as _)
            }
            CArgument::Null => (size_of::<Word>(), 0),
            CArgument::Bytes { size, bits } => (size, bits),
        };
        // Every size is a power of two. The next argument replaces what is written past this one.
        let start = (end + size - 1) & !(size - 1);
        bytes[start..start + 16].copy_from_slice(&value.to_le_bytes());
        end = start + size;
    }
    // Only pointers come before these, so they are aligned.
    for (to, word) in bytes[end..].chunks_exact_mut(8).zip(words) {
        to.copy_from_slice(&word.to_le_bytes());
    }
    bytes.truncate(end + size_of_val(words));
    bytes
}
