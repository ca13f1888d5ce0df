//! Interprets a kernel one operation at a time, over a block of up to 1,024 items. Nothing here is
//! a stable interface.
//!
//! A *block* is a box of items with up to three axes, made of whole groups. Each item is a *lane*,
//! and lanes are numbered with axis 0 varying fastest. A *chunk* is 32 lanes, which is what one
//! round of an inner loop computes. A mask says which lanes are *on*. Arithmetic runs on every chunk
//! that has a lane on, but only lanes that are on can fault or store.
//!
//! This shares no arithmetic with `anabranch_kernel::interpret`, against which it is tested.

mod arithmetic;
mod code;
mod exits;
mod lives;
mod loops;
mod machine;
mod mask;
mod tiling;
mod value;

use std::ops::Range;

use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::Grid;
use anabranch_kernel::passes::expand_maths;
use fearless_simd::{Fallback, Level};

use arithmetic::{Instructions, instructions};
use code::Code;
use tiling::Tiling;

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// The bits of a number, and those of its imaginary part.
    Number([u64; 2]),
    /// The address of an array's first element, its shape, and its strides in elements.
    Array(*mut u8, &'a [usize], &'a [isize]),
}

/// A kernel that is ready to be interpreted, any number of times.
pub struct Blocks(Code);

impl Blocks {
    /// Prepares `kernel` for the best instruction set of this CPU.
    pub fn new(kernel: &Kernel) -> Self {
        let best = instruction_sets().next().expect("any CPU has the last");
        Self(Code::new(&expand_maths(kernel), best))
    }

    /// Prepares `kernel` for each instruction set that this CPU has.
    pub fn for_each_set(kernel: &Kernel) -> impl Iterator<Item = Self> {
        instruction_sets().map(|set| Self(Code::new(&expand_maths(kernel), set)))
    }

    /// The number of blocks in a launch.
    pub fn units(&self, grid: &Grid) -> u64 {
        Tiling::new(&self.0, grid).units()
    }

    /// Runs some of a launch's blocks, up to the first fault. Other threads may run the rest
    /// meanwhile. `argument` gives the argument at a position.
    ///
    /// # Safety
    ///
    /// Each array holds aligned elements of its parameter's type wherever its layout says, and is
    /// writable if the kernel writes it. Nothing outside this launch writes to any of them
    /// meanwhile, or reads one that the kernel writes.
    #[allow(unsafe_code)]
    pub unsafe fn run<'a>(
        &self,
        grid: &Grid,
        argument: &dyn Fn(usize) -> Argument<'a>,
        units: Range<u64>,
        is_stop_requested: fn() -> bool,
    ) -> Result<(), Stop> {
        // SAFETY: the caller promises the same.
        unsafe { machine::run(&self.0, grid, argument, units, is_stop_requested) }
    }
}

/// The best comes first.
fn instruction_sets() -> impl Iterator<Item = &'static dyn Instructions> {
    let sets = [
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::new().as_avx512().map(instructions),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::new().as_avx2().map(instructions),
        #[cfg(target_arch = "aarch64")]
        Level::new().as_neon().map(instructions),
        Some(instructions(Fallback::new())),
    ];
    sets.into_iter().flatten()
}
