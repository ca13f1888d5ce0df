//! The part of a flow that every thread shares.
//!
//! The submitter sleeps by the same argument as the workers (see `sleep`): it says that it is
//! asleep, passes a fence and checks its condition again, while whoever changes that condition
//! passes a fence and looks whether it is asleep.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::outcome::Outcomes;
use super::queue::Queues;
use super::sleep::Sleep;
use super::{Crew, SUBMITTER};
use crate::coherence::{Errand, Purpose};
use crate::error::{ErrorKind, Fault};
use crate::place::{Placement, Placer};
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Padded, Parker, fence};
use crate::task::{Ready, Seq};
use crate::trace::Spans;

/// How many call sites can ask for their tasks' durations at once.
pub(crate) const PROBE_SITES: usize = 16;

/// `visits` counts those present in its low half, and all arrivals in its high half.
const ARRIVAL: u64 = 1 << 32 | 1;
const PRESENT: u64 = u32::MAX as u64;

pub(crate) struct Arena {
    pub(crate) queues: Queues,
    pub(crate) outcomes: Outcomes,
    pub(crate) spans: Option<Spans>,
    /// Present from the first task that has the choice of a device.
    pub(crate) placer: OnceLock<Placer>,
    /// Finished tasks that a thread may keep to itself before it adds them to the count.
    pub(crate) report_batch: u32,
    /// Nanoseconds that each call site's last probed task took.
    pub(crate) probes: Padded<[AtomicU32; PROBE_SITES]>,
    sleep: Arc<Sleep>,
    progress: Padded<Progress>,
    submitter: Padded<Submitter>,
}

#[derive(Default)]
struct Progress {
    finished: AtomicU64,
    /// Threads that run or release tasks here, and completions that are outstanding.
    visits: AtomicU64,
    /// Memory that only unfinished tasks keep alive.
    held_bytes: AtomicUsize,
}

#[derive(Default)]
struct Submitter {
    asleep: AtomicBool,
    wake_at_finished: AtomicU64,
    parker: Parker,
}

impl Arena {
    pub(crate) fn new(crew: &Crew, window: usize, spans: Option<Spans>) -> Self {
        Self {
            queues: Queues::new(crew.seats),
            outcomes: Outcomes::default(),
            spans,
            placer: OnceLock::new(),
            // All threads together hide at most a quarter of the window.
            report_batch: (window / (4 * crew.seats)).clamp(1, 128) as u32,
            probes: Padded(std::array::from_fn(|_| AtomicU32::new(u32::MAX))),
            sleep: crew.sleep.clone(),
            progress: Padded::default(),
            submitter: Padded::default(),
        }
    }

    /// Queues a task that the thread at `seat` made ready.
    #[inline]
    pub(crate) fn push(&self, seat: usize, task: Ready) {
        if let Some(task) = self.divert(task) {
            self.push_ordinary(seat, std::iter::once(task));
        }
    }

    pub(crate) fn push_all(&self, seat: usize, tasks: Vec<Ready>) {
        let ordinary = Vec::from_iter(tasks.into_iter().filter_map(|task| self.divert(task)));
        self.push_ordinary(seat, ordinary.into_iter());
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
        if Placement::awaits_placer(&mut task) {
            self.placer().report(self, None, [task]);
            return None;
        }
        match task.extras().as_ref().and_then(|extras| extras.worker) {
            Some(SUBMITTER) => {
                self.queues.push_to_mailbox(SUBMITTER, task);
                self.wake_submitter();
            }
            Some(seat) => {
                self.queues.push_to_mailbox(seat, task);
                self.sleep.published_for(seat);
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
    pub(super) fn push_ordinary(&self, seat: usize, tasks: impl Iterator<Item = Ready>) {
        if self.queues.push(seat, tasks) {
            self.published();
        }
    }

    #[inline]
    pub(crate) fn take(&self, seat: usize) -> Option<Ready> {
        let taken = self.queues.take(seat)?;
        if taken.published {
            self.published();
        }
        Some(taken.task)
    }

    fn published(&self) {
        self.sleep.published();
        self.wake_submitter_if(|| true);
    }

    /// The caller has passed a fence since its change.
    #[inline]
    fn wake_submitter_if(&self, concerned: impl FnOnce() -> bool) {
        let submitter = &self.submitter;
        if submitter.asleep.load(Acquire) && concerned() && submitter.asleep.swap(false, Relaxed) {
            submitter.parker.unpark();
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
            submitter.parker.park(limit);
        }
        submitter.asleep.store(false, Relaxed);
    }

    pub(super) fn count_finished(&self, tasks: u32) {
        let finished = self.progress.finished.fetch_add(tasks.into(), AcqRel) + u64::from(tasks);
        fence(SeqCst);
        self.wake_submitter_if(|| finished >= self.submitter.wake_at_finished.load(Relaxed));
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
            self.wake_submitter_if(|| true);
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
        self.wake_submitter_if(|| true);
    }

    pub(crate) fn placer(&self) -> &Placer {
        self.placer.get().expect("it was told of the task")
    }

    /// Lends `job` an errand whose copies go into the trace, as those of `task`.
    pub(crate) fn with_errand<R>(
        &self,
        purpose: Purpose,
        task: Option<Seq>,
        job: impl FnOnce(Errand<'_>) -> R,
    ) -> R {
        let report = &|transfer| {
            (self.spans.as_ref()).inspect(|spans| spans.placings.transferred(task, transfer));
        };
        job(Errand { purpose, report })
    }

    pub(crate) fn cancel(&self, reason: Fault) {
        self.outcomes.cancel(reason.into());
        self.wake_submitter();
    }
}

/// Cancels a flow from any thread.
#[derive(Clone)]
pub struct Canceller(pub(crate) Arc<Arena>);

impl Canceller {
    /// Tasks that are running finish, and all others are skipped, later ones too. The waits that
    /// cover them fail with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        (self.0).cancel(Fault::new(ErrorKind::Cancelled, "the flow was cancelled"));
    }
}

impl std::fmt::Debug for Canceller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
