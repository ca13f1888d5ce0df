//! Types and values that the front ends, the IR and the launchers share.

use std::fmt;
use std::sync::Arc;

use anabranch_base::ElementType;

/// The type of a value in the IR, where a complex number is two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "named after the types")]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl Type {
    /// In bytes, as stored in an array.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The unsigned integer of its size.
    pub const fn unsigned(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// Whether it is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is an integer with a sign.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is an integer, with or without a sign.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// All the bits of its size.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - 8 * self.size())
    }

    /// The lowest and the highest value of an integer type.
    pub const fn limits(self) -> (i128, i128) {
        let count = self.mask() as i128 + 1;
        match self.is_signed() {
            true => (-count / 2, count / 2 - 1),
            false => (0, count - 1),
        }
    }
}

/// How the IR sees an [`ElementType`].
pub trait PartType {
    /// The type of its value in the IR, or of each of its two values if it is complex. An `F16`
    /// is its bits, which front ends convert.
    fn part(self) -> Type;
}

macro_rules! same_types {
    ($($name:ident),*) => {
        impl PartType for ElementType {
            #[inline]
            fn part(self) -> Type {
                match self.real() {
                    $(Self::$name => Type::$name,)*
                    _ => Type::U16,
                }
            }
        }

        impl From<Type> for ElementType {
            #[inline]
            fn from(ty: Type) -> Self {
                match ty {
                    $(Type::$name => Self::$name,)*
                }
            }
        }
    };
}

same_types!(Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64);

/// A value of a [`Type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    /// Its type.
    pub ty: Type,
    /// Its representation, in the low bits. The rest are zero, also for a negative integer.
    pub bits: u64,
}

impl Constant {
    /// The constant with these low bits.
    pub const fn new(ty: Type, bits: u64) -> Self {
        let bits = bits & ty.mask();
        Self { ty, bits }
    }
}

/// What a kernel is compiled for, of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ParameterType {
    /// One number.
    Scalar(ElementType),
    /// An array of any shape.
    Array {
        /// What it holds.
        element: ElementType,
        /// From 1 to [`MAX_AXES`](crate::launch::MAX_AXES).
        axes: usize,
        /// An axis whose stride is known to be one element. Other strides may be anything.
        unit_stride: Option<usize>,
    },
}

/// All that a kernel is specialised on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// One for each parameter.
    pub parameters: Vec<ParameterType>,
    /// Whether it is for [`Grid::Groups`](crate::launch::Grid::Groups) rather than
    /// [`Grid::Items`](crate::launch::Grid::Items).
    pub grouped: bool,
}

/// A place in the user's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// The file's path.
    pub file: Arc<str>,
    /// From 1.
    pub line: u32,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ElementType::from(*self).fmt(f)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
