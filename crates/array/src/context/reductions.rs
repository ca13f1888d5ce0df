//! Reductions, scans and counts.
//!
//! A reduction is recorded as stages. Each folds the blocks of the last axis that is left, together with as
//! many of the axes before it as make a fair length. So the tree of a sum depends on the shape alone.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_base::{Class, ElementType};
use num_complex::{Complex32, Complex64};

use super::{Argument, Context, MOVE, allocate};
use crate::buffer::{READ, View, WRITTEN};
use crate::layout::{Layout, Shape, collapse, result_order};
use crate::number::Number;
use crate::op::Fold;
use crate::record::{Action, Node, Operand};
use crate::routines::Raw;
use crate::routines::counts::Count;
use crate::routines::dot::{self, dot};
use crate::routines::masks::FoldMasked;
use crate::routines::scan::Scan;
use crate::run::folds::{folder, working_type};
use crate::run::launch::{Access, Bindings};
use crate::run::reduce::{BLOCK, Reduction, Source};
use crate::{Error, Result};

/// A stage takes in more axes until it has this many numbers for each result.
const FAIR_LENGTH: usize = 64;
/// Reading alone is quick, so a reduction runs at once on this many times the elements of a small array.
const LARGER: usize = 8;

impl Context {
    /// Folds `view`, converted to `element`, along `axes`, which stay with a length of 1.
    pub fn reduce(
        &mut self,
        fold: Fold,
        view: &View,
        axes: &[usize],
        element: ElementType,
    ) -> Result<View> {
        let shape = &view.layout.shape;
        if let Some(axis) = axes.iter().find(|&&axis| axis >= shape.len()) {
            return Err(Error::Invalid(format!(
                "an array of shape {shape:?} has no axis {axis}"
            )));
        } else if (shape.contains(&0) || element.is_complex())
            && matches!(fold, Fold::Min | Fold::Max)
        {
            return Err(Error::Invalid(format!(
                "this array of {element} of shape {shape:?} has no {}",
                fold.name()
            )));
        }
        if shape.contains(&0) {
            let left = Shape::from_iter(
                (0..shape.len()).map(|at| if axes.contains(&at) { 1 } else { shape[at] }),
            );
            let target = self.empty(element, &left, &Shape::from_iter(0..left.len()))?;
            let identity =
                Number::whole(element, (fold == Fold::Product).into()).expect("any type has it");
            return self
                .store(&target, Argument::Number(identity))
                .map(|()| target);
        }
        let own = self.converted(view, element)?;
        let mut current = self.converted(&own, working_type(fold, element))?;
        drop(own);
        let is_exact = element.class() <= Class::Integer;
        loop {
            let layout = &current.layout;
            let mut left = Shape::from_iter(
                (0..shape.len()).filter(|axis| axes.contains(axis) && layout.shape[*axis] > 1),
            );
            if is_exact {
                left.sort_by_key(|&axis| std::cmp::Reverse(layout.strides[axis].unsigned_abs()));
            }
            let lengths = left.iter().rev().scan(1, |length, &axis| {
                Some(std::mem::replace(length, *length * layout.shape[axis]))
            });
            let first = left.len() - lengths.take_while(|&length| length < FAIR_LENGTH).count();
            current = self.stage(fold, &current, &left[first..])?;
            if axes.iter().all(|&axis| current.layout.shape[axis] == 1) {
                return self.converted(&current, element);
            }
        }
    }

    /// What [`Self::reduce`] gives along all axes in the view's own type, if that is one block which is ready.
    #[inline]
    pub fn small_reduction(fold: Fold, view: &View) -> Option<Number> {
        let (layout, element, mut result) = (&view.layout, view.layout.element, [0_u64; 2]);
        let is_one_stage = layout.shape.iter().skip(1).product::<usize>() < FAIR_LENGTH
            && (1..=BLOCK).contains(&layout.size());
        let is_built = working_type(fold, element) == element && !element.is_complex();
        // SAFETY: the numbers are ready and lie together, and any result fits.
        (is_one_stage && is_built && layout.is_row_major() && view.is_readable()).then(|| unsafe {
            folder(fold, element).rows(
                view.address(),
                1,
                layout.size(),
                result.as_mut_ptr().cast(),
            );
            Number::read(element, result.as_ptr().cast())
        })
    }

