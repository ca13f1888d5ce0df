//! The three directions as codelets, with a variant for each algorithm.

use std::panic::Location;
use std::sync::{Arc, OnceLock};

use anabranch::{Array, BoxError, Codelet, DeviceKind, Read, Runtime, Team, Write};
use ndarray::{ArrayView4, ArrayViewMut4, Ix4};

use crate::cpu::Forward;
use crate::cpu::backward_data::BackwardData;
use crate::cpu::backward_filter::BackwardFilter;
use crate::layer::Prepared;
use crate::problem::Problem;
use crate::{Algorithm, blas, default_model, features, portable};

/// The key of stored models. Raise it when an algorithm's speed changes.
const LIBRARY: &str = "anabranch-conv 1";

pub(crate) type Tensor = Array<f32, Ix4>;
pub(crate) type Accesses = (Read<Tensor>, Read<Tensor>, Write<Tensor>);
type Views<'a> = (
    ArrayView4<'a, f32>,
    ArrayView4<'a, f32>,
    ArrayViewMut4<'a, f32>,
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    BackwardData,
    BackwardFilter,
}

/// What a task is asked to compute, besides its arrays.
#[derive(Clone)]
pub(crate) struct Workload {
    pub problem: Problem,
    pub threads: usize,
    pub caller: &'static Location<'static>,
    /// Where a layer keeps its weights. Without it they are prepared for this call alone.
    pub prepared: Option<Arc<Prepared>>,
}

impl Workload {
    #[track_caller]
    pub fn new(problem: Problem, threads: usize) -> Self {
        Self {
            problem,
            threads,
            caller: Location::caller(),
            prepared: None,
        }
    }
}

impl Direction {
    pub const ALL: [Self; 3] = [Self::Forward, Self::BackwardData, Self::BackwardFilter];

    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "conv.forward",
            Self::BackwardData => "conv.backward_data",
            Self::BackwardFilter => "conv.backward_filter",
        }
    }

    /// Of its three accesses.
    pub fn shapes(self, problem: &Problem) -> [[usize; 4]; 3] {
        let [x, w, y] = problem.shapes();
        match self {
            Self::Forward => [x, w, y],
            Self::BackwardData => [y, w, x],
            Self::BackwardFilter => [x, y, w],
        }
    }

    /// Those for the CPU alone.
    pub fn algorithms(self) -> &'static [Algorithm] {
        use Algorithm::*;
        match self {
            Self::Forward => &[
                Im2col, Pointwise, Direct, Depthwise, Winograd2, Winograd4, Fft,
            ],
            Self::BackwardData => &[Im2col, Direct, Depthwise, Winograd2, Winograd4, Fft],
            Self::BackwardFilter => &[Im2col, Depthwise],
        }
    }

    /// The kernel is no rival on the CPU, and would take a compiler to find that out. So it is
    /// offered there only to a program that asks for it.
    pub fn codelet(self, kernel_on_cpu: bool) -> &'static Codelet<Accesses, Workload> {
        // Building one loads its default network, which a direction that is not used should not pay for.
        static CODELETS: [OnceLock<[Codelet<Accesses, Workload>; 2]>; 3] =
            [const { OnceLock::new() }; 3];
        let both = CODELETS[self as usize].get_or_init(|| {
            let anywhere = self.build();
            [anywhere.clone().on_kinds(DeviceKind::DEVICES), anywhere]
        });
        &both[usize::from(kernel_on_cpu)]
    }

    /// The bytes that an algorithm for the CPU needs, if it applies.
    pub fn workspace(self, algorithm: Algorithm, workload: &Workload) -> Option<usize> {
        let (mut problem, threads) = (workload.problem, workload.threads);
        problem.images = problem.images.max(1);
        let problem = &problem;
        Some(match self {
            Self::Forward => {
                let forward = Forward::new(algorithm, problem, threads)?;
                let own_weights = workload.prepared.is_none().then(|| forward.weight_bytes());
                forward.scratch_bytes() + own_weights.unwrap_or(0)
            }
            Self::BackwardData => BackwardData::new(algorithm, problem, threads)?.workspace_bytes(),
            Self::BackwardFilter => {
                BackwardFilter::new(algorithm, problem, threads)?.workspace_bytes()
            }
        })
    }

    pub fn choose(
        self,
        runtime: &Runtime,
        workload: &Workload,
        allowed: impl Fn(Algorithm) -> bool,
    ) -> Option<Algorithm> {
        let named = |name: &str| self.algorithms().iter().copied().find(|a| a.name() == name);
        let (values, usable) = (features::with_work(workload), |name: &str| {
            named(name).is_some_and(&allowed)
        });
        named(self.codelet(false).choose(runtime, &values, usable)?)
    }

    fn build(self) -> Codelet<Accesses, Workload> {
        let mut codelet = Codelet::<Accesses, Workload>::new(self.name())
            .library(LIBRARY)
            .features(features::names(), |_, workload| features::of(workload))
            .work(|_, workload| workload.problem.work());
        codelet = default_model::add_network(codelet, self, LIBRARY);
        for &algorithm in self.algorithms() {
            codelet = codelet
                .parallel(algorithm.name(), move |views, workload, team| {
                    self.run(algorithm, team, views, workload)
                })
                .when(move |_, workload| self.workspace(algorithm, workload).is_some())
                .workspace(move |_, workload| self.workspace(algorithm, workload).unwrap_or(0));
        }
        portable::add_kernel(blas::add_variant(codelet, self), self)
    }

    fn run(
        self,
        algorithm: Algorithm,
        team: &mut Team<'_>,
        (first, second, mut out): Views<'_>,
        workload: &Workload,
    ) -> Result<(), BoxError> {
        let (problem, threads) = (&workload.problem, workload.threads);
        if problem.images == 0 {
            out.fill(0.0);
            return Ok(());
        }
        let applies = "only a variant that applies is run";
        let result = match self {
            Self::Forward => {
                let forward = Forward::new(algorithm, problem, threads).expect(applies);
                let prepare = |team: &mut Team<'_>| forward.prepare(team, second);
                let weights = match &workload.prepared {
                    Some(kept) => team.untimed(|team| kept.get(algorithm, || prepare(team)))?,
                    None => Arc::new(prepare(team)?),
                };
                forward.run(team, out, first, second, &weights)
            }
            Self::BackwardData => (BackwardData::new(algorithm, problem, threads).expect(applies))
                .run(team, out, first, second),
            Self::BackwardFilter => (BackwardFilter::new(algorithm, problem, threads)
                .expect(applies))
            .run(team, out, first, second),
        };
        Ok(result?)
    }
}
