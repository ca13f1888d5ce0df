//! One member's array to all.

use super::records::Stake;
use super::{Signature, Turn};
use crate::array::{Dense, Span};
use crate::operation::GroupCall;
use crate::plan::balanced;
use crate::{Array, Error, Operation, Output, Result, View};

impl Turn {
    /// Gives the others the `input` of `root`. Their `input` and the root's `output` are not used.
    pub fn broadcast<'a>(
        self,
        input: Option<View<'a>>,
        root: usize,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("broadcast", move |call| async move {
            let input = input.filter(|_| call.me() == root);
            let wanted = input.as_ref().map_or(&output, |_| &Output::Any);
            let checked = call.check_source(root, &input);
            let proposal = checked.map(|()| Signature::Broadcast { root });
            let stake = Stake::new(input.as_ref(), wanted);
            let small = call.limits().small;
            let enclosure = input.as_ref().filter(|input| input.bytes() <= small);
            let records = call.share(proposal, stake, enclosure).await?;
            let form = records.input(root);
            for run in &records.runs {
                records.check_output(&call, run.members.start, root, form.element, &form.shape)?;
            }
            if let Some(input) = input {
                if input.bytes() > small {
                    let input = call.or_fail(Dense::packed(&input))?;
                    call.spread(root, input.span()).await?;
                }
                return Ok(None);
            }
            let result = call.or_fail(Dense::receiving(&output, form.element, &form.shape))?;
            match result.span().len() <= small {
                true => result.span().copy_from(records.enclosure(root)),
                false => call.spread(root, result.span()).await?,
            }
            Ok(result.finish())
        })
    }
}

impl GroupCall {
    /// Checks that the root exists, and has an input if it is this member.
    pub(super) fn check_source(&self, root: usize, input: &Option<View<'_>>) -> Result {
        self.check_root(root)?;
        match input {
            None if self.me() == root => Err(Error::invalid("the root has nothing to send")),
            _ => Ok(()),
        }
    }

    async fn spread(&self, root: usize, bytes: Span<'_>) -> Result {
        // Boxed, so that a small broadcast does not pay for their state.
        match self.size() > 4 && bytes.len() / self.size() >= self.limits().chunk {
            true => Box::pin(self.spread_in_slabs(root, bytes)).await,
            false => Box::pin(self.spread_down_a_tree(root, bytes)).await,
        }
    }

    /// A binomial tree: few messages, but the root sends everything once for each level.
    async fn spread_down_a_tree(&self, root: usize, bytes: Span<'_>) -> Result {
        let size = self.size();
        let place = (self.me() + size - root) % size;
        let member = |place| (place + root) % size;
        let mut reach = size.next_power_of_two();
        if place > 0 {
            reach = 1 << place.trailing_zeros();
            self.receive(member(place - reach), bytes)
                .await?
                .done()
                .await?;
        }
        let children = (0..reach.ilog2()).rev().map(|level| place + (1 << level));
        let children = children.filter(|&child| child < size);
        let sending: Result<Vec<_>> = children
            .map(|child| self.send(member(child), bytes))
            .collect();
        for transfer in sending? {
            transfer.done().await?;
        }
        Ok(())
    }

    /// A scatter and then an all-gather: no member sends more than twice the array.
    async fn spread_in_slabs(&self, root: usize, bytes: Span<'_>) -> Result {
        let (me, size) = (self.me(), self.size());
        let slab = |member| bytes.part(balanced(bytes.len(), size, member)).as_view();
        let others = || self.others_first().filter(|&member| member != me);
        let own = others()
            .filter(|&to| to != root)
            .map(|to| (to, slab(me)))
            .collect();
        let theirs = others().map(|member| (member, slab(member))).collect();
        if me == root {
            self.exchange(theirs, Vec::new()).await?;
            self.exchange(own, Vec::new()).await
        } else {
            self.exchange(Vec::new(), vec![(root, slab(me))]).await?;
            self.exchange(own, theirs).await
        }
    }
}
