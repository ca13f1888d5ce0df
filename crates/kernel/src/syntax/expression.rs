//! Expressions, which include statements.

use std::fmt;
use std::sync::Arc;

use super::{Function, LocalId, Pattern, Type};
use crate::Constant;

/// One node of the tree.
#[derive(Clone, Debug)]
pub struct Expr {
    /// What it does.
    pub kind: Kind,
    /// The target of a cast, or the type of a literal that has a suffix. The checker fills it in.
    pub ty: Type,
    /// Where it is in its function's file.
    pub line: u32,
}

impl Expr {
    /// An expression whose type is not stated.
    pub fn new(line: u32, kind: Kind) -> Self {
        Self::typed(line, kind, Type::Unknown)
    }

    /// An expression of a stated type.
    pub fn typed(line: u32, kind: Kind, ty: Type) -> Self {
        Self { kind, ty, line }
    }

    /// The same, for use as an operand.
    pub fn boxed(self) -> Box<Self> {
        Box::new(self)
    }
}

/// What an expression does. A `break` or `continue` with no label means the innermost loop.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Kind {
    /// A whole number that takes the type of the integer or float that it meets, or else `i32`.
    Integer(u64),
    /// Decimal text that takes the width of the float that it meets, or else `f64`. It is rounded
    /// once, to that width.
    Float(String),
    /// A value whose type is settled.
    Constant(Constant),
    /// A variable.
    Local(LocalId),
    /// `(a, b)`.
    Tuple(Vec<Expr>),
    /// `[a, b]`.
    Array(Vec<Expr>),
    /// `[a; n]`.
    Repeat(Box<Expr>, usize),
    /// A part of a tuple or of a complex number.
    Field(Box<Expr>, Field),
    /// An array and its index: an integer, or an array or tuple with an integer for each axis.
    Index(Box<Expr>, Box<Expr>),
    /// `&a`. Whether an array is written follows from the stores alone.
    Reference(Box<Expr>),
    /// `&mut a`, which differs in that a temporary never shares its storage with a constant.
    MutableReference(Box<Expr>),
    /// `*a`.
    Dereference(Box<Expr>),
    /// `-a`.
    Negate(Box<Expr>),
    /// `!a`.
    Not(Box<Expr>),
    /// `a + b` and the like.
    Binary(Operator, Box<Expr>, Box<Expr>),
    /// `a as` this expression's type.
    Cast(Box<Expr>),
    /// A call. `types` gives the first type parameters, or for a built-in function its `Self`.
    Call {
        callee: Callee,
        types: Vec<Type>,
        arguments: Vec<Expr>,
    },
    /// Starts variables, for the rest of the block. With no value they start as zero.
    Let(Pattern, Type, Option<Box<Expr>>),
    /// `a = b`, or with an operator `a += b`. `b` is computed first.
    Assign(Option<Operator>, Box<Expr>, Box<Expr>),
    /// Statements, and then the block's value.
    Block {
        label: Option<String>,
        statements: Vec<Expr>,
        value: Option<Box<Expr>>,
    },
    /// A condition and two branches.
    If(Box<Expr>, Box<Expr>, Option<Box<Expr>>),
    /// `while`, or with no condition `loop`.
    Loop {
        label: Option<String>,
        condition: Option<Box<Expr>>,
        body: Box<Expr>,
    },
    /// A loop over a range.
    For {
        label: Option<String>,
        counter: Pattern,
        range: Box<Range>,
        body: Box<Expr>,
    },
    /// Leaves a loop or a block with a label, and gives it a value.
    Break(Option<String>, Option<Box<Expr>>),
    /// Starts the next iteration.
    Continue(Option<String>),
    /// Leaves the function.
    Return(Option<Box<Expr>>),
    /// Faults with this text unless the condition holds.
    Assert(Box<Expr>, String),
}

