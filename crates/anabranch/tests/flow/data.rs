//! Registering, splitting and releasing data.

use std::sync::Arc;

use anabranch::ndarray::{Array2, Array3, Ix1, arr0, array};
use anabranch::{Add, Buffer, ErrorKind};

use crate::{Gate, assert_mentions, failure, runtime};

#[test]
fn borrowed_owned_and_unsized_values_reach_tasks() {
    let (text, mut length) = ("four", 0);
    let joined = runtime(2).flow(|f| {
        let (text, length) = (f.borrow(text), f.borrow_mut(&mut length));
        let words = f.own_slice(vec![String::new(); 3]);
        f.task((text.read(), length.write()), |(text, length)| {
            *length = text.len()
        });
        for word in f.split(words, 3)? {
            f.task(word.update(), move |w| w[0] = word.offset().to_string());
        }
        f.update(words, |words| words[0].push('!'))?;
        f.read(words, |words| words.concat())
    });
    assert_eq!((joined.unwrap().as_str(), length), ("0!12", 4));
}

#[test]
fn ten_in_four_puts_the_longer_parts_first() {
    let parts = runtime(1).flow(|f| {
        let x = f.own_slice([0; 10]);
        f.split(x, 4)
    });
    let parts: Vec<_> = parts
        .unwrap()
        .iter()
        .map(|p| (p.offset(), p.len()))
        .collect();
    assert_eq!(parts, [(0, 3), (3, 3), (6, 2), (8, 2)]);
}

#[test]
fn tiles_and_halos_know_where_they_are() {
    let grid = Array2::from_shape_fn((5, 7), |(i, j)| (10 * i + j) as u8);
    runtime(2)
        .flow(|f| {
            let grid = f.array(&grid);
            let tiles = f.tiles(grid, (2, 3))?;
            assert_eq!(tiles.dim(), (3, 3));
            assert_eq!(
                (tiles[(2, 2)].offset(), tiles[(2, 2)].shape()),
                (&[4, 6][..], &[1, 1][..])
            );
            let halo = f.halo(tiles[(0, 1)], (1, 2))?;
            assert_eq!((halo.offset(), halo.shape()), (&[0, 1][..], &[3, 6][..]));
            assert_eq!(halo.halo(), (&[0, 2][..], &[1, 1][..]));
            let corner = f.part(halo, (1, 4), (2, 2))?;
            assert_eq!(
                f.read(corner, |view| view.to_owned())?,
                array![[15, 16], [25, 26]]
            );
            Ok(())
        })
        .unwrap();
}

#[test]
fn any_axis_of_any_number_of_axes_splits() {
    let (mut cube, mut scalar) = (Array3::<i32>::zeros((2, 2, 3)), arr0(1.0));
    runtime(3)
        .flow(|f| {
            let (cube, scalar) = (f.array(&mut cube), f.array(&mut scalar));
            for (layer, value) in f.split_sizes(cube, 2, &[1, 0, 2])?.into_iter().zip(1..) {
                f.task(layer.write(), move |mut layer| layer.fill(value));
            }
            f.task(scalar.update(), |mut x| x += 1.0);
            Ok(())
        })
        .unwrap();
    assert_eq!(
        cube,
        Array3::from_shape_fn((2, 2, 3), |(.., k)| [1, 3, 3][k])
    );
    assert_eq!(scalar, arr0(2.0));
}

