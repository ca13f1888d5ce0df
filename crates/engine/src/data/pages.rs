//! Memory by the page, for arrays of which a rank uses only some parts.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::sync::lock;

pub(super) fn size() -> usize {
    // SAFETY: it only answers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeroed address space, which takes memory only where it is written, however large it is.
pub(super) struct Mapping(NonNull<u8>, usize);

impl Mapping {
    pub(super) fn new(bytes: usize) -> Option<Self> {
        let (bytes, access) = (bytes.max(1), libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the system chooses addresses that nothing uses.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED)?;
        // A huge page would take in the neighbours of what is written.
        #[cfg(target_os = "linux")]
        // SAFETY: the range is ours, and the advice changes no contents.
        unsafe {
            libc::madvise(start.as_ptr(), bytes, libc::MADV_NOHUGEPAGE)
        };
        Some(Self(start.cast(), bytes))
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this range.
        unsafe { libc::munmap(self.0.as_ptr().cast(), self.1) };
    }
}

/// Frees the pages that lie wholly within these bytes, which then hold anything.
///
/// # Safety
/// The caller may write the bytes, and any value is valid for them.
pub(super) unsafe fn release(start: *mut u8, bytes: usize) {
    let skipped = start.addr().wrapping_neg() % size();
    let whole = bytes.saturating_sub(skipped) / size() * size();
    let first = start.wrapping_add(skipped);
    let (locked, end) = (lock(&LOCKED), first.addr() + whole);
    if !(locked.iter()).any(|range| range.start < end && first.addr() < range.end) {
        // SAFETY: this is a write within the caller's bytes. It may be refused.
        unsafe { libc::madvise(first.cast(), whole, libc::MADV_DONTNEED) };
    }
}

/// Whether another process may see a write to `byte`, as in a mapped file. Only Linux can deny it.
///
/// # Safety
/// The caller may write the byte.
pub(crate) unsafe fn may_be_shared(byte: *mut u8) -> bool {
    const IS_SHARED: u64 = 1 << 61;
    // A page is listed only once it is written. This exchange cannot undo another process's write.
    // SAFETY: the caller may write it, and it keeps its value.
    let atomic = unsafe { AtomicU8::from_ptr(byte) };
    let _ = atomic.fetch_update(Relaxed, Relaxed, Some);
    let (mut entry, page) = ([0; 8], (byte.addr() / size()) as u64);
    let map = File::open("/proc/self/pagemap");
    let read = map.and_then(|map| map.read_exact_at(&mut entry, 8 * page));
    read.is_err() || u64::from_ne_bytes(entry) & IS_SHARED != 0
}

/// The addresses of pages that a device's driver has locked. It would not see them replaced.
static LOCKED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// Keeps [`release`] away from some bytes.
pub(crate) struct Locked(Range<usize>);

impl Locked {
    /// Locked pages cannot be swapped out, so they may take only a quarter of the memory that is left.
    pub(crate) fn new(start: *mut u8, bytes: usize) -> Option<Self> {
        let (most, mut all) = (
            anabranch_base::memory::available_memory()? / 4,
            lock(&LOCKED),
        );
        let range = start.addr()..start.addr() + bytes;
        let total = bytes + all.iter().map(Range::len).sum::<usize>();
        (total as u64 <= most).then(|| all.push(range.clone()))?;
        Some(Self(range))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let mut all = lock(&LOCKED);
        let position = all.iter().position(|range| *range == self.0);
        position.map(|position| all.swap_remove(position));
    }
}
