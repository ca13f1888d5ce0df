//! Hangs that cannot be prevented are explained. Each program runs in a process of its own.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use anabranch::{Flow, Result, Runtime};

use crate::{Gate, runtime};

const LAST_WORDS: &str = "turns this warning off.";

/// What `program` warns of, with a patience of one second. It is ended after `most` warnings.
/// `test` is the name of the caller.
fn warnings(test: &str, most: usize, program: impl FnOnce() -> Result) -> Vec<String> {
    const CHILD: &str = "STALL_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        std::thread::spawn(|| {
            sleep(Duration::from_secs(60));
            std::process::exit(1);
        });
        program().unwrap();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &format!("stalls::{test}")])
        .envs([(CHILD, "1"), ("ANABRANCH_STALL_WARNING", "1")])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut warnings, mut text) = (Vec::new(), String::new());
    for line in BufReader::new(child.stderr.take().unwrap()).lines() {
        text += &(line.unwrap() + "\n");
        if text.contains(LAST_WORDS) {
            warnings.push(std::mem::take(&mut text));
        }
        if warnings.len() == most {
            child.kill().unwrap();
        }
    }
    let status = child.wait().unwrap();
    assert!(warnings.len() == most || status.success(), "{text}");
    warnings
}

#[track_caller]
fn assert_says(warnings: &[String], phrases: &[&str]) {
    let says = |text: &String| phrases.iter().all(|phrase| text.contains(phrase));
    assert!(warnings.len() == 1 && says(&warnings[0]), "{warnings:#?}");
}

fn submit_under_a_lock(threads: usize) -> Result {
    let log = Mutex::new(());
    let runtime = Runtime::builder().threads(threads).window(8).build()?;
    runtime.flow(|f| {
        let _held = log.lock();
        for _ in 0..100 {
            f.with().name("log").task((), |()| drop(log.lock()));
        }
        Ok(())
    })
}

#[test]
fn the_only_thread_waits_for_its_own_lock() {
    let test = "the_only_thread_waits_for_its_own_lock";
    let runs = concat!(
        "worker 0, which opened the flow, runs task \"log\" at ",
        file!()
    );
    let said = warnings(test, 1, || submit_under_a_lock(1));
    assert_says(&said, &[runs, "tasks that have not started: 7"]);
}

#[test]
fn every_thread_waits_for_the_submitters_lock() {
    let test = "every_thread_waits_for_the_submitters_lock";
    let runs = [1, 2].map(|worker| format!("worker {worker} runs task \"log\""));
    let said = warnings(test, 1, || submit_under_a_lock(3));
    assert_says(&said, &[&runs[0], &runs[1], "opened the flow, runs task"]);
}

#[test]
fn a_notifier_is_held_by_its_waiter() {
    let said = warnings("a_notifier_is_held_by_its_waiter", 1, || {
        runtime(3).flow(|f| {
            let _held = f.notifier(7);
            f.wait_tag(7)
        })
    });
    let waits = concat!("waits for the notifier of tag 7 from ", file!());
    assert_says(&said, &[waits, "2 other workers have no task"]);
}

#[test]
fn a_nested_flow_is_shown_within_its_task() {
    let said = warnings("a_nested_flow_is_shown_within_its_task", 1, || {
        let (runtime, never) = (runtime(2), Gate::default());
        let inner = |f: &mut Flow<'_>| {
            let _held = f.notifier(3);
            f.wait_tag(3)
        };
        runtime.flow(|f| {
            let outer = f.with().name("outer").on_worker(1);
            outer.task((), |()| runtime.flow(inner).unwrap());
            never.wait_for(1);
            Ok(())
        })
    });
    let phrases = [
        "worker 0, which opened the flow, runs the program",
        "worker 1 waits for the notifier of tag 3",
        "in a flow that is nested where it runs task \"outer\"",
    ];
    assert_says(&said, &phrases);
}

#[test]
fn long_tasks_are_reported_once() {
    let said = warnings("long_tasks_are_reported_once", 2, || {
        runtime(1).flow(|f| {
            for _ in 0..2 {
                f.task((), |()| sleep(Duration::from_secs(3)));
            }
            Ok(())
        })
    });
    assert_says(&said, &["Unless its tasks take that long"]);
}

#[test]
fn a_flow_that_moves_or_has_no_tasks_is_not_reported() {
    let test = "a_flow_that_moves_or_has_no_tasks_is_not_reported";
    let said = warnings(test, 1, || {
        let (runtime, pause) = (runtime(1), || sleep(Duration::from_millis(50)));
        runtime.flow(|f| {
            // Fewer than a thread counts as finished at once.
            for _ in 0..30 {
                f.task((), |()| pause());
            }
            f.task((), |()| {
                for _ in 0..30 {
                    runtime.flow(|f| Ok(f.task((), |()| ()))).unwrap();
                    pause();
                }
            });
            f.wait_all()?;
            sleep(Duration::from_millis(1500));
            Ok(())
        })
    });
    assert_eq!(said, [""; 0]);
}
