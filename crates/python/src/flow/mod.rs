//! The native side of a flow. `anabranch._flow` adds handles, views and `then` callbacks.
//!
//! Python's thread never runs a task and never blocks in the engine: a [`StandIn`] does both. The
//! exception is a distributed flow whose MPI lets no other thread communicate.

mod callable;
mod data;
mod lines;
mod plain;
mod stand_in;
mod tasks;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anabranch::untyped::{self, OwnedFlow};
use anabranch::{Canceller, ErrorKind, Task};
use anabranch_engine::{self as engine, Bounds, Fault, current_worker};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

pub use data::{Datum, Residence, Use};
use stand_in::{SIGNAL_INTERVAL, StandIn};
pub use tasks::Submitted;
use tasks::{Header, Options, Variant};

use crate::errors::{self, exception};
use crate::ranks::Ranks;
use crate::runtime::{self, Settings};
use crate::signals;

/// A flow.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Core {
    state: Mutex<State>,
    canceller: Canceller,
    generation: u64,
    is_bound_to_main_thread: bool,
}

enum State {
    Idle(Box<OwnedFlow>),
    /// Lent to a call or to a stand-in.
    Busy,
    Ended,
}

/// Completes a tag, from any thread.
#[pyclass(frozen, module = "anabranch")]
pub struct Notifier(Mutex<Option<engine::Notifier>>);

#[pymethods]
impl Notifier {
    fn __repr__(&self) -> &'static str {
        match *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(_) => "<Notifier>",
            None => "<Notifier that has notified>",
        }
    }

    /// Completes the tag, unless something else already has or the flow has ended.
    fn notify(&self) {
        let notifier = (self.0.lock().unwrap_or_else(PoisonError::into_inner)).take();
        notifier.into_iter().for_each(engine::Notifier::notify);
    }
}

