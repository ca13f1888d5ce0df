//! A launch that has been checked against its task, and that runs on the host or on a device.
//!
//! Ownership: each of the flow's arrays is an access of the task, in a mode that allows writing if
//! the kernel may write it, and a written one is given once. The engine runs the task only if no
//! written array overlaps another, and keeps the arrays until the task and its helpers are done. A
//! private array is the launch's own, so the launch lasts as long.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_devices::launch::{self as devices, Array, Device, Extent, Kernel, Queued, Replaced};
use anabranch_engine::device::{self, DeviceInfo, Queueing, Report};
use anabranch_engine::place::{Candidates, Work};
use anabranch_engine::{
    Access, ErrorKind, Failure, Fault, Handle, Lease, Mode, Room, Running, Runtime, Stage, TaskId,
    View,
};
use smallvec::SmallVec;

use super::{Argument, Launch};
use crate::array::{RegionPtr, for_kernel, row_major};
use crate::reduce::{Left, Site};
use crate::{Catalog, Flow, Options, Partial, Private};

const SMALL_ITEMS: u64 = 4096;
const SMALL_BYTES: usize = 256 << 10;

type PerArgument<T> = SmallVec<[T; 6]>;

pub(crate) struct BoundLaunch {
    kernel: Arc<Kernel>,
    extent: Extent,
    arguments: Vec<devices::Argument<Memory>>,
    replaced: SmallVec<[Replaced; 2]>,
    privates: Vec<Private>,
    runtime: Runtime,
    /// How it runs if it is not sent to a device, and on how many threads.
    on_host: Device,
    threads: usize,
    queued: Queued,
    /// While it is queued: what it leaves on the device of each partial array.
    results: Vec<Left>,
}

#[derive(Clone, Copy)]
enum Memory {
    Flow(Handle, RegionPtr),
    /// A position in the launch's private arrays, which on a device are its first temporaries.
    Private(usize),
}

impl Flow {
    /// Checks `launch` against what the task has declared. It gives `None` if the engine will refuse
    /// the task for a handle. `variant` names the launch, if it is one of a codelet's.
    pub(crate) fn bind(
        &self,
        launch: &Launch,
        options: &Options,
        on_host: Device,
        variant: Option<&str>,
    ) -> Result<Option<BoundLaunch>, Fault> {
        let mismatch = |problem: &str| {
            let name = variant.unwrap_or(launch.kernel.name());
            let message = format!("cannot run: its variant {name:?} {problem}");
            Fault::new(ErrorKind::SignatureMismatch, message)
        };
        // A launch's arrays are its accesses, so there the engine finds those that are given twice.
        if let Some(problem) = variant.and_then(|_| self.compare_with_accesses(launch)) {
            return Err(mismatch(problem));
        }
        let mut arguments = Vec::with_capacity(launch.arguments.len());
        let (mut replaced, mut operators) = (SmallVec::new(), PerArgument::new());
        let (mut privates, mut merges) = (Vec::new(), Vec::from_iter(&self.merges));
        for argument in &launch.arguments {
            let (private, element, shape) = match argument {
                &Argument::Number { element, bits } => {
                    arguments.push(devices::Argument::Number { element, bits });
                    continue;
                }
                // Nothing orders such an access.
                Argument::Data(access) if access.mode == Mode::Reduce => {
                    return Err(mismatch(UNDECLARED));
                }
                &Argument::Data(Access { handle, mode, .. }) => {
                    let Some(region) = self.engine.region(handle) else {
                        return match self.engine.whole_bounds(handle) {
                            Ok(_) => Err(mismatch("gives its kernel data that is not an array")),
                            Err(_) => Ok(None),
                        };
                    };
                    let (memory, shape) =
                        (Memory::Flow(handle, self.locate(handle)), region.shape());
                    let writable = mode != Mode::Read;
                    if mode == Mode::Write {
                        let (position, is_unset) = (arguments.len(), false);
                        replaced.push(Replaced { position, is_unset });
                    }
                    let strides = region.strides();
                    arguments.push(array(memory, region.element(), shape, strides, writable));
                    continue;
                }
                Argument::Scratch {
                    element,
                    shape,
                    is_fresh,
                } => (
                    Private::scratch(*element, shape, *is_fresh),
                    *element,
                    shape,
                ),
                Argument::Partial {
                    target,
                    reducer,
                    shape,
                } => {
                    let index = merges.iter().position(|merge| merge.target == *target);
                    let merge = merges.remove(index.ok_or_else(|| mismatch(UNDECLARED))?);
                    let partial = Partial::new(reducer.clone(), shape.clone(), merge);
                    if self.engine.region(*target).is_some_and(|total| {
                        (total.element(), total.shape()) != (reducer.element(), shape)
                    }) {
                        return Err(mismatch("reduces an array of another type or shape"));
                    }
                    operators.extend(reducer.name.map(|name| (arguments.len(), name)));
                    (Private::Partial(partial), reducer.element(), shape)
                }
            };
            let memory = Memory::Private(privates.len());
            arguments.push(array(memory, element, shape, &row_major(shape), true));
            privates.push(private);
        }
        if !merges.is_empty() {
            return Err(mismatch(LEFT_OUT));
        }
        let mut bound = BoundLaunch {
            kernel: launch.kernel.clone(),
            extent: launch.extent,
            arguments,
            replaced,
            privates,
            runtime: self.engine.runtime(),
            on_host,
            threads: self.threads_for(options),
            queued: Queued::default(),
            results: Vec::new(),
        };
        if !operators.is_empty() {
            bound.use_slots(&operators).map_err(Failure::of_task)?;
        }
        Ok(Some(bound))
    }

