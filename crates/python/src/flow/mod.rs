//! The native side of a flow. `anabranch._flow` adds NumPy's views, and the checks of arguments.

mod arguments;
mod callable;
mod data;
mod library;
pub mod lines;
mod memory_map;
mod options;
mod residence;
mod shared;
mod tasks;
mod waiter;

use std::ops::DerefMut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anabranch_core::{self as core, Callbacks, FrontEnd, parts};
use anabranch_engine::{self as engine, Mode};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub use data::{Datum, How, Use, Used, is_access};
pub use library::BlasVariant;
use lines::Caller;
pub use memory_map::MemoryMap;
use options::tag;
pub use options::{Keywords, OPTION_NAMES};
pub use residence::Residence;
use shared::SharedFlow;
use tasks::Answer;
pub use tasks::{Codelet, Submitted};

use crate::ranks::Ranks;
use crate::runtime::{self, Settings};
use crate::sharing::GpuMemory;
use crate::{errors, lock, signals};

/// The core's side of an `anabranch.Flow`.
#[pyclass(frozen, module = "anabranch._native")]
pub struct CoreFlow {
    /// They are dropped before the flow waits, since a task may wait for a notifier that one holds.
    callbacks: Mutex<Callbacks<Py<PyAny>>>,
    pub shared: SharedFlow,
    /// Whether it has been given an array that lives on a GPU.
    pub shares_memory: AtomicBool,
}

/// An `anabranch.Flow`, which tasks and callbacks are given, with its core.
#[derive(Clone, Copy)]
pub struct Shell<'a, 'py> {
    pub flow: &'a Bound<'py, PyAny>,
    pub core: &'a CoreFlow,
}

impl FrontEnd for Shell<'_, '_> {
    type Callback = Py<PyAny>;
    type Error = PyErr;

    fn callbacks(&mut self) -> impl DerefMut<Target = Callbacks<Py<PyAny>>> {
        lock(&self.core.callbacks)
    }

    fn ask<R>(&mut self, question: impl FnOnce(&core::Flow) -> R) -> PyResult<R> {
        (self.core.shared).with(self.flow.py(), |flow| question(flow))
    }

    fn block<R: Send + 'static>(
        &mut self,
        wait: impl FnOnce(&mut core::Flow) -> R + Send + 'static,
    ) -> PyResult<R> {
        (self.core.shared).wait(self.flow.py(), |flow| Ok(wait(flow)))
    }

    fn invoke(&mut self, callback: Py<PyAny>) -> PyResult<()> {
        let callback = callback.bind(self.flow.py());
        callable::require_done(callback, None, callback.call1((self.flow,))?)
    }
}

/// Completes a tag, from any thread.
#[pyclass(frozen, module = "anabranch")]
pub struct Notifier(Mutex<Option<engine::Notifier>>);

#[pymethods]
impl Notifier {
    fn __repr__(&self) -> &'static str {
        match *lock(&self.0) {
            Some(_) => "<Notifier>",
            None => "<Notifier that has notified>",
        }
    }

    /// Completes the tag, unless something else already has or the flow has ended.
    fn notify(&self) {
        let notifier = lock(&self.0).take();
        notifier.into_iter().for_each(engine::Notifier::notify);
    }
}

/// Marks where a scope began.
#[pyclass(module = "anabranch._native")]
pub struct Scope {
    scope: Option<engine::Scope>,
    /// The position of its first task.
    #[pyo3(get)]
    first: u64,
}

impl CoreFlow {
    pub fn of<'a, 'py>(&'a self, flow: &'a Bound<'py, PyAny>) -> Shell<'a, 'py> {
        Shell { flow, core: self }
    }
}

#[pymethods]
impl CoreFlow {
    /// With `settings`, the flow has a runtime of its own.
    #[new]
    fn new(py: Python<'_>, settings: Settings, ranks: Option<&Ranks>) -> PyResult<Self> {
        let runtime = match settings.is_empty() {
            true => runtime::shared(py)?,
            false => runtime::start(py, &settings)?,
        };
        let ranks = ranks.map(|ranks| ranks.communicator()).transpose()?;
        let open = move || core::Flow::open(&runtime, ranks);
        let flow = if ranks.is_some() {
            signals::detach(py, open)?
        } else {
            open()
        };
        let flow = flow.map_err(errors::of_runtime)?;
        let is_bound =
            ranks.is_some_and(|ranks| ranks.size() > 1 && ranks.is_bound_to_main_thread());
        Ok(Self {
            callbacks: Mutex::default(),
            shared: SharedFlow::new(flow, is_bound),
            shares_memory: AtomicBool::new(false),
        })
    }

