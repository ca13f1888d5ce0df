//! Launching a kernel on NumPy's arrays.
//!
//! Ownership: the tuple of arguments keeps each array alive until the kernel has ended, and a
//! written one is checked to overlap no other. As with NumPy's own functions, it is for the caller to
//! keep other threads off the arrays meanwhile. If one writes, the kernel may compute anything, but
//! touches nothing outside them.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_devices::launch::{self as devices, Argument, Target};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{Launch, PerArgument, READ_ONLY};
use crate::kernel::{Code, Kernel, Sort, Texts};
use crate::values::{Array, Given, Scalar};
use crate::{errors, runtime, signals};

type Arguments<'a> = super::Arguments<Array<'a>>;

impl Launch {
    /// Runs it, and says whether `arguments` are only numbers and arrays. Otherwise nothing runs.
    pub(super) fn run(&self, arguments: &Bound<'_, PyTuple>) -> PyResult<bool> {
        let (py, objects) = (arguments.py(), arguments.iter().collect::<PerArgument<_>>());
        let Some(arguments) = self.read(&objects)? else {
            return Ok(false);
        };
        let code = self.code(py, &arguments)?;
        self.refuse_overlaps(&code, &arguments, &objects)?;
        self.run_checked(py, &code, &arguments).map(|()| true)
    }

    /// Finds the mistakes in the types of a launch on `arguments`, and compiles it for any `target`.
    pub(super) fn prepare(
        &self,
        arguments: &Bound<'_, PyTuple>,
        target: Option<&str>,
    ) -> PyResult<Option<Texts>> {
        let (py, objects) = (arguments.py(), arguments.iter().collect::<PerArgument<_>>());
        let Some(arguments) = self.read(&objects)? else {
            return Err(errors::bad_argument("expected numbers and arrays"));
        };
        let (code, Some(target)) = (self.code(py, &arguments)?, target) else {
            return Ok(None);
        };
        let values = &arguments.lent(&code);
        let made = signals::detach(py, move || {
            let made = (code.kernel).compile_launch(&Target::find(target)?, self.extent, &values.0);
            made.map_err(|failure| failure.at_caller())
        })?;
        let made = made.map_err(errors::of_runtime)?;
        Ok(Some((
            made.entry_name,
            made.source,
            made.assembly,
            made.binary,
        )))
    }

    /// Which of `arguments` the kernel writes. It refuses those that cannot be written.
    pub(super) fn written(&self, arguments: &Bound<'_, PyTuple>) -> PyResult<Vec<bool>> {
        let (py, objects) = (arguments.py(), arguments.iter().collect::<PerArgument<_>>());
        let Some(arguments) = self.read(&objects)? else {
            return Err(errors::bad_argument("expected numbers and arrays"));
        };
        let code = self.code(py, &arguments)?;
        let is_written =
            |sort: &_| matches!(*sort, Sort::Array { first, .. } if code.written[first]);
        Ok(arguments.sorts.iter().map(is_written).collect())
    }

    /// `None` if some argument is neither a number nor an array.
    fn read<'a>(&self, objects: &'a [Bound<'_, PyAny>]) -> PyResult<Option<Arguments<'a>>> {
        let mut arguments = Arguments::new();
        for (position, object) in objects.iter().enumerate() {
            let refuse = |why| self.refuse(object.py(), position, why);
            let mut given = Given::of(object).map_err(refuse)?;
            if let (Some(Given::Scalar(_)), Ok(array)) = (&given, object.cast::<PyUntypedArray>())
                && Kernel::function(self.kernel.bind(object.py()))?
                    .traits
                    .indexes_no_axes
            {
                given = Some(Given::Array(Array::of(array).map_err(refuse)?));
            }
            match given {
                None => return Ok(None),
                Some(Given::Scalar(scalar)) => arguments.push_number(scalar),
                Some(Given::Array(array)) => arguments
                    .push_array(array, array.element, array.shape, Array::is_same_view)
                    .map_err(refuse)?,
            }
        }
        Ok(Some(arguments))
    }

    /// The code for arguments whose written arrays allow that.
    fn code(&self, py: Python<'_>, arguments: &Arguments) -> PyResult<Arc<Code>> {
        let code = Kernel::code(self.kernel.bind(py), &arguments.sorts, self.shared_bytes)?;
        for (position, array) in arguments.arrays().filter(|(at, _)| code.written[*at]) {
            if !arguments.views(position).all(|view| view.writable) {
                return Err(self.refuse(py, position, READ_ONLY));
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

    fn run_checked(&self, py: Python<'_>, code: &Code, arguments: &Arguments) -> PyResult<()> {
        let values = &arguments.lent(code);
        let (runtime, device) = (runtime::shared(py)?, self.device.unwrap_or_default());
        // SAFETY: see the module's rules.
        let run = move || unsafe { code.kernel.run(&runtime, device, self.extent, &values.0) };
        signals::detach(py, run)?.map_err(errors::of_runtime)
    }
}

impl<'a> Arguments<'a> {
    #[inline]
    fn lent(&self, code: &Code) -> Lent {
        let argument = |(position, given): (usize, &Given<Array>)| match *given {
            Given::Scalar(Scalar { number, bits }) => Argument::Number {
                element: number.element,
                bits,
            },
            Given::Array(array) => Argument::Array(devices::Array {
                memory: array.first,
                element: array.element,
                layout: array.layout(),
                writable: code.written[position],
            }),
        };
        Lent(self.distinct().map(argument).collect())
    }

    fn arrays(&self) -> impl Iterator<Item = (usize, &Array<'a>)> {
        self.distinct().filter_map(|(position, given)| match given {
            Given::Array(array) => Some((position, array)),
            Given::Scalar(_) => None,
        })
    }
}

struct Lent(PerArgument<Argument<*mut u8>>);

// SAFETY: the addresses are only passed to the launch; see the module's rules.
unsafe impl Sync for Lent {}
