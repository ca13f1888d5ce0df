//! Checks that a kernel does nothing with an array but contribute to it by one operator.
//!
//! A slot's copy holds only a part of the result. So what is loaded from it may only be combined with
//! a contribution and stored in the same place, or else the outcome would depend on the slots.

use std::collections::HashMap;

use super::Misuse;
use super::facts::Facts;
use crate::Type;
use crate::ir::{
    ArrayId, Binary, Comparison, Operation, Place, Program, SiteId, Statement, Unary, ValueId,
};

/// What a value has to do with the array. An element is an index into [`Check::elements`].
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Nothing.
    Plain,
    /// It is what an element holds, with or without more contributions.
    Total(usize),
    /// A `Bool` that tells whether a contribution should replace an element.
    Test(Test),
}

#[derive(Clone, Copy, PartialEq)]
struct Test {
    element: usize,
    /// Any `Bool` can replace an identity.
    candidate: Option<ValueId>,
    /// What the test is if the candidate should.
    wins_when: bool,
}

pub fn check(
    program: &Program,
    facts: &Facts,
    array: ArrayId,
    operator: Binary,
) -> Result<(), Misuse> {
    let mut check = Check {
        program,
        facts,
        array,
        operator,
        mixes_parts: operator == Binary::Multiply
            && program.arrays[array.index()].element.parts() > 1,
        values: vec![Role::Plain; program.values.len()],
        variables: vec![Role::Plain; program.variables.len()],
        uncast: (0..program.values.len() as u32).map(ValueId).collect(),
        elements: HashMap::new(),
        site: SiteId(0),
        misused: None,
    };
    // A variable's role is known only once a statement that gives it one has been seen.
    let mut before = None;
    while before.replace(check.variables.clone()).as_ref() != Some(&check.variables) {
        check.misused = None;
        check.block(&program.body, None);
    }
    let Some(site) = check.misused else {
        return Ok(());
    };
    let name = &program.arrays[array.index()].name;
    let (called, update) = match operator {
        Binary::Add => ("add", format!("{name}[k] += x")),
        Binary::Multiply => ("mul", format!("{name}[k] *= x")),
        Binary::Min => ("min", format!("{name}[k] = min({name}[k], x)")),
        Binary::Max => ("max", format!("{name}[k] = max({name}[k], x)")),
        Binary::And => ("and", format!("{name}[k] &= x")),
        _ => ("or", format!("{name}[k] |= x")),
    };
    Err(Misuse {
        line: program.sites[site.index()].line.clone(),
        message: format!(
            "`{name}` is reduced by \"{called}\", so items may only update it as in `{update}`. It \
             holds just a part of the result, which a later task can read"
        ),
    })
}

struct Check<'a> {
    program: &'a Program,
    facts: &'a Facts,
    array: ArrayId,
    operator: Binary,
    /// Each part of a complex product comes from both parts of the total.
    mixes_parts: bool,
    values: Vec<Role>,
    variables: Vec<Role>,
    /// What each value is a conversion of, or else itself.
    uncast: Vec<ValueId>,
    elements: HashMap<(Vec<ValueId>, u8), usize>,
    /// That of the latest access to the array.
    site: SiteId,
    /// The latest access when something first went wrong.
    misused: Option<SiteId>,
}

