//! Messages that have arrived, until an operation asks for them.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Channel;
use super::post::PieceId;
use crate::bytes::Bytes;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub from: usize,
    pub channel: Channel,
}

/// A message that has arrived, or been announced.
pub(crate) enum Message {
    Inline(Bytes),
    Announced { len: usize, pieces: Vec<PieceId> },
}

#[derive(Default)]
pub(super) struct Mailbox {
    /// Usually the one that is being waited for, which then needs no hashing.
    newest: Option<(Address, Message)>,
    older: FxHashMap<Address, SmallVec<[Message; 1]>>,
    /// The start of each sender's current message.
    unfinished: FxHashMap<usize, Bytes>,
}

impl Message {
    pub fn len(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Announced { len, .. } => *len,
        }
    }
}

impl Mailbox {
    /// Keeps a part of a message that is not the last.
    pub fn begin(&mut self, from: usize, part: &[u8]) {
        self.unfinished
            .entry(from)
            .or_insert_with(Bytes::new)
            .extend_from_slice(part);
    }

    /// The message that ends with `last`.
    #[inline]
    pub fn complete(&mut self, from: usize, last: &[u8]) -> Message {
        if !self.unfinished.is_empty()
            && let Some(mut bytes) = self.unfinished.remove(&from)
        {
            bytes.extend_from_slice(last);
            return Message::Inline(bytes);
        }
        Message::Inline(Bytes::copy_of(last))
    }

    #[inline]
    pub fn put(&mut self, address: Address, message: Message) {
        if let Some((address, message)) = self.newest.replace((address, message)) {
            self.older.entry(address).or_default().push(message);
        }
    }

    /// The oldest message with this address.
    #[inline]
    pub fn take(&mut self, address: Address) -> Option<Message> {
        if !self.older.is_empty()
            && let Entry::Occupied(mut queue) = self.older.entry(address)
        {
            return match queue.get().len() {
                1 => queue.remove().pop(),
                _ => Some(queue.get_mut().remove(0)),
            };
        }
        let newest = self.newest.take_if(|newest| newest.0 == address);
        newest.map(|(_, message)| message)
    }

    pub fn clear(&mut self) {
        self.newest = None;
        self.older.clear();
    }
}
