//! How far the host runs ahead of a device, and when a device starts.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use super::mock::Mock;
use super::scheduling::Visit;
use super::{runtime, stated_candidates, submit};
use crate::policy::{HOST, Scheduler};
use crate::{Access, Config, Datum, Flow, Mode, Runtime, TaskOptions};

fn update(flow: &mut Flow) -> [Access; 1] {
    [Access::new(flow.register(Datum::default()), Mode::Update)]
}

/// How many times the host waits for `length` tasks in a row, whose seconds in each memory are given.
fn waits_for_a_chain(seconds: &[(usize, f64)], length: usize, mock: &Arc<Mock>) -> (usize, Visit) {
    let runtime = runtime(Scheduler::Auto, None, std::slice::from_ref(mock));
    let (mut flow, visit) = (runtime.flow().unwrap(), Visit::default());
    let (access, candidates) = (update(&mut flow), stated_candidates(seconds));
    (0..length).for_each(|_| _ = submit(&mut flow, &access, &candidates, visit.clone()));
    flow.wait_all().unwrap();
    (mock.waits.load(SeqCst), visit)
}

#[test]
fn a_chain_is_waited_for_once_unless_it_outruns_the_window_or_a_second() {
    let waits = |seconds: &[_], length| waits_for_a_chain(seconds, length, &Mock::new(0)).0;
    assert_eq!(waits(&[(1, 1e-6)], 1000), 1);
    assert_eq!(waits(&[(1, 1e-4)], 1000), 1);
    assert_eq!(waits(&[(HOST, 1e-3), (1, 1e-5)], 1000), 1);
    // Each wait is for half of what is queued.
    assert!((2..=10).contains(&waits(&[(1, 1e-6)], 10_000)));
    assert!((18..=22).contains(&waits(&[(1, 1e-2)], 1000)));
}

#[test]
fn a_chain_that_would_be_faster_on_the_host_does_not_stay_on_a_device() {
    let (runtime, visit) = (
        runtime(Scheduler::Auto, None, &[Mock::new(0)]),
        Visit::default(),
    );
    let mut flow = runtime.flow().unwrap();
    let access = update(&mut flow);
    submit(
        &mut flow,
        &access,
        &stated_candidates(&[(1, 1e-5)]),
        visit.clone(),
    );
    let candidates = stated_candidates(&[(HOST, 1e-5), (1, 4e-5)]);
    (0..100).for_each(|_| _ = submit(&mut flow, &access, &candidates, visit.clone()));
    flow.wait_all().unwrap();
    assert_eq!((visit.count(1), visit.count(HOST)), (4, 97));
}

#[test]
fn long_chains_overlap_on_several_streams_and_short_ones_share_one() {
    for (seconds, streams) in [(1e-3, 3), (1e-6, 1)] {
        let mock = [Mock::new(0)];
        let runtime = runtime(Scheduler::Auto, None, &mock);
        let (mut flow, candidates) = (runtime.flow().unwrap(), stated_candidates(&[(1, seconds)]));
        let chains = [(); 3].map(|()| update(&mut flow));
        for access in chains.iter().cycle().take(60) {
            submit(&mut flow, access, &candidates, Visit::default());
        }
        flow.wait_all().unwrap();
        assert_eq!(mock[0].streams_used(), streams);
    }
}

/// The program waits for a channel, and so never asks for the flow's tasks.
#[test]
fn a_host_task_and_a_callback_each_bring_about_the_wait_that_they_need() {
    let (runtime, visit) = (
        runtime(Scheduler::Auto, None, &[Mock::new(0)]),
        Visit::default(),
    );
    let (mut flow, candidates) = (runtime.flow().unwrap(), stated_candidates(&[(1, 1e-6)]));
    let (access, (sender, receiver)) = (update(&mut flow), mpsc::channel());
    submit(&mut flow, &access, &candidates, visit.clone());
    let (seen, send) = (visit.clone(), sender.clone());
    flow.submit(&access, TaskOptions::new(""), move |_| {
        send.send(seen.count(1)).unwrap();
        Ok(())
    });
    assert_eq!(receiver.recv().unwrap(), 1);

    let (mut options, seen) = (TaskOptions::new(""), visit.clone());
    options.add_on_done(Box::new(move |_| sender.send(seen.count(1)).unwrap()));
    let closed = visit.gate.write();
    #[allow(unsafe_code)]
    // SAFETY: the work borrows nothing.
    unsafe {
        flow.give_choice(
            &access,
            &mut options,
            candidates.clone(),
            Box::new(visit.clone()),
        );
    }
    flow.submit(&access, options, |_| Ok(()));
    submit(&mut flow, &access, &candidates, visit.clone());
    drop(closed);
    assert_eq!(receiver.recv().unwrap(), 2, "its successor did not wait");
}

#[test]
fn a_chain_whose_device_fails_runs_again_on_the_host() {
    let mock = Mock::failing(0, |call| call == "wait");
    let (_, visit) = waits_for_a_chain(&[(HOST, 1e-3), (1, 1e-5)], 100, &mock);
    assert_eq!((visit.count(1), visit.count(HOST)), (100, 100));
}

#[test]
fn each_device_starts_only_for_enough_work_or_for_a_task_that_needs_it() {
    let starts = Arc::new(AtomicUsize::new(0));
    let mocks = [0, 1, 2].map(|number| {
        let starts = starts.clone();
        Mock::failing(number, move |call| {
            starts.fetch_add(usize::from(call == "start"), SeqCst);
            false
        })
    });
    let runtime = Runtime::new(Config::default()).unwrap();
    runtime.device_set(|| mocks.iter().map(Mock::attach).collect());
    let starts_after = |seconds: &[_], tasks| {
        let (mut flow, candidates) = (runtime.flow().unwrap(), stated_candidates(seconds));
        (0..tasks).for_each(|_| _ = submit(&mut flow, &[], &candidates, Visit::default()));
        flow.wait_all().unwrap();
        starts.load(SeqCst)
    };
    let anywhere = |host| [(HOST, host), (1, 1e-4), (2, 1e-4), (3, 1e-4)];
    assert_eq!(starts_after(&anywhere(1e-3), 200), 0);
    assert_eq!(starts_after(&anywhere(1e-3), 200), 1);
    assert_eq!(starts_after(&[(3, 1e-6)], 1), 2);
}
