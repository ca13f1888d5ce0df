//! `anabranch report`: a trace as an HTML page.

use std::path::PathBuf;

use anabranch_formats::{check_writable, require_memory, write_atomically};
use clap::Args;

use crate::files::Files;
use crate::{Result, console};

/// What reading a trace and writing its page take at their peak.
const MEMORY_PER_BYTE: f64 = 2.0;

#[derive(Args)]
pub(crate) struct Report {
    /// A Chrome trace, as ANABRANCH_TRACE=run.json records it, or one for each rank
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "PAGE.html")]
    output: PathBuf,
}

impl Report {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let Self { traces, output } = self;
        let files = Files::default().reads("the trace", &traces);
        files.writes("-o", [&output]).require_apart()?;
        check_writable(&output)?;
        let sizes = traces.iter().filter_map(|trace| trace.metadata().ok());
        let bytes: f64 = sizes.map(|file| file.len() as f64).sum();
        require_memory(MEMORY_PER_BYTE * bytes, || {
            format!("a report of {}", console::path(&traces[0]))
        })?;
        let report = anabranch_analysis::Report::read_ranks(&traces)?;
        write_atomically(output, |out| report.write_html(out))?;
        console::print(as_json, report.summary_json(), &report)
    }
}
