//! Runs a chain of tiny kernels on a device as the tasks of one flow, and prints a line of JSON.

use std::time::Instant;

use anabranch::kernel::*;
use anabranch::{BoxError, Codelet, DeviceKind, Read, Runtime, Update};
use ndarray::Ix1;

const USAGE: &str = "usage: chain named|chosen LAUNCHES";

type Vector = anabranch::Array<f64, Ix1>;

#[kernel]
fn axpy(y: &mut [f64], x: &[f64], a: f64) {
    y[global_id(0)] += a * x[global_id(0)];
}

fn main() -> Result<(), BoxError> {
    let [_, way, launches] = &Vec::from_iter(std::env::args())[..] else {
        return Err(USAGE.into());
    };
    let (launches, runtime) = (launches.parse::<u32>()?, Runtime::new()?);
    let device = *runtime.devices().last().ok_or("there is no device")?;
    // The scheduler could send it to the CPU, which is said to be slower.
    let micros = |kind| if kind == DeviceKind::Cpu { 500 } else { 5 };
    let chosen = Codelet::<(Update<Vector>, Read<Vector>)>::new("axpy")
        .cost(move |_, _, kind| std::time::Duration::from_micros(micros(kind)))
        .kernel("kernel", |(y, x), ()| (axpy().forall(64), (y, x, 1.0)));
    let (mut y, x, mut seconds) = (vec![0.0; 64], vec![1.0; 64], 0.0);
    for _ in 0..2 {
        seconds = runtime.flow(|f| {
            let (y, x, started) = (f.array(&mut y), f.array(&x), Instant::now());
            for _ in 0..launches {
                match way == "named" {
                    true => f.launch(axpy().forall(64).on(device), (y, x, 1.0)),
                    false => f.call(&chosen, (y.update(), x.read()), ()),
                };
            }
            f.wait_all()?;
            Ok(started.elapsed().as_secs_f64() / f64::from(launches))
        })?;
    }
    println!(r#"{{"seconds":{seconds:e},"checksum":{}}}"#, y[63] / 2.0);
    Ok(())
}
