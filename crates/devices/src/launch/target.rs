//! What a kernel can be compiled for.

use anabranch_engine::{DeviceKind, ErrorKind, Fault};
use anabranch_kernel::ir::Kernel;

use super::Device;
use crate::driver::installed;
use crate::{Artifact, Result, cpu, cuda, hip, opencl};

/// A compiler, and the architecture to ask it for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// This machine.
    Cpu,
    /// The first OpenCL device.
    OpenCl,
    /// Such as `sm_90`.
    Cuda(String),
    /// Such as `gfx90a` or `gfx942:xnack-`.
    Hip(String),
}

impl Target {
    /// Reads `cpu`, `opencl`, `cuda:sm_90` or `hip:gfx90a`. Only its compiler knows whether an
    /// architecture exists.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        match text.split_once(':') {
            None if text == "cpu" => Ok(Self::Cpu),
            None if text == "opencl" => Ok(Self::OpenCl),
            Some(("cuda", name)) if cuda::is_architecture(name) => Ok(Self::Cuda(name.to_owned())),
            Some(("hip", name)) if hip::is_architecture(name) => Ok(Self::Hip(name.to_owned())),
            _ => Err(Fault::new(
                ErrorKind::InvalidArgument,
                format!(
                    "the target is {text:?}, but must be cpu, opencl, or a GPU architecture \
                     such as cuda:sm_90 or hip:gfx90a"
                ),
            )),
        }
    }

    /// As [`Self::parse`], but `cuda` and `hip` alone mean the first GPU that is attached.
    pub fn find(text: &str) -> Result<Self, Fault> {
        let (kind, target): (_, fn(String) -> Self) = match text {
            "cuda" => (DeviceKind::Cuda, Self::Cuda),
            "hip" => (DeviceKind::Hip, Self::Hip),
            _ => return Self::parse(text),
        };
        let architecture = installed(kind).and_then(|gpus| {
            gpus[0]
                .properties()
                .architecture
                .clone()
                .ok_or("there is none")
        });
        architecture.map(target).map_err(|why| {
            let message = format!(
                "the target {text:?} needs an attached GPU, or an architecture such as cuda:sm_90 \
                 or hip:gfx90a: {why}"
            );
            Fault::new(ErrorKind::Unavailable, message)
        })
    }

    /// The first device of its kind.
    pub(super) fn device(&self) -> Device {
        match self {
            Self::Cpu => Device::Cpu,
            Self::OpenCl => Device::OpenCl(0),
            Self::Cuda(_) => Device::Cuda(0),
            Self::Hip(_) => Device::Hip(0),
        }
    }

    pub(super) fn compile(&self, kernel: &Kernel) -> Result<Artifact> {
        match self {
            Self::Cpu => cpu::compile(kernel, &cpu::Compiler::find()?),
            Self::OpenCl => opencl::compile(kernel),
            Self::Cuda(architecture) => cuda::compile(kernel, architecture),
            Self::Hip(architecture) => hip::compile(kernel, architecture),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_that_a_gpu_reports_is_a_target() {
        let reported = "gfx90a:sramecc+:xnack-";
        let target = Target::parse(&format!("hip:{reported}"));
        assert_eq!(target.unwrap(), Target::Hip(reported.into()));
        assert!(Target::parse("hip:gfx90a:fast").is_err());
    }
}
