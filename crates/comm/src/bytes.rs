//! The memory of short messages, which each thread uses again. It is quicker than the allocator.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

const CAPACITY: usize = 128;
const MOST_SPARES: usize = 4;

thread_local! {
    static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Bytes(Vec<u8>);

impl Bytes {
    #[inline]
    pub fn new() -> Self {
        // A thread that is ending has no spares.
        let spare = SPARES.try_with(|spares| spares.borrow_mut().pop());
        Self((spare.ok().flatten()).unwrap_or_else(|| Vec::with_capacity(CAPACITY)))
    }

    #[inline]
    pub fn copy_of(bytes: &[u8]) -> Self {
        if bytes.len() > CAPACITY {
            return Self(bytes.to_vec());
        }
        let mut copy = Self::new();
        copy.extend_from_slice(bytes);
        copy
    }
}

impl Drop for Bytes {
    #[inline]
    fn drop(&mut self) {
        let _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if self.capacity() == CAPACITY && spares.len() < MOST_SPARES {
                self.clear();
                spares.push(std::mem::take(&mut self.0));
            }
        });
    }
}

impl Deref for Bytes {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
