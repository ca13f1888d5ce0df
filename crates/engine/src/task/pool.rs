//! A flow's nodes, reused in a circle.
//!
//! The search for a free node passes over nodes that are still in use, so a slow task holds one
//! node and no more. Taking nodes in address order also lets both sides prefetch them.
//!
//! Ownership: the pool belongs to the submitter. Other threads point into its chunks, which
//! therefore never move, and which the flow drops only once every task is done.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::node::Node;
use super::{Draft, Payload, Seq, TaskRef};

const CHUNK: usize = if cfg!(loom) { 2 } else { 32 };
const PREFETCH_DISTANCE: usize = 8;

/// Shared ownership, since moving a `Box` would assert that nobody else points into it.
struct Chunk<P: Payload>(Arc<[Node<P>]>);

// SAFETY: a pool reaches its nodes only in ways that the rules of `node` allow any submitter.
unsafe impl<P: Payload> Send for Chunk<P> {}

#[derive(Default)]
pub(crate) struct NodePool<P: Payload> {
    chunks: Vec<Chunk<P>>,
    /// The cursor: a chunk, and the next node in it to try.
    chunk: usize,
    node: usize,
}

impl<P: Payload> NodePool<P> {
    /// `in_use` is asked for an upper bound on the unfinished tasks if the next node is taken.
    #[inline(always)]
    pub(crate) fn claim(&mut self, seq: Seq, in_use: impl Fn() -> usize) -> Draft<P> {
        (self.claim_at_cursor(seq)).unwrap_or_else(|| self.search(seq, &in_use))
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
    fn search(&mut self, seq: Seq, in_use: &dyn Fn() -> usize) -> Draft<P> {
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
                let nodes = (0..CHUNK).map(|_| Node::new());
                self.chunks.insert(self.chunk, Chunk(nodes.collect()));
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
