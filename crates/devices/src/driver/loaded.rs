//! Queues a compiled kernel on a device.
//!
//! # Ownership
//!
//! The caller lends the arrays, and keeps the kernel and its report, until the launch has ended.

use std::sync::{Arc, Mutex};

use anabranch_engine::device::{Queueing, Stream};
use anabranch_engine::{DeviceKind, Stage};
use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Dispatch, Language, Report, Word};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::Grid;
use smallvec::SmallVec;

use super::{Author, CArgument, Driver, Entry, KernelCommand, reports};
use crate::argument::{Argument, Pointer};
use crate::cache::Cache;
use crate::{Failure, Outcome, Result, lock};

/// The language of a kind of device.
pub(crate) fn language_of(kind: DeviceKind) -> Language {
    match kind {
        DeviceKind::Cuda => Language::Cuda,
        DeviceKind::Hip => Language::Hip,
        _ => Language::OpenCl,
    }
}

/// A kernel that is ready to run on one device, from any number of threads.
pub struct Loaded {
    pub(super) driver: Arc<dyn Driver>,
    /// A user's own source has none.
    pub(super) ir: Option<Kernel>,
    entry: Box<dyn Entry>,
    /// What the function that was generated from the IR takes after its pointers.
    words: Vec<Word>,
    can_fault: bool,
    /// The last grid that took one dispatch, since working that out means reading the IR.
    last: Mutex<Option<(Grid, Dispatch)>>,
}

impl Loaded {
    /// Makes `kernel` ready to run, from the binary in `cache` if there is one.
    pub fn build(driver: &Arc<dyn Driver>, kernel: &Kernel, cache: &Cache) -> Result<Self> {
        Ok(Self {
            entry: driver.load(&driver.translate(kernel)?, Author::Compiler, cache)?,
            driver: driver.clone(),
            ir: Some(kernel.clone()),
            words: items::words(kernel, language_of(driver.info().kind)),
            can_fault: items::can_fault(kernel),
            last: Mutex::default(),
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
            words: Vec::new(),
            can_fault: false,
            last: Mutex::default(),
        })
    }

    pub(crate) fn can_fault(&self) -> bool {
        self.can_fault
    }

    /// Runs `grid` to its end.
    ///
    /// # Safety
    ///
    /// As for [`Self::queue`], until this returns.
    pub unsafe fn run(&self, grid: &Grid, arguments: &[Argument<Pointer<'_>>]) -> Outcome {
        let mut queueing = Queueing {
            stream: Stream::DIRECT,
            guards: &[],
            report: None,
        };
        // SAFETY: the caller promises the same, and we wait for whatever was queued.
        let queued = match unsafe { self.queue(grid, arguments, &mut queueing) } {
            Err(failure) if failure.stage() != Stage::Interrupted => {
                return Err(failure);
            }
            queued => queued,
        };
        let report = queueing.report.as_ref();
        let fetch = |()| report.map_or(Ok(()), |report| report.table.fetch(&*self.driver));
        let ended = self.driver.record(Stream::DIRECT).wait().and_then(fetch);
        queued.and(ended.map_err(Failure::interrupted))?;
        Ok(report.and_then(reports::fault_in).map_or(Ok(()), Err))
    }

    /// Queues `grid`. After a failure nothing has been, unless its stage is `Interrupted`.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` fit the kernel's signature, and each array is on this device. Until the
    /// launch has ended they and the kernel last, and only work that is ordered with it writes any of
    /// them, or uses a written one.
    pub unsafe fn queue(
        &self,
        grid: &Grid,
        arguments: &[Argument<Pointer<'_>>],
        queueing: &mut Queueing<'_>,
    ) -> Result {
        if let Some(kernel) = &self.ir {
            // SAFETY: the caller promises the same.
            return unsafe { self.queue_generated(kernel, grid, arguments, queueing) };
        } else if !queueing.guards.is_empty() {
            // Nothing could keep it from using what a kernel that has faulted left behind.
            return Err(Failure::too_early());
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
            arguments: &values.collect::<SmallVec<[_; 16]>>(),
            words: &[],
        };
        // SAFETY: the source's author vouches for what it does with its arguments.
        unsafe { self.start(queueing.stream, &command) }
    }

    /// # Safety
    ///
    /// As for [`Self::queue`].
    unsafe fn queue_generated(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: &[Argument<Pointer<'_>>],
        queueing: &mut Queueing<'_>,
    ) -> Result {
        let (driver, guards) = (&*self.driver, queueing.guards);
        if queueing.report.is_none() && (self.can_fault || !guards.is_empty()) {
            queueing.report = Some(driver.reports().slot(driver, guards)?);
        }
        let report = queueing.report.as_ref();
        let guards = Report::guards(report.into_iter().chain(guards).map(|report| report.slot));
        let array = |position: usize| arguments[position].expect_array();
        let mut pointers = SmallVec::<[_; 8]>::new();
        pointers.push(report.map_or(CArgument::Null, |report| {
            CArgument::Pointer(reports::memory_of(report).into())
        }));
        for array in arguments.iter().filter_map(Argument::array) {
            pointers.push(CArgument::Pointer(array.memory));
        }
        let stream = queueing.stream;
        let start = |dispatch: Dispatch| {
            let grid = dispatch.words();
            let mut words = SmallVec::<[u64; 36]>::from_elem(0, self.words.len());
            for (value, &word) in words.iter_mut().zip(&self.words) {
                *value = match word {
                    Word::Guards(index) => guards[index],
                    Word::Grid(index) => grid[index],
                    Word::Offset(position) => array(position).memory.offset as u64,
                    Word::Length(position, axis) => array(position).shape()[axis] as u64,
                    Word::Stride(position, axis) => array(position).strides()[axis] as u64,
                    Word::Scalar(position, part) => arguments[position].expect_bits()[part],
                };
            }
            let command = KernelCommand {
                groups: dispatch.groups,
                size: dispatch.size,
                arguments: &pointers,
                words: &words,
            };
            // SAFETY: the values are those that it takes, and the code checks each index against the
            // lengths that the caller vouches for.
            unsafe { self.start(stream, &command) }
        };
        let last = *lock(&self.last);
        if let Some((_, dispatch)) = last.filter(|last| last.0 == *grid) {
            return start(dispatch);
        }
        let [width, height, _] = driver.properties().group_shape;
        let most_threads = self.entry.group_size().min(width).min(height);
        let mut only = None;
        for (earlier, dispatch) in items::dispatches(kernel, grid, most_threads).enumerate() {
            match start(dispatch) {
                // Earlier dispatches change the arrays.
                Err(failure) if earlier > 0 => return Err(Failure::interrupted(failure)),
                started => started?,
            }
            only = (earlier == 0).then_some((*grid, dispatch));
        }
        *lock(&self.last) = only;
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Entry::queue`].
    unsafe fn start(&self, stream: Stream, command: &KernelCommand<'_>) -> Result {
        command.check_limits(&*self.driver, &*self.entry)?;
        self.driver.copy_order().follow(&*self.driver, stream)?;
        // SAFETY: the caller promises the same.
        unsafe { self.entry.queue(stream, command) }
    }
}
