//! Compiles kernels for AMD GPUs, which needs neither a GPU nor ROCm's headers and libraries.
//!
//! Clang is preferred, since hiprtc gives a code object but no assembly.

mod clang;
mod hiprtc;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use crate::cache::{Cache, Key};
use crate::driver::{self, Author};
use crate::{Artifact, Failure, Result, search};
use clang::Clang;
use hiprtc::Hiprtc;

/// Names a Clang or a hiprtc library, in place of the search.
const OVERRIDE: &str = "ANABRANCH_HIP_COMPILER";

/// What keeps the IR's rounding.
const OPTIONS: [&str; 5] = [
    "-O3",
    "-w",
    "-ffp-contract=off",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    "-fno-gpu-flush-denormals-to-zero",
];

enum Compiler {
    Clang(Clang),
    Hiprtc(Hiprtc),
}

/// Compiles `kernel` to AMDGPU assembly and a code object for an `architecture` such as `gfx90a`
/// or `gfx942:xnack-`. The assembly is empty if only hiprtc is installed.
pub fn compile(kernel: &Kernel, architecture: &str) -> Result<Artifact> {
    check_architecture(architecture)?;
    compiler()?.build(items::emit(kernel, Language::Hip), architecture, &OPTIONS)
}

impl Compiler {
    fn build(&self, source: Source, architecture: &str, options: &[&str]) -> Result<Artifact> {
        let target = format!("--offload-arch={architecture}");
        let options = [&[target.as_str()], options].concat();
        let mut assembly = String::new();
        let binary = match self {
            Self::Clang(clang) => {
                assembly = clang.compile(&source.text, &options)?;
                clang.assemble(&assembly, architecture)?
            }
            Self::Hiprtc(hiprtc) => hiprtc.compile(&source.text, architecture, &options)?,
        };
        Ok(Artifact::new(source, assembly, binary))
    }
}

/// Compiles for a GPU that is present.
pub(crate) struct ForDevice {
    pub architecture: String,
    /// The version of the runtime, which hiprtc is released with.
    pub driver: String,
}

impl driver::Compiler for ForDevice {
    fn check(&self) -> Result {
        check_architecture(&self.architecture)?;
        compiler().map(drop)
    }

    fn image(&self, source: &Source, author: Author, cache: &Cache) -> Result<Vec<u8>> {
        let (architecture, driver) = (&self.architecture, &self.driver);
        check_architecture(architecture)?;
        let (compiler, options) = match author {
            Author::Compiler => (compiler()?, &OPTIONS[..]),
            Author::User => (compiler_with_headers()?, &[][..]),
        };
        let name = match compiler {
            Compiler::Clang(clang) => &clang.version,
            Compiler::Hiprtc(hiprtc) => &hiprtc.path,
        };
        let identity = format!("{driver} {name:?} {architecture} {options:?}");
        cache.get_or_put(&Key::new([&identity, &source.text]), || {
            Ok(compiler
                .build(source.clone(), architecture, options)?
                .binary)
        })
    }
}

fn check_architecture(name: &str) -> Result {
    match is_architecture(name) {
        true => Ok(()),
        false => Err(Failure::not_compiled(format!(
            "{name:?} is not an AMD architecture: write one such as gfx90a or gfx1100"
        ))),
    }
}

/// `gfx`, three or four hexadecimal digits, and any of the two features that a device may report.
pub(crate) fn is_architecture(name: &str) -> bool {
    let mut parts = name.split(':');
    let number = parts.next().and_then(|first| first.strip_prefix("gfx"));
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    number.is_some_and(|number| (3..=4).contains(&number.len()) && number.bytes().all(is_digit))
        && parts.all(|feature| matches!(feature, "xnack+" | "xnack-" | "sramecc+" | "sramecc-"))
}

fn compiler() -> Result<&'static Compiler> {
    static COMPILER: OnceLock<Result<Compiler, String>> = OnceLock::new();
    let found = COMPILER.get_or_init(|| match search::variable(OVERRIDE) {
        Some(path) => named(&path)
            .map_err(|why| format!("{OVERRIDE} must name a Clang or libhiprtc.so: {why}")),
        None => installed().ok_or_else(|| {
            format!(
                "no compiler for AMD GPUs was found: install ROCm and set ROCM_PATH, or install \
                 Clang {} or later and its lld (on Debian, `apt install clang-19 lld-19`), or set \
                 {OVERRIDE} to the path of a Clang or of libhiprtc.so",
                clang::OLDEST
            )
        }),
    });
    found.as_ref().map_err(Failure::unavailable)
}

/// A user's source expects HIP's own definitions, which hiprtc carries within it.
fn compiler_with_headers() -> Result<&'static Compiler> {
    static HIPRTC: OnceLock<Option<Compiler>> = OnceLock::new();
    if let Ok(chosen @ Compiler::Hiprtc(_)) = compiler() {
        return Ok(chosen);
    }
    HIPRTC.get_or_init(installed_hiprtc).as_ref().ok_or_else(|| {
        Failure::unavailable(format!(
            "HIP source needs hiprtc, which was not found: install ROCm and set ROCM_PATH, or set \
             {OVERRIDE} to the path of libhiprtc.so"
        ))
    })
}

fn named(path: &Path) -> Result<Compiler, String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.starts_with("lib") {
        true => Hiprtc::load(path).map(Compiler::Hiprtc),
        false => Clang::new(path).map(Compiler::Clang),
    }
}

/// Where ROCm may be. What the user has chosen comes first.
pub(crate) fn roots() -> Vec<PathBuf> {
    let packages = search::site_packages().into_iter();
    (["ROCM_PATH", "CONDA_PREFIX"].into_iter())
        .filter_map(search::variable)
        .chain(packages.map(|site| site.join("_rocm_sdk_core")))
        .chain(["/opt/rocm".into()])
        .collect()
}

fn installed() -> Option<Compiler> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let clang = (roots().into_iter())
        .flat_map(|root| [root.join("lib/llvm/bin"), root.join("llvm/bin")])
        .chain(on_path)
        .flat_map(|bin| [search::versions(&bin, "clang-"), vec![bin.join("clang")]].concat())
        .filter(|path| path.is_file())
        .find_map(|path| Clang::new(&path).ok());

    clang.map(Compiler::Clang).or_else(installed_hiprtc)
}

fn installed_hiprtc() -> Option<Compiler> {
    (roots().into_iter())
        .flat_map(|root| search::versions(&root.join("lib"), "libhiprtc.so."))
        .chain(["libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"].map(PathBuf::from))
        .find_map(|path| Hiprtc::load(&path).ok().map(Compiler::Hiprtc))
}
