//! Launching a kernel on a flow's handles: from Python's arguments to the core's [`core::Launch`].

use anabranch_core::{self as core, Argument};
use anabranch_engine::Mode;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{Arguments, Launch, READ_ONLY};
use crate::flow::{CoreFlow, How, Keywords, Used, is_access};
use crate::kernel::Kernel;
use crate::values::{Given, Scalar, for_kernels};

impl Launch {
    /// Submits it and gives the task, if any of `objects` is a handle or an access.
    pub(super) fn submit<'py>(
        &self,
        objects: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = objects.py();
        let is_data = |one: &_| matches!(is_access(one), Ok(Some(_)));
        let Some(data) = objects.iter().find(is_data) else {
            return Ok(None);
        };
        let flow = &data.getattr(intern!(py, "flow"))?;
        let core: Bound<CoreFlow> = flow.getattr(intern!(py, "_core"))?.cast_into()?;
        let keywords = Keywords::of(self.task_options.as_ref().map(|options| options.bind(py)))?;
        // A bare handle is used as the kernel needs it, and so is an array that it gets twice.
        let how = |used: &Used, is_alone, is_written| {
            let needed = How::Access(if is_written { Mode::Update } else { Mode::Read });
            used.how.filter(|_| is_alone).unwrap_or(needed)
        };
        let launch = self.on_handles(objects, core.get().shared.id, how)?;
        let name = self.kernel.bind(py).getattr(intern!(py, "__name__"))?;
        let shell = core.get().of(flow);
        (shell.submit_launch(name.str()?, launch, self.device, keywords)).map(Some)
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
        let mut given = Arguments::new();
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
                given.push_number(scalar);
                continue;
            };
            let part = used.datum.get().part.as_ref();
            let Some(part) = part.filter(|part| !part.bounds.is_empty()) else {
                let why = "a handle, but not of an array with an axis: give the flow \
                           `np.atleast_1d(value)`, or pass a number that is only read as it is";
                return Err(refuse(why.into()));
            };
            let (element, shape) = (part.element, anabranch_base::bounds::lengths(&part.bounds));
            (given.push_array(used, element, &shape, Used::is_same_view)).map_err(refuse)?;
            for_kernels(element).map_err(refuse)?;
        }
        let code = Kernel::code(self.kernel.bind(py), &given.sorts)?;
        let mut arguments = Vec::with_capacity(given.sorts.len());
        for (position, argument) in given.distinct() {
            arguments.push(match argument {
                &Given::Scalar(Scalar { number, bits }) => Argument::Number {
                    element: number.element,
                    bits,
                },
                Given::Array(used) => {
                    let (views, is_written) = (|| given.views(position), code.written[position]);
                    let reads = |view: &Used| view.stated_or_fullest() == How::Access(Mode::Read);
                    if is_written && views().any(reads) {
                        return Err(self.refuse(py, position, READ_ONLY));
                    }
                    used.argument(how(used, views().count() == 1, is_written))
                }
            });
        }
        let (kernel, extent) = (code.kernel.clone(), self.extent);
        Ok(core::Launch {
            kernel,
            extent,
            arguments,
        })
    }
}