    /// Makes an update of each `write` whose old values `launch` may read, if it has them all.
    pub(crate) fn keep_values_for(&mut self, launch: &mut BoundLaunch) {
        for Replaced { position, is_unset } in &mut launch.replaced {
            if let devices::Argument::Array(array) = &launch.arguments[*position]
                && let Memory::Flow(handle, _) = array.memory
                && (launch.kernel).needs_old_values(launch.extent, &launch.arguments, *position)
            {
                *is_unset = !self.engine.has_value(handle);
                if *is_unset {
                    continue;
                }
                let is_it = |one: &&mut Access| (one.handle, one.mode) == (handle, Mode::Write);
                (self.accesses.iter_mut().filter(is_it)).for_each(|one| one.mode = Mode::Update);
            }
        }
    }

    /// What is wrong with a variant's arrays, if anything.
    fn compare_with_accesses(&self, launch: &Launch) -> Option<&'static str> {
        let given = launch.accesses();
        let is_same = |a: &Access, b: &Access| (a.handle, a.mode) == (b.handle, b.mode);
        let times_given = |access| given.clone().filter(|other| is_same(access, other)).count();
        let is_declared = |access| self.accesses.iter().any(|other| is_same(access, other));
        if !given.clone().all(is_declared) {
            return Some(UNDECLARED);
        }
        (self.accesses.iter()).find_map(|access| match (access.mode, times_given(access)) {
            (Mode::Write, 0) => Some(LEFT_OUT),
            (Mode::Write | Mode::Update, 2..) => Some("gives its kernel written data twice"),
            _ => None,
        })
    }
}

fn array(
    memory: Memory,
    element: ElementType,
    shape: &[usize],
    strides: &[isize],
    writable: bool,
) -> devices::Argument<Memory> {
    devices::Argument::Array(for_kernel(memory, element, shape, strides, writable))
}

const UNDECLARED: &str = "gives its kernel data that the codelet does not declare that way";
const LEFT_OUT: &str = "leaves out data that the codelet writes or reduces";

