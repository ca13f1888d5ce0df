//! Chooses the stream of each task that a device gets, and keeps it behind its predecessors.

use smallvec::SmallVec;

use super::queue::{DeviceQueue, Ticket};
use crate::device::{Device, Report, Stream};
use crate::failure::Failure;

type PerStream<T> = [T; Stream::FOR_TASKS];

/// A task's predecessors that are queued on the device which it goes to.
#[derive(Default)]
pub(super) struct Predecessors {
    /// The last of them on each stream, or 0.
    pub(super) last: PerStream<Ticket>,
    /// The first of them all.
    pub(super) oldest: Option<Ticket>,
    /// The reports of those whose results it uses.
    pub(super) guards: SmallVec<[Report; 1]>,
}

/// Whoever has this locked is the only one to queue tasks on the device.
#[derive(Default)]
pub(super) struct Streams {
    /// The last ticket so far.
    issued: Ticket,
    /// The tasks up to this one have ended, or were taken back when the device failed.
    taken_back: Ticket,
    last: PerStream<Ticket>,
    /// For each stream, the last task of each other that it is known to stay behind.
    follows: PerStream<PerStream<Ticket>>,
    /// The last task that was timed. It has the device to itself, or it would seem slow.
    timed: Option<(Stream, Ticket)>,
}

impl Streams {
    /// Only a task that `may_overlap` with others is worth the calls that join two streams.
    pub(super) fn choose(&self, after: &Predecessors, may_overlap: bool) -> Stream {
        let all = || 0..Stream::FOR_TASKS;
        let latest = |streams: &mut dyn Iterator<Item = usize>| {
            (streams.filter(|&s| after.last[s] > 0)).max_by_key(|&s| after.last[s])
        };
        Stream(match may_overlap {
            false => latest(&mut all()).unwrap_or(0),
            true => latest(&mut all().filter(|&s| after.last[s] == self.last[s]))
                .or_else(|| all().min_by_key(|&s| self.last[s]))
                .unwrap_or(0),
        })
    }

    /// Makes `stream` wait for the tasks that the next one on it has to follow.
    pub(super) fn order(
        &mut self,
        (device, queue): (&dyn Device, &DeviceQueue),
        stream: Stream,
        after: &Predecessors,
        is_timed: bool,
    ) -> Result<(), Failure> {
        let mut needed = if is_timed { self.last } else { after.last };
        if let Some((on, ticket)) = self.timed {
            needed[on.0] = needed[on.0].max(ticket);
        }
        for (other, &ticket) in needed.iter().enumerate() {
            if other != stream.0 && ticket > self.follows[stream.0][other] {
                if let Some(event) = queue.event_after(Stream(other), ticket) {
                    device.follow(stream, &*event)?;
                }
                self.follows[stream.0][other] = ticket;
            }
        }
        Ok(())
    }

    /// The ticket of a task that has been queued.
    pub(super) fn issue(&mut self, stream: Stream, is_timed: bool) -> Ticket {
        self.issued += 1;
        self.last[stream.0] = self.issued;
        if is_timed {
            self.timed = Some((stream, self.issued));
        }
        self.issued
    }

    /// Whether a predecessor may have been taken back since the task was sent to follow it.
    pub(super) fn is_outdated(&self, after: &Predecessors) -> bool {
        after.oldest.is_some_and(|oldest| oldest <= self.taken_back)
    }

    pub(super) fn take_back_all(&mut self) {
        self.taken_back = self.issued;
    }
}
