//! Seeded random kernels give the interpreter's bits, or fault as it does.
//!
//! `SEEDS=100..500` runs other seeds than the usual ones.

use std::ops::Range;
use std::sync::Arc;

use anabranch_devices::Outcome;
use anabranch_devices::driver::{Driver, installed};
use anabranch_devices::launch::Argument;
use anabranch_engine::DeviceKind;
use anabranch_stand_in::with_drivers;

use crate::data::{Data, interpret};
use crate::opencl::{self, runtime};
use crate::statements::Case;

fn cases(usual: Range<u64>) -> Vec<(u64, Case)> {
    let seeds = std::env::var("SEEDS").map_or(usual, |seeds| {
        let (start, end) = seeds.split_once("..").expect("SEEDS is a range");
        start.parse().unwrap()..end.parse().unwrap()
    });
    seeds.map(|seed| (seed, Case::new(seed))).collect()
}

/// `launch` is given the number of a case, and arguments that fit it.
fn agree(cases: &[(u64, Case)], launch: impl Fn(usize, &[Argument<*mut u8>]) -> Outcome) {
    let mut finished = 0;
    for (n, (seed, case)) in cases.iter().enumerate() {
        let [expected, actual] = [(); 2].map(|()| Data::new(&case.inputs, *seed));
        // SAFETY: the data is made for the kernel's signature, and is this thread's.
        let oracle = unsafe { interpret(&case.kernel, &case.grid, &expected.arguments) };
        match (oracle, launch(n, &actual.arguments)) {
            (Ok(()), Ok(Ok(()))) => {
                assert_eq!(expected.first_difference(&actual), None, "seed {seed}");
                finished += 1;
            }
            (Err(_), Ok(Err(_))) => {}
            outcomes => panic!("seed {seed}: {outcomes:?}"),
        }
    }
    assert!(finished >= cases.len() / 2, "most kernels faulted");
}

pub fn on(device: &Arc<dyn Driver>, seeds: Range<u64>) {
    let cases = cases(seeds);
    agree(&cases, |n, arguments| {
        let (seed, case @ Case { grid, .. }) = &cases[n];
        // Every fourth keeps all its checks.
        let kernel = &if seed % 4 == 0 {
            case.kernel.clone()
        } else {
            case.finished(*seed, true)
        };
        // SAFETY: the arguments fit.
        unsafe { opencl::build(device, kernel).run_with_copies(&runtime(), grid, arguments) }
    });
}

#[test]
fn opencl_agrees_with_the_interpreter() {
    if let Some(device) = opencl::device() {
        on(&device, 0..4);
    }
}

#[test]
fn cuda_agrees_with_the_interpreter() {
    with_drivers(|_| on(&installed(DeviceKind::Cuda).unwrap()[0], 0..16));
}
