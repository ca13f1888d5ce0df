//! The type of a result whose operands differ in type, by the rules of NumPy 2.
//!
//! Python's own `bool`, `int`, `float` and `complex` are *weak* (NEP 50): they have a [`Class`], and
//! take the width of what they meet. Two weak numbers give a weak one of the later class.

use crate::Class;
use crate::ElementType::{self, *};

impl ElementType {
    /// The smallest type that both are cast to safely, as `numpy.result_type` gives it.
    pub fn promote(self, other: Self) -> Self {
        let ladder = [
            Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64, Complex32,
        ];
        let found = (ladder.into_iter()).find(|to| to.holds(self) && to.holds(other));
        found.unwrap_or(Complex64)
    }

    /// The type of a result whose other operand is a weak number of class `weak`.
    pub fn promote_weak(self, weak: Class) -> Self {
        match self.class() {
            class if class >= weak => self,
            Class::Float => self.promote(Complex32),
            _ => weak.default_type(),
        }
    }

    /// Whether NumPy calls the cast from `from` safe. It says so of every integer to `f64`.
    fn holds(self, from: Self) -> bool {
        let (width, from_width) = (self.real().size(), from.real().size());
        match (from.class(), self.class()) {
            (from, to) if from > to => false,
            (Class::Bool, _) => true,
            (Class::Integer, Class::Integer) if from.is_signed() && !self.is_signed() => false,
            (Class::Integer, _) => self == from || width > from_width || self.real() == F64,
            _ => width >= from_width,
        }
    }
}

impl Class {
    /// The type that a weak number of this class takes when nothing gives it a width.
    pub const fn default_type(self) -> ElementType {
        match self {
            Self::Bool => Bool,
            Self::Integer => I64,
            Self::Float => F64,
            Self::Complex => Complex64,
        }
    }
}
