//! Statements whose accesses depend on their data, and those that belong to others. Each is a function
//! of the host, which needs no compiler.
#![allow(unsafe_code)]

pub mod counts;
pub mod dot;
pub mod indices;
pub mod masks;
pub mod scan;
pub mod shift;

use std::any::Any;

use crate::Result;
use crate::layout::Layout;
use crate::run::workers::Workers;

/// The work of a recorded call.
pub trait Routine: Any + Send + Sync {
    /// What a report calls it.
    fn name(&self) -> &str;

    /// About how many additions an element is worth.
    fn cost(&self) -> usize {
        30
    }

    /// Whether it has to run even if nobody will see what it writes.
    fn may_fail(&self) -> bool {
        false
    }

    /// # Safety
    ///
    /// `arrays` are as the target and the operands that it was recorded with. Nothing else uses those
    /// that it writes, or writes the others.
    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result;
}

/// An array that a routine is given.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    first: usize,
    /// Its type, shape and strides.
    pub layout: &'a Layout,
}

impl<'a> Raw<'a> {
    /// For a buffer that starts at this address.
    pub(crate) fn new(start: usize, layout: &'a Layout) -> Self {
        let first = start.wrapping_add_signed(layout.offset);
        Self { first, layout }
    }

    /// The address of its first element.
    #[inline]
    pub fn first<T>(&self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.first)
    }

    /// # Safety
    ///
    /// It holds `T`s in row-major order, which nothing writes meanwhile.
    #[inline]
    pub(crate) unsafe fn slice<T>(&self) -> &'a [T] {
        // SAFETY: the caller promises it.
        unsafe { std::slice::from_raw_parts(self.first(), self.layout.size()) }
    }
}

/// Evaluates `$result` with `$word` as a type that has this size, and no more alignment than a number of it.
macro_rules! by_size {
    ($size:expr, $word:ident, $result:expr) => {
        by_size!($size, $word, $result, 1 => u8, 2 => u16, 4 => u32, 8 => [u32; 2], _ => [u64; 2])
    };
    ($size:expr, $word:ident, $result:expr, $($bytes:pat => $ty:ty),+) => {
        match $size {
            $($bytes => {
                type $word = $ty;
                $result
            })+
        }
    };
}
pub(crate) use by_size;
