//! The types of expressions that are not control flow.

use super::rules::Rule;
use super::table::Class;
use super::{BOOL, Error, Inference, USIZE};
use crate::check::library;
use crate::check::limits::{MAX_DEPTH, MAX_EXPRESSIONS, MAX_STEPS};
use crate::syntax::{Callee, Expr, Field, Kind, Operator, Type};

impl Inference {
    /// Infers `expr`, records its type in it, and gives that type.
    pub fn expr(&mut self, expr: &mut Expr) -> Result<Type, Error> {
        let outer = std::mem::replace(&mut self.line.line, expr.line);
        self.expressions += 1;
        if self.expressions > MAX_EXPRESSIONS {
            return self.error("the kernel is too large with its calls inlined: call from a loop");
        }
        if self.depth == MAX_DEPTH {
            return self.error(format!(
                "this nests over {MAX_DEPTH} deep: split it with `let`"
            ));
        }
        let stated = (expr.ty != Type::Unknown).then(|| self.stated(&expr.ty));
        self.depth += 1;
        let found = self.kind(&mut expr.kind, stated.as_ref())?;
        self.depth -= 1;
        self.spend(self.table.size(&found, MAX_STEPS))?;
        if let Some(stated) = &stated {
            self.expect(stated, &found)?;
        }
        expr.ty = found.clone();
        self.line.line = outer;
        Ok(found)
    }

    /// Infers an expression that must have the type `expected`.
    pub fn expr_of(&mut self, expected: &Type, expr: &mut Expr) -> Result<(), Error> {
        let found = self.expr(expr)?;
        let outer = std::mem::replace(&mut self.line.line, expr.line);
        self.expect(expected, &found)?;
        self.line.line = outer;
        Ok(())
    }

    /// The type of `expr`, or of what it refers to.
    fn operand(&mut self, expr: &mut Expr) -> Result<Type, Error> {
        let ty = self.expr(expr)?;
        Ok(self.table.target(&ty))
    }

    fn list(&mut self, list: &mut [Expr]) -> Result<Vec<Type>, Error> {
        list.iter_mut().map(|expr| self.expr(expr)).collect()
    }

    fn kind(&mut self, kind: &mut Kind, stated: Option<&Type>) -> Result<Type, Error> {
        Ok(match kind {
            Kind::Integer(_) => self.table.fresh(Class::Whole),
            Kind::Float(_) => self.table.fresh(Class::Float),
            Kind::Constant(constant) => Type::Scalar(constant.ty),
            Kind::Local(local) => match self.frame.locals.get(local.0) {
                Some(Some(ty)) => ty.clone(),
                _ => return self.error("this variable is used before it is declared"),
            },
            Kind::Tuple(parts) => Type::Tuple(self.list(parts)?),
            Kind::Array(elements) => {
                let element = self.fresh();
                (elements.iter_mut()).try_for_each(|expr| self.expr_of(&element, expr))?;
                Type::Fixed(element.into(), elements.len())
            }
            Kind::Repeat(element, length) => Type::Fixed(self.expr(element)?.into(), *length),
            Kind::Field(whole, field) => self.field(whole, *field)?,
            Kind::Index(array, index) => self.index(array, index)?,
            // A reference to a reference is the same reference, which makes every coercion exact.
            Kind::Reference(target) | Kind::MutableReference(target) => {
                Type::Reference(self.operand(target)?.into())
            }
            Kind::Dereference(reference) => self.operand(reference)?,
            Kind::Negate(operand) | Kind::Not(operand) => self.operand(operand)?,
            Kind::Binary(operator, left, right) => self.binary(*operator, left, right)?,
            Kind::Cast(value) => self.cast(value, stated)?,
            Kind::Call {
                callee,
                types,
                arguments,
            } => self.call(callee, types, arguments)?,
            Kind::Let(pattern, ty, value) => {
                *ty = self.stated(ty);
                value.iter_mut().try_for_each(|v| self.expr_of(ty, v))?;
                self.bind(pattern, ty)?;
                Type::UNIT
            }
            Kind::Assign(operator, target, value) => {
                let found = match operator {
                    Some(operator) => self.binary(*operator, target, value)?,
                    None => {
                        self.expr(target)?;
                        self.expr(value)?
                    }
                };
                let changed = match operator {
                    Some(_) => self.table.target(&target.ty),
                    None => target.ty.clone(),
                };
                self.expect(&changed, &found)?;
                Type::UNIT
            }
            Kind::Assert(condition, _) => {
                self.expr_of(&BOOL, condition)?;
                Type::UNIT
            }
            control => self.control(control)?,
        })
    }

