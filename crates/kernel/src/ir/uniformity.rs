//! Finds a barrier or a shuffle that only some items of a group may reach.
//!
//! A value is *uniform* if the items of a group that compute it together all get the same. Control
//! *diverges* in the arms of a branch on any other value. A jump from there takes only some items
//! along, so control also diverges up to the jump's target, and throughout every loop that the jump
//! leaves. A variable that is set where control diverges is not uniform.
//!
//! A load is uniform only from an array that the kernel never writes. From any other, a data race
//! could give the items different values, and then a barrier would hang a GPU.

use std::collections::HashSet;

use super::{Id, Label, Operation, Program, SiteId, Space, Statement, any};

/// The first such site of a program that is otherwise valid.
pub fn divergent_barrier(program: &Program) -> Option<SiteId> {
    let synchronises =
        |s: &Statement| matches!(s, Statement::Barrier(_) | Statement::Shuffle { .. });
    let mut analysis = Analysis {
        constant_arrays: (program.arrays.iter().zip(program.written()))
            .map(|(array, written)| !written && matches!(array.space, Space::Parameter(_)))
            .collect(),
        varying_values: vec![false; program.values.len()],
        varying_variables: vec![false; program.variables.len()],
        divergent_loops: HashSet::new(),
        targets: Vec::new(),
        changed: any(&program.body, synchronises),
        found: None,
    };
    // Nothing ever becomes uniform again, so this ends.
    while std::mem::take(&mut analysis.changed) && analysis.found.is_none() {
        analysis.block(&program.body, false);
    }
    analysis.found
}

struct Analysis {
    constant_arrays: Vec<bool>,
    varying_values: Vec<bool>,
    varying_variables: Vec<bool>,
    divergent_loops: HashSet<Label>,
    /// Where some items have jumped to, ahead of the current statement.
    targets: Vec<Label>,
    changed: bool,
    found: Option<SiteId>,
}

impl Analysis {
    fn block(&mut self, block: &[Statement], diverged: bool) {
        for statement in block {
            self.statement(statement, diverged || !self.targets.is_empty());
        }
    }

    fn statement(&mut self, statement: &Statement, diverged: bool) {
        match statement {
            Statement::Let(value, operation) => {
                self.varying_values[value.index()] = self.varies(*operation);
            }
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                let varies = diverged || self.varying_values[value.index()];
                let known = &mut self.varying_variables[variable.index()];
                self.changed |= varies && !*known;
                *known |= varies;
            }
            Statement::Load(value, place) => {
                self.varying_values[value.index()] = !self.constant_arrays[place.array.index()]
                    || (place.indices.iter()).any(|index| self.varying_values[index.index()]);
            }
            Statement::Atomic { old, .. } => self.varying_values[old.index()] = true,
            Statement::Shuffle { result, site, .. } => {
                self.varying_values[result.index()] = true;
                self.found = self.found.or(diverged.then_some(*site));
            }
            Statement::Barrier(site) => self.found = self.found.or(diverged.then_some(*site)),
            Statement::If {
                condition,
                then,
                otherwise,
            } => {
                let diverged = diverged || self.varying_values[condition.index()];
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
            Statement::Exit(label) if diverged => self.targets.push(*label),
            Statement::Exit(_)
            | Statement::Store(..)
            | Statement::Check(..)
            | Statement::Bound { .. }
            | Statement::Fence => {}
        }
    }

    fn varies(&self, mut operation: Operation) -> bool {
        let mut varies = match operation {
            Operation::Id(id, _) => matches!(id, Id::Global | Id::Local),
            Operation::Get(variable) => self.varying_variables[variable.index()],
            _ => false,
        };
        operation.visit_operands(|operand| varies |= self.varying_values[operand.index()]);
        varies
    }
}
