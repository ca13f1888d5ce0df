//! Worked examples, with their answers written out.

use anabranch::ErrorKind::InvalidArgument;
use anabranch::ndarray::{Array, Array1, Array2, Array3, ArrayD, array, s};
use anabranch::num_complex::Complex64;
use anabranch::ranks::{self, Grouping, InProcess, Layout, Op, Shard};

use crate::{assert_error, on_ranks};

#[test]
fn without_a_launcher_there_is_one_rank() {
    let world = ranks::world().unwrap();
    assert_eq!((world.rank(), world.size()), (0, 1));
    assert_eq!(world.all_reduce_scalar(3, Op::SquareAdd).unwrap(), 9);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    assert!(!maps.contains("libmpi"));
}

#[test]
fn a_rank_on_a_thread_is_its_own_world() {
    let ranks = InProcess::new(3).run(|_| Ok(ranks::world()?.rank()));
    assert_eq!(ranks.unwrap(), [0, 1, 2]);
    let error = InProcess::new(0).run(|_| Ok(())).unwrap_err();
    assert_error(&error, InvalidArgument, &["0 ranks"]);
}

#[test]
fn groupings_and_their_transposes() {
    let table = [
        (
            (1, 8),
            [0, 0, 0, 0, 0, 0, 0, 0],
            [0, 1, 2, 3, 4, 5, 6, 7],
            Some(1),
        ),
        (
            (1, 2),
            [0, 0, 1, 1, 2, 2, 3, 3],
            [0, 1, 0, 1, 0, 1, 0, 1],
            Some(2),
        ),
        (
            (1, 4),
            [0, 0, 0, 0, 1, 1, 1, 1],
            [0, 1, 2, 3, 0, 1, 2, 3],
            Some(4),
        ),
        (
            (2, 4),
            [0, 1, 0, 1, 0, 1, 0, 1],
            [0, 0, 1, 1, 2, 2, 3, 3],
            Some(1),
        ),
        (
            (2, 2),
            [0, 1, 0, 1, 2, 3, 2, 3],
            [0, 0, 1, 1, 0, 0, 1, 1],
            None,
        ),
    ];
    for ((stride, size), assignment, transposed, transposed_stride) in table {
        let grouping = Grouping::strided(8, stride, size).unwrap();
        assert_eq!(grouping.assignment(), assignment);
        assert_eq!(Grouping::assigned(&assignment).unwrap(), grouping);
        assert_eq!(grouping.stride(), Some(stride));
        let transpose = grouping.transpose();
        assert_eq!(transpose.assignment(), transposed);
        assert_eq!(
            (transpose.stride(), transpose.group_size()),
            (transposed_stride, 8 / size)
        );
        assert_eq!(transpose.transpose(), grouping);
    }
    let alone = Grouping::assigned(&[0, 1, 2, 3]).unwrap();
    assert_eq!(Grouping::strided(4, 2, 1).unwrap(), alone);
    assert_eq!(alone.stride(), Some(1));
}

#[test]
fn bad_groupings_are_refused_at_once() {
    for (ranks, stride, size) in [
        (8, 1, 3),
        (8, 0, 2),
        (8, 2, 0),
        (0, 1, 1),
        (8, usize::MAX, 2),
    ] {
        let error = Grouping::strided(ranks, stride, size).unwrap_err();
        assert_error(&error, InvalidArgument, &["must divide"]);
    }
    let table: [(&[usize], _); 3] = [
        (&[1, 0, 1, 0], "group 1 appears before group 0"),
        (&[0, 0, 0, 1], "unequal sizes [3, 1]"),
        (&[], "no ranks"),
    ];
    for (assignment, why) in table {
        assert_error(
            &Grouping::assigned(assignment).unwrap_err(),
            InvalidArgument,
            &[why],
        );
    }
}

#[test]
fn a_collective_acts_inside_each_group() {
    on_ranks(8, |world| {
        let own = array![world.rank() as u8];
        let pair = world.group(2, 2)?;
        let expected = [[0, 2], [1, 3], [4, 6], [5, 7]][[0, 1, 0, 1, 2, 3, 2, 3][world.rank()]];
        assert_eq!(pair.all_gather(&own, 0)?.to_vec(), expected);
        assert_eq!(pair.rank(), world.rank() / 2 % 2);

        let across = world.group_by(&Grouping::strided(8, 2, 2)?.transpose())?;
        let expected = [[0, 1, 4, 5], [2, 3, 6, 7]][pair.rank()];
        assert_eq!(across.all_gather(&own, 0)?.to_vec(), expected);
        let nested = across.group(2, 2)?.all_gather(&own, 0)?;
        assert_eq!(nested, array![own[0] % 4, own[0] % 4 + 4]);

        assert_eq!(world.group(1, 1)?.all_reduce(&own, Op::Add)?, own);
        Ok(())
    });
}

