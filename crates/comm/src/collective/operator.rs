//! The operators of reductions, on bytes. The rules of `array/view.rs` apply.
#![allow(unsafe_code)]

use std::fmt;
use std::str::FromStr;

use half::f16;
use num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};

use crate::array::Span;
use crate::{Datatype, ElementType, Error, Result};

/// How a reduction combines the ranks' values. Arithmetic on `f16` is done in `f32`, and rounded once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The sum. Integers wrap, and for `bool` it is `Or`.
    #[default]
    Add,
    /// The sum over the number of ranks. For integers it is exact, and then rounded toward zero.
    Mean,
    /// The product. Integers wrap, and for `bool` it is `And`.
    Mul,
    /// The smallest, or a NaN.
    Min,
    /// The largest, or a NaN.
    Max,
    /// Logical for `bool`, and bitwise for integers.
    And,
    /// Logical for `bool`, and bitwise for integers.
    Or,
    /// The sum of the squares.
    SquareAdd,
}

const NAMES: [(Op, &str); 8] = [
    (Op::Add, "add"),
    (Op::Mean, "mean"),
    (Op::Mul, "mul"),
    (Op::Min, "min"),
    (Op::Max, "max"),
    (Op::And, "and"),
    (Op::Or, "or"),
    (Op::SquareAdd, "square_add"),
];

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

/// An [`Op`] as other ranks are told of it, so that `serde` stays out of the public interface.
#[derive(Serialize, Deserialize)]
pub(super) struct OpCode(pub u8);

impl fmt::Display for OpCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = NAMES.get(usize::from(self.0));
        f.write_str(named.map_or("unknown", |(_, name)| name))
    }
}

// Hidden because `anabranch` re-exports `Op`, but not this crate's error.
#[doc(hidden)]
impl FromStr for Op {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named = NAMES.iter().find(|(_, known)| *known == name);
        named.map(|(op, _)| *op).ok_or_else(|| {
            let names = NAMES.map(|(_, name)| name).join(", ");
            Error::invalid(format!(
                "the operator is {name:?}, but must be one of {names}"
            ))
        })
    }
}

