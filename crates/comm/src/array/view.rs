//! Addresses of elements.
//!
//! Ownership: a view or a span is an address, never a reference, and like a `&[Cell<u8>]` it can be
//! copied and written through. This crate writes only through those that came from a [`ViewMut`] or
//! from its own arrays, reads only what has been written, and gives transfers that are in flight
//! together parts that do not overlap, unless all of them read. No alignment is assumed.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use anabranch_base::bounds::whole;
use anabranch_base::strided::{Axis, StridedCopy};
use smallvec::SmallVec;

use super::{Datatype, Form};

/// Elements to read, with any strides.
#[derive(Clone, Debug)]
pub struct View<'a> {
    pub(super) start: *mut u8,
    element: Datatype,
    shape: SmallVec<[usize; 4]>,
    /// In bytes.
    strides: SmallVec<[isize; 4]>,
    memory: PhantomData<&'a [u8]>,
}

/// Elements to write, with any strides.
#[derive(Debug)]
pub struct ViewMut<'a>(pub(crate) View<'a>);

/// Bytes in a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a> {
    start: *mut u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: these are addresses of plain numbers; see the module's rules for their use.
unsafe impl Send for View<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for View<'_> {}
// SAFETY: as for `View`.
unsafe impl Send for Span<'_> {}
// SAFETY: as for `View`.
unsafe impl Sync for Span<'_> {}

/// Several times faster than `collect`, for so few.
#[inline(always)]
fn small<T: Copy + Default>(mut values: impl Iterator<Item = T>) -> SmallVec<[T; 4]> {
    let mut first = [T::default(); 4];
    for len in 0..first.len() {
        match values.next() {
            Some(value) => first[len] = value,
            None => return SmallVec::from_buf_and_len(first, len),
        }
    }
    first.into_iter().chain(values).collect()
}

impl<'a> View<'a> {
    /// The array whose first element is at `start`. `strides` count bytes, and may be negative or 0.
    ///
    /// # Safety
    /// Every element must be readable, and nothing else may change it, until each operation that is
    /// given this view has finished or been dropped. Forgetting an operation does neither.
    ///
    /// # Panics
    /// If there is not one stride for each axis.
    #[inline]
    pub unsafe fn new(
        start: *const u8,
        element: impl Into<Datatype>,
        shape: &[usize],
        strides: impl IntoIterator<Item = isize>,
    ) -> Self {
        let strides = small(strides.into_iter());
        assert_eq!(shape.len(), strides.len(), "one stride for each axis");
        Self {
            start: start.cast_mut(),
            element: element.into(),
            shape: small(shape.iter().copied()),
            strides,
            memory: PhantomData,
        }
    }

    /// The type of the elements.
    pub fn element(&self) -> Datatype {
        self.element
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub(crate) fn form(&self) -> Form {
        Form {
            element: self.element,
            shape: self.shape.to_vec(),
        }
    }

    /// Saturates, since strides of 0 allow any shape.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().fold(1, |n, &axis| n.saturating_mul(axis))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len().saturating_mul(self.element.size())
    }

    /// The box `bounds`, which lies within this view unless it is empty.
    pub(crate) fn part(&self, bounds: &[Range<usize>]) -> Self {
        assert_eq!(bounds.len(), self.shape.len());
        let mut part = self.clone();
        part.shape = bounds.iter().map(ExactSizeIterator::len).collect();
        if part.len() > 0 {
            for (axis, range) in bounds.iter().enumerate() {
                assert!(range.end <= self.shape[axis]);
                part.start =
                    (part.start).wrapping_offset(range.start as isize * self.strides[axis]);
            }
        }
        part
    }

    /// The indices `range` of one axis.
    pub(crate) fn slab(&self, axis: usize, range: Range<usize>) -> Self {
        let mut bounds = whole(&self.shape);
        bounds[axis] = range;
        self.part(&bounds)
    }

    /// Overwrites these elements with those of `source`, which has the same type and shape.
    pub(crate) fn copy_from(&self, source: &View<'_>) {
        assert!(self.element == source.element && self.shape == source.shape);
        if let (Some(to), Some(from)) = (self.span(), source.span()) {
            return to.copy_from(from);
        }
        let axes = self.shape.iter().zip(&source.strides).zip(&self.strides);
        let axes = axes.map(|((&length, &from), &to)| Axis { length, from, to });
        // SAFETY: the axes visit exactly the elements of the two views; see the module's rules.
        unsafe { StridedCopy::new(self.element.size(), axes).copy(source.start, self.start) };
    }

