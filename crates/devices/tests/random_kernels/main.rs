//! Seeded random kernels give the same bits on the interpreter and the CPU, or fault on both.
//!
//! `SEEDS=100..5000` runs other seeds than the usual ones.
#![cfg(unix)]
#![allow(unsafe_code)]

mod blocks;
mod data;
mod expressions;
mod finished;
mod nests;
mod passes;
mod random;
mod shortcuts;
mod statements;

#[path = "../../../kernel/tests/support/shorthand.rs"]
mod shorthand;

use std::io::Write;
use std::ops::Range;

use anabranch_devices::cache::Cache;
use anabranch_devices::cpu::{self, Compiler, Loaded};
use anabranch_kernel::emit::lanes::InstructionSet;
use anabranch_kernel::ir::{ArrayId, Binary, Builder, Id, SiteKind, Space};
use anabranch_kernel::launch::{Fault, Grid};
use anabranch_kernel::{Signature, Type};
use data::{Data, Input, interpret};
use shorthand::Shorthand;
use statements::Case;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else {
        return usual;
    };
    let (start, end) = seeds.split_once("..").expect("SEEDS is a range");
    start.parse().unwrap()..end.parse().unwrap()
}

fn compiler(command: &str, set: InstructionSet) -> Option<Compiler> {
    let skip = |error| std::io::stderr().write_all(format!("skipped: {error}\n").as_bytes());
    Compiler::new(command, set).map_err(skip).ok()
}

fn clang() -> &'static str {
    match Compiler::new("clang-19", InstructionSet::Portable) {
        Ok(_) => "clang-19",
        Err(_) => "clang",
    }
}

/// Each seed takes the next of the instruction sets that this CPU has.
fn agree(command: &str, seeds: Range<u64>, make: fn(u64) -> Case) {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(Some(folder.path()));
    let mut finished = 0;
    for (seed, &set) in seeds.clone().zip(cpu::instruction_sets().iter().cycle()) {
        let Some(compiler) = compiler(command, set) else {
            return;
        };
        let what = format!("seed {seed} with {command} for {set:?}");
        let case = make(seed);
        // Every fifth keeps all its checks.
        let kernel = if seed % 5 == 0 {
            case.kernel.clone()
        } else {
            case.finished(seed, false)
        };
        let loaded = Loaded::build(&kernel, &cache, &compiler);
        let loaded = loaded.unwrap_or_else(|error| panic!("{what}: {error}"));
        let [expected, actual] = [(); 2].map(|()| Data::new(&case.inputs, seed));
        let (grid, units) = (&case.grid, loaded.units(&case.grid));
        // SAFETY: the data is made for the kernel's signature, and is this thread's.
        let outcomes = unsafe {
            let run = |units| loaded.run(grid, &actual.arguments, units).unwrap();
            (
                interpret(&case.kernel, grid, &expected.arguments),
                run(units / 3..units).and_then(|()| run(0..units / 3)),
            )
        };
        match outcomes {
            (Ok(()), Ok(())) => {
                assert_eq!(expected.first_difference(&actual), None, "{what}");
                finished += 1;
            }
            (Err(_), Err(fault)) => {
                assert!(
                    is_real(&Case { kernel, ..case }, fault),
                    "{what}: {fault:?}"
                );
            }
            outcomes => panic!("{what}: {outcomes:?}"),
        }
    }
    assert!(finished >= seeds.count() / 2, "most kernels faulted");
}

fn is_real(case: &Case, fault: Fault) -> bool {
    let array = match case.kernel.sites[fault.site.index()].kind {
        SiteKind::Access(array) => &case.kernel.arrays[array.index()],
        SiteKind::Check(_) => return fault.index == [0; 4],
        SiteKind::Bound(_) => return fault.index[0] >= fault.index[1],
        SiteKind::Barrier => return false,
    };
    let shape = match &array.space {
        Space::Shared(shape) | Space::Local(shape) => shape,
        Space::Parameter(position) => match &case.inputs[*position] {
            Input::Array { shape, .. } => shape,
            Input::Scalar(_) => return false,
        },
    };
    (shape.iter().zip(fault.index)).any(|(&length, index)| index >= length as u64)
}

#[test]
fn gcc_agrees_with_the_interpreter() {
    agree("gcc", seeds(0..18), Case::new);
}

#[test]
fn clang_agrees_with_the_interpreter() {
    agree(clang(), seeds(18..36), Case::new);
}

#[test]
fn loop_nests_agree_with_the_interpreter() {
    agree("gcc", seeds(0..48), nests::case);
    agree(clang(), seeds(48..60), nests::case);
}

#[test]
fn every_instruction_set_compiles_on_any_machine() {
    let targets = [
        ("aarch64", InstructionSet::Portable, ".4s"),
        ("x86_64", InstructionSet::Avx2, "%ymm"),
        ("x86_64", InstructionSet::Avx512, "%zmm"),
    ];
    for (machine, set, register) in targets {
        let command = format!("{} --target={machine}-linux-gnu -c", clang());
        let Some(compiler) = compiler(&command, set) else {
            return;
        };
        let artifact = cpu::compile(&Case::new(0).kernel, &compiler).unwrap();
        assert!(
            artifact
                .assembly
                .contains(&format!("{}:", artifact.entry_name))
        );
        assert!(artifact.assembly.contains(register), "{machine} {set:?}");
    }
}

/// `to[i] = from[i + shift]`, on rows long enough to be checked by the stretch, and aligned.
#[test]
fn a_long_row_faults_exactly_when_it_passes_an_edge() {
    let inputs = |lengths: [usize; 2]| {
        lengths.map(|length| Input::Array {
            element: Type::F32.into(),
            shape: vec![length],
            step: 1,
        })
    };
    let folder = tempfile::tempdir().unwrap();
    for (shift, &set) in [0, 3, u64::MAX]
        .into_iter()
        .zip(cpu::instruction_sets().iter().cycle())
    {
        let Some(compiler) = compiler("cc", set) else {
            return;
        };
        let parameters = inputs([1, 1]).iter().map(Input::parameter).collect();
        let mut b = Builder::new(
            "shift",
            Signature {
                parameters,
                grouped: false,
            },
        );
        let (i, offset) = (b.id(Id::Global, 0), b.u64(shift));
        let source = b.binary(Binary::Add, i, offset);
        let value = b.load(ArrayId(1), &[source]);
        b.store(ArrayId(0), &[i], value);
        let kernel = b.finish().unwrap();
        let loaded = Loaded::build(&kernel, &Cache::new(Some(folder.path())), &compiler).unwrap();
        for (items, case) in (990..1030).flat_map(|items| (0..4).map(move |case| (items, case))) {
            let lengths =
                [[0, 3], [0, 2], [-1, 3], [0, -1]][case].map(|more| (items + more) as usize);
            let [expected, actual] = [(); 2].map(|()| Data::new(&inputs(lengths), items as u64));
            let grid = Grid::Items {
                dimensions: 1,
                items: [items as u64, 1, 1],
            };
            // SAFETY: the data is made for the kernel's signature, and is this thread's.
            let outcomes = unsafe {
                (
                    interpret(&kernel, &grid, &expected.arguments),
                    loaded
                        .run(&grid, &actual.arguments, 0..loaded.units(&grid))
                        .unwrap(),
                )
            };
            match outcomes {
                (Ok(()), Ok(())) => assert_eq!(expected.first_difference(&actual), None),
                (Err(a), Err(b)) => assert_eq!(a.site, b.site),
                outcomes => panic!("{lengths:?} with shift {shift}: {outcomes:?}"),
            }
        }
    }
}
