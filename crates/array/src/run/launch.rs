//! An index launch: a kernel, a box of items, and where each array's element for an item is.
//!
//! It is plain data until it runs. Then it is given the address of each home, and any part of its items.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use anabranch_base::ElementType;

use super::call::call;
use super::preludes::Prelude;
use crate::formula::{Formula, Kernel, Kernels, Step};
use crate::layout::{Layout, Shape, Strides, collapse, short};
use crate::record::{Node, Operand};

/// In place of a home: the array takes no memory, and each element is its own offset.
pub const COUNTED: u32 = u32::MAX;
/// From here on, in place of a home: the array is in one of the thread's own buffers, and only the part
/// that is being worked on is there.
pub const SCRATCH: u32 = 1 << 31;

/// The position of a node, and that of its operand.
pub type NumberAt = (u32, u8);

#[derive(Clone, Debug)]
pub struct Access {
    pub home: u32,
    pub element: ElementType,
    pub offset: isize,
    pub strides: Strides,
}

pub struct Launch {
    pub kernel: Arc<Kernel>,
    /// As few axes as the arrays allow, the fastest last.
    pub shape: Shape,
    pub arrays: Vec<Access>,
    pub numbers: Vec<NumberAt>,
    pub walk: Walk,
    /// Each fills the next scratch array.
    pub preludes: Vec<Prelude>,
}

/// How a kernel goes through the last two axes of a box.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    /// Its lanes follow the last.
    Rows,
    /// Likewise, but a few columns at a time. Some array lies the other way, and each of its cache lines then
    /// serves several rows.
    Strips,
    /// The last is so short, as with coordinates or colours, that the lanes follow the one before.
    Columns,
}

impl Walk {
    pub fn of<'a>(shape: &[usize], mut arrays: impl Iterator<Item = &'a Access>) -> Self {
        let lies_across = |array: &Access| match array.strides[..] {
            [.., down, across] => {
                down.unsigned_abs() == array.element.size() && across.abs() >= 256
            }
            _ => false,
        };
        match *shape {
            [.., rows, columns] if rows >= 16 && columns <= 4 => Self::Columns,
            [.., rows, columns] if rows >= 8 && columns >= 256 && arrays.any(lies_across) => {
                Self::Strips
            }
            _ => Self::Rows,
        }
    }

    /// The axis that the lanes follow.
    #[inline]
    pub fn lane_axis(self, shape: &[usize]) -> usize {
        shape.len() - 1 - usize::from(self == Self::Columns)
    }
}

/// What a plan's launches are given when they run.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    /// The address of each home.
    pub homes: &'a [usize],
    pub nodes: &'a [&'a Node],
}

impl Access {
    #[inline]
    pub fn of(home: u32, layout: Layout) -> Self {
        let Layout {
            element,
            offset,
            strides,
            ..
        } = layout;
        Self {
            home,
            element,
            offset,
            strides,
        }
    }

    #[inline]
    pub fn step(&self, shape: &[usize], walk: Walk) -> Step {
        let axis = walk.lane_axis(shape);
        match self.home {
            COUNTED => Step::Counted,
            _ => Step::of(self.element, shape[axis], self.strides[axis]),
        }
    }
}

/// The axes of the kernel for a box of this shape. Any more are looped over.
#[inline]
pub fn kernel_axes(shape: &[usize]) -> usize {
    if shape.len() == 1 { 1 } else { 3 }
}

impl Launch {
    /// Completes `formula` with how the `arrays` lie.
    pub fn new(
        formula: &mut Formula,
        mut shape: Shape,
        mut arrays: Vec<Access>,
        numbers: Vec<NumberAt>,
        kernels: &mut Kernels,
    ) -> Self {
        collapse(&mut shape, &mut arrays, |array| &mut array.strides);
        let walk = Walk::of(&shape, arrays.iter());
        formula.axes = kernel_axes(&shape);
        formula.arrays = arrays
            .iter()
            .map(|it| (it.element, it.step(&shape, walk)))
            .collect();
        let kernel = kernels.get(formula);
        Self {
            kernel,
            shape,
            arrays,
            numbers,
            walk,
            preludes: Vec::new(),
        }
    }

