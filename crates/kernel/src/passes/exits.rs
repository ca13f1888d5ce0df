//! Turns jumps out of blocks into `else` arms, which lanes run with less masking.

use crate::ir::{Label, Statement, any};

/// Each guard that is rewritten nests what follows it one level deeper.
const MAX_GUARDS: usize = 16;

/// Also dissolves the blocks that nothing leaves.
pub fn restructure(block: &mut Vec<Statement>) {
    for mut statement in std::mem::take(block) {
        statement.blocks_mut().for_each(restructure);
        match statement {
            Statement::Block(label, mut body) => {
                fall_out(&mut body, label, MAX_GUARDS);
                match any(&body, |s| *s == Statement::Exit(label)) {
                    true => block.push(Statement::Block(label, body)),
                    false => block.append(&mut body),
                }
            }
            other => block.push(other),
        }
        if ends_in_exit(block) {
            break;
        }
    }
}

pub fn ends_in_exit(block: &[Statement]) -> bool {
    matches!(block.last(), Some(Statement::Exit(_)))
}

/// Removes exits to `label` from `block`, whose end is also that label's.
fn fall_out(block: &mut Vec<Statement>, label: Label, guards: usize) {
    let leaves = |arm: &[Statement]| arm.last() == Some(&Statement::Exit(label));
    let guard = block.iter().position(
        |s| matches!(s, Statement::If { then, otherwise, .. } if leaves(then) || leaves(otherwise)),
    );
    if let Some(guard) = guard.filter(|_| guards > 0) {
        let rest = block.split_off(guard + 1);
        if let Some(arm) = block[guard].blocks_mut().find(|arm| !ends_in_exit(arm)) {
            arm.extend(rest);
        }
    }
    match block.last_mut() {
        Some(Statement::Exit(target)) if *target == label => drop(block.pop()),
        Some(last @ (Statement::If { .. } | Statement::Block(..))) => {
            (last.blocks_mut()).for_each(|inner| fall_out(inner, label, guards.saturating_sub(1)));
        }
        _ => {}
    }
}
