//! Which box of a grid each member has.

use std::ops::Range;
use std::sync::Arc;

use anabranch_base::bounds::{Bounds, intersection, is_empty, whole};

use super::{MOST_RANKS, balanced, resolve_axis};
use crate::{Error, Result, wire};

/// A box of a grid for each member of a communicator. Clones share their memory.
///
/// Boxes may be given loosely: missing axes are whole, and an end of `usize::MAX` is the axis's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: Option<Vec<usize>>,
    boxes: Arc<[Bounds]>,
    pub(crate) digest: u64,
}

impl Layout {
    /// Any boxes. If `shape` is given, the grid must have it.
    ///
    /// # Errors
    /// If a range ends before it starts, or a box lies outside `shape`.
    pub fn new(boxes: Vec<Bounds>, shape: Option<&[usize]>) -> Result<Self> {
        let backwards = |bounds: &&Bounds| bounds.iter().any(|range| range.start > range.end);
        if let Some(bounds) = boxes.iter().find(backwards) {
            return Err(Error::invalid(format!(
                "the bounds {bounds:?} run backwards"
            )));
        }
        let boxes = match shape {
            Some(shape) => closed(&boxes, shape, |member| member)?,
            None => boxes,
        };
        Ok(Self {
            digest: wire::digest(&(shape, &boxes)),
            shape: shape.map(<[usize]>::to_vec),
            boxes: boxes.into(),
        })
    }

    /// `members` slabs along `axis`, of which the first take the remainder.
    ///
    /// # Errors
    /// If there is no such axis, or no members.
    pub fn slabs(shape: &[usize], axis: isize, members: usize) -> Result<Self> {
        let mut counts = vec![1; shape.len()];
        counts[resolve_axis(axis, shape.len())?] = members;
        Self::blocks(shape, &counts)
    }

    /// Cuts each axis into `counts[axis]` as [`slabs`](Self::slabs) does. Members take the blocks in
    /// row-major order.
    ///
    /// # Errors
    /// Unless there is a positive count for each axis, and there are at most 2^24 blocks.
    pub fn blocks(shape: &[usize], counts: &[usize]) -> Result<Self> {
        let members = (counts.iter()).fold(1, |n: usize, &count| n.saturating_mul(count));
        if counts.len() != shape.len() || !(1..=MOST_RANKS).contains(&members) {
            let message = format!("cannot cut a grid of shape {shape:?} into {counts:?} blocks");
            return Err(Error::invalid(message));
        }
        let block = |mut member: usize| {
            let mut bounds = whole(shape);
            for (range, &count) in bounds.iter_mut().zip(counts).rev() {
                *range = balanced(range.end, count, member % count);
                member /= count;
            }
            bounds
        };
        Self::new((0..members).map(block).collect(), Some(shape))
    }

    /// The same boxes, grown by `widths[axis]` on both sides as far as the grid reaches. Empty boxes
    /// stay as they are.
    ///
    /// # Errors
    /// If neither the shape nor the end of every range is known, or there is not one width for each
    /// axis.
    pub fn with_halo(&self, widths: &[usize]) -> Result<Self> {
        let unknown = || Error::invalid("a halo needs the end of every range in the layout");
        let shape = &(self.shape.clone().or_else(|| self.far_corner())).ok_or_else(unknown)?;
        if widths.len() != shape.len() {
            let message = format!("a halo of widths {widths:?} does not suit the shape {shape:?}");
            return Err(Error::invalid(message));
        }
        let grown = |bounds: &Bounds| match is_empty(bounds) {
            true => bounds.clone(),
            false => (bounds.iter().zip(widths).zip(shape))
                .map(|((range, &width), &len)| {
                    range.start.saturating_sub(width)..len.min(range.end.saturating_add(width))
                })
                .collect(),
        };
        Self::new(self.boxes.iter().map(grown).collect(), Some(shape))
    }

    fn far_corner(&self) -> Option<Vec<usize>> {
        let mut corner = vec![0; self.boxes.iter().map(Bounds::len).max()?];
        for bounds in self.boxes.iter() {
            for (axis, end) in corner.iter_mut().enumerate() {
                *end = bounds.get(axis)?.end.max(*end);
            }
        }
        (!corner.contains(&usize::MAX)).then_some(corner)
    }

