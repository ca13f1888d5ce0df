//! Collects a trace. The submitter logs what it knows, each thread logs its own times, and the two
//! are put together when the flow ends.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::events::{Event, Events, Tree};
use super::file::{check_writable, unwritable};
use super::nested::{self, NestedFlow};
use super::notes::{Note, Notes};
use super::{Trace, TracedMessage, TracedRank, TracedTask, TracedTransfer};
use crate::config::Settings;
use crate::device::DeviceInfo;
use crate::error::Error;
use crate::origin::Origin;
use crate::sync::Mutex;
use crate::task::Seq;

pub(crate) struct Recorder {
    epoch: Instant,
    file: Option<PathBuf>,
    state: Mutex<State>,
}

struct State {
    trace: Trace,
    last_id: u64,
    /// The submitter of each outermost flow has a lane: 0, or one after the workers'.
    free_lanes: BTreeSet<usize>,
    next_lane: usize,
}

/// What a flow's submitter knows.
pub(crate) struct FlowLog {
    /// In order of submission, and with none missing.
    pub(crate) tasks: Vec<TracedTask>,
    epoch: Instant,
    opened: Duration,
    /// When the submitter of a nested flow was waiting, and so not running the enclosing task.
    waits: Vec<Range<Duration>>,
    is_nested: bool,
}

impl FlowLog {
    pub(crate) fn record(&mut self, origin: Origin) -> &mut TracedTask {
        let submitted = self.epoch.elapsed();
        let index = self.tasks.len();
        self.tasks.push(TracedTask {
            id: index as u64 + 1,
            slice_of: None,
            origin,
            after: Vec::new(),
            priority: 0,
            color: None,
            tag: None,
            variant: None,
            decision: None,
            device: None,
            internal: false,
            is_placeholder: false,
            lane: 0,
            submitted,
            start: submitted,
            end: submitted,
            outcome: None,
        });
        &mut self.tasks[index]
    }

    pub(crate) fn waited_since(&mut self, start: Instant) {
        if self.is_nested {
            self.waits.push(start - self.epoch..self.epoch.elapsed());
        }
    }
}

impl Recorder {
    /// Fails now, not after the run, if the file cannot be written.
    pub(crate) fn new(settings: &Settings) -> Result<Self, Error> {
        let refused = |path, error| unwritable("the trace (ANABRANCH_TRACE) to", path, error);
        let mut file = None;
        if let Some(path) = &settings.trace_file {
            check_writable(path).map_err(|error| refused(path, error))?;
            // The program may change its working directory.
            file = Some(std::path::absolute(path).map_err(|error| refused(path, error))?);
        }
        let rank = settings.rank.zip(SystemTime::UNIX_EPOCH.elapsed().ok());
        let state = Mutex::new(State {
            trace: Trace {
                threads: settings.threads,
                scheduler: settings.scheduler,
                devices: Vec::new(),
                flows: Vec::new(),
                transfers: Vec::new(),
                messages: Vec::new(),
                notes: Notes::default(),
                rank: rank.map(|(rank, epoch)| TracedRank { rank, epoch }),
            },
            last_id: 0,
            free_lanes: [0].into(),
            next_lane: settings.threads,
        });
        let epoch = Instant::now();
        Ok(Self { epoch, file, state })
    }

    /// A flow that shares its workers with a `parent` shares its lanes too.
    pub(crate) fn open_flow(&self, parent: Option<&Events>) -> (FlowLog, Events) {
        let mut state = self.state.lock();
        let new_tree = || {
            let lane = state.free_lanes.pop_first().unwrap_or(state.next_lane);
            state.next_lane = state.next_lane.max(lane + 1);
            let flows = Mutex::default();
            Arc::new(Tree { lane, flows })
        };
        let tree = parent.map_or_else(new_tree, |parent| parent.tree.clone());
        let log = FlowLog {
            tasks: Vec::new(),
            epoch: self.epoch,
            opened: self.epoch.elapsed(),
            waits: Vec::new(),
            is_nested: parent.is_some(),
        };
        (log, Events::new(state.trace.threads, tree))
    }

