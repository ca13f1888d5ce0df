//! The same recursive quicksort by nested flows and by `rayon::join`.

use anabranch::{Result, Runtime};

use crate::{Seconds, timed};

/// Splits around the median of three keys. Neither side is empty.
fn partition(keys: &mut [u64]) -> (&mut [u64], &mut [u64]) {
    let mut samples = [0, keys.len() / 2, keys.len() - 1];
    samples.sort_unstable_by_key(|&index| keys[index]);
    keys.swap(0, samples[1]);
    let (pivot, mut smaller) = (keys[0], 0);
    for index in 1..keys.len() {
        let key = keys[index];
        keys.swap(smaller + 1, index);
        smaller += usize::from(key < pivot);
    }
    keys.swap(0, smaller);
    keys.split_at_mut(smaller.max(1))
}

fn sort_by_flows(runtime: &Runtime, keys: &mut [u64], leaf: usize) -> Result {
    if keys.len() <= leaf {
        keys.sort_unstable();
        return Ok(());
    }
    let (low, high) = partition(keys);
    runtime.flow(|f| {
        for side in [low, high] {
            f.try_task((), move |()| Ok(sort_by_flows(runtime, side, leaf)?));
        }
        Ok(())
    })
}

fn sort_by_rayon(keys: &mut [u64], leaf: usize) {
    if keys.len() <= leaf {
        return keys.sort_unstable();
    }
    let (low, high) = partition(keys);
    rayon::join(|| sort_by_rayon(low, leaf), || sort_by_rayon(high, leaf));
}

/// Times the second of two sorts, and checks both against the standard library's.
fn measure(length: usize, sort: impl Fn(&mut [u64]) -> Result) -> Seconds {
    let mut rng = fastrand::Rng::with_seed(1);
    let input = Vec::from_iter((0..length).map(|_| rng.u64(..)));
    let (mut expected, mut seconds) = (input.clone(), 0.0);
    expected.sort_unstable();
    for _ in 0..2 {
        let mut keys = input.clone();
        seconds = timed(|| sort(&mut keys))?;
        assert!(keys == expected);
    }
    Ok(seconds)
}

pub fn by_flows(length: usize, leaf: usize) -> Seconds {
    let runtime = Runtime::new()?;
    measure(length, |keys| sort_by_flows(&runtime, keys, leaf.max(1)))
}

/// Called from inside the pool, which spares rayon a hand-over.
pub fn by_rayon(length: usize, leaf: usize) -> Seconds {
    rayon::scope(|_| {
        measure(length, |keys| {
            sort_by_rayon(keys, leaf.max(1));
            Ok(())
        })
    })
}
