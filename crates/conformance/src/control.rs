//! Calls, branches and loops. A device function is also a Rust function, so rustc is the reference.

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2};

use crate::trial::same;
use crate::{Outcome, Trial};

mod lookup {
    use anabranch::kernel::*;

    #[device]
    pub fn element<T: Scalar>(array: &[T], index: usize) -> T {
        array[index]
    }

    /// Where `value` first is, or the array's length.
    #[device]
    pub fn position(array: &[u32], value: u32) -> usize {
        for index in 0..array.len() {
            if element(array, index) == value {
                return index;
            }
        }
        array.len()
    }
}

#[device]
fn record(found: &mut [u64], at: usize, table: &[u32], value: u32) {
    found[at] = lookup::position(table, value) as u64;
}

#[kernel]
fn search(found: &mut [u64], table: &[u32], wanted: &[u32]) {
    let i = global_id(0);
    record(found, i, table, lookup::element(wanted, i));
}

pub(crate) fn device_functions(trial: &Trial<'_>) -> Outcome {
    let table: Vec<u32> = (0..30).map(|n| n * n % 41).collect();
    let wanted: Vec<u32> = (0..50).rev().collect();
    let mut found = vec![0; 50];
    trial.forall(search(), 50, (&mut found, &table, &wanted))?;
    let position = |value| table.iter().position(|other| other == value).unwrap_or(30);
    same("positions", found, wanted.iter().map(position))
}

/// The length and the peak of a Collatz sequence, cut off at 60 steps.
#[device]
fn hailstone(start: u32) -> (u32, u32) {
    let (mut value, mut steps, mut peak) = (start, 0, start);
    while value > 1 {
        if steps == 60 {
            break;
        }
        steps += 1;
        if value & 1 == 0 {
            value /= 2;
            continue;
        }
        value = 3 * value + 1;
        peak = peak.max(value);
    }
    (steps, peak)
}

/// Leaves and repeats an outer loop from an inner one.
#[device]
fn sum_of_primes(limit: u32) -> u32 {
    let mut sum = 0;
    'candidates: for candidate in 2..=limit {
        let mut divisor = 2;
        loop {
            if divisor * divisor > candidate {
                break;
            } else if candidate % divisor < 1 {
                continue 'candidates;
            } else if sum > 500 {
                break 'candidates;
            }
            divisor += 1;
        }
        sum += candidate;
    }
    sum
}

/// Indexes a local array differently in each item.
#[device]
fn commonest_digit(number: u32) -> u32 {
    const BASE: usize = 5;
    let mut counts = [0_u32; BASE];
    let mut rest = number as usize;
    while rest > 0 {
        counts[rest % BASE] += 1;
        rest /= BASE;
    }
    let mut best = 0;
    for digit in 1..BASE {
        if counts[digit] > counts[best] {
            best = digit;
        }
    }
    best as u32
}

/// Faults unless the right side of each operator is skipped.
#[device]
fn short_circuits(table: &[u32], n: u32) -> u32 {
    let index = n as usize;
    let listed = index < table.len() && table[index] > 2;
    let large = n == 0 || 100 / n > 7;
    2 * listed as u32 + large as u32
}

#[kernel]
fn wander(out: &mut ArrayRef2<u32>, table: &[u32]) {
    let i = global_id(0);
    let n = i as u32;
    let (steps, peak) = hailstone(n);
    out[[0, i]] = steps;
    out[[1, i]] = peak;
    out[[2, i]] = sum_of_primes(n);
    out[[3, i]] = commonest_digit(n * 7919);
    out[[4, i]] = short_circuits(table, n);
    if n % 3 == 1 {
        return;
    }
    out[[5, i]] = 1;
}

pub(crate) fn control_flow(trial: &Trial<'_>) -> Outcome {
    let table = [3, 1, 4, 1, 5];
    let mut out = Array2::zeros((6, 100));
    trial.forall(wander(), 100, (&mut out, &table))?;
    let row =
        |row, what, expected: &dyn Fn(u32) -> u32| same(what, out.row(row), (0..100).map(expected));
    row(0, "steps of a while loop", &|n| hailstone(n).0)?;
    row(1, "peaks of a while loop", &|n| hailstone(n).1)?;
    row(2, "nested loops", &sum_of_primes)?;
    row(3, "a local array", &|n| commonest_digit(n * 7919))?;
    row(4, "&& and ||", &|n| short_circuits(&table, n))?;
    row(5, "an early return", &|n| u32::from(n % 3 != 1))
}
