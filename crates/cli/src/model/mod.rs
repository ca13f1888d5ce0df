//! `anabranch model`: the cost models that runs have learned, and networks that predict times.

mod list;
mod networks;
mod predict;
mod show;
mod timings;

use std::path::PathBuf;

use anabranch_model::{Folder, StoredEntry, Subject};
use clap::Subcommand;
use serde_json::json;

use crate::{Result, console};

#[derive(Subcommand)]
pub(crate) enum Model {
    /// List the codelets and transfers whose costs are stored
    List,
    /// Show a codelet's times, by variant, device and arguments
    Show {
        /// The codelet, or the model that codelets share
        name: String,
    },
    /// Forget stored costs: all of them, or those named
    Reset {
        /// The codelet, or the model that codelets share
        name: Option<String>,
        /// Forget only the costs of transfers
        #[arg(long, conflicts_with = "name")]
        transfers: bool,
    },
    /// Fit a network that predicts each variant's time to a table of timings
    Train(networks::Train),
    /// Say how much slower a network's choices are than the best in a table of timings
    Eval(networks::Eval),
    /// Predict each variant's time for one case, and choose
    Predict(predict::Predict),
    /// Read MegDNN's trained weights, without running anything in them
    Import(networks::Import),
    /// Write networks as Rust, C or C++ that predicts with no dependency
    Export(networks::Export),
    /// Put networks in the store, for the codelets that have their keys
    Install {
        /// Files from `model train`
        #[arg(required = true, value_name = "MODEL")]
        models: Vec<PathBuf>,
    },
}

impl Model {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let folder = || Folder::new(None);
        match self {
            Self::List => list::run(&folder()?, as_json),
            Self::Show { name } => show::run(&folder()?, &name, as_json),
            Self::Reset { name, transfers } => reset(&folder()?, name, transfers, as_json),
            Self::Train(train) => train.run(as_json),
            Self::Eval(eval) => eval.run(as_json),
            Self::Predict(predict) => predict.run(as_json),
            Self::Import(import) => import.run(as_json),
            Self::Export(export) => export.run(as_json),
            Self::Install { models } => networks::install(&models, as_json),
        }
    }
}

fn reset(folder: &Folder, name: Option<String>, transfers: bool, as_json: bool) -> Result {
    let removed = match name {
        Some(name) => match folder.remove(&Subject::Codelet(name.clone()))? {
            0 => return Err(unknown(folder, &name).into()),
            removed => removed,
        },
        None if transfers => folder.remove(&Subject::Links)?,
        None => folder.remove_all()?,
    };
    let (files, path) = (console::counted(removed, "file"), folder.path());
    let text = format!("removed {files} from {}", console::path(path));
    console::print(as_json, json!({ "removed": removed }), text)
}

fn unknown(folder: &Folder, name: &str) -> String {
    let path = console::path(folder.path());
    format!("{path} has no cost model called {name:?}: `anabranch model list` gives the names")
}

fn runs<'a>(entries: impl IntoIterator<Item = &'a StoredEntry>) -> u64 {
    (entries.into_iter()).fold(0, |runs, entry| runs.saturating_add(entry.count))
}

/// To three digits, in the unit that suits it.
fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let unit = units.into_iter().find(|unit| seconds >= 0.9995 * unit.0);
    let (size, unit) = unit.unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// Aligns the first `texts` columns to the left, and the numbers after them to the right.
fn table<const N: usize>(header: [&str; N], texts: usize, rows: Vec<[String; N]>) -> String {
    let rows = std::iter::once(header.map(String::from)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|c| console::text(&c))).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate();
        let cells = cells.map(|(column, (cell, width))| {
            // `format!` panics on a width above 65,535.
            let padding = " ".repeat(width - cell.chars().count());
            match column < texts {
                true => format!("{cell}{padding}"),
                false => format!("{padding}{cell}"),
            }
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_duration_has_three_digits_also_where_it_rounds_up() {
        let shown = [0.0, 3.456e-8, 9.999e-6, 9.9999e-4, 0.25, 7200.0].map(super::duration);
        assert_eq!(
            shown,
            [
                "0.00 ns", "34.6 ns", "10.0 µs", "1.00 ms", "250 ms", "7200 s"
            ]
        );
    }
}
