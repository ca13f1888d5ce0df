//! Submitting functions, launches and codelets.
//!
//! Ownership: a task's body owns all that it uses, so it borrows nothing.
#![allow(unsafe_code)]

use anabranch_core::{self as core, Argument, Kinds, Options, Variant};
use anabranch_devices::launch::Device;
use anabranch_engine::{DeviceKind, Error, Name, TaskId, Team};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyTuple};

use super::arguments::Arguments;
use super::lines::Caller;
use super::options::Keywords;
use super::{Shell, library};
use crate::errors::bad_argument;
use crate::kernel::Kernel;
use crate::launch::Launch;
use crate::{lock, signals};

/// A task, as the engine names it.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Submitted(pub TaskId);

/// The names of an `anabranch.Codelet` and of its variants.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Codelet(pub core::Codelet, Vec<(String, String)>);

#[pymethods]
impl Codelet {
    /// Each variant has a name, and is a "function", a "kernel", our own "blas", or a library variant
    /// for the kind of device that it names.
    #[new]
    fn new(name: &str, variants: Vec<(String, String)>) -> Self {
        let mut codelet = core::Codelet::new(Name::Shared(name.into()));
        for (name, sort) in &variants {
            let name = Name::Shared(name[..].into());
            let kind = DeviceKind::DEVICES
                .iter()
                .find(|kind| kind.to_string() == *sort);
            codelet.variants.push(match kind {
                Some(&kind) => Variant::kernel(name, Kinds::of(&[kind])),
                None if sort == "blas" => Variant::blas(),
                None if sort == "kernel" => Variant::kernel(name, Kinds::ALL),
                None => Variant::function(name),
            });
        }
        Self(codelet, variants)
    }

    fn __getnewargs__(&self) -> (&str, Vec<(String, String)>) {
        (self.0.name.as_str(), self.1.clone())
    }
}

/// What a variant that applies to a call would do: `anabranch._codelet.Answer`.
#[derive(FromPyObject)]
pub struct Answer<'py> {
    /// A function, or a launch with its `arguments`.
    work: Bound<'py, PyAny>,
    arguments: Option<Bound<'py, PyTuple>>,
    seconds: Option<f64>,
    /// The hash of a function.
    code: u64,
    is_library: bool,
}

/// One for each variant, which has none if it does not apply.
struct Answers(Vec<Option<Offer>>);

struct Offer {
    work: Work,
    seconds: Option<f64>,
    code: u64,
}

enum Work {
    Function(Py<PyAny>),
    Launch(core::Launch),
}

impl core::Call for Answers {
    fn applies(&self, variant: Option<usize>) -> bool {
        variant.is_none_or(|variant| self.0[variant].is_some())
    }

    fn cost(&self, variant: usize, _: DeviceKind) -> Option<f64> {
        self.0[variant].as_ref()?.seconds
    }

    fn code(&self, variant: usize) -> u64 {
        self.0[variant].as_ref().map_or(0, |offer| offer.code)
    }

    fn launch(&self, variant: usize) -> Option<core::Launch> {
        match &self.0[variant].as_ref()?.work {
            Work::Launch(launch) => Some(launch.clone()),
            Work::Function(_) => None,
        }
    }
}

