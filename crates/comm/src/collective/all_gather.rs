//! Every member's array to all.

use std::ops::Range;
use std::str::FromStr;

use super::records::{Records, Stake};
use super::signature::Joining;
use super::{Signature, Turn};
use crate::array::Dense;
use crate::operation::GroupCall;
use crate::plan::padded;
use crate::{Array, Error, Operation, Output, Result, View, resolve_axis};

/// How [`Turn::all_gather`] joins the members' arrays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputShape {
    /// `MetaShape` if there is one, and otherwise `Concat`.
    #[default]
    Auto,
    /// End to end along the axis. Their lengths along it may differ.
    Concat,
    /// Stacked along a new axis, whose place in the result is given.
    NewAxis,
    /// They are the shards of one array, and the result has its shape. The axis is not used.
    MetaShape,
}

impl FromStr for OutputShape {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "concat" => Ok(Self::Concat),
            "new_axis" => Ok(Self::NewAxis),
            "meta_shape" => Ok(Self::MetaShape),
            _ => Err(Error::invalid(format!(
                "the output shape is {name:?}, but must be auto, concat, new_axis or meta_shape"
            ))),
        }
    }
}

impl Turn {
    /// Gives every member all inputs, joined. `meta_shape` is that of `input`, if it is a shard.
    pub fn all_gather<'a>(
        self,
        input: View<'a>,
        meta_shape: Option<Vec<usize>>,
        axis: isize,
        mode: OutputShape,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("all_gather", move |call| async move {
            let joining = joining(&call, &input, meta_shape, axis, mode);
            let stake = Stake::new(Some(&input), &output);
            let enclosure = call.encloses(input.bytes()).then_some(&input);
            let proposal = joining.clone().map(Signature::AllGather);
            let records = call.share(proposal, stake, enclosure).await?;
            let joining = joining?;
            let free = |axis| matches!(joining, Joining::Concat(along) if along == axis);
            let element = records.element(&call, free)?;
            let (shape, ranges) = arrangement(&call, &records, &joining);
            for member in records.runs.iter().map(|run| run.members.start) {
                records.check_output(&call, member, member, element, &shape)?;
            }

            let destination = call.or_fail(output.provide(element, &shape))?;
            let result = destination.view();
            match joining {
                Joining::Concat(axis) | Joining::NewAxis(axis) => {
                    call.fill(input, &records, result, axis, &ranges).await?;
                }
                Joining::MetaShape(_) => {
                    let (len, dense) = (result.len(), call.or_fail(Dense::new(&result))?);
                    let flat = dense.span().shaped(element, &[len]);
                    call.fill(input, &records, flat, 0, &ranges).await?;
                    dense.unpack();
                }
            }
            Ok(destination.finish())
        })
    }
}

fn joining(
    call: &GroupCall,
    input: &View<'_>,
    meta_shape: Option<Vec<usize>>,
    axis: isize,
    mode: OutputShape,
) -> Result<Joining> {
    let (shape, size) = (input.shape(), call.size());
    match (mode, meta_shape) {
        (OutputShape::Concat, _) | (OutputShape::Auto, None) => {
            resolve_axis(axis, shape.len()).map(Joining::Concat)
        }
        (OutputShape::NewAxis, _) => resolve_axis(axis, shape.len() + 1).map(Joining::NewAxis),
        (_, None) => Err(Error::invalid(
            "the array is not a shard: it has no meta shape",
        )),
        (_, Some(meta)) if shape == [volume(&meta).div_ceil(size)] => Ok(Joining::MetaShape(meta)),
        (_, Some(meta)) => Err(Error::invalid(format!(
            "an array of shape {shape:?} is not one of {size} shards of the shape {meta:?}"
        ))),
    }
}

fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |n, &axis| n.saturating_mul(axis))
}

/// The shape of the result, and each member's range along the axis on which they are joined.
fn arrangement(
    call: &GroupCall,
    records: &Records<Stake>,
    joining: &Joining,
) -> (Vec<usize>, Vec<Range<usize>>) {
    let (mut shape, members) = (records.input(0).shape.clone(), 0..call.size());
    match *joining {
        Joining::Concat(axis) => {
            let ranges = end_to_end(members.map(|member| records.input(member).shape[axis]));
            shape[axis] = ranges[call.size() - 1].end;
            (shape, ranges)
        }
        Joining::NewAxis(axis) => {
            shape.insert(axis, call.size());
            (shape, end_to_end(members.map(|_| 1)))
        }
        Joining::MetaShape(ref meta) => {
            let ranges = members.map(|member| padded(volume(meta), call.size(), member));
            (meta.clone(), ranges.collect())
        }
    }
}

/// Consecutive ranges of these lengths.
pub(super) fn end_to_end(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let next = |end: &mut usize, len| {
        let start = std::mem::replace(end, end.saturating_add(len));
        Some(start..*end)
    };
    lengths.scan(0, next).collect()
}

impl GroupCall {
    /// Whether an input of this size travels with the opening.
    fn encloses(&self, bytes: usize) -> bool {
        bytes <= self.limits().small / self.size()
    }

    /// Puts the start of each member's input, in row-major order, into its range of `result`.
    async fn fill(
        &self,
        input: View<'_>,
        records: &Records<Stake>,
        result: View<'_>,
        axis: usize,
        ranges: &[Range<usize>],
    ) -> Result {
        let element = result.element();
        let place = |member: usize| result.slab(axis, ranges[member].clone());
        let (input, own) = (self.or_fail(Dense::packed(&input))?, place(self.me()));
        let sent = input.span().leading(&own);
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for member in self.others_first() {
            let place = place(member);
            if self.encloses(volume(&records.input(member).shape).saturating_mul(element.size())) {
                place.copy_from(&records.enclosure(member).leading(&place));
            } else {
                receives.push((member, place));
            }
            if !self.encloses(input.span().len()) {
                sends.push((member, sent.clone()));
            }
        }
        self.exchange(sends, receives).await
    }
}
