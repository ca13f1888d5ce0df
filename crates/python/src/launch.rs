//! Launching a kernel on NumPy's arrays.
//!
//! Ownership: the tuple of arguments keeps each array alive until the kernel has ended, and a
//! written one is checked to overlap no other. As with NumPy's own functions, it is for the caller to
//! keep other threads off the arrays meanwhile. If one writes, the kernel may compute anything, but
//! touches nothing outside them.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch::untyped;
use anabranch_devices::Argument;
use anabranch_devices::launch::{Device, Extent, Parameter};
use anabranch_engine::Handle;
use anabranch_kernel::launch::MAX_AXES;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};
use smallvec::SmallVec;

use crate::errors::{self, bad_argument};
use crate::kernel::{Code, Kernel, Sort};
use crate::runtime;
use crate::values::{Array, Given, Scalar};

type PerArgument<T> = SmallVec<[T; 8]>;

/// What `options` takes besides a device, which only a task has a use for.
const TASK_OPTIONS: [&str; 7] = [
    "name", "priority", "on_rank", "tag", "after", "then", "on_done",
];

/// A kernel and its items. Call it with the kernel's arguments.
#[pyclass(frozen, module = "anabranch")]
pub struct Launch {
    /// What it launches.
    #[pyo3(get)]
    kernel: Py<Kernel>,
    extent: Extent,
    device: Option<Device>,
    #[pyo3(get, name = "_task_options")]
    task_options: Option<Py<PyDict>>,
}

/// A launch that has been checked against its arguments, for a flow to submit.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Call {
    code: Arc<Code>,
    extent: Extent,
    pub device: Option<Device>,
    arguments: Vec<Result<Scalar, Sort>>,
}

/// The lengths in an integer or a sequence of them.
fn lengths(given: &Bound<'_, PyAny>) -> PyResult<SmallVec<[usize; 3]>> {
    let lengths = match (!given.is_instance_of::<PyInt>()).then(|| given.try_iter()) {
        Some(Ok(each)) => each.take(MAX_AXES + 1).map(|n| n?.extract()).collect(),
        _ => given.extract().map(|one| SmallVec::from_elem(one, 1)),
    };
    lengths.map_err(|_: PyErr| {
        let message = format!("a launch's sizes are integers from 0 up, not {given:?}");
        bad_argument(given.py(), message)
    })
}

impl Launch {
    pub fn forall(kernel: Bound<'_, Kernel>, shape: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::new(kernel, Extent::items(&lengths(shape)?)))
    }

    pub fn groups(kernel: Bound<'_, Kernel>, sizes: &Bound<'_, PyAny>) -> PyResult<Self> {
        let Ok((groups, size)) = sizes.extract::<(Bound<PyAny>, Bound<PyAny>)>() else {
            let message = "write `kernel[groups, group_size]` or `kernel.forall(shape)`";
            return Err(bad_argument(kernel.py(), message));
        };
        let extent = Extent::groups(&lengths(&groups)?, &lengths(&size)?);
        Ok(Self::new(kernel, extent))
    }

    fn new(kernel: Bound<'_, Kernel>, extent: Extent) -> Self {
        Self {
            kernel: kernel.unbind(),
            extent,
            device: None,
            task_options: None,
        }
    }

