//! `array[key]` and `array[key] = value`.
#![allow(unsafe_code)]

use anabranch_array::Error;
use anabranch_array::untyped::{Argument, Context, Layout, Number, Shape, View};
use anabranch_base::{Class, ElementType};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PySlice, PyTuple};
use smallvec::SmallVec;

use super::object::{Any, Object};
use super::operand::{self, Operand, numpy};
use super::{attempt, dtypes, fallback, with_context};

/// NumPy's limit.
const MOST_AXES: usize = 64;

/// One item of a key.
enum Index<'a, 'py> {
    Integer(isize),
    Slice(Borrowed<'a, 'py, PyAny>),
    NewAxis,
    Ellipsis,
    Array(Box<View>),
}

/// What a key selects.
enum Selected {
    /// The element at this offset in the buffer.
    Element(isize),
    View(View),
    Mask(View),
    Listed(Box<Listed>),
}

/// A selection through arrays of indices.
struct Listed {
    /// It has the axes that they index first.
    view: View,
    indices: Vec<View>,
    /// How many of the other axes come before theirs in the result.
    position: usize,
}

impl Listed {
    /// The number of axes to which its indices are broadcast.
    fn axes(&self) -> usize {
        self.indices
            .iter()
            .map(|it| it.layout().shape.len())
            .max()
            .unwrap_or(0)
    }

    /// For each axis of the result, its position when those of the indices come first.
    fn order(&self) -> Shape {
        let (listed, others) = (
            self.axes(),
            self.view.layout().shape.len() - self.indices.len(),
        );
        let before = listed..listed + self.position;
        before
            .clone()
            .chain(0..listed)
            .chain(before.end..listed + others)
            .collect()
    }
}

#[inline]
fn integer(object: &Any<'_>) -> Option<isize> {
    if object.is_exact_instance_of::<PyInt>() {
        // SAFETY: it is an integer, and the error of one that is too large is dropped.
        let value = unsafe { ffi::PyLong_AsSsize_t(object.as_ptr()) };
        return (value != -1 || PyErr::take(object.py()).is_none()).then_some(value);
    }
    if object.is_exact_instance_of::<PySlice>() {
        return None;
    }
    let number = dtypes::number(object).filter(|it| it.element.class() == Class::Integer)?;
    // Beyond this it would be rounded, and no axis is so long.
    number
        .real()
        .filter(|it| it.abs() < 2_f64.powi(53))
        .map(|it| it as isize)
}

#[inline]
fn within(index: isize, length: usize) -> Option<isize> {
    let index = if index < 0 {
        index + length as isize
    } else {
        index
    };
    ((index as usize) < length).then_some(index)
}

/// The offset of the element that a key of integers alone selects.
#[inline]
fn element_at(layout: &Layout, key: &Any<'_>) -> Option<isize> {
    let step = |index: &Any, (length, stride): (usize, isize)| {
        Some(within(integer(index)?, length)? * stride)
    };
    match key.cast_exact::<PyTuple>() {
        Ok(all) if all.len() == layout.shape.len() => (all.iter_borrowed().zip(layout.axes()))
            .try_fold(layout.offset, |at, (index, axis)| {
                Some(at + step(&index, axis)?)
            }),
        Err(_) if layout.shape.len() == 1 => {
            Some(layout.offset + step(key, (layout.shape[0], layout.strides[0]))?)
        }
        _ => None,
    }
}

/// The start, the count and the step that `slice` takes of an axis.
#[inline]
fn range(slice: Borrowed<'_, '_, PyAny>, length: usize) -> PyResult<[isize; 3]> {
    let [mut start, mut stop, mut step] = [0; 3];
    // SAFETY: it is a slice.
    let count = unsafe {
        if ffi::PySlice_Unpack(slice.as_ptr(), &mut start, &mut stop, &mut step) < 0 {
            return Err(PyErr::fetch(slice.py()));
        }
        ffi::PySlice_AdjustIndices(length as isize, &mut start, &mut stop, step)
    };
    Ok([
        if count > 0 { start } else { 0 },
        count,
        if count > 1 { step } else { 1 },
    ])
}

