//! The operator `@`. Small products are made here, and the package chooses a variant for the others.

use anabranch_array::untyped::{Context, Tuning, View};
use anabranch_base::ElementType;
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};

use super::object::{Any, Object};
use super::{dtypes, fallback, functions, operand, sharing};

pub fn is_factor(object: &Any<'_>) -> bool {
    let is_sequence =
        object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>();
    is_sequence || Object::of(object).is_some() || object.is_exact_instance_of::<PyUntypedArray>()
}

/// `a @ b`.
pub fn matmul<'py>(a: &Any<'py>, b: &Any<'py>) -> PyResult<Any<'py>> {
    match small_product(a, b)? {
        Some(product) => Ok(product),
        None if is_factor(a) && is_factor(b) => {
            functions::hooks(a.py())?.matmul.bind(a.py()).call1((a, b))
        }
        None => fallback::operator("matmul", "matmul", &[a, b]),
    }
}

/// `a @ b`, if both are lazy and so small that choosing a variant would cost more than it gains.
pub fn small_product<'py>(a: &Any<'py>, b: &Any<'py>) -> PyResult<Option<Any<'py>>> {
    static MATMUL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, Some(left), Some(right)) = (a.py(), Object::of(a), Object::of(b)) else {
        return Ok(None);
    };
    let is_small = |view: &View| {
        matches!(view.layout().shape.len(), 1 | 2) && view.layout().size() <= Tuning::USUAL.small
    };
    let are_vectors = [left, right]
        .iter()
        .all(|it| it.view().layout().shape.len() == 1);
    // These have the same bits when they are recorded.
    let elements = [left, right].map(|it| it.view().layout().element);
    let is_ours = matches!(
        elements,
        [ElementType::F32, ElementType::F32] | [ElementType::F64, ElementType::F64]
    );
    if let Some(dot) = Context::small_dot(&left.view(), &right.view()) {
        return dtypes::scalar(py, dot).map(Some);
    } else if !is_small(&left.view()) || !is_small(&right.view()) || are_vectors && is_ours {
        return Ok(None);
    }
    if let Some(tiny) = super::with_context(py, |context| {
        context.tiny_product(&left.view(), &right.view())
    })? {
        return operand::result(py, tiny).map(Some);
    }
    let loans = (
        sharing::lend(a, left, "a product")?,
        sharing::lend(b, right, "a product")?,
    );
    sharing::wrap(MATMUL.import(py, "numpy", "matmul")?.call1(loans)?).map(Some)
}
