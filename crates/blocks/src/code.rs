//! A kernel as a tree of steps on registers. A register is reused as soon as its value is dead, so
//! that few buffers are in use and they stay in the cache.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use anabranch_kernel::Type;
use anabranch_kernel::ir::{
    self, Atomic, Comparison, Id, Kernel, Label, Operation, Program, SiteId, Space, Statement,
    Unary, ValueId,
};

use crate::arithmetic::{Instructions, Loop};
use crate::exits;
use crate::lives::Lives;
use crate::value::Rule;

/// An index into [`Code::registers`]. Register 0 holds zero, for operands that are not taken.
pub type Register = u32;
/// How many arms, blocks and loops enclose one. Lanes that are off wait at the end of one of them.
pub type Depth = usize;

pub struct Code {
    pub instructions: &'static dyn Instructions,
    /// The type of each register, unless it is the same throughout a launch and so needs no buffer.
    pub registers: Vec<Option<Type>>,
    /// The registers that are set from the launch, and then the steps that need only those.
    pub inputs: Vec<(Register, Operation)>,
    pub prologue: Vec<Step>,
    pub body: Vec<Step>,
    pub arrays: Vec<ir::Array>,
    /// The greatest depth, plus one.
    pub depths: usize,
    pub lane_dimension: usize,
    pub has_loops: bool,
    /// Of one group.
    pub shared_bytes: usize,
    /// Of one item.
    pub local_bytes: usize,
    pub buffer_bytes: usize,
}

pub struct Place {
    pub array: usize,
    pub indices: Box<[Register]>,
    pub part: u8,
    pub ty: Type,
    pub site: SiteId,
}

pub struct Computation {
    pub function: Loop,
    /// The result and the operands.
    pub registers: [Register; 4],
    pub types: [Type; 3],
    pub rule: Option<Rule>,
}

/// The first register is the one that is set, if any is.
#[repr(u8)]
pub enum Step {
    Compute(Computation),
    /// Needs no loop if all lanes choose alike.
    Select(Computation),
    Id(Register, Id, u8),
    Assign {
        to: Register,
        from: Register,
        ty: Type,
        /// Whether `from` is not needed again, so that it can give its buffer away.
        is_last: bool,
        /// Lanes that wait at these depths may still read the old value.
        readers: Range<Depth>,
    },
    /// With `true`, the register may point into the array.
    Load(Register, Place, bool),
    Store(Place, Register),
    Atomic {
        old: Register,
        place: Place,
        /// An exchange has none.
        combine: Option<Loop>,
        operand: Register,
        expected: Option<Register>,
    },
    Check(Register, SiteId),
    Bound([Register; 2], SiteId),
    Shuffle(Register, Type, [Register; 2]),
    Fence,
    /// The lanes in which the register has this value take the second arm.
    If(Register, bool, Depth, Box<[Vec<Step>; 2]>),
    Block(Depth, Vec<Step>),
    Loop(Depth, Vec<Step>),
    Exit(Depth),
}

impl Code {
    pub fn new(kernel: &Kernel, instructions: &'static dyn Instructions) -> Self {
        let (lane_dimension, kernel) = (kernel.lane_dimension(), &exits::rearrange(kernel));
        let mut lowering = Lowering {
            kernel,
            lives: Lives::of(kernel),
            code: Self {
                instructions,
                registers: vec![None],
                inputs: Vec::new(),
                prologue: Vec::new(),
                body: Vec::new(),
                arrays: kernel.arrays.clone(),
                depths: 0,
                lane_dimension,
                has_loops: ir::any(&kernel.body, |s| matches!(s, Statement::Loop(..))),
                shared_bytes: 0,
                local_bytes: 0,
                buffer_bytes: 0,
            },
            written: kernel.written(),
            values: vec![0; kernel.values.len()],
            variables: vec![0; kernel.variables.len()],
            held_until: vec![usize::MAX],
            held: BinaryHeap::new(),
            free: BTreeMap::new(),
            enclosing: Vec::new(),
            now: 0,
            regions: 0,
        };
        kernel.body.iter().for_each(|s| lowering.statement(s));

        let mut code = lowering.code;
        for array in &code.arrays {
            match &array.space {
                Space::Parameter(_) => {}
                Space::Shared(shape) => code.shared_bytes += bytes_of(array, shape),
                Space::Local(shape) => code.local_bytes += bytes_of(array, shape),
            }
        }
        let buffers = code.registers.iter().flatten();
        code.buffer_bytes = buffers.map(|ty| ty.size()).sum();
        code
    }
}

/// What one copy of a shared or local array takes, so that the next is aligned.
pub fn bytes_of(array: &ir::Array, shape: &[usize]) -> usize {
    (shape.iter().product::<usize>() * array.element.size()).next_multiple_of(8)
}

