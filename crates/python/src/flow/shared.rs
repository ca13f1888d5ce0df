//! Who has a flow: Python's thread between calls, or whichever thread waits for it.
//!
//! Python's thread never runs a task and never blocks in the engine: a [`Waiter`] does both, so that
//! Ctrl-C is seen. There are two exceptions. A task waits for the flows that it opens itself, and so
//! does the main thread for a distributed flow whose MPI lets no other thread communicate.

use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anabranch_core as core;
use anabranch_engine::{Canceller, Error, ErrorKind, Fault, Loans, WeakRuntime};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use super::lines::{self, Caller};
use super::waiter::Waiter;
use crate::errors::{self, exception};
use crate::signals::SIGNAL_INTERVAL;
use crate::{current, lock, runtime, signals};

/// How long Ctrl-C waits for the tasks that have started, which then write nothing behind the
/// program's back.
const GRACE: Duration = Duration::from_millis(200);

/// A flow that any of Python's threads may use, one at a time.
pub struct SharedFlow {
    /// Tells its data from that of other flows.
    pub id: u64,
    pub canceller: Canceller,
    loans: Loans,
    runtime: WeakRuntime,
    /// Whether a task has been submitted since the last wait.
    is_unawaited: AtomicBool,
    state: Mutex<State>,
    generation: u64,
    /// The task that opened it, if one did.
    opened_in: Option<u64>,
    is_bound_to_main_thread: bool,
}

enum State {
    Idle(Box<core::Flow>),
    /// Lent to a call or to a waiter.
    Busy,
    Ended,
}

impl SharedFlow {
    pub fn new(mut flow: core::Flow, is_bound_to_main_thread: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        flow.engine.keep_submitter_free();
        if is_bound_to_main_thread {
            flow.engine.poll_while_waiting(look_for_signals());
        }
        let opened_in = current::with_task(|task| {
            task.open_flows += 1;
            task.id
        });
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            canceller: flow.engine.canceller(),
            loans: flow.engine.loans(),
            runtime: flow.engine.runtime().downgrade(),
            is_unawaited: AtomicBool::new(false),
            state: Mutex::new(State::Idle(Box::new(flow))),
            generation: runtime::generation(),
            opened_in,
            is_bound_to_main_thread,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.generation != runtime::generation() || matches!(*lock(&self.state), State::Ended)
    }

    pub fn note_submission(&self) {
        self.is_unawaited.store(true, Relaxed);
    }

    /// Whether it is open, and the program's arrays may not be current.
    pub fn is_unsettled(&self) -> bool {
        self.generation == runtime::generation()
            && matches!(&*lock(&self.state), State::Idle(flow)
                if self.is_unawaited.load(Relaxed) || flow.engine.uses_devices())
    }

    fn take(&self, py: Python<'_>, caller: Caller) -> PyResult<Box<core::Flow>> {
        let task = current::with_task(|task| task.id);
        let why = if task != self.opened_in {
            match task {
                Some(_) => {
                    "a task cannot submit or wait in a flow that it did not open: open one in the \
                     task, or use a `then` callback"
                }
                None => "this flow was opened in a task, and only that task can use it",
            }
        } else if self.generation != runtime::generation() {
            "this flow belongs to the process that forked this one"
        } else {
            let line = lines::current(py, caller).ok();
            let mut state = lock(&self.state);
            match std::mem::replace(&mut *state, State::Busy) {
                State::Idle(mut flow) => {
                    line.into_iter().for_each(|line| flow.engine.blame(line));
                    return Ok(flow);
                }
                State::Busy => "another thread is using this flow",
                State::Ended => {
                    *state = State::Ended;
                    "this flow has ended"
                }
            }
        };
        Err(exception("Error", why))
    }

    fn take_to_end(&self, py: Python<'_>) -> PyResult<Box<core::Flow>> {
        let flow = self.take(py, Caller::Package)?;
        current::with_task(|task| task.open_flows -= 1);
        Ok(flow)
    }

