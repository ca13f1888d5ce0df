//! Compiling for a target without launching.

use anabranch::{Compiled, ErrorKind, Result, Target};

use crate::library::{saxpy, sum};
use crate::{assert_fails, skip};

fn unless_unavailable(result: Result<Compiled>) -> Option<Compiled> {
    match result {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            skip(error);
            None
        }
        result => Some(result.unwrap()),
    }
}

#[test]
fn every_target_gives_source_assembly_and_a_binary() {
    for (target, directive) in [
        ("cpu", ".globl"),
        ("cuda:sm_90", ".entry"),
        ("hip:gfx90a", ".globl"),
    ] {
        let result = saxpy::<f32>().compile(Target::parse(target).unwrap());
        let Some(compiled) = unless_unavailable(result) else {
            continue;
        };
        let name = compiled.entry_name();
        assert!(
            name.contains("saxpy") && compiled.source().contains(name),
            "{target}"
        );
        let declares = |line: &str| line.contains(directive) && line.contains(name);
        assert!(compiled.assembly().lines().any(declares), "{target}");
        assert!(!compiled.binary().is_empty(), "{target}");
    }
}

#[test]
fn options_choose_the_specialisation() {
    let target = Target::parse("opencl").unwrap();
    let targets = [
        target.clone(),
        target.clone().grouped(),
        target.clone().strided(),
    ];
    let compiled = targets.map(|target| unless_unavailable(saxpy::<f64>().compile(target)));
    let [Some(plain), Some(grouped), Some(strided)] = compiled else {
        return;
    };
    assert!(plain.source() != grouped.source() && plain.source() != strided.source());
    assert!(sum().compile(target).unwrap().source().contains("barrier"));
}

#[test]
fn an_unknown_target_is_refused() {
    for text in [
        "",
        "gpu",
        "cuda",
        "cuda:",
        "cuda:gfx90a",
        "hip:gfx90a -o x",
        "cpu:1",
    ] {
        let words = [&format!("{text:?}"), "cuda:sm_90", "compiling.rs:"];
        assert_fails(
            Target::parse(text).map(drop),
            ErrorKind::InvalidArgument,
            &words,
        );
    }
}
