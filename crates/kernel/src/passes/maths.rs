//! Spells out the maths functions. Until then each is one operation, which passes can share and move.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use crate::ir::{
    ArrayId, Builder, Kernel, Maths, Operation, Program, SiteKind, Statement, ValueId, any,
    walk_mut,
};
use crate::{Type, check};

/// `kernel` with no [`Operation::Maths`].
pub fn expand_maths(kernel: &Kernel) -> Cow<'_, Kernel> {
    if !any(&kernel.body, |s| {
        matches!(s, Statement::Let(_, Operation::Maths(..)))
    }) {
        return Cow::Borrowed(kernel);
    }
    let mut b = Builder::resume((**kernel).clone());
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, statement| match statement {
        Statement::Let(result, Operation::Maths(function, x, y)) => {
            splice(b, &template(function, b.type_of(result)), [x, y], result);
        }
        other => b.push(other),
    });
    super::optimise(&mut b.program);
    Cow::Owned(
        b.finish()
            .expect("a function's operations are valid wherever it is"),
    )
}

/// A kernel that takes an array and two numbers, and ends by storing the function's result.
fn template(function: Maths, ty: Type) -> Arc<Program> {
    type Templates = HashMap<(Maths, Type), Arc<Program>>;
    static MADE: LazyLock<Mutex<Templates>> = LazyLock::new(Mutex::default);
    // Nothing waits for this lock, which a child of `fork` may find held for good.
    let known = MADE
        .try_lock()
        .ok()
        .and_then(|made| made.get(&(function, ty)).cloned());
    known.unwrap_or_else(|| {
        let template = Arc::new(check::spell_out(function, ty));
        if let Ok(mut made) = MADE.try_lock() {
            made.insert((function, ty), template.clone());
        }
        template
    })
}

/// Appends a copy of `template` that defines `result` from `operands`.
fn splice(b: &mut Builder, template: &Program, operands: [ValueId; 2], result: ValueId) {
    let mut body = template.body.clone();
    let Some(Statement::Store(_, stored)) = body.pop() else {
        unreachable!("a template ends with its store");
    };
    let mut values: Vec<_> = template.values.iter().map(|&ty| b.new_value(ty)).collect();
    values[stored.index()] = result;
    body.retain(|statement| match *statement {
        Statement::Let(value, Operation::Parameter { position, .. }) => {
            values[value.index()] = operands[position - 1];
            false
        }
        _ => true,
    });
    let first_variable = b.program.variables.len() as u32;
    b.program.variables.extend(&template.variables);
    let first_array = b.program.arrays.len() as u32;
    b.program.arrays.extend_from_slice(&template.arrays[1..]);
    let array = |own: ArrayId| ArrayId(first_array + own.0 - 1);
    let mut labels = HashMap::new();
    walk_mut(&mut body, &mut |statement| {
        statement.visit_operands(|value| *value = values[value.index()]);
        if let Some(value) = statement.result_mut() {
            *value = values[value.index()];
        }
        if let Some(variable) = statement.variable_mut() {
            variable.0 += first_variable;
        }
        if let Some(place) = statement.place_mut() {
            place.array = array(place.array);
        }
        if let Some(site) = statement.site_mut() {
            *site = b.new_site(match &template.sites[site.index()].kind {
                &SiteKind::Access(own) => SiteKind::Access(array(own)),
                other => other.clone(),
            });
        }
        if let Statement::Block(label, _) | Statement::Loop(label, _) | Statement::Exit(label) =
            statement
        {
            *label = *labels.entry(*label).or_insert_with(|| b.new_label());
        }
    });
    b.program.body.extend(body);
}
