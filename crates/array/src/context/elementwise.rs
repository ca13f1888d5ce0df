//! Element-wise statements, stores and joins.

use std::sync::Arc;

use anabranch_base::{Class, ElementType};
use smallvec::SmallVec;

use super::{Context, MOVE, allocate};
use crate::buffer::{READ, View, WRITTEN};
use crate::layout::{Layout, Shape, broadcast_with, in_order, result_order};
use crate::number::Number;
use crate::op::Op;
use crate::record::{Action, Node, Operand};
use crate::routines::shift::Shift;
use crate::{Error, Result};

/// A join of more arrays is a store for each, since its readers would be cut too fine.
const MOST_JOINED: usize = 4;

/// An operand of an element-wise statement.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// It is broadcast.
    View(&'a View),
    /// It is the same for each element.
    Number(Number),
}

impl<'a> Argument<'a> {
    #[inline]
    pub(super) fn view(&self) -> Option<&'a View> {
        match self {
            Self::View(view) => Some(view),
            Self::Number(_) => None,
        }
    }
}

#[cold]
fn mismatch(shapes: &[&[usize]]) -> Error {
    let shapes = Vec::from_iter(shapes.iter().map(|shape| format!("{shape:?}")));
    Error::Invalid(format!(
        "the shapes {} cannot be broadcast together",
        shapes.join(" and ")
    ))
}

/// What a statement on items of this `shape` sees of `view`, which can be broadcast to it.
#[inline]
pub(super) fn spread(view: &View, shape: &[usize]) -> Layout {
    match view.layout.has_shape(shape) {
        true => view.layout.clone(),
        false => view.layout.broadcast(shape).expect("it has been checked"),
    }
}

/// The layout that NumPy gives a result of `views`.
#[inline]
fn result_of<'a>(
    element: ElementType,
    views: impl Iterator<Item = &'a View> + Clone,
) -> Result<Layout> {
    let first = views
        .clone()
        .next()
        .map_or(&[][..], |view| &view.layout.shape);
    if views
        .clone()
        .all(|view| view.layout.has_shape(first) && view.layout.is_in_order())
    {
        return Ok(Layout::row_major(element, first));
    }
    let mut shape = Shape::new();
    if !views
        .clone()
        .all(|view| broadcast_with(&mut shape, &view.layout.shape))
    {
        return Err(mismatch(&Vec::from_iter(
            views.map(|view| &view.layout.shape[..]),
        )));
    } else if views.clone().all(|view| view.layout.is_in_order()) {
        return Ok(Layout::row_major(element, &shape));
    }
    let layouts: SmallVec<[_; 3]> = views
        .filter_map(|view| view.layout.broadcast(&shape))
        .collect();
    Ok(Layout::dense(
        element,
        &shape,
        result_order(shape.len(), layouts.iter()).into_iter(),
    ))
}

