//! Finds devices, and what is known of them before they start.

use std::sync::Arc;

use anabranch_engine::DeviceKind;
use anabranch_engine::device::DeviceInfo;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, Device,
};
use opencl3::error_codes::{CL_DEVICE_NOT_FOUND, CL_PLATFORM_NOT_FOUND_KHR, ClError};
use opencl3::platform::{Platform, get_platforms};

use super::device::OpenCl;
use crate::driver::{Driver, Properties};
use crate::warn;

pub(super) struct Description {
    pub raw: Device,
    pub info: DeviceInfo,
    pub properties: Properties,
    pub extensions: String,
    /// Whether it can round `f32` division and square root correctly.
    pub rounds: bool,
    /// For the kernel compiler's sources.
    pub options: String,
    /// All that tells one compiler from another.
    pub identity: String,
}

/// Every little-endian device that has a compiler, with CPUs last. If there is none, the error says
/// what to install. Some drivers crash if two threads are the first to call them.
pub(crate) fn find() -> Result<Vec<Arc<dyn Driver>>, String> {
    if let Err(why) = cl3::load_library() {
        let named = std::env::var("OPENCL_DYLIB_PATH");
        let named = named.map_or(String::new(), |path| format!(", nor did {path}"));
        return Err(format!(
            "the OpenCL loader did not load ({why}){named}: install it (on Debian, `apt install \
             ocl-icd-libopencl1`), or set OPENCL_DYLIB_PATH to the path of libOpenCL.so.1"
        ));
    }
    let platforms = match get_platforms() {
        Ok(platforms) => platforms,
        Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        Err(error) => return Err(format!("the OpenCL loader could not list drivers: {error}")),
    };
    // A broken driver must not hide the others.
    let mut found = Vec::new();
    for platform in &platforms {
        let ids = platform
            .get_devices(CL_DEVICE_TYPE_ALL)
            .unwrap_or_else(|error| {
                if error.0 != CL_DEVICE_NOT_FOUND {
                    warn(format_args!(
                        "an OpenCL driver is left out: it could not list devices: {error}"
                    ));
                }
                Vec::new()
            });
        for id in ids {
            match describe(platform, Device::new(id)) {
                Ok(description) => found.extend(description),
                Err(error) => warn(format_args!(
                    "an OpenCL device is left out: it could not describe itself: {error}"
                )),
            }
        }
    }
    if found.is_empty() {
        return Err(
            "no OpenCL device was found: install the GPU's OpenCL driver, or PoCL for the \
             CPU (on Debian, `apt install pocl-opencl-icd`)"
                .into(),
        );
    }
    found.sort_by_key(|description| description.info.is_cpu);
    for (number, description) in found.iter_mut().enumerate() {
        description.info.number = number;
    }
    Ok(found
        .into_iter()
        .map(|description| Arc::new(OpenCl::new(description)) as _)
        .collect())
}

fn describe(platform: &Platform, raw: Device) -> Result<Option<Description>, ClError> {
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
    let (name, driver) = (raw.name()?.trim().to_owned(), raw.driver_version()?);
    let identity = (platform.version()?, &name, raw.version()?, &driver);
    let sides = raw.max_work_item_sizes()?;
    Ok(Some(Description {
        raw,
        properties: Properties {
            vendor: raw.vendor_id()?,
            architecture: None,
            memory_bytes: raw.global_mem_size()?,
            buffer_bytes: raw.max_mem_alloc_size()?,
            shared_bytes: raw.local_mem_size()?,
            group_shape: std::array::from_fn(|d| sides.get(d).map_or(1, |&side| side as u64)),
            grid_shape: [u64::MAX; 3],
        },
        extensions: raw.extensions()?,
        rounds,
        options,
        identity: format!("{identity:?}"),
        info: DeviceInfo {
            kind: DeviceKind::OpenCl,
            number: 0,
            is_cpu: raw.dev_type()? & CL_DEVICE_TYPE_CPU != 0,
            name,
            driver,
        },
    }))
}
