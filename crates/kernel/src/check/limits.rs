//! Bounds on the compiler's stack, memory and time. `docs/kernel-language.md` states them.

use std::panic::resume_unwind;

use crate::ir::{Maths, Operation, Statement};

/// The deepest nest of expressions and calls, which bounds the checker's stack.
pub const MAX_DEPTH: usize = 1000;
/// The most expressions of a kernel with its calls inlined, which can grow exponentially.
pub const MAX_EXPRESSIONS: usize = 200_000;
/// The most values before the passes. Unrolling and copying arrays multiply them.
pub const MAX_VALUES: usize = 500_000;
/// The most work in inference, and again in lowering. It counts what the others miss, such as the
/// parts of a tuple that doubles with each statement.
pub const MAX_STEPS: usize = 4_000_000;
/// The most elements of a shared or local array. A launch allows fewer.
pub const MAX_ELEMENTS: usize = 1 << 16;

/// The most statements after the passes.
const MAX_STATEMENTS: usize = 100_000;
/// Of branches and loops. Back ends recurse on their caller's stack, and Clang takes 256 braces.
const MAX_NESTING: usize = 200;
/// The CPU's code may keep any value at each barrier, so its size can be this product.
const MAX_BARRIERS_TIMES_STATEMENTS: usize = 4_000_000;

/// Enough for the deepest tree that inference accepts, in a build that is not optimised.
const STACK_BYTES: usize = 64 << 20;

/// Runs `work`, which recurses over a syntax tree, although the caller may be on a small stack.
pub fn on_large_stack<R: Send>(work: impl Fn() -> R + Sync) -> R {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        match thread.spawn_scoped(scope, &work) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_) => work(),
        }
    })
}

/// Says why a body that has been through the passes is too much for the back ends.
pub fn check_body(body: &[Statement]) -> Result<(), String> {
    let (mut statements, mut barriers) = (0, 0);
    let mut pending = vec![(body, 0)];
    while let Some((block, depth)) = pending.pop() {
        if depth > MAX_NESTING {
            return Err(format!(
                "the kernel's branches and loops nest over {MAX_NESTING} deep: end some before \
                 the next begin, or look the value up in an array"
            ));
        }
        statements += block.len();
        for statement in block {
            pending.extend(statement.blocks().map(|inner| (inner, depth + 1)));
            match statement {
                Statement::Barrier(_) | Statement::Shuffle { .. } => barriers += 1,
                Statement::Let(_, Operation::Maths(..)) => statements += Maths::OPERATIONS,
                _ => {}
            }
        }
    }
    if statements > MAX_STATEMENTS {
        return Err(format!(
            "the kernel is too large: it has {statements} operations, and the limit is \
             {MAX_STATEMENTS}. Use loops, and pass arrays by reference"
        ));
    }
    if statements.saturating_mul(barriers) > MAX_BARRIERS_TIMES_STATEMENTS {
        return Err(format!(
            "the kernel is too large: it has {barriers} barriers and shuffles among {statements} \
             operations. Put them in a loop"
        ));
    }
    Ok(())
}
