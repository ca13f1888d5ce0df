//! Finds an interval for each integer of a kernel, given those of a launch's ids and arguments.
//!
//! A variable has one interval, which holds all that is assigned to it. Passes widen those until one
//! changes nothing. A branch narrows the values that it tests, for its arms and for what follows an
//! arm that jumps. A check narrows nothing, since an item that has failed one may go on.

use super::interval::Interval;
use super::{Analysis, Inputs};
use crate::Type;
use crate::ir::{Binary, Comparison, Id, Operation, Statement, Unary, ValueId};

/// Each pass settles about one level of loops. After these, variables may hold anything.
const MAX_PASSES: usize = 10;
/// How many operations a test is followed through, forwards or backwards.
const MAX_DEPTH: u32 = 4;

pub(super) struct Solver<'a> {
    analysis: &'a Analysis,
    inputs: &'a Inputs,
    values: Vec<Interval>,
    /// What a branch has replaced in `values`.
    narrowed: Vec<(ValueId, Interval)>,
    /// For each value, how long `narrowed` was when it was computed.
    ages: Vec<usize>,
    variables: Vec<Interval>,
    /// What this pass has assigned to each variable.
    assigned: Vec<Interval>,
    has_changed: bool,
}

type Visit<'v, 'a> = &'v mut dyn FnMut(&mut Solver<'a>, &Statement);

impl<'a> Solver<'a> {
    /// Calls `visit` on each statement that an item may reach.
    pub fn run(analysis: &'a Analysis, inputs: &'a Inputs, visit: Visit<'_, 'a>) {
        let kernel = &analysis.kernel;
        let mut solver = Self {
            analysis,
            inputs,
            values: kernel.values.iter().map(|&ty| Interval::all(ty)).collect(),
            narrowed: Vec::new(),
            ages: vec![0; kernel.values.len()],
            variables: vec![Interval::EMPTY; kernel.variables.len()],
            assigned: vec![Interval::EMPTY; kernel.variables.len()],
            has_changed: !kernel.variables.is_empty(),
        };
        for _ in 0..MAX_PASSES {
            if std::mem::take(&mut solver.has_changed) {
                solver.assigned.fill(Interval::EMPTY);
                solver.block(&kernel.body, &mut |_, _| {});
            }
        }
        solver.variables = match solver.has_changed {
            true => kernel
                .variables
                .iter()
                .map(|&ty| Interval::all(ty))
                .collect(),
            // Widening went too far, and what was assigned from there is still all that can be.
            false => solver.assigned.clone(),
        };
        solver.block(&kernel.body, visit);
    }

    /// Says whether an item may reach its end.
    fn block(&mut self, block: &[Statement], visit: Visit<'_, 'a>) -> bool {
        let mark = self.narrowed.len();
        let ends = block
            .iter()
            .all(|statement| self.statement(statement, visit));
        self.restore(mark);
        ends
    }

    fn restore(&mut self, mark: usize) {
        for (value, old) in self.narrowed.drain(mark..).rev() {
            self.values[value.index()] = old;
        }
    }

