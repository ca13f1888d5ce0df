//! Random programs equal their serial runs, under every scheduler and with little device memory.

use anabranch::ndarray::{Array2, ArrayView2, ShapeBuilder, s};
use anabranch::{Data, DeviceArray, Fold, Reduce, Scheduler};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

const SIDE: usize = 32;
const DATA_BYTES: usize = 3 * SIDE * SIDE * size_of::<u32>();

#[derive(Clone, Debug)]
struct Step {
    arrays: [usize; 2],
    corners: [(usize, usize); 2],
    shape: (usize, usize),
    action: Action,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Call,
    Closure,
    Launch(usize),
    Commute,
    Sum,
    Prefetch(usize),
    Evict,
    Look,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let action = prop_oneof![
        5 => Just(Action::Call),
        1 => Just(Action::Closure),
        3 => (0..2_usize).prop_map(Action::Launch),
        2 => Just(Action::Commute),
        2 => Just(Action::Sum),
        1 => (0..2_usize).prop_map(Action::Prefetch),
        1 => Just(Action::Evict),
        1 => Just(Action::Look),
    ];
    let corner = || (0..3_usize, 0..3_usize).prop_map(|(i, j)| (7 * i, 7 * j));
    let length = || proptest::sample::select(&[7, 14, 18][..]);
    let step = (
        0..3_usize,
        1..3_usize,
        [corner(), corner()],
        (length(), length()),
        action,
    );
    let step = step.prop_map(|(to, other, corners, shape, action)| Step {
        arrays: [to, (to + other) % 3],
        corners,
        shape,
        action,
    });
    proptest::collection::vec(step, 60)
}

type Total = Reduce<Data<u32>, Fold<u32, fn(&mut u32, u32)>>;

fn wrapping_sum(x: ArrayView2<u32>) -> u32 {
    x.fold(0, |sum, &x| sum.wrapping_add(x))
}

/// Runs `steps` in two flows, and returns how many tasks ran on each device.
fn check(steps: &[Step], builder: RuntimeBuilder) -> [usize; 2] {
    let entry = |(i, j)| (i * 1_000_003 + j * 7919) as u32;
    let mut serial = [(); 3].map(|()| Array2::from_shape_fn((SIDE, SIDE), entry));
    let mut resident = DeviceArray::copy_of(&serial[0]).unwrap();
    let mut by_columns = Array2::from_shape_fn((SIDE, SIDE).f(), entry);
    let mut with_gaps = Array2::zeros((SIDE, 2 * SIDE));
    with_gaps.slice_mut(s![..;-1, ..;2]).assign(&serial[2]);
    let (mut total, mut serial_total) = (0, 0_u32);

    let (runtime, blend) = (builder.build().unwrap(), blend());
    let add: fn(&mut u32, u32) = |total, part| *total = total.wrapping_add(part);
    let sum = Codelet::<(Read<Matrix>, Total)>::new("sum")
        .cost(devices_are_faster)
        .cpu("loop", |(x, total), ()| *total = wrapping_sum(x))
        .kernel("rows", |(x, total), ()| {
            let rows = x.shape()[0];
            (row_sums().forall(rows), (total.partials(rows), x))
        })
        .on_kinds(OPENCL);
    for steps in steps.chunks(steps.len() / 2) {
        let flow = runtime.flow(|f| {
            let gaps = with_gaps.slice_mut(s![..;-1, ..;2]);
            let wholes = [
                f.array(&mut resident),
                f.array(&mut by_columns),
                f.array(gaps),
            ];
            let total = f.borrow_mut(&mut total);
            for step in steps {
                let mut part =
                    |n: usize| f.part(wholes[step.arrays[n]], step.corners[n], step.shape);
                let (to, from) = (part(0)?, part(1)?);
                let [to_box, from_box] =
                    (step.corners).map(|(i, j)| s![i..i + step.shape.0, j..j + step.shape.1]);
                let expected = serial[step.arrays[1]].slice(from_box).to_owned();
                let mut expect = |keep| {
                    blend_on_host(
                        &mut serial[step.arrays[0]].slice_mut(to_box),
                        &expected,
                        keep,
                    );
                };
                let (launch, accesses) = (
                    blend_kernel().forall(step.shape),
                    (to.update(), from.read()),
                );
                match step.action {
                    Action::Call => (f.call(&blend, accesses, 3), expect(3)).1,
                    Action::Closure => {
                        f.task(accesses, |(mut to, from)| blend_on_host(&mut to, &from, 5));
                        expect(5);
                    }
                    Action::Launch(n) => {
                        (
                            f.launch(launch.on(Device::OpenCl(n)), (to, from, 7)),
                            expect(7),
                        )
                            .1
                    }
                    Action::Commute => {
                        (
                            f.with()
                                .on_kinds(OPENCL)
                                .launch(launch, (to.commute(), from, 1)),
                            expect(1),
                        )
                            .1
                    }
                    Action::Sum => {
                        f.call(&sum, (from.read(), total.reduce(Fold::new(0, add))), ());
                        add(&mut serial_total, wrapping_sum(expected.view()));
                    }
                    Action::Prefetch(n) => f.prefetch(from, Device::OpenCl(n))?,
                    Action::Evict => f.evict(from)?,
                    Action::Look => f.read(from, |from| assert_eq!(from, expected))?,
                }
            }
            Ok(())
        });
        flow.unwrap();
        assert_eq!((by_columns.view(), total), (serial[1].view(), serial_total));
    }
    assert_eq!(resident.view().unwrap(), serial[0]);
    assert_eq!(with_gaps.slice(s![..;-1, ..;2]), serial[2]);
    assert!(with_gaps.slice(s![.., 1..;2]).iter().all(|&gap| gap == 0));
    let tasks = events(&runtime, "compute");
    ["opencl:0", "opencl:1"].map(|device| {
        tasks
            .iter()
            .filter(|task| task["lane"].as_str().unwrap().starts_with(device))
            .count()
    })
}

#[test]
fn random_programs_equal_their_serial_runs() {
    let Some(builder) = builder() else { return };
    let mut runner = TestRunner::deterministic();
    for (scheduler, _) in Scheduler::ALL {
        for memory in [usize::MAX, DATA_BYTES / 4].repeat(3) {
            let steps = steps().new_tree(&mut runner).unwrap().current();
            let on_devices = check(
                &steps,
                builder.clone().scheduler(scheduler).device_memory(memory),
            );
            assert!(
                on_devices.iter().all(|&tasks| tasks > 0),
                "{scheduler}: {on_devices:?}"
            );
        }
    }
}
