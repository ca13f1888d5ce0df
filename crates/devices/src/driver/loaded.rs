//! Runs a compiled kernel on arrays that are on its device.
//!
//! # Ownership
//!
//! The caller lends the allocations until the launch returns. Each launch has a report to itself,
//! and gives it back to the device only if it is known to be still clear.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::device::{Allocation, DeviceError, Rows};
use anabranch_kernel::Type;
use anabranch_kernel::emit::items::{self, Report, Slot};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::Grid;

use super::{Author, Driver, Entry, Launch, Raw, Resident};
use crate::Error;
use crate::cache::Cache;

/// A kernel that is ready to run on one device, from any number of threads.
pub struct Loaded {
    pub(super) driver: Arc<dyn Driver>,
    pub(super) kernel: Kernel,
    entry: Box<dyn Entry>,
    slots: Vec<Slot>,
}

impl Loaded {
    /// Makes `kernel` ready to run, from the binary in `cache` if there is one.
    pub fn build(driver: &Arc<dyn Driver>, kernel: &Kernel, cache: &Cache) -> Result<Self, Error> {
        Ok(Self {
            entry: driver.load(&driver.translate(kernel)?, Author::Compiler, cache)?,
            driver: driver.clone(),
            kernel: kernel.clone(),
            slots: items::slots(kernel),
        })
    }

    /// Runs `grid` to its end, and gives the time that the device spent on it.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` fit the kernel's signature. Each array lies within its allocation,
    /// which is this device's. Nothing else writes any of them meanwhile, or uses a written one.
    pub unsafe fn run_resident(
        &self,
        grid: &Grid,
        arguments: &[Resident<'_>],
    ) -> Result<Duration, Error> {
        // SAFETY: the conditions are the same.
        unsafe { self.run_from(grid, arguments, |_| 0) }
    }

    /// As [`Self::run_resident`], where the array at a position starts `origin(position)` elements
    /// into its allocation and so may have negative strides.
    ///
    /// # Safety
    ///
    /// As for [`Self::run_resident`].
    pub(super) unsafe fn run_from(
        &self,
        grid: &Grid,
        arguments: &[Resident<'_>],
        origin: impl Fn(usize) -> usize,
    ) -> Result<Duration, Error> {
        let array = |position: usize| match &arguments[position] {
            Resident::Array(allocation, layout) => (*allocation, layout),
            Resident::Scalar(_) => unreachable!("argument {position} is an array"),
        };
        let word = |word: u64| Raw::Scalar(Type::U64.into(), [word, 0]);
        let [width, height, _] = self.driver.properties().group_shape;
        let most_threads = self.entry.group_size().min(width).min(height);
        let report = self.driver.reports().take(|| self.new_report())?;
        let mut time: Option<Duration> = None;
        for dispatch in items::dispatches(&self.kernel, grid, most_threads) {
            let words = dispatch.words();
            let values = self.slots.iter().map(|&slot| match slot {
                Slot::Report => Raw::Array(&*report),
                Slot::Grid(index) => word(words[index]),
                Slot::Array(position) => Raw::Array(array(position).0),
                Slot::Origin(position) => word(origin(position) as u64),
                Slot::Length(position, axis) => word(array(position).1.shape[axis] as u64),
                Slot::Stride(position, axis) => word(array(position).1.strides[axis] as u64),
                Slot::Scalar(position, part) => match arguments[position] {
                    Resident::Scalar(parts) => word(parts[part]),
                    Resident::Array(..) => unreachable!("argument {position} is a scalar"),
                },
            });
            let launch = Launch {
                groups: dispatch.groups,
                size: dispatch.size,
                arguments: &values.collect::<Vec<_>>(),
                report: Some(&*report),
            };
            launch.check_limits(&*self.driver, &*self.entry)?;
            // SAFETY: the values follow the slots, and the code checks each index against the
            // lengths that the caller vouches for.
            let (spent, outcome) = match unsafe { self.entry.run(&launch) } {
                // Earlier dispatches have changed the arrays.
                Err(error) if time.is_some() => return Err(Error::Interrupted(error.to_string())),
                ended => ended?,
            };
            if let Some(fault) = outcome.fault() {
                return Err(Error::Fault(fault));
            }
            *time.get_or_insert_default() += spent;
        }
        self.driver.reports().put(report);
        Ok(time.unwrap_or_default())
    }

    fn new_report(&self) -> Result<Box<Allocation>, DeviceError> {
        let Report(clear) = Report::default();
        let rows = Rows::contiguous(size_of_val(&clear));
        let report = self.driver.allocate(rows.width)?;
        // SAFETY: both sides are as long as the row.
        unsafe { self.driver.upload(clear.as_ptr().cast(), &*report, rows) }?;
        Ok(report)
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Loaded({:?} on {})",
            self.kernel.name,
            self.driver.info()
        )
    }
}
