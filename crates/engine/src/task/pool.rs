//! A flow's nodes, reused in a circle.
//!
//! The hand passes over nodes that are still in use, so a slow task holds one node and no more.
//! Taking nodes in address order also lets both sides prefetch them.
//!
//! Ownership: the pool belongs to the submitter. Other threads point into its chunks, which
//! therefore never move, and which the flow drops only once every task is done.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::node::Node;
use super::{Draft, Seq, TaskRef};

const CHUNK: usize = if cfg!(loom) { 2 } else { 64 };
const PREFETCH_DISTANCE: usize = 8;

/// Shared ownership, since moving a `Box` would assert that nobody else points into it.
struct Chunk(Arc<[Node]>);

// SAFETY: a pool reaches its nodes only in ways that the rules of `node` allow any submitter.
unsafe impl Send for Chunk {}

#[derive(Default)]
pub(crate) struct Pool {
    chunks: Vec<Chunk>,
    /// The next node to try, counted through the chunks.
    hand: usize,
}

impl Pool {
    /// `in_use` is asked for an upper bound on the unfinished tasks when a node is taken.
    #[inline]
    pub(crate) fn claim(&mut self, seq: Seq, in_use: impl Fn() -> usize) -> Draft {
        loop {
            let capacity = self.chunks.len() * CHUNK;
            if self.hand == capacity {
                self.hand = 0;
            }
            if let Some(draft) = self.node(self.hand).and_then(|node| node.claim(seq)) {
                self.hand += 1;
                let ahead = self.hand + PREFETCH_DISTANCE;
                let ahead = ahead.checked_sub(capacity).unwrap_or(ahead);
                if let Some(node) = self.node(ahead) {
                    Node::prefetch(node);
                }
                return draft;
            }
            // With a quarter of the nodes free, a turn of the hand costs little for each.
            if 4 * in_use() >= 3 * capacity {
                self.grow();
            } else {
                self.hand += 1;
            }
        }
    }

    #[inline]
    fn node(&self, index: usize) -> Option<&Node> {
        Some(&self.chunks.get(index / CHUNK)?.0[index % CHUNK])
    }

    #[cold]
    fn grow(&mut self) {
        let (position, nodes) = (self.hand / CHUNK, (0..CHUNK).map(|_| Node::new()));
        self.chunks.insert(position, Chunk(nodes.collect()));
        self.hand = position * CHUNK;
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = TaskRef> {
        let nodes = self.chunks.iter().flat_map(|chunk| chunk.0.iter());
        nodes.filter_map(Node::unfinished_task)
    }
}
