//! A pool of device memory.
//!
//! A driver takes far longer to allocate than to launch, and freeing may wait for every kernel on
//! the device. So what the driver gives is kept as *chunks*, and allocations are cut from them. A
//! new chunk first frees unused ones, so that the pool stays near the most that was once in use.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use anabranch_engine::{Failure, Stage};

use crate::lock;

/// Small allocations share chunks of this size. Drivers take as much for the first of them anyway.
const SMALL_CHUNK: usize = 2 << 20;
const ALIGNMENT: usize = 256;
/// An allocation that lasts keeps its whole chunk, which so may be only this many times as large.
const MOST_PARTS: usize = 8;

/// The memory of one device, where dropping an `M` gives it back to the driver.
pub(crate) struct Heap<M> {
    /// Otherwise an allocation takes a whole chunk, because its driver has no pointers into one.
    cuts: bool,
    state: Mutex<State<M>>,
}

struct State<M> {
    chunks: BTreeMap<u64, Chunk<M>>,
    next_id: u64,
    spare: BTreeSet<Span>,
    usage: Usage,
    peak: usize,
}

struct Chunk<M> {
    memory: Arc<M>,
    bytes: usize,
    /// The sizes of its spare parts, by their offsets. No two touch.
    spare: BTreeMap<usize, usize>,
}

/// A part of a chunk. They sort by size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
struct Span {
    bytes: usize,
    chunk: u64,
    offset: usize,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub used: usize,
    pub spare: usize,
}

/// Memory in use, which becomes spare when this is dropped. It leads to its chunk.
pub(crate) struct HeapMemory<M> {
    memory: Arc<M>,
    span: Span,
    heap: Arc<Heap<M>>,
}

impl<M> Heap<M> {
    pub fn new(cuts: bool) -> Arc<Self> {
        let state = Mutex::new(State {
            chunks: BTreeMap::new(),
            next_id: 0,
            spare: BTreeSet::new(),
            usage: Usage::default(),
            peak: 0,
        });
        Arc::new(Self { cuts, state })
    }

    /// Spare memory, or else a part of the chunk that `make` gets from the driver for a size.
    pub fn allocate(
        self: &Arc<Self>,
        bytes: usize,
        make: impl Fn(usize) -> Result<M, Failure>,
    ) -> Result<HeapMemory<M>, Failure> {
        let (largest, size) = match self.cuts {
            true => (
                SMALL_CHUNK.max(bytes.saturating_mul(MOST_PARTS)),
                bytes.max(SMALL_CHUNK),
            ),
            false => (bytes + bytes / 4, bytes),
        };
        let mut state = lock(&self.state);
        let from = Span {
            bytes,
            ..Span::default()
        };
        let mut fitting = (state.spare.range(from..)).take_while(|span| span.bytes <= largest);
        let span = match fitting.find(|span| state.chunks[&span.chunk].bytes <= largest) {
            Some(&span) => span,
            None => {
                let room = state.peak.saturating_sub(state.usage.used + bytes);
                let (surplus, has_spare) = (state.shrink_to(room), state.usage.spare > 0);
                drop(state);
                drop(surplus);
                let (memory, size) = match make(size) {
                    Err(why)
                        if why.stage() == Stage::OutOfMemory && (has_spare || size > bytes) =>
                    {
                        self.trim();
                        (make(bytes)?, bytes)
                    }
                    made => (made?, size),
                };
                state = lock(&self.state);
                state.add(memory, size)
            }
        };
        let taken = match self.cuts {
            true => bytes.next_multiple_of(ALIGNMENT).min(span.bytes),
            false => span.bytes,
        };
        Ok(HeapMemory {
            memory: state.chunks[&span.chunk].memory.clone(),
            span: state.take(span, taken),
            heap: self.clone(),
        })
    }

    /// Gives all unused chunks back to the driver.
    pub fn trim(&self) {
        let mut state = lock(&self.state);
        state.peak = 0;
        let surplus = state.shrink_to(0);
        drop(state);
        drop(surplus);
    }

    pub fn usage(&self) -> Usage {
        lock(&self.state).usage
    }
}

impl<M> State<M> {
    fn add(&mut self, memory: M, bytes: usize) -> Span {
        let (chunk, memory, spare) = (self.next_id, Arc::new(memory), BTreeMap::new());
        self.next_id += 1;
        self.chunks.insert(
            chunk,
            Chunk {
                memory,
                bytes,
                spare,
            },
        );
        let span = Span {
            bytes,
            chunk,
            offset: 0,
        };
        self.put(span);
        span
    }

    fn spare_of(&mut self, chunk: u64) -> &mut BTreeMap<usize, usize> {
        &mut self.chunks.get_mut(&chunk).expect("it is in use").spare
    }

