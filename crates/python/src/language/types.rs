//! The types of Python values in a kernel.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use anabranch_kernel::{ElementType, syntax};

pub use super::numbers::{Class, Facts, Number, Role, Rules};
use super::tree::Function;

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
    /// A constant string, and the number by which the package finds it again.
    Text(Arc<str>, u64),
    /// A value that is kept as a tuple of these members.
    Compound(Form, Vec<Type>),
}

/// What the members of a [`Type::Compound`] mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A named tuple: its class and its fields.
    Named(Arc<str>, Arc<[String]>),
    /// A member of this enumeration: its position and its value.
    Member(Arc<str>),
    /// The start, the stop and the step.
    Slice,
    Ellipsis,
    /// The variables that it has captured, and then its defaults.
    Function(Identity),
    /// An array of so many axes. Each field is an array that has those first, and then its own.
    Records(Arc<[String]>, usize),
    /// An array whose elements, of this type, are computed from the members' when they are read.
    Lazy(Operation, Rules, Box<Type>),
}

/// A function of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Builtin(Arc<str>),
    Call(Identity),
}

/// A function that equals only itself.
#[derive(Clone)]
pub struct Identity(pub Arc<Function>);

/// The type of an array or of a view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Array {
    pub element: ElementType,
    /// An argument's lengths are not known.
    pub shape: Vec<Option<usize>>,
    /// All that it may be a view of.
    pub origins: Origins,
    /// Whether its expression has the type of an array of fixed shape, rather than of a view.
    pub is_fixed: bool,
}

/// Where an array comes from. One that the kernel makes is known by the place that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    Argument(usize),
    Local(usize),
    Shared(usize),
    /// The group's one block whose size the launch gives.
    Dynamic,
    Constant,
}

pub type Origins = BTreeSet<Origin>;

impl Origin {
    /// Whether one place in the kernel makes it.
    pub fn is_made(self) -> bool {
        matches!(self, Self::Local(_) | Self::Shared(_))
    }
}

