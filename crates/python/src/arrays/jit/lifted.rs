//! A loop of a decorated function, with the versions that have been made of it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anabranch_base::ElementType;
use anabranch_devices::launch::{Argument, Array, Ending, Lifted, Stop};
use anabranch_kernel::ParameterType;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use smallvec::SmallVec;

use super::super::operand::is_strict;
use super::code::Code;
use super::inputs::{Found, Input};
use super::{Any, results};
use crate::{errors, lock, runtime, signals};

/// The oldest is dropped, so that a call never has many to try.
const MOST_VERSIONS: usize = 48;
/// A loop that makes so many turns in Python is worth a warning.
pub const HOT_TURNS: u64 = 20_000;

/// Stands for an empty array, from which a load that was moved above its check still takes an element.
static ROOM: [u64; 2] = [0; 2];

/// A call runs the loop and gives what its version's `finish` does, or else `None`, if Python has to run it.
/// The subclass has `translate(arguments)`, which makes a version.
#[pyclass(frozen, subclass, name = "Loop", module = "anabranch._native")]
#[derive(Default)]
pub struct Loop {
    /// The newest is first, but refusals come last, since their tests may be the widest.
    versions: Mutex<Arc<[Py<Version>]>>,
    is_refused: AtomicBool,
    last_refusal: Mutex<Option<Py<Version>>>,
    turns: AtomicU64,
    strict_calls: AtomicU64,
    /// The translations in a row that have left it in Python, and the turn after which another is worth trying.
    refusals: AtomicU64,
    next_attempt: AtomicU64,
}

/// What is done with a loop whose inputs pass some tests.
#[pyclass(frozen, name = "LoopVersion", module = "anabranch._native")]
pub struct Version {
    inputs: Vec<Input>,
    /// It is for arrays that overlap in a way which no code allows for.
    is_for_overlap: bool,
    /// With the word of each number among its parameters, and the input of each array that is not flat.
    code: Option<(Py<Code>, Vec<Option<usize>>)>,
    /// For each site that ends the loop with only real numbers and constants, how to make those. With no
    /// sites at all, the outcome's `begin` and `end` are called around each run.
    results: Vec<Option<Vec<results::Output>>>,
    /// Whether a loop that has no code is meant to run in Python.
    is_chosen: bool,
    /// It has `finish`, `finish_chunks`, `fail` and `warn`.
    #[pyo3(get)]
    outcome: Py<PyAny>,
    runs: AtomicU64,
}

#[pymethods]
impl Version {
    #[new]
    #[pyo3(signature = (inputs, outcome, code=None, results=Vec::new(), is_chosen=false, is_for_overlap=false))]
    fn new(
        inputs: Vec<Input>,
        outcome: Py<PyAny>,
        code: Option<(Py<Code>, Vec<Option<usize>>)>,
        results: Vec<Option<Vec<results::Output>>>,
        is_chosen: bool,
        is_for_overlap: bool,
    ) -> Self {
        Self {
            inputs,
            is_for_overlap,
            code,
            results,
            is_chosen,
            outcome,
            runs: 0.into(),
        }
    }

    /// How many calls have taken it.
    #[getter]
    fn runs(&self) -> u64 {
        self.runs.load(Relaxed)
    }
}