    fn put(&mut self, span: Span) {
        self.spare_of(span.chunk).insert(span.offset, span.bytes);
        self.spare.insert(span);
        self.usage.spare += span.bytes;
    }

    fn remove(&mut self, span: Span) {
        self.spare_of(span.chunk).remove(&span.offset);
        self.spare.remove(&span);
        self.usage.spare -= span.bytes;
    }

    /// The first `bytes` of a spare part.
    fn take(&mut self, span: Span, bytes: usize) -> Span {
        self.remove(span);
        if bytes < span.bytes {
            self.put(Span {
                bytes: span.bytes - bytes,
                offset: span.offset + bytes,
                ..span
            });
        }
        self.usage.used += bytes;
        self.peak = self.peak.max(self.usage.used);
        Span { bytes, ..span }
    }

    /// Joins it to the spare parts beside it.
    fn give_back(&mut self, mut span: Span) {
        self.usage.used -= span.bytes;
        let (chunk, end) = (span.chunk, span.offset + span.bytes);
        let spare = self.spare_of(chunk);
        let before = spare.range(..span.offset).next_back();
        let before = before.filter(|(offset, bytes)| *offset + *bytes == span.offset);
        let neighbours = [before, spare.get_key_value(&end)];
        let neighbours = neighbours.map(|it| {
            it.map(|(&offset, &bytes)| Span {
                bytes,
                chunk,
                offset,
            })
        });
        for neighbour in neighbours.into_iter().flatten() {
            self.remove(neighbour);
            (span.offset, span.bytes) = (
                span.offset.min(neighbour.offset),
                span.bytes + neighbour.bytes,
            );
        }
        self.put(span);
    }

    /// Takes out unused chunks until at most `room` is spare. The largest goes first, which takes
    /// the fewest calls.
    fn shrink_to(&mut self, room: usize) -> Vec<Chunk<M>> {
        let is_unused = |span: &&Span| span.bytes == self.chunks[&span.chunk].bytes;
        let mut spare = self.usage.spare;
        let unused = self.spare.iter().rev().filter(is_unused).copied();
        let surplus = Vec::from_iter(unused.take_while(|span| {
            spare -= span.bytes;
            spare + span.bytes > room
        }));
        let take_out = |span: Span| {
            self.remove(span);
            self.chunks.remove(&span.chunk)
        };
        surplus.into_iter().filter_map(take_out).collect()
    }
}

impl<M> HeapMemory<M> {
    /// From the start of its chunk.
    pub fn offset(&self) -> usize {
        self.span.offset
    }
}

impl<M> Deref for HeapMemory<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.memory
    }
}

impl<M> Drop for HeapMemory<M> {
    fn drop(&mut self) {
        lock(&self.heap.state).give_back(self.span);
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
        let heap = Heap::new(false);
        let allocate = |bytes, capacity| heap.allocate(bytes, |size| driver.make(size, capacity));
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

    #[test]
    fn sizes_that_never_repeat_take_few_calls() {
        let (driver, heap) = (Driver::default(), Heap::new(true));
        let allocate = |bytes| {
            heap.allocate(bytes, |size| driver.make(size, 1 << 40))
                .unwrap()
        };
        let small = Vec::from_iter((1..=1000).map(allocate));
        assert_eq!((driver.calls.get(), small[256].offset()), (1, 256 * 256));
        for step in 0..1000 {
            drop([1, 2].map(|part| allocate((100 << 20) - part * step * 9999)));
        }
        assert_eq!(driver.calls.get(), 3);
    }

    proptest! {
        #[test]
        fn allocations_never_overlap_and_all_goes_back(
            steps in prop::collection::vec((1..(5_usize << 20), 0..12_u32, any::<bool>()), 0..60),
            cuts: bool,
        ) {
            let driver = Driver::default();
            let (heap, mut live, mut peak) = (Heap::new(cuts), Vec::<(HeapMemory<Memory<'_>>, usize)>::new(), 0);
            for (number, shift, frees) in steps {
                if frees && !live.is_empty() {
                    live.remove(number % live.len());
                } else {
                    let bytes = 1 + (number >> shift);
                    let new = heap.allocate(bytes, |size| driver.make(size, usize::MAX)).unwrap();
                    prop_assert!(new.offset() % ALIGNMENT == 0 && new.offset() + bytes <= new.1);
                    for (old, size) in live.iter().filter(|old| old.0.span.chunk == new.span.chunk) {
                        prop_assert!(old.offset() + size <= new.offset() || new.offset() + bytes <= old.offset());
                    }
                    live.push((new, bytes));
                }
                let Usage { used, spare } = heap.usage();
                peak = peak.max(used);
                prop_assert_eq!(used + spare, driver.held.get());
                prop_assert!(cuts || driver.held.get() <= peak);
            }
            drop(live);
            heap.trim();
            prop_assert_eq!(driver.held.get(), 0);
        }
    }
}
