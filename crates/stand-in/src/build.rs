//! Compiles the library, once for all the tests in a build folder.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub(crate) const LIBRARY: &str = "libstand_in.so";
pub(crate) const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("cpp/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = &sources![
    "blas.h",
    "compilers.cpp",
    "cublas.cpp",
    "cuda.cpp",
    "gpu.cpp",
    "gpu.h",
    "grid.cpp",
    "grid.h",
    "hip.cpp",
    "item.h",
    "ledger.cpp",
    "ledger.h",
    "opencl.cpp",
    "prelude.h",
    "rocblas.cpp"
];

/// Where the library is, or else what is missing.
pub(crate) fn folder() -> Result<&'static Path, &'static str> {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    FOLDER.get_or_init(build).as_deref().map_err(String::as_str)
}

fn build() -> Result<PathBuf, String> {
    // A test is in `deps`, within its profile's folder.
    let test = env::current_exe().unwrap();
    let target = test.ancestors().nth(3).unwrap();
    let includes = includes(target)?;
    if !Path::new(POCL).exists() {
        return Err("the stand-in drivers need PoCL".into());
    }
    let mut hash = DefaultHasher::new();
    (SOURCES, &includes).hash(&mut hash);
    let folder = target.join(format!("tmp/stand-in-{:016x}", hash.finish()));
    fs::create_dir_all(folder.join("kernels")).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if folder.join(LIBRARY).exists() {
        return Ok(folder);
    }

    let mut compiler = Command::new("g++");
    compiler.current_dir(&folder);
    compiler.args("-std=c++20 -shared -fPIC -pthread -g1 -Wl,-Bsymbolic -o partial".split(' '));
    for include in includes {
        compiler.arg("-isystem").arg(include);
    }
    for (name, text) in SOURCES {
        fs::write(folder.join(name), text).unwrap();
        compiler.args(name.ends_with(".cpp").then_some(name));
    }
    let output = compiler.arg("-ldl").output();
    let output = output.map_err(|_| "the stand-in drivers need g++")?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    #[cfg(unix)]
    let _ = std::os::unix::fs::symlink(LIBRARY, folder.join("libamd_comgr.so.2"));
    fs::rename(folder.join("partial"), folder.join(LIBRARY)).unwrap();
    Ok(folder)
}

/// The folders of the vendors' headers: those that `scripts/test` unpacks, or else the system's.
fn includes(target: &Path) -> Result<Vec<PathBuf>, String> {
    let system = [
        "/usr/local/cuda/include",
        "/opt/rocm/include",
        "/usr/include",
    ];
    let unpacked = ["include", "include/cublas"].map(|folder| target.join(folder));
    let folders = [&unpacked[..], &system.map(PathBuf::from)].concat();
    let headers = [
        "cuda.h",
        "nvrtc.h",
        "hip/hip_runtime_api.h",
        "CL/cl.h",
        "cublas_v2.h",
        "rocblas/rocblas.h",
    ];
    let mut includes = Vec::new();
    for header in headers {
        let found = folders.iter().find(|folder| folder.join(header).exists());
        let why = || format!("the stand-in drivers need {header}, which scripts/test installs");
        includes.push(found.ok_or_else(why)?.clone());
    }
    // Naming the compiler's own folder would change its order.
    includes.retain(|folder| folder != Path::new("/usr/include"));
    Ok(includes)
}
