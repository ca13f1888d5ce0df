//! The untyped layer as a flow uses it: many operations in flight, started in any order.
#![allow(unsafe_code)]

use std::task::Poll;

use anabranch_comm::{
    Array, Communicator, ElementType, ErrorKind, Grouping, InProcess, Journal, Op, Operation,
    Output, OutputShape, Parts, Result, View,
};
use fastrand::Rng;

use crate::{PATIENCE, assert_mentions};

fn shaped<'a>(bytes: &'a [u8], shape: &[usize]) -> View<'a> {
    assert_eq!(bytes.len(), shape.iter().product::<usize>());
    let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as isize);
    // SAFETY: the view borrows the bytes, and no test forgets an operation.
    unsafe { View::new(bytes.as_ptr(), ElementType::U8, shape, strides) }
}

fn view(bytes: &[u8]) -> View<'_> {
    shaped(bytes, &[bytes.len()])
}

fn on_ranks<T: Send>(ranks: usize, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Vec<T> {
    let job = InProcess::new(ranks).timeout(PATIENCE).shuffled(7);
    job.run(body).unwrap().unwrap()
}

/// Polls an operation, and checks its result once there is one.
type Task<'a> = Box<dyn FnMut() -> Poll<Result> + Send + 'a>;

fn expecting<'a>(mut operation: Operation<'a, Option<Array>>, expected: &'a [u8]) -> Task<'a> {
    Box::new(move || {
        operation
            .poll()
            .map_ok(|array| assert!(array.unwrap().as_bytes() == expected))
    })
}

/// Reserves `count` messages and collectives in one order, and starts them in one of its own.
pub fn out_of_order(world: &Communicator, seed: u64, count: usize, longest: usize) -> Result {
    let everybody = Grouping::strided(world.size(), 1, None)?;
    let (world, mut rng) = (world.turn().group(everybody).wait()?, Rng::with_seed(seed));
    let (me, size) = (world.rank(), world.size());
    let draw = |_| {
        let mut bytes = vec![0; rng.usize(..=longest) >> rng.u8(..8)];
        rng.fill(&mut bytes);
        bytes
    };
    let contents: Vec<Vec<u8>> = (0..count).map(draw).collect();
    let mut unstarted: Vec<Task> = Vec::new();
    for (number, bytes) in contents.iter().enumerate() {
        let (from, to, label) = (
            rng.usize(..size),
            rng.usize(..size),
            format!("tile {number}"),
        );
        if number % 8 == 0 {
            let operation = world.turn().all_reduce(view(bytes), Op::Max, Output::Any);
            unstarted.push(expecting(operation, bytes));
            continue;
        }
        if me == from {
            let mut operation = world.outgoing(to).send(&label, view(bytes));
            unstarted.push(Box::new(move || operation.poll()));
        }
        if me == to {
            unstarted.push(expecting(
                world.incoming(from).receive(label, Output::Any),
                bytes,
            ));
        }
    }
    Rng::with_seed(seed + 1 + me as u64).shuffle(&mut unstarted);
    let (mut started, mut seen) = (Vec::new(), None);
    while !(unstarted.is_empty() && started.is_empty()) {
        let events = Some(world.progress()?);
        let unchanged = std::mem::replace(&mut seen, events) == events;
        let mut due = if unchanged {
            Vec::new()
        } else {
            std::mem::take(&mut started)
        };
        due.extend(unstarted.pop());
        for mut task in due {
            if task()?.is_pending() {
                started.push(task);
            }
        }
        std::thread::yield_now();
    }
    Ok(())
}

#[test]
fn operations_match_by_their_reserved_places() {
    for ranks in 1..=8 {
        on_ranks(ranks, |world| out_of_order(world, ranks as u64, 150, 600));
    }
}

#[test]
fn the_newest_of_very_many_messages_can_be_received_first() {
    // More than the 32,767 tags that MPI promises.
    const COUNT: usize = 33_000;
    let job = InProcess::new(2).timeout(PATIENCE);
    let outcome = job.run(|world| -> Result {
        if world.rank() == 0 {
            for number in 0..COUNT {
                world
                    .outgoing(1)
                    .send("", view(&number.to_le_bytes()))
                    .wait()?;
            }
        } else {
            let places: Vec<_> = (0..COUNT).map(|_| world.incoming(0)).collect();
            for (number, place) in places.into_iter().enumerate().rev() {
                let array = place.receive("", Output::Any).wait()?.unwrap();
                assert_eq!(array.as_bytes(), number.to_le_bytes());
            }
        }
        Ok(())
    });
    outcome.unwrap().unwrap();
}

#[test]
fn threads_of_one_rank_can_wait_at_once() {
    on_ranks(3, |world| {
        let turns: Vec<_> = (0..4).map(|_| world.turn()).collect();
        std::thread::scope(|scope| {
            for (value, turn) in (0_u8..).zip(turns) {
                scope.spawn(move || {
                    let sum = turn
                        .all_reduce(view(&[value; 300]), Op::Add, Output::Any)
                        .wait();
                    assert_eq!(sum.unwrap().unwrap().as_bytes(), [3 * value; 300]);
                });
            }
        });
        Ok(())
    });
}

#[test]
fn a_message_with_another_label_or_type_fails_all_ranks() {
    for (label, element) in [("b", ElementType::U8), ("a", ElementType::I8)] {
        let errors = on_ranks(3, |world| {
            let result = match world.rank() {
                0 => world.outgoing(1).send("a", view(&[0; 500])).wait(),
                1 => world
                    .incoming(0)
                    .receive(label, Output::Typed(element.into(), None))
                    .wait()
                    .map(drop),
                _ => Ok(()),
            };
            Ok(result
                .and_then(|()| world.turn().barrier().wait())
                .unwrap_err())
        });
        for error in errors {
            assert_eq!(error.kind(), ErrorKind::Mismatch);
            let expects = format!("rank 1 expects {label:?} as {element}");
            assert_mentions(
                &error.to_string(),
                &["rank 0 sends \"a\" as u8[500]", &expects],
            );
        }
    }
}

#[test]
fn journals_show_the_first_task_that_differs() {
    let cases = [
        (
            &[1, 7, 3][..],
            "after 6 tasks: rank 0 submits task 2, but rank 2 submits task 7",
        ),
        (
            &[1, 2][..],
            "after 7 tasks: rank 0 submits task 3, but rank 2 submits nothing more",
        ),
    ];
    for (odd, expected) in cases {
        let errors = on_ranks(4, |world| {
            let mut journal = Journal::default();
            let mut submit_and_compare = |tasks: &[u64]| {
                tasks
                    .iter()
                    .for_each(|&task| journal.record([task], format!("task {task}")));
                world.turn().compare(&mut journal).wait()
            };
            submit_and_compare(&[9; 5])?;
            Ok(submit_and_compare(if world.rank() == 2 { odd } else { &[1, 2, 3] }).unwrap_err())
        });
        for error in errors {
            assert_eq!(error.kind(), ErrorKind::Mismatch);
            assert_mentions(&error.to_string(), &[expected]);
        }
    }
}

/// Rank 1 drops an all-reduce after `polls` that had news, which may be in the middle of its transfers.
pub fn abandon(world: &Communicator, polls: usize, len: usize) -> Result<anabranch_comm::Error> {
    let bytes = vec![1; len];
    let mut operation = world.turn().all_reduce(view(&bytes), Op::Add, Output::Any);
    let mut result = Ok(());
    if world.rank() == 1 {
        let (mut seen, mut news) = (world.progress()?, 0);
        while news < polls && operation.poll()?.is_pending() {
            let events = world.progress()?;
            news += usize::from(std::mem::replace(&mut seen, events) != events);
            std::thread::yield_now();
        }
        drop((operation, world.turn()));
    } else {
        result = operation.wait().map(drop);
    }
    Ok(result
        .and_then(|()| world.turn().barrier().wait())
        .unwrap_err())
}

#[test]
fn a_dropped_operation_fails_the_job_and_frees_everybodys_memory() {
    for polls in 0..30 {
        for error in on_ranks(2 + polls % 3, |world| abandon(world, polls, 2000)) {
            assert_eq!(error.kind(), ErrorKind::RankFailed);
            assert_mentions(&error.to_string(), &["rank 1 abandoned"]);
        }
    }
}

#[test]
fn progress_reports_a_failure_to_a_rank_that_waits_for_nothing() {
    let errors = on_ranks(2, |world| match world.rank() {
        0 => Ok(world.fail("no disk")),
        _ => Ok(std::iter::repeat_with(|| world.progress())
            .find_map(Result::err)
            .unwrap()),
    });
    assert_eq!(errors[1].to_string(), "rank 0 failed: no disk");
}

#[test]
fn receivers_need_no_type_and_bounds_may_be_open() {
    on_ranks(2, |world| {
        let (me, grid) = (world.rank(), [1, 2, 3, 4, 5, 6]);
        let bounds = [
            vec![0..usize::MAX, 0..1],
            vec![0..usize::MAX, 1..usize::MAX],
        ];
        let parts = Parts::Own(bounds[me].clone().into());
        let source = (me == 0).then(|| shaped(&grid, &[2, 3]));
        let part = world
            .turn()
            .scatter(source, 0, parts.clone(), Output::Any)
            .wait()?
            .unwrap();
        assert_eq!(
            (part.element(), part.shape()),
            (ElementType::U8.into(), &[2, me + 1][..])
        );
        assert_eq!(part.as_bytes(), [&[1, 4][..], &[2, 3, 5, 6]][me]);
        let part = shaped(part.as_bytes(), part.shape());
        let whole = world.turn().gather(part, 1, parts, Output::Any).wait()?;
        assert_eq!(
            whole.as_ref().map(Array::as_bytes),
            (me == 1).then_some(&grid[..])
        );
        Ok(())
    });
}

#[test]
fn all_gather_modes_by_name() {
    on_ranks(2, |world| {
        let shape = |mode: &str, meta_shape: Option<Vec<usize>>| {
            let (mode, turn) = (mode.parse::<OutputShape>()?, world.turn());
            let result = turn
                .all_gather(view(&[1, 2]), meta_shape, 0, mode, Output::Any)
                .wait();
            result.map(|array| array.unwrap().shape().to_vec())
        };
        assert_eq!(shape("auto", None)?, [4]);
        assert_eq!(shape("auto", Some(vec![1, 3]))?, [1, 3]);
        assert_eq!(shape("meta_shape", Some(vec![1, 3]))?, [1, 3]);
        assert_eq!(shape("concat", Some(vec![1, 3]))?, [4]);
        assert_eq!(shape("new_axis", None)?, [2, 2]);
        assert_mentions(
            &shape("meta_shape", None).unwrap_err().to_string(),
            &["no meta shape"],
        );
        assert_mentions(
            &shape("stack", None).unwrap_err().to_string(),
            &["\"stack\"", "new_axis"],
        );
        assert_eq!("square_add".parse(), Ok(Op::SquareAdd));
        assert_mentions(
            &"sum".parse::<Op>().unwrap_err().to_string(),
            &["\"sum\"", "add, mean"],
        );
        Ok(())
    });
}
