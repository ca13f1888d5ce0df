//! Several items may not read and write one element, and a `write` that is read has its old values.

use anabranch::kernel::*;
use anabranch::ndarray::{Array1, Array2, ArrayRef2, Ix1};
use anabranch::{Array, Codelet, Device, DeviceKind, ErrorKind, Result, Write};

use crate::{assert_fails, marked_line, runtime};

#[track_caller]
fn assert_races(result: Result, element: &str) {
    assert_fails(
        result,
        ErrorKind::Hazard,
        &["data race", element, "atomic_add"],
    );
}

#[kernel]
fn total(s: &mut [f32], x: &[f32], n: usize) {
    let i = global_id(0);
    if i < n {
        s[0] += x[i]; // total
    }
}

#[test]
fn a_plain_sum_is_refused_on_every_device_unless_one_item_makes_it() {
    let (rt, x) = (runtime(2), vec![1.0; 1000]);
    for device in rt.devices() {
        let mut s = [0.0];
        for _ in 0..20 {
            (rt.launch(total().forall(1).on(device), (&mut s, &x, 1000))).unwrap();
            (rt.launch(total().forall(1000).on(device), (&mut s, &x, 1))).unwrap();
        }
        assert_eq!(s, [40.0]);
        for launch in [total().forall(1000), total().groups(4, 250)].repeat(6) {
            let result = rt.launch(launch.on(device), (&mut s, &x, 1000));
            let line = marked_line!("races.rs", "total");
            assert_fails(result, ErrorKind::Hazard, &["`s[0]`", &line, "atomic_add"]);
            let result = rt.flow(|f| {
                let (s, x) = (f.array(&mut s[..]), f.array(&x));
                f.launch(launch.on(device), (s, x, 2));
                Ok(())
            });
            assert_races(result, "`s[0]`");
        }
        assert!(device == Device::Checker || s == [40.0], "{device}");
    }
}

#[device]
fn add_to(place: &mut f32, value: f32) {
    *place += value;
}

#[kernel]
fn row_sums(y: &mut [f32], a: &ArrayRef2<f32>) {
    add_to(&mut y[global_id(0)], a[[global_id(0), global_id(1)]]);
}

#[kernel]
fn group_sums(s: &mut [f32], x: &[f32]) {
    s[group_id(0)] += x[global_id(0)];
}

#[test]
fn it_depends_on_the_launch() {
    let (rt, a, mut y) = (runtime(1), Array2::ones((4, 3)), [0.0; 4]);
    rt.launch(row_sums().forall((4, 1)), (&mut y, &a)).unwrap();
    assert_races(rt.launch(row_sums().forall((4, 3)), (&mut y, &a)), "`y[0]`");
    rt.launch(group_sums().groups(4, 1), (&mut y, &[1.0; 8]))
        .unwrap();
    assert_races(
        rt.launch(group_sums().groups(4, 2), (&mut y, &[1.0; 8])),
        "`s[0]`",
    );
    assert_eq!(y, [2.0; 4]);
}

/// Launches each body on 4 groups of 64, with `x` as a permutation and `y` as zeros.
macro_rules! cases {
    (|$y:ident, $x:ident, $i:ident, $me:ident| $($name:ident $races:literal $body:block)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            #[allow(unused_variables, unused_braces)]
            fn case($y: &mut [usize], $x: &[usize]) {
                let ($i, $me) = (global_id(0), local_id(0));
                $body
            }

            let x = Vec::from_iter((0..256).map(|i| i * 37 % 256));
            let launch = case().groups(4, 64).on(Device::Interpreter);
            let result = runtime(1).launch(launch, (&mut [0; 512], &x));
            match $races {
                true => assert_races(result, "both read it and write it"),
                false => result.unwrap(),
            }
        }
    )*};
}

