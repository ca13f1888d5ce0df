//! Arrays whose memory the runtime manages.
//!
//! Ownership: a `Buffer` is the only user of its storage, except while a flow borrows it.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use anabranch_core::{array::bytes_of, at_caller};
use anabranch_engine::{Fault, Storage};
use ndarray::{ArrayView, ArrayViewMut, IntoDimension};

use crate::{Axes, Element, Result};

/// An array in row-major order that can serve one flow after another. Give it to a flow with
/// [`Flow::array`](crate::Flow::array).
///
/// It is aligned to 64 bytes. A large one uses huge pages where the system offers them, and each
/// page is provided when a task first writes it.
pub struct Buffer<E, D> {
    pub(crate) storage: Arc<Storage>,
    start: NonNull<u8>,
    shape: D,
    element: PhantomData<E>,
}

// SAFETY: it owns plain numbers, as a `Vec` would.
unsafe impl<E: Element, D: Axes> Send for Buffer<E, D> {}
// SAFETY: as for `Send`.
unsafe impl<E: Element, D: Axes> Sync for Buffer<E, D> {}

impl<E: Element, D: Axes> Buffer<E, D> {
    /// An array of zeros.
    ///
    /// # Errors
    /// If the memory cannot be had.
    #[track_caller]
    pub fn zeros(shape: impl IntoDimension<Dim = D>) -> Result<Self> {
        at_caller(Self::allocate(shape.into_dimension(), Storage::lazy))
    }

    /// An array of zeros that takes memory only for the small pages that are written, and may be larger
    /// than the machine's. It suits a [distributed flow](crate::Runtime::distributed_flow), in which
    /// each rank has all of an array's addresses but uses only its own parts.
    ///
    /// # Errors
    /// If the addresses cannot be had.
    #[track_caller]
    pub fn sparse(shape: impl IntoDimension<Dim = D>) -> Result<Self> {
        at_caller(Self::allocate(shape.into_dimension(), Storage::sparse))
    }

    fn allocate(shape: D, storage: fn(usize) -> Storage) -> Result<Self, Fault> {
        let storage = Arc::new(storage(bytes_of(E::TYPE, shape.slice())?));
        Ok(Self {
            start: storage.address()?,
            storage,
            shape,
            element: PhantomData,
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The elements, to read.
    pub fn view(&self) -> ArrayView<'_, E, D> {
        // SAFETY: the storage holds this many aligned, initialised elements, and we are borrowed.
        unsafe { ArrayView::from_shape_ptr(self.shape, self.start.cast().as_ptr()) }
    }

    /// The elements, to change.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, E, D> {
        // SAFETY: as in `view`, and the borrow is exclusive.
        unsafe { ArrayViewMut::from_shape_ptr(self.shape, self.start.cast().as_ptr()) }
    }
}

impl<E: Element, D: Axes> std::fmt::Debug for Buffer<E, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.view().fmt(f)
    }
}
