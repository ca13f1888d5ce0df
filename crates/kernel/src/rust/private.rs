//! What the expansions of the two attributes name.

#[path = "names.rs"]
pub mod names;

use std::any::Any;
use std::sync::Arc;

use num_complex::Complex;

pub use crate::syntax::*;

use super::Scalar;
use crate::{Constant, ElementType, PartType};

/// Implemented by a type that has the name of a device function.
pub trait Device: 'static {
    /// Builds the function's tree.
    fn tree() -> Function;
}

/// Implemented by a type that has the name of a function that kernels can call. Going through the
/// type leaves paths, imports and visibility to `rustc`. `F` is what the name means as a value, which
/// is another function where one shadows it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this function",
    label = "not a device function",
    note = "mark its definition with `#[device]`, and give it a name that no `*` import has"
)]
pub trait Callable<F> {
    /// What a call of `function` calls.
    fn callee(function: F) -> Callee;
}

/// A type that suits a function's type parameter at position `N`. With these, a generic function
/// can be compared with another.
pub trait Sample<const N: usize> {
    /// That type.
    type Type;
}

/// `callee` if `written` is one of the functions that are `meant`.
pub fn if_same(written: &dyn Any, meant: &[&dyn Any], name: &str, callee: Callee) -> Callee {
    match meant
        .iter()
        .any(|&meant| meant.type_id() == written.type_id())
    {
        true => callee,
        false => Callee::Refused(format!(
            "a kernel cannot call this function, which only hides the `{name}` that it can: mark \
             its definition with `#[device]`, and give it another name"
        )),
    }
}

/// Stands in for the type that `std::mem::swap` does not bring with it.
#[derive(Debug)]
pub enum Swap {}

impl Sample<0> for Swap {
    type Type = i32;
}

#[diagnostic::do_not_recommend]
impl<F: 'static + Fn(&mut i32, &mut i32)> Callable<F> for Swap {
    fn callee(function: F) -> Callee {
        if_same(
            &function,
            &[&std::mem::swap::<i32>],
            "swap",
            Callee::Builtin("swap"),
        )
    }
}

/// A call of a device function.
pub fn device<D: Device>() -> Callee {
    Callee::Device(Source(Arc::new(D::tree)))
}

/// A type that a kernel can name, or have constants of.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use the type `{Self}`",
    note = "use numbers, `bool`, `Complex`, and tuples or arrays of them"
)]
pub trait Data {
    /// The type in the tree.
    fn ty() -> Type;

    /// An expression that gives this value.
    fn expression(&self, line: u32) -> Expr;
}

/// While a tree is built, each of the user's variables is bound to its id. So `rustc` decides what
/// a name means, with its own rules of shadowing and hygiene.
impl Data for LocalId {
    fn ty() -> Type {
        Type::Unknown
    }

    fn expression(&self, line: u32) -> Expr {
        Expr::new(line, Kind::Local(*self))
    }
}

/// While a tree is built, a device function's type parameter at position `N` is an alias of this.
#[derive(Debug)]
pub enum Open<const N: usize> {}

impl<const N: usize> Data for Open<N> {
    fn ty() -> Type {
        Type::Variable(N)
    }

    fn expression(&self, _: u32) -> Expr {
        match *self {}
    }
}

/// The `Complex` of `Complex::new`, which `make` calls with literals. Those are `f64` unless an alias
/// says otherwise, and the checker gives them the same default.
pub fn complex<T: Scalar>(_make: fn() -> Complex<T>) -> Type {
    Type::Complex(Box::new(match T::TYPE {
        ElementType::F64 => Type::Unknown,
        part => part.into(),
    }))
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Data for T {
    fn ty() -> Type {
        T::TYPE.into()
    }

    fn expression(&self, line: u32) -> Expr {
        let ty = T::TYPE.part();
        let part = |bits| Expr::new(line, Kind::Constant(Constant { ty, bits }));
        let [real, imaginary] = self.bits().map(part);
        match T::TYPE.is_complex() {
            true => builtin(line, "new", Some(Self::ty()), vec![real, imaginary]),
            false => real,
        }
    }
}

fn elements<T: Data>(elements: &[T], line: u32) -> Expr {
    let ty = Type::Fixed(T::ty().into(), elements.len());
    let elements = elements.iter().map(|element| element.expression(line));
    Expr::typed(line, Kind::Array(elements.collect()), ty)
}

impl<T: Data, const N: usize> Data for [T; N] {
    fn ty() -> Type {
        Type::Fixed(T::ty().into(), N)
    }

    fn expression(&self, line: u32) -> Expr {
        elements(self, line)
    }
}

impl<T: Data> Data for &[T] {
    fn ty() -> Type {
        Type::Reference(Type::Array(T::ty().into(), 1).into())
    }

    fn expression(&self, line: u32) -> Expr {
        Expr::new(line, Kind::Reference(elements(self, line).boxed()))
    }
}

macro_rules! tuples {
    ($(($($part:ident $position:tt),*))*) => {$(
        impl<$($part: Data),*> Data for ($($part,)*) {
            fn ty() -> Type {
                Type::Tuple(vec![$($part::ty()),*])
            }

            fn expression(&self, line: u32) -> Expr {
                Expr::new(line, Kind::Tuple(vec![$(self.$position.expression(line)),*]))
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// A call of a built-in function, whose `Self` may be stated.
pub fn builtin(line: u32, name: &'static str, owner: Option<Type>, arguments: Vec<Expr>) -> Expr {
    let call = Kind::Call {
        callee: Callee::Builtin(name),
        types: owner.into_iter().collect(),
        arguments,
    };
    Expr::new(line, call)
}

/// A whole number that the source only implies, such as the axis of `row`.
pub fn integer(line: u32, number: u64) -> Expr {
    Expr::new(line, Kind::Integer(number))
}

/// `value as isize`, which is how `s!` reads each of its numbers.
pub fn signed(value: Expr) -> Expr {
    Expr::typed(
        value.line,
        Kind::Cast(value.boxed()),
        ElementType::I64.into(),
    )
}

/// `left + right`, `left += right` and the like.
pub fn infix(line: u32, symbol: &str, left: Box<Expr>, right: Box<Expr>) -> Expr {
    let kind = match Operator::from_symbol(symbol) {
        Some(operator) => Kind::Binary(operator, left, right),
        None => {
            let operator = symbol.strip_suffix('=').and_then(Operator::from_symbol);
            Kind::Assign(
                Some(operator.expect("Rust has no other operator")),
                left,
                right,
            )
        }
    };
    Expr::new(line, kind)
}
