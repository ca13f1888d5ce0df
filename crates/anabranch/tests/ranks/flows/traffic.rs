//! Where tasks run, and what is sent for them.

use std::sync::Mutex;

use anabranch::ndarray::Array2;
use anabranch::ranks::Distribution;
use anabranch::{Add, Flow, Result};

use super::{builder, runtime};
use crate::{jobs, on_ranks};

/// The bytes of each message that each rank sends in a flow.
fn sent(ranks: usize, cache: usize, body: fn(&mut Flow) -> Result) -> Vec<Vec<u64>> {
    let each = jobs(ranks)[0].run(|world| {
        let (runtime, mut text) = (builder().record_trace().build()?, Vec::new());
        runtime.distributed_flow(world, |f| {
            f.keep_received(cache);
            body(f)
        })?;
        runtime.trace().unwrap().write_chrome(&mut text).unwrap();
        let trace: serde_json::Value = serde_json::from_slice(&text).unwrap();
        assert_eq!(trace["otherData"]["rank"], world.rank());
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let sends = events.filter(|event| event["cat"] == "transfer" && event["name"] == "send");
        Ok(sends
            .map(|send| send["args"]["bytes"].as_u64().unwrap())
            .collect())
    });
    each.unwrap()
}

#[test]
fn a_received_copy_serves_until_it_is_written() {
    let program = |f: &mut Flow| {
        let [a, b] = [(); 2].map(|()| f.own_slice([0_u8; 10]));
        f.distribute(&[a, b], Distribution::Block)?;
        for writes_first in [false, false, true] {
            if writes_first {
                f.task(a.write(), |a| a.fill(1));
            }
            f.task((a.read(), b.update()), |_| ());
        }
        Ok(())
    };
    assert_eq!(sent(2, 1 << 20, program), [vec![10, 10], vec![]]);
}

#[test]
fn the_cache_keeps_what_was_used_last_up_to_its_limit() {
    let program = |f: &mut Flow| {
        let inputs = [10, 11, 12].map(|length| f.own_slice(vec![0_u8; length]));
        f.distribute_by(&inputs, |_| 0)?;
        for index in [0, 1, 0, 2, 0, 1] {
            f.with()
                .on_rank(1)
                .synchronous()
                .task(inputs[index].read(), |_| ());
        }
        Ok(())
    };
    assert_eq!(sent(2, 33, program)[0], [10, 11, 12]);
    assert_eq!(sent(2, 32, program)[0], [10, 11, 12, 11]);
    assert_eq!(sent(2, 0, program)[0], [10, 11, 10, 12, 10, 11]);
}

#[test]
fn a_halo_costs_its_border() {
    let program = |f: &mut Flow| {
        let grid = f.array(Array2::<f32>::zeros((30, 100)));
        let slabs = f.split(grid, 3)?;
        f.distribute(&slabs, Distribution::Block)?;
        for slab in slabs {
            let around = f.halo(slab, (1, 1))?;
            f.task(around.read(), |_| ());
        }
        Ok(())
    };
    assert_eq!(
        sent(3, 1 << 20, program),
        [vec![400], vec![400, 400], vec![400]]
    );
}

#[test]
fn what_every_rank_needs_spreads_along_a_tree() {
    let by_tasks = |f: &mut Flow| {
        let x = f.own(0_u8);
        f.set_owner(x, 0)?;
        (0..8).for_each(|rank| _ = f.with().on_rank(rank).task(x.read(), |_| ()));
        Ok(())
    };
    let by_the_program = |f: &mut Flow| {
        let x = f.own(0_u8);
        f.set_owner(x, 0)?;
        f.read(x, |_| ())
    };
    let counts = |program| Vec::from_iter(sent(8, 100, program).iter().map(Vec::len));
    assert_eq!(counts(by_tasks), [2, 2, 2, 1, 0, 0, 0, 0]);
    assert_eq!(counts(by_the_program), [3, 2, 1, 1, 0, 0, 0, 0]);
}

#[test]
fn a_task_runs_at_the_owner_of_what_it_writes_or_else_of_most_that_it_reads() {
    for job in jobs(3) {
        let log = &Mutex::new(Vec::new());
        let flows = job.run(|world| {
            runtime().distributed_flow(world, |f| {
                let note = |name| move || log.lock().unwrap().push((name, world.rank()));
                let data = [1, 9, 5].map(|length| f.own_slice(vec![0_u8; length]));
                f.distribute(&data, Distribution::Cyclic)?;
                let ([a, b, c], anywhere) = (data, f.own(0));
                let notes = ["first written", "most read", "pinned"].map(note);
                let first = f.task(
                    (b.read(), anywhere.update(), c.update(), a.write()),
                    move |_| notes[0](),
                );
                let second = f
                    .with()
                    .after(first)
                    .task((a.read(), b.read()), move |_| notes[1]());
                f.with()
                    .after(second)
                    .on_rank(0)
                    .task(c.update(), move |_| notes[2]());
                Ok(())
            })
        });
        flows.unwrap();
        assert_eq!(
            *log.lock().unwrap(),
            [("first written", 2), ("most read", 1), ("pinned", 0)]
        );
    }
}

