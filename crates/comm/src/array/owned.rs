//! Arrays that this crate allocates.
//!
//! Ownership: an array starts uninitialised and is filled through its view. It leaves the crate only
//! once every byte is written, and is never written here again.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;

use super::{Datatype, Span, View};
use crate::{Error, ErrorKind, Result};

/// The result of a collective: elements in row-major order.
#[derive(Debug)]
pub struct Array {
    start: NonNull<u8>,
    layout: Layout,
    element: Datatype,
    shape: Vec<usize>,
}

// SAFETY: it owns plain numbers, as a `Vec` would.
unsafe impl Send for Array {}
// SAFETY: see the module's rules.
unsafe impl Sync for Array {}

impl Array {
    pub(crate) fn uninitialised(element: Datatype, shape: &[usize]) -> Result<Self> {
        let refused = || {
            let message = format!("cannot allocate an array of {element}{shape:?}");
            Error::new(ErrorKind::OutOfMemory, message)
        };
        let bytes = (shape.iter()).fold(element.size(), |n, &axis| n.saturating_mul(axis));
        let layout = Layout::from_size_align(bytes, element.alignment()).map_err(|_| refused())?;
        let start = match bytes {
            0 => std::ptr::without_provenance_mut(layout.align()),
            // SAFETY: the layout's size is not zero.
            _ => unsafe { alloc(layout) },
        };
        let start = NonNull::new(start).ok_or_else(refused)?;
        ask_for_huge_pages(start, bytes);
        Ok(Self {
            start,
            layout,
            element,
            shape: shape.to_vec(),
        })
    }

    pub(crate) fn scratch(bytes: usize) -> Result<Self> {
        Self::uninitialised(Datatype::BYTE, &[bytes])
    }

    /// The type of the elements.
    pub fn element(&self) -> Datatype {
        self.element
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: outside this crate the array is initialised and unchanging.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.layout.size()) }
    }

    /// The first element, for a new owner that keeps the array only to free it.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Gives up the memory, which is that of a `Vec` of the element type with no spare capacity.
    pub fn into_raw(mut self) -> NonNull<u8> {
        self.layout = Layout::new::<()>();
        self.start
    }

    pub(crate) fn span(&self) -> Span<'_> {
        Span::at(self.start.as_ptr(), self.layout.size())
    }

    pub(crate) fn view(&self) -> View<'_> {
        self.span().shaped(self.element, &self.shape)
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `uninitialised` allocated it with this layout.
            unsafe { dealloc(self.start.as_ptr(), self.layout) };
        }
    }
}

/// Faulting in small pages takes longer than receiving into them.
fn ask_for_huge_pages(start: NonNull<u8>, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if cfg!(target_os = "linux") && bytes >= 2 * HUGE_PAGE {
        let skipped = start.addr().get().wrapping_neg() % HUGE_PAGE;
        let (first, len) = (start.as_ptr().wrapping_add(skipped), bytes - skipped);
        #[cfg(target_os = "linux")]
        // SAFETY: the range is ours, and the advice changes no contents. It may be refused.
        unsafe {
            libc::madvise(first.cast(), len - len % HUGE_PAGE, libc::MADV_HUGEPAGE)
        };
    }
}
