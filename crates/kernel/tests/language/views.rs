//! Slices, `ndarray`'s views, arrays that are chosen at run time, and operations on whole views.

use std::mem::swap;
use std::panic::catch_unwind;

use anabranch_kernel::check;
use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::{SiteKind, Statement, any};
use anabranch_kernel::syntax::Function;
use ndarray::{ArrayRef1, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, NewAxis, s};
use num_complex::Complex;

use crate::harness::*;

/// Asserts that the kernel faults exactly where Rust panics, and otherwise gives the same.
#[track_caller]
fn agree_or_fail<const N: usize>(
    tree: Function,
    native: fn(&mut [i64], &[i64]),
    inputs: impl Iterator<Item = [i64; N]>,
) {
    let (kernel, mut outcomes) = (compile(&tree, native).unwrap(), [0; 2]);
    for x in inputs {
        let found = launch(&kernel, one_group(1), &[0_i64; 32], &x).ok();
        let expected = catch_unwind(|| {
            let mut y = [0; 32];
            native(&mut y, &x);
            bits(&y)
        });
        outcomes[usize::from(found.is_some())] += 1;
        assert_eq!(found, expected.ok(), "for {x:?}");
    }
    assert!(!outcomes.contains(&0), "{outcomes:?}");
}

#[device(crate = anabranch_kernel)]
fn show(y: &mut [i64], view: &ArrayRef1<i64>) {
    y[0] = view.len() as i64;
    ArrayViewMut1::from(&mut y[1..=view.len()]).assign(view);
}

const DIGITS: [i64; 5] = [3, 1, 4, 5, 9];

#[test]
fn a_slice_takes_every_kind_of_range() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i64], x: &[i64]) {
        let (a, b) = (x[1] as usize, x[2] as usize);
        let part = if x[0] == 0 {
            &DIGITS[a..b]
        } else if x[0] == 1 {
            &DIGITS[a..=b]
        } else if x[0] == 2 {
            &DIGITS[a..][..b]
        } else {
            &DIGITS[..][..=a]
        };
        y[10..][..part.len()].copy_from_slice(part);
        show(y, &ArrayView1::from(part));
        if x[0] == 3 {
            y[9] = part[b];
        }
    }

    let ends = || pairs(&[-1, 0, 1, 3, 4, 5, 6]);
    agree_or_fail(
        f::tree(),
        f,
        (0..4).flat_map(|kind| ends().map(move |[a, b]| [kind, a, b])),
    );
}

#[test]
fn s_has_the_meaning_that_it_has_in_ndarray() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i64], x: &[i64]) {
        let (all, a, b, step) = (ArrayView1::from(&DIGITS), x[1] as isize, x[2] as i32, x[3]);
        if x[0] == 0 {
            show(y, &all.slice(s![a..b as isize; step]));
        } else if x[0] == 1 {
            show(y, &all.slice(s![a..=b as isize; step]));
        } else {
            show(y, &all.slice(s![b..; step]).slice(s![a, NewAxis]));
        }
    }

    let ends = || pairs(&[-7, -6, -5, -2, -1, 0, 1, 4, 5, 6]);
    let cases = |kind, step| ends().map(move |[a, b]| [kind, a, b, step]);
    let steps = |kind| {
        [-3, -1, 0, 1, 2]
            .into_iter()
            .flat_map(move |step| cases(kind, step))
    };
    agree_or_fail(f::tree(), f, (0..3).flat_map(steps));
}

#[test]
fn views_of_a_matrix_pass_through_device_functions() {
    #[device(crate = anabranch_kernel)]
    fn line<'a, T: Number>(m: &'a ndarray::ArrayRef2<T>, k: usize) -> ArrayView1<'a, T> {
        if k < m.nrows() {
            return m.row(k);
        }
        m.index_axis(Axis(1), k - m.nrows())
    }

    #[device(crate = anabranch_kernel)]
    fn change<T: Ordered>(mut m: ArrayViewMut2<'_, T>, by: T) {
        m.column_mut(1).fill(by);
        m.slice_mut(s![-1, 1..;2])
            .assign(&ArrayView1::from(&[by + by, T::ONE]));
        let mut first = m.index_axis_mut(Axis(0), 0);
        first *= by;
        first.view_mut()[0] += T::ONE;
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i64], x: &[i64]) {
        let mut m = [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]];
        change(ArrayViewMut2::from(&mut m), x[1]);
        let view = ArrayView2::from(&m);
        show(y, &line(&view, x[0] as usize));
        y[8] = view.t()[[3, 1]] + view.view().slice(s![1.., ..;-1]).sum();
        y[9] = m[1..][1][x[0] as usize % 4] + view.t().dim().0 as i64;
    }

    agree_or_fail(f::tree(), f, (0..9).map(|k| [k, 3 - k]));
}

