//! The stand-in notices what it claims to.
#![allow(unsafe_code)]

use std::ptr::null_mut;

use crate::{Drivers, in_child};

/// Calls a function whose parameters all fit a register. Extra ones do no harm.
fn call(drivers: &Drivers, name: &str, arguments: &[usize]) {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> i32;
    let [a, b, c, d] = std::array::from_fn(|n| arguments.get(n).copied().unwrap_or(0));
    // SAFETY: the library checks handles and addresses before it uses them.
    assert_eq!(unsafe { drivers.function::<Function>(name)(a, b, c, d) }, 0);
}

/// What the function writes through its first parameter.
fn make(drivers: &Drivers, name: &str, argument: usize) -> usize {
    let mut made = null_mut::<u8>();
    call(
        drivers,
        name,
        &[(&raw mut made).expose_provenance(), argument],
    );
    made.addr()
}

/// `misuse` gets two allocations of 64 bytes and a stream, on HIP's first device.
fn assert_stops(words: &str, misuse: fn(&Drivers, [usize; 3])) {
    let outcome = in_child(|drivers| {
        let memory = || make(drivers, "hipMalloc", 64);
        let stream = make(drivers, "hipStreamCreateWithFlags", 1);
        let objects = [memory(), memory(), stream];
        assert_eq!(drivers.live()["HIP memory"], 2);
        misuse(drivers, objects);
    });
    if let Some((passed, output)) = outcome {
        assert!(!passed && output.contains(words), "{output}");
    }
}

#[test]
fn freeing_what_queued_work_uses() {
    assert_stops("hipFree: queued work", |drivers, [a, b, stream]| {
        call(drivers, "hipMemcpyDtoDAsync", &[a, b, 64, stream]);
        call(drivers, "hipFree", &[b]);
    });
}

#[test]
fn using_freed_memory() {
    assert_stops("not within one live", |drivers, [a, b, stream]| {
        call(drivers, "hipFree", &[b]);
        call(drivers, "hipMemcpyDtoDAsync", &[a, b, 64, stream]);
    });
}

#[test]
fn copying_past_the_end() {
    assert_stops("not within one live", |drivers, [a, b, stream]| {
        call(drivers, "hipMemcpyDtoDAsync", &[a + 1, b, 64, stream]);
    });
}

#[test]
fn using_another_devices_object() {
    assert_stops("context is not current", |drivers, [.., stream]| {
        call(drivers, "hipSetDevice", &[1]);
        assert!(!drivers.thread_is_as_new());
        call(drivers, "hipStreamSynchronize", &[stream]);
    });
}

#[test]
fn allocating_with_no_context() {
    assert_stops("cuMemAlloc_v2: no context", |drivers, _| {
        make(drivers, "cuMemAlloc_v2", 64);
    });
}
