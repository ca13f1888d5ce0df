//! Says what each thread of a flow is running or waiting for.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::origin::Origin;
use crate::sched::{Arena, SUBMITTER};
use crate::sync::lock;
use crate::task::Activity;

/// The most tasks of one kind that a report names.
const SHOWN: usize = 4;

/// What a flow's submitter sleeps for.
pub(crate) enum Awaited {
    Task(Origin),
    Everything,
    Room,
    /// The tags, and the lines that made their notifiers.
    Notifiers(Vec<String>),
}

impl std::fmt::Display for Awaited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Task(task) => write!(f, "waits for {task}"),
            Self::Everything => f.write_str("waits for the flow's tasks"),
            Self::Room => f.write_str("waits for room in the window"),
            Self::Notifiers(tags) => write!(f, "waits for the notifier of {}", some(tags, " and ")),
        }
    }
}

/// `tree` is a flow and those nested in it, outermost first. `None` if all their tasks are done.
pub(super) fn describe(tree: &[&Arena], still_for: Duration) -> Option<String> {
    // For each worker, what it does in each flow, outermost first.
    let mut workers = BTreeMap::<usize, Vec<String>>::new();
    let (mut on_devices, mut deferred) = (Vec::new(), Vec::new());
    let (mut started, mut unfinished) = (0, 0);
    for arena in tree {
        let mut runs_task = false;
        unfinished += arena.nodes.unfinished();
        for (activity, task) in arena.nodes.started() {
            started += 1;
            match activity {
                Activity::Running { queue } => {
                    runs_task |= queue == SUBMITTER;
                    let worker = workers.entry(arena.worker_with(queue)).or_default();
                    worker.push(format!("runs {task}"));
                }
                Activity::OnDevice => on_devices.push(task.to_string()),
                Activity::Deferred => deferred.push(task.to_string()),
            }
        }
        if !runs_task {
            let awaited = lock(&arena.awaited).as_ref().map(Awaited::to_string);
            let worker = workers.entry(arena.worker()).or_default();
            worker.push(awaited.unwrap_or_else(|| "runs the program, outside any task".into()));
        }
    }
    if unfinished == 0 {
        return None;
    }

    let seconds = still_for.as_secs_f32();
    let mut lines = vec![format!(
        "no task of a flow has ended for {seconds:.0} s. Unless its tasks take that long, look for a \
         lock, a channel or a notifier that one of these holds and another needs."
    )];
    for (&worker, steps) in &mut workers {
        steps.reverse();
        let role = if worker == tree[0].worker() {
            ", which opened the flow,"
        } else {
            ""
        };
        let steps = some(steps, ", in a flow that is nested where it ");
        lines.push(format!("worker {worker}{role} {steps}"));
    }
    match tree[0].pool.threads - workers.len() {
        0 => {}
        1 => lines.push("1 other worker has no task of this flow".into()),
        idle => lines.push(format!("{idle} other workers have no task of this flow")),
    }
    if !on_devices.is_empty() {
        lines.push(format!("on a device: {}", some(&on_devices, ", ")));
    }
    if !deferred.is_empty() {
        let tasks = some(&deferred, ", ");
        lines.push(format!(
            "waiting for a message or for other threads: {tasks}"
        ));
    }
    if unfinished > started {
        lines.push(format!(
            "tasks that have not started: {}",
            unfinished - started
        ));
    }
    lines.push(
        "A thread that submits to a flow or waits for it runs its tasks, so it must not hold a lock \
         that they take. ANABRANCH_STALL_WARNING=0 turns this warning off."
            .into(),
    );
    Some(lines.join("\n  "))
}

/// The first few of `items`.
fn some(items: &[String], separator: &str) -> String {
    let shown = items[..items.len().min(SHOWN)].join(separator);
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}
