//! The runtime that the process shares. It starts at its first use.
//!
//! The state is locked only by a thread that holds the interpreter and runs no Python meanwhile, so
//! `fork` never finds it locked.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anabranch_devices::driver::first_own;
use anabranch_devices::launch::{self, Device};
use anabranch_engine::{Config, DeviceKind, Runtime};
use pyo3::prelude::*;

use crate::{current, errors, lock};

/// The keywords of `configure`, with their values as text.
pub type Settings = BTreeMap<String, String>;

struct State {
    shared: Option<Runtime>,
    settings: Settings,
}

static STATE: Mutex<State> = Mutex::new(State {
    shared: None,
    settings: Settings::new(),
});

/// How many times the process has been forked from the one that imported the module.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// What differs in a child of `fork`, which has none of its parent's threads.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

/// A runtime of its own, with `changes` to the process's settings.
pub fn start(_: Python<'_>, changes: &Settings) -> PyResult<Runtime> {
    let started = lock(&STATE).start(changes);
    started.map_err(errors::of_runtime)
}

/// In a task, that of its flow.
#[inline]
pub fn shared(py: Python<'_>) -> PyResult<Runtime> {
    if let Some(Some(runtime)) = current::with_task(|task| task.runtime.clone()) {
        return Ok(runtime);
    } else if let Some(runtime) = &lock(&STATE).shared {
        return Ok(runtime.clone());
    }
    let runtime = start(py, &Settings::new())?;
    Ok(lock(&STATE).shared.insert(runtime).clone())
}

/// The same, as the libraries take it.
pub fn typed(py: Python<'_>) -> PyResult<anabranch::Runtime> {
    shared(py).map(Into::into)
}

impl State {
    fn start(&self, changes: &Settings) -> anabranch::Result<Runtime> {
        let mut config = Config::default();
        for (name, text) in self.settings.iter().chain(changes) {
            config.set(name, text)?;
        }
        config.rank = anabranch_comm::place_in_job();
        config.rank_on_node = anabranch_comm::rank_on_node();
        Runtime::new(config)
    }
}

/// Replaces the settings. The runtime that had the old ones ends with its last flow.
#[pyfunction]
pub fn configure(py: Python<'_>, settings: Settings) -> PyResult<()> {
    let mut trial = Config::default();
    let valid = (settings.iter()).try_for_each(|(name, text)| trial.set(name, text));
    valid.map_err(errors::of_runtime)?;
    lock(&STATE).settings = settings;
    shut_down(py);
    Ok(())
}

/// Lets go of the runtime, which then saves its trace and its cost models.
#[pyfunction]
pub fn shut_down(py: Python<'_>) {
    let runtime = lock(&STATE).shared.take();
    py.detach(|| drop(runtime));
}

/// For the child of a `fork`.
#[pyfunction]
pub fn forget_threads() {
    std::mem::forget(lock(&STATE).shared.take());
    std::mem::forget(current::with_task(|task| task.runtime.take()));
    GENERATION.fetch_add(1, Relaxed);
    crate::signals::become_main_thread();
}

/// Waits for threads that need the interpreter to end. Whoever drops the last reference to a runtime
/// may or may not hold that.
pub fn join_detached(join: &mut (dyn FnMut() + Send)) {
    if Python::try_attach(|py| py.detach(&mut *join)).is_none() {
        join();
    }
}

/// What `device=` accepts in this process.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
    let runtime = shared(py)?;
    let devices = py.detach(move || launch::devices(&runtime));
    Ok(devices.iter().map(Device::to_string).collect())
}

/// The name that [`devices`] has for what `name` means.
#[pyfunction]
pub fn full_device_name(py: Python<'_>, name: &str) -> PyResult<String> {
    device(py, name).map(|device| device.to_string())
}

/// Reads such names as `cpu`, `opencl` and `cuda:1`. A kind alone is this rank's first of that kind.
pub fn device(py: Python<'_>, name: &str) -> PyResult<Device> {
    let (kind, number) = match name.split_once(':') {
        Some((kind, number)) => (kind, number.parse()),
        None => (name, Ok(first_of_kind(py, name)?)),
    };
    Ok(match (kind, number) {
        ("cpu", Ok(0)) => Device::Cpu,
        ("interpreter", Ok(0)) => Device::Interpreter,
        ("checker", Ok(0)) => Device::Checker,
        ("opencl", Ok(number)) => Device::OpenCl(number),
        ("cuda", Ok(number)) => Device::Cuda(number),
        ("hip", Ok(number)) => Device::Hip(number),
        _ => {
            let accepted = "cpu, interpreter, checker, or opencl, cuda or hip with a number such \
                            as cuda:1";
            let message = format!("the device is {name:?}, but must be {accepted}");
            return Err(errors::bad_argument(message));
        }
    })
}

/// Outside a job this starts no runtime.
fn first_of_kind(py: Python<'_>, name: &str) -> PyResult<usize> {
    let kind = DeviceKind::DEVICES.iter().find(|it| it.to_string() == name);
    let Some(&kind) = kind.filter(|_| anabranch_comm::rank_on_node().is_some()) else {
        return Ok(0);
    };
    let runtime = shared(py)?;
    Ok(py.detach(move || first_own(&runtime, kind)))
}
