//! Follows a view of a temporary back to the views that its statement reads.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::layout::{Layout, Shape};
use crate::record::Node;

/// From the indices of a view to those of the array that fills its buffer.
#[derive(Clone)]
pub(super) struct Mapping {
    shape: Shape,
    origin: SmallVec<[isize; 4]>,
    /// For each axis of the view, the array's axis that it moves along, and by how much. That may be 0.
    moves: SmallVec<[(usize, isize); 4]>,
}

/// The items of a view that fall in one operand of a join.
pub(super) struct Part {
    pub operand: usize,
    /// An axis of the view and the indices along it, unless the part is all of the view.
    pub within: Option<(usize, Range<usize>)>,
    pub mapping: Mapping,
}

impl Mapping {
    /// `None` unless each axis of `view` stays on one axis of `whole`, which is dense.
    pub fn of(view: &Layout, whole: &Layout) -> Option<Self> {
        let rank = whole.shape.len();
        let (shape, mut origin) = (view.shape.clone(), smallvec![0; rank]);
        if view.is_same(whole) {
            let moves = (0..rank)
                .map(|axis| (axis, (shape[axis] > 1).into()))
                .collect();
            return Some(Self {
                shape,
                origin,
                moves,
            });
        }
        let (mut order, mut offset) = (whole.order(), view.offset);
        order.retain(|&mut axis| whole.shape[axis] > 1);
        for &axis in &order {
            (origin[axis], offset) = (offset / whole.strides[axis], offset % whole.strides[axis]);
        }
        let (mut lowest, mut highest, mut moves) =
            (origin.clone(), origin.clone(), SmallVec::new());
        for (length, stride) in view.axes() {
            if length == 1 || stride == 0 {
                moves.push((0, 0));
                continue;
            }
            let &axis = order
                .iter()
                .find(|&&axis| whole.strides[axis] <= stride.abs())?;
            let step = (stride % whole.strides[axis] == 0).then(|| stride / whole.strides[axis])?;
            lowest[axis] += step.min(0) * (length as isize - 1);
            highest[axis] += step.max(0) * (length as isize - 1);
            moves.push((axis, step));
        }
        let fits = |axis: usize| lowest[axis] >= 0 && highest[axis] < whole.shape[axis] as isize;
        (view.element == whole.element && offset == 0 && (0..rank).all(fits)).then_some(Self {
            shape,
            origin,
            moves,
        })
    }

    /// What the view's items see of an `operand` that has the array's shape.
    pub fn apply(&self, operand: &Layout) -> Layout {
        let steps = self.origin.iter().zip(&operand.strides);
        let stride = |&(axis, step): &(usize, isize)| {
            if step == 0 {
                0
            } else {
                step * operand.strides[axis]
            }
        };
        Layout {
            element: operand.element,
            offset: operand.offset + steps.map(|(index, stride)| index * stride).sum::<isize>(),
            shape: Shape::from_slice(&self.shape),
            strides: self.moves.iter().map(stride).collect(),
        }
    }

    /// The parts of a join along `axis` that the view reaches, if one of its axes at most moves along that.
    pub fn parts(&self, join: &Node, axis: usize) -> Option<SmallVec<[Part; 2]>> {
        let mut movers = (0..)
            .zip(&self.moves)
            .filter(|(_, it)| it.0 == axis && it.1 != 0);
        let mover = movers.next().map(|(own, &(_, step))| (own, step));
        if movers.next().is_some() {
            return None;
        }
        let (mut parts, mut end) = (SmallVec::new(), 0);
        for (operand, place) in join.reads().enumerate() {
            let (first, length) = (self.origin[axis] - end, place.layout.shape[axis] as isize);
            end += length;
            let (count, step) = mover.map_or((1, 1), |(own, step)| (self.shape[own], step));
            // The items whose index in the operand, `first + item * step`, is from 0 to below `length`.
            let ahead = if step > 0 { first } else { length - 1 - first };
            let item =
                |index: isize| (-(ahead - index).div_euclid(step.abs())).clamp(0, count as isize);
            let items = item(0) as usize..item(length) as usize;
            if !items.is_empty() {
                let mut mapping = self.clone();
                mapping.origin[axis] = first + items.start as isize * step;
                let own = mover.map(|(own, _)| own).filter(|_| items.len() < count);
                own.inspect(|&own| mapping.shape[own] = items.len());
                let within = own.map(|own| (own, items));
                parts.push(Part {
                    operand,
                    within,
                    mapping,
                });
            }
        }
        Some(parts)
    }
}