impl<'py> Shell<'_, 'py> {
    pub fn submit_function(
        self,
        function: Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Keywords<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = function.py();
        if !function.is_callable()
            || function.is_instance_of::<Kernel>()
            || function.is_instance_of::<Launch>()
        {
            let message = format!("a task takes a function, not {function:?}");
            return Err(bad_argument(message));
        }
        let name = function.getattr_opt(intern!(py, "__name__"))?;
        let name = name.map_or_else(|| Ok(intern!(py, "task").clone()), |name| name.str())?;
        let (mut arguments, declarations) = Arguments::read(arguments, self.core.shared.id)?;
        let (bytes, function) = (bytes_held(&declarations), function.unbind());
        self.submit(Caller::Package, name, keywords, bytes, |flow, options| {
            arguments.declare(flow, &declarations)?;
            let footprint = (!options.is_plain()).then(|| flow.footprint(&declarations));
            let body = move || arguments.call(function);
            // SAFETY: see the module's rules.
            Ok(unsafe {
                match footprint {
                    Some(mut footprint) => {
                        flow.submit_timed(options, &mut footprint, Box::new(body))
                    }
                    None => flow.submit(options, move |_| body()),
                }
            })
        })
    }

    pub fn submit_launch(
        self,
        name: Bound<'py, PyString>,
        launch: core::Launch,
        device: Option<Device>,
        keywords: Keywords<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, bytes) = (name.py(), bytes_held(&launch.arguments));
        // Other threads may have the interpreter meanwhile, since submitting may compile.
        self.submit(Caller::Unknown, name, keywords, bytes, |flow, options| {
            py.detach(|| {
                flow.begin();
                for argument in &launch.arguments {
                    flow.declare_private(argument)?;
                }
                Ok(flow.launch(options, launch, device))
            })
        })
    }

    pub fn submit_call(
        self,
        codelet: &core::Codelet,
        answers: Vec<Option<Answer<'py>>>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Keywords<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, id) = (arguments.py(), self.core.shared.id);
        let (given, (mut arguments, declarations)) = (arguments, Arguments::read(arguments, id)?);
        let read = |answer: Answer<'py>| {
            let Answer {
                work,
                seconds,
                code,
                ..
            } = answer;
            if let Some(seconds) = seconds.filter(|cost| !(0.0..f64::INFINITY).contains(cost)) {
                return Err(bad_argument(format!("a cost of {seconds} s")));
            }
            let work = match answer.arguments {
                None if answer.is_library => {
                    Work::Launch(library::launch((work, code), given, &declarations)?)
                }
                None => Work::Function(work.unbind()),
                Some(given) => Work::Launch(work.cast::<Launch>()?.get().as_variant(&given, id)?),
            };
            Ok(Offer {
                work,
                seconds,
                code,
            })
        };
        let answers = answers.into_iter().map(|one| one.map(read).transpose());
        let answers = Answers(answers.collect::<PyResult<_>>()?);
        let name = PyString::new(py, codelet.name.as_str());
        let bytes = bytes_held(&declarations);
        self.submit(Caller::Package, name, keywords, bytes, |flow, options| {
            py.detach(move || {
                arguments.declare(flow, &declarations)?;
                let mut footprint = flow.footprint(&declarations);
                let functions = |Answers(mut answers)| {
                    move |variant: usize, _: &mut Team<'_>| match answers
                        .swap_remove(variant)
                        .map(|offer| offer.work)
                    {
                        Some(Work::Function(function)) => arguments.call(function),
                        _ => unreachable!("the variant is a function that applies"),
                    }
                };
                // SAFETY: see the module's rules.
                Ok(unsafe { flow.call(options, codelet, answers, &mut footprint, functions) })
            })
        })
    }

    /// Has `submit` add a task that holds `bytes`, and gives its `anabranch.Task`.
    fn submit(
        self,
        caller: Caller,
        default_name: Bound<'py, PyString>,
        keywords: Keywords<'py>,
        bytes: usize,
        submit: impl FnOnce(&mut core::Flow, Options) -> Result<TaskId, Error>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static TASK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (py, shared) = (self.flow.py(), &self.core.shared);
        let (mut options, name) = (keywords.core, keywords.name.unwrap_or(default_name));
        options.task.origin.name = Name::Shared(name.to_string_lossy().into());
        let submit = |flow: &mut _| signals::watch(|| submit(flow, options));
        let task = shared.lend_with_room(py, caller, bytes, submit);
        // Ctrl-C may have stopped a compiler.
        signals::take()?;
        let task = task?;
        shared.note_submission();
        if let Some(callback) = keywords.then {
            lock(&self.core.callbacks).add(task, callback);
        }
        if keywords.synchronous {
            shared.wait(py, move |flow| Ok(flow.engine.settle(task)))?;
        }
        (TASK.import(py, "anabranch._tasks", "Task")?).call1((self.flow, Submitted(task), name))
    }
}

/// What a task's reductions count against the window.
fn bytes_held(arguments: &[Argument]) -> usize {
    let bytes = arguments.iter().map(|argument| match argument {
        Argument::Partial { reducer, shape, .. } => {
            reducer.element().size() * shape.iter().product::<usize>()
        }
        _ => 0,
    });
    bytes.sum()
}
