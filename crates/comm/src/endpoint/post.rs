//! Messages of any size, matched by [`Channel`].
//!
//! A small message travels in a few letters. A large one is announced by a letter and follows in pieces.
//! Letters and pieces each keep their order, so the receiver knows whose piece comes next, claims it,
//! and receives it whenever its destination is known. That takes two tags however many messages are
//! in flight, and no message ever waits for another.
//!
//! Ownership: letters belong to their requests. The memory of pieces is lent by the owner of a
//! [`TransferId`], who keeps it until [`Post::retire`] has returned true.
#![allow(unsafe_code)]

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::Limits;
use super::letter::{Channel, Header, Kind, LETTER_BYTES};
use super::mailbox::{Address, Mailbox, Message};
use crate::Result;
use crate::array::{Array, Span};
use crate::transport::{Claim, Lane, Token, Transport};

pub(super) type TransferId = usize;
pub(super) type PieceId = usize;

/// The receive of the next letter, which has no entry among the requests.
const LETTERBOX: Token = Token::MAX;

enum OpenRequest {
    Letter(Vec<u8>, Option<TransferId>),
    Piece(TransferId),
    Discard(Array),
    Barrier,
}

/// An announced piece whose receive has not started.
struct Piece {
    len: usize,
    claim: Option<Claim>,
    destination: Option<(Span<'static>, TransferId)>,
}

/// A letter that has come.
pub(super) struct Arrival {
    pub from: usize,
    /// Its body, if it is a notice.
    pub notice: Option<Vec<u8>>,
}

pub(super) struct Post {
    pub transport: Box<dyn Transport>,
    /// The length of each message.
    #[cfg(test)]
    pub sent: Vec<usize>,
    limits: Limits,
    requests: Slab<OpenRequest>,
    /// How many requests each transfer still waits for.
    transfers: Slab<usize>,
    letterbox: Vec<u8>,
    listening: bool,
    pub mailbox: Mailbox,
    /// For the next letter to be sent.
    stationery: Vec<u8>,
    pieces: Slab<Piece>,
    unclaimed: FxHashMap<usize, VecDeque<PieceId>>,
    /// Requests that move pieces.
    moving: usize,
    discarding: bool,
    tokens: Vec<Token>,
}

impl Post {
    pub fn new(transport: Box<dyn Transport>, limits: Limits) -> Self {
        Self {
            transport,
            #[cfg(test)]
            sent: Vec::new(),
            limits,
            requests: Slab::new(),
            transfers: Slab::new(),
            letterbox: vec![0; LETTER_BYTES],
            listening: false,
            mailbox: Mailbox::default(),
            stationery: Vec::new(),
            pieces: Slab::new(),
            unclaimed: FxHashMap::default(),
            moving: 0,
            discarding: false,
            tokens: Vec::new(),
        }
    }

    pub fn new_transfer(&mut self) -> TransferId {
        self.transfers.insert(0)
    }

    /// Forgets the transfer if nothing uses its memory any more.
    #[inline]
    pub fn retire(&mut self, transfer: TransferId) -> bool {
        self.transfers[transfer] == 0 && self.transfers.try_remove(transfer).is_some()
    }

    /// Whether only the letterbox is open.
    pub fn is_quiet(&self) -> bool {
        self.requests.is_empty() && self.pieces.is_empty()
    }

    /// Whether data is in flight that may move only while we poll.
    pub fn is_moving(&self) -> bool {
        self.moving > 0
    }

    /// Registers `request` if `start` succeeds.
    fn start(
        &mut self,
        request: OpenRequest,
        start: impl FnOnce(&mut dyn Transport, Token) -> Result,
    ) -> Result {
        start(&mut *self.transport, self.requests.vacant_key()).map(|()| self.register(request))
    }

    /// Gives `request` the token that was vacant.
    fn register(&mut self, request: OpenRequest) {
        if let OpenRequest::Letter(_, Some(transfer)) | OpenRequest::Piece(transfer) = request {
            self.transfers[transfer] += 1;
        }
        self.moving += usize::from(matches!(
            request,
            OpenRequest::Piece(_) | OpenRequest::Discard(_)
        ));
        self.requests.insert(request);
    }

