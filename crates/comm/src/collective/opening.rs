//! The start of every collective.
//!
//! Members merge *positions* along the [`Tree`], whatever they are calling, so the opening ends even
//! if they disagree. A position is an error, or a signature and a payload. Two positions with one
//! signature merge their payloads, and any other two become an error. So all members end with the same
//! position, and on an error none has started to move data.

use super::Signature;
use crate::array::Span;
use crate::operation::Call;
use crate::plan::{Role, Tree};
use crate::{Error, Result, wire};

/// An encoded `Result<Signature>`, followed by the payload.
pub(super) struct Position {
    bytes: Vec<u8>,
    /// Where the payload starts. It is `None` for an error.
    head: Option<usize>,
}

impl Position {
    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.head.unwrap_or(self.bytes.len())..]
    }

    fn new(proposal: Result<Signature>) -> Self {
        let bytes = wire::append(Vec::with_capacity(64), &proposal);
        let head = proposal.is_ok().then_some(bytes.len());
        Self { bytes, head }
    }

    fn proposal(bytes: &[u8]) -> Result<Signature> {
        wire::decode(bytes)?.0
    }

    /// Where the payload of `other` starts, if it has our signature.
    fn shared_head(&self, other: &[u8]) -> Option<usize> {
        self.head
            .filter(|&head| other.starts_with(&self.bytes[..head]))
    }
}

/// Appends the payload that results from those of the lower and the upper members.
pub(super) trait Merge: Fn(&[u8], &[u8], &mut Vec<u8>) + Sync {}

impl<F: Fn(&[u8], &[u8], &mut Vec<u8>) + Sync> Merge for F {}

impl Call {
    /// An opening without a payload.
    pub(super) async fn agree(&self, proposal: Result<Signature>) -> Result {
        let nothing = |_: &[u8], _: &[u8], _: &mut Vec<u8>| {};
        self.open(proposal, |_| {}, &nothing).await.map(drop)
    }

    /// `contribute` appends this member's payload, unless `proposal` is an error.
    pub(super) async fn open(
        &self,
        proposal: Result<Signature>,
        contribute: impl FnOnce(&mut Vec<u8>),
        merge: &dyn Merge,
    ) -> Result<Position> {
        let mut position = Position::new(proposal.map_err(|error| self.refusal(error)));
        if position.head.is_some() {
            contribute(&mut position.bytes);
        }
        let (tree, me) = (Tree::new(self.size()), self.me());
        match tree.role(me) {
            Role::Guest { host } => {
                let bytes = self.swap(host, &position.bytes).await?;
                let head = position.shared_head(&bytes);
                position = Position { bytes, head };
            }
            Role::Seated { seat, guest } => {
                if let Some(guest) = guest {
                    let theirs = self.receive_bytes(guest).await?;
                    position = self.merged((me, &position), (guest, &theirs), merge);
                }
                for distance in tree.distances() {
                    let partner = seat ^ distance;
                    let theirs = self.swap(tree.member(partner), &position.bytes).await?;
                    let first = |seat: usize| tree.member(seat & !(distance - 1));
                    position =
                        self.merged((first(seat), &position), (first(partner), &theirs), merge);
                }
                if let Some(guest) = guest {
                    self.send(guest, Span::reading(&position.bytes))?
                        .done()
                        .await?;
                }
            }
        }
        match position.head {
            Some(_) => Ok(position),
            None => Err((Position::proposal(&position.bytes).err()).unwrap_or_else(wire::garbled)),
        }
    }

    fn refusal(&self, error: Error) -> Error {
        match self.group.endpoint.size {
            1 => self.blame(error),
            _ => {
                let message = format!("{} on rank {}: {error}", self.name, self.rank(self.me()));
                Error::new(error.kind(), message)
            }
        }
    }

    async fn swap(&self, partner: usize, ours: &[u8]) -> Result<Vec<u8>> {
        let sending = self.send(partner, Span::reading(ours))?;
        let theirs = self.receive_bytes(partner).await?;
        sending.done().await.map(|()| theirs)
    }

    /// Each side comes with the first member that it speaks for.
    fn merged(
        &self,
        ours: (usize, &Position),
        theirs: (usize, &[u8]),
        merge: &dyn Merge,
    ) -> Position {
        let head = ours.1.shared_head(theirs.1);
        let mut sides = [(ours.0, &ours.1.bytes[..]), theirs];
        sides.sort_by_key(|side| side.0);
        let [(first, lower), (second, upper)] = sides;
        if let Some(len) = head {
            let mut bytes = Vec::with_capacity(lower.len().max(upper.len()));
            bytes.extend_from_slice(&lower[..len]);
            merge(&lower[len..], &upper[len..], &mut bytes);
            return Position { bytes, head };
        }
        Position::new(Position::proposal(lower).and_then(|lower| {
            let (upper, first, second) = (
                Position::proposal(upper)?,
                self.rank(first),
                self.rank(second),
            );
            Err(Error::mismatch(format!(
                "ranks disagree: rank {first} calls {lower}, but rank {second} calls {upper}"
            )))
        }))
    }
}
