//! The stacks of threads that run tasks.
#![allow(unsafe_code)]

use std::ops::Range;

/// The runtime's threads get as much as a main thread has, since a task may run on either.
pub(crate) const BYTES: usize = 8 << 20;
/// Enough for a flow and the frames of an ordinary task, even without optimisation.
const RESERVE: usize = 256 << 10;

/// Whether this thread is too close to the end of its stack to recurse any further.
pub(crate) fn is_nearly_full() -> bool {
    thread_local!(static RESERVED: Range<usize> = reserved());
    let marker = 0_u8;
    RESERVED.with(|reserved| reserved.contains(&(&raw const marker).addr()))
}

/// The last addresses that this thread's stack grows into, or none if the system does not say.
fn reserved() -> Range<usize> {
    let (mut lowest, mut bytes) = (std::ptr::null_mut::<libc::c_void>(), 0);
    #[cfg(target_os = "linux")]
    // SAFETY: the attributes are read and destroyed only after the first call has filled them in.
    unsafe {
        let mut attributes = std::mem::MaybeUninit::uninit();
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    lowest.addr()..lowest.addr() + RESERVE.min(bytes / 4)
}
