//! cuBLAS and rocBLAS, whose functions differ only in their names and constants.
//!
//! Ownership: each stream for tasks has a handle of its own, since a handle's workspace serves one
//! stream at a time. The handles are destroyed before the streams.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anabranch_engine::DeviceKind;
use anabranch_engine::device::Stream;

use super::api::{Status, Word, output};
use super::context::{Entered, Object};
use super::device::Started;
use crate::blas::{Blas, Call, Matrix, Routine, Transpose};
use crate::search::{self, CUDA, ROCM, Search};
use crate::shared::Library;
use crate::{Failure, Result, lock};

/// What sets one of the two apart.
struct Dialect {
    name: &'static str,
    search: Search,
    /// The name of a routine, from its letter and its stem.
    routine: fn(char, &str) -> String,
    create: &'static str,
    destroy: &'static str,
    set_stream: &'static str,
    status_name: &'static str,
    no_transpose: c_int,
    upper: c_int,
    lower: c_int,
    left: c_int,
    right: c_int,
    non_unit: c_int,
    /// The statuses with which it refuses a call that it cannot do on this GPU.
    refusals: [Status; 2],
}

const CUBLAS: Dialect = Dialect {
    name: "cuBLAS",
    search: Search {
        name: "libcublas.so",
        variable: "ANABRANCH_CUBLAS",
        toolkit: Some(&CUDA),
        loader_names: &["libcublas.so.13", "libcublas.so.12", "libcublas.so"],
        companions: &["libcublasLt.so"],
        advice: "run `pip install nvidia-cublas` (`nvidia-cublas-cu12` for a driver of CUDA 12), \
                 or install the CUDA toolkit and set CUDA_PATH",
    },
    routine: |letter, stem| format!("cublas{letter}{stem}_v2"),
    create: "cublasCreate_v2",
    destroy: "cublasDestroy_v2",
    set_stream: "cublasSetStream_v2",
    status_name: "cublasGetStatusName",
    no_transpose: 0,
    upper: 1,
    lower: 0,
    left: 0,
    right: 1,
    non_unit: 0,
    refusals: [8, 15],
};

const ROCBLAS: Dialect = Dialect {
    name: "rocBLAS",
    search: Search {
        name: "librocblas.so",
        variable: "ANABRANCH_ROCBLAS",
        toolkit: Some(&ROCM),
        loader_names: &["librocblas.so.5", "librocblas.so.4", "librocblas.so"],
        companions: &[],
        advice: "install ROCm's rocBLAS and set ROCM_PATH",
    },
    routine: |letter, stem| format!("rocblas_{}{stem}", letter.to_ascii_lowercase()),
    create: "rocblas_create_handle",
    destroy: "rocblas_destroy_handle",
    set_stream: "rocblas_set_stream",
    status_name: "rocblas_status_to_string",
    no_transpose: 111,
    upper: 121,
    lower: 122,
    left: 141,
    right: 142,
    non_unit: 131,
    refusals: [2, 15],
};

type Int = c_int;
/// Numbers are passed by their address, so one type serves all four precisions.
type Number = *const u128;

/// The routines of one precision. Each takes a handle, its options, its sizes, and then its operands.
#[rustfmt::skip]
#[allow(clippy::type_complexity, reason = "they are the headers' types")]
struct Routines {
    gemm: unsafe extern "C" fn(Word, Int, Int, Int, Int, Int, Number, Word, Int, Word, Int, Number, Word, Int) -> Status,
    gemv: unsafe extern "C" fn(Word, Int, Int, Int, Number, Word, Int, Word, Int, Number, Word, Int) -> Status,
    axpy: unsafe extern "C" fn(Word, Int, Number, Word, Int, Word, Int) -> Status,
    syrk: unsafe extern "C" fn(Word, Int, Int, Int, Int, Number, Word, Int, Number, Word, Int) -> Status,
    trsm: unsafe extern "C" fn(Word, Int, Int, Int, Int, Int, Int, Number, Word, Int, Word, Int) -> Status,
}

