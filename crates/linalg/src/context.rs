//! What every operation needs beside its operands.

use std::panic::Location;

use anabranch::ranks::Communicator;
use anabranch::{Flow, Runtime, With};
use anabranch_simd::Kernels;

use crate::progress::Progress;
use crate::{Error, Result, Scalar, Stage};

#[derive(Clone, Copy)]
pub struct Context<'a, T: Scalar> {
    pub runtime: &'a Runtime,
    /// If there are several, they all make the same calls.
    pub ranks: Option<&'a Communicator>,
    pub kernels: &'static dyn Kernels<T>,
    pub progress: Option<&'a Progress<'a>>,
    /// The program's line, which errors and warnings name.
    pub caller: &'static Location<'static>,
}

impl<'a, T: Scalar> Context<'a, T> {
    /// The fastest kernels, and nobody watching.
    #[track_caller]
    pub fn new(runtime: &'a Runtime) -> Self {
        Self {
            runtime,
            ranks: None,
            kernels: T::kernels()[0],
            progress: None,
            caller: Location::caller(),
        }
    }

    /// A flow on all the ranks.
    #[track_caller]
    pub fn flow<'env>(self, body: impl FnOnce(&mut Flow<'env>) -> anabranch::Result) -> Result<()> {
        self.blame(match self.ranks {
            Some(ranks) => self.runtime.distributed_flow(ranks, body),
            None => self.runtime.flow(body),
        })
    }

    /// Has an error of the runtime name the program's line.
    pub fn blame<R>(self, result: anabranch::Result<R>) -> Result<R> {
        result.map_err(|error| Error::from_task(error.blaming(self.caller)))
    }

    /// Runs `work`, which consists of some operations of equal cost, as one stage.
    pub fn stage<R>(
        self,
        stage: Stage,
        operations: usize,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let Some(progress) = self.progress else {
            return work();
        };
        progress.begin(stage, operations);
        work().inspect(|_| progress.finish())
    }

    /// A function that has a task count as its share of an operation of `total` units, wherever it
    /// runs.
    pub fn metered<'env>(
        self,
        total: usize,
    ) -> impl for<'f> Fn(With<'f, 'env>, usize) -> With<'f, 'env> + Copy
    where
        'a: 'env,
    {
        let (is_watched, done) = (self.progress.is_some(), self.meter(total));
        move |task, units| match is_watched {
            true => task.on_done(move |outcome| outcome.map_or((), |()| done(units))),
            false => task,
        }
    }

    /// A function for tasks to call with their share of an operation of `total` units.
    pub fn meter(self, total: usize) -> impl Fn(usize) + Copy + Send + Sync + 'a {
        // Each rank hears only of its own tasks.
        let (progress, ranks) = (self.progress, self.ranks.map_or(1, Communicator::size));
        move |units| {
            if let Some(progress) = progress {
                progress.advance((units * ranks) as f64 / total as f64);
            }
        }
    }
}
