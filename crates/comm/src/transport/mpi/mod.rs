//! MPI, loaded at run time.

mod abi;
mod ancestors;
mod connection;
mod cray;
mod launcher;

use std::path::Path;

use abi::{Abi, Library};
pub(crate) use connection::{Joined, Liveness};
pub(crate) use launcher::Launch;
use launcher::Launcher;

use crate::{Error, ErrorKind, Result};

const ADVICE: &str = "Set ANABRANCH_MPI to the path of the library that belongs to the launcher, or \
                      to `none` for each process to run by itself";

/// Joins the job that started this process, through the library at `path` if there is one. It gives
/// `None` if the process is not one of several ranks.
pub(crate) fn connect(path: Option<&Path>) -> Result<Option<Joined>> {
    let setting = std::env::var_os("ANABRANCH_MPI").filter(|setting| !setting.is_empty());
    let setting = setting.as_deref().map(Path::new);
    let is_refused = (path.or(setting)).is_some_and(|path| path.as_os_str() == "none");
    let launch = Launch::detect().filter(|launch| !is_refused && !launch.is_alone());
    let Some(launch) = launch.filter(|&launch| !ancestors::include_rank(launch)) else {
        return Ok(None);
    };
    let library = match (path, setting) {
        (Some(path), _) => open(path)?,
        (None, Some(setting)) => open_setting(setting)?,
        (None, None) => match find(launch.launcher) {
            // The launcher has not said whether there are others. If so, they all give the error.
            Err(_) if launch.may_be_alone() => return Ok(None),
            found => found?,
        },
    };
    join(launch, library).map(Some)
}

fn join(launch: Launch, mut library: Library) -> Result<Joined> {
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
    let started = match (launch.ranks, launch.fewest_ranks()) {
        (Some(started), fewest) if started >= fewest && started != seen => started.to_string(),
        (_, fewest) if seen < fewest => format!("at least {fewest}"),
        _ => return Ok((transport, liveness)),
    };
    transport.finish();
    let symptom = format!(": {started} ranks were started, but it sees {seen}");
    Err(unsuitable(symptom))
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

fn load(path: &Path) -> Result<Library, String> {
    cray::load_gtl_for(path);
    Library::open(path)
}

fn open(path: &Path) -> Result<Library> {
    let unavailable = |why| Error::new(ErrorKind::Unavailable, format!("cannot load MPI: {why}"));
    load(path).map_err(unavailable)
}

fn open_setting(path: &Path) -> Result<Library> {
    load(path).map_err(|why| {
        let accepted = "the path of an MPI library, or `none`";
        let message = format!("ANABRANCH_MPI is {path:?}, but must be {accepted}: {why}");
        Error::new(ErrorKind::InvalidSetting, message)
    })
}

fn find(launcher: Launcher) -> Result<Library> {
    let mut first_refusal = None;
    for path in launcher.libraries() {
        match load(&path) {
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
