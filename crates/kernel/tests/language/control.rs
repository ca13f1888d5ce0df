//! Branches, loops, jumps and the order of effects.

use anabranch_kernel::interpret::Stop;
use anabranch_kernel::ir::SiteKind;

use crate::harness::*;

/// Mixes a value into a checksum, so that order counts.
#[device(crate = anabranch_kernel)]
fn mix<T: Ordered>(sum: &mut u64, value: T) {
    *sum = sum.wrapping_mul(31).wrapping_add(u64::of(value) ^ 5);
}

macro_rules! every_range {
    ($($name:ident $ty:ty,)*) => {$(
        #[test]
        fn $name() {
            #[device(crate = anabranch_kernel)]
            fn f(y: &mut [u64], x: &[$ty]) {
                let (a, b, step) = (x[0], x[1], x[2] as u8 as usize * 2 + 1);
                for i in a..b { mix(&mut y[0], i); }
                for i in a..=b { mix(&mut y[1], i); }
                for i in (a..b).rev() { mix(&mut y[2], i); }
                for i in (a..=b).rev() { mix(&mut y[3], i); }
                for i in (a..b).step_by(step) { mix(&mut y[4], i); }
                for i in (a..=b).step_by(step) { mix(&mut y[5], i); }
                for i in (a..b).rev().step_by(step) { mix(&mut y[6], i); }
                for i in (a..=b).rev().step_by(step) { mix(&mut y[7], i); }
                for i in (a..<$ty>::MAX).step_by(2) { mix(&mut y[8], i); }
                for i in (a..100).step_by(20) { mix(&mut y[9], i); }
                for i in (<$ty>::MIN..=b).rev() { mix(&mut y[10], i); }
                for i in (3..=b).rev().step_by(4) { mix(&mut y[11], i); }
            }

            let bounds = [<$ty>::MIN, <$ty>::MIN + 1, 0, 7, <$ty>::MAX - 1, <$ty>::MAX];
            let inputs = pairs(&bounds).flat_map(|[a, b]| bounds.map(|step| [a, b, step]));
            agree(f::tree(), f, inputs);
        }
    )*};
}

every_range! {
    signed_ranges_reach_the_ends_of_their_type i8,
    unsigned_ranges_reach_the_ends_of_their_type u8,
}

#[test]
fn labels_choose_the_loop_to_leave() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u64], x: &[u64]) {
        'rows: for i in 0..6 {
            let mut j = 0;
            while j < 6 {
                j += 1;
                if j == x[0] {
                    continue;
                } else if i + j == x[1] {
                    continue 'rows;
                }
                if i * j == x[0] + x[1] {
                    break 'rows;
                }
                mix(&mut y[0], i * 10 + j);
            }
            mix(&mut y[1], i);
        }
        let mut n = x[0];
        y[2] = loop {
            n += 3;
            if n % 7 == 1 {
                break n;
            }
        };
        y[3] = 'found: {
            if x[0] > x[1] {
                break 'found 1;
            }
            2
        };
    }

    agree(f::tree(), f, pairs(&[0, 1, 2, 4, 8]));
}

#[test]
fn functions_return_early_from_anywhere() {
    #[device(crate = anabranch_kernel)]
    fn search(x: &[i32], wanted: i32) -> (bool, usize) {
        if wanted < 0 {
            return (false, 99);
        }
        let mut at = 0;
        loop {
            let element = if at < x.len() {
                x[at]
            } else {
                return (false, at);
            };
            if element == wanted {
                return (true, at);
            }
            at += 1;
        }
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[i32]) {
        let (found, at) = search(x, x[1] - 1);
        y[0] = at;
        if !found {
            return;
        }
        y[1] = 1;
    }

    agree(f::tree(), f, pairs(&[0, 1, 2]));
}

#[test]
fn effects_happen_in_rusts_order() {
    #[device(crate = anabranch_kernel)]
    fn next(state: &mut usize) -> usize {
        *state += 1;
        *state
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[usize]) {
        let mut n = x[0];
        y[next(&mut n)] = next(&mut n);
        y[next(&mut n)] += next(&mut n);
        y[10] = n + next(&mut n) * n;
        y[11] = (n > 5 && next(&mut n) > 0 || next(&mut n) > 99) as usize + n;
        // The index is out of bounds unless the test before it holds.
        y[12] = (x[0] < x.len() && x[x[0]] > 0) as usize;
        let (mut a, mut pair) = (1, (2, (3, 4)));
        (a, pair.1.0) = (pair.1.0 + a, a);
        let later;
        if pair == (2, (1, 4)) {
            y[14] = 1;
            later = a;
        } else {
            later = 0;
        }
        y[13] = later;
    }

    agree(f::tree(), f, [[0], [1], [3]]);
}

#[test]
fn a_fault_names_the_users_line() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [i32], x: &[i32]) {
        assert!(x[0] != 1, "one is not allowed");
        y[0] = 7_i32.rem_euclid(x[0] - 2);
        for _ in (0..2).step_by((x[0] - 3) as usize) {}
        let _ = x[x[0] as usize];
    }

    let kernel = compile(&f::tree(), f).unwrap();
    for (input, code, failure) in [
        (1, "assert!", Some("one is not allowed")),
        (2, "rem_euclid", Some("integer division by zero")),
        (3, "step_by", Some("a range with a step of zero")),
        (4, "let _ =", None),
    ] {
        let Err(Stop::Fault(fault)) = launch(&kernel, one_group(1), &[0], &[input]) else {
            panic!("{input} did not fault");
        };
        let site = &kernel.sites[fault.site.index()];
        assert!(source(&site.line).contains(code), "{site:?}");
        match failure {
            Some(failure) => assert_eq!(site.kind, SiteKind::Check(failure.to_owned())),
            None => assert!(matches!(site.kind, SiteKind::Access(_))),
        }
    }
}
