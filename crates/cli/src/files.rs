//! Refusing, before any work, an output that is one of a command's other files.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anabranch_base::draft::destination;

use crate::{Result, console};

/// The files that a command reads and writes.
#[derive(Default)]
pub(crate) struct Files {
    inputs: Vec<Named>,
    outputs: Vec<Named>,
}

struct Named {
    /// What a message calls it: what an input holds, or the option that names an output.
    role: &'static str,
    path: PathBuf,
}

/// What all the names of one file have in common.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Existing { device: u64, inode: u64 },
    Future(PathBuf),
}

impl Files {
    pub fn reads(
        mut self,
        role: &'static str,
        paths: impl IntoIterator<Item: Into<PathBuf>>,
    ) -> Self {
        let paths = paths.into_iter().map(Into::into);
        self.inputs.extend(paths.map(|path| Named { role, path }));
        self
    }

    pub fn writes(
        mut self,
        role: &'static str,
        paths: impl IntoIterator<Item: Into<PathBuf>>,
    ) -> Self {
        let paths = paths.into_iter().map(Into::into);
        self.outputs.extend(paths.map(|path| Named { role, path }));
        self
    }

    /// For a folder that gets files whose names are not known yet, but satisfy `is_own`. It has
    /// to come after the other outputs.
    pub fn writes_into(self, role: &'static str, folder: &Path, is_own: fn(&str) -> bool) -> Self {
        let clash = |output: &Named| {
            let target = destination(&output.path);
            let name = target.file_name()?.to_str()?;
            is_own(name).then(|| folder.join(name))
        };
        let mut paths = Vec::from_iter(self.outputs.iter().filter_map(clash));
        paths.dedup();
        self.writes(role, paths).writes(role, [folder])
    }

    /// For a command that starts a runtime, which saves a trace.
    pub fn traced(self) -> Self {
        const VARIABLE: &str = "ANABRANCH_TRACE";
        let file = std::env::var_os(VARIABLE).filter(|file| !file.is_empty());
        let file = file.map(|file| match anabranch_comm::place_in_job() {
            None => file.into(),
            Some((rank, _)) => anabranch_engine::trace_file_of_rank(file.into(), rank),
        });
        self.writes(VARIABLE, file)
    }

    pub fn require_apart(self) -> Result {
        let inputs = self.inputs.iter().filter(|input| input.path.is_file());
        let inputs: HashMap<_, _> = inputs.filter_map(Named::identified).collect();
        let mut outputs = HashMap::new();
        for (identity, output) in self.outputs.iter().filter_map(Named::identified) {
            let problem = if let Some(input) = inputs.get(&identity) {
                format!("{output} is also an input, and would overwrite {input}")
            } else if let Some(other) = outputs.insert(identity, output) {
                format!("{other} and {output} are the same file")
            } else {
                continue;
            };
            return Err(format!("{problem}; choose another name").into());
        }
        Ok(())
    }
}

impl Named {
    /// None for a pipe or a device, which is never replaced, and for a path that leads nowhere.
    fn identified(&self) -> Option<(Identity, &Self)> {
        let identity = match self.path.metadata() {
            Ok(found) if !found.is_file() && !found.is_dir() => return None,
            Ok(found) => Identity::Existing {
                device: found.dev(),
                inode: found.ino(),
            },
            Err(_) => {
                let path = std::path::absolute(destination(&self.path)).ok()?;
                let resolved = |part: &Path| {
                    Some(
                        part.canonicalize()
                            .ok()?
                            .join(path.strip_prefix(part).ok()?),
                    )
                };
                Identity::Future(path.ancestors().find_map(resolved)?)
            }
        };
        Some((identity, self))
    }
}

impl std::fmt::Display for Named {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.role, console::path(&self.path))
    }
}