impl Check<'_> {
    fn require(&mut self, holds: bool) {
        self.misused = self.misused.or((!holds).then_some(self.site));
    }

    fn element(&mut self, place: &Place) -> usize {
        self.site = place.site;
        let (next, part) = (
            self.elements.len(),
            if self.mixes_parts { 0 } else { place.part },
        );
        *self
            .elements
            .entry((self.facts.indices(place), part))
            .or_insert(next)
    }

    fn role(&self, value: ValueId) -> Role {
        self.values[value.index()]
    }

    fn candidate(&self, value: ValueId) -> Option<ValueId> {
        Some(self.facts.first(self.uncast[value.index()]))
    }

    /// A total of `Bool`s is its own test, as in `any = any || x`.
    fn test(&self, condition: ValueId) -> Option<Test> {
        match self.role(condition) {
            Role::Test(test) => Some(test),
            Role::Total(element) if self.program.values[condition.index()] == Type::Bool => {
                Some(Test {
                    element,
                    candidate: None,
                    wins_when: self.operator == Binary::And,
                })
            }
            _ => None,
        }
    }

    /// Whether it is `true` or `false`, as a short-circuiting operator gives for a total.
    fn is_truth(&self, value: ValueId) -> bool {
        self.program.values[value.index()] == Type::Bool && self.facts.is_constant(value)
    }

    /// Whether `value` is the element as it was, where `test` has been lost.
    fn stays(&self, value: ValueId, test: Test) -> bool {
        self.role(value) == Role::Total(test.element) || self.is_truth(value)
    }

    /// Whether `value` may become `element`, where a test has been `won` or there is none.
    fn can_become(&self, value: ValueId, element: usize, won: Option<Test>) -> bool {
        let is_winner = |test: Test| {
            test.element == element && [None, self.candidate(value)].contains(&test.candidate)
        };
        match self.role(value) {
            Role::Plain => won.is_some_and(is_winner),
            role => role == Role::Total(element) && won.is_none_or(|test| test.element == element),
        }
    }

    fn block(&mut self, block: &[Statement], won: Option<Test>) {
        for statement in block {
            let holds = self.statement(statement, won);
            self.require(holds);
        }
    }

    /// Whether it is allowed. Where a test has been `won`, nothing else may be changed.
    fn statement(&mut self, statement: &Statement, won: Option<Test>) -> bool {
        let is_plain = |check: &Self, values: &[ValueId]| {
            (values.iter()).all(|&value| check.role(value) == Role::Plain)
        };
        match *statement {
            Statement::Let(value, operation) => {
                if let Operation::Cast(a) = operation {
                    self.uncast[value.index()] = self.uncast[a.index()];
                }
                let role = self.compute(value, operation);
                self.values[value.index()] = role.unwrap_or(Role::Plain);
                role.is_some()
            }
            Statement::Load(value, ref place) => {
                if place.array == self.array {
                    self.values[value.index()] = Role::Total(self.element(place));
                }
                is_plain(self, &place.indices)
            }
            Statement::Store(ref place, value) if place.array == self.array => {
                let element = self.element(place);
                is_plain(self, &place.indices) && self.can_become(value, element, won)
            }
            Statement::Atomic { ref place, .. } if place.array == self.array => {
                self.site = place.site;
                false
            }
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                if self.variables[variable.index()] == Role::Plain {
                    self.variables[variable.index()] = match won {
                        Some(test) if test.candidate.is_none() => Role::Total(test.element),
                        _ => self.role(value),
                    };
                }
                match self.variables[variable.index()] {
                    Role::Total(_) if self.is_truth(value) => true,
                    Role::Total(element) => self.can_become(value, element, won),
                    // A short-circuiting `and` leaves the test's variable as it was.
                    role => won.is_none() && [role, Role::Plain].contains(&self.role(value)),
                }
            }
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } => {
                let Some(test) = self.test(condition) else {
                    [then, otherwise]
                        .into_iter()
                        .for_each(|arm| self.block(arm, won));
                    return true;
                };
                let [winner, loser] = if test.wins_when {
                    [then, otherwise]
                } else {
                    [otherwise, then]
                };
                self.block(winner, Some(test));
                let keeps = |statement: &Statement| match *statement {
                    Statement::Let(_, Operation::Constant(_)) => true,
                    Statement::Set(_, value) => test.candidate.is_none() && self.stays(value, test),
                    _ => false,
                };
                loser.iter().all(keeps) && won.is_none()
            }
            Statement::Bound { .. } | Statement::Check(..) => is_plain(self, &statement.operands()),
            _ => {
                statement.blocks().for_each(|inner| self.block(inner, won));
                won.is_none() && is_plain(self, &statement.operands())
            }
        }
    }

    /// The role of `value`, unless it is a misuse.
    fn compute(&self, value: ValueId, mut operation: Operation) -> Option<Role> {
        use Binary::{Add, And, Divide, Max, Min, Multiply, Or, Subtract};
        use Role::{Plain, Total};
        let (mut roles, mut count) = ([Plain; 3], 0);
        operation
            .visit_operands(|operand| (roles[count], count) = (self.role(*operand), count + 1));
        let (operator, mixes) = (self.operator, self.mixes_parts);
        let is_float = |value: ValueId| self.program.values[value.index()].is_float();
        let element = self.program.arrays[self.array.index()].element;
        let is_wide = self.program.values[value.index()].size() * element.parts() >= element.size();
        Some(match (operation, roles) {
            (Operation::Get(variable), _) => self.variables[variable.index()],
            (_, [Plain, Plain, Plain]) => Plain,
            (Operation::Cast(a), [total @ Total(_), ..])
                if is_float(a) == is_float(value) && is_wide =>
            {
                total
            }
            (
                Operation::Binary(used, ..),
                [total @ Total(_), Plain, _] | [Plain, total @ Total(_), _],
            ) if used == operator => total,
            (Operation::Binary(used, ..), [total @ Total(_), Plain, _])
                if (operator, used) == (Add, Subtract)
                    || (operator, used) == (Multiply, Divide) && is_float(value) =>
            {
                total
            }
            (Operation::MulAdd(..), [Plain, Plain, total @ Total(_)]) if operator == Add => total,

            (Operation::Unary(Unary::Negate, _), [total @ Total(_), ..]) if mixes => total,
            (Operation::Binary(Add | Subtract, ..), [a, b, _]) if mixes && a == b => a,
            (Operation::MulAdd(..), [a, Plain, b] | [Plain, a, b]) if mixes && a == b => a,

            (Operation::Select(..), [Plain, a @ Total(_), b]) if a == b => a,
            (Operation::Select(condition, a, b), _) => {
                let test = self.test(condition)?;
                let [winner, loser] = if test.wins_when { [a, b] } else { [b, a] };
                let is_update =
                    self.stays(loser, test) && self.can_become(winner, test.element, Some(test));
                is_update.then_some(Total(test.element))?
            }
            // Whether the total is NaN, which only decides between it and a candidate.
            (Operation::Compare(Comparison::Equal | Comparison::NotEqual, a, b), _) if a == b => {
                Plain
            }
            (Operation::Compare(Comparison::Less | Comparison::LessOrEqual, a, b), _) => {
                let (element, candidate, is_total_less) = match (roles, operator) {
                    ([Total(element), Plain, _], Min | Max) => (element, b, true),
                    ([Plain, Total(element), _], Min | Max) => (element, a, false),
                    _ => return None,
                };
                Role::Test(Test {
                    element,
                    candidate: self.candidate(candidate),
                    wins_when: is_total_less == (operator == Max),
                })
            }
            (Operation::Unary(Unary::Not, a), _) => {
                let test = self.test(a)?;
                let wins_when = !test.wins_when;
                Role::Test(Test { wins_when, ..test })
            }
            (
                Operation::Binary(logic @ (And | Or), a, b),
                [Role::Test(test), Plain, _] | [Plain, Role::Test(test), _],
            ) => {
                // Only a NaN may win without passing the test.
                let wins_more = (logic == Or) == test.wins_when;
                let is_for_nan = self.facts.is_nan_test(a) || self.facts.is_nan_test(b);
                (!wins_more || is_for_nan).then_some(Role::Test(test))?
            }
            _ => return None,
        })
    }
}
