//! The host's memory for arrays, and the pool that reuses it.
//!
//! Fresh pages cost more than most statements that fill them, so large blocks are kept when they are
//! freed. Beyond a fixed allowance the pool never raises the peak, and never outweighs the blocks in use.
#![allow(unsafe_code)]

use std::alloc;
use std::ptr::NonNull;
use std::sync::Mutex;

use memmap2::MmapMut;

use crate::{Error, Result, lock};

/// Smaller blocks come from the global allocator, which reuses them well.
const LEAST_MAPPED: usize = 128 << 10;
const ALLOWANCE: usize = 16 << 20;
const MOST_KEPT_BLOCKS: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;
/// Blocks start this far apart within a page. Otherwise a load from one would seem to the core to
/// depend on the store to another that it has just made.
const STAGGER: usize = 13 * CACHE_LINE;

/// Memory that another library has allocated.
pub trait Foreign: Send + Sync {
    /// Whether anything but its buffer can reach it.
    fn is_visible(&self) -> bool;
}

/// A block of bytes. Unless it is visible to another library, it is aligned for any element.
pub struct Memory {
    start: NonNull<u8>,
    owner: Owner,
}

enum Owner {
    Heap(NonNull<u8>, alloc::Layout),
    Pool(Option<MmapMut>),
    Foreign(Box<dyn Foreign>),
}

// SAFETY: it owns its bytes, and only hands out their address.
unsafe impl Send for Memory {}

struct Pool {
    /// The most recently freed is last.
    kept: Vec<MmapMut>,
    kept_bytes: usize,
    used_bytes: usize,
    most_used_bytes: usize,
    blocks_made: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    kept: Vec::new(),
    kept_bytes: 0,
    used_bytes: 0,
    most_used_bytes: 0,
    blocks_made: 0,
});

impl Memory {
    /// A block, and whether it is known to hold zeros.
    #[inline]
    pub(crate) fn new(bytes: usize) -> Result<(Self, bool)> {
        if bytes >= LEAST_MAPPED {
            return lock(&POOL).take(bytes).ok_or(Error::OutOfMemory { bytes });
        }
        // Asking the allocator for a wide alignment would be several times slower.
        let layout = alloc::Layout::from_size_align(bytes + CACHE_LINE, 16).expect("it is small");
        // SAFETY: the size is not 0.
        let block = NonNull::new(unsafe { alloc::alloc(layout) });
        let block = block.ok_or(Error::OutOfMemory { bytes })?;
        // SAFETY: the block has a line to spare.
        let start = unsafe { block.add(block.addr().get().wrapping_neg() % CACHE_LINE) };
        let owner = Owner::Heap(block, layout);
        Ok((Self { start, owner }, false))
    }

    /// # Safety
    ///
    /// `owner` keeps the bytes at `start` valid.
    pub unsafe fn foreign(start: NonNull<u8>, owner: Box<dyn Foreign>) -> Self {
        let owner = Owner::Foreign(owner);
        Self { start, owner }
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(crate) fn is_visible(&self) -> bool {
        // Memory that only its own type fits must not be passed on to another, so it stays where it is too.
        let is_aligned = self.start.cast::<u64>().is_aligned();
        matches!(&self.owner, Owner::Foreign(owner) if !is_aligned || owner.is_visible())
    }
}

impl Drop for Memory {
    #[inline]
    fn drop(&mut self) {
        match &mut self.owner {
            // SAFETY: it was allocated so.
            Owner::Heap(block, layout) => unsafe { alloc::dealloc(block.as_ptr(), *layout) },
            Owner::Pool(block) => lock(&POOL).keep(block.take().expect("it is dropped once")),
            Owner::Foreign(_) => {}
        }
    }
}

impl Pool {
    fn take(&mut self, bytes: usize) -> Option<(Memory, bool)> {
        // A large block starts at a huge page, and its ends take no memory until they are touched.
        let alignment = if bytes < 2 * HUGE_PAGE {
            PAGE
        } else {
            HUGE_PAGE
        };
        let needed = bytes.checked_add(alignment)?;
        let slack = if alignment == PAGE { bytes / 4 } else { 0 };
        let fits = |block: &MmapMut| (needed..=needed + slack).contains(&block.len());
        let found = self.kept.iter().rposition(fits);
        let mut block = match found {
            Some(position) => self.remove(position),
            None => {
                let room = (self.most_used_bytes - self.used_bytes).saturating_sub(needed);
                self.shrink_to(room + ALLOWANCE);
                map(needed, bytes).or_else(|| {
                    self.shrink_to(0);
                    map(needed, bytes)
                })?
            }
        };
        self.used_bytes += block.len();
        self.most_used_bytes = self.most_used_bytes.max(self.used_bytes);
        self.blocks_made += 1;
        let aligned = block.as_ptr().addr().wrapping_neg() % alignment;
        let skipped = aligned + self.blocks_made * STAGGER % PAGE;
        let start = NonNull::from(&mut block[skipped..][..bytes]).cast();
        let owner = Owner::Pool(Some(block));
        Some((Memory { start, owner }, found.is_none()))
    }

    fn keep(&mut self, block: MmapMut) {
        self.used_bytes -= block.len();
        self.kept_bytes += block.len();
        self.kept.push(block);
        self.shrink_to(self.used_bytes.max(ALLOWANCE));
    }

    fn remove(&mut self, position: usize) -> MmapMut {
        self.kept_bytes -= self.kept[position].len();
        self.kept.remove(position)
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.kept_bytes > bytes || self.kept.len() > MOST_KEPT_BLOCKS {
            self.remove(0);
        }
    }
}

/// `length` bytes, of which `used` will be, from the first huge page on.
fn map(length: usize, used: usize) -> Option<MmapMut> {
    let block = MmapMut::map_anon(length).ok()?;
    #[cfg(target_os = "linux")]
    if used >= 2 * HUGE_PAGE {
        let first = block.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // Without huge pages it is only slower.
        let _ = block.advise_range(memmap2::Advice::HugePage, first, used - used % HUGE_PAGE);
    }
    Some(block)
}

/// Refuses a size that the system would, so that the error comes at the call and not when it runs.
#[inline]
pub(crate) fn require(bytes: usize) -> Result {
    const SURELY_THERE: usize = 1 << 28;
    match bytes < SURELY_THERE || MmapMut::map_anon(bytes).is_ok() {
        true => Ok(()),
        false => Err(Error::OutOfMemory { bytes }),
    }
}

/// Gives back what the pool keeps, since another library is about to allocate.
pub(crate) fn release() {
    lock(&POOL).shrink_to(ALLOWANCE);
}
