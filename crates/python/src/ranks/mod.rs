//! The native side of a communicator. `anabranch._ranks` adds scalars, masks and shards.
//!
//! A method that fails before it has taken its turn leaves that to [`Ranks::refuse`].

mod arrays;
mod layout;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anabranch_comm::{self as comm, Grouping, Operation, Output, Turn, View};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use arrays::Array;
use layout::Axes;
pub use layout::{Boxes, owner};

use crate::errors::{self, bad_argument, exception};
use crate::{runtime, signals};

/// A communicator.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Ranks(comm::Communicator);

/// A new array, unless the result went to `out` or to another rank, and the flags of all ranks.
type Received = (Option<Py<PyAny>>, u8);

/// A collective that has started, and gives an array unless that went elsewhere.
type Started<'a> = Operation<'a, Option<comm::Array>>;

/// What this rank gives to a collective: its input, where the result goes, and its flags.
type Operands<'py> = Bound<'py, PyTuple>;

/// The generation of the process that connected first. MPI does not survive `fork`.
static CONNECTED: OnceLock<u64> = OnceLock::new();

fn refuse_child() -> PyResult<()> {
    let why = "these ranks belong to the process that forked this one";
    match CONNECTED.get() {
        Some(&first) if first != runtime::generation() => Err(exception("CommError", why)),
        _ => Ok(()),
    }
}

fn connect(
    py: Python<'_>,
    connect: impl FnOnce() -> comm::Result<comm::Communicator> + Send,
) -> PyResult<Ranks> {
    refuse_child()?;
    comm::interrupt_waits_with(signals::is_interrupted);
    let ranks = (py.detach(connect)).map_err(errors::of_ranks)?;
    if ranks.size() > 1 {
        CONNECTED.get_or_init(runtime::generation);
    }
    Ok(Ranks(ranks))
}

/// All ranks of the job.
#[pyfunction]
pub fn world(py: Python<'_>, library: Option<PathBuf>) -> PyResult<Ranks> {
    connect(py, || comm::world_from(library.as_deref()))
}

/// The ranks of an intracommunicator of mpi4py's `module`.
#[pyfunction]
#[allow(unsafe_code)]
pub fn adopt(module: &Bound<'_, PyAny>, communicator: &Bound<'_, PyAny>) -> PyResult<Ranks> {
    let py = module.py();
    let library = module.getattr("__file__")?.extract::<PathBuf>()?;
    if !communicator.is_instance(&module.getattr("Intracomm")?)? || !communicator.is_truthy()? {
        let why = format!("expected a live intracommunicator of mpi4py, not {communicator:?}");
        return Err(bad_argument(why));
    }
    let handle = module
        .call_method1("_handleof", (communicator,))?
        .extract()?;
    // SAFETY: mpi4py has said that it is an intracommunicator of the library that it links to.
    connect(py, || unsafe { comm::adopt(&library, handle) })
}

/// Fails the job of every communicator.
#[pyfunction]
pub fn fail_all(py: Python<'_>, cause: &str) {
    py.detach(|| comm::fail_all(cause));
}

impl Ranks {
    pub fn communicator(&self) -> PyResult<&comm::Communicator> {
        refuse_child().map(|()| &self.0)
    }

    fn wait<'a, T: Send>(
        &self,
        py: Python<'_>,
        start: impl FnOnce(Turn) -> Operation<'a, T> + Send,
    ) -> PyResult<T> {
        let turn = anabranch_core::network::turn(self.communicator()?);
        signals::detach(py, || start(turn).wait())?.map_err(errors::of_ranks)
    }

    fn exchange(
        &self,
        operands: Operands<'_>,
        start: impl for<'a> FnOnce(Turn, Option<View<'a>>, Output<'a>) -> Started<'a> + Send,
    ) -> PyResult<Received> {
        let py = operands.py();
        let (input, out, flags): (Option<Array>, Option<Array>, u8) = operands.extract()?;
        let input = input.as_ref().map(arrays::input).transpose()?;
        let output =
            (out.as_ref().map(arrays::place).transpose()?).map_or(Output::Any, Output::Into);
        let flags = Arc::new(AtomicU8::new(flags));
        let array = self.wait(py, |turn| start(turn.sharing(flags.clone()), input, output))?;
        let array = array.map(|array| arrays::to_numpy(py, array)).transpose()?;
        Ok((array.map(Bound::unbind), flags.load(Relaxed)))
    }

    /// For a collective to which every rank gives an array.
    fn contribute(
        &self,
        operands: Operands<'_>,
        start: impl for<'a> FnOnce(Turn, View<'a>, Output<'a>) -> Started<'a> + Send,
    ) -> PyResult<Received> {
        if operands.get_item(0)?.is_none() {
            let why = "every rank gives an array, but this one gave None";
            return Err(bad_argument(why));
        }
        self.exchange(operands, |turn, input, output| {
            start(turn, input.expect("it was checked"), output)
        })
    }

    fn group_of(&self, py: Python<'_>, grouping: comm::Result<Grouping>) -> PyResult<Self> {
        let grouping = grouping.map_err(bad_argument)?;
        self.wait(py, |turn| turn.group(grouping)).map(Self)
    }
}

