//! Submitting a call of a codelet, and running the variant that is chosen.
//!
//! Ownership: this only passes its caller's promise about the task's body on.
#![allow(unsafe_code)]

use std::sync::{Arc, LazyLock};

use anabranch_devices::launch::Device;
use anabranch_engine::device::{self, DeviceInfo, Queueing, Report};
use anabranch_engine::place::{Candidates, Work};
use anabranch_engine::{Failure, Fault, Lease, Name, Room, Running, TaskId, Team};
use smallvec::SmallVec;

use super::{Call, Codelet, Variant};
use crate::choice::{Catalog, Eligible, Places, Subject, kind_of, wants_host};
use crate::launch::BoundLaunch;
use crate::{Flow, Footprint, Options};

/// A call on less is not worth the time and the memory that loading a vendor's BLAS takes.
const LEAST_BLAS_BYTES: f64 = (4 << 20) as f64;

/// How to run one variant.
#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost every launch an allocation"
)]
enum Run {
    /// The position of a variant that is the front end's function.
    Function(usize),
    Kernel(BoundLaunch),
}

#[allow(clippy::large_enum_variant, reason = "it is never stored")]
enum Decision {
    /// The engine will refuse the task for a handle.
    Invalid,
    Settled(Run),
    /// The engine chooses when the task is ready. There is a run for each of the candidates' variants.
    Open(Arc<Candidates>, Vec<Run>),
}

/// A task whose variant is still to be chosen.
struct OpenCall<F> {
    functions: Option<F>,
    runs: Vec<Run>,
    threads: usize,
}

