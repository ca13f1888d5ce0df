//! Checks the scopes and types of a program's statements.

use std::collections::HashSet;

use super::require;
use crate::ir::{
    ArrayId, Atomic, Binary, Comparison, Label, Operation, Place, Program, SiteId, SiteKind, Space,
    Statement, Unary, ValueId, VariableId,
};
use crate::{ParameterType, PartType, Type};

pub fn validate(program: &Program) -> Result<(), String> {
    Validator {
        program,
        seen: HashSet::new(),
        visible: HashSet::new(),
        order: Vec::new(),
    }
    .block(&program.body)
}

/// Something that is defined once, and has a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Name {
    Value(ValueId),
    Variable(VariableId),
    Label(Label),
}

struct Validator<'a> {
    program: &'a Program,
    seen: HashSet<Name>,
    visible: HashSet<Name>,
    /// The visible names, oldest first.
    order: Vec<Name>,
}

impl Validator<'_> {
    fn introduce(&mut self, name: Name) -> Result<(), String> {
        if !self.seen.insert(name) {
            return Err(format!("{name:?} is defined twice"));
        }
        self.visible.insert(name);
        self.order.push(name);
        Ok(())
    }

    fn in_scope(&self, name: Name) -> Result<(), String> {
        match self.visible.contains(&name) {
            true => Ok(()),
            false => Err(format!("{name:?} is not in scope")),
        }
    }

    fn value(&self, value: ValueId) -> Result<Type, String> {
        self.in_scope(Name::Value(value))?;
        Ok(self.program.values[value.index()])
    }

    fn value_of(&self, value: ValueId, ty: Type) -> Result<(), String> {
        match self.value(value)? {
            found if found == ty => Ok(()),
            found => Err(format!("{value:?} has type {found} where {ty} is needed")),
        }
    }

    fn define(&mut self, value: ValueId, ty: Type) -> Result<(), String> {
        if self.program.values.get(value.index()) != Some(&ty) {
            return Err(format!("{value:?} is not listed with its type, {ty}"));
        }
        self.introduce(Name::Value(value))
    }

    fn variable(&self, variable: VariableId) -> Result<Type, String> {
        self.in_scope(Name::Variable(variable))?;
        let ty = self.program.variables.get(variable.index());
        ty.copied()
            .ok_or_else(|| format!("{variable:?} is not listed"))
    }

    fn site(&self, site: SiteId) -> Option<&SiteKind> {
        self.program.sites.get(site.index()).map(|site| &site.kind)
    }

    fn axes(&self, array: ArrayId) -> Result<usize, String> {
        match self.program.arrays.get(array.index()).map(|a| &a.space) {
            Some(Space::Shared(shape) | Space::Local(shape)) => Ok(shape.len()),
            Some(Space::Parameter(position)) => {
                match self.program.signature.parameters[*position] {
                    ParameterType::Array { axes, .. } => Ok(axes),
                    ParameterType::Scalar(_) => Ok(0),
                }
            }
            None => Err(format!("{array:?} is not listed")),
        }
    }

    fn place(&self, place: &Place) -> Result<Type, String> {
        let has_all_indices = self.axes(place.array)? == place.indices.len();
        require(has_all_indices, "a place needs an index for each axis")?;
        (place.indices.iter()).try_for_each(|&index| self.value_of(index, Type::U64))?;
        let element = self.program.arrays[place.array.index()].element;
        let has_part = usize::from(place.part) < element.parts();
        require(has_part, "a place names a part that its element lacks")?;
        let has_site = self.site(place.site) == Some(&SiteKind::Access(place.array));
        require(has_site, "a place's site is not an access to its array")?;
        Ok(element.part())
    }

    fn meeting(&self, site: SiteId) -> Result<(), String> {
        let grouped = self.program.signature.grouped;
        require(grouped, "a barrier or a shuffle needs groups")?;
        let has_site = self.site(site) == Some(&SiteKind::Barrier);
        require(has_site, "a barrier's site is not a barrier")
    }

    fn scope(&mut self, label: Option<Label>, block: &[Statement]) -> Result<(), String> {
        let outer = self.order.len();
        label.map_or(Ok(()), |label| self.introduce(Name::Label(label)))?;
        self.block(block)?;
        for name in self.order.drain(outer..) {
            self.visible.remove(&name);
        }
        Ok(())
    }

    fn block(&mut self, block: &[Statement]) -> Result<(), String> {
        let mut early = block.iter().rev().skip(1);
        let exits_last = !early.any(|statement| matches!(statement, Statement::Exit(_)));
        require(exits_last, "an exit is not last in its block")?;
        block.iter().try_for_each(|s| self.statement(s))
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), String> {
        match statement {
            Statement::Let(value, operation) => {
                let listed = self.program.values.get(value.index());
                let ty = *listed.ok_or_else(|| format!("{value:?} is not listed"))?;
                if !self.gives(*operation, ty)? {
                    return Err(format!("{operation:?} cannot give {value:?}, of type {ty}"));
                }
                self.define(*value, ty)
            }
            Statement::Declare(variable, value) => {
                self.introduce(Name::Variable(*variable))?;
                self.value_of(*value, self.variable(*variable)?)
            }
            Statement::Set(variable, value) => self.value_of(*value, self.variable(*variable)?),
            Statement::Load(value, place) => self.define(*value, self.place(place)?),
            Statement::Store(place, value) => self.value_of(*value, self.place(place)?),
            Statement::Atomic {
                old,
                place,
                operation,
                operand,
            } => {
                let ty = self.place(place)?;
                let space = &self.program.arrays[place.array.index()].space;
                let suits = ty.size() >= 4 && !matches!(space, Space::Local(_));
                require(suits, "an atomic's place is narrow or local")?;
                let takes = operation
                    .binary()
                    .is_none_or(|binary| binary_takes(binary, ty));
                require(takes, "an atomic on bits is given floats")?;
                if let Atomic::CompareExchange(expected) = operation {
                    self.value_of(*expected, ty)?;
                }
                self.value_of(*operand, ty)?;
                self.define(*old, ty)
            }
            Statement::Check(condition, site) => {
                let has_site = matches!(self.site(*site), Some(SiteKind::Check(_)));
                require(has_site, "a check's site is not a check")?;
                self.value_of(*condition, Type::Bool)
            }
            Statement::Bound {
                index,
                length,
                site,
            } => {
                let has_site = matches!(self.site(*site), Some(SiteKind::Bound(_)));
                require(has_site, "a bound's site is not a bound")?;
                self.value_of(*index, Type::U64)?;
                self.value_of(*length, Type::U64)
            }
            Statement::If {
                condition,
                then,
                otherwise,
            } => {
                self.value_of(*condition, Type::Bool)?;
                self.scope(None, then)?;
                self.scope(None, otherwise)
            }
            Statement::Block(label, body) | Statement::Loop(label, body) => {
                self.scope(Some(*label), body)
            }
            Statement::Exit(label) => self.in_scope(Name::Label(*label)),
            Statement::Barrier(site) => self.meeting(*site),
            Statement::Fence => Ok(()),
            Statement::Shuffle {
                result,
                value,
                lane,
                site,
            } => {
                self.meeting(*site)?;
                self.value_of(*lane, Type::U64)?;
                self.define(*result, self.value(*value)?)
            }
        }
    }

    /// Whether `operation` can give a value of type `ty`.
    fn gives(&self, operation: Operation, ty: Type) -> Result<bool, String> {
        let is = |value| Ok::<_, String>(self.value(value)? == ty);
        Ok(match operation {
            Operation::Constant(constant) => {
                let width = if ty == Type::Bool { 1 } else { 8 * ty.size() };
                constant.ty == ty && constant.bits <= u64::MAX >> (64 - width)
            }
            Operation::Parameter { position, part } => matches!(
                self.program.signature.parameters.get(position),
                Some(ParameterType::Scalar(e)) if e.part() == ty && usize::from(part) < e.parts()
            ),
            Operation::Get(variable) => self.variable(variable)? == ty,
            Operation::Id(_, dimension) => ty == Type::U64 && dimension < 3,
            Operation::WorkDim => ty == Type::U64,
            Operation::Length(array, axis) => {
                ty == Type::U64 && usize::from(axis) < self.axes(array)?
            }
            Operation::Unary(operation, a) => is(a)? && unary_takes(operation, ty),
            Operation::Binary(operation, a, b) => is(a)? && is(b)? && binary_takes(operation, ty),
            Operation::Compare(comparison, a, b) => {
                let is_order = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
                let operands = self.value(a)?;
                let suits = !(is_order && operands == Type::Bool);
                ty == Type::Bool && self.value(b)? == operands && suits
            }
            Operation::Maths(_, a, b) => is(a)? && is(b)? && ty.is_float(),
            Operation::MulAdd(a, b, c) => is(a)? && is(b)? && is(c)? && ty.is_float(),
            Operation::Select(condition, then, otherwise) => {
                self.value(condition)? == Type::Bool && is(then)? && is(otherwise)?
            }
            Operation::Cast(a) => self.value(a).map(|_| ty != Type::Bool)?,
            Operation::Reinterpret(a) => {
                let from = self.value(a)?;
                from.size() == ty.size() && from.is_float() != ty.is_float()
            }
        })
    }
}

fn unary_takes(operation: Unary, ty: Type) -> bool {
    match operation {
        Unary::Negate => ty != Type::Bool,
        Unary::Not => !ty.is_float(),
        Unary::Abs => ty.is_float() || ty.is_signed(),
        Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Truncate | Unary::RoundEven => {
            ty.is_float()
        }
    }
}

fn binary_takes(operation: Binary, ty: Type) -> bool {
    use Binary::*;
    match operation {
        Add | Subtract | Multiply | Divide | Min | Max => ty != Type::Bool,
        Remainder | FloorDivide | Modulo | ShiftLeft | ShiftRight => ty.is_integer(),
        FromEnd => ty == Type::I64,
        And | Or | Xor => !ty.is_float(),
    }
}
