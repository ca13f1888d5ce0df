//! Library variants that call the stand-in drivers themselves, as a program's would call a library.
#![allow(unsafe_code)]

use std::error::Error as _;
use std::ffi::c_void;
use std::sync::OnceLock;

use anabranch::kernel::*;
use anabranch::ndarray::{Array1, Array2, Ix1, Ix2, array, s};
use anabranch::{
    Add, Array, BoxError, Codelet, Data, Device, DeviceKind, DeviceStream, ErrorKind, Read, Reduce,
    Runtime, Scratch, Update, Write,
};
use anabranch_stand_in::with_drivers;
use libloading::Library;

use crate::assert_mentions;

const GPUS: [DeviceKind; 2] = [DeviceKind::Cuda, DeviceKind::Hip];

type Vector = Array<u32, Ix1>;
type Address = *mut c_void;

fn runtime(kind: DeviceKind) -> Runtime {
    Runtime::builder()
        .threads(2)
        .devices(&[kind])
        .build()
        .unwrap()
}

/// # Safety
/// `F` is the type of the stand-ins' function.
unsafe fn function<F: Copy>(name: &str) -> F {
    // SAFETY: the process has loaded it already.
    let open = || unsafe { Library::new(std::env::var_os("ANABRANCH_CUDA").unwrap()) }.unwrap();
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    // SAFETY: the caller gives the type.
    *unsafe { LIBRARY.get_or_init(open).get(name.as_bytes()) }.unwrap()
}

/// Queues a copy of `count` elements. The stand-ins end the process if it leaves its arrays, or if
/// the stream's GPU is not current.
fn copy(
    stream: &DeviceStream<'_>,
    to: Address,
    from: Address,
    count: usize,
) -> Result<(), BoxError> {
    type Copy = unsafe extern "C" fn(Address, Address, usize, Address) -> i32;
    let name = match stream.device() {
        Device::Cuda(_) => "cuMemcpyDtoDAsync_v2",
        _ => "hipMemcpyDtoDAsync",
    };
    // SAFETY: that is its type, and it checks its arguments.
    match unsafe { function::<Copy>(name)(to, from, 4 * count, stream.handle()) } {
        0 => Ok(()),
        status => Err(format!("status {status}").into()),
    }
}

/// A copy, and then whatever `afterwards` does.
fn copier(
    kind: DeviceKind,
    afterwards: fn(Device) -> Result<(), BoxError>,
) -> Codelet<(Read<Vector>, Write<Vector>)> {
    let codelet = Codelet::<(Read<Vector>, Write<Vector>)>::new("copy");
    codelet.library_variant((kind, "driver"), move |stream, (from, to), ()| {
        copy(stream, to.pointer(), from.pointer(), to.shape()[0])?;
        afterwards(stream.device())
    })
}

#[kernel]
fn increment(x: &mut [u32]) {
    x[global_id(0)] += 1;
}

#[kernel]
fn look_up(x: &mut [u32], table: &[u32]) {
    x[global_id(0)] = table[x[global_id(0)] as usize];
}

#[test]
fn a_variant_gets_the_strides_of_a_part_its_parameter_and_temporary_memory() {
    type Matrix = Array<u32, Ix2>;
    type Accesses = (Update<Matrix>, Scratch<u32, Ix1>, Reduce<Data<u32>, Add>);
    with_drivers(|_| {
        for kind in GPUS {
            // Exchanges the first row with another, and adds the new corner to the total.
            let exchange = Codelet::<Accesses, usize>::new("exchange")
                .library_variant((kind, "driver"), |stream, (x, first, total), &row| {
                    let other = stream.take_workspace::<u32>().unwrap();
                    assert_eq!(
                        (x.shape(), x.offset(), other.shape()),
                        (&[3, 2][..], 0, &[2][..])
                    );
                    let start = x.pointer().wrapping_byte_add(4 * row * x.strides()[0]);
                    copy(stream, first.pointer(), x.pointer(), 2)?;
                    copy(stream, other.pointer(), start, 2)?;
                    copy(stream, x.pointer(), other.pointer(), 2)?;
                    copy(stream, start, first.pointer(), 2)?;
                    copy(stream, total.pointer(), x.pointer(), 1)
                })
                .workspace(|_, _| 8);
            let mut x = Array2::from_shape_fn((4, 5), |(i, j)| (10 * i + j) as u32);
            let (mut expected, mut total) = (x.clone(), 100);
            let flow = runtime(kind).flow(|f| {
                let (x, total) = (f.array(&mut x), f.borrow_mut(&mut total));
                let part = f.part(x, (1, 2), (3, 2))?;
                Ok(f.call(
                    &exchange,
                    (part.update(), Scratch::new(2), total.reduce(Add)),
                    2,
                ))
            });
            flow.unwrap();
            (expected.slice_mut(s![1..;2, 2..4])).assign(&array![[32, 33], [12, 13]]);
            assert_eq!((x, total), (expected, 132));
        }
    });
}

