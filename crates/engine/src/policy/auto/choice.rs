//! Which ready task a worker with room takes, if any.
//!
//! It takes one that it would finish before anyone else, or whose delay pays. Among those it prefers
//! what suits it, then what is urgent. It leaves a more urgent task to workers that suit it better
//! only while that costs little.

use super::Auto;
use super::estimate::{Estimate, Opening};
use super::graph::State;
use super::ready::{Entry, GRADES, SAMPLES, SUITED, is_sample};
use crate::policy::{Cost, World};

/// After a bucket's most urgent task, a worker tries one with this share of its rank, and the last.
const SECOND_TRY: f64 = 0.9;
/// Among how many tasks a worker that would wait for data looks for one that needs less.
const NEIGHBOURS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) entry: Entry,
    pub(super) worker: usize,
    /// Seconds from now.
    pub(super) finish: f64,
    pub(super) reason: &'static str,
}

impl Auto {
    pub(super) fn choose(&mut self, now: f64, world: &mut dyn World) -> Option<Choice> {
        loop {
            let choice = self.best_choice(now, world)?;
            // Costs may have changed since the task was put in its buckets.
            let index = choice.entry.node();
            let (slot, row) = self.slot_and_row(choice.entry);
            (self.kinds).read(slot, self.graph.keys[index], &self.workers, world);
            let memory = self.workers.memory_of(choice.worker);
            let was_sample = self.ready.row(row)[memory].bucket == Some(SAMPLES);
            let kind = &self.kinds[slot];
            if kind.costs[memory] != Cost::Impossible && is_sample(kind, memory) == was_sample {
                return Some(choice);
            }
            self.remove_ready(index, State::Waiting);
            self.add_ready(index, slot, world);
            if self.refresh_is_due() {
                self.refresh(world);
            }
        }
    }

    fn best_choice(&mut self, now: f64, world: &mut dyn World) -> Option<Choice> {
        let memories = 0..self.workers.memories();
        self.openings.clear();
        for memory in memories.clone() {
            let Some(opening) = self.opening(memory, now) else {
                continue;
            };
            if let Some(sample) = self.sample(opening) {
                return Some(sample);
            }
            self.openings.push(opening);
        }
        self.openings.first()?;
        for memory in memories {
            self.waits[memory] = self.workers.shortest_wait(memory, now);
        }
        self.path_end = self.path_ends.iter().copied().fold(0.0, f64::max) - now;
        let mut best: Option<Choice> = None;
        for index in 0..self.openings.len() {
            if let Some(choice) = self.choice_for(self.openings[index], now, world)
                && best.is_none_or(|best| choice.finish < best.finish)
            {
                best = Some(choice);
            }
        }
        best.or_else(|| self.workers.all_idle().then(|| self.last_resort())?)
    }

    fn opening(&self, memory: usize, now: f64) -> Option<Opening> {
        let worker = self.workers.open(memory)?;
        // Nobody knows how long a task would wait behind one that is being measured.
        self.measured_by[worker].is_none().then(|| Opening {
            worker,
            memory,
            wait: self.workers.wait(worker, now),
        })
    }

    pub(super) fn slot_and_row(&self, entry: Entry) -> (usize, u32) {
        let node = &self.graph.nodes[entry.node()];
        match (node.kind, node.state) {
            (Some(slot), State::Ready(row)) => (slot, row),
            _ => unreachable!("only ready tasks are in buckets"),
        }
    }

    fn sample(&self, opening: Opening) -> Option<Choice> {
        let entry = *self.ready.bucket(opening.memory, SAMPLES).first()?;
        Some(Choice {
            entry,
            worker: opening.worker,
            finish: opening.wait + self.kinds[self.slot_and_row(entry).0].least,
            reason: "its cost here had to be measured",
        })
    }

    /// Outdated buckets can make each worker leave a task to another.
    fn last_resort(&self) -> Option<Choice> {
        let memories = 0..self.workers.memories();
        let buckets = memories.flat_map(|m| (0..GRADES).map(move |grade| (m, grade)));
        let choices = buckets.filter_map(|(memory, grade)| {
            let entry = *self.ready.bucket(memory, grade).last()?;
            let (slot, row) = self.slot_and_row(entry);
            Some(Choice {
                entry,
                worker: self.workers.idle(memory)?,
                finish: self.ready.row(row)[memory].transfer + self.kinds[slot].seconds[memory],
                reason: "every worker was idle",
            })
        });
        choices.min_by(|a, b| a.finish.total_cmp(&b.finish))
    }

