//! Refuses a launch in which several items read and write one element.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use anabranch_engine::{ErrorKind, Failure, Stage};
use anabranch_kernel::interpret;
use anabranch_kernel::ir::{self, Updates};
use anabranch_kernel::launch::{Grid, Groups};
use anabranch_kernel::passes::expand_maths;

use super::{Argument, Chain};
use crate::Result;
use crate::interpreter::{HostMemory, Location};

/// How many launches of each sort have to pass. Later ones are not rehearsed, and so cost nothing.
const REHEARSALS: u8 = 4;

/// What is known of the races of one specialised kernel.
pub(super) struct Watch {
    kernel: ir::Kernel,
    updates: Updates,
    sorts: [Chain<Sort>; 16],
    has_warned: AtomicBool,
}

/// Launches that agree in which of their sizes, lengths and integers are 0, 1, 2 or more.
struct Sort {
    hash: u64,
    passed: AtomicU8,
}

impl Watch {
    pub fn new(kernel: &ir::Kernel) -> Self {
        let kernel = expand_maths(kernel).into_owned();
        let sorts = [const { Chain::new() }; 16];
        let has_warned = AtomicBool::new(false);
        Self {
            updates: Updates::of(&kernel),
            kernel,
            sorts,
            has_warned,
        }
    }

    /// Whether the kernel's source leaves it open that a launch of `grid` races.
    #[inline]
    pub fn suspects(&self, grid: &Grid) -> bool {
        self.updates.may_meet(grid.global_size())
    }

    /// # Safety
    ///
    /// Arrays that are on the host can be read.
    #[inline(never)]
    #[allow(unsafe_code)]
    pub unsafe fn rehearse<M: Location>(
        &self,
        grid: &Grid,
        origin: [u64; 3],
        arguments: &[Argument<M>],
    ) -> Result {
        let hash = sort_of(grid, arguments);
        let make = || Sort {
            hash,
            passed: AtomicU8::new(0),
        };
        let sort = self.sorts[(hash >> 60) as usize].find_or_add(|sort| sort.hash == hash, make);
        let passed = sort.passed.load(Relaxed);
        if passed >= REHEARSALS {
            return Ok(());
        }
        // SAFETY: the caller promises that they can be read, and a rehearsal stores nothing.
        let memory = unsafe { HostMemory::new(arguments) }.at(origin);
        let Self {
            kernel, updates, ..
        } = self;
        if let Some(race) = interpret::rehearse(kernel, updates, grid, &memory, M::IS_ON_HOST) {
            return Err(Failure::new(ErrorKind::Hazard, Stage::Invalid, race));
        }
        if passed == 0
            && !self.has_warned.load(Relaxed)
            && let Some(doubt) = interpret::doubt(kernel, updates, grid, &memory, M::IS_ON_HOST)
            && !self.has_warned.swap(true, Relaxed)
        {
            crate::warn(format_args!("kernel {:?} {doubt}", kernel.name));
        }
        sort.passed.store(passed + 1, Relaxed);
        Ok(())
    }
}

fn sort_of<M>(grid: &Grid, arguments: &[Argument<M>]) -> u64 {
    let Groups { count, size, .. } = grid.into();
    let mut hash = 0_u64;
    let mut add = |number: u64| hash = hash.wrapping_mul(5).wrapping_add(number.min(3));
    count.into_iter().chain(size).for_each(&mut add);
    for argument in arguments {
        match argument {
            Argument::Number { bits, .. } => add(bits[0]),
            Argument::Array(array) => array.shape().iter().for_each(|&length| add(length as u64)),
        }
    }
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
