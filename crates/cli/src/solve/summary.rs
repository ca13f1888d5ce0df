//! What a solve has to say, for people and for scripts.

use std::time::Duration;

use anabranch_linalg::{Method, Scalar, Solution};
use ndarray::Ix2;
use serde_json::{Value, json};

use super::{Solving, blame};
use crate::console;

pub(super) struct Summary {
    pub(super) warning: Option<String>,
    pub(super) json: Value,
    pub(super) text: String,
}

impl Summary {
    pub(super) fn new<T: Scalar>(
        run: &Solving,
        solution: &Solution<T, Ix2>,
        time: Duration,
    ) -> Self {
        let (order, sides) = solution.x().dim();
        let (threads, ranks) = (run.runtime.threads(), run.world.size());
        let is_complex = size_of::<T>() > size_of::<f64>();
        let is_cholesky = solution.method() == Method::Cholesky;
        let (residual, log_abs_det) = (solution.residual(), solution.log_abs_det());
        let factor_time = solution.factor_time();
        // Of the factorisation. A complex multiply-add counts as four real ones.
        let thirds = if is_cholesky { 1.0 } else { 2.0 } * if is_complex { 4.0 } else { 1.0 };
        let gflops = thirds / 3.0 * (order as f64).powi(3) / factor_time.as_nanos().max(1) as f64;
        let json = json!({
            "n": order,
            "method": if is_cholesky { "cholesky" } else { "lu" },
            "factor_seconds": factor_time.as_secs_f64(),
            "seconds": time.as_secs_f64(),
            "gflops": gflops,
            "residual": residual,
            "log_abs_det": log_abs_det,
            "reciprocal_condition": solution.reciprocal_condition(),
            "threads": threads,
            "ranks": ranks,
        });

        let field = if is_complex { "complex " } else { "" };
        let sides = match sides {
            1 => String::new(),
            _ => format!(" with {sides} right-hand sides"),
        };
        let method = match (is_cholesky, solution.fell_back()) {
            (true, _) => "Cholesky",
            (false, false) => "LU",
            (false, true) => "LU (it is not positive definite)",
        };
        let condition = match solution.reciprocal_condition().recip() {
            condition if condition.is_finite() => format!("about {condition:.1e}"),
            _ => format!("above {:.0e}", 1e308),
        };
        let system = format!("{field}{order} x {order} system{sides}");
        let workers = console::workers(threads, ranks);
        let mut lines = vec![
            format!("Solved a {system} by {method} in {time:.1?} on {workers}."),
            format!("  factorisation   {factor_time:.1?}, {gflops:.1} GFLOP/s"),
            format!("  backward error  {residual:.1e}"),
            format!("  condition       {condition}"),
            format!("  ln |det A|      {log_abs_det:.6}"),
        ];
        let output = run.options.output.as_deref();
        lines.extend(output.map(|file| format!("  solution        {}", console::path(file))));
        let warning = (solution.warning()).map(|text| blame(&run.options.matrix) + &text);
        Self {
            warning,
            json,
            text: lines.join("\n"),
        }
    }
}
