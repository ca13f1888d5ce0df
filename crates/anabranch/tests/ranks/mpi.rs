//! The same under real launchers, and what only processes can do.

use std::process::Command;
use std::time::Duration;

use anabranch::ndarray::Array1;
use anabranch::ranks::{self, Op};
use anabranch::{Error, Result};

use crate::launch::{Family, Mpi, Network, Program, run, say, skip};
use crate::{assert_mentions, examples, flows, operators, pollable, random};

/// Far longer than a failed job may last.
const FOR_EVER: Duration = Duration::from_secs(100);

/// Checks that the job fails soon, and returns what it printed.
#[track_caller]
fn failure(command: &mut Command) -> String {
    let outcome = run(command);
    assert!(
        !outcome.succeeded && outcome.took < FOR_EVER / 2,
        "{command:?}: {outcome:#?}"
    );
    outcome.stderr
}

/// Checks that `count` ranks printed an error with these words.
#[track_caller]
fn assert_errors(printed: &str, count: usize, words: &[&str]) {
    let errors = printed.lines().filter(|line| line.starts_with("error: "));
    let found = errors.filter(|line| words.iter().all(|word| line.contains(word)));
    assert_eq!(found.count(), count, "{words:?} in: {printed}");
}

fn suite(world: &ranks::Communicator) -> Result {
    let (size, seed) = (world.size(), world.size() as u64);
    assert_eq!(Ok(size.to_string()), std::env::var("EXPECTED_RANKS"));
    assert_eq!(
        anabranch_comm::place_in_job(),
        (size > 1).then_some((world.rank(), size))
    );
    random::program(world, seed, 21, 100)?;
    random::program(world, seed + 10, 7, 10_000)?;
    operators::rounding_is_fixed(world, &[3, 2000, 300_001])?;
    let untyped = anabranch_comm::world().unwrap();
    pollable::out_of_order(&untyped, seed, 100, 100_000).unwrap();
    flows::random::program(world, seed, 60)?;
    if size == 3 {
        examples::uneven_parts_gather(world)?;
    }
    Ok(())
}

#[test]
fn collectives_and_messages_on_one_to_four_ranks() {
    let program = Program::new(|| ranks::run(suite));
    for mpi in Mpi::installed() {
        for (network, fewest) in [(Network::SharedMemory, 1), (Network::Tcp, 2)] {
            for ranks in fewest..=4 {
                let mut command = program.command(&mpi.over(network), ranks);
                Program::assert_succeeds(command.env("EXPECTED_RANKS", ranks.to_string()), ranks);
            }
        }
    }
}

#[test]
fn the_standard_abi() {
    let program = Program::new(|| ranks::run(suite));
    let Some(mpich) = Mpi::find(Family::Mpich) else {
        return;
    };
    let library = mpich.launcher.with_file_name("../lib/libmpi_abi.so.1");
    if !library.exists() {
        return skip("this MPICH lacks the MPI-5 ABI");
    }
    let mut command = program.command(&mpich, 3);
    Program::assert_succeeds(
        command
            .env("ANABRANCH_MPI", library)
            .env("EXPECTED_RANKS", "3"),
        3,
    );
}

#[test]
fn more_than_two_gibibytes_arrive_intact() {
    let program = Program::on_world(|world| {
        const LEN: usize = (1 << 31) + 1;
        // Pages that are never written cost the sender no memory.
        let mut original = vec![0_u8; LEN];
        for (mark, index) in (1..=u8::MAX).cycle().zip((0..LEN).step_by(1 << 24)) {
            (original[index], original[index.saturating_sub(1)]) = (mark, !mark);
        }
        let original = Array1::from(original);
        let bounds = [0..0, 0..LEN][world.rank()].clone();
        let layout = world.layout(std::slice::from_ref(&bounds))?;
        let copy = world.scatter_by(Some(&original), 0, &layout)?;
        assert!(copy.as_slice() == original.as_slice().map(|bytes| &bytes[bounds]));
        Ok(())
    });
    if let Some(mpi) = Mpi::find(Family::OpenMpi) {
        Program::assert_succeeds(&mut program.command(&mpi, 2), 2);
    }
}

#[test]
fn a_mismatch_shows_both_sides_on_every_rank() {
    let program = Program::on_world(|world| {
        let op = if world.rank() == 2 { Op::Max } else { Op::Add };
        world.all_reduce_scalar(1.0, op).map(drop)
    });
    for mpi in Mpi::installed() {
        let printed = failure(&mut program.command(&mpi, 3));
        let sides = [
            "rank 0 calls all_reduce (add)",
            "rank 2 calls all_reduce (max)",
        ];
        assert_errors(&printed, 3, &sides);
    }
}

#[test]
fn the_others_name_a_rank_that_stops_and_its_cause() {
    let program =
        Program::on_world(
            |world| match (world.rank(), std::env::var("DEED").unwrap().as_str()) {
                (1, "panic") => panic!("boom"),
                (1, "error") => Err(Error::other("no disk")),
                (1, "exit") => std::process::exit(3),
                (1, _) => Ok(()),
                _ => world.barrier(),
            },
        );
    let cases: [(_, &[&str]); 4] = [
        ("panic", &["rank 1 failed: panicked at", "boom"]),
        ("error", &["rank 1 failed: no disk"]),
        ("exit", &["rank 1 failed: exited with status 3"]),
        ("return", &["rank 1 ended while", "barrier"]),
    ];
    for mpi in Mpi::installed() {
        for (deed, words) in cases {
            assert_errors(
                &failure(program.command(&mpi, 3).env("DEED", deed)),
                2,
                words,
            );
        }
    }
}

