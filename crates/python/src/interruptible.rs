//! Lets Ctrl-C end a long call of a library.
//!
//! The call runs as a task on another thread, so its flows are nested in one that Python's thread can
//! cancel. That thread waits for the call to end even so, since it has lent its arrays.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;

use anabranch::Runtime;
use pyo3::prelude::*;

use crate::signals::{self, SIGNAL_INTERVAL};
use crate::{current, errors, runtime};

/// As much as a worker has.
const STACK_BYTES: usize = 8 << 20;
/// A call that takes less on one core is not worth a thread.
const LONG_SECONDS: f64 = 0.3;
/// What one core does in a second, roughly.
pub const MULTIPLICATIONS: f64 = 3e10;
pub const MOVES: f64 = 3e8;

/// Runs `call` without the interpreter. `seconds` is a guess at its time on one core.
pub fn run<R: Send>(
    py: Python<'_>,
    seconds: f64,
    call: impl FnOnce(&Runtime) -> R + Send,
) -> PyResult<R> {
    let runtime = &runtime::typed(py)?;
    // In a task, the call ends with the task's flow.
    if seconds < LONG_SECONDS || current::with_task(|_| ()).is_some() {
        return Ok(py.detach(|| call(runtime)));
    }
    signals::detach(py, || on_another_thread(runtime, call))?.map_err(errors::of_runtime)
}

fn on_another_thread<R: Send>(
    runtime: &Runtime,
    call: impl FnOnce(&Runtime) -> R + Send,
) -> anabranch::Result<R> {
    // The thread sends its flow's canceller, and hangs up as it ends.
    let (sender, news) = channel();
    let work = move || {
        let mut result = None;
        runtime.flow(|f| {
            let _ = sender.send(f.canceller());
            let task = f.with().name("library call").on_worker(0);
            task.task((), |()| result = Some(call(runtime)));
            Ok(())
        })?;
        Ok(result.expect("the task has run"))
    };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("anabranch-0".into());
        let worker = builder.stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        if let Ok(canceller) = news.recv() {
            while let Err(RecvTimeoutError::Timeout) = news.recv_timeout(SIGNAL_INTERVAL) {
                if signals::is_interrupted() {
                    canceller.cancel();
                    break;
                }
            }
        }
        (worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
