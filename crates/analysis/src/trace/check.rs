//! Refuses what no run can have done, so that the measures and the page need not allow for it.

use super::{Task, TaskIndex, Trace};
use crate::text::quoted;

/// Takes the tasks in order of id.
pub(super) fn tasks(tasks: &[Task]) -> Result<(), String> {
    if let Some(pair) = tasks.windows(2).find(|pair| pair[0].id == pair[1].id) {
        return Err(format!("two tasks have the id {}", pair[0].id));
    }
    match tasks.iter().find(|task| task.start < task.submitted) {
        Some(task) => Err(format!("task {} starts before it is submitted", task.id)),
        None => Ok(()),
    }
}

/// Ids do not give this order: through a tag, a task can follow one that is submitted later.
pub(super) fn dependency_order(trace: &Trace) -> Result<Vec<TaskIndex>, String> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        Due,
        Open,
        Done,
    }
    let mut visits = vec![Visit::Due; trace.tasks.len()];
    let mut order = Vec::with_capacity(visits.len());
    let enter = |index: TaskIndex| (index, trace.predecessors(&trace.tasks[index]).iter());
    // Not recursive, since a chain may be millions of tasks long.
    let mut stack = Vec::new();
    for root in 0..visits.len() {
        if visits[root] == Visit::Due {
            stack.push(enter(root));
        }
        while let Some((index, unvisited)) = stack.last_mut() {
            visits[*index] = Visit::Open;
            match unvisited.find(|&&earlier| visits[earlier] != Visit::Done) {
                Some(&earlier) if visits[earlier] == Visit::Open => {
                    let id = trace.tasks[earlier].id;
                    return Err(format!(
                        "task {id} follows itself, through a cycle in args.after"
                    ));
                }
                Some(&earlier) => stack.push(enter(earlier)),
                None => {
                    visits[*index] = Visit::Done;
                    order.push(*index);
                    stack.pop();
                }
            }
        }
    }
    Ok(order)
}

pub(super) fn schedule(trace: &Trace) -> Result<(), String> {
    for task in &trace.tasks {
        let mut predecessors = trace.predecessors(task).iter().map(|&p| &trace.tasks[p]);
        if let Some(earlier) = predecessors.find(|earlier| earlier.end > task.start) {
            let (id, earlier) = (task.id, earlier.id);
            return Err(format!(
                "task {id} starts before its predecessor {earlier} ends"
            ));
        }
    }
    for lane in &trace.lanes {
        let mut pairs = trace.tasks_on(lane).zip(trace.tasks_on(lane).skip(1));
        if let Some((first, second)) = pairs.find(|(first, second)| first.end > second.start) {
            let (first, second, lane) = (first.id, second.id, quoted(&lane.name));
            return Err(format!("tasks {first} and {second} overlap on {lane}"));
        }
    }
    Ok(())
}
