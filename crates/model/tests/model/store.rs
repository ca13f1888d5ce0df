//! Timings from one process to the next.

use std::process::{Command, Stdio};

use anabranch_model::{Folder, Subject, program_code};

use crate::*;

#[test]
fn each_timing_is_saved_once() {
    let cache = tempfile::tempdir().unwrap();
    let store = Store::open(Some(cache.path()));
    record(&entry(&store, KEY), &[2.0, 2.5]);
    store.save();
    assert_eq!(recall(cache.path(), KEY), (2, Some(2.0)));
    store.save();
    entry(&store, KEY).record(2.75);
    drop(store);
    assert_eq!(recall(cache.path(), KEY), (3, Some(2.5)));
    learn(cache.path(), KEY, &[3.0; 100]);
    assert_eq!(recall(cache.path(), KEY), (103, Some(3.0)));
}

#[test]
fn a_process_that_learns_nothing_writes_nothing() {
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(recall(cache.path(), KEY), (0, None));
    assert_eq!(cache.path().read_dir().unwrap().count(), 0);
}

#[test]
fn one_process_forgets_the_bad_timings_of_another() {
    let cache = tempfile::tempdir().unwrap();
    learn(cache.path(), KEY, &[8.0; 15]);
    for _ in 0..3 {
        learn(cache.path(), KEY, &[1.0]);
    }
    assert_eq!(recall(cache.path(), KEY), (18, Some(1.0)));
}

#[test]
fn changed_code_starts_afresh_and_the_fifth_code_removes_the_stalest() {
    let cache = tempfile::tempdir().unwrap();
    let (cache, with) = (cache.path(), |code| Key { code, ..KEY });
    let device = "other";
    learn(cache, Key { device, ..KEY }, &[1.0]);
    for code in [1, 2, 3, 4] {
        assert_eq!(recall(cache, with(code)), (0, None));
        learn(cache, with(code), &[1.0]);
    }
    learn(cache, with(1), &[1.0]);
    learn(cache, with(u64::MAX), &[1.0]);
    let samples = [1, 2, 3, 4, u64::MAX].map(|code| recall(cache, with(code)).0);
    assert_eq!(samples, [2, 0, 1, 1, 1]);
    assert_eq!(recall(cache, Key { device, ..KEY }).0, 1);
}

#[test]
fn a_file_stays_bounded() {
    let cache = tempfile::tempdir().unwrap();
    for process in 0..3 {
        let store = Store::open(Some(cache.path()));
        for size in 0..200 {
            sized(&store.model(KEY), (1000 * process + size).into()).record(1.0);
        }
    }
    let folder = Folder::new(Some(cache.path())).unwrap();
    let document = folder.read(&Subject::Codelet(KEY.name.into()));
    assert_eq!(document.unwrap().unwrap().models[0].entries.len(), 256);
}

#[test]
fn any_name_gets_its_own_file_inside_the_folder() {
    let (cache, long) = (tempfile::tempdir().unwrap(), "long".repeat(1000));
    let names = [
        "", "links", "lock", "../up", "a/b", "a_b", "A_B", "é\n\0\"", &long,
    ];
    for (name, seconds) in names.into_iter().zip(1..) {
        learn(cache.path(), Key { name, ..KEY }, &[seconds.into()]);
    }
    for (name, seconds) in names.into_iter().zip(1..) {
        let found = recall(cache.path(), Key { name, ..KEY });
        assert_eq!(found, (1, Some(seconds.into())), "{name:?}");
    }
    assert_eq!(files(cache.path(), "json").len(), names.len());
    assert_eq!(cache.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_running_process_does_not_bring_back_what_was_reset() {
    let cache = tempfile::tempdir().unwrap();
    learn(cache.path(), KEY, &[8.0; 5]);
    let store = Store::open(Some(cache.path()));
    entry(&store, KEY).record(7.0);
    let folder = Folder::new(Some(cache.path())).unwrap();
    assert_eq!(folder.remove_all().unwrap(), 1);
    drop(store);
    assert_eq!(recall(cache.path(), KEY), (1, Some(7.0)));
}

#[test]
fn concurrent_processes_merge_their_timings() {
    const ROLE: &str = "MODEL_TEST_DEVICE";
    const SAVES: u64 = 40;
    // A program finds its timings under its own code, so that must be the same in each process.
    let shared = Key {
        code: program_code(),
        ..KEY
    };
    if let Ok(device) = &std::env::var(ROLE) {
        // The parent closes this when all have started.
        std::io::read_to_string(std::io::stdin()).unwrap();
        for _ in 0..SAVES {
            let store = Store::open(None);
            entry(&store, shared).record(1.0);
            entry(&store, Key { device, ..KEY }).record(2.0);
            store.save();
            assert_eq!(store.warning(), None);
        }
        return;
    }
    let (cache, devices) = (tempfile::tempdir().unwrap(), ["a", "b", "c", "d"]);
    let mut children = devices.map(|device| {
        Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "store::concurrent_processes_merge_their_timings"])
            .env(ROLE, device)
            .env("ANABRANCH_CACHE", cache.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    });
    for child in &mut children {
        child.stdin = None;
    }
    for child in children {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(recall(cache.path(), shared), (4 * SAVES, Some(1.0)));
    for device in devices {
        let found = recall(cache.path(), Key { device, ..KEY });
        assert_eq!(found, (SAVES, Some(2.0)));
    }
}
