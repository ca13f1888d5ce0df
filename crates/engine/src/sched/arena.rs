//! The part of a flow that every thread shares.
//!
//! The submitter sleeps by the same argument as the workers (see `sleep`): it says that it is
//! asleep, passes a fence and checks its condition again, while whoever changes that condition
//! passes a fence and looks whether it is asleep.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use super::nesting::Nesting;
use super::outcome::Outcomes;
use super::queue::Queues;
use super::{
    Awaited, Dispatcher, Parent, Ready, SUBMITTER, SharedNodes, WorkerPool, context, rayon,
};
use crate::coherence::{CopyReporter, Purpose};
use crate::error::{Error, ErrorKind, Fault};
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Padded, Parker, fence};
use crate::task::Seq;
use crate::trace::{Event, Events};

/// How many call sites can ask for their tasks' durations at once.
pub(crate) const PROBE_SITES: usize = 16;

/// `visits` counts those present in its low half, and all arrivals in its high half.
const ARRIVAL: u64 = 1 << 32 | 1;
const PRESENT: u64 = u32::MAX as u64;

pub(crate) struct Arena {
    /// The flow's. A flow that is opened later has a larger one.
    pub(crate) id: u64,
    /// The id of the flow that this one is nested in at whatever depth, or its own.
    pub(super) outermost: u64,
    pub(crate) queues: Queues,
    /// For the watchdog: the flow's tasks, and what its submitter last slept for in this wait.
    pub(crate) nodes: SharedNodes,
    pub(crate) awaited: Mutex<Option<Awaited>>,
    pub(crate) outcomes: Outcomes,
    pub(crate) events: Option<Events>,
    /// Present from the first task that has the choice of a device.
    pub(crate) dispatcher: OnceLock<Box<dyn Dispatcher>>,
    /// Finished tasks that a thread may keep to itself before it adds them to the count.
    pub(crate) report_batch: u32,
    /// Nanoseconds that each call site's last probed task took.
    pub(crate) probes: Padded<[AtomicU32; PROBE_SITES]>,
    pub(super) pool: Arc<WorkerPool>,
    pub(super) nesting: Nesting,
    /// Whether it is on the pool's active list.
    pub(super) is_listed: AtomicBool,
    this: Weak<Self>,
    progress: Padded<Progress>,
    pub(super) submitter: Arc<Submitter>,
}

#[derive(Default)]
struct Progress {
    finished: AtomicU64,
    /// Threads that run or release tasks here, and completions that are outstanding.
    visits: AtomicU64,
    /// Memory that only unfinished tasks keep alive.
    held_bytes: AtomicUsize,
}

/// The thread that opened a flow, as those who wake it see it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Submitter {
    /// Its worker index, which is 0 unless the flow is nested.
    pub(super) worker: usize,
    asleep: AtomicBool,
    wake_at_finished: AtomicU64,
    parker: Parker,
}

impl Submitter {
    /// The caller has passed a fence since its change.
    #[inline]
    fn wake_if(&self, concerned: impl FnOnce() -> bool) {
        if self.asleep.load(Acquire) && concerned() && self.asleep.swap(false, Relaxed) {
            self.parker.unpark();
        }
    }
}

impl Arena {
    pub(crate) fn open(
        pool: &Arc<WorkerPool>,
        parent: Option<&Parent>,
        window: usize,
        events: Option<Events>,
    ) -> Arc<Self> {
        static NEXT_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let within = parent.and_then(Parent::on_same_workers);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let arena = Arc::new_cyclic(|this| Self {
            id,
            outermost: within.map_or(id, |(parent, _)| parent.outermost),
            queues: Queues::new(pool.threads),
            nodes: SharedNodes::default(),
            awaited: Mutex::default(),
            outcomes: Outcomes::default(),
            events,
            dispatcher: OnceLock::new(),
            // All threads together hide at most a quarter of the window.
            report_batch: (window / (4 * pool.threads)).clamp(1, 128) as u32,
            probes: Padded(std::array::from_fn(|_| AtomicU32::new(u32::MAX))),
            pool: pool.clone(),
            nesting: within.map_or_else(Nesting::default, |(parent, worker)| {
                Nesting::within(parent, worker)
            }),
            is_listed: AtomicBool::new(false),
            this: this.clone(),
            progress: Padded::default(),
            submitter: Arc::new(Submitter {
                worker: within.map_or(0, |(_, worker)| worker),
                ..Submitter::default()
            }),
        });
        parent.inspect(|parent| parent.add_child(&arena));
        pool.watchdog.add(&arena);
        arena
    }

