//! The ways into an element-wise operation: operators, our ufuncs, NumPy's, and `where`.

use anabranch_array::Error;
use anabranch_array::untyped::Op;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyDict, PyFloat, PyInt, PyString, PyTuple};
use smallvec::SmallVec;

use super::loops::{Loops, Options};
use super::methods::Call;
use super::object::{Any, Object};
use super::operand::Operand;
use super::products::{is_factor, matmul};
use super::{attempt, dtypes, fallback, functions};

/// `function` is the operator's name in Python's module.
#[inline]
pub fn operator<'py>(
    op: Op,
    function: &str,
    operands: &[&Any<'py>],
    out: Option<&Any<'py>>,
) -> PyResult<Any<'py>> {
    match Loops::of(operands[0].py(), op)?.call(
        operands,
        Options {
            out,
            ..Options::default()
        },
    )? {
        Some(result) => Ok(result),
        None => fallback::operator(op.name(), function, operands),
    }
}

pub fn divmod<'py>(a: &Any<'py>, b: &Any<'py>) -> PyResult<Any<'py>> {
    let part = |op| Loops::of(a.py(), op)?.call(&[a, b], Options::default());
    match part(Op::FloorDivide)?.zip(part(Op::Remainder)?) {
        Some((quotient, rest)) => Ok(PyTuple::new(a.py(), [quotient, rest])?.into_any()),
        None => fallback::operator("divmod", "divmod", &[a, b]),
    }
}

/// `ufunc(*arguments, **keywords)`.
fn call<'py>(
    ufunc: &Any<'py>,
    loops: Option<&Loops>,
    arguments: &[&Any<'py>],
    keywords: &[(Any<'py>, Any<'py>)],
) -> PyResult<Any<'py>> {
    let py = ufunc.py();
    if let Some(result) = loops
        .map(|it| it.call_as_given(arguments, keywords))
        .transpose()?
        .flatten()
    {
        return Ok(result);
    }
    let name = ufunc
        .getattr(intern!(py, "__name__"))?
        .cast_into::<PyString>()?;
    if let ([a, b], [], true) = (arguments, keywords, name == "matmul")
        && is_factor(a)
        && is_factor(b)
    {
        return matmul(a, b);
    }
    fallback::call(
        Some(&name),
        ufunc,
        &PyTuple::new(py, arguments)?,
        Some(&dict(py, keywords)?),
    )
}

fn dict<'py>(py: Python<'py>, keywords: &[(Any<'py>, Any<'py>)]) -> PyResult<Bound<'py, PyDict>> {
    pyo3::types::IntoPyDict::into_py_dict(keywords, py)
}

/// `__array_ufunc__`.
pub fn from_numpy<'py>(array: &Any<'py>, _: &Object, given: &Call<'_, 'py>) -> PyResult<Any<'py>> {
    let (py, arguments) = (array.py(), given.positional());
    let [ufunc, method, inputs @ ..] = &arguments[..] else {
        return Err(PyTypeError::new_err(
            "__array_ufunc__ takes a ufunc, a method's name and the inputs",
        ));
    };
    let keywords = given.keywords();
    match method.is(intern!(py, "__call__")) || method.eq(intern!(py, "__call__"))? {
        true => call(ufunc, Loops::of_ufunc(ufunc)?, inputs, &keywords),
        false => (functions::hooks(py)?.ufunc_method.bind(py)).call1((
            ufunc,
            method,
            PyTuple::new(py, inputs)?,
            dict(py, &keywords)?,
        )),
    }
}

/// One of NumPy's ufuncs, which gives lazy arrays.
#[pyclass(frozen, subclass, module = "anabranch.numpy")]
pub struct Ufunc {
    #[pyo3(get, name = "_numpy")]
    numpy: Py<PyAny>,
    loops: Option<&'static Loops>,
}

#[pymethods]
impl Ufunc {
    #[new]
    fn new(ufunc: Any<'_>) -> PyResult<Self> {
        let loops = Loops::of_ufunc(&ufunc)?;
        Ok(Self {
            numpy: ufunc.unbind(),
            loops,
        })
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let ufunc = self.numpy.bind(arguments.py());
        let given: SmallVec<[_; 4]> = arguments.iter_borrowed().collect();
        let is_number = |it: &Borrowed<PyAny>| {
            it.is_instance_of::<PyFloat>()
                || it.is_instance_of::<PyInt>()
                || it.is_instance_of::<PyComplex>()
                || dtypes::number(it).is_some()
        };
        if keywords.is_none() && given.iter().all(is_number) {
            return ufunc.call1(arguments);
        }
        let arguments: SmallVec<[_; 4]> = given.iter().map(|it| &**it).collect();
        call(
            ufunc,
            self.loops,
            &arguments,
            &Vec::from_iter(keywords.into_iter().flatten()),
        )
    }
}

/// `numpy.where` of three arguments.
pub fn select<'py>(arguments: [&Any<'py>; 3]) -> PyResult<Option<Any<'py>>> {
    let (py, [Some(condition), Some(a), Some(b)]) = (arguments[0].py(), arguments.map(Operand::of))
    else {
        return Ok(None);
    };
    let element = match (a.element(), b.element()) {
        (Ok(a), Ok(b)) => a.promote(b),
        (Ok(typed), Err(weak)) | (Err(weak), Ok(typed)) => typed.promote_weak(weak),
        (Err(a), Err(b)) => a.max(b).default_type(),
    };
    let mut operands = [condition, a, b];
    let made = attempt(py, |context| {
        Operand::detach_all(&mut operands, None, context)?;
        let all = [0, 1, 2].map(|at| operands[at].argument(Op::Where.operand(at, element)));
        let [Some(condition), Some(a), Some(b)] = all else {
            return Err(Error::Invalid(String::new()));
        };
        context.apply(Op::Where, element, &[condition, a, b])
    })?;
    made.map(|view| Object::owner(py, view)).transpose()
}
