//! Explains a hang that the engine cannot prevent, such as a task that waits for the program's lock.
//!
//! Every other thread may be stuck, so this has one of its own, from a runtime's first flow on. It
//! reads the states of the open flows' nodes now and then, which costs their tasks nothing. A flow
//! and those nested in it are judged together.
//!
//! A long task looks the same as a hang. So a flow that goes on after a warning makes the runtime
//! more patient, and a program of long tasks is not warned at each of them.

mod report;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use report::Awaited;

use super::{Arena, WorkerPool};
use crate::error::warn;
use crate::sync::{Parker, lock, thread};

/// How often it looks within the first patience. Counting looks, and not time, leaves out the time
/// for which the process was stopped.
const LOOKS: u32 = 6;

pub(crate) struct Watchdog {
    patience: Option<Duration>,
    /// By the outermost flow's id, and then by their own.
    flows: Mutex<BTreeMap<(u64, u64), Watched>>,
    is_started: AtomicBool,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
    parker: Parker,
}

#[derive(Clone)]
struct Watched {
    arena: Arc<Arena>,
    /// Nested flows that have ended, which leave no nodes to look at.
    ended: u64,
}

/// What the last look saw of an outermost flow.
#[derive(Clone, Copy)]
struct Seen {
    stamp: u64,
    /// How many looks before it saw the same.
    looks: u32,
    is_reported: bool,
}

impl Watchdog {
    pub(super) fn new(patience: Option<Duration>) -> Self {
        Self {
            patience,
            flows: Mutex::default(),
            is_started: AtomicBool::new(false),
            thread: Mutex::default(),
            parker: Parker::default(),
        }
    }

    pub(super) fn add(&self, arena: &Arc<Arena>) {
        let Some(patience) = self.patience else {
            return;
        };
        let watched = Watched {
            arena: arena.clone(),
            ended: 0,
        };
        lock(&self.flows).insert((arena.outermost, arena.id), watched);
        if !self.is_started.load(Relaxed) && !self.is_started.swap(true, Relaxed) {
            let (pool, builder) = (arena.pool.clone(), thread::Builder::new());
            let spawned = (builder.name("anabranch-watch".into()))
                .spawn(move || watch(&pool, patience / LOOKS));
            // Flows run as well without it.
            *lock(&self.thread) = spawned.ok();
        }
    }

    pub(super) fn remove(&self, arena: &Arena) {
        let mut flows = lock(&self.flows);
        flows.remove(&(arena.outermost, arena.id));
        if let Some(outermost) = flows.get_mut(&(arena.outermost, arena.outermost)) {
            outermost.ended += 1;
        }
    }

    /// For a pool that has stopped. Returns the thread, which is about to end.
    pub(super) fn stop(&self) -> Option<thread::JoinHandle<()>> {
        let thread = lock(&self.thread).take()?;
        self.parker.unpark();
        Some(thread)
    }
}

fn watch(pool: &WorkerPool, interval: Duration) {
    let (mut seen, mut patience) = (BTreeMap::<u64, Seen>::new(), LOOKS);
    while !pool.is_stopped() {
        pool.watchdog.parker.park(Some(interval));
        let flows = Vec::from_iter(lock(&pool.watchdog.flows).values().cloned());
        let mut before = std::mem::take(&mut seen);
        for tree in flows.chunk_by(|a, b| a.arena.outermost == b.arena.outermost) {
            let (id, stamp) = (tree[0].arena.outermost, stamp(tree));
            let mut now = Seen {
                stamp,
                looks: 0,
                is_reported: false,
            };
            if before.get(&id).is_some_and(|last| last.stamp == stamp) {
                now = before.remove(&id).unwrap_or(now);
                now.looks += 1;
                // Tasks on a device may have ended long ago, with nothing waiting for them.
                let placers = tree.iter().filter_map(|flow| flow.arena.dispatcher.get());
                placers.for_each(|placer| placer.hurry());
            }
            if now.looks >= patience && !now.is_reported {
                let arenas = Vec::from_iter(tree.iter().map(|flow| &*flow.arena));
                let text = report::describe(&arenas, interval * now.looks);
                now.is_reported = text.map(warn).is_some();
            }
            seen.insert(id, now);
        }
        // What is left has moved or ended.
        for false_alarm in before.values().filter(|last| last.is_reported) {
            patience = patience.max(false_alarm.looks.saturating_mul(2));
        }
    }
}

/// A number that changes whenever one of these flows' tasks is submitted or ends.
fn stamp(tree: &[Watched]) -> u64 {
    let parts =
        (tree.iter()).flat_map(|flow| [flow.arena.id, flow.ended, flow.arena.nodes.stamp()]);
    parts.fold(0, u64::wrapping_add)
}
