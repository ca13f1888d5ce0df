//! A flow's tags by number, and the tasks that complete them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::order::push_pruning;
use crate::sched::{Tag, TaskRef};
use crate::task::Seq;
use crate::trace::FlowLog;

#[derive(Default)]
pub(crate) struct Tags {
    /// Those that were incomplete when last looked at.
    open: HashMap<u64, Entry>,
    complete: HashMap<u64, Entry>,
    /// Released, but perhaps still waited for.
    released: Vec<Entry>,
    /// For a trace: the tags that each task waited for.
    pub(super) awaited: BTreeMap<Seq, Vec<Arc<Tag>>>,
}

pub(crate) struct Entry {
    pub(super) tag: Arc<Tag>,
    /// The tags that this one's tasks wait for.
    pub(crate) follows: Vec<Arc<Tag>>,
    pub(super) tasks: Vec<TaskRef>,
}

impl Tags {
    /// Whether a task may be waiting for a tag.
    pub(super) fn any(&self) -> bool {
        !self.open.is_empty() || !self.released.is_empty()
    }

    /// Keeps `incomplete` from going over the same complete tags again and again.
    pub(super) fn set_complete_aside(&mut self) {
        let complete = (self.open).extract_if(|_, entry| entry.tag.completion().is_some());
        self.complete.extend(complete);
        self.open.shrink_to(2 * self.open.len());
    }

    pub(super) fn incomplete(&self) -> impl Iterator<Item = &Entry> {
        let all = self.open.values().chain(&self.released);
        all.filter(|entry| entry.tag.completion().is_none())
    }

    /// The tags that tasks are waiting for, each with the line that made its notifier.
    pub(crate) fn awaited_notifiers(&self) -> Vec<String> {
        let tags = self.incomplete().map(|entry| &entry.tag);
        let mut awaited: Vec<_> = tags.filter(|tag| !tag.waiting().is_empty()).collect();
        awaited.sort_by_key(|tag| tag.number);
        let describe =
            |tag: &Arc<Tag>| Some(format!("tag {} from {}", tag.number, tag.notifier()?));
        awaited.into_iter().filter_map(describe).collect()
    }

    /// Makes each traced task follow the tasks that completed its tags.
    pub(super) fn add_edges(&self, log: &mut FlowLog, cause_of: impl Fn(Seq) -> Option<Seq>) {
        // A task that was failed for a deadlock did not wait for its tag's task after all.
        for (&task, tags) in (self.awaited.iter()).filter(|&(&task, _)| cause_of(task).is_none()) {
            let completers = tags.iter().filter_map(|tag| tag.completion()?.by);
            log.tasks[task as usize - 1].after.extend(completers);
        }
    }

    pub(crate) fn has_task(&self, tag: u64) -> bool {
        (self.open.get(&tag).or(self.complete.get(&tag)))
            .is_some_and(|entry| !entry.tasks.is_empty())
    }

    pub(crate) fn release(&mut self, tag: u64) {
        self.complete.remove(&tag);
        if let Some(mut entry) = self.open.remove(&tag) {
            entry.follows.clear();
            // A tag that only its entry refers to can get no new dependents.
            push_pruning(&mut self.released, entry, |Entry { tag, .. }| {
                tag.completion().is_none()
                    && (Arc::strong_count(tag) > 1 || !tag.waiting().is_empty())
            });
        }
    }

    pub(crate) fn entry(&mut self, number: u64) -> &mut Entry {
        let entries = match self.complete.contains_key(&number) {
            true => &mut self.complete,
            false => &mut self.open,
        };
        entries.entry(number).or_insert_with(|| Entry {
            tag: Arc::new(Tag::new(number)),
            follows: Vec::new(),
            tasks: Vec::new(),
        })
    }

    pub(crate) fn get(&mut self, number: u64) -> Arc<Tag> {
        self.entry(number).tag.clone()
    }

    /// Lets `task` complete the tag, and adds the tags that it must wait for to `waits_for`.
    pub(super) fn add_task(
        &mut self,
        number: u64,
        task: TaskRef,
        waits_for: &mut Vec<Arc<Tag>>,
    ) -> Arc<Tag> {
        let entry = self.entry(number);
        push_pruning(&mut entry.tasks, task, |task| !task.is_done());
        waits_for.extend(entry.follows.iter().cloned());
        entry.tag.clone()
    }
}
