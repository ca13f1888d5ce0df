//! Element types, and the type and shape of an array.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use anabranch_base::ElementType;
use serde::{Deserialize, Deserializer, Serialize};

/// What arrays hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Datatype {
    /// Numbers, which can be reduced too.
    Number(ElementType),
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
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let new = (size, name);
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

impl Datatype {
    pub(crate) const BYTE: Self = Self::Number(ElementType::U8);

    /// In bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Number(number) => number.size(),
            Self::Opaque(opaque) => opaque.0.0,
        }
    }

    /// That of the Rust type, in bytes.
    pub(crate) const fn alignment(self) -> usize {
        match self {
            Self::Number(number) => number.alignment(),
            Self::Opaque(_) => align_of::<u128>(),
        }
    }
}

impl From<ElementType> for Datatype {
    fn from(number: ElementType) -> Self {
        Self::Number(number)
    }
}

impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Opaque(opaque) => f.write_str(&opaque.0.1),
        }
    }
}

/// What other ranks are told about an array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub element: Datatype,
    pub shape: Vec<usize>,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.shape)
    }
}
