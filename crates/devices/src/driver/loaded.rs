//! Runs a compiled kernel on a device.
//!
//! # Ownership
//!
//! The caller lends the arrays until the launch returns. Each launch has a report to itself, and
//! gives it back to the device only if it is known to be still clear.

use std::sync::Arc;
use std::time::Duration;

use anabranch_base::ElementType;
use anabranch_engine::device::{Allocation, Rows};
use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Report, Slot};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::Grid;

use super::{Author, CArgument, Driver, Entry, KernelCommand};
use crate::argument::{Argument, Array};
use crate::cache::Cache;
use crate::{Failure, Outcome, Result};

/// A kernel that is ready to run on one device, from any number of threads.
pub struct Loaded {
    pub(super) driver: Arc<dyn Driver>,
    /// A user's own source has none.
    pub(super) ir: Option<Kernel>,
    entry: Box<dyn Entry>,
    /// What the function that was generated from the IR takes.
    slots: Vec<Slot>,
}

impl Loaded {
    /// Makes `kernel` ready to run, from the binary in `cache` if there is one.
    pub fn build(driver: &Arc<dyn Driver>, kernel: &Kernel, cache: &Cache) -> Result<Self> {
        Ok(Self {
            entry: driver.load(&driver.translate(kernel)?, Author::Compiler, cache)?,
            driver: driver.clone(),
            ir: Some(kernel.clone()),
            slots: items::slots(kernel),
        })
    }

    /// Likewise for a user's own source.
    pub(crate) fn from_source(
        driver: &Arc<dyn Driver>,
        source: &Source,
        cache: &Cache,
    ) -> Result<Self> {
        Ok(Self {
            entry: driver.load(source, Author::User, cache)?,
            driver: driver.clone(),
            ir: None,
            slots: Vec::new(),
        })
    }

    /// Runs `grid` to its end, and gives the time that the device spent on it.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` fit the kernel's signature, with the layouts that they have on a
    /// device. Each allocation is this device's, and holds its array as coherence packs it. Nothing
    /// else writes any of them meanwhile, or uses a written one.
    pub unsafe fn run(
        &self,
        grid: &Grid,
        arguments: &[Argument<&Allocation>],
    ) -> Outcome<Duration> {
        if let Some(kernel) = &self.ir {
            // SAFETY: the caller promises the same.
            return unsafe { self.run_generated(kernel, grid, arguments) };
        }
        let &Grid::Groups { groups, size, .. } = grid else {
            unreachable!("a user's source is launched by groups");
        };
        let values = arguments.iter().map(|argument| match *argument {
            Argument::Number { element, bits } => CArgument::number(element, bits),
            Argument::Array(ref array) => CArgument::Pointer(array.memory),
        });
        let command = KernelCommand {
            groups,
            size,
            arguments: &values.collect::<Vec<_>>(),
            report: None,
        };
        command.check_limits(&*self.driver, &*self.entry)?;
        // SAFETY: the source's author vouches for what it does with its arguments.
        unsafe { self.entry.run(&command) }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    unsafe fn run_generated(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: &[Argument<&Allocation>],
    ) -> Outcome<Duration> {
        let layouts = arguments
            .iter()
            .map(|a| a.array().map(Array::layout_on_device));
        let layouts: Vec<_> = layouts.collect();
        let layout = |position: usize| layouts[position].as_ref().expect("it is an array");
        let word = |word: u64| CArgument::number(ElementType::U64, [word, 0]);
        let [width, height, _] = self.driver.properties().group_shape;
        let most_threads = self.entry.group_size().min(width).min(height);
        let report = self.driver.reports().take(|| self.new_report())?;
        let mut time: Option<Duration> = None;
        for dispatch in items::dispatches(kernel, grid, most_threads) {
            let words = dispatch.words();
            let values = self.slots.iter().map(|&slot| match slot {
                Slot::Report => CArgument::Pointer(&*report),
                Slot::Grid(index) => word(words[index]),
                Slot::Array(position) => {
                    CArgument::Pointer(arguments[position].expect_array().memory)
                }
                Slot::Length(position, axis) => word(layout(position).shape[axis] as u64),
                Slot::Stride(position, axis) => word(layout(position).strides[axis] as u64),
                Slot::Scalar(position, part) => word(arguments[position].expect_bits()[part]),
            });
            let command = KernelCommand {
                groups: dispatch.groups,
                size: dispatch.size,
                arguments: &values.collect::<Vec<_>>(),
                report: Some(&*report),
            };
            command.check_limits(&*self.driver, &*self.entry)?;
            // SAFETY: the values follow the slots, and the code checks each index against the
            // lengths that the caller vouches for.
            match unsafe { self.entry.run(&command) } {
                Ok(Ok(spent)) => *time.get_or_insert_default() += spent,
                // Earlier dispatches have changed the arrays.
                Err(failure) if time.is_some() => return Err(Failure::interrupted(failure)),
                stopped => return stopped,
            }
        }
        self.driver.reports().put(report);
        Ok(Ok(time.unwrap_or_default()))
    }

    fn new_report(&self) -> Result<Box<Allocation>> {
        let Report(clear) = Report::default();
        let rows = Rows::contiguous(size_of_val(&clear));
        let report = self.driver.allocate(rows.width)?;
        // SAFETY: both sides are as long as the row.
        unsafe { self.driver.upload(clear.as_ptr().cast(), &*report, rows) }?;
        Ok(report)
    }
}
