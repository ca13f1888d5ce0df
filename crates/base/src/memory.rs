//! Whether memory can be had, asked before an allocation that would abort or kill the process.

use std::fs;
use std::hint::black_box;
use std::path::Path;

/// The bytes that this process can still use without swapping or being killed.
///
/// This is the least of the machine's available memory and the room under the limit of each control
/// group, version 1 or 2, that holds the process. It is `None` on systems other than Linux.
pub fn available_memory() -> Option<u64> {
    available_under(Path::new("/"))
}

fn available_under(root: &Path) -> Option<u64> {
    let machine = keyed_number(&root.join("proc/meminfo"), "MemAvailable:");
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let groups = memberships
        .lines()
        .filter_map(|line| room_in_hierarchy(root, line));
    groups
        .chain(machine.map(|kibibytes| kibibytes.saturating_mul(1024)))
        .min()
}

/// Where one version of control groups keeps its memory figures.
struct GroupFiles {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// Keys in `memory.stat` for page cache, which counts as usage but is given up on demand.
    cache: [&'static str; 2],
}

const VERSION_1: GroupFiles = GroupFiles {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};

const VERSION_2: GroupFiles = GroupFiles {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
};

/// The least room in the group that a line of `/proc/self/cgroup` names, and in those above it.
fn room_in_hierarchy(root: &Path, membership: &str) -> Option<u64> {
    let (controllers, group) = membership.split_once(':')?.1.split_once(':')?;
    let files = match controllers {
        "" => &VERSION_2,
        _ if controllers.split(',').any(|name| name == "memory") => &VERSION_1,
        _ => return None,
    };
    Path::new(group.trim_start_matches('/'))
        .ancestors()
        .filter_map(|group| room_in_group(&root.join(files.mount).join(group), files))
        .min()
}

fn room_in_group(folder: &Path, files: &GroupFiles) -> Option<u64> {
    let number = |name| {
        fs::read_to_string(folder.join(name))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    let limit = number(files.limit)?;
    let statistics = folder.join("memory.stat");
    let cache = files
        .cache
        .iter()
        .filter_map(|key| keyed_number(&statistics, key))
        .sum();
    let in_use = number(files.usage).unwrap_or(0).saturating_sub(cache);
    Some(limit.saturating_sub(in_use))
}

fn keyed_number(file: &Path, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let mut words = text.split_whitespace().skip_while(|&word| word != key);
    words.nth(1)?.parse().ok()
}

/// Checks that `bytes` can be allocated, under limits such as `ulimit -v` too. They are a float
/// because declared sizes overflow integers.
///
/// # Errors
///
/// If not. The message starts with `purpose`, and says how much is needed.
pub fn require_memory(bytes: f64, purpose: impl FnOnce() -> String) -> Result<(), String> {
    const NOT_WORTH_ASKING: f64 = 1e6;
    if bytes < NOT_WORTH_ASKING {
        return Ok(());
    }
    let obstacle = match available_memory().map(|available| available as f64) {
        Some(available) if bytes > available => {
            format!("only {} is available", readable(available))
        }
        _ if allocator_grants(bytes as usize) => return Ok(()),
        _ => "the system refuses that much".to_owned(),
    };
    let (purpose, needed) = (purpose(), readable(bytes));
    Err(format!(
        "{purpose} needs {needed} of memory, but {obstacle}"
    ))
}

/// Finds limits such as `ulimit -v` by trial, since a zeroed allocation aborts when it fails.
fn allocator_grants(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes).is_ok();
    black_box(trial);
    granted
}

fn readable(bytes: f64) -> String {
    let mut amount = bytes;
    for unit in ["kB", "MB", "GB", "TB", "PB", "EB"] {
        amount /= 1000.0;
        if amount < 999.95 {
            return format!("{amount:.1} {unit}");
        }
    }
    format!("{bytes:.1e} bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMINFO: (&str, &str) = ("proc/meminfo", "MemFree: 1 kB\nMemAvailable:   8 kB\n");

    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        available_under(root.path())
    }

    #[test]
    fn without_groups_the_machine_decides() {
        assert_eq!(available_with(&[]), None);
        assert_eq!(available_with(&[MEMINFO]), Some(8192));
    }

    #[test]
    fn a_parent_group_limits_and_its_cache_counts_as_free() {
        let available = available_with(&[
            MEMINFO,
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.current", "3000\n"),
            (
                "sys/fs/cgroup/job/memory.stat",
                "inactive_file 700\nactive_file 40\n",
            ),
        ]);
        assert_eq!(available, Some(2740));
    }

    #[test]
    fn a_container_finds_its_version_1_group_at_the_mount() {
        let available = available_with(&[
            MEMINFO,
            ("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n"),
        ]);
        assert_eq!(available, Some(3000));
    }

    #[test]
    fn sizes_take_the_largest_unit_that_fits() {
        assert_eq!(readable(190_827_648.0), "190.8 MB");
        assert_eq!(readable(999_999_999.0), "1.0 GB");
        assert_eq!(readable(8e30), "8.0e30 bytes");
    }
}
