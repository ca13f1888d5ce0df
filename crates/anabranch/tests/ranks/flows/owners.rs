//! Data that one flow has left with its owners gives a later flow its value, or an error.

use std::fmt::Debug;

use anabranch::half::f16;
use anabranch::ndarray::{Array1, Array2, ArrayViewMut1, ArrayViewMut2, s};
use anabranch::ranks::Communicator;
use anabranch::ranks::Distribution::{self, Block, Cyclic};
use anabranch::{Add, Element, Result};

use super::runtime;
use crate::{assert_mentions, jobs, on_ranks};

/// Less than a page for each rank, and enough that its pages are freed.
const LENGTHS: [usize; 2] = [40, 40_000];

fn fill<E: Element>(
    world: &Communicator,
    x: ArrayViewMut1<E>,
    owners: Distribution,
    value: E,
) -> Result {
    runtime().distributed_flow(world, |f| {
        let x = f.array(x);
        let parts = f.split(x, 4)?;
        f.distribute(&parts, owners)?;
        f.for_each(x.write(), move |mut x| x.fill(value))
    })
}

/// How many elements are `value`, after dealing the parts out in each of these ways.
fn count<E: Element + PartialEq>(
    world: &Communicator,
    x: ArrayViewMut1<E>,
    owners: &[Distribution],
    value: E,
) -> Result<u64> {
    runtime().distributed_flow(world, |f| {
        let x = f.array(x);
        let parts = f.split(x, 4)?;
        (owners.iter()).try_for_each(|&owners| f.distribute(&parts, owners))?;
        f.map_reduce(x.read(), Add, move |x| {
            x.iter().filter(|&&element| element == value).count() as u64
        })
    })
}

#[track_caller]
fn assert_refused<T: Send + Debug>(body: impl Fn(&Communicator) -> Result<T> + Sync) {
    let error = jobs(2)[0].run(body).unwrap_err().to_string();
    assert_mentions(&error, &["only at its owner", "the flow at ", "owners.rs"]);
}

#[test]
fn owners_that_are_forgotten_or_changed_are_an_error() {
    fn check<E: Element + PartialEq + Default>(value: E) {
        for (length, owners) in LENGTHS.into_iter().zip([&[][..], &[Cyclic]]) {
            assert_refused(|world| {
                let mut x = Array1::default(length);
                fill(world, x.view_mut(), Block, value)?;
                assert_eq!(count(world, x.view_mut(), &[Block], value)?, length as u64);
                count(world, x.view_mut(), owners, value)
            });
        }
    }
    check(1.0_f64);
    check(1.0_f32);
    check(f16::ONE);
    check(1_u8);
    check(1_i64);
    check(true);
}

#[test]
fn so_is_any_other_way_to_reach_the_stale_part() {
    type Use = fn(&Communicator, Array2<f64>) -> Result;
    fn read(world: &Communicator, x: ArrayViewMut2<f64>) -> Result {
        runtime().distributed_flow(world, |f| {
            let x = f.array(x.view());
            f.read(x, |_| ())
        })
    }
    let uses: [Use; 7] = [
        |world, mut x| {
            x.slice_mut(s![.., ..;4]).fill(0.0);
            x.slice_mut(s![.., 3..;4]).fill(0.0);
            read(world, x.view_mut())
        },
        |world, mut x| read(world, x.view_mut()),
        |world, mut x| read(world, x.view_mut().reversed_axes()),
        |world, mut x| read(world, x.slice_mut(s![..;-1, ..1])),
        |world, mut x| read(world, x.view_mut().into_shape_with_order((4, 16)).unwrap()),
        |world, x| {
            runtime().distributed_flow(world, |f| {
                let x = f.array(x);
                f.read(x, |_| ())
            })
        },
        // This element is inside a stale part, and is not marked itself.
        |world, mut x| {
            runtime().distributed_flow(world, |f| {
                let x = f.array(&mut x);
                let inner = f.tiles(x, (1, 1))?[(5, 2)];
                f.set_owner(inner, 1)?;
                Ok(_ = f.with().on_rank(1).task(inner.read(), |_| ()))
            })
        },
    ];
    for use_it in uses {
        assert_refused(|world| {
            let mut x = Array2::zeros((8, 8));
            runtime().distributed_flow(world, |f| {
                let x = f.array(&mut x);
                let tiles = f.tiles(x, (4, 4))?;
                f.distribute(&tiles, Cyclic)?;
                f.for_each(x.write(), |mut x| x.fill(1.0))
            })?;
            use_it(world, x)
        });
    }
}

#[test]
fn a_number_with_an_owner_is_stale_elsewhere() {
    assert_refused(|world| {
        let mut total = 0_u32;
        for has_owner in [true, false] {
            runtime().distributed_flow(world, |f| {
                let total = f.borrow_mut(&mut total);
                if has_owner {
                    f.set_owner(total, 1)?;
                }
                Ok(f.task(total.update(), |total| *total = total.wrapping_add(1)))
            })?;
        }
        Ok(total)
    });
}

#[test]
fn data_that_is_moved_or_written_again_may_have_other_owners() {
    on_ranks(2, |world| {
        for length in LENGTHS {
            let (mut x, all) = (Array1::zeros(length), length as u64);
            fill(world, x.view_mut(), Block, 1_i32)?;
            assert_eq!(count(world, x.view_mut(), &[Block, Cyclic], 1)?, all);
            assert_eq!(count(world, x.view_mut(), &[Cyclic], 1)?, all);

            fill(world, x.view_mut(), Block, 2)?;
            assert_eq!(count(world, x.view_mut(), &[Block], 2)?, all);

            let parts = x.exact_chunks_mut(length / 4).into_iter();
            (parts.skip(world.rank()).step_by(2)).for_each(|mut part| part.fill(3));
            assert_eq!(count(world, x.view_mut(), &[Cyclic], 3)?, all);

            x.fill(0);
            assert_eq!(count(world, x.view_mut(), &[], 0)?, all);
        }
        Ok(())
    });
}
