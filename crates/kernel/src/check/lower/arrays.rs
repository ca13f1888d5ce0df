//! The built-in methods that ask about an array, or give a view of it.

use std::iter::once;

use super::slots::Placeholder;
use super::views::{Amount, Axis, Base, View};
use super::{Flow, Item, Lowering};
use crate::Type as Scalar;
use crate::check::infer::gives_view;
use crate::ir::{Binary, Comparison, ValueId};
use crate::syntax::{Expr, Type};

impl Lowering {
    /// A method of an array of type `ty`, which is the first of the `arguments`.
    pub fn array_method(
        &mut self,
        name: &str,
        ty: &Type,
        arguments: &[Expr],
        result: &Type,
    ) -> Flow {
        match name {
            "range" | "range_through" => self.subslice(name, arguments, false),
            "sum" | "dot" | "fill" | "assign" | "copy_from_slice" => {
                self.whole_method(name, arguments, result)
            }
            "placement" => {
                let view = self.receiver(&arguments[0], false)?;
                Ok(Item::Parts(
                    self.placement(view)?.into_iter().map(Item::Value).collect(),
                ))
            }
            _ if gives_view(name) => {
                let (view, amounts) = (
                    self.receiver(&arguments[0], false)?,
                    self.amounts(&arguments[1..])?,
                );
                let view = self.transform(name, view, &amounts)?;
                Ok(Item::Reference(Item::View(view).into()))
            }
            _ => {
                let array = self.target(&arguments[0])?;
                self.measure(name, ty, array)
            }
        }
    }

    /// The view of an array, or of what a reference refers to.
    pub fn receiver(&mut self, array: &Expr, is_written: bool) -> Flow<View> {
        let item = match is_written {
            true => self.writable(array)?,
            false => self.place(array)?,
        };
        let item = self.referent(item)?;
        self.view(item, array.ty.target())
    }

    pub fn amounts(&mut self, integers: &[Expr]) -> Flow<Vec<Amount>> {
        let amount = |integer| self.scalar(integer).map(|value| self.amount(value));
        integers.iter().map(amount).collect()
    }

    fn transform(&mut self, name: &str, mut view: View, amounts: &[Amount]) -> Flow<View> {
        let axes = view.axes.len();
        Ok(match (name, amounts) {
            ("index_axis", &[axis, index]) => {
                let axis = self.axis(axis, axes)?;
                self.bound(&view, axis, index);
                self.select(view, axis, index)
            }
            ("slice_axis", &[axis, start, length, step]) => {
                let axis = self.axis(axis, axes)?;
                self.slice(view, axis, [start, length, step])
            }
            ("s_index", &[axis, index]) => self.s_index(view, self.axis(axis, axes)?, index),
            ("s_from" | "s_to" | "s_through", &[axis, ref numbers @ ..]) => {
                self.s_range(name, view, self.axis(axis, axes)?, numbers)
            }
            ("t", _) => {
                view.axes.reverse();
                view
            }
            ("insert_axis", &[axis, length]) => {
                let steps = vec![Amount::ZERO; view.origin.len()];
                (view.axes).insert(self.axis(axis, axes + 1)?, Axis::new(length, steps));
                view
            }
            ("permuted_axes", order) => {
                let mut old = Vec::from_iter(view.axes.drain(..).map(Some));
                for &axis in order {
                    match old[self.axis(axis, axes)?].take() {
                        Some(axis) => view.axes.push(axis),
                        None => return self.error("an axis is named twice: name each one once"),
                    }
                }
                view
            }
            ("reshaped", lengths) => self.reshaped(view, lengths),
            _ => view,
        })
    }

    /// One of `count` axes.
    pub fn axis(&self, axis: Amount, count: usize) -> Flow<usize> {
        match axis {
            Amount::Constant(axis) if axis < count as u64 => Ok(axis as usize),
            _ => self.error(format!("an axis here is a constant below {count}")),
        }
    }

    /// Faults with `failure` unless `comparison` holds.
    pub fn require(&mut self, a: Amount, comparison: Comparison, b: Amount, failure: &str) {
        let (a, b) = (self.computed(a), self.computed(b));
        let holds = self.compare(comparison, a, b);
        self.builder.check(holds, failure);
    }

