//! Memory by the page, for arrays of which a rank uses only some parts.
#![allow(unsafe_code)]

use std::ptr::NonNull;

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
    // SAFETY: this is a write within the caller's bytes. It may be refused.
    unsafe { libc::madvise(first.cast(), whole, libc::MADV_DONTNEED) };
}
