//! Threads that wait in Python's place.
//!
//! A wait runs tasks, and a task may take any time. So the flow moves to a waiter, which runs tasks as
//! worker 0, while Python's thread sleeps and looks for signals. After Ctrl-C the waiter
//! keeps the flow, and with it the arrays, until the functions that had started are done.

use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use pyo3::prelude::*;

use crate::signals::SIGNAL_INTERVAL;
use crate::{errors, lock, runtime};

/// As much as a worker has.
const STACK_BYTES: usize = 8 << 20;

type Wait = Box<dyn FnOnce() + Send>;

/// Each with the generation of the process that started it. Only a thread that holds the interpreter
/// locks this, so `fork` never finds it locked.
static IDLE: Mutex<Vec<(u64, Sender<Wait>)>> = Mutex::new(Vec::new());

/// A thread that ends after its last wait once this is dropped.
pub struct Waiter(Sender<Wait>);

impl Waiter {
    pub fn find(_: Python<'_>) -> PyResult<Self> {
        while let Some((generation, waits)) = lock(&IDLE).pop() {
            match generation == runtime::generation() {
                true => return Ok(Self(waits)),
                false => std::mem::forget(waits),
            }
        }
        let (waits, queue) = channel::<Wait>();
        std::thread::Builder::new()
            .name("anabranch-0".into())
            .stack_size(STACK_BYTES)
            .spawn(move || queue.into_iter().for_each(|wait| wait()))?;
        Ok(Self(waits))
    }

    /// Starts `wait`, and does not wait for it.
    pub fn leave(&self, wait: impl FnOnce() + Send + 'static) {
        // The thread has ended only if a wait panicked, and then its caller hears of it.
        let _ = self.0.send(Box::new(wait));
    }

    /// Whether the waits that it has been left end within `limit`.
    pub fn is_idle_within(&self, py: Python<'_>, limit: Duration) -> bool {
        let (reply, answer) = channel::<()>();
        self.leave(move || drop(reply));
        py.detach(move || answer.recv_timeout(limit) != Err(RecvTimeoutError::Timeout))
    }

    /// Keeps the thread, which has nothing left to wait for, for the next [`Self::find`].
    pub fn keep(self, _: Python<'_>) {
        lock(&IDLE).push((runtime::generation(), self.0));
    }

    /// Fails with what a signal's handler raises. The waiter then drops the result.
    pub fn run<R: Send + 'static>(
        &self,
        py: Python<'_>,
        wait: impl FnOnce() -> R + Send + 'static,
    ) -> PyResult<R> {
        let (reply, mut answer) = channel();
        self.leave(move || drop(reply.send(wait())));
        loop {
            let received;
            (received, answer) = py.detach(move || (answer.recv_timeout(SIGNAL_INTERVAL), answer));
            match received {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(errors::exception("Error", "a wait panicked"));
                }
            }
            if let Err(interruption) = py.check_signals() {
                // A result that has just arrived may hold a flow, which waits as it is dropped.
                self.leave(move || drop(answer));
                return Err(interruption);
            }
        }
    }
}
