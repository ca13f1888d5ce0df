//! Types as the source states them, and as the checker completes them.

use std::fmt;

use crate::{ElementType, ParameterType, PartType};

/// The type of an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// Not stated.
    Unknown,
    /// A type parameter of the function. Inside the checker, a type that is still being inferred.
    Variable(usize),
    /// A `bool`, an integer or a float.
    Scalar(crate::Type),
    /// Two floats.
    Complex(Box<Type>),
    /// Any values.
    Tuple(Vec<Type>),
    /// An array of this many elements, which may be such arrays themselves.
    Fixed(Box<Type>, usize),
    /// An array or a view of this many axes, perhaps none, and of any shape.
    Array(Box<Type>, usize),
    /// Another name for a variable, an array or a part of one.
    Reference(Box<Type>),
}

impl Type {
    /// The type of statements.
    pub const UNIT: Self = Self::Tuple(Vec::new());

    /// The types directly inside this one.
    pub(crate) fn inner(&self) -> &[Self] {
        match self {
            Self::Unknown | Self::Variable(_) | Self::Scalar(_) => &[],
            Self::Tuple(parts) => parts,
            Self::Complex(inner)
            | Self::Fixed(inner, _)
            | Self::Array(inner, _)
            | Self::Reference(inner) => std::slice::from_ref(inner),
        }
    }

    /// This type with `change` applied to those directly inside it.
    pub(crate) fn map(&self, mut change: impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::Unknown | Self::Variable(_) | Self::Scalar(_) => self.clone(),
            Self::Complex(part) => Self::Complex(change(part).into()),
            Self::Tuple(parts) => Self::Tuple(parts.iter().map(change).collect()),
            Self::Fixed(element, length) => Self::Fixed(change(element).into(), *length),
            Self::Array(element, axes) => Self::Array(change(element).into(), *axes),
            Self::Reference(target) => Self::Reference(change(target).into()),
        }
    }

    /// What it refers to, or else itself.
    pub(crate) fn target(&self) -> &Self {
        match self {
            Self::Reference(target) => target,
            other => other,
        }
    }

    pub(crate) fn is_array(&self) -> bool {
        matches!(self, Self::Fixed(..) | Self::Array(..))
    }

    /// What is inside all of its arrays, and the length of each of their axes if that is fixed.
    pub(crate) fn axes(&self) -> (&Self, Vec<Option<usize>>) {
        let (inner, own) = match self {
            Self::Fixed(inner, length) => (inner, vec![Some(*length)]),
            Self::Array(inner, axes) => (inner, vec![None; *axes]),
            _ => return (self, Vec::new()),
        };
        let (element, rest) = inner.axes();
        (element, [own, rest].concat())
    }

    /// What an array would store for it, if it is a single number or a `bool`.
    pub(crate) fn element(&self) -> Option<ElementType> {
        match self {
            Self::Scalar(ty) => Some((*ty).into()),
            Self::Complex(part) => match **part {
                Self::Scalar(crate::Type::F32) => Some(ElementType::Complex32),
                Self::Scalar(crate::Type::F64) => Some(ElementType::Complex64),
                _ => None,
            },
            _ => None,
        }
    }
}

impl From<ElementType> for Type {
    fn from(element: ElementType) -> Self {
        match element.is_complex() {
            true => Self::Complex(Self::Scalar(element.part()).into()),
            false => Self::Scalar(element.part()),
        }
    }
}

impl From<ParameterType> for Type {
    fn from(parameter: ParameterType) -> Self {
        match parameter {
            ParameterType::Scalar(element) => element.into(),
            ParameterType::Array { element, axes, .. } => {
                Self::Reference(Self::Array(Box::new(element.into()), axes).into())
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown | Self::Variable(_) => f.write_str("_"),
            Self::Scalar(ty) => ty.fmt(f),
            Self::Complex(part) => write!(f, "Complex<{part}>"),
            Self::Tuple(parts) => {
                let parts: Vec<_> = parts.iter().map(Self::to_string).collect();
                write!(f, "({})", parts.join(", "))
            }
            Self::Fixed(element, length) => write!(f, "[{element}; {length}]"),
            Self::Array(element, 1) => write!(f, "[{element}]"),
            Self::Array(element, axes) => write!(f, "ArrayRef{axes}<{element}>"),
            Self::Reference(target) => write!(f, "&{target}"),
        }
    }
}