    fn choice_for(&mut self, opening: Opening, now: f64, world: &dyn World) -> Option<Choice> {
        let mut soonest = f64::INFINITY;
        let Some((mut grade, mut choice)) = (0..GRADES)
            .find_map(|grade| Some((grade, self.pick(grade, opening, &mut soonest, world)?)))
        else {
            let at = now + soonest + self.waits.iter().copied().fold(0.0, f64::max);
            if opening.wait == 0.0 && at.is_finite() {
                self.review_at = Some(self.review_at.map_or(at, |earlier| earlier.min(at)));
            }
            return None;
        };
        for worse in grade + 1..GRADES {
            let top = self.ready.bucket(opening.memory, worse).last();
            if let Some(&entry) = top.filter(|&&entry| entry > choice.entry) {
                let estimate = self.estimate(entry, opening, world);
                if !estimate.can_be_left() && (estimate.is_first() || estimate.pays()) {
                    (grade, choice.entry, choice.finish) = (worse, entry, estimate.finish);
                    choice.reason = "it could not wait for a worker that suits it better";
                }
            }
        }
        Some(self.nearer(choice, grade, opening, world).unwrap_or(choice))
    }

    /// Lowers `soonest` to when the worker would have finished a task that it turns down.
    fn pick(
        &mut self,
        grade: usize,
        opening: Opening,
        soonest: &mut f64,
        world: &dyn World,
    ) -> Option<Choice> {
        let mut entry = *self.ready.bucket(opening.memory, grade).last()?;
        let top = &self.graph.nodes[entry.node()];
        let mut bound = Some(Entry::of(top.priority, SECOND_TRY * top.rank, entry.node()));
        loop {
            let estimate = self.estimate(entry, opening, world);
            let is_first = estimate.is_first();
            if is_first || estimate.pays() {
                return Some(Choice {
                    entry,
                    worker: opening.worker,
                    finish: estimate.finish,
                    reason: match (is_first, grade < SUITED) {
                        (true, _) => "it would finish first here",
                        (_, true) => "it suits this worker, and would finish in time",
                        _ => "this worker had nothing better, and would finish it in time",
                    },
                });
            }
            *soonest = soonest.min(estimate.finish);
            let bucket = self.ready.bucket(opening.memory, grade);
            let lower = bound
                .take()
                .and_then(|bound| bucket.range(..bound).next_back());
            entry = *lower.or_else(|| bucket.first().filter(|&&last| last < entry))?;
        }
    }

    /// A task from just below in the bucket, if the chosen one would leave the worker waiting for
    /// data and is in no hurry.
    fn nearer(
        &mut self,
        chosen: Choice,
        grade: usize,
        opening: Opening,
        world: &dyn World,
    ) -> Option<Choice> {
        let memory = opening.memory;
        let mut least = self.ready.row(self.slot_and_row(chosen.entry).1)[memory].transfer;
        if least <= opening.wait || !Estimate::new(self, chosen.entry, opening).can_wait() {
            return None;
        }
        let mut nearest = None;
        let below = self.ready.bucket(memory, grade).range(..chosen.entry).rev();
        let priority = |entry: Entry| self.graph.nodes[entry.node()].priority;
        let equals = below.take_while(|&&entry| priority(entry) == priority(chosen.entry));
        for &entry in equals.take(NEIGHBOURS) {
            let transfer = world.transfer(self.graph.keys[entry.node()], memory);
            if transfer < least {
                (nearest, least) = (Some(entry), transfer);
            }
            if least <= opening.wait {
                break;
            }
        }
        let estimate = self.estimate(nearest?, opening, world);
        (estimate.is_first() || estimate.pays()).then_some(Choice {
            entry: nearest?,
            worker: opening.worker,
            finish: estimate.finish,
            reason: "more of its data was here than of the tasks ahead of it",
        })
    }

    /// Asks again for the transfers to the opening.
    fn estimate(&mut self, entry: Entry, opening: Opening, world: &dyn World) -> Estimate<'_> {
        let transfer = world.transfer(self.graph.keys[entry.node()], opening.memory);
        self.ready.row_mut(self.slot_and_row(entry).1)[opening.memory].transfer = transfer;
        Estimate::new(self, entry, opening)
    }
}