/// What the commonest keys select: integers and slices that leave one to four axes.
#[inline]
fn sliced(layout: &Layout, key: &Any<'_>) -> Option<Layout> {
    let (mut shape, mut strides, mut kept, mut offset) = ([0; 4], [0; 4], 0, layout.offset);
    let tuple = key.cast_exact::<PyTuple>().ok();
    let count =
        Some(tuple.map_or(1, |all| all.len())).filter(|&count| count <= layout.shape.len())?;
    for (axis, (mut length, mut stride)) in layout.axes().enumerate() {
        if axis < count {
            let item = tuple.map_or(Some(key.as_borrowed()), |all| {
                all.get_borrowed_item(axis).ok()
            })?;
            if !item.is_exact_instance_of::<PySlice>() {
                offset += within(integer(&item)?, length)? * stride;
                continue;
            }
            let [start, count, step] = range(item, length).ok()?;
            (offset, length, stride) = (offset + start * stride, count as usize, stride * step);
        }
        (*shape.get_mut(kept)?, strides[kept], kept) = (length, stride, kept + 1);
    }
    let (shape, strides) = (
        Shape::from_buf_and_len(shape, kept),
        SmallVec::from_buf_and_len(strides, kept),
    );
    (kept > 0).then_some(Layout {
        element: layout.element,
        offset,
        shape,
        strides,
    })
}

impl<'a, 'py> Index<'a, 'py> {
    #[inline]
    fn of(item: Borrowed<'a, 'py, PyAny>) -> Option<Self> {
        if item.is_exact_instance_of::<PySlice>() {
            Some(Self::Slice(item))
        } else if let Some(index) = integer(&item) {
            Some(Self::Integer(index))
        } else if item.is_none() {
            Some(Self::NewAxis)
        } else if item.is(item.py().Ellipsis()) {
            Some(Self::Ellipsis)
        } else {
            let view = Operand::of(&item)?.view()?.clone();
            let layout = view.layout();
            (layout.element.class() == Class::Integer
                || layout.element == ElementType::Bool && !layout.shape.is_empty())
            .then(|| Self::Array(view.into()))
        }
    }

    /// How many of the array's axes it stands for.
    #[inline]
    fn axes(&self) -> usize {
        match self {
            Self::NewAxis | Self::Ellipsis => 0,
            Self::Array(mask) if mask.layout().element == ElementType::Bool => {
                mask.layout().shape.len()
            }
            _ => 1,
        }
    }
}

/// `None` if the key is for NumPy.
#[inline]
fn select(view: &View, key: &Any<'_>) -> PyResult<Option<Selected>> {
    let (layout, mut indices) = (view.layout(), SmallVec::<[Index; 5]>::new());
    if let Some(offset) = element_at(layout, key) {
        return Ok(Some(Selected::Element(offset)));
    } else if let Some(part) = sliced(layout, key) {
        return Ok(view.with(part).map(Selected::View));
    }
    let mut add = |item| Index::of(item).map(|index| indices.push(index));
    let is_known = match key.cast_exact::<PyTuple>() {
        Ok(all) => all.iter_borrowed().try_for_each(add),
        Err(_) => add(key.as_borrowed()),
    };
    let Some(mut spare) = is_known.and(
        layout
            .shape
            .len()
            .checked_sub(indices.iter().map(Index::axes).sum()),
    ) else {
        return Ok(None);
    };
    if let [Index::Array(mask)] = &indices[..]
        && mask.layout().element == ElementType::Bool
        && spare == 0
    {
        return Ok(Some(Selected::Mask((**mask).clone())));
    }

    let mut part = Layout {
        shape: Shape::new(),
        strides: SmallVec::new(),
        ..*layout
    };
    let (mut axes, mut has_ellipsis) = (layout.axes(), false);
    // Each array of indices with its axis. Integers count as such too, for where their axes go.
    let (mut lists, mut position, mut are_apart, mut last) = (Vec::new(), None, false, 0);
    for (at, index) in indices.iter().enumerate() {
        let mut keep = |(length, stride)| {
            part.shape.push(length);
            part.strides.push(stride);
        };
        match *index {
            Index::NewAxis => keep((1, 0)),
            Index::Ellipsis if has_ellipsis => return Ok(None),
            Index::Ellipsis => {
                axes.by_ref()
                    .take(std::mem::take(&mut spare))
                    .for_each(keep);
                has_ellipsis = true;
            }
            Index::Slice(slice) => {
                let (length, stride) = axes.next().expect("they were counted");
                let [start, count, step] = range(slice, length)?;
                keep((count as usize, stride * step));
                part.offset += start * stride;
            }
            Index::Integer(index) => {
                let (length, stride) = axes.next().expect("they were counted");
                let Some(index) = within(index, length) else {
                    return Ok(None);
                };
                part.offset += index * stride;
            }
            Index::Array(ref array) => {
                let own = Vec::from_iter(axes.by_ref().take(index.axes()));
                let Some(arrays) = integers(key.py(), array, &own)? else {
                    return Ok(None);
                };
                lists.extend(arrays.into_iter().zip(own));
            }
        }
        if matches!(index, Index::Integer(_) | Index::Array(_)) {
            are_apart |= position.is_some() && last + 1 != at;
            (position, last) = (position.or(Some(part.shape.len())), at);
        }
    }
    for (length, stride) in axes {
        part.shape.push(length);
        part.strides.push(stride);
    }
    if lists.is_empty() {
        return Ok((part.shape.len() <= MOST_AXES)
            .then(|| view.with(part).map(Selected::View))
            .flatten());
    }
    part.shape
        .insert_many(0, lists.iter().map(|(_, axis)| axis.0));
    part.strides
        .insert_many(0, lists.iter().map(|(_, axis)| axis.1));
    let (indices, position) = (
        lists.into_iter().map(|list| list.0).collect(),
        position.filter(|_| !are_apart).unwrap_or(0),
    );
    let listed = view.with(part).map(|view| Listed {
        view,
        indices,
        position,
    });
    // Whether that gives a scalar is for NumPy to say.
    let listed = listed.filter(|it| !(has_ellipsis && it.order().is_empty()));
    Ok(listed
        .filter(|it| it.order().len() <= MOST_AXES)
        .map(|it| Selected::Listed(it.into())))
}

