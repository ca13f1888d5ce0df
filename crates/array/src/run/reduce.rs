//! One stage of a reduction: it folds each block of an axis to one number.
//!
//! # The tree
//!
//! A block has up to [`BLOCK`] numbers. If it has fewer than [`LEAST_IN_LANES`], they are folded in order.
//! Otherwise number `k` goes to lane `k % LANES`, each lane is folded in order, and the upper half of the lanes is
//! folded into the lower until one is left. So the result depends on the axis's length alone.
//!
//! The numbers come a few thousand at a time, from memory or from a kernel, and stay in the first cache.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;

use anabranch_base::ElementType;
use anabranch_base::strided::{Axis, StridedCopy};

use super::folds::{Folder, LANES, LEAST_IN_LANES, folder};
use super::launch::{Access, Bindings, Launch, boxes, distance};
use crate::layout::{Layout, Shape};
use crate::op::Fold;
use crate::routines::dot;

pub const BLOCK: usize = 1024;
/// The most numbers that are fetched at once.
pub const FETCH: usize = 2 * BLOCK;
/// Fewer columns than this would share cache lines between threads.
const LEAST_WIDTH: usize = 64;

/// Room for [`FETCH`] numbers of any type.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Row([[u64; 2]; FETCH]);

thread_local! {
    /// A row for what is fetched, and one for each lane.
    static ROWS: RefCell<Vec<Row>> = RefCell::new(vec![Row([[0; 2]; FETCH]); 1 + LANES]);
}

/// Calls `work` with this thread's buffer for [`FETCH`] numbers, which room for the lanes follows.
pub fn with_scratch<R>(work: impl FnOnce(*mut u8) -> R) -> R {
    ROWS.with_borrow_mut(|rows| work(rows.as_mut_ptr().cast()))
}

/// Gives numbers by their position in row-major order.
pub enum Source {
    Stored(Shape, Access),
    /// The products of two arrays of floats, for a sum along the last axes. This saves a pass through the scratch.
    Products(Shape, [Access; 2]),
    /// Its last array is the scratch.
    Computed(Launch),
}

/// Its *units* are a block of some columns each, and go by outer index, then by columns, then by block.
pub struct Reduction {
    pub source: Source,
    pub fold: Fold,
    folder: &'static dyn Folder,
    size: usize,
    outer: usize,
    length: usize,
    inner: usize,
    /// The columns of a unit.
    width: usize,
    /// The units of a row.
    grain: usize,
    target: u32,
}

impl Reduction {
    pub fn new(
        fold: Fold,
        element: ElementType,
        shape: &[usize],
        axes: Range<usize>,
        source: Source,
        target: u32,
    ) -> Self {
        let [outer, length, inner] = Self::extents(shape, axes);
        Self {
            source,
            fold,
            folder: folder(fold, element),
            size: element.size(),
            outer,
            length,
            inner,
            width: inner.div_ceil(inner.div_ceil(FETCH)),
            grain: 1,
            target,
        }
    }

    fn extents(shape: &[usize], axes: Range<usize>) -> [usize; 3] {
        [0..axes.start, axes.clone(), axes.end..shape.len()].map(|it| shape[it].iter().product())
    }

    /// That of what a stage along these `axes` gives.
    pub fn result(element: ElementType, shape: &[usize], axes: Range<usize>) -> Layout {
        let [outer, length, inner] = Self::extents(shape, axes);
        Layout::row_major(element, &[outer, length.div_ceil(BLOCK), inner])
    }

    fn blocks(&self) -> usize {
        self.length.div_ceil(BLOCK)
    }

    fn units_in_slab(&self) -> usize {
        self.blocks() * self.inner.div_ceil(self.width)
    }

    pub fn rows(&self) -> usize {
        self.outer * self.units_in_slab() / self.grain
    }

    /// Chooses its rows, where an index of the source's first axis has `stretch` numbers. If the rows
    /// follow that axis, it gives the indices and the results that each has.
    pub fn cut(&mut self, stretch: usize, threads: usize) -> Option<(usize, usize)> {
        let (slab, enough) = (self.length * self.inner, 4 * threads);
        // Both are products of the last few axes, so one divides the other.
        let slabs = stretch.div_ceil(slab);
        if self.outer / slabs >= enough {
            self.grain = slabs * self.units_in_slab();
            return Some((slabs * slab / stretch, slabs * self.blocks() * self.inner));
        } else if self.outer * self.blocks() < enough {
            let columns = self
                .inner
                .div_ceil(self.inner.div_ceil(FETCH).next_multiple_of(threads));
            self.width = columns.next_multiple_of(LEAST_WIDTH).min(self.width);
        }
        let follows = self.outer == 1
            && self.width == self.inner
            && (BLOCK * self.inner).is_multiple_of(stretch);
        follows.then(|| (BLOCK * self.inner / stretch, self.inner))
    }