type StatusName = unsafe extern "C" fn(Status) -> *const c_char;

pub(super) struct VendorBlas {
    dialect: &'static Dialect,
    title: String,
    routines: Vec<Routines>,
    status_name: StatusName,
    /// Runtimes share a GPU's streams, and a handle serves one thread at a time.
    handles: Vec<Mutex<Object>>,
    started: Arc<Started>,
}

impl VendorBlas {
    /// The first copy that has every function and starts on this GPU.
    pub fn load(
        started: &Arc<Started>,
        kind: DeviceKind,
        architecture: &str,
    ) -> Result<Self, String> {
        let dialect = if kind == DeviceKind::Cuda {
            &CUBLAS
        } else {
            &ROCBLAS
        };
        let entered = started.context.enter().or_else(|_| started.context.enter());
        let gpu =
            entered.map_err(|status| started.context.failed("load BLAS", status).to_string())?;
        dialect.search.find(|library| {
            if kind == DeviceKind::Hip {
                require_kernels(&library.path, architecture)?;
            }
            Self::bind(&library, dialect, started, &gpu)
        })
    }

    fn bind(
        library: &Library,
        dialect: &'static Dialect,
        started: &Arc<Started>,
        gpu: &Entered<'_>,
    ) -> Result<Self, String> {
        let routines = |(letter, syrk)| {
            let name = |stem| (dialect.routine)(letter, stem);
            // SAFETY: the types are the headers'.
            unsafe {
                Ok(Routines {
                    gemm: library.function(&name("gemm"))?,
                    gemv: library.function(&name("gemv"))?,
                    axpy: library.function(&name("axpy"))?,
                    syrk: library.function(&name(syrk))?,
                    trsm: library.function(&name("trsm"))?,
                })
            }
        };
        let precisions = [('S', "syrk"), ('D', "syrk"), ('C', "herk"), ('Z', "herk")];
        let routines = precisions
            .into_iter()
            .map(routines)
            .collect::<Result<_, String>>()?;
        type Create = unsafe extern "C" fn(*mut Word) -> Status;
        type SetStream = unsafe extern "C" fn(Word, Word) -> Status;
        // SAFETY: the types are the headers'.
        let (create, destroy, set_stream, status_name): (Create, _, SetStream, _) = unsafe {
            (
                library.function(dialect.create)?,
                library.function(dialect.destroy)?,
                library.function(dialect.set_stream)?,
                library.function(dialect.status_name)?,
            )
        };
        // SAFETY: the calls are a pair, the GPU's context is current, and the stream is one of its own.
        let handle = |stream| unsafe {
            let handle = gpu.object(|raw| create(raw), destroy)?;
            output::<()>(|_| set_stream(handle.raw, started.stream(Stream(stream)).raw))?;
            Ok(Mutex::new(handle))
        };
        let handles = (0..Stream::FOR_TASKS).map(handle).collect::<Result<_, _>>();
        let handles = handles.map_err(|status| {
            let why = explain(status_name, status);
            format!(
                "it did not start, with {why}: it may be too new for the driver, or for the GPU"
            )
        })?;
        Ok(Self {
            dialect,
            title: format!("{} ({})", dialect.name, library.path.display()),
            routines,
            status_name,
            handles,
            started: started.clone(),
        })
    }

