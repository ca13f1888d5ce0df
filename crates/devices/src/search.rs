//! Where vendors' libraries and compilers are installed.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::shared::{self, Library};

/// A maker's set of libraries and tools.
pub(crate) struct Toolkit {
    /// The variables in which a user names its root.
    variables: &'static [&'static str],
    /// Its roots within a folder of Python packages.
    packages: fn(&Path) -> Vec<PathBuf>,
    /// Where its installer puts it.
    usual_root: &'static str,
    /// The library that the others must be of one release with.
    runtime: Option<&'static str>,
}

pub(crate) const CUDA: Toolkit = Toolkit {
    variables: &["CUDA_PATH", "CUDA_HOME"],
    packages: |site| {
        // Since CUDA 13 the packages share a root such as `cu13`. Before that each had its own.
        let nvidia = site.join("nvidia");
        let own = ["cuda_nvrtc", "cublas"].map(|package| nvidia.join(package));
        [
            versions(&nvidia, "cu"),
            own.into(),
            vec![site.join("torch")],
        ]
        .concat()
    },
    usual_root: "/usr/local/cuda",
    runtime: None,
};

pub(crate) const ROCM: Toolkit = Toolkit {
    variables: &["ROCM_PATH"],
    packages: |site| {
        // The package with rocBLAS is named after a family of GPUs.
        let libraries = newest_first(site, |name| {
            name.starts_with("_rocm_sdk_libraries").then(Vec::new)
        });
        let (core, torch) = (site.join("_rocm_sdk_core"), site.join("torch"));
        [vec![core], libraries, vec![torch]].concat()
    },
    usual_root: "/opt/rocm",
    runtime: Some("libamdhip64.so"),
};

pub(crate) const CLBLAST: Toolkit = Toolkit {
    variables: &[],
    packages: |_| Vec::new(),
    usual_root: "/usr/local",
    runtime: None,
};

/// How to find one library.
pub(crate) struct Search {
    /// Its file's name. In a folder, any version of it will do.
    pub name: &'static str,
    /// Holds its path, in place of the search.
    pub variable: &'static str,
    /// Without one, no folder is searched.
    pub toolkit: Option<&'static Toolkit>,
    /// What to ask the dynamic loader for, when no folder has it.
    pub loader_names: &'static [&'static str],
    /// The libraries in its folder that it asks the loader for. They are loaded before it, since
    /// the loader may not look there.
    pub companions: &'static [&'static str],
    /// How to get it, such as "install ROCm".
    pub advice: &'static str,
}

impl Search {
    /// What `accept` makes of the first copy that it does not refuse. The error is one line, which
    /// names each copy that was found and why it was refused.
    pub fn find<T>(
        &self,
        mut accept: impl FnMut(Library) -> Result<T, String>,
    ) -> Result<T, String> {
        let Some(path) = variable(self.variable) else {
            return self.find_installed(accept);
        };
        (self.open(&path).and_then(&mut accept))
            .map_err(|why| one_line(&format!("{} cannot be used: {why}", self.variable)))
    }

    /// As [`Self::find`], whatever the variable holds.
    pub fn find_installed<T>(
        &self,
        mut accept: impl FnMut(Library) -> Result<T, String>,
    ) -> Result<T, String> {
        let (mut refusals, mut opened) = (Vec::new(), HashSet::new());
        let names = self.loader_names.iter().map(PathBuf::from);
        for path in self.copies().chain(names) {
            let shown = path.display().to_string();
            let outcome = match self.open(&path) {
                // Several paths and names may lead to one copy.
                Ok(library) if !opened.insert(library.identity()) => continue,
                Ok(library) => accept(library),
                // The loader knows no such name. A missing dependency has another.
                Err(why) if is_bare(&path) && why.starts_with(&shown) => continue,
                Err(why) => Err(why),
            };
            match outcome {
                Ok(accepted) => return Ok(accepted),
                Err(why) => refusals.push(format!("{shown} ({})", one_line(&why))),
            }
        }
        let (name, advice, variable) = (self.name, self.advice, self.variable);
        Err(match &refusals[..] {
            [] => format!("{name} was not found: {advice}, or set {variable} to its path"),
            _ => format!("no {name} can be used: {}", refusals.join("; ")),
        })
    }

    /// Those that the process has loaded come first: a second copy of a runtime would not know the
    /// first one's memory.
    fn copies(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.toolkit.into_iter().flat_map(Toolkit::library_folders);
        let mut seen = HashSet::new();
        (loaded(self.name).into_iter())
            .chain(folders.flat_map(|folder| libraries(&folder, self.name)))
            .filter(move |path| path.canonicalize().is_ok_and(|file| seen.insert(file)))
    }

    fn open(&self, path: &Path) -> Result<Library, String> {
        for name in self.companions {
            // If one that is needed does not load, the library itself will say so.
            (beside(path, name).iter()).for_each(|companion| drop(Library::open(companion)));
        }
        Library::open(path)
    }
}

impl Toolkit {
    /// Where it may be. What the user has chosen comes before what the system has.
    pub fn roots(&self) -> impl Iterator<Item = PathBuf> {
        self.users_roots().chain([self.usual_root.into()])
    }

