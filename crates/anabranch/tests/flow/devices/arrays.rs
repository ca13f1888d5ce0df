//! What moves to devices and back, and when.

use anabranch::ndarray::Array2;
use anabranch::{Add, DeviceArray, ErrorKind};

use super::*;
use crate::assert_mentions;

const FIRST: Device = Device::OpenCl(0);

#[test]
fn an_array_that_many_tasks_read_goes_to_the_device_once_and_never_comes_back() {
    let Some(builder) = builder() else { return };
    let (runtime, x, mut total) = (builder.build().unwrap(), Array2::<u32>::ones((512, 512)), 0);
    let flow = runtime.flow(|f| {
        let (x, total) = (f.array(&x), f.borrow_mut(&mut total));
        for _ in 0..100 {
            f.launch(
                row_sums().forall(512).on(FIRST),
                (total.reduce(Add).partials(512), x),
            );
        }
        Ok(())
    });
    flow.unwrap();
    assert_eq!((total, traffic(&runtime)), (100 << 18, (1 << 20, 0)));
}

#[test]
fn a_device_array_stays_on_its_device_until_the_host_wants_it() {
    let Some(builder) = builder() else { return };
    let (runtime, other) = (builder.clone().build().unwrap(), builder.build().unwrap());
    let ones = DeviceArray::copy_of(&Array2::<u32>::ones((8, 8))).unwrap();
    let mut sum = DeviceArray::zeros((8, 8)).unwrap();
    let add = |runtime: &Runtime, sum: &mut DeviceArray<u32, Ix2>| {
        let launch = blend_kernel().forall((8, 8)).on(FIRST);
        let flow = runtime.flow(|f| {
            let arguments = (f.array(sum), f.array(&ones), 1);
            Ok(f.launch(launch, arguments))
        });
        flow.unwrap();
    };
    (0..5).for_each(|_| add(&runtime, &mut sum));
    assert_eq!(traffic(&runtime), (2 * 256, 0));
    assert_eq!(sum.view().unwrap(), Array2::from_elem((8, 8), 5));
    add(&runtime, &mut sum);
    assert_eq!(
        traffic(&runtime),
        (2 * 256, 0),
        "a view leaves the device its copy"
    );

    sum.view_mut().unwrap()[[0, 0]] = 100;
    add(&runtime, &mut sum);
    drop(runtime);
    add(&other, &mut sum);
    drop(other);
    assert_eq!(sum.view().unwrap().row(0).to_vec()[..2], [102, 8]);
}

#[test]
fn hints_on_data_without_a_value_do_nothing() {
    let Some(builder) = builder() else { return };
    let runtime = builder.build().unwrap();
    let flow = runtime.flow(|f| {
        let x = f.empty_array::<u32, _>((2, 2))?;
        for _ in 0..2 {
            f.prefetch(x, FIRST)?;
            f.evict(x)?;
            f.task(x.write(), |mut x| x.fill(7));
            f.read(x, |x| assert_eq!(x, Array2::from_elem((2, 2), 7)))?;
            f.invalidate(x)?;
        }
        f.release(x)?;
        assert_eq!(f.evict(x).unwrap_err().kind(), ErrorKind::InvalidHandle);
        Ok(())
    });
    flow.unwrap();
    assert_eq!(traffic(&runtime), (0, 0));
}

#[test]
fn hints_move_data_ahead_of_its_tasks_and_out_of_their_way() {
    let Some(builder) = builder() else { return };
    let runtime = builder.build().unwrap();
    let flow = runtime.flow(|f| {
        let [x, y] = [(); 2].map(|()| f.array(Array2::<u32>::ones((4, 4))));
        f.prefetch(x, FIRST)?;
        f.wait_all()?;
        f.launch(blend_kernel().forall((4, 4)).on(FIRST), (y, x, 1));
        f.evict(y)
    });
    flow.unwrap();
    let names = Vec::from_iter(
        events(&runtime, "transfer")
            .iter()
            .map(|e| e["name"].clone()),
    );
    assert_eq!(names, ["prefetch", "fetch", "eviction"]);
}

#[test]
fn a_borrowed_array_is_current_however_its_flow_ends() {
    let Some(builder) = builder() else { return };
    let (runtime, ones) = (builder.build().unwrap(), Array2::<u32>::ones((4, 4)));
    for ending in ["release", "error", "cancel", "panic"] {
        let mut sum = ones.clone();
        let flow = std::panic::AssertUnwindSafe(|| {
            runtime.flow(|f| {
                let (sum, ones) = (f.array(&mut sum), f.array(&ones));
                let task = f.launch(blend_kernel().forall((4, 4)).on(FIRST), (sum, ones, 1));
                f.wait(task)?;
                match ending {
                    "error" => return Err(anabranch::Error::other("no")),
                    "cancel" => f.canceller().cancel(),
                    "panic" => panic!("on purpose"),
                    _ => {}
                }
                f.release(sum)
            })
        });
        drop(std::panic::catch_unwind(flow));
        assert_eq!(sum, &ones * 2, "{ending}");
    }
}

#[test]
fn a_task_too_large_for_the_devices_runs_on_the_host_or_says_what_it_needs() {
    let Some(builder) = builder() else { return };
    let (runtime, ones) = (
        builder.device_memory(100).build().unwrap(),
        Array2::<u32>::ones((4, 4)),
    );
    let flow = runtime.flow(|f| {
        let (sum, ones) = (f.array(ones.clone()), f.array(&ones));
        f.call(&blend(), (sum.update(), ones.read()), 1);
        f.read(sum, |sum| assert_eq!(sum.sum(), 32))?;
        f.with()
            .on_kinds(OPENCL)
            .call(&blend(), (sum.update(), ones.read()), 1);
        Ok(())
    });
    let error = flow.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert_mentions(&error, &["task \"blend\"", "128 bytes", "has 100"]);
}

#[test]
fn a_fault_on_a_device_poisons_what_the_task_writes() {
    let Some(builder) = builder() else { return };
    let flow = builder.build().unwrap().flow(|f| {
        let [x, y] = [4, 5].map(|rows| f.array(Array2::<u32>::ones((rows, 4))));
        f.launch(blend_kernel().forall((5, 4)).on(FIRST), (y, x, 1));
        f.read(y, |_| unreachable!())
    });
    let error = flow.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelFault);
    assert_mentions(&error, &["out of bounds for `from`"]);
}