    /// For a flow whose tasks are all done.
    pub(crate) fn close(&self, parent: Option<&Parent>) {
        self.pool.active.remove(self);
        self.pool.watchdog.remove(self);
        self.nodes.clear();
        parent.inspect(|parent| parent.remove_child(self));
        self.outcomes.clear();
    }

    /// The worker index of the submitter.
    pub(super) fn worker(&self) -> usize {
        self.submitter.worker
    }

    /// The worker that has `queue`. The submitter and worker 0 have each other's.
    pub(super) fn worker_with(&self, queue: usize) -> usize {
        match queue {
            SUBMITTER => self.worker(),
            _ if queue == self.worker() => 0,
            _ => queue,
        }
    }

    /// Calls `code`, in which the submitter runs tasks.
    #[inline(always)]
    pub(crate) fn as_submitter<R>(self: &Arc<Self>, code: impl FnOnce() -> R) -> R {
        context::enter(Some(self), Some(self.worker()), code)
    }

    /// Adds to the trace, if there is one.
    pub(crate) fn trace(&self, event: impl FnOnce() -> Event) {
        self.events.as_ref().inspect(|events| events.add(event()));
    }

    /// Queues a task that the owner of `queue` made ready.
    #[inline]
    pub(crate) fn push(&self, queue: usize, task: Ready) {
        if let Some(task) = self.divert(task) {
            self.push_ordinary(queue, std::iter::once(task));
        }
    }

    pub(crate) fn push_all(&self, queue: usize, tasks: Vec<Ready>) {
        let ordinary = Vec::from_iter(tasks.into_iter().filter_map(|task| self.divert(task)));
        self.push_ordinary(queue, ordinary.into_iter());
    }

    /// Queues a task that has a priority or a worker of its own or awaits one, and returns any other.
    #[inline]
    pub(super) fn divert(&self, task: Ready) -> Option<Ready> {
        let route = task.route();
        if route.priority == 0 && !route.has_extras {
            Some(task)
        } else {
            self.divert_special(task)
        }
    }

    fn divert_special(&self, mut task: Ready) -> Option<Ready> {
        if task.is_unplaced() {
            self.dispatcher()
                .report(self, None, &mut std::iter::once(task));
            return None;
        }
        match task.extras().as_ref().and_then(|extras| extras.worker) {
            Some(SUBMITTER) => {
                self.queues.push_to_mailbox(SUBMITTER, task);
                self.wake_submitter();
            }
            Some(queue) => {
                self.queues.push_to_mailbox(queue, task);
                self.list();
                self.pool.sleep.published_for(queue);
            }
            None if task.route().priority == 0 => return Some(task),
            None => {
                self.queues.push_ranked(task);
                self.published();
            }
        }
        None
    }

    #[inline]
    pub(super) fn push_ordinary(&self, queue: usize, tasks: impl Iterator<Item = Ready>) {
        if self.queues.push(queue, tasks) {
            self.published();
        }
    }

    #[inline]
    pub(crate) fn take(&self, queue: usize) -> Option<Ready> {
        let taken = self.queues.take(queue)?;
        if taken.published {
            self.published();
        }
        Some(taken.task)
    }

    fn published(&self) {
        self.list();
        self.pool.sleep.wake_searcher();
        self.submitter.wake_if(|| true);
        (self.nesting.ancestors.iter()).for_each(|ancestor| ancestor.wake_if(|| true));
    }

    /// Makes sure that searchers find this flow. It ends in a fence.
    #[inline]
    fn list(&self) {
        fence(SeqCst);
        if !self.is_listed.load(Relaxed) {
            (self.this.upgrade().into_iter()).for_each(|arena| self.pool.active.add(arena));
            fence(SeqCst);
        }
    }

