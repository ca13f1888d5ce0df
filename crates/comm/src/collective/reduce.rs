//! Reductions.
//!
//! A small one is the payload of its opening. In a large one, partners in the [`Tree`] each combine
//! half of what they have, until every seat holds a share of the total, and then hand the shares on.

use std::collections::VecDeque;
use std::ops::Range;

use super::opening::Position;
use super::operator::Reducer;
use super::{Signature, Turn};
use crate::array::{Dense, Span};
use crate::operation::Call;
use crate::plan::{Role, Tree, padded};
use crate::{Array, Error, Op, Operation, Output, Result, View};

/// Chunks that are offered before the partner asks, so that neither waits for the other's pace.
const CHUNKS_AHEAD: usize = 8;

impl Turn {
    /// Gives every member the members' inputs, combined element by element. `output` may be the very
    /// elements of `input`, but must not overlap them otherwise.
    pub fn all_reduce<'a>(
        self,
        input: View<'a>,
        op: Op,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("all_reduce", move |call| async move {
            let (element, len) = (input.element(), input.len());
            let reducer = reducer(op, &input, &output, input.shape());
            let signature = Signature::AllReduce(op, input.form());
            let terms = call.or_fail(Dense::packed(input.clone()))?;
            let (reducer, total) = call.open_reduction(signature, reducer, &terms, len).await?;
            let destination = call.or_fail(output.provide(element, input.shape()))?;
            let result = call.or_fail(Dense::new(destination.view()))?;
            match total {
                Some(total) => {
                    reducer.store(Span::reading(total.payload()), result.span(), call.size());
                }
                None => {
                    let reduction = Reduction {
                        call: &call,
                        reducer,
                        len,
                    };
                    Box::pin(reduction.everywhere(terms.span(), result.span())).await?;
                }
            }
            result.unpack();
            drop(result);
            Ok(destination.finish())
        })
    }

    /// As [`all_reduce`](Self::all_reduce), but each member gets only its
    /// [shard](crate::Communicator::shard) of the result.
    pub fn reduce_scatter<'a>(
        self,
        input: View<'a>,
        op: Op,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("reduce_scatter", move |call| async move {
            let (element, len) = (input.element(), input.len());
            let (shape, own) = (
                [len.div_ceil(call.size())],
                padded(len, call.size(), call.me()),
            );
            let reducer = reducer(op, &input, &output, &shape);
            let signature = Signature::ReduceScatter(op, input.form());
            let terms = call.or_fail(Dense::packed(input))?;
            let (reducer, total) = call.open_reduction(signature, reducer, &terms, len).await?;
            let destination = call.or_fail(output.provide(element, &shape))?;
            let result = call.or_fail(Dense::new(destination.view()))?;
            let (shard, used) = (result.span(), own.len() * element.size());
            shard.part(used..shard.len()).fill_with_zeros();
            let reduction = Reduction {
                call: &call,
                reducer,
                len,
            };
            match total {
                Some(total) => {
                    let total = reduction.part(Span::reading(total.payload()), own);
                    reducer.store(total, shard.part(0..used), call.size());
                }
                None => Box::pin(reduction.scattered(terms.span(), shard.part(0..used))).await?,
            }
            result.unpack();
            drop(result);
            Ok(destination.finish())
        })
    }
}

/// Also checks that `output` suits a result of this shape.
fn reducer(op: Op, input: &View<'_>, output: &Output<'_>, shape: &[usize]) -> Result<Reducer> {
    let (element, expected) = (input.element(), output.expectation());
    if !expected.admits(element, shape) {
        let message = format!("the result is {element}{shape:?}, but {expected} is expected");
        return Err(Error::invalid(message));
    }
    Reducer::new(op, element)
}

impl Call {
    /// The opening, which also gives the total if the `len` elements of `input` are few.
    async fn open_reduction(
        &self,
        signature: Signature,
        reducer: Result<Reducer>,
        input: &Dense<'_>,
        len: usize,
    ) -> Result<(Reducer, Option<Position>)> {
        let small = |reducer: &Reducer| len.saturating_mul(reducer.width) <= self.limits().small;
        let Some(reducer) = reducer.clone().ok().filter(small) else {
            self.agree(reducer.clone().map(|_| signature)).await?;
            return Ok((reducer?, None));
        };
        fn room(bytes: &mut Vec<u8>, len: usize) -> Span<'_> {
            let start = bytes.len();
            bytes.resize(start + len, 0);
            Span::writing(&mut bytes[start..])
        }
        let contribute = |payload: &mut Vec<u8>| {
            reducer.load(input.span(), room(payload, len * reducer.width));
        };
        let merge = |lower: &[u8], upper: &[u8], total: &mut Vec<u8>| {
            (reducer.combine)(
                Span::reading(lower),
                Span::reading(upper),
                room(total, lower.len()),
            );
        };
        let total = self.open(Ok(signature), contribute, &merge).await?;
        Ok((reducer, Some(total)))
    }
}

/// A large reduction of `len` elements.
struct Reduction<'a> {
    call: &'a Call,
    reducer: Reducer,
    len: usize,
}

