//! Which device gets a task, and what becomes of one that no device takes.

use std::any::Any;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use anabranch_model::{Entry, Key, Store, should_try};
use serde_json::Value;

use super::mock::Mock;
use super::{candidates, runtime, stated_candidates, submit};
use crate::device::{Device, DeviceInfo, Queueing, Report};
use crate::failure::Failure;
use crate::place::{Costs, DeviceSet, Work};
use crate::policy::{Assignment, HOST, Policy, Scheduler, Submitted, TaskKey, World};
use crate::{
    Access, Config, Datum, ErrorKind, Fault, Flow, Lease, Mode, Room, Running, Runtime, TaskOptions,
};

/// The policy's times are this many times the models', so that the real clock plays no part in them.
const SLOW_MOTION: f64 = 1e5;

/// Notes the memory in which it runs, and claims the time that it is told.
#[derive(Clone, Default)]
pub(super) struct Visit {
    log: Arc<Mutex<Vec<usize>>>,
    /// No task starts while the test holds this for writing.
    pub(super) gate: Arc<RwLock<()>>,
    /// The first runs in memory 1 take far longer than they should.
    cold_runs: usize,
    builds_only_for_the_host: bool,
}

impl Visit {
    pub(super) fn count(&self, memory: usize) -> usize {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter(|&&m| m == memory)
            .count()
    }
}

impl Work for Visit {
    fn prepare(&mut self, _: usize, device: Option<&DeviceInfo>) -> Result<(), Failure> {
        drop(self.gate.read());
        match device.filter(|_| self.builds_only_for_the_host) {
            Some(_) => Err(Failure::not_compiled("did not compile")),
            None => Ok(()),
        }
    }

    fn run_on_host(&mut self, _: usize, _: &mut Running<'_>) -> Result<(), Fault> {
        self.log.lock().unwrap().push(HOST);
        Ok(())
    }

    fn room(&self, _: usize) -> Room {
        Room::default()
    }

    fn queue(&mut self, _: usize, lease: &Lease<'_>, to: &mut Queueing<'_>) -> Result<(), Failure> {
        drop(self.gate.read());
        let mock: &Mock = (lease.device() as &dyn Any).downcast_ref().unwrap();
        mock.call("launch")?;
        let memory = lease.device().info().number + 1;
        self.log.lock().unwrap().push(memory);
        let is_cold = memory == 1 && self.count(1) <= self.cold_runs;
        let time = Duration::from_micros(if is_cold { 80_000 } else { 190 }).mul_f64(SLOW_MOTION);
        mock.launch(to.stream, time, || ());
        Ok(())
    }

    fn end_on_device(
        &mut self,
        _: usize,
        _: &dyn Device,
        _: Option<&Report>,
    ) -> Result<(), Failure> {
        Ok(())
    }
}

impl Costs for Entry {
    fn predict(&self) -> Option<f64> {
        self.predict()
            .map(|prediction| prediction.seconds * SLOW_MOTION)
    }

    fn should_try(&self, best: Option<f64>) -> bool {
        should_try(self, best.map(|best| best / SLOW_MOTION))
    }

    fn trying(&self) {
        self.trying();
    }

    fn passed_over(&self, best: f64) {
        self.passed_over(best / SLOW_MOTION);
    }

    fn record(&self, seconds: f64) {
        self.record(seconds / SLOW_MOTION);
    }
}

#[test]
fn a_device_whose_first_timings_were_slow_gets_its_share() {
    for scheduler in [Scheduler::Auto, Scheduler::Dmda, Scheduler::Dmdas] {
        let store = Store::in_memory();
        let entries = ["first", "second"].map(|device| {
            let (name, variant, code) = ("gemm", "only", 0);
            store
                .model(Key {
                    name,
                    variant,
                    device,
                    code,
                })
                .entry("", 1.0)
        });
        let candidates = candidates((1..).zip(entries.clone().map(|entry| entry as _)));
        let runtime = runtime(scheduler, None, &[Mock::new(0), Mock::new(1)]);
        let visit = Visit {
            cold_runs: 3,
            ..Visit::default()
        };
        let mut flow = runtime.flow().unwrap();
        // Two at a time, so that the shares depend on the scheduler and not on the system's.
        for _ in 0..500 {
            let closed = visit.gate.write();
            (0..2).for_each(|_| _ = submit(&mut flow, &[], &candidates, visit.clone()));
            drop(closed);
            flow.wait_all().unwrap();
        }
        let estimate = entries[0].predict().unwrap().seconds;
        assert!(
            (estimate / 190e-6 - 1.0).abs() < 0.1,
            "{scheduler}: {estimate}"
        );
        assert!(
            (400..=600).contains(&visit.count(1)),
            "{scheduler}: {}",
            visit.count(1)
        );
    }
}

/// Submits a chain of tasks that are best on the first device.
fn chain(runtime: &Runtime, visit: &Visit, length: usize) -> Result<(), crate::Error> {
    let (mut flow, candidates) = (
        runtime.flow()?,
        stated_candidates(&[(HOST, 1000.0), (1, 19.0)]),
    );
    let access = [Access::new(flow.register(Datum::default()), Mode::Update)];
    (0..length).for_each(|_| _ = submit(&mut flow, &access, &candidates, visit.clone()));
    flow.wait_all()
}

#[test]
fn a_chain_ends_under_every_scheduler_and_those_that_predict_keep_it_on_the_fast_device() {
    for (scheduler, _) in Scheduler::ALL {
        let visit = Visit::default();
        chain(&runtime(scheduler, None, &[Mock::new(0)]), &visit, 100).unwrap();
        assert_eq!(visit.count(HOST) + visit.count(1), 100);
        let predicts = !matches!(scheduler, Scheduler::Eager | Scheduler::Steal);
        assert!(!predicts || visit.count(1) == 100, "{scheduler}");
    }
}

