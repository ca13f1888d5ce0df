//! What the page's scripts are told. Times are nanoseconds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{columns, notes, palette};
use crate::Report;
use crate::measure::{ArrayCost, Codelet};
use crate::text::place;
use crate::trace::{Category, Lane, Outcome, Task, TaskIndex, Text, Trace};

/// A program may give every task its own name. A table sums those beyond this many in one row.
const TABLE_ROWS: usize = 200;

/// The fields that grow with the number of tasks are kept out of `overview`, which would copy them.
#[derive(Serialize)]
pub(super) struct PageData<'a> {
    #[serde(flatten)]
    overview: Value,
    strings: &'a [String],
    kinds: Vec<KindData>,
    tasks: Value,
    notes: Value,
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

/// A link has as many rows as it had transfers at once.
#[derive(Serialize)]
struct LinkRow<'a> {
    name: &'a str,
    tasks: TaskList,
}

#[derive(Serialize)]
struct TaskList {
    count: usize,
    indices: String,
}

impl<'a> PageData<'a> {
    pub(super) fn of(report: &'a Report) -> Self {
        let trace = &report.trace;
        let kinds = (trace.kinds.iter().zip(palette::colors(trace)))
            .map(|(k, color)| (k.name, k.category, k.variant, k.at, color, k.outcome));
        Self {
            overview: overview(report),
            strings: &trace.strings,
            kinds: kinds.collect(),
            tasks: task_columns(trace),
            notes: notes::note_columns(trace),
        }
    }
}

fn overview(report: &Report) -> Value {
    let (trace, measures) = (&report.trace, &report.measures);
    let lanes = (trace.lanes.iter().zip(&measures.lanes)).map(|(lane, shares)| {
        let tasks = TaskList::of(&lane.tasks);
        json!({"name": lane.name, "isDevice": lane.is_device, "shares": shares, "tasks": tasks})
    });
    let links = (trace.links.iter()).flat_map(|link| LinkRow::all(trace, link));
    json!({
        "title": report.title,
        "findings": report.findings,
        "programTasks": measures.tasks,
        "makespan": measures.makespan,
        "parallelism": measures.parallelism(),
        "shares": measures.overall,
        "idle": measures.idle,
        "lanes": Vec::from_iter(lanes),
        "links": Vec::from_iter(links),
        "scheduler": trace.about.scheduler,
        "transferredBytes": measures.transferred_bytes,
        "predictionError": measures.placements.error(),
        "predictions": first_rows(&measures.placements.predictions),
        "reasons": first_rows(&measures.placements.reasons),
        "traffic": measures.traffic,
        "codelets": table(&measures.codelets),
        "pathCodelets": table(&measures.critical_path.codelets),
        "path": TaskList::of(&measures.critical_path.tasks),
        "arrays": {
            "kernels": cost_table(&measures.arrays.kernels),
            "waits": cost_table(&measures.arrays.waits),
            "fallbacks": cost_table(&measures.arrays.fallbacks),
        },
    })
}

fn first_rows<T>(rows: &[T]) -> &[T] {
    &rows[..rows.len().min(TABLE_ROWS)]
}

impl<'a> LinkRow<'a> {
    fn all(trace: &Trace, link: &'a Lane) -> Vec<Self> {
        let mut rows: Vec<Vec<TaskIndex>> = Vec::new();
        let (mut busy, mut free) = (BinaryHeap::new(), BinaryHeap::new());
        for (&index, task) in link.tasks.iter().zip(trace.tasks_on(link)) {
            while let Some(&Reverse((end, row))) = busy.peek()
                && end <= task.start
            {
                busy.pop();
                free.push(Reverse(row));
            }
            let Reverse(row) = free.pop().unwrap_or(Reverse(rows.len()));
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            rows[row].push(index);
            busy.push(Reverse((task.end, row)));
        }
        let row = |tasks: &Vec<TaskIndex>| Self {
            name: &link.name,
            tasks: TaskList::of(tasks),
        };
        rows.iter().map(row).collect()
    }
}

fn table(codelets: &[Codelet]) -> Value {
    json!({
        "rows": first_rows(codelets),
        "names": codelets.len(),
        "count": codelets.iter().map(|codelet| codelet.count).sum::<usize>(),
        "total": codelets.iter().map(|codelet| codelet.total).sum::<f64>(),
    })
}

fn cost_table(costs: &[ArrayCost]) -> Value {
    let (shown, rest) = costs.split_at(first_rows(costs).len());
    let rows = shown.iter().map(|cost| {
        json!({
            "what": cost.what, "lines": cost.lines, "place": place(&cost.lines),
            "count": cost.count, "total": cost.total,
        })
    });
    let total = |costs: &[ArrayCost]| costs.iter().map(|cost| cost.total).sum::<f64>();
    let count: f64 = rest.iter().map(|cost| cost.count as f64).sum();
    json!({
        "rows": Vec::from_iter(rows),
        "rest": {"rows": rest.len(), "count": count, "total": total(rest)},
        "total": total(costs),
    })
}

impl TaskList {
    fn of(tasks: &[TaskIndex]) -> Self {
        Self {
            count: tasks.len(),
            indices: columns::differences(tasks.iter().map(|&index| index as u64)),
        }
    }
}

fn task_columns(trace: &Trace) -> Value {
    let tasks = || trace.tasks.iter();
    let edges = (0..).zip(tasks()).flat_map(|(index, task): (i64, _)| {
        (trace.predecessors(task).iter()).map(move |&earlier| index - earlier as i64)
    });
    json!({
        "count": trace.tasks.len(),
        "id": columns::differences(tasks().map(|task| task.id * u64::from(!task.is_on_link))),
        "kind": columns::unsigned(tasks().map(|task| task.kind as u64)),
        "submitted": columns::differences(tasks().map(|task| task.submitted)),
        "delay": columns::unsigned(tasks().map(|task| task.start - task.submitted)),
        "duration": columns::unsigned(tasks().map(Task::duration)),
        "priority": columns::signed(tasks().map(|task| task.priority.into())),
        // One more than its position among the strings, or zero.
        "tag": columns::unsigned(tasks().map(|task| task.tag.map_or(0, |tag| tag as u64 + 1))),
        // How many predecessors each task has, and how far back each of them is.
        "degree": columns::unsigned(tasks().map(|task| trace.predecessors(task).len() as u64)),
        "edges": columns::signed(edges),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{trace, transfer};

    #[test]
    fn transfers_that_overlap_take_the_first_free_row() {
        let trace = trace(
            1,
            [0..4, 1..2, 1..3, 3..9, 4..5].map(|time| transfer(0, time, 1)),
        );
        let rows = LinkRow::all(&trace, &trace.links[0]);
        let rows = Vec::from_iter(rows.into_iter().map(|row| row.tasks.indices));
        assert_eq!(
            rows,
            [&[0, 4][..], &[1, 3], &[2]].map(|row| TaskList::of(row).indices)
        );
    }
}
