//! Keeps a loop's counter in one scalar, although lanes leave the loop at different times.
//!
//! The lanes that are still in the loop all have the same count. Only what is read after the loop
//! differs, so that gets a variable of its own, which lanes set as they leave. Leaving then takes a
//! jump, which pays for 64-bit integers: they fill twice the registers, and often are indices.

use std::collections::HashSet;

use super::classify::{Class, Classes, Lanes};
use super::outline::Outline;
use crate::ir::{Kernel, Label, Operation, Program, Statement, ValueId, VariableId};
use crate::ir::{walk, walk_mut};

/// Each candidate costs a walk over the rest of its block.
const MOST_CANDIDATES: usize = 256;

/// `None` if the kernel has no such counter.
pub(super) fn separate(kernel: &Kernel) -> Option<Kernel> {
    let varying = |kernel: &Kernel| -> Vec<bool> {
        let classes = Classes::new(
            kernel,
            &Outline::new(kernel),
            Lanes::Items(kernel.lane_dimension()),
        );
        let variables = classes.variables.into_iter();
        variables.map(|class| class == Class::Varying).collect()
    };
    let is_wide = (kernel.variables.iter()).map(|ty| ty.is_integer() && ty.size() == 8);
    let mut chosen: Vec<_> = is_wide.zip(varying(kernel)).map(|(a, b)| a && b).collect();
    let candidates = chosen.iter_mut().filter(|chosen| **chosen);
    (candidates.skip(MOST_CANDIDATES)).for_each(|chosen| *chosen = false);
    let still_varying = varying(&rewritten(kernel, &chosen)?);
    (chosen.iter_mut().zip(still_varying)).for_each(|(chosen, varies)| *chosen &= !varies);
    rewritten(kernel, &chosen)
}

fn rewritten(kernel: &Kernel, chosen: &[bool]) -> Option<Kernel> {
    if !chosen.contains(&true) {
        return None;
    }
    let mut program = (**kernel).clone();
    let mut body = std::mem::take(&mut program.body);
    split_all(&mut program, &mut body, chosen);
    program.body = body;
    let has_changed = program.variables.len() > kernel.variables.len();
    has_changed.then(|| Kernel::new(program).ok()).flatten()
}

/// Splits each chosen variable of `block` after the first of its loops that sets it.
fn split_all(program: &mut Program, block: &mut Vec<Statement>, chosen: &[bool]) {
    let (mut declared, mut position) = (Vec::new(), 0);
    while position < block.len() {
        let mut set = HashSet::new();
        (block[position].blocks_mut()).for_each(|inner| split_all(program, inner, chosen));
        match &mut block[position] {
            &mut Statement::Declare(variable, first)
                if chosen.get(variable.index()) == Some(&true) =>
            {
                declared.push((variable, first));
            }
            Statement::Loop(_, body) => {
                walk(body, &mut |statement| {
                    if let Statement::Set(variable, _) = statement {
                        set.insert(*variable);
                    }
                });
            }
            _ => {}
        }
        for (counter, first) in declared.extract_if(.., |(variable, _)| set.contains(variable)) {
            let result = split(program, &mut block[position..], counter);
            block.insert(position, Statement::Declare(result, first));
            position += 1;
        }
        position += 1;
    }
}

/// `rest` is a loop and what follows it. Gives the variable that takes over from `counter`.
fn split(program: &mut Program, rest: &mut [Statement], counter: VariableId) -> VariableId {
    let [Statement::Loop(_, body), after @ ..] = rest else {
        unreachable!("only a loop sets a counter");
    };
    let result = VariableId(program.variables.len() as u32);
    program.variables.push(program.variables[counter.index()]);
    walk_mut(after, &mut |statement| {
        if let Statement::Let(_, Operation::Get(variable)) | Statement::Set(variable, _) = statement
            && *variable == counter
        {
            *variable = result;
        }
    });
    copy_on_leaving(program, body, &mut Vec::new(), counter, result);
    result
}

/// An exit to one of the labels `inside` stays in the loop.
fn copy_on_leaving(
    program: &mut Program,
    block: &mut Vec<Statement>,
    inside: &mut Vec<Label>,
    counter: VariableId,
    result: VariableId,
) {
    for statement in block.iter_mut() {
        match statement {
            Statement::Block(label, body) | Statement::Loop(label, body) => {
                inside.push(*label);
                copy_on_leaving(program, body, inside, counter, result);
                inside.pop();
            }
            other => (other.blocks_mut())
                .for_each(|arm| copy_on_leaving(program, arm, inside, counter, result)),
        }
    }
    let leaves = |last: &mut Statement| matches!(last, Statement::Exit(to) if !inside.contains(to));
    if let Some(exit) = block.pop_if(leaves) {
        let count = ValueId(program.values.len() as u32);
        program.values.push(program.variables[counter.index()]);
        let get = Statement::Let(count, Operation::Get(counter));
        block.extend([get, Statement::Set(result, count), exit]);
    }
}