    fn users_roots(&self) -> impl Iterator<Item = PathBuf> {
        let interpreter = PYTHON_PATH.get().into_iter().flatten().cloned();
        (self.variables.iter().copied().filter_map(variable))
            .chain(
                interpreter
                    .chain(active_packages())
                    .flat_map(|site| (self.packages)(&site)),
            )
            .chain(variable("CONDA_PREFIX"))
    }

    fn library_folders(&self) -> impl Iterator<Item = PathBuf> {
        let within = |root: PathBuf| ["lib64", "lib"].map(|folder| root.join(folder));
        let runtimes = self.runtime.into_iter().flat_map(loaded);
        (runtimes.filter_map(|runtime| Some(runtime.parent()?.to_owned())))
            .chain(self.users_roots().flat_map(within))
            .chain(folders_in("LD_LIBRARY_PATH"))
            .chain(within(self.usual_root.into()))
    }
}

static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Has vendors' libraries looked for in the packages of the running Python interpreter, whose
/// `sys.path` is `folders`. Only the first call counts.
pub fn search_python_path(folders: impl Iterator<Item = PathBuf>) {
    // No code is loaded from wherever the process happens to be.
    PYTHON_PATH.get_or_init(|| folders.filter(|folder| folder.is_absolute()).collect());
}

/// The path in an environment variable. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// The absolute paths in a variable such as `PATH`.
pub(crate) fn folders_in(name: &str) -> Vec<PathBuf> {
    let list = env::var_os(name).unwrap_or_default();
    (env::split_paths(&list).filter(|folder| folder.is_absolute())).collect()
}

/// The entries of `folder` that are named `prefix` and a version, such as `clang-19`, the newest
/// first.
pub(crate) fn versions(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    newest_first(folder, |file| numbers(file.strip_prefix(prefix)?))
}

/// The versions of the library `name` in the folder of `path`, or else in that of the file that it
/// links to.
pub(crate) fn beside(path: &Path, name: &str) -> Vec<PathBuf> {
    if is_bare(path) {
        return Vec::new();
    }
    ([Some(path.to_owned()), path.canonicalize().ok()].iter())
        .filter_map(|file| Some(libraries(file.as_ref()?.parent()?, name)))
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

fn libraries(folder: &Path, name: &str) -> Vec<PathBuf> {
    newest_first(folder, |file| library_version(file, name))
}

/// The copies of the library `name` that the process has loaded.
fn loaded(name: &str) -> Vec<PathBuf> {
    let version = |path: &Path| library_version(path.file_name()?.to_str()?, name);
    let mut paths = shared::loaded_paths();
    paths.retain(|path| version(path).is_some());
    paths
}

/// The version in a `file`'s name, if it is the library `name`. PyTorch's copies may have none, and
/// a build may add a hash, as in `libnvrtc-672ee683.so.11.2` or `libhiprtc.so.6.3.42134-9a63ab0`.
fn library_version(file: &str, name: &str) -> Option<Vec<u32>> {
    let (stem, _) = name.split_once(".so")?;
    let (hash, version) = file.strip_prefix(stem)?.split_once(".so")?;
    let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !hash.is_empty() && !hash.strip_prefix('-').is_some_and(is_hash) {
        return None;
    }
    match version {
        "" => Some(Vec::new()),
        _ => numbers(version.strip_prefix('.')?.split('-').next()?),
    }
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

fn newest_first(folder: &Path, version: impl Fn(&str) -> Option<Vec<u32>>) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter_map(|entry| Some((version(entry.file_name().to_str()?)?, entry.path())))
        .collect();
    found.sort_by(|a, b| b.cmp(a));
    found.into_iter().map(|(_, path)| path).collect()
}

/// The folders of Python packages in the active virtual or conda environment.
fn active_packages() -> impl Iterator<Item = PathBuf> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(variable)
        .flat_map(|root| versions(&root.join("lib"), "python"))
        .map(|python| python.join("site-packages"))
}

/// Whether it is a name for the loader, with no folder.
fn is_bare(path: &Path) -> bool {
    path.parent() == Some(Path::new(""))
}

/// A compiler's log has several.
pub(crate) fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_numbers_and_other_names_are_left_out() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["clang-9", "clang-19", "clang-format-19", "clang-", "clang"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let expected = ["clang-19", "clang-9"].map(|name| folder.path().join(name));
        assert_eq!(versions(folder.path(), "clang-"), expected);
        assert!(versions(&folder.path().join("absent"), "clang-").is_empty());
    }

    #[test]
    fn a_library_may_have_a_version_or_a_hash_in_its_name() {
        let version = |file| library_version(file, "libnvrtc.so");
        assert_eq!(version("libnvrtc.so"), Some(vec![]));
        assert_eq!(version("libnvrtc.so.12.9.86"), Some(vec![12, 9, 86]));
        assert_eq!(version("libnvrtc.so.6.3-9a63ab0"), Some(vec![6, 3]));
        assert_eq!(version("libnvrtc-672ee683.so.11.2"), Some(vec![11, 2]));
        for other in [
            "libnvrtc-builtins.so.13.0",
            "libnvrtc.alt.so.13",
            "libnvrtc.so.13.bak",
        ] {
            assert_eq!(version(other), None, "{other}");
        }
    }
}
