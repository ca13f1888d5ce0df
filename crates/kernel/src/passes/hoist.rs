//! Moves work out of loops: what is the same in every turn, and the traffic of an element that a
//! loop only accumulates in.

use std::collections::{BTreeMap, HashSet};

use crate::ir::{
    ArrayId, Builder, Counted, Label, Operation, Place, Program, Statement, ValueId, walk, walk_mut,
};

/// Computes before each loop the values that do not change in it.
pub fn invariants(program: &mut Program) {
    let types = &program.values;
    block(&mut program.body, &|value, operation| {
        // It may be in an arm that is never taken.
        let is_division =
            matches!(operation, Operation::Binary(binary, ..) if binary.is_division());
        !types[value.index()].is_float() && !is_division
            || matches!(operation, Operation::Constant(_))
    });
}

fn block(statements: &mut Vec<Statement>, is_cheap: &impl Fn(ValueId, Operation) -> bool) {
    for mut statement in std::mem::take(statements) {
        statement
            .blocks_mut()
            .for_each(|inner| block(inner, is_cheap));
        if let Statement::Loop(_, body) = &mut statement {
            let (mut changing, mut set) = (HashSet::new(), HashSet::new());
            walk_mut(body, &mut |inner| {
                changing.extend(inner.result_mut().copied());
                if let Statement::Declare(variable, _) | Statement::Set(variable, _) = inner {
                    set.insert(*variable);
                }
            });
            let mut moves = |inner: &Statement, is_certain: bool| {
                let &Statement::Let(value, operation) = inner else {
                    return false;
                };
                (is_certain || is_cheap(value, operation))
                    && !matches!(operation, Operation::Get(variable) if set.contains(&variable))
                    && !inner
                        .operands()
                        .iter()
                        .any(|operand| changing.contains(operand))
                    && changing.remove(&value)
            };
            extract(body, true, &mut moves, statements);
        }
        statements.push(statement);
    }
}

/// Takes the statements that `moves` out of `block` and its branches.
fn extract(
    block: &mut Vec<Statement>,
    is_certain: bool,
    moves: &mut impl FnMut(&Statement, bool) -> bool,
    output: &mut Vec<Statement>,
) {
    for mut statement in std::mem::take(block) {
        // What could leave an inner loop has left it.
        if !matches!(statement, Statement::Loop(..)) {
            statement
                .blocks_mut()
                .for_each(|inner| extract(inner, false, moves, output));
        }
        match moves(&statement, is_certain) {
            true => output.push(statement),
            false => block.push(statement),
        }
    }
}

/// Keeps an element in a variable for the length of a counted loop that touches no other of its array.
pub fn elements(program: Program) -> Program {
    let mut b = Builder::resume(program);
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, statement| match statement {
        Statement::Loop(label, body) => keep_elements(b, label, body),
        other => b.push(other),
    });
    b.program
}

fn keep_elements(b: &mut Builder, label: Label, mut body: Vec<Statement>) {
    let counted = Counted::of(label, &body)
        .filter(|counted| counted.is_plain(&body) && !b.program.is_guarded_by(&body));
    let kept = counted.map_or(Vec::new(), |counted| accumulators(&mut body, counted.end));
    let (Some(counted), false) = (counted, kept.is_empty()) else {
        return b.push(Statement::Loop(label, body));
    };
    // A loop with no turns touches nothing.
    counted.if_entered(b, |b, _| {
        let mut stores = Vec::new();
        for (load, store) in kept {
            let old = b.load_from(load);
            let variable = b.declare(old);
            let is_it = |place: &Place| (place.array, place.part) == (store.array, store.part);
            walk_mut(&mut body, &mut |statement| match statement {
                Statement::Load(value, place) if is_it(place) => {
                    *statement = Statement::Let(*value, Operation::Get(variable));
                }
                Statement::Store(place, value) if is_it(place) => {
                    *statement = Statement::Set(variable, *value)
                }
                _ => {}
            });
            stores.push((store, variable));
        }
        b.push(Statement::Loop(label, body));
        for (place, variable) in stores {
            let value = b.get(variable);
            b.push(Statement::Store(place, value));
        }
    });
}

/// The first load and the last store of each element that every turn loads and stores.
fn accumulators(body: &mut [Statement], end: ValueId) -> Vec<(Place, Place)> {
    let mut changing = HashSet::new();
    walk_mut(body, &mut |statement| {
        changing.extend(statement.result_mut().copied())
    });
    // The only indices at which each array is touched, if there are such.
    let mut only = BTreeMap::<ArrayId, Option<&[ValueId]>>::new();
    walk(body, &mut |statement| {
        if let Some(Place { array, indices, .. }) = statement.place() {
            let is_fixed = !indices
                .iter()
                .chain([&end])
                .any(|index| changing.contains(index));
            let suits = is_fixed && !matches!(statement, Statement::Atomic { .. });
            let known = only.entry(*array).or_insert(Some(indices));
            *known = known.filter(|known| suits && known == indices);
        }
    });
    let mut found = BTreeMap::<_, [Option<&Place>; 2]>::new();
    for statement in body.iter() {
        if let Some(place) = statement
            .place()
            .filter(|place| only[&place.array].is_some())
        {
            let [load, store] = found.entry((place.array, place.part)).or_default();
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
