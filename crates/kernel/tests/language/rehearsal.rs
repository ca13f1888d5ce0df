//! A rehearsal finds only the races that the checker does.

use anabranch_kernel::interpret::Stop;
use anabranch_kernel::launch::Grid;
use proptest::prelude::*;
use proptest::strategy::ValueTree;

use crate::harness::*;

/// Updates one element in each round. `x` chooses the element, the guards and the barriers.
#[device(crate = anabranch_kernel)]
fn varied(y: &mut [u32], x: &[usize]) {
    let tile = shared::<[u32; 16]>();
    let (i, me) = (global_id(0), local_id(0));
    for k in (me..16).step_by(local_size(0)) {
        tile[k] = 0;
    }
    barrier();
    for round in 0..x[0] {
        let at = (i * x[1] + round * x[2]) / (1 + x[3] / 4) + group_id(0) * x[4];
        let is_chosen = if x[5] < 3 {
            me == (round * x[5]) % local_size(0)
        } else if x[5] == 3 {
            y[200 + i] > 0
        } else {
            i >= x[6]
        };
        'update: {
            if !is_chosen || (x[7] == 0 && y[200 + i] == 0) {
                break 'update;
            }
            if x[8] < 3 {
                tile[at % 16] += 1;
            } else {
                y[at] += 1;
            }
        }
        if x[9] > 1 {
            barrier();
        }
    }
    if x[10] == 0 && y[200 + i] == 0 {
        return;
    }
    y[230 + if x[11] == 0 { group_id(0) } else { i }] += 1;
}

#[test]
fn each_race_that_it_finds_is_real() {
    let kernel = compile(&varied::tree(), varied).unwrap();
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let cases = (prop::array::uniform12(0..7_usize), 1..4_u64, 1..5_u64);
    let (mut found, mut missed, mut correct) = (0, 0, 0);
    for _ in 0..3000 {
        let (x, groups, size) = cases.new_tree(&mut runner).unwrap().current();
        let grid = Grid::Groups {
            dimensions: 1,
            groups: [groups, 1, 1],
            size: [size, 1, 1],
        };
        let y = [0_u32; 256];
        match (
            rehearse(&kernel, grid, &y, &x),
            launch(&kernel, grid, &y, &x),
        ) {
            (Some(_), Err(Stop::Hazard(what))) if what.contains("data race") => found += 1,
            (None, Err(Stop::Hazard(_))) => missed += 1,
            (None, Ok(_)) => correct += 1,
            outcomes => panic!("{x:?} on {grid:?}: {outcomes:?}"),
        }
    }
    assert!(
        found > 2 * missed && correct > 1000,
        "{found} {missed} {correct}"
    );
}
