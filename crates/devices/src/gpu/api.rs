//! The calls and constants that `cuda.h` and `hip_runtime_api.h` share.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use anabranch_engine::device::Rows;

use super::pinned::PinnedArrays;
use super::sharing::SharingCalls;
use crate::driver::{Compiler, Properties};
use crate::search::Search;
use crate::shared::Library;

/// `CUresult` or `hipError_t`.
pub(super) type Status = c_int;
/// A handle or an address, on the host or on a device.
pub(super) type Word = usize;

pub(super) const INVALID_VALUE: Status = 1;
pub(super) const OUT_OF_MEMORY: Status = 2;
/// HIP's alone. CUDA calls it an invalid value.
pub(super) const INVALID_PITCH: Status = 12;
pub(super) const NO_DEVICE: Status = 100;
pub(super) const NO_PEER_ACCESS: Status = 217;
pub(super) const NOT_FOUND: Status = 500;
pub(super) const PEER_ACCESS_ENABLED: Status = 704;

pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const REGISTER_PORTABLE: c_uint = 1;
pub(super) const EVENT_BLOCKING_SYNC: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(super) const FUNCTION_MAX_THREADS: c_int = 0;
pub(super) const FUNCTION_SHARED_BYTES: c_int = 1;
pub(super) const LAUNCH_BUFFER_POINTER: Word = 1;
pub(super) const LAUNCH_BUFFER_SIZE: Word = 2;

/// A table of a library's functions, each of which has a name in each `column`.
macro_rules! calls {
    ($table:ident: $($field:ident = $($name:literal)|+ ($($parameter:ty),*);)*) => {
        pub(super) struct $table {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        impl $table {
            pub fn load(library: &Library, column: usize) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: the types are the headers'.
                    $($field: unsafe { library.function([$($name),+][column]) }?,)*
                })
            }
        }
    };
}
pub(super) use calls;

calls! { FunctionTable:
    init = "cuInit" | "hipInit" (c_uint);
    version = "cuDriverGetVersion" | "hipRuntimeGetVersion" (*mut c_int);
    device_count = "cuDeviceGetCount" | "hipGetDeviceCount" (*mut c_int);
    device = "cuDeviceGet" | "hipDeviceGet" (*mut c_int, c_int);
    name = "cuDeviceGetName" | "hipDeviceGetName" (*mut c_char, c_int, c_int);
    total_memory = "cuDeviceTotalMem_v2" | "hipDeviceTotalMem" (*mut usize, c_int);
    free_memory = "cuMemGetInfo_v2" | "hipMemGetInfo" (*mut usize, *mut usize);
    allocate = "cuMemAlloc_v2" | "hipMalloc" (*mut Word, usize);
    free = "cuMemFree_v2" | "hipFree" (Word);
    allocate_pinned = "cuMemHostAlloc" | "hipHostMalloc" (*mut Word, usize, c_uint);
    free_pinned = "cuMemFreeHost" | "hipHostFree" (Word);
    register = "cuMemHostRegister_v2" | "hipHostRegister" (Word, usize, c_uint);
    unregister = "cuMemHostUnregister" | "hipHostUnregister" (Word);
    can_reach = "cuDeviceCanAccessPeer" | "hipDeviceCanAccessPeer" (*mut c_int, c_int, c_int);
    copy_across = "cuMemcpyAsync" | "hipMemcpyDtoDAsync" (Word, Word, usize, Word);
    upload = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync" (Word, Word, usize, Word);
    download = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync" (Word, Word, usize, Word);
    copy = "cuMemcpyDtoDAsync_v2" | "hipMemcpyDtoDAsync" (Word, Word, usize, Word);
    create_stream = "cuStreamCreate" | "hipStreamCreateWithFlags" (*mut Word, c_uint);
    destroy_stream = "cuStreamDestroy_v2" | "hipStreamDestroy" (Word);
    wait_for_stream = "cuStreamSynchronize" | "hipStreamSynchronize" (Word);
    create_event = "cuEventCreate" | "hipEventCreateWithFlags" (*mut Word, c_uint);
    destroy_event = "cuEventDestroy_v2" | "hipEventDestroy" (Word);
    record = "cuEventRecord" | "hipEventRecord" (Word, Word);
    follow_event = "cuStreamWaitEvent" | "hipStreamWaitEvent" (Word, Word, c_uint);
    wait_for_event = "cuEventSynchronize" | "hipEventSynchronize" (Word);
    // Drivers before CUDA 12.8 lack the `_v2` that the header now names, and later ones keep this.
    elapsed = "cuEventElapsedTime" | "hipEventElapsedTime" (*mut f32, Word, Word);
    load_module = "cuModuleLoadData" | "hipModuleLoadData" (*mut Word, *const c_void);
    unload_module = "cuModuleUnload" | "hipModuleUnload" (Word);
    function = "cuModuleGetFunction" | "hipModuleGetFunction" (*mut Word, Word, *const c_char);
    function_attribute = "cuFuncGetAttribute" | "hipFuncGetAttribute" (*mut c_int, c_int, Word);
    launch = "cuLaunchKernel" | "hipModuleLaunchKernel"
        (Word, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Word, *mut Word, *mut Word);
}

