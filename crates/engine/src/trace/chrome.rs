//! The Chrome trace format: one complete event for each task and transfer, one to a line.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Alternative, Decision, Trace, TracedDevice, TracedRank, TracedTask};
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

/// The rows of the timeline: the host's threads, four for each device, and two for other ranks.
struct Lanes<'a> {
    trace: &'a Trace,
    on_host: usize,
    /// The rank.
    pid: usize,
}

const DIRECTIONS: [Direction; 3] = [Direction::Upload, Direction::Download, Direction::Within];

impl Lanes<'_> {
    fn device(&self, memory: usize) -> usize {
        self.on_host + (memory - 1) * (1 + DIRECTIONS.len())
    }

    fn link(&self, memory: usize, direction: Direction) -> usize {
        self.device(memory) + 1 + direction as usize
    }

    fn network(&self, is_outgoing: bool) -> usize {
        self.device(self.trace.devices.len() + 1) + usize::from(!is_outgoing)
    }

    fn of(&self, task: &TracedTask) -> usize {
        task.device.map_or(task.lane, |memory| self.device(memory))
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let threads = self.trace.threads;
        for lane in 0..self.on_host {
            let name = match lane {
                0 => "worker 0 (submitter)".into(),
                _ if lane < threads => format!("worker {lane}"),
                _ => format!("submitter {}", lane - threads + 2),
            };
            self.write_lane(lane, json!({ "name": name }), out)?;
        }
        let used: HashSet<_> = self
            .trace
            .transfers()
            .map(|copy| self.link(copy.transfer.memory, copy.transfer.direction))
            .collect();
        for (
            memory,
            TracedDevice {
                label: device,
                model,
            },
        ) in (1..).zip(&self.trace.devices)
        {
            let name = format!("{device} ({model})");
            self.write_lane(
                self.device(memory),
                json!({ "name": name, "kind": "device" }),
                out,
            )?;
            for direction in DIRECTIONS
                .into_iter()
                .filter(|&l| used.contains(&self.link(memory, l)))
            {
                let name = match direction {
                    Direction::Upload => format!("host to {device}"),
                    Direction::Download => format!("{device} to host"),
                    Direction::Within => format!("within {device}"),
                };
                self.write_lane(
                    self.link(memory, direction),
                    json!({ "name": name, "kind": "link" }),
                    out,
                )?;
            }
        }
        for (is_outgoing, name) in [(true, "to other ranks"), (false, "from other ranks")] {
            if (self.trace.messages.iter()).any(|m| m.message.is_outgoing == is_outgoing) {
                let args = json!({ "name": name, "kind": "link" });
                self.write_lane(self.network(is_outgoing), args, out)?;
            }
        }
        Ok(())
    }

    fn write_lane(&self, lane: usize, args: Value, out: &mut impl Write) -> io::Result<()> {
        let pid = self.pid;
        writeln!(out, ",")?;
        write!(
            out,
            r#"{{"ph":"M","name":"thread_name","pid":{pid},"tid":{lane},"args":{args}}}"#
        )
    }
}

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let (threads, scheduler) = (trace.threads, trace.scheduler);
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":"#)?;
    write!(
        out,
        r#"{{"anabranch":{FORMAT_VERSION},"threads":{threads},"scheduler":"{scheduler}""#
    )?;
    if let Some(TracedRank { rank, epoch }) = trace.rank {
        write!(out, r#","rank":{rank},"epoch_us":{}"#, epoch.as_micros())?;
    }
    writeln!(out, r#"}},"traceEvents":["#)?;
    let pid = trace.rank.map_or(0, |traced| traced.rank);
    write!(
        out,
        r#"{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":"anabranch"}}}}"#
    )?;
    let on_host = (trace.tasks().map(|task| task.lane + 1)).fold(threads, usize::max);
    let lanes = Lanes {
        trace,
        on_host,
        pid,
    };
    lanes.write(out)?;
    for task in trace.tasks() {
        writeln!(out, ",")?;
        write_task(task, &lanes, out)?;
    }
    write_transfers(&lanes, out)?;
    writeln!(out, "\n]}}")
}

fn write_transfers(lanes: &Lanes<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut write = |name: &str, lane: usize, time: &Range<Duration>, args: Value| {
        let (pid, start, length) = (lanes.pid, Micros(time.start), Micros(time.end - time.start));
        writeln!(out, ",")?;
        write!(
            out,
            r#"{{"ph":"X","cat":"transfer","name":"{name}","pid":{pid},"tid":{lane},"#
        )?;
        write!(out, r#""ts":{start},"dur":{length},"args":{args}}}"#)
    };
    for traced in lanes.trace.transfers() {
        let copy = &traced.transfer;
        let name = match copy.purpose {
            Purpose::Fetch => "fetch",
            Purpose::Prefetch => "prefetch",
            Purpose::WriteBack => "write-back",
            Purpose::Eviction => "eviction",
        };
        let mut args = json!({ "bytes": copy.bytes });
        traced.task.inspect(|&task| args["task"] = task.into());
        write(
            name,
            lanes.link(copy.memory, copy.direction),
            &traced.time,
            args,
        )?;
    }
    for traced in &lanes.trace.messages {
        let message = traced.message;
        let name = if message.is_outgoing {
            "send"
        } else {
            "receive"
        };
        let args = json!({ "bytes": message.bytes, "task": traced.task, "peer": message.peer });
        write(name, lanes.network(message.is_outgoing), &traced.time, args)?;
    }
    Ok(())
}

fn write_decision(decision: &Decision, trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let micros = |seconds: f64| (seconds * 1e9).round() / 1e3;
    let option = |way: &Alternative| {
        json!({
            "worker": way.memory.checked_sub(1).map_or("cpu", |index| &trace.devices[index].label),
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

fn write_task(task: &TracedTask, lanes: &Lanes<'_>, out: &mut impl Write) -> io::Result<()> {
    let category = if task.internal { "runtime" } else { "compute" };
    write!(out, r#"{{"ph":"X","cat":"{category}","name":"#)?;
    serde_json::to_writer(&mut *out, &task.title())?;
    let (pid, start, length) = (lanes.pid, Micros(task.start), Micros(task.end - task.start));
    write!(
        out,
        r#","pid":{pid},"tid":{},"ts":{start},"dur":{length},"#,
        lanes.of(task)
    )?;
    let submitted = Micros(task.submitted);
    write!(
        out,
        r#""args":{{"id":{},"submitted":{submitted},"after":"#,
        task.id
    )?;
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
        write_decision(decision, lanes.trace, out)?;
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
