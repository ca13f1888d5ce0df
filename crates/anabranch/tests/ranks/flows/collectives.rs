//! Collectives as tasks give what the blocking calls do, and let other tasks run meanwhile.

use anabranch::half::f16;
use anabranch::ndarray::{Array1, Array2, Array3, array};
use anabranch::ranks::{Layout, Op};
use anabranch::{Add, ErrorKind, Max, ReadOnlyArray};

use super::{builder, runtime};
use crate::{assert_error, jobs, on_ranks};

#[test]
fn each_gives_what_its_blocking_call_does() {
    on_ranks(3, |world| {
        let rank = world.rank();
        let x = Array2::from_shape_fn((3, 4), |(i, j)| (100 * rank + 10 * i + j) as i32);
        let layout = Layout::slabs(&[3, 4], 0, 3)?;
        let halo_rows = layout.with_halo(&[1, 0])?.bounds(rank)[0].len();
        let (mut told, mut summed, mut gathered) = (x.clone(), x.clone(), Array2::zeros((3, 4)));
        let (mut joined, mut stacked) = (Array2::zeros((3, 12)), Array3::zeros((3, 3, 4)));
        let (mut shard, mut whole) = (Array1::zeros(4), Array2::zeros((3, 4)));
        let (mut swapped, mut row) = (Array2::zeros((1, 12)), Array2::zeros((1, 4)));
        let mut with_halo = Array2::from_elem((halo_rows, 4), rank as u8);
        let mut expected_halo = with_halo.clone();
        builder().window(2).build()?.flow(|f| {
            let (x, told, summed) = (f.array(&x), f.array(&mut told), f.array(&mut summed));
            let (joined, stacked, shard) = (
                f.array(&mut joined),
                f.array(&mut stacked),
                f.array(&mut shard),
            );
            let (whole, swapped, row) = (
                f.array(&mut whole),
                f.array(&mut swapped),
                f.array(&mut row),
            );
            let (gathered, with_halo) = (f.array(&mut gathered), f.array(&mut with_halo));
            let told_all = f.collective(world).broadcast(told, 2);
            f.with().after(told_all).collective(world).barrier();
            f.task(summed.update(), |mut summed| summed += 1);
            f.collective(world).all_reduce(summed, Op::Add);
            f.collective(world).all_gather(x, -1, joined);
            f.collective(world).all_gather(x, 0, stacked);
            f.collective(world).reduce_scatter(x, Op::Max, shard);
            f.collective(world).all_gather_shards(shard, whole);
            f.collective(world).all_to_all(x, (0, 1), swapped);
            f.collective(world).scatter(
                (rank == 1).then_some(ReadOnlyArray::from(summed)),
                1,
                &layout,
                row,
            );
            f.collective(world).gather(row, 0, &layout, Some(gathered));
            f.collective(world)
                .exchange_halos(with_halo, &layout, &[1, 0]);
            Ok(())
        })?;
        assert_eq!(told, world.broadcast((rank == 2).then(|| x.clone()), 2)?);
        assert_eq!(summed, world.all_reduce(&(&x + 1), Op::Add)?);
        assert_eq!(joined, world.all_gather(&x, 1)?);
        assert_eq!(stacked, world.all_gather_new_axis(&x, 0)?);
        assert_eq!(whole, world.all_reduce(&x, Op::Max)?);
        assert_eq!(swapped, world.all_to_all(&x, 0, 1)?);
        assert_eq!(row.row(0), summed.row(rank));
        assert_eq!(gathered == summed, rank == 0);
        world.exchange_halos(&mut expected_halo, &layout, &[1, 0])?;
        assert_eq!(with_halo, expected_halo);
        Ok(())
    });
}

#[test]
fn f16_is_reduced_by_collective_tasks_and_by_distributed_flows() {
    on_ranks(3, |world| {
        let mut x = array![f16::MAX, f16::from(world.rank() as u8)];
        runtime().flow(|f| {
            let x = f.array(&mut x);
            f.collective(world).all_reduce(x, Op::Mean);
            Ok(())
        })?;
        assert_eq!(x, array![f16::MAX, f16::ONE]);

        let (mut sums, mut most) = (Array1::from_elem(2, f16::ONE), f16::ZERO);
        runtime().distributed_flow(world, |f| {
            let (sums, most) = (f.array(&mut sums), f.borrow_mut(&mut most));
            for rank in 0..3 {
                let (task, value) = (f.with().on_rank(rank), f16::from(rank as u8));
                task.task(
                    (sums.reduce(Add), most.reduce(Max)),
                    move |(mut sums, most)| {
                        sums.fill(value);
                        *most = value;
                    },
                );
            }
            Ok(())
        })?;
        if world.rank() == 0 {
            assert_eq!(
                (sums, most),
                (Array1::from_elem(2, 4_u8.into()), 2_u8.into())
            );
        }
        Ok(())
    });
}

/// Each rank can start one collective only after the other has ended, and they differ on which.
#[test]
fn a_collective_holds_no_thread_while_it_waits() {
    on_ranks(2, |world| {
        let mut x = [array![1], array![10]];
        builder().threads(1).build()?.flow(|f| {
            let [a, b] = x.each_mut().map(|x| f.array(x));
            if world.rank() == 0 {
                f.with().after_tag(1).task(a.update(), |mut a| a += 1);
            }
            f.collective(world).all_reduce(a, Op::Add);
            f.collective(world).all_reduce(b, Op::Add);
            f.with().tag(1).task(b.update(), |mut b| b += 1);
            f.wait_all()?;
            world.barrier()
        })?;
        assert_eq!(x, [array![3], array![21]]);
        Ok(())
    });
}

#[test]
fn ranks_that_disagree_fail_the_task_and_can_go_on() {
    on_ranks(2, |world| {
        let flow = runtime().flow(|f| {
            let x = f.array(array![1.0]);
            Ok(f.collective(world)
                .all_reduce(x, [Op::Add, Op::Max][world.rank()]))
        });
        assert_error(
            &flow.unwrap_err(),
            ErrorKind::RankMismatch,
            &["task \"all_reduce\"", "add", "max"],
        );
        world.barrier()
    });
}

#[test]
fn a_collective_that_is_skipped_tells_the_other_ranks_why() {
    for job in jobs(2) {
        let errors = job.run(|world| {
            let flow = runtime().flow(|f| {
                let (x, rank) = (f.array(array![1]), world.rank());
                f.try_task(x.update(), move |_| {
                    if rank == 1 {
                        Err("bad batch".into())
                    } else {
                        Ok(())
                    }
                });
                Ok(f.collective(world).all_reduce(x, Op::Add))
            });
            Ok(flow.unwrap_err())
        });
        let errors = errors.unwrap();
        assert_error(
            &errors[0],
            ErrorKind::RankFailed,
            &["rank 1 failed", "bad batch"],
        );
        assert_error(&errors[1], ErrorKind::TaskFailed, &["bad batch"]);
    }
}
