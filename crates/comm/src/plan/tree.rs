//! The pattern in which members combine values.
//!
//! The first members pair up until a power of two of *seats* is left. Then neighbouring blocks of 1,
//! 2, 4, ... seats merge. Reductions of every size follow this one tree, with the lower members as
//! the left operand, so their rounding depends on nothing but the number of members.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Tree {
    seats: usize,
    pairs: usize,
}

pub(crate) enum Role {
    /// Hands its value to the member before it, and gets the result from there.
    Guest { host: usize },
    /// Takes part in the rounds.
    Seated { seat: usize, guest: Option<usize> },
}

impl Tree {
    pub fn new(members: usize) -> Self {
        let seats = 1 << members.ilog2();
        let pairs = members - seats;
        Self { seats, pairs }
    }

    pub fn role(self, member: usize) -> Role {
        match (member < 2 * self.pairs, member % 2) {
            (true, 1) => Role::Guest { host: member - 1 },
            (true, _) => Role::Seated {
                seat: member / 2,
                guest: Some(member + 1),
            },
            (false, _) => Role::Seated {
                seat: member - self.pairs,
                guest: None,
            },
        }
    }

    pub fn member(self, seat: usize) -> usize {
        seat + seat.min(self.pairs)
    }

    /// In each round, a seat's partner is `seat ^ distance`.
    pub fn distances(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.seats.ilog2()).map(|round| 1 << round)
    }

    /// What `seat` keeps of `0..len` after the round of `distance`, if partners halve what they have.
    pub fn half(self, len: usize, seat: usize, distance: usize) -> Range<usize> {
        let rounds = self.distances().take_while(|&round| round <= distance);
        rounds.fold(0..len, |range, round| {
            let middle = range.start + range.len().div_ceil(2);
            match seat & round {
                0 => range.start..middle,
                _ => middle..range.end,
            }
        })
    }

    /// What `member` keeps after the last round of halving.
    pub fn share(self, len: usize, member: usize) -> Range<usize> {
        match self.role(member) {
            Role::Guest { .. } => 0..0,
            Role::Seated { seat, .. } => self.half(len, seat, self.seats),
        }
    }
}
