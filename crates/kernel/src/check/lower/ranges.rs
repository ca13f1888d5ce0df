//! The views that Rust and `ndarray` take by ranges, whose ends are checked and not clamped.

use super::views::{Amount, View};
use super::{Flow, Item, Lowering};
use crate::Type as Scalar;
use crate::ir::{Binary, Comparison, Unary, ValueId};
use crate::syntax::Expr;

impl Lowering {
    /// `array[start..]`, `array[start..end]` or `array[start..=end]`.
    pub fn subslice(&mut self, name: &str, arguments: &[Expr], is_written: bool) -> Flow {
        let view = self.receiver(&arguments[0], is_written)?;
        let ends = self.amounts(&arguments[1..])?;
        let (start, mut end) = (ends[0], view.axes[0].length);
        let outside = format!("a range is out of bounds for `{}`", self.describe(&view));
        match (name, ends.get(1)) {
            ("range_through", Some(&last)) => {
                self.require(last, Comparison::Less, end, &outside);
                end = self.reckon(Binary::Add, last, Amount::ONE);
            }
            (_, Some(&given)) => {
                self.require(given, Comparison::LessOrEqual, end, &outside);
                end = given;
            }
            _ => {}
        }
        let backwards = if ends.len() > 1 {
            "a range starts after its end"
        } else {
            &outside
        };
        if start != Amount::ZERO {
            self.require(start, Comparison::LessOrEqual, end, backwards);
        }
        let length = self.reckon(Binary::Subtract, end, start);
        let view = self.slice(view, 0, [start, length, Amount::ONE]);
        Ok(Item::Reference(Item::View(view).into()))
    }

    /// A position on an axis of this `length`, which counts from the end if it is negative.
    fn either_way(&mut self, position: Amount, length: Amount) -> Amount {
        if let Some(known) = position.constant() {
            return match known.cast_signed() < 0 {
                true => self.reckon(Binary::Add, length, position),
                false => position,
            };
        }
        let [position, length] = [position, length].map(|amount| self.signed(amount));
        let position = self.binary(Binary::FromEnd, position, length);
        self.amount(position)
    }

    pub fn signed(&mut self, amount: Amount) -> ValueId {
        let value = self.computed(amount);
        self.cast(value, Scalar::I64)
    }

    /// The index in `s![index]`.
    pub fn s_index(&mut self, view: View, axis: usize, index: Amount) -> View {
        let index = self.either_way(index, view.axes[axis].length);
        self.bound(&view, axis, index);
        self.select(view, axis, index)
    }

    /// The range in `s![start..end;step]`. A negative step takes the same range from its far end.
    pub fn s_range(&mut self, name: &str, view: View, axis: usize, numbers: &[Amount]) -> View {
        let (length, step) = (view.axes[axis].length, numbers[numbers.len() - 1]);
        let outside = format!("a range is out of bounds for `{}`", self.describe(&view));
        let start = self.either_way(numbers[0], length);
        let end = match name {
            "s_from" => length,
            "s_to" => self.either_way(numbers[1], length),
            // One past the last element is the axis's end for -1, and its start for one before that.
            _ => {
                let (last, zero) = (self.signed(numbers[1]), self.constant(Scalar::I64, 0));
                let is_negative = self.compare(Comparison::Less, last, zero);
                let is_negative = self.amount(is_negative);
                let base = self.reckon(Binary::Multiply, is_negative, length);
                let last = self.reckon(Binary::Add, base, numbers[1]);
                self.reckon(Binary::Add, last, Amount::ONE)
            }
        };
        for position in [start, end] {
            if position != Amount::ZERO && position != length {
                self.require(position, Comparison::LessOrEqual, length, &outside);
            }
        }
        let end = match (start, end) {
            (Amount::ZERO, _) => end,
            _ => self.reckon(Binary::Max, start, end),
        };
        let span = self.reckon(Binary::Subtract, end, start);
        if step == Amount::ONE {
            return self.slice(view, axis, [start, span, step]);
        }
        let (signed, zero) = (self.signed(step), self.constant(Scalar::I64, 0));
        self.require_nonzero(signed, "a range with a step of zero");
        let (distance, is_reversed) = (
            self.unary(Unary::Abs, signed),
            self.compare(Comparison::Less, signed, zero),
        );
        let (distance, is_reversed) = (self.amount(distance), self.amount(is_reversed));
        let [slack, last] = [distance, span].map(|n| self.reckon(Binary::Subtract, n, Amount::ONE));
        let padded = self.reckon(Binary::Add, span, slack);
        let count = self.reckon(Binary::Divide, padded, distance);
        let offset = self.reckon(Binary::Multiply, is_reversed, last);
        let first = self.reckon(Binary::Add, start, offset);
        self.slice(view, axis, [first, count, step])
    }
}
