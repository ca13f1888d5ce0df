//! Keeps a device's streams behind the copies into its memory that were queued before.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use anabranch_engine::device::{Device, Event, Stream};

use crate::Result;

/// Counts copies, so that a stream pays for an event only when there has been a new one. A stream may
/// so wait for a copy that does not concern it, but only for the last few megabytes of one.
#[derive(Default)]
pub struct CopyOrder {
    queued: AtomicU64,
    /// For the stream of the copies themselves, it counts those that the host has waited for.
    followed: [AtomicU64; Stream::COUNT],
}

impl CopyOrder {
    /// For a copy that has been queued, in whole or in part.
    pub(crate) fn add(&self) {
        self.queued.fetch_add(1, AcqRel);
    }

    /// Keeps what is queued on `stream` from now on behind the copies so far.
    #[inline]
    pub(crate) fn follow(&self, device: &dyn Device, stream: Stream) -> Result {
        let (queued, followed) = (self.queued.load(Acquire), &self.followed[stream.0]);
        if followed.load(Acquire) < queued {
            device.follow(stream, &*device.record(Stream::COPIES))?;
            followed.fetch_max(queued, AcqRel);
        }
        Ok(())
    }

    /// Sleeps until the copies so far are done.
    pub(crate) fn wait(&self, device: &dyn Device) -> Result {
        let (queued, waited) = (self.queued.load(Acquire), &self.followed[Stream::COPIES.0]);
        if waited.load(Acquire) < queued {
            device.record(Stream::COPIES).wait()?;
            waited.fetch_max(queued, AcqRel);
        }
        Ok(())
    }
}

/// The event of a device that has not started, and so has nothing queued.
pub(crate) struct Passed;

impl Event for Passed {
    fn wait(&self) -> Result {
        Ok(())
    }
}
