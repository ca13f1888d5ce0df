//! What safe code must not be able to do, where the compiler cannot see it. The rest is in the
//! crate's `compile_fail` module.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anabranch::ndarray::{Array2, s};
use anabranch::{Add, ErrorKind, Runtime};

use crate::{Gate, assert_mentions, failure, runtime};

#[test]
fn a_panicking_body_still_waits_for_its_tasks() {
    let mut x = 0;
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        runtime(2).flow::<()>(|f| {
            let x = f.borrow_mut(&mut x);
            f.task(x.update(), |x| {
                std::thread::sleep(Duration::from_millis(20));
                *x = 1;
            });
            panic!("in the body")
        })
    }));
    assert_eq!((unwound.is_err(), x), (true, 1));
}

#[test]
fn forgetting_what_the_flow_hands_out_loses_nothing() {
    let mut x = 0;
    runtime(2)
        .flow(|f| {
            let x = f.borrow_mut(&mut x);
            f.task(x.update(), |x| *x += 1);
            std::mem::forget(f.with().on_done(|_| unreachable!()));
            std::mem::forget(f.canceller());
            f.task(x.update(), |x| *x += 1);
            Ok(())
        })
        .unwrap();
    assert_eq!(x, 2);
}

#[test]
fn a_handle_of_an_ended_flow_is_refused() {
    let stale = runtime(1).flow(|f| Ok(f.own_slice([1_u8; 4]))).unwrap();
    let error = failure(ErrorKind::InvalidHandle, |f| {
        // This takes the slot that the stale handle names.
        f.own(String::new());
        assert_eq!(
            f.read(stale, |_| ()).unwrap_err().kind(),
            ErrorKind::InvalidHandle
        );
        assert_eq!(
            f.split(stale, 2).unwrap_err().kind(),
            ErrorKind::InvalidHandle
        );
        Ok(f.task(stale.update(), |_| unreachable!()))
    });
    assert_mentions(&error, &["another flow", "soundness.rs"]);
}

#[test]
fn handles_and_tasks_of_an_enclosing_flow_are_refused() {
    runtime(2)
        .flow(|outer| {
            let x = outer.empty_array::<f64, _>(4)?;
            let task = outer.task(x.write(), |_| ());
            failure(ErrorKind::InvalidHandle, |f| {
                Ok(f.task(x.read(), |_| unreachable!()))
            });
            failure(ErrorKind::InvalidHandle, |f| {
                Ok(f.task(x.reduce(Add), |_| unreachable!()))
            });
            failure(ErrorKind::InvalidHandle, |f| f.wait(task));
            failure(ErrorKind::InvalidHandle, |f| {
                Ok(f.with().after(task).task((), |()| ()))
            });
            Ok(())
        })
        .unwrap();
}

#[test]
fn the_parts_of_released_data_are_refused_after_their_slots_are_reused() {
    let error = failure(ErrorKind::InvalidHandle, |f| {
        let old = f.own_slice([1_u8; 4]);
        let part = f.split(old, 2)?[1];
        f.release(old)?;
        assert_eq!(f.release(old).unwrap_err().kind(), ErrorKind::InvalidHandle);
        let new = f.own_slice([2_u64; 4]);
        f.split(new, 2)?;
        Ok(f.task(part.read(), |_| unreachable!()))
    });
    assert_mentions(&error, &["released"]);
}

#[test]
fn overlapping_accesses_are_refused_unless_all_read() {
    let error = failure(ErrorKind::AliasedAccess, |f| {
        let x = f.own(1);
        f.name(x, "x")?;
        let both = f.task((x.read(), x.read()), |(a, b)| assert_eq!(a, b));
        f.wait(both).unwrap();
        Ok(f.with()
            .name("twice")
            .task((x.read(), x.update()), |_| unreachable!()))
    });
    assert_mentions(&error, &["\"twice\"", "\"x\"", "soundness.rs"]);
    failure(ErrorKind::AliasedAccess, |f| {
        let x = f.own_slice([0; 6]);
        let (half, third) = (f.split(x, 2)?[0], f.split(x, 3)?[1]);
        Ok(f.task([half.write(), third.write()], |_| unreachable!()))
    });
    failure(ErrorKind::AliasedAccess, |f| {
        let x = f.array(Array2::<f32>::zeros((4, 4)));
        let tiles = f.tiles(x, (2, 2))?;
        let halo = f.halo(tiles[(0, 0)], (1, 1))?;
        Ok(f.task((tiles[(1, 1)].commute(), halo.read()), |_| unreachable!()))
    });
}

