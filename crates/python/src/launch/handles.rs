//! Launching a kernel on a flow's handles: from Python's arguments to the core's [`core::Launch`].

use std::sync::atomic::Ordering::Relaxed;

use anabranch_core::{self as core, Argument, Kinds};
use anabranch_devices::launch::Device;
use anabranch_engine::Mode;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{Arguments, Launch, READ_ONLY};
use crate::errors::bad_argument;
use crate::flow::{CoreFlow, How, Keywords, Used, is_access};
use crate::kernel::Kernel;
use crate::values::{Given, Scalar};

impl Launch {
    /// Submits it and gives the task, if `objects` are numbers and at least one handle or access.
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
        let Some(launch) = self.on_handles(objects, core.get().shared.id, how)? else {
            return Ok(None);
        };
        let name = self.kernel.bind(py).getattr(intern!(py, "__name__"))?;
        let shell = core.get().of(flow);
        let device = match self.device {
            None if keywords.core.kinds == Kinds::ALL => shared_device(objects, core.get())?,
            device => device,
        };
        (shell.submit_launch(name.str()?, launch, device, keywords)).map(Some)
    }

    /// For a codelet, whose accesses are the same for all its variants.
    pub fn as_variant(&self, objects: &Bound<'_, PyTuple>, flow: u64) -> PyResult<core::Launch> {
        let launch = self.on_handles(objects, flow, |used, _, _| used.stated_or_fullest())?;
        launch.ok_or_else(|| bad_argument("a codelet's kernel takes only numbers and handles"))
    }

    /// `how` is told whether an array is given only once, and whether the kernel stores to it. Gives
    /// `None` if the package has yet to convert an argument.
    fn on_handles(
        &self,
        objects: &Bound<'_, PyTuple>,
        flow: u64,
        how: impl Fn(&Used<'_>, bool, bool) -> How,
    ) -> PyResult<Option<core::Launch>> {
        let py = objects.py();
        let mut given = Arguments::new();
        for (position, object) in objects.iter().enumerate() {
            let refuse = |why: String| self.refuse(py, position, why);
            let Some(used) = Used::of(&object, flow)? else {
                match Given::of(&object).map_err(refuse)? {
                    Some(Given::Scalar(scalar)) => given.push_number(scalar),
                    Some(Given::Array(_)) => {
                        let why = "an array among handles: give it to the flow with `data`";
                        return Err(refuse(why.into()));
                    }
                    None => return Ok(None),
                }
                continue;
            };
            let Some(part) = used.datum.get().part.as_ref() else {
                let why = "a handle, but not of an array of numbers: give the flow \
                           `np.asarray(value)` or `ab.from_dlpack(value)`, or pass a number that \
                           is only read as it is";
                return Err(refuse(why.into()));
            };
            let (element, shape) = (part.element, anabranch_base::bounds::lengths(&part.bounds));
            (given.push_array(used, element, &shape, Used::is_same_view)).map_err(refuse)?;
        }
        let code = Kernel::code(self.kernel.bind(py), &given.sorts, self.shared_bytes)?;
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
        Ok(Some(core::Launch {
            kernel,
            extent,
            arguments,
        }))
    }
}

/// The GPU of the first argument that lives there, shared with another library.
fn shared_device(objects: &Bound<'_, PyTuple>, flow: &CoreFlow) -> PyResult<Option<Device>> {
    if !flow.shares_memory.load(Relaxed) {
        return Ok(None);
    }
    for object in objects {
        if let Some(used) = Used::of(&object, flow.shared.id)?
            && let Some(device) = used.datum.get().part.as_ref().and_then(|part| part.device)
        {
            return Ok(Some(device));
        }
    }
    Ok(None)
}