    /// The bytes, if the elements lie in row-major order without gaps.
    #[inline]
    pub(crate) fn span(&self) -> Option<Span<'a>> {
        let (mut len, mut dense) = (self.element.size(), true);
        for (&length, &stride) in self.shape.iter().zip(&self.strides).rev() {
            dense &= length == 1 || usize::try_from(stride) == Ok(len);
            len = len.saturating_mul(length);
        }
        (dense || len == 0).then(|| Span::at(self.start, len))
    }
}

impl ViewMut<'_> {
    /// As [`View::new`]. The elements need not be initialised where they are only written.
    ///
    /// # Safety
    /// Every element must be writable and have an address of its own, and nothing else may use it,
    /// until the operation that is given this view has finished or been dropped.
    ///
    /// # Panics
    /// If there is not one stride for each axis.
    #[inline]
    pub unsafe fn new(
        start: *mut u8,
        element: impl Into<Datatype>,
        shape: &[usize],
        strides: impl IntoIterator<Item = isize>,
    ) -> Self {
        // SAFETY: the caller promises more than `View` needs.
        Self(unsafe { View::new(start, element, shape, strides) })
    }
}

impl<'a> Span<'a> {
    pub(super) fn at(start: *mut u8, len: usize) -> Self {
        let memory = PhantomData;
        Self { start, len, memory }
    }

    /// Bytes that will only be read.
    pub fn reading(bytes: &'a [u8]) -> Self {
        Self::at(bytes.as_ptr().cast_mut(), bytes.len())
    }

    pub fn writing(bytes: &'a mut [u8]) -> Self {
        Self::at(bytes.as_mut_ptr(), bytes.len())
    }

    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self::at(self.start.wrapping_add(range.start), range.len())
    }

    /// Consecutive parts of `len` bytes, of which the last may be shorter.
    pub fn chunks(self, len: usize) -> impl ExactSizeIterator<Item = Self> {
        let starts = (0..self.len).step_by(len);
        starts.map(move |start| self.part(start..self.len.min(start + len)))
    }

    /// These bytes as an array in row-major order, which has to fill them.
    pub fn shaped(self, element: Datatype, shape: &[usize]) -> View<'a> {
        let mut strides = SmallVec::<[isize; 4]>::from_elem(0, shape.len());
        let mut step = element.size();
        for (stride, &length) in strides.iter_mut().zip(shape).rev() {
            *stride = step as isize;
            step = step.wrapping_mul(length);
        }
        // SAFETY: the view covers exactly this span, as the assertion checks.
        let view = unsafe { View::new(self.start, element, shape, strides) };
        assert_eq!(view.bytes(), self.len);
        view
    }

    /// The first of these bytes, as an array with the type and the shape of `like`.
    pub fn leading(self, like: &View<'_>) -> View<'a> {
        self.part(0..like.bytes()).shaped(like.element, &like.shape)
    }

    pub fn as_view(self) -> View<'a> {
        self.shaped(Datatype::BYTE, &[self.len])
    }

    /// Forgets the lifetime.
    ///
    /// # Safety
    /// The memory must outlive every use of the result.
    pub unsafe fn detached(self) -> Span<'static> {
        Span::at(self.start, self.len)
    }

    pub fn copy_from(self, source: Span<'_>) {
        assert_eq!(self.len, source.len);
        if self.len > 0 && self.start != source.start {
            // SAFETY: both are valid for this length, by the module's rules.
            unsafe { std::ptr::copy(source.start, self.start, self.len) };
        }
    }

    pub fn fill_with_zeros(self) {
        if self.len > 0 {
            // SAFETY: it is valid for this length, by the module's rules.
            unsafe { self.start.write_bytes(0, self.len) };
        }
    }

    pub fn append_to(self, bytes: &mut Vec<u8>) {
        if self.len > 0 {
            // SAFETY: the bytes are initialised, and nothing writes them meanwhile.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(self.start, self.len) });
        }
    }
}
