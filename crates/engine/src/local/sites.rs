//! What the lines that submit tasks have shown of them, and so which tasks run at once.
//!
//! Queueing a very short task costs more than its body. Now and then a busy call site has one of
//! its tasks timed. If that was short, the site's ready tasks run as they are submitted, for as long
//! as each stretch of them keeps up the pace. So a site that turns slow runs at most one stretch of
//! long tasks without parallelism, and a site that submits few tasks never runs any.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::origin::Origin;
use crate::sched::{Arena, PROBE_SITES, TaskRef};
use crate::task::Seq;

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

pub(crate) struct Sites {
    sites: [Site; PROBE_SITES],
    inline: bool,
    last_used: usize,
    replaced: usize,
    /// The latest task from a site that has submitted too few to be called busy.
    pub(super) last_unfamiliar: Option<TaskRef>,
}

#[derive(Clone, Copy, Default)]
struct Site {
    key: Key,
    /// Tasks until the next decision.
    countdown: u32,
    /// Doubles with each stretch that was too slow.
    probe_interval: u32,
    state: State,
}

/// The addresses of a line and of a name. One line of a library may submit many kinds of task.
#[derive(Clone, Copy, Default, PartialEq)]
struct Key {
    line: usize,
    name: usize,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    New,
    Busy,
    /// When, and with which task, the current stretch of running at once began.
    Inline {
        since: Instant,
        first: Seq,
    },
}

impl Sites {
    pub(crate) fn new(inline: bool) -> Self {
        Self {
            sites: Default::default(),
            inline,
            last_used: 0,
            replaced: 0,
            last_unfamiliar: None,
        }
    }

    #[inline(always)]
    pub(super) fn plan(&mut self, origin: &Origin, task: TaskRef, arena: &Arena) -> Plan {
        let key = Key {
            line: origin.location.identity(),
            name: origin.name.as_str().as_ptr().addr(),
        };
        if self.sites[self.last_used].key != key {
            self.last_used = self.find(key);
        }
        let site = &mut self.sites[self.last_used];
        site.countdown -= 1;
        match (site.countdown, site.state) {
            (0, _) => self.decide(task.seq, arena),
            (_, State::Inline { .. }) => Plan::Inline,
            (_, State::Busy) => Plan::Queue,
            (_, State::New) => {
                self.last_unfamiliar = Some(task);
                Plan::Queue
            }
        }
    }

    fn find(&mut self, key: Key) -> usize {
        (self.sites.iter().position(|site| site.key == key)).unwrap_or_else(|| {
            let index = self.replaced;
            self.replaced = (index + 1) % PROBE_SITES;
            self.sites[index] = Site {
                key,
                countdown: MIN_PROBE_INTERVAL,
                probe_interval: MIN_PROBE_INTERVAL,
                state: State::New,
            };
            index
        })
    }

    #[cold]
    fn decide(&mut self, task: Seq, arena: &Arena) -> Plan {
        let site = &mut self.sites[self.last_used];
        let probe = &arena.probes[self.last_used];
        if !self.inline {
            (site.state, site.countdown) = (State::Busy, u32::MAX);
            return Plan::Queue;
        }
        let now = Instant::now();
        let short = match site.state {
            State::Inline { since, first } => {
                let paced = (now - since).as_nanos() <= PACE_NANOS * u128::from(task - first);
                site.probe_interval = match paced {
                    true => MIN_PROBE_INTERVAL,
                    false => MAX_PROBE_INTERVAL.min(2 * site.probe_interval),
                };
                paced
            }
            State::Busy => probe.load(Relaxed) <= SHORT_PROBE_NANOS,
            State::New => false,
        };
        if short {
            site.state = State::Inline {
                since: now,
                first: task,
            };
            site.countdown = STRETCH;
            return Plan::Inline;
        }
        (site.state, site.countdown) = (State::Busy, site.probe_interval);
        probe.store(u32::MAX, Relaxed);
        Plan::Probe(self.last_used as u8)
    }
}