    /// For what does not wait.
    pub fn lend<R>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::Flow) -> Result<R, Error>,
    ) -> PyResult<R> {
        let mut flow = self.take(py, Caller::Package)?;
        let result = work(&mut flow);
        *lock(&self.state) = State::Idle(flow);
        result.map_err(errors::of_runtime)
    }

    /// As [`Self::lend`], for what cannot fail.
    pub fn with<R>(&self, py: Python<'_>, work: impl FnOnce(&mut core::Flow) -> R) -> PyResult<R> {
        self.lend(py, |flow| Ok(work(flow)))
    }

    /// As [`Self::lend`], once the window has room for a task and for `bytes`.
    pub fn lend_with_room<R>(
        &self,
        py: Python<'_>,
        caller: Caller,
        bytes: usize,
        work: impl FnOnce(&mut core::Flow) -> Result<R, Error>,
    ) -> PyResult<R> {
        let mut flow = self.take(py, caller)?;
        if flow.engine.is_full(bytes) {
            self.wait_for(py, flow, move |mut flow| {
                flow.engine.wait_for_room(bytes);
                (State::Idle(flow), Ok(()))
            })?;
            flow = self.take(py, caller)?;
        }
        let result = work(&mut flow);
        *lock(&self.state) = State::Idle(flow);
        result.map_err(errors::of_runtime)
    }

    /// For what may wait.
    pub fn wait<R: Send + 'static>(
        &self,
        py: Python<'_>,
        wait: impl FnOnce(&mut core::Flow) -> Result<R, Error> + Send + 'static,
    ) -> PyResult<R> {
        self.is_unawaited.store(false, Relaxed);
        self.wait_for(py, self.take(py, Caller::Package)?, |mut flow| {
            let result = wait(&mut flow);
            (State::Idle(flow), result)
        })
    }

    /// Waits for every task, brings the arrays home and ends the flow.
    pub fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let finish = |mut flow: Box<core::Flow>| (State::Ended, flow.finish(Ok(())));
        self.wait_for(py, self.take_to_end(py)?, finish)
    }

    /// Ends the flow as Ctrl-C does.
    pub fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        let flow = self.take_to_end(py)?;
        self.canceller.cancel();
        *lock(&self.state) = State::Ended;
        (self.leave(flow)).map_or(Ok(()), |waiter| self.interrupt(py, &waiter))
    }

    /// Stops the flow that `waiter` is about to drop. If that takes long, the arrays come home
    /// without it, since a device's copy must not replace what the program writes next.
    fn interrupt(&self, py: Python<'_>, waiter: &Waiter) -> PyResult<()> {
        self.canceller.cancel();
        if waiter.is_idle_within(py, GRACE) {
            return Ok(());
        }
        self.canceller.interrupt();
        // Queued kernels would go on changing the arrays. Another Ctrl-C gives up on them.
        let (runtime, loans) = (self.runtime.clone(), self.loans.clone());
        let waited = Waiter::find(py)?.run(py, move || runtime.wait_for_cancelled());
        Waiter::find(py)?.run(py, move || loans.recall())?;
        waited?;
        waiter.is_idle_within(py, GRACE);
        Ok(())
    }

    /// An interruption cancels the flow and ends it.
    fn wait_for<R: Send + 'static>(
        &self,
        py: Python<'_>,
        flow: Box<core::Flow>,
        wait: impl FnOnce(Box<core::Flow>) -> (State, Result<R, Error>) + Send + 'static,
    ) -> PyResult<R> {
        if self.is_bound_to_main_thread || self.opened_in.is_some() {
            let (state, result) = signals::watch(|| py.detach(|| wait(flow)));
            *lock(&self.state) = state;
            // This thread has run tasks, so a signal's handler may have run inside one.
            signals::take()?;
            return result.map_err(|error| {
                let error = errors::of_runtime(error);
                let is_ctrl_c = |cause: &PyErr| cause.is_instance_of::<PyKeyboardInterrupt>(py);
                error.cause(py).filter(is_ctrl_c).unwrap_or(error)
            });
        }
        let (state, result) = match Waiter::find(py) {
            Err(no_thread) => (State::Idle(flow), Err(no_thread)),
            Ok(waiter) => match waiter.run(py, move || wait(flow)) {
                Ok((state, result)) => {
                    waiter.keep(py);
                    (state, result.map_err(errors::of_runtime))
                }
                Err(interruption) => {
                    let again = self.interrupt(py, &waiter).err();
                    (State::Ended, Err(again.unwrap_or(interruption)))
                }
            },
        };
        *lock(&self.state) = state;
        result
    }

    /// Gives a flow to a waiter, which drops it. If no waiter can have it, it leaks.
    fn leave(&self, mut flow: Box<core::Flow>) -> Option<Waiter> {
        (flow.engine).fail_ranks(&"it left a distributed flow before its end");
        let flow = ManuallyDrop::new(flow);
        if self.is_bound_to_main_thread {
            return None;
        }
        let waiter = Python::try_attach(Waiter::find)?.ok()?;
        waiter.leave(move || drop(ManuallyDrop::into_inner(flow)));
        Some(waiter)
    }
}

/// Dropping a flow waits, and its tasks may need the interpreter that this thread holds.
impl Drop for SharedFlow {
    fn drop(&mut self) {
        let state = std::mem::replace(&mut *lock(&self.state), State::Ended);
        match state {
            State::Idle(flow) if self.generation == runtime::generation() => drop(self.leave(flow)),
            inherited => std::mem::forget(inherited),
        }
    }
}

/// Cancels the flow if a signal's handler raises an exception.
fn look_for_signals() -> impl FnMut() -> Result<(), Fault> + Send {
    let mut last = Instant::now();
    move || {
        if last.elapsed() < SIGNAL_INTERVAL {
            return Ok(());
        }
        last = Instant::now();
        match signals::is_interrupted() {
            true => Err(Fault::new(ErrorKind::Cancelled, "it was interrupted")),
            false => Ok(()),
        }
    }
}
