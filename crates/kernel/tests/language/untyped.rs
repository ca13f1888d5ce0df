//! Trees with no declared types, as a front end for Python builds them.

use std::sync::Arc;

use anabranch_kernel::check;
use anabranch_kernel::emit::{items, lanes};
use anabranch_kernel::ir::{ArrayId, Kernel};
use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{
    Callee, Expr, Function, Kind, LocalId, Operator, Pattern, Source, Type,
};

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
        barriers_anywhere: false,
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
        (
            vec![times(local(0), local(0))],
            "no memory for a whole array",
        ),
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

fn bind(value: Expr) -> Expr {
    let pattern = Pattern::Bind(LocalId(2));
    node(Kind::Let(pattern, Type::Unknown, Some(value.boxed())))
}

fn repeat(element: Expr, length: usize) -> Expr {
    node(Kind::Repeat(element.boxed(), length))
}

fn equal(a: Expr, b: Expr) -> Expr {
    node(Kind::Binary(Operator::Equal, a.boxed(), b.boxed()))
}

#[test]
fn the_deepest_branches_reach_every_back_end_on_a_small_stack() {
    let chain = |arms| {
        let arm = |otherwise: Option<Expr>, n| {
            let number = || node(Kind::Integer(n));
            let id = builtin(LINE, "global_id", None, vec![node(Kind::Integer(0))]);
            let (test, then) = (equal(id, number()), assign(first(0), number()));
            let otherwise = otherwise.map(Expr::boxed);
            Some(node(Kind::If(test.boxed(), then.boxed(), otherwise)))
        };
        kernel::<i32, i32>(Vec::from_iter((0..arms).fold(None, arm)))
    };
    let deepest = chain(200).unwrap();
    let back_ends = move || {
        assert_eq!(launch(&deepest, ONE_ITEM, &[7], &[7]), Ok(bits(&[0])));
        let (cpu, _) = lanes::emit(&deepest, lanes::InstructionSet::Avx2);
        for source in [cpu, items::emit(&deepest, items::Language::OpenCl)] {
            let depth = source.text.chars().scan(0, |depth, c| {
                *depth += i32::from(c == '{') - i32::from(c == '}');
                Some(*depth)
            });
            assert!((200..256).contains(&depth.max().unwrap()));
        }
    };
    let thread = std::thread::Builder::new().stack_size(1 << 20);
    thread.spawn(back_ends).unwrap().join().unwrap();
    assert!(chain(201).unwrap_err().message.contains("nest over 200"));
}

/// A call of a function that calls another twice, and so on for `levels`.
fn doubling_call(levels: usize) -> Expr {
    let tree = move || {
        let calls = (0..levels.min(1) * 2).map(|_| doubling_call(levels - 1));
        function(&format!("level {levels}"), calls.collect())
    };
    node(Kind::Call {
        callee: Callee::Device(Source(Arc::new(tree))),
        types: Vec::new(),
        arguments: vec![local(0), local(1)],
    })
}

#[test]
fn a_kernel_that_would_grow_beyond_a_limit_is_refused() {
    let after = |value, next, count| [vec![bind(value)], vec![next; count]].concat();
    let pair = node(Kind::Tuple(vec![local(2), local(2)]));
    let square = || repeat(repeat(first(1), 60_000), 60_000);
    let pairs = repeat(node(Kind::Tuple(vec![first(1); 2])), 30_000);
    let copies = |count| after(repeat(first(1), 35_000), assign(local(2), local(2)), count);
    let barrier = builtin(LINE, "barrier", None, Vec::new());
    for (body, words) in [
        (vec![doubling_call(60)], "with its calls inlined"),
        (after(first(1), bind(pair), 60), "types are too large"),
        (vec![equal(square(), square())], "at most 65536 elements"),
        (
            after(pairs, node(Kind::Reference(local(2).boxed())), 1000),
            "too large: use loops",
        ),
        (copies(1), "the limit is 100000"),
        (copies(1000), "too large: use loops"),
        (vec![barrier; 2001], "2001 barriers"),
    ] {
        let result = check::check(&function("kernel", body), &signature::<i32, i32>(true));
        let error = result.map(drop).expect_err(words);
        assert!(error.message.contains(words), "{error}");
    }
}