    fn send_letter(
        &mut self,
        to: usize,
        channel: Channel,
        kind: Kind,
        message: Span<'_>,
        transfer: Option<TransferId>,
    ) -> Result {
        let header = Header {
            kind,
            from: self.transport.rank(),
            channel,
            len: message.len(),
        };
        header.write(message, &mut self.stationery);
        let lane = if kind == Kind::Notice {
            Lane::Notice
        } else {
            Lane::Letter
        };
        let (letter, token) = (Span::reading(&self.stationery), self.requests.vacant_key());
        // SAFETY: a request that goes on owns the letter, and moving a `Vec` leaves its bytes in place.
        if !unsafe { self.transport.send(to, lane, letter, token) }? {
            let letter = std::mem::take(&mut self.stationery);
            self.register(OpenRequest::Letter(letter, transfer));
        }
        Ok(())
    }

    pub fn send_notice(&mut self, to: usize, body: &[u8]) -> Result {
        let body = Span::reading(body);
        self.send_letter(to, Channel::default(), Kind::Notice, body, None)
    }

    /// # Safety
    /// `message` must stay valid and unchanged until `transfer` is retired, even after an error.
    pub unsafe fn send(
        &mut self,
        to: usize,
        channel: Channel,
        message: Span<'_>,
        transfer: TransferId,
    ) -> Result {
        #[cfg(test)]
        self.sent.push(message.len());
        anabranch_base::Counter::BytesSent.add(message.len());
        let letter = self.limits.letter;
        if message.len() <= self.limits.inline {
            let mut rest = message;
            while rest.len() > letter {
                let start = rest.part(0..letter);
                self.send_letter(to, channel, Kind::Unfinished, start, Some(transfer))?;
                rest = rest.part(letter..rest.len());
            }
            return self.send_letter(to, channel, Kind::Inline, rest, Some(transfer));
        }
        self.send_letter(to, channel, Kind::Announcement, message, Some(transfer))?;
        for piece in message.chunks(self.limits.piece) {
            let token = self.requests.vacant_key();
            // SAFETY: the caller keeps the message until the transfer's requests have completed.
            if !unsafe { self.transport.send(to, Lane::Piece, piece, token) }? {
                self.register(OpenRequest::Piece(transfer));
            }
        }
        Ok(())
    }

    /// # Safety
    /// `into` must have the length of the message whose `pieces` these are, and stay valid and unused
    /// until `transfer` is retired, even after an error. Nothing may have been discarded.
    pub unsafe fn receive(
        &mut self,
        pieces: &[PieceId],
        into: Span<'_>,
        transfer: TransferId,
    ) -> Result {
        for (&id, part) in pieces.iter().zip(into.chunks(self.limits.piece)) {
            // SAFETY: the transfer now waits for this piece, so the caller keeps the memory.
            self.pieces[id].destination = Some((unsafe { part.detached() }, transfer));
            self.transfers[transfer] += 1;
            self.receive_if_ready(id)?;
        }
        Ok(())
    }

    fn receive_if_ready(&mut self, id: PieceId) -> Result {
        let piece = &mut self.pieces[id];
        if let Some((into, transfer)) = piece.destination
            && let Some(claim) = piece.claim.take()
        {
            self.pieces.remove(id);
            self.transfers[transfer] -= 1;
            // SAFETY: the caller of `receive` vouched for this memory.
            self.start(OpenRequest::Piece(transfer), |transport, token| unsafe {
                transport.receive_piece(claim, into, token)
            })?;
        }
        Ok(())
    }

