//! Array expressions, which take no memory: each element is computed where it is read.
//!
//! NumPy computes an expression at once, so a later store to one of its arrays must not show in it.
//! A small one of constant shape is therefore put in a local array when it gets a name. Any other
//! is refused if it is read after such a store.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Operator};

use super::operators::is_binary;
use super::types::{Class, Facts, Form, Number, Operation, Origin, Origins, Rules, Type};
use super::views::Change;
use super::{Result, Scope, Value};

/// The most elements of an expression that is put in a local array.
const MOST_KEPT: usize = 1024;

/// The stores of one pass over a function, in order, and when its expressions are read.
#[derive(Default)]
pub(super) struct Memory {
    /// `None` stands for those of other items, which a barrier shows.
    stores: Vec<Option<Origins>>,
    /// The arrays of an expression, when it was made, and the line that reads it.
    reads: Vec<(Origins, usize, u32)>,
}

impl Memory {
    pub fn now(&self) -> usize {
        self.stores.len()
    }

    pub fn store(&mut self, origins: Origins) {
        if !origins.is_empty() {
            self.stores.push(Some(origins));
        }
    }

    pub fn wait(&mut self) {
        self.stores.push(None);
    }

    pub fn written(&self) -> Origins {
        self.stores.iter().flatten().flatten().copied().collect()
    }

    pub fn has_waited(&self) -> bool {
        self.stores.contains(&None)
    }

    /// Gives what [`Scope::end_loop`] needs.
    pub fn start_loop(&mut self) -> (usize, usize) {
        self.stores.push(Some(Origins::new()));
        (self.now(), self.reads.len())
    }

    fn has_changed(&self, arrays: &Origins, since: usize) -> bool {
        let is_own = |origin: &Origin| matches!(origin, Origin::Local(_) | Origin::Constant);
        self.stores[since..].iter().any(|stored| match stored {
            Some(stored) => !stored.is_disjoint(arrays),
            None => !arrays.iter().all(is_own),
        })
    }
}

const STALE: &str = "this reads an array expression or a copy after a store or a barrier that may \
                     have changed its arrays: assign it to `t[:]` for a `t = local_array(shape, \
                     dtype)`, or write a loop";

