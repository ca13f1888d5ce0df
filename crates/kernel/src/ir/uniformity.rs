//! Finds a barrier or a shuffle that only some items of a group may reach.
//!
//! A value is *uniform* if the items of a group that compute it together all get the same. Control
//! *diverges* in the arms of a branch on any other value. A jump from there takes only some items
//! along, so control also diverges up to the jump's target, and throughout every loop that the jump
//! leaves. A variable that is set where control diverges is not uniform.
//!
//! A load is uniform only from an array that the kernel never writes, or that is
//! [vouched for](super::Array::is_uniform). From any other, a data race could give the items
//! different values, and then a barrier would hang a GPU.

use std::collections::HashSet;

use super::{
    Array, Id, Label, Operation, Program, SiteId, Space, Statement, ValueId, VariableId, any,
};

pub const DIVERGENT: &str = "only some items of a group may reach this barrier, shuffle or ballot, \
    and the others have more to do: an `if`, a loop or an earlier `break` or `continue` depends on \
    the item's id, or on an array that the kernel writes. Let every item come here, and put the \
    `if` around the work instead";

/// The first such site of a program that is otherwise valid. Items that leave `end` do not count.
pub fn divergent_barrier(program: &Program, end: Option<Label>) -> Option<SiteId> {
    let synchronises =
        |s: &Statement| matches!(s, Statement::Barrier(_) | Statement::Shuffle { .. });
    let mut analysis = Analysis {
        end,
        changed: any(&program.body, synchronises),
        ..Analysis::new(program, &program.written())
    };
    // Nothing ever becomes uniform again, so this ends.
    while std::mem::take(&mut analysis.changed) && analysis.found.is_none() {
        analysis.block(&program.body, false);
    }
    analysis.found
}

/// Which values or variables vary. It grows with the program.
#[derive(Default)]
struct Flags(Vec<bool>);

impl Flags {
    fn get(&self, index: usize) -> bool {
        self.0.get(index) == Some(&true)
    }

    fn set(&mut self, index: usize, varies: bool) {
        self.0.resize(self.0.len().max(index + 1), false);
        self.0[index] = varies;
    }
}

#[derive(Default)]
pub struct Analysis {
    uniform_arrays: Vec<bool>,
    varying_values: Flags,
    varying_variables: Flags,
    divergent_loops: HashSet<Label>,
    /// Where some items have jumped to, ahead of the current statement.
    targets: Vec<Label>,
    end: Option<Label>,
    changed: bool,
    found: Option<SiteId>,
}

impl Analysis {
    /// Starts from the hope that nothing varies. The body of `program` is not looked at yet.
    pub fn new(program: &Program, written: &[bool]) -> Self {
        let arrays = program.arrays.iter().enumerate();
        let is_uniform = |(id, array): (usize, &Array)| {
            array.is_uniform || (matches!(array.space, Space::Parameter(_)) && !written[id])
        };
        Self {
            uniform_arrays: arrays.map(is_uniform).collect(),
            ..Self::default()
        }
    }

    /// Goes through statements that all items reach. Says whether only some may jump out of them.
    pub fn follow(&mut self, statements: &[Statement]) -> bool {
        self.block(statements, false);
        !std::mem::take(&mut self.targets).is_empty()
    }

    pub fn varies(&self, value: ValueId) -> bool {
        self.varying_values.get(value.index())
    }

    pub fn has_given_up_on(&self, variable: VariableId) -> bool {
        self.varying_variables.get(variable.index())
    }

    pub fn give_up_on(&mut self, variable: VariableId) {
        self.changed |= !self.has_given_up_on(variable);
        self.varying_variables.set(variable.index(), true);
    }

    /// Forgets the variables that `program` does not have.
    pub fn truncate(&mut self, program: &Program) {
        self.varying_variables.0.truncate(program.variables.len());
    }

    /// A count that grows with each thing found that bears on statements before it.
    pub fn findings(&self) -> usize {
        self.varying_variables
            .0
            .iter()
            .filter(|&&varies| varies)
            .count()
            + self.divergent_loops.len()
    }

    fn block(&mut self, block: &[Statement], diverged: bool) {
        for statement in block {
            self.statement(statement, diverged || !self.targets.is_empty());
        }
    }

    fn statement(&mut self, statement: &Statement, diverged: bool) {
        match statement {
            Statement::Let(value, operation) => {
                (self.varying_values).set(value.index(), self.result_varies(*operation));
            }
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                if diverged || self.varies(*value) {
                    self.give_up_on(*variable);
                }
            }
            Statement::Load(value, place) => {
                let varies = !self.uniform_arrays[place.array.index()]
                    || place.indices.iter().any(|&index| self.varies(index));
                self.varying_values.set(value.index(), varies);
            }
            Statement::Atomic { old, .. } => self.varying_values.set(old.index(), true),
            Statement::Shuffle { result, site, .. } => {
                self.varying_values.set(result.index(), true);
                self.found = self.found.or(diverged.then_some(*site));
            }
            Statement::Barrier(site) => self.found = self.found.or(diverged.then_some(*site)),
            Statement::If {
                condition,
                then,
                otherwise,
            } => {
                let diverged = diverged || self.varies(*condition);
                // A jump in one arm says nothing of the other.
                let mut targets = std::mem::take(&mut self.targets);
                for arm in [then, otherwise] {
                    self.block(arm, diverged);
                    targets.append(&mut self.targets);
                }
                self.targets = targets;
            }
            Statement::Block(label, body) => {
                self.block(body, diverged);
                self.targets.retain(|target| target != label);
            }
            Statement::Loop(label, body) => {
                self.block(body, diverged || self.divergent_loops.contains(label));
                self.changed |= !self.targets.is_empty() && self.divergent_loops.insert(*label);
                self.targets.retain(|target| target != label);
            }
            Statement::Exit(label) if diverged && self.end != Some(*label) => {
                self.targets.push(*label)
            }
            Statement::Exit(_)
            | Statement::Store(..)
            | Statement::Check(..)
            | Statement::Bound { .. }
            | Statement::Fence => {}
        }
    }

    fn result_varies(&self, mut operation: Operation) -> bool {
        let mut varies = match operation {
            Operation::Id(id, _) => matches!(id, Id::Global | Id::Local),
            Operation::Get(variable) => self.has_given_up_on(variable),
            _ => false,
        };
        operation.visit_operands(|operand| varies |= self.varies(*operand));
        varies
    }
}
