//! An index launch: a kernel, a box of items, and where each array's element for an item is.
//!
//! It is plain data until it runs. Then it is given the address of each home, and any part of its items.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_devices::tiered::Tiered;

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
    /// Each fills the next scratch array.
    pub preludes: Vec<Prelude>,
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
    pub fn step(&self, shape: &[usize]) -> Step {
        match self.home {
            COUNTED => Step::Counted,
            _ => Step::of(
                self.element,
                shape[shape.len() - 1],
                self.strides[shape.len() - 1],
            ),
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
        formula.axes = kernel_axes(&shape);
        formula.arrays = arrays
            .iter()
            .map(|it| (it.element, it.step(&shape)))
            .collect();
        let kernel = kernels.get(formula);
        Self {
            kernel,
            shape,
            arrays,
            numbers,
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
        // SAFETY: the planner has made each access from a view within its home.
        unsafe {
            call(
                &self.kernel,
                lengths,
                self.items() / lengths.iter().product::<usize>(),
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

/// Runs `kernel` on a box of items, given the address of the first item's element in each array. The whole
/// launch `repeats` the box so often.
///
/// # Safety
///
/// The arrays are as the kernel's formula says, and hold an element for each item. Nothing else uses
/// those that it writes, or writes those that it reads.
#[inline]
pub unsafe fn call<'a>(
    kernel: &Kernel,
    lengths: &[usize],
    repeats: usize,
    arrays: impl Iterator<Item = (usize, &'a Access)> + Clone,
    numbers: impl Iterator<Item = [u64; 2]>,
) {
    let (axes, outer) = (kernel.formula.axes, lengths.len().saturating_sub(3));
    let (own, mut items) = (&lengths[outer..], [1; 3]);
    (items.iter_mut().zip(own.iter().rev())).for_each(|(count, &length)| *count = length);
    let size = |array: &Access| {
        if array.home == COUNTED {
            2 + 2 * axes
        } else {
            1 + 2 * axes
        }
    };
    let count = Tiered::GRID_WORDS
        + kernel.formula.arrays.len() * (2 + 2 * axes)
        + 2 * kernel.formula.numbers.len();
    let (mut few, mut many) = ([0; 96], Vec::new());
    let words = if count <= few.len() {
        &mut few[..]
    } else {
        many.resize(count, 0);
        &mut many[..]
    };
    // A kernel prefetches if its arrays are large, so they are given the length that the whole launch has.
    let first = (items[axes - 1] * repeats) as u64;
    let mut end = Tiered::GRID_WORDS;
    let mut put = |more: &[u64]| {
        words[end..][..more.len()].copy_from_slice(more);
        end += more.len();
    };
    for (address, array) in arrays.clone() {
        let shift = if array.home == COUNTED {
            0
        } else {
            array.element.size().ilog2()
        };
        let mut strides = array.strides[outer..]
            .iter()
            .rev()
            .map(|stride| (stride >> shift) as u64);
        let [a, b, c] = [(); 3].map(|()| strides.next().unwrap_or(0));
        let (address, [x, y, _]) = (address as u64, items.map(|n| n as u64));
        match (array.home, axes) {
            (COUNTED, 1) => put(&[address, 0, a, 0]),
            (COUNTED, _) => put(&[address, 0, c, 0, b, 0, a, 0]),
            (_, 1) => put(&[address, first, a]),
            _ => put(&[address, first, y, x, c, b, a]),
        }
    }
    numbers.for_each(|bits| put(&bits));

    let (code, mut index) = (kernel.code(), Vec::from_iter((0..outer).map(|_| 0)));
    loop {
        // SAFETY: the words follow the parameters that `formula::lower` declares.
        unsafe { code.run(items, words) };
        let Some(axis) = (0..outer)
            .rev()
            .find(|&axis| index[axis] + 1 < lengths[axis])
        else {
            return;
        };
        index[axis] += 1;
        index[axis + 1..].fill(0);
        let mut word = Tiered::GRID_WORDS;
        for (address, array) in arrays.clone() {
            words[word] = address.wrapping_add_signed(distance(&index, &array.strides)) as u64;
            word += size(array);
        }
    }
}
