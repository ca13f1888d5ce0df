//! CUDA and HIP devices.
//!
//! NVIDIA's driver API and AMD's runtime API mostly differ in their names alone. [`api`] holds the
//! calls that they share, [`cuda`] and [`hip`] hold the rest, and all else is written once.
#![allow(unsafe_code)]

mod api;
mod blas;
mod context;
mod cuda;
mod device;
mod entry;
mod events;
mod hip;
mod interop;
pub(crate) mod pinned;
mod sharing;
mod staging;

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use anabranch_engine::DeviceKind;

use crate::driver::Driver;
use crate::warn;
use api::{Api, NO_DEVICE};
use device::Gpu;

/// Every GPU of one maker, in its driver's order, or else why there is none.
pub(crate) fn find(kind: DeviceKind) -> Result<Vec<Arc<dyn Driver>>, String> {
    static CUDA: OnceLock<Result<Api, String>> = OnceLock::new();
    static HIP: OnceLock<Result<Api, String>> = OnceLock::new();
    let (loaded, maker) = match kind {
        DeviceKind::Cuda => (CUDA.get_or_init(cuda::load), "NVIDIA"),
        _ => (HIP.get_or_init(hip::load), "AMD"),
    };
    let api = loaded.as_ref().map_err(String::clone)?;
    // SAFETY: no flag is defined, and the second call writes one number.
    let count = unsafe {
        (api.check((api.calls.init)(0))).and_then(|()| api.ask(|n| (api.calls.device_count)(n)))
    };
    let count = match count {
        Ok(0) | Err(NO_DEVICE) => return Err(format!("{maker}'s library sees no GPU")),
        Ok(count) => count,
        Err(status) => {
            let why = api.explain(status);
            return Err(format!("{maker}'s library could not list GPUs: {why}"));
        }
    };
    let mut found = Vec::<Arc<dyn Driver>>::new();
    for ordinal in 0..count {
        match Gpu::new(api, kind, ordinal, found.len()) {
            Ok(gpu) => found.push(Arc::new(gpu)),
            Err(status) => warn(format_args!(
                "{maker} GPU {ordinal} is left out: it could not describe itself: {}",
                api.explain(status)
            )),
        }
    }
    match found.is_empty() {
        true => Err(format!("no {maker} GPU could describe itself")),
        false => Ok(found),
    }
}

/// What a driver wrote into a field of fixed size.
fn text(field: &[u8]) -> String {
    let bytes = CStr::from_bytes_until_nul(field).map_or(field, CStr::to_bytes);
    String::from_utf8_lossy(bytes).trim().to_owned()
}