    fn reshaped(&mut self, view: View, lengths: &[Amount]) -> View {
        let failure = format!(
            "`{}` is given a shape of another size",
            self.describe(&view)
        );
        let mut view = self.flattened(view);
        let (all, mut stride) = (view.axes.remove(0), Amount::ONE);
        for &length in lengths.iter().rev() {
            let mut steps = vec![Amount::ZERO; view.origin.len()];
            self.advance(&mut steps, stride, &all.steps);
            view.axes.insert(0, Axis::new(length, steps));
            // Two negative lengths could have the right product.
            self.require(
                length,
                Comparison::Less,
                Amount::Constant(1 << 63),
                &failure,
            );
            stride = self.reckon(Binary::Multiply, stride, length);
        }
        self.require(stride, Comparison::Equal, all.length, &failure);
        view
    }

    /// Where `view` lies, as `I64`s: a number for its memory, its start, and a step for each axis.
    /// They count bytes, as if its array were contiguous. With these a copy can allow for overlap.
    pub fn placement(&mut self, view: View) -> Flow<Vec<ValueId>> {
        let (array, lengths) = match &view.base {
            Base::Array(array) => (*array, self.whole(*array).axes),
            Base::Flat(inner) => match inner.base {
                Base::Array(array) if inner.is_whole() => {
                    (array, vec![Axis::new(Amount::ONE, Vec::new())])
                }
                _ => {
                    return self
                        .error("a reshaped part of an array cannot be copied whole: loop over it");
                }
            },
            Base::Held(_) => {
                let zero = self.constant(Scalar::I64, 0);
                let found =
                    Vec::from_iter((0..view.axes.len() + 2).map(|_| self.builder.declare(zero)));
                self.defer(Placeholder::Placement(view, found.clone()));
                return Ok(found
                    .into_iter()
                    .map(|variable| self.builder.get(variable))
                    .collect());
            }
        };
        let dynamic = self
            .dynamic
            .as_ref()
            .filter(|(_, arrays)| arrays.contains(&array));
        let memory = dynamic.map_or(array, |(_, arrays)| arrays[0]);
        let mut numbers = vec![Amount::Constant(memory.0.into())];
        for indices in once(&view.origin).chain(view.axes.iter().map(|axis| &axis.steps)) {
            let mut offset = Amount::ZERO;
            for (&index, axis) in indices.iter().zip(&lengths) {
                offset = self.reckon(Binary::Multiply, offset, axis.length);
                offset = self.reckon(Binary::Add, offset, index);
            }
            let size = Amount::Constant(view.element.size() as u64);
            numbers.push(self.reckon(Binary::Multiply, offset, size));
        }
        Ok(numbers
            .into_iter()
            .map(|number| self.signed(number))
            .collect())
    }

    fn measure(&mut self, name: &str, ty: &Type, array: Item) -> Flow {
        let axes = match ty {
            Type::Array(_, axes) => *axes,
            _ => 1,
        };
        let shape = match array {
            Item::View(view) => view.axes[..axes].iter().map(|axis| axis.length).collect(),
            Item::Repeat(_, length) => vec![Amount::Constant(length as u64)],
            other => vec![Amount::Constant(self.parts(other)?.len() as u64)],
        };
        let lengths = Vec::from_iter(shape.iter().map(|&length| self.computed(length)));
        let length = self.product(shape);
        let length = self.computed(length);
        let all = Item::Parts(lengths.iter().map(|&length| length.into()).collect());
        Ok(match (name, &lengths[..]) {
            ("len", _) | ("dim", [_]) => length.into(),
            ("is_empty", _) => {
                let zero = self.constant(Scalar::U64, 0);
                self.compare(Comparison::Equal, length, zero).into()
            }
            ("ndim", _) => self.constant(Scalar::U64, axes as u64).into(),
            ("nrows", &[length, _]) | ("ncols", &[_, length]) => length.into(),
            ("dim", _) => all,
            ("shape", _) => Item::Reference(all.into()),
            _ => return self.error(format!("`{ty}` has no `{name}` in kernels: index it")),
        })
    }
}
