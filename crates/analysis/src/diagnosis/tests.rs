use super::*;
use crate::testing::{Event, task, trace, transfer};
use crate::trace::{ArrayNote, NoteKind};

/// Checks the findings' causes, and that the first one's text has `words`.
#[track_caller]
fn assert_found(
    workers: u32,
    tasks: impl IntoIterator<Item = Event>,
    causes: &[Cause],
    words: &str,
) {
    let trace = trace(workers, tasks);
    let findings = diagnose(&trace, &Measures::of(&trace));
    assert_eq!(
        Vec::from_iter(findings.iter().map(|found| found.cause)),
        causes
    );
    let text = format!("{}. {}", findings[0].headline, findings[0].detail);
    assert!(text.contains(words), "{text}");
}

/// The task that takes the `slot`th 100 µs of a lane.
fn slot(id: u64, lane: u32, slot: u64) -> Event {
    task(id, "step", lane, 100 * slot..100 * (slot + 1))
}

#[test]
fn an_empty_trace() {
    assert_found(2, [], &[Cause::NoTasks], "no tasks");
}

#[test]
fn a_full_machine() {
    let tasks = (0..20).map(|id| slot(id, id as u32 % 2, id / 2));
    assert_found(2, tasks, &[Cause::Busy], "“step” is 100.0% of the work");
}

#[test]
fn transfers_alone_are_no_tasks() {
    assert_found(1, [transfer(0, 0..9, 1)], &[Cause::NoTasks], "no tasks");
}

#[test]
fn a_link_is_full_by_the_time_that_it_carries_anything() {
    let run = |last_end| {
        let transfers = [0..60, 10..20, 30..last_end].map(|time| transfer(0, time, 1));
        transfers.into_iter().chain([slot(1, 0, 0)])
    };
    assert_found(1, run(69), &[Cause::Busy], "kept busy");
    assert_found(1, run(70), &[Cause::Busy, Cause::BusyLink], "kept busy");
}

#[test]
fn a_chain() {
    let tasks = (1..10).map(|id| slot(id, 1, id).after(&[id - 1]));
    let words = "A chain of 10 tasks takes 100.0% of the run, so on average there is work for 1.0";
    assert_found(
        4,
        tasks.chain([slot(0, 1, 0)]),
        &[Cause::CriticalPath],
        words,
    );
}

#[test]
fn a_graph_that_narrows() {
    let wide = (0..16).map(|id| slot(id, id as u32 % 2, id / 2));
    let narrow = (16..22).map(|id| slot(id, 0, id - 8).after(&[id - 1]));
    assert_found(
        2,
        wide.chain(narrow),
        &[Cause::Dependencies],
        "For 21.4% of their time",
    );
}

#[test]
fn a_program_that_pauses() {
    let burst = |id, at| slot(id, id as u32 % 2, at).arg("submitted", 100 * at);
    let tasks = [burst(0, 0), burst(1, 0), burst(2, 9), burst(3, 9)];
    assert_found(
        2,
        tasks,
        &[Cause::LateSubmission],
        "above all before task 2, “step”",
    );
}

#[test]
fn a_pause_between_array_statements_points_to_the_waits() {
    let tasks = [slot(0, 0, 0), slot(1, 0, 9).arg("submitted", 900)];
    let mut trace = trace(1, tasks);
    trace.array_notes.push(ArrayNote {
        kind: NoteKind::Wait,
        what: "printing".into(),
        lines: Vec::new(),
        count: 1,
        time: 100_000,
    });
    let first = &diagnose(&trace, &Measures::of(&trace))[0];
    assert_eq!(first.cause, Cause::LateSubmission);
    assert!(first.detail.contains("tables of waits"), "{}", first.detail);
}

#[test]
fn a_submitter_with_work_of_its_own() {
    let tasks = (0..20).map(|id| slot(id, 1, id).arg("submitted", 100 * id.saturating_sub(1)));
    assert_found(
        2,
        tasks,
        &[Cause::Submitting],
        "spent 90.0% of the run in the program",
    );
}

#[test]
fn tasks_pinned_to_one_worker() {
    let tasks = (0..40).map(|id| slot(id, 2, id));
    assert_found(4, tasks, &[Cause::OneWorker], "queued for “w2”");
}

#[test]
fn tasks_that_take_turns() {
    let tasks = (0..40).map(|id| slot(id, id as u32 % 2, id));
    assert_found(2, tasks, &[Cause::ReadyTasks], "commuting data");
}

#[test]
fn tiny_tasks() {
    let tasks = (0..100).map(|id| {
        task(id, "a", 1, id..id)
            .field("dur", 0.2)
            .arg("submitted", id)
    });
    assert_found(
        2,
        tasks,
        &[Cause::ShortTasks],
        "They last 200 ns on average",
    );
}

#[test]
fn transfers_and_bookkeeping_in_order_of_cost() {
    let categories = ["runtime", "transfer", "transfer", "compute"];
    let tasks = (0..)
        .zip(categories)
        .map(|(id, cat)| slot(id, 0, id).field("cat", cat));
    assert_found(1, tasks, &[Cause::Transfers, Cause::Bookkeeping], "50.0%");
}

#[test]
fn a_failure_comes_first() {
    let outcomes = ["skipped", "failed", "skipped"];
    let tasks = (0..)
        .zip(outcomes)
        .map(|(id, outcome)| slot(id, 0, id).arg("outcome", outcome));
    let words = "1 failed task and 2 skipped tasks. The first is task 1, “step”";
    assert_found(1, tasks, &[Cause::Failure, Cause::Busy], words);
}
