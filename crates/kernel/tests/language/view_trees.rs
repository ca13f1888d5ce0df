//! The built-ins for views that only a front end can name, in trees with no declared types.

use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::{Kernel, SiteKind, Space, Statement};
use anabranch_kernel::syntax::{Callee, Type};
use anabranch_kernel::{Type as Scalar, check};

use crate::harness::{count, launch, one_group, signature};
use crate::trees::*;

fn try_compile(statements: Vec<Expr>) -> Result<Kernel, check::Error> {
    check::check(
        &function("kernel", 2, statements),
        &signature::<i64, i64>(true),
    )
}

fn compile(statements: Vec<Expr>) -> Kernel {
    try_compile(statements).unwrap()
}

fn run<const N: usize>(kernel: &Kernel, x: &[i64]) -> [i64; N] {
    let y = launch(kernel, one_group(1), &[0_i64; N], x).unwrap();
    std::array::from_fn(|k| y[k] as i64)
}

fn fault(kernel: &Kernel, x: &[i64]) -> SiteKind {
    match launch(kernel, one_group(1), &[0_i64; 8], x) {
        Err(Stop::Fault(fault)) => kernel.sites[fault.site.index()].kind.clone(),
        other => panic!("{other:?}"),
    }
}

/// Copies the one axis of `view` to `y`.
fn output(view: Expr) -> Expr {
    let copy = repeat(call!(len("q")), vec![set(at!("y", "k"), at!("q", "k"))]);
    block(vec![declare("q", Some(view)), copy])
}

fn local_matrix() -> Expr {
    let row = |r: i32| node(Kind::Array((0..3).map(|c| at!("x", 3 * r + c)).collect()));
    node(Kind::Array(vec![row(0), row(1)]))
}

