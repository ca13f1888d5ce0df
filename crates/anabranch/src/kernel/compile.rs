//! Compiling a kernel to look at the result, or to hand it to another program.

use anabranch_core::at_caller;
use anabranch_devices::Artifact;
use anabranch_devices::launch::{self, Parameter};
use anabranch_kernel::ParameterType;
use anabranch_kernel::rust::Scalar;

use super::arguments::{axes, for_each_arity};
use crate::{Arguments, Axes, In, InOut, Kernel, Launch, Result};

/// What [`Kernel::compile`] compiles for. No GPU need be present.
///
/// By default the code is that of a [`forall`](Kernel::forall) launch, if the kernel allows one, on
/// arrays whose last axis is contiguous.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a target takes effect in `compile`"]
pub struct Target {
    device: launch::Target,
    grouped: bool,
    strided: bool,
}

impl Target {
    /// Reads `"cpu"`, `"opencl"`, or a GPU architecture such as `"cuda:sm_90"` or `"hip:gfx90a"`.
    #[track_caller]
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self {
            device: at_caller(launch::Target::parse(text))?,
            grouped: false,
            strided: false,
        })
    }

    /// Compiles for a launch by [`groups`](Kernel::groups).
    pub fn grouped(self) -> Self {
        Self {
            grouped: true,
            ..self
        }
    }

    /// Compiles for arrays with any strides.
    pub fn strided(self) -> Self {
        Self {
            strided: true,
            ..self
        }
    }
}

/// What [`Kernel::compile`] made.
#[derive(Clone, Debug)]
pub struct Compiled(Artifact);

impl Compiled {
    /// The name of the function in the source, the assembly and the binary.
    pub fn entry_name(&self) -> &str {
        &self.0.entry_name
    }

    /// C in the target's dialect.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The target's assembly language. For CUDA it is PTX.
    pub fn assembly(&self) -> &str {
        &self.0.assembly
    }

    /// A shared library, an OpenCL program binary, a cubin or an AMD code object.
    pub fn binary(&self) -> &[u8] {
        &self.0.binary
    }
}

impl<P: Parameters> Kernel<P> {
    /// Compiles the kernel for `target`. Launching does not need this.
    ///
    /// # Errors
    /// If the kernel is not valid, or the target's compiler is missing or refuses it.
    #[track_caller]
    pub fn compile(self, target: Target) -> Result<Compiled> {
        let parameters = P::describe(target.strided);
        match (self.code).compile(&target.device, &parameters, target.grouped) {
            Ok(artifact) => Ok(Compiled(artifact)),
            Err(failure) => Err(failure.at_caller()),
        }
    }
}

impl<P> Launch<P> {
    /// Compiles the code that this launch would run on `arguments`, and runs nothing. Unlike that of
    /// [`Kernel::compile`], it leaves out the checks that these sizes and lengths make needless.
    ///
    /// # Errors
    /// As for [`Kernel::compile`], and if the launch is impossible or has no items.
    #[track_caller]
    pub fn compile(self, target: Target, arguments: impl Arguments<P>) -> Result<Compiled> {
        let arguments = arguments.erase_all();
        match (self.kernel.code).compile_launch(&target.device, self.extent, arguments.as_ref()) {
            Ok(artifact) => Ok(Compiled(artifact)),
            Err(failure) => Err(failure.at_caller()),
        }
    }
}

/// The `P` of a [`Kernel`]: a tuple of up to 16 of [`In`], [`InOut`] and number types.
pub trait Parameters: DescribeAll {}

/// Public in name only, like the next.
pub trait DescribeAll {
    fn describe(strided: bool) -> Vec<Parameter>;
}

pub trait Describe {
    fn describe(strided: bool) -> Parameter;
}

impl<S: Scalar> Describe for S {
    fn describe(_: bool) -> Parameter {
        Parameter::scalar(S::TYPE)
    }
}

impl<E: Scalar, D: Axes> Describe for In<E, D> {
    fn describe(strided: bool) -> Parameter {
        let (element, axes) = (E::TYPE, axes::<D>());
        let unit_stride = (!strided).then_some(axes - 1);
        let ty = ParameterType::Array {
            element,
            axes,
            unit_stride,
        };
        Parameter {
            ty,
            writable: false,
        }
    }
}

impl<E: Scalar, D: Axes> Describe for InOut<E, D> {
    fn describe(strided: bool) -> Parameter {
        Parameter {
            writable: true,
            ..In::<E, D>::describe(strided)
        }
    }
}

macro_rules! tuple {
    ($($parameter:ident $argument:ident)*) => {
        impl<$($parameter: Describe),*> Parameters for ($($parameter,)*) {}

        impl<$($parameter: Describe),*> DescribeAll for ($($parameter,)*) {
            fn describe(_strided: bool) -> Vec<Parameter> {
                vec![$($parameter::describe(_strided)),*]
            }
        }
    };
}

for_each_arity!(tuple);
