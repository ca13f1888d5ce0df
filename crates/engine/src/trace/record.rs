//! Collects a trace. The submitter logs what it knows, each thread logs its own times, and the two
//! are put together when the flow ends.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::file::{check_writable, unwritable};
use super::placings::{Placed, Placings};
use super::{Trace, TracedMessage, TracedTask, TracedTransfer};
use crate::config::Settings;
use crate::error::Error;
use crate::place::Fleet;
use crate::sched::{Arena, SUBMITTER, Tag};
use crate::sync::{Mutex, Padded};
use crate::task::{Name, Need, Origin, Seq, TaskRef};

pub(crate) struct Recorder {
    epoch: Instant,
    file: Option<PathBuf>,
    state: Mutex<State>,
}

struct State {
    trace: Trace,
    tasks: u64,
    /// The lanes of the submitters of open flows.
    busy_lanes: Vec<usize>,
}

/// A flow's tasks, in order of submission and with none missing.
pub(crate) struct FlowLog {
    submitter_lane: usize,
    records: Vec<Record>,
}

pub(crate) struct Record {
    origin: Origin,
    submitted: Instant,
    after: Vec<Seq>,
    after_tags: Box<[Arc<Tag>]>,
    pub(crate) priority: i32,
    pub(crate) color: Option<u32>,
    pub(crate) tag: Option<u64>,
    pub(crate) variant: Option<Name>,
    pub(crate) internal: bool,
    /// For a task of another rank.
    pub(crate) is_stand_in: bool,
}

/// When each seat ran which task.
pub(crate) struct Spans {
    seats: Box<[Padded<Mutex<Vec<Span>>>]>,
    pub(crate) placings: Placings,
}

pub(crate) struct Span {
    pub(crate) task: Seq,
    pub(crate) time: Range<Instant>,
    /// Another thread's share of the task.
    pub(crate) is_helper: bool,
}

impl Spans {
    pub(crate) fn record(&self, seat: usize, span: Span) {
        self.seats[seat].lock().push(span);
    }
}

impl FlowLog {
    pub(crate) fn record(
        &mut self,
        origin: Origin,
        tasks: &[(TaskRef, Need)],
        tags: &[Arc<Tag>],
    ) -> &mut Record {
        let index = self.records.len();
        self.records.push(Record {
            origin,
            submitted: Instant::now(),
            after: tasks.iter().map(|(task, _)| task.seq).collect(),
            after_tags: tags.into(),
            priority: 0,
            color: None,
            tag: None,
            variant: None,
            internal: false,
            is_stand_in: false,
        });
        &mut self.records[index]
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
        let state = Mutex::new(State {
            trace: Trace {
                threads: settings.threads,
                scheduler: settings.scheduler,
                devices: Vec::new(),
                flows: Vec::new(),
                transfers: Vec::new(),
                messages: Vec::new(),
                rank: settings.rank.zip(SystemTime::UNIX_EPOCH.elapsed().ok()),
            },
            tasks: 0,
            busy_lanes: Vec::new(),
        });
        let epoch = Instant::now();
        Ok(Self { epoch, file, state })
    }

    pub(crate) fn open_flow(&self) -> (FlowLog, Spans) {
        let mut state = self.state.lock();
        let threads = state.trace.threads;
        let mut lanes = std::iter::once(SUBMITTER).chain(threads..);
        let free = lanes.find(|lane| !state.busy_lanes.contains(lane));
        let log = FlowLog {
            submitter_lane: free.expect("there is no last lane"),
            records: Vec::new(),
        };
        state.busy_lanes.push(log.submitter_lane);
        let seats = (0..threads).map(|_| Padded::default()).collect();
        let placings = Placings::default();
        (log, Spans { seats, placings })
    }

