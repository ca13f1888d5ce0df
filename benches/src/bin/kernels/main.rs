//! Times kernels through the public interface, and prints a line of JSON.
//!
//! For each `NAME:SIZE` it gives the time of the first launch, the median time of later ones, and a
//! weighted sum of the first one's results, which the caller compares with the peer's.

mod work;

use std::time::{Duration, Instant};

use anabranch::kernel::Real;
use anabranch::{BoxError, Device, Runtime};
use ndarray::Array2;

const USAGE: &str = "usage: kernels cpu|opencl f32|f64 NAME:SIZE...";
/// Inputs and weights repeat with this period, which is a prime.
const PERIOD: usize = 1009;
/// Threads take this long to settle on their cores, and data in their caches.
const WARM_UP: Duration = Duration::from_millis(100);

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [device, precision, cases @ ..] = &arguments[..] else {
        return Err(USAGE.into());
    };
    let runtime = Runtime::new()?;
    let device = match device.as_str() {
        "cpu" => Device::Cpu,
        "opencl" => *(runtime.devices().iter())
            .rfind(|device| matches!(device, Device::OpenCl(_)))
            .ok_or("no OpenCL device is in use")?,
        _ => return Err(USAGE.into()),
    };
    let mut results = Vec::new();
    for case in cases {
        let (name, size) = case.split_once(':').ok_or(USAGE)?;
        let result = match precision.as_str() {
            "f32" => measure::<f32>(&runtime, device, name, size.parse()?),
            "f64" => measure::<f64>(&runtime, device, name, size.parse()?),
            _ => Err(USAGE.into()),
        }?;
        results.push(format!("{case:?}:{result}"));
    }
    println!("{{{}}}", results.join(","));
    Ok(())
}

fn measure<T: Real + Into<f64>>(
    runtime: &Runtime,
    on: Device,
    name: &str,
    n: usize,
) -> Result<String, BoxError> {
    match name {
        "saxpy" => {
            let x = scattered::<T>(1, n, 0.0);
            let x = x.row(0);
            time(scattered::<T>(1, n, 1.0), |y| {
                runtime.launch(
                    work::saxpy().forall(n).on(on),
                    (y.row_mut(0), x, T::of(0.5)),
                )
            })
        }
        "stencil" => {
            let old = scattered::<T>(n, n, 0.0);
            time(old.clone(), |new| {
                runtime.launch(work::stencil().forall((n - 2, n - 2)).on(on), (new, &old))
            })
        }
        "mandelbrot" => time(Array2::<u32>::zeros((n, n)), |counts| {
            let pixel = T::of(2.5 / n as f64);
            runtime.launch(
                work::mandelbrot().forall((n, n)).on(on),
                (counts, pixel, 256),
            )
        }),
        "black_scholes" => {
            let options = scattered::<T>(3, n, 0.5);
            time(scattered::<T>(2, n, 0.0), |values| {
                let (call, put) = values.multi_slice_mut((ndarray::s![0, ..], ndarray::s![1, ..]));
                let arguments = (call, put, &options, T::of(0.02), T::of(0.3));
                runtime.launch(work::black_scholes().forall(n).on(on), arguments)
            })
        }
        "n_body" => {
            let bodies = scattered::<T>(4, n, 0.0);
            time(scattered::<T>(3, n, 0.0), |pull| {
                runtime.launch(
                    work::n_body().forall(n).on(on),
                    (pull, &bodies, T::of(0.01)),
                )
            })
        }
        _ => Err(USAGE.into()),
    }
}

/// Numbers from `least` up to `least + 1`, in no simple order.
fn scattered<T: Real>(rows: usize, columns: usize, least: f64) -> Array2<T> {
    let period = (0..PERIOD).map(|i| T::of(least + (i * i % PERIOD) as f64 / PERIOD as f64));
    let period: Vec<_> = period.collect();
    Array2::from_shape_fn((rows, columns), |(i, j)| period[(i * columns + j) % PERIOD])
}

fn time<E: Copy + Into<f64>>(
    mut output: Array2<E>,
    launch: impl Fn(&mut Array2<E>) -> anabranch::Result,
) -> Result<String, BoxError> {
    let batch = |output: &mut Array2<E>, launches: u32| -> anabranch::Result<Duration> {
        let started = Instant::now();
        (0..launches).try_for_each(|_| launch(output))?;
        Ok(started.elapsed())
    };
    let first = batch(&mut output, 1)?.as_secs_f64();
    let weighted = |(i, &x): (usize, &E)| x.into().abs() * (1 + i % PERIOD) as f64;
    let sum: f64 = output.iter().enumerate().map(weighted).sum();
    let warming = Instant::now();
    while warming.elapsed() < WARM_UP {
        launch(&mut output)?;
    }
    let mut launches = 1;
    while batch(&mut output, launches)? < Duration::from_millis(8) {
        launches *= 2;
    }
    let mut times = (0..5)
        .map(|_| batch(&mut output, launches))
        .collect::<Result<Vec<_>, _>>()?;
    times.sort();
    let seconds = times[2].as_secs_f64() / f64::from(launches);
    Ok(format!(
        r#"{{"first":{first:e},"seconds":{seconds:e},"sum":{sum:e}}}"#
    ))
}
