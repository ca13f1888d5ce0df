//! Recognises a loop that counts up to a fixed end, as `for` over a range does.

use std::collections::HashSet;

use super::{
    Binary, Builder, Comparison, Label, Operation, Statement, ValueId, VariableId, any, walk,
};

/// A loop that starts each turn by leaving if `end <= now`, and ends it by adding to its counter.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    /// Nothing else in the loop sets it.
    pub counter: VariableId,
    /// What the counter holds in this turn.
    pub now: ValueId,
    /// The same in every turn.
    pub end: ValueId,
    /// What each turn adds.
    pub step: ValueId,
    /// The outcome of the test.
    pub is_done: ValueId,
    /// The position in the body of the first statement after the test. Those before it only compute.
    pub start: usize,
}

impl Counted {
    /// That of the loop which has this label and body, if it is one.
    pub fn of(label: Label, body: &[Statement]) -> Option<Self> {
        let &Statement::Set(counter, next) = body.last()? else {
            return None;
        };
        let test = body.iter().position(|s| !matches!(s, Statement::Let(..)))?;
        let Statement::If {
            condition: is_done,
            then,
            otherwise,
        } = &body[test]
        else {
            return None;
        };
        let within = |part: &[Statement], value| {
            part.iter().find_map(|statement| match *statement {
                Statement::Let(defined, operation) if defined == value => Some(operation),
                _ => None,
            })
        };
        let head = &body[..test];
        let Operation::Compare(Comparison::LessOrEqual, end, now) = within(head, *is_done)? else {
            return None;
        };
        let Operation::Binary(Binary::Add, from, step) = within(body, next)? else {
            return None;
        };
        let mut sets = 0;
        walk(body, &mut |s| {
            sets += usize::from(matches!(s, Statement::Set(x, _) if *x == counter))
        });
        let is_fixed = matches!(
            within(head, end),
            None | Some(
                Operation::Constant(_) | Operation::Length(..) | Operation::Parameter { .. }
            )
        );
        let is_counted = *then == [Statement::Exit(label)]
            && otherwise.is_empty()
            && within(head, now) == Some(Operation::Get(counter))
            && (from, sets) == (now, 1)
            && is_fixed;
        let (is_done, start) = (*is_done, test + 1);
        is_counted.then_some(Self {
            counter,
            now,
            end,
            is_done,
            start,
            step,
        })
    }

    /// Writes the loop and what goes with it by `write`, which is given the counter's first value, for
    /// only the case that it makes a turn.
    pub fn if_entered(&self, b: &mut Builder, write: impl FnOnce(&mut Builder, ValueId)) {
        let first = b.get(self.counter);
        let condition = b.compare(Comparison::Less, first, self.end);
        let outer = std::mem::take(&mut b.program.body);
        write(b, first);
        let (then, otherwise) = (std::mem::replace(&mut b.program.body, outer), Vec::new());
        b.push(Statement::If {
            condition,
            then,
            otherwise,
        });
    }

    /// Whether the test is the only way out of `body`, and the items do not wait for each other in it.
    pub fn is_plain(&self, body: &[Statement]) -> bool {
        let mut inside = HashSet::new();
        walk(body, &mut |statement| {
            if let Statement::Block(label, _) | Statement::Loop(label, _) = statement {
                inside.insert(*label);
            }
        });
        !any(&body[self.start..], |statement| match statement {
            Statement::Exit(to) => !inside.contains(to),
            other => matches!(
                other,
                Statement::Barrier(_) | Statement::Shuffle { .. } | Statement::Fence
            ),
        })
    }
}
