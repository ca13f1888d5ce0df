//! Turns `if a && b` into one branch inside another, where `b` has to wait for `a`.
//!
//! The front ends give it a variable, which is set in a first branch and tested by a second. Nested,
//! the second can reuse the loads of `b`, and range analysis knows that `a` holds in it.

use super::exits::ends_in_exit;
use crate::ir::{Operation, Program, Statement, Unary, ValueId, walk};

pub fn nest(program: &mut Program) {
    let (mut uses, mut reads) = (
        vec![0; program.values.len()],
        vec![0; program.variables.len()],
    );
    let mut is_false = vec![false; program.values.len()];
    walk(&program.body, &mut |statement| {
        statement
            .operands()
            .iter()
            .for_each(|value| uses[value.index()] += 1);
        match *statement {
            Statement::Let(_, Operation::Get(variable)) => reads[variable.index()] += 1,
            Statement::Let(value, Operation::Constant(constant)) => {
                is_false[value.index()] = constant.bits == 0
            }
            _ => {}
        }
    });
    Nesting {
        uses,
        reads,
        is_false,
    }
    .block(&mut program.body);
}

struct Nesting {
    uses: Vec<usize>,
    reads: Vec<usize>,
    is_false: Vec<bool>,
}

impl Nesting {
    fn block(&self, block: &mut Vec<Statement>) {
        for mut statement in std::mem::take(block) {
            statement.blocks_mut().for_each(|inner| self.block(inner));
            block.push(statement);
            self.nest_last(block);
        }
    }

    /// Does it if `block` ends with the second branch.
    fn nest_last(&self, block: &mut Vec<Statement>) -> Option<()> {
        let (
            Statement::If {
                condition,
                then,
                otherwise,
            },
            before,
        ) = block.split_last()?
        else {
            return None;
        };
        let is_once = |value: ValueId| self.uses[value.index()] == 1;
        // A `while` leaves its loop if the variable is false.
        let (tested, exit, before) = match (before, &then[..]) {
            (
                [
                    before @ ..,
                    Statement::Let(not, Operation::Unary(Unary::Not, tested)),
                ],
                &[Statement::Exit(label)],
            ) if not == condition && is_once(*not) => (tested, Some(label), before),
            _ => (condition, None, before),
        };
        let [
            before @ ..,
            Statement::Declare(declared, first),
            Statement::If {
                then: first_arm,
                otherwise: unless,
                ..
            },
            Statement::Let(read, Operation::Get(variable)),
        ] = before
        else {
            return None;
        };
        let suits = (declared, read) == (variable, tested)
            && !ends_in_exit(first_arm)
            && self.is_false[first.index()]
            && (unless.is_empty() && otherwise.is_empty())
            && (is_once(*read) && self.reads[variable.index()] == 1);
        let second = suits
            .then_some(before.len() + 2)
            .map(|at| block.split_off(at))?;
        let Some(Statement::If {
            condition,
            mut then,
            ..
        }) = block.pop()
        else {
            unreachable!("it was matched");
        };
        then.extend(second);
        match exit {
            Some(label) => {
                let otherwise = vec![Statement::Exit(label)];
                block.push(Statement::If {
                    condition,
                    then: Vec::new(),
                    otherwise,
                });
                block.extend(then);
            }
            None => block.push(Statement::If {
                condition,
                then,
                otherwise: Vec::new(),
            }),
        }
        Some(())
    }
}