impl Scope<'_> {
    /// Checks a use of a value that was made at the time `since`.
    pub(super) fn read_later(&mut self, ty: &Type, since: usize) -> Result<()> {
        let arrays = ty.unread();
        if arrays.is_empty() {
            return Ok(());
        } else if self.memory.has_changed(&arrays, since) {
            return self.fail(STALE);
        }
        self.memory.reads.push((arrays, since, self.line));
        Ok(())
    }

    /// The next round of a loop reads what was made before the loop after this round's stores.
    pub(super) fn end_loop(&mut self, (start, first): (usize, usize)) -> Result<()> {
        let memory = &self.memory;
        let mut older = memory.reads[first..].iter().filter(|read| read.1 < start);
        let Some(&(.., line)) = older.find(|read| memory.has_changed(&read.0, start)) else {
            return Ok(());
        };
        self.line = line;
        self.fail(STALE)
    }

    /// `operation` of each element. At least one of `operands` has an axis.
    pub(super) fn lazy(&mut self, operation: Operation, operands: Vec<Value>) -> Result {
        self.block(|this, before| {
            let mut members = Vec::new();
            for operand in operands {
                let operand = match operand.ty {
                    Type::Tuple(_) => this.array_of(operand, None)?,
                    _ => this.without_axes(operand, before)?,
                };
                members.push(this.reusable(operand, before));
            }
            let arrays = || members.iter().filter(|member| member.ty.axes() > 0);
            if arrays().count() > 1 {
                let mut lengths = Vec::new();
                for array in arrays() {
                    let own = this.lengths(array, before);
                    lengths = this.common_lengths(lengths, own, before);
                }
                for array in members.iter_mut().filter(|member| member.ty.axes() > 0) {
                    *array = this.broadcast(array.clone(), &lengths, before)?;
                }
            }
            let mut rules = this.rules;
            if let (Rules::Numba, Operation::Builtin(name)) = (rules, &operation)
                && (is_binary(name) || &**name == "~")
            {
                rules = Rules::NumPy;
                as_numbas_operands(&mut members);
            }
            let element = this.element_type(&operation, rules, &members)?;
            Ok(this.compound(Form::Lazy(operation, rules, element.into()), members))
        })
    }

    /// The number in an array with no axes. Anything else stays as it is.
    pub(super) fn without_axes(&mut self, value: Value, before: &mut Vec<Expr>) -> Result {
        match value.ty.shape().is_some_and(|shape| shape.is_empty()) {
            true => self.element(value, &[], before),
            false => Ok(value),
        }
    }

    fn element_type(
        &mut self,
        operation: &Operation,
        rules: Rules,
        operands: &[Value],
    ) -> Result<Type> {
        let sample = |operand: &Value| match (&operand.ty, operand.ty.element()) {
            (Type::Compound(Form::Lazy(.., element), _), _) => self.nothing((**element).clone()),
            (ty, Some(number)) if ty.axes() > 0 => Value::number(operand.expr.clone(), number),
            (Type::Compound(Form::Records(names, _), _), _) => {
                self.nothing(Type::Compound(Form::Records(names.clone(), 0), Vec::new()))
            }
            _ => operand.clone(),
        };
        let samples = operands.iter().map(sample).collect();
        match self.compute(operation, rules, samples)?.ty {
            Type::Number(number, _) => {
                let number = Number::numpy(number.element);
                Ok(Type::Number(number, Facts::of(number)))
            }
            ty @ Type::Widening(_) => Ok(ty),
            other => self.fail(format!(
                "this gives {other} for each element of an array: call it on one at a time"
            )),
        }
    }

    /// An expression keeps the rules of the function that wrote it.
    pub(super) fn compute(
        &mut self,
        operation: &Operation,
        rules: Rules,
        operands: Vec<Value>,
    ) -> Result {
        self.spend(1)?;
        let outer = std::mem::replace(&mut self.rules, rules);
        let value = match operation {
            Operation::Builtin(name) => self.builtin(name, &operands),
            Operation::Call(function) => self.call(function, operands, false),
        };
        self.rules = outer;
        value
    }

    /// The shape that two would broadcast to, if they do.
    fn common_lengths(
        &mut self,
        a: Vec<Value>,
        b: Vec<Value>,
        before: &mut Vec<Expr>,
    ) -> Vec<Value> {
        let (mut long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
        for (a, b) in long.iter_mut().rev().zip(short.into_iter().rev()) {
            match (a.known(), b.known()) {
                (Some(1), _) => *a = b,
                (Some(_), _) | (_, Some(1)) => {}
                (_, Some(_)) => *a = b,
                _ => {
                    let is_one = self.infix(Operator::Equal, a.expr.clone(), self.integer(1).expr);
                    let length = Value::int(self.branch(is_one, b.expr, a.expr.clone()), 0);
                    *a = self.keep(length, before);
                }
            }
        }
        long
    }

    /// A view of `whole` with these lengths, by NumPy's rules.
    pub(super) fn broadcast(
        &mut self,
        mut whole: Value,
        lengths: &[Value],
        before: &mut Vec<Expr>,
    ) -> Result {
        const FAILURE: &str = "the shapes of these arrays do not broadcast";
        let own = self.lengths(&whole, before);
        let (extra, missing) = (
            own.len().saturating_sub(lengths.len()),
            lengths.len().saturating_sub(own.len()),
        );
        let one = self.integer(1);
        let wanted = std::iter::repeat_n(&one, extra).chain(&lengths[missing..]);
        for (axis, (own, wanted)) in own.iter().zip(wanted).enumerate() {
            let step = match (own.known(), wanted.known()) {
                (Some(a), Some(b)) if a == b => continue,
                (Some(1), _) => self.integer(0),
                (Some(a), Some(b)) => {
                    return self.fail(format!("{FAILURE}: one has a length of {a} for {b}"));
                }
                _ => {
                    let is = |other: &Value| {
                        self.infix(Operator::Equal, own.expr.clone(), other.expr.clone())
                    };
                    let fits = self.infix(Operator::BitOr, is(wanted), is(&one));
                    let step = self.cast(is(wanted), Scalar::I64);
                    before.push(self.assert(fits, FAILURE));
                    match own.known() {
                        Some(_) => one.clone(),
                        None => self.keep(Value::int(step, 0), before),
                    }
                }
            };
            let change = Change::Slice(axis, [self.integer(0), wanted.clone(), step]);
            whole = self.changed(whole, &change, before)?;
        }
        for _ in 0..extra {
            whole = self.changed(whole, &Change::Index(0, self.integer(0)), before)?;
        }
        for length in lengths[..missing].iter().rev() {
            whole = self.changed(whole, &Change::Insert(0, length.clone()), before)?;
        }
        Ok(whole)
    }

    /// For a value that gets a name.
    pub(super) fn computed_now(&mut self, value: Value, code: &mut Vec<Expr>) -> Result {
        match (value.ty.is_expression(), value.ty.axes()) {
            (false, _) => Ok(value),
            (true, 0) => self.without_axes(value, code),
            (true, _) => self.in_local_array(value, code),
        }
    }

    /// A copy of an array, if its shape is constant and small. Otherwise the array itself.
    pub(super) fn in_local_array(&mut self, value: Value, code: &mut Vec<Expr>) -> Result {
        let shape: Option<Vec<_>> = value
            .ty
            .shape()
            .and_then(|shape| shape.into_iter().collect());
        let is_small = |shape: &Vec<usize>| {
            let size = shape
                .iter()
                .fold(1, |all: usize, &length| all.saturating_mul(length));
            !shape.is_empty() && (1..=MOST_KEPT).contains(&size)
        };
        let (Some(shape), Some(number)) = (shape.filter(is_small), value.ty.element()) else {
            return Ok(value);
        };
        self.site = super::calls::within(self.site, 0);
        let value = self.reusable(value, code);
        let copy = self.local_array(number.element, &shape)?;
        let copy = self.keep(copy, code);
        self.fill(copy.clone(), None, value, code)?;
        Ok(copy)
    }
}

/// Numba's operators on arrays have NumPy's types, in which an int64 gives way only to floats.
fn as_numbas_operands(operands: &mut [Value]) {
    let is_inexact = |one: &Value| one.ty.element().is_some_and(|n| n.class() >= Class::Float);
    if !operands.iter().any(is_inexact) {
        for operand in operands
            .iter_mut()
            .filter(|one| one.ty.as_number() == Some(Number::INT))
        {
            *operand = Value::number(operand.expr.clone(), Number::numpy(Scalar::I64));
        }
    }
}
