//! Runs a compiled kernel on the host's arrays, by way of copies on its device.
//!
//! # Ownership
//!
//! Every copy blocks, so the device never holds a host address after the call that gave it.

use anabranch_engine::device::{Allocation, Rows};
use anabranch_kernel::ParameterType;
use anabranch_kernel::ir::{ArrayId, Space};
use anabranch_kernel::launch::{Grid, Layout};

use super::staging::Staging;
use super::{Loaded, Resident, title};
use crate::{Argument, Error};

/// An array argument, and its copy.
struct Staged {
    staging: Staging,
    allocation: Box<Allocation>,
}

impl Loaded {
    /// Copies the arrays to the device, runs `grid`, and copies back the elements of those that the
    /// kernel may write. After a fault, nothing is copied back.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` fit the kernel's signature. Each array's elements are initialised and
    /// can be read, and those of a written array can be written and are used by nothing else.
    pub unsafe fn run(&self, grid: &Grid, arguments: &[Argument]) -> Result<(), Error> {
        if grid.global_size().contains(&0) {
            return Ok(());
        }
        let arrays = (arguments.iter().enumerate())
            // SAFETY: the caller vouches for the elements.
            .map(|(position, argument)| unsafe { self.copy_in(position, argument) })
            .collect::<Result<Vec<_>, _>>()?;
        let array = |position: usize| arrays[position].as_ref().expect("it is an array");
        let resident = (arguments.iter().enumerate()).map(|(position, argument)| match *argument {
            Argument::Scalar(parts) => Resident::Scalar(parts),
            Argument::Array(..) => {
                let Staging { shape, strides, .. } = array(position).staging;
                Resident::Array(&*array(position).allocation, Layout { shape, strides })
            }
        });
        let origin = |position| array(position).staging.origin;
        // SAFETY: the copies are ours, and were made for these layouts.
        unsafe { self.run_from(grid, &resident.collect::<Vec<_>>(), origin) }?;

        for (id, declared) in (0..).map(ArrayId).zip(&self.kernel.arrays) {
            if let Space::Parameter(position) = declared.space
                && self.kernel.writes(id)
            {
                // SAFETY: the kernel writes this array, so the caller vouches that it may.
                unsafe { self.copy_out(position, array(position)) }
                    .map_err(|error| Error::Interrupted(error.to_string()))?;
            }
        }
        Ok(())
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
    ) -> Result<Option<Staged>, Error> {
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
        let most = self.driver.properties().buffer_bytes;
        let staging = Staging::new(first, layout, element.size(), unit_stride);
        let Some(staging) = staging.filter(|staging| staging.bytes as u64 <= most) else {
            return Err(Error::Launch(format!(
                "{} holds at most {most} bytes in one buffer, and `{}` is larger: launch on \
                 parts of it",
                title(self.driver.info()),
                self.kernel.parameter_names[position]
            )));
        };
        let allocation = self.driver.allocate(staging.bytes.max(1))?;
        if staging.bytes > 0 {
            let rows = Rows::contiguous(staging.bytes);
            // SAFETY: the contents are as long as the allocation.
            let send =
                |from: &[u8]| unsafe { self.driver.upload(from.as_ptr(), &*allocation, rows) };
            // SAFETY: the caller vouches for the elements.
            unsafe { staging.gather(send) }.ok_or_else(|| self.out_of_memory(position))??;
        }
        Ok(Some(Staged {
            staging,
            allocation,
        }))
    }

    /// # Safety
    ///
    /// The array's elements can be written.
    unsafe fn copy_out(&self, position: usize, array: &Staged) -> Result<(), Error> {
        if array.staging.bytes > 0 {
            let (from, rows) = (&*array.allocation, Rows::contiguous(array.staging.bytes));
            // SAFETY: the contents are as long as the allocation.
            let fetch =
                |to: &mut [u8]| unsafe { self.driver.download(from, to.as_mut_ptr(), rows) };
            // SAFETY: the caller vouches for the elements.
            unsafe { array.staging.scatter(fetch) }
                .ok_or_else(|| self.out_of_memory(position))??;
        }
        Ok(())
    }

    fn out_of_memory(&self, position: usize) -> Error {
        let name = &self.kernel.parameter_names[position];
        Error::OutOfMemory(format!(
            "the host has no memory for a packed copy of `{name}`"
        ))
    }
}
