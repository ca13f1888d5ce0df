//! A Python function as a library variant.
//!
//! A device's thread waits for the interpreter while it has the device's streams locked. No thread
//! takes that lock, or waits for a task, while it holds the interpreter, so this cannot deadlock. If
//! the interpreter is exiting, the task fails.

use std::sync::Arc;

use anabranch_core as core;
use anabranch_devices::launch::{Argument, Extent, Function, Kernel, LentStream, Pointer};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arguments::replace_all;
use super::callable::call;

/// One of our own variants that call a vendor's BLAS.
#[pyclass(frozen, module = "anabranch._native")]
pub struct BlasVariant(pub Arc<Kernel>);

/// The launch that calls `function` with a stream and `given`, whose accesses have these `declarations`.
pub fn launch(
    (function, code): (Bound<'_, PyAny>, u64),
    given: &Bound<'_, PyTuple>,
    declarations: &[core::Argument],
) -> PyResult<core::Launch> {
    let launch = |kernel| core::Launch {
        kernel,
        extent: Extent::items(&[1]),
        arguments: declarations.to_vec(),
    };
    if let Ok(ours) = function.cast::<BlasVariant>() {
        return Ok(launch(ours.get().0.clone()));
    }
    // By the time that the task runs, the program may have changed a list.
    let given = replace_all(given, &mut |data| Ok(data.clone()))?.unbind();
    let function = function.unbind();
    let body = move |stream: &mut LentStream, arrays: &[Argument<Pointer<'_>>]| {
        call(Some(stream.runtime().clone()), |py| {
            let arguments = with_views(stream, given.bind(py), arrays)?;
            Ok((function.bind(py).clone(), arguments))
        })
    };
    let function = Function {
        body: Box::new(body),
        code,
        uses_blas: false,
        is_packed: false,
    };
    Ok(launch(Arc::new(Kernel::from_function(
        "library variant".into(),
        function,
    ))))
}

/// The stream, and then `given` with a view of the next of `arrays` for each access.
fn with_views<'py>(
    stream: &LentStream,
    given: &Bound<'py, PyTuple>,
    arrays: &[Argument<Pointer<'_>>],
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, mut arrays) = (given.py(), arrays.iter().filter_map(Argument::array));
    let classes = py.import("anabranch._library")?;
    let lent = (stream.device().to_string(), stream.handle());
    let lent = classes.call_method1("DeviceStream", lent)?;
    let views = replace_all(given, &mut |_| {
        let array = arrays.next().expect("each access has an array");
        let (native, size) = (stream.driver().native(array.memory), array.element.size());
        let strides = array.strides().iter().map(|stride| stride * size as isize);
        let fields = (
            &lent,
            native.handle,
            native.offset,
            PyTuple::new(py, array.shape())?,
            PyTuple::new(py, strides)?,
            numpy::PyArrayDescr::new(py, array.element.numpy_name())?,
            array.writable,
        );
        classes.call_method1("DeviceView", fields)
    })?;
    PyTuple::new(py, Vec::from_iter([lent].into_iter().chain(views)))
}
