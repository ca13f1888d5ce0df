//! MPI, loaded at run time.

mod abi;
mod connection;
mod launcher;

use std::path::Path;

use abi::{Abi, Library};
pub(crate) use connection::{Joined, Liveness};
pub(crate) use launcher::Launch;
use launcher::Launcher;

use crate::{Error, ErrorKind, Result};

const ADVICE: &str = "Set ANABRANCH_MPI to the path of the library that belongs to the launcher";

/// Joins the job that `launch` describes, through the library at `path` if there is one.
pub(crate) fn connect(launch: Launch, path: Option<&Path>) -> Result<Joined> {
    let mut library = path.map_or_else(|| find(launch.launcher), open)?;
    let abi = library.identify()?;
    let unsuitable = |symptom: String| {
        let (library, launcher) = (&library.name, launch.launcher.name());
        let message = format!("{library} is the wrong MPI for {launcher}{symptom}. {ADVICE}");
        Error::new(ErrorKind::Unavailable, message)
    };
    // Initialising would abort, or start a daemon for each rank.
    if !launch.launcher.may_suit(&library.version) {
        return Err(unsuitable(String::new()));
    }
    let (mut transport, liveness) = connection::join_world(&library, abi)?;
    let seen = transport.size();
    if let Some(started) = launch.ranks.filter(|&started| started != seen) {
        transport.finish();
        let symptom = format!(": {started} ranks were started, but it sees {seen}");
        return Err(unsuitable(symptom));
    }
    Ok((transport, liveness))
}

/// # Safety
/// As for [`crate::adopt`].
#[allow(unsafe_code)]
pub(crate) unsafe fn adopt(path: &Path, handle: usize) -> Result<Joined> {
    let mut library = open(path)?;
    let abi = library.identify()?;
    // SAFETY: the caller promises the same.
    unsafe { connection::join(&library, abi, Some(handle)) }
}

fn open(path: &Path) -> Result<Library> {
    let unavailable = |why| Error::new(ErrorKind::Unavailable, format!("cannot load MPI: {why}"));
    Library::open(path).map_err(unavailable)
}

fn find(launcher: Launcher) -> Result<Library> {
    if let Some(path) = std::env::var_os("ANABRANCH_MPI").filter(|path| !path.is_empty()) {
        return Library::open(Path::new(&path)).map_err(|why| {
            let accepted = "the path of an MPI library";
            let message = format!("ANABRANCH_MPI is {path:?}, but must be {accepted}: {why}");
            Error::new(ErrorKind::InvalidSetting, message)
        });
    }
    let mut first_refusal = None;
    for path in launcher.libraries() {
        match Library::open(&path) {
            Ok(library) => return Ok(library),
            Err(why) => first_refusal = first_refusal.or(Some(why)),
        }
    }
    let message = format!(
        "found no MPI library for {} among {} ({}). {ADVICE}",
        launcher.name(),
        launcher.library_names().join(", "),
        first_refusal.unwrap_or_default(),
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}