    /// The shape of the grid, if it was given.
    pub fn shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    /// The box of each member.
    pub fn boxes(&self) -> &[Bounds] {
        &self.boxes
    }

    /// The boxes in a grid of `shape`. Errors call a member `rank(member)`.
    pub(crate) fn within(
        &self,
        shape: &[usize],
        rank: impl Fn(usize) -> usize,
    ) -> Result<Arc<[Bounds]>> {
        match self.shape() {
            None => closed(&self.boxes, shape, rank).map(Arc::from),
            Some(declared) if declared == shape => Ok(self.boxes.clone()),
            Some(declared) => Err(Error::invalid(format!(
                "the layout is for the shape {declared:?}, but the grid has the shape {shape:?}"
            ))),
        }
    }

    /// As [`within`](Self::within), if the boxes cover each index of the grid exactly once.
    pub(crate) fn tiling(
        &self,
        shape: &[usize],
        rank: impl Fn(usize) -> usize,
    ) -> Result<Arc<[Bounds]>> {
        let boxes = self.within(shape, &rank)?;
        if let Some((a, b, common)) = overlap(&boxes) {
            let (a, b) = (rank(a.min(b)), rank(a.max(b)));
            let message = format!("the parts of ranks {a} and {b} overlap in {common:?}");
            return Err(Error::invalid(message));
        }
        let covered =
            (boxes.iter().map(|bounds| wide_volume(bounds))).fold(0, u128::saturating_add);
        let all = wide_volume(&whole(shape));
        if covered < all {
            let parts = boxes.iter().enumerate().take(8);
            let parts =
                parts.map(|(member, bounds)| format!("rank {} has {bounds:?}", rank(member)));
            let more = if boxes.len() > 8 { ", ..." } else { "" };
            return Err(Error::invalid(format!(
                "no rank has {} of the {all} elements of the grid of shape {shape:?}: {}{more}",
                all - covered,
                parts.collect::<Vec<_>>().join(", "),
            )));
        }
        Ok(boxes)
    }
}

/// A layout may be for a grid of more elements than a `usize` counts.
fn wide_volume(bounds: &[Range<usize>]) -> u128 {
    (bounds.iter().map(|range| range.len() as u128)).fold(1, u128::saturating_mul)
}

fn closed(boxes: &[Bounds], shape: &[usize], rank: impl Fn(usize) -> usize) -> Result<Vec<Bounds>> {
    let close = |(member, loose): (usize, &Bounds)| {
        let mut bounds = whole(shape);
        let mut fits = loose.len() <= shape.len();
        for (range, loose) in bounds.iter_mut().zip(loose) {
            let end = match loose.end {
                usize::MAX => range.end,
                end => end,
            };
            fits &= loose.start <= end && end <= range.end;
            *range = loose.start..end;
        }
        fits.then_some(bounds).ok_or_else(|| {
            let rank = rank(member);
            Error::invalid(format!(
                "the bounds {loose:?} of rank {rank} lie outside the grid of shape {shape:?}"
            ))
        })
    };
    boxes.iter().enumerate().map(close).collect()
}

/// Two members and what they have in common. It sweeps along the axis that is cut most often.
fn overlap(boxes: &[Bounds]) -> Option<(usize, usize, Bounds)> {
    let mut members: Vec<usize> = (0..boxes.len()).collect();
    members.retain(|&member| wide_volume(&boxes[member]) > 0);
    let total_length = |axis: usize| {
        let ranges = members.iter().map(|&member| &boxes[member][axis]);
        let extent = ranges.clone().map(|range| range.end).max().unwrap_or(1);
        ranges.map(|range| range.len() as u128).sum::<u128>() / extent as u128
    };
    let Some(axis) = (0..boxes.first()?.len()).min_by_key(|&axis| total_length(axis)) else {
        return (boxes.len() > 1).then(|| (0, 1, Bounds::new()));
    };
    members.sort_by_key(|&member| boxes[member][axis].start);
    members.iter().enumerate().find_map(|(position, &a)| {
        let later = members[position + 1..].iter();
        let mut near = later.take_while(|&&b| boxes[b][axis].start < boxes[a][axis].end);
        near.find_map(|&b| Some((a, b, intersection(&boxes[a], &boxes[b])?)))
    })
}
