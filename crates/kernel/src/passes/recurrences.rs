//! Hands what one turn of a loop stores to the next turn's load in a variable, as in
//! `y[i] = y[i - 1] + x[i]`. Through memory, each turn would wait several cycles longer.

use std::collections::{HashMap, HashSet};

use crate::ir::{
    Binary, Builder, Counted, Label, Operation, Place, Program, Statement, ValueId, walk,
};

pub fn forward(program: Program) -> Program {
    let constants = program.constants();
    let mut b = Builder::resume(program);
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, statement| match statement {
        Statement::Loop(label, body) => match find(&b.program, &constants, label, &body) {
            Some(found) => carry(b, found, label, body),
            None => b.push(Statement::Loop(label, body)),
        },
        other => b.push(other),
    });
    b.program
}

struct Recurrence {
    counted: Counted,
    /// The positions of the two in the loop's body.
    load: usize,
    store: usize,
    /// The axis that the counter moves along, and what the load adds to the counter.
    axis: usize,
    offset: u64,
}

fn find(
    program: &Program,
    constants: &HashMap<ValueId, u64>,
    label: Label,
    body: &[Statement],
) -> Option<Recurrence> {
    let counted = Counted::of(label, body).filter(|counted| counted.is_plain(body))?;
    let is_wide = |value: ValueId| {
        program.values[value.index()].is_integer() && program.values[value.index()].size() == 8
    };
    let (mut inside, mut changes) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
    let mut offsets = HashMap::from([(counted.now, 0_u64)]);
    walk(body, &mut |statement| {
        inside.extend(statement.result());
        let sum = |a, b| Some((*offsets.get(a)?, *constants.get(b)?));
        let offset = match statement {
            Statement::Let(_, Operation::Cast(a)) => offsets.get(a).copied(),
            Statement::Let(_, Operation::Binary(Binary::Add, a, b)) => {
                sum(a, b).map(|(a, b)| a.wrapping_add(b))
            }
            Statement::Let(_, Operation::Binary(Binary::Subtract, a, b)) => {
                sum(a, b).map(|(a, b)| a.wrapping_sub(b))
            }
            Statement::Store(place, _) | Statement::Atomic { place, .. } => {
                return changes
                    .entry(place.array)
                    .or_default()
                    .push((statement, place));
            }
            _ => None,
        };
        offsets.extend(
            statement
                .result()
                .filter(|&value| is_wide(value))
                .zip(offset),
        );
    });
    if !is_wide(counted.now)
        || constants.get(&counted.step) != Some(&1)
        || inside.contains(&counted.end)
    {
        return None;
    }
    let follows = |load: &Place, store: &Place| {
        let axis = store
            .indices
            .iter()
            .position(|index| inside.contains(index))?;
        let offset = *offsets.get(&load.indices[axis])?;
        let is_same = |other: usize| {
            load.indices[other] == store.indices[other] && !inside.contains(&load.indices[other])
        };
        let is_behind = (load.array, load.part) == (store.array, store.part)
            && offsets.get(&store.indices[axis]) == Some(&offset.wrapping_add(1))
            && (0..load.indices.len()).all(|other| other == axis || is_same(other));
        is_behind.then_some((axis, offset))
    };
    body.iter().enumerate().find_map(|(store, statement)| {
        let Statement::Store(stored, _) = statement else {
            return None;
        };
        // Earlier stores of a turn may be to the same element.
        let all = &changes[&stored.array];
        let is_last = all
            .last()
            .is_some_and(|last| std::ptr::eq(last.0, statement));
        let is_same = |(other, place): &(&Statement, &Place)| {
            matches!(other, Statement::Store(..))
                && (&place.indices, place.part) == (&stored.indices, stored.part)
        };
        let earlier = if is_last && all.iter().all(is_same) {
            &body[..store]
        } else {
            &[]
        };
        earlier.iter().enumerate().find_map(|(load, statement)| {
            let Statement::Load(_, loaded) = statement else {
                return None;
            };
            let (axis, offset) = (loaded.array == stored.array
                && !program.is_guarded_by(&body[..load]))
            .then(|| follows(loaded, stored))??;
            Some(Recurrence {
                counted,
                load,
                store,
                axis,
                offset,
            })
        })
    })
}

fn carry(b: &mut Builder, found: Recurrence, label: Label, mut body: Vec<Statement>) {
    let (Statement::Load(loaded, mut place), &Statement::Store(_, stored)) =
        (body[found.load].clone(), &body[found.store])
    else {
        unreachable!("they were found there");
    };
    // A loop with no turns touches nothing.
    found.counted.if_entered(b, |b, first| {
        let (first, offset) = (
            b.define(crate::Type::U64, Operation::Cast(first)),
            b.u64(found.offset),
        );
        place.indices[found.axis] = b.binary(Binary::Add, first, offset);
        let before = b.load_from(place);
        let variable = b.declare(before);
        body[found.load] = Statement::Let(loaded, Operation::Get(variable));
        body.insert(found.store + 1, Statement::Set(variable, stored));
        b.push(Statement::Loop(label, body));
    });
}
