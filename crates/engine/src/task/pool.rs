//! A flow's nodes, reused in a circle.
//!
//! The search for a free node passes over nodes that are still in use, so a slow task holds one
//! node and no more. Taking nodes in address order also lets both sides prefetch them.
//!
//! Ownership: the pool belongs to the submitter. Other threads point into its chunks, which
//! therefore never move, and which the flow drops only once every task is done.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use super::node::Node;
use super::{Activity, Draft, Payload, Seq, TaskRef};
use crate::origin::Origin;
use crate::sync::lock;

const CHUNK: usize = if cfg!(loom) { 2 } else { 32 };
const PREFETCH_DISTANCE: usize = 8;

/// Shared ownership, since moving a `Box` would assert that nobody else points into it.
struct Chunk<P: Payload>(Arc<[Node<P>]>);

// SAFETY: the nodes are reached only in ways that the rules of `node` allow any submitter, or the
// watchdog.
unsafe impl<P: Payload> Send for Chunk<P> {}

/// A pool's nodes, for another thread to look at.
#[derive(Default)]
pub(crate) struct SharedNodes<P: Payload>(Mutex<Vec<Chunk<P>>>);

impl<P: Payload> SharedNodes<P> {
    fn fold<T>(&self, first: T, add: impl FnMut(T, &Node<P>) -> T) -> T {
        let chunks = lock(&self.0);
        (chunks.iter().flat_map(|chunk| chunk.0.iter())).fold(first, add)
    }

    /// A number that changes whenever a task is submitted or ends.
    pub(crate) fn stamp(&self) -> u64 {
        self.fold(0, |sum, node| sum.wrapping_add(node.stamp()))
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.fold(0, |count, node| {
            count + usize::from(node.unfinished_task().is_some())
        })
    }

    pub(crate) fn started(&self) -> Vec<(Activity, Origin)> {
        self.fold(Vec::new(), |mut tasks, node| {
            tasks.extend(node.started_task());
            tasks
        })
    }

    pub(crate) fn clear(&self) {
        lock(&self.0).clear();
    }
}

#[derive(Default)]
pub(crate) struct NodePool<P: Payload> {
    chunks: Vec<Chunk<P>>,
    /// The cursor: a chunk, and the next node in it to try.
    chunk: usize,
    node: usize,
}

impl<P: Payload> NodePool<P> {
    /// `in_use` is asked for an upper bound on the unfinished tasks if the next node is taken. New
    /// nodes are added to `shared` too.
    #[inline(always)]
    pub(crate) fn claim(
        &mut self,
        seq: Seq,
        in_use: impl Fn() -> usize,
        shared: &SharedNodes<P>,
    ) -> Draft<P> {
        (self.claim_at_cursor(seq)).unwrap_or_else(|| self.search(seq, &in_use, shared))
    }

    #[inline(always)]
    fn claim_at_cursor(&mut self, seq: Seq) -> Option<Draft<P>> {
        let node = self.chunks.get(self.chunk)?.0.get(self.node)?;
        let draft = node.claim(seq)?;
        Node::prefetch(std::ptr::from_ref(node).wrapping_add(PREFETCH_DISTANCE));
        self.node += 1;
        Some(draft)
    }

    #[cold]
    fn search(
        &mut self,
        seq: Seq,
        in_use: &dyn Fn() -> usize,
        shared: &SharedNodes<P>,
    ) -> Draft<P> {
        loop {
            if self.node == CHUNK {
                (self.chunk, self.node) = ((self.chunk + 1) % self.chunks.len(), 0);
                let first = self.chunks[self.chunk].0.iter().take(PREFETCH_DISTANCE);
                first.for_each(|node| Node::<P>::prefetch(node));
            }
            if let Some(draft) = self.claim_at_cursor(seq) {
                return draft;
            }
            // With a quarter of the nodes free, a round of the cursor costs little for each.
            if 4 * in_use() >= 3 * CHUNK * self.chunks.len() {
                let nodes: Arc<[_]> = (0..CHUNK).map(|_| Node::new()).collect();
                lock(&shared.0).push(Chunk(nodes.clone()));
                self.chunks.insert(self.chunk, Chunk(nodes));
                self.node = 0;
            } else {
                self.node += 1;
            }
        }
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = TaskRef<P>> {
        let nodes = self.chunks.iter().flat_map(|chunk| chunk.0.iter());
        nodes.filter_map(Node::unfinished_task)
    }
}

#[cfg(all(test, loom))]
impl<P: Payload> NodePool<P> {
    /// One try at the first node, where `claim` would spin unseen by loom.
    pub(crate) fn claim_if_free(&mut self, seq: Seq) -> Option<Draft<P>> {
        (self.chunk, self.node) = (0, 0);
        let mut draft = self.claim_at_cursor(seq)?;
        draft.describe(crate::origin::Origin::here("reused"), 1);
        Some(draft)
    }
}
