//! Reading and writing through masks and through arrays of indices.
//!
//! A mask is waited for, since the shape of what it selects depends on it. So are indices, so that one
//! which is out of bounds is an error at the call.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

use anabranch_base::Class;
use anabranch_base::ElementType::{self, Bool, I32, I64, U32};
use smallvec::SmallVec;

use super::{Argument, Context, allocate};
use crate::buffer::View;
use crate::layout::{Layout, Shape, broadcast_with, result_order};
use crate::number::Number;
use crate::op::Op;
use crate::record::{Action, Operand};
use crate::routines::indices::{Gather, Scatter, first_outside};
use crate::routines::masks::{Compress, Counts, Expand};
use crate::routines::{Raw, by_size};
use crate::run::workers::Workers;
use crate::{Error, Result};

/// The most operations of `f` in `a[m] = f(a[m])` for that to become a select.
const MOST_SELECTED: usize = 48;
/// Compressing and expanding an element costs about this many additions.
const MOVING_COST: usize = 60;

/// Threads share the counting of a larger mask.
const LARGE_MASK: usize = 1 << 16;
/// A mask is sparse if fewer than one in this many are true.
const SPARSE: usize = 64;

/// What was computed from arrays that one mask has compressed, as it would be computed from the whole ones.
enum Whole {
    View(View),
    Number(Number),
    /// With the type that it computes in, and that of its result.
    Map(Op, [ElementType; 2], Vec<Whole>),
}

fn raw(view: &View) -> Raw<'_> {
    Raw::new(view.buffer.start().expose_provenance(), &view.layout)
}

impl Context {
    /// `mask` in row-major order, and the counts of its truths.
    fn count_truths(&mut self, view: &View, mask: &View) -> Result<(View, Counts)> {
        let mask = self.row_major(require_mask(view, mask)?, Bool)?;
        self.wait_to_read(&mask, "a mask decides a shape")?;
        let (is_large, line) = (mask.layout.size() > LARGE_MASK, self.line);
        let runtime = is_large.then(|| self.host.runtime()).transpose()?;
        let line = line.or_else(|| is_large.then(|| self.host.line()));
        let label = || ("count a mask".to_owned(), line.expect("it is large"));
        let workers = Workers {
            runtime: runtime.as_ref(),
            label: &label,
            is_eager: false,
        };
        // SAFETY: it is ready, and in row-major order.
        let counts = Counts::of(unsafe { raw(&mask).slice() }, &workers);
        Ok((mask, counts))
    }

    /// `view[mask]`, where both have one shape.
    pub fn read_masked(&mut self, view: &View, mask: &View) -> Result<View> {
        let (mask, counts) = self.count_truths(view, mask)?;
        let target = allocate(
            Layout::row_major(view.layout.element, &[counts.total()]),
            false,
        )?;
        if counts.total() > 0 {
            let array = self.row_major(view, view.layout.element)?;
            self.call(Arc::new(Compress(counts)), &target, &[&array, &mask], &[])?;
        }
        Ok(target)
    }

    /// `view[mask] = values`, where `view` and `mask` have one shape.
    pub fn write_masked(&mut self, view: &View, mask: &View, values: Argument) -> Result {
        let (element, mask) = (view.layout.element, require_mask(view, mask)?);
        let values = match values {
            Argument::View(values) if values.layout.shape.len() > 1 => {
                return Err(Error::Invalid(
                    "the values for a mask have one axis at most".into(),
                ));
            }
            Argument::View(values) if values.layout.size() != 1 => values,
            one => return self.fill_masked(view, mask, one),
        };
        let (packed, counts) = self.count_truths(view, mask)?;
        let (count, mut costs) = (counts.total(), Vec::new());
        if values.layout.shape[0] != count {
            let given = values.layout.shape[0];
            return Err(Error::Invalid(format!(
                "the mask selects {count} elements, but there are {given} values"
            )));
        } else if count == 0 {
            return Ok(());
        } else if let Some(whole) = self
            .whole(values, mask, self.record.nodes.len(), &mut costs)
            .filter(|_| self.tuning.fuses)
            && let cost = costs.iter().sum::<usize>()
            && view.layout.size() * cost <= count * (cost + MOVING_COST)
            && let Whole::View(whole) = self.compute(whole)?
        {
            return self.apply_to(
                Op::Where,
                element,
                &[mask, &whole, view].map(Argument::View),
                view,
            );
        }
        let values = match values.may_change(view) {
            true => self.copy(values, element, &[0])?,
            false => self.converted(values, element)?,
        };
        let packed = if packed.may_change(view) {
            self.copy(&packed, Bool, &packed.layout.order())?
        } else {
            packed
        };
        let target = self.row_major(view, element)?;
        self.call(Arc::new(Expand(counts)), &target, &[&values, &packed], &[])?;
        self.store(view, Argument::View(&target))
    }

