//! Records an element-wise operation. NumPy says which type each computes in, and its answers are kept.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use anabranch_array::Error;
use anabranch_array::untyped::{Argument, Context, Number, Op, View};
use anabranch_base::{Class, ElementType};
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyComplex, PyDict, PyFloat, PyInt, PyTuple};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::object::{Any, Object};
use super::operand::{self, Operand, is_strict};
use super::{attempt, dtypes};
use crate::lock;
use crate::values::{fields, may_repeat};

/// A power of integers or of complex numbers is a few products, up to this exponent.
const HIGHEST_POWER: f64 = 64.0;

/// An operation, and what is known of its loops.
pub struct Loops {
    op: Op,
    ufunc: Py<PyAny>,
    /// For each combination of operands' kinds: 0 if unknown, 1 for NumPy, or else 2 more than the type.
    types: Box<[AtomicU8]>,
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a, 'py> {
    pub out: Option<&'a Any<'py>>,
    pub mask: Option<&'a Any<'py>>,
    pub dtype: Option<&'a Any<'py>>,
}

impl Loops {
    #[inline]
    pub fn of(py: Python<'_>, op: Op) -> PyResult<&'static Self> {
        static ALL: [PyOnceLock<Loops>; Op::COUNT] = [const { PyOnceLock::new() }; _];
        ALL[op as usize].get_or_try_init(py, || {
            let ufunc = py.import("numpy._core.umath")?.getattr(op.name())?.unbind();
            let types = (0..Operand::KINDS.pow(op.arity() as u32))
                .map(|_| 0.into())
                .collect();
            Ok(Self { op, ufunc, types })
        })
    }

    /// Those of NumPy's `ufunc`, unless it is not built here. Another library's may have the same name.
    pub fn of_ufunc(ufunc: &Any<'_>) -> PyResult<Option<&'static Self>> {
        static KNOWN: Mutex<Option<FxHashMap<usize, &Loops>>> = Mutex::new(None);
        let (py, address) = (ufunc.py(), ufunc.as_ptr().addr());
        if let Some(&loops) = lock(&KNOWN).get_or_insert_default().get(&address) {
            return Ok(Some(loops));
        }
        let op = Op::named(ufunc.getattr(intern!(py, "__name__"))?.extract()?);
        let loops = op
            .filter(|op| !matches!(op, Op::Copy | Op::Where | Op::Cube))
            .map(|op| Self::of(py, op))
            .transpose()?;
        let loops = loops.filter(|loops| loops.ufunc.is(ufunc));
        lock(&KNOWN)
            .get_or_insert_default()
            .extend(loops.map(|loops| (address, loops)));
        Ok(loops)
    }

    /// The type that NumPy would compute in.
    #[inline]
    fn element(
        &self,
        py: Python<'_>,
        operands: &[Operand],
        dtype: Option<&Any>,
    ) -> Option<ElementType> {
        if dtype.is_some() {
            return self.ask(py, operands, dtype);
        }
        let known = &self.types[operands
            .iter()
            .fold(0, |at, it| at * Operand::KINDS + it.kind())];
        if known.load(Relaxed) == 0 {
            known.store(
                self.ask(py, operands, None).map_or(1, |it| it as u8 + 2),
                Relaxed,
            );
        }
        Some(ElementType::ALL[usize::from(known.load(Relaxed).checked_sub(2)?)])
    }

    #[cold]
    fn ask(
        &self,
        py: Python<'_>,
        operands: &[Operand],
        dtype: Option<&Any>,
    ) -> Option<ElementType> {
        let typed = operands.iter().find_map(|operand| operand.element().ok());
        let is_comparison = self.op.result(ElementType::I8) == ElementType::Bool;
        let given = operands
            .iter()
            .map(|operand| match (operand.element(), typed) {
                (Ok(element), _) => dtypes::dtype(py, element).clone().into_any(),
                // NumPy compares with any Python integer. One that the type cannot hold is left to it.
                (Err(Class::Integer), Some(it))
                    if is_comparison && it.class() == Class::Integer =>
                {
                    dtypes::dtype(py, it).clone().into_any()
                }
                (Err(Class::Integer), _) => py.get_type::<PyInt>().into_any(),
                (Err(Class::Float), _) => py.get_type::<PyFloat>().into_any(),
                (Err(_), _) => py.get_type::<PyComplex>().into_any(),
            });
        let given = PyTuple::new(py, Vec::from_iter(given.map(Some).chain([None]))).ok()?;
        let keywords = PyDict::new(py);
        if let Some(dtype) = dtype {
            let signature = operands
                .iter()
                .map(|_| None)
                .chain([Some(PyArrayDescr::new(py, dtype).ok()?)]);
            keywords
                .set_item(
                    "signature",
                    PyTuple::new(py, Vec::from_iter(signature)).ok()?,
                )
                .ok()?;
        }
        let found = self
            .ufunc
            .bind(py)
            .call_method("resolve_dtypes", (given,), Some(&keywords))
            .ok()?;
        let types = found
            .try_iter()
            .ok()?
            .map(|it| dtypes::element(it.ok()?.cast().ok()?));
        let types: Vec<_> = types.collect::<Option<_>>()?;
        let (&result, inputs @ &[element, ..]) = types.split_last()? else {
            return None;
        };
        let is_built = self.op.takes(element) || self.op == Op::Power;
        (is_built && inputs.iter().all(|&it| it == element) && result == self.op.result(element))
            .then_some(element)
    }

    /// `None` if the call is for NumPy.
    #[inline]
    pub fn call<'py>(
        &self,
        inputs: &[&Any<'py>],
        options: Options<'_, 'py>,
    ) -> PyResult<Option<Any<'py>>> {
        let is_common = options.mask.is_none() && options.dtype.is_none() && inputs.len() <= 2;
        match is_common
            .then(|| self.call_common(inputs, options.out))
            .transpose()?
            .flatten()
        {
            Some(result) => Ok(Some(result)),
            None => self.call_any(inputs, options),
        }
    }

    /// For one or two lazy arrays and numbers, and a lazy `out` of the result's type.
    #[inline]
    fn call_common<'py>(
        &self,
        inputs: &[&Any<'py>],
        out: Option<&Any<'py>>,
    ) -> PyResult<Option<Any<'py>>> {
        let (py, op) = (inputs[0].py(), self.op);
        let (Some(a), Some(b)) = (
            Operand::of_common(inputs[0]),
            Operand::of_common(inputs[inputs.len() - 1]),
        ) else {
            return Ok(None);
        };
        let kinds = if inputs.len() == 2 {
            a.kind() * Operand::KINDS + b.kind()
        } else {
            a.kind()
        };
        let known = self.types[kinds]
            .load(Relaxed)
            .checked_sub(2)
            .map(|it| ElementType::ALL[usize::from(it)]);
        let Some(element) = known.filter(|&it| {
            op != Op::Power || it.class() == Class::Float && a.element() != Ok(ElementType::Bool)
        }) else {
            return Ok(None);
        };
        let (Some(x), Some(y), false) = (a.argument(element), b.argument(element), is_strict(py)?)
        else {
            return Ok(None);
        };
        let arguments = &[x, y][..inputs.len()];
        let Some(out) = out else {
            let made = attempt(py, |context| context.apply(op, element, arguments))?;
            return made.map(|view| operand::result(py, view)).transpose();
        };
        let Some(target) = Object::of(out)
            .filter(|it| it.takes_stores())
            .map(Object::view)
        else {
            return Ok(None);
        };
        let fits = |it: &Operand| {
            it.view()
                .is_none_or(|it| it.layout().shape.len() <= target.layout().shape.len())
        };
        if target.layout().element != op.result(element) || !fits(&a) || !fits(&b) {
            return Ok(None);
        }
        Ok(attempt(py, |context| {
            context.apply_to(op, element, arguments, &target)
        })?
        .map(|()| out.clone()))
    }

