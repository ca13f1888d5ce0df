//! A simulated run as a trace, in the format that the runtime writes.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use anabranch_engine::policy::HOST;
use serde_json::{Value, json};

use super::Simulation;
use crate::trace::FORMAT_VERSION;

pub(super) fn write(simulation: &Simulation, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let about = json!({
        "anabranch": FORMAT_VERSION,
        "threads": simulation.machine.memories[HOST].workers,
        "scheduler": simulation.conditions.scheduler.to_string(),
    });
    write!(
        out,
        r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#
    )?;
    let mut separator = "\n";
    let mut emit = |event: Value| {
        out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
        serde_json::to_writer(&mut out, &event).map_err(io::Error::from)
    };
    tasks(simulation, &mut emit)?;
    transfers(simulation, &mut emit)?;
    writeln!(out, "\n]}}")?;
    out.flush()
}

/// Writes one event.
type Emit<'a> = dyn FnMut(Value) -> io::Result<()> + 'a;

fn tasks(simulation: &Simulation, emit: &mut Emit) -> io::Result<()> {
    let (machine, program) = (&simulation.machine, &simulation.program);
    let workers = machine.workers();
    for (tid, worker) in workers.iter().enumerate() {
        let args = match worker.memory {
            HOST => json!({"name": format!("worker {tid}")}),
            memory => json!({"name": machine.memories[memory].name, "kind": "device"}),
        };
        emit(lane(tid, args))?;
    }
    let placed = program.tasks.iter().zip(&simulation.schedule.tasks);
    for (id, (task, placement)) in placed.enumerate() {
        let kind = &program.kinds[task.kind];
        let memories = machine.memories.iter().zip(&placement.transfers);
        let options = (memories.zip(&kind.seconds)).filter_map(|((memory, &transfer), seconds)| {
            let (predicted, transfer) = (micros((*seconds)?), micros(transfer));
            Some(json!({"worker": memory.name, "predicted": predicted, "transfer": transfer}))
        });
        let mut args = json!({
            "id": id,
            "submitted": micros(placement.submitted),
            "after": task.after,
            "why": placement.reason,
            "predicted": kind.seconds[workers[placement.worker].memory].map(micros),
            "options": Value::from_iter(options),
        });
        if let priority @ 1.. = simulation.conditions.priority(id) {
            args["priority"] = priority.into();
        }
        let time = [placement.start, placement.end];
        emit(span("compute", kind.name, placement.worker, time, args))?;
    }
    Ok(())
}

/// Only the links that were used have lanes.
fn transfers(simulation: &Simulation, emit: &mut Emit) -> io::Result<()> {
    let (machine, transfers) = (&simulation.machine, &simulation.schedule.transfers);
    let mut lanes = BTreeMap::from_iter(transfers.iter().map(|t| ((t.from, t.to), 0)));
    for ((&(from, to), slot), tid) in lanes.iter_mut().zip(machine.workers().len()..) {
        *slot = tid;
        let [from, to] = [from, to].map(|memory| &machine.memories[memory].name);
        let name = format!("{from} → {to}");
        emit(lane(tid, json!({"name": name, "kind": "link"})))?;
    }
    transfers.iter().try_for_each(|transfer| {
        let name = match transfer.is_fetch {
            true => "fetch",
            false => "prefetch",
        };
        let tid = lanes[&(transfer.from, transfer.to)];
        let bytes = simulation.program.data[transfer.datum].bytes;
        let args = json!({"bytes": bytes, "task": transfer.task});
        let time = [transfer.start, transfer.end];
        emit(span("transfer", name, tid, time, args))
    })
}

fn lane(tid: usize, args: Value) -> Value {
    json!({"ph": "M", "name": "thread_name", "pid": 0, "tid": tid, "args": args})
}

fn span(category: &str, name: &str, tid: usize, time: [f64; 2], args: Value) -> Value {
    // Rounding the ends, and not the duration, keeps neighbours from overlapping.
    let [start, end] = time.map(nanos);
    json!({
        "ph": "X", "cat": category, "name": name, "pid": 0, "tid": tid,
        "ts": start / 1e3, "dur": (end - start) / 1e3, "args": args,
    })
}

fn nanos(seconds: f64) -> f64 {
    (seconds * 1e9).round()
}

fn micros(seconds: f64) -> f64 {
    nanos(seconds) / 1e3
}
