//! A kernel calls device functions of another crate.

use anabranch::kernel::*;
use anabranch::{ErrorKind, Result};
use anabranch_test_elsewhere::smoothed as blurred;

use crate::{HOST, assert_fails, marked_line, runtime};

// The other crate has its own of these.
const WEIGHTS: [f32; 1] = [100.0];

#[device]
fn at(x: &[f32], i: usize) -> f32 {
    -x[i]
}

#[kernel]
fn mix(y: &mut [f32], x: &[f32]) {
    let i = global_id(0);
    y[i] = WEIGHTS[0] * anabranch_test_elsewhere::squared(blurred(x, i)) + at(x, i);
}

#[test]
fn names_mean_what_they_do_in_their_own_crate() -> Result {
    let (runtime, x) = (runtime(1), [4.0, 8.0, 0.0, 12.0]);
    assert_eq!(blurred(&x, 0), 5.0);
    for device in HOST {
        let mut y = [0.0; 2];
        runtime.launch(mix().forall(2).on(device), (&mut y, &x))?;
        assert_eq!(y, [2496.0, 2492.0], "{device}");
    }
    Ok(())
}

#[test]
fn a_fault_names_the_other_crates_line() {
    let line = marked_line!("elsewhere/lib.rs", "at");
    let result = runtime(1).launch(mix().forall(1), (&mut [0.0], &[0.0; 2]));
    assert_fails(result, ErrorKind::KernelFault, &[&line, "index [2]"]);
}