#[test]
fn all_gather_concatenates_and_stacks() {
    on_ranks(2, |world| {
        let a = array![[0, 1, 2], [3, 4, 5]] + 10 * world.rank() as i32;
        let rows = array![[0, 1, 2], [3, 4, 5], [10, 11, 12], [13, 14, 15]];
        assert_eq!(world.all_gather(&a, 0)?, rows);
        let columns = array![[0, 1, 2, 10, 11, 12], [3, 4, 5, 13, 14, 15]];
        assert_eq!(world.all_gather(&a, 1)?, columns);
        assert_eq!(world.all_gather(&a.view(), -1)?, columns);
        let first = array![[[0, 1, 2], [3, 4, 5]], [[10, 11, 12], [13, 14, 15]]];
        assert_eq!(world.all_gather_new_axis(&a, 0)?, first);
        let second = array![[[0, 1, 2], [10, 11, 12]], [[3, 4, 5], [13, 14, 15]]];
        assert_eq!(world.all_gather_new_axis(&a, 1)?, second);
        assert_eq!(
            world.all_gather_new_axis(&a, -1)?,
            world.all_gather_new_axis(&a, 2)?
        );
        Ok(())
    });
}

pub fn uneven_parts_gather(world: &ranks::Communicator) -> anabranch::Result {
    let parts: [Array1<i64>; 3] = [array![1], array![], array![2, 3]];
    assert_eq!(world.all_gather(&parts[world.rank()], 0)?, array![1, 2, 3]);
    Ok(())
}

#[test]
fn all_gather_takes_uneven_parts() {
    on_ranks(3, uneven_parts_gather);
}

#[test]
fn reductions_of_two_three_and_four() {
    on_ranks(3, |world| {
        use Op::{Add, Max, Mean, Min, Mul, SquareAdd};
        let value = world.rank() as i32 + 2;
        for (op, total) in [
            (Add, 9),
            (Mean, 3),
            (Mul, 24),
            (Min, 2),
            (Max, 4),
            (SquareAdd, 29),
        ] {
            assert_eq!(world.all_reduce_scalar(value, op)?, total);
            assert_eq!(
                world.all_reduce_scalar(f64::from(value), op)?,
                f64::from(total)
            );
        }
        Ok(())
    });
}

#[test]
fn shards_are_padded_and_keep_their_meta_shape() {
    on_ranks(2, |world| {
        let x = array![1, 2, 3, 4, 5] * [1, 10][world.rank()];
        let shard = world.reduce_scatter(&x, Op::Add)?;
        assert_eq!(
            shard.view(),
            [array![11, 22, 33], array![44, 55, 0]][world.rank()]
        );
        assert_eq!(shard.meta_shape(), [5]);
        assert_eq!(
            world.all_gather(&shard.view(), 0)?,
            array![11, 22, 33, 44, 55, 0]
        );
        assert_eq!(world.all_gather(&shard, 7)?, array![11, 22, 33, 44, 55]);

        let square = array![[1, 2, 3], [4, 5, 6], [7, 8, 9]];
        let shard = world.shard(&square.t())?;
        assert_eq!(
            shard.view(),
            [array![1, 4, 7, 2, 5], array![8, 3, 6, 9, 0]][world.rank()]
        );
        assert_eq!(world.all_gather(&shard, 0)?, square.t());

        let error = world
            .all_gather(&Shard::new(array![1, 2], (3, 3)), 0)
            .unwrap_err();
        assert_error(
            &error,
            InvalidArgument,
            &["[2] is not one of 2 shards", "[3, 3]"],
        );
        Ok(())
    });
}

#[test]
fn a_variable_is_sharded_over_part_of_its_group() {
    on_ranks(4, |world| {
        let (sharers, replicas) = (world.group(1, 2)?, world.group(2, 2)?);
        let mut weights = sharers.shard(&array![[1.0, 2.0, 3.0]])?;
        let gradient = sharers.all_gather(&weights, 0)? * world.rank() as f64;
        let mut step = sharers.reduce_scatter(&gradient, Op::Add)?;
        replicas.all_reduce_in_place(&mut step.view_mut(), Op::Add)?;
        weights.view_mut().scaled_add(-0.5, &step.view());
        assert_eq!(sharers.all_gather(&weights, 0)?, array![[-2.0, -4.0, -6.0]]);
        Ok(())
    });
}

