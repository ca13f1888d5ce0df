//! A short launch allocates nothing.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use anabranch::{ErrorKind, Target};

use crate::library::saxpy;
use crate::{runtime, skip};

thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_short_launch_allocates_nothing() {
    match saxpy::<f32>().compile(Target::parse("cpu").unwrap()) {
        Err(error) if error.kind() == ErrorKind::Unavailable => return skip(error),
        compiled => drop(compiled.unwrap()),
    }
    // So few items that the launch is short even without optimisation, on a slow processor.
    let (rt, mut y) = (runtime(2), [0.0_f32; 32]);
    let allocations = (0..100).map(|_| {
        let before = CALLS.get();
        rt.launch(saxpy().forall(32), (&mut y, &[1.0; 32], 1.0))
            .unwrap();
        CALLS.get() - before
    });
    // The first launch loads the kernel, and one that the system interrupts may look long.
    assert_eq!(allocations.min(), Some(0));
    assert_eq!(y, [100.0; 32]);
}
