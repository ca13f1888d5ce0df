//! The two interpreters on host memory. The one that runs blocks of items is fast, and the one that
//! runs an item at a time is the checker, and the oracle of the tests.
//!
//! The caller lends the arrays for the length of a run. An item's every access is a relaxed atomic,
//! so a kernel that races with itself on several threads is not undefined behaviour.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use anabranch_blocks::{self as blocks, Blocks};
use anabranch_engine::{ErrorKind, Stage};
use anabranch_kernel::Type;
use anabranch_kernel::interpret::{self, Cell, Code, Memory, Stop};
use anabranch_kernel::ir::{self, Atomic, Kernel, Statement};
use anabranch_kernel::launch::{Grid, Layout};

use crate::argument::{Argument, Pointer};
use crate::{Failure, Outcome, stop};

/// A kernel that is ready to be interpreted, any number of times.
pub struct Interpreter {
    kernel: Kernel,
    /// Without them, it runs an item at a time.
    blocks: Option<Blocks>,
    by_item: OnceLock<Code>,
}

impl Interpreter {
    /// Prepares `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        Self {
            blocks: (!ir::any(&kernel.body, may_spin)).then(|| Blocks::new(kernel)),
            ..Self::by_item(kernel)
        }
    }

    /// Prepares `kernel` to run one item at a time, in order.
    pub fn by_item(kernel: &Kernel) -> Self {
        Self {
            kernel: kernel.clone(),
            blocks: None,
            by_item: OnceLock::new(),
        }
    }

    /// Prepares `kernel` to run by blocks, with each instruction set that this CPU has.
    pub fn for_each_set(kernel: &Kernel) -> impl Iterator<Item = Self> {
        Blocks::for_each_set(kernel).map(|blocks| Self {
            blocks: Some(blocks),
            ..Self::by_item(kernel)
        })
    }

    fn code(&self) -> &Code {
        // It is made outside the cell, so that a `fork` meanwhile leaves nobody waiting.
        self.by_item.get().unwrap_or_else(|| {
            let code = Code::new(&self.kernel);
            self.by_item.get_or_init(|| code)
        })
    }

    /// The number of independent pieces of work in a launch.
    pub fn units(&self, grid: &Grid) -> u64 {
        (self.blocks.as_ref()).map_or_else(|| interpret::units(grid), |blocks| blocks.units(grid))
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
        let argument = |position: usize| match &arguments[position] {
            Argument::Number { bits, .. } => blocks::Argument::Number(*bits),
            Argument::Array(array) => {
                blocks::Argument::Array(array.memory, array.shape(), array.strides())
            }
        };
        // SAFETY: the caller promises the same.
        outcome(unsafe {
            match &self.blocks {
                Some(blocks) => blocks.run(grid, &argument, units, || stop::is_requested()),
                None => interpret::run(self.code(), grid, &HostMemory::new(arguments), units),
            }
        })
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
        outcome(interpret::check(self.code(), grid, memory))
    }
}

/// Whether it is a loop that may wait for a lock. The items of a block go in step, so one that held
/// the lock would never get to release it.
fn may_spin(statement: &Statement) -> bool {
    let exchanges = |statement: &Statement| match statement {
        Statement::Atomic { operation, .. } => {
            matches!(operation, Atomic::Exchange | Atomic::CompareExchange(_))
        }
        _ => false,
    };
    matches!(statement, Statement::Loop(_, body) if ir::any(body, exchanges))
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

impl Location for Pointer<'_> {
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
        let bits: u64 = with_atomic!(self, cell, |atomic| atomic.load(Relaxed).into());
        match cell.ty {
            // NumPy takes any byte but 0 for true.
            Type::Bool => (bits != 0).into(),
            _ => bits,
        }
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
