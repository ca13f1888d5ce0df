//! A cost model that is named for one task.

use std::collections::BTreeSet;

use anabranch::kernel::*;
use anabranch::ndarray::Ix1;
use anabranch::{Array, Codelet, DeviceKind, ErrorKind, Update};
use serde_json::Value;

use crate::{assert_fails, builder};

#[kernel]
fn double(x: &mut [f64]) {
    x[global_id(0)] *= 2.0;
}

/// The name, the variant and the footprint of each entry in a cache folder.
pub fn stored(folder: &std::path::Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for path in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            found.extend(stored(&path));
        } else if let Ok(file) = serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()) {
            for model in file["models"].as_array().into_iter().flatten() {
                let text = |entry: &Value| {
                    format!(
                        "{} {} {}",
                        file["name"], model["variant"], entry["footprint"]
                    )
                };
                found.extend(model["entries"].as_array().unwrap().iter().map(text));
            }
        }
    }
    found
}

#[test]
fn a_closure_a_call_and_a_launch_keep_their_times_under_the_name() {
    let (folder, mut x) = (tempfile::tempdir().unwrap(), vec![1.0; 8]);
    let runtime = builder(2).devices(&[DeviceKind::Cpu]).cache(folder.path());
    let codelet =
        Codelet::<Update<Array<f64, Ix1>>>::new("codelet").cpu("loop", |mut x, ()| x *= 3.0);
    let flow = runtime.build().unwrap().flow(|f| {
        let x = f.array(&mut x);
        f.with().model("first").task(x.update(), |mut x| x += 1.0);
        f.with().model("second").call(&codelet, x.update(), ());
        f.with().model("third").launch(double().forall(8), (x,));
        // The name was for one task.
        f.call(&codelet, x.update(), ());
        Ok(())
    });
    flow.unwrap();
    assert_eq!(x, [36.0; 8]);
    let expected = [
        r#""first" "function<f64>" "f64[8]""#,
        r#""second" "loop<f64>" "f64[8]""#,
        r#""third" "kernel<f64>" "f64[8] items[8,1,1] work=8""#,
    ];
    assert_eq!(Vec::from_iter(stored(folder.path())), expected);
}

#[test]
fn a_closure_with_a_model_fails_like_any_other() {
    let runtime = builder(2).build().unwrap();
    let failed = runtime.flow(|f| Ok(_ = f.with().model("m").try_task((), |()| Err("no".into()))));
    assert_fails(failed, ErrorKind::TaskFailed, &["a task failed: no"]);
    let elsewhere = runtime.flow(|f| {
        Ok(_ = f
            .with()
            .model("m")
            .on_kinds(&[DeviceKind::Hip])
            .task((), drop))
    });
    assert_fails(elsewhere, ErrorKind::NoWorker, &["may run only on"]);
}
