//! Single decisions.

use super::{CPU, Script, device};
use crate::policy::Cost::{Impossible, Seconds, Unmeasured};
use crate::policy::{self, Cost, Policy, Scheduler, Submitted, TaskKey, Worker};

struct Bench {
    policy: Box<dyn Policy>,
    world: Script,
    submitted: TaskKey,
}

impl Bench {
    fn new(scheduler: Scheduler, workers: &[Worker], kinds: &[&[Cost]]) -> Self {
        Self {
            policy: policy::new(scheduler, workers),
            world: Script {
                costs: kinds.iter().map(|costs| costs.to_vec()).collect(),
                ..Script::default()
            },
            submitted: 0,
        }
    }

    fn submit(&mut self, kind: usize, priority: i32, after: &[TaskKey]) -> TaskKey {
        let key = self.submitted;
        self.submitted += 1;
        self.world.kinds.insert(key, kind);
        let task = Submitted {
            key,
            after,
            priority,
            kind: Some(kind as u64),
        };
        self.policy.submitted(task, &self.world);
        key
    }

    fn ready(&mut self, task: TaskKey, by: Option<usize>, transfers: &[f64]) {
        self.world.transfers.insert(task, transfers.to_vec());
        let kind = self.world.kinds[&task] as u64;
        self.policy.ready(task, kind, by, &mut self.world);
    }

    /// Submits a task that is ready at once and needs no data.
    fn add(&mut self, kind: usize, priority: i32) -> TaskKey {
        let task = self.submit(kind, priority, &[]);
        self.ready(task, None, &[0.0; 3]);
        task
    }

    /// Each task that is handed out with its worker, sorted.
    fn given(&mut self) -> Vec<(TaskKey, usize)> {
        let given = std::iter::from_fn(|| self.policy.next(&mut self.world));
        let mut given = Vec::from_iter(given.map(|given| (given.task, given.worker)));
        given.sort_unstable();
        given
    }

    fn end(&mut self, task: TaskKey, worker: usize) {
        self.policy.released(task, worker, &self.world);
        self.policy.finished(task);
    }

    /// The order in which a single worker gets the ready tasks.
    fn order(&mut self) -> Vec<TaskKey> {
        let order = std::iter::from_fn(|| {
            let (task, worker) = self.given().pop()?;
            self.end(task, worker);
            Some(task)
        });
        order.collect()
    }
}

#[test]
fn dmda_charges_a_transfer_twice_and_auto_once() {
    use Scheduler::{Auto, Dmda, Dmdas};
    for (scheduler, worker) in [(Dmda, 0), (Dmdas, 0), (Auto, 1)] {
        let costs = [Seconds(100e-6), Seconds(10e-6)];
        let mut bench = Bench::new(scheduler, &[CPU, device(1)], &[&costs]);
        let task = bench.submit(0, 0, &[]);
        bench.ready(task, None, &[0.0, 50e-6]);
        assert_eq!(bench.given(), [(task, worker)], "{scheduler}");
    }
}

#[test]
fn dmda_prefetches_when_it_binds() {
    let costs = [Seconds(100.0), Seconds(10.0)];
    let mut bench = Bench::new(Scheduler::Dmda, &[CPU, device(1)], &[&costs]);
    let task = bench.submit(0, 0, &[]);
    bench.ready(task, None, &[0.0, 40.0]);
    assert_eq!(bench.world.prefetched, [(task, 1)]);
}

#[test]
fn dmda_measures_on_the_least_loaded_unmeasured_worker() {
    let costs = [Seconds(1.0), Unmeasured, Unmeasured];
    let mut bench = Bench::new(Scheduler::Dmda, &[CPU, device(1), device(2)], &[&costs]);
    (0..4).for_each(|_| _ = bench.add(0, 0));
    assert_eq!(bench.given(), [(0, 1), (1, 2), (2, 1), (3, 2)]);
}

#[test]
fn dmdas_prefers_present_data_among_equal_priorities() {
    let mut bench = Bench::new(Scheduler::Dmdas, &[CPU], &[&[Seconds(1.0)]]);
    for (priority, transfer) in [(0, 0.0), (1, 5.0), (1, 0.0), (1, 2.0), (2, 9.0)] {
        let task = bench.submit(0, priority, &[]);
        bench.ready(task, None, &[transfer]);
    }
    assert_eq!(bench.order(), [4, 2, 3, 1, 0]);
}

#[test]
fn eager_and_dmda_ignore_priorities_and_the_others_obey_them() {
    for (scheduler, name) in Scheduler::ALL {
        let mut bench = Bench::new(scheduler, &[CPU], &[&[Seconds(1.0)]]);
        _ = [0, 2, -1, 2].map(|priority| bench.add(0, priority));
        let expected = match scheduler {
            Scheduler::Eager | Scheduler::Dmda => [0, 1, 2, 3],
            _ => [1, 3, 0, 2],
        };
        assert_eq!(bench.order(), expected, "{name}");
    }
}

#[test]
fn a_task_that_can_run_nowhere_is_still_handed_out() {
    for (scheduler, name) in Scheduler::ALL {
        let mut bench = Bench::new(scheduler, &[CPU, device(1)], &[&[Impossible; 2]]);
        let task = bench.add(0, 0);
        assert_eq!(bench.given(), [(task, 0)], "{name}");
    }
}