    #[getter]
    fn threads(&self, py: Python<'_>) -> PyResult<usize> {
        self.shared.with(py, |flow| flow.engine.threads())
    }

    #[getter]
    fn has_ended(&self) -> bool {
        self.shared.has_ended()
    }

    #[getter]
    fn is_unsettled(&self) -> bool {
        self.shared.is_unsettled()
    }

    /// `owned_bytes` is the size of an array that only the flow has, and that has no value yet. An
    /// array that is `shared` lives in that memory from that byte on, and `value` is its mirror.
    #[pyo3(signature = (value, name, *, owned_bytes=None, residence=None, shared=None))]
    fn register(
        &self,
        value: &Bound<'_, PyAny>,
        name: String,
        owned_bytes: Option<usize>,
        residence: Option<&Residence>,
        shared: Option<(Bound<'_, GpuMemory>, usize)>,
    ) -> PyResult<Datum> {
        let device = shared.as_ref().map(|(memory, _)| memory.get().device());
        self.shares_memory.fetch_or(device.is_some(), Relaxed);
        let shared = shared.map(|(memory, first)| {
            let runtime = (self.shared).with(value.py(), |flow| flow.engine.runtime())?;
            memory.get().array(&runtime, value, first)
        });
        let mut datum = engine::Datum {
            owned_bytes: owned_bytes.unwrap_or(0),
            unwritten: owned_bytes.is_some(),
            residence: residence.map(Residence::shared).transpose()?,
            shared: shared.transpose()?,
            ..Datum::describe(value)?
        };
        if let Some(region) = datum.region.as_mut().filter(|_| residence.is_some()) {
            region.hold(std::sync::Arc::new(value.clone().unbind()));
        }
        (self.shared).lend_with_room(value.py(), Caller::Package, datum.owned_bytes, |flow| {
            let datum = Datum::register(flow, self.shared.id, datum, device);
            flow.engine.set_name(datum.handle, name).map(|()| datum)
        })
    }

    fn split(
        &self,
        datum: &Bound<'_, Datum>,
        axis: usize,
        count: usize,
        halo: usize,
    ) -> PyResult<Vec<Datum>> {
        let (py, datum) = (datum.py(), datum.get());
        let array = datum.array()?;
        let width = |other| if other == axis { halo } else { 0 };
        let widths = Vec::from_iter((0..array.bounds.len()).map(width));
        self.shared.lend(py, |flow| {
            let parts = parts::even(&array.bounds, axis, count)?;
            datum.cut(flow, array, parts, &widths)
        })
    }

    /// Gives the tiles, and the shape of their grid.
    fn tiles(
        &self,
        datum: &Bound<'_, Datum>,
        shape: Vec<usize>,
        halo: Vec<usize>,
    ) -> PyResult<(Vec<Datum>, Vec<usize>)> {
        let (py, datum) = (datum.py(), datum.get());
        let array = datum.array()?;
        self.shared.lend(py, |flow| {
            let tiles = parts::tiles(&array.bounds, &shape)?;
            Ok((datum.cut(flow, array, tiles.boxes, &halo)?, tiles.grid))
        })
    }

    fn set_owner(&self, py: Python<'_>, datum: &Datum, rank: usize) -> PyResult<()> {
        (self.shared).lend(py, |flow| flow.engine.set_owner(datum.handle, rank))
    }

    fn keep_received(&self, py: Python<'_>, bytes: usize) -> PyResult<()> {
        (self.shared).with(py, |flow| flow.engine.keep_received(bytes))
    }

    fn invalidate(&self, py: Python<'_>, datum: &Datum) -> PyResult<()> {
        (self.shared).lend(py, |flow| flow.engine.invalidate(datum.handle))
    }

    fn release(&self, py: Python<'_>, datum: &Datum) -> PyResult<()> {
        (self.shared).lend(py, |flow| flow.engine.release(datum.handle))
    }

    /// For the program's own data. The flow drops `token` after the data's last task.
    fn release_holding(
        &self,
        datum: &Datum,
        bytes: usize,
        token: Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, token) = (token.py(), Box::new(token.unbind()));
        (self.shared).lend(py, |flow| {
            flow.engine.release_holding(datum.handle, bytes, token)
        })
    }

    fn wait_for_released(&self, py: Python<'_>) -> PyResult<bool> {
        let is_free = self.shared.wait(py, |flow| flow.engine.wait_for_released());
        // Other tasks are still running.
        self.shared.note_submission();
        is_free
    }

