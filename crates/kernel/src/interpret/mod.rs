//! Runs a kernel one item at a time. It is the oracle for the other back ends, the fallback where
//! there is no C compiler, and the race checker.

mod arithmetic;
mod code;
mod hazards;
mod machine;
mod rehearsal;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use arithmetic::{cast, evaluate};
pub use code::Code;
pub use rehearsal::{doubt, rehearse};

use crate::Type;
use crate::launch::{Fault, Grid, Groups, Layout};
use hazards::Checker;
use machine::Machine;

/// The arguments of a launch. Every value is given as the bits of a [`Constant`](crate::Constant).
pub trait Memory {
    /// The scalar at `position`, or with `part` 1 its imaginary part.
    fn scalar(&self, position: usize, part: u8) -> u64;

    /// The layout of the array at `position`.
    fn layout(&self, position: usize) -> Layout;

    /// What `cell` holds.
    fn load(&self, cell: Cell) -> u64;

    /// Replaces what `cell` holds.
    fn store(&self, cell: Cell, bits: u64);

    /// Applies `change` to what `cell` holds, indivisibly, and gives the old value.
    fn update(&self, cell: Cell, change: &dyn Fn(u64) -> u64) -> u64;

    /// Whether the run should be given up. A long one asks now and then.
    fn is_stop_requested(&self) -> bool {
        false
    }

    /// Whether the launch is to store every element of the array at `position`.
    fn is_replaced(&self, _position: usize) -> bool {
        false
    }

    /// Whether the array at `position` has no value before the launch.
    fn is_unset(&self, _position: usize) -> bool {
        false
    }
}

/// One part of one element of an array argument. It always lies within the array's [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// The array's position among the arguments.
    pub position: usize,
    /// How many values of type `ty` it lies after the array's first.
    pub offset: isize,
    /// What it holds.
    pub ty: Type,
}

impl Layout {
    /// The index of the element that has this `number` in row-major order.
    fn index_of(&self, mut number: u64, axes: usize) -> Vec<u64> {
        let mut index = vec![0; axes];
        for (index, &length) in index.iter_mut().zip(&self.shape).rev() {
            (*index, number) = (number % length as u64, number / length as u64);
        }
        index
    }
}

/// Why a run ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// An item failed a check.
    Fault(Fault),
    /// The result would depend on the back end. The text says why, and where.
    Hazard(String),
    /// The [`Memory`] asked for that.
    Requested,
    /// The interpreter could not allocate its own memory. The text says what for.
    OutOfMemory(&'static str),
}

/// The number of independent pieces of work in a launch, which is that of its groups.
pub fn units(grid: &Grid) -> u64 {
    Groups::from(grid).count.iter().product()
}

/// Runs some of a launch's [`units`], up to the first fault. Other threads may run the rest.
pub fn run(code: &Code, grid: &Grid, memory: &dyn Memory, units: Range<u64>) -> Result<(), Stop> {
    Machine::new(code, grid, memory, None).run(units)
}

/// Runs a whole launch, up to the first fault, data race or read of unset memory. Then it
/// looks for an element that was to be [replaced](Memory::is_replaced), and was not.
pub fn check(code: &Code, grid: &Grid, memory: &dyn Memory) -> Result<(), Stop> {
    Machine::new(code, grid, memory, Some(Checker::new(code, grid, memory))).run(0..units(grid))
}