    pub(crate) fn close_flow(&self, log: FlowLog, arena: &Arena, fleet: Option<&Fleet>) {
        let mut state = self.state.lock();
        let stand_ins: Vec<_> = log
            .records
            .iter()
            .map(|record| record.is_stand_in)
            .collect();
        let trace_one = |(seq, record)| self.describe(seq, record, state.tasks, arena);
        let mut tasks: Vec<_> = (1..).zip(log.records).map(trace_one).collect();
        if let Some(spans) = &arena.spans {
            self.add_placings(&mut state, &mut tasks, spans.placings.take(), fleet);
        }
        for (seat, spans) in arena
            .spans
            .iter()
            .flat_map(|spans| &spans.seats)
            .enumerate()
        {
            for Span {
                task,
                time,
                is_helper,
            } in std::mem::take(&mut *spans.lock())
            {
                let mut index = task as usize - 1;
                if is_helper {
                    let id = state.tasks + tasks.len() as u64 + 1;
                    tasks.push(TracedTask {
                        id,
                        setback: None,
                        decision: None,
                        ..tasks[index].clone()
                    });
                    index = tasks.len() - 1;
                }
                let task = &mut tasks[index];
                task.lane = if seat == SUBMITTER {
                    log.submitter_lane
                } else {
                    seat
                };
                (task.start, task.end) = (time.start - self.epoch, time.end - self.epoch);
            }
        }
        state.busy_lanes.retain(|&lane| lane != log.submitter_lane);
        state.tasks += tasks.len() as u64;
        let mut stand_ins = stand_ins.into_iter();
        tasks.retain(|_| stand_ins.next() != Some(true));
        state.trace.flows.push(tasks.into());
    }

    fn add_placings(
        &self,
        state: &mut State,
        tasks: &mut [TracedTask],
        placed: Placed,
        fleet: Option<&Fleet>,
    ) {
        let devices = fleet.iter().flat_map(|fleet| fleet.devices());
        state.trace.devices = (devices.map(|(_, d)| (d.to_string(), d.name.clone()))).collect();
        for (seq, decision) in placed.decisions {
            let task = &mut tasks[seq as usize - 1];
            task.variant = Some(decision.chosen.variant.clone());
            task.decision = Some(Box::new(decision));
        }
        for (seq, memory, time) in placed.on_devices {
            let task = &mut tasks[seq as usize - 1];
            task.device = Some(memory);
            (task.start, task.end) = (time.start - self.epoch, time.end - self.epoch);
        }
        for (seq, message, time) in placed.messages {
            state.trace.messages.push(TracedMessage {
                task: state.tasks + seq,
                message,
                start: time.start - self.epoch,
                end: time.end - self.epoch,
            });
        }
        let transfers = placed
            .transfers
            .into_iter()
            .map(|(seq, copy)| TracedTransfer {
                task: seq.map(|seq| state.tasks + seq),
                memory: copy.memory,
                link: copy.link,
                purpose: copy.purpose,
                bytes: copy.bytes,
                start: copy.time.start - self.epoch,
                end: copy.time.end - self.epoch,
            });
        // An array may be stranded on a device of another runtime.
        let ours = transfers.filter(|copy| copy.memory <= state.trace.devices.len());
        let ours = ours.collect();
        state.trace.transfers.push(ours);
    }

    fn describe(&self, seq: Seq, mut record: Record, first_id: u64, arena: &Arena) -> TracedTask {
        let tag_tasks = (record.after_tags.iter()).filter_map(|tag| tag.completion()?.by);
        let cause = arena.outcomes.cause_of(seq);
        // A task that was failed for a deadlock did not wait for its tag's task after all.
        record.after.extend(tag_tasks.filter(|_| cause.is_none()));
        record.after.iter_mut().for_each(|id| *id += first_id);
        record.after.sort_unstable();
        record.after.dedup();
        let submitted = record.submitted - self.epoch;
        TracedTask {
            id: first_id + seq,
            origin: record.origin,
            after: record.after,
            priority: record.priority,
            color: record.color,
            tag: record.tag,
            variant: record.variant,
            decision: None,
            device: None,
            internal: record.internal,
            lane: SUBMITTER,
            submitted,
            start: submitted,
            end: submitted,
            setback: cause.map(|cause| if cause == seq { "failed" } else { "skipped" }),
        }
    }

    pub(crate) fn snapshot(&self) -> Trace {
        self.state.lock().trace.clone()
    }

    pub(crate) fn save(&self) -> Result<(), Error> {
        (self.file.as_ref()).map_or(Ok(()), |file| self.snapshot().save(file))
    }
}
