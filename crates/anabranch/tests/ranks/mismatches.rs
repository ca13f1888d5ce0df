//! Ranks that disagree, or have a bad argument, all get the error and can go on.

use anabranch::ErrorKind::{self, InvalidArgument, RankMismatch};
use anabranch::Result;
use anabranch::ndarray::{Array1, Array2, array};
use anabranch::ranks::{Communicator, Grouping, Layout, Op};

use crate::{assert_error, on_ranks};

/// Runs `call` with each rank in turn as the odd one out, whose number replaces `#` in `words`.
#[track_caller]
fn refused(kind: ErrorKind, words: &[&str], call: impl Fn(&Communicator, bool) -> Result + Sync) {
    for ranks in [2, 3, 6] {
        on_ranks(ranks, |world| {
            for odd in 0..ranks {
                let error = call(world, world.rank() == odd).unwrap_err();
                let words: Vec<_> = words
                    .iter()
                    .map(|w| w.replace('#', &odd.to_string()))
                    .collect();
                assert_error(
                    &error,
                    kind,
                    &words.iter().map(|word| &word[..]).collect::<Vec<_>>(),
                );
                assert_eq!(error.location().unwrap().file(), file!());
                assert_eq!(world.all_reduce_scalar(1, Op::Add)?, ranks as i32);
            }
            Ok(())
        });
    }
}

fn zeros(len: usize) -> Array1<f32> {
    Array1::zeros(len)
}

#[test]
fn on_the_kind() {
    let words = [
        "rank # calls barrier",
        "calls all_reduce (add) of f32[9000]",
    ];
    refused(RankMismatch, &words, |world, odd| match odd {
        true => world.barrier(),
        false => world.all_reduce(&zeros(9000), Op::Add).map(drop),
    });
}

#[test]
fn on_the_root() {
    let words = [
        "rank # calls broadcast from root 1",
        "calls broadcast from root 0",
    ];
    refused(RankMismatch, &words, |world, odd| {
        world.broadcast(Some(1), odd.into()).map(drop)
    });
}

#[test]
fn on_the_operator() {
    let words = [
        "rank # calls reduce_scatter (max)",
        "calls reduce_scatter (add)",
    ];
    refused(RankMismatch, &words, |world, odd| {
        world
            .reduce_scatter(&zeros(2), if odd { Op::Max } else { Op::Add })
            .map(drop)
    });
}

#[test]
fn on_the_type() {
    let words = ["rank # calls all_reduce (add) of i32[]", "of f32[]"];
    refused(RankMismatch, &words, |world, odd| match odd {
        true => world.all_reduce_scalar(1_i32, Op::Add).map(drop),
        false => world.all_reduce_scalar(1_f32, Op::Add).map(drop),
    });
    refused(
        RankMismatch,
        &["rank # has u32[1]", "has f32[1]"],
        |world, odd| match odd {
            true => world.gather(&array![1_u32], 0).map(drop),
            false => world.gather(&zeros(1), 0).map(drop),
        },
    );
    refused(
        RankMismatch,
        &["in broadcast", "i64", "f64"],
        |world, odd| match odd {
            true => world.broadcast(Some(2_i64), 0).map(drop),
            false => world.broadcast(Some(2.7), 0).map(drop),
        },
    );
    refused(
        RankMismatch,
        &["in scatter", "u8", "f32"],
        |world, odd| match odd {
            true => world.scatter(Some(&array![1_u8]), 0).map(drop),
            false => world.scatter(Some(&zeros(1)), 0).map(drop),
        },
    );
}

#[test]
fn on_the_shape_and_nothing_is_overwritten() {
    refused(
        RankMismatch,
        &["rank # calls all_reduce (add) of i32[3, 2]", "i32[2, 3]"],
        |world, odd| {
            let mut x = Array2::<i32>::ones(if odd { (3, 2) } else { (2, 3) });
            let result = world.all_reduce_in_place(&mut x, Op::Add);
            assert_eq!(x.sum(), 6);
            result
        },
    );
    refused(
        RankMismatch,
        &["rank # has f32[1, 3]", "has f32[1, 2]"],
        |world, odd| {
            world
                .all_gather(&Array2::<f32>::zeros((1, 2 + usize::from(odd))), 0)
                .map(drop)
        },
    );
    refused(RankMismatch, &["f32[5]", "f32[4]"], |world, odd| {
        world.broadcast_in_place(&mut zeros(4 + usize::from(odd)), 0)
    });
    refused(
        RankMismatch,
        &["rank # would get f32[2], but it expects f32[3]"],
        |world, odd| {
            let (grid, mut part) = (zeros(2 * world.size()), zeros(2 + usize::from(odd)));
            world.scatter_into(
                Some(&grid),
                0,
                &Layout::slabs(grid.shape(), 0, world.size())?,
                &mut part,
            )
        },
    );
}