/// A cheaper operation with the same results, or with ones that are as accurate.
#[inline]
fn simplify<'a>(
    op: Op,
    element: ElementType,
    arguments: &[Argument<'a>],
) -> Option<(Op, [Argument<'a>; 2])> {
    let (
        Op::Power | Op::Divide | Op::FloorDivide | Op::Remainder,
        &[first, Argument::Number(number)],
    ) = (op, arguments)
    else {
        return None;
    };
    if element.class() == Class::Integer && number.element == element {
        let divisor =
            Some(number.bits[0]).filter(|it| it.is_power_of_two() && number.real() > Some(0.0))?;
        let (op, bits) = match op {
            Op::FloorDivide => (Op::RightShift, divisor.ilog2().into()),
            _ => (Op::BitwiseAnd, divisor - 1),
        };
        return Some((
            op,
            [
                first,
                Argument::Number(Number {
                    element,
                    bits: [bits, 0],
                }),
            ],
        ));
    }
    let value = number
        .real()
        .filter(|_| element.class() == Class::Float && number.element == element)?;
    let is_power_of_two =
        value.to_bits() << 12 == 0 && (2_f64.powi(-14)..=2_f64.powi(14)).contains(&value.abs());
    let op = match (op, value) {
        (Op::Power, 2.0) => Op::Square,
        (Op::Power, 3.0) => Op::Cube,
        (Op::Power, 4.0) => Op::FourthPower,
        (Op::Power, 1.0) => Op::Positive,
        (Op::Power, 0.5) => Op::Sqrt,
        (Op::Power, -1.0) => Op::Reciprocal,
        (Op::Divide, _) if is_power_of_two => Op::Multiply,
        _ => return None,
    };
    Some((
        op,
        [
            first,
            Argument::Number(Number::inexact(element, value.recip(), 0.0)),
        ],
    ))
}

impl Context {
    /// A new array with the results of `op`, which [takes](Op::takes) the type that it computes in. Its
    /// axes are in the order that NumPy would choose.
    pub fn apply(&mut self, op: Op, element: ElementType, arguments: &[Argument]) -> Result<View> {
        if let Some((op, fewer)) = simplify(op, element, arguments) {
            return self.apply(op, element, &fewer[..op.arity()]);
        }
        let views = arguments.iter().filter_map(Argument::view);
        let layout = result_of(op.result(element), views.clone())?;
        let size = layout.shape.iter().copied().fold(1, usize::saturating_mul);
        let is_direct = self.is_direct(size, views, None);
        let target = allocate(layout, is_direct)?;
        self.map(op, element, arguments, &target, is_direct)?;
        Ok(target)
    }

    /// The same into `target`, to whose type the results are converted. The operands are read first.
    pub fn apply_to(
        &mut self,
        op: Op,
        element: ElementType,
        arguments: &[Argument],
        target: &View,
    ) -> Result {
        if let Some((op, fewer)) = simplify(op, element, arguments) {
            return self.apply_to(op, element, &fewer[..op.arity()], target);
        }
        let is_twin = |it: &Argument| it.view().is_some_and(|view| view.is_twin_of(target));
        if arguments.iter().any(is_twin) {
            let own = arguments.iter().map(|it| {
                if is_twin(it) {
                    Argument::View(target)
                } else {
                    *it
                }
            });
            return self.apply_to(op, element, &SmallVec::<[_; 3]>::from_iter(own), target);
        }
        let (views, shape) = (
            arguments.iter().filter_map(Argument::view),
            &target.layout.shape[..],
        );
        let is_direct = self.is_direct(target.layout.size(), views.clone(), Some(target));
        let mut clashes = false;
        for view in views.filter(|&view| !std::ptr::eq(view, target)) {
            if !view.layout.has_shape(shape) && view.layout.broadcast(shape).is_none() {
                return Err(mismatch(&[&view.layout.shape, shape]));
            }
            // The planner sees to a recorded statement that overlaps itself.
            clashes |= view.is_alias_of(target)
                || is_direct
                    && view.shares_with(target)
                    && spread(view, shape).clashes_with(&target.layout);
        }
        if clashes {
            let results = self.apply(op, element, arguments)?;
            return self.store(target, Argument::View(&results));
        }
        self.map(op, element, arguments, target, is_direct)
    }

    fn map(
        &mut self,
        op: Op,
        element: ElementType,
        arguments: &[Argument],
        target: &View,
        is_direct: bool,
    ) -> Result {
        assert!(
            arguments.len() == op.arity(),
            "{} takes {}",
            op.name(),
            op.arity()
        );
        let size = target.layout.size();
        if size == 0 {
            return Ok(());
        } else if is_direct {
            self.map_now(op, element, arguments, target, size);
            return Ok(());
        }
        let views = arguments.iter().filter_map(Argument::view).chain([target]);
        let (line, is_exposed) = self.admit(views)?;
        let record = &mut self.record;
        let mut operand = |at: usize| match arguments[at] {
            Argument::View(view) => {
                Operand::Read(record.place(view, spread(view, &target.layout.shape), READ))
            }
            Argument::Number(number) => Operand::Number(number),
        };
        let operands = match arguments.len() {
            2 => SmallVec::from_buf([operand(0), operand(1)]),
            count => (0..count).map(operand).collect(),
        };
        let (action, target) = (
            Action::Map(op, element),
            record.place(target, target.layout.clone(), WRITTEN),
        );
        record.nodes.push(Node {
            action,
            target,
            operands,
            line,
            was_postponed: false,
        });
        self.after_recording(size, MOVE + op.cost(element) as usize, is_exposed)
    }

    /// `target[...] = value`, converted to the target's type.
    #[inline]
    pub fn store(&mut self, target: &View, value: Argument) -> Result {
        match value {
            // This ends every statement like `x[i:j] += y`.
            Argument::View(view)
                if view.shares_with(target) && view.layout.is_same(&target.layout) =>
            {
                Ok(())
            }
            Argument::View(view)
                if view.shares_with(target) && Shift::suits(&view.layout, &target.layout) =>
            {
                self.call(Arc::new(Shift), target, &[view], &[])
            }
            _ => self.apply_to(Op::Copy, target.layout.element, &[value], target),
        }
    }

    /// A copy in another type. `order` has its axes from the slowest to the fastest.
    #[inline]
    pub fn copy(&mut self, view: &View, element: ElementType, order: &[usize]) -> Result<View> {
        let layout = Layout::dense(element, &view.layout.shape, order.iter().copied());
        let target = allocate(layout, self.is_direct(view.layout.size(), [view], None))?;
        self.store(&target, Argument::View(view))?;
        Ok(target)
    }

    /// `view` itself if it has this type and is in row-major order, and otherwise such a copy.
    pub fn row_major(&mut self, view: &View, element: ElementType) -> Result<View> {
        match view.layout.element == element && view.layout.is_row_major() {
            true => Ok(view.clone()),
            false => self.copy(view, element, &in_order(view.layout.shape.len())),
        }
    }

    /// `view` itself if it has this type, and otherwise a copy.
    pub fn converted(&mut self, view: &View, element: ElementType) -> Result<View> {
        match view.layout.element == element {
            true => Ok(view.clone()),
            false => self.apply(Op::Copy, element, &[Argument::View(view)]),
        }
    }

    /// Its elements in row-major order with another shape: a view where that can be, and otherwise a copy.
    pub fn reshape(&mut self, view: &View, shape: &[usize]) -> Result<View> {
        if crate::layout::bytes_of(view.layout.element, shape) != Some(view.layout.bytes()) {
            let own = &view.layout.shape;
            return Err(Error::Invalid(format!(
                "an array of shape {own:?} cannot have the shape {shape:?}"
            )));
        }
        match view.layout.reshaped(shape) {
            Some(layout) => Ok(view.part(layout)),
            None => {
                let copy = self.row_major(view, view.layout.element)?;
                self.reshape(&copy, shape)
            }
        }
    }

    /// The `int64`s from 0 to below `count`.
    pub fn count_up(&mut self, count: usize) -> Result<View> {
        let target = allocate(Layout::row_major(ElementType::I64, &[count]), false)?;
        let mut counted = target.layout.clone();
        counted.strides[0] = 1;
        if count > 0 {
            self.push([], [count, 1], |record, line| Node {
                action: Action::Map(Op::Copy, ElementType::I64),
                operands: [Operand::Count(counted)].into_iter().collect(),
                target: record.place(&target, target.layout.clone(), WRITTEN),
                line,
                was_postponed: false,
            })?;
        }
        Ok(target)
    }

    /// `parts` end to end along `axis`. `order` has the result's axes from the slowest to the fastest.
    pub fn join(
        &mut self,
        parts: &[&View],
        axis: usize,
        element: ElementType,
        order: &[usize],
    ) -> Result<View> {
        let without = |view: &View| {
            let mut shape = view.layout.shape.clone();
            *shape.get_mut(axis)? = 0;
            Some(shape)
        };
        let shape = parts.first().and_then(|first| without(first));
        let Some(mut shape) =
            shape.filter(|it| parts.iter().all(|part| without(part).as_ref() == Some(it)))
        else {
            return Err(Error::Invalid(format!(
                "the arrays must agree but for their axis {axis}"
            )));
        };
        shape[axis] =
            (parts.iter().map(|part| part.layout.shape[axis])).fold(0, usize::saturating_add);
        let parts = Vec::from_iter(parts.iter().copied().filter(|part| part.layout.size() > 0));
        let size = shape.iter().copied().fold(1, usize::saturating_mul);
        let is_direct = self.is_direct(size, parts.iter().copied(), None);
        let target = allocate(
            Layout::dense(element, &shape, order.iter().copied()),
            is_direct,
        )?;
        if is_direct || !(2..=MOST_JOINED).contains(&parts.len()) {
            let mut start = 0;
            for part in parts {
                let range = start..start + part.layout.shape[axis];
                start = range.end;
                self.store(
                    &target.part(target.layout.cut(axis, range)),
                    Argument::View(part),
                )?;
            }
        } else {
            self.push(parts.iter().copied(), [size, MOVE], |record, line| Node {
                action: Action::Join(axis),
                operands: parts
                    .iter()
                    .map(|it| Operand::Read(record.place(it, it.layout.clone(), READ)))
                    .collect(),
                target: record.place(&target, target.layout.clone(), WRITTEN),
                line,
                was_postponed: false,
            })?;
        }
        Ok(target)
    }

    /// Whether it is all of what an element-wise statement has yet to compute, which its readers can take in.
    pub fn is_formula(&self, view: &View) -> bool {
        let writer = view
            .buffer
            .slot()
            .and_then(|slot| self.record.last_writer(slot, self.record.nodes.len()));
        writer.is_some_and(|at| {
            let node = &self.record.nodes[at];
            let bytes = view.buffer.bytes();
            view.layout.bytes() >= bytes && node.defines(bytes) && node.copied().is_none()
        })
    }
}
