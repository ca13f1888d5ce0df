//! Finds how each value differs between lanes, and where lanes part ways.

use std::collections::HashSet;

use super::outline::{Gate, Outline, Region, Step, inputs};
use super::serial::{LaneLoop, LaneLoops};
use crate::ParameterType;
use crate::ir::{ArrayId, Binary, Id, Kernel, Label, Operation, Place, Space, Statement, Unary};
use crate::ir::{ValueId, VariableId};

/// How a value differs between the lanes that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Uniform,
    /// A 64-bit integer that goes up by this much, wrapping, from each lane to the next.
    Linear(u64),
    /// One that goes up by 1, but for [bends](super::bent).
    Bent,
    Varying,
}

/// What the lanes hold.
#[derive(Clone, Copy)]
pub(super) enum Lanes<'a> {
    /// Neighbours along this dimension of the launch.
    Items(usize),
    /// The turns of these loops.
    Turns(&'a LaneLoops),
}

impl Class {
    fn step(self) -> Option<u64> {
        match self {
            Self::Uniform => Some(0),
            Self::Linear(step) => Some(step),
            Self::Bent | Self::Varying => None,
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
    pub is_serial: bool,
    /// The values and variables whose class the lane loops decide.
    given_values: HashSet<ValueId>,
    given_variables: HashSet<VariableId>,
}

impl Classes {
    /// Starts from the hope that nothing varies, and gives it up until nothing changes.
    pub fn new(kernel: &Kernel, outline: &Outline, lanes: Lanes) -> Self {
        let mut classes = Self {
            values: vec![Class::Uniform; kernel.values.len()],
            variables: vec![Class::Uniform; kernel.variables.len()],
            constants: vec![None; kernel.values.len()],
            divergent: HashSet::new(),
            is_serial: matches!(lanes, Lanes::Turns(_)),
            given_values: HashSet::new(),
            given_variables: HashSet::new(),
        };
        let dimension = match lanes {
            Lanes::Items(dimension) => Some(dimension),
            Lanes::Turns(loops) => {
                loops.values().for_each(|found| classes.give(found));
                None
            }
        };
        loop {
            let before = (classes.variables.clone(), classes.divergent.len());
            for step in &outline.steps {
                classes.visit(kernel, outline, dimension, step);
            }
            if before.0 == classes.variables && before.1 == classes.divergent.len() {
                classes.find_bent(kernel, outline);
                return classes;
            }
        }
    }

    fn give(&mut self, found: &LaneLoop) {
        self.values[found.counted.now.index()] = Class::Linear(1);
        (self.given_values).extend(found.ordered_values.iter().chain([&found.counted.now]));
        (self.given_variables).extend(
            found
                .ordered_variables
                .iter()
                .chain([&found.counted.counter]),
        );
        for partial in &found.partials {
            self.variables[partial.own.index()] = Class::Varying;
            self.given_variables.insert(partial.own);
        }
    }

    /// Whether each lane has its own copy of `array`, with their elements interleaved.
    pub fn is_interleaved(&self, kernel: &Kernel, array: ArrayId) -> bool {
        !self.is_serial && matches!(kernel.arrays[array.index()].space, Space::Local(_))
    }

    /// Whether each lane's element follows that of the lane before, but for bends.
    pub fn is_consecutive(&self, kernel: &Kernel, place: &Place) -> bool {
        if self.is_interleaved(kernel, place.array) {
            return self.all_uniform(&place.indices);
        }
        !kernel.arrays[place.array.index()].element.is_complex() && self.follows(kernel, place)
    }

    /// The same of whole elements, which may be complex.
    pub fn follows(&self, kernel: &Kernel, place: &Place) -> bool {
        let adjacent = match kernel.arrays[place.array.index()].space {
            Space::Parameter(position) => match kernel.signature.parameters[position] {
                ParameterType::Array { unit_stride, .. } => unit_stride,
                ParameterType::Scalar(_) => None,
            },
            _ => Some(place.indices.len() - 1),
        };
        let suits = |(axis, &index): (usize, _)| match adjacent == Some(axis) {
            true => matches!(self.of(index), Class::Linear(1) | Class::Bent),
            false => self.of(index) == Class::Uniform,
        };
        adjacent.is_some() && place.indices.iter().enumerate().all(suits)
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
        // The last run of a lane loop has lanes that are off.
        self.given_variables.contains(&variable)
            && self.variables[variable.index()] == Class::Varying
            || region.is_some_and(|region| life.start < region.start && region.end < life.end)
    }

    fn diverges(&self, region: &Region) -> bool {
        match region.gate {
            Gate::Kernel => false,
            Gate::Branch(condition) => self.of(condition) != Class::Uniform,
            Gate::Block(label) | Gate::Loop(label) => self.divergent.contains(&label),
        }
    }

    fn visit(&mut self, kernel: &Kernel, outline: &Outline, dimension: Option<usize>, step: &Step) {
        match *step.statement {
            Statement::Let(value, _) if self.given_values.contains(&value) => {}
            Statement::Declare(variable, _) | Statement::Set(variable, _)
                if self.given_variables.contains(&variable) => {}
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
            Statement::Load(value, ref place)
                if self.is_interleaved(kernel, place.array)
                    || !self.all_uniform(&place.indices) =>
            {
                self.values[value.index()] = Class::Varying;
            }
            Statement::Atomic { old, .. } if !self.is_serial => {
                self.values[old.index()] = Class::Varying
            }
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

    fn classify(
        &self,
        kernel: &Kernel,
        dimension: Option<usize>,
        value: ValueId,
        op: Operation,
    ) -> Class {
        let within_group = match kernel.signature.grouped {
            true => Id::Local,
            false => Id::Group,
        };
        match op {
            Operation::Get(variable) => self.variables[variable.index()],
            Operation::Id(id, d)
                if Some(usize::from(d)) == dimension
                    && [Id::Global, within_group].contains(&id) =>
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