    fn prefetch(&self, py: Python<'_>, datum: &Datum, device: &str) -> PyResult<()> {
        let device = runtime::device(py, device)?;
        (self.shared).lend(py, |flow| py.detach(|| flow.prefetch(datum.handle, device)))
    }

    fn evict(&self, py: Python<'_>, datum: &Datum) -> PyResult<()> {
        self.shared.lend(py, |flow| flow.engine.evict(datum.handle))
    }

    fn task<'py>(
        &self,
        flow: &Bound<'py, PyAny>,
        function: Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        (self.of(flow)).submit_function(function, arguments, Keywords::of(Some(options))?)
    }

    fn call<'py>(
        &self,
        flow: &Bound<'py, PyAny>,
        codelet: &Codelet,
        answers: Vec<Option<Answer<'py>>>,
        arguments: &Bound<'py, PyTuple>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        (self.of(flow)).submit_call(&codelet.0, answers, arguments, Keywords::of(Some(options))?)
    }

    fn tag_after(&self, later: &Bound<'_, PyAny>, earlier: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, later) = (later.py(), tag(later)?);
        let earlier: Vec<_> =
            (earlier.try_iter()?.map(|one| tag(&one?))).collect::<PyResult<_>>()?;
        (self.shared).lend(py, |flow| flow.engine.tag_after(later, &earlier))
    }

    fn release_tag(&self, py: Python<'_>, #[pyo3(from_py_with = tag)] tag: u64) -> PyResult<()> {
        (self.shared).with(py, |flow| flow.engine.release_tag(tag))
    }

    fn notifier(&self, py: Python<'_>, #[pyo3(from_py_with = tag)] tag: u64) -> PyResult<Notifier> {
        (self.shared).with(py, |flow| Notifier(Some(flow.engine.notifier(tag)).into()))
    }

    fn wait(&self, flow: &Bound<'_, PyAny>, task: &Submitted) -> PyResult<()> {
        let task = task.0;
        (self.shared).wait(flow.py(), move |flow| flow.engine.wait(task))?;
        self.of(flow).run_callback_of(task)
    }

    fn wait_tag(
        &self,
        flow: &Bound<'_, PyAny>,
        #[pyo3(from_py_with = tag)] tag: u64,
    ) -> PyResult<()> {
        self.of(flow).run_callbacks_for_tag(tag)?;
        (self.shared).wait(flow.py(), move |flow| flow.engine.wait_tag(tag))
    }

    fn wait_all(&self, flow: &Bound<'_, PyAny>) -> PyResult<()> {
        let first = lock(&self.callbacks).first_due;
        self.of(flow).run_callbacks_from(first)?;
        self.shared.wait(flow.py(), |flow| flow.wait_all(Ok(())))
    }

    fn acquire(&self, py: Python<'_>, datum: &Datum, writes: bool) -> PyResult<()> {
        let (handle, mode) = (datum.handle, if writes { Mode::Update } else { Mode::Read });
        (self.shared).wait(py, move |flow| flow.engine.acquire(handle, mode))
    }

    /// Runs the `then` callbacks of the tasks from position `first` on.
    fn run_callbacks(&self, flow: &Bound<'_, PyAny>, first: u64) -> PyResult<()> {
        self.of(flow).run_callbacks_from(first)
    }

    fn drop_callbacks(&self, first: u64) {
        let dropped = lock(&self.callbacks).take_from(first);
        drop(dropped);
    }

    fn begin_scope(&self, py: Python<'_>) -> PyResult<Scope> {
        self.shared.with(py, |core::Flow { engine, .. }| {
            let (scope, first) = (Some(engine.begin_scope()), engine.next_position());
            Scope { scope, first }
        })
    }

    fn end_scope(&self, scope: &Bound<'_, Scope>) -> PyResult<()> {
        let (py, scope) = (scope.py(), scope.try_borrow_mut()?.scope.take());
        self.shared.wait(py, |flow| {
            scope.map_or(Ok(()), |scope| flow.engine.end_scope(scope, Ok(())))
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.shared.finish(py)
    }

    /// Fails the job, if the flow is distributed.
    fn fail_ranks(&self, py: Python<'_>, cause: &str) -> PyResult<()> {
        (self.shared).with(py, |flow| flow.engine.fail_ranks(&cause))
    }

    fn cancel(&self) {
        self.shared.canceller.cancel();
    }

    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        self.shared.abandon(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let callbacks = self.callbacks.try_lock().ok();
        (callbacks.iter().flat_map(|all| all.iter())).try_for_each(|callback| visit.call(callback))
    }

    fn __clear__(&self) {
        self.drop_callbacks(0);
    }
}
