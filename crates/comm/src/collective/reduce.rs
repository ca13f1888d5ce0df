//! Reductions.
//!
//! A small one is the payload of its opening. In a large one, partners in the [`Tree`] each combine
//! half of what they have, until every seat holds a share of the total, and then hand the shares on.

use std::collections::VecDeque;
use std::ops::Range;

use super::opening::without_payload;
use super::operator::{Combiner, OpCode};
use super::{Signature, Turn};
use crate::array::{Dense, Span};
use crate::operation::GroupCall;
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
        self.0.start("all_reduce", |call| {
            let operands = Operands::new(op, &input, &output, input.shape());
            let signature = Signature::AllReduce(OpCode(op as u8), input.form());
            reduce(call, signature, operands, None)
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
        self.0.start("reduce_scatter", |call| {
            let (len, size) = (input.len(), call.size());
            let operands = Operands::new(op, &input, &output, &[len.div_ceil(size)]);
            let own = Some(padded(len, size, call.me()));
            let signature = Signature::ReduceScatter(OpCode(op as u8), input.form());
            reduce(call, signature, operands, own)
        })
    }
}

/// What a reduction keeps of its arguments: less than the views, so that a small one stays cheap.
struct Operands<'a> {
    reducer: Combiner,
    len: usize,
    input: Dense<'a>,
    result: Dense<'a>,
}

impl<'a> Operands<'a> {
    /// `shape` is that of the result.
    #[inline]
    fn new(op: Op, input: &View<'a>, output: &Output<'a>, shape: &[usize]) -> Result<Self> {
        let element = input.element();
        if !output.admits(element, shape) {
            let expected = output.expectation();
            let message = format!("the result is {element}{shape:?}, but {expected} is expected");
            return Err(Error::invalid(message));
        }
        Ok(Self {
            reducer: Combiner::new(op, element)?,
            len: input.len(),
            input: Dense::new(input)?,
            result: Dense::receiving(output, element, shape)?,
        })
    }
}

/// The result is the elements `own` of the total and then zeros, or else all of it.
#[inline(always)]
fn reduce<'a>(
    call: GroupCall,
    signature: Signature,
    operands: Result<Operands<'a>>,
    own: Option<Range<usize>>,
) -> impl Future<Output = Result<Option<Array>>> + 'a {
    let mut total = call.position(operands.as_ref().map(|_| signature).map_err(Error::clone));
    async move {
        let Ok(Operands {
            reducer,
            len,
            input,
            result,
        }) = &operands
        else {
            return call.open(&mut total, &without_payload).await.map(|()| None);
        };
        input.pack();
        let small = len.saturating_mul(reducer.width) <= call.limits().small;
        if small {
            total.contribute(|payload| reducer.append(input.span(), *len, payload));
        }
        let merge = |lower: &mut Vec<u8>, start: usize, upper: &[u8]| {
            let lower = Span::writing(&mut lower[start..]);
            (reducer.combine)(lower, Span::reading(upper), lower);
        };
        call.open(&mut total, &merge).await?;

        let mut place = result.span();
        if let Some(own) = &own {
            let used = own.len() * input.span().len().checked_div(*len).unwrap_or(0);
            place.part(used..place.len()).fill_with_zeros();
            place = place.part(0..used);
        }
        let reduction = Reduction {
            call: &call,
            reducer,
            len: *len,
        };
        match (small, &own) {
            (true, _) => {
                let range = own.clone().unwrap_or(0..*len);
                let total = reduction.part(Span::reading(total.payload()), range);
                reducer.store(total, place, call.size());
            }
            (false, None) => Box::pin(reduction.everywhere(input.span(), place)).await?,
            (false, Some(_)) => Box::pin(reduction.scattered(input.span(), place)).await?,
        }
        operands.map(|operands| operands.result.finish())
    }
}

/// The steps of a large reduction of `len` elements.
struct Reduction<'a> {
    call: &'a GroupCall,
    reducer: &'a Combiner,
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
            let held = tree.share(self.len, holder);
            let owned = padded(self.len, call.size(), owner);
            Some(held.start.max(owned.start)..held.end.min(owned.end)).filter(|r| !r.is_empty())
        };
        let sends = call.others_first().filter_map(|to| {
            let terms = self.part(shares.span(), common(call.me(), to)?);
            Some((to, terms.as_view()))
        });
        let receives = call.others_first().filter_map(|from| {
            let range = common(from, call.me())?;
            let terms = self.part(total, range.start - own.start..range.end - own.start);
            Some((from, terms.as_view()))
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
