//! Shared arrays, barriers, shuffles and atomics.

use anabranch_kernel::{check, passes};
use num_complex::Complex;

use crate::harness::*;

/// The sum of every item's `value`.
#[device(crate = anabranch_kernel)]
fn group_sum(partial: &mut [u32], value: u32) -> u32 {
    let me = local_id(0);
    partial[me] = value;
    let mut width = local_size(0) / 2;
    barrier();
    while width > 0 {
        if me < width {
            partial[me] += partial[me + width];
        }
        barrier();
        width /= 2;
    }
    partial[0]
}

#[device(crate = anabranch_kernel)]
fn sums(y: &mut [u32], x: &[u32]) {
    let (rows, count) = (shared::<[[u32; 8]; 2]>(), x[0] as usize);
    for row in 0..count {
        y[global_id(0)] += group_sum(&mut rows[row], x[global_id(0)]);
    }
}

#[test]
fn a_device_function_takes_a_row_of_a_shared_array() {
    let kernel = compile(&sums::tree(), sums).unwrap();
    let found = launch(
        &kernel,
        one_group(8),
        &[0_u32; 8],
        &[2_u32, 1, 2, 3, 4, 5, 6, 7],
    );
    assert_eq!(found, Ok(vec![60; 8]));
    assert_eq!(kernel.arrays[2].name, "rows");
}

#[test]
fn shared_arrays_need_groups() {
    let result = check::check(&sums::tree(), &signature::<u32, u32>(false));
    refused(result, "shared::<", "needs groups");
}

#[test]
fn shuffles_give_the_same_through_shared_memory() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [Complex<f32>], x: &[Complex<f32>]) {
        let neighbour = shuffle(x[global_id(0)], lane_id() + 1);
        y[global_id(0)] = shuffle(neighbour, lane_id() + 2);
    }

    let x: Vec<_> = (0..64).map(|i| Complex::new(i as f32, -i as f32)).collect();
    let expected: Vec<_> = (0..64).map(|i| x[i / 32 * 32 + (i + 3) % 32]).collect();
    let kernel = compile(&f::tree(), f).unwrap();
    for kernel in [passes::lower_shuffles(&kernel), kernel] {
        assert_eq!(launch(&kernel, one_group(64), &x, &x), Ok(bits(&expected)));
    }
}

#[test]
fn atomics_give_the_old_value() {
    #[device(crate = anabranch_kernel)]
    fn f<T: Ordered>(y: &mut [T], x: &[T]) {
        y[1] = atomic_add(&mut y[0], x[0]);
        y[2] = atomic_min(&mut y[0], x[1]);
        y[3] = atomic_max(&mut y[0], T::ONE);
        fence();
        y[4] = atomic_compare_exchange(&mut y[0], x[1], T::of(9));
        y[5] = atomic_exchange(&mut y[0], x[0]);
    }

    #[device(crate = anabranch_kernel)]
    fn local(y: &mut [u32], _: &[u32]) {
        let mut own = [0; 2];
        y[0] = atomic_add(&mut own[0], 1);
    }

    agree(f::tree(), f, pairs(&[-2_i32, 1, 5]));
    agree(f::tree(), f, pairs(&[-2.5, 1.0, f64::NAN]));
    refused(compile(&f::tree(), f::<u8>), "atomic_add", "32 or 64 bits");
    refused(compile(&local::tree(), local), "atomic_add", "shared array");
}

/// A test for each body, which must or must not compile.
macro_rules! barriers {
    ($y:ident $x:ident $me:ident; $($name:ident: $compiles:literal { $($body:tt)* })*) => {$(
        #[test]
        #[allow(unused_variables)]
        fn $name() {
            #[device(crate = anabranch_kernel)]
            fn f($y: &mut [usize], $x: &[usize]) {
                let $me = local_id(0);
                $($body)*
                $y[$me] = 2;
            }

            match compile(&f::tree(), f) {
                Ok(_) => assert_eq!($compiles, "compiles"),
                Err(error) => {
                    assert_eq!($compiles, "diverges", "{error}");
                    assert!(error.message.contains("only some items"), "{error}");
                }
            }
        }
    )*};
}

barriers! {
    y x me;
    after_a_branch: "compiles" { if me < 3 { y[me] = 1; } barrier(); }
    in_a_branch: "diverges" { if me < 3 { barrier(); } }
    in_a_branch_on_the_group: "compiles" { if group_id(0) < x[0] { barrier(); } }
    on_an_element_of_its_own: "diverges" { if x[me] > 0 { barrier(); } }
    on_a_written_array: "diverges" { y[me] = 1; if y[0] > 0 { barrier(); } }
    on_an_atomic: "diverges" { if atomic_add(&mut y[0], 1) > 0 { barrier(); } }
    after_a_return: "compiles" { if me >= y.len() { return; } barrier(); }
    after_work_and_a_return: "compiles" { if me > 3 { y[me] = 1; return; } barrier(); }
    in_both_arms: "diverges" { if me > 3 { barrier(); return; } barrier(); }
    on_a_count_that_the_rest_agree_on: "compiles" {
        for k in 0..x[0] { if me == k { return; } barrier(); }
    }
    after_the_group_returns: "compiles" { if x.is_empty() { return; } barrier(); }
    beside_a_return: "compiles" {
        if x.is_empty() { for k in 0..9 { if me == k { return; } y[k] = 0; } } else { barrier(); }
    }
    in_a_loop_of_its_own_length: "diverges" { for _ in 0..me { barrier(); } }
    before_a_break: "diverges" { for k in 0..9 { barrier(); if me == k { break; } } }
    after_a_loop_with_a_break: "compiles" { for k in 0..9 { if me == k { break; } } barrier(); }
    before_a_continue: "compiles" {
        for k in 0..9 { barrier(); if me == k { continue; } y[me] = k; }
    }
    after_a_continue: "diverges" { for k in 0..9 { if me == k { continue; } barrier(); } }
    in_a_loop_that_a_continue_leaves: "diverges" {
        'outer: for _ in 0..9 { for k in 0..9 { barrier(); if me == k { continue 'outer; } } }
    }
    on_a_count_of_iterations: "diverges" {
        let mut n = 0;
        while n < me { n += 2; }
        if n > 4 { barrier(); }
    }
    on_what_an_earlier_iteration_set: "diverges" {
        let (mut a, mut b) = (0, 0);
        for _ in 0..x[0] { if a > 0 { barrier(); } a = b; b = me; }
    }
    a_shuffle_after_a_test: "diverges" { y[me] = (me > 0 && shuffle(me, 0) > 0) as usize; }
}

#[test]
fn a_divergent_barrier_is_reported_at_its_line() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u32], x: &[u32]) {
        if global_id(0) < y.len() {
            sums(y, x);
        }
        y[0] = 1;
    }

    refused(compile(&f::tree(), f), "barrier();", "only some items");
}
