//! Runs a built kernel on host arrays.
//!
//! # Ownership
//!
//! Every copy blocks, so the device never holds a host address after the call that gave it. The
//! kernel touches only buffers, which the driver keeps alive for the commands that use them.
#![allow(unsafe_code)]

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, ptr};

use anabranch_kernel::ParameterType;
use anabranch_kernel::emit::items::{self, Dispatch, Report, Slot};
use anabranch_kernel::ir::{ArrayId, Kernel, Space};
use anabranch_kernel::launch::Grid;
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::ClError;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem};

use super::staging::Staging;
use super::{Device, failure};
use crate::{Argument, Error};

/// A kernel that is ready to run on one device.
pub struct Loaded {
    device: Device,
    kernel: Kernel,
    slots: Vec<Slot>,
    /// The positions of the arrays that it may change.
    written: Vec<usize>,
    /// The most items of a group, which depends on the registers that it needs.
    group_size: u64,
    shared_bytes: u64,
    /// The entry function keeps its arguments, so launches take turns.
    entry: Mutex<opencl3::kernel::Kernel>,
    queue: CommandQueue,
}

/// Where a launch spent its time, by the host's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// Allocating buffers and copying the arrays to them.
    pub copy_in: Duration,
    /// From submitting the kernel to seeing it end. A driver may compile during the first launch
    /// of each group size.
    pub kernel: Duration,
    /// Copying the written arrays back.
    pub copy_out: Duration,
}

/// An array argument on the device.
struct Resident {
    staging: Staging,
    buffer: Buffer<u8>,
}

impl Loaded {
    pub(super) fn new(
        device: &Device,
        kernel: &Kernel,
        program: &Program,
        entry_name: &str,
    ) -> Result<Self, Error> {
        let failed = |error| Error::Build(failure(device.name(), "load the kernel", error));
        let (id, context) = (device.0.raw.id(), device.context()?);
        let entry = opencl3::kernel::Kernel::create(program, entry_name).map_err(failed)?;
        let arrays = (0..).map(ArrayId).zip(&kernel.arrays);
        let written = arrays.filter_map(|(id, array)| match array.space {
            Space::Parameter(position) if kernel.writes(id) => Some(position),
            _ => None,
        });
        Ok(Self {
            device: device.clone(),
            kernel: kernel.clone(),
            slots: items::slots(kernel),
            written: written.collect(),
            group_size: entry.get_work_group_size(id).map_err(failed)? as u64,
            shared_bytes: entry.get_local_mem_size(id).map_err(failed)?,
            entry: Mutex::new(entry),
            queue: CommandQueue::create_default(context, 0).map_err(failed)?,
        })
    }

    /// Copies the arrays to the device, runs `grid`, and copies back the elements of those that the
    /// kernel may write. After a fault, nothing is copied back.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` fit the kernel's signature. Each array's elements are initialised and
    /// can be read, and those of a written array can be written and are used by nothing else.
    pub unsafe fn run(&self, grid: &Grid, arguments: &[Argument]) -> Result<(), Error> {
        // SAFETY: the conditions are the same.
        unsafe { self.run_timed(grid, arguments) }.map(drop)
    }

    /// As [`run`](Self::run), and tells the kernel's time from that of the copies.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_timed(&self, grid: &Grid, arguments: &[Argument]) -> Result<Timing, Error> {
        if grid.global_size().contains(&0) {
            return Ok(Timing::default());
        }
        let shape = self.device.0.group_shape.iter().take(2);
        let most_threads = shape.fold(self.group_size, |most, &side| most.min(side as u64));
        let mut dispatches = items::dispatches(&self.kernel, grid, most_threads).peekable();
        if let Some(first) = dispatches.peek() {
            self.check_limits(first.size)?;
        }
        let entry = self.entry.lock().unwrap_or_else(PoisonError::into_inner);

        let start = Instant::now();
        let arrays = (arguments.iter().enumerate())
            // SAFETY: the caller vouches for the elements.
            .map(|(position, argument)| unsafe { self.copy_in(position, argument) })
            .collect::<Result<Vec<_>, _>>()?;
        let report = self.buffer(&Report::default().0)?;

        let copied = Instant::now();
        for dispatch in dispatches {
            // SAFETY: the arrays were made from the arguments.
            let report = unsafe { self.dispatch(&entry, &dispatch, arguments, &arrays, &report) }
                .map_err(|error| self.failed("run the kernel", error))?;
            if let Some(fault) = report.fault() {
                return Err(Error::Fault(fault));
            }
        }