impl BoundLaunch {
    /// If its items would race for an array that they reduce, makes it a launch of slots.
    fn use_slots(&mut self, operators: &[(usize, &'static str)]) -> Result<(), Failure> {
        let Some(slots) = (self.kernel).slots(self.extent, &self.arguments, operators)? else {
            return Ok(());
        };
        for &(position, copies) in &slots.copies {
            if let Some(one) = self.arguments[position].array()
                && let Memory::Private(index) = one.memory
                && let Private::Partial(partial) = &mut self.privates[index]
            {
                let shape = partial.multiply(copies, one.shape());
                self.arguments[position] =
                    array(one.memory, one.element, shape, &row_major(shape), true);
            }
        }
        self.arguments.extend(slots.numbers());
        (self.kernel, self.extent) = (slots.kernel, slots.extent);
        Ok(())
    }

    /// What identifies its code, or why it can run nowhere.
    pub(crate) fn identify(&self) -> Result<u64, Fault> {
        (self.kernel.identify(self.extent, &self.arguments)).map_err(Failure::of_task)
    }

    /// Whether it has too few items and bytes for a device to be of much use.
    pub(crate) fn is_small(&self) -> bool {
        let sizes = self.extent.words().into_iter().map(|size| size.max(1));
        let arrays = self.arguments.iter().filter_map(devices::Argument::array);
        sizes.fold(1, u64::saturating_mul) <= SMALL_ITEMS
            && arrays.map(Array::bytes).fold(0, usize::saturating_add) <= SMALL_BYTES
    }

    pub(crate) fn suits_its_arrays(&self) -> bool {
        self.kernel.suits(&self.arguments)
    }

    /// Compiles it now, and submits it as a task that has no choice.
    pub(crate) fn submit_on_host(mut self, flow: &mut Flow, options: Options) -> TaskId {
        if let Err(failure) = self.prepare(0, None) {
            return flow.refuse(options, failure.of_task());
        }
        let body = move |running: &mut Running<'_>| {
            let result = self.run_on_host(0, running);
            if !self.privates.is_empty() {
                running.keep(self.privates);
            }
            result
        };
        // SAFETY: the body borrows nothing.
        unsafe { flow.submit(options, body) }
    }

    /// Submits it as a task that runs as one `among` its candidates, which may leave no choice.
    pub(super) fn submit(
        self,
        flow: &mut Flow,
        options: Options,
        among: Arc<Candidates>,
    ) -> TaskId {
        match among.shortcut() {
            Some(_) => self.submit_on_host(flow, options),
            // SAFETY: it borrows nothing.
            None => unsafe { flow.submit_choice(options, among, Box::new(self)) },
        }
    }

    /// The arguments that are its private arrays, in order.
    fn private_arrays(
        arguments: &[devices::Argument<Memory>],
    ) -> impl Iterator<Item = &Array<Memory>> {
        let arrays = arguments.iter().filter_map(devices::Argument::array);
        arrays.filter(|array| matches!(array.memory, Memory::Private(_)))
    }

    /// Its partial arrays, each with the index of its temporary.
    fn partials(privates: &mut [Private]) -> impl Iterator<Item = (usize, &mut Partial)> {
        let all = privates.iter_mut().enumerate();
        all.filter_map(|(index, private)| Some((index, private.partial()?)))
    }

    /// Queues its kernel between those that fill and fold its partial arrays.
    fn queue_leased(&mut self, site: &mut Site) -> Result<(), Failure> {
        let mut has_filled = false;
        let filled = Self::partials(&mut self.privates).try_for_each(|(index, partial)| {
            // SAFETY: `room` asked for the temporary.
            unsafe { partial.fill(site, index) }.map(|()| has_filled = true)
        });
        if let Err(failure) = filled.and_then(|()| self.queue_kernel(site.lease, site.queueing)) {
            // It has changed only its temporaries, and may run again once they are out of use.
            if has_filled && failure.stage() != Stage::Interrupted {
                let end = site.lease.device().record(site.queueing.stream);
                end.wait().map_err(Failure::interrupted)?;
            }
            return Err(failure);
        }
        let mut spare = self.privates.len()..;
        for (index, partial) in Self::partials(&mut self.privates) {
            let work = partial.work_bytes().and_then(|_| spare.next());
            // SAFETY: `room` asked for both, in this order.
            self.results
                .push(unsafe { partial.fold(site, index, work) });
        }
        Ok(())
    }

    fn queue_kernel(
        &mut self,
        lease: &Lease<'_>,
        queueing: &mut Queueing<'_>,
    ) -> Result<(), Failure> {
        let locate = |array: &Array<Memory>| match array.memory {
            Memory::Flow(handle, _) => lease.array(handle).expect("all are declared"),
            Memory::Private(index) => View {
                allocation: &**lease.temporary(index),
                offset: 0,
                strides: &[],
            },
        };
        let mut arguments = PerArgument::new();
        for argument in &self.arguments {
            arguments.push(argument.on_device(locate));
        }
        let (kernel, device) = (&self.kernel, Device::of(lease.device().info()));
        // SAFETY: the task has the arrays on this device until it has ended; see the module's rules.
        self.queued =
            unsafe { kernel.queue(&self.runtime, device, self.extent, &arguments, queueing) }?;
        Ok(())
    }
}

impl Work for BoundLaunch {
    fn prepare(&mut self, _: usize, info: Option<&DeviceInfo>) -> Result<(), Failure> {
        let (kernel, device) = (&self.kernel, info.map_or(self.on_host, Device::of));
        kernel.prepare(&self.runtime, device, self.extent, &self.arguments)?;
        if kernel.has_fallen_back() && device == Device::Cpu {
            let code = kernel.identify(self.extent, &self.arguments)?;
            Catalog::of(&self.runtime).note_interpreted(code);
        }
        if info.is_some() {
            let mut partials = Self::partials(&mut self.privates);
            partials.try_for_each(|(_, partial)| partial.prepare(&self.runtime, device))?;
        }
        Ok(())
    }

