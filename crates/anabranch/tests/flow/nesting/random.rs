//! Random trees of flows against a serial run.

use std::sync::Mutex;
use std::thread::{self, ThreadId};

use anabranch::{Runtime, current_worker};
use fastrand::Rng;

const CELLS: usize = 4;
type Cells = [u64; CELLS];

/// A task that folds one cell into another, by way of a nested flow unless `inner` is empty.
struct Step {
    from: usize,
    to: usize,
    inner: Vec<Step>,
    runtime: usize,
    priority: i32,
    is_on_opener: bool,
    is_awaited: bool,
    /// It then poisons its cell, and the task that opened its flow sees an error.
    fails: bool,
}

fn random_flow(rng: &mut Rng, depth: u32, runtime: usize) -> Vec<Step> {
    let step = |rng: &mut Rng| {
        let from = rng.usize(..CELLS);
        // Only the first runtime's indices are checked, so no flow goes back to it.
        let runtime = runtime.max(usize::from(rng.u8(..12) == 0));
        let nests = depth > 0 && rng.u8(..3) > 0;
        Step {
            from,
            to: (from + rng.usize(1..CELLS)) % CELLS,
            inner: if nests {
                random_flow(rng, depth - 1, runtime)
            } else {
                Vec::new()
            },
            runtime,
            priority: rng.i32(-1..2) * i32::from(rng.bool()),
            is_on_opener: rng.u8(..10) == 0,
            is_awaited: rng.u8(..8) == 0,
            fails: rng.u8(..40) == 0,
        }
    };
    (0..rng.usize(1..8)).map(|_| step(rng)).collect()
}

fn mix(a: u64, b: u64) -> u64 {
    (a ^ b.rotate_left(17)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Step {
    /// `run` runs a flow, and says whether all its tasks succeeded.
    fn apply(&self, from: u64, to: &mut u64, run: impl FnOnce(&mut Cells) -> bool) {
        let mut cells = [from, *to, 1, 2];
        let succeeded = self.inner.is_empty() || run(&mut cells);
        *to = cells.into_iter().fold(u64::from(succeeded), mix);
    }
}

fn serial(steps: &[Step], cells: &mut Cells) -> bool {
    let mut poisoned = [false; CELLS];
    for step in steps {
        poisoned[step.to] |= poisoned[step.from];
        if !poisoned[step.to] {
            step.apply(cells[step.from], &mut cells[step.to], |cells| {
                serial(&step.inner, cells)
            });
            poisoned[step.to] = step.fails;
        }
    }
    !poisoned.contains(&true)
}

struct Parallel {
    runtimes: [Runtime; 2],
    /// The thread that has reported each index of the first runtime.
    threads: Mutex<Vec<Option<ThreadId>>>,
}

impl Parallel {
    fn run(&self, runtime: usize, steps: &[Step], cells: &mut Cells) -> bool {
        let flow = self.runtimes[runtime].flow(|f| {
            let (cells, mut succeeded) = (cells.each_mut().map(|cell| f.borrow_mut(cell)), true);
            for step in steps {
                let mut options = f.with().priority(step.priority);
                if step.is_on_opener {
                    options = options.on_worker(0);
                }
                let accesses = (cells[step.from].read(), cells[step.to].update());
                let task = options.try_task(accesses, move |(from, to)| {
                    if runtime == 0 {
                        self.check_index();
                    }
                    // Even on two cores, other threads get a turn.
                    thread::yield_now();
                    step.apply(*from, to, |cells| {
                        self.run(step.runtime, &step.inner, cells)
                    });
                    if step.fails {
                        Err("as planned".into())
                    } else {
                        Ok(())
                    }
                });
                succeeded &= !step.is_awaited || f.wait(task).is_ok();
            }
            Ok(succeeded)
        });
        flow.unwrap_or(false)
    }

    fn check_index(&self) {
        let (index, this) = (current_worker().unwrap(), thread::current().id());
        assert_eq!(
            *self.threads.lock().unwrap()[index].get_or_insert(this),
            this
        );
    }
}

#[test]
fn random_trees_of_flows_equal_a_serial_run() {
    for threads in 1..=16 {
        let window = if threads % 3 == 0 { 2 } else { 4096 };
        let build = |threads| {
            Runtime::builder()
                .threads(threads)
                .window(window)
                .build()
                .unwrap()
        };
        let parallel = Parallel {
            runtimes: [threads, 2].map(build),
            threads: Mutex::new(vec![None; threads]),
        };
        for seed in (0..12).map(|case| 100 * threads as u64 + case) {
            let steps = random_flow(&mut Rng::with_seed(seed), 4, 0);
            let (mut expected, mut found) = ([seed; CELLS], [seed; CELLS]);
            let succeeded = serial(&steps, &mut expected);
            let outcome = (parallel.run(0, &steps, &mut found), found);
            assert_eq!(outcome, (succeeded, expected), "seed {seed}");
        }
    }
}
