//! `anabranch devices`: what was found, and why a back end is absent.

use anabranch_devices::blas;
use anabranch_devices::driver::{Driver, installed, why_not_own, why_unused, why_unwanted};
use anabranch_engine::{Config, DeviceKind, Runtime};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::{Result, console};

/// Each item is a line of the table and its JSON.
#[derive(Default)]
struct Survey {
    used: Vec<(String, Value)>,
    /// The devices that were found but run nothing.
    unused: Vec<(String, Value)>,
    /// The kinds of which none was found.
    absent: Vec<(String, Value)>,
}

pub(crate) fn run(as_json: bool) -> Result {
    use DeviceKind::{Cpu, Cuda, Hip, OpenCl};
    let config = Config {
        rank: anabranch_comm::place_in_job(),
        rank_on_node: anabranch_comm::rank_on_node(),
        ..Config::default()
    };
    let (runtime, mut survey) = (Runtime::new(config)?, Survey::default());
    for kind in [Cpu, Cuda, Hip, OpenCl] {
        match why_unwanted(&runtime, kind) {
            Some(why) => survey.add_absent(kind, &why),
            None if kind == Cpu => survey.add_cpu(runtime.threads()),
            None => match installed(kind) {
                Ok(found) => found.iter().for_each(|it| survey.add(&runtime, &**it)),
                Err(why) => survey.add_absent(kind, why),
            },
        }
    }
    let lists = [survey.used, survey.unused, survey.absent];
    let lines: Vec<_> = lists.iter().flatten().map(|item| &*item.0).collect();
    let text = lines.join("\n");
    let [used, unused, absent] = lists.map(|list| Value::from_iter(list.into_iter().map(|i| i.1)));
    let json = json!({ "devices": used, "unused": unused, "absent": absent });
    console::print(as_json, json, text)
}

impl Survey {
    fn add_cpu(&mut self, threads: usize) {
        let name = cpu_name();
        let text = format!("{name}; {}", console::counted(threads, "thread"));
        let json = json!({ "kind": "cpu", "name": name, "threads": threads });
        self.used.push((line("cpu", &text), json));
    }

    fn add_absent(&mut self, kind: DeviceKind, why: &str) {
        let text = line(kind, &format!("absent: {why}"));
        let json = json!({ "kind": kind.to_string(), "reason": why });
        self.absent.push((text, json));
    }

    fn add(&mut self, runtime: &Runtime, device: &'static dyn Driver) {
        let start = || {
            device.check_compiler().map_err(|why| why.to_string())?;
            device.start().map_err(|why| why.to_string())
        };
        let left_alone = why_unused(runtime, device).or_else(|| why_not_own(runtime, device));
        let started = left_alone.map_or_else(start, Err);
        let (info, memory) = (device.info(), device.properties().memory_bytes);
        let (name, driver) = (&info.name, &info.driver);
        let mut json = json!({
            "kind": info.kind.to_string(),
            "name": name,
            "number": info.number,
            "driver": driver,
            "memory_bytes": memory,
        });
        match started {
            Ok(capacity) => {
                let (free, all) = (HumanBytes(capacity.free as u64), HumanBytes(memory));
                let mut text = format!("{name}; {free} free of {all}; driver {driver}");
                json["free_bytes"] = capacity.free.into();
                match blas_of(runtime, device) {
                    Ok(title) => {
                        text += &format!("; {title}");
                        json["blas"] = title.into();
                    }
                    Err(why) => {
                        text += &format!("; no BLAS: {why}");
                        json["blas_reason"] = why.into();
                    }
                }
                self.used.push((line(info, &text), json));
            }
            Err(why) => {
                let text = format!("{name}; unused: {why}");
                json["reason"] = why.into();
                self.unused.push((line(info, &text), json));
            }
        }
    }
}

/// The vendor's BLAS that a device would use, or why none.
fn blas_of(runtime: &Runtime, device: &dyn Driver) -> std::result::Result<String, String> {
    blas::why_unwanted(runtime, device.info()).map_or(Ok(()), Err)?;
    let library = device.blas().map_err(|why| why.to_string())?;
    Ok(library.title().to_owned())
}

fn line(id: impl ToString, text: &str) -> String {
    format!("{:<9} {text}", id.to_string())
}

/// Its model where Linux tells, or else its architecture.
fn cpu_name() -> String {
    let facts = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = facts.lines().find_map(|line| {
        let (key, value) = line.split_once(':')?;
        (key.trim() == "model name").then(|| value.trim())
    });
    model.unwrap_or(std::env::consts::ARCH).to_owned()
}