impl Type {
    /// An array with no axes counts as its element.
    pub fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number, _) | Self::Widening(number) => Some(*number),
            Self::Array(array) if array.shape.is_empty() => Some(Number::numpy(array.element)),
            _ => None,
        }
    }

    pub fn known(&self) -> Option<i128> {
        match self {
            Self::Number(_, facts) => facts.known,
            _ => None,
        }
    }

    /// The parts of a tuple, named or not.
    pub fn parts(&self) -> Option<&[Self]> {
        match self {
            Self::Tuple(parts) | Self::Compound(Form::Named(..), parts) => Some(parts),
            _ => None,
        }
    }

    /// Whether `.name` is a field. An array's own attributes come before those of its records.
    pub fn has_field(&self, name: &str) -> bool {
        let is_own = ["shape", "size", "ndim", "flat", "T"].contains(&name);
        match self {
            Self::Compound(Form::Records(_, 1..), _) if is_own => false,
            Self::Compound(Form::Records(names, _) | Form::Named(_, names), _) => {
                names.iter().any(|field| field == name)
            }
            _ => false,
        }
    }

    /// The types directly inside it.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Tuple(members) | Self::Compound(_, members) => members,
            _ => &[],
        }
    }

    /// The same, with `change` applied to its members.
    pub fn map(&self, change: impl FnMut(&Self) -> Self) -> Self {
        self.with_members(self.members().iter().map(change).collect())
    }

    pub fn with_members(&self, members: Vec<Self>) -> Self {
        match self {
            Self::Tuple(_) => Self::Tuple(members),
            Self::Compound(form, _) => Self::Compound(form.clone(), members),
            other => other.clone(),
        }
    }

    /// The lengths that are known, for any kind of array.
    pub fn shape(&self) -> Option<Vec<Option<usize>>> {
        match self {
            Self::Array(array) => Some(array.shape.clone()),
            Self::Compound(Form::Records(_, axes), fields) => {
                Some(fields.first()?.shape()?[..*axes].to_vec())
            }
            Self::Compound(Form::Lazy(..), operands) => operands.iter().find_map(Self::shape),
            _ => None,
        }
    }

    /// 0 for what is no array.
    pub fn axes(&self) -> usize {
        self.shape().map_or(0, |shape| shape.len())
    }

    /// That of a number, or of the numbers in an array.
    pub fn element(&self) -> Option<Number> {
        match self {
            Self::Array(array) => Some(Number::numpy(array.element)),
            Self::Compound(Form::Lazy(.., element), _) => element.as_number(),
            other => other.as_number(),
        }
    }

    /// Those of all the arrays in it.
    pub fn origins(&self) -> Origins {
        match self {
            Self::Array(array) => array.origins.clone(),
            other => other.members().iter().flat_map(Self::origins).collect(),
        }
    }

    /// For `a.real`, `a.imag` or `a.view(dtype)` of an array, which are views in NumPy, that name.
    pub fn alias(&self) -> Option<&str> {
        match self {
            Self::Compound(Form::Lazy(Operation::Builtin(name), ..), operands)
                if matches!(&**name, ".real" | ".imag" | "view")
                    && (matches!(operands[0], Self::Array(_)) || operands[0].alias().is_some()) =>
            {
                Some(name)
            }
            _ => None,
        }
    }

    /// Whether it is an array whose elements are in no memory.
    pub fn is_expression(&self) -> bool {
        matches!(self, Self::Compound(Form::Lazy(..), _)) && self.alias().is_none()
    }

    /// The arrays that the expressions in it have yet to read.
    pub fn unread(&self) -> Origins {
        match self {
            _ if self.is_expression() => self.origins(),
            other => other.members().iter().flat_map(Self::unread).collect(),
        }
    }

    /// Whether it may hold an integer that does not fit `narrow`, to which it is promoted.
    pub fn may_exceed(&self, narrow: Number) -> bool {
        narrow.is_narrow_integer()
            && match self {
                Self::Number(Number::INT, facts) => match facts.known {
                    Some(known) => !narrow.holds(known),
                    None => narrow.element.size() < 4 || facts.role == Role::HugeLength,
                },
                other => matches!(other, Self::Widening(_)),
            }
    }

    /// The type of a value that is any one of `types`.
    pub fn common<'a>(types: impl Iterator<Item = &'a Self> + Clone, rules: Rules) -> Option<Self> {
        let mut twice = types.clone().chain(types);
        let first = twice.next()?.clone();
        let all = twice.try_fold(first, |all, ty| all.join(ty, rules))?;
        Some(all.unknown().with_views())
    }

    /// The type of a variable that is given `new` too. Only that is asked whether it fits: the
    /// earlier values are asked in the next pass, when they may be narrow themselves.
    pub fn join(&self, new: &Self, rules: Rules) -> Option<Self> {
        if let (Self::Array(a), Self::Array(b)) = (self, new)
            && (a.element, a.shape.len()) == (b.element, b.shape.len())
        {
            let lengths = a.shape.iter().zip(&b.shape);
            return Some(Self::Array(Array {
                element: a.element,
                shape: lengths.map(|(a, b)| a.filter(|_| a == b)).collect(),
                origins: &a.origins | &b.origins,
                is_fixed: a.is_fixed && a == b,
            }));
        }
        if let Some((a, b)) = self.as_number().zip(new.as_number()) {
            let (number, is_widening) = (rules.promote(a, b), matches!(self, Self::Widening(_)));
            if new.may_exceed(number) || (is_widening && number.is_narrow_integer()) {
                return Some(Self::Widening(number));
            }
            let facts = match (self, new) {
                (Self::Number(_, old), Self::Number(_, new)) if number.class() < Class::Float => {
                    old.join(*new)
                }
                _ => Facts::of(number),
            };
            let keeps = a == b || (number == Number::INT && a.class() == b.class());
            let known = facts.known.filter(|_| keeps);
            return Some(Self::Number(number, Facts { known, ..facts }));
        }
        let (a, b) = (self.members(), new.members());
        if self.with_members(Vec::new()) != new.with_members(Vec::new()) || a.len() != b.len() {
            return None;
        }
        let members = a.iter().zip(b).map(|(a, b)| a.join(b, rules));
        Some(self.with_members(members.collect::<Option<_>>()?))
    }

    /// How many parts it has, at all of its levels.
    pub fn size(&self) -> usize {
        self.members().iter().map(|part| 1 + part.size()).sum()
    }

    /// For a value whose computation must not be left out.
    pub fn unknown(&self) -> Self {
        match self {
            Self::Number(number, facts) => Self::Number(*number, facts.unknown()),
            // Its operands decide the type of its elements.
            Self::Compound(Form::Lazy(..), _) => self.clone(),
            other => other.map(Self::unknown),
        }
    }

    /// For a value that depends on the path taken, whose arrays have to be views.
    pub fn with_views(&self) -> Self {
        match self {
            Self::Array(array) => Self::Array(Array {
                is_fixed: false,
                ..array.clone()
            }),
            other => other.map(Self::with_views),
        }
    }

    /// The type of a variable that holds it, with its arrays as views.
    pub fn stored(&self) -> syntax::Type {
        match self {
            Self::Number(number, _) => number.computed(),
            Self::Widening(_) => syntax::Type::Tuple(vec![Number::INT.computed(); 2]),
            Self::Array(Array { element, shape, .. }) => {
                let array = syntax::Type::Array(Box::new((*element).into()), shape.len());
                syntax::Type::Reference(array.into())
            }
            other => syntax::Type::Tuple(other.members().iter().map(Self::stored).collect()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.axes();
        match self {
            Self::None => f.write_str("None"),
            Self::Number(number, _) | Self::Widening(number) => number.fmt(f),
            Self::Tuple(parts) => write!(f, "a tuple of {}", parts.len()),
            Self::Array(array) => write!(f, "a {axes}-D array of {}", array.element.numpy_name()),
            Self::Dtype(number) => write!(f, "the type {number}"),
            Self::Text(text, _) => write!(f, "the string {text:?}"),
            Self::Compound(form, _) => match form {
                Form::Named(class, _) => write!(f, "a `{class}`"),
                Form::Member(class) => write!(f, "a member of `{class}`"),
                Form::Slice => f.write_str("a slice"),
                Form::Ellipsis => f.write_str("`...`"),
                Form::Function(function) => write!(f, "the function `{function:?}`"),
                Form::Records(_, 0) => f.write_str("a record"),
                Form::Records(..) => write!(f, "a {axes}-D array of records"),
                Form::Lazy(..) => write!(f, "a {axes}-D array expression"),
            },
        }
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}
