//! Operators and casts.
//!
//! A product of floats that is written directly as an operand of `+` or `-` is fused with it. The
//! rule is one of syntax, so a user can tell from the source how a kernel rounds, and stop the
//! fusion with a `let`.

use super::formulas::axes_of;
use super::{Flow, Item, Lowering};
use crate::check::library::{divide, multiply};
use crate::ir::{Binary, Comparison, Maths, Operation, Unary, ValueId};
use crate::rust::__private::Device;
use crate::syntax::{Expr, Kind, Operator, Type};
use crate::{PartType, Type as Scalar};

/// An operand of `+` or `-`.
enum Term {
    Product(ValueId, ValueId),
    Other(Item),
}

impl Lowering {
    pub fn infix(&mut self, operator: Operator, left: &Expr, right: &Expr) -> Flow {
        if axes_of(&left.ty).or(axes_of(&right.ty)).is_some() && is_arithmetic(operator) {
            return self.refuse_array_value();
        }
        if let Operator::And | Operator::Or = operator {
            let (left, ty) = (self.scalar(left)?, Type::Scalar(Scalar::Bool));
            let goes_on = operator == Operator::And;
            let arm = |taken: bool| {
                move |this: &mut Self| match taken == goes_on {
                    true => this.operand(right),
                    false => Ok(this.constant(Scalar::Bool, taken.into()).into()),
                }
            };
            return self.choose(left, &ty, arm(true), arm(false));
        }
        let fuses = self.fuses(operator, left, right)?;
        let (a, b) = (self.term(left, fuses)?, self.term(right, fuses)?);
        self.combine(operator, a, b)
    }

    /// `target += value` and the like.
    pub fn update(&mut self, operator: Operator, target: &Expr, value: &Expr) -> Flow<()> {
        if axes_of(&target.ty).is_some() && is_arithmetic(operator) {
            return self.store_all("assign", Some(operator), target, value);
        }
        let fuses = self.fuses(operator, target, value)?;
        let (value, target) = (self.term(value, fuses)?, self.assignee(target)?);
        let target = self.referent(target)?;
        let old = Term::Other(self.read(target.clone())?);
        let new = self.combine(operator, old, value)?;
        self.write(target, new)
    }

    /// Refuses operands that `operator` does not take, and says whether it fuses with a product.
    fn fuses(&self, operator: Operator, left: &Expr, right: &Expr) -> Flow<bool> {
        let types = [&left.ty, &right.ty].map(|ty| match ty {
            Type::Reference(target) => &**target,
            other => other,
        });
        if let Some(ty) = types.iter().find(|ty| !takes(operator, ty)) {
            return self.error(format!("`{operator}` does not take `{ty}` in kernels"));
        }
        let is_real = |ty: &&Type| matches!(ty, Type::Scalar(ty) if ty.is_float());
        let is_sum = matches!(operator, Operator::Add | Operator::Subtract);
        Ok(is_sum && types.iter().all(is_real) && !self.in_library)
    }

    fn term(&mut self, expr: &Expr, fuses: bool) -> Flow<Term> {
        Ok(match &expr.kind {
            Kind::Binary(Operator::Multiply, a, b) if fuses => {
                Term::Product(self.scalar(a)?, self.scalar(b)?)
            }
            _ => Term::Other(self.operand(expr)?),
        })
    }

    /// Of two products, the first is fused and the second rounded.
    fn combine(&mut self, operator: Operator, left: Term, right: Term) -> Flow {
        let signed = |this: &mut Self, value| match operator {
            Operator::Subtract => this.unary(Unary::Negate, value),
            _ => value,
        };
        let (a, b, c) = match (left, right) {
            (Term::Other(left), Term::Other(right)) => return self.apply(operator, left, right),
            (Term::Other(c), Term::Product(a, b)) => (signed(self, a), b, c.flatten()[0]),
            (Term::Product(a, b), Term::Other(c)) => (a, b, signed(self, c.flatten()[0])),
            (Term::Product(a, b), Term::Product(c, d)) => {
                let product = self.binary(Binary::Multiply, c, d);
                (a, b, signed(self, product))
            }
        };
        Ok(self
            .define(self.type_of(a), Operation::MulAdd(a, b, c))
            .into())
    }

    /// An operator on two values that it takes.
    pub fn apply(&mut self, operator: Operator, left: Item, right: Item) -> Flow {
        let (a, b) = (left.flatten(), right.flatten());
        if let Operator::Equal | Operator::NotEqual = operator {
            return Ok(self.equality(operator == Operator::Equal, &a, &b).into());
        }
        let pairs = match (operator, &a[..], &b[..]) {
            (_, &[a], &[b]) => return self.real(operator, a, b),
            (Operator::Multiply | Operator::Divide, &[re, im], &[b]) => [(re, b), (im, b)],
            (Operator::Multiply, &[a], &[re, im]) => [(a, re), (a, im)],
            (_, &[re, im], &[b]) => {
                return Ok(Item::Parts(vec![self.real(operator, re, b)?, im.into()]));
            }
            // Adding a zero to the imaginary part would lose the sign of `-0.0`.
            (Operator::Add, &[a], &[re, im]) => {
                return Ok(Item::Parts(vec![self.real(operator, a, re)?, im.into()]));
            }
            (_, &[a], _) => {
                let zero = self.constant(self.type_of(a), 0);
                return self.apply(operator, Item::number([a, zero]), right);
            }
            (Operator::Multiply, ..) => return self.library(multiply::tree(), vec![left, right]),
            (Operator::Divide, ..) => return self.library(divide::tree(), vec![left, right]),
            _ => [(a[0], b[0]), (a[1], b[1])],
        };
        let parts = pairs.into_iter().map(|(a, b)| self.real(operator, a, b));
        Ok(Item::Parts(parts.collect::<Flow<_>>()?))
    }

