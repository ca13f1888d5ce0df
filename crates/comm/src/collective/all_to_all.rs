//! A part of every member's array to each.

use super::all_gather::end_to_end;
use super::records::Stake;
use super::{Signature, Turn};
use crate::plan::balanced;
use crate::{Array, Operation, Output, View, resolve_axis};

impl Turn {
    /// Cuts `input` along `split_axis` into balanced slabs, sends slab `i` to member `i`, and joins
    /// what arrives along `concat_axis`. The inputs may differ in length along that axis.
    pub fn all_to_all<'a>(
        self,
        input: View<'a>,
        split_axis: isize,
        concat_axis: isize,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("all_to_all", move |call| async move {
            let resolve = |axis| resolve_axis(axis, input.shape().len());
            let axes = resolve(split_axis).and_then(|split| Ok((split, resolve(concat_axis)?)));
            let stake = Stake::new(Some(&input), &output);
            let proposal =
                (axes.clone()).map(|(split, concat)| Signature::AllToAll { split, concat });
            let records = call.share(proposal, stake, None).await?;
            let ((split, concat), me, size) = (axes?, call.me(), call.size());
            let element = records.element(&call, |axis| axis == concat)?;

            // The length along `concat` of what `from` sends to `to`.
            let thickness = |from: usize, to: usize| match records.input(from).shape[concat] {
                len if split == concat => balanced(len, size, to).len(),
                len => len,
            };
            let result_shape = |member: usize| {
                let mut shape = input.shape().to_vec();
                shape[split] = balanced(shape[split], size, member).len();
                let runs = records.runs.iter().map(|run| &run.members);
                shape[concat] = runs
                    .map(|run| thickness(run.start, member).saturating_mul(run.len()))
                    .fold(0, usize::saturating_add);
                shape
            };
            for member in 0..size {
                records.check_output(&call, member, member, element, &result_shape(member))?;
            }

            let destination = call.or_fail(output.provide(element, &result_shape(me)))?;
            let ranges = end_to_end((0..size).map(|from| thickness(from, me)));
            let len = input.shape()[split];
            let slab = |to| (to, input.slab(split, balanced(len, size, to)));
            let place = |from: usize| (from, destination.view().slab(concat, ranges[from].clone()));
            let sends = call.others_first().map(slab);
            let receives = call.others_first().map(place);
            call.exchange(sends.collect(), receives.collect()).await?;
            Ok(destination.finish())
        })
    }
}