#[pymethods]
impl Loop {
    #[new]
    #[pyo3(signature = (*_arguments))]
    fn new(_arguments: Bound<'_, PyTuple>) -> Self {
        Self::default()
    }

    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        arguments: Bound<'py, PyTuple>,
    ) -> PyResult<Option<Any<'py>>> {
        let (py, this) = (slf.py(), slf.get());
        this.is_refused.store(false, Relaxed);
        if is_strict(py)? {
            this.strict_calls.fetch_add(1, Relaxed);
            return Ok(None);
        }
        let known = lock(&this.versions).clone();
        for version in known.iter() {
            if let Some(found) = version.get().find(&arguments)? {
                return this.run(version, py, &found);
            }
        }
        // Inputs that are new at each call must not cost a translation each.
        if this.refusals.load(Relaxed) >= MOST_VERSIONS as u64
            && this.turns.load(Relaxed) < this.next_attempt.load(Relaxed)
            && let Some(last) = this.last_refusal(py).filter(|it| it.get().is_refusal())
        {
            return this.run(&last, py, &Found::default());
        }
        let new: Py<Version> = slf
            .call_method1(intern!(py, "translate"), (&arguments,))?
            .extract()?;
        let is_refusal = new.get().is_refusal();
        this.refusals.store(
            if is_refusal {
                this.refusals.load(Relaxed) + 1
            } else {
                0
            },
            Relaxed,
        );
        this.next_attempt
            .store(this.turns.load(Relaxed) + HOT_TURNS, Relaxed);
        let all = [&new].into_iter().chain(known.iter()).take(MOST_VERSIONS);
        let mut all = Vec::from_iter(all.map(|version| version.clone_ref(py)));
        all.sort_by_key(|version| version.get().is_refusal());
        let _old = std::mem::replace(&mut *lock(&this.versions), all.into());
        match new.get().find(&arguments)? {
            Some(found) => this.run(&new, py, &found),
            // Another thread has changed an input meanwhile.
            None => Ok(None),
        }
    }

    /// Counts a turn in Python.
    fn turn(&self, py: Python<'_>) -> PyResult<()> {
        if self.is_refused.load(Relaxed)
            && self.turns.fetch_add(1, Relaxed) + 1 == HOT_TURNS
            && let Some(version) = self.last_refusal(py)
        {
            version.get().outcome.call_method0(py, "warn")?;
        }
        Ok(())
    }

    /// How many calls Python has run because `numpy.errstate` asks for errors.
    #[getter]
    fn strict_calls(&self) -> u64 {
        self.strict_calls.load(Relaxed)
    }

    #[getter]
    fn versions(&self, py: Python<'_>) -> Vec<Py<Version>> {
        lock(&self.versions)
            .iter()
            .map(|version| version.clone_ref(py))
            .collect()
    }
}

impl Loop {
    fn last_refusal(&self, py: Python<'_>) -> Option<Py<Version>> {
        lock(&self.last_refusal).as_ref().map(|it| it.clone_ref(py))
    }

    fn run<'py>(
        &self,
        chosen: &Py<Version>,
        py: Python<'py>,
        found: &Found<'py>,
    ) -> PyResult<Option<Any<'py>>> {
        let version = chosen.get();
        version.runs.fetch_add(1, Relaxed);
        let result = match &version.code {
            Some((code, sources)) => version.run(py, code.get(), sources, found)?,
            None => None,
        };
        let is_refused = result.is_none() && !version.is_chosen;
        self.is_refused.store(is_refused, Relaxed);
        if is_refused {
            let _old = lock(&self.last_refusal).replace(chosen.clone_ref(py));
        }
        Ok(result)
    }
}

/// The arguments of a run.
struct Given(SmallVec<[Argument<*mut u8>; 16]>);

// SAFETY: only the thread that made it uses it, while that has let go of the interpreter.
unsafe impl Send for Given {}

impl Version {
    fn is_refusal(&self) -> bool {
        self.code.is_none() && !self.is_chosen
    }

