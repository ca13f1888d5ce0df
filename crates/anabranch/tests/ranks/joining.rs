//! Which processes join an MPI job, and what their library needs of them.

use std::path::Path;
use std::process::Command;

use anabranch::ranks::{self, Op};

use crate::assert_mentions;
use crate::launch::{Family, Mpi, Program, run};

fn has_loaded_mpi() -> bool {
    let map = std::fs::read_to_string("/proc/self/maps").unwrap();
    map.contains("/libmpi")
}

fn with_variables(mut command: Command, variables: &str) -> Command {
    command.envs((variables.split(' ')).map(|pair| pair.split_once('=').unwrap()));
    command
}

#[test]
fn one_rank_needs_no_mpi() {
    let program = Program::on_world(|world| {
        assert_eq!((world.all_reduce_scalar(1, Op::Add)?, world.rank()), (1, 0));
        assert!(!has_loaded_mpi());
        Ok(())
    });
    for variables in [
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=8",
        "PALS_RANKID=0 SLURM_STEP_NUM_TASKS=1",
        "PMI_RANK=0 PMI_SIZE=1",
        "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
        "PMIX_RANK=2 SLURM_STEP_NUM_TASKS=4 ANABRANCH_MPI=none",
    ] {
        Program::assert_succeeds(&mut with_variables(program.alone(), variables), 1);
    }
}

#[test]
fn many_ranks_never_become_many_jobs() {
    let program = Program::on_world(|_| Ok(()));
    let Some(mpich) = Mpi::find(Family::Mpich) else {
        return;
    };
    let library = mpich.launcher.with_file_name("../lib/libmpi.so.12");
    for (variables, why) in [
        (
            "PALS_RANKID=0 SLURM_STEP_NUM_TASKS=2",
            "2 ranks were started",
        ),
        ("PALS_RANKID=2", "at least 3 ranks were started"),
        (
            "PALS_RANKID=0 PALS_LOCAL_SIZE=2 SLURM_STEP_NUM_TASKS=1",
            "at least 2",
        ),
    ] {
        let mut command = with_variables(program.alone(), variables);
        assert_mentions(&run(command.env("ANABRANCH_MPI", &library)).stderr, &[why]);
        let missing = run(command.env("ANABRANCH_MPI", "/nowhere/libmpi.so"));
        assert_mentions(&missing.stderr, &["must be the path of an MPI library"]);
    }
}

#[test]
fn a_rank_behind_a_script_joins_and_its_subprocess_does_not() {
    const THROUGH_SCRIPT: [&str; 3] = ["-c", r#""$@"; exit $?"#, "sh"];
    let program = Program::on_world(|world| {
        if std::env::var_os("IS_SUBPROCESS").is_some() {
            assert_eq!((world.size(), has_loaded_mpi()), (1, false));
            return Ok(());
        }
        let mut again = Command::new("sh");
        again.args(THROUGH_SCRIPT).args(std::env::args());
        Program::assert_succeeds(again.env("IS_SUBPROCESS", "1"), 1);
        assert_eq!(world.all_reduce_scalar(1, Op::Add)?, 2);
        Ok(())
    });
    for mpi in Mpi::installed() {
        let (plain, mut command) = (program.alone(), mpi.command(2, "sh"));
        command
            .args(THROUGH_SCRIPT)
            .arg(plain.get_program())
            .args(plain.get_args());
        command.envs((plain.get_envs()).filter_map(|(name, value)| Some((name, value?))));
        Program::assert_succeeds(&mut command, 2);
    }
}

/// It calls itself Cray's, and aborts as that does. The rest is MPICH, which it links to.
const CRAY: &str = r#"
#include <stdlib.h>
#include <string.h>
extern int gtl_init(void) __attribute__((weak));
int PMPI_Init_thread(void *, void *, int, int *);
int MPI_Get_library_version(char *text, int *length) {
    *length = strlen(strcpy(text, "MPI VERSION    : CRAY MPICH version 8.1.28.2"));
    return 0;
}
int MPI_Init_thread(void *count, void *arguments, int wanted, int *level) {
    if (atoi(getenv("MPICH_GPU_SUPPORT_ENABLED")) && !gtl_init) abort();
    return PMPI_Init_thread(count, arguments, wanted, level);
}
"#;

fn build_library(path: &Path, source: &str, links_to: &[&Path]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path.with_extension("c"), source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-Wl,--no-as-needed", "-o"]);
    compiler.arg(path).arg(path.with_extension("c"));
    for library in links_to {
        let search = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
        compiler.arg(library).arg(search);
    }
    assert!(compiler.status().unwrap().success());
}

#[test]
fn crays_mpi_gets_its_library_for_gpus_or_is_refused() {
    let program = Program::new(|| ranks::world()?.barrier());
    let Some(mpich) = Mpi::find(Family::Mpich) else {
        return;
    };
    let root = tempfile::tempdir().unwrap();
    let cray = root.path().join("ofi/gnu/12.3/lib/libmpi_cray.so.12");
    build_library(
        &cray,
        CRAY,
        &[&mpich.launcher.with_file_name("../lib/libmpi.so.12")],
    );
    let command = |support| {
        let mut command = program.command(&mpich, 2);
        command.env("ANABRANCH_MPI", &cray);
        command.env("MPICH_GPU_SUPPORT_ENABLED", support);
        command
    };
    Program::assert_succeeds(&mut command("0"), 2);
    let refused = run(&mut command("1")).stderr;
    assert_mentions(&refused, &["libmpi_gtl_cuda.so", "ENABLED=0"]);

    let gtl = "int gtl_init(void) { return 0; }";
    let elsewhere = root.path().join("elsewhere");
    build_library(&elsewhere.join("libmpi_gtl_cuda.so"), gtl, &[]);
    let flag = format!("-L{}", elsewhere.display());
    Program::assert_succeeds(command("1").env("PE_MPICH_GTL_DIR_nvidia80", flag), 2);
    build_library(&root.path().join("gtl/lib/libmpi_gtl_hsa.so.0"), gtl, &[]);
    Program::assert_succeeds(&mut command("1"), 2);
}

/// It aborts if two threads test requests at once, and stays in the call long enough for that to happen.
const SERIALIZED: &str = r#"
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
int PMPI_Test(void *, int *, void *);
static atomic_int inside;
int MPI_Test(void *request, int *done, void *status) {
    if (inside++) abort();
    usleep(1);
    int code = PMPI_Test(request, done, status);
    inside--;
    return code;
}
"#;

#[test]
#[allow(unsafe_code)]
fn two_jobs_of_one_process_never_call_mpi_at_once() {
    let program = Program::new(|| {
        const MPI_COMM_WORLD: usize = 0x4400_0000;
        let (first, library) = (ranks::world()?, std::env::var("ANABRANCH_MPI").unwrap());
        // SAFETY: this is the world of MPICH.
        let second = unsafe { anabranch_comm::adopt(library.as_ref(), MPI_COMM_WORLD) };
        std::thread::scope(|threads| {
            for ranks in [first, second.unwrap().into()] {
                threads.spawn(move || (0..100).for_each(|_| ranks.barrier().unwrap()));
            }
        });
        Ok(())
    });
    let Some(mpich) = Mpi::find(Family::Mpich) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let strict = folder.path().join("libstrict.so");
    build_library(
        &strict,
        SERIALIZED,
        &[&mpich.launcher.with_file_name("../lib/libmpi.so.12")],
    );
    Program::assert_succeeds(program.command(&mpich, 2).env("ANABRANCH_MPI", strict), 2);
}
