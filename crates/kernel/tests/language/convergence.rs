//! Barriers, shuffles and ballots that only some items reach. Every launch is checked for races.

use anabranch_kernel::ir::{Kernel, Statement};
use anabranch_kernel::syntax::Function;
use anabranch_kernel::{check, passes};

use crate::harness::*;

fn anywhere(mut tree: Function) -> Kernel {
    tree.barriers_anywhere = true;
    check::check(&tree, &signature::<usize, usize>(true)).unwrap()
}

fn run(kernel: &Kernel, items: usize, x: &[usize]) -> Vec<usize> {
    let y = launch(kernel, one_group(items as u64), &vec![0_usize; items], x);
    y.unwrap().into_iter().map(|y| y as usize).collect()
}

fn barriers(kernel: &Kernel) -> usize {
    count(kernel, |s| matches!(s, Statement::Barrier(_)))
}

#[test]
fn items_that_have_returned_miss_a_barrier() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[usize]) {
        let (me, tile) = (local_id(0), shared::<[usize; 8]>());
        if me >= x.len() {
            tile[me] = 100;
            return;
        }
        tile[me] = x[me];
        barrier();
        y[me] = tile[me + 1];
    }

    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(run(&kernel, 5, &[1, 2, 3]), [2, 3, 100, 0, 0]);
    assert_eq!(barriers(&kernel), 1);
}

#[test]
fn a_counted_loop_after_a_return_takes_one_vote() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[usize]) {
        let (me, n, tile) = (local_id(0), x.len(), shared::<[usize; 8]>());
        if me < n {
            let (mut value, mut k) = (x[me], 1);
            // With no items this would go on for ever.
            while k != n {
                tile[me] = value;
                barrier();
                value = tile[(me + 1) % n];
                barrier();
                k += 1;
            }
            y[me] = value;
        }
    }

    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(run(&kernel, 5, &[1, 2, 3]), [3, 1, 2, 0, 0]);
    assert_eq!(run(&kernel, 2, &[]), [0, 0]);
    let votes_inside = |s: &Statement| match s {
        Statement::Loop(_, body) => {
            anabranch_kernel::ir::any(body, |s| matches!(s, Statement::Atomic { .. }))
        }
        _ => false,
    };
    assert_eq!(count(&kernel, votes_inside), 0);
}

#[test]
fn a_loop_goes_round_until_its_last_item_leaves() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[usize]) {
        let (me, tile) = (local_id(0), shared::<[usize; 4]>());
        for i in (me..x.len()).step_by(local_size(0)) {
            tile[me] = x[i];
            barrier();
            y[me] += tile[0];
            barrier();
        }
    }

    let kernel = compile(&f::tree(), f).unwrap();
    assert_eq!(run(&kernel, 3, &[1, 0, 0, 10, 0, 0, 100]), [111, 11, 11]);
    // One more clears the vote's counters.
    assert_eq!(barriers(&kernel), 3);
}

#[test]
fn the_arms_of_a_branch_meet_at_their_barriers() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], _: &[usize]) {
        let (me, tile) = (local_id(0), shared::<[usize; 4]>());
        let mut found;
        if me < 2 {
            tile[me] = 10 + me;
            barrier();
            found = tile[me + 2];
        } else {
            tile[me] = 20 + me;
            barrier();
            found = tile[me - 2];
            barrier();
            found += 100;
        }
        y[me] = found;
    }

    refused(compile(&f::tree(), f), "barrier();", "only some items");
    assert_eq!(run(&anywhere(f::tree()), 4, &[]), [22, 23, 110, 111]);
}

#[test]
fn a_lane_that_is_not_there_gives_zero() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], _: &[usize]) {
        let me = local_id(0);
        if me != 2 {
            y[me] = shuffle(me + 10, me + 1);
        }
        y[me] += 100;
    }

    let kernel = anywhere(f::tree());
    for kernel in [passes::lower_shuffles(&kernel), kernel] {
        assert_eq!(run(&kernel, 5, &[]), [111, 100, 100, 114, 100]);
    }
}

