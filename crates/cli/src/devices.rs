//! `anabranch devices`: what was found, and why a back end is absent.

use anabranch_devices::driver::{Driver, installed, why_unused, why_unwanted};
use anabranch_engine::{Config, DeviceKind, Runtime};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::{Result, console};

#[derive(Default)]
struct Survey {
    /// The runtime's threads, unless the CPU is left out.
    threads: Option<usize>,
    /// Each device in use, and its free bytes.
    used: Vec<(&'static dyn Driver, usize)>,
    /// Each that was found but runs nothing, and why.
    unused: Vec<(&'static dyn Driver, String)>,
    /// Each kind of which none was found, and why.
    absent: Vec<(DeviceKind, String)>,
}

pub(crate) fn run(as_json: bool) -> Result {
    let survey = Survey::of(&Runtime::new(Config::default())?);
    match as_json {
        true => console::print(survey.summary()),
        false => console::print(survey.table()),
    }
}

impl Survey {
    fn of(runtime: &Runtime) -> Self {
        use DeviceKind::{Cpu, Cuda, Hip, OpenCl};
        let mut survey = Self::default();
        for kind in [Cpu, Cuda, Hip, OpenCl] {
            match why_unwanted(runtime, kind) {
                Some(why) => survey.absent.push((kind, why)),
                None if kind == Cpu => survey.threads = Some(runtime.threads()),
                None => match installed(kind) {
                    Ok(found) => found.iter().for_each(|it| survey.add(runtime, &**it)),
                    Err(why) => survey.absent.push((kind, why.into())),
                },
            }
        }
        survey
    }

    fn add(&mut self, runtime: &Runtime, device: &'static dyn Driver) {
        let start = || {
            device.check_compiler().map_err(|why| why.to_string())?;
            device.start().map_err(|why| why.to_string())
        };
        match why_unused(runtime, device).map_or_else(start, Err) {
            Ok(capacity) => self.used.push((device, capacity.free)),
            Err(why) => self.unused.push((device, why)),
        }
    }

    fn table(&self) -> String {
        let cpu = self.threads.map(|threads| {
            let plural = if threads == 1 { "" } else { "s" };
            (
                "cpu".to_owned(),
                format!("{}; {threads} thread{plural}", cpu_name()),
            )
        });
        let used = self.used.iter().map(|&(device, free)| {
            let (info, all) = (device.info(), HumanBytes(device.properties().memory_bytes));
            let (name, free, driver) = (&info.name, HumanBytes(free as u64), &info.driver);
            (
                info.to_string(),
                format!("{name}; {free} free of {all}; driver {driver}"),
            )
        });
        let unused = self.unused.iter().map(|(device, why)| {
            (
                device.info().to_string(),
                format!("{}; unused: {why}", device.info().name),
            )
        });
        let absent =
            (self.absent.iter()).map(|(kind, why)| (kind.to_string(), format!("absent: {why}")));
        let rows = cpu.into_iter().chain(used).chain(unused).chain(absent);
        let lines: Vec<_> = rows.map(|(id, text)| format!("{id:<9} {text}")).collect();
        lines.join("\n")
    }

    fn summary(&self) -> Value {
        let describe = |device: &dyn Driver, key: &str, value: Value| {
            let info = device.info();
            json!({
                "kind": info.kind.to_string(),
                "name": info.name,
                "number": info.number,
                "driver": info.driver,
                "memory_bytes": device.properties().memory_bytes,
                key: value,
            })
        };
        let cpu =
            (self.threads).map(|n| json!({ "kind": "cpu", "name": cpu_name(), "threads": n }));
        let used =
            (self.used.iter()).map(|&(device, free)| describe(device, "free_bytes", free.into()));
        let unused =
            (self.unused.iter()).map(|(device, why)| describe(*device, "reason", json!(why)));
        let absent = (self.absent.iter())
            .map(|(kind, why)| json!({ "kind": kind.to_string(), "reason": why }));
        json!({
            "devices": cpu.into_iter().chain(used).collect::<Value>(),
            "unused": unused.collect::<Value>(),
            "absent": absent.collect::<Value>(),
        })
    }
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
