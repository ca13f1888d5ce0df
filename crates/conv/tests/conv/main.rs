//! Convolution, used as a program would.

mod bad_input;
mod case;
mod choosing;
mod default_model;
mod layers;
mod range;
mod variants;

use anabranch::{DeviceKind, Error, Runtime, RuntimeBuilder};

fn builder(threads: usize) -> RuntimeBuilder {
    Runtime::builder()
        .threads(threads)
        .devices(&[DeviceKind::Cpu])
}

fn runtime(threads: usize) -> Runtime {
    builder(threads).build().unwrap()
}

#[track_caller]
fn assert_mentions(error: &Error, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

/// The variant of each task that has run, in order.
fn variants_run(runtime: &Runtime) -> Vec<String> {
    let mut text = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut text).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&text).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let mut runs = Vec::from_iter(
        events
            .filter(|e| e["cat"] == "compute")
            .filter_map(|event| {
                Some((
                    event["args"]["submitted"].as_f64()?,
                    event["args"]["variant"].as_str()?.to_owned(),
                ))
            }),
    );
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Each thread that helped with a task has an event of its own.
    runs.dedup();
    runs.into_iter().map(|(_, variant)| variant).collect()
}
