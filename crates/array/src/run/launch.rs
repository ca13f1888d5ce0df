//! An index launch: a kernel, a box of items, and where each array's element for an item is.
//!
//! It is plain data until it runs. Then it is given the address of each home, and any part of its items.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_devices::tiered::Tiered;
use smallvec::SmallVec;

use crate::formula::{Formula, Kernel, Kernels, Step};
use crate::layout::{Layout, Shape, Strides, collapse};
use crate::record::{Node, Operand};

/// In place of a home: the array takes no memory, and each element is its own offset.
pub const COUNTED: u32 = u32::MAX;
/// In place of a home: the array is a buffer of the thread's, which holds the items being run.
pub const SCRATCH: u32 = u32::MAX - 1;

/// The position of a node, and that of its operand.
pub type NumberAt = (u32, u8);

/// The arguments of one call of a kernel.
pub type Words = SmallVec<[u64; 128]>;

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
        }
    }

    pub fn items(&self) -> usize {
        self.shape.iter().product()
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
        let mut lengths = Shape::from_slice(&self.shape);
        lengths[0] = indices.len();
        // SAFETY: the caller promises the same.
        unsafe { self.run_box(bindings, &[indices.start], &lengths, 0) }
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
            self.run_box(bindings, first, lengths, shifted)
        });
    }

    #[inline]
    unsafe fn run_box(
        &self,
        bindings: Bindings,
        first: &[usize],
        lengths: &[usize],
        scratch: usize,
    ) {
        let addresses = self.arrays.iter().map(|array| {
            let start = match array.home {
                COUNTED => 0,
                SCRATCH => scratch,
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
        let (mut first, mut lengths) = (Shape::from_slice(shape), Shape::from_slice(shape));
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

/// Runs `kernel` on a box of items, given the address of the first item's element in each array.
///
/// # Safety
///
/// The arrays are as the kernel's formula says, and hold an element for each item. Nothing else uses
/// those that it writes, or writes those that it reads.
#[inline]
pub unsafe fn call<'a>(
    kernel: &Kernel,
    lengths: &[usize],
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
    let mut words = Words::new();
    words.extend_from_slice(&[0; Tiered::GRID_WORDS]);
    for (address, array) in arrays.clone() {
        let mut strides = [0; 3];
        let shift = if array.home == COUNTED {
            0
        } else {
            array.element.size().ilog2()
        };
        for (to, stride) in strides.iter_mut().zip(array.strides[outer..].iter().rev()) {
            *to = (stride >> shift) as u64;
        }
        let (address, [x, y, z], [a, b, c]) = (address as u64, items.map(|n| n as u64), strides);
        match (array.home, axes) {
            (COUNTED, 1) => words.extend_from_slice(&[address, 0, a, 0]),
            (COUNTED, _) => words.extend_from_slice(&[address, 0, c, 0, b, 0, a, 0]),
            (_, 1) => words.extend_from_slice(&[address, x, a]),
            _ => words.extend_from_slice(&[address, z, y, x, c, b, a]),
        }
    }
    numbers.for_each(|bits| words.extend_from_slice(&bits));

    let (code, mut index) = (kernel.code(), Shape::from_elem(0, outer));
    loop {
        // SAFETY: the words follow the parameters that `formula::lower` declares.
        unsafe { code.run(items, &mut words) };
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