struct Lowering<'a> {
    kernel: &'a Program,
    lives: Lives<'a>,
    /// Its `body` is the block being written.
    code: Code,
    /// Whether each array is.
    written: Vec<bool>,
    values: Vec<Register>,
    variables: Vec<Register>,
    /// For each register, the last time that its contents are needed.
    held_until: Vec<usize>,
    held: BinaryHeap<Reverse<(usize, Register)>>,
    /// The one that was freed last is likeliest to be in the cache.
    free: BTreeMap<Type, Vec<Register>>,
    /// For each depth, its label and when it ends.
    enclosing: Vec<(Option<Label>, usize)>,
    /// As [`Lives`] counts them.
    now: usize,
    regions: usize,
}

impl Lowering<'_> {
    fn register(&self, value: ValueId) -> Register {
        self.values[self.lives.originals[value.index()].index()]
    }

    fn type_of(&self, value: ValueId) -> Type {
        self.kernel.values[value.index()]
    }

    fn new_register(&mut self, ty: Option<Type>) -> Register {
        self.code.registers.push(ty);
        self.held_until
            .push(if ty.is_some() { 0 } else { usize::MAX });
        self.code.registers.len() as Register - 1
    }

    fn hold(&mut self, register: Register, until: usize) {
        if until > self.held_until[register as usize] {
            self.held_until[register as usize] = until;
            self.held.push(Reverse((until, register)));
        }
    }

    /// It may be that of an operand of the current statement.
    fn allocate(&mut self, ty: Type, until: usize) -> Register {
        while let Some(&Reverse((end, register))) = self.held.peek()
            && end <= self.now
        {
            self.held.pop();
            if let Some(ty) = self.code.registers[register as usize]
                && self.held_until[register as usize] == end
            {
                self.held_until[register as usize] = 0;
                self.free.entry(ty).or_default().push(register);
            }
        }
        let register = self.free.entry(ty).or_default().pop();
        let register = register.unwrap_or_else(|| self.new_register(Some(ty)));
        self.hold(register, until);
        register
    }

    fn define(&mut self, value: ValueId) -> Register {
        self.values[value.index()] =
            self.allocate(self.type_of(value), self.lives.end_of_value(value));
        self.values[value.index()]
    }

    fn define_fixed(&mut self, value: ValueId) -> Register {
        self.values[value.index()] = self.new_register(None);
        self.values[value.index()]
    }

    fn assign(&mut self, to: Register, from: Register, ty: Type, readers: Range<Depth>) {
        if to != from {
            let is_last = self.held_until[from as usize] <= self.now;
            self.code.body.push(Step::Assign {
                to,
                from,
                ty,
                is_last,
                readers,
            });
        }
    }

    fn place(&self, place: &ir::Place, ty: Type) -> Place {
        Place {
            array: place.array.index(),
            indices: place.indices.iter().map(|&i| self.register(i)).collect(),
            part: place.part,
            ty,
            site: place.site,
        }
    }

    fn depth_of(&self, label: Label) -> Depth {
        let is_it = |(enclosing, _): &(Option<Label>, usize)| *enclosing == Some(label);
        self.enclosing.iter().rposition(is_it).expect("it is valid")
    }

    /// The steps of an arm, a block or a loop.
    fn nested(&mut self, label: Option<Label>, block: &[Statement]) -> Vec<Step> {
        let outer = std::mem::take(&mut self.code.body);
        self.enclosing.push((label, self.lives.ends[self.regions]));
        self.code.depths = self.code.depths.max(self.enclosing.len());
        self.regions += 1;
        block.iter().for_each(|statement| self.statement(statement));
        self.now += 1;
        self.enclosing.pop();
        std::mem::replace(&mut self.code.body, outer)
    }

    fn statement(&mut self, statement: &Statement) {
        self.now += 1;
        let depth = self.enclosing.len();
        let step = match *statement {
            Statement::Let(value, operation) => return self.operation(value, operation),
            Statement::Declare(variable, first) => {
                let ty = self.type_of(first);
                let to = self.allocate(ty, self.lives.end_of_variable(variable));
                self.variables[variable.index()] = to;
                return self.assign(to, self.register(first), ty, 0..0);
            }
            Statement::Set(variable, value) => {
                let last_read = self.lives.end_of_variable(variable);
                let outermost = self.enclosing.partition_point(|(_, end)| *end >= last_read);
                let (to, from) = (self.variables[variable.index()], self.register(value));
                return self.assign(to, from, self.type_of(value), outermost..depth);
            }
            Statement::Load(value, ref place) => {
                let borrows = !self.written[place.array.index()] || self.lives.can_stay(value);
                let (to, ty) = (self.define(value), self.type_of(value));
                let load = Step::Load(to, self.place(place, ty), borrows);
                self.code.body.push(load);
                if ty != Type::Bool {
                    return;
                }
                // NumPy takes any byte but 0 for true.
                Step::Compute(Computation {
                    function: self.code.instructions.compare(Comparison::NotEqual, ty),
                    registers: [to, to, 0, 0],
                    types: [ty; 3],
                    rule: None,
                })
            }
            Statement::Store(ref place, value) => {
                Step::Store(self.place(place, self.type_of(value)), self.register(value))
            }
            Statement::Atomic {
                old,
                ref place,
                operation,
                operand,
            } => {
                let (ty, instructions) = (self.type_of(old), self.code.instructions);
                Step::Atomic {
                    old: self.define(old),
                    place: self.place(place, ty),
                    combine: (operation.binary()).map(|binary| instructions.binary(binary, ty)),
                    operand: self.register(operand),
                    expected: match operation {
                        Atomic::CompareExchange(expected) => Some(self.register(expected)),
                        _ => None,
                    },
                }
            }
            Statement::Check(condition, site) => Step::Check(self.register(condition), site),
            Statement::Bound {
                index,
                length,
                site,
            } => Step::Bound([index, length].map(|value| self.register(value)), site),
            Statement::Shuffle {
                result,
                value,
                lane,
                ..
            } => {
                let operands = [value, lane].map(|value| self.register(value));
                Step::Shuffle(self.define(result), self.type_of(value), operands)
            }
            // Every step ends for the whole group before the next one starts.
            Statement::Barrier(_) => return,
            Statement::Fence => Step::Fence,
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } => {
                let mut arms = Box::new([then, otherwise].map(|arm| self.nested(None, arm)));
                let mut second = self.lives.negations[condition.index()];
                // Most such arms are an exit that few lanes take, so those are the ones to move.
                if arms[1].is_empty() {
                    arms.reverse();
                    second = !second;
                }
                Step::If(self.register(condition), second, depth, arms)
            }
            Statement::Block(label, ref body) => Step::Block(depth, self.nested(Some(label), body)),
            Statement::Loop(label, ref body) => Step::Loop(depth, self.nested(Some(label), body)),
            Statement::Exit(label) => Step::Exit(self.depth_of(label)),
        };
        self.code.body.push(step);
    }

    fn operation(&mut self, value: ValueId, mut operation: Operation) {
        let (ty, set) = (self.type_of(value), self.code.instructions);
        let (function, rule) = match operation {
            _ if self.lives.originals[value.index()] != value => return,
            Operation::Id(id @ (Id::Global | Id::Local | Id::Group), dimension) => {
                let step = Step::Id(self.define(value), id, dimension);
                return self.code.body.push(step);
            }
            Operation::Constant(_)
            | Operation::Parameter { .. }
            | Operation::Id(..)
            | Operation::WorkDim
            | Operation::Length(..) => {
                let register = self.define_fixed(value);
                return self.code.inputs.push((register, operation));
            }
            Operation::Get(variable) => {
                let from = self.variables[variable.index()];
                if self.lives.keeps(variable, value) {
                    self.values[value.index()] = from;
                    return self.hold(from, self.lives.end_of_value(value));
                }
                let to = self.define(value);
                return self.assign(to, from, ty, 0..0);
            }
            Operation::Unary(unary, _) => {
                let rule = (unary == Unary::Negate).then_some(Rule::Negate(ty));
                (set.unary(unary, ty), rule)
            }
            Operation::Binary(binary, ..) => {
                (set.binary(binary, ty), Some(Rule::Binary(binary, ty)))
            }
            Operation::Compare(comparison, a, _) => {
                let rule = Rule::Compare(comparison, self.type_of(a));
                (set.compare(comparison, self.type_of(a)), Some(rule))
            }
            Operation::Cast(a) => {
                let rule = Rule::Cast(self.type_of(a), ty);
                (set.cast(self.type_of(a), ty), Some(rule))
            }
            Operation::MulAdd(.., c) if self.lives.negations[c.index()] => {
                (set.mul_subtract(ty), None)
            }
            Operation::MulAdd(..) => (set.mul_add(ty), None),
            Operation::Select(..) => (set.select(ty), None),
            Operation::Reinterpret(_) | Operation::Maths(..) => unreachable!("it is gone by now"),
        };
        let (mut operands, mut types, mut count) = ([0; 3], [ty; 3], 0);
        operation.visit_operands(|&mut operand| {
            (operands[count], types[count]) = (self.register(operand), self.type_of(operand));
            count += 1;
        });
        let is_fixed = (operands.iter()).all(|&one| self.code.registers[one as usize].is_none());
        let result = match is_fixed {
            true => self.define_fixed(value),
            false => self.define(value),
        };
        let computation = Computation {
            function,
            registers: [result, operands[0], operands[1], operands[2]],
            types,
            rule: rule.filter(|_| types[0].is_integer() && !ty.is_float()),
        };
        match operation {
            _ if is_fixed => self.code.prologue.push(Step::Compute(computation)),
            Operation::Select(..) => self.code.body.push(Step::Select(computation)),
            _ => self.code.body.push(Step::Compute(computation)),
        }
    }
}
