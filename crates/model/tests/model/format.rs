//! The files in tests/version-1 must open in every later release. Never edit them.

use std::fs;

use anabranch_model::{Estimate, Origin, should_try};
use tempfile::TempDir;

use crate::*;

const RUST: Key = Key {
    code: 0xf00d_feed_0000_0001,
    ..KEY
};
const KERNEL: Key = Key {
    variant: "kernel",
    device: "cuda:0",
    code: 2,
    ..KEY
};

fn copy_of_samples(folder: &str, edit: impl Fn(String) -> String) -> TempDir {
    let cache = tempfile::tempdir().unwrap();
    let models = cache.path().join("models");
    fs::create_dir(&models).unwrap();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(folder);
    for file in files(&samples, "json") {
        let text = edit(fs::read_to_string(&file).unwrap());
        fs::write(models.join(file.file_name().unwrap()), text).unwrap();
    }
    cache
}

#[test]
fn version_1_opens_also_after_an_editor_on_windows_saved_it() {
    let windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for cache in [
        copy_of_samples("version-1", |text| text),
        copy_of_samples("version-1", windows),
    ] {
        let store = Store::open(Some(cache.path()));
        let measured = store.model(RUST).entry("f32[1000]", 4000.0);
        assert_eq!((measured.samples(), seconds(&measured)), (40, Some(3e-6)));
        let unseen = store.model(RUST).entry("f32[50000]", 200_000.0);
        assert_near(seconds(&unseen).unwrap(), 101e-6, 1e-6);
        let transfer = store.link("host", "cuda:0").predict(10_000_000);
        assert_near(transfer.unwrap(), 1010e-6, 1e-6);

        // It is ten times slower, so a trial takes 1000 tasks, of which half are earned.
        let rival = store.model(KERNEL).entry("f32[1000]", 4000.0);
        let due = (0..1000).position(|_| {
            rival.passed_over(3e-6);
            should_try(&rival, Some(3e-6))
        });
        assert!(matches!(due, Some(495..505)), "{due:?}");
        assert_eq!(store.warning(), None);
    }
}

#[test]
fn saving_adds_to_version_1_and_changes_nothing_else() {
    let cache = copy_of_samples("version-1", |text| text);
    let file = cache.path().join("models/scale-6aacb9fbb71a1d91.json");
    let read = || serde_json::from_slice::<serde_json::Value>(&fs::read(&file).unwrap()).unwrap();
    let mut expected = read();
    let store = Store::open(Some(cache.path()));
    store.model(KERNEL).entry("f32[1000]", 4000.0).record(4e-5);
    drop(store);
    expected["models"][1]["entries"][0] = serde_json::json!({
        "footprint": "f32[1000]", "size": 4000.0, "count": 6, "credit": 0.0, "seconds": [3e-5, 4e-5],
    });
    assert_eq!(read(), expected);
}

#[test]
fn version_1_remembers_how_far_off_a_network_was() {
    let cache = copy_of_samples("version-1/guided", |text| text);
    let store = Store::open(Some(cache.path()));
    let variants = [(store.model(KEY), Estimate::new(0.1, 0.1))];
    let unseen = Entry::guided(&variants, "f32[9] stride=1", 36.0, Origin::Tuned);
    assert_near(seconds(&unseen[0]).unwrap(), 0.3, 1e-9);
    assert_eq!(store.warning(), None);
}
