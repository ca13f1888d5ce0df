//! The native side of a gradient tape. `anabranch._tape` adds the operators.
//!
//! Ownership: a [`Recording`] keeps the variables that borrow its tape, drops them first, and gives
//! out only their numbers and clones of their values.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use anabranch::ranks::{Communicator, Op, Shard};
use anabranch::{Error, ErrorKind, Result, Runtime};
use anabranch_grad::{self as grad, Loss, Variable, require_room};
use ndarray::{ArcArray, Array2, ArrayD, ArrayRefD, ArrayView2, IxDyn};
use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::errors::{self, Raised, bad_argument, exception};
use crate::ranks::{Ranks, parse};
use crate::results::{self, Memory};
use crate::{linalg, lock, runtime, signals};

trait Real: grad::Real + numpy::Element {}

impl Real for f32 {}
impl Real for f64 {}

/// A variable's number on its tape, and its value.
type Made<'py> = (usize, Bound<'py, PyAny>);

/// The pullbacks that are written in Python. They are lent only during a `gradient`, since they may
/// refer to the tape, and the collector could not see that cycle here.
type Pullbacks = Arc<Mutex<Option<Py<PyAny>>>>;

struct Recording<E: Real> {
    variables: Vec<Variable<'static, E>>,
    /// A `Box` could not be moved while it is borrowed.
    tape: Arc<grad::Tape<E>>,
    pullbacks: Pullbacks,
    /// Those of its last collective, which a child of `fork` cannot use.
    ranks: Option<Py<Ranks>>,
    generation: u64,
}

impl<E: Real> Drop for Recording<E> {
    fn drop(&mut self) {
        // The threads of its runtime, and its ranks, are another process's to end.
        if self.generation != runtime::generation() {
            std::mem::forget(self.tape.clone());
        }
    }
}

// SAFETY: the tape and all that borrows it move together, and no pullback on it is tied to a thread.
unsafe impl<E: Real> Send for Recording<E> {}

enum Precision {
    Single(Recording<f32>),
    Double(Recording<f64>),
}

/// A tape of one precision.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Steps(Mutex<Precision>);

/// Runs `$body` on the tape's recording, of whichever type that is.
macro_rules! recording {
    ($steps:ident, |$recording:ident| $body:expr) => {
        match $steps.0.try_lock().as_deref_mut() {
            Ok(Precision::Single($recording)) => $body,
            Ok(Precision::Double($recording)) => $body,
            Err(_) => Err(exception(
                "Error",
                "another thread or a pullback is using this tape",
            )),
        }
    };
}

/// What an operation takes besides variables.
struct Parameters {
    axes: Vec<isize>,
    number: f64,
    op: Op,
    ranks: Option<Communicator>,
}

fn from_numpy<E: Real>(array: &Bound<'_, PyAny>) -> PyResult<ArrayD<E>> {
    let array = array.cast::<PyArrayDyn<E>>()?;
    require_room::<E>(array.len()).map_err(|error| failure(error, false))?;
    let elements = array
        .is_c_contiguous()
        .then(|| array.to_vec().ok())
        .flatten();
    let made = elements.and_then(|elements| ArrayD::from_shape_vec(array.shape(), elements).ok());
    made.ok_or_else(|| bad_argument("expected an array in row-major order"))
}

fn room_for_copy<E: Real>(array: &ArrayRefD<E>) -> PyResult<()> {
    require_room::<E>(array.len()).map_err(|error| failure(error, false))
}

