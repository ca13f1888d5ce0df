//! Hands what one turn of a loop stores to the next turn's load in a variable, as in
//! `y[i] = y[i - 1] + x[i]`. Through memory, each turn would wait several cycles longer.

use std::collections::{HashMap, HashSet};

use crate::ir::{
    Binary, Builder, Counted, Label, Operation, Place, Program, Statement, ValueId, walk,
};

/// As in a filter of this order.
const MOST_LAG: u64 = 4;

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
    /// The positions in the loop's body of the loads of the last turn's element, of that of the turn before, and so on.
    loads: Vec<usize>,
    store: usize,
    /// The axis that the counter moves along, and what the store adds to the counter.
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
    let lags = |load: &Place, store: &Place, axis: usize, lag: u64| {
        let is_same = |other: usize| {
            load.indices[other] == store.indices[other] && !inside.contains(&load.indices[other])
        };
        let offset = load.indices.get(axis).and_then(|index| offsets.get(index));
        let offset = offset.map(|offset| offset.wrapping_add(lag));
        (load.array, load.part) == (store.array, store.part)
            && offset.is_some()
            && offset.as_ref() == offsets.get(&store.indices[axis])
            && (0..load.indices.len()).all(|other| other == axis || is_same(other))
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
        let axis = stored.indices.iter().position(|index| inside.contains(index))?;
        let load = |lag| {
            let is_it = |s: &Statement| matches!(s, Statement::Load(_, loaded) if lags(loaded, stored, axis, lag));
            earlier.iter().position(is_it).filter(|&load| !program.is_guarded_by(&body[..load]))
        };
        let loads = Vec::from_iter((1..=MOST_LAG).map_while(load));
        (!loads.is_empty()).then(|| Recurrence {
            counted,
            loads,
            store,
            axis,
            offset: offsets[&stored.indices[axis]],
        })
    })
}

fn carry(b: &mut Builder, found: Recurrence, label: Label, mut body: Vec<Statement>) {
    let &Statement::Store(_, mut newer) = &body[found.store] else {
        unreachable!("it was found there");
    };
    // A loop with no turns touches nothing.
    found.counted.if_entered(b, |b, first| {
        let first = b.define(crate::Type::U64, Operation::Cast(first));
        for (lag, &load) in (1..).zip(&found.loads) {
            let Statement::Load(loaded, mut place) = body[load].clone() else {
                unreachable!("it was found there");
            };
            let offset = b.u64(found.offset.wrapping_sub(lag));
            place.indices[found.axis] = b.binary(Binary::Add, first, offset);
            let before = b.load_from(place);
            let variable = b.declare(before);
            body[load] = Statement::Let(loaded, Operation::Get(variable));
            body.insert(found.store + 1, Statement::Set(variable, newer));
            newer = loaded;
        }
        b.push(Statement::Loop(label, body));
    });
}
