//! Keeps an element in a variable for the length of a counted loop that only accumulates in it.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::ir::{
    ArrayId, Builder, Counted, Label, Operation, Place, Program, Statement, ValueId, walk, walk_mut,
};

/// Each takes a register.
const MOST_OF_AN_ARRAY: usize = 8;

pub fn keep(program: Program) -> Program {
    let constants = program.constants();
    let mut b = Builder::resume(program);
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, statement| match statement {
        Statement::Loop(label, body) => keep_in_loop(b, &constants, label, body),
        other => b.push(other),
    });
    b.program
}

fn keep_in_loop(
    b: &mut Builder,
    constants: &HashMap<ValueId, u64>,
    label: Label,
    mut body: Vec<Statement>,
) {
    let counted = Counted::of(label, &body).filter(|counted| counted.is_plain(&body));
    let mut kept = counted.map_or(Vec::new(), |counted| {
        accumulators(&body, counted.end, constants)
    });
    let (is_guarded, keeps_stores) = (
        b.program.is_guarded_by(&body),
        b.program.may_show_memory(&body),
    );
    kept.retain(|(load, _)| !is_guarded || b.program.can_clamp(load.array));
    let (Some(counted), false) = (counted, kept.is_empty()) else {
        return b.push(Statement::Loop(label, body));
    };
    // A loop with no turns touches nothing.
    counted.if_entered(b, |b, _| {
        let mut stores = Vec::new();
        for (mut load, store) in kept {
            if is_guarded {
                b.clamp(&mut load);
            }
            let old = b.load_from(load);
            let variable = b.declare(old);
            let is_it = |place: &Place| element(place) == element(&store);
            walk_mut(&mut body, &mut |statement| {
                if let Statement::Load(value, place) = statement
                    && is_it(place)
                {
                    *statement = Statement::Let(*value, Operation::Get(variable));
                }
            });
            body = b.rewrite(
                std::mem::take(&mut body),
                &mut |b, statement| match statement {
                    Statement::Store(ref place, value) if is_it(place) => {
                        b.set(variable, value);
                        b.program.body.extend(keeps_stores.then_some(statement));
                    }
                    other => b.push(other),
                },
            );
            stores.extend((!keeps_stores).then_some((store, variable)));
        }
        b.push(Statement::Loop(label, body));
        for (place, variable) in stores {
            let value = b.get(variable);
            b.push(Statement::Store(place, value));
        }
    });
}

fn element(place: &Place) -> (ArrayId, &[ValueId], u8) {
    (place.array, &place.indices, place.part)
}

/// The first load and the last store of each element that every turn loads and stores.
fn accumulators(
    body: &[Statement],
    end: ValueId,
    constants: &HashMap<ValueId, u64>,
) -> Vec<(Place, Place)> {
    let mut changing = HashSet::new();
    walk(body, &mut |statement| changing.extend(statement.result()));
    let differ = |(a, b): (&ValueId, &ValueId)| {
        (constants.get(a).zip(constants.get(b))).is_some_and(|(a, b)| a != b)
    };
    // The only indices at which each array is touched, if those are surely of different elements.
    let mut only = BTreeMap::<ArrayId, Option<Vec<&[ValueId]>>>::new();
    walk(body, &mut |statement| {
        if let Some(Place { array, indices, .. }) = statement.place() {
            let is_fixed = !indices
                .iter()
                .chain([&end])
                .any(|index| changing.contains(index));
            let known = only.entry(*array).or_insert(Some(Vec::new()));
            match known {
                _ if !is_fixed || matches!(statement, Statement::Atomic { .. }) => *known = None,
                Some(all) if all.contains(&&indices[..]) => {}
                Some(all)
                    if all.len() < MOST_OF_AN_ARRAY
                        && all.iter().all(|one| one.iter().zip(indices).any(differ)) =>
                {
                    all.push(indices)
                }
                _ => *known = None,
            }
        }
    });
    let mut found = BTreeMap::<_, [Option<&Place>; 2]>::new();
    for statement in body {
        if let Some(place) = statement
            .place()
            .filter(|place| only[&place.array].is_some())
        {
            let [load, store] = found.entry(element(place)).or_default();
            match statement {
                Statement::Load(..) => *load = load.or(Some(place)),
                _ => *store = Some(place),
            }
        }
    }
    let pairs = found
        .into_values()
        .filter_map(|[load, store]| Some((load?.clone(), store?.clone())));
    pairs.collect()
}
