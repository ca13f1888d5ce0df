//! What it would cost the flow to give a ready task to a worker with room.
//!
//! A worker's time costs its price. A task's delay costs nothing until the other workers run out of
//! work that does not need it, or until its path is the longest. Both are in seconds of the whole
//! flow, so they can be weighed against each other.

use super::Auto;
use super::kinds::{ALIKE, Kind};
use super::ready::{Entry, Fit};
use crate::policy::HOST;

/// The share of a delay that is lost once the known other work has run out. More usually turns up.
const STARVATION: f64 = 0.33;
/// The share of its price that a memory's last idle worker costs: something better may turn up.
const OPPORTUNITY: f64 = 0.6;
/// The share of its price that a worker gains by leaving a task to others.
const RELIEF: f64 = 0.5;
/// A transfer of this share of its task's time is not worth binding a busy worker early for.
const NEGLIGIBLE: f64 = 0.25;

/// A worker with room.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub(super) worker: usize,
    pub(super) memory: usize,
    pub(super) wait: f64,
}

/// A task at an opening. Times are seconds from now.
pub(super) struct Estimate<'a> {
    auto: &'a Auto,
    entry: Entry,
    kind: &'a Kind,
    row_number: u32,
    row: &'a [Fit],
    opening: Opening,
    pub(super) finish: f64,
}

/// How long a task may take.
struct Leeway {
    /// Until the other workers have nothing left to do without it.
    filled: f64,
    /// Until its path is the longest.
    slack: f64,
}

impl Leeway {
    fn loss(&self, finish: f64) -> f64 {
        STARVATION * (finish - self.filled).max(0.0) + (finish - self.slack).max(0.0)
    }
}

impl<'a> Estimate<'a> {
    pub(super) fn new(auto: &'a Auto, entry: Entry, opening: Opening) -> Self {
        let (slot, row_number) = auto.slot_and_row(entry);
        let (kind, row) = (&auto.kinds[slot], auto.ready.row(row_number));
        Self {
            finish: opening.wait.max(row[opening.memory].transfer) + kind.seconds[opening.memory],
            auto,
            entry,
            kind,
            row_number,
            row,
            opening,
        }
    }

    /// Whether it would finish no sooner anywhere else, once tolls and queues are counted.
    pub(super) fn is_first(&self) -> bool {
        self.elsewhere()
            .all(|(m, finish)| self.finish + self.toll(m) <= finish + self.queue(m))
            || self.opening.wait == 0.0 && self.kind.is_guess()
    }

    /// Whether the time that it saves the other workers makes up for its delay.
    pub(super) fn pays(&self) -> bool {
        let (workers, here, slowdown) = (&self.auto.workers, self.opening.memory, self.slowdown());
        // Queueing it behind another task would hide next to nothing, and might soon be regretted.
        let seconds = self.kind.seconds[here];
        if self.opening.wait > 0.0 && self.row[here].transfer < NEGLIGIBLE * seconds {
            return false;
        }
        if self.blocks_the_longest_path() {
            return false;
        }
        let leeway = self.leeway(slowdown);
        let crowding = self.busy_with_this() as f64 / workers.of_memory(here).len() as f64;
        let opportunity = OPPORTUNITY * crowding * crowding * crowding * self.price(here);
        let cost = opportunity + leeway.loss(self.finish);
        (self.elsewhere()).all(|(m, finish)| {
            cost + self.toll(m) <= slowdown * self.price(m) + leeway.loss(finish)
        })
    }

    /// Whether workers that it suits better, or others of another family that it suits as well,
    /// would finish it soon enough.
    pub(super) fn can_be_left(&self) -> bool {
        let (here, families) = (self.opening.memory, &self.auto.kinds.families);
        let is_better = |&(memory, _): &(usize, f64)| {
            let (there, mine) = (self.row[memory].bucket, self.row[here].bucket);
            there < mine || there == mine && families[memory] != families[here]
        };
        let finishes = self.elsewhere().filter(is_better).map(|(_, finish)| finish);
        finishes.reduce(f64::min).is_some_and(|finish| {
            finish <= self.finish || {
                let leeway = self.leeway(1.0);
                leeway.loss(finish) - leeway.loss(self.finish) <= RELIEF * self.price(here)
            }
        })
    }

