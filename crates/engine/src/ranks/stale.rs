//! The parts of one lent datum that an earlier flow left stale on this rank.
//!
//! Only this rank knows of them, so they are kept apart from the directory's cells, and never shape
//! the plan. A use of one fails the job.
#![allow(unsafe_code)]

use super::marks::{self, Whereabouts};
use crate::data::{Bounds, Cells, Region};

/// Most data has none.
#[derive(Default)]
pub(crate) struct StaleParts(Option<Box<Cells<Option<Whereabouts>>>>);

impl StaleParts {
    /// Those of data that is being registered with a flow.
    pub(crate) fn of(region: &Region) -> Self {
        let mut cells = None;
        // SAFETY: a region's elements are left to the flow that is given it, and no task has them yet.
        for (bounds, whereabouts) in unsafe { marks::find(region) } {
            let cells = cells.get_or_insert_with(|| Box::new(Cells::new(region.shape(), None)));
            cells.each(&bounds, |cell, _| *cell = Some(whereabouts));
        }
        Self(cells)
    }

    /// One that lies within `bounds`.
    pub(super) fn within(&mut self, bounds: &Bounds) -> Option<(Bounds, Whereabouts)> {
        let mut found = None;
        self.0.as_mut()?.each(bounds, |cell, bounds| {
            found = (found.take()).or_else(|| cell.map(|cell| (bounds.clone(), cell)));
        });
        found
    }

    /// Notes that this rank gets a new value of `bounds`.
    pub(super) fn renew(&mut self, bounds: &Bounds) {
        if let Some(cells) = &mut self.0 {
            cells.each(bounds, |cell, _| *cell = None);
        }
    }
}
