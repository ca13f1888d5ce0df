//! Constants, and the expressions that choose what to compute.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Kind, Operator};

use super::calls::within;
use super::tree::{Node, Term};
use super::types::{Facts, Form, Number, Rules, Type};
use super::{MOST_PARTS, Result, Scope, Value};
use crate::values;

impl Scope<'_> {
    pub(super) fn value(&mut self, node: &Node) -> Result {
        let (outer, effects) = ((self.line, self.site), self.effects);
        self.go_to(node.line);
        self.site = within(std::ptr::from_ref(node).addr(), self.variables.copy);
        let value = self.spend(1).and_then(|()| self.term(&node.kind));
        let value = value.and_then(|mut value| {
            // What is known is never computed. The parts of a tuple have been seen one by one.
            if self.effects != effects && !matches!(value.expr.kind, Kind::Tuple(_)) {
                value.ty = value.ty.unknown();
            }
            self.admit(value)
        });
        (self.line, self.site) = outer;
        value
    }

    /// Keeps a new value within the limits and the rules, and makes what is known a constant.
    fn admit(&mut self, mut value: Value) -> Result {
        let parts = value.ty.size();
        if parts > MOST_PARTS {
            return self.fail(format!(
                "a tuple has at most {MOST_PARTS} parts in all: use an array"
            ));
        }
        self.spend(parts)?;
        if let (Type::Widening(_), Rules::Numba) = (&value.ty, self.rules) {
            value = self.wide(value);
        }
        if let Type::Number(number, facts) = &mut value.ty {
            *number = self.rules.adopt(*number);
            if let Some(known) = facts.known {
                value.expr = self.constant(number.part(), known as u64);
            }
        }
        Ok(value)
    }

    /// Operands, with the parts of those that have a star.
    pub(super) fn values(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for node in nodes {
            let now = |this: &Self, value| (value, this.memory.now());
            let Term::Starred(whole) = &node.kind else {
                let value = self.value(node)?;
                values.push(now(self, value));
                continue;
            };
            let whole = self.value(whole)?;
            values.extend(self.spread(whole)?.into_iter().map(|part| now(self, part)));
        }
        let fresh = |(value, since): (Value, _)| self.read_later(&value.ty, since).map(|()| value);
        values.into_iter().map(fresh).collect()
    }

    pub(super) fn each_value<const N: usize>(&mut self, nodes: [&Node; N]) -> Result<[Value; N]> {
        let mut values = Vec::new();
        for node in nodes {
            values.push((self.value(node)?, self.memory.now()));
        }
        for (value, since) in &values {
            self.read_later(&value.ty, *since)?;
        }
        let mut values = values.into_iter();
        Ok(nodes.map(|_| values.next().expect("each node has a value").0))
    }

    fn term(&mut self, term: &Term) -> Result {
        match term {
            Term::None => Ok(self.nothing(Type::None)),
            Term::Integer(value) => Ok(self.integer_literal(*value)),
            Term::Constant(scalar) => Ok(self.scalar(scalar)),
            Term::Dtype(number) => Ok(self.nothing(Type::Dtype(*number))),
            Term::Text(text, number) => Ok(self.nothing(Type::Text(text.clone(), *number))),
            Term::Parameter(position) => Ok(self.arguments[*position].clone()),
            Term::Argument(position) => Ok(self.argument(*position)),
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
                self.call(callee, arguments, false)
            }
            Term::Apply(names, operands) => {
                let mut operands = self.values(operands)?;
                self.apply(operands.remove(0), operands, names)
            }
            Term::Compound(form, members) => {
                let members = self.values(members)?;
                let form = match form {
                    Form::Records(names, own) => {
                        Form::Records(names.clone(), members[0].ty.axes() - own)
                    }
                    other => other.clone(),
                };
                Ok(self.compound(form, members))
            }
            Term::Starred(_) => self.fail("a `*` belongs in a call or in a tuple"),
            Term::After(statements, value) => self.block(|this, before| {
                // It may be in an operand that is not computed.
                this.variables.depth += 1;
                let mut each = statements.iter();
                let done = each.try_for_each(|statement| this.statement(&statement.kind, before));
                this.variables.depth -= 1;
                done.and_then(|()| this.value(value))
            }),
            Term::Either(name, other, operands) => {
                self.with_operands(operands, |this, operands| {
                    let stands_in = |one: &Value| match name.as_str() {
                        "min" | "max" => operands.len() == 1 && one.ty.axes() > 0,
                        _ => (one.ty.element()).is_some_and(|number| number.element.is_complex()),
                    };
                    match operands.iter().any(stands_in) {
                        true => this.call(other, operands.to_vec(), false),
                        false => this.builtin(name, operands),
                    }
                })
            }
            Term::Builtin(name, operands) => self.operation(name, operands),
        }
    }

    fn operation(&mut self, name: &str, operands: &[Node]) -> Result {
        let has_star = (operands.iter()).any(|node| matches!(node.kind, Term::Starred(_)));
        match (name, operands) {
            ("()", parts) => self.values(parts).map(|parts| self.tuple(parts)),
            _ if has_star => self.with_operands(operands, |this, all| this.builtin(name, all)),
            ("not", [operand]) => self.condition(operand).map(|holds| self.not(holds)),
            ("if", [test, then, otherwise]) => {
                let test = self.condition(test)?;
                if let Some(known) = test.known() {
                    return self.value(if known != 0 { then } else { otherwise });
                }
                let (then, otherwise) = (self.value(then)?, self.value(otherwise)?);
                self.choose(test.expr, then, otherwise)
            }
            ("and" | "or", [left, right]) => self.block(|this, before| {
                let left = this.value(left)?;
                let left = this.keep(left, before);
                let test = this.truth(left.clone())?;
                match (test.known().map(|known| known != 0), name == "and") {
                    (Some(holds), is_and) if holds != is_and => Ok(left),
                    (Some(_), _) => this.value(right),
                    (None, true) => this
                        .value(right)
                        .and_then(|r| this.choose(test.expr, r, left)),
                    (None, false) => this
                        .value(right)
                        .and_then(|r| this.choose(test.expr, left, r)),
                }
            }),
            // These make long chains, which `builtin` would copy again at each step.
            (_, [a, b]) if super::operators::is_binary(name) => {
                let [left, right] = self.each_value([a, b])?;
                self.operator(name, left, right)
            }
            _ => self.with_operands(operands, |this, all| this.builtin(name, all)),
        }
    }

    /// `build` may skip an operand, or use them in any order.
    fn with_operands(
        &mut self,
        operands: &[Node],
        build: impl FnOnce(&mut Self, &[Value]) -> Result,
    ) -> Result {
        self.block(|this, before| {
            let effects = this.effects;
            let mut operands = this.values(operands)?;
            if this.effects != effects {
                operands = (operands.into_iter().map(|a| this.copy(a, before))).collect();
            }
            build(this, &operands)
        })
    }

    fn integer_literal(&self, value: i128) -> Value {
        let unsigned = Number::numpy(Scalar::U64);
        match self.rules == Rules::Numba && !Number::INT.holds(value) && unsigned.holds(value) {
            true => Value::number(self.constant(Scalar::U64, value as u64), unsigned),
            false => self.integer(value),
        }
    }

    fn scalar(&self, scalar: &values::Scalar) -> Value {
        let (number, bits) = (scalar.number, i128::from(scalar.bits[0]));
        let value = Value::number(self.decoded(self.literal(scalar), number.element), number);
        match number {
            Number::BOOL if self.decides => self.decided(bits != 0),
            _ if self.rules == Rules::Numba && number.holds(bits) => {
                value.with_facts(Facts::exactly(bits))
            }
            _ => value,
        }
    }

    /// As an array holds it.
    pub(super) fn literal(&self, scalar: &values::Scalar) -> Expr {
        let element = scalar.number.element;
        let part = anabranch_kernel::PartType::part(element);
        let [real, imaginary] = scalar.bits.map(|bits| self.constant(part, bits));
        match element.is_complex() {
            true => self.native("new", [real, imaginary]),
            false => real,
        }
    }

    /// Whether a value counts as true. Here the operands of `and` and `or` need no common type.
    pub(super) fn condition(&mut self, node: &Node) -> Result {
        if let Term::Builtin(name, operands) = &node.kind
            && let ("and" | "or", [left, right]) = (name.as_str(), &operands[..])
        {
            let (effects, decides) = (self.effects, i128::from(name == "or"));
            let left = self.condition(left)?;
            return Ok(match left.known() {
                Some(known) if known == decides => left,
                Some(_) => self.condition(right)?,
                None => match self.condition(right)? {
                    right if right.known() == Some(decides) && self.effects == effects => right,
                    right => {
                        let operator = [Operator::And, Operator::Or][decides as usize];
                        Value::number(self.infix(operator, left.expr, right.expr), Number::BOOL)
                    }
                },
            });
        }
        let effects = self.effects;
        let value = self.value(node)?;
        let holds = self.truth(value.clone())?;
        Ok(match holds.known().is_some() && self.effects != effects {
            true => Value::number(self.after(vec![value.expr], holds.expr), Number::BOOL),
            false => holds,
        })
    }

    /// `bool(value)`.
    pub(super) fn truth(&mut self, value: Value) -> Result {
        let value = self.wide(value);
        let known = match &value.ty {
            Type::None => Some(false),
            Type::Text(text, _) => Some(!text.is_empty()),
            Type::Compound(Form::Function(_) | Form::Member(_), _) => Some(true),
            Type::Number(number, _) if number.is_integer() && !self.decides => None,
            Type::Number(_, facts) => facts.known.map(|known| known != 0),
            other if other.axes() > 0 => {
                return self.fail(format!(
                    "{other} is neither true nor false: use `.any()` or `.all()`"
                ));
            }
            other => other.parts().map(|parts| !parts.is_empty()),
        };
        if let Some(holds) = known {
            return Ok(self.decided(holds));
        }
        let number = self.number(&value, "a condition")?;
        if number.part() == Scalar::Bool {
            return Ok(Value::number(value.expr, Number::BOOL));
        }
        let zero = self.convert(self.integer(0), number)?;
        let holds = self.infix(Operator::NotEqual, value.expr, zero.expr);
        Ok(Value::number(holds, Number::BOOL))
    }

    pub(super) fn choose(&mut self, test: Expr, then: Value, otherwise: Value) -> Result {
        let Some(ty) = Type::common([&then.ty, &otherwise.ty].into_iter(), self.rules) else {
            let (a, b) = (then.ty, otherwise.ty);
            return self.fail(format!("a kernel cannot choose between {a} and {b}"));
        };
        let (then, otherwise) = (self.coerce(then, &ty)?, self.coerce(otherwise, &ty)?);
        let expr = self.branch(test, then.expr, otherwise.expr);
        Ok(Value { expr, ty })
    }
}
