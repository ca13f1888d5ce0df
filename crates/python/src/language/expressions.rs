//! Constants, tuples and the expressions that choose what to compute.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Field, Kind, Operator};

use super::tree::{Node, Term};
use super::types::{Number, Type};
use super::{MOST_PARTS, Result, Scope, Value};
use crate::values;

impl Scope<'_> {
    pub(super) fn value(&mut self, node: &Node) -> Result {
        let outer = std::mem::replace(&mut self.line, node.line);
        let effects = self.effects;
        let value = self.spend(1).and_then(|()| self.term(&node.kind));
        let value = value.and_then(|mut value| {
            // What is known is never computed. The parts of a tuple have been seen one by one.
            if self.effects != effects && !matches!(value.expr.kind, Kind::Tuple(_)) {
                value.ty = value.ty.unknown();
            }
            self.admit(value)
        });
        self.line = outer;
        value
    }

    /// Keeps a new value within the limits, and makes a known integer a constant.
    fn admit(&mut self, mut value: Value) -> Result {
        let parts = value.ty.size();
        if parts > MOST_PARTS {
            return self.fail(format!(
                "a tuple has at most {MOST_PARTS} parts in all: use an array"
            ));
        }
        self.spend(parts)?;
        if let Some(known) = value.facts().known {
            value.expr = self.integer(known).expr;
        }
        Ok(value)
    }

    fn values(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    fn term(&mut self, term: &Term) -> Result {
        match term {
            Term::None => Ok(self.nothing(Type::None)),
            Term::Integer(value) => Ok(self.integer(*value)),
            Term::Constant(scalar) => Ok(Value::number(self.literal(scalar), scalar.number)),
            Term::Dtype(number) => Ok(self.nothing(Type::Dtype(*number))),
            Term::Parameter(position) => Ok(self.arguments[*position].clone()),
            Term::Variable(mention) => self.variable(mention),
            Term::Table(element, shape, values) => {
                self.spend(values.len())?;
                Ok(self.table(*element, shape, values))
            }
            Term::Compare(operators, operands) => {
                let operands = self.values(operands)?;
                self.chain(operators, &operands)
            }
            Term::Call(callee, arguments) => {
                let arguments = self.values(arguments)?;
                self.call(callee, arguments)
            }
            Term::After(statements, value) => self.block(|this, before| {
                for statement in statements {
                    this.statement(&statement.kind, before)?;
                }
                this.value(value)
            }),
            Term::Builtin(name, operands) => match (name.as_str(), &operands[..]) {
                ("not", [operand]) => {
                    let holds = self.condition(operand)?.boxed();
                    Ok(Value::number(self.expr(Kind::Not(holds)), Number::BOOL))
                }
                ("if", [test, then, otherwise]) => {
                    let test = self.condition(test)?;
                    let (then, otherwise) = (self.value(then)?, self.value(otherwise)?);
                    self.choose(test, then, otherwise)
                }
                ("and" | "or", [left, right]) => self.block(|this, before| {
                    let (left, right) = (this.value(left)?, this.value(right)?);
                    let left = this.keep(left, before);
                    let test = this.truth(left.clone())?;
                    match name == "and" {
                        true => this.choose(test, right, left),
                        false => this.choose(test, left, right),
                    }
                }),
                // These make long chains, which `builtin` would copy again at each step.
                ("+" | "-" | "*" | "/" | "//" | "%" | "<<" | ">>" | "&" | "|" | "^", [a, b]) => {
                    let (left, right) = (self.value(a)?, self.value(b)?);
                    self.binary(name, left, right)
                }
                ("()", parts) => self.values(parts).map(|parts| self.tuple(parts)),
                _ => self.block(|this, before| {
                    let effects = this.effects;
                    let mut operands = this.values(operands)?;
                    // A built-in may then skip an operand, or use them in any order.
                    if this.effects != effects {
                        operands = (operands.into_iter().map(|a| this.keep(a, before))).collect();
                    }
                    this.builtin(name, &operands)
                }),
            },
        }
    }

    pub(super) fn literal(&self, scalar: &values::Scalar) -> Expr {
        let [real, imaginary] = (scalar.bits).map(|bits| self.constant(scalar.number.part(), bits));
        match scalar.number.element.is_complex() {
            true => self.native("new", [real, imaginary]),
            false => real,
        }
    }

    /// Whether a value counts as true. Here the operands of `and` and `or` need no common type.
    pub(super) fn condition(&mut self, node: &Node) -> Result<Expr> {
        if let Term::Builtin(name, operands) = &node.kind
            && let ("and" | "or", [left, right]) = (name.as_str(), &operands[..])
        {
            let (left, right) = (self.condition(left)?, self.condition(right)?);
            return Ok(match name == "and" {
                true => self.infix(Operator::And, left, right),
                false => self.infix(Operator::Or, left, right),
            });
        }
        let value = self.value(node)?;
        self.truth(value)
    }

    pub(super) fn truth(&mut self, value: Value) -> Result<Expr> {
        let value = self.wide(value);
        let number = self.number(&value, "a condition")?;
        if number.part() == Scalar::Bool {
            return Ok(value.expr);
        }
        let zero = self.convert(self.integer(0), number)?;
        Ok(self.infix(Operator::NotEqual, value.expr, zero.expr))
    }

    pub(super) fn choose(&mut self, test: Expr, then: Value, otherwise: Value) -> Result {
        let ty = Type::common([&then.ty, &otherwise.ty].into_iter());
        let Some(ty) = ty.filter(|ty| ty.stored().is_some()) else {
            let (a, b) = (then.ty, otherwise.ty);
            return self.fail(format!("a kernel cannot choose between {a} and {b}"));
        };
        let (then, otherwise) = (self.coerce(then, &ty)?, self.coerce(otherwise, &ty)?);
        let expr = self.branch(test, then.expr, otherwise.expr);
        Ok(Value { expr, ty })
    }

    /// Each operand is computed once, and only if the comparisons before it hold.
    fn chain(&mut self, operators: &[String], operands: &[Value]) -> Result {
        let (left, right) = (operands[0].clone(), operands[1].clone());
        if operators.len() == 1 {
            return self.compare(&operators[0], left, right);
        }
        self.block(|this, before| {
            let (left, right) = (this.keep(left, before), this.keep(right, before));
            let first = this.compare(&operators[0], left, right.clone())?;
            let rest = this.chain(&operators[1..], &[&[right], &operands[2..]].concat())?;
            let expr = this.infix(Operator::And, first.expr, rest.expr);
            Ok(Value { expr, ty: rest.ty })
        })
    }

    pub(super) fn tuple(&self, parts: impl IntoIterator<Item = Value>) -> Value {
        let (parts, types) = parts.into_iter().map(|part| (part.expr, part.ty)).unzip();
        Value {
            expr: self.expr(Kind::Tuple(parts)),
            ty: Type::Tuple(types),
        }
    }

    /// The parts of a tuple, or else the value alone, each computed in `before`.
    pub(super) fn parts(&mut self, whole: Value, before: &mut Vec<Expr>) -> Vec<Value> {
        let Type::Tuple(types) = whole.ty.clone() else {
            return vec![self.keep(whole, before)];
        };
        // The parts of a literal stay apart, so that constants stay constants.
        if let Kind::Tuple(parts) = whole.expr.kind {
            let parts = parts.into_iter().zip(types);
            let keep = |(expr, ty): (Expr, Type)| match (&expr.kind, &ty) {
                (Kind::Tuple(_), Type::Tuple(_)) => {
                    let inner = self.parts(Value { expr, ty }, before);
                    self.tuple(inner)
                }
                _ => self.keep(Value { expr, ty }, before),
            };
            return parts.map(keep).collect();
        }
        let whole = self.keep(whole, before).expr;
        let part = |(position, ty)| {
            let expr = self.field(whole.clone(), Field::Position(position));
            Value { expr, ty }
        };
        types.into_iter().enumerate().map(part).collect()
    }
}