/// An array of indices as it is, or a mask of these `axes` as the indices of its truths.
fn integers(py: Python<'_>, array: &View, axes: &[(usize, isize)]) -> PyResult<Option<Vec<View>>> {
    if array.layout().element != ElementType::Bool {
        return Ok(Some(vec![array.clone()]));
    } else if !array
        .layout()
        .shape
        .iter()
        .eq(axes.iter().map(|axis| &axis.0))
    {
        return Ok(None);
    }
    let mask = PyTuple::new(py, [Object::owner(py, array.clone())?])?;
    let found = fallback::call(None, &numpy(py, "nonzero")?, &mask, None)?;
    let views = found
        .try_iter()?
        .map(|list| Ok(Object::of(&list?).map(|it| it.view().clone())));
    views.collect()
}

#[inline]
pub fn get<'py>(array: &Any<'py>, this: &Object, key: &Any<'py>) -> PyResult<Any<'py>> {
    let (py, view) = (array.py(), this.view());
    match element_at(view.layout(), key) {
        Some(offset) => operand::element(py, &view, offset, "an element was read"),
        None => get_part(array, this, &view, key),
    }
}

#[inline(never)]
fn get_part<'py>(
    array: &Any<'py>,
    this: &Object,
    view: &View,
    key: &Any<'py>,
) -> PyResult<Any<'py>> {
    let py = array.py();
    if let Some(indices) = Object::of(key) {
        if let Some(gathered) =
            with_context(
                py,
                |context| Ok(context.small_gather(view, &indices.view())),
            )?
        {
            return Object::owner(py, gathered);
        }
    } else if let Some(part) = sliced(view.layout(), key) {
        // SAFETY: each index has been kept within its axis.
        return this.share(py, unsafe { view.slice(part) });
    }
    let made = match select(view, key)? {
        Some(Selected::View(part)) => return this.share(py, part),
        Some(Selected::Mask(mask)) => attempt(py, |context| context.read_masked(view, &mask))?,
        Some(Selected::Listed(listed)) => {
            let gathered = attempt(py, |context| context.gather(&listed.view, &listed.indices))?;
            gathered.and_then(|it| it.with(it.layout().permuted(&listed.order())))
        }
        _ => None,
    };
    match made {
        Some(view) => operand::result(py, view),
        None => fallback::operator("ndarray.__getitem__", "getitem", &[array, key]),
    }
}

/// `value` as a store to `element`s takes it, if that needs no check and gives no warning.
#[inline]
fn storable<'a>(value: &'a Any<'_>, element: ElementType) -> Option<Operand<'a>> {
    if value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() {
        return None;
    }
    Operand::of(value).filter(|operand| match (operand, operand.element()) {
        (_, Ok(from)) if from.is_complex() && !element.is_complex() => false,
        (Operand::Number(number), _) => {
            number.element == element
                || element.class() != Class::Integer
                || number.element == ElementType::Bool
        }
        _ => operand.argument(element).is_some(),
    })
}

