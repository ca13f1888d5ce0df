//! From a syntax tree and a signature to a validated kernel.
//!
//! `infer` puts a copy of each called function into the tree and gives every expression a type.
//! `lower` turns that into IR, and the shared passes simplify it. `convergence` then deals with the
//! barriers that only some items may reach.

mod aliases;
mod convergence;
mod infer;
mod library;
mod limits;
mod lower;

pub use limits::on_large_stack;
pub(crate) use lower::methods::spell_out;

use crate::syntax::{self, Type};
use crate::{Line, Signature, ir, passes};

/// Why a function is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {message}")]
pub struct Error {
    /// Where the user wrote what is wrong.
    pub line: Line,
    /// What is wrong, and what to write instead.
    pub message: String,
}

/// Compiles `function` for one signature.
pub fn check(function: &syntax::Function, signature: &Signature) -> Result<ir::Kernel, Error> {
    on_large_stack(|| compile(function, signature))
}

fn compile(function: &syntax::Function, signature: &Signature) -> Result<ir::Kernel, Error> {
    let start = function.start();
    let arguments: Vec<Type> = signature.parameters.iter().map(|&p| p.into()).collect();
    let typed = infer::infer(function.clone(), &arguments)?;
    if typed.result != Type::UNIT {
        return Err(Error {
            line: start,
            message: "a kernel returns nothing: store the result in an array".to_owned(),
        });
    }
    let (mut program, chooses_arrays) = lower::lower(&typed, signature)?;
    passes::optimise(&mut program);
    program = convergence::converge(program, function.barriers_anywhere)?;
    if chooses_arrays {
        program = passes::unswitch(program);
    }
    limits::check_body(&program.body).map_err(|message| Error {
        line: start.clone(),
        message,
    })?;
    ir::Kernel::new(program).map_err(|invalid| Error {
        line: invalid.line().cloned().unwrap_or(start),
        message: invalid.to_string(),
    })
}
