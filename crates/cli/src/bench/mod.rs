//! `anabranch bench`: what a task costs, on the graphs that the baseline programs also run.

mod graph;
mod tasks;

use anabranch::Runtime;
use clap::Subcommand;
use serde_json::json;

use crate::{Result, console};
use graph::Graph;

#[derive(Subcommand)]
pub(crate) enum Bench {
    /// Time a graph of small tasks, and check it against a sequential run
    Tasks {
        #[command(flatten)]
        graph: Graph,
        /// Queue every task, however short
        #[arg(long)]
        no_inline: bool,
    },
}

impl Bench {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let Self::Tasks { graph, no_inline } = self;
        let (pattern, tasks) = (graph.pattern, graph.tasks);
        let runtime = Runtime::builder().inline(!no_inline).build()?;
        let workers = runtime.threads();
        let mut cells = graph.cells()?;
        let timing = tasks::run(&runtime, graph, &mut cells)?;
        drop(runtime);
        let checksum = graph::checksum(&cells);
        drop(cells);
        let (expected, sequential_seconds) = graph.run_sequentially()?;

        let per_task = |seconds: f64| 1e9 * seconds / tasks as f64;
        let json = json!({
            "runtime": if no_inline { "anabranch/no-inline" } else { "anabranch" },
            "workers": workers,
            "pattern": pattern.to_string(),
            "tasks": tasks,
            "iters": graph.iters,
            "width": graph.width,
            "seconds": timing.seconds,
            "submit_seconds": timing.submit_seconds,
            "sequential_seconds": sequential_seconds,
            "ns_per_task": per_task(timing.seconds),
            "checksum": format!("{checksum:016x}"),
            "ok": checksum == expected,
        });
        let text = format!(
            "{pattern}: {tasks} tasks on {workers} threads, {:.1} ns each \
             ({:.1} ns in a plain loop), checksum {checksum:016x}",
            per_task(timing.seconds),
            per_task(sequential_seconds),
        );
        console::print(as_json, json, text)?;
        if checksum != expected {
            return Err(format!("the sequential run's checksum is {expected:016x}").into());
        }
        Ok(())
    }
}
