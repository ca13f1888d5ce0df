//! Rewrites of the IR that every target shares. None changes a result's bits or hides a fault.

mod algebra;
mod compact;
mod conditions;
mod constants;
mod dead;
mod elements;
mod exits;
mod finish;
mod hoist;
mod locals;
mod maths;
mod origin;
mod ranges;
mod recurrences;
mod reduce;
mod selects;
mod shuffles;
mod simplify;
mod unswitch;

pub use finish::finish;
pub use maths::expand_maths;
pub use origin::add_origin;
pub use ranges::{Analysis, Arguments, Proof, Touched};
pub use reduce::{Misuse, Reduction, Teams, Varying};
pub use shuffles::lower_shuffles;
pub(crate) use unswitch::unswitch;

use crate::ir::Program;

/// Each round flattens one level of nested branches. Few kernels need more than four.
const MAX_ROUNDS: usize = 12;

/// Simplifies a program that is valid, except perhaps for barriers that diverge.
pub fn optimise(program: &mut Program) {
    exits::restructure(&mut program.body);
    simplify::simplify(program);
    locals::promote(program);
    for _ in 0..MAX_ROUNDS {
        let before = program.body.clone();
        exits::restructure(&mut program.body);
        constants::propagate(program);
        simplify::simplify(program);
        dead::remove(program);
        selects::flatten(program);
        conditions::nest(program);
        if program.body == before {
            break;
        }
    }
    compact::renumber(program);
}
