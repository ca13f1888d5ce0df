//! Finds the variables that only ever hold one constant, such as the step of two views that a loop
//! swaps. `simplify` cannot, since it forgets a variable at the start of a loop that sets it.

use crate::Constant;
use crate::interpret::evaluate;
use crate::ir::{Operation, Program, Statement, walk, walk_mut};

/// Each round carries a change once round a loop. A kernel that needs more keeps its variables.
const MAX_ROUNDS: usize = 8;

pub fn propagate(program: &mut Program) {
    let mut values: Vec<Option<Constant>> = vec![None; program.values.len()];
    let mut variables = vec![None; program.variables.len()];
    let mut varies = vec![false; program.variables.len()];
    for _ in 0..MAX_ROUNDS {
        let mut has_changed = false;
        walk(&program.body, &mut |statement| match *statement {
            Statement::Let(value, Operation::Get(variable)) => {
                values[value.index()] = variables[variable.index()];
            }
            Statement::Let(value, operation) => {
                let ty = program.values[value.index()];
                values[value.index()] = evaluate(operation, ty, |v| values[v.index()]);
            }
            Statement::Declare(variable, value) => {
                let x = variable.index();
                variables[x] = values[value.index()].filter(|_| !varies[x]);
            }
            Statement::Set(variable, value) => {
                let x = variable.index();
                if variables[x].is_some() && variables[x] != values[value.index()] {
                    (variables[x], varies[x], has_changed) = (None, true, true);
                }
            }
            _ => {}
        });
        if !has_changed {
            return walk_mut(&mut program.body, &mut |statement| {
                if let Statement::Let(value, operation @ Operation::Get(_)) = statement
                    && let Some(constant) = values[value.index()]
                {
                    *operation = Operation::Constant(constant);
                }
            });
        }
    }
}
