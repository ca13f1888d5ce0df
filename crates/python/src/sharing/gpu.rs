//! The GPUs whose memory other libraries can use, and pieces of that memory.
//!
//! Ownership: a [`GpuMemory`] keeps its bytes allocated, and every array in it is checked to lie
//! within them. As with NumPy's arrays, the program keeps other threads off the elements.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_core::memory_of;
use anabranch_devices::driver::{Driver, Sharing, installed, why_unwanted};
use anabranch_devices::launch::Device;
use anabranch_engine::device::Allocation;
use anabranch_engine::{
    DeviceKind, Failure, Fault, Mirrored, Region, Runtime, SharedArray, take_replica,
};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use super::with_exception_aside;
use crate::errors::{self, bad_argument};
use crate::flow::{Datum, Residence};
use crate::runtime;
use crate::values::Array;

const KINDS: [DeviceKind; 2] = [DeviceKind::Cuda, DeviceKind::Hip];

/// A CUDA or HIP device.
#[pyclass(frozen, module = "anabranch._native")]
#[derive(Clone, Copy)]
pub struct Gpu {
    driver: &'static Arc<dyn Driver>,
    /// That of the process that may call the driver.
    generation: u64,
}

/// Bytes of a GPU's memory that another library also has.
#[pyclass(frozen, module = "anabranch._native")]
pub struct GpuMemory {
    #[pyo3(get)]
    gpu: Gpu,
    #[pyo3(get)]
    address: usize,
    bytes: usize,
    allocation: Arc<Allocation>,
    /// Whether we allocated it.
    is_ours: bool,
}

impl Gpu {
    fn all_of(kind: DeviceKind) -> Result<impl Iterator<Item = Self>, &'static str> {
        let generation = runtime::generation();
        Ok((installed(kind)?.iter()).map(move |driver| Self { driver, generation }))
    }

    pub fn device(&self) -> Device {
        Device::of(self.driver.info())
    }

    fn sharing(&self) -> &dyn Sharing {
        self.driver.sharing().expect("it is CUDA's or HIP's")
    }

    fn require_process(&self) -> PyResult<()> {
        let why = "this array is on a GPU of the process that forked this one: start processes \
                   with `spawn`";
        match self.generation == runtime::generation() {
            true => Ok(()),
            false => Err(errors::exception("Error", why)),
        }
    }

    /// Calls the driver, which may take long, without the interpreter.
    fn ask<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&dyn Sharing) -> Result<R, Failure> + Send,
    ) -> PyResult<R> {
        self.require_process()?;
        (py.detach(|| call(self.sharing()))).map_err(|why| errors::exception("Error", why))
    }

    /// The number of its memory in `runtime`.
    fn memory_in(&self, py: Python<'_>, runtime: &Runtime) -> PyResult<usize> {
        self.require_process()?;
        let device = self.device();
        py.detach(|| memory_of(device, runtime)).ok_or_else(|| {
            let why = why_unwanted(runtime, device.kind());
            let why = why.as_deref().unwrap_or("it did not start");
            bad_argument(format!("an array is on {device}, but {why}"))
        })
    }
}

#[pymethods]
impl Gpu {
    /// The one that has this number with the driver of `kind`, or else with Anabranch.
    #[staticmethod]
    fn find(py: Python<'_>, kind: &str, number: i32, by_driver: bool) -> PyResult<Self> {
        let is_it = |gpu: &Self| match by_driver {
            true => gpu.sharing().ordinal() == number,
            false => usize::try_from(number) == Ok(gpu.driver.info().number),
        };
        let found = py.detach(|| {
            let known = KINDS.into_iter().find(|known| known.to_string() == kind);
            let mut all = Self::all_of(known.ok_or("it is no GPU")?)?;
            all.find(is_it).ok_or("there is no such GPU")
        });
        found.map_err(|why| bad_argument(format!("{kind}:{number} cannot be used: {why}")))
    }

    /// The one in whose memory `address` is.
    #[staticmethod]
    fn holding(py: Python<'_>, address: usize) -> PyResult<Option<Self>> {
        for kind in KINDS {
            for gpu in py.detach(|| Self::all_of(kind)).into_iter().flatten() {
                if gpu.ask(py, |gpu| gpu.has(address))? {
                    return Ok(Some(gpu));
                }
            }
        }
        Ok(None)
    }

    /// Such as `cuda:0`.
    #[getter]
    fn name(&self) -> String {
        self.device().to_string()
    }

    #[getter]
    fn ordinal(&self) -> i32 {
        self.sharing().ordinal()
    }

    fn stream(&self, py: Python<'_>) -> PyResult<usize> {
        self.ask(py, |gpu| gpu.stream())
    }

    fn follow_own_stream(&self) {
        self.sharing().follow_own_stream();
    }

