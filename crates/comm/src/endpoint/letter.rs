//! The small messages that carry, or announce, everything.

use crate::array::Span;
use crate::{Result, wire};

/// Just under the size up to which Open MPI sends through shared memory at once.
pub(super) const LETTER_BYTES: usize = 4000;
const HEADER_BYTES: usize = 32;
pub(crate) const BODY_BYTES: usize = LETTER_BYTES - HEADER_BYTES;
/// Changes whenever ranks of the old and the new version could not work together.
const PROTOCOL: u64 = 2;

/// Names a call among all that two ranks ever make. Its messages arrive in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Channel {
    pub context: u64,
    pub sequence: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The body is the message, or the end of it.
    Inline,
    /// The sender's next letter continues the body.
    Unfinished,
    /// The message follows in pieces.
    Announcement,
    /// The body is for the endpoint itself.
    Notice,
}

pub(super) struct Header {
    pub kind: Kind,
    pub from: usize,
    pub channel: Channel,
    /// Of the body, or of the message that is announced.
    pub len: usize,
}

impl Header {
    #[inline]
    pub fn write(&self, message: Span<'_>, letter: &mut Vec<u8>) {
        let first = PROTOCOL | (self.kind as u64) << 16 | (self.from as u64) << 32;
        let words = [
            first,
            self.channel.context,
            self.channel.sequence,
            self.len as u64,
        ];
        letter.clear();
        letter.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        message.part(0..self.body_len()).append_to(letter);
    }

    /// The header and the body of the letter at the start of `bytes`.
    #[inline]
    pub fn read(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let kinds = [
            Kind::Inline,
            Kind::Unfinished,
            Kind::Announcement,
            Kind::Notice,
        ];
        let kind = kinds.get(usize::from((word(0) >> 16) as u16));
        let kind = kind.filter(|_| word(0) & 0xffff == PROTOCOL);
        let header = Self {
            kind: *kind.ok_or_else(wire::garbled)?,
            from: (word(0) >> 32) as usize,
            channel: Channel {
                context: word(1),
                sequence: word(2),
            },
            len: word(3) as usize,
        };
        let body = bytes[HEADER_BYTES..].get(..header.body_len());
        Ok((header, body.ok_or_else(wire::garbled)?))
    }

    fn body_len(&self) -> usize {
        match self.kind {
            Kind::Announcement => 0,
            Kind::Inline | Kind::Unfinished | Kind::Notice => self.len,
        }
    }
}
