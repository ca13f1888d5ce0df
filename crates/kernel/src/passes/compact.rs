//! Drops what the body no longer mentions from the tables, and numbers the rest in order.

use crate::ir::{Operation, Program, SiteKind, Space, Statement, walk_mut};

/// Builds a new table from the entries of an old one that are asked for.
struct Table<T> {
    old: Vec<T>,
    new: Vec<T>,
    numbers: Vec<Option<u32>>,
}

impl<T: Clone> Table<T> {
    fn take(table: &mut Vec<T>) -> Self {
        Self {
            numbers: vec![None; table.len()],
            old: std::mem::take(table),
            new: Vec::new(),
        }
    }

    fn keep(&mut self, id: &mut u32) {
        let position = *id as usize;
        *id = *self.numbers[position].get_or_insert_with(|| {
            self.new.push(self.old[position].clone());
            self.new.len() as u32 - 1
        });
    }
}

pub fn renumber(program: &mut Program) {
    let mut values = Table::take(&mut program.values);
    let mut variables = Table::take(&mut program.variables);
    let mut arrays = Table::take(&mut program.arrays);
    let mut sites = Table::take(&mut program.sites);
    let parameters = (arrays.old.iter()).filter(|array| matches!(array.space, Space::Parameter(_)));
    (0..parameters.count() as u32).for_each(|mut id| arrays.keep(&mut id));
    walk_mut(&mut program.body, &mut |statement| {
        statement.visit_operands(|value| values.keep(&mut value.0));
        if let Some(value) = statement.result_mut() {
            values.keep(&mut value.0);
        }
        if let Some(place) = statement.place_mut() {
            arrays.keep(&mut place.array.0);
        }
        if let Some(variable) = statement.variable_mut() {
            variables.keep(&mut variable.0);
        }
        if let Some(site) = statement.site_mut() {
            sites.keep(&mut site.0);
        }
        if let Statement::Let(_, Operation::Length(array, _)) = statement {
            arrays.keep(&mut array.0);
        }
    });
    for site in &mut sites.new {
        if let SiteKind::Access(array) = &mut site.kind {
            arrays.keep(&mut array.0);
        }
    }
    (program.values, program.variables) = (values.new, variables.new);
    (program.arrays, program.sites) = (arrays.new, sites.new);
}
