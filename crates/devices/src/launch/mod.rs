//! Launching, for front ends in any language: from a kernel's tree, a grid and arguments known only
//! at run time, to a finished run or an error that names the kernel.
//!
//! [`Family::plan`] validates a launch and finds or builds its code. The [`Plan`] then runs, either
//! directly or as the body of a task.

mod chain;
mod device;
mod executable;
mod extent;
mod failure;
mod fingerprint;
mod plan;
mod source;
mod spread;
mod target;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anabranch_engine::{ErrorKind, Runtime};
use anabranch_kernel::ir::{self, Space};
use anabranch_kernel::launch::{Grid, Layout, SHUFFLE_WIDTH};
use anabranch_kernel::{ElementType, ParameterType, Signature, check, syntax};

pub use chain::Chain;
pub use device::{Device, devices};
pub use extent::Extent;
pub use failure::{Failure, Stage};
pub use fingerprint::Fingerprint;
pub use plan::Plan;
pub use source::{Built, Source};
pub use target::Target;

pub use crate::{Raw, Resident};

use crate::Artifact;
use executable::Executable;

/// What every CUDA device offers a group without being asked for more.
const MAX_SHARED_BYTES: usize = 48 << 10;
const MAX_LOCAL_BYTES: usize = 16 << 10;

/// What a launch's code depends on, of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// What the kernel is specialised on.
    pub ty: ParameterType,
    /// Whether the caller lets the kernel write it.
    pub writable: bool,
}

impl Parameter {
    /// For a number.
    pub fn scalar(element: ElementType) -> Self {
        Self {
            ty: ParameterType::Scalar(element),
            writable: false,
        }
    }

    /// For an array with the first `axes` axes of `layout`.
    #[inline]
    pub fn array(element: ElementType, axes: usize, layout: &Layout, writable: bool) -> Self {
        // An axis of length 1 has any stride. It counts only if there is no other, since lanes
        // along it would be idle.
        let mut long = (0..axes).filter(|&axis| layout.shape[axis] > 1).peekable();
        let unit_stride = match long.peek().is_none() || layout.shape.contains(&0) {
            true => axes.checked_sub(1),
            false => long.rfind(|&axis| layout.strides[axis] == 1),
        };
        Self {
            ty: ParameterType::Array {
                element,
                axes,
                unit_stride,
            },
            writable,
        }
    }
}

/// A kernel's tree, and all that has been built from it.
pub struct Family {
    function: syntax::Function,
    members: Chain<Member>,
    checked: Chain<Checked>,
}

/// What checking the kernel for one signature gave.
struct Checked {
    parameters: Box<[Parameter]>,
    grouped: bool,
    fingerprint: Result<Fingerprint, Failure>,
}

/// The kernel for one signature and back end.
struct Member {
    parameters: Box<[Parameter]>,
    grouped: bool,
    device: Device,
    /// Empty after a failure, so that the next launch tries again.
    built: OnceLock<Arc<Executable>>,
    building: Mutex<()>,
}

impl Family {
    /// Nothing is checked until the first launch, when the types are known.
    pub fn new(function: syntax::Function) -> Self {
        Self {
            function,
            members: Chain::new(),
            checked: Chain::new(),
        }
    }

    /// The user's name for the kernel.
    pub fn name(&self) -> &str {
        &self.function.name
    }

    /// Whether `extent` has any item, or why no kernel can be launched on it.
    #[inline]
    pub fn validate(&self, extent: Extent) -> Result<bool, Failure> {
        let grid = extent.grid().map_err(|why| self.impossible(why))?;
        Ok(!grid.global_size().contains(&0))
    }

    /// Checks the kernel for a signature without compiling it. Only the first call does any work.
    #[inline]
    pub fn fingerprint(
        &self,
        parameters: &[Parameter],
        grouped: bool,
    ) -> Result<Fingerprint, Failure> {
        let checked = self.checked.find_or_add(
            |checked| checked.grouped == grouped && *checked.parameters == *parameters,
            || Checked {
                parameters: parameters.into(),
                grouped,
                fingerprint: (self.check(parameters, grouped))
                    .map(|kernel| Fingerprint::of(&kernel)),
            },
        );
        checked.fingerprint.clone()
    }

