//! The plain numbers that arrays hold.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The type of a number, or of an array's elements. All-zero bytes are a value of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "named after the types")]
pub enum ElementType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    /// Two `f32`, the real part first.
    Complex32,
    /// Two `f64`, the real part first.
    Complex64,
}

/// What sort of number a type is, whatever its width. Promotion goes down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "named after the sorts")]
pub enum Class {
    Bool,
    Integer,
    Float,
    Complex,
}

use ElementType::*;

impl ElementType {
    /// Every type.
    pub const ALL: [Self; 14] = [
        Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, Complex32, Complex64,
    ];

    /// In bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | Complex32 => 8,
            Complex64 => 16,
        }
    }

    /// That of the Rust type, in bytes.
    pub const fn alignment(self) -> usize {
        match self.real().size() {
            8 => align_of::<f64>(),
            size => size,
        }
    }

    /// What sort of number it is.
    #[inline]
    pub const fn class(self) -> Class {
        match self {
            Bool => Class::Bool,
            I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 => Class::Integer,
            F16 | F32 | F64 => Class::Float,
            Complex32 | Complex64 => Class::Complex,
        }
    }

    /// Whether it is an integer with a sign.
    pub const fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether it has a real and an imaginary part.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self.class(), Class::Complex)
    }

    /// 1, or 2 for a complex number.
    #[inline]
    pub const fn parts(self) -> usize {
        1 + self.is_complex() as usize
    }

    /// The type of each part of a complex number. Any other type is its own.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Complex32 => F32,
            Complex64 => F64,
            _ => self,
        }
    }

    /// What Rust calls it. Stored cost models are filed under these names, so they cannot change.
    pub const fn name(self) -> &'static str {
        self.names()[0]
    }

    /// What NumPy calls it. NumPy counts the bits of both parts of a complex number.
    pub const fn numpy_name(self) -> &'static str {
        self.names()[1]
    }

    const fn names(self) -> [&'static str; 2] {
        match self {
            Bool => ["bool", "bool"],
            I8 => ["i8", "int8"],
            I16 => ["i16", "int16"],
            I32 => ["i32", "int32"],
            I64 => ["i64", "int64"],
            U8 => ["u8", "uint8"],
            U16 => ["u16", "uint16"],
            U32 => ["u32", "uint32"],
            U64 => ["u64", "uint64"],
            F16 => ["f16", "float16"],
            F32 => ["f32", "float32"],
            F64 => ["f64", "float64"],
            Complex32 => ["Complex<f32>", "complex64"],
            Complex64 => ["Complex<f64>", "complex128"],
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
