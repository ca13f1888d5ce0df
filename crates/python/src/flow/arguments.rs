//! The arguments of a Python function: what they declare, and what the function receives.
//!
//! Ownership: a private array's NumPy view keeps its memory, so a function that keeps the view does
//! no harm beyond its numbers.
#![allow(unsafe_code)]

use anabranch_core::{self as core, Argument, Private};
use anabranch_engine::{Error, Fault, Mode, Runtime};
use numpy::PyArrayDescr;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::callable::call;
use super::data::{How, Used, is_access};
use crate::errors::bad_argument;
use crate::results::{self, Memory};

/// A list may hold itself.
const MOST_LEVELS: usize = 64;

/// They are kept apart, so that the body fits inside its task.
type Declarations = smallvec::SmallVec<[Argument; 4]>;

pub struct Arguments {
    /// With a view for each access. If any array is private, they are still the accesses.
    values: Py<PyTuple>,
    flow: u64,
    runtime: Option<Runtime>,
    privates: Vec<Private>,
}

impl Arguments {
    /// Finds the handles and accesses among `given`, which are to be of the flow with this `id`.
    pub fn read(given: &Bound<'_, PyTuple>, flow: u64) -> PyResult<(Self, Declarations)> {
        let (mut declarations, mut has_private) = (Declarations::new(), false);
        let views = replace_all(given, &mut |data| {
            let used = Used::of(data, flow)?.expect("it is data");
            has_private |= used.is_private();
            declarations.push(used.argument(used.stated_or_fullest()));
            view(data, &used)
        })?;
        // Private arrays are made as the task runs, and by then the program may have changed a list.
        let values = match has_private {
            true => replace_all(given, &mut |data| Ok(data.clone()))?,
            false => views,
        };
        let arguments = Self {
            values: values.unbind(),
            flow,
            runtime: None,
            privates: Vec::new(),
        };
        Ok((arguments, declarations))
    }

    /// Begins a task, with these accesses.
    pub fn declare(
        &mut self,
        flow: &mut core::Flow,
        declarations: &[Argument],
    ) -> Result<(), Error> {
        flow.begin();
        self.runtime = Some(flow.engine.runtime());
        for argument in declarations {
            match argument {
                Argument::Data(access) => flow.declare(*access),
                _ => self.privates.extend(flow.declare_private(argument)?),
            }
        }
        Ok(())
    }

    /// The body of the task.
    pub fn call(mut self, function: Py<PyAny>) -> Result<(), Fault> {
        let arrays: Vec<_> =
            (self.privates.iter_mut().map(Private::open)).collect::<Result<_, _>>()?;
        let Self { values, flow, .. } = self;
        let called = call(self.runtime, move |py| {
            let (function, values) = (function.into_bound(py), values.into_bound(py));
            if arrays.is_empty() {
                return Ok((function, values));
            }
            let mut arrays = arrays.into_iter();
            let values = replace_all(&values, &mut |data| {
                let used = Used::of(data, flow)?.expect("it is data");
                let Some(array) = used.is_private().then(|| arrays.next()).flatten() else {
                    return view(data, &used);
                };
                let memory = Memory::packed(array.address().expect("it was opened"), array.shape());
                let dtype = PyArrayDescr::new(py, array.element().numpy_name())?;
                // SAFETY: the array has these elements in row-major order; see the module's rules.
                unsafe { results::array(dtype, memory, array) }
            })?;
            Ok((function, values))
        });
        called.map_err(Fault::task_failed)
    }
}

/// What a function receives for data that is not private.
fn view<'py>(data: &Bound<'py, PyAny>, used: &Used<'_>) -> PyResult<Bound<'py, PyAny>> {
    let py = data.py();
    let access = match (used.how, used.stated_or_fullest()) {
        (Some(_), _) => data,
        _ if used.datum.get().part.is_none() => data,
        (None, How::Access(Mode::Read)) => &data.call_method0(intern!(py, "read"))?,
        (None, _) => &data.call_method0(intern!(py, "update"))?,
    };
    access.getattr(intern!(py, "_view"))
}

type Replace<'a, 'py> = dyn FnMut(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> + 'a;

pub fn replace_all<'py>(
    given: &Bound<'py, PyTuple>,
    with: &mut Replace<'_, 'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let values: PyResult<Vec<_>> = given.iter().map(|one| replace(one, with, 0)).collect();
    PyTuple::new(given.py(), values?)
}

/// Replaces each handle and access, also in a list or a tuple that starts with one. Any other list
/// may be long, and is not searched.
fn replace<'py>(
    given: Bound<'py, PyAny>,
    with: &mut Replace<'_, 'py>,
    level: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let py = given.py();
    if is_access(&given)?.is_some() {
        return with(&given);
    }
    let firsts = std::iter::successors(first_item(&given), first_item);
    let innermost = firsts.take(MOST_LEVELS).last();
    if innermost
        .map_or(Ok(None), |item| is_access(&item))?
        .is_none()
    {
        return Ok(given);
    } else if level == MOST_LEVELS {
        return Err(bad_argument("a list of accesses holds itself"));
    }
    let items = given
        .try_iter()?
        .map(|item| replace(item?, with, level + 1));
    let items = items.collect::<PyResult<Vec<_>>>()?;
    match given.is_exact_instance_of::<PyList>() {
        true => PyList::new(py, items).map(Bound::into_any),
        false => PyTuple::new(py, items).map(Bound::into_any),
    }
}

fn first_item<'py>(outer: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    match (outer.cast_exact::<PyList>(), outer.cast_exact::<PyTuple>()) {
        (Ok(list), _) => list.iter().next(),
        (_, Ok(tuple)) => tuple.iter().next(),
        _ => None,
    }
}
