//! A task's node, and the four kinds of pointer to it.
//!
//! | pointer | who has it | what it may touch |
//! |---|---|---|
//! | [`Draft`] | the submitter, until it adds the task's edges | everything |
//! | [`Edge`] | one unfinished predecessor or tag | `pending` and `cause`, until released |
//! | [`Ready`] | whoever brought `pending` to zero | `route`, `body` and `extras`; reads `origin` |
//! | [`TaskRef`] | the submitter, any number | `state`; reads `origin` |
//!
//! The submitter adds to `successors` while it holds `LOCKED`. Setting `DONE`, which waits for the
//! lock to be free, closes the list and gives it to the thread that ran the task. That thread's last
//! touch is to set `FREE`, after which the submitter may reuse the node at once. A `TaskRef` that
//! outlives its task notices by the sequence number in `state`.
//!
//! A [`Ready`] task says in `pending`, which has done its job, what it is doing. The watchdog reads
//! that, and then `origin`, while it holds `LOCKED`, which keeps the task from ending.
//!
//! Every pointer needs its pool to be alive. A flow frees its pool only when all its tasks are
//! done, when no `Edge` or `Ready` is left, and it checks that a `TaskRef` from outside is its own.
#![allow(unsafe_code)]

use std::num::NonZeroU8;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::successors::Successors;
use super::{Body, Payload, Seq};
use crate::origin::Origin;
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, Backoff, UnsafeCell};

const DONE: u64 = 1;
const LOCKED: u64 = 2;
/// The submitter sleeps until this task is done.
const WATCHED: u64 = 4;
const FREE: u64 = 8;
const SEQ_SHIFT: u32 = 4;

/// Values of `pending` that no count of edges reaches. The first has a queue added to it.
const RUNNING: u32 = 0xffff_0000;
const ON_DEVICE: u32 = u32::MAX - 1;
const DEFERRED: u32 = u32::MAX;

/// What a task that has started is doing.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Activity {
    /// The thread that has this queue runs it.
    Running {
        queue: usize,
    },
    OnDevice,
    /// Its body has returned, and a token will end it.
    Deferred,
}

/// The first cache line is all that predecessors touch, and the second starts the closure.
#[repr(C, align(64))]
pub(super) struct Node<P: Payload> {
    state: AtomicU64,
    successors: UnsafeCell<Successors<P>>,
    pending: AtomicU32,
    route: UnsafeCell<Route>,
    skipped: AtomicBool,
    body: UnsafeCell<Body<P>>,
    /// The earliest failure that this task is skipped for. Valid if `skipped`.
    cause: AtomicU64,
    extras: UnsafeCell<Option<Box<P::Extras>>>,
    origin: UnsafeCell<Origin>,
}

/// What scheduling needs to know of every task.
#[derive(Clone, Copy, Default)]
pub(crate) struct Route {
    pub(crate) priority: i32,
    pub(crate) has_extras: bool,
    /// It belongs to no pool and is no task of its own, but lends a thread to a running one.
    pub(crate) is_helper: bool,
    /// The call site, counted from 1, that asks how long this task takes.
    pub(crate) probe: Option<NonZeroU8>,
}

/// Why a task follows another.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Need {
    /// It only must not overlap.
    Order,
    /// It uses the result, and is skipped if there is none.
    Value,
}

impl<P: Payload> Node<P> {
    pub(super) fn new() -> Self {
        Self {
            state: AtomicU64::new(DONE | FREE),
            successors: UnsafeCell::new(Successors::default()),
            pending: AtomicU32::new(0),
            route: UnsafeCell::new(Route::default()),
            skipped: AtomicBool::new(false),
            body: UnsafeCell::new(Body::empty()),
            cause: AtomicU64::new(Seq::MAX),
            extras: UnsafeCell::new(None),
            origin: UnsafeCell::new(Origin::here("")),
        }
    }

    /// Starts task `seq` here, if the node is free. Only the submitter calls this.
    #[inline(always)]
    pub(super) fn claim(&self, seq: Seq) -> Option<Draft<P>> {
        if self.state.load(Acquire) & FREE == 0 {
            return None;
        }
        // Whoever sees the new task must not see the old one's activity.
        self.pending.store(0, Relaxed);
        self.state.store(seq << SEQ_SHIFT, Release);
        if self.skipped.load(Relaxed) {
            self.skipped.store(false, Relaxed);
            self.cause.store(Seq::MAX, Relaxed);
        }
        let node = NodePtr(NonNull::from(self));
        Some(Draft(TaskRef { node, seq }))
    }

