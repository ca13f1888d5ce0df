//! What only the untyped flow offers: ownership, completion tokens and progress sources.
#![cfg(not(loom))]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use anabranch_engine::{
    Access, Completion, Config, Datum, ErrorKind, Fault, Flow, Mode, Runtime, TaskOptions,
};

fn flow(threads: usize) -> Flow {
    let config = Config {
        threads: Some(threads),
        ..Config::default()
    };
    Runtime::new(config).unwrap().flow().unwrap()
}

fn count(flow: &mut Flow, accesses: &[Access], counter: &Arc<AtomicUsize>) {
    let counter = counter.clone();
    flow.submit(accesses, TaskOptions::new("count"), move |_| {
        counter.fetch_add(1, SeqCst);
        Ok(())
    });
}

/// Submits a task that writes new data and defers, and one that reads it and counts.
fn deferred_then_count(flow: &mut Flow) -> (mpsc::Receiver<Completion>, Arc<AtomicUsize>) {
    let (data, counter) = (flow.register(Datum::default()), Arc::default());
    let (send, tokens) = mpsc::channel();
    flow.submit(
        &[Access::new(data, Mode::Write)],
        TaskOptions::new("deferred"),
        move |running| {
            send.send(running.defer()).unwrap();
            Ok(())
        },
    );
    count(flow, &[Access::new(data, Mode::Read)], &counter);
    (tokens, counter)
}

#[test]
fn a_flow_moves_between_threads_and_outlives_its_runtime_handle() {
    let (mut flow, counter) = (flow(2), Arc::default());
    count(&mut flow, &[], &counter);
    let moved = counter.clone();
    thread::spawn(move || count(&mut flow, &[], &moved))
        .join()
        .unwrap();
    assert_eq!(counter.load(SeqCst), 2);
}

#[test]
fn a_forgotten_flow_only_leaks() {
    let (mut flow, (send, received)) = (flow(2), mpsc::channel());
    flow.submit(&[], TaskOptions::new(""), move |_| {
        send.send(5).unwrap();
        Ok(())
    });
    std::mem::forget(flow);
    assert_eq!(received.recv(), Ok(5));
}

#[test]
fn a_deferred_task_holds_its_data_but_no_thread() {
    let mut flow = flow(1);
    let (tokens, counter) = deferred_then_count(&mut flow);
    let other = flow.submit(&[], TaskOptions::new("other"), |_| Ok(()));
    flow.wait(other).unwrap();
    assert_eq!(counter.load(SeqCst), 0);
    let token = tokens.recv().unwrap();
    thread::spawn(move || token.complete(Ok(())));
    flow.wait_all().unwrap();
    assert_eq!(counter.load(SeqCst), 1);
}

#[test]
fn a_dropped_token_fails_its_task() {
    let mut flow = flow(2);
    let (tokens, counter) = deferred_then_count(&mut flow);
    thread::spawn(move || drop(tokens.recv()));
    let error = flow.wait_all().unwrap_err();
    assert_eq!(
        (error.kind(), error.task_name()),
        (ErrorKind::TaskFailed, Some("deferred"))
    );
    assert_eq!(counter.load(SeqCst), 0);
}

#[test]
fn a_token_used_early_waits_for_the_body_to_return() {
    let mut flow = flow(4);
    let (data, order) = (
        flow.register(Datum::default()),
        Arc::new(Mutex::new(Vec::new())),
    );
    for position in 0..100 {
        let order = order.clone();
        flow.submit(
            &[Access::new(data, Mode::Update)],
            TaskOptions::new(""),
            move |running| {
                running.defer().complete(Ok(()));
                thread::yield_now();
                order.lock().unwrap().push(position);
                Ok(())
            },
        );
    }
    flow.wait_all().unwrap();
    assert_eq!(*order.lock().unwrap(), (0..100).collect::<Vec<_>>());
}

