//! The `anabranch` command, as a function.

mod bench;
mod check;
mod console;
mod devices;
mod files;
mod hash;
mod interruption;
mod model;
mod progress;
mod regrid;
mod report;
mod simulate;
mod solve;
mod tune;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

/// Why a command failed, in one line.
type Result<T = (), E = anabranch::BoxError> = std::result::Result<T, E>;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// Runs numerical work as task flows, on every core.
#[derive(Parser)]
#[command(name = "anabranch", version, after_help = ENVIRONMENT)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

const ENVIRONMENT: &str = "\
Environment:
  ANABRANCH_THREADS        Threads that run tasks [default: this rank's share of the allowed cores]
  ANABRANCH_DEVICES        Kinds of device, such as cpu,opencl [default: cpu and every GPU]
  ANABRANCH_SCHEDULER      auto, eager, steal, dmda or dmdas [default: auto]
  ANABRANCH_DEVICE_MEMORY  The most to use on each device, such as 64M [default: what is free]
  ANABRANCH_DETERMINISTIC  1 makes every run give the same bits, and refuses what cannot
  ANABRANCH_BLAS           1 uses the vendors' BLAS on every device, and 0 on none [default: on GPUs]
  ANABRANCH_CACHE          Folder of kernels and cost models [default: the user's cache folder]
  ANABRANCH_TRACE          Write a Chrome trace of the run to this file, or its graph to a .dot file
  ANABRANCH_STALL_WARNING  Seconds for which a flow may stand still without a warning [default: 60]
  ANABRANCH_TIMEOUT        Seconds after which a wait for another rank fails [default: never]
  ANABRANCH_MPI            Path of the MPI library, or none to run alone [default: the launcher's]
  ANABRANCH_CALLERS        any lets tasks and threads call collectives in an order of their own making
  ANABRANCH_CUDA           Path of NVIDIA's driver library
  ANABRANCH_NVRTC          Path of the NVRTC library
  ANABRANCH_HIP            Path of the HIP runtime library
  ANABRANCH_HIP_COMPILER   Path of the Clang or the hiprtc that compiles for AMD GPUs
  ANABRANCH_CUBLAS         Path of the cuBLAS library
  ANABRANCH_ROCBLAS        Path of the rocBLAS library
  ANABRANCH_CLBLAST        Path of the CLBlast library";

#[derive(Subcommand)]
enum Command {
    /// Solve the linear system A·X = B
    Solve(solve::Solve),
    /// Move NetCDF fields onto another grid, and downscale them
    Regrid(Box<regrid::Regrid>),
    /// List the devices, and say why a back end is absent
    Devices,
    /// Run the kernel conformance suite on every device in use
    Check,
    /// Look at the costs that runs have learned, and train networks that predict them
    #[command(subcommand)]
    Model(model::Model),
    /// Fit a library's cost model to this machine
    #[command(subcommand)]
    Tune(tune::Tune),
    /// Measure the runtime
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Show a traced run as an HTML page, and say what held it back
    Report(report::Report),
    /// Run a scheduler on another machine's measured costs, in virtual time
    Simulate(simulate::Simulate),
}

/// Runs the command line `args`, whose first item is the program's name, and returns the exit
/// status: 0 if done, 1 if the input or the run failed, 2 for wrong usage.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(message) => {
            // With the stream closed there is nobody to tell.
            let _ = message.print();
            return if message.use_stderr() { WRONG_USAGE } else { 0 };
        }
    };

    if let Err(error) = interruption::watch() {
        console::complain("error", format_args!("cannot catch signals: {error}"));
        return FAILED;
    }
    let result = match arguments.command {
        Command::Solve(solve) => solve.run(arguments.json),
        Command::Regrid(regrid) => regrid.run(arguments.json),
        Command::Devices => devices::run(arguments.json),
        Command::Check => check::run(arguments.json),
        Command::Model(model) => model.run(arguments.json),
        Command::Tune(tune) => tune.run(arguments.json),
        Command::Bench(bench) => bench.run(arguments.json),
        Command::Report(report) => report.run(arguments.json),
        Command::Simulate(simulate) => simulate.run(arguments.json),
    };
    let Err(error) = result else { return 0 };
    console::complain("error", error);
    FAILED
}

/// The Rust programs of the first release's manual. They are here because this crate sees every library.
#[cfg(doctest)]
#[doc = include_str!("../../../surface/first-release/manual.md")]
mod first_release {}
