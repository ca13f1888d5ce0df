//! Made-up machines, each with what four kinds of task take on it.

use anabranch_engine::policy::HOST;

use super::workloads::{Random, TILE_BYTES};
use crate::simulation::machine::{Link, Machine, Memory};
use crate::simulation::program::Kind;

/// A tile takes `tile_seconds` over each link. Without `has_peer_links`, all go through the host.
pub(super) fn machine(
    cores: usize,
    devices: usize,
    tile_seconds: f64,
    has_peer_links: bool,
) -> Machine {
    let link = |from, to| {
        (from != to && (has_peer_links || from == HOST || to == HOST)).then_some(Link {
            latency: 0.0,
            bandwidth: TILE_BYTES as f64 / tile_seconds,
            shares: None,
        })
    };
    let memory = |index| Memory {
        name: format!("m{index}"),
        workers: if index == HOST { cores } else { 1 },
    };
    let links_from = |from| (0..=devices).map(|to| link(from, to)).collect();
    Machine {
        memories: (0..=devices).map(memory).collect(),
        links: (0..=devices).map(links_from).collect(),
    }
}

/// Each link with its source and destination.
fn links(machine: &mut Machine) -> impl Iterator<Item = (usize, usize, &mut Link)> {
    let rows = machine.links.iter_mut().enumerate();
    rows.flat_map(|(from, row)| {
        let links = row.iter_mut().enumerate();
        links.filter_map(move |(to, link)| Some((from, to, link.as_mut()?)))
    })
}

/// Puts every `group` devices behind one switch, which has one bus from the host and one to it.
pub(super) fn share_host_links(machine: &mut Machine, group: usize) {
    let first = |device: usize| device - (device - 1) % group;
    for (from, to, link) in links(machine) {
        link.shares = match (from, to) {
            (HOST, _) => Some((HOST, first(to))),
            (_, HOST) => Some((first(from), HOST)),
            _ => link.shares,
        };
    }
}

/// Four kinds that gain 0.5 to 100 times from devices of one or two models, or now and then cannot
/// run there. With them comes the time of a typical task that gains most.
fn random_kinds(devices: usize, random: &mut Random) -> ([Kind; 4], f64) {
    let older_model = [1.0, 1.0, random.between(1.0, 4.0)][random.below(3)];
    let best_gain = random.between(3.0, 100.0);
    let kinds = ["a", "b", "c", "d"].map(|name| {
        let on_a_core = random.between(10e-3, 40e-3);
        let gain = match name {
            "d" => Some(best_gain),
            "a" if random.below(4) == 0 => None,
            _ => Some(random.between(0.5, best_gain)),
        };
        let seconds = (0..=devices).map(|memory| match memory {
            HOST => Some(on_a_core),
            _ => Some(on_a_core / gain? * if memory % 2 == 0 { older_model } else { 1.0 }),
        });
        let seconds = seconds.collect();
        Kind { name, seconds }
    });
    (kinds, 20e-3 / best_gain)
}

/// 1 to 32 cores and 1 to 4 devices, each with links of its own.
pub(super) fn random_machine(random: &mut Random) -> (Machine, [Kind; 4]) {
    let (cores, devices) = (1 << random.below(6), 1 + random.below(4));
    let (kinds, task_seconds) = random_kinds(devices, random);
    let tile_seconds = task_seconds * random.between(0.02, 0.7);
    let machine = machine(cores, devices, tile_seconds, random.below(2) == 0);
    (machine, kinds)
}

/// 1 to 8 cores and 2 to 16 devices, of which up to 8 share a bus. Moving a tile takes up to twice as
/// long as a task.
pub(super) fn wide_machine(random: &mut Random) -> (Machine, [Kind; 4]) {
    let (cores, devices) = (1 << random.below(4), 2 + random.below(15));
    let (kinds, task_seconds) = random_kinds(devices, random);
    let tile_seconds = task_seconds * random.between(0.05, 2.0);
    let mut machine = machine(cores, devices, tile_seconds, random.below(3) > 0);
    share_host_links(&mut machine, 1 << random.below(4));
    if random.below(2) == 0 {
        // A device receives from its peers over the bus that brings it the host's data.
        let inbound = machine.links[HOST].clone();
        for (_, to, link) in links(&mut machine).filter(|&(_, to, _)| to != HOST) {
            link.shares = inbound[to].and_then(|link| link.shares);
        }
    }
    (machine, kinds)
}

/// A server with 32 cores, of which each GPU takes one, and potrf, trsm, syrk and gemm on it for
/// tiles of 960 × 960 floats. At gemm a GPU is worth `gain` cores of 150 GFlop/s. Each pair of GPUs
/// shares 25 GB/s to the host, as on PCIe 4, and peers are joined at 100 GB/s, as by NVLink.
pub(super) fn present_day_machine(gpus: usize, gain: f64) -> (Machine, [Kind; 4]) {
    const REAL_BYTES: f64 = 4.0 * 960.0 * 960.0;
    const GEMM_SECONDS: f64 = 2.0 * 960.0 * 960.0 * 960.0 / 150e9;
    let mut machine = machine(32 - gpus, gpus, REAL_BYTES / 25e9, true);
    share_host_links(&mut machine, 2);
    for (from, to, link) in links(&mut machine) {
        link.latency = 10e-6;
        if from != HOST && to != HOST {
            link.bandwidth *= 4.0;
        }
    }
    // A kernel's time on a core, and its gain, as shares of gemm's.
    let kernels = [
        ("potrf", 0.3, 0.05),
        ("trsm", 0.6, 0.3),
        ("syrk", 0.55, 0.7),
        ("gemm", 1.0, 1.0),
    ];
    let kinds = kernels.map(|(name, time, gained)| {
        let mut seconds = vec![Some(time * GEMM_SECONDS / (gained * gain)); 1 + gpus];
        seconds[HOST] = Some(time * GEMM_SECONDS);
        Kind { name, seconds }
    });
    (machine, kinds)
}
