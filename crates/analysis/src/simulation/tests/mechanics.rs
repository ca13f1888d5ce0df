//! That the simulator keeps its own rules.

use anabranch_engine::policy::{HOST, Scheduler};

use super::machines::{machine, random_machine, share_host_links, wide_machine};
use super::workloads::{Random, Shape, TILE_BYTES, chains};
use crate::simulation::bound::lower_bound;
use crate::simulation::machine::Machine;
use crate::simulation::program::{Kind, Program};
use crate::simulation::run::{Conditions, Schedule};
use crate::simulation::traffic::{Claim, Traffic};

fn kind(seconds: &[Option<f64>]) -> Kind {
    Kind {
        name: "k",
        seconds: seconds.into(),
    }
}

fn eagerly(program: &Program, machine: &Machine) -> Schedule {
    let conditions = Conditions::ideal(Scheduler::Eager, program);
    Schedule::of(program, machine, &conditions)
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() < 1e-9, "{value} ≠ {expected}");
}

#[test]
fn a_link_carries_one_transfer_at_a_time_while_the_device_computes() {
    let program = chains(3, 1, kind(&[None, Some(1.0)]));
    let schedule = eagerly(&program, &machine(1, 1, 2.0, false));
    let starts = Vec::from_iter(schedule.tasks.iter().map(|task| task.start));
    assert_eq!(starts, [2.0, 4.0, 6.0]);
    assert_eq!(schedule.transferred_bytes(&program), 3 * TILE_BYTES);
}

#[test]
fn devices_on_one_bus_take_turns() {
    let mut program = chains(1, 1, kind(&[None, Some(1.0), None]));
    program.kinds.push(kind(&[None, None, Some(1.0)]));
    let other = program.datum(TILE_BYTES);
    program.task(1, &[], other);
    let mut machine = machine(1, 2, 2.0, false);
    assert_eq!(eagerly(&program, &machine).makespan(), 3.0);
    share_host_links(&mut machine, 2);
    assert_eq!(eagerly(&program, &machine).makespan(), 5.0);
}

#[test]
fn data_goes_through_the_host_only_where_no_link_joins_two_devices() {
    let mut program = chains(1, 1, kind(&[None, Some(1.0), None]));
    program.kinds.push(kind(&[None, None, Some(1.0)]));
    program.task(1, &[], 0);
    let makespan = |peers| eagerly(&program, &machine(1, 2, 2.0, peers)).makespan();
    assert_eq!([true, false].map(makespan), [6.0, 8.0]);
}

#[test]
fn fetches_pass_prefetches_and_a_write_voids_both() {
    let (machine, program) = (machine(1, 1, 1.0, false), chains(4, 1, kind(&[])));
    let mut traffic = Traffic::new(&machine, &program);
    for (task, is_fetch, priority) in [(0, false, 0), (1, false, 1), (2, false, 0), (2, true, 0)] {
        traffic.request(task, 1, Claim { is_fetch, priority });
    }
    traffic.write(0, HOST);
    assert_eq!(traffic.start(0.0).unwrap().task, 2);
    assert!(traffic.start(0.0).is_none());
    traffic.write(2, HOST);
    traffic.arrive(HOST, 1);
    assert_eq!(traffic.start(1.0).unwrap().task, 1);
    traffic.arrive(HOST, 1);
    assert!(traffic.start(2.0).is_none());
    assert_eq!(
        [0, 1, 2].map(|d| traffic.is_valid(d, 1)),
        [false, true, false]
    );
}

#[test]
fn the_bound_is_the_best_split_or_the_critical_path() {
    // The device takes the 20 tasks that gain most, and 5 of the others.
    let mut program = chains(20, 1, kind(&[Some(10.0), Some(1.0)]));
    program.kinds.push(kind(&[Some(4.0), Some(2.0)]));
    for _ in 0..20 {
        let datum = program.datum(1);
        program.task(1, &[], datum);
    }
    let machine = machine(2, 1, 1.0, false);
    assert_near(lower_bound(&program, &machine), 30.0);
    program.kinds[1].seconds[1] = None;
    assert_near(lower_bound(&program, &machine), 40.0);

    let kinds = [1.0, 2.0, 4.0, 0.5].map(|seconds| kind(&[Some(seconds), Some(9.0)]));
    let cholesky = Program::cholesky(3, 1, kinds);
    assert_eq!(cholesky.tasks.len(), 10);
    assert_near(lower_bound(&cholesky, &machine), 15.0);
}

/// Replays the transfers and the tasks, to see that each found the latest value where it was.
fn check_data(program: &Program, machine: &Machine, schedule: &Schedule) {
    let workers = machine.workers();
    let mut changes = Vec::new();
    for (task, placed) in program.tasks.iter().zip(&schedule.tasks) {
        let memory = workers[placed.worker].memory;
        let reads = task
            .data
            .iter()
            .map(|&d| (placed.start, "3 read", d, memory));
        changes.extend(reads);
        changes.push((placed.end, "1 write", *task.data.last().unwrap(), memory));
    }
    for transfer in &schedule.transfers {
        changes.push((transfer.start, "3 read", transfer.datum, transfer.from));
        changes.push((transfer.start, "4 leave", transfer.datum, transfer.to));
        changes.push((transfer.end, "2 arrive", transfer.datum, transfer.to));
    }
    changes.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let mut valid = vec![1 << HOST; program.data.len()];
    let mut coming = vec![0; program.data.len()];
    for (_, change, datum, memory) in changes {
        match change {
            "1 write" => (valid[datum], coming[datum]) = (1 << memory, 0),
            "2 arrive" => valid[datum] |= coming[datum] & 1 << memory,
            "3 read" => assert!(valid[datum] >> memory & 1 == 1),
            _ => coming[datum] |= 1 << memory,
        }
    }
}

#[test]
fn every_schedule_is_possible_and_none_beats_the_bound() {
    for (seed, shape) in (0..36).zip(Shape::ALL.into_iter().cycle()) {
        let random = &mut Random(seed);
        let (machine, kinds) = [random_machine, wide_machine][seed as usize / 18](random);
        let program = shape.program(6, kinds, random);
        for (scheduler, name) in Scheduler::ALL {
            let conditions = Conditions {
                window: [usize::MAX, 10][seed as usize % 2],
                ..Conditions::ideal(scheduler, &program)
            };
            let schedule = Schedule::of(&program, &machine, &conditions);
            let bound = lower_bound(&program, &machine);
            assert!(schedule.makespan() > bound - 1e-9, "{name}, seed {seed}");
            check_data(&program, &machine, &schedule);
        }
    }
}
