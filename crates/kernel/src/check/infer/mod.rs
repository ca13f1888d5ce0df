//! Gives every expression a type, by unification, as `rustc` does.
//!
//! Each call gets its own copy of the callee, which is inferred together with its caller. So a
//! parameter needs no declared type, and a literal can take its width from inside a callee.

mod builtins;
mod control;
mod expressions;
mod rules;
mod table;
mod views;

pub use views::gives_view;

use std::sync::Arc;

use super::Error;
use super::limits::MAX_STEPS;
use crate::syntax::{Callee, Function, Kind, Pattern, Type};
use crate::{Line, Type as Scalar};
use control::Target;
use rules::Rule;
use table::{Class, Table};

const BOOL: Type = Type::Scalar(Scalar::Bool);
const USIZE: Type = Type::Scalar(Scalar::U64);

/// Completes the types of `function`, for arguments of these types.
pub fn infer(mut function: Function, arguments: &[Type]) -> Result<Function, Error> {
    let mut inference = Inference {
        table: Table::default(),
        waiting: Vec::new(),
        frame: Frame::default(),
        callers: Vec::new(),
        line: function.start(),
        expressions: 0,
        steps: 0,
        depth: 0,
    };
    inference.function(&mut function, &[], arguments)?;
    inference.conclude()?;
    resolve(&inference.table, &mut function);
    Ok(function)
}

struct Inference {
    table: Table,
    /// Rules that need a type which is not known yet.
    waiting: Vec<(Line, Rule)>,
    frame: Frame,
    /// The functions being inferred, outermost first.
    callers: Vec<Caller>,
    /// Where an error would be.
    line: Line,
    expressions: usize,
    /// The parts of all expressions' types, and the attempts at rules that wait.
    steps: usize,
    depth: usize,
}

#[derive(PartialEq)]
struct Caller {
    name: String,
    identity: String,
    line: u32,
}

/// The state of one function.
#[derive(Default)]
struct Frame {
    generics: Vec<Type>,
    locals: Vec<Option<Type>>,
    /// What `return`, `break` and `continue` can leave, outermost first.
    targets: Vec<Target>,
    /// Whether no path reaches this point, so that a block ending here may have any type.
    unreachable: bool,
}

impl Inference {
    fn error<T>(&self, message: impl Into<String>) -> Result<T, Error> {
        Err(Error {
            line: self.line.clone(),
            message: message.into(),
        })
    }

    fn spend(&mut self, steps: usize) -> Result<(), Error> {
        self.steps += steps;
        match self.steps > MAX_STEPS {
            true => self.error("the kernel's types are too large: use arrays in place of tuples"),
            false => Ok(()),
        }
    }

    fn fresh(&mut self) -> Type {
        self.table.fresh(Class::Any)
    }

    fn expect(&mut self, expected: &Type, found: &Type) -> Result<(), Error> {
        if self.table.unify(expected, found) {
            return Ok(());
        }
        let is_scalar = |ty| matches!(self.table.outer(ty), Type::Scalar(_) | Type::Variable(_));
        let advice = match is_scalar(expected) && is_scalar(found) {
            true => ": convert one of them with a cast",
            false => "",
        };
        let (expected, found) = (self.table.describe(expected), self.table.describe(found));
        self.error(format!("expected {expected}, found {found}{advice}"))
    }

    /// A type from the source of the current function, in terms of the table.
    fn stated(&mut self, ty: &Type) -> Type {
        match ty {
            Type::Variable(position) if *position < self.frame.generics.len() => {
                self.frame.generics[*position].clone()
            }
            Type::Unknown | Type::Variable(_) => self.fresh(),
            Type::Reference(target) if matches!(**target, Type::Reference(_)) => {
                self.stated(target)
            }
            other => other.map(|inner| self.stated(inner)),
        }
    }

