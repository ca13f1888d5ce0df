//! Ranks, on threads and under real MPI. One binary, because linking many is slow.

mod callers;
mod examples;
mod failures;
mod flows;
#[path = "../../examples/heat.rs"]
mod heat;
mod joining;
mod launch;
mod mismatches;
mod mpi;
mod operators;
mod pollable;
mod random;

use std::time::Duration;

use anabranch::ranks::{Communicator, InProcess};
use anabranch::{Error, ErrorKind, Result};

/// A wait that would hang fails the test instead.
const PATIENCE: Duration = Duration::from_secs(60);

/// The usual transport, and the test mode.
fn jobs(ranks: usize) -> [InProcess; 2] {
    let job = InProcess::new(ranks).timeout(PATIENCE);
    [job, job.shuffled(ranks as u64)]
}

/// Runs `body` on both kinds of job.
#[track_caller]
fn on_ranks(ranks: usize, body: impl Fn(&Communicator) -> Result + Sync) {
    for job in jobs(ranks) {
        job.run(&body).unwrap();
    }
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, words: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(&error.to_string(), words);
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in: {text}");
    }
}
