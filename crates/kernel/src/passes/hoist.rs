//! Moves out of loops what is the same in every turn.

use std::collections::HashSet;

use crate::ir::{ArrayId, Builder, Operation, Program, Statement, ValueId, walk_mut};

/// Computes before each loop the values that do not change in it.
pub fn invariants(program: &mut Program) {
    run(program, &mut |_, _| false);
}

/// In a lifted program it moves loads too. A kernel's may fault, and so have to stay.
pub fn invariants_and_loads(mut program: Program) -> Program {
    let arrays = (0..program.arrays.len() as u32).map(|a| program.can_clamp(ArrayId(a)));
    let (can_clamp, mut moved) = (Vec::from_iter(arrays), HashSet::new());
    run(&mut program, &mut |array, value| {
        moved.extend(can_clamp[array.index()].then_some(value));
        can_clamp[array.index()]
    });
    let mut b = Builder::resume(program);
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, mut statement| {
        if let Statement::Load(value, place) = &mut statement
            && moved.contains(value)
        {
            b.clamp(place);
        }
        b.push(statement);
    });
    b.program
}

/// Whether a load that does not change is to be moved.
type MovesLoad<'a> = &'a mut dyn FnMut(ArrayId, ValueId) -> bool;

fn run(program: &mut Program, moves_load: MovesLoad) {
    let types = &program.values;
    let is_cheap = |value: ValueId, operation| {
        // It may be in an arm that is never taken.
        let is_division =
            matches!(operation, Operation::Binary(binary, ..) if binary.is_division());
        !types[value.index()].is_float() && !is_division
            || matches!(operation, Operation::Constant(_))
    };
    block(&mut program.body, &is_cheap, moves_load);
}

fn block(
    statements: &mut Vec<Statement>,
    is_cheap: &impl Fn(ValueId, Operation) -> bool,
    moves_load: MovesLoad,
) {
    for mut statement in std::mem::take(statements) {
        statement
            .blocks_mut()
            .for_each(|inner| block(inner, is_cheap, moves_load));
        if let Statement::Loop(_, body) = &mut statement {
            let (mut changing, mut set, mut stored) =
                (HashSet::new(), HashSet::new(), HashSet::new());
            walk_mut(body, &mut |inner| {
                changing.extend(inner.result_mut().copied());
                if let Statement::Declare(variable, _) | Statement::Set(variable, _) = inner {
                    set.insert(*variable);
                } else if let Statement::Store(place, _) = inner {
                    stored.insert(place.array);
                }
            });
            let mut moves = |inner: &Statement, is_certain: bool| {
                let is_fixed = !(inner.operands().iter()).any(|operand| changing.contains(operand));
                let (value, moves) = match *inner {
                    _ if !is_fixed => return false,
                    Statement::Let(_, Operation::Get(variable)) if set.contains(&variable) => {
                        return false;
                    }
                    Statement::Let(value, operation) => {
                        (value, is_certain || is_cheap(value, operation))
                    }
                    Statement::Load(value, ref place)
                        if is_certain && !stored.contains(&place.array) =>
                    {
                        (value, moves_load(place.array, value))
                    }
                    _ => return false,
                };
                moves && changing.remove(&value)
            };
            extract(body, true, &mut moves, statements);
        }
        statements.push(statement);
    }
}

/// Takes the statements that `moves` out of `block` and its branches.
fn extract(
    block: &mut Vec<Statement>,
    is_certain: bool,
    moves: &mut impl FnMut(&Statement, bool) -> bool,
    output: &mut Vec<Statement>,
) {
    for mut statement in std::mem::take(block) {
        // What could leave an inner loop has left it.
        if !matches!(statement, Statement::Loop(..)) {
            statement
                .blocks_mut()
                .for_each(|inner| extract(inner, false, moves, output));
        }
        match moves(&statement, is_certain) {
            true => output.push(statement),
            false => block.push(statement),
        }
    }
}
