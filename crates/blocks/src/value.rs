//! What a register holds, and the arithmetic that needs no loop over the lanes.

use std::ops::Range;

use anabranch_kernel::Type;
use anabranch_kernel::ir::{Binary, Comparison};

use crate::mask::Mask;

/// A value in all the lanes that are on.
#[derive(Clone, Copy)]
pub enum Value {
    /// The same bits in each, as in a `Constant`.
    Same(u64),
    /// Where lane 0 is, in a buffer or in an array. The chunks with a lane on can be read.
    Lanes(*const u8),
    Ramp(Ramp),
}

/// An integer that goes up by a step along each axis of the block, and wraps. Only the bits of its
/// type count.
#[derive(Clone, Copy)]
pub struct Ramp {
    pub start: u64,
    pub steps: [u64; 3],
}

/// A box within a block.
#[derive(Clone, Copy)]
pub struct Hull {
    pub corner: [usize; 3],
    pub lengths: [usize; 3],
}

/// What an operation on integers is, for [`Rule::follow`].
#[derive(Clone, Copy)]
pub enum Rule {
    Binary(Binary, Type),
    Compare(Comparison, Type),
    Negate(Type),
    /// From the first type to the second.
    Cast(Type, Type),
}

impl Value {
    #[inline]
    pub fn ramp(self) -> Option<Ramp> {
        match self {
            Self::Same(start) => Some(Ramp::flat(start)),
            Self::Ramp(ramp) => Some(ramp),
            Self::Lanes(_) => None,
        }
    }
}

impl Ramp {
    #[inline]
    pub fn flat(start: u64) -> Self {
        let steps = [0; 3];
        Self { start, steps }
    }

    #[inline]
    pub fn value(self, ty: Type) -> Value {
        match (self.steps[0] | self.steps[1] | self.steps[2]) & ty.mask() {
            0 => Value::Same(self.start & ty.mask()),
            _ => Value::Ramp(self),
        }
    }

    /// Itself plus `factor` times `other`.
    #[inline]
    pub fn plus(self, factor: u64, other: Self) -> Self {
        let sum = |a: u64, b: u64| a.wrapping_add(factor.wrapping_mul(b));
        Self {
            start: sum(self.start, other.start),
            steps: [0, 1, 2].map(|axis| sum(self.steps[axis], other.steps[axis])),
        }
    }

    #[inline]
    pub fn at(&self, place: [usize; 3]) -> u64 {
        let term = |axis: usize| self.steps[axis].wrapping_mul(place[axis] as u64);
        (0..3).map(term).fold(self.start, u64::wrapping_add)
    }

    /// Its least and greatest value within `hull`, unless it wraps there.
    #[inline]
    pub fn limits(&self, ty: Type, hull: &Hull) -> Option<(i128, i128)> {
        let first = self.at(hull.corner);
        let first = match ty.is_signed() {
            true => i128::from(signed(ty, first)),
            false => i128::from(first & ty.mask()),
        };
        let (mut fall, mut rise) = (0_i64, 0_i64);
        for (&step, length) in self.steps.iter().zip(hull.lengths) {
            let change = signed(ty, step).checked_mul(length as i64 - 1)?;
            fall = fall.checked_add(change.min(0))?;
            rise = rise.checked_add(change.max(0))?;
        }
        let (least, greatest) = (first + i128::from(fall), first + i128::from(rise));
        (ty.limits().0 <= least && greatest <= ty.limits().1).then_some((least, greatest))
    }
}

#[inline]
fn signed(ty: Type, bits: u64) -> i64 {
    let spare = 64 - 8 * ty.size();
    (bits << spare) as i64 >> spare
}

impl Hull {
    #[inline]
    pub fn whole(lengths: [usize; 3]) -> Self {
        let corner = [0; 3];
        Self { corner, lengths }
    }

