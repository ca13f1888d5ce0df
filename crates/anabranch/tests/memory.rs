//! Long flows do not grow. This has a binary of its own, since it counts every allocation.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anabranch::{Add, Flow, Result, Runtime};

const MIB: usize = 1 << 20;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static CALLS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(
            LIVE.fetch_add(layout.size(), Relaxed) + layout.size(),
            Relaxed,
        );
        CALLS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The peak bytes and the number of allocations of a flow on four threads, with a window of 256
/// tasks and 32 MiB.
fn measure(body: impl FnOnce(&mut Flow) -> Result) -> (usize, usize) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let runtime = Runtime::builder()
        .threads(4)
        .window(256)
        .window_bytes(32 * MIB)
        .build()
        .unwrap();
    let (before, calls) = (LIVE.load(Relaxed), CALLS.load(Relaxed));
    PEAK.store(before, Relaxed);
    runtime.flow(body).unwrap();
    (PEAK.load(Relaxed) - before, CALLS.load(Relaxed) - calls)
}

#[test]
fn producers_do_not_outrun_consumers() {
    let (peak, _) = measure(|f| {
        let sums = f.own(Vec::new());
        for _ in 0..1000 {
            let ones = f.empty_array::<u8, _>(MIB)?;
            f.with().priority(1).task(ones.write(), |mut ones| {
                ones.as_slice_mut().unwrap().fill(1)
            });
            f.task((ones.read(), sums.update()), |(ones, sums)| {
                let chunks = ones.as_slice().unwrap().chunks(4096);
                sums.push(chunks.filter(|chunk| *chunk == [1; 4096]).count() * 4096);
            });
            f.release(ones)?;
        }
        f.read(sums, |sums| assert_eq!(*sums, [MIB; 1000]))
    });
    // The budget is for the arrays. The flow's own records take a fraction of one more.
    assert!(peak < 32 * MIB + MIB / 4, "{peak}");
}

#[test]
fn tasks_allocate_nothing_and_readers_are_forgotten() {
    let (peak, allocations) = measure(|f| {
        let (constant, x) = (f.own(1), f.own(0));
        for _ in 0..300_000 {
            f.task((constant.read(), x.update()), |(constant, x)| {
                *x += constant
            });
        }
        f.read(x, |x| assert_eq!(*x, 300_000))
    });
    assert!(peak < MIB / 2 && allocations < 1000, "{peak} {allocations}");
}

#[test]
fn repeated_splits_reductions_tags_and_scopes_do_not_grow() {
    let (peak, _) = measure(|f| {
        let (x, total, count) = (f.own_slice([1_u64; 8]), f.own(0), f.own(0));
        f.scope(|f| {
            for round in 0..20_000 {
                let (halves, temporary) = (f.split(x, 2)?, f.own(round));
                f.with()
                    .tag(round)
                    .task((halves[0].read(), total.reduce(Add)), |(x, t)| *t += x[0]);
                f.with()
                    .after_tag(round)
                    .task((temporary.read(), count.commute()), |(_, n)| *n += 1);
                f.release_tag(round);
                f.release(temporary)?;
            }
            Ok(())
        })?;
        assert_eq!(
            (f.read(total, |t| *t)?, f.read(count, |n| *n)?),
            (20_000, 20_000)
        );
        Ok(())
    });
    assert!(peak < MIB / 2, "{peak}");
}
