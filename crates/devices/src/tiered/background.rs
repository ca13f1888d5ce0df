//! The threads that get compiled code for kernels which are being interpreted.
//!
//! One looks in the cache, and hands what is missing and hot to another that compiles, so a look never
//! waits behind a compiler. Each ends when its queue is empty. A program never blocks on the queues,
//! which a child of `fork` may find locked for good.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anabranch_engine::Failure;

use super::{Effort, Tiered, efforts_due};
use crate::{lock, stop};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A compiler takes a core from the program. One that ends sooner than this would not get the code anyway.
const COMPILER_DELAY: Duration = Duration::from_millis(100);
/// The compiler's passes recurse.
const STACK_BYTES: usize = 8 << 20;

type Job = (Arc<Tiered>, Option<PathBuf>);

#[derive(Default)]
struct Queues {
    /// The one that has the threads.
    process: u32,
    /// For each [`Effort`].
    jobs: [Vec<Job>; 2],
    threads: [usize; 2],
    /// Set to end the compilers that are running.
    stop: Arc<OnceLock<Failure>>,
}

static QUEUES: std::sync::LazyLock<Mutex<Queues>> = std::sync::LazyLock::new(Mutex::default);

fn try_queues() -> Option<MutexGuard<'static, Queues>> {
    let (mut queues, process) = (QUEUES.try_lock().ok()?, std::process::id());
    if queues.process != process {
        *queues = Queues {
            process,
            ..Queues::default()
        };
    }
    Some(queues)
}

/// Says whether the kernel was queued.
pub(super) fn look_up(kernel: &Arc<Tiered>, folder: Option<PathBuf>) -> bool {
    let job = (kernel.clone(), folder);
    try_queues()
        .map(|mut queues| queues.push(Effort::LookInCache, job))
        .is_some()
}

impl Queues {
    fn push(&mut self, effort: Effort, job: Job) {
        self.jobs[effort as usize].push(job);
        let delay = match effort {
            Effort::LookInCache => Duration::ZERO,
            Effort::Compile => COMPILER_DELAY,
        };
        self.staff(effort, 1, delay);
    }

    /// Starts threads until there are `most`, or one for each job. Without any, kernels stay interpreted.
    fn staff(&mut self, effort: Effort, most: usize, delay: Duration) {
        let (jobs, threads) = (
            &self.jobs[effort as usize],
            &mut self.threads[effort as usize],
        );
        for _ in 0..most.saturating_sub(*threads).min(jobs.len()) {
            let builder = thread::Builder::new().name("anabranch-compiler".into());
            let started = builder.stack_size(STACK_BYTES).spawn(move || {
                thread::sleep(delay);
                work(effort)
            });
            *threads += usize::from(started.is_ok());
        }
    }

    /// That of the kernel which has been interpreted the longest.
    fn pop(&mut self, effort: Effort) -> Option<Job> {
        let jobs = &mut self.jobs[effort as usize];
        let hottest = (0..jobs.len()).max_by_key(|&at| jobs[at].0.nanos.load(Relaxed));
        self.threads[effort as usize] -= usize::from(hottest.is_none());
        Some(jobs.swap_remove(hottest?))
    }
}

fn work(effort: Effort) {
    loop {
        let mut queues = lock(&QUEUES);
        let (Some((kernel, folder)), stop) = (queues.pop(effort), queues.stop.clone()) else {
            return;
        };
        drop(queues);
        stop::SHARED_FAILURE.set(&stop, || kernel.make(effort, folder.clone()));
        if stop.get().is_some() {
            // It may ask again.
            kernel.efforts.store(0, Relaxed);
            continue;
        }
        let is_hot = efforts_due(kernel.nanos.load(Relaxed)) > Effort::Compile as u8;
        if effort == Effort::LookInCache && is_hot && !kernel.is_compiled() {
            let mut queues = lock(&QUEUES);
            let waiting = &queues.jobs[Effort::Compile as usize];
            if !waiting.iter().any(|job| Arc::ptr_eq(&job.0, &kernel)) {
                queues.push(Effort::Compile, (kernel, folder));
            }
        }
    }
}

/// For the end of a program: compiles the hot kernels that are left on up to `threads` threads, so that
/// its next run finds them in the cache. After `patience`, or an interrupt, the rest are given up.
pub fn finish_compiling(threads: usize, patience: Duration) {
    let started = Instant::now();
    let mut last_seen = started;
    // A lock that is never free is one that was held at a `fork`.
    while last_seen.elapsed() < 100 * POLL_INTERVAL {
        if let Some(mut queues) = try_queues() {
            last_seen = Instant::now();
            if queues.threads == [0; 2] {
                queues.stop = Arc::default();
                return;
            } else if started.elapsed() >= patience || stop::is_requested() {
                let given_up = std::mem::take(&mut queues.jobs).into_iter().flatten();
                given_up.for_each(|(kernel, _)| kernel.efforts.store(0, Relaxed));
                queues.stop.get_or_init(stop::failure);
            }
            queues.staff(Effort::Compile, threads, Duration::ZERO);
        }
        thread::sleep(POLL_INTERVAL);
    }
}
