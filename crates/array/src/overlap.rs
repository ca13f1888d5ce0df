//! Whether two views of one buffer share a byte.
//!
//! They do if the distance between their first elements is, to within an element, a sum of whole
//! multiples of their strides. The search goes from the longest stride to the shortest, and for slices
//! of one array it has a candidate or two at each.

use smallvec::SmallVec;

use crate::layout::Layout;

/// After so many candidates, the views count as overlapping.
const PATIENCE: u32 = 64;

/// A stride, and the least and the most times that it can be taken.
type Term = (isize, isize, isize);

impl Layout {
    /// False only if they share no byte.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (own, others) = (self.span(), other.span());
        if own.start.max(others.start) >= own.end.min(others.end) {
            return false;
        }
        let mut terms = SmallVec::<[Term; 8]>::new();
        let signed = |layout: &Self, sign: isize| {
            let axes = layout
                .axes()
                .filter(|&(length, stride)| length > 1 && stride != 0);
            SmallVec::<[_; 4]>::from_iter(axes.map(|(n, s)| (s.abs(), sign * (n as isize - 1))))
        };
        for (stride, times) in signed(self, 1).into_iter().chain(signed(other, -1)) {
            let known = terms.iter().position(|term| term.0 == stride);
            let at = known.unwrap_or_else(|| {
                terms.push((stride, 0, 0));
                terms.len() - 1
            });
            terms[at].1 += times.min(0);
            terms[at].2 += times.max(0);
        }
        terms.sort_unstable_by(|a, b| b.cmp(a));
        let distance = others.start - own.start;
        let sizes = [self, other].map(|layout| layout.element.size() as isize - 1);
        let wanted = [distance - sizes[0], distance + sizes[1]];
        reaches(&terms, wanted, &mut PATIENCE.clone())
    }

    /// Whether an item may write, through one of them, what another item touches through the other.
    #[inline]
    pub fn clashes_with(&self, other: &Self) -> bool {
        !self.is_same(other) && self.may_overlap(other)
    }
}

/// Whether a sum of `terms` may be from `low` to `high`.
fn reaches(terms: &[Term], [low, high]: [isize; 2], patience: &mut u32) -> bool {
    let [(stride, least, most), rest @ ..] = terms else {
        return low <= 0 && 0 <= high;
    };
    let lowest: isize = rest.iter().map(|term| term.0 * term.1).sum();
    let highest: isize = rest.iter().map(|term| term.0 * term.2).sum();
    let first = -(highest - low).div_euclid(*stride);
    let last = (high - lowest).div_euclid(*stride);
    (first.max(*least)..=last.min(*most)).any(|times| {
        *patience = patience.saturating_sub(1);
        *patience == 0 || reaches(rest, [low, high].map(|end| end - times * stride), patience)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use anabranch_base::ElementType::{F32, F64};

    use super::*;

    fn bytes(layout: &Layout) -> HashSet<isize> {
        let first = (0..layout.element.size() as isize).map(|byte| layout.offset + byte);
        layout
            .axes()
            .fold(first.collect(), |all, (length, stride)| {
                let along = |&at: &isize| (0..length as isize).map(move |i| at + i * stride);
                all.iter().flat_map(along).collect()
            })
    }

    #[test]
    fn it_is_exact_for_small_slices() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut slice = || {
            let element = [F32, F64][random.usize(..2)];
            let mut layout = Layout::row_major(element, &[6, 48 / element.size()]);
            for axis in 0..2 {
                let (start, step) = (random.usize(..6), random.usize(1..4));
                layout = layout.cut(axis, start..random.usize(start..=6));
                layout.shape[axis] = layout.shape[axis].div_ceil(step);
                layout.strides[axis] *= step as isize;
                if random.bool() && layout.shape[axis] > 0 {
                    layout.offset += (layout.shape[axis] as isize - 1) * layout.strides[axis];
                    layout.strides[axis] *= -1;
                }
            }
            layout
        };
        for _ in 0..5000 {
            let (a, b) = (slice(), slice());
            let expected = !bytes(&a).is_disjoint(&bytes(&b));
            assert_eq!(a.may_overlap(&b), expected, "{a:?} {b:?}");
        }
    }
}
