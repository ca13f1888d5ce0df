//! The system's C compiler.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anabranch_kernel::emit::lanes::{InstructionSet, Plan};

use crate::cache::Key;
use crate::{Failure, Result, private, subprocess};

const FLAGS: &[&str] = &[
    "-std=gnu11",
    "-w",
    "-pipe",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    // GCC would regroup the interleaved chains of arithmetic, and then they overlap less.
    "-fno-tree-ter",
];

/// A C compiler, and the instructions that it is to use.
#[derive(Clone, Debug)]
pub struct Compiler {
    program: PathBuf,
    options: Vec<OsString>,
    level: &'static str,
    pub(super) set: InstructionSet,
}

impl Compiler {
    /// The command in `CC`, or else `cc`, with the best instructions that this CPU has.
    pub fn find() -> Result<Self> {
        let named = env::var("CC").ok().filter(|cc| !cc.trim().is_empty());
        Self::new(named.as_deref().unwrap_or("cc"), instruction_sets()[0])
    }

    /// `command` is a program's name or path, and perhaps options, separated by spaces.
    pub fn new(command: &str, set: InstructionSet) -> Result<Self> {
        let mut words = command.split_whitespace();
        let name = words.next().unwrap_or_default();
        let program = locate(name).ok_or_else(|| {
            Failure::unavailable(format!(
                "the C compiler `{name}` was not found: install GCC 12 or later, or Clang, or name \
                 one in CC"
            ))
        })?;
        let options = words.map(OsString::from).collect();
        Ok(Self {
            program,
            options,
            level: "-O2",
            set,
        })
    }

    /// The same compiler, with what suits the code of `plan`.
    pub(super) fn tuned_for(&self, plan: &Plan) -> Self {
        let mut tuned = self.clone();
        if plan.is_huge() {
            // At the higher level, GCC's time grows with the square of a function's length.
            tuned.level = "-O1";
        } else if plan.unrolls() {
            tuned.options.push("-funroll-loops".into());
        }
        tuned
    }

    /// The files behind the command's words stand for the compiler's version, since asking for
    /// that takes longer than loading a kernel. Flags name every CPU feature that is used.
    pub(super) fn key(&self, source: &str) -> Key {
        let wrapped = self
            .options
            .iter()
            .filter_map(|word| locate(word.to_str()?));
        let identities = wrapped.chain([self.program.clone()]).map(|program| {
            let file = fs::metadata(&program).map(|file| (file.len(), file.modified().ok()));
            format!("{:?} {:?}", program.canonicalize().ok(), file.ok())
        });
        let command = format!("{:?} {:?}", self.command(), self.link_flags());
        Key::new(identities.chain([env::consts::ARCH.into(), command, source.into()]))
    }

    /// A shared library.
    pub(super) fn library(&self, source: &str) -> Result<Vec<u8>> {
        self.run(source, self.link_flags())
    }

    pub(super) fn assembly(&self, source: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(source, &["-S"])?).into_owned())
    }

    fn command(&self) -> Command {
        let features: &[_] = match self.set {
            InstructionSet::Avx512 => &[
                "avx512f", "avx512dq", "avx512bw", "avx512vl", "fma", "bmi", "bmi2",
            ],
            InstructionSet::Avx2 => &["avx2", "fma", "bmi", "bmi2"],
            InstructionSet::Portable => &[],
        };
        let mut command = Command::new(&self.program);
        command.args(&self.options).arg(self.level).args(FLAGS);
        command.args(has_fast_roots().then_some("-DFAST_ROOTS"));
        command.args(features.iter().map(|feature| format!("-m{feature}")));
        command
    }

    fn link_flags(&self) -> &'static [&'static str] {
        match self.set {
            // Reading the C library takes the linker longer than all else it does.
            InstructionSet::Avx512 | InstructionSet::Avx2 if cfg!(target_os = "linux") => {
                &["-shared", "-nostdlib"]
            }
            _ => &["-shared", "-lm"],
        }
    }

    fn run(&self, source: &str, flags: &[&str]) -> Result<Vec<u8>> {
        let program = self.program.display();
        let unavailable = |error: io::Error| {
            Failure::unavailable(format!(
                "the C compiler {program} could not be run: {error}"
            ))
        };
        let folder = private::folder_in(&env::temp_dir()).map_err(unavailable)?;
        let [input, output] = ["kernel.c", "kernel.out"].map(|name| folder.path().join(name));
        private::write(&input, source.as_bytes()).map_err(unavailable)?;
        let mut command = self.command();
        command.arg(&input).arg("-o").arg(&output).args(flags);
        let ran = subprocess::run(&mut command, folder.path())?;
        if !ran.status.success() {
            return Err(Failure::not_compiled(format!(
                "{program} failed ({}); kernels need GCC 12 or later, or Clang\n{}",
                ran.status, ran.log
            )));
        }
        fs::read(output)
            .map_err(|error| Failure::not_compiled(format!("{program} wrote nothing: {error}")))
    }
}

/// The instruction sets that this CPU can run, the best first.
pub fn instruction_sets() -> &'static [InstructionSet] {
    use InstructionSet::Portable;
    #[cfg(target_arch = "x86_64")]
    {
        use InstructionSet::{Avx2, Avx512};
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") {
            return match has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl")
            {
                true => &[Avx512, Avx2, Portable],
                false => &[Avx2, Portable],
            };
        }
    }
    &[Portable]
}

/// Whether the instruction for a square root beats refining an estimate, as it does on AMD's CPUs.
fn has_fast_roots() -> bool {
    // Only those have SSE4a.
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Finds a program as a shell would.
fn locate(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file();
    if Path::new(name).components().count() > 1 {
        return Some(PathBuf::from(name)).filter(is_program);
    }
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders)
        .map(|folder| folder.join(&file))
        .find(is_program)
}
