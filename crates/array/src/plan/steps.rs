//! The steps of a plan, whose *rows* can run in any order, and the bytes that each row touches.

use std::ops::Range;

use smallvec::SmallVec;

use crate::layout::{Layout, Shape};
use crate::record::Place;
use crate::run::launch::{Access, Launch, SCRATCH};
use crate::run::reduce::{Reduction, Source};

pub enum Work {
    /// With the indices of its first axis that make a row.
    Map(Launch, usize),
    Reduce(Reduction),
    /// The routine of the step's first node, on these places in homes.
    Call(Vec<Place>),
}

/// Row 0 of a step touches no byte of a home outside `bytes`, and each later row is `stride` further on.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub home: usize,
    pub is_written: bool,
    pub bytes: Range<isize>,
    pub stride: isize,
}

pub struct Step {
    pub work: Work,
    pub rows: usize,
    pub footprints: SmallVec<[Footprint; 3]>,
    /// A guess at its time on one thread.
    pub nanos: usize,
    /// The positions of its nodes.
    pub nodes: Vec<u32>,
    /// The versions that it reads, and those that it writes.
    pub versions: [SmallVec<[u32; 4]>; 2],
}

impl Footprint {
    /// What some `rows` touch.
    #[inline]
    pub fn of(&self, rows: &Range<usize>) -> Range<isize> {
        let shift = |row: usize| row as isize * self.stride;
        self.bytes.start + shift(rows.start)..self.bytes.end + shift(rows.end - 1)
    }

    /// How many rows, from the first on, touch nothing from `limit` up.
    #[inline]
    pub fn rows_below(&self, limit: isize) -> usize {
        match (limit.saturating_sub(self.bytes.end), self.stride) {
            (..0, _) => 0,
            (_, 0) => usize::MAX,
            (room, stride) => (room / stride) as usize + 1,
        }
    }

    /// The first row from which on none touches anything below `limit`.
    pub fn first_row_from(&self, limit: isize) -> usize {
        match (limit.saturating_sub(self.bytes.start), self.stride) {
            (..=0, _) => 0,
            (_, 0) => usize::MAX,
            (lacking, stride) => (lacking as usize).div_ceil(stride as usize),
        }
    }
}

impl Step {
    /// Its kernel, if it has one.
    pub fn launch(&self) -> Option<&Launch> {
        match &self.work {
            Work::Map(launch, _)
            | Work::Reduce(Reduction {
                source: Source::Computed(launch),
                ..
            }) => Some(launch),
            _ => None,
        }
    }

    /// Notes that row 0 touches some `indices` of the first axis, and each later row those that are so many
    /// further on. Without them, each row may touch anything that any does.
    pub(super) fn touch(
        &mut self,
        access: &Access,
        shape: &[usize],
        indices: Option<(Range<usize>, usize)>,
        is_written: bool,
    ) {
        if access.home >= SCRATCH {
            return;
        }
        let (indices, advance) = indices
            .filter(|_| access.strides[0] >= 0)
            .unwrap_or((0..shape[0], 0));
        let Access {
            element,
            offset,
            strides,
            ..
        } = access.clone();
        let whole = Layout {
            element,
            offset,
            shape: Shape::from_slice(shape),
            strides,
        };
        let (home, bytes) = (access.home as usize, whole.cut(0, indices).span());
        let stride = advance as isize * whole.strides[0];
        let like =
            |it: &&mut Footprint| (it.home, it.is_written, it.stride) == (home, is_written, stride);
        match self.footprints.iter_mut().find(like) {
            Some(it) => it.bytes = it.bytes.start.min(bytes.start)..it.bytes.end.max(bytes.end),
            None => self.footprints.push(Footprint {
                home,
                is_written,
                bytes,
                stride,
            }),
        }
    }
}
