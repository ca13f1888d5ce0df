//! Makes a kernel in which some items miss a barrier into one in which none does.
//!
//! Back ends need every item of a group at every barrier and shuffle. So an item that would miss one
//! comes along with its work turned off, until it is back at the point where it would have gone on.
//!
//! That is what the source says if such an item has nothing left to do, and any kernel may rely on
//! it. Otherwise it is one reading among several, and a kernel must ask for it.

mod masks;
mod stretch;
mod vote;

use std::collections::HashSet;

use super::Error;
use crate::ir::uniformity::{self, DIVERGENT};
use crate::ir::{
    Builder, Label, Operation, Program, SiteId, Statement, Unary, ValueId, any, walk, walk_mut,
};
use crate::passes;

/// Leaves a program with no divergent barrier exactly as it is.
pub fn converge(program: Program, barriers_anywhere: bool) -> Result<Program, Error> {
    if uniformity::divergent_barrier(&program, None).is_none() {
        return Ok(program);
    }
    let mut builder = Builder::resume(program);
    let (end, body) = (
        builder.new_label(),
        std::mem::take(&mut builder.program.body),
    );
    let mut returns = Returns {
        builder,
        end,
        last: HashSet::from([end]),
    };
    let body = returns.block(body, true);
    let mut program = returns.builder.program;
    program.body = vec![Statement::Block(end, body)];
    if !barriers_anywhere && let Some(site) = uniformity::divergent_barrier(&program, Some(end)) {
        return Err(Error {
            line: program.sites[site.index()].line.clone(),
            message: DIVERGENT.to_owned(),
        });
    }
    let mut program = masks::apply(&program);
    passes::optimise(&mut program);
    Ok(program)
}

fn synchronises(block: &[Statement]) -> bool {
    any(block, |s| {
        matches!(s, Statement::Barrier(_) | Statement::Shuffle { .. })
    })
}

/// The sites that have two barriers, which are the parts of one operation such as a ballot.
fn paired_sites(block: &[Statement]) -> HashSet<SiteId> {
    let (mut seen, mut paired) = (HashSet::new(), HashSet::new());
    walk(block, &mut |statement| {
        if let Statement::Barrier(site) = *statement
            && !seen.insert(site)
        {
            paired.insert(site);
        }
    });
    paired
}

/// Runs what `write` writes if `condition` is true.
pub fn when(b: &mut Builder, condition: ValueId, write: impl FnOnce(&mut Builder)) {
    let outer = std::mem::take(&mut b.program.body);
    write(b);
    let then = std::mem::replace(&mut b.program.body, outer);
    b.push(Statement::If {
        condition,
        then,
        otherwise: Vec::new(),
    });
}

/// Spells each way of having nothing left to do as an exit to `end`.
struct Returns {
    builder: Builder,
    end: Label,
    /// The blocks and loops that nothing follows.
    last: HashSet<Label>,
}

impl Returns {
    /// `is_last` says that nothing follows `block`.
    fn block(&mut self, mut block: Vec<Statement>, is_last: bool) -> Vec<Statement> {
        let mut output = Vec::new();
        block.reverse();
        while let Some(mut statement) = block.pop() {
            let is_last = match block.last() {
                Some(next) => matches!(next, Statement::Exit(label) if self.last.contains(label)),
                None => is_last,
            };
            if let Statement::Block(label, _) | Statement::Loop(label, _) = statement
                && is_last
            {
                self.last.insert(label);
            }
            if !synchronises(std::slice::from_ref(&statement)) {
                self.retarget(&mut statement);
            } else if let Some((guard, rest)) = self.unnest(&mut statement, is_last) {
                block.extend(rest.into_iter().rev().chain(guard.into_iter().rev()));
                continue;
            } else {
                let is_last = is_last && !matches!(statement, Statement::Loop(..));
                for inner in statement.blocks_mut() {
                    *inner = self.block(std::mem::take(inner), is_last);
                }
            }
            output.push(statement);
            if let Some(Statement::Exit(_)) = output.last() {
                break;
            }
        }
        output
    }

    fn retarget(&self, statement: &mut Statement) {
        let own = match statement {
            Statement::Block(label, _) | Statement::Loop(label, _) => Some(*label),
            _ => None,
        };
        walk_mut(std::slice::from_mut(statement), &mut |inner| {
            if let Statement::Exit(label) = inner
                && self.last.contains(label)
                && own != Some(*label)
            {
                *label = self.end;
            }
        });
    }

    /// Splits a branch into an exit and its other arm, if one arm has no barrier and never returns
    /// to what follows.
    fn unnest(
        &mut self,
        branch: &mut Statement,
        is_last: bool,
    ) -> Option<(Vec<Statement>, Vec<Statement>)> {
        let Statement::If {
            condition,
            then,
            otherwise,
        } = branch
        else {
            return None;
        };
        let exits = |arm: &[Statement]| matches!(arm.last(), Some(Statement::Exit(_)));
        let leaves = |arm: &[Statement]| (is_last || exits(arm)) && !synchronises(arm);
        let (mut condition, b) = (*condition, &mut self.builder);
        if leaves(otherwise) {
            condition = b.define(
                b.type_of(condition),
                Operation::Unary(Unary::Not, condition),
            );
            std::mem::swap(then, otherwise);
        } else if !leaves(then) {
            return None;
        }
        if !exits(then) {
            then.push(Statement::Exit(self.end));
        }
        b.push(Statement::If {
            condition,
            then: std::mem::take(then),
            otherwise: Vec::new(),
        });
        Some((
            std::mem::take(&mut b.program.body),
            std::mem::take(otherwise),
        ))
    }
}
