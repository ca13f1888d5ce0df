//! Changing an element, a record or every element of a view.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Field, Kind, LocalId, Pattern, Range};

use super::indexing::Place;
use super::types::{Class, Form, Number, Origin, Type};
use super::{Result, Scope, Value};

impl Scope<'_> {
    /// Notes that a plain array or view is about to change, and gives the type of its elements.
    fn written(&mut self, array: &Value, user: &str) -> Result<Number> {
        let array = match &array.ty {
            Type::Array(array) => array,
            Type::Compound(Form::Lazy(..), _) => {
                return self.fail(
                    "an array expression or a copy of this shape has no memory to change: assign \
                     it to `t[:]` for a `t = local_array(shape, dtype)`, and change that",
                );
            }
            other => return self.fail(format!("{user} needs an array, not {other}")),
        };
        if array.origins.contains(&Origin::Constant) {
            return self.fail("a kernel cannot change a global array: pass it as an argument");
        }
        self.effects += 1;
        self.memory.store(array.origins.clone());
        Ok(Number::numpy(array.element))
    }

    /// An element that is about to change, and the type of the number there.
    fn target(
        &mut self,
        array: Value,
        indices: &[Value],
        user: &str,
        code: &mut Vec<Expr>,
    ) -> Result<(Expr, Number)> {
        let part = match array.ty.alias() {
            Some(".real") => Field::Real,
            Some(".imag") => Field::Imaginary,
            Some(_) => {
                return self.fail(format!(
                    "{user} cannot go through `view`: use the array itself"
                ));
            }
            None => {
                let number = self.written(&array, user)?;
                return Ok((self.element_of(array.expr, indices), number));
            }
        };
        let whole = self.members(array, code).remove(0);
        match self.target(whole, indices, user, code)? {
            (place, number) if number.element.is_complex() => {
                Ok((self.field(place, part), number.with(number.part())))
            }
            found if part == Field::Real => Ok(found),
            (_, number) => self.fail(format!("an array of {number} has no `imag` to change")),
        }
    }

    /// `indices` is a tuple of what is in each pair of brackets.
    pub(super) fn store(
        &mut self,
        whole: Value,
        indices: Value,
        value: Value,
        code: &mut Vec<Expr>,
    ) -> Result<()> {
        let value = self.reusable(value, code);
        let indices = self.members(indices, code);
        match self.locate(whole.clone(), &indices, code)? {
            Place::Element(array, indices) => self.set(array, &indices, value, code),
            Place::View(view) => self.fill(view, None, value, code),
            Place::Part(_) => self.fail(format!(
                "assigning to an element needs an array, not {}",
                whole.ty
            )),
        }
    }

    fn set(
        &mut self,
        array: Value,
        indices: &[Value],
        value: Value,
        code: &mut Vec<Expr>,
    ) -> Result<()> {
        if value.ty.axes() > 0 {
            let value = &value.ty;
            return self.fail(format!(
                "an element cannot hold {value}: index that too, or assign to a slice"
            ));
        }
        let value = self.without_axes(value, code)?;
        if array.ty.alias() == Some("view") {
            let dtype = array.ty.element().expect("an alias holds numbers");
            let (value, whole) = (
                self.convert(value, dtype)?,
                self.members(array, code).remove(0),
            );
            let dtype = self.nothing(Type::Dtype(whole.ty.element().unwrap_or(dtype)));
            let value = self.builtin("view", &[value, dtype])?;
            return self.set(whole, indices, value, code);
        }
        let (place, number) = self.target(array, indices, "assigning to an element", code)?;
        let value = self.encoded(value, number.element)?;
        code.push(self.assign_to(place, value));
        Ok(())
    }

    /// `target += value` and the like, which changes an array in place.
    pub(super) fn update(&mut self, operator: &str, target: Value, value: Value) -> Result {
        self.block(|this, before| {
            let target = this.reusable(target, before);
            this.fill(target.clone(), Some(operator), value, before)?;
            Ok(target)
        })
    }

    /// `target[...] = value`, or with an `operator` `target[...] += value`.
    pub(super) fn fill(
        &mut self,
        target: Value,
        operator: Option<&str>,
        value: Value,
        code: &mut Vec<Expr>,
    ) -> Result<()> {
        let target = self.reusable(target, code);
        let lengths = self.lengths(&target, code);
        if let (Type::Compound(Form::Records(..), _), None) = (&target.ty, operator) {
            return self.fill_fields(target, &lengths, value, code);
        }
        let mut value = match value.ty.parts() {
            Some(_) => self.array_of(value, target.ty.element().filter(|_| operator.is_none()))?,
            None => self.without_axes(value, code)?,
        };
        let overlaps = |value: &Value| !value.ty.origins().is_disjoint(&target.ty.origins());
        if overlaps(&value) {
            value = self.in_local_array(value, code)?;
        }
        let mut value = self.reusable(value, code);
        let mut falls = vec![None; lengths.len()];
        if value.ty.axes() > 0 {
            value = self.broadcast(value, &lengths, code)?;
            value = self.without_axes(value, code)?;
            value = self.reusable(value, code);
        }
        if value.ty.axes() > 0 && overlaps(&value) {
            falls = self.safe_order(&target, &value, &lengths, code)?;
        }
        self.for_each(&lengths, &falls, code, |this, indices, body| {
            let mut value = match value.ty.axes() {
                0 => value,
                _ => this.element(value, indices, body)?,
            };
            if let Some(operator) = operator {
                let old = this.element(target.clone(), indices, body)?;
                value = this.binary(operator, old, value)?;
            }
            this.set(target, indices, value, body)
        })
    }

    /// As in NumPy, fields are matched by their positions.
    fn fill_fields(
        &mut self,
        target: Value,
        lengths: &[Value],
        value: Value,
        code: &mut Vec<Expr>,
    ) -> Result<()> {
        let (fields, mut value) = (self.members(target, code), self.reusable(value, code));
        if let Type::Compound(Form::Records(..), _) = value.ty {
            value = self.broadcast(value, lengths, code)?;
        }
        let given = value.ty.clone();
        let values = match &value.ty {
            Type::Tuple(_) | Type::Compound(Form::Records(..) | Form::Named(..), _) => {
                self.members(value, code)
            }
            ty if ty.as_number().is_some() => vec![value; fields.len()],
            _ => Vec::new(),
        };
        let count = fields.len();
        if values.len() != count {
            return self.fail(format!(
                "a record of {count} fields cannot be given {given}"
            ));
        }
        (fields.into_iter().zip(values)).try_for_each(|(to, from)| self.fill(to, None, from, code))
    }

    /// Loops over every index of an array, in row-major order but for the axes that `falls` turns.
    pub(super) fn for_each(
        &mut self,
        lengths: &[Value],
        falls: &[Option<Expr>],
        code: &mut Vec<Expr>,
        build: impl FnOnce(&mut Self, &[Value], &mut Vec<Expr>) -> Result<()>,
    ) -> Result<()> {
        let (mut body, mut counters, mut indices) = (Vec::new(), Vec::new(), Vec::new());
        for (length, falls) in lengths.iter().zip(falls) {
            let counter = LocalId::new(&mut self.locals, "counter", false);
            let mut index = Value::int(self.expr(Kind::Local(counter)), 0);
            if let Some(falls) = falls {
                let last = self.binary("-", length.clone(), self.integer(1))?;
                let turned = self.binary("-", last, index.clone())?;
                index.expr = self.branch(falls.clone(), turned.expr, index.expr);
            }
            counters.push(counter);
            indices.push(self.keep(index, &mut body));
        }
        build(self, &indices, &mut body)?;
        let body = self.after(body, self.nothing(Type::None).expr);
        let nest = |body: Expr, (&counter, length): (&LocalId, &Value)| {
            let range = Range {
                start: self.integer(0).expr,
                end: length.expr.clone(),
                inclusive: false,
                reversed: false,
                step: None,
            };
            self.expr(Kind::For {
                label: None,
                counter: Pattern::Bind(counter),
                range: range.into(),
                body: body.boxed(),
            })
        };
        code.push(counters.iter().zip(lengths).rev().fold(body, nest));
        Ok(())
    }

    /// `operands` are the array, the index and one or two numbers.
    pub(super) fn atomic(&mut self, name: &str, operands: &[Value]) -> Result {
        self.block(|this, before| {
            let (whole, index) = (operands[0].clone(), &operands[1..2]);
            let Place::Element(array, indices) = this.locate(whole, index, before)? else {
                let array = &operands[0].ty;
                return this.fail(format!("an atomic takes an index for each axis of {array}"));
            };
            let (place, number) = this.target(array, &indices, "an atomic", before)?;
            let native = match name {
                "add" | "sub" => "atomic_add",
                "min" => "atomic_min",
                "max" => "atomic_max",
                "exchange" => "atomic_exchange",
                "and_" => "atomic_and",
                "or_" => "atomic_or",
                "xor" => "atomic_xor",
                _ => "atomic_compare_exchange",
            };
            if number.element.is_complex() || number.element.size() < 4 {
                return this.fail(format!(
                    "atomics take integers and floats of 32 or 64 bits, not {number}"
                ));
            } else if matches!(name, "and_" | "or_" | "xor") && number.class() != Class::Integer {
                return this.fail(format!("`atomic.{name}` takes integers, not {number}"));
            }
            let mut arguments = vec![this.expr(Kind::MutableReference(place.boxed()))];
            for operand in &operands[2..] {
                let operand = this.convert(operand.clone(), number)?.expr;
                arguments.push(match (name, number.part()) {
                    ("sub", Scalar::F32 | Scalar::F64) => this.expr(Kind::Negate(operand.boxed())),
                    ("sub", _) => this.native("wrapping_neg", [operand]),
                    _ => operand,
                });
            }
            Ok(Value::number(this.native(native, arguments), number))
        })
    }
}
