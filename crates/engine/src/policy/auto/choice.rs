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

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) entry: Entry,
    pub(super) worker: usize,
    /// Seconds from now.
    pub(super) finish: f64,
    pub(super) reason: &'static str,
}

impl Auto {
    pub(super) fn choose(&mut self, now: f64, world: &dyn World) -> Option<Choice> {
        loop {
            let choice = self.best_choice(now)?;
            // Costs may have changed since the task was put in its buckets.
            let index = choice.entry.node();
            let (slot, row) = self.slot_and_row(choice.entry);
            (self.kinds).read(slot, self.graph.keys[index], &self.workers, world);
            let memory = self.workers.memory_of(choice.worker);
            let was_sample = self.ready.row(row)[memory].bucket == Some(SAMPLES);
            let kind = &self.kinds[slot];
            if kind.costs[memory] != Cost::Impossible && is_sample(kind, memory) == was_sample {
                match self.recheck(choice, now, world) {
                    Some(choice) => return Some(choice),
                    None => continue,
                }
            }
            self.remove_ready(index, State::Waiting);
            self.add_ready(index, slot, world);
            if self.refresh_is_due() {
                self.refresh(world);
            }
        }
    }

    /// Asks again for a chosen task's transfers, since other tasks may have moved its data. If it is
    /// now nearer to another memory, it changes buckets and the choice is void.
    fn recheck(&mut self, mut choice: Choice, now: f64, world: &dyn World) -> Option<Choice> {
        let (slot, row) = self.slot_and_row(choice.entry);
        let (task, memory) = (
            self.graph.keys[choice.entry.node()],
            self.workers.memory_of(choice.worker),
        );
        let (fits, wait) = (
            self.ready.row_mut(row),
            self.workers.wait(choice.worker, now),
        );
        if fits[memory].bucket == Some(SAMPLES) {
            return Some(choice);
        }
        let here = world.transfer(task, memory);
        fits[memory].transfer = here;
        choice.finish = wait.max(here) + self.kinds[slot].seconds[memory];
        // The other memories are worth asking about only if the worker would stand waiting.
        if here * (1.0 + self.delays.congestion) <= wait {
            return Some(choice);
        }
        let mut is_nearer = false;
        for (other, fit) in fits.iter_mut().enumerate() {
            if other != memory && fit.bucket.is_some() && fit.transfer > 0.0 {
                let transfer = world.transfer(task, other);
                is_nearer |= transfer < fit.transfer.min(here);
                fit.transfer = transfer;
            }
        }
        if is_nearer {
            (self.ready).regrade(choice.entry, row, &self.kinds[slot], &self.kinds);
        }
        (!is_nearer).then_some(choice)
    }

    fn best_choice(&mut self, now: f64) -> Option<Choice> {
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
            if let Some(choice) = self.choice_for(self.openings[index], now)
                && best.is_none_or(|best| self.with_transfer(choice) < self.with_transfer(best))
            {
                best = Some(choice);
            }
        }
        best.or_else(|| self.workers.all_idle().then(|| self.last_resort())?)
    }

    /// A transfer occupies a link even where it is hidden behind another task.
    fn with_transfer(&self, choice: Choice) -> f64 {
        let row = self.ready.row(self.slot_and_row(choice.entry).1);
        choice.finish + row[self.workers.memory_of(choice.worker)].transfer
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

    fn choice_for(&mut self, opening: Opening, now: f64) -> Option<Choice> {
        let mut soonest = f64::INFINITY;
        let Some((grade, mut choice)) =
            (0..GRADES).find_map(|grade| Some((grade, self.pick(grade, opening, &mut soonest)?)))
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
                let estimate = Estimate::new(self, entry, opening);
                if !estimate.can_be_left() && (estimate.is_first() || estimate.pays()) {
                    (choice.entry, choice.finish) = (entry, estimate.finish);
                    choice.reason = "it could not wait for a worker that suits it better";
                }
            }
        }
        Some(choice)
    }

    /// Tries a bucket's most urgent task, and then its least urgent. Lowers `soonest` to when the
    /// worker would have finished one that it turns down.
    fn pick(&self, grade: usize, opening: Opening, soonest: &mut f64) -> Option<Choice> {
        let mut entry = *self.ready.bucket(opening.memory, grade).last()?;
        loop {
            let estimate = Estimate::new(self, entry, opening);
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
            entry = *bucket.first().filter(|&&last| last < entry)?;
        }
    }
}