    pub fn items(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn with_preludes(&self) -> impl Iterator<Item = &Self> {
        self.preludes
            .iter()
            .map(|prelude| &prelude.launch)
            .chain([self])
    }

    /// The bits of its numbers.
    pub fn numbers<'a>(&'a self, nodes: &'a [&Node]) -> impl Iterator<Item = [u64; 2]> + Clone {
        self.numbers.iter().map(|&(node, at)| {
            match nodes[node as usize].operands[usize::from(at)] {
                Operand::Number(number) => number.bits,
                _ => unreachable!("the plan is for nodes like these"),
            }
        })
    }

    /// Runs the items that have these `indices` along the first axis.
    ///
    /// # Safety
    ///
    /// The homes are those of its plan, and nothing else uses what these items write, or writes what they read.
    #[inline]
    pub unsafe fn run_rows(&self, bindings: Bindings, indices: Range<usize>) {
        // SAFETY: the caller promises the same.
        unsafe {
            match self.preludes.is_empty() {
                true => self.run_slab(bindings, indices, &[]),
                false => self.run_with_preludes(bindings, indices),
            }
        }
    }

    /// The same, given the address that each scratch array would have if all of it were there.
    #[inline]
    pub(super) unsafe fn run_slab(
        &self,
        bindings: Bindings,
        indices: Range<usize>,
        scratch: &[usize],
    ) {
        let mut lengths = short(&self.shape);
        lengths[0] = indices.len();
        // SAFETY: the caller promises the same.
        unsafe { self.run_box(bindings, &[indices.start], &lengths, scratch) }
    }

    /// Runs a range of its items in row-major order, with the first one's result at `scratch`.
    ///
    /// # Safety
    ///
    /// As for [`Self::run_rows`], and `scratch` has room for those results.
    pub unsafe fn run_items(&self, bindings: Bindings, items: Range<usize>, scratch: *mut u8) {
        let result = self.arrays.last().expect("it stores to scratch");
        let shifted = scratch
            .expose_provenance()
            .wrapping_sub(items.start * result.element.size());
        // SAFETY: the caller promises the same.
        boxes(&self.shape, items, |first, lengths| unsafe {
            self.run_box(bindings, first, lengths, &[shifted])
        });
    }

    #[inline]
    unsafe fn run_box(
        &self,
        bindings: Bindings,
        first: &[usize],
        lengths: &[usize],
        scratch: &[usize],
    ) {
        let addresses = self.arrays.iter().map(|array| {
            let start = match array.home {
                COUNTED => 0,
                home @ SCRATCH.. => scratch[(home - SCRATCH) as usize],
                home => bindings.homes[home as usize],
            };
            (
                start.wrapping_add_signed(array.offset + distance(first, &array.strides)),
                array,
            )
        });
        let repeats = self.items() / lengths.iter().product::<usize>();
        // SAFETY: the planner has made each access from a view within its home.
        unsafe {
            call(
                &self.kernel,
                (lengths, self.walk),
                repeats,
                addresses,
                self.numbers(bindings.nodes),
            )
        }
    }
}

#[inline]
pub fn distance(indices: &[usize], strides: &[isize]) -> isize {
    indices
        .iter()
        .zip(strides)
        .map(|(&index, stride)| index as isize * stride)
        .sum()
}

/// Calls `visit` with the first index and the lengths of each box in a row-major range of `shape`'s items.
#[inline]
pub fn boxes(shape: &[usize], mut items: Range<usize>, mut visit: impl FnMut(&[usize], &[usize])) {
    if shape.len() == 1 {
        return visit(&[items.start], &[items.len()]);
    }
    while !items.is_empty() {
        let (mut first, mut lengths) = (short(shape), short(shape));
        let (mut above, mut size, mut is_whole) = (items.start, 1, true);
        for (axis, &length) in shape.iter().enumerate().rev() {
            (first[axis], above) = (above % length, above / length);
            lengths[axis] = if is_whole {
                (length - first[axis]).min(items.len() / size)
            } else {
                1
            };
            (size, is_whole) = (size * lengths[axis], is_whole && lengths[axis] == length);
        }
        visit(&first, &lengths);
        items.start += size;
    }
}
