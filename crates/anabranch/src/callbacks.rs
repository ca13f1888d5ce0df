//! When `then` callbacks run.

use crate::flow::Callback;
use crate::{Flow, Result};

impl<'env> Flow<'env> {
    pub(crate) fn run_callback(&mut self, callback: Callback<'env>) -> Result {
        let outer = std::mem::replace(&mut self.first_due, self.core.next_position());
        let result = callback(self);
        self.first_due = outer;
        result
    }

    /// Unless `result` is an error, runs every callback from position `first` on. None is left.
    pub(crate) fn run_all_callbacks<R>(&mut self, first: u64, result: Result<R>) -> Result<R> {
        let result = result.and_then(|value| {
            while self.run_callbacks(first, |_| false)? {
                // Nothing is left that could free the stuck tasks, so this fails the first.
                if let Some((_, &(task, _))) = self.due.range(first..).next() {
                    self.core.settle(task.0);
                }
            }
            Ok(value)
        });
        drop(self.due.split_off(&first));
        result
    }

    /// Runs callbacks from position `first` on, in order, until there is `enough`. One whose task
    /// is stuck on a tag lets later ones go first, as they may submit that tag's task. Returns
    /// whether any is left.
    pub(crate) fn run_callbacks(
        &mut self,
        first: u64,
        enough: impl Fn(&Self) -> bool,
    ) -> Result<bool> {
        let (mut from, mut ran_any) = (first, false);
        while !enough(self) {
            let Some((&position, &(task, _))) = self.due.range(from..).next() else {
                if !std::mem::take(&mut ran_any) {
                    break;
                }
                from = first;
                continue;
            };
            from = position + 1;
            if self.core.wait_unless_stuck(task.0)
                && let Some((_, callback)) = self.due.remove(&position)
                && self.core.settle(task.0)
            {
                ran_any = true;
                self.run_callback(callback)?;
            }
        }
        Ok(self.due.range(first..).next().is_some())
    }
}
