//! A kernel with its items, which runs at once on arrays and becomes a task on handles.

mod direct;
mod handles;

use anabranch_base::ElementType;
use anabranch_devices::launch::{Device, Extent};
use anabranch_kernel::launch::MAX_AXES;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};
use smallvec::SmallVec;

use crate::errors::bad_argument;
use crate::flow::OPTION_NAMES;
use crate::kernel::{Kernel, Sort, Texts};
use crate::runtime;
use crate::values::{Given, Scalar};

type PerArgument<T> = SmallVec<[T; 8]>;

const READ_ONLY: &str = "read-only, but the kernel writes it: pass a NumPy array that can be \
                         written, or in a flow the `update()` of its handle";

/// A kernel and its items. Call it with the kernel's arguments.
#[pyclass(frozen, module = "anabranch")]
pub struct Launch {
    /// What it launches.
    #[pyo3(get)]
    kernel: Py<Kernel>,
    extent: Extent,
    device: Option<Device>,
    shared_bytes: usize,
    #[pyo3(get, name = "_task_options")]
    task_options: Option<Py<PyDict>>,
}

/// A launch's arguments, with an `A` for each array.
struct Arguments<A> {
    given: PerArgument<Given<A>>,
    sorts: PerArgument<Sort>,
}

impl<A> Arguments<A> {
    fn new() -> Self {
        let (given, sorts) = Default::default();
        Self { given, sorts }
    }

    fn push_number(&mut self, scalar: Scalar) {
        self.sorts.push(Sort::Number(scalar.number));
        self.given.push(Given::Scalar(scalar));
    }

    /// The error continues "it is".
    #[inline]
    fn push_array(
        &mut self,
        array: A,
        element: ElementType,
        shape: &[usize],
        is_same_view: impl Fn(&A, &A) -> bool,
    ) -> Result<(), String> {
        let axes = shape.len();
        if axes > MAX_AXES {
            return Err(format!("an array of more than {MAX_AXES} axes"));
        }
        let is_same = |other: &_| matches!(other, Given::Array(a) if is_same_view(a, &array));
        let earlier = self.given.iter().position(is_same);
        self.sorts.push(Sort::Array {
            element,
            axes,
            is_huge: shape.iter().copied().fold(1, usize::saturating_mul) > i32::MAX as usize,
            first: earlier.unwrap_or(self.given.len()),
        });
        self.given.push(Given::Array(array));
        Ok(())
    }

    /// Those that are the kernel's parameters: a view that is given twice is one.
    fn distinct(&self) -> impl Iterator<Item = (usize, &Given<A>)> {
        let all = self.given.iter().enumerate();
        all.filter(|&(at, _)| !matches!(self.sorts[at], Sort::Array { first, .. } if first != at))
    }

    /// All that are the same view as the array at `position`.
    fn views(&self, position: usize) -> impl Iterator<Item = &A> {
        (self.given.iter().zip(&self.sorts)).filter_map(move |(given, sort)| match given {
            Given::Array(array) if *sort == self.sorts[position] => Some(array),
            _ => None,
        })
    }
}

/// The lengths in an integer or a sequence of them.
pub fn lengths(given: &Bound<'_, PyAny>) -> PyResult<SmallVec<[usize; 3]>> {
    let lengths = match (!given.is_instance_of::<PyInt>()).then(|| given.try_iter()) {
        Some(Ok(each)) => each.take(5).map(|n| n?.extract()).collect(),
        _ => given.extract().map(|one| SmallVec::from_elem(one, 1)),
    };
    lengths.map_err(|_: PyErr| {
        let message = format!("a launch's sizes are integers from 0 up, not {given:?}");
        bad_argument(message)
    })
}

impl Launch {
    pub fn new(kernel: Bound<'_, Kernel>, extent: Extent) -> Self {
        Self {
            kernel: kernel.unbind(),
            extent,
            device: None,
            shared_bytes: 0,
            task_options: None,
        }
    }

    /// Runs or submits it, unless the package has yet to convert an argument.
    #[inline]
    fn start(&self, arguments: &Bound<'_, PyTuple>) -> PyResult<Option<Py<PyAny>>> {
        match self.task_options.is_none() && self.run(arguments)? {
            true => Ok(Some(arguments.py().None())),
            false => Ok(self.submit(arguments)?.map(Bound::unbind)),
        }
    }