    fn statement(&mut self, statement: &Statement, visit: Visit<'_, 'a>) -> bool {
        match *statement {
            Statement::Let(value, _) if !self.analysis.follows(value) => return true,
            Statement::Let(value, operation) => {
                let found = self.compute(value, operation, MAX_DEPTH);
                self.values[value.index()] = found;
                self.ages[value.index()] = self.narrowed.len();
                if found.is_empty() {
                    return false;
                }
            }
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                let (x, new) = (variable.index(), self.of(value));
                self.assigned[x] = self.assigned[x].hull(new);
                let old = self.variables[x];
                if !new.is_within(old) {
                    let all = Interval::all(self.type_of(value));
                    let low = [old.low, 0, all.low]
                        .into_iter()
                        .find(|&low| low <= new.low);
                    let high = if new.high > old.high {
                        all.high
                    } else {
                        old.high
                    };
                    self.variables[x] = match statement {
                        Statement::Declare(..) => old.hull(new),
                        _ => Interval::new(low.unwrap_or(all.low), high),
                    };
                    self.has_changed = true;
                }
            }
            _ => {}
        }
        visit(self, statement);
        match statement {
            Statement::If {
                condition,
                then,
                otherwise,
            } => {
                let ends = [(true, then), (false, otherwise)].map(|(holds, arm)| {
                    let mark = self.narrowed.len();
                    let ends = self.assume(*condition, holds) && self.block(arm, visit);
                    self.restore(mark);
                    ends
                });
                ends == [true; 2] || (ends != [false; 2] && self.assume(*condition, ends[0]))
            }
            Statement::Block(_, body) | Statement::Loop(_, body) => {
                self.block(body, visit);
                true
            }
            Statement::Exit(_) => false,
            _ => true,
        }
    }

    fn type_of(&self, value: ValueId) -> Type {
        self.analysis.kernel.values[value.index()]
    }

    /// The interval of `value` at the current statement.
    pub fn of(&mut self, value: ValueId) -> Interval {
        self.now(value, MAX_DEPTH)
    }

    /// A value may have been computed before a branch narrowed its operands.
    fn now(&mut self, value: ValueId, depth: u32) -> Interval {
        let known = self.values[value.index()];
        let is_stale = self.narrowed.len() > self.ages[value.index()];
        match self.analysis.operations[value.index()] {
            Some(Operation::Get(_)) | None => known,
            Some(_) if depth == 0 || known.low >= known.high || !is_stale => known,
            Some(operation) => known.meet(self.compute(value, operation, depth - 1)),
        }
    }

    fn compute(&mut self, value: ValueId, operation: Operation, depth: u32) -> Interval {
        let (ty, inputs) = (self.type_of(value), self.inputs);
        let mut operands = [Interval::EMPTY; 2];
        if let Operation::Unary(_, a)
        | Operation::Cast(a)
        | Operation::Binary(_, a, _)
        | Operation::Compare(_, a, _) = operation
        {
            if self.type_of(a).is_float() {
                return Interval::all(ty);
            }
            operands = [self.now(a, depth); 2];
            if let Operation::Binary(_, _, b) | Operation::Compare(_, _, b) = operation {
                operands[1] = self.now(b, depth);
            }
            if operands.iter().any(|operand| operand.is_empty()) {
                return Interval::EMPTY;
            }
        }
        let [a, b] = operands;
        match operation {
            Operation::Constant(constant) => Interval::of(constant),
            Operation::Parameter { position, .. } => inputs.scalars[position],
            Operation::Get(variable) => self.variables[variable.index()],
            Operation::Id(id, dimension) => inputs.id(id, dimension),
            Operation::WorkDim => Interval::new(1, 3),
            Operation::Length(array, axis) => inputs.lengths[array.index()][usize::from(axis)],
            Operation::Unary(operation, _) => a.unary(operation, ty),
            Operation::Binary(operation, ..) => a.binary(operation, b, ty),
            Operation::Cast(_) => a.wrapped(ty),
            Operation::Compare(comparison, ..) => {
                let may_hold = !a.compared(comparison, b)[0].is_empty();
                let may_fail = !b.compared(opposite(comparison), a)[0].is_empty();
                Interval::new((!may_fail).into(), may_hold.into())
            }
            Operation::Select(condition, then, otherwise) => {
                let [a, b] = [(true, then), (false, otherwise)].map(|(holds, chosen)| {
                    let mark = self.narrowed.len();
                    let may_be = self.narrow(condition, Interval::only(holds.into()), depth);
                    let found = if may_be {
                        self.now(chosen, depth)
                    } else {
                        Interval::EMPTY
                    };
                    self.restore(mark);
                    found
                });
                a.hull(b)
            }
            Operation::MulAdd(..) | Operation::Maths(..) | Operation::Reinterpret(_) => {
                Interval::all(ty)
            }
        }
    }

    /// Narrows values by what `condition` says of them. Says whether it can be as `holds` says.
    fn assume(&mut self, condition: ValueId, holds: bool) -> bool {
        // Tests of all the edges of a box are joined one by one.
        self.narrow(condition, Interval::only(holds.into()), 4 * MAX_DEPTH)
    }

    fn narrow(&mut self, value: ValueId, to: Interval, depth: u32) -> bool {
        let old = self.values[value.index()];
        let new = old.meet(to);
        if new.is_empty() || new == old {
            return !new.is_empty();
        }
        self.narrowed.push((value, old));
        self.values[value.index()] = new;
        let (ty, holds) = (self.type_of(value), new.low == 1);
        let (Some(operation), Some(depth)) = (
            self.analysis.operations[value.index()],
            depth.checked_sub(1),
        ) else {
            return true;
        };
        let shallow = depth.min(MAX_DEPTH);
        let ([a, b], narrowed) = match operation {
            Operation::Unary(Unary::Not, a) if ty == Type::Bool => {
                ([a; 2], [new.unary(Unary::Not, ty); 2])
            }
            Operation::Binary(Binary::And, a, b) if ty == Type::Bool && holds => ([a, b], [new; 2]),
            Operation::Binary(Binary::Or, a, b) if ty == Type::Bool && !holds => ([a, b], [new; 2]),
            Operation::Compare(comparison, a, b) if !self.type_of(a).is_float() => {
                let (comparison, a, b) = match holds {
                    true => (comparison, a, b),
                    false => (opposite(comparison), b, a),
                };
                (
                    [a, b],
                    self.now(a, shallow)
                        .compared(comparison, self.now(b, shallow)),
                )
            }
            Operation::Cast(a)
                if !self.type_of(a).is_float()
                    && self.now(a, shallow).is_within(Interval::all(ty)) =>
            {
                ([a; 2], [new; 2])
            }
            Operation::Binary(operation @ (Binary::Add | Binary::Subtract), a, b) => {
                let (x, y) = (self.now(a, shallow), self.now(b, shallow));
                let (exact, narrowed) = match operation {
                    Binary::Add => (x.plus(y), [new.minus(y), new.minus(x)]),
                    _ => (x.minus(y), [new.plus(y), x.minus(new)]),
                };
                if !exact.is_within(Interval::all(ty)) {
                    return true;
                }
                ([a, b], narrowed)
            }
            _ => return true,
        };
        let depth = if self.type_of(a) == Type::Bool {
            depth
        } else {
            shallow
        };
        self.narrow(a, narrowed[0], depth) && self.narrow(b, narrowed[1], depth)
    }
}

/// What holds of `b` and `a` when `comparison` does not hold of the integers `a` and `b`.
fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Equal => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
        Comparison::Less => Comparison::LessOrEqual,
        Comparison::LessOrEqual => Comparison::Less,
    }
}

impl Inputs {
    fn id(&self, id: Id, dimension: u8) -> Interval {
        let d = usize::from(dimension);
        let (count, size, groups) = (self.count[d], self.size[d], self.groups[d]);
        let local = Interval::new(0, size.high - 1);
        // A launch has fewer than 2⁶³ items.
        let most = Interval::new(0, i64::MAX.into());
        let times = |a: Interval| Interval::new(a.low * size.low, a.high * size.high);
        match id {
            Id::Global => times(groups).plus(local).meet(most),
            Id::Local => local,
            Id::Group => groups,
            Id::GlobalSize => times(count).meet(most),
            Id::LocalSize => size,
            Id::NumGroups => count,
        }
    }
}
