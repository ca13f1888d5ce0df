//! Reports on the traces of Anabranch runs, and simulates its schedulers.
//!
//! A [`Report`] reads the file that `ANABRANCH_TRACE` names, works out where the time went and why,
//! and writes that as one HTML page or a few lines of text. A [`Simulation`] runs a scheduler on
//! another machine's measured costs.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (trace, page) = (folder.path().join("run.json"), folder.path().join("run.html"));
//! # std::fs::write(&trace, r#"{"otherData": {"anabranch": 1}, "traceEvents": []}"#)?;
//! let report = anabranch_analysis::Report::read(trace)?;
//! report.write_html(std::fs::File::create(page)?)?;
//! println!("{report}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod diagnosis;
mod error;
mod measure;
mod page;
mod report;
mod simulation;
#[cfg(test)]
mod testing;
mod text;
mod trace;

pub use anabranch_engine::policy::Scheduler;
pub use error::Error;
pub use report::Report;
pub use simulation::Simulation;
