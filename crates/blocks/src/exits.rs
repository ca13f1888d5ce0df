//! Rearranges a kernel so that lanes which leave a loop cost nothing to those that stay.
//!
//! If a variable is read after a loop, each `Set` in the loop has to keep the lanes that have left.
//! That costs a blend, and even a counter then differs between lanes. So the loop gets a copy of the
//! variable, and lanes write that back as they leave.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use anabranch_kernel::ir::{Builder, Label, Operation, Program, Statement, VariableId, walk};

/// Each exit writes every variable back, so a loop with more of them is left as it is.
const MOST_EXITS: usize = 4;

pub fn rearrange(program: &Program) -> Program {
    let mut reads = Uses::of(&program.body).reads;
    let mut b = Builder::resume(program.clone());
    let body = take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, statement| match statement {
        Statement::Loop(label, body) => copy_variables(b, label, body, &mut reads),
        mut statement => {
            // The lanes that stay go on outside the branch, where none waits for them.
            let mut rest = Vec::new();
            if let Statement::If {
                then, otherwise, ..
            } = &mut statement
            {
                match [then.last(), otherwise.last()] {
                    [Some(Statement::Exit(_)), _] => rest = take(otherwise),
                    [_, Some(Statement::Exit(_))] => rest = take(then),
                    _ => {}
                }
            }
            b.push(statement);
            b.program.body.append(&mut rest);
        }
    });
    b.program
}

#[derive(Default)]
struct Uses {
    reads: BTreeMap<VariableId, usize>,
    /// The variables that it sets but does not declare.
    changed: BTreeSet<VariableId>,
    /// The targets of the exits that leave it.
    exits: Vec<Label>,
}

impl Uses {
    fn of(block: &[Statement]) -> Self {
        let (mut uses, mut own, mut labels) = (Self::default(), BTreeSet::new(), BTreeSet::new());
        walk(block, &mut |statement| match *statement {
            Statement::Let(_, Operation::Get(read)) => *uses.reads.entry(read).or_default() += 1,
            Statement::Declare(variable, _) => drop(own.insert(variable)),
            Statement::Set(set, _) if !own.contains(&set) => drop(uses.changed.insert(set)),
            Statement::Block(label, _) | Statement::Loop(label, _) => drop(labels.insert(label)),
            Statement::Exit(label) if !labels.contains(&label) => uses.exits.push(label),
            _ => {}
        });
        uses
    }
}

/// Writes the loop. `reads` counts those of each variable in the whole kernel.
fn copy_variables(
    b: &mut Builder,
    label: Label,
    body: Vec<Statement>,
    reads: &mut BTreeMap<VariableId, usize>,
) {
    let (uses, mut copies) = (Uses::of(&body), BTreeMap::new());
    for variable in uses.changed {
        let inside = uses.reads.get(&variable).unwrap_or(&0);
        let all = reads.entry(variable).or_default();
        if *all > *inside && uses.exits.len() <= MOST_EXITS {
            *all = *all - inside + 1;
            let first = b.get(variable);
            copies.insert(variable, b.declare(first));
        }
    }
    let body = b.rewrite(body, &mut |b, mut statement| {
        if let Some(variable) = statement.variable_mut() {
            *variable = *copies.get(variable).unwrap_or(variable);
        } else if matches!(statement, Statement::Exit(target) if uses.exits.contains(&target)) {
            for (&variable, &copy) in &copies {
                let last = b.get(copy);
                b.set(variable, last);
            }
        }
        b.push(statement);
    });
    b.push(Statement::Loop(label, body));
}
