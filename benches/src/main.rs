//! Runs one measurement, checks its result, and prints a line of JSON.

mod quicksort;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anabranch::{BoxError, Network, Runtime};
use rayon::prelude::*;

type Seconds = Result<f64, BoxError>;

const USAGE: &str = "usage: measure start|idle|additions|additions-plain, \
                     measure for-each|rayon LENGTH ROUNDS, \
                     measure quicksort|quicksort-rayon KEYS LEAF, or measure predict MODEL";
const ADDITIONS: u32 = 100_000;

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let seconds = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["start"] => start_and_shutdown(),
        ["idle"] => idle(),
        ["additions"] => additions(),
        ["additions-plain"] => plain_additions(),
        ["for-each", length, rounds] => for_each(length.parse()?, rounds.parse()?),
        ["rayon", length, rounds] => rayon_loop(length.parse()?, rounds.parse()?),
        ["quicksort", keys, leaf] => quicksort::by_flows(keys.parse()?, leaf.parse()?),
        ["quicksort-rayon", keys, leaf] => quicksort::by_rayon(keys.parse()?, leaf.parse()?),
        ["predict", model] => prediction(model),
        _ => Err(USAGE.into()),
    }?;
    println!(r#"{{"seconds":{seconds:e},"ok":true}}"#);
    Ok(())
}

fn timed(work: impl FnOnce() -> anabranch::Result) -> Seconds {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64())
}

/// Runs a task on each worker, to be sure that all have started.
fn greet_workers(runtime: &Runtime) -> anabranch::Result {
    runtime.flow(|f| {
        for worker in 0..runtime.threads() {
            f.with().on_worker(worker).task((), |()| ());
        }
        Ok(())
    })
}

fn start_and_shutdown() -> Seconds {
    timed(|| greet_workers(&Runtime::new()?))
}

/// The processor time of all threads during one second without work, in an open flow.
fn idle() -> Seconds {
    let processor_nanos = || -> Result<u64, BoxError> {
        let mut total = 0;
        for thread in std::fs::read_dir("/proc/self/task")? {
            let counters = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            total += counters
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse::<u64>()?;
        }
        Ok(total)
    };
    let runtime = Runtime::new()?;
    greet_workers(&runtime)?;
    // The kernel updates a thread's counter when it stops running.
    std::thread::sleep(Duration::from_micros(1));
    let before = processor_nanos()?;
    runtime.flow(|_| {
        std::thread::sleep(Duration::from_secs(1));
        Ok(())
    })?;
    Ok((processor_nanos()? - before) as f64 / 1e9)
}

fn add_one(x: &mut [f64]) {
    black_box(x).iter_mut().for_each(|x| *x += 1.0);
}

fn additions() -> Seconds {
    let (runtime, mut x) = (Runtime::new()?, [0.0; 10]);
    let seconds = timed(|| {
        runtime.flow(|f| {
            let x = f.borrow_mut(&mut x[..]);
            for _ in 0..ADDITIONS {
                f.task(x.update(), add_one);
            }
            Ok(())
        })
    });
    assert_eq!(x, [f64::from(ADDITIONS); 10]);
    seconds
}

fn plain_additions() -> Seconds {
    let mut x = [0.0; 10];
    let seconds = timed(|| {
        (0..ADDITIONS).for_each(|_| add_one(&mut x));
        Ok(())
    });
    assert_eq!(x, [f64::from(ADDITIONS); 10]);
    seconds
}

/// The same work for every element.
#[inline]
fn step(x: &mut f64) {
    *x = (*x * *x + 1.0).sqrt();
}

/// Times `rounds` calls of `round` after one to warm up, and checks every element.
fn even_loop(
    length: usize,
    rounds: usize,
    round: impl Fn(&mut [f64]) -> anabranch::Result,
) -> Seconds {
    let (mut x, mut expected) = (vec![1.0; length], 1.0);
    round(&mut x)?;
    let seconds = timed(|| (0..rounds).try_for_each(|_| round(&mut x)));
    (0..=rounds).for_each(|_| step(&mut expected));
    assert!(x.iter().all(|&x| x == expected));
    seconds
}

/// Each round is a flow of its own, so it ends in a barrier as rayon's does.
fn for_each(length: usize, rounds: usize) -> Seconds {
    let runtime = Runtime::new()?;
    even_loop(length, rounds, |x| {
        runtime.flow(|f| {
            let x = f.borrow_mut(x);
            f.for_each(x.update(), |block| block.iter_mut().for_each(step))
        })
    })
}

/// Called from inside the pool, which spares rayon a hand-over in each round.
fn rayon_loop(length: usize, rounds: usize) -> Seconds {
    rayon::scope(|_| {
        even_loop(length, rounds, |x| {
            x.par_iter_mut().for_each(step);
            Ok(())
        })
    })
}

/// One prediction of all variants by a file's first network, on cases that differ.
fn prediction(model: &str) -> Seconds {
    const CASES: usize = 20_000;
    let network = Network::read_all(model)?.swap_remove(0);
    let mut values = vec![0.0; network.features().count()];
    let started = Instant::now();
    for case in 0..CASES {
        for (feature, value) in values.iter_mut().enumerate() {
            *value = (1 + case * (2 * feature + 1) % 13) as f64;
        }
        black_box(network.predict(&values).ok_or("it predicts nothing")?);
    }
    Ok(started.elapsed().as_secs_f64() / CASES as f64)
}
