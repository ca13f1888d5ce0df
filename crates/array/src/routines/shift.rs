//! Moves a run of elements onto one that overlaps it, as in `x[1:] = x[:-1]`, with no second array.

use super::{Raw, Routine};
use crate::Result;
use crate::layout::Layout;
use crate::run::workers::Workers;

pub struct Shift;

impl Shift {
    /// Whether these two views of one buffer are such runs.
    pub fn suits(from: &Layout, to: &Layout) -> bool {
        (from.element == to.element && from.has_shape(&to.shape))
            && (from.is_row_major() && to.is_row_major() && from.may_overlap(to))
    }
}

impl Routine for Shift {
    fn name(&self) -> &str {
        "shift"
    }

    unsafe fn run(&self, arrays: &[Raw], _: &Workers) -> Result {
        let &[to, from] = arrays else { unreachable!() };
        // SAFETY: both are runs of this many bytes, and the copy allows for their overlap.
        unsafe { from.first::<u8>().copy_to(to.first(), to.layout.bytes()) };
        Ok(())
    }
}
