//! One walk that folds constants, shares equal values and forwards what variables hold.

use std::collections::HashMap;

use super::algebra::{Definitions, Rewrite};
use super::exits::ends_in_exit;
use crate::Type;
use crate::ir::{ArrayId, Operation, Place, Program, Statement, ValueId, VariableId, walk};

pub fn simplify(program: &mut Program) {
    run(program, false);
}

/// Also reuses what an item has loaded from a written array, or stored there. That would hide some
/// races from the rehearsal and the checker, so it is done only for a back end.
pub fn reuse_loads(program: &mut Program) {
    run(program, true);
}

fn run(program: &mut Program, reuses_written: bool) {
    let mut simplifier = Simplifier {
        definitions: Definitions::new(&program.values),
        replacements: (0..program.values.len() as u32).map(ValueId).collect(),
        written: program.written(),
        reuses_written: reuses_written && !program.may_lock(),
        changes: vec![0; program.arrays.len()],
        meetings: 0,
        available: Available::default(),
    };
    let body = std::mem::take(&mut program.body);
    simplifier.append(body, &mut program.body);
}

/// Something that an earlier statement has already found out.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Fact {
    Value(Type, Operation),
    Holds(VariableId),
    /// An element, after so many things that may have changed it. The first access has checked the
    /// bounds.
    Element(ArrayId, Vec<ValueId>, u8, usize),
    /// An index has been tested against this length.
    Below(ValueId, ValueId),
}

struct Simplifier<'a> {
    definitions: Definitions<'a>,
    replacements: Vec<ValueId>,
    written: Vec<bool>,
    reuses_written: bool,
    /// How many stores and atomics each array has had so far.
    changes: Vec<usize>,
    /// How many barriers and starts of loops there have been, at which any written array may change.
    meetings: usize,
    available: Available,
}

impl Simplifier<'_> {
    fn append(&mut self, block: Vec<Statement>, output: &mut Vec<Statement>) {
        for statement in block {
            self.statement(statement, output);
            if ends_in_exit(output) {
                break;
            }
        }
    }

    fn statement(&mut self, mut statement: Statement, output: &mut Vec<Statement>) {
        statement.visit_operands(|value| *value = self.replacements[value.index()]);
        match statement {
            Statement::Let(value, operation) => {
                let operation = match self.definitions.rewrite(value, operation) {
                    Rewrite::Same(same) => return self.replacements[value.index()] = same,
                    Rewrite::Compute(operation) => operation,
                };
                let fact = match operation {
                    Operation::Get(variable) => Fact::Holds(variable),
                    _ => Fact::Value(self.definitions.type_of(value), operation),
                };
                if self.is_new(fact, value) {
                    output.push(Statement::Let(value, operation));
                }
            }
            Statement::Load(value, ref place)
                if self.reuses_written || !self.written[place.array.index()] =>
            {
                if self.is_new(self.element(place), value) {
                    output.push(statement);
                }
            }
            Statement::Store(ref place, value) if self.reuses_written => {
                self.changes[place.array.index()] += 1;
                self.available.set(self.element(place), Some(value));
                output.push(statement);
            }
            Statement::Atomic { ref place, .. } => {
                self.changes[place.array.index()] += 1;
                output.push(statement);
            }
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                if self.available.get(&Fact::Holds(variable)) != Some(value) {
                    self.available.set(Fact::Holds(variable), Some(value));
                    output.push(statement);
                }
            }
            Statement::Check(condition, _) if self.definitions.truth(condition) == Some(true) => {}
            Statement::Bound { index, length, .. } => {
                if !self.definitions.is_below(index, length)
                    && self.is_new(Fact::Below(index, length), index)
                {
                    output.push(statement);
                }
            }
            Statement::If {
                condition,
                then,
                otherwise,
            } if self.definitions.truth(condition).is_some() => {
                let holds = self.definitions.truth(condition) == Some(true);
                self.append(if holds { then } else { otherwise }, output);
            }
            _ => {
                self.meetings += usize::from(matches!(
                    statement,
                    Statement::Barrier(_) | Statement::Loop(..)
                ));
                self.inner_blocks(&mut statement);
                output.push(statement);
            }
        }
    }

    fn element(&self, place: &Place) -> Fact {
        let a = place.array.index();
        let age = if self.written[a] {
            self.changes[a] + self.meetings
        } else {
            0
        };
        Fact::Element(place.array, place.indices.clone(), place.part, age)
    }

    /// Records that `value` is what `fact` asks for, or replaces it with an earlier answer.
    fn is_new(&mut self, fact: Fact, value: ValueId) -> bool {
        let earlier = self.available.get(&fact);
        match earlier {
            Some(earlier) => self.replacements[value.index()] = earlier,
            None => self.available.set(fact, Some(value)),
        }
        earlier.is_none()
    }

    fn inner_blocks(&mut self, statement: &mut Statement) {
        if let Statement::Loop(..) = statement {
            self.forget_variables(statement);
        }
        for block in statement.blocks_mut() {
            let mark = self.available.mark();
            self.append(std::mem::take(block), block);
            self.available.roll_back(mark);
        }
        self.forget_variables(statement);
    }

    fn forget_variables(&mut self, statement: &Statement) {
        walk(std::slice::from_ref(statement), &mut |inner| {
            if let Statement::Set(variable, _) = inner {
                self.available.set(Fact::Holds(*variable), None);
            }
        });
    }
}

/// The value that answers each fact. Recent changes can be undone.
#[derive(Default)]
struct Available {
    map: HashMap<Fact, Option<ValueId>>,
    history: Vec<(Fact, Option<ValueId>)>,
}

impl Available {
    fn get(&self, fact: &Fact) -> Option<ValueId> {
        self.map.get(fact).copied().flatten()
    }

    fn set(&mut self, fact: Fact, value: Option<ValueId>) {
        let old = self.map.insert(fact.clone(), value).flatten();
        self.history.push((fact, old));
    }

    fn mark(&self) -> usize {
        self.history.len()
    }

    fn roll_back(&mut self, mark: usize) {
        self.map.extend(self.history.drain(mark..).rev());
    }
}
