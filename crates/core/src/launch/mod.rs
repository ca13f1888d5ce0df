//! A launch as plain data, and its submission as a task.

mod bound;

use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_devices::launch::{Device, Extent, Kernel};
use anabranch_engine::{Access, DeviceKind, Fault, Handle, Name, Runtime, TaskId};

pub(crate) use bound::BoundLaunch;

use crate::array::Shape;
use crate::choice::{Catalog, Eligible, Footprint, Kinds, Places, Subject, wants_host};
use crate::{Flow, Options, Private, Reducer};

/// A kernel, a box of items and the arguments.
#[derive(Clone)]
pub struct Launch {
    /// From a syntax tree, from IR, or from a vendor's source.
    pub kernel: Arc<Kernel>,
    /// The items, and their origin.
    pub extent: Extent,
    /// One for each parameter.
    pub arguments: Vec<Argument>,
}

/// What a task gives its kernel or its function.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum Argument {
    /// The bits of a number, and those of its imaginary part.
    Number {
        element: ElementType,
        bits: [u64; 2],
    },
    /// The flow's data. A kernel takes only arrays, and may write one unless the access only reads.
    Data(Access),
    /// A temporary array with unspecified contents. On the host, one that `is_fresh` is new memory,
    /// which is zero and may be kept. Any other is reused from task to task.
    Scratch {
        element: ElementType,
        shape: Shape,
        is_fresh: bool,
    },
    /// The result of a reduction that the task has declared. For an array it has that array's shape.
    /// For a number it may have any, and its elements are combined in order.
    Partial {
        target: Handle,
        reducer: Reducer,
        shape: Shape,
    },
}

impl Launch {
    fn accesses(&self) -> impl Iterator<Item = &Access> + Clone {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Data(access) => Some(access),
            _ => None,
        })
    }
}

impl Flow {
    /// Submits the task that has begun as `launch`, whose arrays become its accesses. Without a
    /// `device` the runtime chooses one.
    pub fn launch(
        &mut self,
        mut options: Options,
        launch: Launch,
        device: Option<Device>,
    ) -> TaskId {
        options.name_by_default(|| Name::Shared(launch.kernel.name().clone()));
        self.accesses.extend(launch.accesses());
        let mut bound = match self.bind(&launch, &options, device.unwrap_or_default(), None) {
            Ok(Some(bound)) => bound,
            Ok(None) => return self.submit_empty(options),
            Err(fault) => return self.refuse(options, fault),
        };
        self.keep_values_for(&mut bound);
        let runtime = self.engine.runtime();
        let is_spared = device.is_none()
            && options.kinds.has(DeviceKind::Cpu)
            && runtime.spares_devices(|| bound.is_small());
        let places = match places(
            &options,
            device.or(is_spared.then_some(Device::Cpu)),
            &runtime,
        ) {
            Ok(places) => places,
            Err(fault) => return self.refuse(options, fault),
        };
        // An interpreter's times say nothing of the CPU's.
        let is_timed =
            options.model().is_some() && device.is_none_or(|device| device == Device::Cpu);
        if places.devices() == Places::NONE && !is_timed {
            return bound.submit_on_host(self, options);
        }
        let variant = match bound.identify() {
            Ok(code) => Eligible {
                name: Name::Static("kernel"),
                code,
                shares_model: options.model().is_some(),
                places,
                stated: Default::default(),
            },
            Err(fault) => return self.refuse(options, fault),
        };
        let subject = Subject {
            name: options.model().map_or(launch.kernel.name(), Name::as_str),
            guide: None,
            threads: self.threads_for(&options),
        };
        let mut footprint = self.footprint(&launch.arguments);
        footprint.add_items(launch.extent.words());
        let candidates = Catalog::candidates(&runtime, subject, &[variant], &footprint);
        bound.submit(self, options, candidates)
    }

    /// Checks the handle of `argument`, and declares the reduction that it is, if it is one of an array.
    /// Unlike an access, that may overlap the task's others. Gives what a function would receive.
    #[track_caller]
    pub fn declare_private(&mut self, argument: &Argument) -> crate::Result<Option<Private>> {
        Ok(match argument {
            Argument::Number { .. } => None,
            Argument::Data(access) => self.engine.whole_bounds(access.handle).map(|_| None)?,
            &Argument::Scratch {
                element,
                ref shape,
                is_fresh,
            } => Some(Private::scratch(element, shape, is_fresh)),
            Argument::Partial {
                target, reducer, ..
            } => {
                self.engine.whole_bounds(*target)?;
                Some(Private::Partial(
                    self.reduce_array(*target, reducer.clone()),
                ))
            }
        })
    }

    /// What the time of a task with these arguments depends on.
    pub fn footprint(&self, arguments: &[Argument]) -> Footprint {
        let mut footprint = Footprint::default();
        for argument in arguments {
            match argument {
                Argument::Data(access) => {
                    if let Some(array) = self.engine.region(access.handle) {
                        footprint.add_array(array.element(), array.shape());
                    }
                }
                Argument::Partial {
                    target,
                    reducer,
                    shape,
                } => match (reducer.element(), self.engine.region(*target)) {
                    (element, Some(_)) => footprint.add_array(element, shape),
                    (element, None) => footprint.add_value(element.name(), element.size()),
                },
                Argument::Scratch {
                    element,
                    shape,
                    is_fresh: true,
                } => footprint.add_array(*element, shape),
                Argument::Scratch { .. } | Argument::Number { .. } => {}
            }
        }
        footprint
    }
}

/// Where a launch may run. That is nowhere for a device that the runtime lacks, which the kernel then
/// explains.
fn places(options: &Options, device: Option<Device>, runtime: &Runtime) -> Result<Places, Fault> {
    let kinds = options.usable_kinds();
    let places = match device.map(|device| Places::of(device, runtime)) {
        Some(Places::NONE) => return Ok(Places::NONE),
        Some(Places::HOST) => kinds.and(Kinds::CPU).places(runtime),
        Some(chosen) if device.is_some_and(|named| kinds.has(named.kind())) => chosen,
        Some(_) => Places::NONE,
        None => kinds.places(runtime),
    };
    match places.devices() {
        _ if places == Places::NONE => Err(options.no_worker()),
        devices if devices == Places::NONE || wants_host(runtime) => Ok(places),
        devices => Ok(devices),
    }
}
