//! A kernel flattened to instructions with jumps, so that an item can pause at any of them.

use std::collections::HashMap;

use crate::Type;
use crate::ir::{
    Atomic, Binary, Comparison, Id, Kernel, Label, Operation, Place, SiteId, Space, Statement,
    Unary, ValueId, VariableId,
};
use crate::passes::expand_maths;

/// A slot of an item's frame, which holds the values, then the variables, then the local arrays.
pub(super) type Register = u32;

/// A kernel, ready to be interpreted.
#[derive(Clone, Debug)]
pub struct Code {
    pub(super) kernel: Kernel,
    /// Values that are the same throughout a launch. They are set once, not by every item.
    pub(super) fixed: Vec<(Register, Operation)>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) places: Vec<Place>,
    /// Where each local array starts in a frame, and each shared one in its group's memory.
    pub(super) starts: Vec<usize>,
    pub(super) frame_size: usize,
    pub(super) shared_size: usize,
    /// Whether items wait for each other, so that each needs a frame of its own.
    pub(super) pauses: bool,
}

/// An index into `Code::places`.
pub(super) type PlaceId = u32;

/// The first register is the one that is set, if any is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Instruction {
    Copy(Register, Register),
    Id(Register, Id, u8),
    Unary(Register, Unary, Type, Register),
    Binary(Register, Binary, Type, [Register; 2]),
    Compare(Register, Comparison, Type, [Register; 2]),
    MulAdd(Register, Type, [Register; 3]),
    Select(Register, [Register; 3]),
    /// From the first type to the second.
    Cast(Register, Type, Type, Register),
    Load(Register, PlaceId),
    Store(PlaceId, Register),
    Atomic(Register, Atomic, PlaceId, Register),
    Check(Register, SiteId),
    Bound([Register; 2], SiteId),
    Jump(u32),
    JumpUnless(Register, u32),
    Fence,
    Pause(Pause),
}

/// Why an item stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    Barrier(SiteId),
    Shuffle {
        result: Register,
        value: Register,
        lane: Register,
        site: SiteId,
    },
    Done,
}

impl Code {
    /// Flattens `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        let kernel = &*expand_maths(kernel);
        let mut code = Self {
            kernel: kernel.clone(),
            fixed: Vec::new(),
            instructions: Vec::new(),
            places: Vec::new(),
            starts: Vec::new(),
            frame_size: kernel.values.len() + kernel.variables.len(),
            shared_size: 0,
            pauses: false,
        };
        for array in &kernel.arrays {
            let (used, shape) = match &array.space {
                Space::Parameter(_) => (&mut 0, &[][..]),
                Space::Shared(shape) => (&mut code.shared_size, &shape[..]),
                Space::Local(shape) => (&mut code.frame_size, &shape[..]),
            };
            code.starts.push(*used);
            *used += shape.iter().product::<usize>() * array.element.parts();
        }
        code.block(&kernel.body, &mut HashMap::new());
        code.instructions.push(Instruction::Pause(Pause::Done));
        code
    }

    /// `exits` holds the jumps out of each enclosing label, whose end is not known yet.
    fn block(&mut self, block: &[Statement], exits: &mut HashMap<Label, Vec<u32>>) {
        for statement in block {
            self.statement(statement, exits);
        }
    }

    fn statement(&mut self, statement: &Statement, exits: &mut HashMap<Label, Vec<u32>>) {
        let instruction = match *statement {
            Statement::Let(result, operation) => return self.define(result, operation),
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                Instruction::Copy(self.variable(variable), value.0)
            }
            Statement::Load(result, ref place) => Instruction::Load(result.0, self.place(place)),
            Statement::Store(ref place, value) => Instruction::Store(self.place(place), value.0),
            Statement::Atomic {
                old,
                ref place,
                operation,
                operand,
            } => Instruction::Atomic(old.0, operation, self.place(place), operand.0),
            Statement::Check(condition, site) => Instruction::Check(condition.0, site),
            Statement::Bound {
                index,
                length,
                site,
            } => Instruction::Bound([index.0, length.0], site),
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } => {
                let mut skip = self.push(Instruction::JumpUnless(condition.0, 0));
                self.block(then, exits);
                if !otherwise.is_empty() {
                    let skip_then = std::mem::replace(&mut skip, self.push(Instruction::Jump(0)));
                    self.land(skip_then);
                    self.block(otherwise, exits);
                }
                return self.land(skip);
            }
            Statement::Block(label, ref body) | Statement::Loop(label, ref body) => {
                let start = self.instructions.len() as u32;
                self.block(body, exits);
                if matches!(statement, Statement::Loop(..)) {
                    self.push(Instruction::Jump(start));
                }
                for jump in exits.remove(&label).unwrap_or_default() {
                    self.land(jump);
                }
                return;
            }
            Statement::Exit(label) => {
                let jump = self.push(Instruction::Jump(0));
                return exits.entry(label).or_default().push(jump);
            }
            Statement::Fence => Instruction::Fence,
            Statement::Barrier(site) => Instruction::Pause(Pause::Barrier(site)),
            Statement::Shuffle {
                result,
                value,
                lane,
                site,
            } => Instruction::Pause(Pause::Shuffle {
                result: result.0,
                value: value.0,
                lane: lane.0,
                site,
            }),
        };
        self.pauses |= matches!(instruction, Instruction::Pause(_));
        self.push(instruction);
    }

    fn define(&mut self, value: ValueId, operation: Operation) {
        let type_of = |value: ValueId| self.kernel.values[value.index()];
        let (result, ty) = (value.0, type_of(value));
        let instruction = match operation {
            Operation::Constant(_)
            | Operation::Parameter { .. }
            | Operation::WorkDim
            | Operation::Length(..) => return self.fixed.push((result, operation)),
            Operation::Get(variable) => Instruction::Copy(result, self.variable(variable)),
            Operation::Id(id, dimension) => Instruction::Id(result, id, dimension),
            Operation::Unary(operation, a) => Instruction::Unary(result, operation, ty, a.0),
            Operation::Binary(operation, a, b) => {
                Instruction::Binary(result, operation, ty, [a.0, b.0])
            }
            Operation::Compare(comparison, a, b) => {
                Instruction::Compare(result, comparison, type_of(a), [a.0, b.0])
            }
            Operation::MulAdd(a, b, c) => Instruction::MulAdd(result, ty, [a.0, b.0, c.0]),
            Operation::Select(a, b, c) => Instruction::Select(result, [a.0, b.0, c.0]),
            Operation::Maths(..) => unreachable!("maths has been spelt out"),
            Operation::Cast(a) => Instruction::Cast(result, type_of(a), ty, a.0),
            Operation::Reinterpret(a) => Instruction::Copy(result, a.0),
        };
        self.push(instruction);
    }

    fn variable(&self, variable: VariableId) -> Register {
        self.kernel.values.len() as u32 + variable.0
    }

    fn place(&mut self, place: &Place) -> PlaceId {
        self.places.push(place.clone());
        self.places.len() as u32 - 1
    }

    fn push(&mut self, instruction: Instruction) -> u32 {
        self.instructions.push(instruction);
        self.instructions.len() as u32 - 1
    }

    /// Aims `jump` at the next instruction.
    fn land(&mut self, jump: u32) {
        let here = self.instructions.len() as u32;
        if let Instruction::Jump(target) | Instruction::JumpUnless(_, target) =
            &mut self.instructions[jump as usize]
        {
            *target = here;
        }
    }
}