/// An operator or an output shape.
pub fn parse<T: std::str::FromStr<Err = comm::Error>>(name: &str) -> PyResult<T> {
    name.parse().map_err(bad_argument)
}

#[pymethods]
impl Ranks {
    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// How many collectives have been started.
    #[getter]
    fn turns(&self) -> u64 {
        self.0.turns()
    }

    fn fail(&self, py: Python<'_>, cause: &str) -> PyResult<()> {
        let ranks = self.communicator()?;
        py.detach(|| ranks.fail(cause));
        Ok(())
    }

    fn set_timeout(&self, seconds: Option<f64>) -> PyResult<()> {
        if let Some(seconds) = seconds.filter(|seconds| seconds.is_nan() || *seconds <= 0.0) {
            let why = format!("timeout is {seconds}, but must be a positive number of seconds");
            return Err(bad_argument(why));
        }
        let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        self.communicator()?.set_timeout(seconds.map(duration));
        Ok(())
    }

    /// Takes the turn of a collective whose arguments are wrong, so that it fails on all ranks.
    fn refuse(&self, py: Python<'_>, name: &str, why: String) -> PyResult<()> {
        const NAMES: &str = "barrier group layout broadcast scatter gather exchange_halos \
                             all_gather all_reduce reduce_scatter all_to_all";
        let name = (NAMES.split(' ').find(|known| *known == name)).unwrap_or("a collective");
        let error = comm::Error::new(comm::ErrorKind::InvalidArgument, why);
        self.wait(py, |turn| turn.refuse(name, error))
    }

    fn barrier(&self, py: Python<'_>) -> PyResult<()> {
        self.wait(py, Turn::barrier)
    }

    fn group(&self, py: Python<'_>, stride: usize, size: Option<usize>) -> PyResult<Self> {
        self.group_of(py, Grouping::strided(self.0.size(), stride, size))
    }

    fn group_by(&self, py: Python<'_>, assignment: Vec<usize>) -> PyResult<Self> {
        self.group_of(py, Grouping::assigned(&assignment))
    }

    fn layout(&self, py: Python<'_>, own: Axes) -> PyResult<Boxes> {
        self.wait(py, |turn| turn.layout(layout::bounds(own)))
            .map(Boxes)
    }

    fn broadcast(&self, root: usize, operands: Operands<'_>) -> PyResult<Received> {
        self.exchange(operands, |turn, input, output| {
            turn.broadcast(input, root, output)
        })
    }

    fn scatter(
        &self,
        root: usize,
        parts: Option<&Bound<'_, PyAny>>,
        operands: Operands<'_>,
    ) -> PyResult<Received> {
        let parts = layout::parts(parts)?;
        self.exchange(operands, |turn, input, output| {
            turn.scatter(input, root, parts, output)
        })
    }

    fn gather(
        &self,
        root: usize,
        parts: Option<&Bound<'_, PyAny>>,
        operands: Operands<'_>,
    ) -> PyResult<Received> {
        let parts = layout::parts(parts)?;
        self.contribute(operands, |turn, input, output| {
            turn.gather(input, root, parts, output)
        })
    }

    fn all_gather(
        &self,
        axis: isize,
        mode: &str,
        meta_shape: Option<Vec<usize>>,
        operands: Operands<'_>,
    ) -> PyResult<Received> {
        let mode = parse(mode)?;
        self.contribute(operands, |turn, input, output| {
            turn.all_gather(input, meta_shape, axis, mode, output)
        })
    }

    fn all_reduce(&self, op: &str, operands: Operands<'_>) -> PyResult<Received> {
        let op = parse(op)?;
        self.contribute(operands, |turn, input, output| {
            turn.all_reduce(input, op, output)
        })
    }

    fn reduce_scatter(&self, op: &str, operands: Operands<'_>) -> PyResult<Received> {
        let op = parse(op)?;
        self.contribute(operands, |turn, input, output| {
            turn.reduce_scatter(input, op, output)
        })
    }

    fn all_to_all(
        &self,
        split: isize,
        concat: isize,
        operands: Operands<'_>,
    ) -> PyResult<Received> {
        self.contribute(operands, |turn, input, output| {
            turn.all_to_all(input, split, concat, output)
        })
    }

    /// Gives the flags of all ranks.
    fn exchange_halos(
        &self,
        part: Array<'_>,
        layout: &Boxes,
        widths: Vec<usize>,
        flags: u8,
    ) -> PyResult<u8> {
        let (place, flags) = (arrays::place(&part)?, Arc::new(AtomicU8::new(flags)));
        self.wait(part.py(), |turn| {
            (turn.sharing(flags.clone())).exchange_halos(place, layout.0.clone(), widths)
        })?;
        Ok(flags.load(Relaxed))
    }

    fn slice(&self, shape: Vec<usize>, axis: isize) -> PyResult<Axes> {
        let bounds = self.0.slice(&shape, axis).map_err(errors::of_ranks)?;
        Ok(layout::axes(&bounds))
    }

    fn shard<'py>(&self, array: Array<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (py, input) = (array.py(), arrays::input(&array)?);
        let shard = py.detach(|| self.0.shard(input));
        arrays::to_numpy(py, shard.map_err(errors::of_ranks)?)
    }
}
