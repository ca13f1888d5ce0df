//! Makes a copy of a short inner loop for each array that its views can be of.
//!
//! An access through a view that is chosen at run time is a branch, and a branch keeps a loop from
//! being vectorised. If the choice does not change in the loop, it can be made once, outside.

use std::collections::{HashMap, HashSet};

use super::{hoist, optimise};
use crate::Type;
use crate::ir::uniformity::divergent_barrier;
use crate::ir::{Builder, Program, Statement, ValueId, VariableId, any, walk, walk_mut};

/// The most statements of all copies of one loop. Items that choose differently run them in turn.
const MAX_STATEMENTS: usize = 400;

/// `program`, with its loops copied if that leaves it valid.
pub fn unswitch(program: Program) -> Program {
    let mut b = Builder::resume(program.clone());
    hoist::invariants(&mut b.program);
    optimise(&mut b.program);
    let (body, mut has_copied) = (std::mem::take(&mut b.program.body), false);
    b.program.body = b.rewrite(body, &mut |b, statement| {
        let choices = choices(&statement);
        has_copied |= !choices.is_empty();
        copies(b, statement, &choices);
    });
    optimise(&mut b.program);
    // A variable that the copies set differs between items, as far as the validator can tell.
    match has_copied && divergent_barrier(&b.program, None).is_none() {
        true => b.program,
        false => program,
    }
}

/// The conditions from outside an innermost loop that choose between accesses in it, if few enough.
fn choices(statement: &Statement) -> Vec<ValueId> {
    use Statement::{Barrier, If, Loop, Shuffle};
    let Loop(_, body) = statement else {
        return Vec::new();
    };
    if any(body, |s| {
        matches!(s, Loop(..) | Barrier(_) | Shuffle { .. })
    }) {
        return Vec::new();
    }
    let (mut inside, mut size) = (HashSet::new(), 0_usize);
    walk_mut(&mut body.clone(), &mut |inner| {
        inside.extend(inner.result_mut().copied());
        size += 1;
    });
    let mut found = Vec::new();
    walk(body, &mut |inner| {
        if let If { condition, .. } = inner
            && inner.blocks().all(|arm| any(arm, |s| s.place().is_some()))
            && inside.insert(*condition)
        {
            found.push(*condition);
        }
    });
    found.truncate((MAX_STATEMENTS / size.max(1)).max(1).ilog2() as usize);
    found
}

fn copies(b: &mut Builder, the_loop: Statement, choices: &[ValueId]) {
    let Some((&condition, rest)) = choices.split_first() else {
        return b.push(the_loop);
    };
    let [then, otherwise] = [1, 0].map(|truth| {
        let outer = std::mem::take(&mut b.program.body);
        let known = b.constant(Type::Bool, truth);
        let copy = renamed(b, &the_loop, HashMap::from([(condition, known)]));
        copies(b, copy, rest);
        std::mem::replace(&mut b.program.body, outer)
    });
    b.push(Statement::If {
        condition,
        then,
        otherwise,
    });
}

/// A copy of `statement` with ids of its own for all that it defines, and with `values` replaced.
fn renamed(
    b: &mut Builder,
    statement: &Statement,
    mut values: HashMap<ValueId, ValueId>,
) -> Statement {
    let (mut copy, mut variables, mut labels) = (statement.clone(), HashMap::new(), HashMap::new());
    walk_mut(std::slice::from_mut(&mut copy), &mut |inner| {
        inner.visit_operands(|value| *value = *values.get(value).unwrap_or(value));
        if let Some(result) = inner.result_mut() {
            let new = b.new_value(b.type_of(*result));
            values.insert(std::mem::replace(result, new), new);
        }
        match inner {
            Statement::Declare(variable, _) => {
                let types = &mut b.program.variables;
                variables.insert(*variable, VariableId(types.len() as u32));
                types.push(types[variable.index()]);
            }
            Statement::Block(label, _) | Statement::Loop(label, _) => {
                *label = *labels.entry(*label).or_insert(b.new_label());
            }
            Statement::Exit(label) => *label = *labels.get(label).unwrap_or(label),
            _ => {}
        }
        if let Some(variable) = inner.variable_mut() {
            *variable = *variables.get(variable).unwrap_or(variable);
        }
        if let Some(site) = inner.site_mut() {
            b.program.sites.push(b.program.sites[site.index()].clone());
            site.0 = b.program.sites.len() as u32 - 1;
        }
    });
    copy
}
