//! The least and the greatest value of an integer, and what operations make of them.

use crate::ir::{Binary, Comparison, Unary};
use crate::{Constant, Type};

/// The numbers from `low` to `high`. A `Bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub const EMPTY: Self = Self::new(i128::MAX >> 2, i128::MIN >> 2);

    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn only(number: i128) -> Self {
        Self::new(number, number)
    }

    /// Every value of `ty`.
    pub const fn all(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::new(0, 1),
            _ => Self::new(ty.limits().0, ty.limits().1),
        }
    }

    pub fn of(Constant { ty, bits }: Constant) -> Self {
        Self::only(bits.into()).wrapped(ty)
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn is_within(self, other: Self) -> bool {
        self.is_empty() || (other.low <= self.low && self.high <= other.high)
    }

    pub fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::new(self.low.min(other.low), self.high.max(other.high)),
        }
    }

    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.low + other.low, self.high + other.high)
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self::new(-other.high, -other.low))
    }

    /// What these numbers become in `ty`.
    pub fn wrapped(self, ty: Type) -> Self {
        let (all, bits) = (Self::all(ty), 8 * ty.size());
        let moved = self.minus(Self::only((self.low - all.low) >> bits << bits));
        if moved.is_within(all) { moved } else { all }
    }

    /// The results of an operation that is monotonic in each operand, or `None` if one overflows.
    fn corners(self, other: Self, apply: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let mut results = Self::EMPTY;
        for a in [self.low, self.high] {
            for b in [other.low, other.high] {
                let result = apply(a, b).filter(|result| result.abs() < 1 << 100)?;
                results = results.hull(Self::only(result));
            }
        }
        Some(results)
    }

    pub fn unary(self, operation: Unary, ty: Type) -> Self {
        let negated = Self::only(0).minus(self);
        match operation {
            Unary::Not if ty == Type::Bool => Self::only(1).minus(self),
            Unary::Not => Self::only(-1).minus(self).wrapped(ty),
            Unary::Negate => negated.wrapped(ty),
            _ => Self::new(
                self.low.max(negated.low).max(0),
                self.high.max(negated.high),
            )
            .wrapped(ty),
        }
    }

    pub fn binary(self, operation: Binary, other: Self, ty: Type) -> Self {
        let exact = self.exact(operation, other, ty);
        exact.map_or(Self::all(ty), |exact| exact.wrapped(ty))
    }

    /// The results before they wrap, if anything is known of them.
    fn exact(self, operation: Binary, other: Self, ty: Type) -> Option<Self> {
        use Binary::*;
        let (a, b) = (self, other);
        let is_count = b.is_within(Self::new(0, 8 * ty.size() as i128 - 1));
        let most = a.high.max(b.high);
        Some(match operation {
            Add => a.plus(b),
            Subtract => a.minus(b),
            Multiply => a.corners(b, i128::checked_mul)?,
            Divide if b.low > 0 => a.corners(b, i128::checked_div)?,
            FloorDivide if b.low > 0 => a.corners(b, i128::checked_div_euclid)?,
            Remainder | Modulo if a.low >= 0 && a.high < b.low => a,
            Remainder | Modulo if a.low >= 0 && b.low >= 0 => {
                Self::new(0, a.high.min(b.high - 1).max(0))
            }
            Modulo if b.low >= 0 => Self::new(0, (b.high - 1).max(0)),
            FromEnd if b.low >= 0 && a.low >= 0 => a,
            FromEnd if b.low >= 0 && a.low >= -b.low => {
                let negative = Self::new(a.low, a.high.min(-1));
                negative.plus(b).hull(Self::new(0, a.high))
            }
            Min => Self::new(a.low.min(b.low), a.high.min(b.high)),
            Max => Self::new(a.low.max(b.low), most),
            And if ty == Type::Bool => a.exact(Min, b, ty)?,
            Or if ty == Type::Bool => a.exact(Max, b, ty)?,
            And => Self::new(
                0,
                [a, b].iter().filter(|x| x.low >= 0).map(|x| x.high).min()?,
            ),
            Or | Xor if a.low >= 0 && b.low >= 0 => {
                Self::new(0, (most as u128 + 1).next_power_of_two() as i128 - 1)
            }
            ShiftLeft if is_count => a.corners(b, |a, count| a.checked_mul(1 << count))?,
            ShiftRight if is_count => a.corners(b, |a, count| Some(a >> count))?,
            _ => return None,
        })
    }

    /// Those of its numbers that compare in this way with one of `other`, and the reverse.
    pub fn compared(self, comparison: Comparison, other: Self) -> [Self; 2] {
        let without = |from: Self, one: Self| match one.low == one.high {
            true => Self::new(
                from.low + i128::from(from.low == one.low),
                from.high - i128::from(from.high == one.low),
            ),
            false => from,
        };
        let gap = i128::from(comparison == Comparison::Less);
        match comparison {
            Comparison::Equal => [self.meet(other); 2],
            Comparison::NotEqual => [without(self, other), without(other, self)],
            Comparison::Less | Comparison::LessOrEqual => [
                Self::new(self.low, self.high.min(other.high - gap)),
                Self::new(other.low.max(self.low + gap), other.high),
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpret::evaluate;
    use crate::ir::{Operation, ValueId};

    #[test]
    fn every_result_lies_in_its_interval() {
        use Binary::*;
        let operations = [
            Add,
            Subtract,
            Multiply,
            Divide,
            Remainder,
            FloorDivide,
            Modulo,
            FromEnd,
            Min,
            Max,
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRight,
        ];
        for ty in [Type::I8, Type::U8, Type::I64, Type::U64] {
            let all = Interval::all(ty);
            let marks = [
                all.low,
                all.low + 1,
                -7,
                -1,
                0,
                1,
                2,
                7,
                9,
                63,
                all.high - 1,
                all.high,
            ];
            let marks = Vec::from_iter(marks.into_iter().filter(|&mark| mark >= all.low));
            let spans = marks
                .iter()
                .flat_map(|&a| marks.iter().map(move |&b| Interval::new(a, b)));
            let spans = Vec::from_iter(spans.filter(|span| !span.is_empty()));
            let inside = |span: Interval| {
                marks
                    .iter()
                    .filter(move |&&m| Interval::only(m).is_within(span))
            };
            let result = |operation, numbers: [i128; 2]| {
                let known = |v: ValueId| Some(Constant::new(ty, numbers[v.index()] as u64));
                Interval::of(evaluate(operation, ty, known).unwrap())
            };
            for (&a, &b) in spans.iter().flat_map(|a| spans.iter().map(move |b| (a, b))) {
                for operation in operations
                    .into_iter()
                    .filter(|&o| o != FromEnd || ty == Type::I64)
                {
                    let bound = a.binary(operation, b, ty);
                    for (&x, &y) in inside(a).flat_map(|x| inside(b).map(move |y| (x, y))) {
                        let found =
                            result(Operation::Binary(operation, ValueId(0), ValueId(1)), [x, y]);
                        assert!(
                            found.is_within(bound),
                            "{x} {operation:?} {y} in {ty}: {bound:?}"
                        );
                    }
                }
            }
            for operation in [Unary::Negate, Unary::Not, Unary::Abs] {
                for &a in spans
                    .iter()
                    .filter(|_| ty.is_signed() || operation != Unary::Abs)
                {
                    for &x in inside(a) {
                        let found = result(Operation::Unary(operation, ValueId(0)), [x, 0]);
                        assert!(
                            found.is_within(a.unary(operation, ty)),
                            "{operation:?} {x} in {ty}"
                        );
                    }
                }
            }
        }
    }
}