#[test]
fn steal_keeps_a_task_with_the_worker_that_released_it_and_shares_the_rest() {
    let mut bench = Bench::new(Scheduler::Steal, &[CPU; 3], &[&[Unmeasured]]);
    for _ in 0..2 {
        let task = bench.submit(0, 0, &[]);
        bench.ready(task, Some(2), &[0.0]);
    }
    assert_eq!(bench.given(), [(0, 2), (1, 0)]);
}

#[test]
fn auto_follows_the_longest_path_after_the_programs_priority() {
    let kinds: [&[Cost]; 2] = [&[Seconds(1.0)], &[Seconds(5.0)]];
    let mut bench = Bench::new(Scheduler::Auto, &[CPU], &kinds);
    let [lone, before_two_short, before_long] = [0; 3].map(|_| bench.add(0, 0));
    let favoured = bench.add(0, 1);
    let short = bench.submit(0, 0, &[before_two_short]);
    bench.submit(0, 0, &[short]);
    bench.submit(1, 0, &[before_long]);
    let expected = [favoured, before_long, before_two_short, lone];
    assert_eq!(bench.order(), expected);
}

#[test]
fn auto_gives_each_worker_the_kind_that_suits_it() {
    let kinds: [&[Cost]; 2] = [
        &[Seconds(30.0), Seconds(1.0)],
        &[Seconds(2.0), Seconds(1.0)],
    ];
    let mut bench = Bench::new(Scheduler::Auto, &[CPU, device(1)], &kinds);
    (0..200).for_each(|task| _ = bench.add(usize::from(task % 4 == 0), 0));
    let given = bench.given();
    assert_eq!(given[..2], [(0, 0), (1, 1)]);
}

#[test]
fn auto_leaves_the_last_tasks_to_the_fast_worker_until_that_overruns() {
    let costs = [Seconds(1.0), Seconds(10.0)];
    let mut bench = Bench::new(Scheduler::Auto, &[CPU, device(1)], &[&costs]);
    (0..5).for_each(|_| _ = bench.add(0, 0));
    assert_eq!(bench.given(), [(0, 0)]);
    bench.world.now = bench.policy.review_at().unwrap();
    assert!(bench.world.now < 20.0);
    assert_eq!(bench.given(), [(1, 1)]);
}

#[test]
fn auto_keeps_a_slow_worker_off_a_task_of_high_priority() {
    let costs = [Seconds(1.0), Seconds(10.0)];
    let mut bench = Bench::new(Scheduler::Auto, &[CPU, device(1)], &[&costs]);
    (0..100).for_each(|task| _ = bench.add(0, i32::from(task < 3)));
    let given = bench.given();
    assert_eq!(given[0], (0, 0));
    assert!(given.len() > 1 && given[1..].iter().all(|&(task, _)| task >= 3));
}

#[test]
fn auto_keeps_a_core_for_a_longest_path_that_needs_one() {
    for (on_a_device, busy_cores) in [(20.0, 2), (5.0, 3)] {
        let kinds: [&[Cost]; 2] = [
            &[Seconds(4.0), Seconds(1.0)],
            &[Seconds(10.0), Seconds(on_a_device)],
        ];
        let mut bench = Bench::new(Scheduler::Auto, &[CPU, CPU, CPU, device(1)], &kinds);
        let mut last = bench.add(0, 0);
        (0..100).for_each(|_| _ = bench.add(0, 0));
        (0..20).for_each(|_| last = bench.submit(1, 0, &[last]));
        let on_cores = bench.given().into_iter().filter(|&(_, worker)| worker < 3);
        assert_eq!(on_cores.count(), busy_cores);
    }
}

#[test]
fn auto_follows_data_that_has_moved_since_its_task_became_ready() {
    let costs = [Impossible, Seconds(1.0), Seconds(1.0)];
    let mut bench = Bench::new(Scheduler::Auto, &[CPU, device(1), device(2)], &[&costs]);
    let task = bench.submit(0, 0, &[]);
    bench.ready(task, None, &[0.0, 2.0, 3.0]);
    bench.world.transfers.insert(task, vec![0.0, 2.0, 0.0]);
    assert_eq!(bench.given(), [(task, 2)]);
}

#[test]
fn auto_measures_one_task_at_a_time_and_keeps_the_others_busy() {
    for on_the_cpu in [Seconds(1.0), Unmeasured] {
        let workers = [CPU, CPU, device(1)];
        let mut bench = Bench::new(Scheduler::Auto, &workers, &[&[on_the_cpu, Unmeasured]]);
        (0..10).for_each(|task| _ = bench.add(0, -task));
        assert_eq!(bench.given(), [(0, 0), (1, 1), (9, 2)]);
        bench.end(9, 2);
        assert_eq!(bench.given(), [(8, 2)]);
        // The device proves too slow for any more.
        bench.world.costs[0] = vec![Seconds(1.0), Seconds(100.0)];
        bench.end(8, 2);
        assert_eq!(bench.given(), []);
    }
}
