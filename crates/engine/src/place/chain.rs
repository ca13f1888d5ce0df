//! The edges between tasks that can run on devices, and when a task is queued behind others.
//!
//! A task is held here until its predecessors have ended, or are all queued on a device that it
//! should follow them to. One that a device gives back is held again. So a task never completes
//! before a predecessor does, which the flow's order relies on.

use smallvec::SmallVec;

use super::Placement;
use super::on_device::SHORT_SECONDS;
use super::placement::Progress;
use super::placer::{Placer, State};
use super::predictions::{Pick, Predictions};
use super::queue::Ticket;
use super::streams::Predecessors;
use crate::device::{Report, Stream};
use crate::policy::{Cost, HOST};
use crate::sched::{Arena, Ready};
use crate::task::{Need, Seq};

/// About what it takes to hear that a task has ended, and to start its successor elsewhere. A chain
/// stays on its device until it has lost as much by staying.
const ROUND_TRIP_SECONDS: f64 = 100e-6;

/// One task's part of the edges.
#[derive(Default)]
pub(super) struct Links {
    after: SmallVec<[(Seq, Need); 2]>,
    before: SmallVec<[(Seq, Need); 2]>,
    /// Its predecessors that have not ended, and those among them that cannot be followed yet.
    unfinished: u32,
    unqueued: u32,
    /// The earliest failure that it is skipped for.
    pub(super) skipped: Option<Seq>,
    /// Once the edges in its node have been released.
    pub(super) held: Option<Ready>,
    /// It will not follow, and so waits for its predecessors to end.
    pub(super) must_wait: bool,
    pub(super) is_wanted: bool,
    pub(super) position: Option<QueuePosition>,
    /// The seconds that its chain has lost by not running where it is fastest.
    loss: f64,
}

/// Where a task is queued.
pub(super) struct QueuePosition {
    pub(super) memory: usize,
    pub(super) ticket: Ticket,
    pub(super) stream: Stream,
    pub(super) report: Option<Report>,
    pub(super) can_be_followed: bool,
}

impl Links {
    fn can_be_followed(&self) -> bool {
        (self.position.as_ref()).is_some_and(|position| position.can_be_followed)
    }

    /// Makes `task`, which has these links, follow `earlier`.
    pub(super) fn add(&mut self, task: Seq, (seq, earlier): (Seq, &mut Self), need: Need) {
        earlier.before.push((task, need));
        self.after.push((seq, need));
        self.unfinished += 1;
        self.unqueued += u32::from(!earlier.can_be_followed());
    }
}

impl Placer {
    /// Tells the successors of a task that has been queued.
    pub(super) fn announce(&self, arena: &Arena, state: &mut State, task: Seq) {
        let links = &state.known(task).links;
        if links.can_be_followed() {
            for (successor, _) in SmallVec::<[_; 2]>::from_slice(&links.before) {
                state.known(successor).links.unqueued -= 1;
                self.advance(arena, state, successor, None);
            }
        }
    }

    /// Undoes that, for a task that its device gives back.
    pub(super) fn retract(&self, state: &mut State, task: Seq) {
        let links = &mut state.known(task).links;
        if (links.position.take()).is_some_and(|position| position.can_be_followed) {
            for (successor, _) in links.before.clone() {
                state.known(successor).links.unqueued += 1;
            }
        }
    }

    /// Tells the successors of a task that has ended on `worker`, perhaps with a `failure`.
    pub(super) fn release_successors(
        &self,
        arena: &Arena,
        state: &mut State,
        ended: &Links,
        (failure, worker): (Option<Seq>, Option<usize>),
    ) {
        for &(successor, need) in &ended.before {
            let links = &mut state.known(successor).links;
            links.unfinished -= 1;
            links.unqueued -= u32::from(!ended.can_be_followed());
            if let Some(cause) = failure.filter(|_| need == Need::Value) {
                links.skipped = Some(links.skipped.map_or(cause, |earlier| earlier.min(cause)));
            }
            self.advance(arena, state, successor, worker);
        }
    }