macro_rules! operands {
    ($name:ident, $as_deref:ident $(, $mut:tt)?) => {
        /// Adds the expressions directly inside this one to `list`, in no particular order.
        pub(crate) fn $name<'a>(&'a $($mut)? self, list: &mut Vec<&'a $($mut)? Expr>) {
            match self {
                Self::Integer(_)
                | Self::Float(_)
                | Self::Constant(_)
                | Self::Local(_)
                | Self::Continue(_) => {}
                Self::Tuple(parts) | Self::Array(parts) => list.extend(parts),
                Self::Call { arguments, .. } => list.extend(arguments),
                Self::Repeat(a, _)
                | Self::Field(a, _)
                | Self::Reference(a)
                | Self::MutableReference(a)
                | Self::Dereference(a)
                | Self::Negate(a)
                | Self::Not(a)
                | Self::Cast(a)
                | Self::Assert(a, _) => list.push(a),
                Self::Index(a, b) | Self::Binary(_, a, b) | Self::Assign(_, a, b) => {
                    list.extend([& $($mut)? **a, b]);
                }
                Self::Let(_, _, a) | Self::Break(_, a) | Self::Return(a) => {
                    list.extend(a.$as_deref());
                }
                Self::Block { statements, value, .. } => {
                    list.extend(statements);
                    list.extend(value.$as_deref());
                }
                Self::If(a, b, c) => {
                    list.extend([& $($mut)? **a, b].into_iter().chain(c.$as_deref()));
                }
                Self::Loop { condition, body, .. } => {
                    list.extend(condition.$as_deref());
                    list.push(body);
                }
                Self::For { range, body, .. } => {
                    list.extend([& $($mut)? range.start, & $($mut)? range.end, body]);
                    list.extend(& $($mut)? range.step);
                }
            }
        }
    };
}

impl Kind {
    operands!(inner, as_deref);
    operands!(operands, as_deref_mut, mut);
}

/// `(start..end).rev().step_by(step)`. Its bounds are computed once.
#[derive(Clone, Debug)]
pub struct Range {
    /// The lowest value.
    pub start: Expr,
    /// The upper bound.
    pub end: Expr,
    /// Whether `end` belongs to it.
    pub inclusive: bool,
    /// Whether it starts from its highest value.
    pub reversed: bool,
    /// How far apart its values are, if not by 1.
    pub step: Option<Expr>,
}

/// A part of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Of a tuple.
    Position(usize),
    /// Of a complex number.
    Real,
    /// Of a complex number.
    Imaginary,
}

/// An operator with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    const SYMBOLS: [(Self, &str); 18] = [
        (Self::Add, "+"),
        (Self::Subtract, "-"),
        (Self::Multiply, "*"),
        (Self::Divide, "/"),
        (Self::Remainder, "%"),
        (Self::BitAnd, "&"),
        (Self::BitOr, "|"),
        (Self::BitXor, "^"),
        (Self::ShiftLeft, "<<"),
        (Self::ShiftRight, ">>"),
        (Self::And, "&&"),
        (Self::Or, "||"),
        (Self::Equal, "=="),
        (Self::NotEqual, "!="),
        (Self::Less, "<"),
        (Self::LessOrEqual, "<="),
        (Self::Greater, ">"),
        (Self::GreaterOrEqual, ">="),
    ];

    /// The operator that Rust writes as `symbol`.
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        let found = Self::SYMBOLS.iter().find(|(_, known)| *known == symbol);
        found.map(|&(operator, _)| operator)
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = Self::SYMBOLS.iter().find(|(operator, _)| operator == self);
        f.write_str(found.ok_or(fmt::Error)?.1)
    }
}

/// What a call calls.
#[derive(Clone, Debug)]
pub enum Callee {
    /// A function, method or constant of the language, by its name in Rust. A method's receiver is
    /// its first argument.
    Builtin(&'static str),
    /// A device function whose tree is built on demand, so that recursion ends in an error.
    Device(Source),
    /// A device function's tree, for this call alone.
    Inline(Box<Function>),
    /// A call that the front end cannot translate, and why.
    Refused(String),
}

/// Builds the tree of a device function.
#[derive(Clone)]
pub struct Source(pub Arc<dyn Fn() -> Function + Send + Sync>);

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Source")
    }
}
