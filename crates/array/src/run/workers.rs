//! Shares pieces of work among the runtime's idle threads.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anabranch_engine::{Line, Name, Runtime, TaskOptions, current_worker};

/// Less than this is not shared at all, and less than the other does not wake a thread.
const LEAST_SHARED_NANOS: usize = 4_000;
const LONG_NANOS: usize = 40_000;

/// The threads that a statement may use.
pub struct Workers<'a> {
    /// Without one there is only this thread.
    pub(crate) runtime: Option<&'a Runtime>,
    /// What a trace calls the work, and its line.
    pub(crate) label: &'a (dyn Fn() -> (String, Line) + Sync),
    /// Tests share even the smallest work.
    pub(crate) is_eager: bool,
}

impl Workers<'_> {
    /// Only the calling thread.
    pub(crate) const ALONE: Self = Workers {
        runtime: None,
        label: &|| unreachable!("it is in no trace"),
        is_eager: false,
    };

    /// Calls `work` once for each of `count` pieces, which take about `nanos` together. A thread starts
    /// with the same pieces each time, whose data may still be in its cache.
    pub(crate) fn share(&self, count: usize, nanos: usize, work: &(dyn Fn(usize) + Sync)) {
        let is_worth = |runtime: &&Runtime| {
            (runtime.is_traced() || count.min(runtime.threads()) > 1)
                && (self.is_eager || nanos >= LEAST_SHARED_NANOS)
        };
        let Some(runtime) = self.runtime.filter(is_worth) else {
            return (0..count).for_each(work);
        };
        let threads = runtime.threads().min(count);
        let is_taken = Vec::from_iter((0..count).map(|_| AtomicBool::new(false)));
        let help = || {
            let worker = current_worker().unwrap_or(0) % threads;
            let (start, end) = (worker * count / threads, (worker + 1) * count / threads);
            // The others' pieces are taken from their far ends.
            for piece in (start..end)
                .chain((end..count).rev())
                .chain((0..start).rev())
            {
                if !is_taken[piece].load(Relaxed) && !is_taken[piece].swap(true, Relaxed) {
                    work(piece);
                }
            }
        };
        if count > 0 && !runtime.fork_join(threads - 1, nanos >= LONG_NANOS, &help) {
            self.in_flow(runtime, threads, &help);
            // A flow does nothing if it is cancelled with an outer one, or cannot be opened.
            help();
        }
    }

    /// For a trace, or inside a task, where only a flow reaches other threads.
    fn in_flow(&self, runtime: &Runtime, tasks: usize, help: &(dyn Fn() + Sync)) {
        let Ok(mut flow) = runtime.flow() else { return };
        let (name, line) = (self.label)();
        let name = Name::Shared(name.into());
        for _ in 0..tasks {
            let mut options = TaskOptions::new("");
            (options.origin.name, options.origin.location) = (name.clone(), line);
            let body = |_: &mut anabranch_engine::Running<'_>| {
                help();
                Ok(())
            };
            // SAFETY: the flow is dropped before `help` is.
            unsafe { flow.submit_borrowing(&[], options, body) };
        }
        if let Err(error) = flow.wait_all() {
            assert!(
                error.kind() != anabranch_engine::ErrorKind::TaskPanicked,
                "{error}"
            );
        }
    }
}