/// NumPy's conversion of a number or a list for a store. Where that fails, whether the store does too depends on the key.
#[cold]
fn converted<'py>(value: &Any<'py>, element: ElementType) -> PyResult<Option<Any<'py>>> {
    let (py, dtype) = (value.py(), dtypes::dtype(value.py(), element));
    if value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() {
        super::jit::settle_items(value)?;
        return numpy(py, "array")?.call1((value, dtype)).map(Some);
    } else if !Operand::of(value).map_or(value.is_instance_of::<PyInt>(), |it| it.view().is_none())
    {
        return Ok(None);
    }
    let cell = numpy(py, "empty")?.call1(((), dtype))?;
    cell.set_item((), value)?;
    cell.get_item(()).map(Some)
}

#[inline]
pub fn set(array: &Any<'_>, this: &Object, key: &Any<'_>, value: &Any<'_>) -> PyResult<()> {
    let (view, element) = (this.view(), this.view().layout().element);
    let number = || match value.cast_exact::<PyFloat>() {
        Ok(float) => {
            (element.class() >= Class::Float).then(|| Number::inexact(element, float.value(), 0.0))
        }
        Err(_) if value.is_exact_instance_of::<PyInt>() => {
            Number::whole(element, integer(value)? as i128)
        }
        Err(_) => dtypes::number(value).filter(|number| number.element == element),
    };
    if this.takes_stores()
        && let Some(offset) = element_at(view.layout(), key)
        && let Some(number) = number()
        && view.is_writable()
    {
        // SAFETY: it is one of the view's elements, and no statement on it is pending.
        unsafe { number.write(view.buffer().start().offset(offset)) };
        return Ok(());
    } else if this.takes_stores() && set_part(&view, key, value)? {
        return Ok(());
    }
    fallback::operator("ndarray.__setitem__", "setitem", &[array, key, value]).map(drop)
}

/// Says whether it has made the store.
#[inline(never)]
fn set_part(view: &View, key: &Any<'_>, value: &Any<'_>) -> PyResult<bool> {
    if let Some((value, part)) =
        Object::of(value).and_then(|it| Some((it.view(), sliced(view.layout(), key)?)))
        && (value.shares_with(view) && value.layout().is_same(&part))
    {
        // It ends a statement like `x[i:j] += y`.
        return Ok(true);
    }
    let (element, Some(selected)) = (view.layout().element, select(view, key)?) else {
        return Ok(false);
    };
    let (direct, made);
    direct = storable(value, element);
    made = if direct.is_none() {
        converted(value, element).ok().flatten()
    } else {
        None
    };
    let Some(operand) = direct.or_else(|| storable(made.as_ref()?, element)) else {
        return Ok(false);
    };
    let (axes, mut operands) = (
        operand.view().map_or(0, |it| it.layout().shape.len()),
        [operand],
    );
    let store = |context: &mut Context| {
        let declined = || Error::Invalid(String::new());
        Operand::detach_all(&mut operands, Some(view), context)?;
        let value = operands[0].argument(element).ok_or_else(declined)?;
        match selected {
            Selected::Element(offset) => {
                let cell = view.with(Layout {
                    offset,
                    ..Layout::row_major(element, &[])
                });
                context.store(&cell.filter(|_| axes == 0).ok_or_else(declined)?, value)
            }
            // NumPy drops leading axes of length 1 from an array, but not from a list.
            Selected::View(part) if made.is_some() && axes > part.layout().shape.len() => {
                Err(declined())
            }
            Selected::View(part) => context.store(&part, value),
            Selected::Mask(mask) => context.write_masked(view, &mask, value),
            Selected::Listed(listed) => {
                let values = match value {
                    Argument::View(values) => values.clone(),
                    Argument::Number(_) => {
                        context.apply(anabranch_array::untyped::Op::Copy, element, &[value])?
                    }
                };
                let order = listed.order();
                let lengths = values
                    .layout()
                    .shape
                    .iter()
                    .rev()
                    .copied()
                    .chain(std::iter::repeat(1));
                let mut padded: Shape = lengths.take(order.len()).collect();
                padded.reverse();
                let mut back: Shape = (0..order.len()).collect();
                back.sort_by_key(|&axis| order[axis]);
                let layout = values
                    .layout()
                    .broadcast(&padded)
                    .ok_or_else(declined)?
                    .permuted(&back);
                context.scatter(
                    &listed.view,
                    &listed.indices,
                    &values.with(layout).ok_or_else(declined)?,
                )
            }
        }
    };
    Ok(attempt(key.py(), store)?.is_some())
}
