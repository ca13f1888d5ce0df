//! Launches on a flow's handles.

use anabranch::ndarray::{Array, Array2, Ix1, s};
use anabranch::{Device, ErrorKind};

use crate::library::{churn, churned, copy, saxpy};
use crate::{assert_fails, builder, pieces_of, runtime};

#[test]
fn the_signature_orders_kernels_among_tasks() {
    let rt = runtime(3);
    for device in rt.devices() {
        let (mut x, mut y) = (vec![1.0_f32; 100], vec![0.0; 100]);
        rt.flow(|f| {
            let (x, y) = (f.array(&mut x), f.array(&mut y));
            for _ in 0..10 {
                f.launch(saxpy().forall(100).on(device), (y, x, 1.0));
                f.task(x.update(), |mut x| x *= 2.0);
            }
            Ok(())
        })
        .unwrap();
        assert_eq!(y, [1023.0; 100], "{device}");
    }
}

#[test]
fn a_flow_has_arrays_of_usize_and_isize() {
    #[anabranch::kernel::kernel]
    fn gather(to: &mut [isize], from: &[isize], order: &[usize]) {
        let i = anabranch::kernel::global_id(0);
        to[i] = from[order[i]];
    }

    let (mut to, from, order) = (vec![0; 3], vec![-1, isize::MIN, 7], vec![2, 0, 1]);
    runtime(2)
        .flow(|f| {
            let arrays = (f.array(&mut to), f.array(&from), f.array(&order));
            f.launch(gather().forall(3), arrays);
            Ok(())
        })
        .unwrap();
    assert_eq!(to, [7, -1, isize::MIN]);
}

#[test]
fn tiles_of_one_array_are_separate_arguments() {
    let mut a = Array::from_shape_fn((6, 8), |(i, j)| 10 * i as i32 + j as i32);
    let left = a.slice(s![.., ..4]).to_owned();
    runtime(2)
        .flow(|f| {
            let whole = f.array(&mut a);
            let halves = f.tiles(whole, (6, 4))?;
            f.launch(copy().forall((6, 4)), (halves[[0, 1]], halves[[0, 0]]));
            Ok(())
        })
        .unwrap();
    assert_eq!(
        (a.slice(s![.., ..4]), a.slice(s![.., 4..])),
        (left.view(), left.view())
    );
}

#[test]
fn a_written_array_may_not_overlap_another() {
    let mut y = vec![1.0_f32; 8];
    let result = runtime(2).flow(|f| {
        let y = f.array(&mut y);
        let half = f.split(y, 2)?[0];
        f.launch(saxpy().forall(4), (half, y, 1.0));
        Ok(())
    });
    assert_fails(
        result,
        ErrorKind::AliasedAccess,
        &["\"saxpy\"", "tasks.rs:"],
    );
    assert_eq!(y, [1.0; 8]);
}

#[test]
fn only_the_caller_can_say_that_an_array_is_written() {
    let from = Array2::from_elem((3, 5), 7);
    let copied = |write: bool| {
        runtime(2).flow(|f| {
            let (to, from) = (f.empty_array((3, 5))?, f.array(&from));
            match write {
                true => f.launch(copy().forall((3, 5)), (to.write(), from.read())),
                false => f.launch(copy().forall((3, 5)), (to, from)),
            };
            f.read(to, |to| assert_eq!(to.sum(), 105))
        })
    };
    copied(true).unwrap();
    assert_fails(copied(false), ErrorKind::UnwrittenData, &["\"copy\""]);
}

#[test]
fn commuting_launches_all_take_effect() {
    let mut y = vec![0.0_f32; 64];
    let x = vec![1.0; 64];
    runtime(3)
        .flow(|f| {
            let (y, x) = (f.array(&mut y), f.array(&x));
            for a in 1..=20_u8 {
                f.launch(saxpy().forall(64), (y.commute(), x, f32::from(a)));
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(y, [210.0; 64]);
}

#[test]
fn idle_threads_help_with_a_long_task_unless_it_is_placed() {
    let (rt, mut x) = (builder(3).record_trace().build().unwrap(), vec![1; 10_000]);
    let launch = churn().forall(10_000).on(Device::Cpu);
    rt.flow(|f| {
        let x = f.array(&mut x);
        f.launch(launch, (x, 1000));
        f.with()
            .name("placed")
            .on_worker(1)
            .launch(launch, (x, 1000));
        f.read(x, |x| assert_eq!(x.to_vec(), [churned(1, 2000); 10_000]))
    })
    .unwrap();
    assert_eq!((pieces_of(&rt, "churn"), pieces_of(&rt, "placed")), (3, 1));
}

#[test]
fn a_failed_kernel_poisons_what_it_writes() {
    let launches = [
        (saxpy().forall(5), ErrorKind::KernelFault),
        (saxpy().groups(1, 0), ErrorKind::InvalidLaunch),
        (
            saxpy().forall(4).on(Device::OpenCl(1000)),
            ErrorKind::Unavailable,
        ),
    ];
    for (launch, kind) in launches {
        let (mut y, x) = (vec![0.0_f32; 4], vec![1.0; 4]);
        let result = runtime(2).flow(|f| {
            let (y, x) = (f.array(&mut y), f.array(&x));
            f.with().name("step").launch(launch, (y, x, 1.0));
            f.task(y.read(), |_| unreachable!("its input is poisoned"));
            Ok(())
        });
        let error = assert_fails(result, kind, &["task \"step\"", "kernel \"saxpy\""]);
        assert_eq!(error.location().unwrap().file(), file!());
    }
}

#[test]
fn a_released_handle_is_refused() {
    let result = runtime(1).flow(|f| {
        let x = f.empty_array::<u32, Ix1>(4)?;
        f.release(x)?;
        f.launch(churn().forall(4), (x, 1));
        Ok(())
    });
    assert_fails(result, ErrorKind::InvalidHandle, &["\"churn\""]);
}
