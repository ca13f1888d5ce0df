//! Element types, and the type and shape of an array.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The plain numbers that arrays hold.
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
    F32,
    F64,
    /// Two `f32`.
    Complex32,
    /// Two `f64`.
    Complex64,
}

impl ElementType {
    /// In bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex32 => 8,
            Self::Complex64 => 16,
        }
    }

    /// That of the Rust type, in bytes.
    pub const fn alignment(self) -> usize {
        match self {
            Self::Complex32 => align_of::<f32>(),
            Self::I64 | Self::U64 | Self::F64 | Self::Complex64 => align_of::<f64>(),
            _ => self.size(),
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complex32 | Self::Complex64 => write!(f, "{self:?}"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// What other ranks are told about an array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub element: ElementType,
    pub shape: Vec<usize>,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.shape)
    }
}
