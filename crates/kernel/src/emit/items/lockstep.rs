//! Prints the branches, blocks and loops that hold a barrier or a shuffle.
//!
//! No item ever jumps past a barrier. It sets `skip` to the code of the construct that it leaves,
//! passes the barriers on the way with everything between them turned off, and clears `skip` at
//! the construct's end. There are two reasons:
//!
//! - A faulted item leaves loops early, so its conditions may differ from those of its group.
//! - PoCL miscompiles a barrier that some path to the code after it avoids.
//!
//! All that a group must still agree on is whether a loop goes round again. Its items do agree
//! unless one has faulted, so they vote on that, and if one has they all skip to the kernel's end.

use std::collections::HashSet;
use std::slice;

use super::atomics::{Helper, Kind};
use super::walker::{Walker, name};
use crate::Type;
use crate::emit::text::put;
use crate::ir::{Label, Operation, Statement, ValueId, any};

/// The code that nothing clears.
const TO_THE_END: u32 = 1;

/// Where the walker is among the constructs that hold a barrier.
#[derive(Default)]
pub(super) struct Lockstep {
    /// The enclosing blocks and loops, with their codes.
    labels: Vec<(Label, u32)>,
    /// The last code given out.
    codes: u32,
    /// Numbers the stretch without barriers that is being printed.
    stretch: u32,
    /// Whether any statement of the kernel can.
    can_fault: bool,
    /// The values that come from ids, lengths and parameters alone, and that no item skips.
    early: HashSet<ValueId>,
}

impl Lockstep {
    fn new_code(&mut self) -> u32 {
        self.codes = self.codes.max(TO_THE_END) + 1;
        self.codes
    }

    /// The statements that leave `label`, if it holds a barrier.
    pub fn exit(&self, label: Label) -> Option<String> {
        let (_, code) = self.labels.iter().find(|(other, _)| *other == label)?;
        Some(format!("skip = {code}; goto rejoin{};", self.stretch))
    }
}

impl Walker<'_> {
    /// Prints the kernel's statements.
    pub fn body(&mut self, body: &[Statement]) {
        if !body.iter().any(synchronises) {
            return self.block(body);
        }
        put!(self.text, "{}u32 skip = 0;", self.dialect.opaque);
        let votes = |s: &Statement| matches!(s, Statement::Loop(..)) && synchronises(s);
        self.lockstep.can_fault = any(body, can_fault);
        if self.lockstep.can_fault && any(body, votes) {
            put!(self.text, "{}u32 stop[2];", self.dialect.shared);
            self.text.line("u32 ballot = 0;");
            (self.text).line("if ((local0 | local1 | local2) == 0) stop[0] = stop[1] = 0;");
            put!(self.text, "{};", self.dialect.barrier);
        }
        self.together(body);
    }

    fn together(&mut self, mut block: &[Statement]) {
        while let Some(next) = block.iter().position(synchronises) {
            self.hoist(&block[..next]);
            self.stretch(&block[..next]);
            self.construct(&block[next]);
            block = &block[next + 1..];
        }
        self.stretch(block);
    }

    /// Declares what `stretch` defines ahead of it, so that it stays in scope afterwards.
    fn hoist(&mut self, stretch: &[Statement]) {
        for statement in stretch {
            // Computed by all items, these stay known to the compiler, which can then unroll loops.
            if let Statement::Let(value, operation) = *statement
                && !matches!(operation, Operation::Get(_))
                && statement
                    .operands()
                    .iter()
                    .all(|operand| self.lockstep.early.contains(operand))
            {
                self.statement(statement);
                self.lockstep.early.insert(value);
                continue;
            }
            let (ty, name) = match *statement {
                Statement::Let(value, _)
                | Statement::Load(value, _)
                | Statement::Atomic { old: value, .. } => (self.type_of(value), name(value)),
                Statement::Declare(variable, value) => {
                    (self.type_of(value), format!("x{}", variable.0))
                }
                _ => continue,
            };
            put!(self.text, "{ty} {name} = 0;");
            self.hoisted.insert(name);
        }
    }

    /// Prints statements without a barrier, for the items that are not skipping.
    fn stretch(&mut self, stretch: &[Statement]) {
        if !stretch.is_empty() {
            self.lockstep.stretch += 1;
            self.text.line("if (!skip) {");
            for statement in stretch {
                if !statement
                    .result()
                    .is_some_and(|value| self.lockstep.early.contains(&value))
                {
                    self.statement(statement);
                }
            }
            put!(self.text, "}} rejoin{}:;", self.lockstep.stretch);
        }
    }

    fn construct(&mut self, statement: &Statement) {
        match statement {
            Statement::If {
                condition,
                then,
                otherwise,
            } => {
                for (not, arm) in [("!", then), ("", otherwise)] {
                    if !arm.is_empty() {
                        let (code, condition) = (self.lockstep.new_code(), name(*condition));
                        put!(self.text, "if (!skip && {not}{condition}) skip = {code};");
                        self.text.line("{");
                        self.together(arm);
                        put!(self.text, "}} if (skip == {code}) skip = 0;");
                    }
                }
            }
            Statement::Block(label, body) => {
                self.text.line("{");
                let code = self.labelled(*label, body);
                put!(self.text, "}} if (skip == {code}) skip = 0;");
            }
            Statement::Loop(label, body) => {
                // If nothing in the loop can fault, one vote serves for all of its iterations.
                let can_fault = any(body, can_fault);
                if !can_fault {
                    self.vote();
                }
                self.text.line("do {");
                let code = self.labelled(*label, body);
                if can_fault {
                    self.vote();
                }
                self.text.line("} while (!skip);");
                put!(self.text, "if (skip == {code}) skip = 0;");
            }
            _ => self.statement(statement),
        }
    }

    /// Prints the body of a block or a loop, and gives its code.
    fn labelled(&mut self, label: Label, body: &[Statement]) -> u32 {
        let code = self.lockstep.new_code();
        self.lockstep.labels.push((label, code));
        self.together(body);
        self.lockstep.labels.pop();
        code
    }

    /// Votes use two flags in turn, so that one barrier is enough: an item that is already at the
    /// next vote sets the other flag.
    fn vote(&mut self) {
        if !self.lockstep.can_fault {
            return;
        }
        let set = self.use_atomic(Helper::new(Kind::Exchange, Type::U32, true));
        self.text.line("ballot ^= 1;");
        put!(self.text, "if (faulted) {set}(&stop[ballot], 1);");
        put!(self.text, "{};", self.dialect.barrier);
        put!(self.text, "if (stop[ballot]) skip = {TO_THE_END};");
    }
}

fn synchronises(statement: &Statement) -> bool {
    any(slice::from_ref(statement), |s| {
        matches!(s, Statement::Barrier(_) | Statement::Shuffle { .. })
    })
}

pub(super) fn can_fault(statement: &Statement) -> bool {
    match statement.place() {
        Some(place) => place.checked().next().is_some(),
        None => matches!(statement, Statement::Check(..) | Statement::Bound { .. }),
    }
}
