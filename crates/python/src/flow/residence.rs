//! Where a `DeviceArray`'s parts are, between flows.

use std::sync::{Arc, Mutex};

use anabranch_engine::{self as engine, Mode};
use pyo3::prelude::*;

use crate::{errors, lock, runtime};

#[pyclass(frozen, module = "anabranch._native")]
pub struct Residence(Mutex<State>);

struct State {
    shared: Arc<engine::Residence>,
    /// That of the process whose devices these are. No other may call their drivers.
    generation: u64,
}

impl Residence {
    /// A child of `fork` can have the array only if the host holds all of it.
    pub fn shared(&self) -> PyResult<Arc<engine::Residence>> {
        let mut state = lock(&self.0);
        if state.generation != runtime::generation() {
            if !state.shared.is_at_home() {
                drop(state);
                let why = "this DeviceArray is on a device of the process that forked this one: \
                           call `copy_to_host()` before the fork, or start processes with `spawn`";
                return Err(errors::exception("Error", why));
            }
            *state = State::new();
        }
        Ok(state.shared.clone())
    }
}

#[pymethods]
impl Residence {
    #[new]
    fn new() -> Self {
        Self(Mutex::new(State::new()))
    }

    /// Lets the host read or write the array, or both. No flow may have it.
    #[pyo3(signature = (*, reads=true, writes=false))]
    fn bring_home(&self, py: Python<'_>, reads: bool, writes: bool) -> PyResult<()> {
        let mode = match (reads, writes) {
            (_, false) => Mode::Read,
            (true, true) => Mode::Update,
            (false, true) => Mode::Write,
        };
        let shared = self.shared()?;
        let brought = py.detach(|| shared.bring_home(mode));
        brought.map_err(|fault| errors::of_runtime(fault.of_host().into()))
    }
}

impl State {
    fn new() -> Self {
        Self {
            shared: Arc::default(),
            generation: runtime::generation(),
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if self.generation != runtime::generation() {
            std::mem::forget(self.shared.clone());
        }
    }
}