    /// Infers one call of `function`, and gives the type of its result.
    fn function(
        &mut self,
        function: &mut Function,
        types: &[Type],
        arguments: &[Type],
    ) -> Result<Type, Error> {
        self.enter(function, arguments.len())?;
        let frame = Frame {
            generics: (0..function.generics)
                .map(|position| types.get(position).cloned().unwrap_or_else(|| self.fresh()))
                .collect(),
            locals: vec![None; function.locals.len()],
            ..Frame::default()
        };
        let outer = std::mem::replace(&mut self.frame, frame);
        for ((pattern, ty), argument) in function.parameters.iter_mut().zip(arguments) {
            *ty = self.stated(ty);
            self.expect(ty, argument)?;
            self.bind(pattern, ty)?;
        }
        function.result = self.stated(&function.result);
        self.frame.targets.push(Target::function(&function.result));
        let file = std::mem::replace(&mut self.line.file, Arc::clone(&function.file));
        let line = self.line.line;
        self.expr_of(&function.result, &mut function.body)?;
        (self.frame, self.line) = (outer, Line { file, line });
        self.callers.pop();
        Ok(function.result.clone())
    }

    fn enter(&mut self, function: &Function, arguments: usize) -> Result<(), Error> {
        let (name, parameters) = (&function.name, function.parameters.len());
        let callee = Caller {
            name: name.clone(),
            identity: function.identity.clone(),
            line: function.line,
        };
        if let Some(first) = self.callers.iter().position(|caller| *caller == callee) {
            let cycle = self.callers[first..].iter();
            let cycle: String = cycle.map(|c| format!("`{}` calls ", c.name)).collect();
            return self.error(format!(
                "kernels have no recursion, but {cycle}`{name}`: use a loop"
            ));
        }
        if parameters != arguments {
            return self.error(format!(
                "`{name}` takes {parameters} arguments, and is given {arguments}"
            ));
        }
        self.callers.push(callee);
        Ok(())
    }

    fn bind(&mut self, pattern: &Pattern, ty: &Type) -> Result<(), Error> {
        let (parts, whole) = match pattern {
            Pattern::Ignore => return Ok(()),
            Pattern::Bind(local) => {
                let Some(slot) = self.frame.locals.get_mut(local.0) else {
                    return self.error("this variable is not in its function's list");
                };
                *slot = Some(ty.clone());
                return Ok(());
            }
            Pattern::Tuple(parts) => {
                let types = parts.iter().map(|_| self.fresh()).collect();
                (parts, Type::Tuple(types))
            }
            Pattern::Array(parts) => (parts, Type::Fixed(self.fresh().into(), parts.len())),
        };
        if matches!(self.table.outer(ty), Type::Reference(_)) {
            return self.error("a pattern cannot take a reference apart: put `*` before the value");
        }
        self.expect(&whole, ty)?;
        (parts.iter().zip(whole.inner().iter().cycle()))
            .try_for_each(|(part, ty)| self.bind(part, ty))
    }

    /// Gives the literals that met no type Rust's defaults.
    fn conclude(&mut self) -> Result<(), Error> {
        self.settle()?;
        self.refuse_untyped_conversions()?;
        (self.table).default_to(Class::Whole, &Type::Scalar(Scalar::I32));
        (self.table).default_to(Class::Float, &Type::Scalar(Scalar::F64));
        self.settle()?;
        if let Some((line, _)) = self.waiting.pop() {
            self.line = line;
            return self.unknown_type();
        }
        self.table.default_to(Class::Any, &Type::UNIT);
        Ok(())
    }

    fn unknown_type<T>(&self) -> Result<T, Error> {
        self.error("the type of this value is not known here: state it in a `let`")
    }
}

/// Replaces every variable of the table in `function`.
fn resolve(table: &Table, function: &mut Function) {
    function.result = table.resolve(&function.result);
    for (_, ty) in &mut function.parameters {
        *ty = table.resolve(ty);
    }
    let mut pending = vec![&mut function.body];
    while let Some(expr) = pending.pop() {
        expr.ty = table.resolve(&expr.ty);
        match &mut expr.kind {
            Kind::Let(_, ty, _) => *ty = table.resolve(ty),
            Kind::Call { callee, types, .. } => {
                types.iter_mut().for_each(|ty| *ty = table.resolve(ty));
                if let Callee::Inline(callee) = callee {
                    resolve(table, callee);
                }
            }
            _ => {}
        }
        expr.kind.operands(&mut pending);
    }
}
