//! The Chrome trace format: one complete event for each task, one to a line.

use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use super::{Trace, TracedTask};

const FORMAT_VERSION: u32 = 1;

/// A time in the format's unit, exact to the nanosecond.
struct Micros(Duration);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos() as u64;
        write!(f, "{}.{:03}", nanos / 1000, nanos % 1000)
    }
}

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let threads = trace.threads;
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":"#)?;
    write!(
        out,
        r#"{{"anabranch":{FORMAT_VERSION},"threads":{threads}}},"#
    )?;
    writeln!(out, r#""traceEvents":["#)?;
    write!(
        out,
        r#"{{"ph":"M","name":"process_name","pid":0,"args":{{"name":"anabranch"}}}}"#
    )?;
    let lanes = trace
        .tasks()
        .map(|task| task.lane + 1)
        .fold(threads, usize::max);
    for lane in 0..lanes {
        let name = match lane {
            0 => "worker 0 (submitter)".into(),
            _ if lane < threads => format!("worker {lane}"),
            _ => format!("submitter {}", lane - threads + 2),
        };
        writeln!(out, ",")?;
        write!(
            out,
            r#"{{"ph":"M","name":"thread_name","pid":0,"tid":{lane},"#
        )?;
        write!(out, r#""args":{{"name":"{name}"}}}}"#)?;
    }
    for task in trace.tasks() {
        writeln!(out, ",")?;
        write_task(task, out)?;
    }
    writeln!(out, "\n]}}")
}

fn write_task(task: &TracedTask, out: &mut impl Write) -> io::Result<()> {
    let category = if task.internal { "runtime" } else { "compute" };
    write!(out, r#"{{"ph":"X","cat":"{category}","name":"#)?;
    serde_json::to_writer(&mut *out, &task.title())?;
    let (start, length) = (Micros(task.start), Micros(task.end - task.start));
    write!(
        out,
        r#","pid":0,"tid":{},"ts":{start},"dur":{length},"#,
        task.lane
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
    if let Some(variant) = &task.variant {
        write!(out, r#","variant":"#)?;
        serde_json::to_writer(&mut *out, variant.as_str())?;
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
    if let Some(setback) = task.setback {
        write!(out, r#","outcome":"{setback}""#)?;
    }
    write!(out, "}}}}")
}
