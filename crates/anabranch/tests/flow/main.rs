//! The public API, used as a program would. One binary, because linking many is slow.

mod codelets;
mod data;
mod devices;
mod failures;
mod joins;
mod loops;
mod modes;
mod nesting;
mod networks;
mod options;
mod oracle;
mod scheduling;
mod soundness;
mod stalls;
mod tags;
mod teams;
mod traces;

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use anabranch::{Error, ErrorKind, Flow, Result, Runtime};

fn runtime(threads: usize) -> Runtime {
    Runtime::builder().threads(threads).build().unwrap()
}

/// The error of a flow on two threads, after checking that the runtime still works.
#[track_caller]
fn failure<'env, R>(kind: ErrorKind, body: impl FnOnce(&mut Flow<'env>) -> Result<R>) -> Error {
    let runtime = Runtime::builder().threads(2).window(8).build().unwrap();
    let error = runtime.flow(body).map(drop).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    let afterwards = runtime.flow(|f| {
        let x = f.own(1);
        f.task(x.update(), |x| *x += 1);
        f.read(x, |x| *x)
    });
    assert_eq!(afterwards.unwrap(), 2);
    error
}

#[track_caller]
fn assert_mentions(error: &Error, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

/// A counter to wait on. A wait that would hang fails the test instead.
#[derive(Default)]
struct Gate(Mutex<usize>, Condvar);

impl Gate {
    fn arrive(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    fn wait_for(&self, arrivals: usize) {
        let (count, limit) = (self.0.lock().unwrap(), Duration::from_secs(60));
        let (count, _) = self
            .1
            .wait_timeout_while(count, limit, |n| *n < arrivals)
            .unwrap();
        assert!(*count >= arrivals, "only {count} of {arrivals} arrived");
    }

    /// Returns only if `parties` threads are here at once.
    fn meet(&self, parties: usize) {
        self.arrive();
        self.wait_for(parties);
    }
}

/// The order in which things happened.
#[derive(Default)]
struct Log<T>(Mutex<Vec<T>>);

impl<T: Clone> Log<T> {
    fn add(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}
