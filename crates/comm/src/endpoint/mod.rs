//! One rank's end of the job, which all its communicators share.
//!
//! Ownership: a [`Transfer`] borrows the memory that it moves, and its drop waits until the
//! transport has let go of that. Transfers live inside operations, which callers must not forget.
#![allow(unsafe_code)]

mod letter;
mod mailbox;
mod post;
mod state;
mod wait;

use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::task::Poll;
use std::time::{Duration, Instant};

pub(crate) use letter::Channel;
pub(crate) use mailbox::Message;
use post::{Post, TransferId};
use state::{Phase, State};
use wait::Wait;
pub(crate) use wait::{Backoff, Purpose};

use crate::array::Span;
use crate::transport::Transport;
use crate::{Error, ErrorKind, Result, wire};

/// The sizes, in bytes, at which algorithms change. All ranks have the same.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The longest body of a letter.
    pub letter: usize,
    /// The longest message that travels in letters.
    pub inline: usize,
    /// The longest piece of a longer one.
    pub piece: usize,
    /// The most data that travels with the opening of a collective.
    pub small: usize,
    /// How much of a reduction is received at a time. It should stay in the cache.
    pub chunk: usize,
}

impl Limits {
    pub const USUAL: Self = Self {
        letter: letter::BODY_BYTES,
        inline: 5 * letter::BODY_BYTES,
        piece: 256 << 20,
        small: 16 << 10,
        chunk: 256 << 10,
    };

    /// Lets small arrays take every path.
    pub const TINY: Self = Self {
        letter: 16,
        inline: 40,
        piece: 100,
        small: 32,
        chunk: 48,
    };
}

pub(crate) struct Endpoint {
    pub rank: usize,
    pub size: usize,
    pub limits: Limits,
    state: Mutex<State>,
    created: Instant,
}

/// A send or a receive in flight.
#[must_use]
pub(crate) struct Transfer<'a> {
    endpoint: &'a Endpoint,
    purpose: Purpose,
    id: Option<TransferId>,
}

impl Endpoint {
    pub fn new(transport: Box<dyn Transport>, limits: Limits, timeout: Option<Duration>) -> Self {
        Self {
            rank: transport.rank(),
            size: transport.size(),
            limits,
            state: Mutex::new(State::new(Post::new(transport, limits), timeout)),
            created: Instant::now(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a call into the transport goes on for a second. MPI may exit from inside one.
    pub fn is_stuck(&self) -> bool {
        (0..1000).all(|_| {
            let held = matches!(self.state.try_lock(), Err(TryLockError::WouldBlock));
            std::thread::sleep(Duration::from_millis(held.into()));
            held
        })
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.lock().timeout = timeout;
    }

    /// Fails if any rank is known to have failed.
    #[inline]
    pub fn check_job(&self) -> Result {
        self.lock().check_job()
    }

    /// Fails the job. Returns its first failure.
    pub fn fail(&self, error: Error) -> Error {
        self.lock().fail(error)
    }

    /// Fails the job in this rank's name.
    pub fn fail_for(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!("rank {} failed: {cause}", self.rank);
        self.fail(Error::new(ErrorKind::RankFailed, message))
    }

    pub fn is_bound_to_main_thread(&self) -> bool {
        self.lock().post.transport.is_bound_to_main_thread()
    }

    /// Fails the job with an error that only this rank has.
    pub fn or_fail<T>(&self, result: Result<T>) -> Result<T> {
        result.or_else(|error| self.lock().or_fail(Err(error)))
    }

    pub fn abandon(&self, what: &str) {
        let message = format!("rank {} abandoned {what}", self.rank);
        self.fail(Error::new(ErrorKind::RankFailed, message));
    }

    /// Takes in what has arrived. The number changes if an operation may go on or be overdue.
    pub fn progress(&self) -> Result<u64> {
        const MOST_LETTERS: usize = 1024;
        let mut state = self.lock();
        // Open MPI reports a request only in the poll after the one that completed it.
        let _ = (0..MOST_LETTERS).all(|_| state.progress() || state.progress());
        let ticks = self.created.elapsed().as_millis() as u64 / 64;
        state.check().map(|()| state.events + ticks)
    }

    /// One step of a blocking wait: polls for a few microseconds, and then pauses.
    pub fn progress_or_pause(&self, backoff: &mut Backoff) {
        let mut state = self.lock();
        if (0..backoff.polls()).any(|_| state.progress()) {
            *backoff = Backoff::default();
        } else {
            let may_sleep = !state.post.is_moving();
            drop(state);
            backoff.pause(may_sleep);
        }
    }

    /// Starts a transfer, whose drop waits for whatever `start` began, even if that then failed.
    fn transfer(
        &self,
        purpose: Purpose,
        start: impl FnOnce(&mut State, TransferId) -> Result,
    ) -> Result<Transfer<'_>> {
        let mut state = self.lock();
        state.check()?;
        let id = state.post.new_transfer();
        let started = start(&mut state, id);
        let started = state.or_fail(started);
        let id = Some(id).filter(|&id| !state.post.retire(id));
        drop(state);
        let transfer = Transfer {
            endpoint: self,
            purpose,
            id,
        };
        started.map(|()| transfer)
    }

    #[inline]
    pub fn send<'a>(
        &'a self,
        purpose: Purpose,
        channel: Channel,
        message: Span<'a>,
    ) -> Result<Transfer<'a>> {
        self.transfer(purpose, |state, id| {
            state.note_letter_to(purpose.peer);
            // SAFETY: the transfer borrows the message until it is retired.
            unsafe { state.post.send(purpose.peer, channel, message, id) }
        })
    }

