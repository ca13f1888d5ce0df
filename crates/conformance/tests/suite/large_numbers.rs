//! What some simulators cannot do, and so is not in the suite: two thousand million items are too
//! many for them, and Oclgrind rounds twice on the way from a 64-bit integer to `f32`.

use anabranch::kernel::*;
use anabranch::{Device, ErrorKind, Runtime, Target};

use crate::{opencl, runtime, skip};

const GROUP: usize = 8_388_608;

#[kernel]
fn report(out: &mut [u64]) {
    if group_id(0) == GROUP && local_id(0) == 5 {
        out[0] = global_id(0) as u64;
        out[1] = global_size(0) as u64;
    }
}

/// The CPU, if it runs machine code, and an OpenCL device.
fn compiled_devices(runtime: &Runtime) -> impl Iterator<Item = Device> {
    let cpu = match report().compile(Target::parse("cpu").unwrap()) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            skip(error);
            None
        }
        compiled => Some(compiled.map(|_| Device::Cpu).unwrap()),
    };
    cpu.into_iter().chain(opencl(runtime))
}

#[test]
fn ids_do_not_overflow_32_bits() {
    let runtime = runtime();
    for device in compiled_devices(&runtime) {
        let mut out = [0; 2];
        let launch = report().groups(GROUP + 1, 256).on(device);
        runtime.launch(launch, (&mut out,)).unwrap();
        assert_eq!(out, [2_147_483_653, 2_147_483_904], "{device}");
    }
}

#[kernel]
fn narrow(out: &mut [f32], integers: &[i64]) {
    let i = global_id(0);
    out[2 * i] = integers[i] as f32;
    out[2 * i + 1] = integers[i] as u64 as f32;
}

#[test]
fn wide_integers_are_rounded_once() {
    // Each is one past a tie in `f32`, and rounding to `f64` first would make it that tie.
    let integers = [(1 << 60) + (1 << 36) + 1, i64::MIN + (1 << 39) + 1];
    let expected = integers.map(|n| [n as f32, n as u64 as f32]).concat();
    let runtime = runtime();
    for device in compiled_devices(&runtime).chain([Device::Interpreter]) {
        let mut out = vec![0.0; 4];
        runtime
            .launch(narrow().forall(2).on(device), (&mut out, &integers))
            .unwrap();
        assert_eq!(out, expected, "{device}");
    }
}