    fn run_on_host(&mut self, _: usize, running: &mut Running<'_>) -> Result<(), Fault> {
        let mut arguments = PerArgument::new();
        for argument in &self.arguments {
            arguments.push(argument.try_map(|array| match array.memory {
                // SAFETY: this is the body of the task that declares it.
                Memory::Flow(_, region) => unsafe { region.get() }.address(),
                Memory::Private(index) => self.privates[index].open()?.address(),
            })?);
        }
        let (kernel, runtime) = (&self.kernel, &self.runtime);
        let (device, extent, threads) = (self.on_host, self.extent, self.threads);
        if device == Device::Checker {
            // SAFETY: the task has the arrays; see the module's rules.
            let checked = unsafe { kernel.check(runtime, extent, &arguments, &self.replaced) };
            return checked.map_err(Failure::of_task);
        }
        // SAFETY: the task has the arrays until it completes; see the module's rules.
        unsafe { kernel.run_as_task(runtime, device, extent, &arguments, running, threads) }
    }

    fn room(&self, _: usize) -> Room {
        Room {
            temporaries: Self::private_arrays(&self.arguments)
                .map(Array::bytes)
                .chain(self.privates.iter().filter_map(Private::work_bytes))
                .collect(),
            is_packed: self.kernel.needs_packed(&self.arguments),
        }
    }

    fn queue(&mut self, _: usize, lease: &Lease<'_>, to: &mut Queueing<'_>) -> Result<(), Failure> {
        if self.privates.is_empty() {
            return self.queue_kernel(lease, to);
        }
        self.queue_leased(&mut Site {
            runtime: &self.runtime.clone(),
            lease,
            queueing: to,
        })
    }

    fn end_on_device(
        &mut self,
        _: usize,
        _: &dyn device::Device,
        report: Option<&Report>,
    ) -> Result<(), Failure> {
        self.queued.outcome(report, &self.arguments)?;
        for ((_, partial), left) in Self::partials(&mut self.privates).zip(self.results.drain(..)) {
            // SAFETY: they are in the same order, and the launch has ended.
            unsafe { partial.collect(left) }?;
        }
        Ok(())
    }

    fn abandon(&mut self, _: usize) {
        self.results.clear();
        Self::partials(&mut self.privates).for_each(|(_, partial)| partial.abandon());
    }
}
