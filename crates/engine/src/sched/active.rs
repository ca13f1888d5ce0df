//! The list of flows that may have ready tasks, which is where idle threads look.
//!
//! Each thread searches a copy, and takes the lock only when the list has changed. A flow joins the
//! list when it first has a ready task. It stays there while the list is short, so that a busy flow
//! never takes the lock again. From a long list the flows without work are removed, so that thousands
//! of open flows cost the searchers nothing.
//!
//! Whoever fills a queue passes a fence and then reads `is_listed`. Whoever removes a flow clears
//! `is_listed`, passes a fence and reads the queues. So a flow with work is always put back, or kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Arena;
use crate::sync::{AtomicU64, Mutex, fence};

/// The most flows that a thread searches again and again.
const SHORT: usize = if cfg!(loom) { 1 } else { 16 };

#[derive(Default)]
pub(super) struct ActiveList {
    /// By id, so the oldest is first. In a recursion that has the largest tasks.
    arenas: Mutex<BTreeMap<u64, Arc<Arena>>>,
    version: AtomicU64,
}

/// One thread's copy of the list.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) arenas: Vec<Arc<Arena>>,
    version: u64,
}

impl ActiveList {
    #[cold]
    pub(super) fn add(&self, arena: Arc<Arena>) {
        let mut arenas = self.arenas.lock();
        if !arena.is_listed.swap(true, Relaxed) {
            arenas.insert(arena.id, arena);
            self.version.fetch_add(1, Relaxed);
        }
    }

    /// For a flow that has ended. It counts as listed from now on, so that no late thread adds it.
    pub(super) fn remove(&self, arena: &Arena) {
        let mut arenas = self.arenas.lock();
        arena.is_listed.store(true, Relaxed);
        if arenas.remove(&arena.id).is_some() {
            self.version.fetch_add(1, Relaxed);
        }
    }

    /// False also for a long copy, which is worth shortening.
    pub(super) fn is_current(&self, snapshot: &Snapshot) -> bool {
        snapshot.version == self.version.load(Relaxed) && snapshot.arenas.len() <= SHORT
    }

    /// Brings a copy up to date: of all flows, or only of the descendants of `ancestor`.
    pub(super) fn refresh(&self, snapshot: &mut Snapshot, ancestor: Option<&Arena>) {
        if self.is_current(snapshot) {
            return;
        }
        snapshot.arenas.clear();
        let mut arenas = self.arenas.lock();
        let candidates = arenas.range(ancestor.map_or(0, |ancestor| ancestor.id + 1)..);
        (snapshot.arenas).extend(candidates.map(|(_, arena)| arena.clone()));
        if snapshot.arenas.len() > SHORT {
            (snapshot.arenas.iter()).for_each(|arena| arena.is_listed.store(false, Relaxed));
            fence(SeqCst);
            snapshot.arenas.retain(|arena| {
                let has_work = !arena.queues.is_empty();
                match has_work {
                    true => arena.is_listed.store(true, Relaxed),
                    false => drop(arenas.remove(&arena.id)),
                }
                has_work
            });
        }
        snapshot.version = self.version.load(Relaxed);
        drop(arenas);
        if let Some(ancestor) = ancestor {
            snapshot.arenas.retain(|arena| arena.is_helped_by(ancestor));
        }
    }
}

impl Snapshot {
    pub(super) fn any(&self, matches: impl Fn(&Arena) -> bool) -> bool {
        self.arenas.iter().any(|arena| matches(arena))
    }
}