/// One maker's library.
pub(super) struct Api {
    pub calls: FunctionTable,
    pub vendor: Box<dyn Vendor>,
    /// Everything else works without these.
    pub sharing: Result<SharingCalls, String>,
    /// What ends the list of a launch's options.
    pub end_of_launch: Word,
    /// Along one dimension of a whole launch, beside the limits on its groups and their size.
    pub most_threads: u64,
    pub pinned: PinnedArrays,
}

/// What the two libraries do differently. A `device` is what the library gave for an ordinal.
pub(super) trait Vendor: Send + Sync {
    fn describe(
        &self,
        device: c_int,
        memory_bytes: u64,
        version: c_int,
    ) -> Result<Description, Status>;

    /// Takes a reference to the device's context, which other libraries in the process share.
    fn retain(&self, device: c_int) -> Result<Word, Status>;

    /// # Safety
    /// It ends one `retain`, after all that was made with that.
    unsafe fn release(&self, device: c_int);

    /// Directs this thread's calls to `context`, and gives what `leave` needs.
    ///
    /// # Safety
    /// The context is retained.
    unsafe fn enter(&self, context: Word) -> Result<Word, Status>;

    /// # Safety
    /// It undoes this thread's latest `enter`.
    unsafe fn leave(&self, context: Word, entered: Word) -> Status;

    /// Lets the context that is entered use the memory of `peer`.
    ///
    /// # Safety
    /// `peer` is retained.
    unsafe fn enable_peer(&self, peer: Word) -> Status;

    /// Queues a copy of several rows.
    ///
    /// # Safety
    /// The stream's context is entered, and the rows lie in its memory or in pinned memory.
    unsafe fn copy_rows(&self, direction: Direction, rows: Rows, stream: Word) -> Status;

    /// A static string, or null.
    fn status_name(&self, status: Status) -> *const c_char;

    /// Keeps a failure of ours from reaching other code that uses the library on this thread.
    fn forget_failure(&self) {}
}

/// Which way a copy goes. The offsets of its [`Rows`] are whole addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Up,
    Down,
    Within,
    /// From another GPU, whose memory this one can use.
    Across,
}

/// What only its maker's calls can tell of a GPU.
pub(super) struct Description {
    pub driver: String,
    pub properties: Properties,
    pub compiler: Box<dyn Compiler>,
}

impl Api {
    /// Binds the first library of `search` that has every function.
    pub fn load(
        search: &Search,
        bind: fn(&Library) -> Result<Self, String>,
    ) -> Result<Self, String> {
        if Word::BITS != 64 {
            return Err("it needs a 64-bit program".into());
        }
        search.find(|library| bind(&library))
    }

    /// What `call` writes to the place that it is given.
    pub fn ask<T: Default>(&self, call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
        output(call).map_err(|status| self.failed(status))
    }

    pub fn check(&self, status: Status) -> Result<(), Status> {
        self.ask(|_| status)
    }

    /// Every failure passes through here, on the thread that met it.
    pub fn failed(&self, status: Status) -> Status {
        self.vendor.forget_failure();
        status
    }

    /// Such as `CUDA_ERROR_OUT_OF_MEMORY (2)`.
    pub fn explain(&self, status: Status) -> String {
        let name = self.vendor.status_name(status);
        if name.is_null() {
            return format!("error {status}");
        }
        // SAFETY: it is a static string of the library's.
        let name = unsafe { CStr::from_ptr(name) };
        format!("{} ({status})", name.to_string_lossy())
    }
}

/// What `call` writes to the place that it is given, if it succeeds.
pub(super) fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    let mut value = T::default();
    match call(&mut value) {
        0 => Ok(value),
        status => Err(status),
    }
}
