//! The syntax tree that every front end builds.
//!
//! It holds no names to look up and needs no types: a front end states those that its source does,
//! and leaves the rest [`Type::Unknown`]. Everything is an expression, and has Rust's meaning.

mod expression;
mod types;

pub use expression::{Callee, Expr, Field, Kind, Operator, Range, Source};
pub use types::Type;

use std::sync::Arc;

use crate::Line;

/// A kernel or a device function.
#[derive(Clone, Debug)]
pub struct Function {
    /// The user's name for it.
    pub name: String,
    /// Tells it from every other function that starts on a line of the same number.
    pub identity: String,
    /// The path of its source.
    pub file: Arc<str>,
    /// Where it starts.
    pub line: u32,
    /// How many type parameters it has. Each is a [`Type::Variable`].
    pub generics: usize,
    /// Its variables, with those that the parameters bind.
    pub locals: Vec<Local>,
    /// What it takes.
    pub parameters: Vec<(Pattern, Type)>,
    /// What it gives. A kernel gives [`Type::UNIT`].
    pub result: Type,
    /// What it does.
    pub body: Expr,
    /// Of a kernel: whether any of a group's items may stay away from a barrier, a shuffle or a
    /// ballot, and its groups may have any size.
    pub barriers_anywhere: bool,
}

impl Function {
    /// Where it starts.
    pub(crate) fn start(&self) -> Line {
        let (file, line) = (self.file.clone(), self.line);
        Line { file, line }
    }

    /// Puts all of it on one line, so that a front end's own function fails at its user's line.
    pub fn relocate(&mut self, file: Arc<str>, line: u32) {
        (self.file, self.line) = (file, line);
        let mut pending = vec![&mut self.body];
        while let Some(expr) = pending.pop() {
            expr.line = line;
            expr.kind.operands(&mut pending);
        }
    }
}

/// Builds the tree of a kernel written in Rust.
pub type Build = fn() -> Function;

/// A variable.
#[derive(Clone, Debug)]
pub struct Local {
    /// The user's name for it.
    pub name: String,
    /// Whether it can be assigned to, once it has a value.
    pub mutable: bool,
}

/// An index into [`Function::locals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalId(pub usize);

impl LocalId {
    /// Adds a variable to `locals`.
    pub fn new(locals: &mut Vec<Local>, name: &str, mutable: bool) -> Self {
        let name = name.to_owned();
        locals.push(Local { name, mutable });
        Self(locals.len() - 1)
    }
}

/// Gives names to a value, or to its parts.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// Drops it.
    Ignore,
    /// Starts a variable.
    Bind(LocalId),
    /// Takes a tuple apart.
    Tuple(Vec<Pattern>),
    /// Takes an array of fixed length apart.
    Array(Vec<Pattern>),
}
