//! Compiles kernels for AMD GPUs, which needs neither a GPU nor ROCm's headers and libraries.
//!
//! Clang is preferred, since hiprtc gives a code object but no assembly.

mod clang;
mod hiprtc;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anabranch_engine::ErrorKind;
use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use crate::cache::{Cache, Key};
use crate::driver::{self, Author};
use crate::probe::{self, Choices};
use crate::search::{self, ROCM, Search};
use crate::{Artifact, Failure, Result};
use clang::Clang;
use hiprtc::Hiprtc;

/// Names a Clang or a hiprtc library, in place of the search.
const OVERRIDE: &str = "ANABRANCH_HIP_COMPILER";

const HIPRTC: Search = Search {
    name: "libhiprtc.so",
    variable: OVERRIDE,
    toolkit: Some(&ROCM),
    loader_names: &["libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"],
    companions: &["libhiprtc-builtins.so"],
    advice: "install ROCm and set ROCM_PATH",
};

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
    static FIRST: Choices<(), Compiler> = Choices::new();
    let compiler = FIRST.get_or_choose((), || find_compiler(|_| Ok(())))?;
    compiler.build(items::emit(kernel, Language::Hip), architecture, &OPTIONS)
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

impl ForDevice {
    /// The first that compiles for this GPU.
    fn compiler(&self) -> Result<Arc<Compiler>> {
        static CHOSEN: Choices<String, Compiler> = Choices::new();
        check_architecture(&self.architecture)?;
        let choose = || find_compiler(|compiler| self.probe(compiler));
        CHOSEN.get_or_choose(self.architecture.clone(), choose)
    }

    /// A user's source expects HIP's own definitions, which hiprtc carries within it.
    fn compiler_with_headers(&self) -> Result<Arc<Compiler>> {
        static CHOSEN: Choices<String, Compiler> = Choices::new();
        check_architecture(&self.architecture)?;
        CHOSEN.get_or_choose(self.architecture.clone(), || {
            find_hiprtc(|compiler| self.probe(compiler))
                .map_err(|why| Failure::unavailable(format!("HIP source needs hiprtc, but {why}")))
        })
    }

    fn probe(&self, compiler: &Compiler) -> Result {
        let probe = probe::source(Language::Hip);
        (compiler.build(probe, &self.architecture, &OPTIONS)).map(drop)
    }
}

impl driver::Compiler for ForDevice {
    fn check(&self) -> Result {
        self.compiler().map(drop)
    }

    fn image(&self, source: &Source, author: Author, cache: &Cache) -> Result<Vec<u8>> {
        let (architecture, driver) = (&self.architecture, &self.driver);
        let (compiler, options) = match author {
            Author::Compiler => (self.compiler()?, &OPTIONS[..]),
            Author::User => (self.compiler_with_headers()?, &[][..]),
        };
        let name = match &*compiler {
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

/// The first Clang that passes `check`, or else the first hiprtc.
fn find_compiler(check: impl Fn(&Compiler) -> Result) -> Result<Compiler> {
    let named = search::variable(OVERRIDE);
    let (is_named, mut refusals) = (named.is_some(), Vec::new());
    let programs = match named {
        Some(path) if is_library(&path) => return find_hiprtc(check).map_err(Failure::unavailable),
        Some(path) => vec![path],
        None => installed_clangs(),
    };
    for program in programs {
        let clang = Clang::new(&program).map_err(Failure::unavailable);
        match (clang.map(Compiler::Clang)).and_then(|clang| check(&clang).map(|()| clang)) {
            Ok(clang) => return Ok(clang),
            Err(why) if why.kind() == ErrorKind::Cancelled => return Err(why),
            Err(why) => refusals.push(search::one_line(&why.to_string())),
        }
    }
    if is_named {
        let message = format!("{OVERRIDE} cannot be used: {}", refusals.concat());
        return Err(Failure::unavailable(message));
    }
    find_hiprtc(check).map_err(|why| {
        refusals.push(why);
        Failure::unavailable(format!(
            "there is no compiler for this AMD GPU: install Clang {} or later and its lld (on \
             Debian, `apt install clang-19 lld-19`), or hiprtc; {}",
            clang::OLDEST,
            refusals.join("; ")
        ))
    })
}

/// The first hiprtc that passes `check`.
fn find_hiprtc(check: impl Fn(&Compiler) -> Result) -> Result<Compiler, String> {
    let accept = |library| {
        let hiprtc = Compiler::Hiprtc(Hiprtc::new(library)?);
        check(&hiprtc).map_err(|why| why.to_string())?;
        Ok(hiprtc)
    };
    match search::variable(OVERRIDE) {
        Some(clang) if !is_library(&clang) => HIPRTC.find_installed(accept),
        _ => HIPRTC.find(accept),
    }
}

fn is_library(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(b"lib"))
}

/// ROCm's come before those on `PATH`. Of several links to one program, only the first is given.
fn installed_clangs() -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    (ROCM.roots())
        .flat_map(|root| [root.join("lib/llvm/bin"), root.join("llvm/bin")])
        .chain(search::folders_in("PATH"))
        .flat_map(|bin| [search::versions(&bin, "clang-"), vec![bin.join("clang")]].concat())
        .filter(|path| path.canonicalize().is_ok_and(|file| seen.insert(file)))
        .collect()
}
