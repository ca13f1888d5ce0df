//! Compiles kernels for NVIDIA GPUs with NVRTC, which needs neither a GPU nor a driver.

use std::sync::Arc;

use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use crate::cache::{Cache, Key};
use crate::driver::{Author, Compiler};
use crate::probe::{self, Choices};
use crate::search::{CUDA, Search};
use crate::{Artifact, Failure, Result, rtc};

const NVRTC: Search = Search {
    name: "libnvrtc.so",
    variable: "ANABRANCH_NVRTC",
    toolkit: Some(&CUDA),
    loader_names: &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"],
    // NVRTC 13.0 from pip does not look in its own folder.
    companions: &["libnvrtc-builtins.so"],
    advice: "run `pip install nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for a driver of CUDA \
             12), or install the CUDA toolkit and set CUDA_PATH",
};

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
    let capability = capability(architecture).ok_or_else(|| {
        Failure::not_compiled(format!(
            "{architecture:?} is not a CUDA architecture: write one such as sm_80 or sm_90a"
        ))
    })?;
    let knows_it = |nvrtc: &rtc::Compiler| match nvrtc.capabilities()?.contains(&capability) {
        true => Ok(()),
        false => Err(Failure::unavailable("it does not know the architecture")),
    };
    // If none knows it, the first one's refusal is the error.
    let nvrtc = find_nvrtc(knows_it).or_else(|_| find_nvrtc(|_| Ok(())))?;
    let source = items::emit(kernel, Language::Cuda);
    let program = build(&nvrtc, &source.text, architecture, &OPTIONS)?;
    Ok(Artifact::new(
        source,
        program.text("PTX")?,
        program.bytes("CUBIN")?,
    ))
}

fn build<'a>(
    nvrtc: &'a rtc::Compiler,
    text: &str,
    architecture: &str,
    options: &[&str],
) -> Result<rtc::Program<'a>> {
    let target = format!("--gpu-architecture={architecture}");
    (nvrtc.compile(text, &[&[target.as_str()], options].concat()))
        .map_err(|error| Failure::not_compiled(format!("for {architecture}, {error}")))
}

/// The first NVRTC that passes `check`.
fn find_nvrtc(check: impl Fn(&rtc::Compiler) -> Result) -> Result<rtc::Compiler> {
    let found = NVRTC.find(|library| {
        let nvrtc = rtc::Compiler::new(library, "nvrtc")?;
        check(&nvrtc).map_err(|why| why.to_string())?;
        Ok(nvrtc)
    });
    found.map_err(Failure::unavailable)
}

/// Compiles for a GPU that is present.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ForDevice {
    /// Such as 90.
    pub capability: i32,
    /// The newest CUDA that its driver runs, as a major and a minor version.
    pub driver: [i32; 2],
}

impl ForDevice {
    /// The first that compiles code which this GPU and its driver accept.
    fn nvrtc(&self) -> Result<Arc<rtc::Compiler>> {
        static CHOSEN: Choices<ForDevice, rtc::Compiler> = Choices::new();
        let compiles = |nvrtc: &rtc::Compiler| {
            let architecture = self.choose(nvrtc.version()?, &nvrtc.capabilities()?)?;
            let probe = probe::source(Language::Cuda);
            build(nvrtc, &probe.text, &architecture, &OPTIONS).map(drop)
        };
        CHOSEN.get_or_choose(*self, || find_nvrtc(compiles))
    }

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
        self.nvrtc().map(drop)
    }

    fn image(&self, source: &Source, author: Author, cache: &Cache) -> Result<Vec<u8>> {
        let nvrtc = self.nvrtc()?;
        let version = nvrtc.version()?;
        let architecture = self.choose(version, &nvrtc.capabilities()?)?;
        let options = match author {
            Author::Compiler => &OPTIONS[..],
            Author::User => &[],
        };
        let identity = format!("NVRTC {version:?} {architecture} {options:?}");
        cache.get_or_put(&Key::new([&identity, &source.text]), || {
            build(&nvrtc, &source.text, &architecture, options)?.bytes(output(&architecture))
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

pub(crate) fn is_architecture(name: &str) -> bool {
    capability(name).is_some()
}

/// The number in an architecture, which is `sm_`, two or three digits, and perhaps the letter of a
/// feature set.
fn capability(architecture: &str) -> Option<i32> {
    let rest = architecture.strip_prefix("sm_")?;
    let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
    let is_valid = (2..=3).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
    digits.parse().ok().filter(|_| is_valid)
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
