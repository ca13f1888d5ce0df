//! What a solve has to say, for people and for scripts.

use std::path::Path;
use std::time::Duration;

use anabranch_linalg::{Method, Scalar, Solution};
use ndarray::Ix2;
use serde_json::{Value, json};

use crate::console;

pub(super) struct Summary {
    order: usize,
    right_hand_sides: usize,
    is_complex: bool,
    is_cholesky: bool,
    fell_back: bool,
    factor_time: Duration,
    time: Duration,
    threads: usize,
    ranks: usize,
    residual: f64,
    log_abs_det: f64,
    reciprocal_condition: f64,
    is_nearly_singular: bool,
}

impl Summary {
    pub(super) fn new<T: Scalar>(
        solution: &Solution<T, Ix2>,
        time: Duration,
        threads: usize,
        ranks: usize,
    ) -> Self {
        Self {
            order: solution.x().nrows(),
            right_hand_sides: solution.x().ncols(),
            is_complex: size_of::<T>() > size_of::<f64>(),
            is_cholesky: solution.method() == Method::Cholesky,
            fell_back: solution.fell_back(),
            factor_time: solution.factor_time(),
            time,
            threads,
            ranks,
            residual: solution.residual(),
            log_abs_det: solution.log_abs_det(),
            reciprocal_condition: solution.reciprocal_condition(),
            is_nearly_singular: solution.is_nearly_singular(),
        }
    }

    /// Of the factorisation. A complex multiply-add counts as four real ones.
    fn gflops(&self) -> f64 {
        let thirds =
            if self.is_cholesky { 1.0 } else { 2.0 } * if self.is_complex { 4.0 } else { 1.0 };
        thirds / 3.0 * (self.order as f64).powi(3) / self.factor_time.as_nanos().max(1) as f64
    }

    fn condition(&self) -> String {
        match self.reciprocal_condition.recip() {
            condition if condition.is_finite() => format!("about {condition:.1e}"),
            _ => format!("above {:.0e}", 1e308),
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        self.is_nearly_singular.then(|| {
            format!(
                "the matrix is nearly singular: its condition number is {}, \
                 so the solution may have no correct digit",
                self.condition()
            )
        })
    }

    pub(super) fn to_json(&self) -> Value {
        json!({
            "n": self.order,
            "method": if self.is_cholesky { "cholesky" } else { "lu" },
            "factor_seconds": self.factor_time.as_secs_f64(),
            "seconds": self.time.as_secs_f64(),
            "gflops": self.gflops(),
            "residual": self.residual,
            "log_abs_det": self.log_abs_det,
            "reciprocal_condition": self.reciprocal_condition,
            "threads": self.threads,
            "ranks": self.ranks,
        })
    }

    pub(super) fn to_text(&self, output: Option<&Path>) -> String {
        let Self {
            order,
            time,
            factor_time,
            residual,
            log_abs_det,
            ..
        } = self;
        let field = if self.is_complex { "complex " } else { "" };
        let sides = match self.right_hand_sides {
            1 => String::new(),
            sides => format!(" with {sides} right-hand sides"),
        };
        let method = match (self.is_cholesky, self.fell_back) {
            (true, _) => "Cholesky",
            (false, false) => "LU",
            (false, true) => "LU (it is not positive definite)",
        };
        let threads = match self.threads {
            1 => "1 thread".into(),
            threads => format!("{threads} threads"),
        };
        let threads = match self.ranks {
            1 => threads,
            ranks => format!("{ranks} ranks of {threads}"),
        };
        let mut lines = vec![
            format!(
                "Solved a {field}{order} x {order} system{sides} by {method} in {time:.1?} on {threads}."
            ),
            format!(
                "  factorisation   {factor_time:.1?}, {:.1} GFLOP/s",
                self.gflops()
            ),
            format!("  backward error  {residual:.1e}"),
            format!("  condition       {}", self.condition()),
            format!("  ln |det A|      {log_abs_det:.6}"),
        ];
        lines.extend(output.map(|file| format!("  solution        {}", console::path(file))));
        lines.join("\n")
    }
}
