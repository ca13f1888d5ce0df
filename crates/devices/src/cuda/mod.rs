//! Compiles kernels for NVIDIA GPUs with NVRTC, which needs neither a GPU nor a driver.

use std::path::PathBuf;
use std::sync::OnceLock;

use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use crate::{Artifact, Error, rtc, search};

/// Names the NVRTC library, in place of the search.
const OVERRIDE: &str = "ANABRANCH_NVRTC";

/// Compiles `kernel` to PTX and a cubin for an `architecture` such as `sm_90`.
pub fn compile(kernel: &Kernel, architecture: &str) -> Result<Artifact, Error> {
    if !is_architecture(architecture) {
        return Err(Error::Build(format!(
            "{architecture:?} is not a CUDA architecture: write one such as sm_80 or sm_90a"
        )));
    }
    let source = items::emit(kernel, Language::Cuda);
    let options = [
        &format!("--gpu-architecture={architecture}"),
        "--fmad=false",
        "--prec-div=true",
        "--prec-sqrt=true",
        "--ftz=false",
        "--disable-warnings",
    ];
    let program = (nvrtc()?.compile(&source.text, &options))
        .map_err(|error| Error::Build(format!("for {architecture}, {error}")))?;
    Ok(Artifact {
        entry_name: source.entry_name,
        source: source.text,
        assembly: program.text("PTX")?,
        binary: program.bytes("CUBIN")?,
    })
}

/// `sm_`, two or three digits, and perhaps the letter of a feature set.
fn is_architecture(name: &str) -> bool {
    name.strip_prefix("sm_").is_some_and(|rest| {
        let number = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        (2..=3).contains(&number.len()) && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

fn nvrtc() -> Result<&'static rtc::Compiler, Error> {
    static NVRTC: OnceLock<Result<rtc::Compiler, String>> = OnceLock::new();
    let loaded = NVRTC.get_or_init(|| match search::variable(OVERRIDE) {
        Some(path) => rtc::Compiler::load(&path, "nvrtc")
            .map_err(|why| format!("{OVERRIDE} must be the path of libnvrtc.so: {why}")),
        None => rtc::Compiler::find(candidates(), "nvrtc").ok_or_else(|| {
            format!(
                "NVRTC was not found: install the CUDA toolkit and set CUDA_PATH, or run `pip \
                 install nvidia-cuda-nvrtc` in the active virtual environment, or set {OVERRIDE} \
                 to the path of libnvrtc.so"
            )
        }),
    });
    loaded.as_ref().map_err(|e| Error::Unavailable(e.clone()))
}

/// What the user has chosen comes before what the system has.
fn candidates() -> Vec<PathBuf> {
    let libraries = |folder: PathBuf| search::versions(&folder, "libnvrtc.so.");
    let toolkit = |root: PathBuf| ["lib64", "lib"].map(|lib| libraries(root.join(lib)));
    let package = |site: PathBuf| {
        let mut roots = search::versions(&site.join("nvidia"), "cu");
        // Where the package put it up to CUDA 12.
        roots.push(site.join("nvidia/cuda_nvrtc"));
        roots
    };
    let named = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].map(search::variable);
    let packages = search::site_packages().into_iter().flat_map(package);
    let chosen = named.into_iter().flatten().chain(packages);
    (chosen.flat_map(toolkit).flatten())
        .chain(["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"].map(PathBuf::from))
        .chain(toolkit("/usr/local/cuda".into()).into_iter().flatten())
        .collect()
}