    fn find<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Found<'py>>> {
        let Some(mut found) = Found::new(&self.inputs, arguments)? else {
            return Ok(None);
        };
        let needs_addresses = self.code.is_some() || self.is_for_overlap;
        let suits = !needs_addresses || found.borrow(&self.inputs)? != self.is_for_overlap;
        Ok(suits.then_some(found))
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        code: &Code,
        sources: &[Option<usize>],
        found: &Found<'py>,
    ) -> PyResult<Option<Any<'py>>> {
        let argument =
            |(parameter, source): (&ParameterType, &Option<usize>)| match (*parameter, *source) {
                (ParameterType::Scalar(element), word) => Argument::Number {
                    element,
                    bits: word.map_or([0; 2], |at| {
                        [
                            found.words[at],
                            if element.is_complex() {
                                found.words[at + 1]
                            } else {
                                0
                            },
                        ]
                    }),
                },
                (ParameterType::Array { element, .. }, None) => flat(element),
                (ParameterType::Array { element, .. }, Some(input)) => {
                    let array = found
                        .arrays
                        .iter()
                        .find(|array| array.input == input)
                        .expect("it is an array");
                    let mut given = Array::new(
                        array.first,
                        element,
                        &array.layout.shape,
                        &array.layout.strides,
                        true,
                    );
                    given
                        .layout
                        .strides
                        .iter_mut()
                        .for_each(|stride| *stride /= element.size() as isize);
                    if array.layout.size() == 0 {
                        given.memory = std::ptr::from_ref(&ROOM).cast_mut().cast();
                    }
                    Argument::Array(given)
                }
            };
        let mut given = Given(code.parameters.iter().zip(sources).map(argument).collect());
        let (runtime, given, lifted): (_, _, &Lifted) =
            (runtime::shared(py)?, &mut given, &code.lifted);
        let outcome = self.outcome.bind(py);
        if self.results.is_empty() {
            outcome.call_method0(intern!(py, "begin"))?;
        }
        // SAFETY: the inputs have passed the tests that the translator relied on, and `found` keeps them.
        let ended =
            signals::watch(|| py.detach(move || unsafe { lifted.run(&runtime, &mut given.0) }));
        let signalled = signals::take();
        if self.results.is_empty() {
            let state = match &ended {
                Ok(Ok(Ending::Whole(stop))) => Some(bytes(py, &stop.state)),
                _ => None,
            };
            outcome.call_method1(
                intern!(py, "end"),
                (PyTuple::new(py, &found.objects)?, state),
            )?;
        }
        signalled?;
        let ended = ended.map_err(errors::of_runtime)?;
        if matches!(&ended, Ok(Ending::Whole(stop)) if stop.site == Stop::INTERRUPTED) {
            return Err(errors::exception(
                "Error",
                "a loop was stopped, since its flow was cancelled",
            ));
        }
        if let Ok(Ending::Whole(stop)) = &ended
            && let Some(Some(outputs)) = self.results.get(stop.site as usize)
        {
            return results::make(py, outputs, &stop.state).map(Some);
        }
        let objects = PyTuple::new(py, &found.objects)?;
        let fields = |stop: &Stop| {
            (
                stop.site,
                stop.numbers[0].cast_signed(),
                stop.numbers[1].cast_signed(),
                bytes(py, &stop.state),
            )
        };
        // The stops keep the arenas until Python has copied what it needs from them.
        match ended {
            Ok(Ending::Whole(stop)) => outcome
                .call_method1(intern!(py, "finish"), (objects, fields(&stop)))
                .map(Some),
            Ok(Ending::Chunks(stops, partials)) => {
                let all = Vec::from_iter(stops.iter().map(fields));
                outcome
                    .call_method1("finish_chunks", (objects, all, bytes(py, &partials)))
                    .map(Some)
            }
            Err(why) => outcome
                .call_method1("fail", (why.to_string(),))
                .map(|_| None),
        }
    }
}

fn bytes<'py>(py: Python<'py>, words: &[u64]) -> Bound<'py, PyBytes> {
    PyBytes::new(py, bytemuck::cast_slice(words))
}

/// All of memory, in which an element's address is the sum of its two indices.
fn flat(element: ElementType) -> Argument<*mut u8> {
    Argument::Array(Array::new(
        std::ptr::null_mut(),
        element,
        &[0, 0],
        &[1, 1],
        true,
    ))
}