#[test]
fn buffers_are_swapped_in_a_loop() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u32], x: &[u32]) {
        let mut spare = [1; 32];
        let (mut from, mut to) = (&mut spare[..], y);
        for round in 0..x[0] {
            for k in 0..to.len() {
                to[k] = from[(k + 1) % from.len()] + k as u32;
            }
            if round % 2 == 0 {
                (from, to) = (to, from);
            } else {
                swap(&mut from, &mut to);
            }
        }
        let (mut a, mut b) = (from[3], to[4]);
        std::mem::swap(&mut a, &mut b);
        let chosen = if x[1] == 0 { &mut from[0] } else { &mut to[1] };
        *chosen = a + 2 * b;
    }

    agree(f::tree(), f, pairs(&[0, 1, 2, 5]));
    // Each buffer is the whole of an array, so the arrays' own checks are enough.
    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(count(&kernel, |s| matches!(s, Statement::Bound { .. })), 0);
    // The inner loop has a copy for each pair of arrays, in which no access is a branch.
    let chooses =
        |s: &Statement| matches!(s, Statement::If { otherwise, .. } if !otherwise.is_empty());
    let is_straight_copy = |s: &Statement| match s {
        Statement::Loop(_, body) => {
            any(body, |s| matches!(s, Statement::Load(..))) && !any(body, chooses)
        }
        _ => false,
    };
    assert_eq!(count(&kernel, is_straight_copy), 4);
}

#[test]
fn a_reference_in_a_tuple_is_changed_by_a_callee() {
    #[device(crate = anabranch_kernel)]
    fn advance(cursor: &mut (&[u8], u8)) {
        *cursor = (&cursor.0[1..], cursor.1 + cursor.0[0]);
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u8], x: &[u8]) {
        let mut cursor = (x, 0);
        while cursor.0[0] != 0 {
            advance(&mut cursor);
        }
        y[0] = cursor.1;
    }

    #[device(crate = anabranch_kernel)]
    fn to_a_variable(y: &mut [u8], x: &[u8]) {
        let mut total = 0;
        let mut state = (&mut total, 0);
        while x[state.1] != 0 {
            *state.0 += x[state.1];
            state.1 += 1;
        }
        y[0] = total;
    }

    let inputs = [[0, 1, 0], [4, 0, 1], [4, 5, 0]];
    agree(f::tree(), f, inputs);
    agree(to_a_variable::tree(), to_a_variable, inputs);
}

#[test]
fn a_view_of_one_array_writes_only_that() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u8], x: &[u8]) {
        let first = &mut [1, 2, 3][1..];
        first[x[0] as usize] = 7;
        let source = if x[1] == 0 { x } else { &*y };
        y[0] = source[0] + [1, 2, 3][x[0] as usize + 1] + first[0];
    }

    agree(f::tree(), f, pairs(&[0, 1]));
    assert!(
        !compile(&f::tree(), f)
            .unwrap()
            .writes(anabranch_kernel::ir::ArrayId(1))
    );
}