    pub(crate) fn set_devices<'a>(&self, devices: impl Iterator<Item = &'a DeviceInfo>) {
        self.state.lock().trace.devices = devices.cloned().collect();
    }

    /// `cause_of` says why a task has no result. A nested flow has the `parent` that it was opened
    /// with, and its submitter's index. It enters the trace together with the outermost flow.
    pub(crate) fn close_flow(
        &self,
        log: FlowLog,
        events: &Events,
        parent: Option<(&Events, usize)>,
        cause_of: impl Fn(Seq) -> Option<Seq>,
    ) {
        let state = &mut *self.state.lock();
        let (mut tasks, mut waits) = (log.tasks, log.waits);
        for task in &mut tasks {
            task.outcome = match cause_of(task.id) {
                Some(cause) if cause == task.id => Some("failed"),
                cause => cause.map(|_| "skipped"),
            };
            task.id += state.last_id;
            task.after.iter_mut().for_each(|id| *id += state.last_id);
            task.after.sort_unstable();
            task.after.dedup();
        }
        self.add_events(state, &mut tasks, events);
        self.add_spans(state, &mut tasks, events);
        state.last_id += tasks.len() as u64;
        tasks.retain(|task| !task.is_placeholder);

        let mut children = std::mem::take(&mut *events.children.lock());
        nested::slice(&mut tasks, &mut children, &mut state.last_id);
        let mut ended = events.tree.flows.lock();
        ended.extend(children.into_iter().map(|child| child.tasks.into()));
        if let Some((parent, worker)) = parent {
            // The last tasks may have ended without a wait.
            if (tasks.iter()).any(|task| waits.last().is_none_or(|last| last.end < task.end)) {
                let now = self.epoch.elapsed();
                waits.push(now..now);
            }
            parent.children.lock().push(NestedFlow {
                lane: events.tree.lane_of(worker),
                opened: log.opened,
                waits,
                tasks,
            });
        } else {
            state.trace.flows.append(&mut ended);
            state.trace.flows.push(tasks.into());
            state.free_lanes.insert(events.tree.lane);
        }
    }

    fn since(&self, time: Range<Instant>) -> Range<Duration> {
        time.start - self.epoch..time.end - self.epoch
    }

    fn add_spans(&self, state: &State, tasks: &mut Vec<TracedTask>, events: &Events) {
        for (worker, spans) in events.spans.iter().enumerate() {
            for span in std::mem::take(&mut *spans.lock()) {
                let mut index = span.task as usize - 1;
                if span.is_helper {
                    tasks.push(TracedTask {
                        id: state.last_id + tasks.len() as u64 + 1,
                        outcome: None,
                        decision: None,
                        ..tasks[index].clone()
                    });
                    index = tasks.len() - 1;
                }
                let (task, time) = (&mut tasks[index], self.since(span.time));
                task.lane = events.tree.lane_of(worker);
                (task.start, task.end) = (time.start, time.end);
            }
        }
    }

    fn add_events(&self, state: &mut State, tasks: &mut [TracedTask], events: &Events) {
        let (trace, mut transfers) = (&mut state.trace, Vec::new());
        for event in std::mem::take(&mut *events.others.lock()) {
            match event {
                Event::Decided { task, decision } => {
                    let task = &mut tasks[task as usize - 1];
                    task.variant = Some(decision.chosen.variant.clone());
                    task.decision = Some(decision);
                }
                Event::RanOnDevice { task, memory, time } => {
                    let (task, time) = (&mut tasks[task as usize - 1], self.since(time));
                    (task.device, task.start, task.end) = (Some(memory), time.start, time.end);
                }
                Event::Exchanged { mut message, time } => {
                    message.task += state.last_id;
                    let time = self.since(time);
                    trace.messages.push(TracedMessage { message, time });
                }
                // An array may be stranded on a device of another runtime.
                Event::Copied { transfer, .. } if transfer.memory > trace.devices.len() => {}
                Event::Copied { task, transfer } => transfers.push(TracedTransfer {
                    task: task.map(|task| state.last_id + task),
                    time: self.since(transfer.time.clone()),
                    transfer,
                }),
            }
        }
        trace.transfers.push(transfers.into());
    }

    pub(crate) fn note(&self, note: Note) {
        self.state.lock().trace.notes.add(note);
    }

    pub(crate) fn snapshot(&self) -> Trace {
        self.state.lock().trace.clone()
    }

    pub(crate) fn save(&self) -> Result<(), Error> {
        (self.file.as_ref()).map_or(Ok(()), |file| self.snapshot().save(file))
    }
}
