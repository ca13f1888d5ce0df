//! The launches that fill a reduction's copies, fold them, and merge the result into its target.
//!
//! They give the bits that the host's operators do, except for the sign and payload of a NaN that
//! a sum or a product makes. None of them can fault.

mod arithmetic;
mod kernels;

use anabranch_base::ElementType;
use anabranch_kernel::ir::{self, Binary};
use smallvec::{SmallVec, smallvec};

use super::reduction::operator_named;
use super::{Argument, Array, Chain, Extent, Kernel};

/// One launch halves the copies at most so many times. Each of its items reads 2 to that power.
const MOST_HALVINGS: u32 = 6;

/// A named operator on one type of element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Combiner {
    operator: Binary,
    element: ElementType,
}

/// The shape of a reduction's copies, which are in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Copies {
    /// The length of the first axis.
    pub teams: usize,
    /// The number of elements in one copy.
    pub elements: usize,
    /// The length of the last axis.
    pub lanes: usize,
}

/// One launch of a [`Combiner`].
#[allow(missing_docs, reason = "they are what any launch takes")]
pub struct Step<M> {
    pub kernel: &'static Kernel,
    pub extent: Extent,
    pub arguments: SmallVec<[Argument<M>; 4]>,
}

/// What tells one kernel from the others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Job {
    Fill(ElementType),
    Fold { by: Combiner, halvings: u32 },
    Merge { by: Combiner, axes: usize },
    Assign { element: ElementType, axes: usize },
}

impl Combiner {
    /// `name` is "add", "mul", "min", "max", "and" or "or", and these elements have that operator.
    pub fn new(name: &str, element: ElementType) -> Self {
        let operator = operator_named(name);
        Self { operator, element }
    }

    /// Sets `count` elements to the identity.
    pub fn fill<M>(self, to: M, count: usize) -> Step<M> {
        let (element, bits) = (self.stored(), arithmetic::identity(self));
        Step {
            kernel: Job::Fill(element).kernel(),
            extent: Extent::items(&[count]),
            arguments: smallvec![
                self.vector(to, count, true),
                Argument::Number { element, bits }
            ],
        }
    }

    /// Combines the `copies` at `from`, and leaves them as they are. `work` gives the address of a byte
    /// among [`Copies::work_elements`] other elements, of which the first become the result.
    pub fn fold<M: Copy>(
        self,
        mut from: M,
        copies: Copies,
        work: impl Fn(usize) -> M,
    ) -> impl Iterator<Item = Step<M>> {
        let mut end = copies.work_elements();
        copies.passes().map(move |(before, halvings, after)| {
            end -= after.count();
            let to = work(end * self.element.size());
            let number = |number: usize| Argument::Number {
                element: ElementType::U64,
                bits: [number as u64, 0],
            };
            Step {
                kernel: Job::Fold { by: self, halvings }.kernel(),
                extent: Extent::items(&[after.count()]),
                arguments: smallvec![
                    self.vector(to, after.count(), true),
                    self.vector(std::mem::replace(&mut from, to), before.count(), false),
                    number(before.elements),
                    number(before.lanes),
                ],
            }
        })
    }

    /// Combines `part` into `total`, or replaces that if it `is_first`. They have one shape.
    pub fn merge<M>(self, total: Array<M>, part: Array<M>, is_first: bool) -> Step<M> {
        let (element, axes) = (self.stored(), total.shape().len());
        let job = match is_first {
            true => Job::Assign { element, axes },
            false => Job::Merge { by: self, axes },
        };
        let (outer, inner) = total.shape().split_at(kernels::outer_axes(axes));
        let mut items = SmallVec::<[usize; 3]>::from_slice(inner);
        items.insert(0, outer.iter().product());
        let arrays = [total, part].map(|array| Argument::Array(Array { element, ..array }));
        Step {
            kernel: job.kernel(),
            extent: Extent::items(&items),
            arguments: arrays.into_iter().collect(),
        }
    }

    /// What its kernels take the elements for. Any byte of NumPy's may be a `bool`.
    fn stored(self) -> ElementType {
        match self.element {
            ElementType::Bool => ElementType::U8,
            element => element,
        }
    }

    fn vector<M>(self, memory: M, length: usize, writable: bool) -> Argument<M> {
        Argument::Array(Array::new(memory, self.stored(), &[length], &[1], writable))
    }
}

impl Copies {
    /// The elements of all the copies.
    pub fn count(self) -> usize {
        self.teams * self.elements * self.lanes
    }

    /// The elements that a fold writes. There are none if there is only one copy.
    pub fn work_elements(self) -> usize {
        self.passes().map(|(_, _, after)| after.count()).sum()
    }

    /// For each launch of a fold: what it reads, how often it halves that, and what it leaves.
    fn passes(mut self) -> impl Iterator<Item = (Self, u32, Self)> {
        let depth = |length: usize| length.next_power_of_two().ilog2();
        let mut left = depth(self.teams) + depth(self.lanes);
        (1..=left.div_ceil(MOST_HALVINGS)).rev().map(move |passes| {
            let (before, halvings) = (self, left.div_ceil(passes));
            left -= halvings;
            for _ in 0..halvings {
                match self.teams {
                    1 => self.lanes = self.lanes.div_ceil(2),
                    _ => self.teams = self.teams.div_ceil(2),
                }
            }
            (before, halvings, self)
        })
    }
}

impl Job {
    /// Like a program's own, these kernels last as long as the process.
    fn kernel(self) -> &'static Kernel {
        static KERNELS: Chain<(Job, Kernel)> = Chain::new();
        let make = || (self, Kernel::from_ir(self.ir()));
        &KERNELS.find_or_add(|(job, _)| *job == self, make).1
    }

    fn ir(self) -> ir::Kernel {
        let builder = match self {
            Self::Fill(element) => kernels::fill(element),
            Self::Fold { by, halvings } => kernels::fold(by, halvings),
            Self::Merge { by, axes } => kernels::merge(by.stored(), axes, Some(by)),
            Self::Assign { element, axes } => kernels::merge(element, axes, None),
        };
        builder.finish().expect("these kernels are valid")
    }
}
