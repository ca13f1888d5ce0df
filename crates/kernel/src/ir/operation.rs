//! The operations that compute a value and do nothing else.

use super::{ArrayId, ValueId, VariableId};
use crate::Constant;

/// How a value is computed. Its type is in [`Program::values`](super::Program::values).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Operation {
    /// A literal.
    Constant(Constant),
    /// The scalar parameter at `position`, or with `part` 1 its imaginary part.
    Parameter { position: usize, part: u8 },
    /// What a variable holds now.
    Get(VariableId),
    /// An id or a size along dimension 0, 1 or 2, as a `U64`.
    Id(Id, u8),
    /// How many dimensions the launch named, as a `U64`.
    WorkDim,
    /// The length of an array's axis, as a `U64`.
    Length(ArrayId, u8),
    /// The result has the operand's type.
    Unary(Unary, ValueId),
    /// The operands and the result have one type.
    Binary(Binary, ValueId, ValueId),
    /// The operands have one type, and the result is a `Bool`. With a NaN only `NotEqual` holds.
    Compare(Comparison, ValueId, ValueId),
    /// `a * b + c` on floats, rounded once.
    MulAdd(ValueId, ValueId, ValueId),
    /// A function of one or two floats. One that takes a single float is given it twice.
    /// [`expand_maths`](crate::passes::expand_maths) spells it out for the back ends.
    Maths(Maths, ValueId, ValueId),
    /// `if a { b } else { c }`.
    Select(ValueId, ValueId, ValueId),
    /// As Rust's `as`: integers wrap, floats round to nearest, and a float becomes an integer by
    /// truncating and saturating, with NaN as 0. `Bool` becomes 0 or 1, and nothing becomes `Bool`.
    Cast(ValueId),
    /// The same bits, between a float and an integer of its size.
    Reinterpret(ValueId),
}

/// One of the functions that `docs/kernel-maths.md` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Maths(u8);

impl Maths {
    /// About how many operations one becomes.
    pub const OPERATIONS: usize = 50;
    const TAKING_TWO: usize = 4;
    const NAMES: [&str; 28] = [
        "atan2", "fmod", "hypot", "powf", "acos", "acosh", "asin", "asinh", "atan", "atanh",
        "cbrt", "cos", "cosh", "erf", "erfc", "exp", "exp2", "exp_m1", "gamma", "ln", "ln_1p",
        "ln_gamma", "log10", "log2", "sin", "sinh", "tan", "tanh",
    ];

    /// The function that Rust calls `name`. `%` is called `fmod`.
    pub fn named(name: &str) -> Option<Self> {
        let position = Self::NAMES.iter().position(|&known| known == name)?;
        Some(Self(position as u8))
    }

    /// What Rust calls it.
    pub fn name(self) -> &'static str {
        Self::NAMES[usize::from(self.0)]
    }

    /// Whether it has a second operand.
    pub fn takes_two(self) -> bool {
        usize::from(self.0) < Self::TAKING_TWO
    }
}

/// Where an item is in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "named after the language's functions")]
pub enum Id {
    Global,
    Local,
    Group,
    GlobalSize,
    LocalSize,
    NumGroups,
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Integers wrap.
    Negate,
    /// Of a `Bool`, or of each bit of an integer.
    Not,
    /// Of a float or a signed integer, which wraps.
    Abs,
    /// Correctly rounded.
    Sqrt,
    /// Of a float.
    Floor,
    /// Of a float.
    Ceil,
    /// Of a float, towards zero.
    Truncate,
    /// Of a float, to the nearest whole number, and on a tie to the even one.
    RoundEven,
}

/// An operation on two values. Integers wrap, and floats are correctly rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// Of numbers.
    Add,
    /// Of numbers.
    Subtract,
    /// Of numbers.
    Multiply,
    /// Integers truncate. `x / 0` is 0, after the front end's check, and `MIN / -1` is `MIN`.
    Divide,
    /// Of integers, with the sign of the first. `x % 0` and `MIN % -1` are 0.
    Remainder,
    /// Of integers, rounded down, as in NumPy. `x // 0` is 0, and `MIN // -1` is `MIN`.
    FloorDivide,
    /// Of integers, with the sign of the second, as in NumPy. `x % 0` is 0.
    Modulo,
    /// Of an `I64` index and a length: their sum if that is from 0 to below the length, and
    /// otherwise the index. So a negative index counts from the end.
    FromEnd,
    /// `if b < a || a is NaN { b } else { a }`: a NaN loses, and of equals the first wins.
    Min,
    /// `if b > a || a is NaN { b } else { a }`.
    Max,
    /// Of integers or `Bool`s.
    And,
    /// Of integers or `Bool`s.
    Or,
    /// Of integers or `Bool`s.
    Xor,
    /// The count is taken modulo the type's width.
    ShiftLeft,
    /// The count is taken modulo the type's width. A signed integer keeps its sign.
    ShiftRight,
}

/// A comparison of two values. `Bool`s can only be equal or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

/// What an atomic statement stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// The old value plus the operand.
    Add,
    /// [`Binary::Min`] of the old value and the operand.
    Min,
    /// [`Binary::Max`] of the old value and the operand.
    Max,
    /// Of integers: the bits that both have.
    And,
    /// Of integers: the bits that either has.
    Or,
    /// Of integers: the bits that only one has.
    Xor,
    /// The operand.
    Exchange,
    /// The operand, if the old value has the same bits as this one.
    CompareExchange(ValueId),
}

impl Binary {
    /// Whether it gives a quotient or a remainder.
    pub fn is_division(self) -> bool {
        matches!(
            self,
            Self::Divide | Self::Remainder | Self::FloorDivide | Self::Modulo
        )
    }
}

impl Atomic {
    /// How it combines the old value with the operand, unless it exchanges them.
    pub fn binary(self) -> Option<Binary> {
        Some(match self {
            Self::Add => Binary::Add,
            Self::Min => Binary::Min,
            Self::Max => Binary::Max,
            Self::And => Binary::And,
            Self::Or => Binary::Or,
            Self::Xor => Binary::Xor,
            Self::Exchange | Self::CompareExchange(_) => return None,
        })
    }
}
