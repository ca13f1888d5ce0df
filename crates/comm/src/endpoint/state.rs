//! How ranks learn that one of them has stopped.
//!
//! A rank *stops* when it fails, when it ends, or when it cannot go on because another has. From then
//! on it sends no data and discards what arrives, so that nobody's memory stays lent to it. It says
//! farewell, with the cause, to each rank that it has exchanged a letter with, now or later. A rank
//! that waits for a stranger says hello first. Letters keep their order, so a farewell with an empty
//! mailbox means that the message will never come, and the waiter stops in turn.
//!
//! The rank where a failure starts tells all. That does not stop them at once: a collective that it
//! has finished may still be under way elsewhere, and should end the same everywhere. They stop at
//! their next call, or after [`LEEWAY`].

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::letter::BODY_BYTES;
use super::post::{Arrival, Post};
use crate::{Error, Result, wire};

const LEEWAY: Duration = Duration::from_secs(1);
/// How long after a failure a rank waits for the others before it ends the job by force.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Serialize, Deserialize)]
enum Notice {
    Hello,
    Farewell(Option<Error>),
}

#[derive(Clone, Copy, Default)]
struct Peer {
    acquainted: bool,
    told: bool,
    gone: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    Stopped,
    /// All ranks have stopped, so none needs a farewell.
    Silent,
    Disconnected,
}

pub(super) struct State {
    pub post: Post,
    pub phase: Phase,
    /// Grows whenever an operation may be able to go on.
    pub events: u64,
    pub timeout: Option<Duration>,
    pub last_warning: Option<Instant>,
    /// The first failure that this rank knew of, and since when.
    failure: Option<(Error, Instant)>,
    peers: Vec<Peer>,
}

impl State {
    pub fn new(post: Post, timeout: Option<Duration>) -> Self {
        Self {
            peers: vec![Peer::default(); post.transport.size()],
            post,
            phase: Phase::Running,
            events: 0,
            timeout,
            last_warning: None,
            failure: None,
        }
    }

    pub fn rank(&self) -> usize {
        self.post.transport.rank()
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().map(|(error, _)| error)
    }

    /// Fails if this rank has stopped.
    #[inline]
    pub fn check(&self) -> Result {
        match self.phase {
            Phase::Running => Ok(()),
            _ => Err(self.why_stopped()),
        }
    }

    #[cold]
    fn why_stopped(&self) -> Error {
        let ended = || Error::invalid(format!("rank {} has ended", self.rank()));
        self.failure().cloned().unwrap_or_else(ended)
    }

    /// As `check`, but stops if any rank is known to have failed.
    #[inline]
    pub fn check_job(&mut self) -> Result {
        if self.failure.is_some() {
            self.stop();
        }
        self.check()
    }

    /// Stops with `error`, unless there is an earlier failure. Returns the one that counts.
    pub fn fail(&mut self, error: Error) -> Error {
        if self.failure.is_none() {
            (self.peers.iter_mut()).for_each(|peer| peer.acquainted = true);
        }
        let (first, _) = self.failure.get_or_insert_with(|| (error, Instant::now()));
        let first = first.clone();
        self.stop();
        first
    }

    /// Turns an error of the transport into this rank's failure.
    #[inline]
    pub fn or_fail<T>(&mut self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.fail_here(error))
    }

    #[cold]
    fn fail_here(&mut self, error: Error) -> Error {
        let message = format!("rank {}: {error}", self.rank());
        self.fail(Error::new(error.kind(), message))
    }

    pub fn stop(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Stopped;
            self.events += 1;
            (0..self.peers.len()).for_each(|peer| self.bid_farewell(peer));
        }
    }

    fn bid_farewell(&mut self, to: usize) {
        let peer = &mut self.peers[to];
        if self.phase == Phase::Stopped && peer.acquainted && !peer.told {
            peer.told = true;
            let cause = self.failure().map(|error| error.shortened(BODY_BYTES - 16));
            let farewell = wire::encode(&Notice::Farewell(cause));
            // If the transport is broken, the end of the grace period tells the others.
            let _ = self.post.send_notice(to, &farewell);
        }
    }

    pub fn note_letter_to(&mut self, peer: usize) {
        self.peers[peer].acquainted = true;
    }

    /// Whether `peer` has said farewell. If not, it will do so when it stops.
    #[inline]
    pub fn is_gone(&mut self, peer: usize) -> Result<bool> {
        if !self.peers[peer].acquainted {
            self.say_hello(peer)?;
        }
        Ok(self.peers[peer].gone)
    }

    #[cold]
    fn say_hello(&mut self, peer: usize) -> Result {
        self.note_letter_to(peer);
        let sent = self.post.send_notice(peer, &wire::encode(&Notice::Hello));
        self.or_fail(sent)
    }

    #[inline]
    fn read(&mut self, Arrival { from, notice }: Arrival) -> Result {
        let peer = self.peers.get_mut(from).ok_or_else(wire::garbled)?;
        peer.acquainted = true;
        if let Some(body) = notice {
            self.read_notice(from, &body)?;
        }
        if self.phase == Phase::Stopped {
            self.bid_farewell(from);
        }
        Ok(())
    }

    #[cold]
    fn read_notice(&mut self, from: usize, body: &[u8]) -> Result {
        if let (Notice::Farewell(cause), _) = wire::decode(body)? {
            self.peers[from].gone = true;
            self.failure = (self.failure.take()).or(cause.map(|error| (error, Instant::now())));
        }
        Ok(())
    }

    /// Polls the transport once. Returns whether anything happened.
    #[inline]
    pub fn progress(&mut self) -> bool {
        if self.phase == Phase::Disconnected {
            return false;
        }
        let polled = self.poll();
        let happened = self.or_fail(polled).unwrap_or(false);
        self.events += u64::from(happened);
        if (self.failure.as_ref()).is_some_and(|(_, since)| since.elapsed() > LEEWAY) {
            self.stop();
        }
        happened
    }

    #[inline]
    fn poll(&mut self) -> Result<bool> {
        let mut arrival = None;
        let happened = self.post.poll(&mut arrival)?;
        arrival.map_or(Ok(()), |arrival| self.read(arrival))?;
        if self.phase != Phase::Running {
            self.post.discard()?;
        }
        Ok(happened)
    }

    /// Ends the job if it failed, and this rank has waited for the others too long since `start`.
    pub fn abort_if_overdue(&mut self, start: Instant) {
        if let Some((error, since)) = &self.failure
            && start.max(*since).elapsed() > GRACE
        {
            self.post.transport.abort(error);
        }
    }
}
