//! Cray's MPI keeps its support for GPUs in a library of its own, the GPU Transport Layer (GTL). Its
//! compilers link that into a program, and it aborts if the support is asked for without it.

use std::env;
use std::path::{Path, PathBuf};

use super::Library;
use crate::{Error, ErrorKind, Result};

fn is_wanted() -> bool {
    env::var("MPICH_GPU_SUPPORT_ENABLED").is_ok_and(|value| !["", "0"].contains(&value.trim()))
}

fn is_loaded() -> bool {
    std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains("/libmpi_gtl_"))
}

/// Loads the GTL if it is wanted and can be found. This has to precede the loading of `mpi`.
pub(super) fn load_gtl_for(mpi: &Path) {
    if !is_wanted() || is_loaded() {
        return;
    }
    // Each needs its vendor's driver, so usually only one of them loads.
    let mut kinds = ["cuda", "hsa", "ze"];
    match env::var("CRAY_ACCEL_TARGET").unwrap_or_default() {
        target if target.starts_with("amd") => kinds.swap(0, 1),
        target if target.starts_with("ponteVecchio") => kinds.swap(0, 2),
        _ => {}
    }
    let folders = folders(mpi);
    let names = (kinds.iter()).flat_map(|kind| {
        ["so.0", "so"].map(|ending| PathBuf::from(format!("libmpi_gtl_{kind}.{ending}")))
    });
    let mut paths = names.flat_map(|name| {
        let paths = Vec::from_iter(folders.iter().map(|folder| folder.join(&name)));
        paths.into_iter().chain([name])
    });
    // Whether one has loaded matters only if the library turns out to be Cray's.
    let _ = paths.any(|path| Library::open(&path).is_ok());
}

/// Those of the installation that `mpi` is part of, and those that Cray's module names.
fn folders(mpi: &Path) -> Vec<PathBuf> {
    let root = env::var_os("CRAY_MPICH_ROOTDIR").map(PathBuf::from);
    // The library is in `ofi/gnu/12.3/lib` or the like.
    let roots = mpi.ancestors().skip(1).take(5).chain(root.as_deref());
    let linked = env::vars_os().filter_map(|(name, flag)| {
        let folder = flag.to_str()?.trim().strip_prefix("-L")?;
        (name.to_str()?.starts_with("PE_MPICH_GTL_DIR_")).then(|| PathBuf::from(folder))
    });
    (mpi.parent().map(Path::to_owned).into_iter())
        .chain(roots.map(|root| root.join("gtl/lib")))
        .chain(linked)
        .filter(|folder| folder.is_absolute())
        .collect()
}

/// Fails if initialising `library` would abort for want of the GTL.
pub(super) fn require_gtl(library: &Library) -> Result {
    if !library.version.contains("CRAY MPICH") || !is_wanted() || is_loaded() {
        return Ok(());
    }
    let message = format!(
        "MPICH_GPU_SUPPORT_ENABLED is set, so {} needs libmpi_gtl_cuda.so, libmpi_gtl_hsa.so or \
         libmpi_gtl_ze.so, but none can be loaded. Set MPICH_GPU_SUPPORT_ENABLED=0, since Anabranch \
         sends only from the host's memory, or add that library's folder to LD_LIBRARY_PATH",
        library.name
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}
