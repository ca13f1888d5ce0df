//! Runs a compiler as another process.
//!
//! It has a process group of its own. A terminal sends Ctrl-C to a whole group, and it is for the
//! program to say whether that ends the work.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anabranch_engine::{ErrorKind, Stage};

use crate::{Failure, Result, stop};

const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// How a compiler ended by itself.
pub(crate) struct Ended {
    pub status: ExitStatus,
    pub log: String,
}

/// Waits for `command`, whose log is kept in `folder`. One that is interrupted or killed fails with
/// [`ErrorKind::Cancelled`], since that says nothing of the next attempt.
pub(crate) fn run(command: &mut Command, folder: &Path) -> Result<Ended> {
    let program = command.get_program().display().to_string();
    let unavailable = |error: io::Error| {
        Failure::unavailable(format!("the compiler {program} could not be run: {error}"))
    };
    let cancelled = |why: &str| {
        let message = format!("the compiler {program} {why}; the next launch compiles again");
        Failure::new(ErrorKind::Cancelled, Stage::Invalid, message)
    };
    // A pipe would stay open in any child that another thread forks meanwhile.
    let log = folder.join("log");
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(File::create(&log).map_err(unavailable)?);
    let mut child = command.process_group(0).spawn().map_err(unavailable)?;
    let status = loop {
        if let Some(status) = child.try_wait().map_err(unavailable)? {
            break status;
        } else if stop::is_requested() {
            // SAFETY: this touches no memory, and the group is the child's until that is reaped.
            unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
            child.wait().map_err(unavailable)?;
            return Err(cancelled("was interrupted"));
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    if let Some(libc::SIGHUP | libc::SIGINT | libc::SIGKILL | libc::SIGTERM) = status.signal() {
        return Err(cancelled(&format!("was killed ({status})")));
    }
    let log = fs::read(log).map_err(unavailable)?;
    let log = String::from_utf8_lossy(&log).trim_end().to_owned();
    Ok(Ended { status, log })
}
