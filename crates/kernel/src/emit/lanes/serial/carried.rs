//! The variables that one turn of a loop hands to the next.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Type;
use crate::ir::{
    Binary, Comparison, Counted, Kernel, Label, Operation, Statement, ValueId, VariableId, walk,
};

/// A sum of integers, or a least or greatest number. The order of its terms makes no difference,
/// except in the sign of a zero. In a loop that allows any order, it may be a sum or a product of floats.
#[derive(Clone)]
pub(in super::super) struct Partial {
    pub total: VariableId,
    /// Holds each lane's share.
    pub own: VariableId,
    pub operation: Binary,
    /// For the least or greatest of floats, the only term. Of zeros the first wins, so the code notes which that is.
    pub term: Option<ValueId>,
}

impl Partial {
    /// The bits that each lane starts from, unless that can be the total.
    pub fn identity(&self, ty: Type) -> Option<u64> {
        let number = match self.operation {
            Binary::Add | Binary::Xor => -0.0_f64,
            Binary::Multiply => 1.0,
            _ => return None,
        };
        Some(match ty {
            Type::F64 => number.to_bits(),
            Type::F32 => (number as f32).to_bits().into(),
            _ => number as u64,
        })
    }
}

/// Each takes a walk over the loop, and registers for all its lanes.
const MOST_CARRIED: usize = 16;

type Sorted = (Vec<Partial>, HashSet<VariableId>, HashSet<ValueId>);

/// The partial results, and the ordered variables and values. `None` if an access or a branch depends
/// on an earlier turn.
pub(super) fn sort(
    kernel: &Kernel,
    (label, body): (Label, &[Statement]),
    counted: Counted,
) -> Option<Sorted> {
    let reorders = kernel
        .lifted
        .as_ref()
        .is_some_and(|it| it.reordered.contains(&label));
    let (mut carried, mut own, mut counts) = (BTreeSet::new(), HashSet::new(), 0);
    walk(body, &mut |statement| match *statement {
        Statement::Declare(variable, _) => own.extend([variable]),
        Statement::Set(variable, _) if !own.contains(&variable) => carried.extend([variable]),
        Statement::Let(_, Operation::Get(variable)) => {
            counts += usize::from(variable == counted.counter)
        }
        _ => {}
    });
    carried.remove(&counted.counter);
    if carried.len() > MOST_CARRIED {
        return None;
    }
    let partials = Vec::from_iter(
        carried
            .iter()
            .filter_map(|&total| partial(kernel, body, total, reorders)),
    );
    let mut variables = HashSet::from_iter(carried);
    variables.retain(|&variable| partials.iter().all(|partial| partial.total != variable));
    let (mut values, mut suits) = (HashSet::new(), counts == 1);
    for statement in body {
        walk(std::slice::from_ref(statement), &mut |inner| {
            let is_ordered = match inner {
                Statement::Let(_, Operation::Get(variable)) | Statement::Set(variable, _)
                    if variables.contains(variable) =>
                {
                    true
                }
                _ => inner
                    .operands()
                    .iter()
                    .any(|operand| values.contains(operand)),
            };
            let is_at_top = std::ptr::eq(inner, statement);
            match *inner {
                _ if !is_ordered => {}
                Statement::Let(value, _) if is_at_top => values.extend([value]),
                Statement::Set(variable, _) if is_at_top && variables.contains(&variable) => {}
                _ => suits = false,
            }
        });
    }
    suits.then_some((partials, variables, values))
}

/// `Some` if the loop does nothing with `total` but combine terms into it, by one operation.
fn partial(
    kernel: &Kernel,
    body: &[Statement],
    total: VariableId,
    reorders: bool,
) -> Option<Partial> {
    let is_float = kernel.variables[total.index()].is_float();
    // What holds the total and some more terms, and the comparisons of those with a term.
    let (mut running, mut tests) = (HashSet::new(), HashMap::new());
    let (mut steps, mut suits, mut sets) = (Vec::new(), true, 0);
    walk(body, &mut |statement| {
        let runs = |value| running.contains(&value);
        let (value, step) = match *statement {
            Statement::Let(value, Operation::Get(variable)) if variable == total => (value, None),
            Statement::Set(variable, value) if variable == total => {
                return (suits, sets) = (suits && runs(value), sets + 1);
            }
            _ if !statement
                .operands()
                .iter()
                .any(|v| runs(*v) || tests.contains_key(v)) =>
            {
                return;
            }
            Statement::Let(value, Operation::Compare(Comparison::Less, low, high))
                if runs(low) != runs(high) =>
            {
                return tests.extend([(value, (low, high))]);
            }
            Statement::Let(value, Operation::Binary(operation, a, b))
                if !tests.contains_key(&a) && !tests.contains_key(&b) =>
            {
                use Binary::*;
                match (operation, runs(a), runs(b)) {
                    (Subtract, true, false) => (value, Some((Add, b))),
                    (Add | And | Or | Xor | Min | Max, true, false) => {
                        (value, Some((operation, b)))
                    }
                    (Add | And | Or | Xor | Min | Max, false, true) if !is_float => {
                        (value, Some((operation, a)))
                    }
                    (Add | Multiply, false, true) if reorders => (value, Some((operation, a))),
                    (Multiply, true, false) if reorders => (value, Some((operation, b))),
                    _ => return suits = false,
                }
            }
            Statement::Let(value, Operation::MulAdd(a, b, c))
                if reorders && runs(c) && !runs(a) && !runs(b) =>
            {
                (value, Some((Binary::Add, a)))
            }
            Statement::Let(value, Operation::Select(condition, a, b)) => {
                match tests.get(&condition) {
                    Some(&test) if runs(b) && test == (b, a) => (value, Some((Binary::Max, a))),
                    Some(&test) if runs(b) && test == (a, b) => (value, Some((Binary::Min, a))),
                    None if runs(a) && runs(b) && !runs(condition) && (reorders || !is_float) => {
                        (value, None)
                    }
                    _ => return suits = false,
                }
            }
            _ => return suits = false,
        };
        running.insert(value);
        steps.extend(step.map(|(operation, term)| (operation, term, value)));
    });
    let &(operation, term, result) = steps.first()?;
    suits &= steps.iter().all(|step| step.0 == operation);
    let is_exact = is_float && !(reorders && matches!(operation, Binary::Add | Binary::Multiply));
    if is_exact {
        let is_only = (steps.len(), sets) == (1, 1)
            && running.len() == 2
            && body.contains(&Statement::Set(total, result));
        suits &= is_only && matches!(operation, Binary::Min | Binary::Max);
    }
    let suits = suits && kernel.variables[total.index()].size() >= 4;
    suits.then_some(Partial {
        total,
        own: total,
        operation,
        term: is_exact.then_some(term),
    })
}
