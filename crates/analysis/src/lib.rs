//! Reports on the traces of Anabranch runs.
//!
//! A [`Report`] reads the file that `ANABRANCH_TRACE` names, works out where the time went and why,
//! and writes that as one HTML page or a few lines of text.
//!
//! ```no_run
//! let report = anabranch_analysis::Report::read("run.json")?;
//! report.write_html(std::fs::File::create("run.html")?)?;
//! println!("{report}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod diagnosis;
mod error;
mod measure;
mod page;
mod report;
#[cfg(test)]
mod testing;
mod text;
mod trace;

pub use error::Error;
pub use report::Report;