#[test]
fn values_that_cannot_be_sent_stay_out_of_the_way() {
    on_ranks(2, |world| {
        runtime().distributed_flow(world, |f| {
            let (nothing, constant) = (f.own(()), f.array(&[1_u8][..]));
            let large = f.own_slice(vec![0_u8; 100]);
            // Pages that are never written take no memory.
            let records = f.own_slice(vec![[0_u8; 16]; f.rank() * (5 << 20)]);
            f.set_owner(records, 1)?;
            f.set_owner(constant, 1)?;
            f.set_owner(large, 0)?;
            f.task((nothing.update(), constant.read(), large.read()), |_| ());
            Ok(())
        })
    });
}

#[test]
fn a_former_owner_hands_its_part_over_when_it_needs_the_room() {
    let program = |f: &mut Flow| {
        let [x, y] = [10, 20].map(|length| f.own_slice(vec![0_u8; length]));
        f.distribute(&[x, y], Distribution::Block)?;
        f.set_owner(x, 1)?;
        f.with().on_rank(0).task(y.read(), |_| ());
        Ok(())
    };
    assert_eq!(sent(2, 30, program), [vec![], vec![20]]);
    assert_eq!(sent(2, 29, program), [vec![10], vec![20]]);
}

#[test]
fn loops_callbacks_and_borrowed_numbers_work_as_on_one_rank() {
    on_ranks(3, |world| {
        let (mut x, mut total, mut called) = (Vec::from_iter(0..100_u64), 0, false);
        let sum = runtime().distributed_flow(world, |f| {
            let (x, total, called) = (f.array(&mut x), f.borrow_mut(&mut total), &mut called);
            let blocks = f.split(x, 3)?;
            f.distribute(&blocks, Distribution::Block)?;
            f.scope(|f| f.for_each(x.update(), |mut x| x *= 2))?;
            let last = f.with().then(|_| {
                *called = true;
                Ok(())
            });
            last.task((blocks[2].read(), total.write()), |(x, total)| {
                *total = x.sum()
            });
            f.map_reduce(x.read(), Add, |x| x.sum())
        })?;
        assert_eq!(
            (sum, total, called),
            (9900, 2 * (67..100).sum::<u64>(), true)
        );
        Ok(())
    });
}

#[test]
fn distributions_deal_parts_out_as_documented() {
    let owners = |distribution: Distribution, shape: (usize, usize), ranks| {
        let owner = |(i, j)| {
            distribution
                .owner(&[i, j], &[shape.0, shape.1], ranks)
                .unwrap()
        };
        Array2::from_shape_fn(shape, owner).flatten().to_vec()
    };
    assert_eq!(
        owners(Distribution::Block, (1, 10), 4),
        [0, 0, 0, 1, 1, 1, 2, 2, 3, 3]
    );
    assert_eq!(owners(Distribution::Block, (3, 1), 5), [0, 1, 2]);
    assert_eq!(owners(Distribution::Cyclic, (2, 2), 3), [0, 1, 2, 0]);
    assert_eq!(
        owners(Distribution::square(6), (3, 4), 6),
        [0, 1, 2, 0, 3, 4, 5, 3, 0, 1, 2, 0]
    );
    assert_eq!(
        Distribution::BlockCyclic(2, 2).owner(&[0, 0], &[1, 1], 3),
        None
    );
    assert_eq!(Distribution::Cyclic.owner(&[4], &[4], 3), None);
}

#[test]
fn a_refused_task_follows_only_what_its_own_trace_has() {
    let traces = Mutex::new(Vec::new());
    let outcome = jobs(2)[0].run(|world| {
        let (runtime, mut text) = (builder().record_trace().build()?, Vec::new());
        let outcome = runtime.distributed_flow(world, |f| {
            let first = f.with().on_rank(1).task((), |()| ());
            f.with().after(first).on_rank(7).task((), |()| ());
            Ok(())
        });
        runtime.trace().unwrap().write_chrome(&mut text)?;
        traces.lock().unwrap().push(text);
        outcome
    });
    assert!(outcome.is_err());
    for text in traces.into_inner().unwrap() {
        let trace: serde_json::Value = serde_json::from_slice(&text).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        let lists = events.iter().filter_map(|e| e["args"]["after"].as_array());
        for earlier in lists.flatten() {
            assert!(events.iter().any(|e| e["args"]["id"] == *earlier));
        }
    }
}