fn to_numpy<E: Real>(py: Python<'_>, array: ArcArray<E, IxDyn>) -> PyResult<Bound<'_, PyAny>> {
    let bytes = |stride: &isize| stride.wrapping_mul(size_of::<E>() as isize);
    let memory = Memory {
        strides: Some(array.strides().iter().map(bytes).collect()),
        writable: array.is_unique(),
        ..Memory::packed(array.as_ptr().cast(), array.shape())
    };
    // SAFETY: these are its elements, and nothing writes those of an `ArcArray` while it is shared.
    unsafe { results::array(numpy::dtype::<E>(py), memory, array) }
}

fn failure(error: Error, is_collective: bool) -> PyErr {
    if let Some(raised) = Raised::behind(&error) {
        return raised;
    }
    match error.kind() {
        ErrorKind::OutOfMemory if !is_collective => {
            let line = error.location().map(|location| format!("{location}: "));
            PyMemoryError::new_err(error.to_string().replacen(&line.unwrap_or_default(), "", 1))
        }
        ErrorKind::Other | ErrorKind::InvalidArgument if is_collective => {
            exception("CommArgumentError", error)
        }
        ErrorKind::Other | ErrorKind::InvalidArgument => bad_argument(error),
        _ => errors::of_runtime(error),
    }
}

impl<E: Real> Recording<E> {
    fn new(runtime: &Runtime, loss: Loss) -> Self {
        Self {
            variables: Vec::new(),
            tape: Arc::new(grad::Tape::new(runtime, loss)),
            pullbacks: Pullbacks::default(),
            ranks: None,
            generation: runtime::generation(),
        }
    }

    fn tape(&self) -> &'static grad::Tape<E> {
        // SAFETY: see the module's rules.
        unsafe { &*Arc::as_ptr(&self.tape) }
    }

    fn find(&self, numbers: &[usize]) -> Result<Vec<&Variable<'static, E>>> {
        let each = numbers.iter().map(|&number| self.variables.get(number));
        (each.collect::<Option<_>>())
            .ok_or_else(|| Error::other("a variable belongs to another tape"))
    }

    fn last<'py>(&self, py: Python<'py>) -> PyResult<Made<'py>> {
        let number = self.variables.len() - 1;
        Ok((
            number,
            to_numpy(py, self.variables[number].value().clone())?,
        ))
    }

    fn apply(&mut self, name: &str, inputs: &[usize], given: Parameters) -> Result {
        let (inputs, op) = (self.find(inputs)?, given.op);
        if let ("exp" | "log" | "tanh" | "relu" | "square" | "power" | "transpose", [x]) =
            (name, &inputs[..])
        {
            // These would panic.
            require_room::<E>(x.value().len())?;
        }
        let result = match (name, &inputs[..], &given.axes[..], &given.ranks) {
            ("add", [a, b], ..) => a.add(b)?,
            ("sub", [a, b], ..) => a.sub(b)?,
            ("mul", [a, b], ..) => a.mul(b)?,
            ("div", [a, b], ..) => a.div(b)?,
            ("matmul", [a, b], ..) => a.matmul_by(b, product)?,
            ("exp", [x], ..) => x.exp(),
            ("log", [x], ..) => x.ln(),
            ("tanh", [x], ..) => x.tanh(),
            ("relu", [x], ..) => x.relu(),
            ("square", [x], ..) => x.square(),
            ("power", [x], ..) => power(x, given.number),
            ("transpose", [x], ..) => x.transpose(),
            ("reshape", [x], shape, _) => {
                x.reshape(&Vec::from_iter(shape.iter().map(|n| n.unsigned_abs())))?
            }
            ("sum", [x], [], _) => x.sum(),
            ("sum", [x], &[axis], _) => x.sum_axis(axis)?,
            ("mean", [x], [], _) => x.mean(),
            ("mean", [x], &[axis], _) => x.mean_axis(axis)?,
            ("all_gather", [x], &[axis], Some(ranks)) => x.all_gather(ranks, axis)?,
            ("all_gather_new_axis", [x], &[axis], Some(ranks)) => {
                x.all_gather_new_axis(ranks, axis)?
            }
            ("all_reduce", [x], _, Some(ranks)) => x.all_reduce(ranks, op)?,
            ("reduce_scatter", [x], _, Some(ranks)) => x.reduce_scatter(ranks, op)?,
            ("all_to_all", [x], &[split, concat], Some(ranks)) => {
                x.all_to_all(ranks, split, concat)?
            }
            ("slice", [x], &[axis], Some(ranks)) => x.slice(ranks, axis)?,
            ("shard", [x], _, Some(ranks)) => x.shard(ranks)?,
            ("replicated", [x], _, Some(ranks)) => x.replicated(ranks)?,
            _ => return Err(Error::other(format!("a tape has no such {name}"))),
        };
        self.variables.push(result);
        Ok(())
    }

    fn record<'py>(
        &mut self,
        inputs: &[usize],
        result: &Bound<'py, PyAny>,
        pullback: usize,
    ) -> PyResult<Made<'py>> {
        let (py, pullbacks) = (result.py(), self.pullbacks.clone());
        let pullback = move |input: usize, gradient: &ArrayRefD<E>| {
            let called = Python::attach(|py| {
                let lent = lock(&pullbacks).as_ref().map(|lent| lent.clone_ref(py));
                let lent = lent.expect("only `gradient` pulls back");
                room_for_copy(gradient)?;
                let gradient = to_numpy(py, gradient.to_owned().into_shared())?;
                from_numpy(&lent.bind(py).get_item(pullback)?.call1((input, gradient))?)
            });
            called.map_err(|raised| Error::other(Raised::new(raised)))
        };
        let value = from_numpy(result)?;
        let recorded = (self.find(inputs))
            .and_then(|inputs| self.tape().record(&inputs, value, pullback))
            .map_err(|error| failure(error, false))?;
        self.variables.push(recorded);
        self.last(py)
    }
}

