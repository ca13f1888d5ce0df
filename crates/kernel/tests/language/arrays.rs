//! Local and constant arrays, and references.

use anabranch_kernel::interpret::Stop;
use num_complex::Complex;

use crate::harness::*;

#[device(crate = anabranch_kernel)]
fn reverse<T: Scalar>(a: &mut [T]) {
    for i in 0..a.len() / 2 {
        let j = a.len() - 1 - i;
        (a[i], a[j]) = (a[j], a[i]);
    }
}

#[test]
fn local_arrays_are_values() {
    #[device(crate = anabranch_kernel)]
    fn rotated(mut a: [usize; 3], times: usize) -> [usize; 3] {
        if times == 0 {
            return a;
        }
        for _ in 0..times {
            let [p, q, r] = a;
            a = [q, r, p];
        }
        a
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[usize]) {
        let mut grid = [[7; 3]; 20];
        grid[x[0]] = [1, 2, 3];
        let copy = grid;
        reverse(&mut grid[x[1]]);
        grid[19] = rotated(grid[x[0]], x[1]);
        for k in 0..3 {
            y[k] = 10 * grid[x[0]][k] + copy[x[0]][k];
            y[3 + k] = grid[19][k];
        }
        y[6] = grid.len() + grid[0].len() + [4, x[0], 6][x[1]];
        let scratch = &mut [0; 2];
        scratch[1] = 5;
        y[7] = scratch[x[0] % 2];
        reverse(y);
    }

    agree(f::tree(), f, pairs(&[0, 1, 2]));
}

#[test]
fn constant_arrays_take_any_index() {
    const TABLE: [[i16; 2]; 3] = [[1, -2], [3, -4], [5, -6]];
    const PRIMES: &[i16] = &[2, 3, 5, 7];

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i16], x: &[usize]) {
        if x[0] > 0 {
            y[0] = TABLE[x[0]][x[1] % 2];
        }
        y[1] = TABLE[x[1]][1] + PRIMES[x[0] + 1] * PRIMES.len() as i16;
        for k in 0..4 {
            if k > 0 {
                y[2] += PRIMES[k - 1];
            }
        }
    }

    agree(f::tree(), f, pairs(&[0, 1, 2]));
    let kernel = compile(&f::tree(), f).unwrap();
    let result = launch(&kernel, one_group(1), &[0_i16; 3], &[0_usize, 3]);
    assert!(matches!(result, Err(Stop::Fault(fault)) if fault.index[0] == 3));
}

#[test]
fn each_part_of_a_complex_element_is_a_place() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [Complex<f32>], x: &[Complex<f32>]) {
        let mut local = [x[0], x[1].conj()];
        local[1].re += 1.0;
        y[0] = local[1];
        y[1].im = x[0].re;
        let element = &mut y[2];
        *element = 2.0 * x[0] - 1.0;
        *element *= x[1];
        y[3] = (1.0 - x[0]) / 3.0 + -x[1];
        y[4].re = (x[0] == x[1]) as u8 as f32 + x[0].norm_sqr();
    }

    agree(
        f::tree(),
        f,
        pairs(&[Complex::new(0.1, 0.7), Complex::new(-3.3, 0.7)]),
    );
}

#[test]
fn what_only_rust_can_do_is_refused() {
    #[device(crate = anabranch_kernel)]
    fn chooses(y: &mut [u8], x: &[u8]) {
        let (a, b) = (x[1], x[2]);
        let source = if x[0] == 0 { &a } else { &b };
        y[0] = *source;
    }

    #[device(crate = anabranch_kernel)]
    fn too_large(y: &mut [u8], _: &[u8]) {
        let buffer = [0; 100_000];
        y[0] = buffer[1];
    }

    #[device(crate = anabranch_kernel)]
    fn indexes_tuples(y: &mut [u8], x: &[u8]) {
        let pairs = [(1, 2), (3, 4)];
        y[0] = pairs[x[0] as usize].0 + pairs[0].1;
    }

    #[device(crate = anabranch_kernel)]
    fn varies_dimension(y: &mut [usize], x: &[usize]) {
        y[0] = global_id(x[0]);
    }

    refused(
        compile(&chooses::tree(), chooses),
        "let source",
        "choose an index",
    );
    refused(
        compile(&too_large::tree(), too_large),
        "let buffer",
        "as an argument",
    );
    refused(
        compile(&indexes_tuples::tree(), indexes_tuples),
        "pairs[x",
        "array of numbers",
    );
    refused(
        compile(&varies_dimension::tree(), varies_dimension),
        "global_id",
        "0, 1 or 2",
    );
}

#[test]
fn a_tuple_of_places_is_assigned_from_left_to_right() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u32], x: &[u32]) {
        let mut i = 0;
        y[i] = 1;
        (y[i + 4], i, y[i]) = (7, x[0] as usize, 5);
    }

    agree(f::tree(), f, [[0], [2]]);
}

#[test]
fn a_written_temporary_has_storage_of_its_own() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u32], x: &[usize]) {
        let seen = &mut [false, false];
        seen[x[0]] = true;
        y[0] = seen[0] as u32;
        let least = &mut [u32::MAX, u32::MAX];
        least[0] = 3;
        y[1] = least[x[0]];
        table().1[x[0]] = 20;
        table().1[x[0]] += 30;
        let element = &mut table().1[x[0]];
        *element += 10;
        (y[2], y[3]) = (*element, table().1[x[0]]);
    }

    #[device(crate = anabranch_kernel)]
    fn table() -> (u32, [u32; 2]) {
        (1, [2, 3])
    }

    agree(f::tree(), f, [[0], [1]]);
}
