//! What errors say about a kernel.

use std::fmt::Display;

use anabranch_engine::{self as engine, ErrorKind};
use anabranch_kernel::ParameterType;
use anabranch_kernel::ir::{Kernel, SiteKind, Space};
use anabranch_kernel::launch::Fault;

use crate::{Argument, Error};

/// Why a kernel did not compile, start or finish.
#[derive(Clone, Debug)]
pub struct Failure {
    kind: ErrorKind,
    message: String,
}

impl Failure {
    pub(super) fn new(kernel: &str, kind: ErrorKind, predicate: impl Display) -> Self {
        let message = format!("kernel {kernel:?} {predicate}");
        Self { kind, message }
    }

    /// Explains a back end's `error`. Only a fault needs the `arguments`.
    #[cold]
    pub(super) fn of(kernel: &Kernel, error: Error, arguments: &[Argument]) -> Self {
        let (kind, predicate) = match error {
            Error::Unavailable(why) => (ErrorKind::Unavailable, format!("cannot be built: {why}")),
            Error::Build(log) => (ErrorKind::Compile, format!("did not compile: {log}")),
            Error::Launch(why) => (
                ErrorKind::InvalidLaunch,
                format!("cannot be launched: {why}"),
            ),
            Error::Hazard(what) => (ErrorKind::Hazard, format!("has a hazard: {what}")),
            Error::Fault(fault) => (ErrorKind::KernelFault, describe(kernel, fault, arguments)),
        };
        Self::new(&kernel.name, kind, predicate)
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

fn describe(kernel: &Kernel, fault: Fault, arguments: &[Argument]) -> String {
    let site = &kernel.sites[fault.site.index()];
    let what = match &site.kind {
        SiteKind::Check(meaning) => meaning.clone(),
        SiteKind::Barrier => "a barrier failed".to_owned(),
        SiteKind::Access(array) => {
            let array = &kernel.arrays[array.index()];
            let shape = match &array.space {
                Space::Shared(shape) | Space::Local(shape) => &shape[..],
                Space::Parameter(position) => shape_of(kernel, arguments, *position),
            };
            // An index that wrapped below zero is easier to recognise with its sign.
            let index = &fault.index.map(u64::cast_signed)[..shape.len()];
            let name = &array.name;
            format!("index {index:?} is out of bounds for `{name}`, of shape {shape:?}")
        }
    };
    format!("stopped at {}: {what}", site.line)
}

fn shape_of<'a>(kernel: &Kernel, arguments: &'a [Argument], position: usize) -> &'a [usize] {
    match (&arguments[position], kernel.signature.parameters[position]) {
        (Argument::Array(_, layout), ParameterType::Array { axes, .. }) => &layout.shape[..axes],
        _ => unreachable!("argument {position} is an array"),
    }
}
