//! Random flows on 1 to 16 threads, in which tasks panic, a device fails and another thread cancels,
//! all at once. `scripts/soak` runs it for longer, and under valgrind.

use std::sync::Arc;
use std::time::Instant;

use anabranch::ndarray::{Array2, Axis, s};
use anabranch::{ErrorKind, Flow, Result, Scheduler};
use anabranch_stand_in::{Counts, Drivers, Failure, with_drivers};
use fastrand::Rng;

use super::failures::{blend_anywhere, transient};
use super::*;

const SIDE: usize = 24;
const PANIC: &str = "planned";

type Blend = Codelet<(Update<Matrix>, Read<Matrix>), u32>;

/// Its team shares the rows. With a factor of 0, the thread that gets the last row panics.
fn blend_by_team() -> Blend {
    Blend::new("blend by rows").parallel("team", |(mut to, from), &keep, team| {
        let rows = to.axis_chunks_iter_mut(Axis(0), 1).enumerate();
        team.share(rows, |rows| {
            for (i, mut row) in rows {
                if keep == 0 && i + 1 == from.nrows() {
                    std::panic::resume_unwind(Box::new(PANIC));
                }
                blend_on_host(&mut row, &from.slice(s![i..=i, ..]), keep);
            }
        });
        Ok(())
    })
}

/// Submits random tasks and does the same to `serial`. Each host task holds a clone of `token`.
fn submit(
    f: &mut Flow,
    (wholes, serial): ([Matrix; 2], &mut [Array2<u32>; 2]),
    (random, token): (&mut Rng, &Arc<()>),
    panics: bool,
) -> Result {
    let (anywhere, by_team) = (blend_anywhere(), blend_by_team());
    for _ in 0..random.usize(1..60) {
        let (which, shape) = (random.usize(..2), (8, 8));
        let corners = [(); 2].map(|()| (4 * random.usize(..5), 4 * random.usize(..5)));
        let to = f.part(wholes[which], corners[0], shape)?;
        let from = f.part(wholes[1 - which], corners[1], shape)?;
        let [to_box, from_box] = corners.map(|(i, j)| s![i..i + 8, j..j + 8]);
        let expected = serial[1 - which].slice(from_box).to_owned();
        let keep = if panics && random.u8(..16) == 0 { 0 } else { 3 };
        let (accesses, token) = ((to.update(), from.read()), token.clone());
        match random.u8(..8) {
            0 => {
                f.read(from, |from| assert_eq!(from, expected))?;
                continue;
            }
            1..4 => f.call(&anywhere, accesses, keep),
            4..6 => f.call(&by_team, accesses, keep),
            _ => (f.with().priority(random.i32(0..2))).task(accesses, move |(mut to, from)| {
                drop(token);
                if keep == 0 {
                    std::panic::resume_unwind(Box::new(PANIC));
                }
                blend_on_host(&mut to, &from, keep);
            }),
        };
        blend_on_host(&mut serial[which].slice_mut(to_box), &expected, keep);
    }
    Ok(())
}

/// Gives the serial run's numbers, or an error. A second thread cancels it after `patience`.
fn flow(runtime: &Runtime, random: &mut Rng, panics: bool, patience: Option<Duration>) -> Result {
    let mut serial = [(); 2].map(|()| Array2::from_shape_fn((SIDE, SIDE), |_| random.u32(..)));
    let (mut arrays, token) = (serial.clone(), Arc::new(()));
    let outcome = std::thread::scope(|threads| {
        runtime.flow(|f| {
            if let Some(patience) = patience {
                let canceller = f.canceller();
                threads.spawn(move || {
                    std::thread::sleep(patience);
                    canceller.cancel();
                });
            }
            let wholes = arrays.each_mut().map(|array| f.array(array));
            submit(f, (wholes, &mut serial), (random, &token), panics)
        })
    });
    assert_eq!(Arc::strong_count(&token), 1, "a task outlived its flow");
    outcome.inspect(|()| assert_eq!(arrays, serial))
}

/// Returns how it ended. `calls` are those of an undisturbed flow.
fn round(drivers: &Drivers, seed: u64, calls: &[String]) -> String {
    let mut random = Rng::with_seed(seed);
    drivers.reset();
    let runtime = Runtime::builder()
        .threads(random.usize(1..=16))
        .window(random.choice([1, 3, 4096]).unwrap())
        .scheduler(random.choice(Scheduler::ALL).unwrap().0)
        .device_memory(random.choice([1024, usize::MAX]).unwrap())
        .devices(&[DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::Hip])
        .build()
        .unwrap();
    let failures = [None, None, Some(Failure::Once), Some(Failure::Lost)];
    let (panics, failure) = (random.bool(), random.choice(failures).unwrap());
    let patience = (random.u8(..3) == 0).then(|| Duration::from_micros(random.u64(..4000)));
    if let Some(failure) = failure {
        drivers.fail(random.choice(calls).unwrap(), random.usize(1..8), failure);
    }
    let outcome = flow(&runtime, &mut random, panics, patience);
    if let Err(error) = &outcome {
        let is_planned = match error.kind() {
            ErrorKind::TaskPanicked => panics && error.to_string().contains(PANIC),
            ErrorKind::Device => failure == Some(Failure::Lost),
            ErrorKind::Cancelled => patience.is_some(),
            _ => false,
        };
        assert!(is_planned, "round {seed}: {error}");
    }
    if failure != Some(Failure::Lost) {
        drivers.reset();
        flow(&runtime, &mut random, false, None).unwrap();
    }
    outcome.map_or_else(|error| format!("{:?}", error.kind()), |()| "Ok".into())
}

#[test]
fn panics_failing_devices_and_cancelling_give_the_right_numbers_or_their_own_errors() {
    let output = with_drivers(|drivers| {
        let seconds = std::env::var("SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
        for kind in [DeviceKind::Cuda, DeviceKind::Hip] {
            let builder = Runtime::builder().devices(&[DeviceKind::Cpu, kind]);
            let runtime = builder.scheduler(Scheduler::Dmda).build().unwrap();
            flow(&runtime, &mut Rng::with_seed(1), false, None).unwrap();
        }
        let is_work = |name: &String| {
            ["Launch", "Memcpy", "lloc"]
                .iter()
                .any(|w| name.contains(w))
        };
        let calls = Vec::from_iter(drivers.calls().into_keys().filter(is_work));
        let (before, started, mut endings) = (transient(drivers), Instant::now(), Counts::new());
        for seed in (0..).take_while(|&seed| seed < 40 || started.elapsed().as_secs() < seconds) {
            *endings.entry(round(drivers, seed, &calls)).or_default() += 1;
            assert_eq!(transient(drivers), before, "round {seed}");
        }
        assert!(endings.contains_key("Ok") && endings.contains_key("TaskPanicked"));
        eprintln!("the flows ended as {endings:?}");
    });
    println!(
        "{}",
        output.unwrap_or_default().lines().last().unwrap_or("")
    );
}
