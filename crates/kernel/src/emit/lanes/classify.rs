//! Finds how each value differs between lanes, and where lanes part ways.

use std::collections::HashSet;

use super::outline::{Gate, Outline, Region, Step, inputs};
use crate::ir::{Binary, Id, Kernel, Label, Operation, Space, Statement, Unary};
use crate::ir::{ValueId, VariableId};

/// How a value differs between the lanes that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Uniform,
    /// A 64-bit integer that goes up by this much, wrapping, from each lane to the next.
    Linear(u64),
    Varying,
}

impl Class {
    fn step(self) -> Option<u64> {
        match self {
            Self::Uniform => Some(0),
            Self::Linear(step) => Some(step),
            Self::Varying => None,
        }
    }

    fn join(self, other: Self) -> Self {
        if self == other { self } else { Self::Varying }
    }
}

pub(super) struct Classes {
    pub values: Vec<Class>,
    pub variables: Vec<Class>,
    /// The bits of each value that is a literal.
    pub constants: Vec<Option<u64>>,
    /// The blocks and loops that some lanes may leave before others.
    pub divergent: HashSet<Label>,
}

impl Classes {
    /// Starts from the hope that nothing varies, and gives it up until nothing changes.
    pub fn new(kernel: &Kernel, outline: &Outline, dimension: usize) -> Self {
        let mut classes = Self {
            values: vec![Class::Uniform; kernel.values.len()],
            variables: vec![Class::Uniform; kernel.variables.len()],
            constants: vec![None; kernel.values.len()],
            divergent: HashSet::new(),
        };
        loop {
            let before = (classes.variables.clone(), classes.divergent.len());
            for step in &outline.steps {
                classes.visit(kernel, outline, dimension, step);
            }
            if before.0 == classes.variables && before.1 == classes.divergent.len() {
                return classes;
            }
        }
    }

    pub fn of(&self, value: ValueId) -> Class {
        self.values[value.index()]
    }

    pub fn all_uniform(&self, values: &[ValueId]) -> bool {
        values.iter().all(|&value| self.of(value) == Class::Uniform)
    }

    /// Whether a lane that is off while `step` sets `variable` may read it later.
    pub fn must_blend(&self, outline: &Outline, step: &Step, variable: VariableId) -> bool {
        let life = outline.variables[variable.index()];
        let region = outline.around(step).find(|region| self.diverges(region));
        region.is_some_and(|region| life.start < region.start && region.end < life.end)
    }

    fn diverges(&self, region: &Region) -> bool {
        match region.gate {
            Gate::Kernel => false,
            Gate::Branch(condition) => self.of(condition) != Class::Uniform,
            Gate::Block(label) | Gate::Loop(label) => self.divergent.contains(&label),
        }
    }

    fn visit(&mut self, kernel: &Kernel, outline: &Outline, dimension: usize, step: &Step) {
        match *step.statement {
            Statement::Let(value, operation) => {
                if let Operation::Constant(constant) = operation {
                    self.constants[value.index()] = Some(constant.bits);
                }
                self.values[value.index()] = self.classify(kernel, dimension, value, operation);
            }
            Statement::Declare(variable, first)
                if self.variables[variable.index()] != Class::Varying =>
            {
                self.variables[variable.index()] = self.of(first);
            }
            Statement::Set(variable, value) => {
                self.variables[variable.index()] = match self.must_blend(outline, step, variable) {
                    true => Class::Varying,
                    false => self.variables[variable.index()].join(self.of(value)),
                };
            }
            Statement::Load(value, ref place) => {
                let local = matches!(kernel.arrays[place.array.index()].space, Space::Local(_));
                if local || !self.all_uniform(&place.indices) {
                    self.values[value.index()] = Class::Varying;
                }
            }
            Statement::Atomic { old, .. } => self.values[old.index()] = Class::Varying,
            Statement::Exit(label) => {
                let target = [Gate::Block(label), Gate::Loop(label)];
                let left = outline.around(step);
                let mut left = left.take_while(|region| !target.contains(&region.gate));
                if left.any(|region| self.diverges(region)) {
                    self.divergent.insert(label);
                }
            }
            _ => {}
        }
    }

    fn classify(&self, kernel: &Kernel, dimension: usize, value: ValueId, op: Operation) -> Class {
        let within_group = match kernel.signature.grouped {
            true => Id::Local,
            false => Id::Group,
        };
        match op {
            Operation::Get(variable) => self.variables[variable.index()],
            Operation::Id(id, d)
                if usize::from(d) == dimension && [Id::Global, within_group].contains(&id) =>
            {
                Class::Linear(1)
            }
            _ if self.all_uniform(&inputs(op)) => Class::Uniform,
            _ => {
                let ty = kernel.values[value.index()];
                match self.step(op).filter(|_| ty.is_integer() && ty.size() == 8) {
                    Some(0) => Class::Uniform,
                    Some(step) => Class::Linear(step),
                    None => Class::Varying,
                }
            }
        }
    }

    /// The step of a 64-bit integer, if doing the operation on lane 0 alone describes all lanes.
    fn step(&self, operation: Operation) -> Option<u64> {
        let step = |value| self.of(value).step();
        let constant = |value: ValueId| self.constants[value.index()];
        let scaled = |a, b| Some(step(a)?.wrapping_mul(constant(b)?));
        match operation {
            Operation::Cast(a) => step(a),
            Operation::Unary(Unary::Negate, a) => Some(step(a)?.wrapping_neg()),
            Operation::Binary(Binary::Add, a, b) => Some(step(a)?.wrapping_add(step(b)?)),
            Operation::Binary(Binary::Subtract, a, b) => Some(step(a)?.wrapping_sub(step(b)?)),
            Operation::Binary(Binary::Multiply, a, b) => scaled(a, b).or(scaled(b, a)),
            Operation::Binary(Binary::ShiftLeft, a, b) => Some(step(a)? << (constant(b)? % 64)),
            Operation::Select(condition, then, otherwise) if step(condition) == Some(0) => {
                self.of(then).join(self.of(otherwise)).step()
            }
            _ => None,
        }
    }
}