/// It runs on the runtime that the process has now, and ends at Ctrl-C.
fn product<E: Real>(a: ArrayView2<E>, b: ArrayView2<E>) -> Result<Array2<E>> {
    Python::attach(|py| {
        linalg::product(py, a, b).map_err(|raised| Error::other(Raised::new(raised)))
    })
}

fn power<'t, E: Real>(x: &Variable<'t, E>, exponent: f64) -> Variable<'t, E> {
    let n = <E as num_traits::NumCast>::from(exponent).expect("floats convert");
    // At 0, the power that it multiplies is infinite.
    let slope = move |x: E, _| {
        if exponent == 0.0 {
            n
        } else {
            n * x.powf(n - E::one())
        }
    };
    x.map(|x| x.powf(n), slope)
}

#[pymethods]
impl Steps {
    #[new]
    fn new(py: Python<'_>, is_shared: bool, is_single: bool) -> PyResult<Self> {
        let runtime = runtime::typed(py)?;
        let loss = if is_shared {
            Loss::Shared
        } else {
            Loss::Summed
        };
        Ok(Self(Mutex::new(match is_single {
            true => Precision::Single(Recording::new(&runtime, loss)),
            false => Precision::Double(Recording::new(&runtime, loss)),
        })))
    }

    /// Copies an array of the tape's dtype, in row-major order.
    fn add<'py>(
        &self,
        array: &Bound<'py, PyAny>,
        watched: bool,
        meta_shape: Option<Vec<usize>>,
    ) -> PyResult<Made<'py>> {
        recording!(self, |recording| {
            let (value, tape) = (from_numpy(array)?, recording.tape());
            recording.variables.push(match (watched, meta_shape) {
                (false, _) => tape.constant(value),
                (true, None) => tape.watch(value),
                (true, Some(whole)) => {
                    room_for_copy(&value)?;
                    tape.watch_shard(&Shard::new(value.into_flat(), whole))
                }
            });
            recording.last(array.py())
        })
    }

    /// `collective` is a communicator and an operator.
    fn apply<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        inputs: Vec<usize>,
        axes: Vec<isize>,
        number: f64,
        collective: Option<(Bound<'py, Ranks>, String)>,
    ) -> PyResult<Made<'py>> {
        let (ranks, op) = match &collective {
            Some((ranks, op)) => (Some(ranks.get().communicator()?.clone().into()), parse(op)?),
            None => (None, Op::Add),
        };
        let given = Parameters {
            axes,
            number,
            op,
            ranks,
        };
        recording!(self, |tape| {
            if let Some((ranks, _)) = &collective {
                tape.ranks = Some(ranks.clone().unbind());
            }
            let applied = signals::detach(py, || tape.apply(name, &inputs, given))?;
            applied.map_err(|error| failure(error, collective.is_some()))?;
            tape.last(py)
        })
    }

    /// `pullback` is a position among those that `gradient` will be given.
    fn record<'py>(
        &self,
        inputs: Vec<usize>,
        result: &Bound<'py, PyAny>,
        pullback: usize,
    ) -> PyResult<Made<'py>> {
        recording!(self, |tape| tape.record(&inputs, result, pullback))
    }

    fn gradient<'py>(
        &self,
        loss_and_sources: Vec<usize>,
        pullbacks: Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        recording!(self, |recording| {
            if let Some(ranks) = &recording.ranks {
                ranks.get().communicator()?;
            }
            let (py, slot) = (pullbacks.py(), recording.pullbacks.clone());
            *lock(&slot) = Some(pullbacks.unbind());
            let gradients = signals::detach(py, move || {
                let variables = recording.find(&loss_and_sources)?;
                recording.tape.gradient(variables[0], &variables[1..])
            });
            let lent = lock(&slot).take();
            drop(lent);
            let each = gradients?
                .map_err(|error| failure(error, false))?
                .into_iter();
            each.map(|one| to_numpy(py, one.into_shared())).collect()
        })
    }
}
