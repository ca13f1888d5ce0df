//! Calling a codelet: which variants apply, where each may run, and running the one that is chosen.
//!
//! Ownership: a closure's views are opened once, by the body of the task that they were bound for.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::device::DeviceInfo;
use anabranch_engine::place::{Setback, Work};
use anabranch_engine::{Fault, Lease, Running};
use anabranch_model::program_code;
use smallvec::SmallVec;

use super::offers::Offer;
use super::{Body, Closure, Codelet, Variant};
use crate::choice::{Catalog, Footprint, Places, Subject, Way, kind_of, wants_host};
use crate::kernel::call::KernelCall;
use crate::{Access, Flow, Result, Task, With};

type Ways = SmallVec<[Way; 2]>;

/// A call with all its ways to run.
struct Call<A: Access, P> {
    bound: A::Bound,
    parameter: P,
    runs: Vec<Run<A, P>>,
}

enum Run<A: Access, P> {
    /// With the threads that it may use.
    Closure(Arc<Closure<A, P>>, usize),
    Kernel(KernelCall),
}

impl<'env> Flow<'env> {
    /// Submits a task that runs `codelet`.
    #[track_caller]
    pub fn call<A: Access, P: Send + 'env>(
        &mut self,
        codelet: &Codelet<A, P>,
        accesses: A,
        parameter: P,
    ) -> Task {
        self.with().call(codelet, accesses, parameter)
    }
}

impl<'env> With<'_, 'env> {
    /// Submits a task that runs `codelet`. See [`Flow::call`].
    pub fn call<A: Access, P: Send + 'env>(
        mut self,
        codelet: &Codelet<A, P>,
        accesses: A,
        parameter: P,
    ) -> Task {
        let options = &mut self.options;
        if options.origin.name.as_str().is_empty() {
            options.origin.name = codelet.name.clone();
        }
        options.color = options.color.or(codelet.color);
        let runtime = self.flow.core.runtime();
        let demands = (self.kinds(), self.demands.as_deref());
        let mut offers = match codelet.offers((&accesses, &parameter), demands, &runtime) {
            Ok(offers) => offers,
            Err(fault) => {
                let _bound = accesses.bind(&mut self.binder());
                return self.refuse(fault);
            }
        };
        // Where devices are in use, the scheduler has to know what keeps the host busy.
        if let [(variant, _)] = offers[..]
            && let Body::Closure(closure) = &variant.body
            && !self.flow.core.uses_devices()
        {
            self.name_variant(&variant.name);
            let bound = accesses.bind(&mut self.binder());
            return self.submit_closure(closure.clone(), bound, parameter);
        }

        let mut footprint = Footprint::default();
        let bound = (accesses.clone()).bind(&mut self.measuring_binder(&mut footprint));
        if runtime.is_deterministic() && codelet.features.is_some() {
            codelet.describe((&accesses, &parameter), &mut footprint);
            codelet.prefer(&mut offers, &footprint, &runtime);
        }
        let (ways, mut runs) = match self.ways(codelet, &offers, (&accesses, &parameter)) {
            Ok(ways) => ways,
            Err(fault) => return self.refuse(fault),
        };
        let shortcut = match &ways[..] {
            [only] if only.places == Places::HOST && !self.flow.core.uses_devices() => Ok(0),
            _ => {
                codelet.describe((&accesses, &parameter), &mut footprint);
                let subject = Subject {
                    name: codelet.subject(),
                    guide: codelet.features.as_ref().map(|_| &*codelet.guide),
                    threads: self.threads(),
                };
                let menu = Catalog::menu(&runtime, subject, &ways, &footprint);
                menu.shortcut().ok_or(menu)
            }
        };
        let variant = match shortcut {
            Ok(variant) => variant,
            Err(menu) => {
                let call = Call {
                    bound,
                    parameter,
                    runs,
                };
                return self.submit_choice(menu, call);
            }
        };
        self.name_variant(&ways[variant].name);
        match runs.swap_remove(variant) {
            Run::Closure(closure, _) => self.submit_closure(closure, bound, parameter),
            Run::Kernel(kernel) => self.submit_on_host(kernel),
        }
    }

    /// The accesses have been declared. There is at least one way, and a run for each.
    fn ways<A: Access, P>(
        &mut self,
        codelet: &Codelet<A, P>,
        offers: &[Offer<'_, A, P>],
        (accesses, parameter): (&A, &P),
    ) -> Result<(Ways, Vec<Run<A, P>>), Fault> {
        let on_host = self.on_host(None);
        let (runtime, mut usable) = (&on_host.runtime, SmallVec::<[_; 2]>::new());
        for &(variant, places) in offers {
            let (run, code) = match &variant.body {
                Body::Closure(closure) => (
                    Run::Closure(closure.clone(), on_host.threads),
                    program_code(),
                ),
                Body::Kernel(launcher) | Body::Source(launcher) => {
                    let binder = &mut self.declared();
                    let kernel = launcher(accesses.clone(), parameter, binder, on_host.clone())?;
                    if !kernel.suits_its_arrays() {
                        continue;
                    }
                    let code = kernel.check()?;
                    (Run::Kernel(kernel), code)
                }
            };
            usable.push((variant, places, code, run));
        }
        if !wants_host(runtime) && usable.iter().any(|way| way.1 != Places::HOST) {
            usable.retain(|way| way.1 != Places::HOST);
            usable.iter_mut().for_each(|way| way.1 = way.1.devices());
        }
        if runtime.is_deterministic() {
            usable.truncate(1);
        }
        if usable.is_empty() {
            return Err(codelet.no_variant(None));
        }
        let describe = |(variant, mut places, code, run): (&Variant<A, P>, Places, _, _)| {
            // Only our own compiler promises the same bits on every device.
            if runtime.is_deterministic() && matches!(variant.body, Body::Source(_)) {
                places = places.first();
            }
            let cost = variant.terms.cost.as_ref().or(codelet.terms.cost.as_ref());
            let seconds = |memory| Some(cost?(accesses, parameter, kind_of(memory, runtime)));
            let way = Way {
                name: variant.name.clone(),
                code,
                shares_model: codelet.shared_model.is_some(),
                places,
                stated: (places.memories().map_while(seconds))
                    .map(|time| time.as_secs_f64())
                    .collect(),
            };
            (way, run)
        };
        Ok(usable.into_iter().map(describe).unzip())
    }

    fn name_variant(&mut self, name: &anabranch_engine::Name) {
        if self.flow.core.is_traced() {
            self.options.set_variant(name.clone());
        }
    }

    fn submit_closure<A: Access, P: Send + 'env>(
        self,
        closure: Arc<Closure<A, P>>,
        mut bound: A::Bound,
        parameter: P,
    ) -> Task {
        let threads = self.threads();
        self.submit(move |running| {
            // SAFETY: this is the body of the task that `bound` was bound for.
            let views = unsafe { A::open(&mut bound) }?;
            closure(views, &parameter, &mut running.team(threads)).map_err(Fault::task_failed)
        })
    }
}