    /// A select passes over the whole array, so a few truths that are known already are visited instead.
    fn fill_masked(&mut self, view: &View, mask: &View, value: Argument) -> Result {
        let (element, size) = (view.layout.element, view.layout.size());
        if size > LARGE_MASK
            && mask.is_readable()
            && view.is_writable()
            && [view, mask].iter().all(|it| it.layout.is_row_major())
            && !mask.may_change(view)
        {
            let (_, counts) = self.count_truths(view, mask)?;
            if counts.total() < size / SPARSE {
                let one = self.apply(Op::Copy, element, &[value])?;
                let values = one.part(
                    one.layout
                        .broadcast(&[counts.total()])
                        .expect("it has one element"),
                );
                return self.call(Arc::new(Expand(counts)), view, &[&values, mask], &[]);
            }
        }
        self.apply_to(
            Op::Where,
            element,
            &[Argument::View(mask), value, Argument::View(view)],
            view,
        )
    }

    /// The node before `end` that has computed just `view`, a vector, from operands that are still the same.
    fn source(&self, view: &View, end: usize) -> Option<usize> {
        let at = self.record.last_writer(view.buffer.slot()?, end)?;
        (view.layout.shape.len() == 1 && self.record.nodes[at].target.layout.is_same(&view.layout))
            .then_some(at)
    }

    /// The array and the mask, if `view` is their compression before the node at `end`.
    pub(super) fn compressed(&self, view: &View, end: usize) -> Option<(Counts, [View; 2])> {
        let at = self
            .source(view, end)
            .filter(|&at| self.tuning.fuses && self.record.is_current(at))?;
        let node = &self.record.nodes[at];
        let Action::Call(routine) = &node.action else {
            return None;
        };
        let Compress(counts) = (&**routine as &dyn Any).downcast_ref()?;
        let mut views = node.reads().map(|place| self.record.view(place));
        Some((counts.clone(), [views.next()?, views.next()?]))
    }

    fn whole(&self, view: &View, mask: &View, end: usize, costs: &mut Vec<usize>) -> Option<Whole> {
        if let Some((_, [array, own])) = self.compressed(view, end) {
            return (own.shares_with(mask) && own.layout.is_same(&mask.layout))
                .then_some(Whole::View(array));
        }
        let at = self
            .source(view, end)
            .filter(|_| costs.len() < MOST_SELECTED)?;
        let node = &self.record.nodes[at];
        let Action::Map(op, element) = node.action else {
            return None;
        };
        costs.push(op.cost(element) as usize);
        let operands = node.operands.iter().map(|operand| match operand {
            Operand::Number(number) => Some(Whole::Number(*number)),
            _ => self.whole(&self.record.view(operand.place()?), mask, at, costs),
        });
        let operands: Vec<_> = operands.collect::<Option<_>>()?;
        let has_array = operands.iter().any(|it| !matches!(it, Whole::Number(_)));
        has_array.then_some(Whole::Map(op, [element, view.layout.element], operands))
    }

    /// No operation faults, so it may be computed on what the mask leaves out too.
    fn compute(&mut self, whole: Whole) -> Result<Whole> {
        let Whole::Map(op, [element, result], operands) = whole else {
            return Ok(whole);
        };
        let operands: Vec<_> = operands
            .into_iter()
            .map(|it| self.compute(it))
            .collect::<Result<_>>()?;
        let arguments = operands.iter().map(|operand| match operand {
            Whole::View(view) => Argument::View(view),
            Whole::Number(number) => Argument::Number(*number),
            Whole::Map(..) => unreachable!("it has been computed"),
        });
        let view = self.apply(op, element, &Vec::from_iter(arguments))?;
        self.converted(&view, result).map(Whole::View)
    }

    /// The shape to which arrays of `indices` into the first axes of `view` are broadcast, and each as a list.
    fn lists(&mut self, view: &View, indices: &[View]) -> Result<(Shape, SmallVec<[View; 2]>)> {
        let (mut shape, mut lists) = (Shape::new(), SmallVec::new());
        if indices.len() > view.layout.shape.len()
            || !indices
                .iter()
                .all(|it| broadcast_with(&mut shape, &it.layout.shape))
        {
            return Err(Error::Invalid(
                "the arrays of indices do not suit each other or the array".into(),
            ));
        }
        for (given, &length) in indices.iter().zip(&view.layout.shape) {
            let Layout { element, .. } = given.layout;
            if element.class() != Class::Integer {
                return Err(Error::Invalid(format!("indices cannot be of {element}")));
            }
            let own = match given.may_change(view) {
                true => self.copy(given, element, &given.layout.order())?,
                false => given.clone(),
            };
            self.wait_to_read(&own, "indices are checked")?;
            // SAFETY: they are integers, and ready.
            if let Some(index) = unsafe { first_outside(raw(&own), length) } {
                return Err(Error::Invalid(format!(
                    "index {index} is out of bounds for an axis of length {length}"
                )));
            }
            lists.push(own.part(own.layout.broadcast(&shape).expect("the shape was made so")));
        }
        Ok((shape, lists))
    }

