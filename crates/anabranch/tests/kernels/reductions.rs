//! A kernel's items may all update a value that its task reduces.

use anabranch::kernel::*;
use anabranch::ndarray::Array1;
use anabranch::{Add, ErrorKind, Max, Operator};

use crate::{HOST, assert_fails, builder, runtime};

#[kernel]
fn describe(sum: &mut [f32], most: &mut [f32], counts: &mut [u32], x: &[f32]) {
    let value = x[global_id(0)];
    sum[0] += value;
    most[0] = most[0].max(value);
    counts[value as usize] += 1;
}

#[kernel]
fn count(total: &mut [u64]) {
    total[0] += global_id(0) as u64;
}

#[test]
fn numbers_and_arrays_get_the_same_bits_everywhere() {
    let x = Array1::from_shape_fn(20_011, |i| (i * i % 1009) as f32 / 101.0);
    let results = HOST.into_iter().zip(1..).map(|(device, threads)| {
        let (mut sum, mut most, mut counts) = (0.0, 0.0, Array1::zeros(10));
        let runtime = builder(threads).deterministic(true).build().unwrap();
        let flow = runtime.flow(|f| {
            let (sum, most) = (f.borrow_mut(&mut sum), f.borrow_mut(&mut most));
            let (counts, items) = (f.array(&mut counts).reduce(Add), x.len());
            let arguments = (sum.reduce(Add), most.reduce(Max), counts, f.array(&x));
            Ok(f.launch(describe().forall(items).on(device), arguments))
        });
        flow.unwrap();
        (sum, most, counts)
    });
    let results = Vec::from_iter(results);
    assert!(results.iter().all(|result| *result == results[0]));
    let (sum, most, counts) = &results[0];
    let exact: f64 = x.iter().map(|&value| f64::from(value)).sum();
    assert!((f64::from(*sum) - exact).abs() < 1e-6 * exact);
    assert_eq!(*most, x.fold(0.0, |most, value| value.max(most)));
    let in_bin = |bin| x.iter().filter(|&&value| value as usize == bin).count() as u32;
    assert_eq!(counts, Array1::from_shape_fn(10, in_bin));
}

/// It may not be commutative, and nothing tells whether a kernel's update is it.
#[test]
fn an_operator_of_ones_own_gets_no_copies() {
    #[derive(Clone)]
    struct Last;

    impl Operator<u64> for Last {
        fn identity(&self) -> u64 {
            0
        }

        fn combine(&self, total: &mut u64, part: u64) {
            *total = if part == 0 { *total } else { part };
        }
    }

    let flow = runtime(2).flow(|f| {
        let total = f.own(0);
        f.launch(count().forall(100).on(HOST[1]), (total.reduce(Last),));
        Ok(())
    });
    assert_fails(flow, ErrorKind::Hazard, &["data race on `total[0]`"]);
}
