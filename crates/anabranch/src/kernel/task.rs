//! Launching on a flow's handles.

use anabranch_engine::{Fault, Name, Runtime};
use smallvec::SmallVec;

use super::call::{Code, KernelCall, OnHost};
use super::operands::declare;
use crate::choice::{Catalog, Footprint, Places, Subject, Way, wants_host};
use crate::{Device, Flow, Launch, Task, TaskArguments, With};

impl Flow<'_> {
    /// Submits a kernel as a task that is named after it. The task reads the arrays that the kernel
    /// takes by `&`, and updates those it takes by `&mut`.
    ///
    /// The runtime chooses the device, unless [`Launch::on`] or [`With::on_kinds`] does. On the
    /// host, idle threads help with a long launch.
    ///
    /// Whatever [`Runtime::launch`](crate::Runtime::launch) would return as an error makes the task
    /// fail, as does a written array that overlaps another.
    #[inline]
    #[track_caller]
    pub fn launch<P>(&mut self, launch: Launch<P>, arguments: impl TaskArguments<P>) -> Task {
        self.with().launch(launch, arguments)
    }
}

impl With<'_, '_> {
    /// Submits a kernel as the task. See [`Flow::launch`].
    pub fn launch<P>(mut self, launch: Launch<P>, arguments: impl TaskArguments<P>) -> Task {
        let (name, mut footprint) = (launch.kernel.name(), Footprint::default());
        let operands = declare(arguments, &mut self.measuring_binder(&mut footprint));
        footprint.add_items(launch.extent.words());
        let on_host = self.on_host(launch.device);
        let code = Code::Compiled(launch.kernel.family);
        let call = KernelCall::new(code, launch.extent, operands, on_host);
        self.submit_launch(Name::Static(name), launch.device, call, &footprint)
    }

    pub(crate) fn on_host(&self, device: Option<Device>) -> OnHost {
        OnHost {
            threads: self.threads(),
            device: device.unwrap_or_default(),
            runtime: self.flow.core.runtime(),
        }
    }

    /// How many threads may share the task.
    pub(crate) fn threads(&self) -> usize {
        match self.options.is_placed() {
            true => 1,
            false => self.flow.threads(),
        }
    }

    pub(crate) fn submit_launch(
        mut self,
        name: Name,
        device: Option<Device>,
        call: KernelCall,
        footprint: &Footprint,
    ) -> Task {
        if self.options.origin.name.as_str().is_empty() {
            self.options.origin.name = name.clone();
        }
        let runtime = self.flow.core.runtime();
        let places = match self.launch_places(device, &runtime) {
            Ok(places) if places.devices() == Places::NONE => return self.submit_on_host(call),
            Ok(places) => places,
            Err(fault) => return self.refuse(fault),
        };
        let way = call.check().map(|code| Way {
            name: Name::Static("kernel"),
            code,
            shares_model: false,
            places,
            stated: SmallVec::new(),
        });
        let subject = Subject {
            name: name.as_str(),
            guide: None,
            threads: self.threads(),
        };
        match way.map(|way| Catalog::menu(&runtime, subject, &[way], footprint)) {
            Ok(menu) if menu.shortcut().is_some() => self.submit_on_host(call),
            Ok(menu) => self.submit_choice(menu, call),
            Err(fault) => self.refuse(fault),
        }
    }

    /// None for a device that the runtime lacks, which its launch then explains.
    fn launch_places(&self, device: Option<Device>, runtime: &Runtime) -> Result<Places, Fault> {
        let places = match device.map(|device| Places::of(device, runtime)) {
            Some(Places::NONE) => return Ok(Places::NONE),
            Some(Places::HOST) => self.kinds().and(crate::choice::Kinds::CPU).places(runtime),
            Some(chosen) => self.kinds().places(runtime).and(chosen),
            None => self.kinds().places(runtime),
        };
        match places.devices() {
            _ if places == Places::NONE => Err(self.no_worker()),
            devices if devices == Places::NONE || wants_host(runtime) => Ok(places),
            devices => Ok(devices),
        }
    }

    pub(crate) fn submit_on_host(self, call: KernelCall) -> Task {
        match call.into_body() {
            Ok(body) => self.submit(body),
            Err(fault) => self.refuse(fault),
        }
    }
}
