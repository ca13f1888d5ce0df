//! What to say of a result that cannot be trusted.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::Location;
use std::sync::{Mutex, PoisonError};

use crate::Scalar;
use crate::refinement::tolerance;
use crate::scalar::epsilon;

/// A matrix that is unlucky for partial pivoting is seldom so in another order.
pub const CURE_FOR_GROWTH: &str =
    "shuffle the columns of the matrix, or use a solver that is based on QR";

pub fn if_inaccurate<T: Scalar>(backward_error: f64, order: usize) -> Option<String> {
    (backward_error > tolerance::<T>(order) || backward_error.is_nan()).then(|| {
        format!(
            "the solution is inaccurate: its backward error is {backward_error:.1e}; unless it is \
             near overflow or underflow, {CURE_FOR_GROWTH}"
        )
    })
}

pub fn if_nearly_singular<T: Scalar>(reciprocal_condition: f64) -> Option<String> {
    (reciprocal_condition < epsilon::<T>()).then(|| {
        let condition = match reciprocal_condition.recip() {
            condition if condition.is_finite() => format!("about {condition:.1e}"),
            _ => format!("above {:.0e}", 1e308),
        };
        format!(
            "the matrix is nearly singular: its condition number is {condition}, so the solution \
             may have no correct digit"
        )
    })
}

/// Writes to standard error, once for each line of the program.
pub fn print(caller: &'static Location<'static>, warning: &str) {
    static WARNED: Mutex<BTreeSet<&Location>> = Mutex::new(BTreeSet::new());
    if (WARNED.lock().unwrap_or_else(PoisonError::into_inner)).insert(caller) {
        // Unlike `eprintln!`, this does not panic if the stream is closed, or mix the lines of ranks.
        let _ = std::io::stderr().write_all(format!("warning: {caller}: {warning}\n").as_bytes());
    }
}
