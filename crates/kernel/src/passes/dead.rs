//! Removes the values and variables that nothing needs. A load stays, because it may fault.

use crate::ir::{Operation, Program, Statement, walk_mut};

pub fn remove(program: &mut Program) {
    // One graph has a node for each value, and after those one for each variable.
    let first_variable = program.values.len();
    let mut needs = vec![Vec::new(); first_variable + program.variables.len()];
    let node = |statement: &Statement| match statement {
        Statement::Let(value, _) => Some(value.index()),
        Statement::Declare(variable, _) | Statement::Set(variable, _) => {
            Some(first_variable + variable.index())
        }
        _ => None,
    };
    let mut pending = Vec::new();
    walk_mut(&mut program.body, &mut |statement| {
        let list = node(statement).map_or(&mut pending, |node| &mut needs[node]);
        statement.visit_operands(|value| list.push(value.index()));
        if let Statement::Let(_, Operation::Get(variable)) = statement {
            list.push(first_variable + variable.index());
        }
    });
    let mut live = vec![false; needs.len()];
    while let Some(node) = pending.pop() {
        live[node] = true;
        pending.append(&mut needs[node]);
    }
    sweep(&mut program.body, &|s| {
        node(s).is_none_or(|node| live[node])
    });
}

fn sweep(block: &mut Vec<Statement>, is_live: &impl Fn(&Statement) -> bool) {
    block.retain_mut(|statement| {
        (statement.blocks_mut()).for_each(|inner| sweep(inner, is_live));
        match statement {
            Statement::If {
                then, otherwise, ..
            } => !(then.is_empty() && otherwise.is_empty()),
            other => is_live(other),
        }
    });
}