    /// Throws away what has arrived unasked, so that its senders get their memory back. Pieces go one
    /// at a time, since memory may be what ran out.
    pub fn discard(&mut self) -> Result {
        self.mailbox.clear();
        let unwanted = self.pieces.iter().find(|(_, piece)| piece.claim.is_some());
        let (false, Some((id, piece))) = (self.discarding, unwanted) else {
            return Ok(());
        };
        let scratch = Array::scratch(piece.len)?;
        let piece = self.pieces.remove(id);
        let claim = piece.claim.expect("it was found by its claim");
        // SAFETY: the request owns the array, and moving that leaves its bytes where they are.
        let into = unsafe { scratch.span().detached() };
        // SAFETY: as above.
        self.start(OpenRequest::Discard(scratch), |transport, token| unsafe {
            transport.receive_piece(claim, into, token)
        })?;
        self.discarding = true;
        Ok(())
    }

    /// [`is_quiet`](Self::is_quiet) is false until all ranks have called this.
    pub fn barrier(&mut self) -> Result {
        self.start(OpenRequest::Barrier, |transport, token| {
            transport.barrier(token)
        })
    }

    /// Polls the transport once, which yields at most one letter. Returns whether anything happened.
    #[inline]
    pub fn poll(&mut self, arrival: &mut Option<Arrival>) -> Result<bool> {
        if !self.listening {
            // SAFETY: the letterbox is never resized, and is read only once the request completes.
            let into = unsafe { Span::writing(&mut self.letterbox).detached() };
            // SAFETY: as above.
            unsafe { self.transport.receive_letter(into, LETTERBOX) }?;
            self.listening = true;
        }
        let outcome = self.transport.completed(&mut self.tokens);
        let happened = !self.tokens.is_empty();
        while let Some(token) = self.tokens.pop() {
            match token {
                LETTERBOX => self.listening = false,
                _ => self.complete(token),
            }
        }
        outcome?;
        if !self.listening {
            *arrival = Some(self.open_letter()?);
        }
        Ok((!self.unclaimed.is_empty() && self.claim_pieces()?) || happened)
    }

    fn complete(&mut self, token: Token) {
        match self.requests.remove(token) {
            OpenRequest::Letter(_letter, Some(transfer)) => self.transfers[transfer] -= 1,
            OpenRequest::Piece(transfer) => {
                self.transfers[transfer] -= 1;
                self.moving -= 1;
            }
            OpenRequest::Discard(_scratch) => {
                self.discarding = false;
                self.moving -= 1;
            }
            OpenRequest::Letter(_, None) | OpenRequest::Barrier => {}
        }
    }

    #[inline]
    fn open_letter(&mut self) -> Result<Arrival> {
        let (header, body) = Header::read(&self.letterbox)?;
        let (from, channel, len) = (header.from, header.channel, header.len);
        let arrival = |notice| Arrival { from, notice };
        let message = match header.kind {
            Kind::Notice => return Ok(arrival(Some(body.to_vec()))),
            Kind::Unfinished => {
                self.mailbox.begin(from, body);
                return Ok(arrival(None));
            }
            Kind::Inline => self.mailbox.complete(from, body),
            Kind::Announcement => {
                let starts = (0..len).step_by(self.limits.piece);
                let pieces = starts.map(|start| {
                    self.pieces.insert(Piece {
                        len: self.limits.piece.min(len - start),
                        claim: None,
                        destination: None,
                    })
                });
                let pieces: Vec<PieceId> = pieces.collect();
                self.unclaimed.entry(from).or_default().extend(&pieces);
                Message::Announced { len, pieces }
            }
        };
        self.mailbox.put(Address { from, channel }, message);
        Ok(arrival(None))
    }

    #[inline(never)]
    fn claim_pieces(&mut self) -> Result<bool> {
        let mut claimed = SmallVec::<[PieceId; 4]>::new();
        for (&from, queue) in &mut self.unclaimed {
            while let Some(&id) = queue.front()
                && let Some(claim) = self.transport.claim(from)?
            {
                self.pieces[id].claim = Some(claim);
                claimed.push(id);
                queue.pop_front();
            }
        }
        self.unclaimed.retain(|_, queue| !queue.is_empty());
        claimed
            .iter()
            .try_for_each(|&id| self.receive_if_ready(id))?;
        Ok(!claimed.is_empty())
    }
}