    /// What `ty` is or refers to, when more than "some type" must be known of it.
    fn known(&mut self, ty: &Type) -> Result<Type, Error> {
        if self.table.class(&self.table.target(ty)) == Some(Class::Any) {
            self.settle()?;
        }
        let ty = self.table.target(ty);
        match self.table.class(&ty) {
            Some(Class::Any) => self.unknown_type(),
            _ => Ok(ty),
        }
    }

    fn field(&mut self, whole: &mut Expr, field: Field) -> Result<Type, Error> {
        let whole = self.expr(whole)?;
        let result = self.fresh();
        self.settle()?;
        self.require(Rule::Part {
            whole,
            field,
            result: result.clone(),
        })?;
        Ok(result)
    }

    fn index(&mut self, array: &mut Expr, index: &mut Expr) -> Result<Type, Error> {
        let (array, index) = (self.expr(array)?, self.expr(index)?);
        self.settle()?;
        let indices = match self.table.target(&index) {
            Type::Tuple(indices) => indices,
            Type::Fixed(index, count) => vec![*index; count.min(crate::launch::MAX_AXES + 1)],
            single => vec![single],
        };
        for index in &indices {
            if !matches!(self.table.outer(index), Type::Scalar(ty) if ty.is_integer()) {
                self.expect(&USIZE, index)?;
            }
        }
        let (mut element, mut left) = (array.clone(), indices.len());
        if let (Type::Array(only, 0), 0) = (self.table.target(&array), left) {
            return Ok(*only);
        }
        while left > 0 {
            (element, left) = match self.known(&element)? {
                Type::Fixed(element, _) => (*element, left - 1),
                Type::Array(element, axes) if (1..=left).contains(&axes) => (*element, left - axes),
                _ => {
                    return self.error(format!(
                        "{} cannot take {} indices: give an array one for each axis",
                        self.table.describe(&array),
                        indices.len()
                    ));
                }
            };
        }
        Ok(element)
    }

    fn binary(
        &mut self,
        operator: Operator,
        left: &mut Expr,
        right: &mut Expr,
    ) -> Result<Type, Error> {
        use Operator::*;
        let left = self.operand(left)?;
        let unreachable = self.frame.unreachable;
        let right = self.operand(right)?;
        match operator {
            Add | Subtract | Multiply | Divide => {
                let result = self.fresh();
                self.require(Rule::Arithmetic {
                    left,
                    right,
                    result: result.clone(),
                })?;
                Ok(result)
            }
            ShiftLeft | ShiftRight => Ok(left),
            Remainder | BitAnd | BitOr | BitXor => self.expect(&left, &right).map(|()| left),
            And | Or => {
                self.frame.unreachable = unreachable;
                self.expect(&BOOL, &left)?;
                self.expect(&BOOL, &right).map(|()| BOOL)
            }
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => {
                self.expect(&left, &right).map(|()| BOOL)
            }
        }
    }

    fn cast(&mut self, value: &mut Expr, target: Option<&Type>) -> Result<Type, Error> {
        let found = self.expr(value)?;
        let Some(target) = target else {
            return self.error("name the type of this cast");
        };
        // A literal that is cast directly has the target's type, if that is of its own kind.
        if let Type::Scalar(ty) = self.table.outer(target)
            && self.table.class(&found).is_some()
            && match innermost(value) {
                Kind::Integer(_) => ty.is_integer(),
                Kind::Float(_) => ty.is_float(),
                _ => false,
            }
        {
            self.expect(target, &found)?;
        }
        Ok(target.clone())
    }

    fn call(
        &mut self,
        callee: &mut Callee,
        types: &mut Vec<Type>,
        arguments: &mut [Expr],
    ) -> Result<Type, Error> {
        *types = types.iter().map(|ty| self.stated(ty)).collect();
        let arguments = self.list(arguments)?;
        let mut function = match callee {
            Callee::Builtin(name) if name.starts_with("random_") => match library::random(name) {
                Some(function) => Box::new(function),
                None => return self.error(format!("kernels have no `{name}`")),
            },
            Callee::Builtin(name) => {
                let name = *name;
                if types.is_empty() {
                    types.push(self.fresh());
                }
                let (owner, result) = (types[0].clone(), self.fresh());
                self.require(Rule::Builtin {
                    name,
                    owner,
                    arguments,
                    result: result.clone(),
                })?;
                return Ok(result);
            }
            Callee::Device(source) => Box::new((source.0)()),
            Callee::Inline(function) => function.clone(),
            Callee::Refused(why) => return self.error(why.clone()),
        };
        let result = self.function(&mut function, types, &arguments)?;
        *callee = Callee::Inline(function);
        Ok(result)
    }
}

/// What a cast's expectation reaches in `rustc`.
fn innermost(expr: &Expr) -> &Kind {
    match &expr.kind {
        Kind::Negate(inner)
        | Kind::Not(inner)
        | Kind::Block {
            value: Some(inner), ..
        } => innermost(inner),
        other => other,
    }
}