    /// # Safety
    ///
    /// As for [`Launch::run_rows`].
    pub unsafe fn run(&self, bindings: Bindings, rows: Range<usize>) {
        let (mut unit, end) = (rows.start * self.grain, rows.end * self.grain);
        let (slab, blocks, size) = (self.length * self.inner, self.blocks(), self.size);
        let results =
            std::ptr::with_exposed_provenance_mut::<u8>(bindings.homes[self.target as usize]);
        // SAFETY: units lie within the source and the target, for which the caller vouches.
        with_scratch(|scratch| unsafe {
            let fetch =
                |first: usize, count| self.source.fetch(bindings, first..first + count, scratch);
            let lanes = scratch.add(size_of::<Row>());
            let rows = |first: usize, count: usize, length: usize, to| match &self.source {
                Source::Products(shape, factors) => {
                    let items = first..first + count * length;
                    let [a, b] = [(&factors[0], scratch), (&factors[1], lanes)]
                        .map(|(it, room)| stored(bindings, shape, it, items.clone(), room));
                    dot::rows(factors[0].element, [a, b], count, length, to)
                }
                _ => self
                    .folder
                    .rows(fetch(first, count * length), count, length, to),
            };
            while unit < end {
                if blocks == 1 && slab <= FETCH && self.width == self.inner {
                    let count = (FETCH / slab).min(end - unit);
                    let to = results.add(unit * self.inner * size);
                    match self.inner {
                        1 => rows(unit * slab, count, slab, to),
                        _ => self.slabs(fetch(unit * slab, count * slab), count, lanes, to),
                    }
                    unit += count;
                    continue;
                }
                let (outer, rest) = (unit / self.units_in_slab(), unit % self.units_in_slab());
                let (column, block) = (rest / blocks * self.width, rest % blocks);
                let (first, count) = (
                    outer * slab + block * BLOCK * self.inner + column,
                    BLOCK.min(self.length - block * BLOCK),
                );
                let to = results.add(((outer * blocks + block) * self.inner + column) * size);
                match self.inner {
                    1 => rows(first, 1, count, to),
                    _ => self.columns(
                        |at, count| fetch(first + at, count),
                        count,
                        self.width.min(self.inner - column),
                        lanes,
                        to,
                    ),
                }
                unit += 1;
            }
        })
    }

    /// Folds `count` whole slabs that lie together.
    unsafe fn slabs(&self, from: *const u8, count: usize, lanes: *mut u8, to: *mut u8) {
        // SAFETY: the caller vouches for that many slabs and their results.
        unsafe {
            for slab in 0..count {
                let fetch =
                    |at: usize, _| from.add((slab * self.length * self.inner + at) * self.size);
                self.columns(
                    fetch,
                    self.length,
                    self.inner,
                    lanes,
                    to.add(slab * self.inner * self.size),
                );
            }
        }
    }

    /// Folds `count` rows of `width` numbers down their columns.
    #[inline]
    unsafe fn columns(
        &self,
        fetch: impl Fn(usize, usize) -> *const u8,
        count: usize,
        width: usize,
        lanes: *mut u8,
        to: *mut u8,
    ) {
        let (folder, bytes) = (self.folder, width * self.size);
        let (mut used, lanes) = if count < LEAST_IN_LANES {
            (1, to)
        } else {
            (LANES, lanes)
        };
        // SAFETY: `lanes` has room for a row in each lane, and the caller vouches for the rest.
        unsafe {
            if width == self.inner && used * width <= FETCH {
                let (period, total) = (used * width, count * width);
                let step = FETCH / period * period;
                for at in (0..total).step_by(step) {
                    let count = step.min(total - at);
                    folder.accumulate(lanes, period, fetch(at, count), count, at == 0);
                }
            } else {
                for lane in 0..used {
                    for row in (lane..count).step_by(used) {
                        folder.accumulate(
                            lanes.add(lane * bytes),
                            width,
                            fetch(row * self.inner, width),
                            width,
                            row == lane,
                        );
                    }
                }
            }
            while used > 1 {
                used /= 2;
                folder.accumulate(
                    lanes,
                    used * width,
                    lanes.add(used * bytes),
                    used * width,
                    false,
                );
            }
            lanes.copy_to(to, bytes);
        }
    }
}

impl Source {
    /// The address of these numbers, which are put in `scratch` unless they lie together already.
    #[inline]
    unsafe fn fetch(&self, bindings: Bindings, items: Range<usize>, scratch: *mut u8) -> *const u8 {
        // SAFETY: the caller vouches for the homes, and there are at most `FETCH` items.
        unsafe {
            match self {
                Self::Stored(shape, access) => stored(bindings, shape, access, items, scratch),
                Self::Products(..) => unreachable!("they are summed as they are made"),
                Self::Computed(launch) => {
                    launch.run_items(bindings, items, scratch);
                    scratch
                }
            }
        }
    }
}

#[inline]
unsafe fn stored(
    bindings: Bindings,
    shape: &[usize],
    access: &Access,
    items: Range<usize>,
    scratch: *mut u8,
) -> *const u8 {
    let start = std::ptr::with_exposed_provenance::<u8>(bindings.homes[access.home as usize]);
    // SAFETY: as for `fetch`.
    unsafe {
        fetch(
            start.wrapping_offset(access.offset),
            shape,
            access,
            items,
            scratch,
        )
    }
}

/// The address of some `items` in row-major order of the array at `first`. They are copied to `scratch` unless
/// they lie together already.
///
/// # Safety
///
/// The array has them, and `scratch` has room for them.
#[inline]
pub unsafe fn fetch(
    first: *const u8,
    shape: &[usize],
    access: &Access,
    items: Range<usize>,
    scratch: *mut u8,
) -> *const u8 {
    let (size, count, last) = (access.element.size(), items.len(), shape.len() - 1);
    let (mut found, mut to) = (scratch.cast_const(), scratch);
    boxes(shape, items, |indices, lengths| {
        let from = first.wrapping_offset(distance(indices, &access.strides));
        if lengths[last] == count && access.strides[last] == size as isize {
            found = from;
            return;
        }
        let packed = Layout::row_major(access.element, lengths);
        let axes = packed
            .axes()
            .zip(&access.strides)
            .map(|((length, to), &from)| Axis { length, from, to });
        // SAFETY: the caller promises it.
        unsafe { StridedCopy::new(size, axes).copy(from, to) };
        to = to.wrapping_add(packed.bytes());
    });
    found
}
