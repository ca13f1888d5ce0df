//! Where each datum is valid, and the transfers that are queued or under way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anabranch_engine::policy::HOST;

use super::machine::Machine;
use super::program::{DatumIndex, Program};

/// A bus serves fetches before prefetches, and then goes by priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub(super) is_fetch: bool,
    pub(super) priority: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PendingCopy {
    claim: Claim,
    number: Reverse<u64>,
    task: usize,
    datum: DatumIndex,
    /// How often the datum had been written. A later write makes the request void.
    writes: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Replica {
    Absent,
    /// No link leads here from a valid copy, so it waits for one on the host.
    Relayed(PendingCopy),
    /// On the link from that memory.
    Queued(usize),
    Moving,
    Valid,
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) start: f64,
    pub(super) end: f64,
    pub(super) datum: DatumIndex,
    pub(super) task: usize,
    pub(super) is_fetch: bool,
}

#[derive(Clone, Default)]
struct Queue {
    /// With their sources and destinations.
    waiting: BinaryHeap<(PendingCopy, usize, usize)>,
    moving: Option<PendingCopy>,
}

pub(super) struct Traffic<'a> {
    machine: &'a Machine,
    program: &'a Program,
    /// By datum and memory.
    replicas: Vec<Vec<Replica>>,
    writes: Vec<u32>,
    /// For each bus.
    queues: Vec<Queue>,
    /// Buses that may be both free and wanted.
    stirred: Vec<usize>,
    requests: u64,
}

impl<'a> Traffic<'a> {
    pub(super) fn new(machine: &'a Machine, program: &'a Program) -> Self {
        let mut at_home = vec![Replica::Absent; machine.memories.len()];
        at_home[HOST] = Replica::Valid;
        Self {
            machine,
            program,
            replicas: vec![at_home; program.data.len()],
            writes: vec![0; program.data.len()],
            queues: vec![Queue::default(); machine.memories.len().pow(2)],
            stirred: Vec::new(),
            requests: 0,
        }
    }

    pub(super) fn memories(&self) -> usize {
        self.machine.memories.len()
    }

    pub(super) fn is_valid(&self, datum: DatumIndex, memory: usize) -> bool {
        self.replicas[datum][memory] == Replica::Valid
    }

    pub(super) fn is_valid_or_coming(&self, datum: DatumIndex, memory: usize) -> bool {
        self.replicas[datum][memory] != Replica::Absent
    }

    /// How long free links would take to bring a datum that is not there.
    pub(super) fn seconds(&self, datum: DatumIndex, to: usize) -> f64 {
        match self.source(datum, to) {
            Some(from) => self.hop(datum, from, to),
            None => self.seconds(datum, HOST) + self.hop(datum, HOST, to),
        }
    }

    fn hop(&self, datum: DatumIndex, from: usize, to: usize) -> f64 {
        let link = self.machine.links[from][to];
        link.map_or(f64::INFINITY, |l| l.seconds(self.program.data[datum].bytes))
    }

    /// The valid copy with the fastest link, if any has one.
    fn source(&self, datum: DatumIndex, to: usize) -> Option<usize> {
        let linked = (0..self.memories()).filter(|&from| self.machine.links[from][to].is_some());
        (linked.filter(|&from| self.is_valid(datum, from)))
            .min_by(|&a, &b| self.hop(datum, a, to).total_cmp(&self.hop(datum, b, to)))
    }

    /// Asks for all the data of a task.
    pub(super) fn request(&mut self, task: usize, to: usize, claim: Claim) {
        for &datum in &self.program.tasks[task].data {
            self.requests += 1;
            let request = PendingCopy {
                claim,
                number: Reverse(self.requests),
                task,
                datum,
                writes: self.writes[datum],
            };
            self.route(request, to);
        }
    }

    fn route(&mut self, request: PendingCopy, to: usize) {
        let datum = request.datum;
        let from = match self.replicas[datum][to] {
            Replica::Valid | Replica::Moving => return,
            Replica::Relayed(earlier) if earlier > request => return,
            Replica::Queued(from) => Some(from),
            Replica::Absent | Replica::Relayed(_) => self.source(datum, to),
        };
        self.replicas[datum][to] = from.map_or(Replica::Relayed(request), Replica::Queued);
        match from {
            Some(from) => {
                let bus = self.machine.bus(from, to);
                self.queues[bus].waiting.push((request, from, to));
                self.stirred.push(bus);
            }
            None => self.route(request, HOST),
        }
    }

    /// Starts a transfer on some free bus.
    pub(super) fn start(&mut self, now: f64) -> Option<Transfer> {
        while let Some(&bus) = self.stirred.last() {
            let queue = &mut self.queues[bus];
            let next = queue.moving.is_none().then(|| queue.waiting.pop());
            let Some((request @ PendingCopy { datum, .. }, from, to)) = next.flatten() else {
                self.stirred.pop();
                continue;
            };
            let replica = &mut self.replicas[datum][to];
            if request.writes == self.writes[datum] && *replica == Replica::Queued(from) {
                (*replica, queue.moving) = (Replica::Moving, Some(request));
                return Some(Transfer {
                    from,
                    to,
                    start: now,
                    end: now + self.hop(datum, from, to),
                    datum,
                    task: request.task,
                    is_fetch: request.claim.is_fetch,
                });
            }
        }
        None
    }

    pub(super) fn arrive(&mut self, from: usize, to: usize) {
        let bus = self.machine.bus(from, to);
        self.stirred.push(bus);
        let moved = self.queues[bus].moving.take();
        let Some(PendingCopy { datum, .. }) = moved.filter(|r| r.writes == self.writes[r.datum])
        else {
            return;
        };
        self.replicas[datum][to] = Replica::Valid;
        for onward in 0..self.memories() {
            if let Replica::Relayed(request) = self.replicas[datum][onward] {
                self.route(request, onward);
            }
        }
    }

    pub(super) fn write(&mut self, datum: DatumIndex, memory: usize) {
        self.writes[datum] += 1;
        self.replicas[datum].fill(Replica::Absent);
        self.replicas[datum][memory] = Replica::Valid;
    }
}