#[test]
fn write_never_shows_uninitialised_memory() {
    runtime(2)
        .flow(|f| {
            for _ in 0..20 {
                let x = f.empty_array::<u64, _>(100)?;
                f.task(x.write(), |mut x| {
                    assert_eq!(x.sum(), 0);
                    x.fill(u64::MAX);
                });
                f.release(x)?;
                f.wait_all()?;
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_strided_tile_offers_no_slice_over_its_neighbours() {
    let mut grid = Array2::<u8>::zeros((4, 4));
    runtime(2)
        .flow(|f| {
            let whole = f.array(&mut grid);
            let tile = f.tiles(whole, (2, 2))?[(0, 1)];
            f.task(tile.write(), |mut tile| {
                assert!(tile.as_slice_memory_order_mut().is_none());
                tile.fill(1);
            });
            Ok(())
        })
        .unwrap();
    assert_eq!((grid.sum(), grid.slice(s![..2, 2..]).sum()), (4, 4));
}

/// The node, the flow and the runtime are each freed the moment that a wait allows it.
#[test]
fn nothing_touches_a_task_after_its_completion() {
    for round in 0..300 {
        let runtime = Runtime::builder().threads(3).window(2).build().unwrap();
        for _ in 0..10 {
            let mut x = Box::new(0);
            runtime
                .flow(|f| {
                    let x = f.borrow_mut(&mut *x);
                    Ok(f.with()
                        .on_worker(1 + round % 2)
                        .task(x.write(), |x| *x = round))
                })
                .unwrap();
            assert_eq!(*x, round);
        }
    }
}

#[test]
fn data_of_size_zero_is_harmless() {
    let (mut nothing, mut flat, mut units) = ([0.0_f64; 0], Array2::<f32>::zeros((3, 0)), [(); 5]);
    let ran = Gate::default();
    runtime(2)
        .flow(|f| {
            let (nothing, flat) = (f.borrow_mut(&mut nothing[..]), f.array(&mut flat));
            let (units, lazy) = (
                f.borrow_mut(&mut units[..]),
                f.empty_array::<u8, _>((0, 9))?,
            );
            assert!(f.tiles(flat, (2, 2))?.is_empty());
            for part in f.split(nothing, 3)? {
                f.task(
                    (part.update(), nothing.update(), flat.write(), lazy.read()),
                    |(a, b, mut c, d)| {
                        c.fill(1.0);
                        assert_eq!((a.len(), b.len(), c.dim(), d.dim()), (0, 0, (3, 0), (0, 9)));
                        ran.arrive();
                    },
                );
            }
            let halves = f.split(units, 2)?;
            f.task((halves[0].update(), halves[1].update()), |(a, b)| {
                assert_eq!(a.len(), b.len() + 1)
            });
            assert_eq!(f.map_reduce(nothing.read(), Add, |x| x.len())?, 0);
            f.release(lazy)
        })
        .unwrap();
    ran.wait_for(3);
}

#[test]
fn three_rows_split_five_ways() {
    let mut grid = Array2::<u8>::zeros((3, 2));
    runtime(2)
        .flow(|f| {
            let whole = f.array(&mut grid);
            let parts = f.split(whole, 5)?;
            assert_eq!(
                parts.iter().map(|part| part.shape()[0]).collect::<Vec<_>>(),
                [1, 1, 1, 0, 0]
            );
            parts
                .iter()
                .for_each(|part| _ = f.task(part.write(), |mut part| part.fill(7)));
            Ok(())
        })
        .unwrap();
    assert_eq!(grid, Array2::from_elem((3, 2), 7));
}

#[test]
fn large_and_over_aligned_closures_arrive_whole() {
    #[repr(align(256))]
    struct Aligned(u8);
    let (large, aligned) = (std::array::from_fn::<usize, 100, _>(|i| i), Aligned(9));
    runtime(2)
        .flow(|f| {
            f.task((), move |()| assert_eq!(large.iter().sum::<usize>(), 4950));
            f.task((), move |()| {
                let aligned = std::hint::black_box(&aligned);
                assert_eq!(
                    (aligned.0, std::ptr::from_ref(aligned).addr() % 256),
                    (9, 0)
                );
            });
            Ok(())
        })
        .unwrap();
}
