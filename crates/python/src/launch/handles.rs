//! Launching a kernel on a flow's handles: from Python's arguments to the core's [`core::Launch`].

use anabranch_core::{self as core, Argument};
use anabranch_engine::Mode;
use anabranch_kernel::launch::MAX_AXES;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{Launch, PerArgument, READ_ONLY};
use crate::flow::{CoreFlow, How, Keywords, Shell, Used, is_access};
use crate::kernel::{Kernel, Sort};
use crate::values::{Given, Scalar, for_kernels};

impl Launch {
    /// Submits it and gives the task, if any of `objects` is a handle or an access.
    pub(super) fn submit<'py>(
        &self,
        objects: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = objects.py();
        let Some(data) = objects
            .iter()
            .find(|one| matches!(is_access(one), Ok(Some(_))))
        else {
            return Ok(None);
        };
        let flow = &data.getattr(intern!(py, "flow"))?;
        let core = flow
            .getattr(intern!(py, "_core"))?
            .cast_into::<CoreFlow>()?;
        let keywords = Keywords::of(self.task_options.as_ref().map(|options| options.bind(py)))?;
        // A bare handle is used as the kernel needs it, and so is an array that it gets twice.
        let launch = self.on_handles(
            objects,
            core.get().shared.id,
            |used, is_alone, is_written| {
                let needed = How::Access(if is_written { Mode::Update } else { Mode::Read });
                used.how.filter(|_| is_alone).unwrap_or(needed)
            },
        )?;
        let name = self
            .kernel
            .bind(py)
            .getattr(intern!(py, "__name__"))?
            .str()?;
        let shell = Shell {
            flow,
            core: core.get(),
        };
        shell
            .submit_launch(name, launch, self.device, keywords)
            .map(Some)
    }

    /// For a codelet, whose accesses are the same for all its variants.
    pub fn as_variant(&self, objects: &Bound<'_, PyTuple>, flow: u64) -> PyResult<core::Launch> {
        self.on_handles(objects, flow, |used, _, _| used.stated_or_fullest())
    }

    /// `how` is told whether an array is given only once, and whether the kernel stores to it.
    fn on_handles(
        &self,
        objects: &Bound<'_, PyTuple>,
        flow: u64,
        how: impl Fn(&Used<'_>, bool, bool) -> How,
    ) -> PyResult<core::Launch> {
        let py = objects.py();
        let (mut given, mut sorts) = (
            PerArgument::<Result<Used, Scalar>>::new(),
            PerArgument::new(),
        );
        for (position, object) in objects.iter().enumerate() {
            let refuse = |why: String| self.refuse(py, position, why);
            let Some(used) = Used::of(&object, flow)? else {
                let Some(Given::Scalar(scalar)) = Given::of(&object).map_err(refuse)? else {
                    // This explains an argument that is no array either.
                    self.kernel
                        .call_method1(py, "_bind", (objects, py.None()))?;
                    return Err(refuse(
                        "an array among handles: give it to the flow with `data`".into(),
                    ));
                };
                sorts.push(Sort::Number(scalar.number));
                given.push(Err(scalar));
                continue;
            };
            let part = used.datum.get().part.as_ref();
            let Some(part) = part.filter(|part| !part.bounds.is_empty()) else {
                return Err(refuse("a handle, but not of an array with an axis".into()));
            };
            if part.bounds.len() > MAX_AXES {
                return Err(refuse(format!("an array of more than {MAX_AXES} axes")));
            }
            let is_same = |other: &Result<Used, _>| {
                let other = other
                    .as_ref()
                    .ok()
                    .filter(|other| !(used.is_private() || other.is_private()));
                (other.and_then(|other| other.datum.get().part.as_ref()))
                    .is_some_and(|other| other.is_same_view(part))
            };
            sorts.push(Sort::Array {
                element: for_kernels(part.element).map_err(refuse)?,
                axes: part.bounds.len(),
                first: given.iter().position(is_same).unwrap_or(position),
            });
            given.push(Ok(used));
        }
        let code = Kernel::code(self.kernel.bind(py), &sorts)?;
        let mut arguments = Vec::with_capacity(given.len());
        for (position, argument) in given.iter().enumerate() {
            match (argument, sorts[position]) {
                (&Err(Scalar { number, bits }), _) => {
                    arguments.push(Argument::Number {
                        element: number.element,
                        bits,
                    });
                }
                // A view that is given twice is one parameter.
                (_, Sort::Array { first, .. }) if first != position => {}
                (Ok(used), sort) => {
                    let views = given
                        .iter()
                        .zip(&sorts)
                        .filter(|(_, other)| **other == sort);
                    let mut views = views.flat_map(|(view, _)| view);
                    let (is_alone, is_written) =
                        (views.clone().count() == 1, code.written[position]);
                    if is_written
                        && views.any(|view| view.stated_or_fullest() == How::Access(Mode::Read))
                    {
                        return Err(self.refuse(py, position, READ_ONLY));
                    }
                    arguments.push(used.argument(how(used, is_alone, is_written)));
                }
            }
        }
        let (kernel, extent) = (code.kernel.clone(), self.extent);
        Ok(core::Launch {
            kernel,
            extent,
            arguments,
        })
    }
}