#[test]
fn a_failure_amid_large_transfers_leaves_none_hanging() {
    let program = Program::new(|| {
        let world = anabranch_comm::world().unwrap();
        Err(Error::other(
            pollable::abandon(&world, 6, 16 << 20).unwrap(),
        ))
    });
    for mpi in Mpi::installed() {
        for network in [Network::SharedMemory, Network::Tcp] {
            let printed = failure(&mut program.command(&mpi.over(network), 3));
            assert_errors(&printed, 3, &["rank 1 abandoned all_reduce"]);
            assert!(!printed.contains("ending the job"), "{printed}");
        }
    }
}

#[test]
fn a_timeout_ends_even_a_rank_that_never_calls() {
    let program = Program::on_world(|world| {
        if world.rank() == 1 {
            std::thread::sleep(FOR_EVER);
        }
        world.barrier()
    });
    for mpi in Mpi::installed() {
        let printed = failure(program.command(&mpi, 2).env("ANABRANCH_TIMEOUT", "0.2"));
        assert_errors(
            &printed,
            1,
            &["rank 0 has waited", "for rank 1 in barrier", "TimedOut"],
        );
        assert_errors(&printed, 1, &["ending the job: rank 0 has waited"]);
    }
}

#[test]
fn a_killed_rank_ends_the_job() {
    let program = Program::on_world(|world| {
        world.barrier()?;
        if world.rank() == 1 {
            say("rank 1 is about to be killed");
            let own = format!("kill -KILL {}", std::process::id());
            Command::new("sh").args(["-c", &own]).status().unwrap();
            std::thread::sleep(FOR_EVER);
        }
        world.barrier()
    });
    for mpi in Mpi::installed() {
        assert_mentions(
            &failure(&mut program.command(&mpi, 3)),
            &["about to be killed"],
        );
    }
}

#[test]
fn the_wrong_library_or_a_bad_setting_is_an_error() {
    let program = Program::on_world(|_| panic!("the program ran"));
    let (Some(open_mpi), Some(mpich)) = (Mpi::find(Family::OpenMpi), Mpi::find(Family::Mpich))
    else {
        return;
    };
    let mpich_library = mpich.launcher.with_file_name("../lib/libmpi.so.12");
    let mpich_library = mpich_library.to_str().unwrap();
    let cases = [
        (
            &mpich,
            "ANABRANCH_MPI",
            "libmpi.so.40",
            "is the wrong MPI for MPICH's launcher",
        ),
        (
            &open_mpi,
            "ANABRANCH_MPI",
            mpich_library,
            "is the wrong MPI for Open MPI's launcher",
        ),
        (
            &mpich,
            "ANABRANCH_MPI",
            "libm.so.6",
            "libm.so.6 is not an MPI-3 library",
        ),
        (
            &mpich,
            "ANABRANCH_MPI",
            "/nowhere/libmpi.so",
            "must be the path of an MPI library",
        ),
        (
            &mpich,
            "ANABRANCH_TIMEOUT",
            "soon",
            "must be a positive number of seconds",
        ),
    ];
    for (mpi, variable, value, why) in cases {
        let printed = failure(program.command(mpi, 2).env(variable, value));
        assert_mentions(&printed, &[why]);
        assert!(!printed.contains("the program ran"), "{printed}");
    }

    // A process that `srun` starts without PMI looks like this.
    let settings = [
        ("SLURM_STEP_NUM_TASKS", "2"),
        ("ANABRANCH_MPI", mpich_library),
    ];
    let printed = failure(program.alone().envs(settings));
    assert_errors(&printed, 1, &["2 ranks were started, but it sees 1"]);
}

#[test]
#[allow(unsafe_code)]
fn an_application_that_initialised_mpi_keeps_its_thread_level_and_finalises_it() {
    let program = Program::new(|| {
        use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
        // SAFETY: this is the launcher's library, and these are the standard's signatures.
        let (init, finalize) = unsafe {
            let library = Library::open(Some("libmpi.so.40"), RTLD_NOW | RTLD_GLOBAL).unwrap();
            let library = Box::leak(Box::new(library));
            let init = library.get::<extern "C" fn(usize, usize) -> i32>("MPI_Init");
            (
                init.unwrap(),
                library
                    .get::<extern "C" fn() -> i32>("MPI_Finalize")
                    .unwrap(),
            )
        };
        assert_eq!(init(0, 0), 0);
        let world = ranks::world()?;
        assert_eq!(world.all_reduce_scalar(1, Op::Add)?, 2);
        let error = std::thread::spawn(move || world.barrier())
            .join()
            .unwrap()
            .unwrap_err();
        assert_mentions(&error.to_string(), &["for its main thread only"]);
        assert_eq!(finalize(), 0);
        Ok(())
    });
    if let Some(mpi) = Mpi::find(Family::OpenMpi) {
        Program::assert_succeeds(&mut program.command(&mpi, 2), 2);
    }
}

#[test]
fn the_heat_example_gives_the_same_sum_on_three_ranks() {
    let program = Program::new(|| {
        crate::heat::main()?;
        Ok(())
    });
    let sum = |command: &mut std::process::Command| {
        let outcome = crate::launch::run(command);
        assert!(outcome.succeeded, "{outcome:#?}");
        let (_, rest) = outcome.stdout.split_once("sum of squares ").unwrap();
        rest.lines().next().unwrap().to_owned()
    };
    if let Some(mpi) = Mpi::find(Family::Mpich) {
        assert_eq!(
            sum(&mut program.command(&mpi, 3)),
            sum(&mut program.alone())
        );
    }
}
