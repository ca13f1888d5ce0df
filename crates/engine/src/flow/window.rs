//! The window, for a front end that allocates memory or must stay responsive.

use super::Flow;
use crate::local::{Goal, Sites};
use crate::task::Seq;

impl Flow {
    /// How much memory released data and partial reductions may hold.
    pub fn window_bytes(&self) -> usize {
        self.local.runtime.settings.window_bytes
    }

    /// Waits until `bytes` more fit in the window, if unfinished tasks hold released memory. A
    /// submitter that is [kept free](Flow::keep_submitter_free) never waits here.
    pub fn reserve(&mut self, bytes: usize) {
        if let Some(ranks) = &mut self.ranks {
            ranks.bytes = ranks.bytes.saturating_add(bytes);
        } else if self.local.window.next_check != Seq::MAX {
            self.wait_for_bytes(bytes);
        }
    }

    fn wait_for_bytes(&mut self, bytes: usize) {
        if self.local.can_wait_here() {
            let budget = self.local.runtime.settings.window_bytes;
            (self.local).wait_until(Goal::Bytes(budget.saturating_sub(bytes)));
        }
    }

    /// From now on submitting neither waits nor runs a task, for a submitter that must stay
    /// responsive. It calls [`Flow::wait_for_room`] itself whenever [`Flow::is_full`].
    pub fn keep_submitter_free(&mut self) {
        self.local.window.next_check = Seq::MAX;
        self.local.sites = Sites::new(false);
        (self.ranks.iter_mut()).for_each(|ranks| ranks.owes_wait = Some(false));
    }

    /// Whether the window has no room for a task, or for `bytes` more.
    pub fn is_full(&self, bytes: usize) -> bool {
        if let Some(ranks) = &self.ranks {
            return ranks.owes_wait == Some(true);
        }
        let settings = &self.local.runtime.settings;
        self.local.in_flight() >= settings.window as u64 + self.local.window.parked
            || self.local.arena.held_bytes() > settings.window_bytes.saturating_sub(bytes)
    }

    /// Runs tasks until the window has room for more of them, and for `bytes`.
    pub fn wait_for_room(&mut self, bytes: usize) {
        if let Some(ranks) = &mut self.ranks {
            ranks.owes_wait = Some(false);
            return ranks.wait_at_checkpoint(&mut self.local);
        }
        let next_check = self.local.window.next_check;
        self.local.make_room();
        self.wait_for_bytes(bytes);
        self.local.window.next_check = self.local.window.next_check.max(next_check);
    }
}
