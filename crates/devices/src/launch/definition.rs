//! What a kernel is made from, and the IR that this gives for one list of parameters.

use anabranch_engine::{DeviceKind, ErrorKind, Failure, Stage};
use anabranch_kernel::ir::{self, Space};
use anabranch_kernel::launch::MAX_AXES;
use anabranch_kernel::{ParameterType, Signature, check, emit, syntax};

use super::Parameter;
use super::library::Function;
use crate::Result;

/// What every CUDA device offers a group without being asked for more.
const MAX_SHARED_BYTES: usize = 48 << 10;
const MAX_LOCAL_BYTES: usize = 16 << 10;

pub(super) enum Definition {
    Syntax(syntax::Function),
    Ir(ir::Kernel),
    /// A user's own OpenCL C, CUDA or HIP.
    Source {
        kind: DeviceKind,
        source: emit::Source,
        /// A hash of the other two.
        code: u64,
    },
    /// A function on the host that queues a library's work.
    Library(Function),
}

impl Definition {
    /// The IR for `parameters`, if every back end can run it.
    pub fn specialise(&self, parameters: &[Parameter], grouped: bool) -> Result<ir::Kernel> {
        require_supported(parameters.iter().copied())?;
        let signature = Signature {
            parameters: parameters.iter().map(|parameter| parameter.ty).collect(),
            grouped,
        };
        let kernel = match self {
            Self::Syntax(function) => check_syntax(function, signature)?,
            Self::Ir(kernel) => fit_ir(kernel, signature).map_err(Failure::invalid_launch)?,
            Self::Source { kind, .. } => {
                let why = format!("it is source for {kind}, which only such a device compiles");
                return Err(Failure::invalid_launch(why));
            }
            Self::Library(_) => {
                return Err(Failure::invalid_launch(
                    "it is a library variant, and has no code",
                ));
            }
        };
        check_arrays(&kernel, parameters).map_err(Failure::invalid_launch)?;
        Ok(kernel)
    }
}

/// Refuses the types of argument that no kernel takes.
pub(super) fn require_supported(parameters: impl Iterator<Item = Parameter>) -> Result {
    for (position, Parameter { ty, .. }) in parameters.enumerate() {
        if let ParameterType::Array { axes, .. } = ty
            && !(1..=MAX_AXES).contains(&axes)
        {
            return Err(Failure::invalid_launch(format!(
                "argument {position} has {axes} axes, but a kernel's arrays have 1 to {MAX_AXES}"
            )));
        }
    }
    Ok(())
}

fn check_syntax(function: &syntax::Function, mut signature: Signature) -> Result<ir::Kernel> {
    check::check(function, &signature).map_err(|error| {
        let was_grouped = std::mem::replace(&mut signature.grouped, true);
        match !was_grouped && check::check(function, &signature).is_ok() {
            true => Failure::invalid_launch(format!("it needs `groups`, not `forall`: {error}")),
            false => Failure::new(ErrorKind::Compile, Stage::Invalid, error),
        }
    })
}

/// The IR speaks only of indices, so it serves for any strides, and takes those of `signature`.
/// Everything else must agree.
fn fit_ir(kernel: &ir::Kernel, signature: Signature) -> Result<ir::Kernel, String> {
    let (takes, given) = (&kernel.signature.parameters, &signature.parameters);
    if takes.len() != given.len() {
        return Err(format!(
            "it takes {} arguments, not {}",
            takes.len(),
            given.len()
        ));
    }
    let describe = |ty: &ParameterType| match ty {
        ParameterType::Scalar(element) => format!("a number of {element}"),
        ParameterType::Array { element, axes, .. } => format!("a {axes}-D array of {element}"),
    };
    for (name, (takes, given)) in kernel.parameter_names.iter().zip(takes.iter().zip(given)) {
        let [takes, given] = [takes, given].map(describe);
        if takes != given {
            return Err(format!("`{name}` is {takes}, not {given}"));
        }
    }
    match (kernel.signature.grouped, signature.grouped) {
        (true, false) => Err("it needs `groups`, not `forall`".into()),
        (false, true) => Err("it needs `forall`, not `groups`".into()),
        _ => {
            let program = ir::Program {
                signature,
                ..(**kernel).clone()
            };
            ir::Kernel::new(program).map_err(|invalid| invalid.to_string())
        }
    }
}

/// Refuses a write to a read-only array, and shared or local arrays that are too large.
fn check_arrays(kernel: &ir::Kernel, parameters: &[Parameter]) -> Result<(), String> {
    let (mut shared, mut local) = (0usize, 0usize);
    for (id, array) in (0..).map(ir::ArrayId).zip(&kernel.arrays) {
        let (total, shape) = match &array.space {
            Space::Parameter(position) if !parameters[*position].writable && kernel.writes(id) => {
                return Err(format!("it writes `{}`, which is read-only", array.name));
            }
            Space::Parameter(_) => continue,
            Space::Shared(shape) => (&mut shared, shape),
            Space::Local(shape) => (&mut local, shape),
        };
        let bytes = (shape.iter().copied()).fold(array.element.size(), usize::saturating_mul);
        *total = total.saturating_add(bytes);
    }
    let within = |space, bytes, limit| match bytes <= limit {
        true => Ok(()),
        false => Err(format!(
            "its {space} arrays take {bytes} bytes, but the limit is {limit}"
        )),
    };
    within("shared", shared, MAX_SHARED_BYTES).and(within("local", local, MAX_LOCAL_BYTES))
}
