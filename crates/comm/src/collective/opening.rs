//! The start of every collective.
//!
//! Members merge *positions* along the [`Tree`], whatever they are calling, so the opening ends even
//! if they disagree. A position is an error, or a signature and a payload. Two positions with one
//! signature merge their payloads, and any other two become an error. So all members end with the same
//! position, and on an error none has started to move data.

use std::sync::atomic::Ordering::Relaxed;

use super::Signature;
use crate::array::Span;
use crate::bytes::Bytes;
use crate::callers::{self, Caller};
use crate::operation::GroupCall;
use crate::plan::{Role, Tree};
use crate::{Error, Result, wire};

/// A call, and the thread that makes it.
type Proposal = (Caller, Signature);

/// A byte of flags, an encoded `Result<Proposal>`, and the payload.
pub(super) struct Position {
    bytes: Bytes,
    /// Where the payload starts. It is `None` for an error.
    head: Option<usize>,
}

impl Position {
    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.head.unwrap_or(self.bytes.len())..]
    }

    /// Lets `append` add the payload, unless this is an error.
    #[inline]
    pub fn contribute(&mut self, append: impl FnOnce(&mut Vec<u8>)) {
        if self.head.is_some() {
            append(&mut self.bytes);
        }
    }

    #[inline]
    fn new(proposal: Result<Proposal>) -> Self {
        let mut bytes = Bytes::new();
        wire::append(&mut bytes, &(0_u8, &proposal));
        let head = proposal.is_ok().then_some(bytes.len());
        Self { bytes, head }
    }

    fn proposal(bytes: &[u8]) -> Result<Proposal> {
        wire::decode::<(u8, _)>(bytes)?.0.1
    }

    /// Where the payload of `other` starts, if it has our signature.
    fn shared_head(&self, other: &[u8]) -> Option<usize> {
        self.head
            .filter(|&head| other.get(1..head) == Some(&self.bytes[1..head]))
    }
}

/// Adds the upper members' payload to that of the lower ones, which starts at the given byte.
pub(super) type Merge<'a> = &'a (dyn Fn(&mut Vec<u8>, usize, &[u8]) + Sync);

pub(super) fn without_payload(_: &mut Vec<u8>, _: usize, _: &[u8]) {}

impl GroupCall {
    /// This member's position, as yet without a payload.
    #[inline]
    pub(super) fn position(&self, proposal: Result<Signature>) -> Position {
        let proposal = proposal.map(|signature| (self.caller, signature));
        Position::new(proposal.map_err(|error| self.refusal(error)))
    }

    /// An opening without a payload.
    pub(super) async fn agree(&self, proposal: Result<Signature>) -> Result {
        self.open(&mut self.position(proposal), &without_payload)
            .await
    }

    /// Turns this member's position into that of all.
    pub(super) async fn open(&self, position: &mut Position, merge: Merge<'_>) -> Result {
        let (tree, me) = (Tree::new(self.size()), self.me());
        position.bytes[0] = self.flags.as_ref().map_or(0, |flags| flags.load(Relaxed));
        match tree.role(me) {
            Role::Guest { host } => {
                self.send(host, Span::reading(&position.bytes))?
                    .done()
                    .await?;
                let bytes = self.receive_bytes(host).await?;
                let head = position.shared_head(&bytes);
                *position = Position { bytes, head };
            }
            Role::Seated { seat, guest } => {
                if let Some(guest) = guest {
                    let theirs = self.receive_bytes(guest).await?;
                    self.merge(me, position, guest, theirs, merge);
                }
                for distance in tree.distances() {
                    let partner = tree.member(seat ^ distance);
                    let sending = self.send(partner, Span::reading(&position.bytes))?;
                    let theirs = self.receive_bytes(partner).await?;
                    sending.done().await?;
                    let first = |seat: usize| tree.member(seat & !(distance - 1));
                    self.merge(first(seat), position, first(seat ^ distance), theirs, merge);
                }
                if let Some(guest) = guest {
                    self.send(guest, Span::reading(&position.bytes))?
                        .done()
                        .await?;
                }
            }
        }
        match position.head {
            Some(_) => {
                (self.flags.iter()).for_each(|flags| flags.store(position.bytes[0], Relaxed));
                Ok(())
            }
            None => Err((Position::proposal(&position.bytes).err()).unwrap_or_else(wire::garbled)),
        }
    }

    #[cold]
    fn refusal(&self, error: Error) -> Error {
        match self.group.endpoint.size {
            1 => self.blame(error),
            _ => {
                let message = format!("{} on rank {}: {error}", self.name, self.rank(self.me()));
                Error::new(error.kind(), message)
            }
        }
    }

    /// Each side comes with the first member that it speaks for.
    fn merge(
        &self,
        us: usize,
        position: &mut Position,
        them: usize,
        mut upper: Bytes,
        merge: Merge<'_>,
    ) {
        let (head, lower) = (position.shared_head(&upper), &mut position.bytes);
        if them < us {
            std::mem::swap(lower, &mut upper);
        }
        if let Some(head) = head {
            lower[0] |= upper[0];
            return merge(lower, head, &upper[head..]);
        }
        *position = self.dispute(us.min(them), lower, us.max(them), &upper);
    }

    /// The position of two sides that have no signature in common.
    #[cold]
    fn dispute(&self, first: usize, lower: &[u8], second: usize, upper: &[u8]) -> Position {
        let (first, second) = (self.rank(first), self.rank(second));
        Position::new(Position::proposal(lower).and_then(|(here, lower)| {
            let (there, upper) = Position::proposal(upper)?;
            Err(Error::mismatch(match here == there {
                true => format!(
                    "ranks disagree: rank {first} calls {lower}, but rank {second} calls {upper}"
                ),
                false => format!(
                    "ranks disagree: rank {first} calls {lower} {here}, but rank {second} calls \
                     {upper} {there}: {}",
                    callers::ADVICE
                ),
            }))
        }))
    }
}
