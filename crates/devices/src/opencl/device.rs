//! Finds devices, and builds programs for them.

use std::fmt;
use std::sync::{Arc, OnceLock};

use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;
use opencl3::context::Context;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};
use opencl3::program::Program;

use super::{Loaded, failure, needs};
use crate::cache::{Cache, Key};
use crate::{Artifact, Error};

/// An OpenCL device. Clones share one context.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Properties>);

pub(super) struct Properties {
    pub raw: opencl3::device::Device,
    pub name: String,
    pub is_cpu: bool,
    /// The most items of a group along each dimension.
    pub group_shape: Vec<usize>,
    pub shared_bytes: u64,
    pub buffer_bytes: u64,
    extensions: String,
    /// Whether it can round `f32` division and square root correctly.
    rounds: bool,
    options: String,
    /// All that tells one compiler from another.
    identity: [String; 4],
    /// Made at first use, since it takes memory on a GPU.
    context: OnceLock<Result<Context, String>>,
}

/// Every little-endian device that has a compiler, with CPUs last. If there is none, the error says
/// what to install.
pub fn devices() -> Result<Vec<Device>, Error> {
    // Some drivers crash if two threads are the first to call them.
    static DEVICES: OnceLock<Result<Vec<Device>, Error>> = OnceLock::new();
    DEVICES.get_or_init(find).clone()
}

fn find() -> Result<Vec<Device>, Error> {
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Err(Error::Unavailable(
                "the OpenCL loader was not found: install it (on Debian, `apt install \
                 ocl-icd-libopencl1`), or set OPENCL_DYLIB_PATH to the path of libOpenCL.so.1"
                    .into(),
            ));
        }
        // A loader with no driver reports an error of its own.
        platforms => platforms.unwrap_or_default(),
    };
    // A broken driver must not hide the others.
    let mut devices: Vec<Device> = (platforms.iter())
        .flat_map(|platform| {
            let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
            let raw = ids.into_iter().map(opencl3::device::Device::new);
            raw.filter_map(|raw| Device::describe(platform, raw).ok()?)
        })
        .collect();
    devices.sort_by_key(Device::is_cpu);
    match devices.is_empty() {
        false => Ok(devices),
        true => Err(Error::Unavailable(
            "no OpenCL device was found: install the GPU's OpenCL driver, or PoCL for the CPU (on \
             Debian, `apt install pocl-opencl-icd`)"
                .into(),
        )),
    }
}

impl Device {
    fn describe(
        platform: &Platform,
        raw: opencl3::device::Device,
    ) -> Result<Option<Self>, ClError> {
        if !(raw.available()? && raw.compiler_available()? && raw.endian_little()?) {
            return Ok(None);
        }
        let rounds = raw.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        let mut options = String::from(match rounds {
            true => "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt",
            false => "-cl-std=CL1.2 -w -DROUND_THROUGH_F64",
        });
        options += match platform.name()?.as_str() {
            // It cannot simulate all the instructions that its own optimiser makes.
            "Oclgrind" => " -cl-opt-disable",
            // Its optimiser would give a loop with a barrier more exits than it can compile.
            "Portable Computing Language" => " -DOPAQUE=volatile",
            _ => "",
        };
        Ok(Some(Self(Arc::new(Properties {
            raw,
            name: raw.name()?.trim().to_owned(),
            is_cpu: raw.dev_type()? & CL_DEVICE_TYPE_CPU != 0,
            group_shape: raw.max_work_item_sizes()?,
            shared_bytes: raw.local_mem_size()?,
            buffer_bytes: raw.max_mem_alloc_size()?,
            extensions: raw.extensions()?,
            rounds,
            options,
            identity: [
                platform.version()?,
                raw.name()?,
                raw.version()?,
                raw.driver_version()?,
            ],
            context: OnceLock::new(),
        }))))
    }

    /// What its driver calls it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it is the host's own processor.
    pub fn is_cpu(&self) -> bool {
        self.0.is_cpu
    }

    /// Compiles `kernel` to a program binary. OpenCL has no call that gives assembly, so that is
    /// empty unless the binary is text, as NVIDIA's PTX is.
    pub fn compile(&self, kernel: &Kernel) -> Result<Artifact, Error> {
        let source = self.source(kernel)?;
        let binary = self.binary(&self.build_source(&source)?)?;
        let text = str::from_utf8(&binary).map(|text| text.trim_end_matches('\0'));
        let assembly = text.ok().filter(|text| !text.contains('\0'));
        Ok(Artifact {
            entry_name: source.entry_name,
            source: source.text,
            assembly: assembly.unwrap_or_default().to_owned(),
            binary,
        })
    }

    /// Makes `kernel` ready to run, from the program binary in `cache` if there is one.
    pub fn build(&self, kernel: &Kernel, cache: &Cache) -> Result<Loaded, Error> {
        let (source, context) = (self.source(kernel)?, self.context()?);
        let identity = self.0.identity.iter().map(String::as_str);
        let key = Key::new(
            ["opencl", &self.0.options, &source.text]
                .into_iter()
                .chain(identity),
        );
        let cached = cache.get(&key).and_then(|binary| {
            Program::create_and_build_from_binary(context, &[&binary], &self.0.options).ok()
        });
        let program = match cached {
            Some(program) => program,
            None => {
                let program = self.build_source(&source)?;
                if let Ok(binary) = self.binary(&program) {
                    cache.put(&key, &binary);
                }
                program
            }
        };
        Loaded::new(self, kernel, &program, &source.entry_name)
    }

    pub(super) fn context(&self) -> Result<&Context, Error> {
        let context = self.0.context.get_or_init(|| {
            Context::from_device(&self.0.raw).map_err(|e| failure(self.name(), "be opened", e))
        });
        context.as_ref().map_err(|e| Error::Unavailable(e.clone()))
    }

    fn source(&self, kernel: &Kernel) -> Result<Source, Error> {
        let has = |name| self.0.extensions.split_whitespace().any(|e| e == name);
        let needs = needs::extensions(kernel, self.0.rounds);
        match needs.into_iter().find(|&(extension, _)| !has(extension)) {
            None => Ok(items::emit(kernel, Language::OpenCl)),
            Some((extension, purpose)) => Err(Error::Unavailable(format!(
                "{} lacks {extension}, which the kernel needs for {purpose}: use another device",
                self.name()
            ))),
        }
    }

    fn build_source(&self, source: &Source) -> Result<Program, Error> {
        let context = self.context()?;
        let failed = |error| failure(self.name(), "build the kernel", error);
        let mut program = Program::create_from_source(context, &source.text)
            .map_err(|error| Error::Build(failed(error)))?;
        match program.build(context.devices(), &self.0.options) {
            Ok(()) => Ok(program),
            Err(error) => {
                let log = program.get_build_log(self.0.raw.id()).unwrap_or_default();
                Err(Error::Build(format!(
                    "{}\n{}",
                    failed(error),
                    log.trim_end()
                )))
            }
        }
    }

    fn binary(&self, program: &Program) -> Result<Vec<u8>, Error> {
        let binaries = program.get_binaries();
        let failed = |error| Error::Build(failure(self.name(), "give the program binary", error));
        Ok(binaries.map_err(failed)?.pop().unwrap_or_default())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.0.name).finish()
    }
}
