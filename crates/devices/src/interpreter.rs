//! The interpreter on host memory.
//!
//! The caller lends the arrays for the length of a run. Every access to them is a relaxed atomic,
//! so a kernel that races with itself on several threads is not undefined behaviour.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use anabranch_kernel::interpret::{self, Cell, Code, Memory, Stop};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::{Grid, Layout};

use crate::{Argument, Error};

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
        arguments: &[Argument],
        units: Range<u64>,
    ) -> Result<(), Error> {
        Ok(interpret::run(&self.0, grid, &Host(arguments), units)?)
    }

    /// Runs a whole launch, and looks for data races and reads of unset shared memory.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`].
    pub unsafe fn check(&self, grid: &Grid, arguments: &[Argument]) -> Result<(), Error> {
        Ok(interpret::check(&self.0, grid, &Host(arguments))?)
    }
}

/// Interprets a whole launch on this thread.
///
/// # Safety
///
/// As for [`Interpreter::run`].
pub unsafe fn run(
    kernel: &Kernel,
    grid: &Grid,
    arguments: &[Argument],
    checking: bool,
) -> Result<(), Error> {
    let interpreter = Interpreter::new(kernel);
    // SAFETY: the caller promises the same.
    unsafe {
        match checking {
            true => interpreter.check(grid, arguments),
            false => interpreter.run(grid, arguments, 0..interpreter.units(grid)),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Fault(fault) => Self::Fault(fault),
            Stop::Hazard(text) => Self::Hazard(text),
        }
    }
}

/// Arguments that meet the conditions of [`Interpreter::run`].
struct Host<'a>(&'a [Argument]);

impl Host<'_> {
    fn array(&self, position: usize) -> (*mut u8, &Layout) {
        match &self.0[position] {
            Argument::Array(first, layout) => (*first, layout),
            Argument::Scalar(_) => unreachable!("argument {position} is an array"),
        }
    }

    /// # Safety
    ///
    /// `A` is the atomic integer of the cell's size.
    unsafe fn atomic<A>(&self, cell: Cell) -> &A {
        // SAFETY: the interpreter names only cells within the layout, which the caller of `run`
        // vouches for. A relaxed load of this size is allowed even from read-only memory.
        unsafe { &*self.array(cell.position).0.cast::<A>().offset(cell.offset) }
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
impl Memory for Host<'_> {
    fn scalar(&self, position: usize, part: u8) -> u64 {
        match self.0[position] {
            Argument::Scalar(parts) => parts[usize::from(part)],
            Argument::Array(..) => unreachable!("argument {position} is a scalar"),
        }
    }

    fn layout(&self, position: usize) -> Layout {
        *self.array(position).1
    }

    fn load(&self, cell: Cell) -> u64 {
        with_atomic!(self, cell, |atomic| atomic.load(Relaxed).into())
    }

    fn store(&self, cell: Cell, bits: u64) {
        with_atomic!(self, cell, |atomic| atomic.store(bits as _, Relaxed));
    }

    fn update(&self, cell: Cell, change: &dyn Fn(u64) -> u64) -> u64 {
        with_atomic!(self, cell, |atomic| {
            let mut old = atomic.load(Relaxed);
            while let Err(seen) =
                atomic.compare_exchange_weak(old, change(old.into()) as _, Relaxed, Relaxed)
            {
                old = seen;
            }
            old.into()
        })
    }
}
