//! Assigning to a view from others of the same array, as in `a[1:] = a[:-1]`.
//!
//! NumPy reads all of the right side first. A kernel has no memory for that, so it stores in an
//! order that reads each element before it changes, and stops if it finds none.

#![allow(dead_code, reason = "kernels use the trees of the device functions")]

use anabranch_kernel::rust::{device, max, min};
use anabranch_kernel::syntax::{Expr, Field, Kind, Operator};

use super::types::{Form, Type};
use super::{Result, Scope, Value};

const MOST_AXES: usize = 4;
/// Bits for the orders of addresses in which it is safe to store.
const RISING: i64 = 1;
const FALLING: i64 = 2;
const EITHER: i64 = RISING | FALLING;

impl Scope<'_> {
    /// For each axis, whether to walk it backwards. `source` has the shape of `target`.
    pub(super) fn safe_order(
        &mut self,
        target: &Value,
        source: &Value,
        lengths: &[Value],
        code: &mut Vec<Expr>,
    ) -> Result<Vec<Option<Expr>>> {
        let (mut pending, mut reads) = (vec![source.clone()], Vec::new());
        let own = self.placement(target, lengths.len(), code)?;
        let padded = lengths.iter().map(|n| n.expr.clone());
        let shape = self.padded(padded, 1);
        while let Some(read) = pending.pop() {
            match read.ty {
                _ if read.ty.origins().is_disjoint(&target.ty.origins()) => {}
                Type::Compound(Form::Lazy(..), _) => pending.extend(self.members(read, code)),
                _ => reads.push(self.placement(&read, lengths.len(), code)?),
            }
        }
        let is_alone = self.decided(reads.len() == 1).expr;
        let orders = reads
            .into_iter()
            .fold(self.integer(EITHER.into()).expr, |all, read| {
                let operands = [shape.clone(), own.clone(), read, is_alone.clone()];
                self.infix(Operator::BitAnd, all, self.library::<safe_orders>(operands))
            });
        let orders = self.keep(Value::int(orders, 0), code).expr;
        let exists = self.infix(Operator::NotEqual, orders.clone(), self.integer(0).expr);
        code.push(self.assert(
            exists,
            "the two sides of this assignment overlap: copy the right side to another array first",
        ));
        let falls = |axis| {
            let steps = self.field(own.clone(), Field::Position(3)).boxed();
            let step = self.expr(Kind::Index(steps, self.count(axis).boxed()));
            let falls = self.library::<goes_backwards>([orders.clone(), step]);
            Some(self.keep(Value::int(falls, None), code).expr)
        };
        Ok((0..lengths.len()).map(falls).collect())
    }

    /// Which array a view is of, and in bytes its start, the size of an element and its steps.
    fn placement(&mut self, view: &Value, axes: usize, code: &mut Vec<Expr>) -> Result<Expr> {
        if view.ty.alias().is_some() {
            let whole = self.members(view.clone(), code).remove(0);
            return self.placement(&whole, axes, code);
        }
        let (Type::Array(array), 0..=MOST_AXES) = (&view.ty, axes) else {
            return self.fail(
                "the two sides of this assignment may overlap: write a loop, or copy the right \
                 side to another array first",
            );
        };
        let size = self.integer(array.element.size() as i128).expr;
        let found = Value::int(self.native("placement", [view.expr.clone()]), None);
        let found = self.keep(found, code).expr;
        let part = |position| self.field(found.clone(), Field::Position(position));
        let steps = self.padded((2..axes + 2).map(part), 0);
        let whole = self.expr(Kind::Tuple(vec![part(0), part(1), size, steps]));
        Ok(self.keep(Value::int(whole, None), code).expr)
    }

    fn padded(&self, given: impl Iterator<Item = Expr>, rest: i128) -> Expr {
        let all = given.chain(std::iter::repeat(self.integer(rest).expr));
        self.expr(Kind::Array(all.take(MOST_AXES).collect()))
    }
}

/// With `is_alone` one safe order is enough, since no other view has to agree with it.
#[device(crate = anabranch_kernel)]
fn safe_orders(
    shape: [i64; 4],
    to: (i64, i64, i64, [i64; 4]),
    from: (i64, i64, i64, [i64; 4]),
    is_alone: bool,
) -> i64 {
    let (mut to_low, mut to_high) = (to.1, to.1 + to.2);
    let (mut from_low, mut from_high) = (from.1, from.1 + from.2);
    // A view is sorted if each axis steps over all of the later ones.
    let (mut size, mut is_parallel, mut is_sorted) = (1, to.2 == from.2, to.2 == from.2);
    for axis in (0..4).rev() {
        let (count, step, other) = (shape[axis] - 1, to.3[axis], from.3[axis]);
        size *= shape[axis];
        is_parallel &= (count < 1) | (step == other);
        is_sorted &= (count < 1) | (step.abs() >= to_high - to_low);
        to_low += min(step * count, 0);
        to_high += max(step * count, 0);
        from_low += min(other * count, 0);
        from_high += max(other * count, 0);
    }
    let is_apart = (size == 0) | (to.0 != from.0) | (to_high <= from_low) | (from_high <= to_low);
    if is_apart | (is_parallel & (from.1 == to.1)) {
        return EITHER;
    } else if !is_sorted {
        return 0;
    } else if is_parallel & is_alone {
        return if from.1 > to.1 { RISING } else { FALLING };
    }
    let mut orders = EITHER;
    for position in 0..size {
        let (mut rest, mut stored, mut read) = (position, to.1, from.1);
        for axis in 0..4 {
            stored += rest % shape[axis] * to.3[axis];
            read += rest % shape[axis] * from.3[axis];
            rest /= shape[axis];
        }
        let mut distance = read - to_low;
        for axis in 0..4 {
            let step = to.3[axis].abs();
            distance -= step * min(max(distance, 0) / max(step, 1), shape[axis] - 1);
        }
        // What is read here is stored to elsewhere, so that has to come later.
        if (distance == 0) & (read != stored) {
            orders &= if read > stored { RISING } else { FALLING };
        }
    }
    orders
}

#[device(crate = anabranch_kernel)]
fn goes_backwards(orders: i64, step: i64) -> bool {
    orders == if step < 0 { RISING } else { FALLING }
}
