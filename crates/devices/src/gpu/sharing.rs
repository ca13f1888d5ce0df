//! Other libraries' memory and streams on a GPU. They use the primary context, as we do.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Arc;

use anabranch_base::Counter;
use anabranch_engine::DeviceKind;
use anabranch_engine::device::{Allocation, Device, Stream};

use super::api::{EVENT_DISABLE_TIMING, INVALID_VALUE, NOT_FOUND, Status, Word, calls};
use super::device::{Gpu, address};
use crate::driver::{Driver, Sharing, title};
use crate::shared::Library;
use crate::{Failure, Result};

const POINTER_DEVICE_ORDINAL: c_int = 9;
const LEGACY_STREAM: Word = 1;

// Unlike `hipPointerGetAttributes`, these take no structure that differs among versions of ROCm.
calls! { SharingCalls:
    attribute = "cuPointerGetAttribute" | "hipPointerGetAttribute" (*mut c_void, c_int, Word);
    range = "cuMemGetAddressRange_v2" | "hipMemGetAddressRange" (*mut Word, *mut usize, Word);
    wait_for_device = "cuCtxSynchronize" | "hipDeviceSynchronize" ();
}

/// Memory that another library has allocated.
pub(super) struct ForeignMemory {
    pub address: Word,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Gpu {
    fn sharing_calls(&self) -> Result<&SharingCalls> {
        self.api.sharing.as_ref().map_err(|why| {
            let gpu = title(self.info());
            Failure::unavailable(format!("{gpu} cannot share memory: {why}"))
        })
    }
}

impl Sharing for Gpu {
    fn ordinal(&self) -> i32 {
        self.ordinal
    }

    fn has(&self, address: usize) -> Result<bool> {
        let ask = self.sharing_calls()?.attribute;
        // SAFETY: it writes one number, and does not use the memory.
        let call = |to: *mut c_int| unsafe { ask(to.cast(), POINTER_DEVICE_ORDINAL, address) };
        match self.api.ask(call) {
            Ok(ordinal) => Ok(ordinal == self.ordinal),
            Err(INVALID_VALUE) => Ok(false),
            Err(status) => Err(Failure::of_driver(format!(
                "{} could not look up an address: {}",
                title(self.info()),
                self.api.explain(status)
            ))),
        }
    }

    fn has_all(&self, mut bytes: Range<usize>) -> Result<bool> {
        let (started, range) = (self.started()?, self.sharing_calls()?.range);
        // An allocator that grows its segments, as PyTorch's can, maps them in pieces.
        while !bytes.is_empty() && self.has(bytes.start)? {
            let end = started.attempt("look up an address", |gpu| {
                let (mut start, mut size) = (0, 0);
                // SAFETY: it writes two numbers.
                match (gpu.api).check(unsafe { range(&mut start, &mut size, bytes.start) }) {
                    Err(INVALID_VALUE | NOT_FOUND) => Ok(0),
                    found => found.map(|()| start + size),
                }
            })?;
            if end <= bytes.start {
                break;
            }
            bytes.start = end;
        }
        Ok(bytes.is_empty())
    }

    unsafe fn wrap(&self, address: usize, _owner: Box<dyn Any + Send + Sync>) -> Arc<Allocation> {
        Arc::new(ForeignMemory { address, _owner })
    }

    fn address(&self, allocation: &Allocation) -> usize {
        address(allocation)
    }

    fn stream(&self) -> Result<usize> {
        Ok(self.started()?.stream(Stream::COPIES).raw)
    }

    fn follow_own_stream(&self) {
        self.copy_order().add();
    }

    unsafe fn follow_stream(&self, stream: usize) -> Result {
        // Before ROCm 6.1, only the null handle names that stream.
        let is_null = stream == LEGACY_STREAM && self.info().kind == DeviceKind::Hip;
        let (started, stream) = (self.started()?, if is_null { 0 } else { stream });
        started.attempt("follow another library's stream", |gpu| {
            let (calls, event) = (&gpu.api.calls, gpu.event(EVENT_DISABLE_TIMING)?);
            let ours = started.stream(Stream::COPIES).raw;
            // SAFETY: the caller vouches for the stream. The event may go before it is reached.
            unsafe {
                gpu.api.check((calls.record)(event.raw, stream))?;
                gpu.api.check((calls.follow_event)(ours, event.raw, 0))
            }
        })?;
        self.follow_own_stream();
        Ok(())
    }

    fn wait_for_all(&self) -> Result {
        let wait = self.sharing_calls()?.wait_for_device;
        Counter::DeviceWaits.add(1);
        // SAFETY: it takes nothing.
        (self.started()?).attempt("finish its work", |gpu| gpu.api.check(unsafe { wait() }))
    }
}
