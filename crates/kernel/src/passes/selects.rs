//! Replaces a branch between a few pure operations with both arms and a choice of their results.

use std::collections::{BTreeMap, BTreeSet};

use crate::Type;
use crate::ir::{Binary, Operation, Program, Statement, Unary, ValueId, VariableId};

/// The most work in both arms together, in cheap operations.
const MAX_COST: usize = 12;

pub fn flatten(program: &mut Program) {
    block(&mut program.body, &mut program.values);
}

fn block(statements: &mut Vec<Statement>, types: &mut Vec<Type>) {
    for mut statement in std::mem::take(statements) {
        (statement.blocks_mut()).for_each(|inner| block(inner, types));
        match statement {
            Statement::If {
                condition,
                then,
                otherwise,
            } if (cost(&then, types).zip(cost(&otherwise, types)))
                .is_some_and(|(a, b)| a + b <= MAX_COST) =>
            {
                speculate(condition, [then, otherwise], statements, types);
            }
            other => statements.push(other),
        }
    }
}

/// `None` if the arm has an effect, or reads a variable after setting it.
fn cost(arm: &[Statement], types: &[Type]) -> Option<usize> {
    let (mut set, mut total) = (BTreeSet::new(), 0);
    for statement in arm {
        total += match statement {
            Statement::Set(variable, _) => {
                set.insert(variable);
                0
            }
            Statement::Let(value, operation) => match operation {
                Operation::Get(variable) if set.contains(variable) => return None,
                Operation::Maths(..) => return None,
                Operation::Get(_) | Operation::Constant(_) | Operation::Reinterpret(_) => 0,
                Operation::Binary(binary, ..)
                    if binary.is_division() && types[value.index()].is_integer() =>
                {
                    return None;
                }
                Operation::Binary(Binary::Divide, ..) | Operation::Unary(Unary::Sqrt, _) => 4,
                _ => 1,
            },
            _ => return None,
        };
    }
    Some(total)
}

fn speculate(
    condition: ValueId,
    arms: [Vec<Statement>; 2],
    output: &mut Vec<Statement>,
    types: &mut Vec<Type>,
) {
    let mut outcomes = BTreeMap::<VariableId, (Type, [Option<ValueId>; 2])>::new();
    for (side, arm) in arms.into_iter().enumerate() {
        for statement in arm {
            match statement {
                Statement::Set(variable, value) => {
                    let unset = (types[value.index()], [None; 2]);
                    outcomes.entry(variable).or_insert(unset).1[side] = Some(value);
                }
                pure => output.push(pure),
            }
        }
    }
    for (variable, (ty, values)) in outcomes {
        let mut define = |operation| {
            let value = ValueId(types.len() as u32);
            types.push(ty);
            output.push(Statement::Let(value, operation));
            value
        };
        let [then, otherwise] =
            values.map(|v| v.unwrap_or_else(|| define(Operation::Get(variable))));
        let chosen = define(Operation::Select(condition, then, otherwise));
        output.push(Statement::Set(variable, chosen));
    }
}