#[test]
fn a_chain_of_variants_and_kernels_needs_no_wait_although_each_changes_the_device() {
    fn select_the_other(device: Device) -> Result<(), BoxError> {
        type Select = unsafe extern "C" fn(usize) -> i32;
        let (name, other) = match device {
            Device::Cuda(number) => ("cuCtxSetCurrent", 91 - number),
            _ => ("hipSetDevice", usize::from(device == Device::Hip(0))),
        };
        // SAFETY: each takes a number or a handle, which is passed alike.
        assert_eq!(unsafe { function::<Select>(name)(other) }, 0);
        Ok(())
    }
    with_drivers(|drivers| {
        for (kind, device) in GPUS.into_iter().zip([Device::Cuda(0), Device::Hip(0)]) {
            let (runtime, copier) = (runtime(kind), copier(kind, select_the_other));
            // Stated costs keep the chain on one device, since there is then nothing to try.
            let copier = copier.cost(|_, _, _| std::time::Duration::from_micros(1));
            let (mut x, mut y) = (Array1::<u32>::zeros(8), Array1::<u32>::zeros(8));
            drivers.reset();
            let flow = runtime.flow(|f| {
                let (mut x, mut y) = (f.array(&mut x), f.array(&mut y));
                for _ in 0..100 {
                    f.launch(increment().forall(8).on(device), (x,));
                    f.call(&copier, (x.read(), y.write()), ());
                    (x, y) = (y, x);
                }
                Ok(())
            });
            flow.unwrap();
            assert_eq!(x.to_vec(), [100; 8]);
            let mut waits = drivers.calls();
            waits.retain(|name, _| name.contains("Synchronize"));
            assert!(waits.values().sum::<usize>() <= 10, "{waits:?}");
        }
    });
}

#[test]
fn an_error_or_a_panic_fails_the_task_once_its_queued_work_has_ended() {
    with_drivers(|_| {
        for kind in GPUS {
            let (runtime, x) = (runtime(kind), Array1::<u32>::ones(1 << 20));
            let run = |afterwards| {
                let mut y = Array1::zeros(x.len());
                let flow = runtime.flow(|f| {
                    let (x, y) = (f.array(&x), f.array(&mut y));
                    Ok(f.call(&copier(kind, afterwards), (x.read(), y.write()), ()))
                });
                // The stand-ins end the process if queued work still uses what this frees.
                (anabranch_devices::driver::installed(kind).unwrap().iter())
                    .for_each(|it| it.trim());
                flow.map(|_| y)
            };
            for _ in 0..2 {
                let error = run(|_| Err(std::fmt::Error.into())).unwrap_err();
                assert_eq!(
                    (error.kind(), error.task_name()),
                    (ErrorKind::TaskFailed, Some("copy"))
                );
                assert!(error.source().unwrap().is::<std::fmt::Error>());
                let error = run(|_| panic!("no plan")).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::TaskPanicked);
                assert_mentions(&error, &["copy", "no plan"]);
            }
            assert_eq!(run(|_| Ok(())).unwrap(), x);
        }
    });
}

#[test]
fn a_variant_is_not_called_on_what_a_kernel_that_has_faulted_left_behind() {
    with_drivers(|_| {
        for kind in GPUS {
            let run = |index: u32, afterwards| {
                let (mut x, mut y, table) = (array![0, index], array![0, 0], array![5_u32, 6]);
                let flow = runtime(kind).flow(|f| {
                    let (x, y, table) = (f.array(&mut x), f.array(&mut y), f.array(&table));
                    f.launch(look_up().forall(2), (x, table));
                    Ok(f.call(&copier(kind, afterwards), (x.read(), y.write()), ()))
                });
                flow.map(|_| y)
            };
            assert_eq!(run(1, |_| Ok(())).unwrap(), array![5, 6]);
            let error = run(2, |_| std::process::abort()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::KernelFault);
        }
    });
}

#[test]
fn without_its_kind_of_device_a_variant_has_no_worker() {
    let (x, mut y) = (array![1], array![0]);
    let flow = runtime(DeviceKind::Cpu).flow(|f| {
        let (x, y) = (f.array(&x), f.array(&mut y));
        Ok(f.call(
            &copier(DeviceKind::Cpu, |_| Ok(())),
            (x.read(), y.write()),
            (),
        ))
    });
    assert_eq!(flow.unwrap_err().kind(), ErrorKind::NoWorker);
}
