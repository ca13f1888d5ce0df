//! Writes the kernel for slots: loops over a team's box, around the original body.

use std::collections::BTreeMap;
use std::mem::{replace, take};

use super::facts::Facts;
use crate::ir::{
    ArrayId, Binary, Builder, Comparison, Id, Kernel, Operation, Place, Statement, ValueId,
    VariableId, any,
};
use crate::launch::Groups;
use crate::passes::optimise;
use crate::{ParameterType, PartType, Type};

/// The added parameters: for each dimension the original's number of groups, how many of those a team
/// takes, and the origin; and then the number of dimensions.
pub const PARAMETERS: usize = 10;

pub fn numbers(groups: &Groups, span: [u64; 3], origin: [u64; 3]) -> [u64; PARAMETERS] {
    let mut numbers = [groups.dimensions.into(); PARAMETERS];
    numbers[..9].copy_from_slice([groups.count, span, origin].as_flattened());
    numbers
}

/// An array that gets copies.
pub struct Copied {
    pub array: ArrayId,
    pub position: usize,
    pub by_lane: bool,
    /// Whether a slot keeps the elements that it uses in variables until it ends.
    pub in_variables: bool,
}

pub fn transform(kernel: &Kernel, facts: &Facts, copied: &[Copied], order: [usize; 3]) -> Kernel {
    let mut b = Builder::resume((**kernel).clone());
    let body = take(&mut b.program.body);
    for one in copied {
        if let ParameterType::Array {
            axes, unit_stride, ..
        } = &mut b.program.signature.parameters[one.position]
        {
            (*axes, *unit_stride) = (*axes + 2, Some(*axes + 1));
        }
    }
    let numbers: [ValueId; PARAMETERS] = std::array::from_fn(|number| {
        let parameters = &mut b.program.signature.parameters;
        parameters.push(ParameterType::Scalar(Type::U64.into()));
        let position = parameters.len() - 1;
        b.program.parameter_names.push(format!("slots{number}"));
        b.parameter(position, 0)
    });
    let (team, lane) = match kernel.signature.grouped {
        true => (b.id(Id::Group, 0), b.item_in_group()),
        false => (b.id(Id::Global, 1), b.id(Id::Global, 0)),
    };
    let mut slot = Slot {
        facts,
        copied,
        numbers,
        team,
        lane,
        group: [(); 3].map(|()| b.new_value(Type::U64)),
        invariants: Vec::new(),
        kept: BTreeMap::new(),
    };
    let mut body = b.rewrite(body, &mut |b, statement| slot.statement(b, statement));
    if any(&body, |statement| {
        matches!(statement, Statement::Barrier(_))
    }) {
        // The next group that this team runs writes the same shared arrays.
        body.extend(nested(&mut b, Builder::barrier));
    }
    b.program.body.append(&mut slot.invariants);

    let kept = take(&mut slot.kept).into_values();
    let kept = Vec::from_iter(kept.map(|(place, variable)| {
        let zero = b.constant(b.program.variables[variable.index()], 0);
        b.push(Statement::Declare(variable, zero));
        if_inside(&mut b, &place, |b| {
            let place = b.place(place.array, &place.indices, place.part);
            let identity = b.load_from(place);
            b.set(variable, identity);
        });
        (place, variable)
    }));
    let loops = slot.loops(&mut b, order, body);
    b.program.body.extend(loops);
    for (place, variable) in kept {
        if_inside(&mut b, &place, |b| {
            let total = b.get(variable);
            b.push(Statement::Store(place.clone(), total));
        });
    }
    optimise(&mut b.program);
    b.finish()
        .expect("a whole group runs each turn of the loops")
}

/// The statements that `write` appends.
fn nested(b: &mut Builder, write: impl FnOnce(&mut Builder)) -> Vec<Statement> {
    let outer = take(&mut b.program.body);
    write(b);
    replace(&mut b.program.body, outer)
}

/// An element that is out of bounds is no fault, unless an item comes to use it.
fn if_inside(b: &mut Builder, place: &Place, write: impl FnOnce(&mut Builder)) {
    let mut condition = b.constant(Type::Bool, 1);
    for (axis, &index) in (0..).zip(&place.indices) {
        let length = b.length(place.array, axis);
        let is_below = b.compare(Comparison::Less, index, length);
        condition = b.binary(Binary::And, condition, is_below);
    }
    let (then, otherwise) = (nested(b, write), Vec::new());
    b.push(Statement::If {
        condition,
        then,
        otherwise,
    });
}

struct Slot<'a> {
    facts: &'a Facts,
    copied: &'a [Copied],
    numbers: [ValueId; PARAMETERS],
    team: ValueId,
    lane: ValueId,
    /// The original's group ids, which the loops define.
    group: [ValueId; 3],
    /// What is the same for all items, and so comes before the loops.
    invariants: Vec<Statement>,
    /// The elements that are in variables.
    kept: BTreeMap<(ArrayId, Vec<ValueId>, u8), (Place, VariableId)>,
}

