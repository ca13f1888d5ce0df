//! Finds how long each value and variable is needed.
//!
//! Time is a count in the order of the text. It goes up before each statement, and at the end of
//! each arm, block and loop.

use anabranch_kernel::Type;
use anabranch_kernel::ir::{Operation, Program, Statement, Unary, ValueId, VariableId, walk};

#[derive(Clone, Copy, Default)]
struct Life {
    start: usize,
    /// Its last use, or the end of a loop that uses it again in each iteration.
    end: usize,
}

pub struct Lives<'a> {
    kernel: &'a Program,
    /// Of the values, and then of the variables.
    lives: Vec<Life>,
    /// The value whose bits each one has: itself, unless it only gives them another type, or is
    /// one of the `negations`.
    pub originals: Vec<ValueId>,
    /// Whether it is a negation that is never computed, since all its users can take the original.
    pub negations: Vec<bool>,
    /// When each variable is set.
    sets: Vec<Vec<usize>>,
    /// When memory is changed.
    stores: Vec<usize>,
    /// Whether each value's bits are also used as those of another type.
    is_recast: Vec<bool>,
    /// When each arm, block and loop ends, in the order in which they start.
    pub ends: Vec<usize>,
    now: usize,
    /// When each enclosing loop starts, and the older lives that it uses.
    loops: Vec<(usize, Vec<usize>)>,
}

/// A branch can swap its arms, and a multiply-add can subtract.
fn negations(kernel: &Program) -> Vec<bool> {
    let mut negations = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |statement| {
        let needed = match *statement {
            Statement::If { .. } => Vec::new(),
            Statement::Let(_, Operation::MulAdd(a, b, _)) => vec![a, b],
            Statement::Let(value, Operation::Unary(Unary::Not | Unary::Negate, a)) => {
                negations[value.index()] = true;
                vec![a]
            }
            _ => statement.operands(),
        };
        (needed.iter()).for_each(|value| negations[value.index()] = false);
    });
    negations
}

impl<'a> Lives<'a> {
    pub fn of(kernel: &'a Program) -> Self {
        let mut lives = Self {
            kernel,
            lives: vec![Life::default(); kernel.values.len() + kernel.variables.len()],
            originals: (0..kernel.values.len() as u32).map(ValueId).collect(),
            negations: negations(kernel),
            sets: vec![Vec::new(); kernel.variables.len()],
            stores: Vec::new(),
            is_recast: vec![false; kernel.values.len()],
            ends: Vec::new(),
            now: 0,
            loops: Vec::new(),
        };
        kernel.body.iter().for_each(|s| lives.statement(s));
        lives
    }

    pub fn end_of_value(&self, value: ValueId) -> usize {
        self.lives[value.index()].end
    }

    pub fn end_of_variable(&self, variable: VariableId) -> usize {
        self.lives[self.variable(variable)].end
    }

    /// Whether `variable` stays as it is for as long as `value` is needed.
    pub fn keeps(&self, variable: VariableId, value: ValueId) -> bool {
        let (sets, life) = (&self.sets[variable.index()], self.lives[value.index()]);
        let next = sets.get(sets.partition_point(|&set| set < life.start));
        next.is_none_or(|&set| set >= life.end)
    }

    /// Whether a `value` that is loaded can stay in its array although the kernel writes that. No
    /// store comes while it is needed, and a race cannot change it between a check and a use.
    pub fn can_stay(&self, value: ValueId) -> bool {
        let (stores, life) = (&self.stores, self.lives[value.index()]);
        let next = stores.get(stores.partition_point(|&store| store < life.start));
        self.kernel.values[value.index()].is_float()
            && !self.is_recast[value.index()]
            && next.is_none_or(|&store| store > life.end)
    }

    fn variable(&self, variable: VariableId) -> usize {
        self.kernel.values.len() + variable.index()
    }

    fn start(&mut self, life: usize) {
        let (start, end) = (self.now, self.now);
        self.lives[life] = Life { start, end };
    }

    fn mention(&mut self, life: usize) {
        self.lives[life].end = self.now;
        let start = self.lives[life].start;
        if let Some((_, older)) = self.loops.iter_mut().find(|(at, _)| *at > start) {
            older.push(life);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        self.now += 1;
        for operand in statement.operands() {
            self.mention(self.originals[operand.index()].index());
        }
        if let Statement::Store(..) | Statement::Atomic { .. } = statement {
            self.stores.push(self.now);
        }
        let type_of = |value: ValueId| self.kernel.values[value.index()];
        let has_same_bits =
            |a: Type, b: Type| a == b || a.size() == b.size() && !a.is_float() && !b.is_float();
        match *statement {
            Statement::Let(value, Operation::Reinterpret(a)) => {
                self.is_recast[a.index()] = true;
                self.rename(value, a);
            }
            Statement::Let(value, Operation::Unary(_, a)) if self.negations[value.index()] => {
                self.rename(value, a);
            }
            Statement::Let(value, Operation::Cast(a))
                if has_same_bits(type_of(a), type_of(value)) =>
            {
                self.rename(value, a);
            }
            Statement::Let(value, Operation::Get(variable)) => {
                self.mention(self.variable(variable));
                self.start(value.index());
            }
            Statement::Let(value, _)
            | Statement::Load(value, _)
            | Statement::Atomic { old: value, .. }
            | Statement::Shuffle { result: value, .. } => self.start(value.index()),
            Statement::Declare(variable, _) => self.start(self.variable(variable)),
            Statement::Set(variable, _) => {
                self.mention(self.variable(variable));
                self.sets[variable.index()].push(self.now);
            }
            Statement::Loop(_, ref body) => {
                self.loops.push((self.now, Vec::new()));
                self.region(body);
                for life in self.loops.pop().expect("it was pushed").1 {
                    self.lives[life].end = self.now;
                }
            }
            _ => statement.blocks().for_each(|inner| self.region(inner)),
        }
    }

    fn rename(&mut self, value: ValueId, original: ValueId) {
        self.originals[value.index()] = self.originals[original.index()];
    }

    fn region(&mut self, block: &[Statement]) {
        let number = self.ends.len();
        self.ends.push(0);
        block.iter().for_each(|statement| self.statement(statement));
        self.now += 1;
        self.ends[number] = self.now;
    }
}
