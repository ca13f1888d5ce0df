//! Turns a local array whose indices are all constants into a variable for each element.

use std::collections::HashMap;

use crate::PartType;
use crate::ir::{Operation, Place, Program, Space, Statement, ValueId, VariableId, walk};

/// One part of an element whose indices are constants.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Cell {
    array: usize,
    indices: Vec<u64>,
    part: u8,
}

pub fn promote(program: &mut Program) {
    let mut constants = HashMap::new();
    walk(&program.body, &mut |statement| {
        if let Statement::Let(value, Operation::Constant(constant)) = statement {
            constants.insert(*value, constant.bits);
        }
    });
    let mut survey = Survey {
        program,
        constants: &constants,
        suits: vec![true; program.arrays.len()],
        declared: Vec::new(),
        seen: HashMap::new(),
    };
    survey.block(&program.body);
    let suits = survey.suits;
    let mut variables = HashMap::new();
    let (arrays, types) = (&program.arrays, &mut program.variables);
    crate::ir::walk_mut(&mut program.body, &mut |statement| {
        let place = statement.place_mut().filter(|p| suits[p.array.index()]);
        let Some(cell) = place.and_then(|place| cell(place, &constants)) else {
            return;
        };
        let known = variables.get(&cell).copied();
        *statement = match (&*statement, known) {
            (Statement::Load(value, _), Some(known)) => {
                Statement::Let(*value, Operation::Get(known))
            }
            (Statement::Store(_, value), Some(known)) => Statement::Set(known, *value),
            (Statement::Store(_, value), None) => {
                let variable = VariableId(types.len() as u32);
                types.push(arrays[cell.array].element.part());
                variables.insert(cell, variable);
                Statement::Declare(variable, *value)
            }
            _ => unreachable!("the survey found a store first"),
        };
    });
}

fn cell(place: &Place, constants: &HashMap<ValueId, u64>) -> Option<Cell> {
    let indices = place.indices.iter().map(|i| constants.get(i).copied());
    Some(Cell {
        array: place.array.index(),
        indices: indices.collect::<Option<_>>()?,
        part: place.part,
    })
}

/// Finds the arrays in which the first store to each cell can be a declaration.
struct Survey<'a> {
    program: &'a Program,
    constants: &'a HashMap<ValueId, u64>,
    suits: Vec<bool>,
    /// The cells whose first store is in a block that has not ended.
    declared: Vec<Cell>,
    /// Whether each cell is in `declared`.
    seen: HashMap<Cell, bool>,
}

impl Survey<'_> {
    fn block(&mut self, block: &[Statement]) {
        let outer = self.declared.len();
        for statement in block {
            match statement {
                Statement::Load(_, place) => self.access(place, false),
                Statement::Store(place, _) => self.access(place, true),
                Statement::Atomic { place, .. } => self.suits[place.array.index()] = false,
                other => other.blocks().for_each(|inner| self.block(inner)),
            }
        }
        self.seen
            .extend(self.declared.drain(outer..).map(|cell| (cell, false)));
    }

    fn access(&mut self, place: &Place, stores: bool) {
        let in_bounds = |cell: &Cell| match &self.program.arrays[cell.array].space {
            Space::Local(shape) => cell.indices.iter().zip(shape).all(|(&i, &n)| i < n as u64),
            _ => false,
        };
        let cell = cell(place, self.constants).filter(in_bounds);
        self.suits[place.array.index()] &= cell.is_some_and(|cell| {
            *self.seen.entry(cell.clone()).or_insert_with(|| {
                self.declared.push(cell);
                stores
            })
        });
    }
}
