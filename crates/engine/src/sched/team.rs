//! Fork and join within one task, on whichever threads are idle.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scoped::{ScopedFn, SharedFn};
use super::{Canceller, Running, current_worker};
use crate::sync::{Mutex, Padded};

/// The threads that may help with one task.
pub struct Team<'a> {
    task: &'a mut dyn TeamTask,
    threads: usize,
}

/// Hides the second lifetime of a `&mut Running`.
trait TeamTask {
    fn fork(&mut self, helpers: usize, code: SharedFn<'_>);
    fn untimed(&mut self) -> &mut Duration;
    fn canceller(&self) -> Canceller;
}

impl Running<'_> {
    /// A team of at most `threads`, this one included.
    pub fn team(&mut self, threads: usize) -> Team<'_> {
        Team {
            task: self,
            threads: threads.max(1),
        }
    }
}

impl Team<'_> {
    /// The most threads that take part, the task's own included.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// That of the task's flow.
    #[doc(hidden)]
    pub fn canceller(&self) -> Canceller {
        self.task.canceller()
    }

    /// Calls `work` on this thread and on those that are idle, and returns when all calls have.
    /// Each call is given the items that its thread claims, so it can set up once for many.
    ///
    /// A thread starts on a run of neighbouring items, the same one each time, and then takes from
    /// the ends of the others' runs. A panic on any thread continues on this one.
    pub fn share<T: Send>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(&mut dyn Iterator<Item = T>) + Sync,
    ) {
        let mut items = Vec::from_iter(items).into_iter();
        let threads = self.threads.min(items.len());
        if threads <= 1 {
            return work(&mut items);
        }
        let run = |left| {
            let length = items.len() / left;
            Padded(Mutex::new(VecDeque::from_iter(items.by_ref().take(length))))
        };
        let runs: Vec<_> = (1..=threads).rev().map(run).collect();
        self.task.fork(threads - 1, &|| {
            let (own, mut turn) = (current_worker().unwrap_or(0), 0);
            work(&mut std::iter::from_fn(|| {
                while turn < threads {
                    let mut run = runs[(own + turn) % threads].lock();
                    match if turn == 0 {
                        run.pop_front()
                    } else {
                        run.pop_back()
                    } {
                        None => turn += 1,
                        item => return item,
                    }
                }
                None
            }));
        });
    }

    /// Runs `work` without counting it in the task's cost. It is for what later calls will not
    /// repeat, such as filling a cache.
    pub fn untimed<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let (before, started) = (*self.task.untimed(), Instant::now());
        let result = work(self);
        *self.task.untimed() = before + started.elapsed();
        result
    }
}

impl TeamTask for Running<'_> {
    fn fork(&mut self, helpers: usize, code: SharedFn<'_>) {
        let scoped = Arc::new(ScopedFn::default());
        let shared = scoped.clone();
        let help = move || {
            shared.help();
            Ok(())
        };
        scoped.share(code, || {
            self.share(helpers, Arc::new(help));
            code();
        });
    }

    fn untimed(&mut self) -> &mut Duration {
        &mut self.untimed
    }

    fn canceller(&self) -> Canceller {
        Canceller(self.arena.clone())
    }
}

impl std::fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Team({} threads)", self.threads)
    }
}
