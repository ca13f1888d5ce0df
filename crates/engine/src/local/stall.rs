//! Explains and ends a wait that nothing else can end.
//!
//! At a standstill, every unfinished task waits for a tag, directly or through others. What a
//! notifier can still set going is left alone. From the rest of what the wait needs, a search back
//! along the dependencies ends either at a tag that nothing completes, or in a circle. The task
//! that waits for that tag fails with the explanation, and failure spreads as it always does.

use std::collections::HashMap;
use std::sync::Arc;

use super::LocalFlow;
use super::wait::Goal;
use crate::error::{ErrorKind, Fault};
use crate::sched::{SUBMITTER, Tag, TaskRef};

/// The most steps of a circle that an error spells out.
const SHOWN_STEPS: usize = 8;

enum Item {
    Task(TaskRef),
    Tag(Arc<Tag>),
}

struct Vertex {
    item: Item,
    /// A task needs all of these, and a tag any one.
    needs: Vec<usize>,
    /// For a tag without a task: the tags that its task would wait for.
    declared: Vec<usize>,
    can_finish: bool,
}

/// Unfinished tasks in order of submission, then incomplete tags by number.
struct Graph(Vec<Vertex>);

/// A task that waits for a tag in vain.
struct Deadlock {
    task: TaskRef,
    tag: Arc<Tag>,
    fault: Fault,
}

/// What a standstill means for a wait.
#[derive(PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is over: look again.
    Moved,
    /// Only a notifier can end it.
    Notifiers,
    /// Nothing can end it, and the goal asked for no task to be failed.
    Stuck,
}

impl LocalFlow {
    /// Fails the tasks that keep `goal` from ever being reached.
    #[cold]
    pub(super) fn break_deadlocks(&mut self, goal: Goal, standstill: u64) -> Verdict {
        self.tags.set_complete_aside();
        let (arena, outcomes) = (&self.arena, &self.arena.outcomes);
        if let Some(cause) = outcomes.cancellation() {
            let tags = self.tags.incomplete();
            tags.for_each(|entry| entry.tag.release_waiting(arena, SUBMITTER, Some(cause)));
            return Verdict::Moved;
        }
        let mut graph = self.waiting_graph();
        graph.follow_notifiers();
        // A notifier may have been used while we looked.
        if arena.standstill() != Some(standstill) {
            return Verdict::Moved;
        }
        let deadlocks = graph.deadlocks(|task| match goal {
            Goal::Task(wanted) | Goal::TaskUnlessStuck(wanted) => task == wanted,
            _ => true,
        });
        if deadlocks.is_empty() {
            return Verdict::Notifiers;
        } else if let Goal::TaskUnlessStuck(_) = goal {
            return Verdict::Stuck;
        }
        // All are recorded before any task moves, so that who is blamed does not depend on timing.
        let fail = |Deadlock { task, tag, fault }| {
            outcomes.fail(task.seq, fault.of_task(&task.origin()));
            (tag, task.seq)
        };
        for (tag, cause) in deadlocks.into_iter().map(fail).collect::<Vec<_>>() {
            tag.release_waiting(arena, SUBMITTER, Some(cause));
        }
        Verdict::Moved
    }

    fn waiting_graph(&self) -> Graph {
        let mut tasks: Vec<_> = self.pool.unfinished().collect();
        tasks.sort_unstable_by_key(|task| task.seq);
        let mut tags: Vec<_> = self.tags.incomplete().collect();
        tags.sort_by_key(|entry| entry.tag.number);
        let task_index = |seq| tasks.binary_search_by_key(&seq, |task| task.seq).ok();
        let tag_index: HashMap<_, _> = (tags.iter().map(|entry| Arc::as_ptr(&entry.tag)))
            .zip(tasks.len()..)
            .collect();

        let task_vertices = tasks.iter().map(|&task| Vertex {
            item: Item::Task(task),
            needs: Vec::new(),
            declared: Vec::new(),
            can_finish: false,
        });
        let tag_vertices = tags.iter().map(|entry| Vertex {
            item: Item::Tag(entry.tag.clone()),
            needs: (entry.tasks.iter().filter_map(|task| task_index(task.seq))).collect(),
            declared: (entry.follows.iter())
                .filter_map(|tag| tag_index.get(&Arc::as_ptr(tag)).copied())
                .collect(),
            can_finish: entry.tag.notifier().is_some(),
        });
        let mut vertices: Vec<_> = task_vertices.chain(tag_vertices).collect();
        for index in 0..vertices.len() {
            let waiting = match &vertices[index].item {
                Item::Task(task) => task.successors(),
                Item::Tag(tag) => tag.waiting(),
            };
            for waiter in waiting.into_iter().filter_map(task_index) {
                vertices[waiter].needs.push(index);
            }
        }
        Graph(vertices)
    }
}