    /// Folds each block of the `group` of axes. The last of those then counts the blocks.
    fn stage(&mut self, fold: Fold, view: &View, group: &[usize]) -> Result<View> {
        let (layout, element) = (&view.layout, view.layout.element);
        let step = |axis: usize| layout.strides[axis].unsigned_abs();
        let mut order = layout.order();
        order.retain(|axis| !group.contains(axis));
        // A broadcast axis has no place in memory, so it keeps the one that it has among the axes.
        if layout.is_broadcast() {
            order.sort_unstable();
        }
        let is_inner = |axis: usize| {
            group
                .last()
                .is_some_and(|&last| match (step(axis), step(last)) {
                    (0, _) | (_, 0) => axis > last,
                    (own, its) => own < its,
                })
        };
        let first = order.len()
            - order
                .iter()
                .rev()
                .take_while(|&&axis| is_inner(axis) || layout.shape[axis] == 1)
                .count();
        order.insert_from_slice(first, group);
        let (source, axes) = (layout.permuted(&order), first..first + group.len());

        let is_direct = self.is_direct(layout.size().div_ceil(LARGER), [view], None);
        let target = allocate(
            Reduction::result(element, &source.shape, axes.clone()),
            is_direct,
        )?;
        if is_direct {
            let (mut shape, domain) = (
                Shape::from_slice(&source.shape),
                Shape::from_slice(&source.shape),
            );
            let mut access = [Access::of(0, source)];
            collapse(&mut shape, &mut access, |access| &mut access.strides);
            let [access] = access;
            let reduction = Reduction::new(
                fold,
                element,
                &domain,
                axes,
                Source::Stored(shape, access),
                1,
            );
            let homes = &[view, &target].map(|it| it.buffer.start().expose_provenance());
            // SAFETY: the source is ready, and nothing else has the target.
            unsafe { reduction.run(Bindings { homes, nodes: &[] }, 0..reduction.rows()) };
        } else if let Some((counts, [array, mask])) = self
            .compressed(view, self.record.nodes.len())
            .filter(|_| !group.is_empty())
        {
            self.call(
                Arc::new(FoldMasked(counts, fold)),
                &target,
                &[&array, &mask],
                &[],
            )?;
        } else {
            self.push([view], [layout.size(), MOVE], |record, line| Node {
                action: Action::Reduce(fold, axes),
                operands: [Operand::Read(record.place(view, source, READ))]
                    .into_iter()
                    .collect(),
                target: record.place(&target, target.layout.clone(), WRITTEN),
                line,
                was_postponed: false,
            })?;
        }
        let mut shape = Shape::from_slice(&layout.shape);
        group.iter().for_each(|&axis| shape[axis] = 1);
        group
            .last()
            .inspect(|&&last| shape[last] = target.layout.shape[1]);
        let layout = Layout::dense(element, &shape, order.into_iter());
        Ok(View { layout, ..target })
    }

    /// The product of two vectors of floats, if they are short enough to take it at once.
    #[inline]
    pub fn small_dot(a: &View, b: &View) -> Option<Number> {
        let (element, &[length]) = (a.layout.element, &a.layout.shape[..]) else {
            return None;
        };
        if !(b.layout.element == element
            && b.layout.shape[..] == [length]
            && length <= dot::LONGEST
            && a.is_readable()
            && b.is_readable())
        {
            return None;
        }
        let [a, b] = [a, b].map(|it| Raw::new(it.buffer.start().expose_provenance(), &it.layout));
        // SAFETY: both are ready, and have this type and one length.
        let product = unsafe {
            match element {
                ElementType::F64 => dot::<f64>(a, b),
                ElementType::F32 => dot::<f32>(a, b).into(),
                _ => return None,
            }
        };
        Some(Number::inexact(element, product, 0.0))
    }

