//! The memory of an array, which may outlive any flow.
//!
//! Ownership: a `Storage` never reads or writes its bytes. It hands out an address, and the flow's
//! ordering decides who may use which part. Its own memory is zeroed, so a task that declares
//! `write` and looks anyway sees numbers, and is freed with the last reference, which a flow keeps
//! until the data's last task is done.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::pages::Mapping;
use crate::error::{ErrorKind, Fault};

const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes on the host.
pub struct Storage {
    bytes: usize,
    is_sparse: bool,
    /// Empty until first used, and `None` inside if the memory was refused.
    memory: OnceLock<Option<Memory>>,
}

struct Memory {
    start: NonNull<u8>,
    allocation: Option<(NonNull<u8>, Layout)>,
    _mapping: Option<Mapping>,
}

// SAFETY: this is an address and the duty to free it; see the module's rules for its use.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Storage {
    /// Zeroed bytes, aligned to 64, that are allocated when their address is first asked for.
    pub fn lazy(bytes: usize) -> Self {
        Self {
            bytes,
            is_sparse: false,
            memory: OnceLock::new(),
        }
    }

    /// As [`Storage::lazy`], for when only some parts will be used. It may exceed the machine's memory.
    pub fn sparse(bytes: usize) -> Self {
        Self {
            is_sparse: true,
            ..Self::lazy(bytes)
        }
    }

    pub(super) fn is_allocated(&self) -> bool {
        self.memory.get().is_some()
    }

    pub(super) fn is_own_and_dense(&self) -> bool {
        let memory = self.memory.get().and_then(Option::as_ref);
        memory.is_some_and(|memory| memory.allocation.is_some())
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Somebody else's memory.
    ///
    /// # Safety
    /// Each region that is made in these bytes meets the conditions of
    /// [`Region::foreign`](super::Region::foreign).
    pub unsafe fn foreign(start: NonNull<u8>, bytes: usize) -> Self {
        Self {
            memory: OnceLock::from(Some(Memory::at(start, None))),
            ..Self::lazy(bytes)
        }
    }

    /// The first byte. The fault continues a sentence about who asked.
    #[inline]
    pub fn address(&self) -> Result<NonNull<u8>, Fault> {
        let allocate = || match self.is_sparse {
            true => Mapping::new(self.bytes).map(|pages| Memory::at(pages.start(), Some(pages))),
            false => Memory::zeroed(self.bytes),
        };
        match self.memory.get_or_init(allocate) {
            Some(memory) => Ok(memory.start),
            None => {
                let message = format!("cannot allocate {} bytes", self.bytes);
                Err(Fault::new(ErrorKind::OutOfMemory, message))
            }
        }
    }
}

impl Memory {
    fn at(start: NonNull<u8>, _mapping: Option<Mapping>) -> Self {
        Self {
            start,
            allocation: None,
            _mapping,
        }
    }

    fn zeroed(bytes: usize) -> Option<Self> {
        let huge = bytes >= 2 * HUGE_PAGE;
        let alignment = if huge { HUGE_PAGE } else { ALIGNMENT };
        // Aligned by hand: asked for a large alignment, allocators zero every page at once, where
        // otherwise each is zeroed by the thread that first writes it.
        let layout = Layout::from_size_align(bytes.checked_add(alignment)?, 1).ok()?;
        // SAFETY: the layout's size is not zero.
        let base = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        // SAFETY: the offset is less than `alignment`, which the allocation has to spare.
        let start = unsafe { base.add(base.addr().get().wrapping_neg() % alignment) };
        #[cfg(target_os = "linux")]
        if huge {
            // SAFETY: the range is ours, and the advice changes no contents. It may be refused.
            unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        let mut memory = Self::at(start, None);
        memory.allocation = Some((base, layout));
        Some(memory)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some((base, layout)) = self.allocation {
            // SAFETY: `zeroed` allocated `base` with this layout.
            unsafe { dealloc(base.as_ptr(), layout) };
        }
    }
}
