//! How many threads one of a machine's ranks should start, and what else its launcher gave it.

use std::collections::BTreeSet;

/// What launchers tell each rank, and a wrapper script passes on.
const RANK_VARIABLES: [&str; 5] = [
    "OMPI_COMM_WORLD_RANK=",
    "PMI_RANK=",
    "PMIX_RANK=",
    "PALS_RANKID=",
    "SLURM_PROCID=",
];

/// The cores that the process may use, shared out among the ranks that may use the same ones.
pub(crate) fn share(ranks_on_node: usize) -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    if ranks_on_node <= 1 {
        return allowed;
    }
    // A launcher that binds ranks has given each a part of its own cores already.
    let process = std::process::id();
    let launchers = launcher_of(process).and_then(cores_of);
    let bound = cores_of(process).zip(launchers);
    let (ours, launchers) = bound.unwrap_or((1, 1));
    divide(allowed, ranks_on_node, ours, launchers)
}

fn divide(allowed: usize, ranks: usize, ours: usize, launchers: usize) -> usize {
    let rivals = (ranks * ours).div_ceil(launchers.max(ours));
    (allowed / rivals.max(1)).max(1)
}

/// Whether this rank's launcher has the variable `name` with the value that it has here, so that it
/// was not set for this rank alone.
pub fn launcher_has_same(name: &str) -> bool {
    let both = std::env::var(name)
        .ok()
        .zip(launcher_of(std::process::id()));
    both.is_some_and(|(value, launcher)| {
        environment(launcher).contains(format!("{name}={value}").as_bytes())
    })
}

/// The nearest ancestor that is not part of the same rank, as a wrapper script is.
fn launcher_of(process: u32) -> Option<u32> {
    let rank = rank_variables(process);
    let parent_of = |&child: &u32| status(child, "PPid:")?.parse().ok();
    let mut ancestors = std::iter::successors(parent_of(&process), parent_of);
    ancestors.find(|&ancestor| rank.is_empty() || rank_variables(ancestor) != rank)
}

fn rank_variables(process: u32) -> BTreeSet<Vec<u8>> {
    let mut all = environment(process);
    all.retain(|entry| (RANK_VARIABLES.iter()).any(|name| entry.starts_with(name.as_bytes())));
    all
}

/// What a process was started with. Another user's cannot be read, and it is no rank of ours.
fn environment(process: u32) -> BTreeSet<Vec<u8>> {
    let all = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    all.split(|&byte| byte == 0).map(Vec::from).collect()
}

fn status(process: u32, field: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.trim().to_owned())
}

fn cores_of(process: u32) -> Option<usize> {
    let mask = status(process, "Cpus_allowed:")?;
    let cores = mask.chars().filter_map(|digit| digit.to_digit(16));
    Some(cores.map(|digit| digit.count_ones() as usize).sum()).filter(|&cores| cores > 0)
}

#[cfg(all(test, not(loom)))]
#[test]
fn ranks_together_start_one_thread_for_each_core() {
    let unbound = |cores, ranks| divide(cores, ranks, cores, cores);
    assert_eq!([unbound(4, 4), unbound(64, 4), unbound(2, 3)], [1, 16, 1]);
    assert_eq!(divide(16, 4, 16, 64), 16, "bound to cores of its own");
    assert_eq!(divide(32, 4, 32, 64), 16, "bound to a socket");
    assert_eq!(divide(4, 2, 64, 64), 2, "under a quota");
}

#[cfg(all(test, not(loom), target_os = "linux"))]
#[test]
fn a_wrapper_script_is_not_taken_for_the_launcher() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    // Two wrappers and the rank, which says its id and waits for the end of its input.
    let script = r#"sh -c 'sh -c "echo \$\$; read line"; true'; true"#;
    let mut wrapper = (Command::new("sh").args(["-c", script]).env("PMI_RANK", "3"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(wrapper.stdout.take().unwrap()).lines();
    let rank = lines.next().unwrap().unwrap().parse().unwrap();
    assert_ne!(status(rank, "PPid:"), Some(wrapper.id().to_string()));
    assert_eq!(launcher_of(rank), Some(std::process::id()));
    wrapper.wait().unwrap();
}
