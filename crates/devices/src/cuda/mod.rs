//! Compiles kernels for NVIDIA GPUs with NVRTC, which needs neither a GPU nor a driver.

use std::path::PathBuf;
use std::sync::OnceLock;

use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use crate::cache::{Cache, Key};
use crate::driver::{Author, Compiler};
use crate::{Artifact, Failure, Result, rtc, search};

/// Names the NVRTC library, in place of the search.
const OVERRIDE: &str = "ANABRANCH_NVRTC";

/// What keeps the IR's rounding.
const OPTIONS: [&str; 5] = [
    "--fmad=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--ftz=false",
    "--disable-warnings",
];

/// Compiles `kernel` to PTX and a cubin for an `architecture` such as `sm_90`.
pub fn compile(kernel: &Kernel, architecture: &str) -> Result<Artifact> {
    if !is_architecture(architecture) {
        return Err(Failure::not_compiled(format!(
            "{architecture:?} is not a CUDA architecture: write one such as sm_80 or sm_90a"
        )));
    }
    let source = items::emit(kernel, Language::Cuda);
    let program = build(&source.text, architecture, &OPTIONS)?;
    Ok(Artifact::new(
        source,
        program.text("PTX")?,
        program.bytes("CUBIN")?,
    ))
}

fn build(text: &str, architecture: &str, options: &[&str]) -> Result<rtc::Program<'static>> {
    let target = format!("--gpu-architecture={architecture}");
    (nvrtc()?.compile(text, &[&[target.as_str()], options].concat()))
        .map_err(|error| Failure::not_compiled(format!("for {architecture}, {error}")))
}

/// Compiles for a GPU that is present.
pub(crate) struct ForDevice {
    /// Such as 90.
    pub capability: i32,
    /// The newest CUDA that its driver runs, as a major and a minor version.
    pub driver: [i32; 2],
}

impl ForDevice {
    /// The architecture to ask an NVRTC for. A GPU that it does not know gets PTX for an older one,
    /// which the driver compiles.
    fn choose(&self, version: [i32; 2], known: &[i32]) -> Result<String> {
        let (capability, [major, minor]) = (self.capability, self.driver);
        let nvrtc = format!("NVRTC {}.{}", version[0], version[1]);
        match known.iter().filter(|&&known| known <= capability).max() {
            // A cubin loads on any driver of its major version, but PTX only on later ones.
            Some(&same) if same == capability && version[0] <= major => Ok(format!("sm_{same}")),
            Some(older) if version <= self.driver => Ok(format!("compute_{older}")),
            Some(_) => Err(Failure::unavailable(format!(
                "{nvrtc} is newer than the driver, which runs CUDA {major}.{minor}: update the \
                 driver, or install that version of NVRTC"
            ))),
            None => Err(Failure::unavailable(format!(
                "{nvrtc} no longer compiles for sm_{capability}: install an older NVRTC"
            ))),
        }
    }
}

impl Compiler for ForDevice {
    fn check(&self) -> Result {
        let nvrtc = nvrtc()?;
        (self.choose(nvrtc.version()?, &nvrtc.capabilities()?)).map(drop)
    }

    fn image(&self, source: &Source, author: Author, cache: &Cache) -> Result<Vec<u8>> {
        let nvrtc = nvrtc()?;
        let version = nvrtc.version()?;
        let architecture = self.choose(version, &nvrtc.capabilities()?)?;
        let options = match author {
            Author::Compiler => &OPTIONS[..],
            Author::User => &[],
        };
        let identity = format!("NVRTC {version:?} {architecture} {options:?}");
        cache.get_or_put(&Key::new([&identity, &source.text]), || {
            build(&source.text, &architecture, options)?.bytes(output(&architecture))
        })
    }
}

/// Which of NVRTC's outputs the driver loads.
fn output(architecture: &str) -> &'static str {
    if is_architecture(architecture) {
        "CUBIN"
    } else {
        "PTX"
    }
}

/// `sm_`, two or three digits, and perhaps the letter of a feature set.
pub(crate) fn is_architecture(name: &str) -> bool {
    name.strip_prefix("sm_").is_some_and(|rest| {
        let number = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        (2..=3).contains(&number.len()) && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

fn nvrtc() -> Result<&'static rtc::Compiler> {
    static NVRTC: OnceLock<Result<rtc::Compiler, String>> = OnceLock::new();
    let load = |path: PathBuf| rtc::Compiler::load(&path, "nvrtc").ok();
    let loaded = NVRTC.get_or_init(|| match search::variable(OVERRIDE) {
        Some(path) => rtc::Compiler::load(&path, "nvrtc")
            .map_err(|why| format!("{OVERRIDE} must be the path of libnvrtc.so: {why}")),
        None => candidates().into_iter().find_map(load).ok_or_else(|| {
            format!(
                "NVRTC was not found: install the CUDA toolkit and set CUDA_PATH, or run `pip \
                 install nvidia-cuda-nvrtc` in the active virtual environment, or set {OVERRIDE} \
                 to the path of libnvrtc.so"
            )
        }),
    });
    loaded.as_ref().map_err(Failure::unavailable)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_gets_code_that_both_nvrtc_and_its_driver_know() {
        let choose = |capability, driver| {
            let chosen = ForDevice { capability, driver }.choose([13, 5], &[75, 90, 100]);
            chosen.map_or_else(
                |why| why.to_string(),
                |name| format!("{name} {}", output(&name)),
            )
        };
        assert_eq!(choose(90, [13, 0]), "sm_90 CUBIN");
        assert_eq!(choose(130, [14, 0]), "compute_100 PTX");
        assert!(choose(130, [13, 0]).contains("runs CUDA 13.0: update the driver"));
        assert!(choose(90, [12, 9]).contains("runs CUDA 12.9: update the driver"));
        assert!(choose(70, [13, 5]).contains("for sm_70: install an older NVRTC"));
    }
}
