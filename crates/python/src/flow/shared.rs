//! Who has a flow: Python's thread between calls, or whichever thread waits for it.
//!
//! Python's thread never runs a task and never blocks in the engine: a [`Waiter`] does both, so that
//! Ctrl-C is seen. There are two exceptions. A task waits for the flows that it opens itself, and so
//! does the main thread for a distributed flow whose MPI lets no other thread communicate.

use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anabranch_core as core;
use anabranch_engine::{Canceller, Error, ErrorKind, Fault};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use super::lines::{self, Caller};
use super::waiter::{SIGNAL_INTERVAL, Waiter};
use crate::errors::{self, exception};
use crate::{current, lock, runtime, signals};

/// A flow that any of Python's threads may use, one at a time.
pub struct SharedFlow {
    /// Tells its data from that of other flows.
    pub id: u64,
    pub canceller: Canceller,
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
            state: Mutex::new(State::Idle(Box::new(flow))),
            generation: runtime::generation(),
            opened_in,
            is_bound_to_main_thread,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.generation != runtime::generation() || matches!(*lock(&self.state), State::Ended)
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

    /// Cancels the flow and ends it, without waiting for the tasks that have started.
    pub fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        let flow = self.take_to_end(py)?;
        self.canceller.cancel();
        *lock(&self.state) = State::Ended;
        self.leave(flow);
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
            let (state, result) = py.detach(|| wait(flow));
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
                Ok((state, result)) => (state, result.map_err(errors::of_runtime)),
                Err(interruption) => {
                    self.canceller.cancel();
                    (State::Ended, Err(interruption))
                }
            },
        };
        *lock(&self.state) = state;
        result
    }

    /// Lets go of a flow without waiting for it. If no waiter can have it, it leaks.
    fn leave(&self, mut flow: Box<core::Flow>) {
        (flow.engine).fail_ranks(&"it left a distributed flow before its end");
        let flow = ManuallyDrop::new(flow);
        if !self.is_bound_to_main_thread
            && let Some(Ok(waiter)) = Python::try_attach(Waiter::find)
        {
            waiter.leave(move || drop(ManuallyDrop::into_inner(flow)));
        }
    }
}

/// Dropping a flow waits, and its tasks may need the interpreter that this thread holds.
impl Drop for SharedFlow {
    fn drop(&mut self) {
        let state = std::mem::replace(&mut *lock(&self.state), State::Ended);
        match state {
            State::Idle(flow) if self.generation == runtime::generation() => self.leave(flow),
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
