//! What each operation and statement mentions, for code that treats them all alike.

use super::{Atomic, Operation, Place, SiteId, Statement, ValueId, VariableId};

impl Operation {
    /// Calls `visit` on each value that it takes.
    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut ValueId)) {
        match self {
            Self::Constant(_)
            | Self::Parameter { .. }
            | Self::Get(_)
            | Self::Id(..)
            | Self::WorkDim
            | Self::Length(..) => {}
            Self::Unary(_, a) | Self::Cast(a) | Self::Reinterpret(a) => visit(a),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Maths(_, a, b) => {
                [a, b].into_iter().for_each(visit)
            }
            Self::MulAdd(a, b, c) | Self::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
        }
    }
}

impl Statement {
    /// Calls `visit` on each value that it takes, but not on those of the blocks inside it.
    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut ValueId)) {
        if let Some(place) = self.place_mut() {
            place.indices.iter_mut().for_each(&mut visit);
        }
        match self {
            Self::Let(_, operation) => operation.visit_operands(visit),
            Self::Declare(_, a)
            | Self::Set(_, a)
            | Self::Store(_, a)
            | Self::Check(a, _)
            | Self::If { condition: a, .. } => visit(a),
            Self::Atomic {
                operation, operand, ..
            } => {
                if let Atomic::CompareExchange(expected) = operation {
                    visit(expected);
                }
                visit(operand);
            }
            Self::Shuffle { value, lane, .. } => [value, lane].into_iter().for_each(visit),
            Self::Bound { index, length, .. } => [index, length].into_iter().for_each(visit),
            Self::Load(..)
            | Self::Block(..)
            | Self::Loop(..)
            | Self::Exit(_)
            | Self::Barrier(_)
            | Self::Fence => {}
        }
    }

    /// The value that it defines.
    pub fn result_mut(&mut self) -> Option<&mut ValueId> {
        match self {
            Self::Let(result, _)
            | Self::Load(result, _)
            | Self::Atomic { old: result, .. }
            | Self::Shuffle { result, .. } => Some(result),
            _ => None,
        }
    }

    /// The same, to look at it.
    pub fn result(&self) -> Option<ValueId> {
        match *self {
            Self::Let(result, _)
            | Self::Load(result, _)
            | Self::Atomic { old: result, .. }
            | Self::Shuffle { result, .. } => Some(result),
            _ => None,
        }
    }

    /// The memory that it touches.
    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Self::Load(_, place) | Self::Store(place, _) | Self::Atomic { place, .. } => {
                Some(place)
            }
            _ => None,
        }
    }

    /// The same, to look at it.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Load(_, place) | Self::Store(place, _) | Self::Atomic { place, .. } => {
                Some(place)
            }
            _ => None,
        }
    }

    /// What errors say of it.
    pub fn site_mut(&mut self) -> Option<&mut SiteId> {
        match self {
            Self::Check(_, site)
            | Self::Bound { site, .. }
            | Self::Barrier(site)
            | Self::Shuffle { site, .. } => Some(site),
            other => Some(&mut other.place_mut()?.site),
        }
    }

    /// The variable that it starts, sets or reads.
    pub fn variable_mut(&mut self) -> Option<&mut VariableId> {
        match self {
            Self::Declare(variable, _)
            | Self::Set(variable, _)
            | Self::Let(_, Operation::Get(variable)) => Some(variable),
            _ => None,
        }
    }

    /// The values that it takes, but not those of the blocks inside it.
    pub fn operands(&self) -> Vec<ValueId> {
        let mut operands = Vec::new();
        match self {
            Self::If { condition, .. } => operands.push(*condition),
            Self::Block(..) | Self::Loop(..) => {}
            flat => flat.clone().visit_operands(|value| operands.push(*value)),
        }
        operands
    }

    /// The blocks directly inside it.
    pub fn blocks(&self) -> impl Iterator<Item = &[Self]> {
        let blocks = match self {
            Self::If {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            Self::Block(_, body) | Self::Loop(_, body) => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten().map(Vec::as_slice)
    }

    /// The same, to change them.
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Self>> {
        let blocks = match self {
            Self::If {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            Self::Block(_, body) | Self::Loop(_, body) => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }
}

/// As [`walk`](super::walk), for a visitor that changes statements.
pub fn walk_mut(block: &mut [Statement], visit: &mut impl FnMut(&mut Statement)) {
    for statement in block {
        visit(statement);
        (statement.blocks_mut()).for_each(|inner| walk_mut(inner, visit));
    }
}
