//! When `then` callbacks run. They follow the order of submission, and never the timing.
//!
//! A callback is the program's own code, and submits through its front end. So the front end keeps
//! the list and makes the calls, and the rules here say which comes next.

use std::collections::BTreeMap;
use std::ops::DerefMut;

use anabranch_engine::TaskId;

use crate::Flow;

/// The callbacks that a flow has yet to run.
pub struct Callbacks<C> {
    /// By their tasks' positions.
    due: BTreeMap<u64, (TaskId, C)>,
    /// Waits run only the callbacks from this position on. Inside a callback, that is those which
    /// it added, so callbacks do not nest ever deeper.
    pub first_due: u64,
}

impl<C> Default for Callbacks<C> {
    fn default() -> Self {
        let due = BTreeMap::new();
        Self { due, first_due: 0 }
    }
}

impl<C> Callbacks<C> {
    /// `callback` is to run if `task` succeeds.
    pub fn add(&mut self, task: TaskId, callback: C) {
        self.due.insert(task.position(), (task, callback));
    }

    /// Takes out the callbacks from position `first` on, for the caller to drop.
    pub fn take_from(&mut self, first: u64) -> impl Sized + use<C> {
        self.due.split_off(&first)
    }

    /// Each of them.
    pub fn iter(&self) -> impl Iterator<Item = &C> {
        self.due.values().map(|(_, callback)| callback)
    }

    fn first_task_from(&self, position: u64) -> Option<TaskId> {
        Some(self.due.range(position..).next()?.1.0)
    }
}

/// A language's side of a flow.
pub trait FrontEnd {
    /// The program's code.
    type Callback;
    /// What that code, or a wait, may fail with.
    type Error;

    /// The list, which is not held during any other call.
    fn callbacks(&mut self) -> impl DerefMut<Target = Callbacks<Self::Callback>>;

    /// Calls `question`, which does not wait.
    fn ask<R>(&mut self, question: impl FnOnce(&Flow) -> R) -> Result<R, Self::Error>;

    /// Calls `wait` on a thread that may run tasks.
    fn block<R: Send + 'static>(
        &mut self,
        wait: impl FnOnce(&mut Flow) -> R + Send + 'static,
    ) -> Result<R, Self::Error>;

    /// Runs the program's code.
    fn invoke(&mut self, callback: Self::Callback) -> Result<(), Self::Error>;

    /// Runs the callback of a task that has succeeded, if it has one.
    fn run_callback_of(&mut self, task: TaskId) -> Result<(), Self::Error> {
        let Some((_, callback)) = self.callbacks().due.remove(&task.position()) else {
            return Ok(());
        };
        let first_added = self.ask(|flow| flow.engine.next_position())?;
        let outer = std::mem::replace(&mut self.callbacks().first_due, first_added);
        let result = self.invoke(callback);
        self.callbacks().first_due = outer;
        result
    }

    /// Runs every callback from position `first` on, in order, and those that they add.
    fn run_callbacks_from(&mut self, first: u64) -> Result<(), Self::Error> {
        loop {
            run_until(self, first, |_| false)?;
            let Some(stuck) = self.callbacks().first_task_from(first) else {
                return Ok(());
            };
            // Nothing is left that could free the stuck tasks, so this fails the first.
            self.block(move |flow| flow.engine.settle(stuck))?;
        }
    }

    /// Runs the callbacks that are due, until one has submitted the task of `tag`.
    fn run_callbacks_for_tag(&mut self, tag: u64) -> Result<(), Self::Error> {
        let first = self.callbacks().first_due;
        run_until(self, first, |flow| flow.engine.tag_has_task(tag))
    }
}

/// A callback whose task is stuck on a tag lets later ones go first, as they may submit that tag's
/// task.
fn run_until<F: FrontEnd + ?Sized>(
    front_end: &mut F,
    first: u64,
    is_enough: impl Fn(&Flow) -> bool,
) -> Result<(), F::Error> {
    let (mut from, mut ran_any) = (first, false);
    loop {
        let next = front_end.callbacks().first_task_from(from);
        let task = match next {
            None if std::mem::take(&mut ran_any) => {
                from = first;
                continue;
            }
            Some(task) if !front_end.ask(&is_enough)? => task,
            _ => return Ok(()),
        };
        from = task.position() + 1;
        let succeeded = front_end.block(move |Flow { engine, .. }| {
            engine.wait_unless_stuck(task).then(|| engine.settle(task))
        })?;
        match succeeded {
            Some(true) => {
                ran_any = true;
                front_end.run_callback_of(task)?;
            }
            Some(false) => {
                // Dropping it runs the program's code, so the list is let go of first.
                let _unused = front_end.callbacks().due.remove(&task.position());
            }
            None => {}
        }
    }
}
