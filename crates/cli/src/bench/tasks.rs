//! Runs a graph through the public API.

use std::time::Instant;

use anabranch::{Data, Flow, Runtime};

use super::graph::{Cell, Graph, Output, compute};

pub(super) struct Timing {
    pub(super) submit_seconds: f64,
    pub(super) seconds: f64,
}

/// Runs the warm-up and the timed pass.
pub(super) fn run(
    runtime: &Runtime,
    graph: Graph,
    cells: &mut [Cell],
) -> anabranch::Result<Timing> {
    let mut pass = |count| {
        let (shared, private) = cells.split_at_mut(graph.shared_cells());
        runtime.flow(|f| {
            let shared: Vec<_> = shared.iter_mut().map(|cell| f.borrow_mut(cell)).collect();
            let started = Instant::now();
            submit(f, graph, count, &shared, private);
            let submit_seconds = started.elapsed().as_secs_f64();
            f.wait_all()?;
            let seconds = started.elapsed().as_secs_f64();
            Ok(Timing {
                submit_seconds,
                seconds,
            })
        })
    };
    pass(graph.warmup_tasks())?;
    pass(graph.tasks)
}

/// As in the OpenMP baseline, each number of inputs has its own line.
fn submit<'env>(
    f: &mut Flow<'env>,
    graph: Graph,
    count: u64,
    shared: &[Data<Cell>],
    private: &'env mut [Cell],
) {
    let (iters, mut private) = (graph.iters, private.iter_mut());
    for (id, step) in graph.steps(count) {
        let own = private.next();
        let read = |cell: usize| shared[cell].read();
        let result = move |inputs: &[&Cell]| compute(id, iters, inputs.iter().map(|cell| cell.0));
        match (step.output, step.reads(), own) {
            (Output::Private, [], Some(own)) => f.task((), move |()| own.0 = result(&[])),
            (Output::Private, &[a], Some(own)) => f.task(read(a), move |a| own.0 = result(&[a])),
            (Output::Update(x), [], _) => f.task(shared[x].update(), move |x| x.0 = result(&[x])),
            (Output::Update(x), &[a, b], _) => {
                let accesses = (shared[x].update(), read(a), read(b));
                f.task(accesses, move |(x, a, b)| x.0 = result(&[x, a, b]))
            }
            (Output::Write(x), &[a], _) => f.task((shared[x].write(), read(a)), move |(x, a)| {
                x.0 = result(&[a])
            }),
            (Output::Write(x), &[a, b], _) => {
                let accesses = (shared[x].write(), read(a), read(b));
                f.task(accesses, move |(x, a, b)| x.0 = result(&[a, b]))
            }
            (Output::Write(x), &[a, b, c], _) => {
                let accesses = (shared[x].write(), read(a), read(b), read(c));
                f.task(accesses, move |(x, a, b, c)| x.0 = result(&[a, b, c]))
            }
            _ => unreachable!("no pattern has such a task"),
        };
    }
}