    /// Validates a launch, and builds its code unless an earlier one has. With no items there is
    /// nothing to run.
    pub fn plan(
        &self,
        runtime: &Runtime,
        device: Device,
        extent: Extent,
        parameters: &[Parameter],
    ) -> Result<Option<Plan<'_>>, Failure> {
        let grid = extent.grid().map_err(|why| self.impossible(why))?;
        device
            .require(runtime)
            .map_err(|why| self.failure(ErrorKind::Unavailable, why))?;
        if grid.global_size().contains(&0) {
            return Ok(None);
        }
        let grouped = matches!(grid, Grid::Groups { .. });
        if runtime.is_deterministic() {
            self.require_fixed_bits(parameters, grouped)?;
        }
        let member = self.members.find_or_add(
            |m| m.grouped == grouped && m.device == device && *m.parameters == *parameters,
            || Member {
                parameters: parameters.into(),
                grouped,
                device,
                built: OnceLock::new(),
                building: Mutex::new(()),
            },
        );
        let executable = match member.built.get() {
            Some(executable) => executable,
            None => self.build(member, runtime)?,
        };
        if let Grid::Groups { size, .. } = grid
            && executable.shuffles
            && let items = size.iter().product::<u64>()
            && !items.is_multiple_of(SHUFFLE_WIDTH)
        {
            return Err(self.impossible(format_args!(
                "it shuffles, so a group must have a multiple of {SHUFFLE_WIDTH} items, not {items}"
            )));
        }
        Ok(Some(Plan { executable, grid }))
    }

    /// Compiles for a device that need not be present. The code is for groups if `grouped`, or if
    /// the kernel needs them.
    pub fn compile(
        &self,
        target: &Target,
        parameters: &[Parameter],
        grouped: bool,
    ) -> Result<Artifact, Failure> {
        let kernel = (self.check(parameters, grouped)).or_else(|_| self.check(parameters, true))?;
        (target.compile(&kernel)).map_err(|error| Failure::of_device(self.name(), error))
    }

    fn require_fixed_bits(&self, parameters: &[Parameter], grouped: bool) -> Result<(), Failure> {
        match self.fingerprint(parameters, grouped)?.order_dependent {
            false => Ok(()),
            true => Err(self.failure(
                ErrorKind::Nondeterministic,
                "depends on the order of its atomics, which ANABRANCH_DETERMINISTIC refuses: add \
                 integers, or give each group an element of its own",
            )),
        }
    }

    #[cold]
    fn build<'m>(
        &self,
        member: &'m Member,
        runtime: &Runtime,
    ) -> Result<&'m Arc<Executable>, Failure> {
        let _alone = member
            .building
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(executable) = member.built.get() {
            return Ok(executable);
        }
        let kernel = self.check(&member.parameters, member.grouped)?;
        let executable = Executable::build(&kernel, member.device, runtime)
            .map_err(|error| Failure::of_device(self.name(), error))?;
        Ok(member.built.get_or_init(|| Arc::new(executable)))
    }

    fn check(&self, parameters: &[Parameter], grouped: bool) -> Result<ir::Kernel, Failure> {
        let check = |grouped| {
            let parameters = parameters.iter().map(|parameter| parameter.ty).collect();
            check::check(
                &self.function,
                &Signature {
                    parameters,
                    grouped,
                },
            )
        };
        let kernel = check(grouped).map_err(|error| match !grouped && check(true).is_ok() {
            true => self.impossible(format_args!("it needs `groups`, not `forall`: {error}")),
            false => self.failure(ErrorKind::Compile, format_args!("is not valid: {error}")),
        })?;
        let (mut shared, mut local) = (0usize, 0usize);
        for (id, array) in (0..).map(ir::ArrayId).zip(&kernel.arrays) {
            let (total, shape) = match &array.space {
                Space::Parameter(position)
                    if !parameters[*position].writable && kernel.writes(id) =>
                {
                    let name = &array.name;
                    return Err(
                        self.impossible(format_args!("it writes `{name}`, which is read-only"))
                    );
                }
                Space::Parameter(_) => continue,
                Space::Shared(shape) => (&mut shared, shape),
                Space::Local(shape) => (&mut local, shape),
            };
            let bytes = shape
                .iter()
                .copied()
                .fold(array.element.size(), usize::saturating_mul);
            *total = total.saturating_add(bytes);
        }
        for (space, bytes, limit) in [
            ("shared", shared, MAX_SHARED_BYTES),
            ("local", local, MAX_LOCAL_BYTES),
        ] {
            if bytes > limit {
                return Err(self.impossible(format_args!(
                    "its {space} arrays take {bytes} bytes, but the limit is {limit}"
                )));
            }
        }
        Ok(kernel)
    }

    #[cold]
    fn failure(&self, kind: ErrorKind, predicate: impl std::fmt::Display) -> Failure {
        Failure::new(self.name(), kind, predicate)
    }

    #[cold]
    fn impossible(&self, why: impl std::fmt::Display) -> Failure {
        Failure::impossible(self.name(), why)
    }
}
