//! Fits a nested flow into the trace of the task that opened it.
//!
//! The task is cut into *slices* where it opened the flow and around each of its waits. So no time
//! counts twice, and time spent waiting counts as idle. The flow's first tasks follow the slice
//! that opened it, and the slice after a wait follows the tasks that had ended by then. The last
//! slice keeps the task's id, so that the task's successors follow all of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::TracedTask;

/// A flow that has ended, in a task of one that has not.
pub(super) struct NestedFlow {
    /// That of its submitter.
    pub(super) lane: usize,
    pub(super) opened: Duration,
    pub(super) waits: Vec<Range<Duration>>,
    pub(super) tasks: Vec<TracedTask>,
}

/// A time in which a task did not run its own code.
struct Gap {
    time: Range<Duration>,
    /// The index of the flow that it opened then.
    opens: Option<usize>,
    /// The ids of the tasks that it waited for.
    awaited: Vec<u64>,
}

/// Slices the `tasks` that opened `flows`. New ids follow `last_id`.
pub(super) fn slice(tasks: &mut Vec<TracedTask>, flows: &mut [NestedFlow], last_id: &mut u64) {
    if flows.is_empty() {
        return;
    }
    let on_host = (tasks.iter().enumerate()).filter(|(_, task)| task.device.is_none());
    let by_start: BTreeMap<_, _> = on_host.map(|(i, t)| ((t.lane, t.start), i)).collect();
    let mut gaps_by_task = BTreeMap::<usize, Vec<Gap>>::new();
    for (index, flow) in flows.iter().enumerate() {
        let mut earlier = by_start.range((flow.lane, Duration::ZERO)..=(flow.lane, flow.opened));
        // A flow that `on_done` opened lies in no task.
        if let Some((_, &task)) = earlier.next_back()
            && flow.opened < tasks[task].end
        {
            let gaps = gaps_by_task.entry(task).or_default();
            gaps.extend(flow.gaps(index));
        }
    }
    for (index, mut gaps) in gaps_by_task {
        gaps.sort_by_key(|gap| gap.time.start);
        // A prediction is for the whole task, and says nothing about a slice.
        (tasks[index].decision.iter_mut()).for_each(|decision| decision.chosen.predicted = None);
        for gap in gaps {
            let rest = &mut tasks[index];
            let within = |time: Duration| time.clamp(rest.start, rest.end);
            let (cut, resumed) = (within(gap.time.start), within(gap.time.end));
            *last_id += 1;
            let slice = TracedTask {
                id: *last_id,
                slice_of: Some(rest.id),
                end: cut,
                outcome: None,
                decision: None,
                ..rest.clone()
            };
            rest.start = resumed;
            rest.after = vec![slice.id];
            if resumed == gap.time.end {
                rest.after.extend(gap.awaited);
            }
            let opened = gap.opens.map_or(&mut [][..], |flow| &mut flows[flow].tasks);
            let first = opened.iter_mut().filter(|task| task.after.is_empty());
            first.for_each(|task| task.after.push(slice.id));
            tasks.push(slice);
        }
    }
}

impl NestedFlow {
    fn gaps(&self, index: usize) -> Vec<Gap> {
        let gap = |time, opens| Gap {
            time,
            opens,
            awaited: Vec::new(),
        };
        let mut gaps = Vec::from_iter(self.waits.iter().map(|wait| gap(wait.clone(), None)));
        for task in self.tasks.iter().filter(|task| task.slice_of.is_none()) {
            let first_after = gaps.partition_point(|gap| gap.time.end < task.end);
            (gaps.get_mut(first_after).into_iter()).for_each(|gap| gap.awaited.push(task.id));
        }
        gaps.insert(0, gap(self.opened..self.opened, Some(index)));
        gaps
    }
}