impl Graph {
    /// Marks all that would finish if every notifier were used.
    fn follow_notifiers(&mut self) {
        let mut dependents = vec![Vec::new(); self.0.len()];
        let mut missing = Vec::new();
        for (index, vertex) in self.0.iter().enumerate() {
            (vertex.needs.iter()).for_each(|&need| dependents[need].push(index));
            missing.push(match vertex.item {
                Item::Task(_) => vertex.needs.len(),
                Item::Tag(_) => 1,
            });
        }
        let mut finished: Vec<_> = (0..self.0.len())
            .filter(|&v| self.0[v].can_finish)
            .collect();
        while let Some(index) = finished.pop() {
            for &dependent in &dependents[index] {
                if !self.0[dependent].can_finish {
                    missing[dependent] -= 1;
                    self.0[dependent].can_finish = missing[dependent] == 0;
                    finished.extend(self.0[dependent].can_finish.then_some(dependent));
                }
            }
        }
    }

    /// A depth-first search from the `wanted` tasks, without recursion since chains are long.
    fn deadlocks(&self, wanted: impl Fn(TaskRef) -> bool) -> Vec<Deadlock> {
        let mut seen: Vec<_> = self.0.iter().map(|vertex| vertex.can_finish).collect();
        let mut depth_on_path = vec![None; self.0.len()];
        let (mut circles, mut dead_ends) = (Vec::new(), Vec::new());
        for start in (0..self.0.len()).filter(|&v| self.task(v).is_some_and(&wanted)) {
            let (mut path, mut choices) = (Vec::new(), vec![vec![start].into_iter()]);
            while let Some(remaining) = choices.last_mut() {
                let Some(next) = remaining.next() else {
                    choices.pop();
                    if let Some(left) = path.pop() {
                        depth_on_path[left] = None;
                    }
                    continue;
                };
                if let Some(depth) = depth_on_path[next] {
                    circles.extend(self.circle(&path, depth));
                } else if !std::mem::replace(&mut seen[next], true) {
                    depth_on_path[next] = Some(path.len());
                    path.push(next);
                    let mut onward = &self.0[next].needs;
                    if onward.is_empty() {
                        dead_ends.extend(self.dead_end(&path));
                        onward = &self.0[next].declared;
                    }
                    choices.push(onward.clone().into_iter());
                }
            }
        }
        // A task's first explanation counts, and a circle says more.
        circles.append(&mut dead_ends);
        circles
    }

    fn task(&self, index: usize) -> Option<TaskRef> {
        match self.0[index].item {
            Item::Task(task) => Some(task),
            Item::Tag(_) => None,
        }
    }

    /// `None` unless these are a task and a tag. `why` continues a sentence about the tag.
    fn deadlock(&self, task: usize, tag: usize, kind: ErrorKind, why: &str) -> Option<Deadlock> {
        let (task, Item::Tag(tag)) = (self.task(task)?, &self.0[tag].item) else {
            return None;
        };
        let fault = Fault::new(kind, format!("waits for tag {}, which {why}", tag.number));
        let tag = tag.clone();
        Some(Deadlock { task, tag, fault })
    }

    /// `path` ends at a tag with no task and no notifier.
    fn dead_end(&self, path: &[usize]) -> Option<Deadlock> {
        let &[task, tag] = path.last_chunk()?;
        let why = "nothing can complete: it has no task and no notifier";
        self.deadlock(task, tag, ErrorKind::TagUnreachable, why)
    }

    /// The last vertex of `path` needs the one at `depth`.
    fn circle(&self, path: &[usize], depth: usize) -> Option<Deadlock> {
        let describe = |&index: &usize| match &self.0[index].item {
            Item::Task(task) => task.origin().to_string(),
            Item::Tag(tag) => format!("tag {}", tag.number),
        };
        let circle = &path[depth..];
        let mut steps: Vec<_> = circle.iter().take(SHOWN_STEPS).map(describe).collect();
        if circle.len() > SHOWN_STEPS {
            steps.push(format!("{} more", circle.len() - SHOWN_STEPS));
        }
        steps.push(describe(&circle[0]));
        let why = format!("is held up by a cycle: {}", steps.join(" -> "));
        let blame = |task, tag| self.deadlock(task, tag, ErrorKind::TagCycle, &why);
        let mut on_path = path.windows(2).rev();
        blame(*path.last()?, path[depth]).or_else(|| on_path.find_map(|w| blame(w[0], w[1])))
    }
}