impl Flow {
    /// Submits the task that has begun as a call of `codelet`. `footprint` has what it has declared.
    ///
    /// `functions` makes what runs the variants that are not kernels, given the position of one.
    ///
    /// # Safety
    /// As for [`Flow::submit`], of what `functions` gives.
    pub unsafe fn call<C: Call, F>(
        &mut self,
        mut options: Options,
        codelet: &Codelet,
        call: C,
        footprint: &mut Footprint,
        functions: impl FnOnce(C) -> F,
    ) -> TaskId
    where
        F: FnOnce(usize, &mut Team<'_>) -> Result<(), Fault> + Send,
    {
        let threads = self.threads_for(&options);
        match self.decide(&mut options, codelet, &call, footprint) {
            Err(fault) => self.refuse(options, fault),
            Ok(Decision::Invalid) => self.submit_empty(options),
            Ok(Decision::Settled(Run::Kernel(launch))) => launch.submit_on_host(self, options),
            Ok(Decision::Settled(Run::Function(variant))) => {
                let run = functions(call);
                let body =
                    move |running: &mut Running<'_>| run(variant, &mut running.team(threads));
                // SAFETY: the caller promises the same.
                unsafe { self.submit(options, body) }
            }
            Ok(Decision::Open(candidates, runs)) => {
                let functions = Some(functions(call));
                let work = OpenCall {
                    functions,
                    runs,
                    threads,
                };
                // SAFETY: the caller promises the same.
                unsafe { self.submit_choice(options, candidates, Box::new(work)) }
            }
        }
    }

    /// As [`Flow::submit`], for a function whose times are kept under the model that `options` name.
    ///
    /// # Safety
    /// As for [`Flow::submit`].
    pub unsafe fn submit_timed(
        &mut self,
        options: Options,
        footprint: &mut Footprint,
        body: Box<dyn FnOnce() -> Result<(), Fault> + Send + '_>,
    ) -> TaskId {
        static PLAIN: LazyLock<Codelet> = LazyLock::new(|| Codelet {
            variants: vec![Variant::function(Name::Static("function"))],
            ..Codelet::new(Name::Static(""))
        });
        if !options.kinds.has(anabranch_engine::DeviceKind::Cpu) {
            let fault = options.no_worker();
            return self.refuse(options, fault);
        }
        // SAFETY: the caller promises the same.
        unsafe {
            self.call(options, &PLAIN, (), footprint, |()| {
                |_, _: &mut Team<'_>| body()
            })
        }
    }

    fn decide(
        &mut self,
        options: &mut Options,
        codelet: &Codelet,
        call: &dyn Call,
        footprint: &mut Footprint,
    ) -> Result<Decision, Fault> {
        options.name_by_default(|| codelet.name.clone());
        options.task.color = options.task.color.or(codelet.color);
        let runtime = self.engine.runtime();
        let mut found = codelet.applicable(call, options, &runtime)?;
        // Where devices are in use, the scheduler has to know what keeps the host busy.
        let needs_time = self.engine.uses_devices() || options.model().is_some();
        if let [only] = found[..]
            && let variant = &codelet.variants[only.variant]
            && !(variant.is_kernel || needs_time)
        {
            return Ok(self.settle(options, &variant.name, Run::Function(only.variant)));
        }
        call.describe(footprint);
        if runtime.is_deterministic() && codelet.has_features {
            codelet.prefer(&mut found, footprint, &runtime);
        }
        let mut usable = SmallVec::<[(usize, Eligible, Run); 2]>::new();
        let may_spare_blas = found.len() > 1 && runtime.blas().is_none();
        for mut one in found {
            let Variant {
                name, uses_blas, ..
            } = &codelet.variants[one.variant];
            if *uses_blas && may_spare_blas && footprint.bytes() < LEAST_BLAS_BYTES {
                continue;
            }
            let (code, run) = match call.launch(one.variant) {
                None => (call.code(one.variant), Run::Function(one.variant)),
                Some(launch) => {
                    match self.bind(&launch, options, Device::Cpu, Some(name.as_str()))? {
                        None => return Ok(Decision::Invalid),
                        Some(bound) if !bound.suits_its_arrays() => continue,
                        Some(bound) => {
                            // Only our own compiler promises the same bits on every device.
                            if runtime.is_deterministic() && !launch.kernel.is_portable() {
                                one.places = one.places.first();
                            }
                            (bound.identify()?, Run::Kernel(bound))
                        }
                    }
                }
            };
            let eligible = Eligible {
                name: name.clone(),
                code,
                shares_model: codelet.model.is_some() || options.model().is_some(),
                places: one.places,
                stated: SmallVec::new(),
            };
            usable.push((one.variant, eligible, run));
        }
        for (_, _, run) in &mut usable {
            if let Run::Kernel(launch) = run {
                self.keep_values_for(launch);
            }
        }
        if !wants_host(&runtime) && usable.iter().any(|(_, v, _)| v.places != Places::HOST) {
            usable.retain(|(_, variant, _)| variant.places != Places::HOST);
            (usable.iter_mut())
                .for_each(|(_, variant, _)| variant.places = variant.places.devices());
        }
        if runtime.is_deterministic() {
            usable.truncate(1);
        }
        let mut variants = SmallVec::<[_; 2]>::new();
        let mut runs = Vec::with_capacity(usable.len());
        for (variant, mut eligible, run) in usable.drain(..) {
            let seconds = |memory| call.cost(variant, kind_of(memory, &runtime));
            eligible.stated = eligible.places.memories().map_while(seconds).collect();
            variants.push(eligible);
            runs.push(run);
        }
        let chosen = match &variants[..] {
            [] => return Err(codelet.no_variant(None)),
            [only] if only.places == Places::HOST && !needs_time => 0,
            _ => {
                let subject = Subject {
                    name: options.model().map_or(codelet.model_name(), Name::as_str),
                    guide: codelet.has_features.then_some(&codelet.guide),
                    threads: self.threads_for(options),
                };
                let candidates = Catalog::candidates(&runtime, subject, &variants, footprint);
                match candidates.shortcut() {
                    Some(chosen) => chosen,
                    None => return Ok(Decision::Open(candidates, runs)),
                }
            }
        };
        Ok(self.settle(options, &variants[chosen].name, runs.swap_remove(chosen)))
    }

    fn settle(&self, options: &mut Options, variant: &Name, run: Run) -> Decision {
        if self.engine.is_traced() {
            options.task.set_variant(variant.clone());
        }
        Decision::Settled(run)
    }
}

impl<F: FnOnce(usize, &mut Team<'_>) -> Result<(), Fault> + Send> Work for OpenCall<F> {
    fn prepare(&mut self, variant: usize, device: Option<&DeviceInfo>) -> Result<(), Failure> {
        match &mut self.runs[variant] {
            Run::Function(_) => Ok(()),
            Run::Kernel(launch) => launch.prepare(variant, device),
        }
    }

    fn run_on_host(&mut self, variant: usize, running: &mut Running<'_>) -> Result<(), Fault> {
        match &mut self.runs[variant] {
            Run::Function(variant) => {
                let run = self.functions.take().expect("this is the last call");
                run(*variant, &mut running.team(self.threads))
            }
            Run::Kernel(launch) => launch.run_on_host(variant, running),
        }
    }

    fn room(&self, variant: usize) -> Room {
        match &self.runs[variant] {
            Run::Function(_) => Room::default(),
            Run::Kernel(launch) => launch.room(variant),
        }
    }

    fn queue(
        &mut self,
        variant: usize,
        lease: &Lease<'_>,
        to: &mut Queueing<'_>,
    ) -> Result<(), Failure> {
        self.runs[variant].on_device().queue(variant, lease, to)
    }

    fn end_on_device(
        &mut self,
        variant: usize,
        device: &dyn device::Device,
        report: Option<&Report>,
    ) -> Result<(), Failure> {
        self.runs[variant]
            .on_device()
            .end_on_device(variant, device, report)
    }

    fn abandon(&mut self, variant: usize) {
        self.runs[variant].on_device().abandon(variant);
    }
}

impl Run {
    fn on_device(&mut self) -> &mut BoundLaunch {
        match self {
            Self::Function(_) => unreachable!("a function is offered only to the host"),
            Self::Kernel(launch) => launch,
        }
    }
}