    /// What running it here and not in `memory` loses to crowded links. Data that leaves the host is
    /// not charged, or it would never reach the devices where later tasks use it again.
    fn toll(&self, memory: usize) -> f64 {
        let extra = self.row[self.opening.memory].transfer - self.row[memory].transfer;
        match memory {
            HOST => 0.0,
            _ => self.auto.delays.congestion * extra,
        }
    }

    /// The work that waits for another device because its data is there. Were that left out, every
    /// task would count on being that device's next, and data would gather on a few devices.
    fn queue(&self, memory: usize) -> f64 {
        if memory == HOST || self.opening.memory == HOST {
            return 0.0;
        }
        let workers = self.auto.workers.of_memory(memory).len();
        self.auto.ready.queued(memory, self.row_number) / workers as f64
    }

    /// The other memories that can run it, and when they would finish it if it were their next.
    fn elsewhere(&self) -> impl Iterator<Item = (usize, f64)> {
        let memories = self.auto.waits.iter().zip(self.row).zip(&self.kind.seconds);
        let finishes = memories.map(|((wait, there), seconds)| wait.max(there.transfer) + seconds);
        (finishes.enumerate()).filter(|&(m, finish)| m != self.opening.memory && finish.is_finite())
    }

    /// Whether it would take the last idle core, while the longest path decides the end and may need
    /// one. Where devices are many, a core's price is far below what that path would lose.
    fn blocks_the_longest_path(&self) -> bool {
        let (auto, all) = (self.auto, self.auto.front.all());
        let cores = auto.workers.of_memory(HOST).len();
        self.opening.memory == HOST
            && auto.kinds.need_cores
            && self.busy_with_this() == cores
            && self.kind.seconds[HOST] > ALIKE * self.kind.least
            && all.rank > all.work
    }

    fn price(&self, memory: usize) -> f64 {
        self.auto.kinds.prices[memory] * self.kind.seconds[memory]
    }

    fn busy_with_this(&self) -> usize {
        self.auto.workers.busy(self.opening.memory) + usize::from(self.opening.wait == 0.0)
    }

    /// How much slower than at its best the machine is, if the other idle workers that are no faster
    /// stay idle. Without this, they would all leave the work to each other.
    fn slowdown(&self) -> f64 {
        let (workers, seconds, here) =
            (&self.auto.workers, &self.kind.seconds, self.opening.memory);
        let active = |memory: usize| match memory {
            _ if memory == here => self.busy_with_this(),
            _ if seconds[memory] < seconds[here] => workers.of_memory(memory).len(),
            _ => workers.busy(memory),
        };
        let prices = self.auto.kinds.prices.iter().enumerate();
        1.0 / (prices.map(|(memory, price)| active(memory) as f64 * price)).sum::<f64>()
    }

    fn leeway(&self, slowdown: f64) -> Leeway {
        let (auto, here) = (self.auto, self.opening.memory);
        let node = &auto.graph.nodes[self.entry.node()];
        let (above, all) = (auto.front.above(node.tail), auto.front.all());
        let backlog = auto.ready.backlog;
        // Neither the tasks above its tail nor the ready ones below depend on it. Others may not
        // either, and a memory's workers gamble on those as far as they have something to contribute.
        let independent = above.work + (backlog - above.ready).max(0.0) - self.kind.work;
        let gamble = 1.0 + auto.kinds.prices[here] * auto.workers.of_memory(here).len() as f64;
        let horizon = (slowdown * all.work.max(backlog)).max(all.end.max(auto.path_end));
        // Work of a lower priority does not count as something to do meanwhile.
        let classes = (auto.classes).partition_point(|class| class.priority >= node.priority);
        let as_urgent = match classes {
            _ if classes == auto.classes.len() => f64::INFINITY,
            0 => 0.0,
            _ => auto.classes[classes - 1].work,
        };
        Leeway {
            filled: (gamble * slowdown * independent).max(above.end - node.tail),
            slack: (horizon - node.fastest_tail).min(slowdown * as_urgent),
        }
    }
}
