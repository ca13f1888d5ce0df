//! Blocks, branches and jumps.

use std::collections::HashSet;

use super::{Flow, Item, Lowering, Stop};
use crate::ir::{Label, Statement, ValueId};
use crate::syntax::{Expr, Kind, Type};

/// A function, a loop or a block with a name, which a jump can leave.
pub struct Target {
    name: Option<String>,
    label: Label,
    /// For a loop, the block that `continue` leaves.
    pub iteration: Option<Label>,
    ty: Type,
    /// Where jumps put their value. It is made for the first of them.
    result: Option<Item>,
    /// Starts `result`.
    declarations: Vec<Statement>,
    /// How many jumps leave it, and the value of the last.
    jumps: (usize, Item),
}

impl Lowering {
    pub fn control(&mut self, expr: &Expr) -> Flow {
        match &expr.kind {
            Kind::Block {
                label,
                statements,
                value,
            } => {
                let contents = |this: &mut Self| {
                    for statement in statements {
                        this.value(statement)?;
                    }
                    this.optional(value.as_deref())
                };
                match label {
                    Some(_) => self.leavable(label.clone(), &expr.ty, contents),
                    None => contents(self),
                }
            }
            Kind::If(condition, then, otherwise) => {
                let condition = self.scalar(condition)?;
                self.choose(
                    condition,
                    &expr.ty,
                    |this| this.value(then),
                    |this| this.optional(otherwise.as_deref()),
                )
            }
            Kind::Loop {
                label,
                condition,
                body,
            } => {
                self.forget_assigned(expr);
                self.while_loop(label, condition.as_deref(), body, &expr.ty)
            }
            Kind::For {
                label,
                counter,
                range,
                body,
            } => {
                self.forget_assigned(expr);
                self.for_loop(label, counter, range, body)
            }
            Kind::Break(name, value) => {
                let value = self.optional(value.as_deref())?;
                self.jump(self.left_by(name), value)
            }
            Kind::Continue(name) => {
                let iteration = self.frame.targets[self.left_by(name)].iteration;
                self.builder
                    .exit(iteration.expect("inference found a loop"));
                Err(Stop::Left)
            }
            Kind::Return(value) => {
                let value = self.optional(value.as_deref())?;
                self.jump(0, value)
            }
            _ => unreachable!("`expression` handles all others"),
        }
    }

    fn optional(&mut self, value: Option<&Expr>) -> Flow {
        value.map_or(Ok(Item::UNIT), |value| self.value(value))
    }

    /// The statements that `lower` writes, and its result if control reaches its end.
    pub fn nested<T>(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<(Vec<Statement>, Option<T>)> {
        let outer = std::mem::take(&mut self.builder.program.body);
        let mark = self.slots.mark();
        let result = lower(self);
        self.slots.leave(mark);
        let statements = std::mem::replace(&mut self.builder.program.body, outer);
        match result {
            Ok(result) => Ok((statements, Some(result))),
            Err(Stop::Left) => Ok((statements, None)),
            Err(error) => Err(error),
        }
    }

    /// Storage for a value that depends on the path taken.
    fn result(&mut self, ty: &Type) -> Flow {
        let zero = self.zero(ty)?;
        let result = self.keep(zero, ty, "result", true)?;
        self.slots.promise(&result);
        Ok(result)
    }

    pub fn choose(
        &mut self,
        condition: ValueId,
        ty: &Type,
        then: impl FnOnce(&mut Self) -> Flow,
        otherwise: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let result = self.result(ty)?;
        let mark = self.slots.mark();
        let give = |this: &mut Self, value| {
            this.write(result.clone(), value)?;
            Ok(this.slots.started_since(mark))
        };
        let (then, then_ends) = self.nested(|this| then(this).and_then(|v| give(this, v)))?;
        let (otherwise, ends) = self.nested(|this| otherwise(this).and_then(|v| give(this, v)))?;
        self.builder.push(Statement::If {
            condition,
            then,
            otherwise,
        });
        let in_both = |mut a: Vec<_>, b: Vec<_>| {
            let b = HashSet::<_>::from_iter(b);
            a.retain(|slot| b.contains(slot));
            a
        };
        let started = then_ends.into_iter().chain(ends).reduce(in_both);
        (started.ok_or(Stop::Left)?.into_iter()).for_each(|slot| self.slots.note_set(slot));
        self.read(result)
    }

    /// Starts something that jumps can leave, with a value of type `ty`.
    pub fn open(&mut self, name: Option<String>, ty: &Type) -> Label {
        let label = self.builder.new_label();
        self.frame.targets.push(Target {
            name,
            label,
            iteration: None,
            ty: ty.clone(),
            result: None,
            declarations: Vec::new(),
            jumps: (0, Item::UNIT),
        });
        label
    }

    /// Ends the innermost target, whose statement comes next. Gives where its value is, if any jump
    /// leaves it.
    pub fn close(&mut self) -> Option<Item> {
        let target = self.frame.targets.pop()?;
        self.builder.program.body.extend(target.declarations);
        target.result
    }

    /// A function's body, or a block with a name.
    pub fn leavable(
        &mut self,
        name: Option<String>,
        ty: &Type,
        contents: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let (depth, label) = (self.frame.targets.len(), self.open(name, ty));
        let (mut body, value) = self.nested(|this| {
            let value = contents(this)?;
            match this.frame.targets[depth].result {
                Some(_) => this.jump(depth, value),
                None => Ok(value),
            }
        })?;
        // A view that is given by one jump at the very end stays as well known as it was.
        if let (1, view @ Item::Reference(_)) = self.frame.targets[depth].jumps.clone()
            && body
                .pop_if(|last| *last == Statement::Exit(label))
                .is_some()
        {
            self.close();
            self.builder.program.body.extend(body);
            return Ok(view);
        }
        let Some(result) = self.close() else {
            self.builder.program.body.extend(body);
            return value.ok_or(Stop::Left);
        };
        self.builder.push(Statement::Block(label, body));
        self.read(result)
    }

    fn left_by(&self, name: &Option<String>) -> usize {
        let found = self.frame.targets.iter().rposition(|target| match name {
            Some(_) => target.name == *name,
            None => target.iteration.is_some(),
        });
        found.expect("inference found the same target")
    }

    fn jump(&mut self, target: usize, value: Item) -> Flow {
        if self.frame.targets[target].result.is_none() {
            let ty = self.frame.targets[target].ty.clone();
            let (declarations, result) = self.nested(|this| this.result(&ty))?;
            let target = &mut self.frame.targets[target];
            (target.declarations, target.result) = (declarations, result);
        }
        let Target {
            label,
            result,
            jumps,
            ..
        } = &mut self.frame.targets[target];
        *jumps = (jumps.0 + 1, value.clone());
        let (label, result) = (*label, result.clone().unwrap_or(Item::UNIT));
        self.write(result, value)?;
        self.builder.exit(label);
        Err(Stop::Left)
    }
}
