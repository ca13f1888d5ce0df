//! Tags: numbers that order tasks which may not exist yet.

use anabranch_core::FrontEnd;

use crate::{Flow, Notifier, Result};

impl Flow<'_> {
    /// Declares that the task of `tag` waits for the tags in `earlier`, which need no task yet.
    /// Declarations add up.
    ///
    /// # Errors
    /// If a task with [`tag`](crate::With::tag) has already been submitted.
    #[track_caller]
    pub fn tag_after(&mut self, tag: u64, earlier: &[u64]) -> Result {
        self.core.engine.tag_after(tag, earlier)
    }

    /// Lets another thread complete `tag`. For a task to do so, use [`tag`](crate::With::tag).
    #[track_caller]
    pub fn notifier(&mut self, tag: u64) -> Notifier {
        self.core.engine.notifier(tag)
    }

    /// Waits until `tag` is complete. While it has no task, this first runs the pending
    /// [`then`](crate::With::then) callbacks in order of submission, since one may submit it.
    ///
    /// # Errors
    /// The failure of the tag's task, a cycle, or that nothing can complete the tag.
    #[track_caller]
    pub fn wait_tag(&mut self, tag: u64) -> Result {
        self.run_callbacks_for_tag(tag)?;
        self.core.engine.wait_tag(tag)
    }

    /// Forgets `tag`, so that a long flow does not grow. What was submitted keeps its order, and
    /// from here on the number names a new tag.
    pub fn release_tag(&mut self, tag: u64) {
        self.core.engine.release_tag(tag);
    }
}
