//! For front ends in other languages, which know types and accesses only as they run. Nothing here
//! is a stable interface.
//!
//! Ownership: the front end answers for what tasks do with their data, and for a [`Call`]'s fit.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_devices::launch::{Extent, Family};
use anabranch_engine::{self as engine, Fault, Name};
use anabranch_kernel::ElementType;

use crate::access::Binder;
use crate::array::RegionPtr;
use crate::choice::{Footprint, Places};
use crate::kernel::call::{Code, Form, Home, KernelCall, OnHost, Operand};
use crate::ranks::Communicator;
use crate::sealed::Sealed;
use crate::{Access, Codelet, Device, ErrorKind, Flow, Result, Runtime, Task, With};

/// The runtime that `core` is.
pub fn runtime(core: engine::Runtime) -> Runtime {
    Runtime(core)
}

/// The communicator that `core` is.
pub fn communicator(core: anabranch_comm::Communicator) -> Communicator {
    Communicator(core)
}

/// An empty flow on all of `ranks`, each of which calls this.
pub fn distributed_flow(runtime: engine::Runtime, ranks: &Communicator) -> Result<engine::Flow> {
    Runtime(runtime).open_on(ranks)
}

/// The rank that runs `task`.
pub fn rank_of(task: Task) -> usize {
    task.0.rank()
}

/// A flow that is a value, and that any thread can wait for.
pub struct OwnedFlow(Flow<'static>);

// SAFETY: only `then` callbacks and pending merges are not `Send`, and `with` forbids both.
unsafe impl Send for OwnedFlow {}

impl OwnedFlow {
    pub fn new(core: engine::Flow) -> Self {
        Self(Flow::new(core))
    }

    pub fn core(&mut self) -> &mut engine::Flow {
        &mut self.0.core
    }

    /// # Safety
    /// The task has no `then` callback, and its accesses are [`Accesses`].
    pub unsafe fn with(&mut self) -> With<'_, 'static> {
        self.0.with()
    }

    pub fn wait(&mut self, task: Task) -> Result {
        self.0.wait(task)
    }

    /// Whether `task` is done once it no longer needs a tag that nothing completes, and if so
    /// whether it succeeded. A failure is left for another wait to return.
    pub fn outcome(&mut self, task: Task, even_if_stuck: bool) -> Option<bool> {
        let core = self.core();
        (even_if_stuck || core.wait_unless_stuck(task.0)).then(|| core.settle(task.0))
    }

    /// As [`Flow::prefetch`].
    pub fn prefetch(&mut self, array: engine::Handle, device: Device) -> Result {
        let core = self.core();
        let memory = Places::of(device, &core.runtime()).memories().next();
        memory.map_or(Ok(()), |memory| core.prefetch(array, memory))
    }

    /// Waits for every task, and brings the arrays home.
    pub fn finish(self) -> Result {
        self.0.finish(Ok(()))
    }
}

/// A task's accesses. Its body finds the data by itself.
#[derive(Clone)]
pub struct Accesses(pub Vec<engine::Access>);

impl Sealed for Accesses {}

impl Access for Accesses {
    type View<'t> = ();
    type Bound = ();

    fn bind(self, binder: &mut Binder<'_>) {
        if let Some(footprint) = &mut binder.footprint {
            for region in self.0.iter().filter_map(|a| binder.core.region(a.handle)) {
                let element = region.element();
                footprint.add_elements(element.name(), element.size(), region.shape());
            }
        }
        binder.pending.accesses.extend(self.0);
    }

    unsafe fn open((): &mut ()) -> Result<(), Fault> {
        Ok(())
    }
}

/// A kernel with its items and its arguments.
#[derive(Clone)]
pub struct Call {
    pub family: Arc<Family>,
    pub extent: Extent,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy)]
pub enum Argument {
    Number(ElementType, [u64; 2]),
    Array {
        handle: engine::Handle,
        element: ElementType,
        writable: bool,
    },
}

impl Call {
    fn operate(&self, core: &engine::Flow, on_host: OnHost) -> Result<KernelCall, Fault> {
        let operand = |argument: &Argument| match *argument {
            Argument::Number(element, bits) => Ok(Operand::Number(element, bits)),
            Argument::Array {
                handle,
                element,
                writable,
            } => {
                let gone = || Fault::new(ErrorKind::InvalidHandle, "uses data that was released");
                let region = core.region(handle).ok_or_else(gone)?;
                let home = Home::Flow(handle, RegionPtr::new(region));
                Ok(Operand::Array(Form::of(region, element, writable), home))
            }
        };
        let operands = (self.arguments.iter().map(operand)).collect::<Result<_, Fault>>()?;
        let code = Code::Shared(self.family.clone());
        Ok(KernelCall::new(code, self.extent, operands, on_host))
    }

    /// Submits it as [`With::launch`] would.
    ///
    /// # Safety
    /// Each array has 1 to 4 axes of its stated type, and is among `accesses` in a mode that allows
    /// writing if it is writable. A writable one is given once.
    pub unsafe fn submit(
        &self,
        mut with: With<'_, 'static>,
        accesses: Accesses,
        device: Option<Device>,
    ) -> Task {
        let mut footprint = Footprint::default();
        accesses.bind(&mut with.measuring_binder(&mut footprint));
        footprint.add_items(self.extent.words());
        let name = Name::Shared(self.family.name().into());
        match self.operate(&with.flow.core, with.on_host(device)) {
            Ok(call) => with.submit_launch(name, device, call, &footprint),
            Err(fault) => with.refuse(fault),
        }
    }

    /// Makes it a variant of `codelet`.
    ///
    /// # Safety
    /// As for [`Self::submit`], with the accesses of every call of the codelet.
    pub unsafe fn add_to(self, codelet: Codelet<Accesses>, name: String) -> Codelet<Accesses> {
        let launcher =
            move |_, (): &(), binder: &mut Binder<'_>, on_host| self.operate(binder.core, on_host);
        codelet.untyped_kernel(name, Arc::new(launcher))
    }
}
