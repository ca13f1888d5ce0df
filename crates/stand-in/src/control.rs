//! What a test can ask of the library.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::mem::ManuallyDrop;
use std::path::Path;

use libloading::Library;

/// Numbers by name. None is zero.
pub type Counts = BTreeMap<String, usize>;

/// How a call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// With an unknown error, after which all is well.
    Once = 1,
    /// For lack of memory, after which all is well.
    NoMemory,
    /// The driver drops its queued work, and all its later calls fail too.
    Lost,
    /// Of cuBLAS alone: it cannot do this routine on this GPU.
    Refusal,
}

/// The library that plays the drivers of this process.
pub struct Drivers(ManuallyDrop<Library>);

impl Drivers {
    pub(crate) fn open(path: &Path) -> Self {
        // SAFETY: its initialisers only construct its own variables.
        Self(ManuallyDrop::new(unsafe { Library::new(path) }.unwrap()))
    }

    /// Makes the `nth` call of `function` from now fail, counted from 1. It replaces any earlier
    /// plan. The name is the library's, such as `cuMemAlloc_v2`.
    pub fn fail(&self, function: &str, nth: usize, failure: Failure) {
        type Plan = unsafe extern "C" fn(*const c_char, c_long, c_int);
        let name = CString::new(function).unwrap();
        // SAFETY: that is its type, and it copies the name.
        unsafe { self.function::<Plan>("stand_in_plan")(name.as_ptr(), nth as _, failure as _) }
    }

    /// Makes no call fail, gives lost devices back, and counts calls from zero.
    pub fn reset(&self) {
        self.fail("", 0, Failure::Once);
    }

    /// The calls of each function since the last [`fail`](Self::fail) or [`reset`](Self::reset).
    pub fn calls(&self) -> Counts {
        self.counts("stand_in_calls")
    }

    /// The objects of each kind that exist, such as `CUDA memory` or `OpenCL event`.
    pub fn live(&self) -> Counts {
        self.counts("stand_in_live")
    }

    /// Leaves each CUDA and HIP device only this much memory.
    pub fn limit_memory(&self, bytes: usize) {
        // SAFETY: that is its type.
        unsafe { self.function::<unsafe extern "C" fn(usize)>("stand_in_limit_memory")(bytes) }
    }

    /// Whether this thread has no CUDA context, HIP's first device, and no HIP error waiting.
    pub fn thread_is_as_new(&self) -> bool {
        ["cuda", "hip"].iter().all(|maker| {
            let name = format!("stand_in_{maker}_thread_is_as_new");
            // SAFETY: that is its type.
            unsafe { self.function::<unsafe extern "C" fn() -> bool>(&name)() }
        })
    }

    fn counts(&self, name: &str) -> Counts {
        type List = unsafe extern "C" fn() -> *const c_char;
        // SAFETY: that is its type, and the text lasts until this thread's next call.
        let text = unsafe { CStr::from_ptr(self.function::<List>(name)()) };
        let entry = |line: &str| {
            let (number, name) = line.split_once(' ').unwrap();
            (name.to_owned(), number.parse().unwrap())
        };
        text.to_str().unwrap().lines().map(entry).collect()
    }

    /// # Safety
    /// `F` is the type of the function.
    pub(crate) unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller gives the type, and the library is never unloaded.
        *unsafe { self.0.get(name.as_bytes()) }.unwrap()
    }
}
