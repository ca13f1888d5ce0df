//! Everything about a task but its accesses and its body.

use super::TaskId;
use crate::coherence::Use;
use crate::error::{ErrorKind, Fault};
use crate::origin::{Name, Origin};
use crate::place::Selection;
use crate::sched::OnDone;

/// A task's options. The common ones need no allocation.
pub struct TaskOptions {
    /// Its name and the caller's line.
    pub origin: Origin,
    /// Among ready tasks, a larger one runs first.
    pub priority: i32,
    /// For traces, as `0xRRGGBB`.
    pub color: Option<u32>,
    pub(crate) rare: Option<Box<Rare>>,
}

#[derive(Default)]
pub(crate) struct Rare {
    pub(crate) worker: Option<usize>,
    pub(crate) rank: Option<usize>,
    pub(crate) after_tasks: Vec<TaskId>,
    pub(crate) after_tags: Vec<u64>,
    pub(crate) completes: Option<u64>,
    pub(crate) label: Option<u64>,
    pub(crate) variant: Option<Name>,
    pub(crate) on_done: Option<OnDone>,
    pub(crate) refusal: Option<Fault>,
    pub(crate) held_bytes: usize,
    /// Its accesses to arrays that devices may hold.
    pub(crate) uses: Vec<Use>,
    pub(crate) selection: Option<Selection>,
    /// It moves its array, and does not need it on the host.
    pub(crate) is_hint: bool,
    /// It frees data, and is in no hurry to.
    pub(crate) is_release: bool,
    pub(crate) internal: bool,
    /// A join, a release or a hint: no scope waits for it, and skipping it is no news.
    pub(crate) bookkeeping: bool,
}

impl Rare {
    pub(crate) fn bookkeeping() -> Self {
        Self {
            internal: true,
            bookkeeping: true,
            ..Self::default()
        }
    }
}

impl TaskOptions {
    /// The defaults, for a task submitted by the caller. The name may be empty.
    #[inline]
    #[track_caller]
    pub fn new(name: &'static str) -> Self {
        Self {
            origin: Origin::here(name),
            priority: 0,
            color: None,
            rare: None,
        }
    }

    /// For a task of the runtime's own, which traces set apart from the program's.
    pub fn internal(origin: Origin) -> Self {
        let mut options = Self::new("");
        options.origin = origin;
        options.rare().internal = true;
        options
    }

    pub(crate) fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// Only this worker runs the task. Worker 0 is the submitting thread.
    pub fn set_worker(&mut self, worker: usize) {
        self.rare().worker = Some(worker);
    }

    /// This rank of a distributed flow runs the task, whoever owns its data.
    pub fn set_rank(&mut self, rank: usize) {
        self.rare().rank = Some(rank);
    }

    /// Whether only one worker may run the task.
    pub fn is_placed(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.worker.is_some())
    }

    /// The task follows `task`, and is skipped if that has no result.
    pub fn add_after(&mut self, task: TaskId) {
        self.rare().after_tasks.push(task);
    }

    /// The task waits for `tag`, and is skipped if the tag's task has no result.
    pub fn add_after_tag(&mut self, tag: u64) {
        self.rare().after_tags.push(tag);
    }

    /// The task waits for what `tag` was declared to follow, and then completes it.
    pub fn set_tag(&mut self, tag: u64) {
        if let Some(first) = self.rare().completes.take_if(|first| *first != tag) {
            let message = format!("is given the tags {first} and {tag}, but can complete only one");
            self.refuse(Fault::new(ErrorKind::InvalidArgument, message));
        }
        self.rare().completes = Some(tag);
    }

    /// A number for traces that orders nothing.
    pub fn set_label(&mut self, label: u64) {
        self.rare().label = Some(label);
    }

    /// For traces: which of its codelet's variants the task runs.
    pub fn set_variant(&mut self, variant: Name) {
        self.rare().variant = Some(variant);
    }

    /// Counts `bytes` against the window until the task is done.
    pub fn hold_bytes(&mut self, bytes: usize) {
        self.rare().held_bytes = bytes;
    }

    /// Runs after the body and earlier callbacks, before the task counts as done.
    pub fn add_on_done(&mut self, callback: OnDone) {
        let on_done = &mut self.rare().on_done;
        *on_done = Some(match on_done.take() {
            None => callback,
            Some(earlier) => Box::new(move |outcome| {
                earlier(outcome);
                callback(outcome);
            }),
        });
    }

    /// The task fails with `fault` instead of running, and poisons what it would have written.
    /// The first refusal counts.
    pub fn refuse(&mut self, fault: Fault) {
        self.rare().refusal.get_or_insert(fault);
    }
}
