//! Ranks that are threads of one process.
//!
//! Ownership: an unbuffered send lends its bytes to the receiver, which copies them and only then
//! posts the token back to the sender.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::{Claim, Lane, Token, Transport};
use crate::array::Span;
use crate::{Error, Result};

struct Fabric {
    inboxes: Vec<Mutex<Inbox>>,
    barrier_arrivals: AtomicUsize,
}

#[derive(Default)]
struct Inbox {
    letters: VecDeque<Posted>,
    pieces: FxHashMap<usize, VecDeque<Posted>>,
    /// This rank's sends that have been received.
    receipts: Vec<Token>,
}

struct Posted {
    from: usize,
    bytes: Contents,
}

enum Contents {
    Buffered(Vec<u8>),
    Lent(Span<'static>, Token),
}

enum ThreadRequest {
    Letter(Span<'static>),
    Piece(Posted, Span<'static>),
    /// Completes at this many arrivals.
    Barrier(usize),
    Done,
}

pub(crate) struct Threads {
    fabric: Arc<Fabric>,
    rank: usize,
    requests: Vec<(Token, ThreadRequest)>,
    claimed: Slab<Posted>,
    barriers: usize,
    /// Takes every liberty that MPI may take with timing, order and buffering.
    shuffle: Option<Rng>,
}

impl Threads {
    pub fn connect(size: usize, seed: Option<u64>) -> impl Iterator<Item = Self> {
        let fabric = Arc::new(Fabric {
            inboxes: (0..size).map(|_| Mutex::default()).collect(),
            barrier_arrivals: AtomicUsize::new(0),
        });
        (0..size).map(move |rank| Self {
            fabric: fabric.clone(),
            rank,
            requests: Vec::new(),
            claimed: Slab::new(),
            barriers: 0,
            shuffle: seed.map(|seed| Rng::with_seed(crate::wire::mix(seed, rank as u64))),
        })
    }

    fn dawdles(&mut self) -> bool {
        self.shuffle.as_mut().is_some_and(Rng::bool)
    }

    /// The oldest letter of some sender.
    fn next_letter(&mut self) -> Option<Posted> {
        let letters = &mut self.fabric.inbox(self.rank).letters;
        let mut position = 0;
        if let Some(rng) = &mut self.shuffle {
            let from = letters.get(rng.usize(..letters.len().max(1)))?.from;
            position = letters.iter().position(|letter| letter.from == from)?;
        }
        letters.remove(position)
    }

    /// Gives back a request that cannot complete yet.
    fn attempt(&mut self, request: ThreadRequest) -> Option<ThreadRequest> {
        match request {
            _ if self.dawdles() => return Some(request),
            ThreadRequest::Letter(into) => match self.next_letter() {
                Some(letter) => self.fabric.deliver(letter, into),
                None => return Some(request),
            },
            ThreadRequest::Piece(piece, into) => self.fabric.deliver(piece, into),
            ThreadRequest::Barrier(needed) => {
                let arrivals = self.fabric.barrier_arrivals.load(Ordering::Acquire);
                return (arrivals < needed).then_some(request);
            }
            ThreadRequest::Done => {}
        }
        None
    }
}

impl Fabric {
    fn inbox(&self, rank: usize) -> MutexGuard<'_, Inbox> {
        (self.inboxes[rank].lock()).unwrap_or_else(PoisonError::into_inner)
    }

    fn deliver(&self, posted: Posted, into: Span<'_>) {
        let copy = |bytes: Span<'_>| into.part(0..bytes.len()).copy_from(bytes);
        match posted.bytes {
            Contents::Buffered(bytes) => copy(Span::reading(&bytes)),
            Contents::Lent(bytes, token) => {
                copy(bytes);
                self.inbox(posted.from).receipts.push(token);
            }
        }
    }
}

impl Transport for Threads {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.fabric.inboxes.len()
    }

    unsafe fn send(
        &mut self,
        to: usize,
        lane: Lane,
        bytes: Span<'_>,
        token: Token,
    ) -> Result<bool> {
        let buffered = match &mut self.shuffle {
            Some(rng) => lane != Lane::Notice && rng.u8(..8) == 0,
            None => lane == Lane::Letter,
        };
        let bytes = if buffered {
            let mut copy = Vec::new();
            bytes.append_to(&mut copy);
            Contents::Buffered(copy)
        } else {
            // SAFETY: the caller keeps the bytes until the receipt, which follows their last use.
            Contents::Lent(unsafe { bytes.detached() }, token)
        };
        let (from, mut inbox) = (self.rank, self.fabric.inbox(to));
        let queue = match lane {
            Lane::Piece => inbox.pieces.entry(from).or_default(),
            Lane::Letter | Lane::Notice => &mut inbox.letters,
        };
        queue.push_back(Posted { from, bytes });
        Ok(buffered)
    }

    unsafe fn receive_letter(&mut self, bytes: Span<'_>, token: Token) -> Result {
        // SAFETY: the caller keeps the bytes for as long as the request exists.
        let request = ThreadRequest::Letter(unsafe { bytes.detached() });
        self.requests.push((token, request));
        Ok(())
    }

    fn claim(&mut self, from: usize) -> Result<Option<Claim>> {
        if self.dawdles() {
            return Ok(None);
        }
        let pieces = &mut self.fabric.inbox(self.rank).pieces;
        let piece = pieces.get_mut(&from).and_then(VecDeque::pop_front);
        Ok(piece.map(|piece| Claim(self.claimed.insert(piece))))
    }

    unsafe fn receive_piece(&mut self, claim: Claim, bytes: Span<'_>, token: Token) -> Result {
        // SAFETY: the caller keeps the bytes for as long as the request exists.
        let request =
            ThreadRequest::Piece(self.claimed.remove(claim.0), unsafe { bytes.detached() });
        self.requests.push((token, request));
        Ok(())
    }

    fn barrier(&mut self, token: Token) -> Result {
        self.barriers += 1;
        self.fabric.barrier_arrivals.fetch_add(1, Ordering::AcqRel);
        let request = ThreadRequest::Barrier(self.barriers * self.size());
        self.requests.push((token, request));
        Ok(())
    }

    fn completed(&mut self, tokens: &mut Vec<Token>) -> Result {
        let mut requests = std::mem::take(&mut self.requests);
        let receipts = std::mem::take(&mut self.fabric.inbox(self.rank).receipts);
        let done = |token| (token, ThreadRequest::Done);
        requests.extend(receipts.into_iter().map(done));
        if let Some(rng) = &mut self.shuffle {
            rng.shuffle(&mut requests);
        }
        for (token, request) in requests {
            match self.attempt(request) {
                Some(request) => self.requests.push((token, request)),
                None => tokens.push(token),
            }
        }
        Ok(())
    }

    fn finish(&mut self) {
        self.requests.clear();
    }

    fn abort(&mut self, _: &Error) {}
}
