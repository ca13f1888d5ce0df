//! What the processes above this one tell of it, through Linux's `/proc`.
//!
//! A rank's subprocess inherits the launcher's variables, and so does a rank that a wrapper script
//! starts. Only the first has an ancestor that has joined the job, which shows in its memory map.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};

use super::Launch;

/// The programs that start ranks on a node.
const STARTERS: &[&str] = &[
    "mpirun",
    "orterun",
    "orted",
    "prterun",
    "prte",
    "prted",
    "hydra_pmi_proxy",
];

/// In the map of a process that has joined: our own mark, and the module that mpi4py joins with.
const MARKS: [&str; 2] = ["/memfd:anabranch-rank", "/mpi4py/MPI."];

/// Their folders in `/proc`, the nearest first.
fn ancestors() -> impl Iterator<Item = PathBuf> {
    let parent = |process: &PathBuf| {
        let status = std::fs::read_to_string(process.join("status")).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some(Path::new("/proc").join(line.trim()))
    };
    std::iter::successors(parent(&"/proc/self".into()), parent)
}

/// The program that `process` runs, if that starts ranks.
fn starter(process: &Path) -> Option<PathBuf> {
    let program = std::fs::read_link(process.join("exe")).ok()?;
    (STARTERS.iter().any(|name| program.ends_with(name))).then_some(program)
}

/// The folder above that of the launcher's program, which may have started us through scripts.
pub(super) fn installation() -> Option<PathBuf> {
    let program = ancestors().take(4).find_map(|process| starter(&process))?;
    program.ancestors().nth(2).map(Path::to_owned)
}

fn text_of(file: PathBuf) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

fn launch_of(process: &Path) -> Option<Launch> {
    let variables = text_of(process.join("environ"));
    Launch::from_variables(|name| {
        let mut variables = variables.split('\0');
        let value = variables.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        value.trim().parse().ok()
    })
}

/// Whether an ancestor is the rank that `launch` describes, so that this process is not.
pub(super) fn include_rank(launch: Launch) -> bool {
    let has_joined = |process: PathBuf| {
        let map = text_of(process.join("maps"));
        MARKS.iter().any(|mark| map.contains(mark))
    };
    // A rank may start a job of its own, so the search ends at a launcher.
    ancestors()
        .take_while(|process| starter(process).is_none() && launch_of(process) == Some(launch))
        .any(has_joined)
}

/// Lets the descendants of this process see that it has joined. Unlike a variable, the mark reaches
/// them whatever copy of the environment they are given, and is safe to make beside other threads.
pub(super) fn mark_as_rank() {
    #[cfg(target_os = "linux")]
    // SAFETY: this maps a new, empty file at an address that the system chooses, and never uses it.
    // If the file is refused, the other two calls fail and do nothing.
    unsafe {
        let file = libc::memfd_create(c"anabranch-rank".as_ptr(), libc::MFD_CLOEXEC);
        let anywhere = std::ptr::null_mut();
        libc::mmap(anywhere, 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0);
        libc::close(file);
    }
}
