//! A trace with its measures and diagnosis, and the forms in which they are shown.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::diagnosis::{Finding, diagnose};
use crate::measure::{ArrayCost, Measures};
use crate::text::{bytes, counted, duration, one_line, percent, place, quoted};
use crate::trace::{self, Trace};
use crate::{Error, page};

/// How many kernels, waits and fallbacks the printed summary names.
const NAMED_COSTS: usize = 3;

/// Where a run's time went, and why. It prints as a summary of a few lines.
pub struct Report {
    pub(crate) title: String,
    pub(crate) trace: Trace,
    pub(crate) measures: Measures,
    pub(crate) findings: Vec<Finding>,
}

impl Report {
    /// Reads and analyses a Chrome trace that Anabranch wrote. `path` may be a pipe.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is not such a trace, or describes a run that cannot have
    /// happened.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read_ranks(&[path])
    }

    /// As [`read`](Self::read), for the traces of a run's ranks, in any order.
    ///
    /// # Errors
    ///
    /// Also if there are several, and one does not name its rank or repeats another's.
    pub fn read_ranks(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
        let read = |path: &&Path| {
            let file = File::open(path).map_err(|error| format!("cannot read: {error}"));
            (file.and_then(trace::parse)).map_err(|cause| Error::new(path, cause))
        };
        let trace = trace::merge(paths.iter().map(read).collect::<Result<_, _>>()?)
            .map_err(|(position, cause)| Error::new(paths[position], cause))?;
        let name = paths.first().and_then(|path| path.file_name());
        let mut title = name.unwrap_or_default().display().to_string();
        if paths.len() > 1 {
            title += &format!(" and {}", counted(paths.len() - 1, "other rank"));
        }
        let measures = Measures::of(&trace);
        Ok(Self {
            title,
            findings: diagnose(&trace, &measures),
            trace,
            measures,
        })
    }

    /// Writes one HTML page that needs no other file and no network.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_html(&self, out: impl Write) -> io::Result<()> {
        page::write(self, out)
    }

    /// The summary as one JSON object, with the keys `tasks`, `workers`, `ranks`, `scheduler`,
    /// `makespan_seconds`, `critical_path_seconds`, `parallelism`, `shares`, `idle_causes`,
    /// `transferred_bytes`, `prediction_error`, `findings` and `arrays`.
    pub fn summary_json(&self) -> String {
        let measures = &self.measures;
        let findings = self.findings.iter().map(|finding| {
            json!({"cause": finding.cause, "headline": finding.headline, "detail": finding.detail})
        });
        let summary = json!({
            "tasks": measures.tasks,
            "workers": measures.lanes.len(),
            "makespan_seconds": measures.makespan / 1e9,
            "critical_path_seconds": measures.critical_path.length / 1e9,
            "parallelism": measures.parallelism(),
            "shares": measures.overall,
            "idle_causes": measures.idle,
            "ranks": self.trace.parts.len(),
            "scheduler": self.trace.about.scheduler,
            "transferred_bytes": measures.transferred_bytes as u64,
            "prediction_error": measures.placements.error(),
            "findings": Vec::from_iter(findings),
            "arrays": {
                "kernels": costs_json(&measures.arrays.kernels),
                "waits": costs_json(&measures.arrays.waits),
                "fallbacks": costs_json(&measures.arrays.fallbacks),
            },
        });
        summary.to_string()
    }
}

fn costs_json(costs: &[ArrayCost]) -> Value {
    let row = |cost: &ArrayCost| {
        let seconds = cost.total / 1e9;
        json!({"what": cost.what, "lines": cost.lines, "count": cost.count, "seconds": seconds})
    };
    costs.iter().map(row).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measures, shares) = (&self.measures, self.measures.overall);
        let workers = counted(measures.lanes.len(), "worker");
        write!(f, "{} on {workers}", counted(measures.tasks, "task"))?;
        if self.trace.parts.len() > 1 {
            write!(f, " of {}", counted(self.trace.parts.len(), "rank"))?;
        }
        if !measures.codelets.is_empty() {
            write!(
                f,
                " in {}: {} compute, {} transfer, {} runtime, {} idle\n\
                 Critical path {} ({} of the run), parallelism {:.1}",
                duration(measures.makespan),
                percent(shares.compute),
                percent(shares.transfer),
                percent(shares.runtime),
                percent(shares.idle),
                duration(measures.critical_path.length),
                percent(measures.critical_share()),
                measures.parallelism(),
            )?;
        }
        if measures.transferred_bytes > 0.0 {
            write!(f, ", {} moved", bytes(measures.transferred_bytes))?;
        }
        if let Some(error) = measures.placements.error() {
            write!(f, ", predictions off by {}", percent(error))?;
        }
        (self.findings.iter())
            .try_for_each(|found| write!(f, "\n{}. {}", found.headline, found.detail))?;
        write_costs(f, "Fused kernels", &measures.arrays.kernels)?;
        write_costs(f, "Waits", &measures.arrays.waits)?;
        write_costs(f, "Left to NumPy", &measures.arrays.fallbacks)
    }
}

fn write_costs(f: &mut fmt::Formatter<'_>, title: &str, costs: &[ArrayCost]) -> fmt::Result {
    if costs.is_empty() {
        return Ok(());
    }
    let total = costs.iter().map(|cost| cost.total).sum();
    write!(f, "\n{title}, {} in all:", duration(total))?;
    for cost in costs.iter().take(NAMED_COSTS) {
        let (time, count) = (duration(cost.total), counted(cost.count as usize, "time"));
        write!(f, "\n  {time}, {count}: {}", quoted(&cost.what))?;
        if !cost.lines.is_empty() {
            write!(f, " at {}", one_line(&place(&cost.lines), 60))?;
        }
    }
    if costs.len() > NAMED_COSTS {
        write!(f, "\n  and {}", counted(costs.len() - NAMED_COSTS, "other"))?;
    }
    Ok(())
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Report({:?}, {} tasks)", self.title, self.measures.tasks)
    }
}
