//! Runs Clang for an AMD GPU. No shell is involved.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Failure, Result, private, subprocess};

/// Older versions do not round square roots correctly without ROCm's device library.
pub(super) const OLDEST: u32 = 18;

/// A Clang that can target AMD GPUs.
pub(super) struct Clang {
    program: PathBuf,
    /// All that it says of itself.
    pub version: String,
}

impl Clang {
    /// Checks that `program` is one.
    pub fn new(program: &Path) -> Result<Self, String> {
        let shown = program.display();
        let ask = |question| {
            let mut command = Command::new(program);
            let output = command.arg(question).stdin(Stdio::null()).output();
            let output = output.map_err(|error| format!("cannot run {shown}: {error}"))?;
            Ok::<_, String>(String::from_utf8_lossy(&output.stdout).into_owned())
        };
        let major = ask("-dumpversion")?
            .split('.')
            .next()
            .map(str::parse::<u32>);
        if !matches!(major, Some(Ok(OLDEST..))) {
            return Err(format!("{shown} is not Clang {OLDEST} or later"));
        }
        if !ask("-print-targets")?.contains("amdgcn") {
            return Err(format!("{shown} was built without the target amdgcn"));
        }
        Ok(Self {
            program: program.to_owned(),
            version: ask("--version")?,
        })
    }

    /// HIP to assembly.
    pub fn compile(&self, source: &str, options: &[&str]) -> Result<String> {
        // The last keeps a hash of the temporary path out of the result.
        let flags = "-x hip -S --cuda-device-only -nogpuinc -nogpulib -fuse-cuid=none";
        let arguments: Vec<_> = flags.split(' ').chain(options.iter().copied()).collect();
        let assembly = self.run(&arguments, source)?;
        Ok(String::from_utf8_lossy(&assembly).into_owned())
    }

    /// Assembly to a code object, which takes lld.
    pub fn assemble(&self, assembly: &str, architecture: &str) -> Result<Vec<u8>> {
        let cpu = format!("-mcpu={architecture}");
        let target = "--target=amdgcn-amd-amdhsa";
        let arguments = ["-x", "assembler", "-w", "-nogpulib", target, &cpu];
        self.run(&arguments, assembly).map_err(|log| {
            match log.to_string().contains("unable to execute command") {
                true => Failure::unavailable(format!(
                    "a code object needs the lld of the same version as Clang (on Debian, such \
                     as `apt install lld-19`): {log}"
                )),
                false => log,
            }
        })
    }

    fn run(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let shown = self.program.display();
        let failed = |error| Failure::not_compiled(format!("cannot run {shown}: {error}"));
        let folder = private::folder_in(&std::env::temp_dir()).map_err(failed)?;
        let [from, to] = ["kernel", "output"].map(|name| folder.path().join(name));
        private::write(&from, input.as_bytes()).map_err(failed)?;
        let mut command = Command::new(&self.program);
        command.args(arguments).arg(&from).arg("-o").arg(&to);
        let subprocess::Ended { status, log } = subprocess::run(&mut command, folder.path())?;
        if !status.success() {
            return Err(Failure::not_compiled(format!("{shown} failed:\n{log}")));
        }
        fs::read(&to).map_err(failed)
    }
}