impl Core {
    /// No Python may run while this is held.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, py: Python<'_>) -> PyResult<Box<OwnedFlow>> {
        let why = if current_worker().is_some() {
            "a task cannot submit or wait: use a `then` callback"
        } else if self.generation != runtime::generation() {
            "this flow belongs to the process that forked this one"
        } else {
            let line = lines::current(py).ok();
            let mut state = self.state();
            match std::mem::replace(&mut *state, State::Busy) {
                State::Idle(mut flow) => {
                    line.into_iter().for_each(|line| flow.core().blame(line));
                    return Ok(flow);
                }
                State::Busy => "another thread is using this flow",
                State::Ended => {
                    *state = State::Ended;
                    "this flow has ended"
                }
            }
        };
        Err(exception(py, "Error", why))
    }

    /// For what does not wait.
    fn lend<R>(&self, py: Python<'_>, work: impl FnOnce(&mut OwnedFlow) -> R) -> PyResult<R> {
        let mut flow = self.take(py)?;
        let result = work(&mut flow);
        *self.state() = State::Idle(flow);
        Ok(result)
    }

    fn try_lend<R>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut engine::Flow) -> anabranch::Result<R>,
    ) -> PyResult<R> {
        let result = self.lend(py, |flow| work(flow.core()))?;
        result.map_err(|error| errors::of_runtime(py, error))
    }

    /// An interruption cancels the flow and ends it.
    fn wait_for<R: Send + 'static>(
        &self,
        py: Python<'_>,
        wait: impl FnOnce(Box<OwnedFlow>) -> (State, anabranch::Result<R>) + Send + 'static,
    ) -> PyResult<R> {
        if self.is_bound_to_main_thread {
            return self.wait_here(py, wait);
        }
        let (stand_in, flow) = (StandIn::hire(py)?, self.take(py)?);
        let (state, result) = match stand_in.run(py, move || wait(flow)) {
            Ok((state, result)) => (state, result.map_err(|e| errors::of_runtime(py, e))),
            Err(interruption) => {
                self.canceller.cancel();
                (State::Ended, Err(interruption))
            }
        };
        *self.state() = state;
        result
    }

    /// This thread runs tasks, so a signal's handler may run inside one.
    fn wait_here<R: Send>(
        &self,
        py: Python<'_>,
        wait: impl FnOnce(Box<OwnedFlow>) -> (State, anabranch::Result<R>) + Send,
    ) -> PyResult<R> {
        let flow = self.take(py)?;
        let (state, result) = py.detach(|| wait(flow));
        *self.state() = state;
        signals::take()?;
        result.map_err(|error| {
            let error = errors::of_runtime(py, error);
            let is_ctrl_c = |cause: &PyErr| cause.is_instance_of::<PyKeyboardInterrupt>(py);
            error.cause(py).filter(is_ctrl_c).unwrap_or(error)
        })
    }

    /// Lets go of a flow without waiting for it. If no stand-in can have it, it leaks.
    fn leave(&self, mut flow: Box<OwnedFlow>) {
        flow.core()
            .fail_ranks(&"it left a distributed flow before its end");
        let flow = std::mem::ManuallyDrop::new(flow);
        if !self.is_bound_to_main_thread
            && let Some(Ok(stand_in)) = Python::try_attach(StandIn::hire)
        {
            stand_in.leave(move || drop(std::mem::ManuallyDrop::into_inner(flow)));
        }
    }

    fn wait_with<R: Send + 'static>(
        &self,
        py: Python<'_>,
        wait: impl FnOnce(&mut OwnedFlow) -> anabranch::Result<R> + Send + 'static,
    ) -> PyResult<R> {
        self.wait_for(py, |mut flow| {
            let result = wait(&mut flow);
            (State::Idle(flow), result)
        })
    }

    fn make_room(&self, py: Python<'_>, bytes: usize) -> PyResult<()> {
        if !self.lend(py, |flow| flow.core().is_full(bytes))? {
            return Ok(());
        }
        self.wait_with(py, move |flow| {
            flow.core().wait_for_room(bytes);
            Ok(())
        })
    }

    fn submit(
        &self,
        py: Python<'_>,
        submit: impl FnOnce(&mut OwnedFlow) -> PyResult<Task>,
    ) -> PyResult<Submitted> {
        let attempt = |flow: &mut OwnedFlow| match flow.core().is_full(0) {
            true => Err(submit),
            false => Ok(submit(flow)),
        };
        let task = match self.lend(py, attempt)? {
            Ok(task) => task,
            Err(submit) => self.make_room(py, 0).and_then(|()| self.lend(py, submit))?,
        };
        task.map(Submitted)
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

fn bounds(axes: Vec<(usize, usize)>) -> Bounds {
    axes.into_iter().map(|(start, end)| start..end).collect()
}

#[pymethods]
impl Core {
    /// With `settings`, the flow has a runtime of its own.
    #[new]
    fn new(py: Python<'_>, settings: Settings, ranks: Option<&Ranks>) -> PyResult<Self> {
        let runtime = match settings.is_empty() {
            true => runtime::shared(py)?,
            false => runtime::start(py, &settings)?,
        };
        let ranks = ranks.map(|ranks| ranks.communicator(py)).transpose()?;
        let flow = match ranks.cloned().map(untyped::communicator) {
            Some(ranks) => signals::detach(py, || untyped::distributed_flow(runtime, &ranks))?,
            None => runtime.flow(),
        };
        let mut flow = flow.map_err(|error| errors::of_runtime(py, error))?;
        flow.keep_submitter_free();
        let is_bound_to_main_thread =
            ranks.is_some_and(|ranks| ranks.size() > 1 && ranks.is_bound_to_main_thread());
        if is_bound_to_main_thread {
            flow.poll_while_waiting(look_for_signals());
        }
        Ok(Self {
            is_bound_to_main_thread,
            canceller: flow.canceller(),
            state: Mutex::new(State::Idle(Box::new(OwnedFlow::new(flow)))),
            generation: runtime::generation(),
        })
    }

    #[getter]
    fn threads(&self, py: Python<'_>) -> PyResult<usize> {
        self.lend(py, |flow| flow.core().threads())
    }

    #[getter]
    fn has_ended(&self) -> bool {
        self.generation != runtime::generation() || matches!(*self.state(), State::Ended)
    }

    /// `owned_bytes` is the size of an array that only the flow has.
    fn register(
        &self,
        value: &Bound<'_, PyAny>,
        name: String,
        owned_bytes: usize,
        unwritten: bool,
        residence: Option<&Residence>,
    ) -> PyResult<Datum> {
        let datum = engine::Datum {
            owned_bytes,
            unwritten,
            residence: residence.map(|residence| residence.0.clone()),
            ..data::describe(value)?
        };
        self.make_room(value.py(), datum.owned_bytes)?;
        self.try_lend(value.py(), |flow| {
            let handle = flow.register(datum);
            flow.set_name(handle, name).map(|()| Datum(handle))
        })
    }

    fn parts(
        &self,
        py: Python<'_>,
        parent: &Datum,
        boxes: Vec<Vec<(usize, usize)>>,
    ) -> PyResult<Vec<Datum>> {
        let boxes: Vec<_> = boxes.into_iter().map(bounds).collect();
        let parts = self.try_lend(py, |flow| flow.parts(parent.0, &boxes))?;
        Ok(parts.into_iter().map(Datum).collect())
    }

    fn window(&self, py: Python<'_>, near: &Datum, axes: Vec<(usize, usize)>) -> PyResult<Datum> {
        self.try_lend(py, |flow| flow.window(near.0, &bounds(axes)).map(Datum))
    }

    fn is_unwritten(&self, py: Python<'_>, datum: &Datum) -> PyResult<bool> {
        self.lend(py, |flow| flow.core().is_unwritten(datum.0) == Some(true))
    }

    fn set_owner(&self, py: Python<'_>, datum: &Datum, rank: usize) -> PyResult<()> {
        self.try_lend(py, |flow| flow.set_owner(datum.0, rank))
    }

    fn keep_received(&self, py: Python<'_>, bytes: usize) -> PyResult<()> {
        self.lend(py, |flow| flow.core().keep_received(bytes))
    }

    fn invalidate(&self, py: Python<'_>, datum: &Datum) -> PyResult<()> {
        self.try_lend(py, |flow| flow.invalidate(datum.0))
    }

    fn release(&self, py: Python<'_>, datum: &Datum) -> PyResult<()> {
        self.try_lend(py, |flow| flow.release(datum.0))
    }

    fn prefetch(&self, py: Python<'_>, datum: &Datum, device: &str) -> PyResult<()> {
        let device = runtime::device(py, device)?;
        let hinted = self.lend(py, |flow| py.detach(|| flow.prefetch(datum.0, device)))?;
        hinted.map_err(|error| errors::of_runtime(py, error))
    }

    fn evict(&self, py: Python<'_>, datum: &Datum) -> PyResult<()> {
        self.try_lend(py, |flow| flow.evict(datum.0))
    }

    fn task(
        &self,
        name: String,
        uses: &Bound<'_, PyAny>,
        options: Option<Options>,
        function: Py<PyAny>,
        arguments: Py<PyTuple>,
    ) -> PyResult<Submitted> {
        let header = Header::new(name, uses, options)?;
        self.submit(uses.py(), |flow| {
            Ok(header.function(flow, function, arguments))
        })
    }

    /// As `task`, with its name, or `None` if the task is not of the plainest kind.
    fn plain_task<'py>(
        &self,
        flow: &Bound<'py, PyAny>,
        function: Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<(Submitted, Bound<'py, PyString>)>> {
        let (Some(name), Some((accesses, values))) =
            (plain::name(&function), plain::open(flow, arguments)?)
        else {
            return Ok(None);
        };
        let header = Header::plain(name.to_string_lossy().into(), accesses);
        let task = self.submit(flow.py(), |flow| {
            Ok(header.function(flow, function.unbind(), values.unbind()))
        })?;
        Ok(Some((task, name)))
    }

    fn launch(
        &self,
        name: String,
        uses: &Bound<'_, PyAny>,
        options: Option<Options>,
        call: &Bound<'_, crate::launch::Call>,
        arrays: Vec<Bound<'_, Datum>>,
    ) -> PyResult<Submitted> {
        let header = Header::new(name, uses, options)?;
        self.submit(uses.py(), |flow| header.kernel(flow, call, &arrays))
    }

    fn call(
        &self,
        name: String,
        uses: &Bound<'_, PyAny>,
        options: Option<Options>,
        codelet: String,
        variants: Vec<Variant<'_>>,
    ) -> PyResult<Submitted> {
        let (py, header) = (uses.py(), Header::new(name, uses, options)?);
        self.submit(py, |flow| header.codelet(py, flow, codelet, variants))
    }

    fn tag_after(&self, py: Python<'_>, tag: u64, earlier: Vec<u64>) -> PyResult<()> {
        self.try_lend(py, |flow| flow.tag_after(tag, &earlier))
    }

    fn tag_has_task(&self, py: Python<'_>, tag: u64) -> PyResult<bool> {
        self.lend(py, |flow| flow.core().tag_has_task(tag))
    }

    fn release_tag(&self, py: Python<'_>, tag: u64) -> PyResult<()> {
        self.lend(py, |flow| flow.core().release_tag(tag))
    }

    fn notifier(&self, py: Python<'_>, tag: u64) -> PyResult<Notifier> {
        self.lend(py, |flow| Notifier(Some(flow.core().notifier(tag)).into()))
    }

    fn wait(&self, py: Python<'_>, task: &Submitted) -> PyResult<()> {
        let task = task.0;
        self.wait_with(py, move |flow| flow.wait(task))
    }

    /// Whether the task succeeded, or `None` while it needs a tag that nothing completes.
    fn outcome(&self, py: Python<'_>, task: &Submitted, force: bool) -> PyResult<Option<bool>> {
        let task = task.0;
        self.wait_with(py, move |flow| Ok(flow.outcome(task, force)))
    }

    fn wait_tag(&self, py: Python<'_>, tag: u64) -> PyResult<()> {
        self.wait_with(py, move |flow| flow.core().wait_tag(tag))
    }

    fn wait_all(&self, py: Python<'_>) -> PyResult<()> {
        self.wait_with(py, |flow| flow.core().wait_all())
    }

    fn acquire(&self, py: Python<'_>, access: &Use) -> PyResult<()> {
        let access = access.0;
        self.wait_with(py, move |flow| {
            flow.core().acquire(access.handle, access.mode)
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.wait_for(py, |flow| (State::Ended, flow.finish()))
    }

    /// Fails the job, if the flow is distributed.
    fn fail_ranks(&self, py: Python<'_>, cause: &str) -> PyResult<()> {
        self.lend(py, |flow| flow.core().fail_ranks(&cause))
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }

    /// Cancels the flow and ends it, without waiting for the tasks that have started.
    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        let flow = self.take(py)?;
        self.canceller.cancel();
        *self.state() = State::Ended;
        self.leave(flow);
        Ok(())
    }
}

/// Dropping a flow waits, and its tasks may need the interpreter that this thread holds.
impl Drop for Core {
    fn drop(&mut self) {
        let state = std::mem::replace(&mut *self.state(), State::Ended);
        match state {
            State::Idle(flow) if self.generation == runtime::generation() => self.leave(flow),
            inherited => std::mem::forget(inherited),
        }
    }
}
