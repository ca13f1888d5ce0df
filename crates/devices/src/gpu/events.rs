//! Points in a GPU's streams, to wait for and to measure between.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::device::{Event, Stream, Timer};

use super::context::{Fence, Object};
use super::device::Started;
use crate::Result;

pub(super) struct GpuEvent {
    started: Arc<Started>,
    stream: Stream,
    /// Without one, it stands for the whole stream.
    fence: Option<Fence>,
}

pub(super) struct GpuTimer {
    started: Arc<Started>,
    stream: Stream,
    events: Option<[Object; 2]>,
    has_stopped: bool,
}

impl GpuEvent {
    pub fn new(started: &Arc<Started>, stream: Stream) -> Self {
        let fence = started.context.enter().and_then(|gpu| {
            let mut fence = started.fences.take(|| gpu.fence())?;
            gpu.mark(&mut fence, started.stream(stream));
            Ok(fence)
        });
        Self {
            started: started.clone(),
            stream,
            fence: fence.ok(),
        }
    }

    /// Keeps `later` behind it.
    pub fn precede(&self, later: Stream) -> Result {
        let (started, fence) = (&self.started, self.fence.as_ref());
        started.attempt("order its streams", |gpu| {
            gpu.follow(started.stream(later), fence, started.stream(self.stream))
        })
    }
}

impl Event for GpuEvent {
    fn wait(&self) -> Result {
        let (started, fence) = (&self.started, self.fence.as_ref());
        let wait = || {
            started.attempt("finish its work", |gpu| {
                gpu.wait(fence, started.stream(self.stream))
            })
        };
        // Unless the GPU has stopped, the work goes on and needs its memory.
        wait().or_else(|_| wait())
    }
}

impl Drop for GpuEvent {
    fn drop(&mut self) {
        // A stream that follows it has noted the point, and does not see it move.
        (self.fence.take().into_iter()).for_each(|fence| self.started.fences.put(fence));
    }
}

impl GpuTimer {
    pub fn start(started: &Arc<Started>, stream: Stream) -> Option<Self> {
        let gpu = started.context.enter().ok()?;
        let events = (started.timers).take(|| Ok::<_, i32>([gpu.event(0)?, gpu.event(0)?]));
        let events = events
            .ok()
            .filter(|[began, _]| gpu.record(began, started.stream(stream)))?;
        Some(Self {
            started: started.clone(),
            stream,
            events: Some(events),
            has_stopped: false,
        })
    }
}

impl Timer for GpuTimer {
    fn stop(&mut self) {
        if let (Ok(gpu), Some([_, ended])) = (self.started.context.enter(), &self.events) {
            self.has_stopped = gpu.record(ended, self.started.stream(self.stream));
        }
    }

    fn read(&self) -> Option<Duration> {
        let [began, ended] = self.events.as_ref().filter(|_| self.has_stopped)?;
        let api = self.started.context.api;
        let _entered = self.started.context.enter().ok()?;
        // SAFETY: it writes one number.
        let time = api.ask(|time| unsafe { (api.calls.elapsed)(time, began.raw, ended.raw) });
        Duration::try_from_secs_f64(f64::from(time.ok()?) / 1e3).ok()
    }
}

impl Drop for GpuTimer {
    fn drop(&mut self) {
        (self.events.take().into_iter()).for_each(|events| self.started.timers.put(events));
    }
}
