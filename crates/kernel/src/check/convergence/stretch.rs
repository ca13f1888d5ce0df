//! The statements between two barriers that only the items which are awake may run.

use std::collections::{HashMap, HashSet};
use std::slice;

use super::masks::Masks;
use crate::Type;
use crate::ir::{Label, Operation, Statement, ValueId, VariableId, walk, walk_mut};

/// Statements that will go under one test of `awake`.
#[derive(Default)]
pub struct Stretch {
    statements: Vec<Statement>,
    /// Each value that it defines has another id inside it.
    inside: HashMap<ValueId, ValueId>,
    /// Define those values again after it, where the rest of the block can see them.
    exports: Vec<Statement>,
    set: HashSet<VariableId>,
    /// An item that falls asleep leaves this.
    label: Option<Label>,
}

impl Stretch {
    pub fn defines(&self, value: ValueId) -> bool {
        self.inside.contains_key(&value)
    }

    /// Whether `statement` has no effect, and needs nothing from the stretch.
    fn can_follow(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(_, Operation::Get(variable)) => !self.set.contains(variable),
            Statement::Let(..) | Statement::Declare(..) => !statement
                .operands()
                .into_iter()
                .any(|value| self.defines(value)),
            _ => false,
        }
    }
}

impl Masks<'_> {
    /// Adds a statement with no barrier to the stretch. Arithmetic goes ahead of the stretch if it
    /// can, where sleepers do it too and the back ends see how it varies between items.
    pub fn for_the_awake(&mut self, mut statement: Statement) {
        if self.stretch.can_follow(&statement) {
            return self.builder.push(statement);
        }
        if let Statement::Declare(variable, value) = statement {
            let zero = self.builder.constant(self.builder.type_of(value), 0);
            self.builder.push(Statement::Declare(variable, zero));
            statement = Statement::Set(variable, value);
        }
        let Stretch { inside, set, .. } = &mut self.stretch;
        walk_mut(slice::from_mut(&mut statement), &mut |inner| {
            inner.visit_operands(|value| *value = *inside.get(value).unwrap_or(value));
        });
        walk(slice::from_ref(&statement), &mut |inner| {
            if let Statement::Set(variable, _) = inner {
                set.insert(*variable);
            }
        });
        let export = statement.result_mut().map(|result| self.export(result));
        let mut statements = Vec::from_iter([statement].into_iter().chain(export));
        self.sleep_instead_of_leaving(&mut statements);
        self.stretch.statements.append(&mut statements);
    }

    /// Renames `result`, and gives the statement that hands it to those after the stretch.
    fn export(&mut self, result: &mut ValueId) -> Statement {
        let ty = self.builder.type_of(*result);
        let (zero, inside) = (self.builder.constant(ty, 0), self.builder.new_value(ty));
        let variable = self.builder.declare(zero);
        let outside = std::mem::replace(result, inside);
        self.stretch.inside.insert(outside, inside);
        (self.stretch.exports).push(Statement::Let(outside, Operation::Get(variable)));
        Statement::Set(variable, inside)
    }

    fn sleep_instead_of_leaving(&mut self, block: &mut Vec<Statement>) {
        for inner in block.iter_mut().flat_map(Statement::blocks_mut) {
            self.sleep_instead_of_leaving(inner);
        }
        if let Some(&Statement::Exit(target)) = block.last()
            && let Some(alarm) = self.alarm(target)
        {
            let [no, yes] = [0, 1].map(|truth| self.builder.constant(Type::Bool, truth));
            let label = *(self.stretch.label).get_or_insert_with(|| self.builder.new_label());
            block.pop();
            block.extend([
                Statement::Set(self.awake, no),
                Statement::Set(alarm, yes),
                Statement::Exit(label),
            ]);
        }
    }

    pub fn end_stretch(&mut self) {
        let stretch = std::mem::take(&mut self.stretch);
        if !stretch.statements.is_empty() {
            let condition = self.builder.get(self.awake);
            let label = stretch.label.unwrap_or_else(|| self.builder.new_label());
            self.builder.push(Statement::If {
                condition,
                then: vec![Statement::Block(label, stretch.statements)],
                otherwise: Vec::new(),
            });
            self.builder.program.body.extend(stretch.exports);
        }
    }
}
