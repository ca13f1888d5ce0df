//! What the checking interpreter reports, and what it must not.

use anabranch::kernel::*;
use anabranch::{Device, ErrorKind, InOut, Launch, Result, ndarray::Ix1};

use crate::{assert_fails, marked_line, runtime};

/// Runs a kernel on 64 zeros and a flag.
fn check(launch: Launch<(InOut<u32, Ix1>, bool)>, flag: bool) -> Result {
    runtime(2).launch(launch.on(Device::Checker), (&mut [0; 64], flag))
}

#[kernel]
fn reverse(x: &mut [u32], wait: bool) {
    let tile = shared::<[u32; 8]>();
    let me = local_id(0);
    tile[me] = x[global_id(0)];
    barrier();
    let other = tile[7 - me]; // read
    if wait {
        barrier();
    }
    tile[me] = other; // overwrite
    x[global_id(0)] = tile[me];
}

#[test]
fn a_missing_barrier_is_a_race() {
    check(reverse().groups(2, 8), true).unwrap();
    let lines = [
        marked_line!("hazards.rs", "read"),
        marked_line!("hazards.rs", "overwrite"),
    ];
    let words = [
        "\"reverse\"",
        "`tile[3]`",
        "item 3 writes",
        "item 4 reads",
        &lines[0],
        &lines[1],
        "barrier",
    ];
    assert_fails(
        check(reverse().groups(2, 8), false),
        ErrorKind::Hazard,
        &words,
    );
}

#[test]
fn shared_memory_starts_unset() {
    let words = [
        "`tile[7]` has not been set",
        &marked_line!("hazards.rs", "read"),
    ];
    assert_fails(
        check(reverse().groups(1, 7), true),
        ErrorKind::Hazard,
        &words,
    );
}

#[kernel]
fn set_by_first_group(x: &mut [u32], by_all: bool) {
    let cell = shared::<[u32; 1]>();
    if by_all || group_id(0) == 0 {
        cell[0] = 1;
    }
    x[group_id(0)] = cell[0];
}

#[test]
fn shared_memory_does_not_carry_over_to_the_next_group() {
    check(set_by_first_group().groups(2, 1), true).unwrap();
    let result = check(set_by_first_group().groups(2, 1), false);
    assert_fails(
        result,
        ErrorKind::Hazard,
        &["`cell[0]` has not been set when item 1 reads"],
    );
}

#[kernel]
fn shift(x: &mut [u32], wrap_in_group: bool) {
    let next = if wrap_in_group {
        global_id(0) ^ 1
    } else {
        global_id(0) + 1
    };
    let value = x[next];
    barrier();
    x[global_id(0)] = value;
}

#[test]
fn a_barrier_does_not_order_groups() {
    check(shift().groups(1, 8), false).unwrap();
    check(shift().groups(2, 8), true).unwrap();
    let words = [
        "`x[8]`",
        "item 7 reads",
        "item 8 writes",
        "different groups",
    ];
    assert_fails(
        check(shift().groups(2, 8), false),
        ErrorKind::Hazard,
        &words,
    );
}

#[kernel]
fn count(x: &mut [u32], peek: bool) {
    atomic_add(&mut x[0], 1);
    if peek && global_id(1) == 2 {
        x[1 + global_id(0)] = x[0];
    }
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    check(count().forall((2, 3)), false).unwrap();
    let words = [
        "`x[0]`",
        "item (0, 0) updates it atomically",
        "item (0, 2) reads",
    ];
    assert_fails(
        check(count().forall((2, 3)), true),
        ErrorKind::Hazard,
        &words,
    );
}

#[kernel]
fn overwrite_after_shuffle(x: &mut [u32], wait: bool) {
    let seen = shuffle(x[0], 0);
    if wait {
        barrier();
    }
    if local_id(0) == 0 {
        x[0] = seen + 1;
    }
}

#[test]
fn a_shuffle_orders_no_memory() {
    check(overwrite_after_shuffle().groups(1, 32), true).unwrap();
    let result = check(overwrite_after_shuffle().groups(1, 32), false);
    assert_fails(result, ErrorKind::Hazard, &["`x[0]`", "item 0 writes"]);
}

/// The last item to arrive adds up what all have written.
#[kernel]
fn last_one_sums(x: &mut [u32], fenced: bool) {
    x[2 + global_id(0)] = 5;
    if fenced {
        fence();
    }
    if atomic_add(&mut x[0], 1) as usize == global_size(0) - 1 {
        fence();
        for i in 0..global_size(0) {
            x[1] += x[2 + i];
        }
    }
}

#[test]
fn fences_around_an_atomic_order_groups() {
    check(last_one_sums().groups(4, 2), true).unwrap();
    let result = check(last_one_sums().groups(4, 2), false);
    assert_fails(
        result,
        ErrorKind::Hazard,
        &["`x[2]`", "item 0 writes", "item 7 reads"],
    );
}
