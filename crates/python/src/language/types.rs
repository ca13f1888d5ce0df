//! The types of Python values in a kernel, and NumPy 2's promotion.

use std::fmt;

use anabranch_kernel::{ElementType, Type as Scalar, syntax};

/// The type of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub element: ElementType,
    /// Python's own `bool`, `int`, `float` or `complex`, which takes the width of what it meets.
    pub weak: bool,
}

/// In the order of promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Bool,
    Integer,
    Float,
    Complex,
}

/// What is known of an integer before the kernel runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// Its value. Computing it then has no effect.
    pub known: Option<i128>,
    /// A lower bound, as if Python's `int` never wrapped. One that has is out of every array's
    /// bounds, as its true value is.
    pub least: Option<i128>,
    /// Whether neighbouring items may have neighbouring values.
    pub follows_id: bool,
}

/// The type of any value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    None,
    Number(Number, Facts),
    Tuple(Vec<Type>),
    Array(Array),
    /// `np.float32` or `x.dtype` itself.
    Dtype(Number),
}

/// The type of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Array {
    pub element: ElementType,
    /// An argument's lengths are not known.
    pub shape: Vec<Option<usize>>,
    pub origin: Origin,
}

/// Where an array comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Argument(usize),
    /// A shared or a local array.
    Made,
    Constant,
}

impl Number {
    pub const BOOL: Self = Self::python(Class::Bool);
    pub const INT: Self = Self::python(Class::Integer);
    pub const FLOAT: Self = Self::python(Class::Float);
    pub const COMPLEX: Self = Self::python(Class::Complex);

    pub const fn python(class: Class) -> Self {
        let part = match class {
            Class::Bool => Scalar::Bool,
            Class::Integer => Scalar::I64,
            Class::Float | Class::Complex => Scalar::F64,
        };
        let complex = matches!(class, Class::Complex);
        Self {
            element: ElementType { part, complex },
            weak: true,
        }
    }

    pub fn numpy(element: impl Into<ElementType>) -> Self {
        Self {
            element: element.into(),
            weak: false,
        }
    }

    pub fn part(self) -> Scalar {
        self.element.part
    }

    pub fn class(self) -> Class {
        match self.part() {
            _ if self.element.complex => Class::Complex,
            Scalar::Bool => Class::Bool,
            Scalar::F32 | Scalar::F64 => Class::Float,
            _ => Class::Integer,
        }
    }

    pub fn is_integer(self) -> bool {
        self.class() == Class::Integer
    }

    /// Another type that is as weak as this one.
    pub fn with(self, element: impl Into<ElementType>) -> Self {
        let element = element.into();
        Self { element, ..self }
    }

    /// The lowest and the highest value of an integer type.
    pub fn limits(self) -> (i128, i128) {
        let count = 1_i128 << (8 * self.element.size());
        match self.part().is_signed() {
            true => (-count / 2, count / 2 - 1),
            false => (0, count - 1),
        }
    }

    /// NumPy 2's `result_type`.
    pub fn promote(self, other: Self) -> Self {
        let complex = self.element.complex || other.element.complex;
        let (weak, strong) = match (self.weak, other.weak) {
            (true, true) => return Self::python(self.class().max(other.class())),
            (false, false) => {
                let part = common(self.part(), other.part());
                return Self::numpy(ElementType { part, complex });
            }
            (true, false) => (self, other),
            (false, true) => (other, self),
        };
        let part = match weak.class() <= strong.class() || strong.part().is_float() {
            true => strong.part(),
            false => weak.part(),
        };
        Self::numpy(ElementType { part, complex })
    }
}

/// The smallest type that NumPy casts both to safely.
fn common(a: Scalar, b: Scalar) -> Scalar {
    use Scalar::*;
    let holds = |to: Scalar, from: Scalar| match from {
        _ if from == to || from == Bool || to == F64 => true,
        _ if from.is_float() || (from.is_signed() && !to.is_signed() && !to.is_float()) => false,
        _ => to.size() > from.size(),
    };
    let ladder = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F32];
    let found = ladder.into_iter().find(|&to| holds(to, a) && holds(to, b));
    found.unwrap_or(F64)
}

