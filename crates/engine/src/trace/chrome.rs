//! The Chrome trace format: one complete event for each task and transfer, one to a line.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Alternative, Decision, Note, NoteKind, Trace, TracedMessage, TracedRank, TracedTask};
use crate::coherence::{Direction, Purpose};

const FORMAT_VERSION: u32 = 1;

/// A time in the format's unit, exact to the nanosecond.
struct Micros(Duration);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos() as u64;
        write!(f, "{}.{:03}", nanos / 1000, nanos % 1000)
    }
}

const DIRECTIONS: [Direction; 3] = [Direction::Upload, Direction::Download, Direction::Within];

/// Writes events into *lanes*, the rows of the timeline: the host's threads, four for each device,
/// and two for other ranks.
struct Writer<'a, W> {
    trace: &'a Trace,
    out: &'a mut W,
    host_lanes: usize,
    /// The rank.
    pid: usize,
}

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let (threads, scheduler) = (trace.threads, trace.scheduler);
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":"#)?;
    write!(out, r#"{{"anabranch":{FORMAT_VERSION},"#)?;
    write!(out, r#""threads":{threads},"scheduler":"{scheduler}""#)?;
    if let Some(TracedRank { rank, epoch }) = trace.rank {
        write!(out, r#","rank":{rank},"epoch_us":{}"#, epoch.as_micros())?;
    }
    writeln!(out, r#"}},"traceEvents":["#)?;
    let pid = trace.rank.map_or(0, |traced| traced.rank);
    write!(out, r#"{{"ph":"M","name":"process_name","pid":{pid},"#)?;
    write!(out, r#""args":{{"name":"anabranch"}}}}"#)?;
    let mut writer = Writer {
        trace,
        out,
        host_lanes: (trace.tasks().map(|task| task.lane + 1)).fold(threads, usize::max),
        pid,
    };
    writer.name_lanes()?;
    trace.tasks().try_for_each(|task| writer.write_task(task))?;
    writer.write_transfers()?;
    write!(out, "\n]")?;
    write_notes(&trace.notes.sums, out)?;
    writeln!(out, "}}")
}

/// They are sums with no place in time, so they stand beside the events.
fn write_notes(sums: &[(Note, u64)], out: &mut impl Write) -> io::Result<()> {
    if sums.is_empty() {
        return Ok(());
    }
    let mut before = r#","notes":["#;
    for (note, count) in sums {
        let kind = match note.kind {
            NoteKind::Kernel => "kernel",
            NoteKind::Wait => "wait",
            NoteKind::Fallback => "fallback",
        };
        let lines: Value = note.lines.iter().map(ToString::to_string).collect();
        let (what, time) = (json!(*note.what), Micros(note.time));
        writeln!(out, "{before}")?;
        write!(out, r#"{{"kind":"{kind}","what":{what},"lines":{lines},"#)?;
        write!(out, r#""count":{count},"dur":{time}}}"#)?;
        before = ",";
    }
    write!(out, "\n]")
}

impl<W: Write> Writer<'_, W> {
    fn device_lane(&self, memory: usize) -> usize {
        self.host_lanes + (memory - 1) * (1 + DIRECTIONS.len())
    }

    fn link_lane(&self, memory: usize, direction: Direction) -> usize {
        self.device_lane(memory) + 1 + direction as usize
    }

    fn network_lane(&self, is_outgoing: bool) -> usize {
        self.device_lane(self.trace.devices.len() + 1) + usize::from(!is_outgoing)
    }

    fn name_lanes(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for lane in 0..self.host_lanes {
            let name = match lane {
                0 => "worker 0 (submitter)".into(),
                _ if lane < trace.threads => format!("worker {lane}"),
                _ => format!("submitter {}", lane - trace.threads + 2),
            };
            self.name_lane(lane, json!({ "name": name }))?;
        }
        let copies = trace.transfers().map(|traced| &traced.transfer);
        let used: HashSet<_> = (copies.map(|c| self.link_lane(c.memory, c.direction))).collect();
        for (memory, device) in (1..).zip(&trace.devices) {
            let args = json!({ "name": format!("{device} ({})", device.name), "kind": "device" });
            self.name_lane(self.device_lane(memory), args)?;
            for direction in DIRECTIONS {
                let lane = self.link_lane(memory, direction);
                let name = match direction {
                    _ if !used.contains(&lane) => continue,
                    Direction::Upload => format!("host to {device}"),
                    Direction::Download => format!("{device} to host"),
                    Direction::Within => format!("within {device}"),
                };
                self.name_lane(lane, json!({ "name": name, "kind": "link" }))?;
            }
        }
        for (is_outgoing, name) in [(true, "to other ranks"), (false, "from other ranks")] {
            if (trace.messages.iter()).any(|m| m.message.is_outgoing == is_outgoing) {
                let args = json!({ "name": name, "kind": "link" });
                self.name_lane(self.network_lane(is_outgoing), args)?;
            }
        }
        Ok(())
    }

    fn name_lane(&mut self, lane: usize, args: Value) -> io::Result<()> {
        let (out, pid) = (&mut *self.out, self.pid);
        writeln!(out, ",")?;
        write!(out, r#"{{"ph":"M","name":"thread_name","pid":{pid},"#)?;
        write!(out, r#""tid":{lane},"args":{args}}}"#)
    }

    /// Writes a complete event up to the value of its `args`.
    fn begin(
        &mut self,
        cat: &str,
        name: &str,
        tid: usize,
        time: &Range<Duration>,
    ) -> io::Result<()> {
        let (out, pid) = (&mut *self.out, self.pid);
        let (start, length) = (Micros(time.start), Micros(time.end - time.start));
        writeln!(out, ",")?;
        write!(out, r#"{{"ph":"X","cat":"{cat}","name":"#)?;
        serde_json::to_writer(&mut *out, name)?;
        write!(out, r#","pid":{pid},"tid":{tid},"#)?;
        write!(out, r#""ts":{start},"dur":{length},"args":"#)
    }

    fn write_transfers(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for traced in trace.transfers() {
            let copy = &traced.transfer;
            let name = match copy.purpose {
                Purpose::Fetch => "fetch",
                Purpose::Prefetch => "prefetch",
                Purpose::WriteBack => "write-back",
                Purpose::Eviction => "eviction",
            };
            let mut args = json!({ "bytes": copy.bytes });
            traced.task.inspect(|&task| args["task"] = task.into());
            let lane = self.link_lane(copy.memory, copy.direction);
            self.begin("transfer", name, lane, &traced.time)?;
            write!(self.out, "{args}}}")?;
        }
        for TracedMessage { message, time } in &trace.messages {
            let is_outgoing = message.is_outgoing;
            let name = if is_outgoing { "send" } else { "receive" };
            let args =
                json!({ "bytes": message.bytes, "task": message.task, "peer": message.peer });
            self.begin("transfer", name, self.network_lane(is_outgoing), time)?;
            write!(self.out, "{args}}}")?;
        }
        Ok(())
    }

    fn write_task(&mut self, task: &TracedTask) -> io::Result<()> {
        let category = if task.internal { "runtime" } else { "compute" };
        let lane = (task.device).map_or(task.lane, |memory| self.device_lane(memory));
        self.begin(category, &task.title(), lane, &(task.start..task.end))?;
        let (out, id, submitted) = (&mut *self.out, task.id, Micros(task.submitted));
        write!(out, r#"{{"id":{id},"submitted":{submitted},"after":"#)?;
        serde_json::to_writer(&mut *out, &task.after)?;
        write!(out, r#","at":"#)?;
        serde_json::to_writer(&mut *out, &format_args!("{}", task.origin.location))?;
        if let Some(last) = task.slice_of {
            write!(out, r#","slice_of":{last}"#)?;
        }
        if let Some(variant) = &task.variant {
            write!(out, r#","variant":"#)?;
            serde_json::to_writer(&mut *out, variant.as_str())?;
        }
        if let Some(decision) = &task.decision {
            write_decision(decision, self.trace, out)?;
        }
        if let Some(color) = task.color {
            write!(out, r##","color":"#{:06x}""##, color & 0xff_ffff)?;
        }
        if task.priority != 0 {
            write!(out, r#","priority":{}"#, task.priority)?;
        }
        if let Some(tag) = task.tag {
            // As text, because JavaScript rounds numbers above 2^53.
            write!(out, r#","tag":"{tag}""#)?;
        }
        if let Some(outcome) = task.outcome {
            write!(out, r#","outcome":"{outcome}""#)?;
        }
        write!(out, "}}}}")
    }
}

fn write_decision(decision: &Decision, trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let micros = |seconds: f64| (seconds * 1e9).round() / 1e3;
    let label = |index: usize| trace.devices[index].to_string();
    let option = |way: &Alternative| {
        json!({
            "worker": way.memory.checked_sub(1).map_or("cpu".into(), label),
            "variant": way.variant.as_str(),
            "predicted": way.predicted.map(micros),
            "transfer": micros(way.transfer),
        })
    };
    let options: Value = decision.alternatives.iter().map(option).collect();
    write!(out, r#","why":{},"options":{options}"#, json!(decision.why))?;
    if let Some(seconds) = decision.chosen.predicted {
        write!(out, r#","predicted":{}"#, json!(micros(seconds)))?;
    }
    Ok(())
}