cases! { |y, x, i, me|
    a_maximum_races true { y[0] = max(y[0], x[i]); }
    a_tested_maximum_races true { if x[i] > y[0] { y[0] = x[i]; } }
    a_count_of_changed_elements_races true { y[1 + i] += x[i]; if y[1 + i] > 9 { y[0] += 1; } }
    an_append_races true { if y[0] < 100 { y[1 + y[0]] = i; y[0] += 1; } }
    a_count_races true { if x[i] > 50 { y[0] += 1; } }
    a_histogram_races true { y[x[i] % 10] += 1; }
    an_interior_races true { if i == 0 || i == 255 { return; } y[0] += x[i]; }
    the_second_half_races true { if i >= 128 { y[0] += x[i]; } }
    pairs_race true { y[i / 2] += x[i]; }
    neighbours_race true { y[i] += 1; y[i + 1] += 1; }
    a_sliding_window_races true { for k in 0..x.len() { y[i + k] += x[k]; } }
    a_strided_loop_races true { for k in (i..x.len()).step_by(global_size(0)) { y[0] += x[k]; } }
    a_sum_kept_in_a_variable_races true {
        let mut sum = y[0];
        for k in 0..x.len() { sum += x[k]; }
        y[0] = sum;
    }
    a_common_temporary_races true { y[300] = x[i]; y[i] = y[300] * 2; }
    a_shared_sum_races true {
        let sum = shared::<[usize; 1]>();
        if me == 0 { sum[0] = 0; }
        barrier();
        sum[0] += x[i];
    }
    the_leaders_of_groups_race true {
        let partial = shared::<[usize; 64]>();
        partial[me] = x[i];
        let mut width = 32;
        while width > 0 {
            barrier();
            if me < width { partial[me] += partial[me + width]; }
            width /= 2;
        }
        if me == 0 { y[0] += partial[0]; }
    }

    one_item_may_update false { if i == 0 { y[0] += 1; } }
    the_one_match_may_update false { if x[i] == 37 { y[0] += 1; } }
    a_permutation_may_scatter false { y[x[i]] += 1; }
    a_flag_may_be_set false { y[0] = 1; y[1] |= 4; y[2 + i] = y[0]; }
    a_flag_may_be_tested_first false { if y[0] == 0 { y[0] = 1; } }
    any_item_may_claim false { if y[x[i] % 4] < 1 { y[x[i] % 4] = i; } }
    a_search_may_reach_a_node_twice false { if y[1 + i % 4] == 0 { y[1 + i % 4] = y[0] + 1; } }
    all_may_raise_to_one_bound false { y[0] = max(y[0], x.len()); }
    all_may_store_and_read_one_value false { y[0] = y[1] + 1; y[2 + i] = y[0]; }
    an_item_sees_its_own_stores false { y[1 + i] = i; if y[1 + i] == 0 { y[0] += 1; } }
    an_item_sees_its_own_atomics false { atomic_add(&mut y[1 + i], i); if y[1 + i] == 0 { y[0] += 1; } }
    an_item_sees_its_groups_stores false {
        y[8 + i] = me;
        barrier();
        if y[8 + (i ^ 1)] == 0 { y[group_id(0)] += 1; }
    }
    any_item_may_win false { y[0] = i; }
    each_leader_may_update_its_own false { if me == 0 { y[group_id(0)] += 1; } }
    an_empty_loop_updates_nothing false { for _ in x.len()..256 { y[0] += 1; } }
    items_may_take_turns false {
        for turn in 0..64 {
            if me == turn { y[group_id(0)] += x[i]; }
            barrier();
        }
    }
    all_may_store_what_they_read_before_a_barrier false {
        let old = y[group_id(0)];
        barrier();
        y[group_id(0)] = old + 1;
    }
    the_first_to_arrive_may_update false { if atomic_add(&mut y[1], 1) == 0 { y[0] += 1; } }
    a_lock_may_guard_an_update false {
        while atomic_compare_exchange(&mut y[1], 0, 1) != 0 {}
        fence();
        y[0] += 1;
        fence();
        atomic_exchange(&mut y[1], 0);
    }
}

#[kernel]
fn histogram(h: &mut [u32], bins: &[u32]) {
    h[bins[global_id(0)] as usize] += 1;
}

#[test]
fn a_histogram_is_refused_also_where_the_host_cannot_see_its_bins() {
    let (rt, bins) = (runtime(2), Vec::from_iter((0..1000).map(|i| i % 256)));
    for device in rt.devices() {
        let count = |items: usize| {
            rt.flow(|f| {
                let (h, bins) = (f.array(Array1::<u32>::zeros(256)), f.array(&bins));
                f.launch(histogram().forall(items).on(device), (h, bins));
                f.read(h, |h| h.sum())
            })
        };
        assert_eq!(count(256).unwrap(), 256);
        assert_races(count(1000).map(drop), "`h");
    }
}

