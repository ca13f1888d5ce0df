//! Runs a compiled kernel on the host's arrays, which the engine's coherence copies to the device
//! and back. This only passes its caller's promises on.

use anabranch_engine::{HostArray, Region, Runtime, View, with_replicas};
use anabranch_kernel::ir::{ArrayId, Space};
use anabranch_kernel::launch::Grid;

use super::{Loaded, title};
use crate::argument::{Argument, Array};
use crate::{Failure, Outcome, Result};

impl Loaded {
    /// Copies the arrays to the device, runs `grid`, and copies back those that the kernel may
    /// write. After a fault, nothing is copied back.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` fit the kernel's signature, with the layouts that they have on a
    /// device. The arrays are as [`Kernel::run`](crate::launch::Kernel::run) asks.
    pub unsafe fn run_with_copies(
        &self,
        runtime: &Runtime,
        grid: &Grid,
        arguments: &[Argument<*mut u8>],
    ) -> Outcome {
        let arrays = (arguments.iter().enumerate())
            // SAFETY: the caller vouches for the elements until we return.
            .filter_map(|(position, a)| Some(unsafe { self.host_array(position, a.array()?) }))
            .collect::<Result<_, _>>()?;
        let mut outcome = None;
        let run = |replicas: &[View<'_>]| {
            let mut replicas = replicas.iter().copied();
            let mut locate = |_: &_| replicas.next().expect("each has a replica");
            let located = Vec::from_iter(arguments.iter().map(|a| a.on_device(&mut locate)));
            // SAFETY: the replicas are this call's own, and were made from these arguments.
            let ended = unsafe { self.run(grid, &located) };
            matches!(outcome.insert(ended), Ok(Ok(_)))
        };
        // SAFETY: the caller promises the same.
        match unsafe { with_replicas(runtime, self.driver.clone(), arrays, run) } {
            Ok(()) => outcome.expect("it has run"),
            Err(error) if outcome.is_some() => Err(Failure::interrupted(error)),
            Err(error) => Err(error),
        }
    }

    /// What coherence has to copy of the array at `position`.
    ///
    /// # Safety
    ///
    /// As for [`Region::foreign`], for as long as the result lasts.
    unsafe fn host_array(&self, position: usize, array: &Array<*mut u8>) -> Result<HostArray> {
        let (mut stored, mut is_written) = (array.clone(), array.writable);
        if let Some(kernel) = &self.ir {
            let mut declared = (0..).map(ArrayId).zip(&kernel.arrays);
            is_written &=
                declared.any(|(id, a)| a.space == Space::Parameter(position) && kernel.writes(id));
            // Generated code reads a broadcast axis with a stride of 0, so one slice is enough.
            for (length, stride) in stored.layout.shape.iter_mut().zip(array.strides()) {
                if *stride == 0 {
                    *length = 1.min(*length);
                }
            }
        }
        let most = self.driver.properties().buffer_bytes;
        if stored.bytes() as u64 > most {
            let name = (self.ir.as_ref()).map_or_else(
                || format!("argument {position}"),
                |kernel| format!("`{}`", kernel.parameter_names[position]),
            );
            return Err(Failure::beyond_limits(format!(
                "{} holds at most {most} bytes in one buffer, and {name} is larger: launch on parts \
                 of it",
                title(self.driver.info())
            )));
        }
        let (shape, strides) = (stored.shape(), stored.strides());
        // SAFETY: these are the array's own elements, for which the caller vouches.
        let region = unsafe { Region::foreign(array.memory, array.element, shape, strides) };
        Ok(HostArray { region, is_written })
    }
}
