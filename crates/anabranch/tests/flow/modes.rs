//! Reduce, commute and scratch, and lists of accesses.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anabranch::half::f16;
use anabranch::ndarray::array;
use anabranch::num_complex::Complex64;
use anabranch::{Add, And, ErrorKind, Fold, Max, Min, Mul, Operator, Or, Scratch};

use crate::{Gate, Log, failure, runtime};

fn reduced<T: Copy + Send + 'static>(operator: impl Operator<T>, start: T, parts: &[T]) -> T {
    let mut total = start;
    runtime(3)
        .flow(|f| {
            let total = f.borrow_mut(&mut total);
            for &part in parts {
                let combiner = operator.clone();
                f.task(total.reduce(operator.clone()), move |own| {
                    combiner.combine(own, part)
                });
            }
            Ok(())
        })
        .unwrap();
    total
}

#[test]
fn the_built_in_operators_include_the_earlier_value() {
    assert_eq!(reduced(Add, 1, &[2, 3]), 6);
    assert_eq!(reduced(Add, 250_u8, &[10]), 4);
    assert_eq!(reduced(Mul, 2.0, &[3.0, 4.0]), 24.0);
    assert_eq!(reduced(Mul, Complex64::I, &[Complex64::I]), -Complex64::ONE);
    assert_eq!(reduced(Min, 5, &[7, 3]), 3);
    assert_eq!(reduced(Max, -5.0, &[-7.0, -3.0]), -3.0);
    assert!(reduced(Max, 0.0, &[f64::NAN, 1.0]).is_nan());
    assert!(reduced(Min, 0.0, &[f32::NAN, -1.0]).is_nan());
    assert_eq!(reduced(And, 0b111, &[0b110, 0b011]), 0b010);
    assert!(reduced(Or, false, &[false, true]) && !reduced(And, true, &[false, true]));
}

#[test]
fn floating_point_reductions_have_the_same_bits_on_any_number_of_threads() {
    let term = |i: i32| f64::from(i).sin() * 10_f64.powi(i % 17);
    let expected = (0..500).map(term).fold(0.0, |total, term| total + term);
    for threads in [1, 2, 3, 8] {
        let (mut scalar, mut vector) = (0.0, vec![0.0; 3]);
        runtime(threads)
            .flow(|f| {
                let (scalar, vector) = (f.borrow_mut(&mut scalar), f.array(&mut vector));
                for i in 0..500 {
                    let accesses = (scalar.reduce(Add), vector.reduce(Add));
                    f.with()
                        .priority(i % 7)
                        .task(accesses, move |(scalar, mut vector)| {
                            *scalar += term(i);
                            vector += term(i);
                        });
                }
                Ok(())
            })
            .unwrap();
        assert_eq!((scalar, vector), (expected, vec![expected; 3]));
    }
}