impl Slot<'_> {
    fn copied(&self, array: ArrayId) -> Option<&Copied> {
        self.copied.iter().find(|one| one.array == array)
    }

    fn statement(&mut self, b: &mut Builder, mut statement: Statement) {
        if let Statement::Let(value, operation) = statement {
            let mut steps = nested(b, |b| {
                let operation = self.operation(b, operation);
                b.push(Statement::Let(value, operation));
            });
            return match self.facts.is_same(value) {
                true => self.invariants.append(&mut steps),
                false => b.program.body.append(&mut steps),
            };
        }
        let Some((place, one)) = (statement.place_mut()).and_then(|place| {
            let one = self.copied(place.array)?;
            Some((place, one))
        }) else {
            return b.push(statement);
        };
        // These report the index as the user wrote it, without the team and the lane.
        b.line = b.program.sites[place.site.index()].line.clone();
        let array = b.program.arrays[place.array.index()].clone();
        for (axis, &index) in (1..).zip(&place.indices) {
            let length = b.length(place.array, axis);
            b.bound(index, length, &array.name);
        }
        let key = (place.array, self.facts.indices(place), place.part);
        let lane = if one.by_lane { self.lane } else { b.u64(0) };
        place.indices = [&[self.team], &place.indices[..], &[lane]].concat();
        if !one.in_variables {
            return b.push(statement);
        }
        let &mut (_, variable) = self.kept.entry(key).or_insert_with(|| {
            b.program.variables.push(array.element.part());
            (
                place.clone(),
                VariableId(b.program.variables.len() as u32 - 1),
            )
        });
        b.push(match statement {
            Statement::Load(value, _) => Statement::Let(value, Operation::Get(variable)),
            Statement::Store(_, value) => Statement::Set(variable, value),
            _ => unreachable!("a reduction has no atomics"),
        });
    }

    /// Gives the original's ids and lengths.
    fn operation(&self, b: &mut Builder, operation: Operation) -> Operation {
        match operation {
            Operation::Id(id, dimension) => {
                let d = usize::from(dimension);
                let (count, origin) = (self.numbers[d], self.numbers[6 + d]);
                let size = b.id(Id::LocalSize, dimension);
                match id {
                    Id::Local | Id::LocalSize => operation,
                    Id::Group => Operation::Cast(self.group[d]),
                    Id::NumGroups => Operation::Cast(count),
                    Id::GlobalSize => Operation::Binary(Binary::Multiply, count, size),
                    Id::Global if b.program.signature.grouped => {
                        let first = b.binary(Binary::Multiply, self.group[d], size);
                        let (first, local) = (
                            b.binary(Binary::Add, first, origin),
                            b.id(Id::Local, dimension),
                        );
                        Operation::Binary(Binary::Add, first, local)
                    }
                    Id::Global => Operation::Binary(Binary::Add, self.group[d], origin),
                }
            }
            Operation::WorkDim => Operation::Cast(self.numbers[9]),
            Operation::Length(array, axis) if self.copied(array).is_some() => {
                Operation::Length(array, axis + 1)
            }
            _ => operation,
        }
    }

    /// Appends what finds the team's box, and gives the loops over that.
    fn loops(
        &self,
        b: &mut Builder,
        order: [usize; 3],
        mut body: Vec<Statement>,
    ) -> Vec<Statement> {
        let (mut rest, one) = (self.team, b.u64(1));
        for dimension in order {
            let (count, span) = (self.numbers[dimension], self.numbers[3 + dimension]);
            let last = b.binary(Binary::Subtract, count, one);
            let last_box = b.binary(Binary::Divide, last, span);
            let boxes = b.binary(Binary::Add, last_box, one);
            let own = b.binary(Binary::Remainder, rest, boxes);
            rest = b.binary(Binary::Divide, rest, boxes);
            let (mut first, mut step) = (b.binary(Binary::Multiply, own, span), one);
            let end = b.binary(Binary::Add, first, span);
            let end = b.binary(Binary::Min, end, count);
            if dimension == order[0] && !b.program.signature.grouped {
                (first, step) = (
                    b.binary(Binary::Add, first, self.lane),
                    b.id(Id::GlobalSize, 0),
                );
            }
            body = nested(b, |b| {
                let (counter, label, now) =
                    (b.declare(first), b.new_label(), self.group[dimension]);
                let turn = nested(b, |b| {
                    b.push(Statement::Let(now, Operation::Get(counter)));
                    let is_done = b.compare(Comparison::LessOrEqual, end, now);
                    b.exit_if(is_done, label);
                    b.program.body.append(&mut body);
                    let next = b.binary(Binary::Add, now, step);
                    b.set(counter, next);
                });
                b.push(Statement::Loop(label, turn));
            });
        }
        body
    }
}