#[test]
fn a_ballot_has_the_lanes_that_come_to_it() {
    #[device(crate = anabranch_kernel)]
    fn in_turn(y: &mut [usize], _: &[usize]) {
        let me = local_id(0);
        y[me] = ballot(me.is_multiple_of(3)) as usize;
        if me % 2 == 1 {
            y[me] += (ballot(true) as usize) << 32;
        }
    }

    #[device(crate = anabranch_kernel)]
    fn at_once(y: &mut [usize], _: &[usize]) {
        let me = local_id(0);
        y[me] = if me < 3 {
            ballot(true)
        } else {
            ballot(me != 4)
        } as usize;
    }

    let y = run(&compile(&in_turn::tree(), in_turn).unwrap(), 36, &[]);
    assert_eq!(y[..2], [0x4924_9249, 0xaaaa_aaaa_4924_9249]);
    assert_eq!(y[32..34], [0b10, 0b1010 << 32 | 0b10]);
    assert_eq!(
        run(&anywhere(at_once::tree()), 6, &[]),
        [7, 7, 7, 40, 40, 40]
    );
}

#[test]
fn a_ballot_is_not_the_barrier_that_the_other_arm_waits_at() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], _: &[usize]) {
        let (me, tile) = (local_id(0), shared::<[usize; 2]>());
        if me < 2 {
            tile[me] = ballot(true) as usize + me;
            barrier();
        } else {
            barrier();
            y[me] = tile[me - 2];
        }
    }

    assert_eq!(run(&anywhere(f::tree()), 4, &[]), [0, 0, 3, 4]);
}

/// Items share nothing here, so each must do what it would with no barriers.
macro_rules! tangle {
    ($name:ident, $($barrier:tt)*) => {
        #[device(crate = anabranch_kernel)]
        fn $name(x: &[usize], me: usize) -> usize {
            let (mut trace, mut bits, mut agreed) = (0_usize, x[me], 0);
            'outer: for i in 0..x.len() {
                let mut inner = 0;
                'middle: loop {
                    (trace, bits) = (trace.wrapping_mul(31) ^ agreed, bits.rotate_right(3));
                    inner += 1;
                    if inner == 4 {
                        break;
                    }
                    'block: {
                        if bits % 8 == 0 {
                            break 'block;
                        }
                        for k in 0..bits % 4 {
                            $($barrier)*
                            trace ^= k + x[k];
                            if bits % 32 == 7 && k == 1 {
                                continue 'outer;
                            }
                        }
                        agreed += 1;
                        if i == 2 {
                            continue 'middle;
                        }
                        $($barrier)*
                    }
                    if bits % 8 == 5 {
                        for k in 0..i {
                            $($barrier)*
                            trace += k;
                        }
                        break;
                    } else if bits % 64 == 6 {
                        $($barrier)*
                        return trace;
                    }
                    for k in 0..3 {
                        if bits % 128 == k + 17 {
                            break 'outer;
                        }
                    }
                }
                trace ^= inner;
                $($barrier)*
            }
            trace ^ agreed
        }
    };
}

#[test]
fn any_tangle_of_jumps_keeps_its_meaning() {
    tangle!(alone,);
    tangle!(together, barrier(););

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [usize], x: &[usize]) {
        let trace = together(x, local_id(0));
        barrier();
        y[local_id(0)] = trace;
    }

    let kernel = anywhere(f::tree());
    for seed in 0..60 {
        let x = Vec::from_iter((0..5).map(|n| random_bits(seed, n) as usize));
        let items = 1 + seed as usize % 5;
        assert_eq!(
            run(&kernel, items, &x),
            Vec::from_iter((0..items).map(|me| alone(&x, me)))
        );
    }
}
