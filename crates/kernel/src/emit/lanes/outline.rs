//! A kernel as a flat list, with the stretch over which each value and variable is needed.

use crate::ir::{Kernel, Label, Operation, Statement, ValueId};

/// What decides which lanes run a region.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gate {
    Kernel,
    Branch(ValueId),
    Block(Label),
    Loop(Label),
}

/// One list of statements. Positions count statements and the ends of regions.
pub(super) struct Region {
    pub gate: Gate,
    parent: Option<usize>,
    pub start: usize,
    pub end: usize,
}

pub(super) struct Step<'k> {
    pub statement: &'k Statement,
    pub position: usize,
    region: usize,
}

/// From a definition to the last position at which it may still be read.
#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    pub start: usize,
    pub end: usize,
}

impl Life {
    pub fn spans(self, position: usize) -> bool {
        self.start < position && position < self.end
    }
}

#[derive(Default)]
pub(super) struct Outline<'k> {
    /// In the order of the source.
    pub steps: Vec<Step<'k>>,
    pub values: Vec<Life>,
    pub variables: Vec<Life>,
    /// For each variable, how many statements set it.
    pub sets: Vec<usize>,
    regions: Vec<Region>,
}

impl<'k> Outline<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let mut outline = Self::default();
        outline.flatten(&kernel.body, Gate::Kernel, None, &mut 0);
        let mut values = vec![Life::default(); kernel.values.len()];
        let mut variables = vec![Life::default(); kernel.variables.len()];
        let mut sets = vec![0; kernel.variables.len()];
        for step in &outline.steps {
            for value in step.statement.operands() {
                outline.read(&mut values[value.index()], step);
            }
            match *step.statement {
                Statement::Let(value, operation) => {
                    values[value.index()].start = step.position;
                    if let Operation::Get(variable) = operation {
                        outline.read(&mut variables[variable.index()], step);
                    }
                }
                Statement::Load(value, _) | Statement::Atomic { old: value, .. } => {
                    values[value.index()].start = step.position;
                }
                Statement::Declare(variable, _) => {
                    variables[variable.index()].start = step.position
                }
                Statement::Set(variable, _) => sets[variable.index()] += 1,
                _ => {}
            }
        }
        Self {
            values,
            variables,
            sets,
            ..outline
        }
    }

    /// The operation that defines `value`, unless it comes from memory.
    pub fn operation(&self, value: ValueId) -> Option<Operation> {
        match *self.statement_at(self.values[value.index()].start)? {
            Statement::Let(_, operation) => Some(operation),
            _ => None,
        }
    }

    /// The bits of a literal.
    pub fn constant(&self, value: ValueId) -> Option<u64> {
        match self.operation(value)? {
            Operation::Constant(constant) => Some(constant.bits),
            _ => None,
        }
    }

    /// The position of each barrier.
    pub fn barriers(&self) -> Vec<usize> {
        let barriers =
            (self.steps.iter()).filter(|step| matches!(step.statement, Statement::Barrier(_)));
        barriers.map(|step| step.position).collect()
    }

    pub fn statement_at(&self, position: usize) -> Option<&'k Statement> {
        let step = (self.steps).binary_search_by_key(&position, |step| step.position);
        Some(self.steps[step.ok()?].statement)
    }

    /// The regions that hold `step`, from the innermost out.
    pub fn around(&self, step: &Step) -> impl Iterator<Item = &Region> {
        let parent = |region: &&Region| Some(&self.regions[region.parent?]);
        std::iter::successors(Some(&self.regions[step.region]), parent)
    }

    fn flatten(
        &mut self,
        body: &'k [Statement],
        gate: Gate,
        parent: Option<usize>,
        at: &mut usize,
    ) {
        let region = self.regions.len();
        self.regions.push(Region {
            gate,
            parent,
            start: *at,
            end: *at,
        });
        for statement in body {
            *at += 1;
            self.steps.push(Step {
                statement,
                position: *at,
                region,
            });
            let mut enter = |body, gate| self.flatten(body, gate, Some(region), at);
            match statement {
                Statement::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    enter(then, Gate::Branch(*condition));
                    enter(otherwise, Gate::Branch(*condition));
                }
                Statement::Block(label, body) => enter(body, Gate::Block(*label)),
                Statement::Loop(label, body) => enter(body, Gate::Loop(*label)),
                _ => {}
            }
        }
        *at += 1;
        self.regions[region].end = *at;
    }

    /// What a loop reads from before it is needed until the loop ends.
    fn read(&self, life: &mut Life, step: &Step) {
        let inside = self.around(step).filter(|region| region.start > life.start);
        let outermost = inside.filter(|r| matches!(r.gate, Gate::Loop(_))).last();
        life.end = (life.end).max(outermost.map_or(step.position, |region| region.end));
    }
}

/// The values that an operation reads.
pub(super) fn inputs(mut operation: Operation) -> Vec<ValueId> {
    let mut inputs = Vec::new();
    operation.visit_operands(|value| inputs.push(*value));
    inputs
}
