//! What moves bytes between ranks.
//!
//! Ownership: a request may use its span from the call that starts it until
//! [`Transport::completed`] reports its token.
#![allow(unsafe_code)]

pub(crate) mod mpi;
pub(crate) mod threads;

use crate::Result;
use crate::array::Span;

/// The caller's name for a request.
pub(crate) type Token = usize;

/// A piece that has been taken out of its lane, but not yet received.
pub(crate) struct Claim(pub usize);

/// Letters and notices share one tag and pieces have the other. Between two ranks, what has one tag
/// arrives in the order it was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Small, and received by [`Transport::receive_letter`].
    Letter,
    /// A letter whose request completes only once it has been received.
    Notice,
    /// Of any size up to `i32::MAX`, and received by [`Transport::claim`].
    Piece,
}

/// One rank's connection to the others. No method but the last two waits, and no send is assumed to
/// complete before it is received.
pub(crate) trait Transport: Send {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Whether every thread but MPI's main one gets an error.
    fn is_bound_to_main_thread(&self) -> bool {
        false
    }

    /// Returns true if the request has completed already, and its token will not be reported.
    ///
    /// # Safety
    /// `bytes` must stay valid and unchanged until the request completes.
    unsafe fn send(&mut self, to: usize, lane: Lane, bytes: Span<'_>, token: Token)
    -> Result<bool>;

    /// Receives the next letter from any rank into the start of `bytes`. One at a time.
    ///
    /// # Safety
    /// `bytes` must stay valid and unused until the request completes, or until `finish`.
    unsafe fn receive_letter(&mut self, bytes: Span<'_>, token: Token) -> Result;

    /// The oldest unclaimed piece from `from`, if it has arrived.
    fn claim(&mut self, from: usize) -> Result<Option<Claim>>;

    /// # Safety
    /// `bytes` must have the piece's length, and stay valid and unused until the request completes.
    unsafe fn receive_piece(&mut self, claim: Claim, bytes: Span<'_>, token: Token) -> Result;

    /// A request that completes when all ranks have made it.
    fn barrier(&mut self, token: Token) -> Result;

    /// Moves data, and appends the requests that have completed, in any order.
    fn completed(&mut self, tokens: &mut Vec<Token>) -> Result;

    /// Disconnects. Only the request for a letter may be incomplete.
    fn finish(&mut self);

    /// Prints `cause` and ends every rank's process, if ranks are processes.
    fn abort(&mut self, cause: &crate::Error);
}