    /// Ends the submitter's sleep, or the next one if it is awake.
    pub(super) fn wake_submitter(&self) {
        self.submitter.parker.unpark();
    }

    /// Sleeps until there is work, `finished` tasks are done, the last visitor leaves or somebody
    /// wakes us, unless `awake` finds that one of those has happened.
    pub(crate) fn sleep_submitter(
        &self,
        finished: u64,
        limit: Option<Duration>,
        awake: impl FnOnce() -> bool,
    ) {
        let submitter = &self.submitter;
        submitter.wake_at_finished.store(finished, Relaxed);
        submitter.asleep.store(true, Release);
        fence(SeqCst);
        if !self.queues.has_work(SUBMITTER) && !awake() {
            rayon::sleep(limit, |limit| submitter.parker.park(limit));
        }
        submitter.asleep.store(false, Relaxed);
    }

    pub(super) fn count_finished(&self, tasks: u32) {
        let finished = self.progress.finished.fetch_add(tasks.into(), AcqRel) + u64::from(tasks);
        fence(SeqCst);
        self.submitter
            .wake_if(|| finished >= self.submitter.wake_at_finished.load(Relaxed));
    }

    pub(crate) fn finished(&self) -> u64 {
        self.progress.finished.load(Acquire)
    }

    /// Call before taking or releasing a task, unless you are the submitter.
    pub(crate) fn enter(&self) {
        self.progress.visits.fetch_add(ARRIVAL, Relaxed);
        // Whoever sees a queue that we emptied must also see that we came.
        fence(Release);
    }

    pub(crate) fn leave(&self) {
        if self.progress.visits.fetch_sub(1, Release) & PRESENT == 1 {
            fence(SeqCst);
            self.submitter.wake_if(|| true);
        }
    }

    /// A stamp if no task is ready, running or completing. Equal stamps mean that nothing happened
    /// in between.
    pub(crate) fn standstill(&self) -> Option<u64> {
        let stamp = self.progress.visits.load(Acquire);
        let idle = stamp & PRESENT == 0 && self.queues.is_empty();
        fence(Acquire);
        (idle && self.progress.visits.load(Relaxed) == stamp).then_some(stamp)
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.progress.held_bytes.load(Relaxed)
    }

    pub(crate) fn hold_bytes(&self, bytes: usize) {
        self.progress.held_bytes.fetch_add(bytes, Relaxed);
    }

    pub(super) fn free_bytes(&self, bytes: usize) {
        self.progress.held_bytes.fetch_sub(bytes, Relaxed);
        fence(SeqCst);
        self.submitter.wake_if(|| true);
    }

    pub(crate) fn dispatcher(&self) -> &dyn Dispatcher {
        &**self.dispatcher.get().expect("it was told of the task")
    }

    /// Gives `code` a reporter that puts copies into the trace, as those of `task`.
    pub(crate) fn with_copy_reporter<R>(
        &self,
        purpose: Purpose,
        task: Option<Seq>,
        code: impl FnOnce(CopyReporter<'_>) -> R,
    ) -> R {
        let report = &|transfer| {
            self.trace(|| Event::Copied { task, transfer });
        };
        code(CopyReporter {
            purpose,
            report,
            is_traced: self.events.is_some(),
        })
    }
}

/// Cancels a flow, and the flows in its tasks, from any thread.
#[derive(Clone)]
pub struct Canceller(pub(crate) Arc<Arena>);

impl Canceller {
    /// Tasks that are running finish, and all others are skipped, later ones too. The waits that
    /// cover them fail with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        (self.0).cancel(Fault::new(ErrorKind::Cancelled, "the flow was cancelled"));
    }

    /// As [`Self::cancel`], and kernels that are running on the host stop too.
    #[doc(hidden)]
    pub fn interrupt(&self) {
        self.cancel();
        self.0.interrupt();
    }

    /// Fails once the flow is cancelled. A long task that returns this error counts as skipped.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        self.0.outcomes.cancellation_error().map_or(Ok(()), Err)
    }
}

impl std::fmt::Debug for Canceller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
