//! What a runtime's workers share: the list of open flows, and their sleep.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Arena;
use super::loan::Job;
use super::offer::Offer;
use super::sleep::Sleep;
use crate::sync::{AtomicBool, AtomicU64, Mutex};

pub(crate) struct Crew {
    pub(super) sleep: Arc<Sleep>,
    pub(super) seats: usize,
    pub(super) offer: Offer,
    arenas: Mutex<Vec<Arc<Arena>>>,
    /// Changes with `arenas`, so that workers can keep a copy.
    version: AtomicU64,
    dismissed: AtomicBool,
}

/// A worker's copy of the list of arenas.
#[derive(Default)]
pub(super) struct Roster {
    pub(super) arenas: Vec<Arc<Arena>>,
    version: u64,
}

impl Crew {
    pub(crate) fn new(seats: usize) -> Self {
        Self {
            sleep: Arc::new(Sleep::new(seats)),
            seats,
            offer: Offer::default(),
            arenas: Mutex::default(),
            version: AtomicU64::new(0),
            dismissed: AtomicBool::new(false),
        }
    }

    pub(crate) fn offer(&self, helpers: (usize, bool), job: Job<'_>) -> bool {
        self.offer.make(&self.sleep, helpers, job)
    }

    pub(crate) fn open(&self, arena: Arc<Arena>) {
        let mut arenas = self.arenas.lock();
        arenas.push(arena);
        self.version.fetch_add(1, Relaxed);
    }

    pub(crate) fn close(&self, arena: &Arc<Arena>) {
        let mut arenas = self.arenas.lock();
        arenas.retain(|open| !Arc::ptr_eq(open, arena));
        self.version.fetch_add(1, Relaxed);
    }

    pub(super) fn refresh(&self, roster: &mut Roster) {
        if !self.is_current(roster) {
            let arenas = self.arenas.lock();
            roster.version = self.version.load(Relaxed);
            let outdated = std::mem::replace(&mut roster.arenas, arenas.clone());
            drop((arenas, outdated));
        }
    }

    pub(super) fn is_current(&self, roster: &Roster) -> bool {
        roster.version == self.version.load(Relaxed)
    }

    /// Ends the workers. No flow is open by now.
    pub(crate) fn dismiss(&self) {
        self.dismissed.store(true, Relaxed);
        (1..self.seats).for_each(|seat| self.sleep.published_for(seat));
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.dismissed.load(Relaxed)
    }
}