#[kernel]
fn increment(x: &mut [f32]) {
    x[global_id(0)] += 1.0;
}

#[kernel]
fn increment_atomically(x: &mut [f32]) {
    atomic_add(&mut x[global_id(0)], 1.0);
}

#[test]
fn a_write_that_is_read_gets_the_old_values() {
    let rt = runtime(2);
    let codelet = Codelet::<Write<Array<f32, Ix1>>>::new("increment")
        .kernel("kernel", |x, ()| (increment().forall(x.shape()), (x,)));
    for device in rt.devices() {
        let mut x = vec![5.0; 4];
        rt.flow(|f| {
            let x = f.array(&mut x);
            for kernel in [increment(), increment_atomically()] {
                f.launch(kernel.forall(4).on(device), (x.write(),));
                f.task(x.update(), |mut x| x *= 2.0);
            }
            f.with()
                .on_kinds(&[device.kind()])
                .call(&codelet, x.write(), ());
            f.launch(increment().forall(4).on(device), (x,));
            f.with()
                .on_kinds(&[DeviceKind::Cpu])
                .call(&codelet, x.write(), ());
            Ok(())
        })
        .unwrap();
        assert_eq!(x, [29.0; 4], "{device}");
    }
}

#[test]
fn a_write_that_is_read_gets_the_old_values_from_another_rank() {
    let each = anabranch::ranks::InProcess::new(2).run(|world| {
        runtime(1).distributed_flow(world, |f| {
            let x = f.empty_array::<f32, Ix1>(4)?;
            f.with().on_rank(0).task(x.write(), |mut x| x.fill(5.0));
            f.with()
                .on_rank(1)
                .launch(increment().forall(4), (x.write(),));
            f.read(x, |x| x.sum())
        })
    });
    assert_eq!(each.unwrap(), [24.0; 2]);
}

#[kernel]
fn running_count(x: &mut [f32]) {
    x[0] = 1.0;
    for k in 1..x.len() {
        x[k] = x[k - 1] + 1.0;
    }
}

#[kernel]
fn clear_and_add(x: &mut [f32]) {
    x[global_id(0)] = 0.0;
    for _ in 0..x.len() {
        x[global_id(0)] += 1.0;
    }
}

#[test]
fn a_kernel_may_read_what_it_has_written_of_new_data() {
    let rt = runtime(2);
    for device in rt.devices() {
        let sums = rt.flow(|f| {
            let (new, half_new) = (f.empty_array(4)?, f.empty_array(4)?);
            let half = f.split(half_new, 2)?[0];
            f.task(half.write(), |mut half| half.fill(9.0));
            f.launch(running_count().forall(1).on(device), (new.write(),));
            f.launch(clear_and_add().forall(4).on(device), (half_new.write(),));
            Ok([f.read(new, |x| x.sum())?, f.read(half_new, |x| x.sum())?])
        });
        assert_eq!(sums.unwrap(), [10.0, 16.0], "{device}");
    }
}

#[test]
fn the_checker_reports_a_read_of_new_data() {
    for kernel in [increment(), increment_atomically()] {
        let result = runtime(1).flow(|f| {
            let x = f.empty_array(4)?;
            f.launch(kernel.forall(4).on(Device::Checker), (x.write(),));
            Ok(())
        });
        assert_fails(result, ErrorKind::Hazard, &["`x[0]` has not been set"]);
    }
}

#[kernel]
fn fill(a: &mut ArrayRef2<f32>) {
    a[[global_id(0), global_id(1)]] = 1.0;
}

#[test]
fn the_checker_reports_what_a_write_leaves_out() {
    let check = |items: (usize, usize)| {
        let mut a = Array2::zeros((3, 4)).reversed_axes();
        runtime(1).flow(|f| {
            let a = f.array(&mut a);
            f.launch(fill().forall((1, 1)).on(Device::Checker), (a,));
            f.launch(fill().forall(items).on(Device::Checker), (a.write(),));
            Ok(())
        })
    };
    check((4, 3)).unwrap();
    assert_fails(
        check((4, 2)),
        ErrorKind::Hazard,
        &["`a[0, 2]` is left unwritten"],
    );
    assert_fails(check((3, 3)), ErrorKind::Hazard, &["`a[3, 0]`", "`update`"]);
    assert_fails(check((0, 3)), ErrorKind::Hazard, &["no items"]);
}
