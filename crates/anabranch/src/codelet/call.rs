//! Calling a codelet: the core asks its closures about the call, and runs one of its functions.
//!
//! Ownership: a function's views are opened once, by the body of the task that they were bound for.

use anabranch_core::{self as core, Footprint};
use anabranch_engine::{ElementType, Fault};

use super::Codelet;
use crate::{Access, DeviceKind, Flow, Task, Team, With};

struct TypedCall<'c, A: Access, P> {
    codelet: &'c Codelet<A, P>,
    accesses: A,
    parameter: P,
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
        let mut footprint = Footprint::default();
        let mut bound = (accesses.clone()).bind(&mut self.measuring_binder(&mut footprint));
        let functions = |TypedCall { parameter, .. }: TypedCall<'_, A, P>| {
            let functions = codelet.functions.clone();
            move |variant: usize, team: &mut Team<'_>| {
                let function = functions[variant].as_ref().expect("it has no launch");
                // SAFETY: this is the body of the task that `bound` was bound for.
                let views = unsafe { A::open(&mut bound) }?;
                function(views, &parameter, team).map_err(Fault::task_failed)
            }
        };
        let call = TypedCall {
            codelet,
            accesses,
            parameter,
        };
        let flow = &mut self.flow.core;
        // SAFETY: the parameter borrows for `'env`, which outlasts every task of the flow.
        let task =
            unsafe { flow.call(self.options, &codelet.core, call, &mut footprint, functions) };
        self.afterwards.apply(self.flow, task)
    }
}

impl<A: Access, P> core::Call for TypedCall<'_, A, P> {
    fn applies(&self, variant: Option<usize>) -> bool {
        let terms = variant.map_or(&self.codelet.shared, |variant| &self.codelet.terms[variant]);
        (terms.tests.iter()).all(|test| test(&self.accesses, &self.parameter))
    }

    fn workspace(&self, variant: usize) -> usize {
        let bytes = self.codelet.terms[variant].workspace.as_ref();
        bytes.map_or(0, |bytes| bytes(&self.accesses, &self.parameter))
    }

    fn cost(&self, variant: usize, kind: DeviceKind) -> Option<f64> {
        let cost = self.codelet.terms[variant].cost.as_ref()?;
        Some(cost(&self.accesses, &self.parameter, kind).as_secs_f64())
    }

    fn describe(&self, footprint: &mut Footprint) {
        if let Some(work) = &self.codelet.work {
            footprint.set_work(work(&self.accesses, &self.parameter));
        }
        if let Some(features) = &self.codelet.features {
            footprint.features = features(&self.accesses, &self.parameter);
        }
    }

    fn launch(&self, variant: usize) -> Option<core::Launch> {
        let launch = self.codelet.terms[variant].launch.as_ref()?;
        let mut launch = launch(&self.accesses, &self.parameter);
        if launch.kernel.is_library()
            && let bytes @ 1.. = self.workspace(variant)
        {
            launch.arguments.push(core::Argument::Scratch {
                element: ElementType::U8,
                shape: [bytes][..].into(),
                is_fresh: false,
            });
        }
        Some(launch)
    }
}
