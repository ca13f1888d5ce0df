//! `anabranch tune`.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::{anabranch, run};

#[test]
fn tuning_stores_models_and_writes_tables_that_they_can_be_judged_on() {
    let (cache, out) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut tune = anabranch(&["tune", "conv", "--budget", "0.01", "--json", "-o"]);
    let result = run(tune.arg(out.path()).env("ANABRANCH_CACHE", cache.path())).json();
    assert_eq!(result["models"].as_array().unwrap().len(), 3);
    assert_eq!(result["models"][0]["operation"], "conv.forward");
    let files = ["json", "csv"].map(|end| out.path().join(format!("conv.forward.{end}")));
    let judged = run(anabranch(&["model", "eval", "--json"]).args(files)).json();
    assert_eq!(judged["cases"], result["models"][0]["shapes"]);
}

#[test]
fn an_interrupt_keeps_the_samples() {
    let cache = tempfile::tempdir().unwrap();
    let interrupted = || {
        let mut tune = anabranch(&["tune", "conv", "--budget", "20"]);
        let started = std::time::SystemTime::now();
        let child = tune
            .env("ANABRANCH_CACHE", cache.path())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // It writes to the store once it is ready for the signal.
        let modified = || {
            cache
                .path()
                .join("models")
                .metadata()
                .and_then(|folder| folder.modified())
        };
        let deadline = Instant::now() + Duration::from_secs(60);
        while !modified().is_ok_and(|time| time > started) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        let signal = format!("kill -INT {}", child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &signal])
                .status()
                .unwrap()
                .success()
        );
        let output = child.wait_with_output().unwrap();
        let text = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && text.contains("interrupted"),
            "{text}"
        );
        text.split(' ')
            .find_map(|word| word.parse::<usize>().ok())
            .unwrap()
    };
    let first = interrupted();
    assert!(first > 0 && interrupted() > first);
}

#[test]
fn a_budget_must_be_a_positive_time() {
    for budget in ["0", "-1", "nan", "1e99", "soon"] {
        let outcome = run(&mut anabranch(&[
            "tune",
            "conv",
            &format!("--budget={budget}"),
        ]));
        assert!(
            outcome.status == 2 && outcome.stderr.contains("positive"),
            "{budget}"
        );
    }
}
