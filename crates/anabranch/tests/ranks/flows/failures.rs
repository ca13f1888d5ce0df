//! Whatever goes wrong in a distributed flow ends it on every rank, with the reason.

use std::sync::Mutex;

use anabranch::ranks::Distribution;
use anabranch::{Error, ErrorKind, Flow, Result};

use super::builder;
use crate::{assert_error, jobs};

/// Each rank's error, on both kinds of job and with a wide and a narrow window.
fn errors(body: impl Fn(&mut Flow) -> Result + Sync) -> Vec<[Error; 3]> {
    let run = |(job, window): (anabranch::ranks::InProcess, usize)| {
        let errors = Mutex::new([None, None, None]);
        let ended = job.run(|world| {
            let result = builder()
                .window(window)
                .build()?
                .distributed_flow(world, &body);
            errors.lock().unwrap()[world.rank()] = result.err();
            Ok(())
        });
        ended.unwrap();
        errors
            .into_inner()
            .unwrap()
            .map(|error| error.expect("every rank fails"))
    };
    jobs(3).into_iter().zip([4096, 2]).map(run).collect()
}

/// Passes a number round the ranks. `step` is called in each task with its position.
fn relay(f: &mut Flow, tasks: usize, step: fn(usize)) -> Result {
    let x = f.own(0_u32);
    for position in 0..tasks {
        f.with()
            .name("relay")
            .on_rank(position % 3)
            .task(x.update(), move |_| step(position));
    }
    Ok(())
}

#[test]
fn a_task_that_fails_ends_the_flow_on_all_ranks() {
    for [first, second, third] in errors(|f| relay(f, 3000, |at| assert!(at != 4, "too hot"))) {
        assert_error(
            &second,
            ErrorKind::TaskPanicked,
            &["task \"relay\"", "too hot"],
        );
        for other in [first, third] {
            assert_error(
                &other,
                ErrorKind::RankFailed,
                &["rank 1 failed", "\"relay\"", "too hot"],
            );
        }
    }
}

#[test]
fn so_does_a_body_that_fails_or_a_flow_that_is_cancelled_on_one_rank() {
    for cancels in [false, true] {
        let body = |f: &mut Flow| {
            relay(f, 10, |_| ())?;
            match f.rank() {
                2 if cancels => f.canceller().cancel(),
                2 => return Err(Error::other("no input")),
                _ => {}
            }
            relay(f, 10, |_| ())
        };
        let (kind, cause) = [
            (ErrorKind::Other, "no input"),
            (ErrorKind::Cancelled, "cancelled"),
        ][usize::from(cancels)];
        for [first, _, third] in errors(body) {
            assert_error(&third, kind, &[cause]);
            assert_error(&first, ErrorKind::RankFailed, &["rank 2 failed", cause]);
        }
    }
}

#[test]
fn a_body_that_panics_tells_the_others_why() {
    let seen = Mutex::new(None);
    let job = std::panic::AssertUnwindSafe(|| {
        jobs(2)[0].run(|world| {
            let result = builder().build()?.distributed_flow(world, |f| {
                assert!(f.rank() == 0, "out of range");
                Ok(())
            });
            *seen.lock().unwrap() = result.err();
            Ok(())
        })
    });
    assert!(std::panic::catch_unwind(job).is_err());
    let seen = seen.into_inner().unwrap().unwrap();
    assert_error(
        &seen,
        ErrorKind::RankFailed,
        &["rank 1 failed: panicked: out of range"],
    );
}

#[test]
fn ranks_that_submit_different_things_all_see_both_sides() {
    type Case = (fn(&mut Flow) -> Result, [&'static str; 2]);
    let cases: [Case; 4] = [
        (
            |f| {
                let name = if f.rank() == 1 { "odd" } else { "usual" };
                Ok(_ = f.with().name(name).task((), |()| ()))
            },
            [
                "rank 0 submits task \"usual\"",
                "rank 1 submits task \"odd\"",
            ],
        ),
        (
            |f| Ok(_ = f.empty_array::<u8, _>(5 + f.rank() / 2)?),
            ["(data 1 [0..5])", "(data 1 [0..6])"],
        ),
        (
            |f| relay(f, if f.rank() == 2 { 20 } else { 9000 }, |_| ()),
            [
                "rank 0 submits task \"relay\"",
                "rank 2 submits the end of the flow",
            ],
        ),
        (
            |f| {
                let x = f.own(0_u8);
                f.set_owner(x, 2 - f.rank())?;
                f.read(x, |_| ())
            },
            ["rank 0 submits the owner 2", "rank 1 submits the owner 1"],
        ),
    ];
    for (body, words) in cases {
        for error in errors(body).into_iter().flatten() {
            assert_error(&error, ErrorKind::RankMismatch, &words);
        }
    }
}

#[test]
fn what_cannot_cross_ranks_is_refused() {
    type Case = (fn(&mut Flow) -> Result, &'static str);
    let cases: [Case; 6] = [
        (
            |f| {
                let text = f.own(String::new());
                f.with()
                    .on_rank(1)
                    .task(text.update(), |text| text.push('a'));
                Ok(_ = f.with().on_rank(2).task(text.read(), |_| ()))
            },
            "on rank 2, but rank 1 has it, and only arrays",
        ),
        (
            |f| {
                let constant = f.array(&[1_u8, 2][..]);
                f.set_owner(constant, 0)?;
                f.read(constant, |_| ())
            },
            "it is read-only",
        ),
        (|f| Ok(_ = f.with().tag(1).task((), |()| ())), "uses a tag"),
        (
            |f| Ok(_ = f.with().on_rank(3).task((), |()| ())),
            "rank 3, but the last rank is 2",
        ),
        (
            |f| {
                let parts = [f.own(0)];
                f.distribute(&parts, Distribution::BlockCyclic(2, 2))
            },
            "cannot deal parts of shape [1] out to 3 ranks",
        ),
        (
            |_| anabranch::ranks::world()?.barrier(),
            "barrier would block",
        ),
    ];
    for (body, words) in cases {
        for error in errors(body).into_iter().flatten() {
            crate::assert_mentions(&error.to_string(), &[words]);
        }
    }
}

#[test]
fn data_that_no_rank_has_written_cannot_be_read() {
    let body = |f: &mut Flow| {
        let x = f.empty_array::<u8, _>(4)?;
        f.with().on_rank(1).task(x.write(), |mut x| x.fill(1));
        f.invalidate(x)?;
        Ok(_ = f.with().name("reader").on_rank(1).task(x.read(), |_| ()))
    };
    for error in errors(body).into_iter().flatten() {
        crate::assert_mentions(&error.to_string(), &["\"reader\"", "never written"]);
    }
}

#[test]
fn a_task_cannot_open_a_distributed_flow() {
    let kinds = anabranch::ranks::InProcess::new(2).run(|world| {
        let (runtime, mut kind) = (builder().build()?, None);
        let open = |()| {
            kind = runtime
                .distributed_flow(world, |_| Ok(()))
                .err()
                .map(|e| e.kind())
        };
        runtime.flow(|f| Ok(f.task((), open)))?;
        Ok(kind)
    });
    assert_eq!(kinds.unwrap(), [Some(ErrorKind::WaitInsideTask); 2]);
}
