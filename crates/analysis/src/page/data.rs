//! What the page's scripts are told. Times are nanoseconds.

use serde::Serialize;

use super::{columns, palette};
use crate::Report;
use crate::diagnosis::Finding;
use crate::measure::{Codelet, IdleCauses, Shares};
use crate::trace::{Category, Outcome, Task, TaskIndex, Text, Trace};

/// A program may give every task its own name. A table sums those beyond this many in one row.
const TABLE_ROWS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageData<'a> {
    title: &'a str,
    findings: &'a [Finding],
    program_tasks: usize,
    makespan: f64,
    parallelism: f64,
    shares: Shares,
    idle: IdleCauses,
    lanes: Vec<LaneData<'a>>,
    codelets: Table<'a>,
    path_codelets: Table<'a>,
    path: TaskList,
    strings: &'a [String],
    kinds: Vec<KindData>,
    tasks: TaskColumns,
}

/// Name, category, variant, line, color and outcome, as an array since there may be a million.
type KindData = (
    Text,
    Category,
    Option<Text>,
    Option<Text>,
    u32,
    Option<Outcome>,
);

#[derive(Serialize)]
struct LaneData<'a> {
    name: &'a str,
    shares: Shares,
    tasks: TaskList,
}

#[derive(Serialize)]
struct Table<'a> {
    rows: &'a [Codelet],
    names: usize,
    count: usize,
    total: f64,
}

#[derive(Serialize)]
struct TaskList {
    count: usize,
    indices: String,
}

#[derive(Serialize)]
struct TaskColumns {
    count: usize,
    id: String,
    kind: String,
    submitted: String,
    /// From submission to start.
    delay: String,
    duration: String,
    priority: String,
    /// One more than its position among the strings, or zero.
    tag: String,
    /// How many predecessors each task has.
    degree: String,
    /// How far back each of them is.
    edges: String,
}

impl<'a> PageData<'a> {
    pub(super) fn of(report: &'a Report) -> Self {
        let (trace, measures) = (&report.trace, &report.measures);
        let lanes = (trace.lanes.iter().zip(&measures.lanes)).map(|(lane, &shares)| LaneData {
            name: &lane.name,
            shares,
            tasks: TaskList::of(&lane.tasks),
        });
        let kinds = (trace.kinds.iter().zip(palette::colors(trace)))
            .map(|(k, color)| (k.name, k.category, k.variant, k.at, color, k.outcome));
        Self {
            title: &report.title,
            findings: &report.findings,
            program_tasks: measures.tasks,
            makespan: measures.makespan,
            parallelism: measures.parallelism(),
            shares: measures.overall,
            idle: measures.idle,
            lanes: lanes.collect(),
            codelets: Table::of(&measures.codelets),
            path_codelets: Table::of(&measures.critical_path.codelets),
            path: TaskList::of(&measures.critical_path.tasks),
            strings: &trace.strings,
            kinds: kinds.collect(),
            tasks: TaskColumns::of(trace),
        }
    }
}

impl<'a> Table<'a> {
    fn of(codelets: &'a [Codelet]) -> Self {
        Self {
            rows: &codelets[..codelets.len().min(TABLE_ROWS)],
            names: codelets.len(),
            count: codelets.iter().map(|codelet| codelet.count).sum(),
            total: codelets.iter().map(|codelet| codelet.total).sum(),
        }
    }
}

impl TaskList {
    fn of(tasks: &[TaskIndex]) -> Self {
        Self {
            count: tasks.len(),
            indices: columns::differences(tasks.iter().map(|&index| index as u64)),
        }
    }
}

impl TaskColumns {
    fn of(trace: &Trace) -> Self {
        let tasks = || trace.tasks.iter();
        let edges = (0..).zip(tasks()).flat_map(|(index, task): (i64, _)| {
            (trace.predecessors(task).iter()).map(move |&earlier| index - earlier as i64)
        });
        Self {
            count: trace.tasks.len(),
            id: columns::differences(tasks().map(|task| task.id)),
            kind: columns::unsigned(tasks().map(|task| task.kind as u64)),
            submitted: columns::differences(tasks().map(|task| task.submitted)),
            delay: columns::unsigned(tasks().map(|task| task.start - task.submitted)),
            duration: columns::unsigned(tasks().map(Task::duration)),
            priority: columns::signed(tasks().map(|task| task.priority.into())),
            tag: columns::unsigned(tasks().map(|task| task.tag.map_or(0, |tag| tag as u64 + 1))),
            degree: columns::unsigned(tasks().map(|task| trace.predecessors(task).len() as u64)),
            edges: columns::signed(edges),
        }
    }
}
