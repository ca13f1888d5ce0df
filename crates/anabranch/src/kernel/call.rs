//! A kernel with its items and its operands, as the work of a task on the host or on a device.
//!
//! Ownership: each array operand is an access of the task, in a mode that allows writing if the
//! kernel may write it, and a written one is given once. The engine runs the task only if no written
//! array overlaps another, and keeps the arrays until the task and its helpers are done. A private
//! operand is the call's own, so the call lasts as long.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use anabranch_devices::launch::{
    Built, Extent, Failure, Family, Parameter, Plan, Raw, Resident, Source, Stage,
};
use anabranch_devices::{self as devices};
use anabranch_engine::device::{Allocation, DeviceInfo};
use anabranch_engine::place::{Setback, Work};
use anabranch_engine::{Fault, Handle, Lease, Region, Running, Runtime, packed_strides};
use anabranch_kernel::ElementType;
use anabranch_kernel::launch::Layout;
use smallvec::SmallVec;

use super::arguments::layout;
use crate::array::RegionPtr;
use crate::{Device, ErrorKind};

type PerOperand<T> = SmallVec<[T; 6]>;

/// One argument of a task's kernel, without its Rust type.
pub enum Operand {
    Number(ElementType, [u64; 2]),
    Array(Form, Home),
}

/// An array's type, and its layout on the host.
#[derive(Clone, Copy)]
pub struct Form {
    pub(super) element: ElementType,
    pub(super) axes: usize,
    pub(super) layout: Layout,
    pub(super) writable: bool,
}

pub enum Home {
    Flow(Handle, RegionPtr),
    Private(Box<dyn Private>),
}

/// A row-major array that only this task sees. Dropping it passes on its result, if it has one.
pub trait Private: Send {
    /// Whether its values matter before the kernel and after it.
    fn is_result(&self) -> bool;

    /// Sets it up on the host, and gives its first element.
    ///
    /// # Safety
    /// Only the body of the task that it was made for may call this.
    unsafe fn open(&mut self) -> Result<*mut u8, Fault>;

    /// Makes it as if it had not been opened.
    fn discard(&mut self);
}

#[derive(Clone)]
pub(crate) enum Code {
    Compiled(&'static Family),
    /// For a kernel that is made as the program runs, and freed.
    Shared(Arc<Family>),
    /// Its author has promised that it fits its operands.
    Own(Arc<Source>),
}

pub(crate) struct KernelCall {
    code: Code,
    extent: Extent,
    operands: Vec<Operand>,
    on_host: OnHost,
    prepared: Prepared,
}

/// How a task's kernel runs if it is not sent to a device.
#[derive(Clone)]
pub(crate) struct OnHost {
    pub(crate) runtime: Runtime,
    pub(crate) device: Device,
    pub(crate) threads: usize,
}

enum Prepared {
    Nothing,
    Plan(Plan<'static>),
    Built(Built),
}

impl Form {
    /// For an array of a flow.
    pub(crate) fn of(region: &Region, element: ElementType, writable: bool) -> Self {
        Self {
            element,
            axes: region.shape().len(),
            layout: layout(region.shape(), region.strides()),
            writable,
        }
    }

    fn shape(&self) -> &[usize] {
        &self.layout.shape[..self.axes]
    }

    fn bytes(&self) -> usize {
        (self.shape().iter().copied()).fold(self.element.size(), usize::saturating_mul)
    }

    fn on_device(&self) -> Layout {
        let strides = packed_strides(self.shape(), &self.layout.strides[..self.axes]);
        layout(self.shape(), &strides)
    }

    fn is_row_major_on_device(&self) -> bool {
        let packed = self.on_device();
        let long = (0..self.axes).filter(|&axis| packed.shape[axis] > 1);
        self.bytes() == 0 || long.rev().map(|axis| packed.strides[axis]).is_sorted()
    }
}

impl KernelCall {
    pub(crate) fn new(code: Code, extent: Extent, operands: Vec<Operand>, on_host: OnHost) -> Self {
        Self {
            code,
            extent,
            operands,
            on_host,
            prepared: Prepared::Nothing,
        }
    }

    /// What identifies its code, or why it can run nowhere.
    pub(crate) fn check(&self) -> Result<u64, Fault> {
        let family = match &self.code {
            Code::Compiled(family) => family,
            Code::Shared(family) => &**family,
            Code::Own(source) => return Ok(source.code()),
        };
        let checked = (family.validate(self.extent))
            .and_then(|_| family.fingerprint(&self.parameters(false), self.extent.is_grouped()));
        checked.map(|kernel| kernel.code).map_err(Failure::of_task)
    }

    /// A source of the user's own is told of no strides.
    pub(crate) fn suits_its_arrays(&self) -> bool {
        !matches!(self.code, Code::Own(_))
            || self.arrays().all(|(form, _)| form.is_row_major_on_device())
    }

    /// Compiles for the host, and gives the body of a task that has no choice.
    pub(crate) fn into_body(
        mut self,
    ) -> Result<impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'static, Fault> {
        self.prepare(0, None).map_err(Setback::into_fault)?;
        Ok(move |running: &mut Running<'_>| {
            let result = self.run_on_host(0, running);
            running.keep(self.operands);
            result
        })
    }

