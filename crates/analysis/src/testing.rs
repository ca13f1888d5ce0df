//! Small traces for tests, with times in microseconds.

use std::ops::Range;

use serde_json::{Value, json};

use crate::trace::{Trace, parse};

pub(crate) struct Event(Value);

/// A task of the program, submitted at time zero.
pub(crate) fn task(id: u64, name: &str, lane: u32, time: Range<u64>) -> Event {
    Event(json!({
        "ph": "X", "cat": "compute", "name": name, "pid": 0, "tid": lane,
        "ts": time.start, "dur": time.end - time.start,
        "args": {"id": id, "submitted": 0, "after": []},
    }))
}

pub(crate) fn transfer(lane: u32, time: Range<u64>, bytes: u64) -> Event {
    let event = task(0, "fetch", lane, time).field("cat", "transfer");
    event.field("args", json!({"bytes": bytes}))
}

impl Event {
    pub(crate) fn field(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }

    pub(crate) fn arg(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["args"][key] = value.into();
        self
    }

    pub(crate) fn after(self, ids: &[u64]) -> Self {
        self.arg("after", ids)
    }
}

pub(crate) fn document(workers: u32, tasks: impl IntoIterator<Item = Event>) -> Value {
    let lanes = (0..workers).map(|tid| {
        json!({"ph": "M", "name": "thread_name", "tid": tid, "args": {"name": format!("w{tid}")}})
    });
    let events: Vec<_> = lanes.chain(tasks.into_iter().map(|task| task.0)).collect();
    json!({"otherData": {"anabranch": 1}, "traceEvents": events})
}

pub(crate) fn trace(workers: u32, tasks: impl IntoIterator<Item = Event>) -> Trace {
    parse(document(workers, tasks).to_string().as_bytes()).unwrap()
}
