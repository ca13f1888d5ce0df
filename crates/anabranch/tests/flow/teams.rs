//! Variants that share their work with idle threads.

use std::sync::Arc;
use std::time::Duration;

use anabranch::{Codelet, Data, ErrorKind, Runtime, Update, current_worker};

use crate::{Gate, Log, assert_mentions, failure, runtime};

type Numbers = Update<Data<[usize]>>;

#[test]
fn every_item_is_claimed_once_however_many_tasks_share() {
    let count = Codelet::<Numbers>::new("count").parallel("team", |x, (), team| {
        for _ in 0..2 {
            team.share(x.iter_mut(), |items| items.for_each(|x| *x += 1));
        }
        Ok(())
    });
    for threads in [1, 2, 5] {
        let mut x = vec![0; 300];
        let result = runtime(threads).flow(|f| {
            let x = f.borrow_mut(&mut x[..]);
            for parts in [1, 7, 300] {
                for part in f.split(x, parts)? {
                    f.call(&count, part.update(), ());
                }
            }
            Ok(())
        });
        assert_eq!((result.unwrap(), x), ((), vec![6; 300]));
    }
}

#[test]
fn idle_threads_join_unless_the_task_is_placed() {
    let meet = Codelet::<Numbers>::new("meet").parallel("team", |x, (), team| {
        let (gate, threads) = (Gate::default(), team.threads());
        team.share(0..threads, |_| gate.meet(threads));
        x[0] = threads;
        Ok(())
    });
    let mut x = [0; 2];
    let result = runtime(3).flow(|f| {
        let x = f.borrow_mut(&mut x[..]);
        let parts = f.split(x, 2)?;
        f.with().synchronous().call(&meet, parts[0].update(), ());
        f.with().on_worker(1).call(&meet, parts[1].update(), ());
        Ok(())
    });
    assert_eq!((result.unwrap(), x), ((), [3, 1]));
}

#[test]
fn a_panic_on_either_thread_waits_for_the_other_and_fails_the_task() {
    for in_helper in [false, true] {
        let log = Arc::new(Log::default());
        let events = log.clone();
        let split = Codelet::<Numbers>::new("split").parallel("team", move |_, (), team| {
            let (gate, lender, log) = (Gate::default(), current_worker(), events.clone());
            let _unwinding = Finally(|| log.add("left"));
            team.share(0..2, |_| {
                gate.meet(2);
                assert!((current_worker() != lender) != in_helper, "gave up");
                std::thread::sleep(Duration::from_millis(20));
                log.add("finished");
            });
            log.add("went on");
            Ok(())
        });
        let error = failure(ErrorKind::TaskPanicked, |f| {
            let x = f.own_slice(vec![0]);
            Ok(f.call(&split, x.update(), ()))
        });
        assert_mentions(&error, &["split", "gave up"]);
        assert_eq!(log.entries(), ["finished", "left"]);
    }
}

#[test]
fn untimed_work_does_not_count_against_a_variant() {
    let pause = |millis| std::thread::sleep(Duration::from_millis(millis));
    let codelet = Codelet::<Numbers>::new("untimed")
        .cpu("plain", move |x, ()| {
            pause(30);
            x[0] += 1;
        })
        .parallel("prepares", move |x, (), team| {
            team.untimed(|_| pause(40));
            x[1] += 1;
            Ok(())
        });
    let (cache, mut runs) = (tempfile::tempdir().unwrap(), [0; 2]);
    let runtime = Runtime::builder().cache(cache.path()).build().unwrap();
    let result = runtime.flow(|f| {
        let runs = f.borrow_mut(&mut runs[..]);
        (0..14).try_for_each(|_| {
            let task = f.call(&codelet, runs.update(), ());
            f.wait(task)
        })
    });
    assert!(result.is_ok() && runs[1] > runs[0], "{runs:?}");
}

struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}
