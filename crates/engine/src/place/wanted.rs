//! Which queued tasks the host has to see end.
//!
//! Whatever waits for a task that may be queued says so here, or it would wait for ever:
//!
//! | what waits | where it says so |
//! |---|---|
//! | a task with an edge in its node | as it is submitted, unless it only releases data |
//! | a task that cannot follow | `chain` |
//! | a callback, a tag, a commuting task, or the policy for its worker | `on_device` |
//! | a thread that needs the device's memory, or room in its queue | `coherence`, `queue` |
//! | the submitter | as it runs out of work in a wait |

use std::collections::VecDeque;

use super::placer::{Placer, State};
use super::queue::Ticket;
use super::streams::Predecessors;
use crate::sync::lock;
use crate::task::Seq;

/// What a submitter that is waiting needs of the flow's queued tasks, besides any one of them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Wish {
    #[default]
    Nothing,
    /// That some end. The others keep their devices busy meanwhile.
    Some,
    All,
}

/// One flow's tasks in one device's queue.
#[derive(Clone, Default)]
pub(super) struct OnDevice {
    tickets: VecDeque<Ticket>,
    /// The last that a wish has asked for.
    wished: Ticket,
    /// How many are with the device's threads, and not queued yet.
    pub(super) arriving: usize,
}

impl OnDevice {
    pub(super) fn add(&mut self, ticket: Ticket) {
        self.tickets.push_back(ticket);
    }

    pub(super) fn remove(&mut self, ticket: Ticket) {
        if let Ok(position) = self.tickets.binary_search(&ticket) {
            self.tickets.remove(position);
        }
    }
}

impl State {
    /// Whether one of `after` is the flow's last task on the device, with no other on its way there.
    pub(super) fn is_last_queued(&self, memory: usize, after: &Predecessors) -> bool {
        let device = &self.devices[memory - 1];
        device.arriving == 0 && device.tickets.back() == after.last.iter().max()
    }
}

impl Placer {
    /// Something that the placer does not know of waits for `tasks`.
    pub(crate) fn want(&self, tasks: impl IntoIterator<Item = Seq>) {
        let state = &mut *lock(&self.state);
        (tasks.into_iter()).for_each(|task| self.want_in(state, task));
    }

    pub(super) fn want_in(&self, state: &mut State, task: Seq) {
        if let Some(known) = state.tasks.get_mut(&task)
            && !std::mem::replace(&mut known.links.is_wanted, true)
            && let Some(position) = &known.links.position
        {
            (self.device_set.state(position.memory).queue).want(position.ticket);
        }
    }

    /// It holds until the next.
    pub(crate) fn wish(&self, wish: Wish) {
        let state = &mut *lock(&self.state);
        state.wish = wish;
        self.grant(state, wish);
    }

    /// A device is left alone while more tasks arrive, or each of them would be waited for.
    pub(super) fn grant(&self, state: &mut State, wish: Wish) {
        if wish == Wish::Nothing {
            return;
        }
        for (memory, device) in (1..).zip(&mut state.devices) {
            let (tickets, wished) = (&device.tickets, device.wished);
            let ticket = match wish {
                Wish::All => tickets.back(),
                _ if tickets.front().is_some_and(|&first| first <= wished) => None,
                _ => tickets.get(tickets.len() / 2),
            };
            if let Some(&ticket) = ticket.filter(|&&ticket| ticket > wished && device.arriving == 0)
            {
                device.wished = ticket;
                self.device_set.state(memory).queue.want(ticket);
            }
        }
    }
}
