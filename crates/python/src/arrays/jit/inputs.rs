//! Finds the values that a loop takes from its program, and tests that they suit one translation of it.

use std::ops::{Range, RangeInclusive};

use anabranch_array::untyped::{Layout, Loan};
use anabranch_base::ElementType;
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyAttributeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::super::object::Object;
use super::super::{dtypes, sharing, with_context};
use super::{Any, Named, session, tagged, unknown};
use crate::values::{fields, may_repeat};

const WHY: &str = "a compiled loop needed the values";

/// One value, which is found from the loop's arguments or from an earlier input.
pub struct Input {
    path: Path,
    test: Test,
}

enum Path {
    Argument(usize),
    /// What calling it gives.
    Call(Py<PyAny>),
    Item(usize, Py<PyAny>),
    Attribute(usize, Py<PyString>),
}

/// Those of numbers and arrays add words, from which the code's parameters are taken.
enum Test {
    Any,
    Missing,
    Is(Py<PyAny>),
    /// A string.
    Equals(Py<PyAny>),
    /// It has this class, and this length if it is a tuple or a list. It is no array that a loop can use.
    Class(Py<PyAny>, Option<RangeInclusive<usize>>),
    Integer(RangeInclusive<i128>),
    /// Any other number of this class. It has two words.
    Number(Py<PyAny>),
    /// It has a word for its address, and then its lengths and its strides, all in elements.
    Array(ArrayTest),
}

struct ArrayTest {
    element: ElementType,
    lengths: Vec<RangeInclusive<usize>>,
    unit_stride: Option<usize>,
    is_contiguous: bool,
    is_written: bool,
    /// If it is written, whether it may be.
    is_writeable: bool,
    may_repeat: bool,
    /// Arrays that overlap must be in one group. It is 0 for an array that the code takes for its own.
    group: usize,
}

/// An array that has passed its test.
pub struct Array {
    pub input: usize,
    pub layout: Layout,
    pub first: *mut u8,
    word: usize,
    loan: Option<Loan>,
}

/// What the inputs are in one call.
#[derive(Default)]
pub struct Found<'py> {
    /// `None` for one that is missing.
    pub objects: SmallVec<[Option<Any<'py>>; 16]>,
    pub words: SmallVec<[u64; 32]>,
    pub arrays: SmallVec<[Array; 4]>,
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(input: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (path, test): (Any, Any) = input.extract()?;
        let (tag, fields) = tagged(&path)?;
        let first = || fields.get_item(0)?.extract();
        let path = match &*tag {
            "argument" => Path::Argument(first()?),
            "call" => Path::Call(fields.get_item(0)?.unbind()),
            "item" => Path::Item(first()?, fields.get_item(1)?.unbind()),
            "attribute" => Path::Attribute(first()?, fields.get_item(1)?.extract()?),
            _ => return Err(unknown("path", &tag)),
        };
        let (tag, fields) = tagged(&test)?;
        let object = || fields.get_item(0).map(Bound::unbind);
        let test = match &*tag {
            "any" => Test::Any,
            "missing" => Test::Missing,
            "is" => Test::Is(object()?),
            "equals" => Test::Equals(object()?),
            "number" => Test::Number(object()?),
            "class" => {
                let (class, lengths): (_, Option<(usize, usize)>) = fields.extract()?;
                Test::Class(class, lengths.map(|(low, high)| low..=high))
            }
            "integer" => fields
                .extract()
                .map(|(low, high)| Test::Integer(low..=high))?,
            "array" => {
                let (Named(element), lengths, unit_stride, flags, group): (
                    _,
                    Vec<(_, _)>,
                    _,
                    _,
                    _,
                ) = fields.extract()?;
                let [is_contiguous, is_written, is_writeable, may_repeat] = flags;
                let lengths = lengths.into_iter().map(|(low, high)| low..=high).collect();
                Test::Array(ArrayTest {
                    element,
                    lengths,
                    unit_stride,
                    is_contiguous,
                    is_written,
                    is_writeable,
                    may_repeat,
                    group,
                })
            }
            _ => return Err(unknown("test", &tag)),
        };
        Ok(Self { path, test })
    }
}

/// The layout of an array that a loop can use, and whether that may write it.
fn layout_of(object: &Any<'_>) -> Option<(Layout, bool)> {
    if let Some(lazy) = Object::of(object) {
        return Some((lazy.view().layout().clone(), lazy.is_writeable()));
    }
    let plain = object.cast_exact::<PyUntypedArray>().ok()?;
    Some((sharing::layout_of(plain)?, fields(plain).1))
}

/// Whether an array with this layout may have one element at several indices.
#[pyfunction]
pub fn jit_repeats(shape: Vec<usize>, strides: Vec<isize>) -> bool {
    shape.len() == strides.len() && may_repeat(&shape, &strides)
}

impl ArrayTest {
    fn passes(&self, layout: &Layout, is_writeable: bool) -> bool {
        let size = self.element.size() as isize;
        let steps = |axis: usize, step| layout.shape[axis] <= 1 || layout.strides[axis] == step;
        let is_contiguous = || {
            let next = |step, axis| steps(axis, step).then(|| step * layout.shape[axis] as isize);
            layout.size() == 0 || (0..layout.shape.len()).rev().try_fold(size, next).is_some()
        };
        layout.element == self.element
            && layout.shape.len() == self.lengths.len()
            && self
                .lengths
                .iter()
                .zip(&layout.shape)
                .all(|(range, length)| range.contains(length))
            && self
                .unit_stride
                .is_none_or(|axis| layout.size() == 0 || steps(axis, size))
            && (!self.is_contiguous || is_contiguous())
            && (!self.is_written || is_writeable == self.is_writeable)
    }
}

