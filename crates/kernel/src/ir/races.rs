//! Finds the loads that a C compiler must make exactly once.
//!
//! A compiler takes it that nothing races, so it may load an element again in place of keeping it.
//! If another item changes the element meanwhile, an index or a divisor is no longer the one that was
//! checked. Any other load can at worst give a racing kernel an unspecified value.

use super::{Atomic, Binary, Operation, Program, Space, Statement, any, walk};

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
        let mut sources = vec![Vec::new(); self.values.len()];
        let mut assigned = vec![Vec::new(); self.variables.len()];
        let (mut reads, mut pending) = (vec![None; self.values.len()], Vec::new());
        walk(&self.body, &mut |statement| match *statement {
            Statement::Let(value, Operation::Get(variable)) => {
                reads[value.index()] = Some(variable)
            }
            Statement::Let(value, operation) => {
                use Binary::{Divide, FloorDivide, Modulo, Remainder};
                sources[value.index()] = statement.operands();
                if let Operation::Binary(Divide | Remainder | FloorDivide | Modulo, a, b) =
                    operation
                    && self.values[value.index()].is_integer()
                {
                    pending.extend([a, b]);
                }
            }
            Statement::Shuffle { result, value, .. } => sources[result.index()].push(value),
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                assigned[variable.index()].push(value);
            }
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
                let is_own = matches!(self.arrays[place.array.index()].space, Space::Local(_));
                volatile[value.index()] =
                    matters[value.index()] && written[place.array.index()] && !is_own;
            }
        });
        volatile
    }
}
