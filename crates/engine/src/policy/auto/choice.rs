//! Which ready task a worker with room takes, if any.
//!
//! It takes one that it would finish before anyone else, or in time: before others would wait for
//! it. Among those it prefers what suits it, then what is urgent. It leaves a more urgent task to
//! workers that suit it better only while they can finish it in time.

use super::Auto;
use super::graph::State;
use super::shelves::{Entry, GRADES, SAMPLES, is_sample};
use crate::policy::{Cost, HOST, World};

/// Paths take this much longer than their tasks do, for transfers and for waiting their turn.
const STRETCH: f64 = 1.3;
/// The share of the ready work that may be spent on waiting for one task.
const BACKLOG_SHARE: f64 = 1.0;
const DUE_SHARE: f64 = 1.0;
const RETURN: f64 = 1.0;
const PROBES: f64 = 2.0;

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) entry: Entry,
    pub(super) worker: usize,
    /// Seconds from now.
    pub(super) finish: f64,
    pub(super) reason: &'static str,
}

/// A worker with room.
#[derive(Clone, Copy)]
struct Opening {
    worker: usize,
    memory: usize,
    wait: f64,
}

/// How a task would fare at an opening. Times are seconds from now.
struct Prospect {
    finish: f64,
    /// By how much it would be too late.
    lateness: f64,
    is_first: bool,
    /// Whether workers that it suits better would finish it in time.
    can_be_left: bool,
}

impl Auto {
    pub(super) fn choose(&mut self, now: f64, world: &mut dyn World) -> Option<Choice> {
        loop {
            let choice = self.best_choice(now, world)?;
            // Costs may have changed since the task was shelved.
            let index = choice.entry.node();
            let (slot, row) = self.slot_and_row(choice.entry);
            (self.kinds).read(slot, self.graph.keys[index], &self.staff, world);
            let memory = self.staff.memory_of(choice.worker);
            let was_sample = self.shelves.row(row)[memory].shelf == Some(SAMPLES);
            let kind = &self.kinds[slot];
            if kind.costs[memory] != Cost::Impossible && is_sample(kind, memory) == was_sample {
                return Some(choice);
            }
            self.unshelve(index, State::Waiting);
            self.shelve(index, slot, world);
            if self.survey_is_due() {
                self.survey(world);
            }
        }
    }

    fn best_choice(&mut self, now: f64, world: &mut dyn World) -> Option<Choice> {
        let memories = 0..self.staff.memories();
        let mut openings = memories.clone().filter_map(|m| self.opening(m, now));
        openings.clone().next()?;
        if let Some(sample) = openings.find_map(|opening| self.sample(opening)) {
            return Some(sample);
        }
        for memory in memories.clone() {
            self.waits[memory] = self.staff.shortest_wait(memory, now);
        }
        let path_end = self.path_ends.iter().copied().fold(0.0, f64::max) - now;
        let mut best: Option<Choice> = None;
        for memory in memories {
            if let Some(opening) = self.opening(memory, now)
                && let Some(choice) = self.choice_for(opening, path_end, now, world)
                && best.is_none_or(|best| choice.finish < best.finish)
            {
                best = Some(choice);
            }
        }
        best.or_else(|| self.staff.all_idle().then(|| self.last_resort())?)
    }

    fn opening(&self, memory: usize, now: f64) -> Option<Opening> {
        let worker = self.staff.open(memory)?;
        // Nobody knows how long a task would wait behind one that is being measured.
        let is_measuring = self.staff.held(worker).any(|task| {
            let slot = (self.graph.find(task)).and_then(|index| self.graph.nodes[index].kind);
            slot.is_some_and(|slot| self.kinds[slot].costs[memory] == Cost::Unmeasured)
        });
        (!is_measuring).then(|| Opening {
            worker,
            memory,
            wait: self.staff.wait(worker, now),
        })
    }

    fn slot_and_row(&self, entry: Entry) -> (usize, u32) {
        let node = &self.graph.nodes[entry.node()];
        match (node.kind, node.state) {
            (Some(slot), State::Ready(row)) => (slot, row),
            _ => unreachable!("only ready tasks are shelved"),
        }
    }

    fn sample(&self, opening: Opening) -> Option<Choice> {
        let entry = *self.shelves.shelf(opening.memory, SAMPLES).first()?;
        Some(Choice {
            entry,
            worker: opening.worker,
            finish: opening.wait + self.kinds[self.slot_and_row(entry).0].least,
            reason: "its cost here had to be measured",
        })
    }

