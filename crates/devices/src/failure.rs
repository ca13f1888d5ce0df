//! This crate's one error, and its conversions to and from the engine's.
//!
//! A back end says only what went wrong. The launch then names the kernel, with
//! [`Failure::of_kernel`].

use std::fmt::Display;

use anabranch_engine::device::DeviceError;
use anabranch_engine::place::Setback;
use anabranch_engine::{self as engine, ErrorKind};

/// Why a kernel did not compile, start or finish.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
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
    /// An item failed a check, or the checking interpreter found a hazard.
    Faulted,
}

impl Failure {
    /// A failure whose message is complete.
    #[cold]
    pub fn new(kind: ErrorKind, stage: Stage, message: impl Display) -> Self {
        Self {
            kind,
            stage,
            message: message.to_string(),
        }
    }

    /// A compiler, a library or a device is missing. `why` says which, and how to get it.
    pub(crate) fn unavailable(why: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, Stage::NotStarted, why)
    }

    /// A compiler refused the kernel.
    pub(crate) fn not_compiled(log: impl Display) -> Self {
        Self::new(ErrorKind::Compile, Stage::NotStarted, log)
    }

    /// This device cannot run a launch of this shape.
    pub(crate) fn beyond_limits(why: impl Display) -> Self {
        Self::new(ErrorKind::InvalidLaunch, Stage::NotStarted, why)
    }

    /// No device can run this launch.
    pub(crate) fn invalid_launch(why: impl Display) -> Self {
        Self::new(ErrorKind::InvalidLaunch, Stage::Invalid, why)
    }

    /// A call to a driver failed after the kernel had started.
    pub(crate) fn interrupted(why: impl Display) -> Self {
        Self::new(ErrorKind::Device, Stage::Interrupted, why)
    }

    /// Begins the message with the kernel's name, and what became of its launch.
    #[cold]
    pub(crate) fn of_kernel(self, name: &str) -> Self {
        let outcome = match (self.kind, self.stage) {
            (ErrorKind::Compile, Stage::Invalid) => "is not valid",
            (ErrorKind::Compile, _) => "did not compile",
            (ErrorKind::Unavailable, _) => "cannot be built",
            (ErrorKind::InvalidLaunch, _) => "cannot be launched",
            (ErrorKind::Hazard, _) => "has a hazard",
            (_, Stage::Interrupted) => "was interrupted",
            _ => "did not start",
        };
        let message = format!("{outcome}: {self}");
        Self { message, ..self }.with_subject(name)
    }

    /// Begins a message that continues a sentence with the kernel's name.
    #[cold]
    pub(crate) fn with_subject(self, name: &str) -> Self {
        let message = format!("kernel {name:?} {self}");
        Self { message, ..self }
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

/// Of a call that came before the kernel.
impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::OutOfMemory(why) => {
                Self::new(ErrorKind::OutOfMemory, Stage::OutOfMemory, why)
            }
            DeviceError::Failed(why) => Self::new(ErrorKind::Device, Stage::NotStarted, why),
        }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let setback = match failure.stage {
            Stage::Invalid | Stage::Faulted => Self::Fatal,
            Stage::NotStarted if failure.kind == ErrorKind::Device => Self::NotStarted,
            Stage::NotStarted => Self::Unfit,
            Stage::OutOfMemory => Self::Full,
            Stage::Interrupted => Self::Interrupted,
        };
        setback(failure.of_task())
    }
}
