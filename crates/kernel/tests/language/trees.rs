//! Shorthand for trees with no declared types. Text names a variable, and a number is an `i64`.

pub use anabranch_kernel::ElementType;
pub use anabranch_kernel::rust::__private::builtin;
pub use anabranch_kernel::syntax::{Expr, Kind};

use anabranch_kernel::syntax::{Function, LocalId, Operator, Pattern, Range, Type};
use anabranch_kernel::{Constant, Type as Scalar};

/// The output, the input and some variables.
const NAMES: [&str; 8] = ["y", "x", "p", "q", "k", "a", "b", "c"];

pub fn node(kind: Kind) -> Expr {
    Expr::new(1, kind)
}

pub fn id(name: &str) -> LocalId {
    LocalId(NAMES.iter().position(|known| *known == name).unwrap())
}

pub trait IntoExpr {
    fn expr(self) -> Expr;
}

impl IntoExpr for Expr {
    fn expr(self) -> Expr {
        self
    }
}

impl IntoExpr for &str {
    fn expr(self) -> Expr {
        node(Kind::Local(id(self)))
    }
}

impl IntoExpr for i32 {
    fn expr(self) -> Expr {
        node(Kind::Constant(Constant::new(Scalar::I64, self as u64)))
    }
}

macro_rules! call {
    ($name:ident $(::<$owner:ident>)? ($($argument:expr),*)) => {{
        let owner = None$(.or(Some(ElementType::$owner.into())))?;
        builtin(1, stringify!($name), owner, vec![$($argument.expr()),*])
    }};
}

macro_rules! at {
    ($array:expr $(, $index:expr)*) => {{
        let index = node(Kind::Tuple(vec![$($index.expr()),*]));
        node(Kind::Index($array.expr().boxed(), index.boxed()))
    }};
}

pub(crate) use {at, call};

pub fn set(target: impl IntoExpr, value: impl IntoExpr) -> Expr {
    node(Kind::Assign(
        None,
        target.expr().boxed(),
        value.expr().boxed(),
    ))
}

pub fn declare(name: &str, value: Option<Expr>) -> Expr {
    let pattern = Pattern::Bind(id(name));
    node(Kind::Let(pattern, Type::Unknown, value.map(Expr::boxed)))
}

pub fn cast(value: Expr, ty: Scalar) -> Expr {
    Expr::typed(1, Kind::Cast(value.boxed()), Type::Scalar(ty))
}

pub fn block(statements: Vec<Expr>) -> Expr {
    node(Kind::Block {
        label: None,
        statements,
        value: None,
    })
}

pub fn if_zero(test: Expr, then: Expr, otherwise: Option<Expr>) -> Expr {
    let test = node(Kind::Binary(
        Operator::Equal,
        test.boxed(),
        0.expr().boxed(),
    ));
    node(Kind::If(
        test.boxed(),
        then.boxed(),
        otherwise.map(Expr::boxed),
    ))
}

/// `for k in 0..end`.
pub fn repeat(end: Expr, body: Vec<Expr>) -> Expr {
    let range = Range {
        start: 0.expr(),
        end: cast(end, Scalar::I64),
        inclusive: false,
        reversed: false,
        step: None,
    };
    node(Kind::For {
        label: None,
        counter: Pattern::Bind(id("k")),
        range: range.into(),
        body: block(body).boxed(),
    })
}

pub fn function(name: &str, parameters: usize, statements: Vec<Expr>) -> Function {
    let mut locals = Vec::new();
    let ids = NAMES.map(|name| LocalId::new(&mut locals, name, true));
    let parameter = |&id| (Pattern::Bind(id), Type::Unknown);
    Function {
        name: name.to_owned(),
        identity: name.to_owned(),
        file: "script.py".into(),
        line: 1,
        generics: 0,
        locals,
        parameters: ids[..parameters].iter().map(parameter).collect(),
        result: Type::Unknown,
        body: block(statements),
        barriers_anywhere: false,
    }
}
