//! Runs flows whose tasks have a choice, and prints a line of JSON.

use std::time::Instant;

use anabranch::kernel::*;
use anabranch::{BoxError, Codelet, Data, Read, Runtime, Write};
use ndarray::{Array2, ArrayRef2};

/// Seconds, and a checksum.
type Measured = Result<(f64, u64), BoxError>;

const USAGE: &str = "usage: placement stencil|sorts|sorts-right|sorts-comparing|sorts-counting";

fn main() -> Result<(), BoxError> {
    let (seconds, checksum) = match std::env::args().nth(1).as_deref() {
        Some("stencil") => stencil(),
        Some("sorts") => sorts(|_| sorter(&[COMPARING, COUNTING])),
        Some("sorts-right") => sorts(faster_sorter),
        Some("sorts-comparing") => sorts(|_| sorter(&[COMPARING])),
        Some("sorts-counting") => sorts(|_| sorter(&[COUNTING])),
        _ => Err(USAGE.into()),
    }?;
    println!(r#"{{"seconds":{seconds:e},"checksum":{checksum}}}"#);
    Ok(())
}

/// `top` is how many rows `old` has above those of `new`.
#[kernel]
fn relax(new: &mut ArrayRef2<f32>, old: &ArrayRef2<f32>, top: usize) {
    let (i, j) = (global_id(0), global_id(1));
    let (above, below) = (max(i + top, 1) - 1, min(i + top + 1, old.nrows() - 1));
    new[[i, j]] = (0.5 * (old[[above, j]] + old[[below, j]])).sin();
}

/// Launches on slabs with halos, so a task on a device makes its neighbours' data move too.
fn stencil() -> Measured {
    const SIDE: usize = 2048;
    let runtime = Runtime::new()?;
    runtime.devices();
    let mut grids = [(); 2].map(|()| Array2::from_shape_fn((SIDE, SIDE), |(i, j)| (i ^ j) as f32));
    let started = Instant::now();
    runtime.flow(|f| {
        let [a, b] = grids.each_mut().map(|grid| f.array(grid));
        let slabs = [f.split(a, 16)?, f.split(b, 16)?];
        for step in 0..200 {
            for (&old, &new) in slabs[step % 2].iter().zip(&slabs[1 - step % 2]) {
                let old = f.halo(old, (1, 0))?;
                f.launch(relax().forall(new.shape()), (new, old, old.halo().0[0]));
            }
        }
        Ok(())
    })?;
    let seconds = started.elapsed().as_secs_f64();
    Ok((seconds, checksum(grids[0].iter().map(|x| x.to_bits()))))
}

fn checksum(values: impl Iterator<Item = u32>) -> u64 {
    values
        .fold(0_u32, |sum, x| sum.wrapping_mul(31).wrapping_add(x))
        .into()
}

type Sorter = Codelet<(Read<Data<[u16]>>, Write<Data<[u16]>>)>;
type Sort = (&'static str, fn(&[u16], &mut [u16]));

const COMPARING: Sort = ("comparing", |keys, sorted| {
    sorted.copy_from_slice(keys);
    sorted.sort_unstable();
});

const COUNTING: Sort = ("counting", |keys, mut sorted| {
    let mut counts = vec![0_u32; 1 << 16];
    keys.iter().for_each(|&key| counts[usize::from(key)] += 1);
    for (key, count) in counts.into_iter().enumerate() {
        let run;
        (run, sorted) = sorted.split_at_mut(count as usize);
        run.fill(key as u16);
    }
});

fn sorter(variants: &[Sort]) -> Sorter {
    variants
        .iter()
        .fold(Sorter::new("sort"), |codelet, &(name, sort)| {
            codelet.cpu(name, move |(keys, sorted), ()| sort(keys, sorted))
        })
}

/// Times both variants beforehand.
fn faster_sorter(keys: &[u16]) -> Sorter {
    let mut sorted = keys.to_vec();
    let best_time = |(_, sort): &Sort| {
        let time = |_| {
            let started = Instant::now();
            sort(keys, &mut sorted);
            started.elapsed()
        };
        (0..10).map(time).min()
    };
    sorter(&Vec::from_iter(
        [COMPARING, COUNTING].into_iter().min_by_key(best_time),
    ))
}

/// Sorts slices of six lengths in turn, and each length as many keys in all.
fn sorts(codelet_for: impl Fn(&[u16]) -> Sorter) -> Measured {
    const LONGEST: usize = 1 << 20;
    let key = |i: usize| ((i as u64 + 1).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16;
    let keys: Vec<_> = (0..LONGEST).map(key).collect();
    let lengths = [10, 12, 14, 16, 18, 20].map(|power| 1_usize << power);
    let codelets = lengths.map(|length| codelet_for(&keys[..length]));
    let (runtime, mut sorted) = (Runtime::new()?, lengths.map(|_| vec![0; LONGEST]));
    let started = Instant::now();
    runtime.flow(|f| {
        let (keys, mut calls) = (f.borrow(&keys[..]), Vec::new());
        for ((codelet, length), sorted) in codelets.iter().zip(lengths).zip(&mut sorted) {
            let sorted = f.borrow_mut(&mut sorted[..]);
            let parts = f
                .tiles(keys, length)?
                .into_iter()
                .zip(f.tiles(sorted, length)?);
            calls.extend(parts.map(|(keys, sorted)| (codelet, (keys.read(), sorted.write()))));
        }
        for (codelet, accesses) in std::iter::repeat_n(&calls, 40).flatten() {
            f.call(codelet, *accesses, ());
        }
        Ok(())
    })?;
    let seconds = started.elapsed().as_secs_f64();
    Ok((
        seconds,
        checksum(sorted.iter().flatten().map(|&key| key.into())),
    ))
}
