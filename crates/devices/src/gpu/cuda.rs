//! NVIDIA's driver API, where it differs from AMD's.

use std::ffi::{c_char, c_int, c_uint};
use std::ptr;

use anabranch_engine::device::{Rows, Side};

use super::api::{Api, Description, Direction, FunctionTable, Status, Vendor, Word, calls, output};
use super::sharing::SharingCalls;
use crate::cuda::ForDevice;
use crate::driver::Properties;
use crate::search::Search;
use crate::shared::Library;

/// A toolkit's folders hold only a stub of it.
const DRIVER: Search = Search {
    name: "libcuda.so.1",
    variable: "ANABRANCH_CUDA",
    toolkit: None,
    loader_names: &["libcuda.so.1"],
    companions: &[],
    advice: "install NVIDIA's driver",
};
const PCI_VENDOR: u32 = 0x10de;

const MAX_BLOCK: [c_int; 3] = [2, 3, 4];
const MAX_GRID: [c_int; 3] = [5, 6, 7];
const MAX_SHARED_MEMORY: c_int = 8;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;
const MEMORY_HOST: c_uint = 1;
const MEMORY_DEVICE: c_uint = 2;
const MEMORY_UNIFIED: c_uint = 4;

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(super) struct Copy2d {
    from: CopySide,
    to: CopySide,
    width: usize,
    height: usize,
}

/// The fields that it has for each side.
#[repr(C)]
#[derive(Default)]
struct CopySide {
    x: usize,
    y: usize,
    memory_type: c_uint,
    host: Word,
    device: Word,
    array: Word,
    pitch: usize,
}

calls! { Cuda:
    attribute = "cuDeviceGetAttribute" (*mut c_int, c_int, c_int);
    retain = "cuDevicePrimaryCtxRetain" (*mut Word, c_int);
    release = "cuDevicePrimaryCtxRelease_v2" (c_int);
    push = "cuCtxPushCurrent_v2" (Word);
    pop = "cuCtxPopCurrent_v2" (*mut Word);
    enable_peer = "cuCtxEnablePeerAccess" (Word, c_uint);
    copy_2d = "cuMemcpy2DAsync_v2" (*const Copy2d, Word);
    error_name = "cuGetErrorName" (Status, *mut *const c_char);
}

pub(super) fn load() -> Result<Api, String> {
    Api::load(&DRIVER, bind)
}

fn bind(library: &Library) -> Result<Api, String> {
    Ok(Api {
        calls: FunctionTable::load(library, 0)?,
        vendor: Box::new(Cuda::load(library, 0)?),
        sharing: SharingCalls::load(library, 0),
        end_of_launch: 0,
        most_threads: u64::MAX,
        pinned: Default::default(),
    })
}

impl Vendor for Cuda {
    fn describe(
        &self,
        device: c_int,
        memory_bytes: u64,
        version: c_int,
    ) -> Result<Description, Status> {
        // SAFETY: it writes one number.
        let ask = |what| output(|value| unsafe { (self.attribute)(value, what, device) });
        let size = |what| ask(what).map(|value| u64::from(value.unsigned_abs()));
        let shape = |[x, y, z]: [c_int; 3]| Ok::<_, Status>([size(x)?, size(y)?, size(z)?]);
        let driver = [version / 1000, version % 1000 / 10];
        let capability = 10 * ask(CAPABILITY_MAJOR)? + ask(CAPABILITY_MINOR)?;
        Ok(Description {
            driver: format!("CUDA {}.{}", driver[0], driver[1]),
            properties: Properties {
                vendor: PCI_VENDOR,
                architecture: Some(format!("sm_{capability}")),
                memory_bytes,
                buffer_bytes: memory_bytes,
                shared_bytes: size(MAX_SHARED_MEMORY)?,
                group_shape: shape(MAX_BLOCK)?,
                grid_shape: shape(MAX_GRID)?,
            },
            compiler: Box::new(ForDevice { capability, driver }),
        })
    }

    fn retain(&self, device: c_int) -> Result<Word, Status> {
        // SAFETY: it writes one handle.
        output(|context| unsafe { (self.retain)(context, device) })
    }

    unsafe fn release(&self, device: c_int) {
        // SAFETY: the caller has the reference. A failure only leaks it.
        unsafe { (self.release)(device) };
    }

    unsafe fn enter(&self, context: Word) -> Result<Word, Status> {
        // SAFETY: the context is live.
        output(|_| unsafe { (self.push)(context) })
    }

    unsafe fn leave(&self, _: Word, _: Word) -> Status {
        // SAFETY: the top of the stack is ours.
        unsafe { (self.pop)(&mut 0) }
    }

    unsafe fn enable_peer(&self, peer: Word) -> Status {
        // SAFETY: the context is live, and no flag is defined.
        unsafe { (self.enable_peer)(peer, 0) }
    }

    unsafe fn copy_rows(&self, direction: Direction, rows: Rows, stream: Word) -> Status {
        let (from, to) = match direction {
            Direction::Up => (MEMORY_HOST, MEMORY_DEVICE),
            Direction::Down => (MEMORY_DEVICE, MEMORY_HOST),
            Direction::Within => (MEMORY_DEVICE, MEMORY_DEVICE),
            Direction::Across => (MEMORY_UNIFIED, MEMORY_UNIFIED),
        };
        let copy = Copy2d {
            from: CopySide::new(rows.from, from),
            to: CopySide::new(rows.to, to),
            width: rows.width,
            height: rows.count,
        };
        // SAFETY: the caller vouches for the rows and the stream.
        unsafe { (self.copy_2d)(&copy, stream) }
    }

    fn status_name(&self, status: Status) -> *const c_char {
        let mut name = ptr::null();
        // SAFETY: it writes one address, which is null for a status that it does not know.
        unsafe { (self.error_name)(status, &mut name) };
        name
    }
}

impl CopySide {
    fn new(Side { offset, pitch }: Side, memory_type: c_uint) -> Self {
        let (host, device) = match memory_type {
            MEMORY_HOST => (offset, 0),
            _ => (0, offset),
        };
        Self {
            memory_type,
            host,
            device,
            pitch,
            ..Self::default()
        }
    }
}
