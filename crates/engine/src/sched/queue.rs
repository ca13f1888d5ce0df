//! A flow's ready tasks.
//!
//! Ordinary tasks wait first-in first-out in the queue of the thread that made them ready, and an
//! idle thread steals half of a queue at once. Tasks with a priority share one heap. Tasks for one
//! worker wait in its mailbox. Each container mirrors its state in an atomic, so looking is one
//! load.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::Ready;
use super::spin_lock::SpinLock;
use crate::sync::{AtomicBool, AtomicI32, Mutex, Padded};
use crate::task::Seq;

const MAX_STOLEN: usize = 64;
const PREFETCH_DISTANCE: usize = 4;

pub(crate) struct Queues {
    locals: Box<[LocalQueue]>,
    ranked: Padded<Heap>,
}

#[derive(Default)]
struct LocalQueue {
    ordinary: Padded<SpinLock<VecDeque<Ready>>>,
    /// Apart from the queue, so that idle threads watch it without slowing the owner.
    occupied: Padded<AtomicBool>,
    mailbox: Padded<Heap>,
}

/// What a thread took.
pub(super) struct Taken {
    pub(super) task: Ready,
    /// It also filled its own queue, which others have to hear of.
    pub(super) published: bool,
}

impl Queues {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            locals: (0..threads).map(|_| LocalQueue::default()).collect(),
            ranked: Padded::default(),
        }
    }

    /// Adds ordinary tasks. True if the queue was empty.
    #[inline]
    pub(super) fn push(&self, queue: usize, new: impl Iterator<Item = Ready>) -> bool {
        let local = &self.locals[queue];
        local.ordinary.with(|tasks| {
            let was_empty = tasks.is_empty();
            new.for_each(|task| tasks.push_back(task));
            let filled = was_empty && !tasks.is_empty();
            if filled {
                local.occupied.store(true, Relaxed);
            }
            filled
        })
    }

    pub(super) fn push_ranked(&self, task: Ready) {
        self.ranked.push(task);
    }

    pub(super) fn push_to_mailbox(&self, queue: usize, task: Ready) {
        self.locals[queue].mailbox.push(task);
    }

    pub(crate) fn has_work(&self, queue: usize) -> bool {
        self.has_mail(queue) || self.has_shared_work()
    }

    pub(super) fn has_mail(&self, queue: usize) -> bool {
        self.locals[queue].mailbox.top().is_some()
    }

    /// The next task in the mailbox of `queue` that has the highest priority there is.
    pub(crate) fn take_urgent_mail(&self, queue: usize) -> Option<Ready> {
        let mailbox = &self.locals[queue].mailbox;
        (mailbox.top() == Some(i32::MAX)).then(|| mailbox.pop())?
    }

    pub(super) fn has_shared_work(&self) -> bool {
        self.ranked.top().is_some() || self.locals.iter().any(|local| local.occupied.load(Relaxed))
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_shared_work() && !(0..self.locals.len()).any(|queue| self.has_mail(queue))
    }

    /// The heap whose best task the owner of `queue` would take first, with that task's priority.
    #[inline]
    fn best_heap(&self, queue: usize) -> Option<(&Heap, i32)> {
        let (mailbox, ranked): (&Heap, &Heap) = (&self.locals[queue].mailbox, &self.ranked);
        match (mailbox.top(), ranked.top()) {
            (Some(own), shared) if Some(own) >= shared => Some((mailbox, own)),
            (_, shared) => shared.map(|shared| (ranked, shared)),
        }
    }

    /// Whether the owner of `queue` has something to do before any ordinary task.
    #[inline]
    pub(super) fn has_urgent(&self, queue: usize) -> bool {
        self.best_heap(queue).is_some_and(|(_, top)| top >= 0)
    }

    #[inline]
    pub(super) fn take(&self, queue: usize) -> Option<Taken> {
        let alone = |task| Taken {
            task,
            published: false,
        };
        let from_heap = || self.best_heap(queue)?.0.pop();
        if self.has_urgent(queue)
            && let Some(task) = from_heap()
        {
            return Some(alone(task));
        }
        (self.pop(queue).map(alone))
            .or_else(|| self.steal(queue))
            .or_else(|| from_heap().map(alone))
    }

    #[inline]
    fn pop(&self, queue: usize) -> Option<Ready> {
        let local = &self.locals[queue];
        if !local.occupied.load(Relaxed) {
            return None;
        }
        local.ordinary.with(|tasks| {
            let task = tasks.pop_front()?;
            if tasks.is_empty() {
                local.occupied.store(false, Relaxed);
            } else if let Some(later) = tasks.get(PREFETCH_DISTANCE - 1) {
                later.prefetch();
            }
            Some(task)
        })
    }

    fn steal(&self, thief: usize) -> Option<Taken> {
        let (before, after) = self.locals.split_at(thief);
        let victims = after[1..].iter().chain(before);
        let stolen = victims.filter(|victim| victim.occupied.load(Relaxed));
        let stolen = stolen
            .map(LocalQueue::give_half)
            .find(|stolen| !stolen.is_empty())?;
        stolen
            .iter()
            .take(PREFETCH_DISTANCE)
            .for_each(Ready::prefetch);
        let mut stolen = stolen.into_iter();
        Some(Taken {
            task: stolen.next()?,
            published: stolen.len() > 0 && self.push(thief, stolen),
        })
    }
}

impl LocalQueue {
    fn give_half(&self) -> SmallVec<[Ready; MAX_STOLEN]> {
        self.ordinary.with(|tasks| {
            let count = tasks.len().div_ceil(2).min(MAX_STOLEN);
            let stolen = tasks.drain(..count).collect();
            if tasks.is_empty() {
                self.occupied.store(false, Relaxed);
            }
            stolen
        })
    }
}

/// Tasks by priority, and in order of submission among equals.
struct Heap {
    tasks: Mutex<BinaryHeap<Ranked>>,
    top: AtomicI32,
}

struct Ranked {
    rank: (i32, Reverse<Seq>),
    task: Ready,
}

impl Heap {
    /// Stands for "empty" in `top`; the priority itself is mirrored as the next one up.
    const EMPTY: i32 = i32::MIN;

    #[inline]
    fn top(&self) -> Option<i32> {
        Some(self.top.load(Relaxed)).filter(|&top| top != Self::EMPTY)
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut BinaryHeap<Ranked>) -> R) -> R {
        let mut tasks = self.tasks.lock();
        let result = edit(&mut tasks);
        let top = tasks.peek().map(|top| top.rank.0.max(Self::EMPTY + 1));
        self.top.store(top.unwrap_or(Self::EMPTY), Relaxed);
        result
    }

    fn push(&self, task: Ready) {
        let rank = (task.route().priority, Reverse(task.seq()));
        self.edit(|tasks| tasks.push(Ranked { rank, task }));
    }

    fn pop(&self) -> Option<Ready> {
        self.edit(BinaryHeap::pop).map(|ranked| ranked.task)
    }
}

impl Default for Heap {
    fn default() -> Self {
        Self {
            tasks: Mutex::default(),
            top: AtomicI32::new(Self::EMPTY),
        }
    }
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl Eq for Ranked {}
