//! `anabranch tune`: fits a library's cost model to this machine.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anabranch::Runtime;
use anabranch_conv::{Tuned, Tuning};
use anabranch_formats::{check_writable, write_atomically};
use serde_json::json;

use crate::files::Files;
use crate::interruption::Interruption;
use crate::progress::Bar;
use crate::{Result, console};

const OPERATIONS: [&str; 3] = ["conv.forward", "conv.backward_data", "conv.backward_filter"];

#[derive(clap::Subcommand)]
pub(crate) enum Tune {
    /// Time the convolution algorithms on random shapes, and store a model of them
    Conv {
        /// How long to take
        #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
        budget: Duration,
        /// Forget the samples of earlier runs, instead of adding to them
        #[arg(long)]
        afresh: bool,
        /// Also write each direction's model and timing table to this folder
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    (seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
        .ok_or("it must be a positive number of seconds")
}

impl Tune {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let Self::Conv {
            budget,
            afresh,
            output,
        } = self;
        if let Some(folder) = &output {
            let paths = OPERATIONS
                .map(|operation| paths(folder, operation))
                .concat();
            let files = Files::default().writes("-o", [folder]).writes("-o", &paths);
            files.traced().require_apart()?;
            std::fs::create_dir_all(folder)
                .map_err(|error| format!("cannot create {}: {error}", console::path(folder)))?;
            paths.iter().try_for_each(check_writable)?;
        }
        let (runtime, started, interrupted) =
            (Runtime::new()?, Instant::now(), Interruption::catch()?);
        let bar = Bar::start(true);
        bar.show("tuning", 0.0);
        let tuned = Tuning::new(budget)
            .afresh(afresh)
            .run(&runtime, |fraction| {
                bar.show("tuning", fraction);
                match interrupted.flag().load(Relaxed) {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            })?;
        drop(bar);

        let shapes: usize = tuned.iter().map(Tuned::shapes).sum();
        if tuned.iter().any(|each| each.network().is_none()) {
            let kept = "are kept, and the next run goes on from them";
            return Err(format!("interrupted: the timings of {shapes} shapes {kept}").into());
        }
        if let Some(folder) = &output {
            tuned.iter().try_for_each(|each| write(each, folder))?;
        }
        let (seconds, threads) = (started.elapsed().as_secs_f64(), runtime.threads());
        let (mut models, mut text) = (Vec::new(), String::new());
        for each in &tuned {
            let (operation, shapes) = (each.operation(), each.shapes());
            models.push(json!({"operation": operation, "shapes": shapes}));
            text += &format!("{operation:<22}{shapes:>6} shapes\n");
        }
        text += &format!("stored the models for {threads} threads, after {seconds:.0} s");
        let json = json!({"models": models, "seconds": seconds, "threads": threads});
        console::print(as_json, json, text)
    }
}

/// Of an operation's model and of its timing table.
fn paths(folder: &Path, operation: &str) -> [PathBuf; 2] {
    ["json", "csv"].map(|extension| folder.join(format!("{operation}.{extension}")))
}

fn write(tuned: &Tuned, folder: &Path) -> Result {
    let [model, table] = paths(folder, tuned.operation());
    if let Some(network) = tuned.network() {
        network.save(model)?;
    }
    Ok(write_atomically(table, |out| {
        out.write_all(tuned.table().as_bytes())
    })?)
}