#[test]
fn what_will_not_build_for_a_device_runs_elsewhere_if_it_can() {
    let runtime = runtime(Scheduler::Auto, None, &[Mock::new(0)]);
    let visit = Visit {
        builds_only_for_the_host: true,
        ..Visit::default()
    };
    chain(&runtime, &visit, 10).unwrap();
    assert_eq!(visit.count(HOST), 10);

    let mut flow = runtime.flow().unwrap();
    submit(&mut flow, &[], &stated_candidates(&[(1, 1.0)]), visit);
    assert_eq!(flow.wait_all().unwrap_err().kind(), ErrorKind::Compile);
}

#[test]
fn a_device_that_keeps_failing_is_left_out() {
    let launches = Arc::new(Mutex::new(0));
    let counted = launches.clone();
    let mock = Mock::failing(0, move |call| {
        *counted.lock().unwrap() += usize::from(call == "launch");
        call == "launch"
    });
    let visit = Visit::default();
    chain(&runtime(Scheduler::Auto, None, &[mock]), &visit, 50).unwrap();
    assert_eq!((visit.count(HOST), *launches.lock().unwrap()), (50, 3));
}

#[test]
fn a_device_that_does_not_start_is_left_out() {
    let mocks = [Mock::failing(0, |_| true), Mock::new(1)];
    let runtime = runtime(Scheduler::Auto, None, &mocks);
    let devices = runtime.device_set(Vec::new).devices();
    assert_eq!(
        Vec::from_iter(devices.map(|(memory, info)| (memory, info.number))),
        [(1, 1)]
    );
}

#[test]
fn a_cancelled_flow_skips_the_tasks_that_wait_for_a_device() {
    let (runtime, visit) = (
        runtime(Scheduler::Auto, None, &[Mock::new(0)]),
        Visit::default(),
    );
    let (mut flow, candidates) = (runtime.flow().unwrap(), stated_candidates(&[(1, 1.0)]));
    let closed = visit.gate.write();
    (0..20).for_each(|_| _ = submit(&mut flow, &[], &candidates, visit.clone()));
    flow.canceller().cancel();
    drop(closed);
    assert_eq!(flow.wait_all().unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(visit.count(1) <= 2);
}

/// The tasks in the Chrome trace of a flow on one device, in order of submission.
fn traced(mock: Arc<Mock>, program: impl FnOnce(&mut Flow)) -> Vec<Value> {
    let config = Config {
        threads: Some(2),
        record_trace: true,
        ..Config::default()
    };
    let (runtime, mut text) = (Runtime::new(config).unwrap(), Vec::new());
    runtime.device_set(|| vec![mock.attach()]);
    program(&mut runtime.flow().unwrap());
    runtime.trace().unwrap().write_chrome(&mut text).unwrap();
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events.filter(|e| e["cat"] == "compute").cloned().collect()
}

#[test]
fn a_task_that_fails_on_a_device_is_traced_after_its_predecessor() {
    let tasks = traced(Mock::failing(0, |call| call == "launch"), |flow| {
        let access = [Access::new(flow.register(Datum::default()), Mode::Update)];
        let mut first = TaskOptions::new("first");
        // So it runs only in the wait, once the second has been submitted.
        first.set_worker(0);
        flow.submit(&access, first, |_| Ok(()));
        submit(
            flow,
            &access,
            &stated_candidates(&[(1, 1.0)]),
            Visit::default(),
        );
        assert_eq!(flow.wait_all().unwrap_err().kind(), ErrorKind::Device);
    });
    let start = |task: usize| tasks[task]["ts"].as_f64().unwrap();
    assert_eq!(tasks[1]["args"]["outcome"], "failed");
    assert!(tasks[1]["tid"] == 2 && start(1) > start(0), "{tasks:?}");
}

#[test]
fn a_task_that_is_skipped_on_its_way_to_a_device_is_traced_on_the_host() {
    let tasks = traced(Mock::new(0), |flow| {
        let (visit, candidates) = (Visit::default(), stated_candidates(&[(1, 1.0)]));
        let _closed = visit.gate.write();
        (0..20).for_each(|_| _ = submit(flow, &[], &candidates, visit.clone()));
        flow.canceller().cancel();
    });
    let is_skipped = |task: &&Value| task["args"]["outcome"] == "skipped";
    let skipped = Vec::from_iter(tasks.iter().filter(is_skipped));
    assert!(skipped.len() >= 18 && skipped.iter().all(|task| task["tid"] != 2));
}

struct Hoarder;

impl Policy for Hoarder {
    fn submitted(&mut self, _: Submitted<'_>, _: &dyn World) {}
    fn ready(&mut self, _: TaskKey, _: u64, _: Option<usize>, _: &mut dyn World) {}
    fn released(&mut self, _: TaskKey, _: usize, _: &dyn World) {}
    fn finished(&mut self, _: TaskKey) {}
    fn next(&mut self, _: &mut dyn World) -> Option<Assignment> {
        None
    }
}

#[test]
fn a_policy_that_hands_out_nothing_gives_an_error_that_names_the_task() {
    let runtime = Runtime::new(Config::default()).unwrap();
    let mut device_set = DeviceSet::new(&runtime.0.settings, vec![Mock::new(0).attach()]);
    device_set.new_policy = |_, _| Box::new(Hoarder);
    runtime.0.devices.get_or_init(|| Arc::new(device_set));
    let error = chain(&runtime, &Visit::default(), 100).unwrap_err();
    assert_eq!(
        (error.kind(), error.task_name()),
        (ErrorKind::NoWorker, Some("placed"))
    );
    assert!(
        error.to_string().contains("is ready, but the scheduler"),
        "{error}"
    );
}
