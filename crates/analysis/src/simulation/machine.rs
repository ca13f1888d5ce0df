//! A machine: memories, the workers of each, and the links between them.

use anabranch_engine::policy::{HOST, Worker};

/// A device fetches the data of one task while it runs another.
const DEVICE_DEPTH: usize = 2;

#[derive(Clone)]
pub(super) struct Machine {
    /// The first is the host's.
    pub(super) memories: Vec<Memory>,
    /// By source and destination. Each device has a link to the host and one from it.
    pub(super) links: Vec<Vec<Option<Link>>>,
}

#[derive(Clone)]
pub(super) struct Memory {
    pub(super) name: String,
    pub(super) workers: usize,
}

/// Leads from one memory to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Link {
    /// In seconds.
    pub(super) latency: f64,
    /// In bytes a second.
    pub(super) bandwidth: f64,
    /// The source and destination of the link whose bus it uses, if it has none of its own. A bus
    /// carries one transfer at a time.
    pub(super) shares: Option<(usize, usize)>,
}

impl Link {
    pub(super) fn seconds(self, bytes: u64) -> f64 {
        self.latency + bytes as f64 / self.bandwidth
    }
}

impl Machine {
    /// The bus of a link, as a number below the square of the number of memories.
    pub(super) fn bus(&self, from: usize, to: usize) -> usize {
        let shared = self.links[from][to].and_then(|link| link.shares);
        let (from, to) = shared.unwrap_or((from, to));
        from * self.memories.len() + to
    }

    /// In order of memory.
    pub(super) fn workers(&self) -> Vec<Worker> {
        let teams = self.memories.iter().enumerate().map(|(memory, team)| {
            let depth = if memory == HOST { 1 } else { DEVICE_DEPTH };
            std::iter::repeat_n(Worker { memory, depth }, team.workers)
        });
        teams.flatten().collect()
    }
}
