//! Long flows do not grow. This has a binary of its own, since it counts every allocation.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anabranch::ndarray::Array2;
use anabranch::{Add, Data, ErrorKind, Flow, Result, Runtime};

const MIB: usize = 1 << 20;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static CALLS: AtomicUsize = AtomicUsize::new(0);
/// No more than this may be live, as under `ulimit -v`.
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Counting;

// SAFETY: every call is refused or goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if LIVE.load(Relaxed) + layout.size() > LIMIT.load(Relaxed) {
            return std::ptr::null_mut();
        }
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

/// The peak bytes for each of `parts`, while a tag keeps every task of `body` from finishing.
fn bytes_per_part(parts: usize, body: impl FnOnce(&mut Flow, Data<()>) -> Result) -> usize {
    let (peak, _) = measure(|f| {
        let gate = f.own(());
        f.with().after_tag(1).task(gate.write(), |_| ());
        body(f, gate)?;
        f.with().tag(1).task((), |_| ());
        Ok(())
    });
    peak / parts
}

#[test]
fn cutting_data_that_many_tasks_use_is_linear() {
    for commutes in [false, true] {
        let bytes = bytes_per_part(2000, |f, gate| {
            let x = f.own_slice([0; 2000]);
            for _ in 0..2000 {
                match commutes {
                    true => f.task((gate.read(), x.commute()), |(_, x)| x[0] += 1),
                    false => f.task((gate.read(), x.read()), |(_, x)| assert_eq!(x[7], 0)),
                };
            }
            for part in f.split(x, 2000)? {
                f.task(part.update(), |part| part[0] += 1);
            }
            Ok(())
        });
        assert!(bytes < 3000, "{bytes}");
    }
}

#[test]
fn a_stencil_that_cuts_as_it_goes_is_linear() {
    let bytes = bytes_per_part(2 * 40 * 40, |f, gate| {
        let [a, b] = [(); 2].map(|()| f.array(Array2::<u8>::zeros((80, 80))));
        for (x, y) in [(a, b), (b, a)] {
            for corner in (0..40 * 40).map(|tile| (tile / 40 * 2, tile % 40 * 2)) {
                let (from, to) = (f.part(x, corner, (2, 2))?, f.part(y, corner, (2, 2))?);
                let around = f.halo(from, (1, 1))?;
                f.task((gate.read(), around.read(), to.write()), |(_, x, mut y)| {
                    y.fill(x.sum())
                });
            }
        }
        Ok(())
    });
    assert!(bytes < 4000, "{bytes}");
}

#[test]
fn many_readers_of_a_whole_with_many_parts_are_linear() {
    let bytes = bytes_per_part(2 * 2000, |f, gate| {
        let [a, b] = [(); 2].map(|()| f.own_slice([0; 2000]));
        for (x, y) in [(a, b), (b, a), (a, b)] {
            for part in f.split(y, 2000)? {
                f.task((gate.read(), x.read(), part.write()), |(_, x, y)| {
                    y[0] = x[9] + 1
                });
            }
        }
        f.task(b.read(), |b| assert_eq!(b, [3; 2000]));
        Ok(())
    });
    assert!(bytes < 3000, "{bytes}");
}

/// Fills each chunk with 2 MiB at once, and consumes it slowly.
fn stream<T: Send + Sync + 'static>(
    f: &mut Flow,
    mut chunk: impl FnMut(&mut Flow) -> Data<T>,
    fill: fn(&mut T),
) -> Result {
    let sink = f.own(0);
    for _ in 0..100 {
        let chunk = chunk(f);
        f.with().priority(1).task(chunk.update(), fill);
        f.task((chunk.read(), sink.update()), |(_, sink)| {
            std::thread::sleep(Duration::from_millis(1));
            *sink += 1;
        });
        f.release(chunk)?;
    }
    f.read(sink, |sink| assert_eq!(*sink, 100))
}

#[test]
fn released_values_count_with_what_they_hold() {
    let nested = |rows: &mut Vec<Vec<u8>>| *rows = vec![vec![1; MIB]; 2];
    let peaks = [
        measure(|f| stream(f, |f| f.own(vec![1_u16; MIB]), |_| ())),
        measure(|f| stream(f, |f| f.own(Vec::new()), |x| *x = vec![1_u16; MIB])),
        measure(|f| stream(f, |f| f.own(String::new()), |x| *x = "ab".repeat(MIB))),
        measure(|f| stream(f, |f| f.own_sized(Vec::new(), 2 * MIB), nested)),
        measure(|f| {
            let mut chunks = Vec::from_iter((0..100).map(|_| f.own_sized(Vec::new(), 2 * MIB)));
            stream(f, |_| chunks.pop().unwrap(), nested)
        }),
    ];
    // The window, and the chunk that finds it full.
    assert!(peaks.iter().all(|(peak, _)| *peak < 35 * MIB), "{peaks:?}");
}

#[test]
fn parts_and_arrays_that_memory_cannot_hold_are_errors() {
    measure(|f| {
        let new = |f: &mut Flow| f.array(Array2::<u8>::zeros((1000, 1000)));
        let (x, y, z) = (new(f), new(f), new(f));
        LIMIT.store(LIVE.load(Relaxed) + 64 * MIB, Relaxed);
        let at_once = [
            f.tiles(x, (1, 1)).map(drop),
            f.split(x, 1_000_000).map(drop),
            f.empty_array::<u8, _>(100 * MIB)
                .and_then(|big| f.write(big, |_| ())),
        ];
        let crossed = f
            .split(y, 1000)
            .and_then(|_| f.split_along(y, 1, 1000))
            .map(drop);
        LIMIT.store(LIVE.load(Relaxed) + 64 * MIB, Relaxed);
        let one_by_one =
            (0..1_000_000).try_for_each(|i| f.part(z, (i / 1000, i % 1000), (1, 1)).map(drop));
        LIMIT.store(usize::MAX, Relaxed);
        for result in at_once.into_iter().chain([crossed, one_by_one]) {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
        for array in [x, y, z] {
            f.task(array.update(), |mut array| array += 1);
            f.read(array, |array| assert!(array.iter().all(|&one| one == 1)))?;
        }
        Ok(())
    });
}

#[test]
fn a_small_value_does_not_let_a_window_of_large_ones_in() {
    let (peak, _) = measure(|f| {
        let sum = f.own(0);
        for number in 0..200 {
            let chunk = f.own(Vec::<u8>::new());
            let length = if number % 8 == 7 { 1 } else { 2 * MIB };
            (f.with().priority(1)).task(chunk.write(), move |chunk| *chunk = vec![1; length]);
            f.task((chunk.read(), sum.update()), |(chunk, sum)| {
                std::thread::sleep(std::time::Duration::from_millis(2));
                *sum += chunk.len();
            });
            f.release(chunk)?;
        }
        Ok(())
    });
    assert!(peak < 48 * MIB, "{peak}");
}
