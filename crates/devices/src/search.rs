//! Where vendors' compilers are installed.

use std::env;
use std::path::{Path, PathBuf};

/// The path in an environment variable. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// The entries of `folder` that are named `prefix` and a version, such as `clang-19` or
/// `libnvrtc.so.12`, the newest first.
pub(crate) fn versions(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<(Vec<u32>, PathBuf)> = entries
        .filter_map(|entry| {
            let name = entry.file_name();
            let parts = name.to_str()?.strip_prefix(prefix)?.split('.');
            let version = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
            Some((version, entry.path()))
        })
        .collect();
    found.sort_by(|a, b| b.cmp(a));
    found.into_iter().map(|(_, path)| path).collect()
}

/// The folders of Python packages in the active virtual or conda environment.
pub(crate) fn site_packages() -> Vec<PathBuf> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(variable)
        .flat_map(|root| versions(&root.join("lib"), "python"))
        .map(|python| python.join("site-packages"))
        .collect()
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
}
