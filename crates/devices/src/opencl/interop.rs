//! Lends a device's queues and buffers to other libraries.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use anabranch_engine::device::Stream;
use opencl3::command_queue::enqueue_marker_with_wait_list;

use super::blas::ClBlast;
use super::context::{Handle, Timed};
use super::device::{OpenCl, buffer};
use crate::argument::Pointer;
use crate::blas::Blas;
use crate::driver::{Interop, Native};
use crate::{Failure, Result, lock};

/// What a library's commands count as: too many to poll for.
const UNKNOWN_ITEMS: u64 = 1 << 32;

impl Interop for OpenCl {
    fn native(&self, pointer: Pointer<'_>) -> Native {
        Native {
            handle: buffer(pointer.allocation).handle.get().expose_provenance(),
            offset: pointer.offset,
        }
    }

    fn lend(&self, stream: Stream, _: bool, work: &mut dyn FnMut(usize)) -> Result {
        let queue = self.context()?.queue(stream);
        // SAFETY: the list is empty.
        let mark = || unsafe { enqueue_marker_with_wait_list(queue.handle.get(), 0, ptr::null()) };
        let mark = || mark().ok().map(Handle::event);
        // Any kernels of ours are between the markers, and must not count twice.
        let timed = lock(&queue.timed).take();
        let before = timed.as_ref().and_then(|_| mark());
        work(queue.handle.get().expose_provenance());
        // Without both markers the timer has nothing to tell.
        if let (Some(mut timed), Some(before)) = (timed, before)
            && let Some(after) = mark()
        {
            timed.push(Timed::Between(before, after));
            *lock(&queue.timed) = Some(timed);
        }
        queue.items.fetch_add(UNKNOWN_ITEMS, Relaxed);
        queue.is_dirty.store(true, Relaxed);
        Ok(())
    }

    fn blas(&self) -> Result<&dyn Blas> {
        let context = self.context()?;
        let loaded = self.blas.get_or_init(|| ClBlast::load(context));
        Ok(loaded.as_ref().map_err(Failure::unavailable)?)
    }

    fn lacks_blas(&self) -> bool {
        matches!(self.blas.get(), Some(Err(_)))
    }
}
