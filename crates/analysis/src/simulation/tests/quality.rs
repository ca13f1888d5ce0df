//! How well `auto` does. Virtual time gives the same result on every run.

use std::io::Write;
use std::path::Path;

use anabranch_engine::policy::Scheduler::{self, Auto, Dmdas};

use super::machines::{machine, random_machine};
use super::workloads::{Random, Shape, TILE_BYTES, chains};
use crate::simulation::bound::lower_bound;
use crate::simulation::machine::Machine;
use crate::simulation::program::{Kind, Program};
use crate::simulation::run::{Conditions, Schedule};
use crate::simulation::starpu;

fn makespan(scheduler: Scheduler, program: &Program, machine: &Machine) -> f64 {
    Schedule::of(program, machine, &Conditions::ideal(scheduler, program)).makespan()
}

pub(super) fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

#[test]
fn auto_beats_dmdas_at_cholesky_on_three_real_machines() {
    let data = std::env::var_os("ANABRANCH_TEST_DATA").unwrap_or("../shared/data".into());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = root.join(data).join("perfmodels/starpu");
    if !folder.is_dir() {
        // The test harness would hide `eprintln!`.
        let note = "skipped: simulating StarPU's machines; set ANABRANCH_TEST_DATA";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    }
    let mut ratios = Vec::new();
    for host in ["attila", "mirage", "sirocco"] {
        let (machine, kinds) = starpu::read(&folder, host).unwrap();
        for tiles in [12, 16, 24, 32] {
            let program = Program::cholesky(tiles, starpu::TILE_BYTES, kinds.clone());
            // StarPU guesses at contention by inflating transfers. The rival gets the better way.
            let inflated = Conditions {
                transfer_factor: 2.0 * (machine.memories.len() - 1) as f64,
                ..Conditions::ideal(Dmdas, &program)
            };
            let rival = (Schedule::of(&program, &machine, &inflated).makespan())
                .min(makespan(Dmdas, &program, &machine));
            assert!(rival < 1.5 * lower_bound(&program, &machine));
            let ratio = makespan(Auto, &program, &machine) / rival;
            assert!(ratio <= 1.01, "{host}, {tiles} tiles: {ratio}");
            ratios.push(ratio);
        }
    }
    assert!(geometric_mean(&ratios) <= 0.93, "{ratios:?}");
}

#[test]
fn a_few_cores_beside_many_devices_do_not_hold_up_the_path_that_needs_them() {
    // In milliseconds on a core and on a device. Only potrf is faster on a core.
    let times = [
        ("potrf", 10.0, 25.0),
        ("trsm", 20.0, 3.0),
        ("syrk", 20.0, 0.6),
        ("gemm", 40.0, 1.2),
    ];
    let kinds = times.map(|(name, core, device)| {
        let mut seconds = vec![Some(device / 1e3); 9];
        seconds[0] = Some(core / 1e3);
        Kind { name, seconds }
    });
    let (machine, program) = (
        machine(3, 8, 3e-4, true),
        Program::cholesky(20, TILE_BYTES, kinds),
    );
    let ratio = makespan(Auto, &program, &machine) / makespan(Dmdas, &program, &machine);
    assert!(ratio <= 1.02, "{ratio}");
}

#[test]
fn auto_beats_dmdas_on_other_graphs_and_machines_with_noise_and_a_window() {
    let mut all = Vec::new();
    for (shape, first_seed) in Shape::ALL.into_iter().zip((500_000..).step_by(100)) {
        let ratios = Vec::from_iter((first_seed..first_seed + 16).map(|seed| {
            let random = &mut Random(seed);
            let (machine, kinds) = random_machine(random);
            let program = shape.program(8 + random.below(9), kinds, random);
            let noise = [1.0, 1.25][seed as usize % 2];
            let surprises = (program.tasks.iter()).map(|_| random.between(1.0 / noise, noise));
            let surprises = Vec::from_iter(surprises);
            let [auto, rival] = [Auto, Dmdas].map(|scheduler| {
                let conditions = Conditions {
                    surprises: surprises.clone(),
                    window: if seed % 4 < 2 { usize::MAX } else { 256 },
                    ..Conditions::ideal(scheduler, &program)
                };
                Schedule::of(&program, &machine, &conditions).makespan()
            });
            auto / rival
        }));
        let mean = geometric_mean(&ratios);
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        println!("{shape:?}: {mean:.3} in the mean, {worst:.3} at worst");
        assert!(mean <= 1.03 && worst <= 1.35, "{shape:?}: {ratios:?}");
        all.extend(ratios);
    }
    println!("All: {:.3} in the mean", geometric_mean(&all));
    assert!(geometric_mean(&all) <= 0.98);
}

/// Every shape, and chains and bags of a few tasks, which run on a core in about 10 ms.
fn programs(speeds: &[f64]) -> Vec<Program> {
    let kind = |seconds: f64| Kind {
        name: "k",
        seconds: speeds.iter().map(|speed| Some(seconds / speed)).collect(),
    };
    let kinds = [7e-3, 10e-3, 12e-3, 20e-3].map(kind);
    let shapes = Shape::ALL.map(|shape| shape.program(8, kinds.clone(), &mut Random(1)));
    let short = [(1, 5), (3, 4), (10, 3), (3, 1), (9, 1), (20, 1), (100, 1)];
    let short = short.map(|(count, length)| chains(count, length, kind(10e-3)));
    shapes.into_iter().chain(short).collect()
}

#[test]
fn a_much_slower_device_costs_a_few_percent_at_most() {
    let mut ratios = Vec::new();
    for speeds in [&[1.0][..], &[1.0, 7.3]] {
        for (cores, tile_seconds) in [(1, 3e-4), (2, 1e-5), (2, 3e-3), (8, 3e-4)] {
            let times = |speeds: &[f64]| {
                let machine = machine(cores, speeds.len() - 1, tile_seconds, false);
                Vec::from_iter(programs(speeds).iter().map(|p| makespan(Auto, p, &machine)))
            };
            let without = times(speeds);
            for slow in [0.1, 0.01] {
                let with = times(&[speeds, &[slow]].concat());
                let each = Vec::from_iter(with.iter().zip(&without).map(|(a, b)| a / b));
                let is_fine = each.iter().all(|&ratio| ratio <= 1.04);
                assert!(is_fine, "{cores} cores, {speeds:?} and {slow}: {each:?}");
                ratios.extend(each);
            }
        }
    }
    assert!(geometric_mean(&ratios) <= 1.0);
}

#[test]
fn data_that_is_used_again_moves_to_a_device_that_no_single_task_would_gain_from() {
    let kind = Kind {
        name: "k",
        seconds: vec![Some(1.0), Some(0.1)],
    };
    let machine = machine(2, 1, 2.0, false);
    let mut program = chains(1, 1000, kind);
    assert_eq!(makespan(Dmdas, &program, &machine), 1000.0);
    assert!(makespan(Auto, &program, &machine) < 200.0);

    // Here every task needs new data, so every attempt is a loss.
    program.tasks.clear();
    let small = program.datum(0);
    for _ in 0..1000 {
        let input = program.datum(TILE_BYTES);
        program.task(0, &[input], small);
    }
    assert!(makespan(Auto, &program, &machine) < 1040.0);
}
