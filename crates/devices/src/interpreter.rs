//! The interpreter on host memory.
//!
//! The caller lends the arrays for the length of a run. Every access to them is a relaxed atomic,
//! so a kernel that races with itself on several threads is not undefined behaviour.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use anabranch_engine::device::Allocation;
use anabranch_engine::{ErrorKind, Stage};
use anabranch_kernel::interpret::{self, Cell, Code, Memory, Stop};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::{Grid, Layout};

use crate::argument::Argument;
use crate::{Failure, Outcome, stop};

/// A kernel that is ready to be interpreted, any number of times.
#[derive(Clone, Debug)]
pub struct Interpreter(Code);

impl Interpreter {
    /// Prepares `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        Self(Code::new(kernel))
    }

    /// The number of independent pieces of work in a launch.
    pub fn units(&self, grid: &Grid) -> u64 {
        interpret::units(grid)
    }

    /// Runs some of a launch's [units](Self::units). Other threads may run the rest meanwhile.
    ///
    /// # Safety
    ///
    /// Each array holds aligned elements of its parameter's type wherever its layout says, and is
    /// writable if the kernel writes it. Nothing outside this launch writes to any of them
    /// meanwhile, or reads one that the kernel writes.
    pub unsafe fn run(
        &self,
        grid: &Grid,
        arguments: &[Argument<*mut u8>],
        units: Range<u64>,
    ) -> Outcome {
        // SAFETY: the caller promises the same.
        let memory = unsafe { HostMemory::new(arguments) };
        outcome(interpret::run(&self.0, grid, &memory, units))
    }

    /// Runs a whole launch, and looks for data races and reads of unset shared memory.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`].
    pub unsafe fn check(&self, grid: &Grid, arguments: &[Argument<*mut u8>]) -> Outcome {
        // SAFETY: the caller promises the same.
        self.check_on(grid, &unsafe { HostMemory::new(arguments) })
    }

    pub(crate) fn check_on(&self, grid: &Grid, memory: &dyn Memory) -> Outcome {
        outcome(interpret::check(&self.0, grid, memory))
    }
}

fn outcome(ended: Result<(), Stop>) -> Outcome {
    match ended {
        Ok(()) => Ok(Ok(())),
        Err(Stop::Fault(fault)) => Ok(Err(fault)),
        Err(Stop::Hazard(text)) => Err(Failure::new(ErrorKind::Hazard, Stage::Faulted, text)),
        Err(Stop::Requested) => Err(stop::failure()),
        Err(Stop::OutOfMemory(why)) => Err(Failure::new(
            ErrorKind::OutOfMemory,
            Stage::Interrupted,
            why,
        )),
    }
}

/// Where the elements of a launch's arrays are.
pub(crate) trait Location {
    const IS_ON_HOST: bool;

    /// That of the first element, on the host.
    fn address(&self) -> *mut u8;
}

impl Location for *mut u8 {
    const IS_ON_HOST: bool = true;

    fn address(&self) -> *mut u8 {
        *self
    }
}

impl Location for &Allocation {
    const IS_ON_HOST: bool = false;

    fn address(&self) -> *mut u8 {
        unreachable!("the host reads no element on a device")
    }
}

/// An array that a task passes as `write`.
#[derive(Clone, Copy, Debug)]
pub struct Replaced {
    /// Its position among the arguments.
    pub position: usize,
    /// Whether it is known to have no value before the launch.
    pub is_unset: bool,
}

/// A launch's arguments, as the interpreter sees them.
pub(crate) struct HostMemory<'a, M> {
    arguments: &'a [Argument<M>],
    /// The numbers that follow the arguments, in a kernel that takes an origin.
    origin: [u64; 3],
    replaced: &'a [Replaced],
}

impl<'a, M: Location> HostMemory<'a, M> {
    /// # Safety
    ///
    /// Arrays on the host meet the conditions of [`Interpreter::run`], for all that is done with this.
    pub unsafe fn new(arguments: &'a [Argument<M>]) -> Self {
        Self {
            arguments,
            origin: [0; 3],
            replaced: &[],
        }
    }

    pub fn at(self, origin: [u64; 3]) -> Self {
        Self { origin, ..self }
    }

    pub fn replacing(self, replaced: &'a [Replaced]) -> Self {
        Self { replaced, ..self }
    }

    /// # Safety
    ///
    /// `A` is the atomic integer of the cell's size.
    unsafe fn atomic<A>(&self, cell: Cell) -> &A {
        let first = self.arguments[cell.position]
            .expect_array()
            .memory
            .address();
        // SAFETY: the interpreter names only cells within the layout, which the caller of `new`
        // vouches for. A relaxed load of this size is allowed even from read-only memory.
        unsafe { &*first.cast::<A>().offset(cell.offset) }
    }
}

/// Evaluates `$result` with `$atomic` as the cell.
macro_rules! with_atomic {
    ($host:expr, $cell:expr, |$atomic:ident| $result:expr) => {
        with_atomic!($host, $cell, $atomic, $result, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, _ AtomicU64)
    };
    ($host:expr, $cell:expr, $atomic:ident, $result:expr, $($size:tt $type:ty),+) => {
        match $cell.ty.size() {
            $($size => {
                // SAFETY: the size is the cell's.
                let $atomic = unsafe { $host.atomic::<$type>($cell) };
                $result
            })+
        }
    };
}

#[allow(clippy::useless_conversion, reason = "only for one of the four sizes")]
impl<M: Location> Memory for HostMemory<'_, M> {
    fn scalar(&self, position: usize, part: u8) -> u64 {
        match self.arguments.get(position) {
            Some(number) => number.expect_bits()[usize::from(part)],
            None => self.origin[position - self.arguments.len()],
        }
    }

    fn is_stop_requested(&self) -> bool {
        stop::is_requested()
    }

    fn layout(&self, position: usize) -> Layout {
        self.arguments[position].expect_array().layout.clone()
    }

    fn is_replaced(&self, position: usize) -> bool {
        self.replaced.iter().any(|one| one.position == position)
    }

    fn is_unset(&self, position: usize) -> bool {
        (self.replaced.iter()).any(|one| one.position == position && one.is_unset)
    }

    fn load(&self, cell: Cell) -> u64 {
        with_atomic!(self, cell, |atomic| atomic.load(Relaxed).into())
    }

    fn store(&self, cell: Cell, bits: u64) {
        with_atomic!(self, cell, |atomic| atomic.store(bits as _, Relaxed));
    }

    fn update(&self, cell: Cell, change: &dyn Fn(u64) -> u64) -> u64 {
        with_atomic!(self, cell, |atomic| {
            let changed = |old| Some(change(u64::from(old)) as _);
            let (Ok(old) | Err(old)) = atomic.fetch_update(Relaxed, Relaxed, changed);
            old.into()
        })
    }
}
