//! The ready tasks. Each memory sees those that it can run, in buckets by how well they suit it, and
//! in each bucket by urgency.

use std::collections::BTreeSet;

use super::graph::Node;
use super::kinds::{Kind, Kinds};
use crate::policy::Cost;

/// A task is in the first bucket whose limit covers its price here over its going rate.
const LIMITS: [f64; 3] = [0.8, 1.01, 1.5];
/// The going rate is the lowest price outside the family in which it is cheapest, but
/// at most this many times the latter. So the first bucket has what no others want.
const MARKUP: f64 = 1.3;
/// In this many buckets are the tasks that cost little more than anywhere else.
pub(super) const SUITED: usize = 2;
/// The buckets of measured tasks.
pub(super) const GRADES: usize = LIMITS.len() + 1;
/// The bucket of tasks whose cost here is to be measured.
pub(super) const SAMPLES: usize = GRADES;

/// A task in a bucket. The greatest is the most urgent: by priority, then rank, then age. It is one
/// number because comparing entries is much of the policy's time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(u128);

impl Entry {
    /// The bits of a rank sort as the rank does.
    pub(super) fn new(index: usize, node: &Node) -> Self {
        let priority = u128::from(node.priority.abs_diff(i32::MIN));
        Self(priority << 96 | u128::from(node.rank.to_bits()) << 32 | u128::from(!(index as u32)))
    }

    pub(super) fn node(self) -> usize {
        !(self.0 as u32) as usize
    }
}

/// How a ready task stands with one memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    pub(super) bucket: Option<usize>,
    /// As last asked.
    pub(super) transfer: f64,
}

#[derive(Default)]
pub(super) struct ReadyTasks {
    buckets: Vec<[BTreeSet<Entry>; GRADES + 1]>,
    /// A row for each ready task, with a column for each memory.
    fits: Vec<Fit>,
    /// For each row.
    shares: Vec<Share>,
    unused_rows: Vec<u32>,
    /// The work of all ready tasks.
    pub(super) backlog: f64,
    /// For each memory, the seconds of the tasks whose home it is.
    queued: Vec<f64>,
}

/// What a task has added to the totals.
#[derive(Clone, Copy, Default)]
struct Share {
    work: f64,
    /// The memory in which it is cheapest, transfers included.
    home: usize,
    seconds: f64,
}

impl ReadyTasks {
    pub(super) fn new(memories: usize) -> Self {
        Self {
            buckets: vec![Default::default(); memories],
            queued: vec![0.0; memories],
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shares.len() == self.unused_rows.len()
    }

    pub(super) fn bucket(&self, memory: usize, bucket: usize) -> &BTreeSet<Entry> {
        &self.buckets[memory][bucket]
    }

    pub(super) fn row(&self, row: u32) -> &[Fit] {
        let memories = self.buckets.len();
        &self.fits[row as usize * memories..][..memories]
    }

    pub(super) fn row_mut(&mut self, row: u32) -> &mut [Fit] {
        let memories = self.buckets.len();
        &mut self.fits[row as usize * memories..][..memories]
    }

    /// The seconds of the tasks whose home is `memory`, other than that of `row`.
    pub(super) fn queued(&self, memory: usize, row: u32) -> f64 {
        let share = self.shares[row as usize];
        let own = if share.home == memory {
            share.seconds
        } else {
            0.0
        };
        (self.queued[memory] - own).max(0.0)
    }

    pub(super) fn new_row(&mut self) -> u32 {
        self.unused_rows.pop().unwrap_or_else(|| {
            let length = self.fits.len() + self.buckets.len();
            self.fits.resize(length, Fit::default());
            self.shares.push(Share::default());
            self.shares.len() as u32 - 1
        })
    }

    /// Adds a task whose row has its transfers.
    pub(super) fn insert(&mut self, entry: Entry, row: u32, kind: &Kind, kinds: &Kinds) {
        self.grade(row, kind, kinds);
        for memory in 0..self.buckets.len() {
            if let Some(bucket) = self.row(row)[memory].bucket {
                self.buckets[memory][bucket].insert(entry);
            }
        }
    }

    /// Frees its row too.
    pub(super) fn remove(&mut self, entry: Entry, row: u32) {
        self.unused_rows.push(row);
        self.withdraw(entry, row);
    }

    /// Moves a task whose row has new transfers.
    pub(super) fn regrade(&mut self, entry: Entry, row: u32, kind: &Kind, kinds: &Kinds) {
        self.withdraw(entry, row);
        self.insert(entry, row, kind, kinds);
    }

    fn withdraw(&mut self, entry: Entry, row: u32) {
        let share = self.shares[row as usize];
        self.backlog -= share.work;
        self.queued[share.home] -= share.seconds;
        for memory in 0..self.buckets.len() {
            if let Some(bucket) = self.row(row)[memory].bucket {
                self.buckets[memory][bucket].remove(&entry);
            }
        }
    }

    /// Sorts all ready tasks anew. That is fastest if they are nearly sorted.
    pub(super) fn rebuild<'a>(
        &mut self,
        tasks: impl Iterator<Item = (Entry, u32, &'a Kind)>,
        kinds: &Kinds,
    ) {
        self.backlog = 0.0;
        self.queued.fill(0.0);
        let mut lists = vec![<[Vec<Entry>; GRADES + 1]>::default(); self.buckets.len()];
        for (entry, row, kind) in tasks {
            self.grade(row, kind, kinds);
            for (lists, fit) in lists.iter_mut().zip(self.row(row)) {
                if let Some(bucket) = fit.bucket {
                    lists[bucket].push(entry);
                }
            }
        }
        for (buckets, lists) in self.buckets.iter_mut().zip(lists) {
            *buckets = lists.map(BTreeSet::from_iter);
        }
    }

    fn grade(&mut self, row: u32, kind: &Kind, kinds: &Kinds) {
        let fits = self.row_mut(row);
        let price = |m: usize, there: &Fit| kinds.prices[m] * (kind.seconds[m] + there.transfer);
        let priced = (fits.iter().enumerate()).map(|(m, there)| (m, price(m, there)));
        let cheapest = priced.clone().min_by(|a, b| a.1.total_cmp(&b.1));
        let (home, lowest) = cheapest.expect("there is a memory");
        let rivals = priced.filter(|&(m, _)| kinds.families[m] != kinds.families[home]);
        let rate = rivals.fold(MARKUP * lowest, |rate, (_, price)| rate.min(price));
        for (memory, fit) in fits.iter_mut().enumerate() {
            fit.bucket = match kind.costs[memory] {
                Cost::Impossible => None,
                Cost::Unmeasured if is_sample(kind, memory) => Some(SAMPLES),
                Cost::Unmeasured => Some(0),
                Cost::Seconds(_) => {
                    let price = price(memory, fit);
                    Some(LIMITS.iter().filter(|&limit| limit * rate < price).count())
                }
            };
        }
        let (work, seconds) = (kind.work, kind.seconds[home]);
        self.shares[row as usize] = Share {
            work,
            home,
            seconds,
        };
        self.backlog += work;
        self.queued[home] += seconds;
    }
}

/// Whether `memory` is to take the kind's least urgent tasks, to measure them. Of a kind that is
/// measured nowhere, the first memory that can takes the most urgent.
pub(super) fn is_sample(kind: &Kind, memory: usize) -> bool {
    kind.costs[memory] == Cost::Unmeasured
        && (!kind.is_guess() || kind.costs[..memory].contains(&Cost::Unmeasured))
}