    #[inline(never)]
    fn call_any<'py>(
        &self,
        inputs: &[&Any<'py>],
        options: Options<'_, 'py>,
    ) -> PyResult<Option<Any<'py>>> {
        let (py, op, mut operands) = (inputs[0].py(), self.op, SmallVec::<[Operand; 4]>::new());
        for input in inputs {
            let Some(operand) = Operand::of(input) else {
                return Ok(None);
            };
            operands.push(operand);
        }
        let Some(element) = self.element(py, &operands, options.dtype) else {
            return Ok(None);
        };
        // `truths ** 2` is NumPy's `square`, whose type differs.
        if is_strict(py)? || op == Op::Power && operands[0].element() == Ok(ElementType::Bool) {
            return Ok(None);
        }
        let Some(out) = options.out else {
            let made = attempt(py, |context| {
                Operand::detach_all(&mut operands, None, context)?;
                compute(context, op, element, &arguments(&operands, element)?)
            });
            return made?.map(|view| operand::result(py, view)).transpose();
        };
        let (target, mask) = (Operand::of(out), options.mask.map(Operand::of));
        let Some(target) = target
            .as_ref()
            .and_then(Operand::view)
            .filter(|_| takes_stores(out))
        else {
            return Ok(None);
        };
        match mask {
            Some(Some(mask)) if mask.element() == Ok(ElementType::Bool) => operands.push(mask),
            Some(_) => return Ok(None),
            None => {}
        }
        let (to, axes) = (target.layout().element, target.layout().shape.len());
        if !is_same_kind(op.result(element), to)
            || operands
                .iter()
                .filter_map(Operand::view)
                .any(|it| it.layout().shape.len() > axes)
        {
            return Ok(None);
        }
        let done = attempt(py, |context| {
            Operand::detach_all(&mut operands, Some(target), context)?;
            let all = arguments(&operands, element)?;
            let (arguments, mask) = all.split_at(op.arity());
            if mask.is_empty() && op.takes(element) {
                return context.apply_to(op, element, arguments, target);
            }
            let results = compute(context, op, element, arguments)?;
            match *mask {
                [mask] => context.apply_to(
                    Op::Where,
                    to,
                    &[mask, Argument::View(&results), Argument::View(target)],
                    target,
                ),
                _ => context.store(target, Argument::View(&results)),
            }
        })?;
        Ok(done.map(|()| out.clone()))
    }

    /// For a call whose arguments are as a user gave them, or as NumPy passes them on.
    pub fn call_as_given<'py>(
        &self,
        arguments: &[&Any<'py>],
        keywords: &[(Any<'py>, Any<'py>)],
    ) -> PyResult<Option<Any<'py>>> {
        let Some((inputs, [] | [_])) = arguments.split_at_checked(self.op.arity()) else {
            return Ok(None);
        };
        let (mut options, mut only) = (
            Options {
                out: arguments.get(inputs.len()).copied(),
                ..Options::default()
            },
            None,
        );
        for (name, value) in keywords {
            match (name.extract()?, value.cast_exact::<PyTuple>()) {
                ("out", Ok(outs)) if options.out.is_none() && outs.len() == 1 => {
                    only = Some(outs.get_item(0)?)
                }
                ("out", _) if options.out.is_none() => options.out = Some(value),
                ("where", _) => options.mask = Some(value),
                ("dtype", _) => options.dtype = Some(value).filter(|it| !it.is_none()),
                _ => return Ok(None),
            }
        }
        options.out = options.out.or(only.as_ref()).filter(|out| !out.is_none());
        match options.mask.is_some() && options.out.is_none() {
            true => Ok(None),
            false => self.call(inputs, options),
        }
    }
}

