//! `auto` against `dmdas` on machines that are kept apart from tuning. Tune on other seeds.

use anabranch_engine::policy::Scheduler::{Auto, Dmdas};

use super::machines::{present_day_machine, random_machine, wide_machine};
use super::quality::geometric_mean;
use super::workloads::{Random, Shape};
use crate::simulation::machine::Machine;
use crate::simulation::program::Kind;
use crate::simulation::run::{Conditions, Schedule};

const WIDE_SEED: u64 = 900_000;
const SMALL_SEED: u64 = 910_000;
const PRESENT_DAY_SEED: u64 = 920_000;

/// For each shape, the makespan of `auto` over that of `dmdas`.
type Ratios = [f64; Shape::ALL.len()];

fn compare((machine, kinds): (Machine, [Kind; 4]), random: &mut Random) -> Ratios {
    Shape::ALL.map(|shape| {
        let program = shape.program(8 + random.below(9), kinds.clone(), random);
        let noise = [1.0, 1.25][random.below(2)];
        let window = [usize::MAX, 256][random.below(2)];
        let surprises = (program.tasks.iter()).map(|_| random.between(1.0 / noise, noise));
        let surprises = Vec::from_iter(surprises);
        let [auto, rival] = [Auto, Dmdas].map(|scheduler| {
            let conditions = Conditions {
                surprises: surprises.clone(),
                window,
                ..Conditions::ideal(scheduler, &program)
            };
            Schedule::of(&program, &machine, &conditions).makespan()
        });
        auto / rival
    })
}

fn generated(generate: fn(&mut Random) -> (Machine, [Kind; 4]), seed: u64) -> Ratios {
    let random = &mut Random(seed);
    compare(generate(random), random)
}

/// The eight have 1, 2, 4 and 8 GPUs, each worth 50 and then 100 cores.
fn present_day(index: u64) -> Ratios {
    let machine = present_day_machine(1 << (index / 2), [50.0, 100.0][index as usize % 2]);
    compare(machine, &mut Random(PRESENT_DAY_SEED + index))
}

struct Figures {
    mean: f64,
    /// The highest of the machines' own means.
    worst_machine: f64,
    worst_case: f64,
}

/// Prints them too.
fn figures(name: &str, machines: impl Iterator<Item = Ratios>) -> Figures {
    let machines = Vec::from_iter(machines);
    let means = Vec::from_iter(machines.iter().map(|ratios| geometric_mean(ratios)));
    let worst = |ratios: &[f64]| ratios.iter().copied().fold(0.0, f64::max);
    let behind = |ratios: &[f64]| ratios.iter().filter(|&&ratio| ratio > 1.02).count();
    let cases = machines.as_flattened();
    println!("{name}: {:.3} in the mean", geometric_mean(cases));
    for (what, ratios) in [("machines", &means[..]), ("cases", cases)] {
        let (count, behind, worst) = (ratios.len(), behind(ratios), worst(ratios));
        println!("  {behind} of {count} {what} over 1.02, {worst:.3} at worst");
    }
    for (index, shape) in Shape::ALL.iter().enumerate() {
        let ratios = Vec::from_iter(machines.iter().map(|ratios| ratios[index]));
        let (mean, worst) = (geometric_mean(&ratios), worst(&ratios));
        println!("  {shape:?}: {mean:.3} in the mean, {worst:.3} at worst");
    }
    Figures {
        mean: geometric_mean(cases),
        worst_machine: worst(&means),
        worst_case: worst(cases),
    }
}

#[test]
fn auto_is_ahead_on_machines_with_many_devices_and_shared_links() {
    let wide = figures(
        "wide",
        (0..6).map(|i| generated(wide_machine, WIDE_SEED + i)),
    );
    assert!(wide.mean <= 0.995 && wide.worst_machine <= 1.05 && wide.worst_case <= 1.45);
}

#[test]
fn auto_is_ahead_on_a_present_day_machine() {
    let four_gpus = figures("present-day", (4..6).map(present_day));
    assert!(
        four_gpus.mean <= 0.98 && four_gpus.worst_machine <= 1.0 && four_gpus.worst_case <= 1.2
    );
}

#[test]
#[ignore = "takes a minute unless optimised; it prints the manual's tables"]
fn auto_is_ahead_on_all_the_machines_that_are_kept_apart() {
    let wide = (0..100).map(|i| generated(wide_machine, WIDE_SEED + i));
    assert!(figures("wide", wide).mean <= 0.98);
    let small = (0..100).map(|i| generated(random_machine, SMALL_SEED + i));
    assert!(figures("small", small).mean <= 0.97);
    assert!(figures("present-day", (0..8).map(present_day)).mean <= 0.97);
}
