//! The one error of drivers, compilers and launches, which says how far the work got.
//!
//! A back end says only what went wrong. The launch then names the kernel, and the placer decides by
//! the stage whether to try elsewhere. A failure becomes an [`Error`] when it reaches the program.

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{BoxError, Error, ErrorKind, Fault};

/// Why a call to a device failed, or a kernel did not compile, start or finish.
#[derive(Clone, Debug)]
pub struct Failure {
    kind: ErrorKind,
    stage: Stage,
    message: String,
    /// What a library variant's own code returned, or panicked with.
    fault: Option<Fault>,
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
    /// It cannot be queued until the tasks before it have ended. No array was changed.
    TooEarly,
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
            fault: None,
        }
    }

    /// Runs a library variant. Any error but a `Failure` is the variant's own, as is a panic.
    pub fn catch(variant: impl FnOnce() -> Result<(), BoxError>) -> Result<(), Self> {
        let fault = match catch_unwind(AssertUnwindSafe(variant)) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => match error.downcast() {
                Ok(failure) => return Err(*failure),
                Err(error) => Fault::task_failed(error),
            },
            Err(payload) => Fault::panicked(payload),
        };
        let failure = Self::new(fault.kind(), Stage::Faulted, fault.message());
        let fault = Some(fault);
        Err(Self { fault, ..failure })
    }

    /// The same failure, of a task that has queued work already.
    pub fn after_queueing(self) -> Self {
        match self.is_final() {
            true => self.at(Stage::Faulted),
            false => self.at(Stage::Interrupted),
        }
    }

    /// A call to a driver failed before any kernel had started.
    pub fn of_driver(why: impl Display) -> Self {
        Self::new(ErrorKind::Device, Stage::NotStarted, why)
    }

    /// Freeing other memory may help.
    pub fn out_of_memory(why: impl Display) -> Self {
        Self::new(ErrorKind::OutOfMemory, Stage::OutOfMemory, why)
    }

    /// A compiler, a library or a device is missing. `why` says which, and how to get it.
    pub fn unavailable(why: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, Stage::NotStarted, why)
    }

    /// A compiler refused the kernel.
    pub fn not_compiled(log: impl Display) -> Self {
        Self::new(ErrorKind::Compile, Stage::NotStarted, log)
    }

    /// This device cannot run a launch of this shape.
    pub fn beyond_limits(why: impl Display) -> Self {
        Self::new(ErrorKind::InvalidLaunch, Stage::NotStarted, why)
    }

    /// No device can run this launch.
    pub fn invalid_launch(why: impl Display) -> Self {
        Self::new(ErrorKind::InvalidLaunch, Stage::Invalid, why)
    }

    /// It has to wait for queued tasks, and is then tried again.
    pub fn too_early() -> Self {
        let why = "its predecessors have not ended";
        Self::new(ErrorKind::Unavailable, Stage::TooEarly, why)
    }

    /// A call to a driver failed after the kernel had started.
    pub fn interrupted(why: impl Display) -> Self {
        Self::new(ErrorKind::Device, Stage::Interrupted, why)
    }

    /// Begins the message with the kernel's name, and what became of its launch.
    #[cold]
    pub fn of_kernel(self, name: &str) -> Self {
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
    pub fn with_subject(self, name: &str) -> Self {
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
    pub fn at_caller(self) -> Error {
        Fault::new(self.kind, self.message).at_caller()
    }

    /// The failure of a task.
    pub fn of_task(self) -> Fault {
        (self.fault).unwrap_or_else(|| Fault::new(self.kind, format!("failed: {}", self.message)))
    }

    /// The same failure at another stage.
    pub(crate) fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    /// Whether the work would fail anywhere.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self.stage, Stage::Invalid | Stage::Faulted)
    }

    /// Whether this work will never run on this device, although the device is sound.
    pub fn is_unfit(&self) -> bool {
        self.stage == Stage::NotStarted && self.kind != ErrorKind::Device
    }
}

/// Of the host, so that no other device would help.
impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(fault.kind(), Stage::Invalid, fault.message())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
