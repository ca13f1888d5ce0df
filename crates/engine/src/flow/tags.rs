//! Tags: numbers that order tasks which may not exist yet.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Flow, TaskOptions};
use crate::data::push_pruning;
use crate::error::{Error, ErrorKind, Fault};
use crate::sched::{Notifier, Tag};
use crate::task::{Origin, Seq, TaskRef};
use crate::trace::FlowLog;

#[derive(Default)]
pub(super) struct Tags {
    /// Those that were incomplete when last looked at.
    open: HashMap<u64, Entry>,
    complete: HashMap<u64, Entry>,
    /// Released, but perhaps still waited for.
    released: Vec<Entry>,
    /// For a trace: the tags that each task waited for.
    pub(super) awaited: BTreeMap<Seq, Vec<Arc<Tag>>>,
}

pub(super) struct Entry {
    pub(super) tag: Arc<Tag>,
    /// The tags that this one's tasks wait for.
    pub(super) follows: Vec<Arc<Tag>>,
    pub(super) tasks: Vec<TaskRef>,
}

impl Tags {
    /// Whether a task may be waiting for a tag.
    pub(super) fn any(&self) -> bool {
        !self.open.is_empty() || !self.released.is_empty()
    }

    /// Keeps `incomplete` from going over the same complete tags again and again.
    pub(super) fn set_complete_aside(&mut self) {
        let complete = self
            .open
            .extract_if(|_, entry| entry.tag.completion().is_some());
        self.complete.extend(complete);
        self.open.shrink_to(2 * self.open.len());
    }

    pub(super) fn incomplete(&self) -> impl Iterator<Item = &Entry> {
        let all = self.open.values().chain(&self.released);
        all.filter(|entry| entry.tag.completion().is_none())
    }

    /// Makes each traced task follow the tasks that completed its tags.
    pub(super) fn add_edges(&self, log: &mut FlowLog, cause_of: impl Fn(Seq) -> Option<Seq>) {
        // A task that was failed for a deadlock did not wait for its tag's task after all.
        for (&task, tags) in (self.awaited.iter()).filter(|&(&task, _)| cause_of(task).is_none()) {
            let completers = tags.iter().filter_map(|tag| tag.completion()?.by);
            log.records[task as usize - 1].after.extend(completers);
        }
    }

    fn entry(&mut self, number: u64) -> &mut Entry {
        let is_complete = self.complete.contains_key(&number);
        let entries = if is_complete {
            &mut self.complete
        } else {
            &mut self.open
        };
        entries.entry(number).or_insert_with(|| Entry {
            tag: Arc::new(Tag::new(number)),
            follows: Vec::new(),
            tasks: Vec::new(),
        })
    }

    pub(super) fn get(&mut self, number: u64) -> Arc<Tag> {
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

impl Flow {
    /// Makes the task of `tag`, which must be yet to come, wait for the tags in `earlier`.
    #[track_caller]
    pub fn tag_after(&mut self, tag: u64, earlier: &[u64]) -> Result<(), Error> {
        if self.tag_has_task(tag) {
            let message = format!("tag {tag} is given dependencies after its task was submitted");
            return Err(Fault::new(ErrorKind::InvalidArgument, message).at_caller());
        }
        let earlier: Vec<_> = earlier.iter().map(|&tag| self.tags.get(tag)).collect();
        self.tags.entry(tag).follows.extend(earlier);
        Ok(())
    }

    /// Whether a task that completes `tag` has been submitted.
    pub fn tag_has_task(&self, tag: u64) -> bool {
        (self.tags.open.get(&tag).or(self.tags.complete.get(&tag)))
            .is_some_and(|entry| !entry.tasks.is_empty())
    }

    /// Lets any thread complete `tag`.
    #[track_caller]
    pub fn notifier(&mut self, tag: u64) -> Notifier {
        Notifier::new(self.arena.clone(), self.tags.get(tag))
    }

    /// Waits until `tag` is complete, and returns the failure of the task that completed it.
    #[track_caller]
    pub fn wait_tag(&mut self, tag: u64) -> Result<(), Error> {
        self.check_can_wait("a tag")?;
        let mut options = TaskOptions::internal(Origin::here("wait_tag"));
        options.add_after_tag(tag);
        options.priority = i32::MAX;
        let task = self.submit(&[], options, |_| Ok(()));
        self.wait(task)
    }

    /// Forgets `tag`. Its tasks, notifiers and dependents so far keep their order, and from here
    /// on the number names a new tag.
    pub fn release_tag(&mut self, tag: u64) {
        self.tags.complete.remove(&tag);
        if let Some(mut entry) = self.tags.open.remove(&tag) {
            entry.follows.clear();
            // A tag that only its entry refers to can get no new dependents.
            push_pruning(&mut self.tags.released, entry, |Entry { tag, .. }| {
                tag.completion().is_none()
                    && (Arc::strong_count(tag) > 1 || !tag.waiting().is_empty())
            });
        }
    }
}
