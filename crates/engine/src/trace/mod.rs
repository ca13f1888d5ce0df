//! What ran where and when, and what it had to wait for.

mod chrome;
mod dot;
mod events;
mod file;
mod nested;
mod notes;
mod record;

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use events::{Alternative, Decision, Event, Events, Message};
pub use notes::{Note, NoteKind};
pub(crate) use record::{FlowLog, Recorder};

use crate::coherence::Transfer;
use crate::device::DeviceInfo;
use crate::error::Error;
use crate::origin::{Name, Origin};
use crate::policy::Scheduler;

/// The tasks of a runtime's finished flows: their times, workers and dependencies, and the copies
/// between the host and devices.
#[derive(Clone)]
pub struct Trace {
    threads: usize,
    scheduler: Scheduler,
    /// By memory, from 1.
    devices: Vec<DeviceInfo>,
    flows: Vec<Arc<[TracedTask]>>,
    transfers: Vec<Arc<[TracedTransfer]>>,
    messages: Vec<TracedMessage>,
    notes: notes::Notes,
    /// Present in a job of several ranks.
    rank: Option<TracedRank>,
}

#[derive(Clone, Copy)]
struct TracedRank {
    rank: usize,
    /// The Unix time at which the runtime started.
    epoch: Duration,
}

#[derive(Clone)]
struct TracedMessage {
    message: Message,
    time: Range<Duration>,
}

struct TracedTransfer {
    /// The id of the task that it was for.
    task: Option<u64>,
    transfer: Transfer,
    time: Range<Duration>,
}

#[derive(Clone)]
pub(crate) struct TracedTask {
    /// Unique in the trace. Until the flow ends, this and `after` count within the flow.
    id: u64,
    /// The id of the last slice, if this is an earlier one of a task that opened flows.
    slice_of: Option<u64>,
    origin: Origin,
    pub(crate) after: Vec<u64>,
    pub(crate) priority: i32,
    pub(crate) color: Option<u32>,
    pub(crate) tag: Option<u64>,
    pub(crate) variant: Option<Name>,
    /// If it had a choice.
    decision: Option<Box<Decision>>,
    /// The memory of the device on which it ended. It is in that row, whatever its `lane`.
    device: Option<usize>,
    /// The runtime's own bookkeeping, not the program's work.
    pub(crate) internal: bool,
    /// It holds the place of a task that another rank runs, and is left out as its flow ends.
    pub(crate) is_placeholder: bool,
    /// The row of the timeline: a worker, or one of the threads that submit at the same time.
    lane: usize,
    /// Since the runtime started, as are `start` and `end`.
    submitted: Duration,
    start: Duration,
    end: Duration,
    /// "failed" or "skipped".
    outcome: Option<&'static str>,
}

impl TracedTask {
    /// Unnamed tasks go by the line that submitted them.
    fn title(&self) -> std::borrow::Cow<'_, str> {
        match (self.origin.name.as_str(), self.origin.location) {
            ("", location) => {
                let file = location.file().rsplit(['/', '\\']).next();
                format!("{}:{}", file.unwrap_or_default(), location.number()).into()
            }
            (name, _) => name.into(),
        }
    }
}

impl Trace {
    fn tasks(&self) -> impl Iterator<Item = &TracedTask> {
        self.flows.iter().flat_map(|flow| flow.iter())
    }

    fn transfers(&self) -> impl Iterator<Item = &TracedTransfer> {
        self.transfers.iter().flat_map(|flow| flow.iter())
    }

    /// Writes the Chrome trace format, which Perfetto and `anabranch report` open.
    pub fn write_chrome(&self, out: impl Write) -> io::Result<()> {
        buffered(out, |out| chrome::write(self, out))
    }

    /// Writes the task graph in Graphviz's DOT language.
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        buffered(out, |out| dot::write(self, out))
    }

    /// Writes DOT if `path` ends in `.dot` or `.gv`, and otherwise a Chrome trace. The file
    /// appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let extension = path.extension().map(|text| text.to_ascii_lowercase());
        let is_dot = extension.is_some_and(|text| text == "dot" || text == "gv");
        let write = |file: &mut dyn Write| match is_dot {
            true => self.write_dot(file),
            false => self.write_chrome(file),
        };
        file::replace(path, write).map_err(|error| file::unwritable("the trace file", path, error))
    }
}

fn buffered<W: Write>(
    out: W,
    write: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write(&mut out)?;
    out.flush()
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tasks = self.tasks().filter(|task| task.slice_of.is_none()).count();
        write!(f, "Trace({tasks} tasks on {} threads)", self.threads)
    }
}
