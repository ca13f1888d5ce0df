//! The types of blocks, branches, loops and jumps.

use super::{BOOL, Error, Inference, USIZE};
use crate::syntax::{Expr, Kind, Type};

/// Something that a jump can leave.
pub struct Target {
    label: Option<String>,
    is_loop: bool,
    /// The type of the value that a jump gives it.
    ty: Type,
    is_left: bool,
}

impl Target {
    pub fn function(result: &Type) -> Self {
        Self::new(&None, false, result)
    }

    fn new(label: &Option<String>, is_loop: bool, ty: &Type) -> Self {
        Self {
            label: label.clone(),
            is_loop,
            ty: ty.clone(),
            is_left: false,
        }
    }
}

impl Inference {
    pub fn control(&mut self, kind: &mut Kind) -> Result<Type, Error> {
        match kind {
            Kind::Block {
                label,
                statements,
                value,
            } => self.block(label, statements, value.as_deref_mut()),
            Kind::If(condition, then, otherwise) => {
                self.expr_of(&BOOL, condition)?;
                let before = self.frame.unreachable;
                let ty = self.expr(then)?;
                let after_then = std::mem::replace(&mut self.frame.unreachable, before);
                self.value_of(&ty, otherwise.as_deref_mut())?;
                self.frame.unreachable &= after_then;
                Ok(ty)
            }
            Kind::Loop {
                label,
                condition,
                body,
            } => self.repetition(label, condition.as_deref_mut(), body),
            Kind::For {
                label,
                counter,
                range,
                body,
            } => {
                let ty = self.expr(&mut range.start)?;
                self.expr_of(&ty, &mut range.end)?;
                (range.step.iter_mut()).try_for_each(|step| self.expr_of(&USIZE, step))?;
                self.bind(counter, &ty)?;
                let before = self.frame.unreachable;
                let target = Target::new(label, true, &Type::UNIT);
                self.inside(target, |this| this.expr(body).map(drop))?;
                self.frame.unreachable = before;
                Ok(Type::UNIT)
            }
            Kind::Break(label, value) => {
                let target = self.target(label, "break")?;
                self.frame.targets[target].is_left = true;
                self.jump(target, value.as_deref_mut())
            }
            Kind::Continue(label) => {
                let target = self.target(label, "continue")?;
                if !self.frame.targets[target].is_loop {
                    return self.error("`continue` needs the label of a loop: use `break`");
                }
                self.frame.unreachable = true;
                Ok(self.fresh())
            }
            Kind::Return(value) => self.jump(0, value.as_deref_mut()),
            _ => unreachable!("`kind` handles all other expressions"),
        }
    }

    /// Infers an optional expression, which stands for `()` if it is absent.
    fn value_of(&mut self, expected: &Type, value: Option<&mut Expr>) -> Result<(), Error> {
        match value {
            Some(value) => self.expr_of(expected, value),
            None => self.expect(expected, &Type::UNIT),
        }
    }

    /// Runs `infer` inside `target`, and says whether a `break` leaves that.
    fn inside(
        &mut self,
        target: Target,
        infer: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        self.frame.targets.push(target);
        infer(self)?;
        Ok(self.frame.targets.pop().is_some_and(|t| t.is_left))
    }

    fn block(
        &mut self,
        label: &Option<String>,
        statements: &mut [Expr],
        value: Option<&mut Expr>,
    ) -> Result<Type, Error> {
        let (ty, before) = (self.fresh(), self.frame.unreachable);
        let is_left = self.inside(Target::new(label, false, &ty), |this| {
            for statement in statements {
                this.expr(statement)?;
            }
            match value {
                None if this.frame.unreachable => Ok(()),
                value => this.value_of(&ty, value),
            }
        })?;
        if is_left {
            self.frame.unreachable = before;
        }
        Ok(ty)
    }

    fn repetition(
        &mut self,
        label: &Option<String>,
        condition: Option<&mut Expr>,
        body: &mut Expr,
    ) -> Result<Type, Error> {
        let (endless, before) = (condition.is_none(), self.frame.unreachable);
        let ty = if endless { self.fresh() } else { Type::UNIT };
        let is_left = self.inside(Target::new(label, true, &ty), |this| {
            if let Some(condition) = condition {
                this.expr_of(&BOOL, condition)?;
            }
            this.expr(body).map(drop)
        })?;
        self.frame.unreachable = before || (endless && !is_left);
        Ok(ty)
    }

    fn target(&self, label: &Option<String>, keyword: &str) -> Result<usize, Error> {
        let found = self.frame.targets.iter().rposition(|target| match label {
            Some(_) => target.label == *label,
            None => target.is_loop,
        });
        found.map_or_else(
            || self.error(format!("`{keyword}` has no loop to leave")),
            Ok,
        )
    }

    fn jump(&mut self, target: usize, value: Option<&mut Expr>) -> Result<Type, Error> {
        let ty = self.frame.targets[target].ty.clone();
        self.value_of(&ty, value)?;
        self.frame.unreachable = true;
        Ok(self.fresh())
    }
}