    fn arrays(&self) -> impl Iterator<Item = (&Form, &Home)> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Number(..) => None,
            Operand::Array(form, home) => Some((form, home)),
        })
    }

    fn privates(&mut self) -> impl Iterator<Item = (usize, &mut dyn Private)> {
        self.operands
            .iter_mut()
            .filter_map(|operand| match operand {
                Operand::Array(form, Home::Private(private)) => {
                    Some((form.bytes(), &mut **private as _))
                }
                _ => None,
            })
    }

    fn parameters(&self, on_device: bool) -> PerOperand<Parameter> {
        let parameter = |operand: &Operand| match operand {
            Operand::Number(element, _) => Parameter::scalar(*element),
            Operand::Array(form, _) => {
                let layout = if on_device {
                    form.on_device()
                } else {
                    form.layout
                };
                Parameter::array(form.element, form.axes, &layout, form.writable)
            }
        };
        self.operands.iter().map(parameter).collect()
    }

    /// Each operand on the device, as a `number` or an `array`.
    fn resident<'a, T>(
        &self,
        lease: &'a Lease<'_>,
        number: impl Fn(ElementType, [u64; 2]) -> T,
        array: impl Fn(&'a Allocation, Layout) -> T,
    ) -> PerOperand<T> {
        let mut temporaries = 0..;
        let each = self.operands.iter().map(|operand| match operand {
            Operand::Number(element, bits) => number(*element, *bits),
            Operand::Array(form, home) => {
                let allocation = match home {
                    Home::Flow(handle, _) => lease.array(*handle),
                    Home::Private(_) => temporaries.next().map(|index| lease.temporary(index)),
                };
                array(allocation.expect("it is declared"), form.on_device())
            }
        });
        each.collect()
    }

    fn launch(&mut self, lease: &Lease<'_>) -> Result<Duration, Setback> {
        let mut results = PerOperand::new();
        for (index, (bytes, private)) in self.privates().enumerate() {
            if private.is_result() {
                // SAFETY: this is the task's body.
                let first = unsafe { private.open() }.map_err(Setback::Fatal)?;
                // SAFETY: both it and its temporary have `bytes`.
                unsafe { lease.fill(index, first, bytes) }?;
                results.push((index, first, bytes));
            }
        }
        let ran = match &self.prepared {
            Prepared::Nothing => Ok(Duration::ZERO),
            Prepared::Plan(plan) => {
                let arguments =
                    self.resident(lease, |_, bits| Resident::Scalar(bits), Resident::Array);
                // SAFETY: the plan was made for this device and these layouts; see the module's rules.
                unsafe { plan.run_resident(&arguments) }
            }
            Prepared::Built(built) => {
                let arguments = self.resident(lease, Raw::Scalar, |array, _| Raw::Array(array));
                // SAFETY: it was built for this device, and its author vouches for the rest.
                unsafe { built.run(self.extent, &arguments) }
            }
        };
        let time = ran.map_err(setback)?;
        for (index, first, bytes) in results {
            // SAFETY: as for `fill`.
            let collected = unsafe { lease.collect(index, first, bytes) };
            collected.map_err(|error| Setback::Interrupted(Setback::from(error).into_fault()))?;
        }
        Ok(time)
    }
}

impl Work for KernelCall {
    fn prepare(&mut self, _: usize, info: Option<&DeviceInfo>) -> Result<(), Setback> {
        let device = info.map_or(self.on_host.device, Device::of);
        let runtime = &self.on_host.runtime;
        let plan = |family: &'static Family| {
            let parameters = self.parameters(info.is_some());
            let plan = family.plan(runtime, device, self.extent, &parameters);
            plan.map(|plan| plan.map_or(Prepared::Nothing, Prepared::Plan))
        };
        let prepared = match &self.code {
            Code::Own(source) => source.build(runtime, device).map(Prepared::Built),
            Code::Compiled(family) => plan(family),
            // SAFETY: the plan never leaves this call, which keeps the family.
            Code::Shared(family) => plan(unsafe { &*Arc::as_ptr(family) }),
        };
        self.prepared = prepared.map_err(setback)?;
        Ok(())
    }

    fn run_on_host(&mut self, _: usize, running: &mut Running<'_>) -> Result<(), Fault> {
        let open = |operand: &mut Operand| match operand {
            Operand::Number(_, bits) => Ok(devices::Argument::Scalar(*bits)),
            Operand::Array(form, home) => {
                let first = match home {
                    // SAFETY: this is the body of the task that declares it.
                    Home::Flow(_, region) => unsafe { region.get() }.address(),
                    // SAFETY: likewise.
                    Home::Private(private) => unsafe { private.open() },
                };
                first.map(|first| devices::Argument::Array(first, form.layout))
            }
        };
        let arguments =
            (self.operands.iter_mut().map(open)).collect::<Result<PerOperand<_>, _>>()?;
        let Prepared::Plan(plan) = self.prepared else {
            return Ok(());
        };
        // SAFETY: the plan was made for these layouts; see the module's rules.
        unsafe { plan.run_as_task(running, self.on_host.threads, &arguments) }
    }

    fn temporaries(&self, _: usize) -> Vec<usize> {
        let private = self
            .arrays()
            .filter(|(_, home)| matches!(home, Home::Private(_)));
        private.map(|(form, _)| form.bytes()).collect()
    }

    fn run_on_device(&mut self, _: usize, lease: &Lease<'_>) -> Result<Duration, Setback> {
        let launched = self.launch(lease);
        if launched.is_err() {
            self.privates().for_each(|(_, private)| private.discard());
        }
        launched
    }
}

fn setback(failure: Failure) -> Setback {
    let setback = match failure.stage() {
        Stage::Invalid | Stage::Faulted => Setback::Fatal,
        Stage::NotStarted if failure.kind() == ErrorKind::Device => Setback::NotStarted,
        Stage::NotStarted => Setback::Unfit,
        Stage::OutOfMemory => Setback::Full,
        Stage::Interrupted => Setback::Interrupted,
    };
    setback(failure.of_task())
}
