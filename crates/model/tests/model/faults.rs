//! Damaged, newer and unwritable stores give a warning and a working run.

use std::fs;

use anabranch_model::{Folder, StoreError, Subject};
use tempfile::TempDir;

use crate::*;

/// A store with one file, its path and its text.
fn stored() -> (TempDir, PathBuf, String) {
    let cache = tempfile::tempdir().unwrap();
    learn(cache.path(), KEY, &[8.0]);
    let file = files(cache.path(), "json").remove(0);
    let text = fs::read_to_string(&file).unwrap();
    (cache, file, text)
}

/// A run learns as usual, and gives this warning.
#[track_caller]
fn warning_of_run(cache: &Path) -> String {
    let store = Store::open(Some(cache));
    let entry = entry(&store, KEY);
    entry.record(2.0);
    store.save();
    assert_eq!(seconds(&entry), Some(2.0));
    store.warning().expect("a warning").to_owned()
}

#[track_caller]
fn assert_damaged(cache: &Path, file: &Path, contents: &[u8], why: &str) {
    fs::write(file, contents).unwrap();
    let folder = Folder::new(Some(cache)).unwrap();
    match folder.read(&Subject::Codelet(KEY.name.into())) {
        Err(error @ StoreError::Damaged { .. }) if error.to_string().contains(why) => {}
        other => panic!("{other:?} does not say {why:?}"),
    }
}

#[test]
fn a_damaged_file_is_set_aside_and_replaced() {
    let (cache, file, text) = stored();
    fs::write(&file, &text[..50]).unwrap();
    let warning = warning_of_run(cache.path());
    let start = format!("the cost models in {} are damaged", file.display());
    assert!(warning.starts_with(&start), "{warning}");
    let aside = fs::read_to_string(file.with_extension("damaged"));
    assert_eq!(aside.unwrap(), text[..50]);
    assert_eq!(recall(cache.path(), KEY), (1, Some(2.0)));
}

#[test]
fn a_file_cut_anywhere_is_damaged() {
    let (cache, file, text) = stored();
    for length in 0..text.trim_end().len() {
        assert_damaged(cache.path(), &file, &text.as_bytes()[..length], "EOF");
    }
    assert_damaged(cache.path(), &file, &[0xff; 100], "line 1");
    assert_damaged(cache.path(), &file, &[b'['; 100_000], "line 1");
}

#[test]
fn impossible_contents_are_damage_and_the_message_says_which() {
    let (cache, file, text) = stored();
    let twin = r#""entries":[{"footprint":"u8[1000]","size":1,"count":1,"seconds":[1]},"#;
    let link = r#""links":[{"from":"a","to":"b","entries":[]}],"models""#;
    for (old, new, why) in [
        ("\"version\":1", "\"version\":0", "no version 0"),
        ("\"version\":1,", "", "missing field `version`"),
        ("\"scale\"", "\"other\"", "the name inside"),
        ("\"name\":\"scale\",", "", "have no name"),
        ("\"models\"", "\"modles\"", "unknown field `modles`"),
        ("\"models\"", link, "a codelet has links"),
        ("0000000000000001", "1", "16 hexadecimal digits"),
        ("\"entries\":[", twin, "\"u8[1000]\" appears twice"),
        ("[8.0]", "[]", "no timings"),
        ("[8.0]", "[-8.0]", "a timing"),
        ("[8.0]", "[null]", "null"),
        ("[8.0]", "[8.0,8.0]", "its count"),
        ("1000.0", "0", "a size"),
        ("0.0,\"entries\"", "2,\"entries\"", "credit"),
        ("0.0,\"seconds\"", "-1,\"seconds\"", "credit"),
    ] {
        assert_eq!(text.matches(old).count(), 1, "{old} in {text}");
        assert_damaged(cache.path(), &file, text.replace(old, new).as_bytes(), why);
    }
}

#[test]
fn a_newer_file_is_never_overwritten_and_stops_no_other() {
    let (cache, file, text) = stored();
    let alike = text.replace("\"version\":1", "\"version\":3");
    for newer in [&alike, r#"{"models": {"all": "new"}, "version": 3}"#] {
        fs::write(&file, newer).unwrap();
        let warning = warning_of_run(cache.path());
        assert!(warning.contains("have version 3"), "{warning}");
        assert_eq!(fs::read_to_string(&file).unwrap(), newer);
    }
    let (store, name) = (Store::open(Some(cache.path())), "other");
    entry(&store, KEY).record(1.0);
    entry(&store, Key { name, ..KEY }).record(1.0);
    drop(store);
    assert_eq!(recall(cache.path(), Key { name, ..KEY }), (1, Some(1.0)));
}

#[test]
fn a_file_that_becomes_newer_during_a_run_is_not_overwritten() {
    let (cache, file, _) = stored();
    let store = Store::open(Some(cache.path()));
    entry(&store, KEY).record(1.0);
    fs::write(&file, r#"{"version":7}"#).unwrap();
    store.save();
    assert!(store.warning().unwrap().contains("have version 7"));
    assert_eq!(fs::read_to_string(&file).unwrap(), r#"{"version":7}"#);
}

// Permissions would not stop root, so these put the wrong kind of file in the way.

#[test]
fn a_folder_that_cannot_be_made_keeps_costs_for_the_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let warning = warning_of_run(file.path());
    assert!(warning.contains(file.path().to_str().unwrap()), "{warning}");
    assert!(warning.ends_with("for this run only"), "{warning}");
}

#[test]
fn an_unwritable_store_is_still_read() {
    let (cache, file, text) = stored();
    let lock = file.with_file_name("lock");
    fs::remove_file(&lock).unwrap();
    fs::create_dir(&lock).unwrap();
    let warning = warning_of_run(cache.path());
    assert!(warning.starts_with("cannot write"), "{warning}");
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
    assert_eq!(recall(cache.path(), KEY), (1, Some(8.0)));
}

#[test]
fn a_folder_in_the_place_of_a_file_is_left_alone_and_the_rest_can_be_reset() {
    let (cache, file, _) = stored();
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    assert!(warning_of_run(cache.path()).contains("it is not a file"));
    learn(cache.path(), Key { name: "z", ..KEY }, &[1.0]);
    let error = Folder::new(Some(cache.path())).unwrap().remove_all();
    assert!(error.unwrap_err().to_string().starts_with("cannot remove"));
    assert_eq!(files(cache.path(), "json"), [file]);
}