impl<'py> Found<'py> {
    /// `None` if an input fails its test.
    pub fn new(inputs: &[Input], arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Self>> {
        let mut found = Self::default();
        for input in inputs {
            let object = found.follow(&input.path, arguments)?;
            let passes = match (&input.test, &object) {
                (Test::Missing, _) => object.is_none(),
                (test, Some(object)) => found.test(test, object)?,
                _ => false,
            };
            if !passes {
                return Ok(None);
            }
            found.objects.push(object);
        }
        Ok(Some(found))
    }

    fn follow(&self, path: &Path, arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Any<'py>>> {
        let py = arguments.py();
        let parent = |at: &usize| self.objects[*at].as_ref().expect("it has passed its test");
        match path {
            Path::Argument(position) => arguments.get_item(*position).map(Some),
            Path::Call(function) => function.bind(py).call0().map(Some),
            Path::Item(at, key) => match parent(at).cast::<PyDict>() {
                Ok(dict) => dict.get_item(key),
                Err(_) => parent(at).get_item(key).map(Some),
            },
            Path::Attribute(at, name) => match parent(at).getattr(name) {
                // An empty cell raises the second.
                Err(error)
                    if error.is_instance_of::<PyAttributeError>(py)
                        || error.is_instance_of::<PyValueError>(py) =>
                {
                    Ok(None)
                }
                other => other.map(Some),
            },
        }
    }

    fn test(&mut self, test: &Test, object: &Any<'py>) -> PyResult<bool> {
        let has_class = |class: &Py<PyAny>| object.get_type_ptr().cast() == class.as_ptr();
        Ok(match test {
            Test::Any | Test::Missing => true,
            Test::Is(expected) => object.is(expected),
            Test::Equals(text) => object.is_exact_instance_of::<PyString>() && object.eq(text)?,
            Test::Class(class, lengths) => {
                let length = || match object.cast::<PyTuple>() {
                    Ok(tuple) => tuple.len(),
                    Err(_) => object.cast::<PyList>().map_or(0, |list| list.len()),
                };
                has_class(class)
                    && lengths
                        .as_ref()
                        .is_none_or(|range| range.contains(&length()))
                    && layout_of(object).is_none_or(|it| it.0.element == ElementType::F16)
            }
            Test::Integer(range) if object.is_exact_instance_of::<PyInt>() => {
                let value = object.extract::<i64>().map_or(i128::MAX, i128::from);
                self.words.extend([value as u64, 0]);
                range.contains(&value)
            }
            Test::Number(class) if has_class(class) => {
                self.words
                    .extend(if let Ok(float) = object.cast_exact::<PyFloat>() {
                        [float.value().to_bits(), 0]
                    } else if let Some(number) = dtypes::number(object) {
                        number.bits
                    } else if let Ok(complex) = object.cast_exact::<PyComplex>() {
                        [complex.real(), complex.imag()].map(f64::to_bits)
                    } else {
                        [object.cast::<PyBool>()?.is_true().into(), 0]
                    });
                true
            }
            Test::Integer(_) | Test::Number(_) => false,
            Test::Array(test) => {
                let Some((layout, _)) = layout_of(object).filter(|it| test.passes(&it.0, it.1))
                else {
                    return Ok(false);
                };
                let (word, size) = (self.words.len(), layout.element.size() as isize);
                self.words.push(0);
                self.words
                    .extend(layout.shape.iter().map(|&length| length as u64));
                self.words
                    .extend(layout.strides.iter().map(|stride| (stride / size) as u64));
                let (input, first) = (self.objects.len(), std::ptr::null_mut());
                self.arrays.push(Array {
                    input,
                    layout,
                    first,
                    word,
                    loan: None,
                });
                true
            }
        })
    }

    /// Waits for the arrays' values, and keeps them where they are. Says whether they overlap only as `inputs` allow.
    pub fn borrow(&mut self, inputs: &[Input]) -> PyResult<bool> {
        for array in &mut self.arrays {
            let object = self.objects[array.input].as_ref().expect("it is an array");
            if let Some(view) = Object::of(object).map(Object::view) {
                array.loan = Some(with_context(object.py(), |context| {
                    context.lend(&view, WHY)
                })?);
                array.first = view.address();
            } else {
                session::settle(object.py())?;
                array.first = fields(object.cast()?).0;
            }
            self.words[array.word] =
                (array.first.expose_provenance() / array.layout.element.size()) as u64;
        }
        let test = |array: &Array| match &inputs[array.input].test {
            Test::Array(test) => test,
            _ => unreachable!("it is an array"),
        };
        let suits = |array: &Array| {
            let (
                own,
                Layout {
                    shape,
                    strides,
                    element,
                    ..
                },
            ) = (test(array), &array.layout);
            let is_apart = |other: &Array| {
                let (a, b) = (array.bytes(), other.bytes());
                std::ptr::eq(array, other)
                    || a.start.max(b.start) >= a.end.min(b.end)
                    || own.group != 0 && own.group == test(other).group
            };
            (own.group == 0 || array.first.addr().is_multiple_of(element.size()))
                && (!own.is_written
                    || self.arrays.iter().all(is_apart)
                        && (own.may_repeat || !may_repeat(shape, strides)))
        };
        Ok(self.arrays.iter().all(suits))
    }
}

impl Array {
    fn bytes(&self) -> Range<usize> {
        let (span, start) = (
            self.layout.span(),
            self.first.wrapping_offset(-self.layout.offset),
        );
        start.wrapping_offset(span.start).addr()..start.wrapping_offset(span.end).addr()
    }
}