#[test]
fn reducers_overlap_and_a_users_operator_need_not_commute() {
    let (mut text, gate) = (String::from(">"), &Gate::default());
    let join = Fold::new(String::new(), |all, part| all.push_str(&part));
    runtime(3)
        .flow(|f| {
            let text = f.borrow_mut(&mut text);
            for letter in ['a', 'b', 'c'] {
                f.task(text.reduce(join.clone()), move |own| {
                    gate.meet(3);
                    own.push(letter);
                });
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(text, ">abc");
}

#[test]
fn a_reduction_into_an_unwritten_array_starts_from_the_identity() {
    let largest = runtime(2).flow(|f| {
        let largest = f.empty_array::<i32, _>(2)?;
        f.task(largest.reduce(Max), |mut own| own[0] = -4);
        f.task(largest.reduce(Max), |mut own| own.fill(-9));
        f.read(largest, |largest| largest.to_owned())
    });
    assert_eq!(largest.unwrap(), array![-4, -9]);
}

/// One write, two reads, two commuting updates and a read. The first update is held back.
#[test]
fn commuting_tasks_swap_places_between_their_neighbours() {
    let order = Log::default();
    runtime(1)
        .flow(|f| {
            let x = f.own(0);
            f.task(x.write(), |_| order.add(1));
            f.task(x.read(), |_| order.add(2));
            f.task(x.read(), |_| order.add(3));
            f.with().after_tag(5).task(x.commute(), |_| order.add(4));
            f.with()
                .tag(5)
                .sequential_consistency(false)
                .task(x.update(), |_| order.add(5));
            f.task(x.read(), |_| order.add(6));
            Ok(())
        })
        .unwrap();
    assert_eq!(order.entries(), [1, 2, 3, 5, 4, 6]);
}

#[test]
fn commuting_tasks_never_overlap_and_never_deadlock() {
    let (mut counts, inside) = ([0; 4], &[const { AtomicUsize::new(0) }; 4]);
    runtime(8)
        .flow(|f| {
            let whole = f.borrow_mut(&mut counts[..]);
            let cells = f.split(whole, 4)?;
            for i in 0..2400 {
                let pair = [i % 4, (i + 1 + i / 4 % 3) % 4];
                f.task(pair.map(|cell| cells[cell].commute()), move |cells| {
                    assert_eq!(pair.map(|cell| inside[cell].fetch_add(1, SeqCst)), [0, 0]);
                    std::thread::yield_now();
                    cells.into_iter().for_each(|cell| cell[0] += 1);
                    pair.into_iter()
                        .for_each(|cell| _ = inside[cell].fetch_sub(1, SeqCst));
                });
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(counts, [1200; 4]);
}

#[test]
fn unordered_readers_overlap_and_may_pass_an_unordered_writer() {
    let gate = Gate::default();
    runtime(2)
        .flow(|f| {
            let x = f.own(0);
            f.with()
                .sequential_consistency(false)
                .after_tag(1)
                .task(x.write(), |x| *x = 1);
            for _ in 0..2 {
                f.with()
                    .sequential_consistency(false)
                    .tag(1)
                    .task(x.read(), |x| {
                        gate.meet(2);
                        assert_eq!(*x, 0);
                    });
            }
            f.read(x, |x| assert_eq!(*x, 1))
        })
        .unwrap();
}

#[test]
fn a_failed_commuter_poisons_the_rest_of_its_group() {
    failure(ErrorKind::TaskFailed, |f| {
        let (x, ran) = (f.own(0), f.own(false));
        let first = f.try_task(x.commute(), |_| Err("half done".into()));
        assert!(f.wait(first).is_err());
        let second = f.task((x.commute(), ran.write()), |(_, ran)| *ran = true);
        assert!(f.wait(second).is_err() && f.read(ran, |_| ()).is_err());
        f.read(x, |_| ())
    });
}

#[test]
fn scratch_is_private_aligned_and_orders_nothing() {
    let gate = &Gate::default();
    runtime(3)
        .flow(|f| {
            let never_written = f.empty_array::<u32, _>((3, 5))?;
            for value in 0..3 {
                let accesses = (never_written.scratch(), Scratch::<u32, _>::new(15));
                f.task(accesses, move |(mut first, mut second)| {
                    first.fill(value);
                    second.fill(7);
                    gate.meet(3);
                    assert_eq!((first.dim(), first.sum()), ((3, 5), 15 * value));
                    assert_eq!(first.as_ptr().addr() % 64, 0);
                });
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_task_takes_ten_thousand_accesses() {
    let total = runtime(2).flow(|f| {
        let (cells, total): (Vec<_>, _) = ((0..10_000).map(|_| f.own(0_u64)).collect(), f.own(0));
        (cells.iter().zip(1..))
            .for_each(|(cell, value)| _ = f.task(cell.write(), move |x| *x = value));
        let reads: Vec<_> = cells.iter().map(|cell| cell.read()).collect();
        f.task((reads, total.write()), |(cells, total)| {
            *total = cells.into_iter().sum()
        });
        f.read(total, |total: &u64| *total)
    });
    assert_eq!(total.unwrap(), 50_005_000);
}

#[test]
fn parts_cut_from_a_commuted_whole_are_independent() {
    let gate = Gate::default();
    runtime(2)
        .flow(|f| {
            let x = f.own_slice([0; 2]);
            f.task(x.commute(), |_| ());
            for part in f.split(x, 2)? {
                f.task(part.commute(), |_| gate.meet(2));
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_halo_commutes_too() {
    runtime(2)
        .flow(|f| {
            let x = f.array(array![0, 0]);
            let halo = f.halo(x, 1)?;
            f.with().after_tag(1).task(x.commute(), |mut x| x.fill(1));
            let reader = f.with().tag(1).sequential_consistency(false);
            Ok(reader.task(halo.read(), |x| assert_eq!(x.sum(), 0)))
        })
        .unwrap();
}

#[test]
fn f16_is_rounded_at_each_step_of_a_reduction() {
    let [one, two, big] = [1.0, 2.0, 2048.0].map(f16::from_f32);
    assert_eq!(reduced(Add, big, &[one, one]), big);
    assert_eq!(reduced(Add, one, &[one, big]).to_f32(), 2050.0);
    assert_eq!(reduced(Mul, two, &[two, big]).to_f32(), 8192.0);
    assert_eq!(reduced(Min, big, &[one, two]), one);
    assert_eq!(reduced(Max, -big, &[-one, -two]), -one);
    assert!(reduced(Min, one, &[f16::NAN, two]).is_nan());
    assert!(reduced(Max, one, &[f16::NAN, two]).is_nan());
}