        let ran = Instant::now();
        for &position in &self.written {
            if let Some(array) = &arrays[position] {
                // SAFETY: the kernel writes this array, so the caller vouches that it may.
                unsafe { self.copy_out(position, array) }?;
            }
        }
        Ok(Timing {
            copy_in: copied - start,
            kernel: ran - copied,
            copy_out: ran.elapsed(),
        })
    }

    fn check_limits(&self, size: [u64; 3]) -> Result<(), Error> {
        let device = &self.device.0;
        let refuse = |why| Err(Error::Launch(format!("{} {why}", device.name)));
        if self.shared_bytes > device.shared_bytes {
            return refuse(format!(
                "has {} bytes of shared memory, and the kernel needs {}: use smaller shared arrays",
                device.shared_bytes, self.shared_bytes
            ));
        }
        let items: u64 = size.iter().product();
        if items > self.group_size {
            return refuse(format!(
                "runs at most {} items in a group of this kernel, not {items}: use smaller groups",
                self.group_size
            ));
        }
        for (dimension, (&size, &most)) in size.iter().zip(&device.group_shape).enumerate() {
            if size > most as u64 {
                return refuse(format!(
                    "runs at most {most} items along dimension {dimension} of a group, not \
                     {size}: use another shape"
                ));
            }
        }
        Ok(())
    }

    /// A buffer that holds `contents`, which are not empty.
    fn buffer<T>(&self, contents: &[T]) -> Result<Buffer<T>, Error> {
        let (context, flags) = (
            self.device.context()?,
            CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
        );
        let start = contents.as_ptr().cast_mut().cast();
        // SAFETY: with these flags the driver only reads `contents`, and only during the call.
        let buffer = unsafe { Buffer::create(context, flags, contents.len(), start) };
        let bytes = size_of_val(contents);
        buffer.map_err(|error| self.failed(&format!("allocate {bytes} bytes"), error))
    }

    /// Gives `None` for a scalar.
    ///
    /// # Safety
    ///
    /// An array's elements can be read.
    unsafe fn copy_in(
        &self,
        position: usize,
        argument: &Argument,
    ) -> Result<Option<Resident>, Error> {
        let (
            &Argument::Array(first, layout),
            ParameterType::Array {
                element,
                unit_stride,
                ..
            },
        ) = (argument, self.kernel.signature.parameters[position])
        else {
            return Ok(None);
        };
        let most = self.device.0.buffer_bytes;
        let staging = Staging::new(first, layout, element.size(), unit_stride);
        let Some(staging) = staging.filter(|staging| staging.bytes as u64 <= most) else {
            return Err(Error::Launch(format!(
                "{} holds at most {most} bytes in one buffer, and `{}` is larger: launch on \
                 parts of it",
                self.device.name(),
                self.kernel.parameter_names[position]
            )));
        };
        let buffer = match staging.bytes {
            // OpenCL has no empty buffer.
            0 => Some(self.buffer(&[0])),
            // SAFETY: the caller vouches for the elements.
            _ => unsafe { staging.gather(|contents| self.buffer(contents)) },
        };
        let buffer = buffer.ok_or_else(|| self.out_of_memory(position))??;
        Ok(Some(Resident { staging, buffer }))
    }

    /// # Safety
    ///
    /// The array's elements can be written.
    unsafe fn copy_out(&self, position: usize, array: &Resident) -> Result<(), Error> {
        if array.staging.bytes == 0 {
            return Ok(());
        }
        let read = |contents: &mut [u8]| {
            // SAFETY: the read blocks, and `contents` is as long as the buffer.
            unsafe {
                (self.queue).enqueue_read_buffer(&array.buffer, CL_BLOCKING, 0, contents, &[])
            }
            .map(drop)
        };
        // SAFETY: the caller vouches for the elements.
        unsafe { array.staging.scatter(read) }
            .ok_or_else(|| self.out_of_memory(position))?
            .map_err(|error| self.failed("copy an array back", error))
    }

    /// Runs one dispatch to its end.
    ///
    /// # Safety
    ///
    /// `arrays` holds each of the array `arguments`.
    unsafe fn dispatch(
        &self,
        entry: &opencl3::kernel::Kernel,
        dispatch: &Dispatch,
        arguments: &[Argument],
        arrays: &[Option<Resident>],
        report: &Buffer<u64>,
    ) -> Result<Report, ClError> {
        let array = |position: usize| arrays[position].as_ref().expect("it is an array");
        for (index, &slot) in (0..).zip(&self.slots) {
            // SAFETY: a pointer's slot takes a buffer.
            let pointer = |buffer: cl_mem| unsafe { entry.set_arg(index, &buffer) };
            // SAFETY: every other slot takes 64 bits.
            let word = |word: u64| unsafe { entry.set_arg(index, &word) };
            match slot {
                Slot::Report => pointer(report.get()),
                Slot::Grid(index) => word(dispatch.words()[index]),
                Slot::Array(position) => pointer(array(position).buffer.get()),
                Slot::Origin(position) => word(array(position).staging.origin as u64),
                Slot::Length(position, axis) => word(array(position).staging.shape[axis] as u64),
                Slot::Stride(position, axis) => word(array(position).staging.strides[axis] as u64),
                Slot::Scalar(position, part) => match arguments[position] {
                    Argument::Scalar(parts) => word(parts[part]),
                    Argument::Array(..) => unreachable!("the arguments fit the signature"),
                },
            }?;
        }
        let size = dispatch.size.map(|size| size as usize);
        let all: [usize; 3] = std::array::from_fn(|d| dispatch.groups[d] as usize * size[d]);
        let (queue, mut result) = (&self.queue, Report::default());
        // SAFETY: the code checks each index against the lengths that its buffer was made for, both
        // sizes have three dimensions, and the read blocks.
        unsafe {
            let (all, size) = (all.as_ptr(), size.as_ptr());
            let end = queue.enqueue_nd_range_kernel(entry.get(), 3, ptr::null(), all, size, &[])?;
            // Naming the event makes the read fail if the kernel did.
            queue.enqueue_read_buffer(report, CL_BLOCKING, 0, &mut result.0, &[end.get()])?;
        }
        Ok(result)
    }

    fn failed(&self, action: &str, error: ClError) -> Error {
        Error::Launch(failure(self.device.name(), action, error))
    }

    fn out_of_memory(&self, position: usize) -> Error {
        let name = &self.kernel.parameter_names[position];
        Error::Launch(format!(
            "the host has no memory for a packed copy of `{name}`"
        ))
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loaded({:?} on {:?})", self.kernel.name, self.device)
    }
}
