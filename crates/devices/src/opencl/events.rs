//! Points in a device's queues, to wait for and to measure between.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anabranch_base::Counter;
use anabranch_engine::device::{Event, Stream, Timer};
use opencl3::command_queue::{
    enqueue_barrier_with_wait_list, enqueue_marker_with_wait_list, finish, flush,
};
use opencl3::event::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END,
    CL_PROFILING_COMMAND_START, get_event_info, get_event_profiling_info, wait_for_events,
};
use opencl3::types::cl_int;

use super::context::{Context, Handle, Timed};
use crate::{Result, lock};

/// More work on a device that is the CPU needs the core that polling would take.
const MOST_POLLED_ITEMS: u64 = 4096;
/// Waking from a wait takes about as long.
const POLLED_FOR: Duration = Duration::from_micros(100);

pub(super) struct Marker {
    context: Arc<Context>,
    stream: Stream,
    /// Without one, it stands for the whole queue.
    event: Option<Handle>,
    is_near: bool,
}

/// It goes by the events of the kernels, since a driver may compile one after the marker before it.
pub(super) struct ClTimer {
    context: Arc<Context>,
    stream: Stream,
    timed: Vec<Timed>,
    has_failed: bool,
}

impl Marker {
    pub fn new(context: &Arc<Context>, stream: Stream) -> Self {
        let queue = context.queue(stream);
        // SAFETY: the list is empty.
        let event = unsafe { enqueue_marker_with_wait_list(queue.handle.get(), 0, ptr::null()) };
        // Another queue may wait only for a command that has been flushed.
        let event = (event.map(Handle::event).ok()).filter(|_| flush(queue.handle.get()).is_ok());
        Self {
            context: context.clone(),
            stream,
            event,
            is_near: (1..=MOST_POLLED_ITEMS).contains(&queue.items.swap(0, Relaxed)),
        }
    }

    /// Keeps `later` behind it. If the driver refuses, this thread waits instead.
    pub fn precede(&self, later: Stream) -> Result {
        let queue = self.context.queue(later).handle.get();
        // SAFETY: the list has one event.
        let ask =
            |event: &Handle| unsafe { enqueue_barrier_with_wait_list(queue, 1, &event.get()) };
        match self
            .event
            .as_ref()
            .map(|event| ask(event).map(Handle::event))
        {
            Some(Ok(_)) => Ok(()),
            _ => self.wait(),
        }
    }

    fn sleep(&self) -> Result<(), cl_int> {
        let finish = || finish(self.context.queue(self.stream).handle.get());
        let Some(event) = self.event.as_ref().map(Handle::get) else {
            return finish();
        };
        let status =
            || get_event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS).map(|s| s.to_int());
        let began = Instant::now();
        while self.is_near
            && status().is_ok_and(|s| s > CL_COMPLETE)
            && began.elapsed() < POLLED_FOR
        {
            std::thread::yield_now();
        }
        // If the wait fails, the whole queue is waited for, and the event says how it ended.
        wait_for_events(&[event]).or_else(|_| match finish().and_then(|()| status())? {
            CL_COMPLETE => Ok(()),
            status => Err(status),
        })
    }
}

impl Event for Marker {
    fn wait(&self) -> Result {
        Counter::DeviceWaits.add(1);
        (self.sleep()).map_err(|status| self.context.failed("finish its work", status))
    }
}

impl ClTimer {
    pub fn start(context: &Arc<Context>, stream: Stream) -> Self {
        *lock(&context.queue(stream).timed) = Some(Vec::new());
        Self {
            context: context.clone(),
            stream,
            timed: Vec::new(),
            has_failed: false,
        }
    }
}

impl Timer for ClTimer {
    fn stop(&mut self) {
        let timed = lock(&self.context.queue(self.stream).timed).take();
        self.has_failed = timed.is_none();
        self.timed = timed.unwrap_or_default();
    }

    fn read(&self) -> Option<Duration> {
        let at = |event: &Handle, moment| {
            let time = get_event_profiling_info(event.get(), moment);
            time.ok().map(|time| time.to_ulong())
        };
        let spent = |timed: &Timed| {
            let (began, last) = match timed {
                Timed::Kernel(event) => (at(event, CL_PROFILING_COMMAND_START)?, event),
                Timed::Between(first, last) => (at(first, CL_PROFILING_COMMAND_END)?, last),
            };
            at(last, CL_PROFILING_COMMAND_END)?.checked_sub(began)
        };
        let nanoseconds: Option<u64> = self.timed.iter().map(spent).sum();
        nanoseconds
            .filter(|_| !self.has_failed)
            .map(Duration::from_nanos)
    }
}