    /// The product of two matrices, or of a matrix and a vector, if it has so few terms that calling a library
    /// would take longer.
    pub fn tiny_product(&mut self, a: &View, b: &View) -> Result<Option<View>> {
        const MOST_TERMS: usize = 256;
        let (element, left, right) = (a.layout.element, &a.layout.shape[..], &b.layout.shape[..]);
        let (rows, depth, columns) = match (left, right) {
            ([_] | [_, _], [depth, columns @ ..])
                if columns.len() < 2 && left.last() == Some(depth) =>
            {
                (&left[..left.len() - 1], *depth, columns)
            }
            _ => return Ok(None),
        };
        let multiply = match element {
            _ if b.layout.element != element
                || a.layout.size().saturating_mul(b.layout.size()) > MOST_TERMS * depth
                || depth == 0 =>
            {
                return Ok(None);
            }
            ElementType::F32 => dot::product::<f32>,
            ElementType::F64 => dot::product::<f64>,
            ElementType::Complex32 => dot::product::<Complex32>,
            ElementType::Complex64 => dot::product::<Complex64>,
            _ => return Ok(None),
        };
        [a, b]
            .into_iter()
            .try_for_each(|view| self.wait_to_read(view, "linear algebra"))?;
        let shape = Shape::from_iter(rows.iter().chain(columns).copied());
        let target = allocate(Layout::row_major(element, &shape), true)?;
        // SAFETY: all three are ready, and have this type and shapes that suit each other.
        unsafe {
            multiply(
                [&target, a, b]
                    .map(|it| Raw::new(it.buffer.start().expose_provenance(), &it.layout)),
            )
        };
        Ok(Some(target))
    }

    /// The running sums or products along `axis`, in `element`, which is neither a truth nor a `float16`.
    pub fn scan(
        &mut self,
        fold: Fold,
        view: &View,
        axis: usize,
        element: ElementType,
    ) -> Result<View> {
        let shape = &view.layout.shape;
        let spread = view.layout.broadcast(shape).expect("it has that shape");
        let order = result_order(shape.len(), [&spread].into_iter());
        let first = order.iter().position(|&it| it == axis);
        let Some(first) = first.filter(|_| {
            !shape.contains(&0) && ![ElementType::Bool, ElementType::F16].contains(&element)
        }) else {
            return Err(Error::Invalid(format!(
                "an array of {element} of shape {shape:?} has no scan along axis {axis}"
            )));
        };
        let own = self.converted(&view.part(view.layout.permuted(&order)), element)?;
        let source = self.row_major(&own, working_type(fold, element))?;
        let (lengths, working) = (&source.layout.shape, source.layout.element);
        let extents = [
            &lengths[..first],
            &lengths[first..=first],
            &lengths[first + 1..],
        ]
        .map(|it| it.iter().product());
        let target = allocate(Layout::row_major(working, &extents), false)?;
        self.call(Arc::new(Scan(fold)), &target, &[&source], &[])?;
        let layout = Layout::dense(working, shape, order.into_iter());
        self.converted(&View { layout, ..target }, element)
    }

    /// Counts the numbers of a vector, or adds their `weights`, into `bins`. Without `edges`, of which there
    /// is one more, each integer is its own bin. Numbers that have none are left out.
    pub fn count(
        &mut self,
        numbers: &View,
        edges: Option<&View>,
        weights: Option<&View>,
        bins: usize,
    ) -> Result<View> {
        let (total, has_size) = (numbers.layout.size(), |view: Option<&View>, size| {
            view.is_none_or(|it| it.layout.size() == size)
        });
        if !(bins > 0 && has_size(edges, bins + 1) && has_size(weights, total)) {
            return Err(Error::Invalid(
                "the edges or the weights have the wrong length".into(),
            ));
        }
        let routine = edges.map_or(Count::Integers, |_| Count::BetweenEdges);
        let mut operands = vec![self.row_major(numbers, numbers.layout.element)?];
        for view in edges.into_iter().chain(weights) {
            operands.push(self.row_major(view, ElementType::F64)?);
        }
        let element = weights.map_or(ElementType::I64, |_| ElementType::F64);
        let rows = allocate(
            Layout::row_major(element, &[Count::rows(total, bins), bins]),
            false,
        )?;
        self.call(Arc::new(routine), &rows, &Vec::from_iter(&operands), &[])?;
        let counts = self.reduce(Fold::Sum, &rows, &[0], element)?;
        self.reshape(&counts, &[bins])
    }
}
