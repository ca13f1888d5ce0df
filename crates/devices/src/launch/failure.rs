//! What errors say about a kernel.

use std::fmt::{self, Display};

use anabranch_engine::{self as engine, ErrorKind};
use anabranch_kernel::ParameterType;
use anabranch_kernel::ir::{Kernel, SiteKind, Space};
use anabranch_kernel::launch::{Fault, Layout};

use crate::Error;

/// Why a kernel did not compile, start or finish.
#[derive(Clone, Debug)]
pub struct Failure {
    kind: ErrorKind,
    stage: Stage,
    message: String,
}

/// How far a launch got, which tells whether it may be tried elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It is wrong on every back end.
    Invalid,
    /// This device cannot build or launch it. No array was changed.
    NotStarted,
    /// As `NotStarted`, for lack of memory.
    OutOfMemory,
    /// The device failed, and written arrays may be partly changed.
    Interrupted,
    /// An item failed a check.
    Faulted,
}

impl Failure {
    /// A refusal, before any back end was asked.
    #[cold]
    pub(super) fn new(kernel: &str, kind: ErrorKind, predicate: impl Display) -> Self {
        let stage = match kind {
            ErrorKind::Unavailable => Stage::NotStarted,
            _ => Stage::Invalid,
        };
        let message = format!("kernel {kernel:?} {predicate}");
        Self {
            kind,
            stage,
            message,
        }
    }

    #[cold]
    pub(super) fn impossible(kernel: &str, why: impl Display) -> Self {
        Self::new(
            kernel,
            ErrorKind::InvalidLaunch,
            format_args!("cannot be launched: {why}"),
        )
    }

    /// Explains a back end's `error`. Only a fault needs the `layout` of the argument at a position.
    #[cold]
    pub(super) fn of(
        kernel: &Kernel,
        error: Error,
        layout: &dyn Fn(usize) -> Option<Layout>,
    ) -> Self {
        match error {
            Error::Fault(fault) => Self {
                stage: Stage::Faulted,
                ..Self::new(
                    &kernel.name,
                    ErrorKind::KernelFault,
                    describe(kernel, fault, layout),
                )
            },
            error => Self::of_device(&kernel.name, error),
        }
    }

    #[cold]
    pub(super) fn of_device(kernel: &str, error: Error) -> Self {
        use {ErrorKind as Kind, Stage::*};
        let (kind, stage, predicate) = match error {
            Error::Unavailable(_) => (Kind::Unavailable, NotStarted, "cannot be built"),
            Error::Build(_) => (Kind::Compile, NotStarted, "did not compile"),
            Error::Launch(_) => (Kind::InvalidLaunch, NotStarted, "cannot be launched"),
            Error::Device(_) => (Kind::Device, NotStarted, "did not start"),
            Error::OutOfMemory(_) => (Kind::OutOfMemory, OutOfMemory, "did not start"),
            Error::Interrupted(_) => (Kind::Device, Interrupted, "was interrupted"),
            Error::Hazard(_) => (Kind::Hazard, Faulted, "has a hazard"),
            Error::Fault(_) => (Kind::KernelFault, Faulted, "stopped"),
        };
        Self {
            stage,
            ..Self::new(kernel, kind, format_args!("{predicate}: {error}"))
        }
    }

    /// How far the launch got.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The kind of its error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error of a direct call, which blames the caller's line.
    #[track_caller]
    pub fn at_caller(self) -> engine::Error {
        engine::Fault::new(self.kind, self.message).at_caller()
    }

    /// The failure of a task.
    pub fn of_task(self) -> engine::Fault {
        engine::Fault::new(self.kind, format!("failed: {}", self.message))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

fn describe(kernel: &Kernel, fault: Fault, layout: &dyn Fn(usize) -> Option<Layout>) -> String {
    let site = &kernel.sites[fault.site.index()];
    let what = match &site.kind {
        SiteKind::Check(meaning) => meaning.clone(),
        SiteKind::Barrier => "a barrier failed".to_owned(),
        SiteKind::Access(array) => {
            let array = &kernel.arrays[array.index()];
            let shape = match &array.space {
                Space::Shared(shape) | Space::Local(shape) => shape.clone(),
                Space::Parameter(position) => shape_of(kernel, layout(*position), *position),
            };
            // An index that wrapped below zero is easier to recognise with its sign.
            let index = &fault.index.map(u64::cast_signed)[..shape.len()];
            let name = &array.name;
            format!("index {index:?} is out of bounds for `{name}`, of shape {shape:?}")
        }
    };
    format!("stopped at {}: {what}", site.line)
}

fn shape_of(kernel: &Kernel, layout: Option<Layout>, position: usize) -> Vec<usize> {
    match (layout, kernel.signature.parameters[position]) {
        (Some(layout), ParameterType::Array { axes, .. }) => layout.shape[..axes].to_vec(),
        _ => unreachable!("argument {position} is an array"),
    }
}
