//! Submitting functions, kernels and codelets.
//!
//! Ownership: a kernel's arrays are checked here against the task's accesses and the engine's own
//! description of them, so no mistake in Python can give a kernel memory that it may not touch.
#![allow(unsafe_code)]

use std::time::Duration;

use anabranch::untyped::{self, Accesses, OwnedFlow};
use anabranch::{Codelet, Task, With};
use anabranch_engine::Mode;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::callable::call;
use super::data::{Datum, Use};
use crate::errors::{self, bad_argument};
use crate::launch::Call;

/// A task, as the engine names it.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Submitted(pub Task);

#[pymethods]
impl Submitted {
    #[getter]
    fn rank(&self) -> usize {
        untyped::rank_of(self.0)
    }
}

/// Those of a task that few have.
#[derive(FromPyObject)]
pub struct Options<'py> {
    priority: i32,
    on_rank: Option<usize>,
    tag: Option<u64>,
    after_tasks: Vec<Bound<'py, Submitted>>,
    after_tags: Vec<u64>,
    on_done: Option<Py<PyAny>>,
}

/// A function and its arguments, or a kernel and the handles of its arrays.
#[derive(FromPyObject)]
pub enum Body<'py> {
    Kernel(Bound<'py, Call>, Vec<Bound<'py, Datum>>),
    Function(Py<PyAny>, Py<PyTuple>),
}

/// One way to run a codelet: a name, a body, and the seconds that it is said to take.
pub type Variant<'py> = (String, Body<'py>, Option<f64>);

pub fn accesses(uses: &Bound<'_, PyAny>) -> PyResult<Accesses> {
    let each = uses.try_iter()?.map(|one| Ok(one?.cast::<Use>()?.get().0));
    each.collect::<PyResult<_>>().map(Accesses)
}

/// What a task has, apart from its work.
pub struct Header {
    name: String,
    accesses: Accesses,
    rare: Option<Rare>,
}

struct Rare {
    priority: i32,
    on_rank: Option<usize>,
    tag: Option<u64>,
    after_tasks: Vec<Task>,
    after_tags: Vec<u64>,
    on_done: Option<Py<PyAny>>,
}

impl Header {
    pub fn new(name: String, uses: &Bound<'_, PyAny>, options: Option<Options>) -> PyResult<Self> {
        let rare = options.map(|options| Rare {
            priority: options.priority,
            on_rank: options.on_rank,
            tag: options.tag,
            after_tasks: options.after_tasks.iter().map(|t| t.get().0).collect(),
            after_tags: options.after_tags,
            on_done: options.on_done,
        });
        let accesses = accesses(uses)?;
        Ok(Self {
            name,
            accesses,
            rare,
        })
    }

    pub fn plain(name: String, accesses: Accesses) -> Self {
        let rare = None;
        Self {
            name,
            accesses,
            rare,
        }
    }

    fn start(self, flow: &mut OwnedFlow) -> (With<'_, 'static>, Accesses) {
        // SAFETY: we add no `then`, and every caller passes on the `Accesses`.
        let mut with = unsafe { flow.with() }.name(self.name);
        if let Some(rare) = self.rare {
            with = with.priority(rare.priority);
            with = rare.on_rank.into_iter().fold(with, With::on_rank);
            with = rare.tag.into_iter().fold(with, With::tag);
            with = rare.after_tasks.into_iter().fold(with, With::after);
            with = rare.after_tags.into_iter().fold(with, With::after_tag);
            if let Some(callback) = rare.on_done {
                with = with.on_done(move |outcome| report(callback, outcome.err().cloned()));
            }
        }
        (with, self.accesses)
    }

    pub fn function(self, flow: &mut OwnedFlow, function: Py<PyAny>, with: Py<PyTuple>) -> Task {
        let (task, accesses) = self.start(flow);
        task.try_task(accesses, move |()| {
            call(function, |py| Ok(with.into_bound(py)))
        })
    }

    /// The interpreter is released, since submitting may compile.
    pub fn kernel(
        self,
        flow: &mut OwnedFlow,
        call: &Bound<'_, Call>,
        arrays: &[Bound<'_, Datum>],
    ) -> PyResult<Task> {
        let (checked, device) = (self.check(flow, call, arrays)?, call.get().device);
        Ok(call.py().detach(|| {
            let (task, accesses) = self.start(flow);
            // SAFETY: it was checked against these accesses.
            unsafe { checked.submit(task, accesses, device) }
        }))
    }

    pub fn codelet(
        self,
        py: Python<'_>,
        flow: &mut OwnedFlow,
        name: String,
        variants: Vec<Variant<'_>>,
    ) -> PyResult<Task> {
        let mut codelet = Codelet::<Accesses>::new(name);
        for (name, body, seconds) in variants {
            codelet = match body {
                Body::Function(function, with) => codelet.try_cpu(name, move |(), ()| {
                    call(&function, |py| Ok(with.bind(py).clone()))
                }),
                Body::Kernel(call, arrays) => {
                    let checked = self.check(flow, &call, &arrays)?;
                    // SAFETY: it was checked against the accesses of the codelet's one call.
                    unsafe { checked.add_to(codelet, name) }
                }
            };
            if let Some(seconds) = seconds {
                let time = Duration::try_from_secs_f64(seconds);
                let time = time.map_err(|_| bad_argument(py, format!("a cost of {seconds} s")))?;
                codelet = codelet.cost(move |_, (), _| time);
            }
        }
        Ok(py.detach(|| {
            let (task, accesses) = self.start(flow);
            task.call(&codelet, accesses, ())
        }))
    }

    fn check(
        &self,
        flow: &mut OwnedFlow,
        call: &Bound<'_, Call>,
        arrays: &[Bound<'_, Datum>],
    ) -> PyResult<untyped::Call> {
        let handles: Vec<_> = arrays.iter().map(|array| array.get().0).collect();
        let mut next = handles.iter().copied();
        let checked = call.get().on_handles(|(element, axes), writable| {
            let handle = next.next()?;
            let region = flow.core().region(handle)?;
            let mut declared = self.accesses.0.iter().filter(|a| a.handle == handle);
            let is_alone = handles.iter().filter(|other| **other == handle).count() == 1;
            let is_allowed = declared.any(|a| !writable || (a.mode != Mode::Read && is_alone));
            let fits = (region.element(), region.shape().len()) == (element, axes);
            (is_allowed && fits).then_some(handle)
        });
        let message = "a kernel is given data that was released, or that its task does not declare";
        checked.ok_or_else(|| bad_argument(call.py(), message))
    }
}

/// The package wraps the callback so that it raises nothing.
fn report(callback: Py<PyAny>, failure: Option<anabranch::Error>) {
    let _ = call(callback, |py| {
        let exception = failure.map(|error| errors::of_runtime(py, error).into_value(py));
        PyTuple::new(py, [exception])
    });
}
