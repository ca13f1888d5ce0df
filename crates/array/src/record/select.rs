//! Chooses the nodes that have to run now.

use std::sync::Arc;

use super::{Action, Node, Record, Slot};
use crate::buffer::ABSENT;

/// A smaller formula is stored, since that costs little.
const LEAST_POSTPONED_BYTES: usize = 256 << 10;
const MOST_POSTPONED: usize = 64;

/// What the program is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Everything,
    /// A shorter record.
    Room,
    /// The last node to have run.
    Last,
    /// To read the buffer in this slot.
    Read(u32),
    /// To write it too.
    Write(u32),
}

/// The nodes to run, and those that stay in the record. The others are of no use to anybody.
pub struct Selection {
    pub runs: Vec<bool>,
    pub stays: Vec<bool>,
    pub slots: Vec<Slot>,
}

impl Record {
    pub fn select(&self, need: Need) -> Selection {
        let slots = self.buffers.iter().map(|buffer| Slot {
            bytes: buffer.bytes(),
            has_memory: !buffer.has(ABSENT),
            is_kept: Arc::strong_count(buffer) > 1 || buffer.is_pinned(),
            is_pinned: buffer.is_pinned(),
        });
        let mut slots = Vec::from_iter(slots);
        let is_useful = self.useful(&slots);
        let runs = match need {
            Need::Everything => is_useful.clone(),
            Need::Room => {
                let cut = self.best_cut(&slots);
                Vec::from_iter((0..).zip(&is_useful).map(|(at, &it)| it && at < cut))
            }
            _ => self.needed(need, &slots, &is_useful),
        };
        let mut stays = Vec::from_iter(is_useful.iter().zip(&runs).map(|(&a, &b)| a && !b));
        let postponed = match need {
            Need::Read(slot) => self.postpone(slot, &slots, &runs, &mut stays),
            _ => Vec::new(),
        };
        for (node, _) in self.nodes.iter().zip(&stays).filter(|node| *node.1) {
            for place in node.reads().chain(node.writes()) {
                slots[place.slot as usize].is_kept = true;
            }
        }
        (postponed.into_iter()).for_each(|slot| slots[slot].is_kept = false);
        Selection { runs, stays, slots }
    }

    /// Whether anything may come to see what each node does.
    fn useful(&self, slots: &[Slot]) -> Vec<bool> {
        let mut is_live = Vec::from_iter(slots.iter().map(|slot| slot.is_kept));
        let mut is_useful = vec![false; self.nodes.len()];
        for (node, is_useful) in self.nodes.iter().zip(&mut is_useful).rev() {
            *is_useful = node.writes().any(|place| is_live[place.slot as usize]) || node.may_fail();
            if *is_useful {
                let target = node.target.slot as usize;
                is_live[target] = !node.defines(slots[target].bytes);
                (node.reads()).for_each(|place| is_live[place.slot as usize] = true);
            }
        }
        is_useful
    }

    /// What `need` depends on. The other readers of its temporaries come along, since those would
    /// otherwise have to be stored.
    fn needed(&self, need: Need, slots: &[Slot], is_useful: &[bool]) -> Vec<bool> {
        let mut runs = vec![false; self.nodes.len()];
        // For each buffer, whether its earlier writers have to run, and its earlier readers.
        let mut wanted = vec![[false; 2]; slots.len()];
        match need {
            Need::Read(slot) => wanted[slot as usize][0] = true,
            Need::Write(slot) => wanted[slot as usize] = [true; 2],
            _ => runs[self.nodes.len() - 1] = is_useful[self.nodes.len() - 1],
        }
        self.close(&mut runs, wanted, is_useful);
        let (mut is_temporary, mut has_grown) = (vec![false; slots.len()], false);
        for ((node, runs), _) in
            (self.nodes.iter().zip(&mut runs).zip(is_useful)).filter(|it| *it.1)
        {
            if !*runs && node.reads().any(|place| is_temporary[place.slot as usize]) {
                (*runs, has_grown) = (true, true);
            }
            let target = slots[node.target.slot as usize];
            is_temporary[node.target.slot as usize] =
                *runs && !target.is_kept && !target.has_memory;
        }
        if has_grown {
            self.close(&mut runs, vec![[false; 2]; slots.len()], is_useful);
        }
        runs
    }

