//! The types of Python values in a kernel.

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

/// The type of any value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    None,
    Number(Number, Facts),
    /// A narrow integer that takes 64 bits when it must. [`super::widening`] explains it.
    Widening(Number),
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

    pub fn part(self) -> Scalar {
        self.element.part()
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
    fn join(self, new: Self) -> Self {
        Self {
            known: self.known.filter(|_| self.known == new.known),
            least: match new.least >= self.least {
                true => self.least,
                false => new.is_natural().then_some(0),
            },
            follows_id: self.follows_id || new.follows_id,
            ..self.with_role_of(new)
        }
    }
}

impl Type {
    pub fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number, _) | Self::Widening(number) => Some(*number),
            _ => None,
        }
    }

    /// Whether it may hold an integer that does not fit `narrow`, to which it is promoted.
    pub fn may_exceed(&self, narrow: Number) -> bool {
        let fits = |known| {
            let (low, high) = narrow.part().limits();
            (low..=high).contains(&known)
        };
        narrow.is_narrow_integer()
            && match self {
                Self::Number(Number::INT, facts) => match facts.known {
                    Some(known) => !fits(known),
                    None => narrow.element.size() < 4 || facts.role == Role::HugeLength,
                },
                other => matches!(other, Self::Widening(_)),
            }
    }

    /// The type of a value that is any one of `types`.
    pub fn common<'a>(types: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let mut twice = types.clone().chain(types);
        let first = twice.next()?.clone();
        Some(twice.try_fold(first, |all, ty| all.join(ty))?.unknown())
    }

    /// The type of a variable that is given `new` too. Only that is asked whether it fits: the
    /// earlier values are asked in the next pass, when they may be narrow themselves.
    pub fn join(&self, new: &Self) -> Option<Self> {
        if let Some(number) = (self.as_number().zip(new.as_number())).map(|(a, b)| a.promote(b)) {
            let is_widening = matches!(self, Self::Widening(_));
            if new.may_exceed(number) || (is_widening && number.is_narrow_integer()) {
                return Some(Self::Widening(number));
            } else if is_widening || matches!(new, Self::Widening(_)) {
                return Some(Self::Number(number, Facts::of(number)));
            }
        }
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
            Self::Number(number, facts) => Self::Number(*number, facts.unknown()),
            Self::Tuple(parts) => Self::Tuple(parts.iter().map(Self::unknown).collect()),
            other => other.clone(),
        }
    }

    /// The type of a variable that can be assigned to. An array has none.
    pub fn stored(&self) -> Option<syntax::Type> {
        match self {
            Self::None | Self::Dtype(_) => Some(syntax::Type::UNIT),
            Self::Number(number, _) => Some(number.element.into()),
            Self::Widening(_) => Some(syntax::Type::Tuple(vec![Number::INT.element.into(); 2])),
            Self::Tuple(parts) => {
                let parts = parts.iter().map(Self::stored);
                parts.collect::<Option<_>>().map(syntax::Type::Tuple)
            }
            Self::Array(_) => None,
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

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Number(number, _) | Self::Widening(number) => number.fmt(f),
            Self::Tuple(parts) => write!(f, "a tuple of {}", parts.len()),
            Self::Array(array) => {
                let (axes, name) = (array.shape.len(), array.element.numpy_name());
                write!(f, "a {axes}-D array of {name}")
            }
            Self::Dtype(number) => write!(f, "the type {number}"),
        }
    }
}
