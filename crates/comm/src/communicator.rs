//! A set of ranks, and the order of the calls among them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anabranch_base::bounds::whole;

use crate::array::Dense;
use crate::callers::{Caller, Callers};
use crate::endpoint::{Channel, Endpoint};
use crate::operation::Reservation;
use crate::plan::padded;
use crate::{Array, Bounds, Error, Incoming, Outgoing, Result, Turn, View, resolve_axis, wire};

/// A set of ranks, as one of them sees it. Clones share one order of calls.
#[derive(Clone)]
pub struct Communicator(Arc<Group>);

pub(crate) struct Group {
    pub endpoint: Arc<Endpoint>,
    /// Each member's number in the world.
    pub ranks: Vec<usize>,
    pub me: usize,
    /// Tells this communicator's messages from those of all others.
    context: u64,
    /// There is nothing to check on one rank, nor on a private communicator.
    callers: Option<Callers>,
    collectives: AtomicU64,
    sent: Vec<AtomicU64>,
    received: Vec<AtomicU64>,
}

impl Communicator {
    pub(crate) fn world(endpoint: Endpoint) -> Self {
        let (ranks, me) = ((0..endpoint.size).collect(), endpoint.rank);
        Self::new(Arc::new(endpoint), ranks, me, 0)
    }

    pub(crate) fn new(endpoint: Arc<Endpoint>, ranks: Vec<usize>, me: usize, context: u64) -> Self {
        let callers = Callers::unless_trusted().filter(|_| ranks.len() > 1);
        Self::with_callers(endpoint, ranks, me, context, callers)
    }

    /// The same members as `group`, with no check of the threads that call.
    pub(crate) fn private(group: &Group, context: u64) -> Self {
        let (endpoint, ranks) = (group.endpoint.clone(), group.ranks.clone());
        Self::with_callers(endpoint, ranks, group.me, context, None)
    }

    fn with_callers(
        endpoint: Arc<Endpoint>,
        ranks: Vec<usize>,
        me: usize,
        context: u64,
        callers: Option<Callers>,
    ) -> Self {
        let counters = || ranks.iter().map(|_| AtomicU64::new(0)).collect();
        Self(Arc::new(Group {
            endpoint,
            me,
            context,
            callers,
            collectives: AtomicU64::new(0),
            sent: counters(),
            received: counters(),
            ranks,
        }))
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    /// This rank's number here.
    pub fn rank(&self) -> usize {
        self.0.me
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.ranks.len()
    }

    /// Equal for the communicators that one call of [`progress`](Self::progress) serves.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0.endpoint).addr()
    }

    fn reserve(&self, context: u64, counter: &AtomicU64, name: &'static str) -> Reservation {
        let sequence = counter.fetch_add(1, Ordering::Relaxed);
        Reservation::new(self.0.clone(), Channel { context, sequence }, name)
    }

    /// Reserves the next place in the order of collectives. If this thread may be racing another for
    /// it, the job fails, and so does the collective.
    #[inline]
    pub fn turn(&self) -> Turn {
        let admitted = (self.0.callers.as_ref()).map_or(Ok(Caller::Main), Callers::admit);
        let mut place = self.reserve(self.0.context, &self.0.collectives, "a collective");
        match admitted {
            Ok(caller) => place.call().caller = caller,
            Err(error) => self.fail_with(error),
        }
        Turn(place)
    }

    /// Whether it matters which thread or task makes a call.
    #[inline]
    pub fn checks_callers(&self) -> bool {
        self.0.callers.is_some()
    }

    /// Fails the job with a mistake that only this rank can see.
    #[cold]
    pub fn fail_with(&self, mistake: Error) {
        let _ = self.endpoint().or_fail::<()>(Err(mistake));
    }

    /// How many places in the order of collectives have been reserved.
    pub fn turns(&self) -> u64 {
        self.0.collectives.load(Ordering::Relaxed)
    }

    /// Reserves the next place in the order of messages from this rank to `to`.
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn outgoing(&self, to: usize) -> Outgoing {
        let context = wire::mix(self.0.context, u64::MAX);
        Outgoing(self.reserve(context, &self.0.sent[to], "a send"), to)
    }

    /// Reserves the next place in the order of messages from `from` to this rank.
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn incoming(&self, from: usize) -> Incoming {
        let context = wire::mix(self.0.context, u64::MAX);
        let place = self.reserve(context, &self.0.received[from], "a receive");
        Incoming(place, from)
    }

    /// Moves data for all communicators of this rank, without waiting. While the number that it
    /// returns stays the same, no operation that was pending when last polled needs polling again.
    ///
    /// # Errors
    /// If the job has failed.
    pub fn progress(&self) -> Result<u64> {
        self.endpoint().progress()
    }

    /// Fails the job, so that calls on all ranks give "rank N failed: `cause`". Returns the job's
    /// first failure, which may be an earlier one.
    pub fn fail(&self, cause: impl fmt::Display) -> Error {
        self.endpoint().fail_for(cause)
    }

    /// Whether MPI was initialised for its main thread alone, so that no other may communicate.
    pub fn is_bound_to_main_thread(&self) -> bool {
        self.endpoint().is_bound_to_main_thread()
    }

    /// Overrides `ANABRANCH_TIMEOUT` for all communicators of this rank.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.endpoint().set_timeout(timeout);
    }

    /// This rank's box when `axis` of `shape` is cut into equal parts. Nothing is sent.
    ///
    /// # Errors
    /// If there is no such axis, or the number of ranks does not divide it.
    pub fn slice(&self, shape: &[usize], axis: isize) -> Result<Bounds> {
        let (index, size) = (resolve_axis(axis, shape.len())?, self.size());
        if !shape[index].is_multiple_of(size) {
            let message = format!("cannot cut axis {axis} of {shape:?} into {size} equal parts");
            return Err(Error::invalid(message));
        }
        let mut bounds = whole(shape);
        bounds[index] = padded(shape[index], size, self.rank());
        Ok(bounds)
    }

    /// This rank's piece of `input` in row-major order, padded with zeros so that all pieces have one
    /// length. Its meta shape is that of `input`. Nothing is sent.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn shard(&self, input: View<'_>) -> Result<Array> {
        let (element, len) = (input.element(), input.len());
        let shard = Array::uninitialised(element, &[len.div_ceil(self.size())])?;
        let input = Dense::packed(&input)?;
        let piece = padded(len, self.size(), self.rank());
        let piece = (input.span()).part(piece.start * element.size()..piece.end * element.size());
        shard.span().fill_with_zeros();
        shard.span().part(0..piece.len()).copy_from(piece);
        Ok(shard)
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}
