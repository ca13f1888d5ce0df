//! Makes the results of a loop that are numbers, which a short loop has no time to leave to Python.

use anabranch_array::untyped::Number;
use anabranch_base::{Class, ElementType};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::super::dtypes;
use super::{Any, Named};

/// The word that says which case it is, unless it has only one, and its cases.
#[derive(FromPyObject)]
pub struct Output(Option<usize>, Vec<Case>);

#[derive(FromPyObject)]
enum Case {
    /// Its word, the type that the word has, its own type, and whether it is one of Python's own numbers.
    Real(usize, Named, Named, bool),
    Constant((Py<PyAny>,)),
}

pub fn make<'py>(py: Python<'py>, outputs: &[Output], state: &[u64]) -> PyResult<Any<'py>> {
    let make = |Output(tag, cases): &Output| match cases[tag.map_or(0, |at| state[at] as usize)] {
        Case::Constant((ref object,)) => Ok(object.bind(py).clone()),
        Case::Real(at, Named(word), Named(element), is_pythons) => {
            let (whole, real) = match word {
                _ if word.class() == Class::Float => {
                    (f64::from_bits(state[at]) as i128, f64::from_bits(state[at]))
                }
                ElementType::U64 => (state[at].into(), state[at] as f64),
                _ => (
                    state[at].cast_signed().into(),
                    state[at].cast_signed() as f64,
                ),
            };
            match element.class() {
                Class::Bool if is_pythons => (whole != 0).into_bound_py_any(py),
                Class::Integer if is_pythons => (whole as i64).into_bound_py_any(py),
                Class::Integer => {
                    dtypes::scalar(py, Number::whole(element, whole).expect("it was one"))
                }
                _ if is_pythons => real.into_bound_py_any(py),
                _ => dtypes::scalar(py, Number::inexact(element, real, 0.0)),
            }
        }
    };
    let made: PyResult<smallvec::SmallVec<[Any; 4]>> = outputs.iter().map(make).collect();
    PyTuple::new(py, made?).map(Bound::into_any)
}