impl Reduction<'_> {
    fn part<'a>(&self, terms: Span<'a>, range: Range<usize>) -> Span<'a> {
        terms.part(range.start * self.reducer.width..range.end * self.reducer.width)
    }

    fn allocate(&self, terms: usize) -> Result<Array> {
        (self.call).or_fail(Array::scratch(terms.saturating_mul(self.reducer.width)))
    }

    /// Memory for the `len` terms of `result`, unless they fit into that.
    fn widened(&self, result: Span<'_>, len: usize) -> Result<Option<Array>> {
        let fits = result.len() == len.saturating_mul(self.reducer.width);
        (!fits).then(|| self.allocate(len)).transpose()
    }

    async fn everywhere(&self, input: Span<'_>, result: Span<'_>) -> Result {
        let (call, tree) = (self.call, Tree::new(self.call.size()));
        let widened = self.widened(result, self.len)?;
        let total = widened.as_ref().map_or(result, Array::span);
        self.halve(input, total).await?;
        match tree.role(call.me()) {
            Role::Guest { host } => call.receive(host, total).await?.done().await?,
            Role::Seated { seat, guest } => {
                for distance in tree.distances().rev() {
                    let half = |seat| self.part(total, tree.half(self.len, seat, distance));
                    let partner = tree.member(seat ^ distance);
                    let sending = call.send(partner, half(seat))?;
                    call.receive(partner, half(seat ^ distance))
                        .await?
                        .done()
                        .await?;
                    sending.done().await?;
                }
                if let Some(guest) = guest {
                    call.send(guest, total)?.done().await?;
                }
            }
        }
        self.reducer.store(total, result, call.size());
        Ok(())
    }

    async fn scattered(&self, input: Span<'_>, result: Span<'_>) -> Result {
        let (call, tree) = (self.call, Tree::new(self.call.size()));
        let shares = self.allocate(self.len)?;
        self.halve(input, shares.span()).await?;
        let own = padded(self.len, call.size(), call.me());
        let widened = self.widened(result, own.len())?;
        let total = widened.as_ref().map_or(result, Array::span);
        let common = |holder: usize, owner: usize| {
            let (held, owned) = (
                tree.share(self.len, holder),
                padded(self.len, call.size(), owner),
            );
            Some(held.start.max(owned.start)..held.end.min(owned.end)).filter(|r| !r.is_empty())
        };
        let sends = call.others_first().filter_map(|to| {
            Some((
                to,
                self.part(shares.span(), common(call.me(), to)?).as_view(),
            ))
        });
        let receives = call.others_first().filter_map(|from| {
            let range = common(from, call.me())?;
            Some((
                from,
                self.part(total, range.start - own.start..range.end - own.start)
                    .as_view(),
            ))
        });
        call.exchange(sends.collect(), receives.collect()).await?;
        self.reducer.store(total, result, call.size());
        Ok(())
    }

    /// Leaves this member's [share](Tree::share) of the total in its place in `total`.
    async fn halve(&self, input: Span<'_>, total: Span<'_>) -> Result {
        let (tree, nothing) = (Tree::new(self.call.size()), total.part(0..0));
        // The first round reads the input where it is, which saves a pass over it.
        let mut terms = input;
        if self.reducer.load.is_some() || self.call.size() == 1 {
            self.reducer.load(input, total);
            terms = total;
        }
        match tree.role(self.call.me()) {
            Role::Guest { host } => self.trade(host, terms, nothing, nothing).await?,
            Role::Seated { seat, guest } => {
                if let Some(guest) = guest {
                    self.trade(guest, nothing, terms, total).await?;
                    terms = total;
                }
                for distance in tree.distances() {
                    let half = |terms, seat| self.part(terms, tree.half(self.len, seat, distance));
                    let (given, kept) = (half(terms, seat ^ distance), half(terms, seat));
                    let partner = tree.member(seat ^ distance);
                    self.trade(partner, given, kept, half(total, seat)).await?;
                    terms = total;
                }
            }
        }
        Ok(())
    }

    /// Sends `given`, and combines what `partner` gives with `kept` into `total`, a chunk at a time.
    async fn trade(
        &self,
        partner: usize,
        given: Span<'_>,
        kept: Span<'_>,
        total: Span<'_>,
    ) -> Result {
        let call = self.call;
        let chunk = call.limits().chunk.next_multiple_of(self.reducer.width);
        let room = chunk.min(kept.len());
        let scratch = call.or_fail(Array::scratch(2 * room))?;
        let (mut unsent, mut sending) = (given.chunks(chunk), VecDeque::new());
        let (mut expected, mut arriving) = (kept.chunks(chunk).zip(total.chunks(chunk)), None);
        for step in 0.. {
            for part in unsent.by_ref().take(CHUNKS_AHEAD - sending.len()) {
                sending.push_back(call.send(partner, part)?);
            }
            let mut next = None;
            if let Some((ours, total)) = expected.next() {
                let start = step % 2 * room;
                let theirs = scratch.span().part(start..start + ours.len());
                next = Some((call.receive(partner, theirs).await?, ours, theirs, total));
            }
            if let Some((transfer, ours, theirs, total)) = std::mem::replace(&mut arriving, next) {
                transfer.done().await?;
                match call.me() < partner {
                    true => (self.reducer.combine)(ours, theirs, total),
                    false => (self.reducer.combine)(theirs, ours, total),
                }
            }
            // The partner needs no more than what is sent to get as far as this send.
            if step >= CHUNKS_AHEAD / 2
                && let Some(oldest) = sending.pop_front()
            {
                oldest.done().await?;
            }
            if arriving.is_none() && sending.is_empty() && unsent.len() == 0 {
                break;
            }
        }
        Ok(())
    }
}
