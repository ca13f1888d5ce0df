//! `anabranch bench`: what a task costs, on the graphs that the baseline programs also run.

mod graph;
mod tasks;

use anabranch::Runtime;
use clap::Subcommand;
use serde_json::json;

use crate::{Result, console};
use graph::{Graph, Pattern};

#[derive(Subcommand)]
pub(crate) enum Bench {
    /// Time a graph of small tasks, and check it against a sequential run
    Tasks {
        /// The shape of the graph
        pattern: Pattern,
        /// How many tasks to time, after a tenth as many to warm up
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        tasks: u64,
        /// Dependent multiply-adds in each task
        iters: u64,
        /// Columns of the stencil
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        width: u32,
        /// Queue every task, however short
        #[arg(long)]
        no_inline: bool,
    },
}

impl Bench {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let Self::Tasks {
            pattern,
            tasks,
            iters,
            width,
            no_inline,
        } = self;
        let graph = Graph {
            pattern,
            tasks,
            iters,
            width: width as usize,
        };
        let runtime = Runtime::builder().inline(!no_inline).build()?;
        let workers = runtime.threads();
        let mut cells = graph.cells()?;
        let timing = tasks::run(&runtime, graph, &mut cells)?;
        drop(runtime);
        let checksum = graph::checksum(&cells);
        drop(cells);
        let (expected, sequential_seconds) = graph.run_sequentially()?;

        let per_task = |seconds: f64| 1e9 * seconds / tasks as f64;
        if as_json {
            console::print(json!({
                "runtime": if no_inline { "anabranch/no-inline" } else { "anabranch" },
                "workers": workers,
                "pattern": pattern.to_string(),
                "tasks": tasks,
                "iters": iters,
                "width": width,
                "seconds": timing.seconds,
                "submit_seconds": timing.submit_seconds,
                "sequential_seconds": sequential_seconds,
                "ns_per_task": per_task(timing.seconds),
                "checksum": format!("{checksum:016x}"),
                "ok": checksum == expected,
            }))?;
        } else {
            console::print(format_args!(
                "{pattern}: {tasks} tasks on {workers} threads, {:.1} ns each \
                 ({:.1} ns in a plain loop), checksum {checksum:016x}",
                per_task(timing.seconds),
                per_task(sequential_seconds),
            ))?;
        }
        if checksum != expected {
            return Err(format!("the sequential run's checksum is {expected:016x}").into());
        }
        Ok(())
    }
}