    /// # Safety
    /// As for [`Blas::queue`]. The GPU's context is current.
    unsafe fn call(&self, handle: Word, routine: &Routine) -> Status {
        let (calls, dialect) = (&self.routines[routine.precision], self.dialect);
        let (alpha, beta) = (&raw const routine.alpha, &raw const routine.beta);
        let option = |transpose: Transpose| dialect.no_transpose + transpose as c_int;
        let int = |size: usize| size as c_int;
        let operand = |matrix: Matrix| (matrix.memory.handle, int(matrix.step));
        // SAFETY: the library reads the two numbers before it returns, and the caller vouches for the rest.
        unsafe {
            match routine.call {
                Call::Gemm {
                    transposes,
                    sizes,
                    matrices,
                } => {
                    let ([ta, tb], [m, n, k]) = (transposes.map(option), sizes.map(int));
                    let [(a, lda), (b, ldb), (c, ldc)] = matrices.map(operand);
                    (calls.gemm)(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
                }
                Call::Gemv {
                    transpose,
                    sizes,
                    matrices,
                } => {
                    let (t, [m, n]) = (option(transpose), sizes.map(int));
                    let [(a, lda), (x, incx), (y, incy)] = matrices.map(operand);
                    (calls.gemv)(handle, t, m, n, alpha, a, lda, x, incx, beta, y, incy)
                }
                Call::Axpy { n, x, y } => {
                    let [(x, incx), (y, incy)] = [x, y].map(operand);
                    (calls.axpy)(handle, int(n), alpha, x, incx, y, incy)
                }
                Call::Syrk {
                    is_upper,
                    transpose,
                    sizes,
                    matrices,
                } => {
                    let (t, [n, k]) = (option(transpose), sizes.map(int));
                    let [(a, lda), (c, ldc)] = matrices.map(operand);
                    let half = if is_upper {
                        dialect.upper
                    } else {
                        dialect.lower
                    };
                    (calls.syrk)(handle, half, t, n, k, alpha, a, lda, beta, c, ldc)
                }
                Call::Trsm {
                    is_upper,
                    transpose,
                    sizes,
                    matrices,
                } => {
                    let (t, [m, n]) = (option(transpose), sizes.map(int));
                    let ([(a, lda), (b, ldb)], diagonal) =
                        (matrices.map(operand), dialect.non_unit);
                    let (side, half) = match is_upper {
                        true => (dialect.left, dialect.upper),
                        false => (dialect.right, dialect.lower),
                    };
                    (calls.trsm)(handle, side, half, t, diagonal, m, n, alpha, a, lda, b, ldb)
                }
            }
        }
    }
}

impl Blas for VendorBlas {
    fn title(&self) -> &str {
        &self.title
    }

    unsafe fn queue(&self, stream: Stream, routine: &Routine) -> Result {
        let handle = lock(&self.handles[stream.0]);
        let called = self.started.attempt("call its BLAS", |gpu| {
            // SAFETY: the caller promises the same.
            Ok(gpu.api.check(unsafe { self.call(handle.raw, routine) }))
        });
        called?.map_err(|status| {
            let (name, gpu) = (self.dialect.name, &self.started.context.title);
            let why = format!(
                "{name} failed on {gpu}: {}",
                explain(self.status_name, status)
            );
            match self.dialect.refusals.contains(&status) {
                true => Failure::unavailable(why),
                false => Failure::interrupted(why),
            }
        })
    }
}

/// Such as `CUBLAS_STATUS_NOT_INITIALIZED (1)`.
fn explain(status_name: StatusName, status: Status) -> String {
    // SAFETY: it takes any number, and gives a static string or null.
    let name = unsafe {
        status_name(status)
            .as_ref()
            .map(|name| CStr::from_ptr(name))
    };
    format!("{} ({status})", name.unwrap_or(c"error").to_string_lossy())
}

/// rocBLAS aborts the process at its first product if it has no files for the GPU's architecture.
fn require_kernels(library: &Path, architecture: &str) -> Result<(), String> {
    let folder = search::variable("ROCBLAS_TENSILE_LIBPATH").or_else(|| {
        Some(
            library
                .canonicalize()
                .ok()?
                .parent()?
                .join("rocblas/library"),
        )
    });
    let entries = folder
        .into_iter()
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten();
    let mut names =
        Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    names.retain(|name| name.contains("gfx"));
    let wanted = architecture.split(':').next().unwrap_or_default();
    let serves = |name: &String| name.contains(wanted) || name.contains("generic");
    match names.is_empty() || names.iter().any(serves) {
        true => Ok(()),
        false => Err(format!("it was built without kernels for {wanted}")),
    }
}
