//! Trees with no declared types, as a front end for Python builds them.

use anabranch_kernel::check;
use anabranch_kernel::ir::{ArrayId, Kernel};
use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{Callee, Expr, Function, Kind, LocalId, Operator, Pattern, Type};

use crate::harness::*;

const LINE: u32 = 7;

fn node(kind: Kind) -> Expr {
    Expr::new(LINE, kind)
}

fn local(id: usize) -> Expr {
    node(Kind::Local(LocalId(id)))
}

fn first(array: usize) -> Expr {
    node(Kind::Index(
        local(array).boxed(),
        node(Kind::Integer(0)).boxed(),
    ))
}

fn times(a: Expr, b: Expr) -> Expr {
    node(Kind::Binary(Operator::Multiply, a.boxed(), b.boxed()))
}

fn assign(target: Expr, value: Expr) -> Expr {
    node(Kind::Assign(None, target.boxed(), value.boxed()))
}

/// A function of `a` and `b`, with one more variable.
fn function(name: &str, statements: Vec<Expr>) -> Function {
    let mut locals = Vec::new();
    let [a, b, _] = ["a", "b", "c"].map(|name| LocalId::new(&mut locals, name, true));
    Function {
        name: name.to_owned(),
        identity: name.to_owned(),
        file: "script.py".into(),
        line: 1,
        generics: 0,
        locals,
        parameters: [a, b].map(|id| (Pattern::Bind(id), Type::Unknown)).into(),
        result: Type::Unknown,
        body: node(Kind::Block {
            label: None,
            statements,
            value: None,
        }),
    }
}

fn kernel<Y: Scalar, X: Scalar>(statements: Vec<Expr>) -> Result<Kernel, check::Error> {
    check::check(&function("kernel", statements), &signature::<Y, X>(false))
}

#[test]
fn literals_take_the_width_that_they_meet() {
    // c = 2; c = c * product(b[0], 0.1); a[0] = c
    let product = vec![node(Kind::Return(Some(times(local(0), local(1)).boxed())))];
    let call = node(Kind::Call {
        callee: Callee::Inline(function("product", product).into()),
        types: Vec::new(),
        arguments: vec![first(1), node(Kind::Float("0.1".to_owned()))],
    });
    let two = Some(node(Kind::Integer(2)).boxed());
    let body = vec![
        node(Kind::Let(Pattern::Bind(LocalId(2)), Type::Unknown, two)),
        assign(local(2), times(local(2), call)),
        assign(first(0), local(2)),
    ];
    let single = kernel::<f32, f32>(body.clone()).unwrap();
    assert!(!single.values.contains(&anabranch_kernel::Type::F64));
    let found = launch(&single, ONE_ITEM, &[0_f32], &[0.3_f32]);
    assert_eq!(found, Ok(bits(&[2.0 * (0.3_f32 * 0.1)])));
    assert!(single.writes(ArrayId(0)) && !single.writes(ArrayId(1)));

    let found = launch(&kernel::<f64, f64>(body).unwrap(), ONE_ITEM, &[0.0], &[0.3]);
    assert_eq!(found, Ok(bits(&[2.0 * (0.3 * 0.1)])));
}

#[test]
fn mistakes_are_errors_at_their_line() {
    let store = |value| assign(first(0), value);
    let call = |name, arguments| builtin(LINE, name, None, arguments);
    let itself = node(Kind::Tuple(vec![local(2)]));
    let unset = node(Kind::Let(Pattern::Bind(LocalId(2)), Type::Unknown, None));
    for (body, words) in [
        (vec![store(first(1))], "expected `u8`, found `f32`: convert"),
        (
            vec![store(node(Kind::Integer(256)))],
            "256 does not fit `u8`",
        ),
        (vec![store(local(2))], "used before it is declared"),
        (
            vec![store(call("exp", vec![first(0)]))],
            "convert it to a float",
        ),
        (
            vec![store(call("frobnicate", vec![first(0)]))],
            "has no `frobnicate`",
        ),
        (vec![call("global_id", vec![])], "takes 1 arguments"),
        (vec![times(local(0), local(0))], "`*` does not take `[u8]`"),
        (
            vec![node(Kind::Not(first(1).boxed()))],
            "does not take a float",
        ),
        (
            vec![node(Kind::Index(first(0).boxed(), first(0).boxed()))],
            "cannot take 1 indices",
        ),
        (
            vec![node(Kind::Index(local(0).boxed(), first(1).boxed()))],
            "found `f32`",
        ),
        (vec![node(Kind::Break(None, None))], "no loop to leave"),
        (
            vec![assign(local(0), local(0))],
            "cannot be chosen or changed",
        ),
        (vec![unset, assign(local(2), itself)], "expected"),
    ] {
        let error = kernel::<u8, f32>(body).expect_err(words);
        assert!(error.message.contains(words), "{error}");
        assert_eq!(error.line.to_string(), "script.py:7");
    }
    let returns = vec![node(Kind::Return(Some(first(0).boxed())))];
    let error = kernel::<u8, f32>(returns).unwrap_err();
    assert!(error.message.contains("returns nothing"), "{error}");
}

#[test]
fn deep_trees_compile_or_are_refused() {
    let power = |exponent| {
        let product = (1..exponent).fold(first(1), |product, _| times(product, first(1)));
        kernel::<i32, i32>(vec![assign(first(0), product)])
    };
    let found = launch(&power(990).unwrap(), ONE_ITEM, &[0], &[3]);
    assert_eq!(found, Ok(bits(&[3_i32.wrapping_pow(990)])));
    assert!(power(1010).unwrap_err().message.contains("split it"));
}
