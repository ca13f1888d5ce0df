//! Runs programs under the installed MPI launchers, on this machine and on loopback only.
//!
//! It needs nothing else from its crate, so other test binaries can include it with `#[path]`.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anabranch::ranks::Communicator;

/// Set in the processes that a [`Program`] launches.
const IS_RANK: &str = "ANABRANCH_TEST_IS_RANK";
/// The status of `timeout` when it had to end the launcher.
const HUNG: [i32; 2] = [124, 137];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    Mpich,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    SharedMemory,
    Tcp,
}

/// An installed launcher.
#[derive(Clone, Debug)]
pub struct Mpi {
    pub family: Family,
    pub launcher: PathBuf,
    network: Network,
}

/// How a job ended.
#[derive(Debug)]
pub struct Outcome {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
}

pub fn skip(why: &str) {
    let line = format!("skipped: {why}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

impl Mpi {
    /// Looks in the active Python environment and on the path. It says so if the family is missing.
    pub fn find(family: Family) -> Option<Self> {
        let (names, mark) = match family {
            Family::OpenMpi => (["mpirun.openmpi", "mpirun"], "open-mpi.org"),
            Family::Mpich => (["mpiexec.hydra", "mpiexec"], "HYDRA"),
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        let environment = std::env::var_os("VIRTUAL_ENV").map(|root| Path::new(&root).join("bin"));
        let folders = environment.into_iter().chain(std::env::split_paths(&path));
        let mut candidates = folders.flat_map(|folder| names.map(|name| folder.join(name)));
        let launcher = candidates.find(|launcher| {
            let version = Command::new(launcher).arg("--version").output();
            version.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains(mark))
        });
        if launcher.is_none() {
            skip(&format!("{family:?} is not installed"));
        }
        launcher.map(|launcher| Self {
            family,
            launcher,
            network: Network::SharedMemory,
        })
    }

    pub fn installed() -> impl Iterator<Item = Self> {
        [Family::OpenMpi, Family::Mpich]
            .into_iter()
            .filter_map(Self::find)
    }

    pub fn over(&self, network: Network) -> Self {
        Self {
            network,
            ..self.clone()
        }
    }

    /// The command that starts `program` on `ranks`. Add its arguments, and give it to [`run`].
    pub fn command(&self, ranks: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", "120"]).arg(&self.launcher);
        match self.family {
            Family::OpenMpi => command.args([
                "--allow-run-as-root",
                "--oversubscribe",
                "--bind-to",
                "none",
            ]),
            Family::Mpich => command.args(["-launcher", "fork", "-hosts", "127.0.0.1"]),
        };
        command.args(["-n", &ranks.to_string()]).arg(program);
        confine(&mut command, self.network);
        command
    }
}

/// Sets both families' variables, since a test may give one's library to the other's launcher.
fn confine(command: &mut Command, network: Network) {
    let tcp = network == Network::Tcp;
    command.envs([
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", if tcp { "self,tcp" } else { "self,vader" }),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
        // The UCX in MPICH's package misreads loopback addresses, so TCP goes through libfabric.
        ("MPIR_CVAR_CH4_NETMOD", if tcp { "ofi" } else { "ucx" }),
        ("MPIR_CVAR_NOLOCAL", if tcp { "1" } else { "0" }),
        ("UCX_TLS", "self,sm"),
        ("FI_PROVIDER", "tcp"),
        ("FI_TCP_IFACE", "lo"),
    ]);
    command
        .env_remove("ANABRANCH_MPI")
        .env_remove("ANABRANCH_TIMEOUT");
}

/// Runs one job at a time, since ranks spin.
///
/// # Panics
/// If the job hangs.
pub fn run(command: &mut Command) -> Outcome {
    static MACHINE: Mutex<()> = Mutex::new(());
    let _machine = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap();
    let outcome = Outcome {
        succeeded: output.status.success(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
        took: start.elapsed(),
    };
    let hung = output
        .status
        .code()
        .is_some_and(|code| HUNG.contains(&code));
    assert!(
        !hung || outcome.took.as_secs() < 120,
        "{command:?} hung: {outcome:#?}"
    );
    outcome
}

/// A closure in a test, which is run on each rank by launching that test again.
pub struct Program {
    test: &'static str,
}

impl Program {
    /// This has to come first in its test: on a rank it runs `body` and exits, as `main` would.
    pub fn new(body: impl FnOnce() -> anabranch::Result) -> Self {
        let (_, test) = std::any::type_name_of_val(&body).split_once("::").unwrap();
        Self::named(test, body)
    }

    /// As `new`, for a body that runs on the world.
    pub fn on_world(body: impl FnOnce(&Communicator) -> anabranch::Result) -> Self {
        let (_, test) = std::any::type_name_of_val(&body).split_once("::").unwrap();
        Self::named(test, || anabranch::ranks::run(body))
    }

    fn named(closure: &'static str, body: impl FnOnce() -> anabranch::Result) -> Self {
        if std::env::var_os(IS_RANK).is_some() {
            let result = body().inspect_err(|error| say(format_args!("error: {error:?}")));
            say("a rank has ended");
            std::process::exit(result.is_err().into());
        }
        let test = closure.strip_suffix("::{{closure}}").unwrap();
        Self { test }
    }

    /// The command that launches it. Settings can be added.
    pub fn command(&self, mpi: &Mpi, ranks: usize) -> Command {
        self.selected(mpi.command(ranks, std::env::current_exe().unwrap()))
    }

    /// The command that runs it without a launcher.
    pub fn alone(&self) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        confine(&mut command, Network::SharedMemory);
        self.selected(command)
    }

    fn selected(&self, mut command: Command) -> Command {
        command.args([self.test, "--exact", "--nocapture", "--test-threads=1"]);
        command.env(IS_RANK, "1").env("RUST_BACKTRACE", "0");
        command
    }

    /// Checks that every rank of `command` ran the body to its end, and printed nothing else.
    #[track_caller]
    pub fn assert_succeeds(command: &mut Command, ranks: usize) {
        let outcome = run(command);
        let clean = outcome.stderr == "a rank has ended\n".repeat(ranks);
        assert!(
            outcome.succeeded && clean,
            "{command:?}\n{}{}",
            outcome.stdout,
            outcome.stderr
        );
    }
}

/// Writes a line to standard error in one piece.
pub fn say(line: impl std::fmt::Display) {
    std::io::stderr()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}