    /// `view[indices]`, if both are vectors that are ready, and the indices are few and all within bounds.
    #[inline]
    pub fn small_gather(&self, view: &View, indices: &View) -> Option<View> {
        let (&[length], &[count], element) = (
            &view.layout.shape[..],
            &indices.layout.shape[..],
            view.layout.element,
        ) else {
            return None;
        };
        if !self.is_direct(count, [view, indices], None)
            || !matches!(indices.layout.element, I64 | I32 | U32)
        {
            return None;
        }
        let target = allocate(Layout::row_major(element, &[count]), true).ok()?;
        let (from, to, strides) = (
            view.address(),
            target.address(),
            [view, indices].map(|it| it.layout.strides[0]),
        );
        for at in 0..count {
            // SAFETY: they are ready, `at` is below their count, and the index is checked.
            unsafe {
                let [bits, _] = Number::read(
                    indices.layout.element,
                    indices.address().offset(at as isize * strides[1]),
                )
                .bits;
                let index = if indices.layout.element == I32 {
                    (bits as i32).into()
                } else {
                    bits as i64
                };
                let index = Some(index.wrapping_add(index >> 63 & length as i64))
                    .filter(|&it| (it as usize) < length)?;
                by_size!(
                    element.size(),
                    W,
                    *to.cast::<W>().add(at) = *from.offset(index as isize * strides[0]).cast::<W>()
                );
            }
        }
        Some(target)
    }

    /// `view[*indices]`, which has the indices' axes and then the others of `view`.
    pub fn gather(&mut self, view: &View, indices: &[View]) -> Result<View> {
        let mut shape = Shape::new();
        if indices.len() < view.layout.shape.len()
            || indices.iter().all(|it| it.layout.is_row_major())
            || !indices
                .iter()
                .all(|it| broadcast_with(&mut shape, &it.layout.shape))
        {
            return self.gather_in_order(view, indices);
        }
        // Single elements lie in the result as their indices do.
        let spread = Vec::from_iter(indices.iter().filter_map(|it| it.layout.broadcast(&shape)));
        let order = result_order(shape.len(), spread.iter());
        let turned = indices
            .iter()
            .zip(&spread)
            .map(|(it, layout)| it.part(layout.permuted(&order)));
        let gathered = self.gather_in_order(view, &Vec::from_iter(turned))?;
        Ok(gathered.part(Layout::dense(
            view.layout.element,
            &shape,
            order.into_iter(),
        )))
    }

    fn gather_in_order(&mut self, view: &View, indices: &[View]) -> Result<View> {
        let (mut shape, lists) = self.lists(view, indices)?;
        let (listed, skipped) = (shape.len(), indices.len());
        let rest = view
            .layout
            .order()
            .into_iter()
            .filter_map(|axis| Some(axis.checked_sub(skipped)? + listed));
        shape.extend_from_slice(&view.layout.shape[skipped..]);
        let target = allocate(
            Layout::dense(view.layout.element, &shape, (0..listed).chain(rest)),
            false,
        )?;
        if target.layout.size() > 0 {
            let rows = target.part(as_rows(&target.layout, listed).expect("it is dense"));
            let operands: SmallVec<[_; 4]> = [view].into_iter().chain(&lists).collect();
            self.call_of_size(
                Arc::new(Gather),
                &rows,
                &operands,
                &[],
                target.layout.size(),
            )?;
        }
        Ok(target)
    }

    /// `view[*indices] = values`, which are broadcast to the shape that [`Self::gather`] gives.
    pub fn scatter(&mut self, view: &View, indices: &[View], values: &View) -> Result {
        let (element, (mut shape, lists)) = (view.layout.element, self.lists(view, indices)?);
        let listed = shape.len();
        shape.extend_from_slice(&view.layout.shape[indices.len()..]);
        let values = match values.may_change(view) {
            true => self.copy(values, element, &values.layout.order())?,
            false => self.converted(values, element)?,
        };
        let Some(spread) = values.layout.broadcast(&shape) else {
            let own = &values.layout.shape;
            return Err(Error::Invalid(format!(
                "values of shape {own:?} cannot fill the shape {shape:?}"
            )));
        };
        if spread.size() == 0 {
            return Ok(());
        }
        let mut values = values.part(spread);
        if as_rows(&values.layout, listed).is_none() {
            values = self.row_major(&values, element)?;
        }
        let rows = values.part(as_rows(&values.layout, listed).expect("it is in row-major order"));
        let operands: SmallVec<[_; 4]> = [&rows].into_iter().chain(&lists).collect();
        self.call_of_size(Arc::new(Scatter), view, &operands, &[], rows.layout.size())
    }
}

fn require_mask<'a>(view: &View, mask: &'a View) -> Result<&'a View> {
    let (own, its) = (&view.layout.shape, &mask.layout.shape);
    match own == its && mask.layout.element == Bool {
        true => Ok(mask),
        false => Err(Error::Invalid(format!(
            "an array of shape {own:?} needs a mask of that shape, not {its:?}"
        ))),
    }
}

/// With its first `listed` axes as one.
fn as_rows(layout: &Layout, listed: usize) -> Option<Layout> {
    let (first, rest) = layout.shape.split_at(listed);
    layout.reshaped(&Shape::from_iter(
        [first.iter().product()]
            .into_iter()
            .chain(rest.iter().copied()),
    ))
}