    /// `None` if some argument is neither a number nor an array.
    fn read<'a>(&self, objects: &'a [Bound<'_, PyAny>]) -> PyResult<Option<Arguments<'a>>> {
        let (mut given, mut sorts) = (PerArgument::new(), PerArgument::new());
        for (position, object) in objects.iter().enumerate() {
            let refuse = |why| self.refuse(object.py(), position, why);
            let Some(argument) = Given::of(object).map_err(refuse)? else {
                return Ok(None);
            };
            sorts.push(match argument {
                Given::Scalar(scalar) => Sort::Number(scalar.number),
                Given::Array(array) if array.shape.len() > MAX_AXES => {
                    return Err(refuse(format!("an array of more than {MAX_AXES} axes")));
                }
                Given::Array(array) => {
                    let is_same =
                        |other: &_| matches!(other, Given::Array(a) if a.is_same_view(&array));
                    Sort::Array {
                        element: array.element,
                        axes: array.shape.len(),
                        first: given.iter().position(is_same).unwrap_or(position),
                    }
                }
            });
            given.push(argument);
        }
        Ok(Some(Arguments { given, sorts }))
    }

    #[cold]
    fn refuse(&self, py: Python<'_>, position: usize, why: impl AsRef<str>) -> PyErr {
        let made = (self.kernel).call_method1(py, "_refusal", (position, why.as_ref()));
        made.map_or_else(|error| error, |made| PyErr::from_value(made.into_bound(py)))
    }

    /// The code for arguments whose written arrays allow that.
    fn code(&self, py: Python<'_>, arguments: &Arguments) -> PyResult<Arc<Code>> {
        let code = Kernel::code(self.kernel.bind(py), &arguments.sorts)?;
        for (position, array) in arguments.arrays().filter(|(at, _)| code.written[*at]) {
            let is_writable =
                |at: usize| matches!(arguments.given[at], Given::Array(a) if a.writable);
            let mut views = (position..code.written.len())
                .filter(|&at| arguments.sorts[at] == arguments.sorts[position]);
            if !views.all(is_writable) {
                return Err(self.refuse(py, position, "read-only, but the kernel writes it"));
            } else if array.may_repeat() {
                let why = "written, but has one element at several indices: pass a copy";
                return Err(self.refuse(py, position, why));
            }
        }
        Ok(code)
    }

    /// Views that interleave are rare, and NumPy can tell those from views that share an element.
    fn refuse_overlaps(
        &self,
        code: &Code,
        arguments: &Arguments,
        objects: &[Bound<'_, PyAny>],
    ) -> PyResult<()> {
        for (position, array) in arguments.arrays().filter(|(at, _)| code.written[*at]) {
            let (py, span) = (objects[position].py(), array.span());
            for (at, other) in arguments.arrays().filter(|(at, _)| *at != position) {
                let (other, pair) = (other.span(), (&objects[position], &objects[at]));
                if span.start.max(other.start) < span.end.min(other.end)
                    && (py.import("anabranch._overlap")?)
                        .call_method1("overlap", pair)?
                        .is_truthy()?
                {
                    let name = &code.function.parameters[at];
                    let why = format!("written, but overlaps `{name}`: pass a copy of one");
                    return Err(self.refuse(py, position, why));
                }
            }
        }
        Ok(())
    }

    fn run(&self, py: Python<'_>, code: &Code, arguments: &Arguments) -> PyResult<()> {
        let (mut parameters, mut values) = (PerArgument::new(), Lent(PerArgument::new()));
        for (position, given) in arguments.distinct() {
            let (parameter, value) = match given {
                Given::Scalar(Scalar { number, bits }) => {
                    (Parameter::scalar(number.element), Argument::Scalar(*bits))
                }
                Given::Array(array) => {
                    let (layout, axes) = (array.layout(), array.shape.len());
                    let parameter =
                        Parameter::array(array.element, axes, &layout, code.written[position]);
                    (parameter, Argument::Array(array.first, layout))
                }
            };
            parameters.push(parameter);
            values.0.push(value);
        }
        let (runtime, device) = (runtime::shared(py)?, self.device.unwrap_or_default());
        let (values, parameters) = (&values, &parameters);
        let ran = py.detach(move || {
            match code.family.plan(&runtime, device, self.extent, parameters) {
                // SAFETY: the parameters were made from these values; see the module's rules.
                Ok(Some(plan)) => unsafe { plan.run(&runtime, &values.0) },
                Ok(None) => Ok(()),
                Err(failure) => Err(failure.at_caller()),
            }
        });
        ran.map_err(|error| errors::of_runtime(py, error))
    }
}

struct Arguments<'a> {
    given: PerArgument<Given<'a>>,
    sorts: PerArgument<Sort>,
}

impl Arguments<'_> {
    /// Those that are the kernel's parameters: a view that is given twice is one.
    fn distinct(&self) -> impl Iterator<Item = (usize, &Given<'_>)> {
        let all = self.given.iter().enumerate();
        all.filter(|&(at, _)| !matches!(self.sorts[at], Sort::Array { first, .. } if first != at))
    }

    fn arrays(&self) -> impl Iterator<Item = (usize, &Array<'_>)> {
        self.distinct().filter_map(|(position, given)| match given {
            Given::Array(array) => Some((position, array)),
            Given::Scalar(_) => None,
        })
    }
}

struct Lent(PerArgument<Argument>);