    /// Outdated shelves can make each worker leave a task to another.
    fn last_resort(&self) -> Option<Choice> {
        let memories = 0..self.staff.memories();
        let shelves = memories.flat_map(|m| (0..GRADES).map(move |grade| (m, grade)));
        let choices = shelves.filter_map(|(memory, grade)| {
            let entry = *self.shelves.shelf(memory, grade).last()?;
            let (slot, row) = self.slot_and_row(entry);
            Some(Choice {
                entry,
                worker: self.staff.idle(memory)?,
                finish: self.shelves.row(row)[memory].transfer + self.kinds[slot].seconds[memory],
                reason: "every worker was idle",
            })
        });
        choices.min_by(|a, b| a.finish.total_cmp(&b.finish))
    }

    fn choice_for(
        &mut self,
        opening: Opening,
        path_end: f64,
        now: f64,
        world: &mut dyn World,
    ) -> Option<Choice> {
        let mut best: Option<Choice> = None;
        let mut least_wait = f64::INFINITY;
        for grade in 0..GRADES {
            let mut next = self.shelves.shelf(opening.memory, grade).last().copied();
            let mut probes = 0;
            while let Some(entry) = next.filter(|&entry| best.is_none_or(|best| entry > best.entry))
            {
                let prospect = self.prospect(entry, opening, path_end, world);
                let is_wanted = best.is_none() || !prospect.can_be_left;
                if is_wanted && (prospect.is_first || prospect.lateness <= 0.0) {
                    let reason = match (prospect.is_first, best.is_some(), grade) {
                        (_, true, _) => "it could not wait for a worker that suits it better",
                        (true, ..) => "it would finish first here",
                        (.., 0) => "it suits this worker, and would finish in time",
                        _ => "this worker had nothing better, and would finish it in time",
                    };
                    best = Some(Choice {
                        entry,
                        worker: opening.worker,
                        finish: prospect.finish,
                        reason,
                    });
                }
                if best.is_some() {
                    break;
                }
                least_wait = least_wait.min(prospect.finish);
                // Less urgent tasks have more time.
                let shelf = self.shelves.shelf(opening.memory, grade);
                probes += 1;
                let lower = shelf.range(..entry.lowered(prospect.lateness / STRETCH));
                next = (lower
                    .copied()
                    .next_back()
                    .filter(|_| probes <= PROBES as usize))
                .or_else(|| shelf.first().copied().filter(|&last| last < entry));
            }
        }
        if best.is_none() && opening.wait == 0.0 && least_wait.is_finite() {
            let at = now + least_wait + self.waits.iter().copied().fold(0.0, f64::max);
            self.review_at = Some(self.review_at.map_or(at, |earlier| earlier.min(at)))
                .filter(|at| at.is_finite());
        }
        best
    }

    fn prospect(
        &mut self,
        entry: Entry,
        opening: Opening,
        path_end: f64,
        world: &dyn World,
    ) -> Prospect {
        let (slot, row) = self.slot_and_row(entry);
        let transfer = world.transfer(self.graph.keys[entry.node()], opening.memory);
        self.shelves.row_mut(row)[opening.memory].transfer = transfer;
        let (kind, row) = (&self.kinds[slot], self.shelves.row(row));
        let finish_in = |m: usize, wait: f64| wait.max(row[m].transfer) + kind.seconds[m];
        let finish = finish_in(opening.memory, opening.wait);
        let (mut elsewhere, mut where_better) = (f64::INFINITY, f64::INFINITY);
        for memory in (0..row.len()).filter(|&memory| memory != opening.memory) {
            let finish = finish_in(memory, self.waits[memory]);
            elsewhere = elsewhere.min(finish);
            if row[memory].shelf < row[opening.memory].shelf {
                where_better = where_better.min(finish);
            }
        }
        // What was fetched for a device is likely to have to come back.
        let back = if opening.memory == HOST {
            0.0
        } else {
            RETURN * transfer
        };
        let allowed = self.time_allowed(entry, kind.work, path_end);
        Prospect {
            finish,
            lateness: finish + back - allowed,
            is_first: finish <= elsewhere || kind.is_guess() && opening.wait == 0.0,
            can_be_left: where_better <= allowed.max(finish),
        }
    }

    /// How long a task may take from now, before the flow would end later for it.
    fn time_allowed(&self, entry: Entry, work: f64, path_end: f64) -> f64 {
        let tail = self.graph.nodes[entry.node()].tail;
        let slack = self.front.horizon().max(path_end) - STRETCH * tail;
        let other_work = BACKLOG_SHARE * (self.shelves.backlog - work);
        let allowed = (DUE_SHARE * self.front.reaches(tail)).max(slack.min(other_work));
        // Work of a lower priority does not count as something to do meanwhile.
        let classes = self
            .classes
            .partition_point(|class| class.0 >= entry.priority);
        match classes {
            _ if classes == self.classes.len() => allowed,
            0 => 0.0,
            _ => allowed.min(self.classes[classes - 1].1),
        }
    }
}
