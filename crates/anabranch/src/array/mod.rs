//! Handles for arrays of plain numbers.

mod device;
mod register;
mod view;

use std::marker::PhantomData;

use anabranch_engine::{self as engine, Bounds};
use ndarray::IntoDimension;

pub use device::DeviceArray;
pub use register::IntoArray;

use crate::access::{Commute, Read, Reduce, Scratch, Update, Write};
use crate::element::axes_from;
use crate::sealed::Sealed;
use crate::{Axes, Element, Flow, HandleMut, Operator, Result, Split};

/// Names an array of numbers, or a part of one, in a flow. Tasks receive an `ndarray` view.
///
/// Make one with [`Flow::array`] or [`Flow::empty_array`].
#[derive(Clone, Copy)]
pub struct Array<E, D, const MUT: bool = true> {
    id: engine::Handle,
    offset: D,
    shape: D,
    /// The border that a halo adds to its tile, before and after it.
    halo: [D; 2],
    element: PhantomData<fn(E) -> E>,
}

/// An [`Array`] that tasks can only read.
pub type ReadOnlyArray<E, D> = Array<E, D, false>;

impl<E: Element, D: Axes, const MUT: bool> Array<E, D, MUT> {
    fn covering(id: engine::Handle, bounds: &Bounds) -> Self {
        Self {
            id,
            offset: axes_from(bounds.iter().map(|range| range.start)),
            shape: axes_from(bounds.iter().map(ExactSizeIterator::len)),
            halo: Default::default(),
            element: PhantomData,
        }
    }

    #[inline]
    fn with_rights<const OTHER: bool>(self) -> Array<E, D, OTHER> {
        Array {
            id: self.id,
            offset: self.offset,
            shape: self.shape,
            halo: self.halo,
            element: PhantomData,
        }
    }

    /// The length of each axis, a halo included.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The index of the first element in the whole array.
    pub fn offset(&self) -> &[usize] {
        self.offset.slice()
    }

    /// How far a [halo](Flow::halo) reaches before and after its tile along each axis. It is less
    /// than was asked for at the edges of the whole array, and zero for any other handle.
    pub fn halo(&self) -> (&[usize], &[usize]) {
        (self.halo[0].slice(), self.halo[1].slice())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The task needs the elements and leaves them. It receives an `ArrayView`.
    #[inline]
    pub fn read(self) -> Read<Array<E, D>> {
        Read(self.with_rights())
    }

    /// The task receives a temporary `ArrayViewMut` of this shape, with unspecified contents. It
    /// has nothing else to do with this array, and orders nothing.
    pub fn scratch(self) -> Scratch<E, D> {
        Scratch::new(self.shape)
    }
}

impl<E: Element, D: Axes> Array<E, D> {
    /// The task needs the elements and changes them. It receives an `ArrayViewMut`.
    #[inline]
    pub fn update(self) -> Update<Self> {
        Update(self)
    }

    /// The task sets every element. It receives an `ArrayViewMut` with unspecified contents.
    #[inline]
    pub fn write(self) -> Write<Self> {
        Write(self)
    }

    /// As `update`, but consecutive tasks that commute may run in any order, one at a time.
    pub fn commute(self) -> Commute<Self> {
        Commute(self)
    }

    /// The task receives an `ArrayViewMut` of its own, filled with `operator`'s identity, which is
    /// then combined into this array element by element. Such tasks run in parallel and combine in
    /// order of submission.
    pub fn reduce<O: Operator<E>>(self, operator: O) -> Reduce<Self, O> {
        Reduce(self, operator)
    }
}

impl Flow<'_> {
    /// A read-only handle for `tile` and a border around it, `width` wide along each axis and
    /// clipped at the edges of the whole array. A task that reads it follows the writers of the
    /// tile and of its neighbours. Nothing is copied.
    #[track_caller]
    pub fn halo<E: Element, D: Axes, const MUT: bool>(
        &mut self,
        tile: Array<E, D, MUT>,
        width: impl IntoDimension<Dim = D>,
    ) -> Result<ReadOnlyArray<E, D>> {
        let inner = tile.bounds();
        let outer = (self.core).halo(tile.id, &inner, width.into_dimension().slice())?;
        let sides = || inner.iter().zip(&outer.bounds);
        Ok(Array {
            halo: [
                axes_from(sides().map(|(inner, outer)| inner.start - outer.start)),
                axes_from(sides().map(|(inner, outer)| outer.end - inner.end)),
            ],
            ..Array::covering(outer.handle, &outer.bounds)
        })
    }
}

impl<E, D, const MUT: bool> Sealed for Array<E, D, MUT> {}
impl<E: Element, D: Axes> HandleMut for Array<E, D> {}

impl<E: Element, D: Axes, const MUT: bool> Split for Array<E, D, MUT> {
    type Axes = D;

    fn bounds(&self) -> Bounds {
        let axes = self.offset().iter().zip(self.shape());
        axes.map(|(&start, &length)| start..start + length)
            .collect()
    }

    #[track_caller]
    fn cut(self, engine: &mut engine::Flow, boxes: &[Bounds]) -> Result<Vec<Self>> {
        let parts = engine.parts(self.id, boxes)?.into_iter().zip(boxes);
        Ok(parts.map(|(id, part)| Self::covering(id, part)).collect())
    }
}

impl<E: Element, D: Axes> From<Array<E, D>> for ReadOnlyArray<E, D> {
    fn from(array: Array<E, D>) -> Self {
        array.with_rights()
    }
}

impl<E: Element, D: Axes, const MUT: bool> std::fmt::Debug for Array<E, D, MUT> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Array<{:?}>{:?}", E::TYPE, self.bounds())
    }
}
