//! `anabranch check`: the kernel conformance suite on every device in use.

use anabranch::{Device, Runtime};
use anabranch_conformance::{CASES, Outcome, Trial};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Value, json};

use crate::{Result, console};

/// What one device made of each of the cases.
struct Results {
    device: Device,
    outcomes: Vec<Outcome>,
}

pub(crate) fn run(as_json: bool) -> Result {
    let all = run_suite(&Runtime::new()?);
    console::print(as_json, summary(&all), table(&all))?;
    verdict(&all)
}

/// An error with a line for each failure, if there are any.
fn verdict(all: &[Results]) -> Result {
    let (passed, failed) = totals(all);
    if failed == 0 {
        return Ok(());
    }
    let mut message = format!("{failed} of {} checks failed", passed + failed);
    for results in all {
        for (case, why) in results.failures() {
            message += &format!("\n  {case}, on {}: {why}", results.device);
        }
    }
    Err(message.into())
}

fn run_suite(runtime: &Runtime) -> Vec<Results> {
    let devices = runtime.devices();
    let progress = ProgressBar::new((devices.len() * CASES.len()) as u64)
        .with_finish(ProgressFinish::AndClear);
    let results = |device| {
        let trial = Trial::new(runtime, device);
        let outcomes = CASES.iter().map(|case| (case.run)(&trial));
        Results {
            device,
            outcomes: outcomes.inspect(|_| progress.inc(1)).collect(),
        }
    };
    devices.into_iter().map(results).collect()
}

impl Results {
    fn failures(&self) -> impl Iterator<Item = (&'static str, String)> {
        let cases = CASES.iter().zip(&self.outcomes);
        cases.filter_map(|(case, outcome)| Some((case.name, outcome.as_ref().err()?.to_string())))
    }
}

/// How many cases passed, and how many failed.
fn totals<'a>(all: impl IntoIterator<Item = &'a Results>) -> (usize, usize) {
    let outcomes = all.into_iter().flat_map(|results| &results.outcomes);
    let (passed, failed): (Vec<_>, _) = outcomes.partition(|outcome| outcome.is_ok());
    (passed.len(), failed.len())
}

fn table(all: &[Results]) -> String {
    let mut lines = vec!["device       passed  failed  name".to_owned()];
    for results in all {
        let (device, (passed, failed)) = (results.device, totals([results]));
        let name = device.name().unwrap_or_default();
        let line = format!("{device:<11}  {passed:>6}  {failed:>6}  {name}");
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

fn summary(all: &[Results]) -> Value {
    let describe = |results: &Results| {
        let (passed, failed) = totals([results]);
        let failures = results
            .failures()
            .map(|(case, why)| json!({ "case": case, "error": why }));
        json!({
            "device": results.device.to_string(),
            "name": results.device.name(),
            "passed": passed,
            "failed": failed,
            "failures": failures.collect::<Value>(),
        })
    };
    let (passed, failed) = totals(all);
    let devices: Value = all.iter().map(describe).collect();
    json!({ "passed": passed, "failed": failed, "devices": devices })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_counted_and_named_and_fails_the_command() {
        let all = [
            Results {
                device: Device::Cpu,
                outcomes: vec![Err("lost".into()), Ok(())],
            },
            Results {
                device: Device::Checker,
                outcomes: vec![Ok(()), Ok(())],
            },
        ];
        let summary = summary(&all);
        assert_eq!([&summary["passed"], &summary["failed"]], [3, 1]);
        assert_eq!(
            summary["devices"][0]["failures"],
            json!([{ "case": "copy", "error": "lost" }])
        );
        assert!(table(&all).contains("\ncpu               1       1\n"));
        let error = verdict(&all).unwrap_err().to_string();
        assert_eq!(error, "1 of 4 checks failed\n  copy, on cpu: lost");
        assert!(verdict(&all[1..]).is_ok());
    }
}
