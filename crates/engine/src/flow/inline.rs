//! Decides which tasks run as they are submitted.
//!
//! Moving a task to another core costs more than a very short body does. Now and then a call site
//! has one of its tasks timed. If that was short, the site's ready tasks run at once, for as long as
//! each stretch of them keeps up the pace. So a site that turns slow runs at most one stretch
//! of long tasks without parallelism, and a site that submits few tasks never runs any.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::sched::{Arena, PROBE_SITES};
use crate::task::{Origin, Seq};

/// Generous, since a probe may run on a core that has none of the task's data.
const SHORT_PROBE_NANOS: u32 = 1000;
/// The longest mean time from one submission to the next at which running at once still pays.
const PACE_NANOS: u128 = 200;
const STRETCH: u32 = 16;
const MIN_PROBE_INTERVAL: u32 = 256;
const MAX_PROBE_INTERVAL: u32 = 16_384;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    Queue,
    Probe(u8),
    Inline,
}

impl Plan {
    pub(super) fn probe(self) -> Option<u8> {
        match self {
            Self::Probe(site) => Some(site),
            Self::Queue | Self::Inline => None,
        }
    }
}

pub(super) struct Sites(Option<[Site; PROBE_SITES]>);

#[derive(Clone, Copy, Default)]
struct Site {
    key: (usize, usize),
    /// Tasks until the next decision.
    countdown: u32,
    /// Doubles with each stretch that was too slow from the start.
    probe_interval: u32,
    probed: bool,
    /// When, and with which task, the current stretch of running at once began.
    stretch: Option<(Instant, Seq)>,
}

impl Sites {
    pub(super) fn new(enabled: bool) -> Self {
        Self(enabled.then(Default::default))
    }

    pub(super) fn any_inline(&self) -> bool {
        self.0.iter().flatten().any(|site| site.stretch.is_some())
    }

    #[inline]
    pub(super) fn plan(&mut self, origin: &Origin, task: Seq, arena: &Arena) -> Plan {
        let Some(sites) = &mut self.0 else {
            return Plan::Queue;
        };
        // One line of a library may submit many kinds of task, which their names tell apart.
        let line = std::ptr::from_ref(origin.location).addr();
        let key = (line, origin.name.as_str().as_ptr().addr());
        let index = (key.0 / size_of_val(origin.location)).wrapping_add(key.1) % PROBE_SITES;
        let site = &mut sites[index];
        if site.key != key {
            *site = Site {
                key,
                countdown: MIN_PROBE_INTERVAL,
                probe_interval: MIN_PROBE_INTERVAL,
                ..Site::default()
            };
        }
        site.countdown -= 1;
        match (site.countdown, site.stretch) {
            (0, _) => site.decide(index, task, arena),
            (_, Some(_)) => Plan::Inline,
            (_, None) => Plan::Queue,
        }
    }
}

impl Site {
    #[cold]
    fn decide(&mut self, index: usize, task: Seq, arena: &Arena) -> Plan {
        let now = Instant::now();
        let short = match self.stretch {
            Some((since, first)) => {
                let paced = (now - since).as_nanos() <= PACE_NANOS * u128::from(task - first);
                self.probe_interval = match paced {
                    true => MIN_PROBE_INTERVAL,
                    false => MAX_PROBE_INTERVAL.min(2 * self.probe_interval),
                };
                paced
            }
            None => arena.probes[index].swap(u32::MAX, Relaxed) <= SHORT_PROBE_NANOS && self.probed,
        };
        self.stretch = short.then_some((now, task));
        self.probed = !short;
        self.countdown = if short { STRETCH } else { self.probe_interval };
        if short {
            Plan::Inline
        } else {
            Plan::Probe(index as u8)
        }
    }
}
