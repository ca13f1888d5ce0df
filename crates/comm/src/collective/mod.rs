//! The collectives. Each starts with the same [opening], and then moves what that did not carry.

mod all_gather;
mod all_to_all;
mod broadcast;
mod exchange;
mod grid;
mod journal;
mod opening;
mod operator;
mod records;
mod reduce;
mod signature;

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

pub use all_gather::OutputShape;
pub use grid::Parts;
pub use journal::Journal;
pub use operator::Op;
use signature::Signature;

use crate::operation::{GroupCall, Reservation};
use crate::{Communicator, Error, Grouping, Operation, Result, wire};

/// A place in a communicator's order of collectives. Each method uses it for one collective, which all
/// members have to call in the same place. Dropping it unused fails the job.
#[must_use = "dropping it fails the job"]
pub struct Turn(pub(crate) Reservation);

impl Turn {
    /// Once the collective has succeeded, `flags` has the bits that any member's had. They travel
    /// with the comparison of the calls, and cost no message.
    pub fn sharing(mut self, flags: Arc<AtomicU8>) -> Self {
        self.0.call().flags = Some(flags);
        self
    }

    /// The same members, with an order of calls that nothing else shares. Nothing is sent, so it is
    /// for use once this turn's collective, which must not be `group`, has succeeded. The caller
    /// keeps that order, on whichever threads it likes.
    pub fn private_communicator(&mut self) -> Communicator {
        let call = self.0.call();
        Communicator::private(&call.group, call.new_context())
    }

    /// Finishes once all members have started it.
    pub fn barrier(self) -> Operation<'static, ()> {
        (self.0).start("barrier", |call| async move {
            call.agree(Ok(Signature::Barrier)).await
        })
    }

    /// Replaces a collective whose arguments the caller found wrong, so that it fails on all
    /// members with `error`.
    pub fn refuse<T>(self, name: &'static str, error: Error) -> Operation<'static, T> {
        self.0.start(name, |call| async move {
            Err(call.agree(Err(error.clone())).await.err().unwrap_or(error))
        })
    }

    /// The communicator of this rank's group.
    pub fn group(self, grouping: Grouping) -> Operation<'static, Communicator> {
        self.0.start("group", |call| async move {
            let (grouped, size) = (grouping.assignment().len(), call.size());
            let proposal = match grouped == size {
                true => Ok(Signature::Group(grouping.to_string())),
                false => Err(Error::invalid(format!(
                    "the grouping is of {grouped} ranks, but there are {size}"
                ))),
            };
            call.agree(proposal).await?;
            Ok(call.communicator(grouping.members(grouping.assignment()[call.me()])))
        })
    }
}

impl GroupCall {
    /// Groups that come from one call have no rank in common, so they can share a context.
    fn communicator(&self, members: impl Iterator<Item = usize>) -> Communicator {
        let ranks: Vec<usize> = members.map(|member| self.rank(member)).collect();
        let me = ranks.partition_point(|&rank| rank < self.rank(self.me()));
        Communicator::new(self.group.endpoint.clone(), ranks, me, self.new_context())
    }

    fn new_context(&self) -> u64 {
        wire::mix(self.channel.context, self.channel.sequence)
    }

    fn check_root(&self, root: usize) -> Result {
        let size = self.size();
        let refused = || Error::invalid(format!("the root is {root}, but there are {size} ranks"));
        (root < size).then_some(()).ok_or_else(refused)
    }

    /// Names this collective in an error that every member has found.
    fn blame(&self, error: Error) -> Error {
        Error::new(error.kind(), format!("{}: {error}", self.name))
    }
}