    /// Adds the nodes that have to come before those which run.
    fn close(&self, runs: &mut [bool], mut wanted: Vec<[bool; 2]>, is_useful: &[bool]) {
        for ((node, runs), _) in (self.nodes.iter().zip(runs).zip(is_useful))
            .rev()
            .filter(|it| *it.1)
        {
            *runs |= node.writes().any(|place| wanted[place.slot as usize][0])
                || node.reads().any(|place| wanted[place.slot as usize][1]);
            if *runs {
                (node.reads()).for_each(|place| wanted[place.slot as usize][0] = true);
                (node.writes()).for_each(|place| wanted[place.slot as usize] = [true; 2]);
            }
        }
    }

    /// Some definitions that run also stay in the record, so that they are computed where they are read and not
    /// stored. Gives their slots.
    ///
    /// One is a named copy. Another is a formula that a reduction is waiting for: in `(x * y).sum()` the product
    /// still has a name, which is about to go. If such a formula turns out to be used again, its line learns that.
    fn postpone(
        &self,
        needed: u32,
        slots: &[Slot],
        runs: &[bool],
        stays: &mut [bool],
    ) -> Vec<usize> {
        let running = || {
            self.nodes
                .iter()
                .enumerate()
                .rev()
                .filter(|node| runs[node.0])
        };
        let is_reduction = running()
            .next()
            .is_some_and(|last| matches!(last.1.action, Action::Reduce(..)));
        let (mut is_written, mut is_wanted) = (vec![false; slots.len()], vec![false; slots.len()]);
        let (others, mut postponed) = (stays.to_vec(), Vec::new());
        for (at, node) in running() {
            let (to, target) = (node.target.slot as usize, slots[node.target.slot as usize]);
            let is_formula = || {
                (is_reduction && target.bytes >= LEAST_POSTPONED_BYTES && !node.was_postponed)
                    && !self.reused_lines.contains(&node.line.identity())
            };
            let is_worth = match node.copied() {
                _ if !target.is_kept => is_wanted[to] && !node.was_postponed,
                Some(from) => slots[from.slot as usize].is_kept,
                None => is_formula(),
            };
            if (is_worth && postponed.len() < MOST_POSTPONED && node.target.slot != needed)
                && (!target.has_memory && !is_written[to] && node.defines(target.bytes))
                && !node
                    .reads()
                    .any(|it| is_written[it.slot as usize] || it.slot == node.target.slot)
                && !self.is_used_by_any(node.target.slot, &others)
            {
                stays[at] = true;
                postponed.push(to);
                (node.reads()).for_each(|place| is_wanted[place.slot as usize] = true);
            }
            (node.writes()).for_each(|place| is_written[place.slot as usize] = true);
        }
        postponed
    }

    fn is_used_by_any(&self, slot: u32, marks: &[bool]) -> bool {
        let uses = |node: &Node| node.reads().chain(node.writes()).any(|it| it.slot == slot);
        (self.nodes.iter().zip(marks)).any(|(node, &is_marked)| is_marked && uses(node))
    }

    /// The place in the later half where the fewest bytes of temporaries would have to be stored. In a
    /// loop that is the end of a statement, and the same one each time, so plans and kernels repeat.
    fn best_cut(&self, slots: &[Slot]) -> usize {
        let count = self.nodes.len();
        let mut lives = vec![None; slots.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            for place in node.reads().chain(node.writes()) {
                lives[place.slot as usize].get_or_insert([at; 2])[1] = at;
            }
        }
        let mut changes = vec![0_i128; count + 2];
        for (slot, life) in slots.iter().zip(lives).filter(|(slot, _)| !slot.has_memory) {
            let [first, last] = life.unwrap_or_default();
            changes[first + 1] += slot.bytes as i128;
            changes[if slot.is_kept { count } else { last } + 1] -= slot.bytes as i128;
        }
        let crossing = changes[..=count].iter().scan(0, |bytes, change| {
            *bytes += change;
            Some(*bytes)
        });
        let cuts = crossing.enumerate().skip(count.div_ceil(2));
        let best = cuts.min_by_key(|&(cut, bytes)| (bytes, std::cmp::Reverse(cut)));
        best.map_or(count, |(cut, _)| cut)
    }
}
