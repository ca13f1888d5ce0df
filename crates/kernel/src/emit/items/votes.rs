//! Finds where a group must vote on whether any of its items has faulted. If one has, all return.
//!
//! Call a statement *collective* if it holds a barrier, a shuffle, or an exit that skips something
//! collective. Barriers do not diverge, so a group reaches each collective statement together, and
//! can vote there. Two things need a vote:
//!
//! - A collective loop, which the zeros that a faulted item loads could keep going for ever.
//! - A collective branch after a loop that is not collective. A faulted item leaves such a loop
//!   alone, so its variables may no longer agree with those of its group.

use std::collections::HashMap;
use std::{ptr, slice};

use crate::ir::{Label, Statement, walk};

/// When the vote of a branch or a loop is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vote {
    Before,
    EachIteration,
}

/// The votes of one kernel. Its statements must stay where they are.
#[derive(Default)]
pub(super) struct Votes {
    votes: HashMap<*const Statement, Vote>,
    /// The enclosing blocks and loops, the outermost first.
    labels: Vec<Label>,
    /// How many statements so far held a loop that an item can leave alone.
    lone_loops: usize,
}

impl Votes {
    pub fn new(body: &[Statement]) -> Self {
        let mut votes = Self::default();
        votes.block(body, 0, false);
        votes
    }

    pub fn is_empty(&self) -> bool {
        self.votes.is_empty()
    }

    pub fn of(&self, statement: &Statement) -> Option<Vote> {
        self.votes.get(&ptr::from_ref(statement)).copied()
    }

    /// An exit from the end of `block` to one of the first `guarded` labels would skip something
    /// collective. `astray` says that an item may have left a loop alone since the last vote.
    fn block(&mut self, block: &[Statement], guarded: usize, mut astray: bool) {
        let last = block.iter().rposition(|s| self.is_collective(s, guarded));
        for (index, statement) in block.iter().enumerate() {
            let guarded = match Some(index) < last {
                true => self.labels.len(),
                false => guarded,
            };
            let lone_loops = self.lone_loops;
            if self.is_collective(statement, guarded) {
                astray = self.collective(statement, guarded, astray);
            } else if holds(statement, |s| matches!(s, Statement::Loop(..))) {
                self.lone_loops += 1;
            }
            astray |= self.lone_loops > lone_loops;
        }
    }

    /// Gives what is left of `astray` after the statement's own vote.
    fn collective(&mut self, statement: &Statement, guarded: usize, astray: bool) -> bool {
        match statement {
            Statement::If {
                then, otherwise, ..
            } => {
                if astray {
                    self.votes.insert(statement, Vote::Before);
                }
                self.block(then, guarded, false);
                self.block(otherwise, guarded, false);
                false
            }
            Statement::Loop(label, body) => {
                let vote = match holds(statement, can_fault) {
                    true => Vote::EachIteration,
                    false => Vote::Before,
                };
                self.votes.insert(statement, vote);
                self.labels.push(*label);
                self.block(body, self.labels.len(), false);
                self.labels.pop();
                false
            }
            Statement::Block(label, body) => {
                self.labels.push(*label);
                self.block(body, guarded, astray);
                self.labels.pop();
                astray
            }
            _ => astray,
        }
    }

    fn is_collective(&self, statement: &Statement, guarded: usize) -> bool {
        holds(statement, |statement| match statement {
            Statement::Barrier(_) | Statement::Shuffle { .. } => true,
            Statement::Exit(label) => self.labels[..guarded].contains(label),
            _ => false,
        })
    }
}

fn can_fault(statement: &Statement) -> bool {
    use Statement::{Atomic, Check, Load, Store};
    matches!(statement, Load(..) | Store(..) | Atomic { .. } | Check(..))
}

/// Whether `statement`, or one inside it, passes `test`.
fn holds(statement: &Statement, test: impl Fn(&Statement) -> bool) -> bool {
    let mut found = false;
    walk(slice::from_ref(statement), &mut |s| found |= test(s));
    found
}
