//! Placement and coherence, on devices that are mocks.

mod followers;
mod misuse;
mod mock;
mod programs;
mod queueing;
mod scheduling;

use std::sync::Arc;

use self::mock::Mock;
use super::{Candidate, Candidates, Costs, Work};
use crate::policy::Scheduler;
use crate::{Access, Config, DeviceKind, Flow, Name, Runtime, TaskId, TaskOptions};

struct Stated(f64);

impl Costs for Stated {
    fn predict(&self) -> Option<f64> {
        Some(self.0)
    }
}

fn runtime(scheduler: Scheduler, device_memory: Option<usize>, mocks: &[Arc<Mock>]) -> Runtime {
    let config = Config {
        threads: Some(2),
        scheduler: Some(scheduler),
        device_memory,
        devices: Some(vec![DeviceKind::Cpu, DeviceKind::Cuda]),
        ..Config::default()
    };
    let runtime = Runtime::new(config).unwrap();
    runtime.device_set(|| mocks.iter().map(Mock::attach).collect());
    runtime
}

/// One variant, in each memory with its costs.
fn candidates(costs: impl IntoIterator<Item = (usize, Arc<dyn Costs>)>) -> Arc<Candidates> {
    let candidate = |(memory, costs)| Candidate {
        memory,
        variant: 0,
        name: Name::Static("only"),
        code: 0,
        costs,
    };
    Arc::new(Candidates::new(costs.into_iter().map(candidate).collect()))
}

fn stated_candidates(seconds: &[(usize, f64)]) -> Arc<Candidates> {
    candidates(
        seconds
            .iter()
            .map(|&(memory, s)| (memory, Arc::new(Stated(s)) as _)),
    )
}

#[allow(unsafe_code)]
fn submit(
    flow: &mut Flow,
    accesses: &[Access],
    candidates: &Arc<Candidates>,
    work: impl Work + 'static,
) -> TaskId {
    let mut options = TaskOptions::new("placed");
    // SAFETY: `work` borrows nothing.
    unsafe { flow.give_choice(accesses, &mut options, candidates.clone(), Box::new(work)) };
    flow.submit(accesses, options, |_| Ok(()))
}