    /// The smallest that has all the lanes of `mask`, of a block with these lengths.
    pub fn around(mask: &Mask, block @ [width, height, depth]: [usize; 3]) -> Self {
        if height * depth > 1 && mask.covers(0..width * height * depth) {
            return Self::whole(block);
        }
        let (mut corner, mut end) = (block, [0; 3]);
        for (y, z) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))) {
            let first = (z * height + y) * width;
            if let Some(span) = mask.span_in(first..first + width) {
                let (from, to) = ([span.start - first, y, z], [span.end - first, y + 1, z + 1]);
                corner = [0, 1, 2].map(|axis| corner[axis].min(from[axis]));
                end = [0, 1, 2].map(|axis| end[axis].max(to[axis]));
            }
        }
        let lengths = [0, 1, 2].map(|axis| end[axis] - corner[axis]);
        Self { corner, lengths }
    }

    /// Calls `visit` with the lanes of each row, and what `ramp` is in the first of them. Rows are
    /// joined where both the lanes and the ramp run on. `block` has the lengths of the whole block.
    #[inline(always)]
    pub fn rows(&self, block: [usize; 3], ramp: &Ramp, mut visit: impl FnMut(Range<usize>, u64)) {
        let (mut lengths, pitches) = (self.lengths, [1, block[0], block[0] * block[1]]);
        for axis in 1..3 {
            let runs_on = ramp.steps[axis] == ramp.steps[0].wrapping_mul(pitches[axis] as u64);
            if lengths[0] == pitches[axis] && runs_on {
                lengths[0] *= std::mem::replace(&mut lengths[axis], 1);
            }
        }
        let [x, y, z] = self.corner;
        for z in z..z + lengths[2] {
            for y in y..y + lengths[1] {
                let first = x + y * pitches[1] + z * pitches[2];
                visit(first..first + lengths[0], ramp.at([x, y, z]));
            }
        }
    }
}

impl Rule {
    /// The result within `hull`, if it is a ramp too.
    #[inline]
    pub fn follow(self, a: Ramp, b: Ramp, hull: &Hull) -> Option<Value> {
        match self {
            Self::Binary(operation, ty) => Some(binary(operation, ty, a, b, hull)?.value(ty)),
            Self::Negate(ty) => Some(Ramp::flat(0).plus(u64::MAX, a).value(ty)),
            Self::Cast(from, to) if to.size() <= from.size() => Some(a.value(to)),
            Self::Cast(from, to) => {
                a.limits(from, hull)?;
                // The start may have wrapped, in a lane that is off.
                let steps = a.steps.map(|step| signed(from, step) as u64);
                let first = Ramp::flat(a.at(hull.corner)).limits(from, hull)?.0 as u64;
                let start = first.wrapping_sub(Ramp { start: 0, steps }.at(hull.corner));
                Some(Ramp { start, steps }.value(to))
            }
            Self::Compare(comparison, ty) => {
                let (a, b) = (a.limits(ty, hull)?, b.limits(ty, hull)?);
                let are_apart = a.1 < b.0 || b.1 < a.0;
                let (always, never) = match comparison {
                    Comparison::Less => (a.1 < b.0, b.1 <= a.0),
                    Comparison::LessOrEqual => (a.1 <= b.0, b.1 < a.0),
                    Comparison::Equal => (false, are_apart),
                    Comparison::NotEqual => (are_apart, false),
                };
                (always || never).then_some(Value::Same(always.into()))
            }
        }
    }
}

#[inline]
fn binary(operation: Binary, ty: Type, a: Ramp, b: Ramp, hull: &Hull) -> Option<Ramp> {
    use Binary::*;
    let (zero, is_same) = (Ramp::flat(0), |ramp: Ramp| ramp.steps == [0; 3]);
    let limits = || Some((a.limits(ty, hull)?, b.limits(ty, hull)?));
    match operation {
        Add => Some(a.plus(1, b)),
        Subtract => Some(a.plus(u64::MAX, b)),
        Multiply if is_same(a) => Some(zero.plus(a.start, b)),
        Multiply if is_same(b) => Some(zero.plus(b.start, a)),
        ShiftLeft if is_same(b) => Some(zero.plus(1 << (b.start % (8 * ty.size() as u64)), a)),
        FromEnd if is_same(b) && b.start as i64 >= 0 => (a.limits(ty, hull)?.0 >= 0).then_some(a),
        Min | Max => match limits()? {
            (low, high) if low.1 <= high.0 => Some(if operation == Min { a } else { b }),
            (high, low) if low.1 <= high.0 => Some(if operation == Min { b } else { a }),
            _ => None,
        },
        Divide | FloorDivide | Remainder | Modulo if is_same(b) => {
            let ((least, greatest), (divisor, _)) = limits()?;
            let quotient = (least >= 0 && divisor > 0).then(|| least as u64 / divisor as u64)?;
            (greatest < (i128::from(quotient) + 1) * divisor).then(|| match operation {
                Divide | FloorDivide => Ramp::flat(quotient),
                _ => a.plus(quotient.wrapping_neg(), b),
            })
        }
        _ => None,
    }
}