#[inline]
fn arguments<'a>(
    operands: &'a [Operand],
    element: ElementType,
) -> Result<SmallVec<[Argument<'a>; 4]>, Error> {
    let mut arguments = SmallVec::new();
    for operand in operands {
        arguments.push(
            operand
                .argument(element)
                .ok_or_else(|| Error::Invalid(String::new()))?,
        );
    }
    Ok(arguments)
}

#[inline]
fn compute(
    context: &mut Context,
    op: Op,
    element: ElementType,
    arguments: &[Argument],
) -> Result<View, Error> {
    if op.takes(element) {
        return context.apply(op, element, arguments);
    }
    let whole = |number: Number| {
        let real = Number {
            element: number.element.real(),
            ..number
        }
        .real();
        real.filter(|it| {
            (1.0..=HIGHEST_POWER).contains(it)
                && it.fract() == 0.0
                && (number.bits[1] == 0 || !number.element.is_complex())
        })
    };
    let (&[base, Argument::Number(exponent)], Op::Power) = (arguments, op) else {
        return Err(Error::Invalid(String::new()));
    };
    let exponent = whole(exponent).ok_or(Error::Invalid(String::new()))? as u32;
    let mut power = context.apply(Op::Copy, element, &[base])?;
    for bit in (0..exponent.ilog2()).rev() {
        power = context.apply(Op::Square, element, &[Argument::View(&power)])?;
        if exponent >> bit & 1 == 1 {
            power = context.apply(Op::Multiply, element, &[Argument::View(&power), base])?;
        }
    }
    Ok(power)
}

#[inline]
fn takes_stores(array: &Any<'_>) -> bool {
    use numpy::PyUntypedArrayMethods;
    match (Object::of(array), array.cast_exact::<PyUntypedArray>()) {
        (Some(this), _) => this.takes_stores(),
        (_, Ok(plain)) => fields(plain).1 && !may_repeat(plain.shape(), plain.strides()),
        _ => false,
    }
}

/// Whether NumPy's rule `same_kind` allows the conversion.
#[inline]
fn is_same_kind(from: ElementType, to: ElementType) -> bool {
    let rank = |element: ElementType| (element.class(), element.is_signed());
    rank(from) <= rank(to)
}
