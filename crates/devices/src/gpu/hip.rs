//! AMD's runtime API, where it differs from NVIDIA's. ROCm 5 and later.

use std::ffi::{c_char, c_int, c_uint};

use anabranch_engine::device::Rows;

use super::api::{
    Api, Description, Direction, FunctionTable, NO_DEVICE, Status, Vendor, Word, output,
};
use super::sharing::SharingCalls;
use super::text;
use crate::driver::Properties;
use crate::hip::ForDevice;
use crate::search::{ROCM, Search};
use crate::shared::Library;

const RUNTIME: Search = Search {
    name: "libamdhip64.so",
    variable: "ANABRANCH_HIP",
    toolkit: Some(&ROCM),
    loader_names: &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"],
    companions: &[],
    advice: "install ROCm and set ROCM_PATH",
};
const PCI_VENDOR: u32 = 0x1002;

const HOST_TO_DEVICE: c_int = 1;
const DEVICE_TO_HOST: c_int = 2;
const DEVICE_TO_DEVICE: c_int = 3;
/// The addresses tell.
const DEFAULT: c_int = 4;

/// Room for any version's `hipDeviceProp_t`, the only source of a GPU's architecture.
#[repr(C, align(8))]
struct RawProperties([u8; 4096]);

/// Where the fields that we read lie in it.
struct Offsets {
    shared_bytes: usize,
    group_shape: usize,
    grid_shape: usize,
    architecture: usize,
}

const ROCM_5: Offsets = Offsets {
    shared_bytes: 264,
    group_shape: 284,
    grid_shape: 296,
    architecture: 396,
};
const ROCM_6: Offsets = Offsets {
    shared_bytes: 296,
    group_shape: 324,
    grid_shape: 336,
    architecture: 1160,
};

struct Hip {
    properties: unsafe extern "C" fn(*mut RawProperties, c_int) -> Status,
    offsets: Offsets,
    get_device: unsafe extern "C" fn(*mut c_int) -> Status,
    set_device: unsafe extern "C" fn(c_int) -> Status,
    enable_peer: unsafe extern "C" fn(c_int, c_uint) -> Status,
    copy_2d: unsafe extern "C" fn(Word, usize, Word, usize, usize, usize, c_int, Word) -> Status,
    error_name: unsafe extern "C" fn(Status) -> *const c_char,
    take_last_error: unsafe extern "C" fn() -> Status,
}

pub(super) fn load() -> Result<Api, String> {
    Api::load(&RUNTIME, bind)
}

fn bind(library: &Library) -> Result<Api, String> {
    let calls = FunctionTable::load(library, 1)?;
    // SAFETY: the types are the header's.
    let vendor = Box::new(unsafe {
        let (properties, offsets) = match library.function("hipGetDevicePropertiesR0600") {
            Ok(function) => (function, ROCM_6),
            Err(_) => (library.function("hipGetDeviceProperties")?, ROCM_5),
        };
        Hip {
            properties,
            offsets,
            get_device: library.function("hipGetDevice")?,
            set_device: library.function("hipSetDevice")?,
            enable_peer: library.function("hipDeviceEnablePeerAccess")?,
            copy_2d: library.function("hipMemcpy2DAsync")?,
            error_name: library.function("hipGetErrorName")?,
            take_last_error: library.function("hipGetLastError")?,
        }
    });
    Ok(Api {
        calls,
        vendor,
        sharing: SharingCalls::load(library, 1),
        end_of_launch: 3,
        most_threads: u32::MAX.into(),
        pinned: Default::default(),
    })
}

/// A context is the number of a device, which is each thread's own setting.
impl Vendor for Hip {
    fn describe(
        &self,
        device: c_int,
        memory_bytes: u64,
        version: c_int,
    ) -> Result<Description, Status> {
        let mut raw = RawProperties([0; _]);
        // SAFETY: the buffer is larger than the structure.
        output::<()>(|_| unsafe { (self.properties)(&mut raw, device) })?;
        let (major, minor) = (version / 10_000_000, version / 100_000 % 100);
        let driver = format!("HIP {major}.{minor}.{}", version % 100_000);
        let architecture = text(&raw.field::<256>(self.offsets.architecture));
        Ok(Description {
            properties: Properties {
                vendor: PCI_VENDOR,
                architecture: Some(architecture.clone()),
                memory_bytes,
                buffer_bytes: memory_bytes,
                shared_bytes: u64::from_ne_bytes(raw.field(self.offsets.shared_bytes)),
                group_shape: raw.shape(self.offsets.group_shape),
                grid_shape: raw.shape(self.offsets.grid_shape),
            },
            compiler: Box::new(ForDevice {
                architecture,
                driver: driver.clone(),
            }),
            driver,
        })
    }

    fn retain(&self, device: c_int) -> Result<Word, Status> {
        device.try_into().map_err(|_| NO_DEVICE)
    }

    unsafe fn release(&self, _: c_int) {}

    unsafe fn enter(&self, context: Word) -> Result<Word, Status> {
        // SAFETY: it writes one number.
        let previous = output(|device| unsafe { (self.get_device)(device) })? as Word;
        output::<()>(|_| self.switch(previous, context)).map(|()| previous)
    }

    unsafe fn leave(&self, context: Word, previous: Word) -> Status {
        self.switch(context, previous)
    }

    unsafe fn enable_peer(&self, peer: Word) -> Status {
        // SAFETY: it takes any number, and no flag is defined.
        unsafe { (self.enable_peer)(peer as c_int, 0) }
    }

    unsafe fn copy_rows(&self, direction: Direction, rows: Rows, stream: Word) -> Status {
        let kind = match direction {
            Direction::Up => HOST_TO_DEVICE,
            Direction::Down => DEVICE_TO_HOST,
            Direction::Within => DEVICE_TO_DEVICE,
            Direction::Across => DEFAULT,
        };
        let Rows { from, to, .. } = rows;
        // SAFETY: the caller vouches for the rows and the stream.
        unsafe {
            (self.copy_2d)(
                to.offset,
                to.pitch,
                from.offset,
                from.pitch,
                rows.width,
                rows.count,
                kind,
                stream,
            )
        }
    }

    fn status_name(&self, status: Status) -> *const c_char {
        // SAFETY: it takes any number.
        unsafe { (self.error_name)(status) }
    }

    fn forget_failure(&self) {
        // SAFETY: it takes nothing.
        unsafe { (self.take_last_error)() };
    }
}

impl Hip {
    fn switch(&self, from: Word, to: Word) -> Status {
        match from == to {
            true => 0,
            // SAFETY: it takes any number.
            false => unsafe { (self.set_device)(to as c_int) },
        }
    }
}

impl RawProperties {
    fn field<const BYTES: usize>(&self, offset: usize) -> [u8; BYTES] {
        std::array::from_fn(|byte| self.0[offset + byte])
    }

    fn shape(&self, offset: usize) -> [u64; 3] {
        [0, 4, 8].map(|side| u32::from_ne_bytes(self.field(offset + side)).into())
    }
}
