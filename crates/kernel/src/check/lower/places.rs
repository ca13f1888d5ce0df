//! The places that expressions name, for assignments and references.

use super::{Flow, Item, Lowering};
use crate::syntax::{Callee, Expr, Field, Kind};

impl Lowering {
    pub fn field(&mut self, whole: Item, field: Field) -> Flow {
        let position = match field {
            Field::Position(position) => position,
            Field::Real => 0,
            Field::Imaginary => 1,
        };
        let whole = self.referent(whole)?;
        Ok(self.parts(whole)?.swap_remove(position))
    }

    /// In a tuple or an array of places, each is found after those before it have been assigned.
    pub fn assign(&mut self, target: &Expr, value: Item) -> Flow<()> {
        if let Kind::Tuple(targets) | Kind::Array(targets) = &target.kind {
            let mut pairs = targets.iter().zip(self.parts(value)?);
            return pairs.try_for_each(|(target, value)| self.assign(target, value));
        }
        let target = self.assignee(target)?;
        self.write(target, value)
    }

    /// The place that an assignment changes. An element of a constant is one of a copy of it.
    pub fn assignee(&mut self, target: &Expr) -> Flow {
        match target.kind {
            Kind::Field(..) | Kind::Index(..) => self.writable(target),
            _ => self.place(target),
        }
    }

    /// The place of `expr`. If that is in a temporary, the whole of it gets storage of its own.
    pub fn writable(&mut self, expr: &Expr) -> Flow {
        self.at(expr.line, |this| match &expr.kind {
            Kind::Dereference(reference) => match &reference.kind {
                Kind::Call {
                    callee: Callee::Builtin(name @ ("range" | "range_through")),
                    arguments,
                    ..
                } => {
                    let view = this.subslice(name, arguments, true)?;
                    this.referent(view)
                }
                _ => this.expression(expr),
            },
            Kind::Local(_) => this.expression(expr),
            Kind::Field(whole, field) => {
                let whole = this.writable(whole)?;
                this.field(whole, *field)
            }
            Kind::Index(array, index) => {
                let item = this.writable(array)?;
                this.index(item, &array.ty, index)
            }
            _ => {
                let value = this.expression(expr)?;
                this.keep(value, &expr.ty, "temporary", true)
            }
        })
    }

    pub fn reference(&mut self, target: &Expr) -> Flow {
        let item = self.place(target)?;
        let is_temporary = match &target.kind {
            Kind::Local(_) | Kind::Field(..) | Kind::Index(..) | Kind::Dereference(_) => false,
            // A constant array stays one, so that its elements fold.
            Kind::Array(elements) => !elements.iter().all(is_named_constant),
            _ => true,
        };
        let item = match is_temporary {
            true => self.keep(item, &target.ty, "temporary", true)?,
            false => item,
        };
        Ok(Item::Reference(self.referent(item)?.into()))
    }
}

fn is_named_constant(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Array(parts) | Kind::Tuple(parts) => parts.iter().all(is_named_constant),
        kind => matches!(kind, Kind::Constant(_)),
    }
}
