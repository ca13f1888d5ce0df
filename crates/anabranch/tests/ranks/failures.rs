//! One rank's failure reaches the others, on threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anabranch::ndarray::Array1;
use anabranch::ranks::{Communicator, InProcess, Op};
use anabranch::{Error, ErrorKind, Result};

use crate::{assert_error, jobs};

/// Rank 1 does `deed` while the others reduce. Checks their errors, and returns how the job ended.
fn others_are_told(
    job: InProcess,
    words: &[&str],
    deed: impl Fn(&Communicator) -> Result + Sync,
) -> std::thread::Result<Result<Vec<()>>> {
    let (errors, size) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        job.run(|world| {
            size.store(world.size(), Ordering::Relaxed);
            let alone = world.group(1, 1)?;
            if world.rank() == 1 {
                return deed(world);
            }
            let first = world
                .all_reduce(&Array1::<f64>::ones(5000), Op::Add)
                .unwrap_err();
            let later = alone.barrier().unwrap_err();
            errors.lock().unwrap().extend([first, later]);
            Ok(())
        })
    }));
    let errors = errors.into_inner().unwrap();
    assert_eq!(errors.len(), 2 * (size.into_inner() - 1));
    errors
        .iter()
        .for_each(|error| assert_error(error, ErrorKind::RankFailed, words));
    outcome
}

fn all_jobs() -> impl Iterator<Item = InProcess> {
    [2, 3, 8].into_iter().flat_map(jobs)
}

#[test]
fn a_panic_reaches_the_others_and_then_the_caller() {
    for job in all_jobs() {
        let outcome = others_are_told(job, &["rank 1 failed: panicked: boom"], |_| panic!("boom"));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"boom"));
    }
}

#[test]
fn an_error_reaches_the_others_with_its_cause() {
    for job in all_jobs() {
        let deed = |_: &Communicator| Err(Error::other("no such file: a.nc"));
        let outcome = others_are_told(job, &["rank 1 failed: no such file: a.nc"], deed);
        assert_error(&outcome.unwrap().unwrap_err(), ErrorKind::Other, &["a.nc"]);
    }
}

#[test]
fn an_early_end_reaches_the_others() {
    for job in all_jobs() {
        let words = ["rank 1 ended while", "in all_reduce (call 2)"];
        others_are_told(job, &words, |_| Ok(())).unwrap().unwrap();
    }
}

#[test]
fn a_long_cause_is_cut_between_characters() {
    let deed = |world: &Communicator| {
        world.fail("é".repeat(9000));
        Ok(())
    };
    others_are_told(InProcess::new(2), &["rank 1 failed: ééé"], deed)
        .unwrap()
        .unwrap();
}

#[test]
fn the_job_returns_the_first_error_and_not_its_echoes() {
    for job in all_jobs() {
        let outcome = job.run(|world| match world.rank() + 1 == world.size() {
            true => Err(Error::other("the cause")),
            false => world.barrier(),
        });
        assert_eq!(outcome.unwrap_err().to_string(), "the cause");
    }
}

#[test]
fn a_rank_may_end_when_nobody_needs_it() {
    for job in jobs(4) {
        let sums = job.run(|world| {
            let pair = world.group(1, 2)?;
            let rounds = if world.rank() < 2 { 0..0 } else { 0..50 };
            rounds
                .map(|_| pair.all_reduce_scalar(1, Op::Add))
                .sum::<Result<i32>>()
        });
        assert_eq!(sums.unwrap(), [0, 0, 100, 100]);
    }
}

#[test]
fn a_timeout_says_who_waits_for_whom() {
    // Each waits in a communicator that the other is not calling.
    let errors = InProcess::new(2).run(|world| {
        let twin = world.group(1, 2)?;
        Ok(match world.rank() {
            0 => {
                world.set_timeout(Some(Duration::from_millis(100)));
                world.barrier().unwrap_err()
            }
            _ => twin.broadcast(Some(1), 1).unwrap_err(),
        })
    });
    let errors = errors.unwrap();
    for error in &errors {
        let words = ["rank 0 has waited", "s for rank 1 in barrier (call 2)"];
        assert_error(error, ErrorKind::TimedOut, &words);
    }
    let words = ["rank 1 was waiting for rank 0 in broadcast (call 1)"];
    assert_error(&errors[1], ErrorKind::TimedOut, &words);
}