// SAFETY: the addresses are only passed to the launch; see the module's rules.
unsafe impl Sync for Lent {}

#[pymethods]
impl Launch {
    /// Where it runs, if that was chosen.
    #[getter]
    fn device(&self) -> Option<String> {
        self.device.as_ref().map(Device::to_string)
    }

    /// The same launch on another `device`, or with a task's options.
    #[pyo3(signature = (*, device=None, **options))]
    fn options(
        &self,
        py: Python<'_>,
        device: Option<&str>,
        options: Option<Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let merged = match &self.task_options {
            Some(earlier) => earlier.bind(py).copy()?,
            None => PyDict::new(py),
        };
        for (name, value) in options.into_iter().flatten() {
            if !TASK_OPTIONS.contains(&name.extract()?) {
                let names = TASK_OPTIONS.join(", ");
                let message = format!("a launch has no option {name:?}, only device, {names}");
                return Err(bad_argument(py, message));
            } else if !value.is_none() {
                merged.set_item(name, value)?;
            }
        }
        let device = device.map(|name| runtime::device(py, name)).transpose()?;
        Ok(Self {
            kernel: self.kernel.clone_ref(py),
            extent: self.extent,
            device: device.or(self.device),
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
        if keywords.is_none()
            && launch.task_options.is_none()
            && launch.kernel.get().plain_count == Some(arguments.len())
            && launch._run(arguments)?
        {
            return Ok(py.None());
        }
        (launch.kernel).call_method1(py, "_launch", (this, arguments, keywords))
    }

    /// Runs on numbers and arrays, and says whether `arguments` are only those.
    fn _run(&self, arguments: &Bound<'_, PyTuple>) -> PyResult<bool> {
        let (py, objects) = (arguments.py(), arguments.iter().collect::<PerArgument<_>>());
        let Some(arguments) = self.read(&objects)? else {
            return Ok(false);
        };
        let code = self.code(py, &arguments)?;
        self.refuse_overlaps(&code, &arguments, &objects)?;
        self.run(py, &code, &arguments).map(|()| true)
    }

    /// Checks numbers and the views of handles.
    fn _prepare(&self, py: Python<'_>, objects: Vec<Bound<'_, PyAny>>) -> PyResult<Call> {
        let arguments = self.read(&objects)?;
        let arguments = arguments.ok_or_else(|| bad_argument(py, "expected numbers and arrays"))?;
        let each = |(given, sort): (&Given, &Sort)| match given {
            Given::Scalar(scalar) => Ok(*scalar),
            Given::Array(_) => Err(*sort),
        };
        Ok(Call {
            code: self.code(py, &arguments)?,
            extent: self.extent,
            device: self.device,
            arguments: (arguments.given.iter().zip(&arguments.sorts).map(each)).collect(),
        })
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

#[pymethods]
impl Call {
    /// The position of each array that is a parameter, and whether the kernel stores to it.
    #[getter]
    fn arrays(&self) -> Vec<(usize, bool)> {
        let positions = (0..self.arguments.len()).filter(|&at| self.array(at).is_some());
        positions.map(|at| (at, self.code.written[at])).collect()
    }
}

impl Call {
    /// The elements and the axes of an argument that is an array and a parameter.
    fn array(&self, position: usize) -> Option<(anabranch_kernel::ElementType, usize)> {
        match self.arguments[position] {
            Err(Sort::Array {
                element,
                axes,
                first,
            }) if first == position => Some((element, axes)),
            _ => None,
        }
    }

    /// With `find` giving the handle for each of [`Self::arrays`] in turn, if it has one with those
    /// elements and axes that allows the use.
    pub fn on_handles(
        &self,
        mut find: impl FnMut((anabranch_kernel::ElementType, usize), bool) -> Option<Handle>,
    ) -> Option<untyped::Call> {
        let mut arguments = Vec::new();
        for (position, (argument, &writable)) in
            self.arguments.iter().zip(&self.code.written).enumerate()
        {
            if let Ok(Scalar { number, bits }) = *argument {
                arguments.push(untyped::Argument::Number(number.element, bits));
            } else if let Some((element, axes)) = self.array(position) {
                arguments.push(untyped::Argument::Array {
                    handle: find((element, axes), writable)?,
                    element,
                    writable,
                });
            }
        }
        Some(untyped::Call {
            family: self.code.family.clone(),
            extent: self.extent,
            arguments,
        })
    }
}