#[test]
fn a_wait_polls_progress_sources_on_its_own_thread() {
    let mut flow = flow(2);
    let (tokens, counter) = deferred_then_count(&mut flow);
    let submitter = thread::current().id();
    flow.poll_while_waiting(move || {
        assert_eq!(thread::current().id(), submitter);
        tokens.try_iter().for_each(|token| token.complete(Ok(())));
        Ok(())
    });
    flow.wait_all().unwrap();
    assert_eq!(counter.load(SeqCst), 1);
}

#[test]
fn a_failing_progress_source_cancels_the_flow() {
    let mut flow = flow(2);
    let _unused = flow.notifier(1);
    flow.poll_while_waiting(|| Err(Fault::new(ErrorKind::Cancelled, "interrupted")));
    assert_eq!(flow.wait_tag(1).unwrap_err().to_string(), "interrupted");
}

#[test]
fn writing_read_only_data_is_refused() {
    let (mut flow, counter) = (flow(1), Arc::default());
    let data = flow.register(Datum {
        read_only: true,
        ..Datum::default()
    });
    count(&mut flow, &[Access::new(data, Mode::Update)], &counter);
    assert_eq!(
        flow.wait_all().unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    assert_eq!(counter.load(SeqCst), 0);
}

#[test]
fn a_task_cannot_wait_for_a_flow_that_it_owns() {
    let (mut outer, mut inner) = (flow(1), flow(1));
    outer.submit(&[], TaskOptions::new(""), move |_| {
        assert_eq!(
            inner.wait_all().unwrap_err().kind(),
            ErrorKind::WaitInsideTask
        );
        Ok(())
    });
    outer.wait_all().unwrap();
}

#[test]
fn helpers_run_beside_their_task_and_hold_it_open() {
    let mut flow = flow(3);
    let (data, calls) = (
        flow.register(Datum::default()),
        Arc::new(AtomicUsize::new(0)),
    );
    let (all_three, counted) = (std::sync::Barrier::new(3), calls.clone());
    let job = Arc::new(move || {
        all_three.wait();
        counted.fetch_add(1, SeqCst);
        Ok(())
    });
    flow.submit(
        &[Access::new(data, Mode::Write)],
        TaskOptions::new(""),
        move |running| {
            running.share(2, job.clone());
            job()
        },
    );
    flow.acquire(data, Mode::Read).unwrap();
    assert_eq!(calls.load(SeqCst), 3);
}

#[test]
fn a_helper_that_panics_fails_its_task() {
    let mut flow = flow(1);
    flow.submit(&[], TaskOptions::new("shared"), |running| {
        running.share(2, Arc::new(|| panic!("in a helper")));
        Ok(())
    });
    let error = flow.wait_all().unwrap_err();
    assert_eq!(
        (error.kind(), error.task_name()),
        (ErrorKind::TaskPanicked, Some("shared"))
    );
}

#[test]
fn a_fork_wakes_its_helpers_and_joins_them() {
    let runtime = flow(4).runtime();
    let (everyone, finished) = (std::sync::Barrier::new(3), AtomicUsize::new(0));
    for round in 1..=50 {
        let job = || {
            everyone.wait();
            assert!(!runtime.fork_join(1, true, &|| unreachable!()));
            thread::yield_now();
            finished.fetch_add(1, SeqCst);
        };
        assert!(runtime.fork_join(2, true, &job));
        assert_eq!(finished.load(SeqCst), 3 * round);
    }
}

#[test]
fn reserving_memory_runs_tasks_unless_the_submitter_is_kept_free() {
    for is_kept_free in [false, true] {
        let (mut flow, counter) = (flow(1), Arc::default());
        if is_kept_free {
            flow.keep_submitter_free();
        }
        let data = flow.register(Datum {
            owned_bytes: 1,
            ..Datum::default()
        });
        count(&mut flow, &[Access::new(data, Mode::Read)], &counter);
        flow.release(data).unwrap();
        flow.reserve(usize::MAX);
        assert_eq!(counter.load(SeqCst), usize::from(!is_kept_free));
    }
}
