//! Launches an entry function.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use anabranch_engine::device::Stream;
use opencl3::error_codes::{CL_INVALID_KERNEL_NAME, CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE};
use opencl3::kernel::{
    CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_NUM_ARGS, CL_KERNEL_WORK_GROUP_SIZE, create_kernel,
    get_kernel_info, get_kernel_work_group_info, release_kernel, set_kernel_arg,
};
use opencl3::types::{cl_device_id, cl_int, cl_mem};

use super::context::{Context, Handle, Timed};
use super::device::buffer;
use crate::driver::{CArgument, Entry, KernelCommand};
use crate::{Failure, Result, lock};

pub(super) struct Function {
    handle: Handle,
    context: Arc<Context>,
    /// It is held from setting them until the launch is queued.
    arguments: Mutex<Arguments>,
    group_size: u64,
    shared_bytes: u64,
}

/// What a function's parameters have been set to.
struct Arguments {
    each: Vec<Option<Value>>,
    /// The last parameter, if the code is generated.
    words: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Buffer(u64),
    Bytes(usize, u128),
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
            arguments: Mutex::new(Arguments {
                each: vec![None; parameters.to_uint() as usize],
                words: Vec::new(),
            }),
            group_size: ask(CL_KERNEL_WORK_GROUP_SIZE)?.to_size() as u64,
            shared_bytes: ask(CL_KERNEL_LOCAL_MEM_SIZE)?.to_ulong(),
            context: context.clone(),
            handle,
        })
    }

    /// # Safety
    /// As for [`Entry::queue`]. `set` is what the parameters have been set to, and is locked.
    unsafe fn enqueue(
        &self,
        stream: Stream,
        command: &KernelCommand<'_>,
        set: &mut Arguments,
    ) -> Result<(), cl_int> {
        let kernel = self.handle.get();
        for ((index, argument), set) in (0..).zip(command.arguments).zip(&mut set.each) {
            let (value, bytes, bits) = match *argument {
                CArgument::Pointer(to) => {
                    let buffer = buffer(to.allocation);
                    let raw = buffer.handle.get().expose_provenance() as u128;
                    (Value::Buffer(buffer.id), size_of::<cl_mem>(), raw)
                }
                CArgument::Null => (Value::Buffer(0), size_of::<cl_mem>(), 0),
                CArgument::Bytes { size, bits } => (Value::Bytes(size, bits), size, bits),
            };
            if set.take() != Some(value) {
                // SAFETY: the value is in the first `bytes`, and the caller vouches for its type.
                unsafe { set_kernel_arg(kernel, index, bytes, (&raw const bits).cast()) }?;
            }
            *set = Some(value);
        }
        let (words, last) = (command.words, command.arguments.len() as u32);
        if set.words != words {
            set.words.clear();
            // SAFETY: the caller vouches that the parameter is a struct of as many words.
            unsafe { set_kernel_arg(kernel, last, size_of_val(words), words.as_ptr().cast()) }?;
            set.words.extend_from_slice(words);
        }
        let size = command.size.map(|size| size as usize);
        let all: [usize; 3] = std::array::from_fn(|d| command.groups[d] as usize * size[d]);
        let queue = self.context.queue(stream);
        let (mut timed, mut event) = (lock(&queue.timed), ptr::null_mut());
        // The wrapper of `opencl3` would make an event for every launch.
        let status = cl3::load_library().as_ref().ok().and_then(|library| {
            library.clEnqueueNDRangeKernel(
                queue.handle.get(),
                kernel,
                3,
                ptr::null(),
                all.as_ptr(),
                size.as_ptr(),
                0,
                ptr::null(),
                timed.as_ref().map_or(ptr::null_mut(), |_| &raw mut event),
            )
        });
        match status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
            CL_SUCCESS => timed
                .iter_mut()
                .for_each(|all| all.push(Timed::Kernel(Handle::event(event)))),
            status => return Err(status),
        }
        queue
            .items
            .fetch_add(all.iter().product::<usize>() as u64, Relaxed);
        queue.is_dirty.store(true, Relaxed);
        Ok(())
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
        let mut set = lock(&self.arguments);
        let given = command.arguments.len() + usize::from(!command.words.is_empty());
        if given != set.each.len() {
            let takes = set.each.len();
            return Err(Failure::beyond_limits(format!(
                "it takes {takes} arguments, not {given}"
            )));
        }
        // SAFETY: the caller promises the same, and we hold the lock.
        unsafe { self.enqueue(stream, command, &mut set) }
            .map_err(|status| self.context.failed("start the kernel", status))
    }
}