    pub(super) fn unfinished_task(&self) -> Option<TaskRef<P>> {
        let (node, state) = (NodePtr(NonNull::from(self)), self.state.load(Acquire));
        let seq = state >> SEQ_SHIFT;
        (state & DONE == 0).then_some(TaskRef { node, seq })
    }

    /// It grows when a task starts here, and when that is done.
    pub(super) fn stamp(&self) -> u64 {
        self.state.load(Relaxed) & !(LOCKED | WATCHED | FREE)
    }

    /// For any thread: the task here, if it has started and is not done.
    pub(super) fn started_task(&self) -> Option<(Activity, Origin)> {
        let task = self.unfinished_task()?;
        let state = task.lock()?;
        let activity = match self.pending.load(Acquire) {
            ..RUNNING => None,
            ON_DEVICE => Some(Activity::OnDevice),
            DEFERRED => Some(Activity::Deferred),
            running => Some(Activity::Running {
                queue: (running - RUNNING) as usize,
            }),
        };
        // SAFETY: the task is past its draft, and `LOCKED` keeps the node from being reused.
        let origin = || self.origin.with(|origin| unsafe { &*origin }.clone());
        let started = activity.map(|activity| (activity, origin()));
        self.state.store(state, Release);
        started
    }

    /// Asks for the lines that a task's submission or run will write.
    #[inline(always)]
    pub(super) fn prefetch(node: *const Self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch has no effect but on the cache, whatever the address.
        unsafe {
            std::arch::asm!(
                "prefetchw [{0}]",
                "prefetchw [{0} + 64]",
                in(reg) node.addr(),
                options(nomem, nostack, preserves_flags),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = node;
    }

    #[cold]
    fn skip(&self, cause: Seq) {
        self.cause.fetch_min(cause, Relaxed);
        self.skipped.store(true, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
struct NodePtr<P: Payload>(NonNull<Node<P>>);

// SAFETY: each field is atomic or has one owner at a time, by the table above, and holds only
// `Send` values.
unsafe impl<P: Payload> Send for NodePtr<P> {}
// SAFETY: as for `Send`.
unsafe impl<P: Payload> Sync for NodePtr<P> {}

impl<P: Payload> std::ops::Deref for NodePtr<P> {
    type Target = Node<P>;

    #[inline(always)]
    fn deref(&self) -> &Node<P> {
        // SAFETY: the pool is alive; see the module's rules.
        unsafe { self.0.as_ref() }
    }
}

/// The submitter's reference to a task that may have finished long ago.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct TaskRef<P: Payload> {
    node: NodePtr<P>,
    pub(crate) seq: Seq,
}

impl<P: Payload> TaskRef<P> {
    #[inline(always)]
    fn is_over(self, state: u64) -> bool {
        state & !(LOCKED | WATCHED) != self.seq << SEQ_SHIFT
    }

    #[inline(always)]
    pub(crate) fn is_done(self) -> bool {
        self.is_over(self.node.state.load(Acquire))
    }

    /// Fails only if the task is done. Returns the state to store, which unlocks.
    #[inline(always)]
    fn lock(self) -> Option<u64> {
        let mut state = self.node.state.load(Acquire);
        while !self.is_over(state) {
            let unlocked = state & !LOCKED;
            match (self.node.state).compare_exchange(unlocked, state | LOCKED, Acquire, Acquire) {
                Ok(_) => return Some(unlocked),
                Err(now) => state = now,
            }
            if state & LOCKED != 0 {
                yield_to_lock_holder();
            }
        }
        None
    }

    /// Has the task release `edge` when it is done, or returns the edge if it already is.
    #[inline(always)]
    pub(crate) fn precede(self, edge: Edge<P>) -> Option<Edge<P>> {
        let Some(state) = self.lock() else {
            return Some(edge);
        };
        // SAFETY: we hold `LOCKED`.
        (self.node.successors).with_mut(|list| unsafe { &mut *list }.push(edge));
        self.node.state.store(state, Release);
        None
    }

    /// Has the task wake the submitter when it is done. False if it already is.
    pub(crate) fn watch(self) -> bool {
        let watch = |state| self.node.state.store(state | WATCHED, Release);
        self.lock().map(watch).is_some()
    }

    pub(crate) fn successors(self) -> Vec<Seq> {
        let Some(state) = self.lock() else {
            return Vec::new();
        };
        // SAFETY: we hold `LOCKED`.
        let list =
            (self.node.successors).with(|list| unsafe { &*list }.iter().map(Edge::seq).collect());
        self.node.state.store(state, Release);
        list
    }

    /// Meaningful until the next submission.
    pub(crate) fn origin(self) -> Origin {
        // SAFETY: only the submitter writes `origin`, and only the submitter calls this.
        (self.node.origin).with(|origin| unsafe { &*origin }.clone())
    }
}

/// The submitter and the watchdog have met at one node.
#[cold]
fn yield_to_lock_holder() {
    crate::sync::thread::yield_now();
}

/// A task that only the submitter knows of yet.
pub(crate) struct Draft<P: Payload>(TaskRef<P>);

impl<P: Payload> Draft<P> {
    #[inline(always)]
    pub(crate) fn task(&self) -> TaskRef<P> {
        self.0
    }

    #[inline(always)]
    pub(crate) fn with_body(&mut self, f: impl FnOnce(&mut Body<P>)) {
        // SAFETY: a draft owns its node.
        self.0.node.body.with_mut(|body| f(unsafe { &mut *body }));
    }

    #[inline(always)]
    pub(crate) fn describe(&mut self, origin: Origin, priority: i32) {
        self.with_route(|route| {
            *route = Route {
                priority,
                ..Route::default()
            }
        });
        // SAFETY: a draft owns its node.
        self.0.node.origin.with_mut(|old| unsafe { *old = origin });
    }

    #[inline(always)]
    fn with_route<R>(&mut self, f: impl FnOnce(&mut Route) -> R) -> R {
        // SAFETY: a draft owns its node.
        (self.0.node.route).with_mut(|route| f(unsafe { &mut *route }))
    }

    #[inline(always)]
    pub(crate) fn with_origin<R>(&self, f: impl FnOnce(&Origin) -> R) -> R {
        // SAFETY: a draft owns its node.
        self.0.node.origin.with(|origin| f(unsafe { &*origin }))
    }

    pub(crate) fn priority(&mut self) -> i32 {
        self.with_route(|route| route.priority)
    }

    pub(crate) fn probe(&mut self, site: u8) {
        self.with_route(|route| route.probe = NonZeroU8::new(site + 1));
    }

    pub(crate) fn add_extras(&mut self, extras: P::Extras) {
        self.with_route(|route| route.has_extras = true);
        // SAFETY: a draft owns its node.
        (self.0.node.extras).with_mut(|old| unsafe { *old = Some(Box::new(extras)) });
    }

    pub(crate) fn skip(&mut self, cause: Seq) {
        self.0.node.skip(cause);
    }

    /// Makes the task wait for `count` edges. With none, it is ready.
    #[inline(always)]
    pub(crate) fn into_edges(self, count: usize) -> (Edges<P>, Option<Ready<P>>) {
        let node = self.0.node;
        assert!(count < RUNNING as usize, "fewer tasks fit in memory");
        let left = count as u32;
        node.pending.store(left, Relaxed);
        (Edges { node, left }, (left == 0).then_some(Ready(node)))
    }
}

/// The edges of a task that have yet to be given to its predecessors.
pub(crate) struct Edges<P: Payload> {
    node: NodePtr<P>,
    left: u32,
}

impl<P: Payload> Edges<P> {
    #[inline(always)]
    pub(crate) fn next(&mut self, need: Need) -> Edge<P> {
        self.left = self.left.checked_sub(1).expect("the edges were counted");
        Edge::new(self.node, need)
    }
}

/// One count of a task's `pending`. The pointer's lowest bit is set for [`Need::Value`].
pub(crate) struct Edge<P: Payload>(NodePtr<P>);

impl<P: Payload> Edge<P> {
    #[inline(always)]
    fn new(node: NodePtr<P>, need: Need) -> Self {
        let bit = usize::from(need == Need::Value);
        Self(NodePtr(node.0.map_addr(|address| address | bit)))
    }

    #[inline(always)]
    fn split(&self) -> (NodePtr<P>, Need) {
        let bit = self.0.0.addr().get() & 1;
        // SAFETY: this takes away the bit that `new` added, which gives the node's address back.
        let node = NodePtr(unsafe { self.0.0.byte_sub(bit) });
        (node, if bit == 1 { Need::Value } else { Need::Order })
    }

    #[inline(always)]
    pub(super) fn prefetch(&self) {
        Node::prefetch(self.0.0.as_ptr());
    }

    pub(crate) fn seq(&self) -> Seq {
        self.split().0.state.load(Relaxed) >> SEQ_SHIFT
    }

    /// `failure` is the cause if the predecessor has no result.
    #[inline(always)]
    pub(crate) fn release(self, failure: Option<Seq>) -> Option<Ready<P>> {
        let (node, need) = self.split();
        if let (Some(cause), Need::Value) = (failure, need) {
            node.skip(cause);
        }
        // The last edge has no rival, and can spare the atomic update.
        let last = node.pending.load(Acquire) == 1 || node.pending.fetch_sub(1, AcqRel) == 1;
        last.then_some(Ready(node))
    }
}

/// The right and the duty to run a task.
pub(crate) struct Ready<P: Payload>(NodePtr<P>);

impl<P: Payload> Ready<P> {
    /// A helper for the running task `seq`. It goes ahead of all tasks.
    pub(crate) fn helper(
        seq: Seq,
        code: impl FnOnce(&mut P::Argument<'_>) + Send + 'static,
    ) -> Self {
        let node = NodePtr(NonNull::from(Box::leak(Box::new(Node::new()))));
        node.state.store(seq << SEQ_SHIFT, Relaxed);
        let mut draft = Draft(TaskRef { node, seq });
        draft.with_route(|route| (route.priority, route.is_helper) = (i32::MAX, true));
        let body = move |argument: &mut P::Argument<'_>| {
            code(argument);
            Ok(())
        };
        // SAFETY: `body` borrows nothing.
        draft.with_body(|stored| unsafe { stored.store(body) });
        Self(node)
    }

    pub(crate) fn free_helper(self) {
        assert!(self.route().is_helper);
        // SAFETY: `helper` leaked this box, and nothing else points to it.
        drop(unsafe { Box::from_raw(self.0.0.as_ptr()) });
    }

    #[inline(always)]
    pub(crate) fn seq(&self) -> Seq {
        self.0.state.load(Relaxed) >> SEQ_SHIFT
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        Node::prefetch(self.0.0.as_ptr());
    }

    #[inline(always)]
    pub(crate) fn route(&self) -> Route {
        // SAFETY: nobody writes `route` between the draft and `DONE`.
        self.0.route.with(|route| unsafe { *route })
    }

    #[inline(always)]
    pub(crate) fn skip_cause(&self) -> Option<Seq> {
        (self.0.skipped.load(Relaxed)).then(|| self.0.cause.load(Relaxed))
    }

    /// For an edge that is kept outside the node.
    pub(crate) fn skip(&self, cause: Seq) {
        self.0.skip(cause);
    }

    /// Tells the watchdog. `None` is a task that waits again.
    #[inline(always)]
    pub(crate) fn set_activity(&self, activity: Option<Activity>) {
        let value = match activity {
            None => 0,
            Some(Activity::Running { queue }) => RUNNING + queue as u32,
            Some(Activity::OnDevice) => ON_DEVICE,
            Some(Activity::Deferred) => DEFERRED,
        };
        self.0.pending.store(value, Release);
    }

    pub(crate) fn origin(&self) -> &Origin {
        // SAFETY: nobody writes `origin` before `DONE`, which takes `self`.
        self.0.origin.with(|origin| unsafe { &*origin })
    }

    #[inline(always)]
    pub(crate) fn body(&mut self) -> &mut Body<P> {
        // SAFETY: there is one `Ready` for a task, and it owns `body`.
        self.0.body.with_mut(|body| unsafe { &mut *body })
    }

    pub(crate) fn extras(&mut self) -> &mut Option<Box<P::Extras>> {
        // SAFETY: there is one `Ready` for a task, and it owns `extras`.
        self.0.extras.with_mut(|extras| unsafe { &mut *extras })
    }

    pub(crate) fn origin_and_extras(&mut self) -> (&Origin, &mut Option<Box<P::Extras>>) {
        // SAFETY: as for `extras`, which is another field than `origin`.
        let extras = self.0.extras.with_mut(|extras| unsafe { &mut *extras });
        (self.origin(), extras)
    }

    /// Marks the task done and passes on its successors' edges. True if the submitter has to be
    /// woken.
    #[inline(always)]
    pub(crate) fn close(self, release: impl FnMut(Edge<P>)) -> bool {
        let (node, mut backoff) = (self.0, Backoff::default());
        let state = loop {
            let unlocked = node.state.load(Relaxed) & !LOCKED;
            match (node.state).compare_exchange(unlocked, unlocked | DONE, AcqRel, Relaxed) {
                Ok(state) => break state,
                Err(_) => backoff.pause(),
            }
        };
        // SAFETY: setting `DONE` has made the list ours.
        node.successors
            .with_mut(|list| unsafe { &mut *list }.drain(release));
        node.state.store(state | DONE | FREE, Release);
        state & WATCHED != 0
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn a_node_is_three_cache_lines_and_its_body_starts_the_second() {
    #[derive(Clone, Copy, Default)]
    struct Plain;
    impl Payload for Plain {
        type Argument<'a> = ();
        type Extras = ();
    }
    assert_eq!(size_of::<Node<Plain>>(), 192);
    assert_eq!(std::mem::offset_of!(Node<Plain>, body), 64);
}
