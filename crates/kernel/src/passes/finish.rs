//! The last passes before a back end, which rely on what is known of the launches to come.

use std::collections::HashSet;

use super::ranges::{Analysis, Doubt, Proof};
use super::{elements, expand_maths, hoist, optimise, recurrences, simplify};
use crate::ir::{
    Assumptions, Binary, Builder, Counted, Id, Kernel, Operation, Statement, ValueId, VariableId,
    walk, walk_mut,
};
use crate::launch::SHUFFLE_WIDTH;
use crate::{Constant, Type};

/// The kernel of `analysis`, for the launches that `proof` covers and that are as `assumptions` says.
pub fn finish(analysis: &Analysis, proof: &Proof, mut assumptions: Assumptions) -> Kernel {
    let kernel = analysis.kernel();
    let is_settled = |doubt| !proof.doubts.contains(&doubt);
    walk(&kernel.body, &mut |statement| {
        if let Statement::Loop(label, body) = statement
            && Counted::of(*label, body).is_some()
            && kernel.lifted.is_none()
            && !proof.long_loops.contains(label)
        {
            assumptions.short_loops.push(*label);
        }
    });
    let narrowing = assumptions
        .is_small
        .then(|| Narrowing::new(analysis, proof));
    let mut b = Builder::resume((**kernel).clone());
    let mut body = std::mem::take(&mut b.program.body);
    if kernel.lifted.is_some() {
        // Nothing reaches a stop whose check cannot fail, so its stores go too.
        walk_mut(&mut body, &mut |statement| {
            if let Statement::If { then, .. } = statement
                && let Some(&Statement::Check(condition, site)) = then.last()
                && analysis.is_false(condition)
                && is_settled(Doubt::Check(site))
                && then.iter().all(|inner| inner.blocks().next().is_none())
            {
                then.clear();
            }
        });
    }
    b.program.body = b.rewrite(body, &mut |b, mut statement| {
        if let Some(place) = statement.place_mut() {
            let axes = (0..place.indices.len() as u8)
                .filter(|&axis| is_settled(Doubt::Index(place.site, axis)));
            place.proven |= axes.map(|axis| 1 << axis).sum::<u64>();
        }
        match statement {
            Statement::Check(_, site) | Statement::Bound { site, .. }
                if is_settled(Doubt::Check(site)) => {}
            Statement::Let(value, mut operation) => {
                if let (Operation::Id(Id::LocalSize, d), Some(size)) =
                    (operation, assumptions.group_size)
                {
                    operation = Operation::Constant(Constant::new(Type::U64, size[usize::from(d)]));
                }
                let is_natural = analysis.follows(value) && is_settled(Doubt::Negative(value));
                let ty = narrowing.as_ref().map_or(b.type_of(value), |narrowing| {
                    narrowing.type_for(b, value, operation)
                });
                define(b, value, operation, ty, is_natural);
            }
            Statement::Declare(variable, ref mut value)
            | Statement::Set(variable, ref mut value) => {
                if narrowing
                    .as_ref()
                    .is_some_and(|narrowing| narrowing.variables.contains(&variable))
                {
                    *value = cast(b, *value, half(b.type_of(*value)));
                    b.program.variables[variable.index()] = b.type_of(*value);
                }
                b.push(statement);
            }
            other => b.push(other),
        }
    });
    let mut program = b.program;
    if let Some(size) = assumptions.group_size {
        program.whole_runs |= size.iter().product::<u64>().is_multiple_of(SHUFFLE_WIDTH);
    }
    program.assumptions = assumptions;
    optimise(&mut program);
    let mut program = hoist::invariants_and_loads(program);
    simplify::reuse_loads(&mut program);
    let mut program = recurrences::forward(elements::keep(program));
    optimise(&mut program);
    let kernel = Kernel::new(program).expect("these passes keep a kernel valid");
    expand_maths(&kernel).into_owned()
}

/// Defines `value` by doing `operation` in `ty`. If it `is_natural`, no operand of it is negative.
fn define(
    b: &mut Builder,
    value: ValueId,
    mut operation: Operation,
    mut ty: Type,
    is_natural: bool,
) {
    match &mut operation {
        &mut Operation::Binary(Binary::FromEnd, index, _) if is_natural => {
            operation = Operation::Cast(index)
        }
        Operation::Binary(Binary::FloorDivide | Binary::Modulo, ..) if is_natural => {
            ty = ty.unsigned()
        }
        _ => {}
    }
    if let Operation::Compare(_, x, y) = &mut operation
        && ty != Type::Bool
    {
        (*x, *y, ty) = (cast(b, *x, ty), cast(b, *y, ty), Type::Bool);
    }
    if ty != b.type_of(value) {
        operation.visit_operands(|operand| {
            if b.type_of(*operand) != Type::Bool {
                *operand = cast(b, *operand, ty);
            }
        });
        operation = Operation::Cast(b.define(ty, operation));
    }
    b.push(Statement::Let(value, operation));
}

fn cast(b: &mut Builder, value: ValueId, ty: Type) -> ValueId {
    b.define(ty, Operation::Cast(value))
}

fn half(ty: Type) -> Type {
    if ty.is_signed() { Type::I32 } else { Type::U32 }
}

/// Chooses the 64-bit integers that are computed in 32 bits, which is all that a GPU does at once.
struct Narrowing<'a> {
    analysis: &'a Analysis,
    proof: &'a Proof,
    variables: HashSet<VariableId>,
}

impl<'a> Narrowing<'a> {
    fn new(analysis: &'a Analysis, proof: &'a Proof) -> Self {
        let (kernel, mut variables) = (analysis.kernel(), HashSet::new());
        walk(&kernel.body, &mut |statement| {
            if let Statement::Let(value, Operation::Get(variable)) = *statement
                && analysis.follows(value)
                && kernel.values[value.index()].size() == 8
                && !proof.doubts.contains(&Doubt::WideVariable(variable))
            {
                variables.insert(variable);
            }
        });
        Self {
            analysis,
            proof,
            variables,
        }
    }

    /// The type in which to do `operation`. For a comparison that is `Bool`, unless it is narrowed.
    fn type_for(&self, b: &Builder, value: ValueId, operation: Operation) -> Type {
        let fits = self.analysis.follows(value) && !self.proof.doubts.contains(&Doubt::Wide(value));
        let (ty, narrows) = match operation {
            Operation::Get(variable) => (b.type_of(value), self.variables.contains(&variable)),
            // The first has no narrow form, and the counts of the others would mean something else.
            Operation::Binary(Binary::FromEnd | Binary::ShiftLeft | Binary::ShiftRight, ..) => {
                (Type::Bool, false)
            }
            Operation::Binary(_, a, _)
            | Operation::Compare(_, a, _)
            | Operation::Select(_, a, _) => (b.type_of(a), fits),
            _ => (Type::Bool, false),
        };
        match narrows && ty.is_integer() && ty.size() == 8 {
            true => half(ty),
            false => b.type_of(value),
        }
    }
}