    fn equality(&mut self, equal: bool, left: &[ValueId], right: &[ValueId]) -> ValueId {
        let (comparison, join) = match equal {
            true => (Comparison::Equal, Binary::And),
            false => (Comparison::NotEqual, Binary::Or),
        };
        let mut result = self.constant(Scalar::Bool, equal.into());
        for (&a, &b) in left.iter().zip(right) {
            let part = self.compare(comparison, a, b);
            result = self.binary(join, result, part);
        }
        result
    }

    fn real(&mut self, operator: Operator, a: ValueId, b: ValueId) -> Flow {
        let ty = self.type_of(a);
        // The IR orders only numbers.
        let ordered = if ty == Scalar::Bool { Scalar::U8 } else { ty };
        let mut order = |comparison, a, b| {
            let (a, b) = (self.cast(a, ordered), self.cast(b, ordered));
            Ok(self.compare(comparison, a, b).into())
        };
        let operation = match operator {
            Operator::Less => return order(Comparison::Less, a, b),
            Operator::LessOrEqual => return order(Comparison::LessOrEqual, a, b),
            Operator::Greater => return order(Comparison::Less, b, a),
            Operator::GreaterOrEqual => return order(Comparison::LessOrEqual, b, a),
            Operator::Equal => return order(Comparison::Equal, a, b),
            Operator::NotEqual => return order(Comparison::NotEqual, a, b),
            Operator::Remainder if ty.is_float() => {
                return self.maths(Maths::named("fmod").expect("it is listed"), a, b);
            }
            Operator::Add => Binary::Add,
            Operator::Subtract => Binary::Subtract,
            Operator::Multiply => Binary::Multiply,
            Operator::Divide => Binary::Divide,
            Operator::Remainder => Binary::Remainder,
            Operator::BitAnd | Operator::And => Binary::And,
            Operator::BitOr | Operator::Or => Binary::Or,
            Operator::BitXor => Binary::Xor,
            Operator::ShiftLeft => Binary::ShiftLeft,
            Operator::ShiftRight => Binary::ShiftRight,
        };
        if matches!(operation, Binary::Divide | Binary::Remainder) && ty.is_integer() {
            self.require_nonzero(b, "integer division by zero");
        }
        // The count of a shift may have any integer type.
        let b = self.cast(b, ty);
        Ok(self.binary(operation, a, b).into())
    }

    pub fn negation(&mut self, operand: &Expr) -> Flow {
        if axes_of(&operand.ty).is_some() {
            return self.refuse_array_value();
        }
        // The lowest integer has no positive counterpart.
        if let (Kind::Integer(magnitude), Type::Scalar(ty)) = (&operand.kind, &operand.ty)
            && ty.is_integer()
        {
            return Ok(self.integer(-i128::from(*magnitude), &operand.ty)?.into());
        }
        self.fuses(Operator::Subtract, operand, operand)?;
        let parts = self.operand(operand)?.flatten().into_iter();
        Ok(Item::number(parts.map(|p| self.unary(Unary::Negate, p))))
    }

    pub fn complement(&mut self, operand: &Expr) -> Flow<ValueId> {
        let value = self.scalar(operand)?;
        if self.type_of(value).is_float() {
            return self.error("`!` does not take a float: compare it with zero");
        }
        Ok(self.unary(Unary::Not, value))
    }

    /// `value as ty`. A real number can also become a complex one.
    pub fn convert(&mut self, value: Item, ty: &Type) -> Flow {
        let Item::Value(value) = value else {
            return self.error("only a real number can be cast: convert each part");
        };
        match ty.element() {
            Some(to) if to.part() != Scalar::Bool || self.type_of(value) == Scalar::Bool => {
                let mut parts = vec![self.cast(value, to.part())];
                parts.resize_with(to.parts(), || self.constant(to.part(), 0));
                Ok(Item::number(parts))
            }
            Some(_) => self.error("a number cannot be cast to `bool`: compare it with zero"),
            None => self.error(format!("nothing can be cast to `{ty}`: cast to a number")),
        }
    }
}

fn is_arithmetic(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Add | Subtract | Multiply | Divide)
}

fn takes(operator: Operator, ty: &Type) -> bool {
    use Operator::*;
    match (operator, ty) {
        (Equal | NotEqual, Type::Tuple(_) | Type::Fixed(..)) => {
            ty.inner().iter().all(|part| takes(operator, part))
        }
        (Add | Subtract | Multiply | Divide | Equal | NotEqual, Type::Complex(_)) => {
            ty.element().is_some()
        }
        (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, Type::Scalar(_)) => true,
        (BitAnd | BitOr | BitXor, Type::Scalar(ty)) => !ty.is_float(),
        (ShiftLeft | ShiftRight, Type::Scalar(ty)) => ty.is_integer(),
        (_, Type::Scalar(ty)) => *ty != Scalar::Bool,
        _ => false,
    }
}