impl Facts {
    /// What holds for every value of a type.
    pub fn of(number: Number) -> Self {
        Self {
            least: (number.class() <= Class::Integer && !number.part().is_signed()).then_some(0),
            ..Self::default()
        }
    }

    pub fn exactly(value: i128) -> Self {
        Self {
            known: Some(value),
            ..Self::at_least(value)
        }
    }

    pub fn at_least(least: i128) -> Self {
        Self {
            least: Some(least),
            ..Self::default()
        }
    }

    pub fn is_natural(self) -> bool {
        self.least >= Some(0)
    }

    /// A bound that falls goes straight to zero or to none, so that passes over a loop end.
    fn join(self, new: Self) -> Self {
        Self {
            known: self.known.filter(|_| self.known == new.known),
            least: match new.least >= self.least {
                true => self.least,
                false => new.is_natural().then_some(0),
            },
            follows_id: self.follows_id || new.follows_id,
        }
    }
}

impl Type {
    /// The type of a variable that holds either.
    pub fn join(&self, new: &Self) -> Option<Self> {
        match (self, new) {
            (Self::Number(a, old), Self::Number(b, new)) => {
                let number = a.promote(*b);
                let facts = match number.is_integer() {
                    true => old.join(*new),
                    false => Facts::of(number),
                };
                let known = facts.known.filter(|_| number.weak);
                Some(Self::Number(number, Facts { known, ..facts }))
            }
            (Self::Tuple(a), Self::Tuple(b)) if a.len() == b.len() => {
                let parts = a.iter().zip(b).map(|(a, b)| a.join(b));
                parts.collect::<Option<_>>().map(Self::Tuple)
            }
            _ => (self == new).then(|| self.clone()),
        }
    }

    /// How many parts it has, at all of its levels.
    pub fn size(&self) -> usize {
        match self {
            Self::Tuple(parts) => parts.iter().map(|part| 1 + part.size()).sum(),
            _ => 0,
        }
    }

    /// For a value whose computation must not be left out.
    pub fn unknown(&self) -> Self {
        match self {
            Self::Number(number, facts) => Self::Number(
                *number,
                Facts {
                    known: None,
                    ..*facts
                },
            ),
            Self::Tuple(parts) => Self::Tuple(parts.iter().map(Self::unknown).collect()),
            other => other.clone(),
        }
    }

    /// The type of a variable that can be assigned to. An array has none.
    pub fn stored(&self) -> Option<syntax::Type> {
        match self {
            Self::None | Self::Dtype(_) => Some(syntax::Type::UNIT),
            Self::Number(number, _) => Some(number.element.into()),
            Self::Tuple(parts) => {
                let parts = parts.iter().map(Self::stored);
                parts.collect::<Option<_>>().map(syntax::Type::Tuple)
            }
            Self::Array(_) => None,
        }
    }
}

/// What NumPy calls an element type.
pub fn dtype_name(element: ElementType) -> &'static str {
    match (element.part, element.complex) {
        (Scalar::F32, true) => "complex64",
        (_, true) => "complex128",
        (Scalar::Bool, _) => "bool",
        (Scalar::I8, _) => "int8",
        (Scalar::I16, _) => "int16",
        (Scalar::I32, _) => "int32",
        (Scalar::I64, _) => "int64",
        (Scalar::U8, _) => "uint8",
        (Scalar::U16, _) => "uint16",
        (Scalar::U32, _) => "uint32",
        (Scalar::U64, _) => "uint64",
        (Scalar::F32, _) => "float32",
        (Scalar::F64, _) => "float64",
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = dtype_name(self.element);
        f.write_str(match self.weak {
            true => name.trim_end_matches(char::is_numeric),
            false => name,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Number(number, _) => number.fmt(f),
            Self::Tuple(parts) => write!(f, "a tuple of {}", parts.len()),
            Self::Array(array) => {
                let (axes, name) = (array.shape.len(), dtype_name(array.element));
                write!(f, "a {axes}-D array of {name}")
            }
            Self::Dtype(number) => write!(f, "the type {number}"),
        }
    }
}
