//! The types of numbers, what is known of them, and the two sets of rules that combine them.

use std::fmt;

pub use anabranch_base::Class;
use anabranch_kernel::{ElementType, PartType, Type as Scalar, syntax};

/// The type of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub element: ElementType,
    /// Python's own `bool`, `int`, `float` or `complex`, which takes the width of what it meets.
    pub weak: bool,
}

/// Whose types a function's operations give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rules {
    #[default]
    NumPy,
    /// No number takes the width of another, and integers are computed in 64 bits.
    Numba,
}

/// What is known of an integer or a bool before the kernel runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// Its value. Computing it then has no effect.
    pub known: Option<i128>,
    /// A lower bound, as if Python's `int` never wrapped. One that has is out of every array's
    /// bounds, as its true value is.
    pub least: Option<i128>,
    pub role: Role,
}

/// What a Python `int` is computed from. Any but `Other` widens a type that it does not fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    #[default]
    Other,
    /// An id, or what a loop counts up to an id or a length.
    Position,
    Length,
    /// Only this widens 32-bit integers, since widening takes several times as long.
    HugeLength,
}

impl Number {
    pub const BOOL: Self = Self::python(Class::Bool);
    pub const INT: Self = Self::python(Class::Integer);
    pub const FLOAT: Self = Self::python(Class::Float);
    pub const COMPLEX: Self = Self::python(Class::Complex);

    pub const fn python(class: Class) -> Self {
        Self {
            element: class.default_type(),
            weak: true,
        }
    }

    pub fn numpy(element: impl Into<ElementType>) -> Self {
        Self {
            element: element.into(),
            weak: false,
        }
    }

    /// What it is computed in. A float16 has its own bits only in arrays and arguments.
    pub fn part(self) -> Scalar {
        match self.element {
            ElementType::F16 => Scalar::F32,
            element => element.part(),
        }
    }

    /// The type of its expressions.
    pub fn computed(self) -> syntax::Type {
        match self.element {
            ElementType::F16 => syntax::Type::Scalar(Scalar::F32),
            element => element.into(),
        }
    }

    pub fn is_unsigned(self) -> bool {
        self.is_integer() && !self.part().is_signed()
    }

    /// Whether it is an integer type that has `value`.
    pub fn holds(self, value: i128) -> bool {
        let (low, high) = self.part().limits();
        self.is_integer() && (low..=high).contains(&value)
    }

    pub fn class(self) -> Class {
        self.element.class()
    }

    pub fn is_integer(self) -> bool {
        self.class() == Class::Integer
    }

    pub fn is_narrow_integer(self) -> bool {
        self.is_integer() && self.element.size() < 8
    }

    /// A Python float, in place of an integer or a bool.
    pub fn inexact(self) -> Self {
        match self.class() < Class::Float {
            true => Self::FLOAT,
            false => self,
        }
    }

    /// Another type that is as weak as this one.
    pub fn with(self, element: impl Into<ElementType>) -> Self {
        let element = element.into();
        Self { element, ..self }
    }

    /// NumPy 2's `result_type`.
    pub fn promote(self, other: Self) -> Self {
        match (self.weak, other.weak) {
            (true, true) => Self::python(self.class().max(other.class())),
            (true, false) => Self::numpy(other.element.promote_weak(self.class())),
            (false, true) => Self::numpy(self.element.promote_weak(other.class())),
            (false, false) => Self::numpy(self.element.promote(other.element)),
        }
    }
}

impl Rules {
    /// `number` as these rules have it. Numba's int64 is Python's `int`, so that it has facts.
    pub fn adopt(self, number: Number) -> Number {
        match self {
            Self::NumPy => number,
            Self::Numba => Number {
                weak: number.element == ElementType::I64,
                ..number
            },
        }
    }

    /// The type that holds both.
    pub fn promote(self, a: Number, b: Number) -> Number {
        match self {
            Self::NumPy => a.promote(b),
            Self::Numba => self.adopt(Number::numpy(a.element.promote(b.element))),
        }
    }

    /// The type in which the operator `name` computes.
    pub fn arithmetic(self, name: &str, a: Number, b: Number) -> Number {
        // Numba's operators take uint16 for too wide for a float32.
        let widened = |number: Number| match (self, number.element) {
            (Self::Numba, ElementType::U16) => number.with(Scalar::U32),
            _ => number,
        };
        let (common, classes) = (self.promote(widened(a), widened(b)), (a.class(), b.class()));
        match (self, name, common.class()) {
            (_, "&" | "|" | "^", Class::Bool) => common,
            (_, "/", Class::Bool | Class::Integer) => common.with(Scalar::F64),
            (Self::NumPy, _, Class::Bool) if common.weak => Number::INT,
            (Self::NumPy, "+" | "*" | "-", Class::Bool) => common,
            (Self::NumPy, _, Class::Bool) => common.with(Scalar::I8),
            (Self::NumPy, ..) => common,
            (_, "**", _) if classes == (Class::Float, Class::Integer) => a,
            _ if classes.0.max(classes.1) > Class::Integer => common,
            (_, "/", _) => Number::numpy(Scalar::F64),
            _ if a.is_unsigned() && (b.is_unsigned() || matches!(name, "<<" | ">>")) => {
                Number::numpy(Scalar::U64)
            }
            _ => Number::INT,
        }
    }
}

impl Facts {
    /// What holds for every value of a type.
    pub fn of(number: Number) -> Self {
        let is_unsigned = number.class() <= Class::Integer && !number.part().is_signed();
        Self::at_least(is_unsigned.then_some(0))
    }

    pub fn exactly(value: i128) -> Self {
        Self {
            known: Some(value),
            ..Self::at_least(value)
        }
    }

    pub fn at_least(least: impl Into<Option<i128>>) -> Self {
        Self {
            least: least.into(),
            ..Self::default()
        }
    }

    /// The same, for a value that is computed from `source` too.
    pub fn with_role_of(mut self, source: Self) -> Self {
        self.role = self.role.max(source.role);
        self
    }

    /// The same, without the value.
    pub fn unknown(mut self) -> Self {
        self.known = None;
        self
    }

    pub fn is_natural(self) -> bool {
        self.least >= Some(0)
    }

    /// A bound that falls goes straight to zero or to none, so that passes over a loop end.
    pub fn join(self, new: Self) -> Self {
        Self {
            known: self.known.filter(|_| self.known == new.known),
            least: match new.least >= self.least {
                true => self.least,
                false => new.is_natural().then_some(0),
            },
            ..self.with_role_of(new)
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.element.numpy_name();
        f.write_str(match self.weak {
            true => name.trim_end_matches(char::is_numeric),
            false => name,
        })
    }
}
