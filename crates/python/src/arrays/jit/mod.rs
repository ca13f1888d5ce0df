//! The native side of `anabranch.jit`, whose translator is in `python/anabranch/_jit`.
//!
//! A [`session`] keeps a function's NumPy arrays lazy while it runs. Each of its loops is a [`lifted::Loop`],
//! which finds its [`inputs`] and runs the [`code`] that was made for their types.

mod calls;
mod code;
mod inputs;
mod lifted;
mod results;
mod session;

use anabranch_base::ElementType;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::object::Any;
pub use session::{settle, settle_items};

/// The tag of a tuple that the translator has written, and its fields.
fn tagged<'py>(node: &Any<'py>) -> PyResult<(String, Bound<'py, PyTuple>)> {
    let node = node.cast::<PyTuple>()?;
    Ok((node.get_item(0)?.extract()?, node.get_slice(1, node.len())))
}

fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("no {what} is called {name:?}"))
}

/// An element type, by NumPy's name for it.
struct Named(ElementType);

impl FromPyObject<'_, '_> for Named {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let name: &str = name.extract()?;
        let found = ElementType::ALL
            .into_iter()
            .find(|it| it.numpy_name() == name);
        found.map(Self).ok_or_else(|| unknown("type", name))
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("JIT_HOT_TURNS", lifted::HOT_TURNS)?;
    module.add_class::<lifted::Loop>()?;
    module.add_class::<lifted::Version>()?;
    module.add_class::<code::Code>()?;
    module.add_class::<calls::Jitted>()?;
    module.add_class::<calls::Callees>()?;
    module.add_class::<calls::Ours>()?;
    module.add_class::<calls::Other>()?;
    module.add_function(wrap_pyfunction!(code::jit_takes, module)?)?;
    module.add_function(wrap_pyfunction!(inputs::jit_repeats, module)?)?;
    session::export(module)
}