#[test]
fn a_slice_keeps_its_axis() {
    on_ranks(2, |world| {
        let me = world.rank();
        let x = Array3::from_shape_fn((3, 2, 4), |(i, j, k)| 100 * i + 10 * j + k);
        assert_eq!(world.slice(&x, 1)?, x.slice(s![.., me..me + 1, ..]));
        assert_eq!(
            world.slice(&x, -1)?,
            x.slice(s![.., .., 2 * me..2 * me + 2])
        );
        assert_eq!(world.slice(&Array2::<u8>::zeros((2, 4)), 0)?.dim(), (1, 4));
        assert_error(
            &world.slice(&x, 0).unwrap_err(),
            InvalidArgument,
            &["2 equal parts"],
        );
        assert_error(
            &world.slice(&x, -4).unwrap_err(),
            InvalidArgument,
            &["no axis -4"],
        );
        Ok(())
    });
}

#[test]
fn all_to_all_turns_rows_into_columns() {
    on_ranks(2, |world| {
        let rows = array![[0, 1, 2]] + 10 * world.rank() as i32;
        let columns = world.all_to_all(&rows, -1, 0)?;
        assert_eq!(
            columns,
            [array![[0, 1], [10, 11]], array![[2], [12]]][world.rank()]
        );
        assert_eq!(world.all_to_all(&columns, 0, -1)?, rows);
        Ok(())
    });
}

#[test]
fn a_broadcast_keeps_its_type() {
    on_ranks(3, |world| {
        let root = world.rank() == 1;
        assert_eq!(world.broadcast(root.then_some(2.7), 1)?, 2.7);
        assert_eq!(world.broadcast(root.then_some(u64::MAX), 1)?, u64::MAX);
        assert_eq!(
            world.broadcast(root.then_some(Complex64::I), 1)?,
            Complex64::I
        );
        assert_eq!(
            world.broadcast(root.then(|| "größe".to_owned()), 1)?,
            "größe"
        );
        assert_eq!(
            world.broadcast(root.then(|| vec![true, false]), 1)?,
            [true, false]
        );
        let unknown: ArrayD<i8> = world.broadcast(root.then(|| array![[1], [2]].into_dyn()), 1)?;
        assert_eq!(unknown.shape(), [2, 1]);
        Ok(())
    });
}

#[test]
fn slabs_give_the_extra_rows_to_the_first_ranks() {
    let layout = Layout::slabs(&[10, 7], 0, 4).unwrap();
    let rows = [0, 1, 2, 3].map(|rank| layout.bounds(rank)[0].clone());
    assert_eq!(rows, [0..3, 3..6, 6..8, 8..10]);

    let layout = Layout::slabs(&[3 << 30], -1, 3).unwrap();
    assert_eq!(
        [0, 1, 2].map(|rank| layout.bounds(rank)[0].start),
        [0, 1 << 30, 1 << 31]
    );
}

#[test]
fn three_rows_on_five_ranks_scatter_and_gather_back() {
    on_ranks(5, |world| {
        let grid = (world.rank() == 0).then(|| array![[1, 2], [3, 4], [5, 6]]);
        let slab = world.scatter(grid.as_deref(), 0)?;
        assert_eq!(slab.dim(), ([1, 1, 1, 0, 0][world.rank()], 2));
        assert_eq!(world.gather(&slab, 0)?, grid);
        Ok(())
    });
}

#[test]
fn collectives_on_no_elements_do_nothing() {
    on_ranks(3, |world| {
        let none = Array2::<f32>::zeros((0, 4));
        assert_eq!(world.all_reduce(&none, Op::Mean)?, none);
        assert_eq!(world.all_gather(&none, 1)?.dim(), (0, 12));
        assert_eq!(
            world.all_gather(&world.reduce_scatter(&none, Op::Max)?, 0)?,
            none
        );
        assert_eq!(world.all_to_all(&none, 0, 1)?.dim(), (0, 12));
        assert_eq!(world.scatter(Some(&none), 2)?, none);
        assert_eq!(world.broadcast(Some(none.clone()), 0)?, none);
        Ok(())
    });
}

#[test]
fn an_array_too_large_for_memory_is_an_error() {
    let error = InProcess::new(2).run(|world| {
        let one = Array::from_elem(1, 0.0_f64);
        world.all_gather(&one.broadcast(1 << 59).unwrap(), 0)
    });
    assert_error(
        &error.unwrap_err(),
        anabranch::ErrorKind::OutOfMemory,
        &["cannot allocate"],
    );
}