impl<A: Access, P> Codelet<A, P> {
    /// Adds what the program says of a call to what its data shows.
    fn describe(&self, (accesses, parameter): (&A, &P), footprint: &mut Footprint) {
        if let Some(work) = &self.work {
            footprint.set_work(work(accesses, parameter));
        }
        if let Some(features) = &self.features {
            footprint.set_features(features(accesses, parameter));
        }
    }
}

impl<A: Access, P: Send> Work for Call<A, P> {
    fn prepare(&mut self, variant: usize, device: Option<&DeviceInfo>) -> Result<(), Setback> {
        match &mut self.runs[variant] {
            Run::Closure(..) => Ok(()),
            Run::Kernel(kernel) => kernel.prepare(variant, device),
        }
    }

    fn run_on_host(&mut self, variant: usize, running: &mut Running<'_>) -> Result<(), Fault> {
        match &mut self.runs[variant] {
            Run::Closure(closure, threads) => {
                // SAFETY: this is the task's body, and the engine's last call.
                let views = unsafe { A::open(&mut self.bound) }?;
                closure(views, &self.parameter, &mut running.team(*threads))
                    .map_err(Fault::task_failed)
            }
            Run::Kernel(kernel) => kernel.run_on_host(variant, running),
        }
    }

    fn temporaries(&self, variant: usize) -> Vec<usize> {
        match &self.runs[variant] {
            Run::Closure(..) => Vec::new(),
            Run::Kernel(kernel) => kernel.temporaries(variant),
        }
    }

    fn run_on_device(&mut self, variant: usize, lease: &Lease<'_>) -> Result<Duration, Setback> {
        match &mut self.runs[variant] {
            Run::Closure(..) => unreachable!("a closure is offered only to the host"),
            Run::Kernel(kernel) => kernel.run_on_device(variant, lease),
        }
    }
}