    /// The next message from the peer on `channel`.
    pub fn next(
        &self,
        purpose: Purpose,
        channel: Channel,
    ) -> impl Future<Output = Result<Message>> {
        let mut wait = Wait::new(purpose);
        poll_fn(move |_| {
            let mut state = self.lock();
            let from = purpose.peer;
            if let Some(message) = state.post.mailbox.take(mailbox::Address { from, channel }) {
                return Poll::Ready(Ok(message));
            }
            wait.check(&mut state)?;
            match state.is_gone(purpose.peer)? {
                true => Poll::Ready(Err(wait.forsaken(&mut state))),
                false => Poll::Pending,
            }
        })
    }

    pub fn accept<'a>(
        &'a self,
        purpose: Purpose,
        message: Message,
        into: Span<'a>,
    ) -> Result<Transfer<'a>> {
        if message.len() != into.len() {
            return self.or_fail(Err(wire::garbled()));
        }
        match message {
            Message::Inline(bytes) => {
                into.copy_from(Span::reading(&bytes));
                Ok(Transfer {
                    endpoint: self,
                    purpose,
                    id: None,
                })
            }
            // SAFETY: the length is checked, the transfer borrows `into` until it is retired, and a
            // rank that is still running has discarded nothing.
            Message::Announced { pieces, .. } => self.transfer(purpose, |state, id| unsafe {
                state.post.receive(&pieces, into, id)
            }),
        }
    }

    /// Serves the other ranks until `done`. After a failure that ends the job if it takes too long.
    fn linger(&self, start: Instant, mut done: impl FnMut(&mut State) -> bool) {
        let mut backoff = Backoff::default();
        loop {
            let mut state = self.lock();
            if done(&mut state) {
                return;
            }
            state.abort_if_overdue(start);
            drop(state);
            self.progress_or_pause(&mut backoff);
        }
    }

    /// Stops, waits until all ranks have, and disconnects. Called once. The `others` stop too, and
    /// are served meanwhile, since a rank may be waiting for this one there.
    ///
    /// Notices complete only when received, and one follows each rank's last letter. So when a rank
    /// that is quiet passes a barrier, nothing sent before is in flight. Late farewells take a second.
    pub fn close(&self, others: &[&Self]) {
        let start = Instant::now();
        (others.iter().chain([&self])).for_each(|endpoint| endpoint.lock().stop());
        let is_quiet = |state: &mut State| {
            others.iter().for_each(|other| _ = other.lock().progress());
            state.post.is_quiet()
        };
        for next in [Phase::Silent, Phase::Disconnected] {
            self.linger(start, is_quiet);
            self.linger(start, |state| {
                let entered = state.post.barrier();
                state.or_fail(entered).is_ok()
            });
            self.linger(start, is_quiet);
            self.lock().phase = next;
        }
        self.lock().post.transport.finish();
    }
}

impl Transfer<'_> {
    /// Waits until the memory is free again.
    pub fn done(mut self) -> impl Future<Output = Result> {
        let mut wait = Wait::new(self.purpose);
        poll_fn(move |_| self.poll(&mut wait))
    }

    #[inline]
    fn poll(&mut self, wait: &mut Wait) -> Poll<Result> {
        if let Some(id) = self.id {
            let mut state = self.endpoint.lock();
            if !state.post.retire(id) {
                wait.check(&mut state)?;
                return Poll::Pending;
            }
        }
        self.id = None;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.endpoint.abandon(self.purpose.name);
            (self.endpoint).linger(Instant::now(), |state| state.post.retire(id));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{ElementType, InProcess, Output, View};

    #[test]
    fn checking_a_call_costs_a_logarithm_of_the_ranks() {
        let sent = InProcess::new(64).run(|world| {
            // SAFETY: the byte is static.
            let input = unsafe { View::new(&7, ElementType::U8, &[1], [1]) };
            let broadcast = world.turn().broadcast(Some(input), 5, Output::Any).wait();
            broadcast.map(|_| world.endpoint().lock().post.sent.clone())
        });
        for lengths in sent.unwrap().unwrap() {
            let bytes: usize = lengths.iter().sum();
            assert!(lengths.len() == 6 && bytes < 6 * 32, "{lengths:?}");
        }
    }
}
