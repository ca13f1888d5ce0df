//! Flows on the CPU and two OpenCL devices, which are PoCL's.

mod arrays;
mod chains;
mod failures;
mod library;
mod memory;
mod nesting;
mod random;
mod reductions;
mod soak;
mod variants;

use std::io::Write;
use std::time::Duration;

use anabranch::kernel::*;
use anabranch::ndarray::{ArrayRef2, Ix2};
use anabranch::{Array, Codelet, Device, DeviceKind, Read, Runtime, RuntimeBuilder, Update};
use serde_json::Value;

/// PoCL reads this when it is loaded. It is set before `main`, while there is one thread.
#[used]
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
static TWO_DEVICES: extern "C" fn() = {
    extern "C" fn set() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("POCL_DEVICES", "pthread pthread") };
    }
    set
};

const OPENCL: &[DeviceKind] = &[DeviceKind::OpenCl];

/// Settings for the CPU and the two devices, unless PoCL is missing.
fn builder() -> Option<RuntimeBuilder> {
    let kinds = [DeviceKind::Cpu, DeviceKind::OpenCl];
    let builder = Runtime::builder().threads(2).devices(&kinds).record_trace();
    if builder
        .clone()
        .build()
        .unwrap()
        .devices()
        .contains(&Device::OpenCl(1))
    {
        return Some(builder);
    }
    let _ = writeln!(std::io::stderr(), "skipped: flows on devices need PoCL");
    None
}

/// The complete events of one category in a runtime's trace.
fn events(runtime: &Runtime, category: &str) -> Vec<Value> {
    let mut text = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut text).unwrap();
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let all = trace["traceEvents"].as_array().unwrap();
    let lane = |event: &Value| {
        let names = |e: &&Value| e["name"] == "thread_name" && e["tid"] == event["tid"];
        all.iter().find(names).unwrap()["args"]["name"].clone()
    };
    let mut events = Vec::from_iter(all.iter().filter(|e| e["cat"] == category).cloned());
    events
        .iter_mut()
        .for_each(|event| event["lane"] = lane(event));
    events
}

/// The bytes that have gone to devices, and those that have come back.
fn traffic(runtime: &Runtime) -> (u64, u64) {
    let transfers = events(runtime, "transfer");
    let along = |words: &str| {
        let copies = transfers
            .iter()
            .filter(|e| e["lane"].as_str().unwrap().contains(words));
        copies
            .map(|event| event["args"]["bytes"].as_u64().unwrap())
            .sum()
    };
    (along("host to"), along("to host"))
}

/// Costs that make the devices worth using, however small the arrays.
fn devices_are_faster<A, P>(_: &A, _: &P, kind: DeviceKind) -> Duration {
    Duration::from_micros(if kind == DeviceKind::Cpu { 900 } else { 300 })
}

type Matrix = Array<u32, Ix2>;

#[kernel]
fn blend_kernel(to: &mut ArrayRef2<u32>, from: &ArrayRef2<u32>, keep: u32) {
    let (i, j) = (global_id(0), global_id(1));
    to[[i, j]] = to[[i, j]].wrapping_mul(keep).wrapping_add(from[[i, j]]);
}

fn blend_on_host(to: &mut ArrayRef2<u32>, from: &ArrayRef2<u32>, keep: u32) {
    to.zip_mut_with(from, |to, &from| {
        *to = to.wrapping_mul(keep).wrapping_add(from)
    });
}

fn blend() -> Codelet<(Update<Matrix>, Read<Matrix>), u32> {
    Codelet::<(Update<Matrix>, Read<Matrix>), u32>::new("blend")
        .cost(devices_are_faster)
        .cpu("loop", |(mut to, from), &keep| {
            blend_on_host(&mut to, &from, keep)
        })
        .kernel("kernel", |(to, from), &keep| {
            (blend_kernel().forall(to.shape()), (to, from, keep))
        })
        .on_kinds(OPENCL)
}

/// Adds each row's sum to its element of `sums`.
#[kernel]
fn row_sums(sums: &mut [u32], x: &ArrayRef2<u32>) {
    let i = global_id(0);
    for j in 0..x.ncols() {
        sums[i] = sums[i].wrapping_add(x[[i, j]]);
    }
}