#[test]
fn disjoint_tiles_run_at_once_and_so_do_overlapping_halos() {
    let (mut grid, writers, readers) = (
        Array2::<f32>::zeros((4, 4)),
        Gate::default(),
        Gate::default(),
    );
    runtime(4)
        .flow(|f| {
            let grid = f.array(&mut grid);
            let tiles = f.tiles(grid, (2, 2))?;
            tiles
                .iter()
                .for_each(|tile| _ = f.task(tile.write(), |_| writers.meet(4)));
            for tile in tiles {
                let halo = f.halo(tile, (1, 1))?;
                f.task(halo.read(), |_| readers.meet(4));
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_buffer_is_aligned_and_serves_several_flows() {
    let (runtime, mut buffer) = (runtime(2), Buffer::<f64, _>::zeros((3, 5)).unwrap());
    assert_eq!(buffer.view().as_ptr().addr() % 64, 0);
    for _ in 0..2 {
        runtime
            .flow(|f| {
                let x = f.array(&mut buffer);
                f.for_each(x.update(), |mut x| x += 1.5)
            })
            .unwrap();
    }
    assert_eq!(buffer.view(), Array2::from_elem((3, 5), 3.0));
}

#[test]
fn released_data_is_freed_after_its_last_task_and_before_the_flow_ends() {
    let (witness, gate) = (Arc::new(()), Gate::default());
    runtime(2)
        .flow(|f| {
            let x = f.own(witness.clone());
            f.task(x.read(), |_| gate.wait_for(1));
            f.release(x)?;
            assert_eq!(Arc::strong_count(&witness), 2);
            gate.arrive();
            f.wait_all()?;
            assert_eq!(Arc::strong_count(&witness), 1);
            Ok(())
        })
        .unwrap();
}

#[test]
fn reading_data_never_written_names_the_task_the_data_and_the_line() {
    let mut line = 0;
    let error = failure(ErrorKind::UnwrittenData, |f| {
        let x = f.empty_array::<f32, _>(8)?;
        f.name(x, "pressure")?;
        let halves = f.split(x, 2)?;
        f.task(halves[0].write(), |mut x| x.fill(1.0));
        line = line!() + 1;
        f.with().name("sum").task(x.read(), |_| ());
        Ok(())
    });
    assert_mentions(
        &error,
        &["\"sum\"", "\"pressure\"", &format!("data.rs:{line}:")],
    );
}

#[test]
fn reading_invalidated_data_fails_with_or_without_a_reducer() {
    for reduced in [false, true] {
        let error = failure(ErrorKind::UnwrittenData, |f| {
            let x = f.own(0.0);
            f.name(x, "total")?;
            f.task(x.write(), |x| *x = 1.0);
            if reduced {
                f.task(x.reduce(Add), |x| *x += 1.0);
            }
            f.invalidate(x)?;
            Ok(f.with().name("show").task(x.read(), |_| ()))
        });
        assert_mentions(&error, &["\"show\"", "\"total\"", "invalidated"]);
    }
}

#[test]
fn impossible_cuts_are_errors() {
    runtime(1)
        .flow(|f| {
            let x = f.empty_array::<u8, _>((4, 4))?;
            let (part, huge) = (
                f.split(x, 2)?[0],
                f.empty_array::<u8, _>((1 << 20, 1 << 20))?,
            );
            let errors = [
                f.split(x, 0).map(drop),
                f.split(x, usize::MAX).map(drop),
                f.split_along(x, 2, 2).map(drop),
                f.split_sizes(x, 0, &[1, 2]).map(drop),
                f.split_sizes(x, 0, &[usize::MAX, 5]).map(drop),
                f.tiles(x, (0, 2)).map(drop),
                f.tiles(huge, (1, 1)).map(drop),
                f.split(huge, 4096)
                    .and_then(|_| f.split_along(huge, 1, 4096))
                    .map(drop),
                f.part(x, (3, 0), (2, 1)).map(drop),
                f.part(x, (usize::MAX, 0), (2, 1)).map(drop),
                f.release(part),
            ];
            for error in errors.map(Result::unwrap_err) {
                assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
                assert_eq!(error.location().unwrap().file(), file!(), "{error}");
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    let too_many = Buffer::<f64, _>::zeros((usize::MAX, 2)).unwrap_err();
    assert_eq!(too_many.kind(), ErrorKind::OutOfMemory);
    failure(ErrorKind::OutOfMemory, |f| {
        let x = f.empty_array::<u8, Ix1>(1 << 62)?;
        Ok(f.task(x.write(), |_| ()))
    });
}

#[test]
fn the_host_writes_what_has_no_value_and_takes_back_what_the_flow_owns() {
    let mut borrowed = 0;
    let taken = runtime(2).flow(|f| {
        let (x, list) = (f.empty_array::<u8, _>(2)?, f.own(vec![1]));
        f.write(x, |mut x| x.fill(3))?;
        f.task((x.read(), list.update()), |(x, list)| list.push(x.sum()));
        let borrowed = f.borrow_mut(&mut borrowed);
        assert_eq!(
            f.take(borrowed).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
        let taken = f.take(list);
        assert_eq!(f.take(list).unwrap_err().kind(), ErrorKind::InvalidHandle);
        taken
    });
    assert_eq!(taken.unwrap(), [1, 6]);
}

/// If each cut ran through the whole array, these would make a hundred million blocks.
#[test]
fn parts_on_a_diagonal_make_few_blocks() {
    runtime(1)
        .flow(|f| {
            let x = f.empty_array::<u8, _>((10_000, 10_000))?;
            (0..10_000).try_for_each(|i| f.part(x, (i, i), (1, 1)).map(drop))
        })
        .unwrap();
}
