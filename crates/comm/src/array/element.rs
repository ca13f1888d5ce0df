//! Element types, and the type and shape of an array.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize};

/// What arrays hold.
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
    /// Bytes that can be moved, but not reduced.
    Opaque(Opaque),
}

/// The size and the name of a type that only a front end understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Opaque(&'static (usize, String));

impl Opaque {
    /// Each distinct one is kept until the process ends, so that element types can be copied.
    pub fn new(size: usize, name: String) -> Self {
        static KNOWN: Mutex<BTreeSet<&(usize, String)>> = Mutex::new(BTreeSet::new());
        let (mut known, new) = (
            KNOWN.lock().unwrap_or_else(PoisonError::into_inner),
            (size, name),
        );
        let kept = (known.get(&new).copied()).unwrap_or_else(|| Box::leak(Box::new(new)));
        known.insert(kept);
        Self(kept)
    }
}

impl<'de> Deserialize<'de> for Opaque {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(|(size, name)| Self::new(size, name))
    }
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
            Self::Opaque(opaque) => opaque.0.0,
        }
    }

    /// That of the Rust type, in bytes.
    pub(crate) const fn alignment(self) -> usize {
        match self {
            Self::Complex32 => align_of::<f32>(),
            Self::I64 | Self::U64 | Self::F64 | Self::Complex64 => align_of::<f64>(),
            Self::Opaque(_) => align_of::<u128>(),
            _ => self.size(),
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complex32 | Self::Complex64 => write!(f, "{self:?}"),
            Self::Opaque(opaque) => f.write_str(&opaque.0.1),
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
