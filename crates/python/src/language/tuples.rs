//! Tuples, and the values that are kept as tuples.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Field, Kind, LocalId, Operator};

use super::types::{Form, Number, Type};
use super::{MOST_PARTS, Result, Scope, Value};

impl Scope<'_> {
    pub(super) fn tuple(&self, parts: impl IntoIterator<Item = Value>) -> Value {
        self.like(&Type::Tuple(Vec::new()), parts)
    }

    pub(super) fn compound(&self, form: Form, members: impl IntoIterator<Item = Value>) -> Value {
        self.like(&Type::Compound(form, Vec::new()), members)
    }

    /// A value of the same kind as `model`, with other members.
    pub(super) fn like(&self, model: &Type, members: impl IntoIterator<Item = Value>) -> Value {
        let (members, types) = members.into_iter().map(|one| (one.expr, one.ty)).unzip();
        Value {
            expr: self.expr(Kind::Tuple(members)),
            ty: model.with_members(types),
        }
    }

    /// The parts of a tuple, or else the value alone, each computed in `before`.
    pub(super) fn parts(&mut self, whole: Value, before: &mut Vec<Expr>) -> Vec<Value> {
        match whole.ty.parts() {
            Some(_) => self.members(whole, before),
            None => vec![self.reusable(whole, before)],
        }
    }

    /// Computes `value` in `before`. The members of a literal stay apart, so that constants stay
    /// constants.
    pub(super) fn reusable(&mut self, value: Value, before: &mut Vec<Expr>) -> Value {
        match (&value.expr.kind, &value.ty) {
            (Kind::Tuple(_), Type::Tuple(_) | Type::Compound(..)) => {
                let (model, members) = (value.ty.clone(), self.members(value, before));
                self.like(&model, members)
            }
            (Kind::Field(whole, _), _) if matches!(whole.kind, Kind::Local(_)) => value,
            _ => self.keep(value, before),
        }
    }

    /// What is directly inside `whole`, each computed in `before`.
    pub(super) fn members(&mut self, whole: Value, before: &mut Vec<Expr>) -> Vec<Value> {
        let types = whole.ty.members().to_vec();
        if let Kind::Tuple(members) = whole.expr.kind {
            let members = members.into_iter().zip(types);
            let keep = |(expr, ty)| self.reusable(Value { expr, ty }, before);
            return members.map(keep).collect();
        }
        let whole = self.keep(whole, before).expr;
        let member = |(position, ty)| {
            let expr = self.field(whole.clone(), Field::Position(position));
            Value { expr, ty }
        };
        types.into_iter().enumerate().map(member).collect()
    }

    /// The parts of `*whole`. The first of them computes the tuple.
    pub(super) fn spread(&mut self, whole: Value) -> Result<Vec<Value>> {
        let Some(types) = whole.ty.parts() else {
            return self.fail(format!("`*` takes a tuple, not {}", whole.ty));
        };
        let is_plain = matches!(whole.expr.kind, Kind::Local(_));
        if types.is_empty() && !is_plain && !matches!(whole.expr.kind, Kind::Tuple(_)) {
            return self.fail("give this empty tuple a name before `*` takes it");
        }
        let mut before = Vec::new();
        let mut parts = self.members(whole, &mut before);
        if !before.is_empty() {
            // No part may be left out or moved now.
            self.effects += 1;
            let first = &mut parts[0];
            (first.expr, first.ty) = (self.after(before, first.expr.clone()), first.ty.unknown());
        }
        Ok(parts)
    }

    /// `a, b = whole`. An array gives its elements or its rows.
    pub(super) fn unpack(&mut self, whole: Value, count: &Value) -> Result {
        let count = count.known().unwrap_or_default();
        let length = match whole.ty.shape().as_deref() {
            Some([length, ..]) => length.map_or(count, |length| length as i128),
            _ => whole.ty.parts().map_or(-1, |parts| parts.len() as i128),
        };
        if length != count {
            let whole = &whole.ty;
            return self.fail(format!("{whole} cannot be unpacked into {count} names"));
        } else if whole.ty.parts().is_some() {
            return Ok(whole);
        }
        self.block(|this, before| {
            let whole = this.reusable(whole, before);
            let length = this.lengths(&whole, before).swap_remove(0).expr;
            let fits = this.infix(Operator::Equal, length, this.integer(count).expr);
            before.push(this.assert(fits, format!("the array's length is not {count}")));
            let row = |position| this.subscript(whole.clone(), &[this.integer(position)]);
            let rows = (0..count).map(row).collect::<Result<Vec<_>>>()?;
            Ok(this.tuple(rows))
        })
    }

    /// `a + b` or `a * count`.
    pub(super) fn of_tuples(&mut self, name: &str, left: Value, right: Value) -> Result {
        self.block(|this, before| {
            let are_tuples = [&left, &right].map(|one| one.ty.parts().is_some());
            let count = left
                .known()
                .or(right.known())
                .map(|n| n.clamp(0, MOST_PARTS as i128 + 1));
            let (a, b) = (left.ty.clone(), right.ty.clone());
            let (left, right) = (this.parts(left, before), this.parts(right, before));
            let parts = match (name, are_tuples, count) {
                ("+", [true, true], _) => [left, right].concat(),
                ("*", [is_left, _], Some(count)) => {
                    let parts = if is_left { left } else { right };
                    this.spend(parts.len() * count as usize)?;
                    vec![parts; count as usize].concat()
                }
                _ => return this.fail(format!("`{name}` does not take {a} and {b}")),
            };
            Ok(this.tuple(parts))
        })
    }

    /// `whole[index]`, for an integer or for a slice of constants.
    pub(super) fn part(&mut self, whole: Value, index: Value, before: &mut Vec<Expr>) -> Result {
        let parts = self.members(whole, before);
        let Type::Compound(Form::Slice, bounds) = &index.ty else {
            let index = self.index(index, before)?;
            return self.one_of(parts, &index, before);
        };
        let Some((start, count, step)) = super::views::known_slice(bounds, parts.len()) else {
            return self.fail("a slice of a tuple has constant bounds, and a step other than 0");
        };
        let part = |position| parts[(start + position * step) as usize].clone();
        Ok(self.tuple((0..count).map(part)))
    }

    /// For an index that is not a constant, numbers become an array.
    fn one_of(&mut self, mut parts: Vec<Value>, index: &Value, before: &mut Vec<Expr>) -> Result {
        let count = parts.len() as i128;
        if let Some(known) = index.known() {
            return match (-count..count).contains(&known) {
                true => Ok(parts.swap_remove(known.rem_euclid(count) as usize)),
                false => self.fail(format!("a tuple of {count} has no index {known}")),
            };
        }
        match Type::common(parts.iter().map(|part| &part.ty), self.rules) {
            Some(ty @ Type::Widening(_)) => {
                let word = Value::number(self.integer(0).expr, Number::INT).ty;
                let pair = |part| {
                    let expr = self.coerce(part, &ty)?.expr;
                    let ty = Type::Tuple(vec![word.clone(); 2]);
                    Ok(Value { expr, ty })
                };
                let pairs = parts.into_iter().map(pair).collect::<Result<_>>()?;
                let expr = self.one_of(pairs, index, before)?.expr;
                Ok(Value { expr, ty })
            }
            Some(ty @ Type::Number(..)) => {
                let elements = parts.into_iter().map(|p| Ok(self.coerce(p, &ty)?.expr));
                let elements = Kind::Array(elements.collect::<Result<_>>()?);
                let index = self.wrapped(index, self.integer(count)).expr;
                let expr = self.expr(Kind::Index(self.expr(elements).boxed(), index.boxed()));
                Ok(Value { expr, ty })
            }
            Some(Type::Tuple(types)) => {
                let rows: Vec<_> = parts.into_iter().map(|p| self.members(p, before)).collect();
                let column = |at: usize| {
                    let column = rows.iter().map(|row| row[at].clone()).collect();
                    self.one_of(column, index, before)
                };
                let chosen = (0..types.len()).map(column).collect::<Result<Vec<_>>>()?;
                Ok(self.tuple(chosen))
            }
            Some(ty) => self.chosen(parts, index, ty, before),
            None => self.fail(
                "a tuple takes an index that is not a constant only if its parts have one type: \
                 loop over the tuple itself",
            ),
        }
    }

    /// One of `parts` that no array can hold, such as arrays themselves.
    fn chosen(
        &mut self,
        parts: Vec<Value>,
        index: &Value,
        ty: Type,
        before: &mut Vec<Expr>,
    ) -> Result {
        let count = self.integer(parts.len() as i128);
        let index = self.keep(self.wrapped(index, count.clone()), before);
        let [low, high] = [&index, &count].map(|one| self.cast(one.expr.clone(), Scalar::U64));
        let fits = self.infix(Operator::Less, low, high);
        before.push(self.assert(fits, "an index is out of bounds for a tuple"));
        let local = LocalId::new(&mut self.locals, "chosen", true);
        for (position, part) in (0..).zip(parts) {
            let part = self.coerce(part, &ty)?.expr;
            before.push(if position == 0 {
                self.declare(local, part)
            } else {
                let is_it = self.infix(
                    Operator::Equal,
                    index.expr.clone(),
                    self.integer(position).expr,
                );
                let set = self.assign_to(self.expr(Kind::Local(local)), part);
                self.expr(Kind::If(is_it.boxed(), set.boxed(), None))
            });
        }
        let expr = self.expr(Kind::Local(local));
        Ok(Value { expr, ty })
    }
}
