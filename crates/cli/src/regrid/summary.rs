//! What a regridding has to say, for people and for scripts.

use std::time::Duration;

use anabranch_regrid::{Quantity, Summary};
use serde_json::{Value, json};

use super::Regrid;
use crate::console;

pub(super) struct Report<'r> {
    pub command: &'r Regrid,
    pub summary: Summary,
    pub time: Duration,
    pub threads: usize,
    pub ranks: usize,
}

impl Report<'_> {
    fn lacking(&self) -> Vec<String> {
        self.summary
            .lacking
            .iter()
            .map(Quantity::to_string)
            .collect()
    }

    pub fn warning(&self) -> Option<String> {
        let lacking = self.lacking().join(", ");
        (!lacking.is_empty()).then(|| {
            format!(
                "the LDASIN files lack {lacking}; --quantity says which variable holds a quantity"
            )
        })
    }

    pub fn to_json(&self) -> Value {
        let summary = &self.summary;
        json!({
            "variables": summary.variables,
            "downscaled": summary.downscaled,
            "lacking": self.lacking(),
            "method": self.command.method.to_string(),
            "steps": summary.steps,
            "cells": summary.shape.0 * summary.shape.1,
            "missing_cells": summary.missing_cells,
            "outside_cells": summary.outside_cells,
            "missing_values": summary.missing_values,
            "seconds": self.time.as_secs_f64(),
            "threads": self.threads,
            "ranks": self.ranks,
        })
    }

    pub fn to_text(&self) -> String {
        let (summary, command) = (&self.summary, self.command);
        let (rows, columns) = summary.shape;
        let missing = match (summary.missing_cells, summary.outside_cells) {
            (0, _) => "none".into(),
            (missing, outside) => {
                format!(
                    "{missing} of {} cells, {outside} of them outside the source",
                    rows * columns
                )
            }
        };
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let mut workers = count(self.threads, "thread");
        if self.ranks > 1 {
            workers = format!("{} ranks of {workers}", self.ranks);
        }
        let outputs = command
            .output
            .iter()
            .chain(&command.ldasin)
            .map(|path| console::path(path));
        let lines = [
            ("variables", summary.variables.join(", ")),
            ("downscaled", summary.downscaled.join(", ")),
            ("steps", summary.steps.to_string()),
            ("grid", format!("{rows} x {columns}, {}", command.method)),
            ("missing", missing),
            (
                "time",
                format!("{:.2} s on {workers}", self.time.as_secs_f64()),
            ),
            ("wrote", Vec::from_iter(outputs).join(" and ")),
        ];
        let lines = lines.iter().filter(|(_, text)| !text.is_empty());
        Vec::from_iter(lines.map(|(label, text)| format!("{label:<12}{}", console::text(text))))
            .join("\n")
    }
}
