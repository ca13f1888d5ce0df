//! Tags: numbers that order tasks which may not exist yet.

use super::Flow;
use crate::error::{Error, ErrorKind, Fault};
use crate::local::TaskOptions;
use crate::origin::Origin;
use crate::sched::Notifier;

impl Flow {
    /// Makes the task of `tag`, which must be yet to come, wait for the tags in `earlier`.
    #[track_caller]
    pub fn tag_after(&mut self, tag: u64, earlier: &[u64]) -> Result<(), Error> {
        if self.tag_has_task(tag) {
            let message = format!("tag {tag} is given dependencies after its task was submitted");
            return Err(Fault::new(ErrorKind::InvalidArgument, message).at_caller());
        }
        let tags = &mut self.local.tags;
        let earlier: Vec<_> = earlier.iter().map(|&tag| tags.get(tag)).collect();
        tags.entry(tag).follows.extend(earlier);
        Ok(())
    }

    /// Whether a task that completes `tag` has been submitted.
    pub fn tag_has_task(&self, tag: u64) -> bool {
        self.local.tags.has_task(tag)
    }

    /// Lets any thread complete `tag`.
    #[track_caller]
    pub fn notifier(&mut self, tag: u64) -> Notifier {
        Notifier::new(self.local.arena.clone(), self.local.tags.get(tag))
    }

    /// Waits until `tag` is complete, and returns the failure of the task that completed it.
    #[track_caller]
    pub fn wait_tag(&mut self, tag: u64) -> Result<(), Error> {
        self.local.check_can_wait("a tag")?;
        let mut options = TaskOptions::internal(Origin::here("wait_tag"));
        options.add_after_tag(tag);
        options.priority = i32::MAX;
        let task = self.submit(&[], options, |_| Ok(()));
        self.wait(task)
    }

    /// Forgets `tag`. Its tasks, notifiers and dependents so far keep their order, and from here
    /// on the number names a new tag.
    pub fn release_tag(&mut self, tag: u64) {
        self.local.tags.release(tag);
    }
}
