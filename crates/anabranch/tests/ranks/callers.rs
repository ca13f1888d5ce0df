//! Calls whose order depends on timing are errors, and are never paired wrongly in silence.

use std::sync::mpsc::channel;
use std::thread::scope;

use anabranch::ranks::{Communicator, InProcess, Op};
use anabranch::{ErrorKind, Result, Runtime};

use crate::{assert_error, assert_mentions, jobs, on_ranks};

fn runtime() -> Runtime {
    Runtime::builder().threads(3).build().unwrap()
}

/// Two ways to get `value` from rank 1.
const CALLS: [fn(&Communicator, u32) -> Result<u32>; 2] = [
    |ranks, value| ranks.broadcast((ranks.rank() == 1).then_some(value), 1),
    |ranks, value| {
        runtime().distributed_flow(ranks, |f| {
            let x = f.own(0);
            f.with().on_rank(1).task(x.write(), move |x| *x = value);
            f.take(x)
        })
    },
];

#[test]
fn a_task_cannot_call_a_collective_unless_it_is_the_only_rank() {
    let in_task = |nested: bool| {
        move |world: &Communicator| {
            let (runtime, mut sum) = (runtime(), 0);
            runtime.flow(|f| {
                Ok(f.try_task((), |()| {
                    match nested {
                        true => runtime.flow(|f| Ok(_ = f.collective(world).barrier()))?,
                        false => sum = world.all_reduce_scalar(1, Op::Add)?,
                    }
                    Ok(())
                }))
            })?;
            Ok(sum)
        }
    };
    for (job, nested) in jobs(2).into_iter().zip([false, true]) {
        let error = job.run(in_task(nested)).unwrap_err().to_string();
        assert_mentions(&error, &["a task calls a collective", "`then`"]);
    }
    assert_eq!(InProcess::new(1).run(in_task(false)).unwrap(), [1]);
}

#[test]
fn callbacks_call_collectives_in_the_order_of_their_tasks() {
    on_ranks(2, |world| {
        let sums = &std::sync::Mutex::new(Vec::new());
        runtime().flow(|f| {
            for (slow_rank, value) in [1, 100].into_iter().enumerate() {
                let delay = 20 * u64::from(world.rank() == slow_rank);
                let sum = move |_: &mut anabranch::Flow| {
                    let sum = world.all_reduce_scalar(value, Op::Add)?;
                    sums.lock().unwrap().push(sum);
                    Ok(())
                };
                let sleep = move |()| std::thread::sleep(std::time::Duration::from_millis(delay));
                f.with().then(sum).task((), sleep);
            }
            Ok(())
        })?;
        assert_eq!(*sums.lock().unwrap(), [2, 200]);
        Ok(())
    });
}

#[test]
fn two_threads_that_share_a_communicator_fail_the_job() {
    for (job, call) in jobs(2).into_iter().zip(CALLS) {
        let outcome = job.run(|world| {
            scope(|threads| {
                let mut waiting = [1, 2].map(|value| {
                    let (start, started) = channel::<()>();
                    let thread = threads.spawn(move || (started.recv(), call(world, value)).1);
                    (start, thread)
                });
                waiting.rotate_left(world.rank());
                let results = waiting.map(|(start, thread)| {
                    drop(start);
                    thread.join().unwrap()
                });
                results.into_iter().collect::<Result<Vec<_>>>()
            })
        });
        let words = ["two threads", "`group`"];
        assert_error(&outcome.unwrap_err(), ErrorKind::InvalidArgument, &words);
    }
}

#[test]
fn the_main_thread_is_never_paired_with_another() {
    on_ranks(2, |world| {
        for call in CALLS {
            let result = match world.rank() {
                0 => call(world, 1),
                _ => scope(|threads| threads.spawn(|| call(world, 2)).join().unwrap()),
            };
            let words = ["on its main thread", "on another thread"];
            assert_error(&result.unwrap_err(), ErrorKind::RankMismatch, &words);
        }
        world.barrier()
    });
}

#[test]
fn threads_may_follow_one_another_or_have_a_communicator_each() {
    on_ranks(2, |world| {
        for call in CALLS {
            for value in 0..3 {
                let on_thread = scope(|threads| threads.spawn(|| call(world, value)).join());
                assert_eq!((on_thread.unwrap()?, call(world, 7)?), (value, 7));
            }
            let groups = [world.group(1, 2)?, world.group(1, 2)?];
            scope(|threads| {
                for (value, ranks) in (1..).zip(&groups) {
                    let check = move |_| assert_eq!(call(ranks, value).unwrap(), value);
                    threads.spawn(move || (0..5).for_each(check));
                }
            });
        }
        Ok(())
    });
}

/// The inner flow runs before the outer one's message on one rank, and after it on the other.
#[test]
fn two_open_flows_keep_their_messages_apart() {
    on_ranks(2, |world| {
        let inner = || scope(|threads| threads.spawn(|| CALLS[1](world, 2)).join().unwrap());
        let results = runtime().distributed_flow(world, |f| {
            let x = f.own(0_u32);
            let early = (world.rank() == 0).then(inner);
            f.with().on_rank(1).task(x.write(), |x| *x = 1);
            f.with().on_rank(0).task(x.update(), |_| ());
            let inner = early.unwrap_or_else(inner)?;
            Ok((f.take(x)?, inner))
        })?;
        assert_eq!(results, (1, 2));
        Ok(())
    });
}