    #[cold]
    fn refuse(&self, py: Python<'_>, position: usize, why: impl AsRef<str>) -> PyErr {
        let made = (self.kernel).call_method1(py, "_refusal", (position, why.as_ref()));
        made.map_or_else(|error| error, |made| PyErr::from_value(made.into_bound(py)))
    }
}

#[pymethods]
impl Launch {
    /// Where it runs, if that was chosen.
    #[getter]
    fn device(&self) -> Option<String> {
        self.device.as_ref().map(Device::to_string)
    }

    /// The same launch on another `device`, with dynamic shared memory, or with a task's options.
    #[pyo3(signature = (*, device=None, shared_bytes=None, **options))]
    fn options(
        &self,
        py: Python<'_>,
        device: Option<&str>,
        shared_bytes: Option<Bound<'_, PyAny>>,
        options: Option<Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let merged = match &self.task_options {
            Some(earlier) => earlier.bind(py).copy()?,
            None => PyDict::new(py),
        };
        for (name, value) in options.into_iter().flatten() {
            if !OPTION_NAMES.contains(&name.extract()?) {
                let names = OPTION_NAMES.join(", ");
                let message =
                    format!("a launch has no option {name:?}, only device, shared_bytes, {names}");
                return Err(bad_argument(message));
            } else if !value.is_none() {
                merged.set_item(name, value)?;
            }
        }
        let bytes = |given: Bound<'_, PyAny>| {
            let why = |_: PyErr| format!("`shared_bytes` is an integer from 0 up, not {given:?}");
            given.extract().map_err(why).map_err(bad_argument)
        };
        let shared_bytes = shared_bytes.map_or(Ok(self.shared_bytes), bytes)?;
        let device = device.map(|name| runtime::device(py, name)).transpose()?;
        Ok(Self {
            kernel: self.kernel.clone_ref(py),
            extent: self.extent,
            device: device.or(self.device),
            shared_bytes,
            task_options: (!merged.is_empty()).then(|| merged.unbind()),
        })
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let (py, launch) = (this.py(), this.get());
        let is_plain = || launch.kernel.get().is_plain(arguments.len());
        if keywords.is_none() && is_plain() {
            match launch.start(arguments) {
                Ok(Some(result)) => return Ok(result),
                // Translating it may have shown that it has hidden arguments.
                Err(error) if is_plain() => return Err(error),
                _ => {}
            }
        }
        (launch.kernel).call_method1(py, "_launch", (this, arguments, keywords))
    }

    /// Runs on numbers and arrays, and says whether `arguments` are only those.
    fn _run(&self, arguments: &Bound<'_, PyTuple>) -> PyResult<bool> {
        self.run(arguments)
    }

    /// The code that a launch on these arguments would run on `target`. Nothing runs.
    #[pyo3(signature = (target, /, *arguments, **keywords))]
    fn compile<'py>(
        this: &Bound<'py, Self>,
        target: &str,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let given = (this, target, arguments, keywords);
        (this.get().kernel).call_method1(this.py(), "_compile", given)
    }

    /// Checks the types of these numbers and arrays, and compiles for a `target` if there is one.
    fn _prepare(
        &self,
        arguments: &Bound<'_, PyTuple>,
        target: Option<&str>,
    ) -> PyResult<Option<Texts>> {
        self.prepare(arguments, target)
    }

    /// Which of these numbers and arrays it would write.
    fn _written(&self, arguments: &Bound<'_, PyTuple>) -> PyResult<Vec<bool>> {
        self.written(arguments)
    }

    /// The same launch of another kernel.
    fn _of(&self, kernel: Bound<'_, Kernel>) -> Self {
        let options = self.task_options.as_ref();
        Self {
            task_options: options.map(|options| options.clone_ref(kernel.py())),
            kernel: kernel.unbind(),
            ..*self
        }
    }

    /// Gives the task, if any of `arguments` is a handle or an access.
    fn _submit<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.submit(arguments)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let name = self.kernel.getattr(py, "__name__")?;
        let items = match self.extent.words() {
            [a, b, c, 0, ..] => format!("{a}×{b}×{c} items"),
            [a, b, c, x, y, z] => format!("{a}×{b}×{c} groups of {x}×{y}×{z}"),
        };
        let place = self.device.map_or(String::new(), |b| format!(" on {b}"));
        Ok(format!("<Launch of {name}: {items}{place}>"))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.kernel)?;
        visit.call(&self.task_options)
    }
}
