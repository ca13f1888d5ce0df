//! Reports of how far a solve has come.

use std::fmt;
use std::sync::{Mutex, PoisonError};

/// A part of the work of a [`Solver`](crate::Solver). The stages are listed in the order they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Copying the matrix into tiles and checking it.
    Fill,
    /// The Cholesky factorisation.
    Cholesky,
    /// The LU factorisation.
    Lu,
    /// The triangular solves.
    Solve,
    /// Estimating the condition number.
    Condition,
    /// Computing the backward error.
    Residual,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Fill => "filling tiles",
            Self::Cholesky => "factoring (Cholesky)",
            Self::Lu => "factoring (LU)",
            Self::Solve => "solving",
            Self::Condition => "estimating the condition",
            Self::Residual => "checking the residual",
        })
    }
}

pub(crate) type Callback<'a> = dyn Fn(Stage, f64) + Send + Sync + 'a;

/// Adds up the work of tasks. The callback runs under the lock, so it sees fractions in order.
pub(crate) struct Progress<'a> {
    callback: &'a Callback<'a>,
    position: Mutex<Position>,
}

struct Position {
    stage: Stage,
    operations: f64,
    done: f64,
}

impl<'a> Progress<'a> {
    pub fn new(callback: &'a Callback<'a>) -> Self {
        let position = Mutex::new(Position {
            stage: Stage::Fill,
            operations: 1.0,
            done: 0.0,
        });
        Self { callback, position }
    }

    /// Starts a stage that is made of some operations of equal cost.
    pub fn begin(&self, stage: Stage, operations: usize) {
        self.report(|position| {
            *position = Position {
                stage,
                operations: operations as f64,
                done: 0.0,
            }
        });
    }

    /// Records a fraction of one operation as done.
    pub fn advance(&self, fraction: f64) {
        self.report(|position| position.done += fraction);
    }

    pub fn finish(&self) {
        self.report(|position| position.done = position.operations);
    }

    fn report(&self, change: impl FnOnce(&mut Position)) {
        let mut position = self.position.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut position);
        (self.callback)(
            position.stage,
            (position.done / position.operations).min(1.0),
        );
    }
}
