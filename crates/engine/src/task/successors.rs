//! The edges that a task releases when it is done.

use super::{Edge, Payload};

const INLINE: usize = 3;
/// A longer list is freed rather than kept for the node's next task.
const KEPT: usize = 128;

/// The first few edges need no allocation, and share a cache line with the task's state.
#[derive(Default)]
pub(super) struct Successors<P: Payload> {
    len: usize,
    first: [Option<Edge<P>>; INLINE],
    #[allow(clippy::box_collection, reason = "one word, to fit that line")]
    rest: Option<Box<Vec<Edge<P>>>>,
}

impl<P: Payload> Successors<P> {
    #[inline(always)]
    pub(super) fn push(&mut self, edge: Edge<P>) {
        match self.first.get_mut(self.len) {
            Some(place) => *place = Some(edge),
            None => self.rest.get_or_insert_default().push(edge),
        }
        self.len += 1;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Edge<P>> {
        let rest = self.rest.iter().flat_map(|rest| rest.iter());
        self.first.iter().flatten().chain(rest)
    }

    #[inline(always)]
    pub(super) fn drain(&mut self, mut release: impl FnMut(Edge<P>)) {
        let len = std::mem::take(&mut self.len);
        // Releasing is an atomic update, and those would wait for their cache lines one by one.
        self.first.iter().flatten().for_each(Edge::prefetch);
        for place in &mut self.first {
            match place.take() {
                Some(edge) => release(edge),
                None => return,
            }
        }
        if len > INLINE
            && let Some(rest) = &mut self.rest
        {
            rest.iter().take(KEPT).for_each(Edge::prefetch);
            rest.drain(..).for_each(release);
            rest.shrink_to(KEPT);
        }
    }
}
