//! Keeps freed device memory for the next allocation of its size.
//!
//! A driver takes far longer to allocate than to launch, and freeing may wait for every kernel on
//! the device. Spare and used memory together never exceed the most that was once in use, so a
//! caller's cap on what it allocates also caps what the driver holds.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use crate::lock;
use anabranch_engine::{Failure, Stage};

/// The memory of one device, where dropping an `M` gives it back to the driver.
pub(crate) struct Heap<M>(Mutex<State<M>>);

struct State<M> {
    /// By size. No list is empty.
    spare: BTreeMap<usize, Vec<M>>,
    usage: Usage,
    peak: usize,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub used: usize,
    pub spare: usize,
}

/// Memory in use, which becomes spare when this is dropped.
pub(crate) struct HeapMemory<M> {
    memory: Option<M>,
    bytes: usize,
    heap: Arc<Heap<M>>,
}

impl<M> Heap<M> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            spare: BTreeMap::new(),
            usage: Usage::default(),
            peak: 0,
        })))
    }

    /// Spare memory of this size, which fits the device, or else what `make` gets from the driver.
    pub fn allocate(
        self: &Arc<Self>,
        bytes: usize,
        make: impl Fn() -> Result<M, Failure>,
    ) -> Result<HeapMemory<M>, Failure> {
        let mut state = lock(&self.0);
        let spare = state.take(bytes);
        let surplus = match spare {
            Some(_) => Vec::new(),
            None => state.make_room(bytes),
        };
        // Counted before it is made, so that other threads leave room for it.
        state.usage.used += bytes;
        drop(state);
        drop(surplus);
        let mut allocation = HeapMemory {
            memory: spare,
            bytes,
            heap: self.clone(),
        };
        if allocation.memory.is_none() {
            let had_spare = self.usage().spare > 0;
            allocation.memory = Some(match make() {
                Err(failure) if had_spare && failure.stage() == Stage::OutOfMemory => {
                    self.trim();
                    make()
                }
                made => made,
            }?);
        }
        let mut state = lock(&self.0);
        state.peak = state.peak.max(state.usage.used);
        Ok(allocation)
    }

    /// Gives all spare memory back to the driver.
    pub fn trim(&self) {
        let mut state = lock(&self.0);
        (state.usage.spare, state.peak) = (0, 0);
        let spare = std::mem::take(&mut state.spare);
        drop(state);
        drop(spare);
    }

    pub fn usage(&self) -> Usage {
        lock(&self.0).usage
    }
}

impl<M> State<M> {
    fn take(&mut self, bytes: usize) -> Option<M> {
        let list = self.spare.get_mut(&bytes)?;
        let memory = list.pop();
        if list.is_empty() {
            self.spare.remove(&bytes);
        }
        self.usage.spare -= bytes;
        memory
    }

    /// What to free before allocating `bytes`. The largest goes first, which takes the fewest calls.
    fn make_room(&mut self, bytes: usize) -> Vec<M> {
        let room = self.peak.saturating_sub(self.usage.used + bytes);
        let mut surplus = Vec::new();
        while self.usage.spare > room
            && let Some((&largest, _)) = self.spare.last_key_value()
        {
            surplus.extend(self.take(largest));
        }
        surplus
    }
}

impl<M> Deref for HeapMemory<M> {
    type Target = M;

    fn deref(&self) -> &M {
        self.memory.as_ref().expect("it is held until dropped")
    }
}

impl<M> Drop for HeapMemory<M> {
    fn drop(&mut self) {
        let mut state = lock(&self.heap.0);
        state.usage.used -= self.bytes;
        if let Some(memory) = self.memory.take() {
            state.usage.spare += self.bytes;
            state.spare.entry(self.bytes).or_default().push(memory);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Driver {
        held: Cell<usize>,
        calls: Cell<usize>,
    }

    struct Memory<'a>(&'a Driver, usize);

    impl Drop for Memory<'_> {
        fn drop(&mut self) {
            self.0.held.set(self.0.held.get() - self.1);
        }
    }

    impl Driver {
        fn make(&self, bytes: usize, capacity: usize) -> Result<Memory<'_>, Failure> {
            self.calls.set(self.calls.get() + 1);
            if self.held.get() + bytes > capacity {
                return Err(Failure::out_of_memory("full"));
            }
            self.held.set(self.held.get() + bytes);
            Ok(Memory(self, bytes))
        }
    }

    #[test]
    fn freed_memory_is_used_again_and_given_back_when_the_device_is_full() {
        let driver = Driver::default();
        let heap = Heap::new();
        let allocate = |bytes, capacity| heap.allocate(bytes, || driver.make(bytes, capacity));
        for _ in 0..10 {
            drop([40, 40, 20].map(|bytes| allocate(bytes, 100).unwrap()));
        }
        assert_eq!((driver.calls.get(), driver.held.get()), (3, 100));

        // Another process has taken some of the device.
        let _kept = allocate(30, 50).unwrap();
        assert_eq!(driver.held.get(), 30);
        assert!(allocate(30, 50).is_err());
        assert_eq!(heap.usage(), Usage { used: 30, spare: 0 });
    }

    proptest! {
        #[test]
        fn the_driver_never_holds_more_than_was_once_in_use(
            steps in prop::collection::vec((1..6_usize, any::<bool>()), 0..60),
        ) {
            let driver = Driver::default();
            let (heap, mut allocations, mut peak) = (Heap::new(), Vec::new(), 0);
            for (number, frees) in steps {
                if frees && !allocations.is_empty() {
                    allocations.remove(number % allocations.len());
                } else {
                    allocations.push(heap.allocate(number, || driver.make(number, 999)).unwrap());
                }
                let used: usize = allocations.iter().map(|allocation| allocation.1).sum();
                peak = peak.max(used);
                prop_assert!(driver.held.get() <= peak);
                prop_assert_eq!(heap.usage(), Usage { used, spare: driver.held.get() - used });
            }
        }
    }
}