#[test]
fn on_the_axis_the_layout_or_the_groups() {
    let square = Array2::<u8>::zeros((6, 6));
    refused(
        RankMismatch,
        &["rank # calls all_gather along axis 1", "axis 0"],
        |world, odd| world.all_gather(&square, odd.into()).map(drop),
    );
    refused(
        RankMismatch,
        &["rank # calls scatter from root 0 by layout"],
        |world, odd| {
            let layout = Layout::slabs(square.shape(), odd.into(), world.size())?;
            world.scatter_by(Some(&square), 0, &layout).map(drop)
        },
    );
    refused(
        RankMismatch,
        &["rank # calls group with stride 1 and size 1"],
        |world, odd| world.group(1, if odd { 1 } else { world.size() }).map(drop),
    );
}

#[test]
fn one_ranks_bad_argument_reaches_all() {
    let words = ["all_to_all on rank #: a 1-D array has no axis -2"];
    refused(InvalidArgument, &words, |world, odd| {
        world
            .all_to_all(&zeros(6), 0, if odd { -2 } else { 0 })
            .map(drop)
    });
    refused(
        InvalidArgument,
        &["gather on rank #: the root is 9"],
        |world, odd| world.gather(&zeros(1), if odd { 9 } else { 0 }).map(drop),
    );
    refused(
        InvalidArgument,
        &["group on rank #", "size 5"],
        |world, odd| world.group(1, if odd { 5 } else { 1 }).map(drop),
    );
    refused(
        InvalidArgument,
        &["group on rank #: the grouping is of 7 ranks"],
        |world, odd| {
            world
                .group_by(&Grouping::strided(
                    if odd { 7 } else { world.size() },
                    1,
                    1,
                )?)
                .map(drop)
        },
    );
    refused(
        InvalidArgument,
        &["on rank 1: the root has nothing to send"],
        |world, _| world.broadcast(None::<u8>, 1).map(drop),
    );
    refused(
        InvalidArgument,
        &["on rank 1: the root has no grid"],
        |world, _| {
            let layout = Layout::slabs(&[world.size()], 0, world.size())?;
            world.gather_into(&zeros(1), 1, &layout, None)
        },
    );
}

#[test]
fn parts_must_cover_the_grid_once() {
    on_ranks(3, |world| {
        let gather = |rows: [std::ops::Range<usize>; 3], len: usize| {
            let layout = world.layout(&[rows[world.rank()].clone(), 0..2])?;
            world.gather_by(&Array2::<u8>::zeros((len, 2)), 0, &layout)
        };
        let error = gather([0..2, 3..5, 1..3], 2).unwrap_err();
        assert_error(
            &error,
            InvalidArgument,
            &["ranks 0 and 2 overlap in [1..2, 0..2]"],
        );
        let error = gather([0..2, 2..4, 5..7], 2).unwrap_err();
        assert_error(
            &error,
            InvalidArgument,
            &["no rank has 2 of the 14", "rank 2 has [5..7, 0..2]"],
        );
        let error = gather([0..2, 2..4, 4..7], 2).unwrap_err();
        assert_error(
            &error,
            InvalidArgument,
            &["rank 2 has u8[2, 2], but its part"],
        );

        let (grid, me) = (zeros(4), world.rank());
        let beyond = world.layout(std::slice::from_ref(&(0..3 + me)))?;
        let error = world.scatter_by(Some(&grid), 0, &beyond).unwrap_err();
        assert_error(&error, InvalidArgument, &["[0..5] of rank 2 lie outside"]);
        let error = world
            .scatter_by(Some(&grid), 0, &Layout::slabs(&[3], 0, 3)?)
            .unwrap_err();
        assert_error(
            &error,
            InvalidArgument,
            &["for the shape [3], but the grid has the shape [4]"],
        );
        let error = world
            .scatter_by(Some(&grid), 0, &Layout::slabs(&[4], 0, 2)?)
            .unwrap_err();
        assert_error(&error, InvalidArgument, &["2 parts, but there are 3 ranks"]);
        let error = world.exchange_halos(&mut zeros(2), &Layout::slabs(&[6], 0, 3)?, &[1]);
        assert_error(
            &error.unwrap_err(),
            InvalidArgument,
            &["rank 0 has f32[2], but its part"],
        );
        Ok(())
    });
}