    fn follow_stream(&self, py: Python<'_>, stream: usize) -> PyResult<()> {
        // SAFETY: the protocol has the producer keep its stream for as long as its array.
        self.ask(py, |gpu| unsafe { gpu.follow_stream(stream) })
    }

    fn wait_for_all(&self, py: Python<'_>) -> PyResult<()> {
        self.ask(py, |gpu| gpu.wait_for_all())
    }

    /// The `bytes` from `address` on, which `owner` keeps allocated, if they are all this GPU's.
    fn wrap(
        &self,
        address: usize,
        bytes: usize,
        owner: Bound<'_, PyAny>,
    ) -> PyResult<Option<GpuMemory>> {
        let Some(end) = address.checked_add(bytes).filter(|_| bytes > 0) else {
            return Ok(None);
        };
        let is_there = self.ask(owner.py(), |gpu| gpu.has_all(address..end))?;
        Ok(is_there.then(|| GpuMemory {
            gpu: *self,
            address,
            bytes,
            // SAFETY: the driver has vouched for the bytes, and the protocols for their owner.
            allocation: unsafe { self.sharing().wrap(address, Box::new(owner.unbind())) },
            is_ours: false,
        }))
    }

    /// The room that `array` has here, with its value. No flow has it, and `residence` is dropped next.
    fn take(&self, residence: &Residence, array: Bound<'_, PyAny>) -> PyResult<GpuMemory> {
        let (py, residence) = (array.py(), residence.shared()?);
        let runtime = runtime::shared(py)?;
        let (memory, mut region) = (self.memory_in(py, &runtime)?, region_of(&array)?);
        let bytes = region.shape().iter().product::<usize>() * region.element().size();
        region.hold(Arc::new(array.unbind()));
        // SAFETY: the caller has seen that no flow has it.
        let take = move || unsafe { take_replica(&runtime, memory, &residence, region) };
        let allocation = self.ask(py, |_| take())?;
        Ok(GpuMemory {
            gpu: *self,
            address: self.sharing().address(&*allocation),
            bytes,
            allocation,
            is_ours: true,
        })
    }
}

impl GpuMemory {
    pub fn device(&self) -> Device {
        self.gpu.device()
    }

    /// For a flow on `runtime`: the array that is laid out as `mirror` is, from byte `first` on.
    pub fn array(
        &self,
        runtime: &Runtime,
        mirror: &Bound<'_, PyAny>,
        first: usize,
    ) -> PyResult<SharedArray> {
        self.require_within(mirror, first)?;
        Ok(SharedArray {
            memory: self.gpu.memory_in(mirror.py(), runtime)?,
            allocation: self.allocation.clone(),
            first,
        })
    }

    fn require_within(&self, mirror: &Bound<'_, PyAny>, first: usize) -> PyResult<()> {
        let array = Array::of(mirror.cast::<PyUntypedArray>()?);
        let array = array.map_err(|why| bad_argument(format!("the array is {why}")))?;
        let (span, at) = (array.span(), array.first.addr());
        let is_within = !span.is_empty()
            && at - span.start <= first
            && first.saturating_add(span.end - at) <= self.bytes;
        (is_within.then_some(())).ok_or_else(|| bad_argument("the array is not within its memory"))
    }

    fn copy(
        &self,
        mirror: &Bound<'_, PyAny>,
        first: usize,
        copy: fn(Mirrored) -> Result<(), Fault>,
    ) -> PyResult<()> {
        self.gpu.require_process()?;
        self.require_within(mirror, first)?;
        let (device, region) = (self.gpu.driver.clone(), region_of(mirror)?);
        // SAFETY: it lies within the allocation; see the module's rules.
        let array = unsafe { Mirrored::new(device, self.allocation.clone(), first, region) };
        let copied = mirror.py().detach(|| copy(array));
        copied.map_err(|fault| errors::of_runtime(fault.of_host().into()))
    }
}

#[pymethods]
impl GpuMemory {
    /// Copies to `mirror` the elements that are laid out as it is, from byte `first` on.
    fn download(&self, mirror: &Bound<'_, PyAny>, first: usize) -> PyResult<()> {
        self.copy(mirror, first, Mirrored::download)
    }

    /// The same the other way.
    fn upload(&self, mirror: &Bound<'_, PyAny>, first: usize) -> PyResult<()> {
        self.copy(mirror, first, Mirrored::upload)
    }
}

impl Drop for GpuMemory {
    fn drop(&mut self) {
        if self.gpu.generation != runtime::generation() {
            std::mem::forget(self.allocation.clone());
        } else if self.is_ours {
            // A consumer lets go with work still queued, and our next allocation may be this one.
            let wait = |py: Python<'_>| drop(self.gpu.wait_for_all(py));
            Python::try_attach(|py| with_exception_aside(py, || wait(py)));
        }
    }
}

fn region_of(array: &Bound<'_, PyAny>) -> PyResult<Region> {
    (Datum::describe(array)?.region).ok_or_else(|| bad_argument("expected a NumPy array"))
}