    /// Sends a held task on, if it can go. `by` is the worker whose task has released it.
    pub(super) fn advance(&self, arena: &Arena, state: &mut State, seq: Seq, by: Option<usize>) {
        let links = &mut state.known(seq).links;
        if links.unfinished > 0 && (links.unqueued > 0 || links.must_wait) {
            return;
        }
        let Some(mut task) = links.held.take() else {
            return;
        };
        links.skipped.inspect(|&cause| task.skip(cause));
        let skipped = (task.skip_cause().or(arena.outcomes.cancellation()))
            .or_else(|| task.extras().as_ref()?.claims.poison());
        let stage = &mut Placement::of(&mut task).expect("it came with one").stage;
        let will_run = skipped.is_none() && !matches!(stage, Progress::Refused(_));
        if links.unfinished == 0 && will_run {
            return self.place(arena, state, task, by);
        } else if links.unfinished == 0 {
            if skipped.is_some() {
                *stage = Progress::Free;
            }
            return state.depart(task, HOST);
        }
        if let Some(task) = match will_run {
            true => self.follow(arena, state, task),
            false => Some(task),
        } {
            self.hold_until_ended(state, task);
        }
    }

    /// Has a task wait for its predecessors to end, and the host for them.
    pub(super) fn hold_until_ended(&self, state: &mut State, task: Ready) {
        let links = &mut state.known(task.seq()).links;
        (links.held, links.must_wait) = (Some(task), true);
        for (earlier, _) in links.after.clone() {
            self.want_in(state, earlier);
        }
    }

    /// Sends `task` to the device on which its unfinished predecessors are queued, or returns it.
    fn follow(&self, arena: &Arena, state: &mut State, mut task: Ready) -> Option<Ready> {
        let (seq, known) = (task.seq(), &state.tasks[&task.seq()]);
        let (mut after, mut memory, mut loss) = (Predecessors::default(), None, 0.0_f64);
        for (earlier, need) in &known.links.after {
            let Some(links) = state.tasks.get(earlier).map(|known| &known.links) else {
                continue;
            };
            let position = links.position.as_ref().expect("it can be followed");
            if *memory.get_or_insert(position.memory) != position.memory {
                return Some(task);
            }
            let (last, ticket) = (&mut after.last[position.stream.0], position.ticket);
            *last = ticket.max(*last);
            after.oldest = Some(after.oldest.map_or(ticket, |oldest| oldest.min(ticket)));
            (after.guards).extend(
                position
                    .report
                    .iter()
                    .filter(|_| *need == Need::Value)
                    .cloned(),
            );
            loss = loss.max(links.loss);
        }
        let memory = memory.expect("it has an unfinished predecessor");
        let predictions =
            Predictions::new(&known.candidates, &known.barred, Some(&self.device_set));
        let Some(pick) = predictions.pick(memory) else {
            return Some(task);
        };
        if known.candidates.only_device.is_none() && !known.candidates.only_follows {
            let is_next = state.waiting == 0 && state.is_last_queued(memory, &after);
            match self.loss_by_following(&predictions, pick, is_next) {
                Some(0.0) => loss = 0.0,
                Some(more) if loss + more < ROUND_TRIP_SECONDS => loss += more,
                _ => return Some(task),
            }
        }
        let placement = Placement::of(&mut task).expect("it came with one");
        placement.stage = Progress::Free;
        let selection = placement.selection.as_mut().expect("it has a choice");
        selection.after = after;
        let why = "its predecessors are queued here";
        selection.choose(arena, seq, &predictions, pick, why, |_| 0.0);
        drop(predictions);
        state.known(seq).links.loss = loss;
        state.depart(task, memory);
        None
    }

    /// What a task that has a choice would lose by following. `None` leaves it to the policy, which
    /// has to see every trial, and every long task but the one that `is_next` in a lone chain.
    fn loss_by_following(&self, all: &Predictions<'_>, pick: Pick, is_next: bool) -> Option<f64> {
        let cost = |memory| all.cost(memory, &self.device_set);
        let Cost::Seconds(seconds) = cost(all.candidate(pick).memory) else {
            return None;
        };
        let mut least = (is_next || seconds <= SHORT_SECONDS).then_some(seconds)?;
        for memory in HOST..=self.device_set.devices().len() {
            match cost(memory) {
                Cost::Impossible => {}
                Cost::Unmeasured => return None,
                // Devices that are alike differ in their timings all the same.
                Cost::Seconds(other) if memory != HOST && 2.0 * other > seconds => {}
                Cost::Seconds(other) => least = least.min(other),
            }
        }
        Some(seconds - least)
    }
}