const X: [i64; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

#[test]
fn views_of_views_reach_the_elements_that_numpy_does() {
    let matrix = || call!(reshaped("x", 3, 4));
    let view = |view| run::<3>(&compile(vec![output(view)]), &X);
    assert_eq!(view(call!(index_axis(matrix(), 1, 2))), [2, 6, 10]);
    let reversed = call!(slice_axis(matrix(), 1, 3, 2, -2));
    let turned = call!(permuted_axes(reversed, 1, 0));
    assert_eq!(view(call!(index_axis(turned.clone(), 0, 1))), [1, 5, 9]);
    let flat = call!(reshaped(turned, 6));
    assert_eq!(view(call!(slice_axis(flat, 0, 1, 3, 1))), [7, 11, 1]);
    let one = call!(index_axis("x", 0, 7));
    assert_eq!(view(call!(insert_axis(one.clone(), 0, 3))), [7; 3]);
    assert_eq!(run(&compile(vec![set(at!("y", 0), at!(one))]), &X), [7]);
}

#[test]
fn an_index_is_checked_against_the_view_and_the_array() {
    let window = || call!(slice_axis("x", 0, 1, 2, at!("x", 0)));
    let kernel = compile(vec![set(at!("y", 0), at!(window(), at!("x", 1)))]);
    assert_eq!(run(&kernel, &[2, 1, 0, 9]), [9]);
    assert_eq!(
        fault(&kernel, &[1, 2, 0, 9]),
        SiteKind::Bound("x[...]".into())
    );
    assert!(matches!(fault(&kernel, &[3, 1, 0, 9]), SiteKind::Access(_)));

    let row = call!(index_axis(call!(reshaped("x", 2, 2)), 0, at!("x", 0)));
    let unused = compile(vec![declare("p", Some(row))]);
    assert!(matches!(fault(&unused, &[2, 0, 0, 0]), SiteKind::Bound(_)));
    assert!(
        matches!(fault(&unused, &[0; 5]), SiteKind::Check(why) if why.contains("another size"))
    );
}

#[test]
fn a_local_array_stays_in_registers_behind_a_view() {
    let row = call!(index_axis(call!(reshaped("p", 3, 2)), 1, 1));
    let copy = repeat(call!(len("q")), vec![set(at!("y", "k"), at!("q", "k"))]);
    let start = [declare("p", Some(local_matrix())), declare("q", None)];
    let kernel = compile([&start[..], &[set("q", row), copy]].concat());
    assert_eq!(run(&kernel, &X), [1, 3, 5]);
    assert_eq!(kernel.arrays.len(), 2);
    assert_eq!(count(&kernel, |s| matches!(s, Statement::Loop(..))), 0);
}

#[test]
fn a_variable_holds_views_of_arrays_with_different_axes() {
    let column = call!(index_axis("q", 1, 2));
    let tail = call!(slice_axis("x", 0, 11, 3, -1));
    let kernel = compile(vec![
        declare("q", Some(local_matrix())),
        declare("p", None),
        if_zero(at!("x", 0), set("p", column), Some(set("p", tail))),
        output(call!(slice_axis("p", 0, 1, 2, -1))),
        set(at!("y", 2), cast(call!(len("p")), Scalar::I64)),
    ]);
    assert_eq!(run(&kernel, &X), [5, 2, 2]);
    assert_eq!(run(&kernel, &X.map(|x| x + 1)), [11, 12, 3]);
    assert_eq!(count(&kernel, |s| matches!(s, Statement::Check(..))), 0);
}

#[test]
fn a_variable_with_no_value_is_a_fault() {
    let used = set(at!("y", 0), at!("p", 1));
    let assigned = if_zero(at!("x", 0), set("p", "x"), None);
    let kernel = compile(vec![declare("p", None), assigned, used]);
    assert_eq!(run(&kernel, &[0, 5]), [5]);
    let failure = "`p` is used before it has a value";
    assert_eq!(fault(&kernel, &[1, 5]), SiteKind::Check(failure.into()));
}

#[test]
fn a_callee_reaches_the_kernels_arguments_and_returns_views() {
    let array = Type::Reference(Type::Array(Type::Scalar(Scalar::I64).into(), 1).into());
    let argument = |ty| {
        let position = node(Kind::Integer(1));
        Expr::typed(1, call!(argument(position)).kind, ty)
    };
    let through = |value: Expr| {
        let body = vec![node(Kind::Return(Some(value.boxed())))];
        node(Kind::Call {
            callee: Callee::Inline(function("hidden", 0, body).into()),
            types: Vec::new(),
            arguments: Vec::new(),
        })
    };
    let tail = through(call!(slice_axis(argument(array), 0, 4, 2, 1)));
    assert_eq!(run(&compile(vec![output(tail)]), &X), [4, 5]);
    let wrong = try_compile(vec![argument(Type::Scalar(Scalar::I64))]);
    assert!(wrong.unwrap_err().message.contains("no such parameter"));
}

#[test]
fn placement_counts_bytes_from_the_start_of_the_array() {
    let column = call!(index_axis("q", 1, 2));
    let tail = call!(slice_axis("x", 0, 11, 3, -1));
    let places = node(Kind::Tuple((0..3).map(|k| at!("y", k)).collect()));
    let kernel = compile(vec![
        declare("q", Some(local_matrix())),
        declare("p", Some(if_zero(at!("x", 0), column, Some(tail)))),
        set(places, call!(placement("p"))),
    ]);
    let ([first, column @ ..], [second, tail @ ..]) =
        (run::<3>(&kernel, &X), run::<3>(&kernel, &[1; 12]));
    assert_ne!(first, second);
    assert_eq!((column, tail), ([16, 24], [88, -8]));
}

fn bytes(count: u64) -> Expr {
    node(Kind::Integer(count))
}

#[test]
fn dynamic_shared_arrays_of_different_types_have_the_same_bytes() {
    let kernel = compile(vec![
        declare("p", Some(call!(dynamic_shared::<I64>(bytes(20))))),
        declare("q", Some(call!(dynamic_shared::<F32>(bytes(20))))),
        set(at!("p", 1), at!("x", 0)),
        call!(atomic_add(at!("q", 3), node(Kind::Float("0.5".into())))),
        set(at!("y", 0), at!("p", at!("x", 1))),
        set(at!("y", 1), cast(call!(len("q")), Scalar::I64)),
    ]);
    let pair = |high: f32| i64::from(high.to_bits()) << 32 | 7;
    assert_eq!(run(&kernel, &[pair(2.0), 1]), [pair(2.5), 5]);
    assert_eq!(fault(&kernel, &[0, 2]), SiteKind::Bound("p".into()));
    assert_eq!(kernel.arrays[2].space, Space::Shared(vec![5]));

    let wide = try_compile(vec![
        set(at!(call!(dynamic_shared::<U8>(bytes(8))), 0), bytes(1)),
        call!(atomic_xor(
            at!(call!(dynamic_shared::<I64>(bytes(8))), 0),
            1
        )),
    ]);
    assert!(wide.unwrap_err().message.contains("narrower `u8`"));
    let none = compile(vec![set(at!(call!(dynamic_shared::<I64>(bytes(7))), 0), 1)]);
    assert!(matches!(fault(&none, &[]), SiteKind::Bound(_)));
}

#[test]
fn an_axis_that_a_view_lacks_is_refused() {
    for (view, words) in [
        (call!(index_axis("x", 1, 0)), "a constant below 1"),
        (call!(as_view(1)), "`i64` has no `as_view`"),
        (
            call!(permuted_axes(call!(reshaped("x", 2, 2)), 0, 0)),
            "named twice",
        ),
    ] {
        let error = try_compile(vec![view]).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}
