//! Finds the loads that a C compiler must make exactly once.
//!
//! A compiler takes it that nothing races, so it may load an element again in place of keeping it.
//! If another item changes the element meanwhile, an index, a divisor or a test is no longer the one that
//! was checked. Any other load can at worst give a racing kernel an unspecified value.

use super::{Atomic, Operation, Place, Program, Space, Statement, any, walk};

impl Program {
    /// Whether its items may signal to each other, so that every access to a written array counts.
    pub fn may_lock(&self) -> bool {
        any(&self.body, |statement| {
            matches!(
                statement,
                Statement::Fence
                    | Statement::Atomic {
                        operation: Atomic::Exchange | Atomic::CompareExchange(_),
                        ..
                    }
            )
        })
    }

    /// For each value, whether it is such a load.
    pub(crate) fn volatile_loads(&self) -> Vec<bool> {
        let is_own =
            |place: &Place| matches!(self.arrays[place.array.index()].space, Space::Local(_));
        let mut sources = vec![Vec::new(); self.values.len()];
        let mut assigned = vec![Vec::new(); self.variables.len()];
        let (mut reads, mut pending) = (vec![None; self.values.len()], Vec::new());
        walk(&self.body, &mut |statement| match *statement {
            Statement::Let(value, Operation::Get(variable)) => {
                reads[value.index()] = Some(variable)
            }
            Statement::Let(value, operation) => {
                sources[value.index()] = statement.operands();
                if let Operation::Binary(binary, a, b) = operation
                    && binary.is_division()
                    && self.values[value.index()].is_integer()
                {
                    pending.extend([a, b]);
                }
            }
            Statement::Shuffle { result, value, .. } => sources[result.index()].push(value),
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                assigned[variable.index()].push(value);
            }
            // Proofs rest on branches, and a compiler sees through a local array.
            Statement::If { .. } | Statement::Check(..) | Statement::Bound { .. } => {
                pending.extend(statement.operands());
            }
            Statement::Store(ref place, _) if is_own(place) => pending.extend(statement.operands()),
            _ => pending.extend(statement.place().iter().flat_map(|place| &place.indices)),
        });
        let mut matters = vec![self.may_lock(); self.values.len()];
        while let Some(value) = pending.pop() {
            matters[value.index()] = true;
            pending.append(&mut sources[value.index()]);
            if let Some(variable) = reads[value.index()] {
                pending.append(&mut assigned[variable.index()]);
            }
        }
        let (written, mut volatile) = (self.written(), vec![false; self.values.len()]);
        walk(&self.body, &mut |statement| {
            if let Statement::Load(value, place) = statement {
                volatile[value.index()] =
                    matters[value.index()] && written[place.array.index()] && !is_own(place);
            }
        });
        volatile
    }
}
