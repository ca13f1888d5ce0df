//! A mistake in a kernel is an error that says where it is, and harms nothing else.

use anabranch::kernel::*;
use anabranch::{ErrorKind, Result};

use crate::trial::same;
use crate::{Outcome, Trial};

/// Checks that a launch faulted on this `line` of this file, and that its error has these `words`.
fn faulted(launched: Result, line: u32, words: &[&str]) -> Outcome {
    let Err(error) = launched else {
        return Err(format!("a launch succeeded that should have failed with {words:?}").into());
    };
    let (text, place) = (error.to_string(), format!("faults.rs:{line}:"));
    let explained = text.contains(&place) && words.iter().all(|word| text.contains(word));
    if error.kind() == ErrorKind::KernelFault && explained {
        return Ok(());
    }
    Err(format!("expected a fault at {place} with {words:?}, but {error}").into())
}

const SHIFT: u32 = line!() + 4;
#[kernel]
fn shift(to: &mut [i32], from: &[i32], offset: i64) {
    let i = global_id(0);
    to[i] = from[(i as i64 + offset) as usize];
}

pub(crate) fn out_of_bounds(trial: &Trial<'_>) -> Outcome {
    let (mut to, from) = ([0; 64], [7; 64]);
    let launched = trial.forall(shift(), 41, (&mut to[..40], &from, 0));
    faulted(launched, SHIFT, &["shift", "`to`", "[40]"])?;
    same("what lies after the array", &to[40..], [0; 24])?;

    let launched = trial.forall(shift(), 64, (&mut to, &from, -1));
    faulted(launched, SHIFT, &["shift", "`from`", "[-1]"])?;
    // As a 32-bit number, or as an offset in bytes, this index would be zero.
    let launched = trial.forall(shift(), 1, (&mut to, &from, 1 << 62));
    faulted(launched, SHIFT, &["`from`", "[4611686018427387904]"])?;
    let launched = trial.forall(shift(), 1, (&mut to, &from[..0], 0));
    faulted(launched, SHIFT, &["`from`", "[0]"])?;

    trial.forall(shift(), 64, (&mut to, &from, 0))?;
    same("a launch after a fault", to, from)
}

const WINDOW: u32 = line!() + 3;
#[kernel]
fn window(to: &mut [i32], from: &[i32], at: usize) {
    to[global_id(0)] = from[global_id(0)..][..3][at];
}

pub(crate) fn beyond_a_view(trial: &Trial<'_>) -> Outcome {
    let (mut to, from) = ([0; 40], Vec::from_iter(0..40));
    let mut launch = |items, at| trial.forall(window(), items, (&mut to, &from, at));
    faulted(
        launch(20, 3),
        WINDOW,
        &["index 3", "`from[...]`", "length 3"],
    )?;
    faulted(
        launch(39, 0),
        WINDOW,
        &["a range is out of bounds for `from[...]`"],
    )?;
    launch(38, 2)?;
    same("the last of each window", &to[..38], 2..40)
}

const DIVIDE: u32 = line!() + 4;
#[kernel]
fn divide(values: &mut [i32], top: i32, bottom: i32) {
    let i = global_id(0) as i32;
    let quotient = 100 / (i - top);
    let remainder = 100 % (i - bottom);
    assert!(quotient < 100, "the quotient is too large");
    values[i as usize] = quotient + remainder;
}

pub(crate) fn division_by_zero(trial: &Trial<'_>) -> Outcome {
    let mut values = [0; 20];
    let mut launch = |top, bottom| trial.forall(divide(), 20, (&mut values, top, bottom));
    faulted(launch(19, -5), DIVIDE, &["divide", "by zero"])?;
    faulted(launch(-5, 3), DIVIDE + 1, &["divide", "zero"])?;
    faulted(launch(-1, -1), DIVIDE + 2, &["the quotient is too large"])?;
    // Only a lane past the last item would divide by zero.
    launch(20, 21)?;
    same(
        "results",
        values,
        (0..20).map(|i| 100 / (i - 20) + 100 % (i - 21)),
    )
}

const ROTATE: u32 = line!() + 8;
#[kernel]
fn rotate(values: &mut [u32], culprit: u32) {
    let ring = shared::<[u32; 48]>();
    let (i, me) = (global_id(0), local_id(0));
    for round in 0..5 {
        let astray = i as u32 == culprit && round == 2;
        let slot = if astray { 48 } else { (me + 1) % 48 };
        ring[slot] = values[i];
        barrier();
        values[i] = ring[me];
        barrier();
    }
}

/// The rest of a group must not wait for ever for an item that has failed.
pub(crate) fn among_barriers(trial: &Trial<'_>) -> Outcome {
    let mut values: Vec<u32> = (0..96).collect();
    trial.groups(rotate(), 2, 48, (&mut values, u32::MAX))?;
    same(
        "rotated values",
        &values,
        (0..96).map(|i| i / 48 * 48 + (i + 43) % 48),
    )?;
    let launched = trial.groups(rotate(), 2, 48, (&mut values, 70));
    faulted(launched, ROTATE, &["rotate", "`ring`", "[48]"])
}

const DRAIN: u32 = line!() + 6;
#[kernel]
fn drain(counts: &mut [u32], steps: &[u32]) {
    let (i, mut at) = (global_id(0), global_id(0));
    // An item that read zeros after its fault would never finish.
    while counts[i] > 0 {
        counts[i] -= steps[at];
        barrier();
        at += 1;
    }
}

/// Nor must a loop that items leave one by one wait for ever for one that has failed.
pub(crate) fn after_returns(trial: &Trial<'_>) -> Outcome {
    let counts = || Vec::from_iter((0..96).map(|i| i % 7));
    let (mut left, steps) = (counts(), [1; 100]);
    trial.groups(drain(), 2, 48, (&mut left, &steps))?;
    same("counts", left, [0; 96])?;
    let launched = trial.groups(drain(), 2, 48, (&mut counts(), &steps[..98]));
    faulted(launched, DRAIN, &["drain", "`steps`", "[98]"])
}