#[test]
fn arithmetic_on_views_has_the_bits_of_ndarray() {
    #[device(crate = anabranch_kernel)]
    fn real(y: &mut [f32], x: &[f32]) {
        let (a, b) = (ArrayView1::from(&x[..3]), ArrayView1::from(&x[3..]));
        let mut out = ArrayViewMut1::from(&mut y[..3]);
        out.assign(&(&a * 0.1 + b - 1.0 / &b));
        out /= &-&a;
        let mut m = [[0.3; 3]; 2];
        let mut view = ArrayViewMut2::from(&mut m);
        view -= &(&b * a[0]);
        view *= &a.slice(s![1.., NewAxis]);
        y[3..6].copy_from_slice(&m[1]);
        y[6] = (&a * &b).sum();
    }

    #[device(crate = anabranch_kernel)]
    fn complex(y: &mut [Complex<f64>], x: &[Complex<f64>]) {
        let a = ArrayView1::from(x);
        y[2] = a.dot(&a.slice(s![..;-1]));
        ArrayViewMut1::from(&mut y[..2]).assign(&(&a * 0.7 * x[0]));
    }

    agree(real::tree(), real, [[0.1, -0.7, 3.3, 1e-3, 9.1, -0.3]]);
    agree(
        complex::tree(),
        complex,
        pairs(&[Complex::new(0.1, 0.7), Complex::new(-3.3, 0.2)]),
    );
}

#[test]
fn small_products_stay_in_registers() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i64], x: &[i64]) {
        let (mut m, mut square) = ([[0; 2]; 2], [[0; 2]; 2]);
        m[0].copy_from_slice(&x[..2]);
        m[1].fill(x[2]);
        let m = ArrayView2::from(&m);
        ArrayViewMut2::from(&mut square).assign(&(m.dot(&m.t()) + 1));
        let product = &mut ArrayViewMut1::from(&mut y[..2]);
        *product += &ArrayView2::from(&square).dot(&ArrayView1::from(&x[1..]));
    }

    agree(f::tree(), f, [[2, -3, 5]]);
    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(kernel.arrays.len(), 2);
    let result = launch(&kernel, one_group(1), &[0_i64; 2], &[1_i64; 4]);
    assert!(failure(&kernel, result).contains("different shapes"));
}

fn failure(kernel: &anabranch_kernel::ir::Kernel, result: Result<Vec<u64>, Stop>) -> &str {
    match result {
        Err(Stop::Fault(fault)) => match &kernel.sites[fault.site.index()].kind {
            SiteKind::Check(failure) => failure,
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_formula_reads_its_target_only_in_step() {
    #[device(crate = anabranch_kernel)]
    fn scale(a: &mut ArrayRef1<i64>, step: i64) {
        a.assign(&(&a.slice(s![..;step]) * 2 + 1));
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i64], x: &[i64]) {
        y[1] = 5;
        scale(&mut ArrayViewMut1::from(y), x[0]);
    }

    agree(f::tree(), f, [[1]]);
    let kernel = compile(&f::tree(), f).unwrap();
    let result = launch(&kernel, one_group(1), &[0_i64; 2], &[-1_i64]);
    assert!(failure(&kernel, result).contains("its other elements"));
}

#[test]
fn what_needs_memory_of_its_own_is_refused() {
    #[device(crate = anabranch_kernel)]
    fn keeps(y: &mut [f32], x: &[f32]) {
        let twice = &ArrayView1::from(x) * 2.0;
        y[0] = twice[0];
    }

    #[device(crate = anabranch_kernel)]
    fn clear(y: &mut [f32]) -> f32 {
        y.fill(0.0);
        1.0
    }

    #[device(crate = anabranch_kernel)]
    fn interrupts(y: &mut [f32], _: &[f32]) {
        y[0] = (&ArrayView1::from(&*y) * 2.0 + clear(y)).sum();
    }

    #[device(crate = anabranch_kernel)]
    fn flip<'a>(a: &mut &'a [f32], b: &mut &'a [f32]) {
        swap(a, b);
    }

    #[device(crate = anabranch_kernel)]
    fn swaps_afar(y: &mut [f32], x: &[f32]) {
        let (mut a, mut b) = (&x[..1], &x[1..2]);
        flip(&mut a, &mut b);
        y[0] = a[0];
    }

    let compile = |tree| check::check(&tree, &signature::<f32, f32>(false));
    refused(
        compile(keeps::tree()),
        "let twice",
        "store it with `assign`",
    );
    refused(
        compile(interrupts::tree()),
        "clear(y)",
        "this operand first",
    );
    refused(
        compile(swaps_afar::tree()),
        "swap(a, b)",
        "swap(&mut a, &mut b)",
    );
    let _ = [keeps, interrupts, swaps_afar];
}
