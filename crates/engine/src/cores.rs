//! How many threads one of a machine's ranks should start.

/// The cores that the process may use, shared out among the ranks that may use the same ones.
pub(crate) fn share(ranks_on_node: usize) -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    if ranks_on_node <= 1 {
        return allowed;
    }
    // A launcher that binds ranks has given each a part of its own cores already.
    let launcher = std::os::unix::process::parent_id();
    let bound = cores_of(std::process::id()).zip(cores_of(launcher));
    let (ours, launchers) = bound.unwrap_or((1, 1));
    divide(allowed, ranks_on_node, ours, launchers)
}

fn divide(allowed: usize, ranks: usize, ours: usize, launchers: usize) -> usize {
    let rivals = (ranks * ours).div_ceil(launchers.max(ours));
    (allowed / rivals.max(1)).max(1)
}

fn cores_of(process: u32) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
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