/// An operator on one element type. Elements become *terms*, which are combined, and the total
/// becomes an element again. In each function the result may take the place of an operand.
#[derive(Clone, Copy)]
pub(super) struct Combiner {
    /// Of a term, in bytes.
    pub width: usize,
    /// From elements to terms, unless they are the same.
    pub load: Option<fn(Span<'_>, Span<'_>)>,
    /// From the lower and the upper members' terms to theirs together.
    pub combine: fn(Span<'_>, Span<'_>, Span<'_>),
    /// From the total of so many members to elements, unless they are the same.
    pub store: Option<fn(Span<'_>, Span<'_>, usize)>,
}

/// A number for which all bytes are a value.
trait Number: Copy {}

macro_rules! numbers {
    ($($number:ty),*) => {$(impl Number for $number {})*};
}

numbers!(
    i8, i16, i32, i64, i128, u8, u16, u32, u64, f16, f32, f64, Complex32, Complex64
);

#[inline(always)]
fn map<A: Number, B: Number>(from: Span<'_>, to: Span<'_>, function: impl Fn(A) -> B) {
    let len = from.len() / size_of::<A>();
    assert_eq!(to.len(), len * size_of::<B>());
    let (from, to) = (from.start().cast::<A>(), to.start().cast::<B>());
    for i in 0..len {
        // SAFETY: both spans have `len` numbers.
        unsafe {
            to.add(i)
                .write_unaligned(function(from.add(i).read_unaligned()))
        };
    }
}

#[inline(always)]
fn zip<T: Number>(a: Span<'_>, b: Span<'_>, to: Span<'_>, function: impl Fn(T, T) -> T) {
    assert!(a.len() == to.len() && b.len() == to.len());
    let len = to.len() / size_of::<T>();
    let [a, b, to] = [a, b, to].map(|span| span.start().cast::<T>());
    for i in 0..len {
        // SAFETY: all three spans have `len` numbers.
        unsafe {
            let value = function(a.add(i).read_unaligned(), b.add(i).read_unaligned());
            to.add(i).write_unaligned(value);
        }
    }
}

macro_rules! combining {
    ($term:ty, $combine:expr) => {
        Combiner {
            width: size_of::<$term>(),
            load: None,
            combine: |a, b, to| zip::<$term>(a, b, to, $combine),
            store: None,
        }
    };
}

macro_rules! integer {
    ($t:ty, $op:expr) => {{
        let add = combining!($t, <$t>::wrapping_add);
        Some(match $op {
            Op::Add => add,
            Op::Mul => combining!($t, <$t>::wrapping_mul),
            Op::Min => combining!($t, <$t>::min),
            Op::Max => combining!($t, <$t>::max),
            Op::And => combining!($t, |a, b| a & b),
            Op::Or => combining!($t, |a, b| a | b),
            Op::SquareAdd => Combiner {
                load: Some(|from, to| map(from, to, |x: $t| x.wrapping_mul(x))),
                ..add
            },
            Op::Mean => Combiner {
                load: Some(|from, to| map(from, to, |x: $t| i128::from(x))),
                store: Some(|from, to, n| map(from, to, |sum: i128| (sum / n as i128) as $t)),
                ..combining!(i128, i128::wrapping_add)
            },
        })
    }};
}

macro_rules! inexact {
    ($t:ty, $real:ty, $op:expr) => {{
        let add = combining!($t, |a, b| a + b);
        match $op {
            Op::Add => Some(add),
            Op::Mul => Some(combining!($t, |a, b| a * b)),
            Op::SquareAdd => Some(Combiner {
                load: Some(|from, to| map(from, to, |x: $t| x * x)),
                ..add
            }),
            Op::Mean => Some(Combiner {
                store: Some(|from, to, n| map(from, to, |sum: $t| sum / n as $real)),
                ..add
            }),
            Op::Min | Op::Max | Op::And | Op::Or => None,
        }
    }};
}

macro_rules! real {
    ($t:ty, $op:expr, $arithmetic:expr) => {
        match $op {
            Op::Min => Some(combining!($t, |a, b| if b < a || b.is_nan() {
                b
            } else {
                a
            })),
            Op::Max => Some(combining!($t, |a, b| if b > a || b.is_nan() {
                b
            } else {
                a
            })),
            _ => $arithmetic,
        }
    };
}

/// Arithmetic on `f16`, whose terms are `f32` as in NumPy's `sum`, `prod` and `mean`. The result is
/// rounded once, and is infinite only if it is too large itself.
fn through_f32(op: Op) -> Option<Combiner> {
    Some(Combiner {
        load: Some(match op {
            Op::SquareAdd => |from, to| map(from, to, |x: f16| x.to_f32() * x.to_f32()),
            _ => |from, to| map(from, to, f16::to_f32),
        }),
        store: Some(match op {
            Op::Mean => |from, to, n| map(from, to, |sum: f32| f16::from_f32(sum / n as f32)),
            _ => |from, to, _| map(from, to, f16::from_f32),
        }),
        ..inexact!(f32, f32, op)?
    })
}

impl Combiner {
    pub fn new(op: Op, element: Datatype) -> Result<Self> {
        let undefined = || Error::invalid(format!("{op} is not defined for {element}"));
        match element {
            Datatype::Number(number) => Self::of_numbers(op, number).ok_or_else(undefined),
            Datatype::Opaque(_) => Err(undefined()),
        }
    }

    fn of_numbers(op: Op, number: ElementType) -> Option<Self> {
        match number {
            ElementType::Bool => match op {
                Op::And | Op::Min | Op::Mul => Self::of_numbers(Op::Min, ElementType::U8),
                Op::Or | Op::Max | Op::Add => Self::of_numbers(Op::Max, ElementType::U8),
                Op::Mean | Op::SquareAdd => None,
            },
            ElementType::I8 => integer!(i8, op),
            ElementType::I16 => integer!(i16, op),
            ElementType::I32 => integer!(i32, op),
            ElementType::I64 => integer!(i64, op),
            ElementType::U8 => integer!(u8, op),
            ElementType::U16 => integer!(u16, op),
            ElementType::U32 => integer!(u32, op),
            ElementType::U64 => integer!(u64, op),
            ElementType::F16 => real!(f16, op, through_f32(op)),
            ElementType::F32 => real!(f32, op, inexact!(f32, f32, op)),
            ElementType::F64 => real!(f64, op, inexact!(f64, f64, op)),
            ElementType::Complex32 => inexact!(Complex32, f32, op),
            ElementType::Complex64 => inexact!(Complex64, f64, op),
        }
    }

    pub fn load(&self, elements: Span<'_>, terms: Span<'_>) {
        match self.load {
            Some(load) => load(elements, terms),
            None => terms.copy_from(elements),
        }
    }

    /// Adds the terms of `len` elements to `terms`.
    #[inline]
    pub fn append(&self, elements: Span<'_>, len: usize, terms: &mut Vec<u8>) {
        let Some(load) = self.load else {
            return elements.append_to(terms);
        };
        let start = terms.len();
        terms.resize(start + len * self.width, 0);
        load(elements, Span::writing(&mut terms[start..]));
    }

    pub fn store(&self, total: Span<'_>, elements: Span<'_>, members: usize) {
        match self.store {
            Some(store) => store(total, elements, members),
            None => elements.copy_from(total),
        }
    }
}
