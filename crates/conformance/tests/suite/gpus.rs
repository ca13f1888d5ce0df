//! Every kernel of the suite compiles for NVIDIA's and AMD's GPUs.

use anabranch::{Device, ErrorKind, Target};
use anabranch_conformance::{CASES, Trial};

use crate::{assert_conforms, runtime, skip};

/// ELF's numbers for the two kinds of machine.
const CUDA: u16 = 190;
const AMDGPU: u16 = 224;

fn compile_all(target: &str, machine: u16, entry: fn(&str) -> String, wide_float: &str) {
    let runtime = runtime();
    let trial = Trial::new(&runtime, Device::Interpreter);
    assert_conforms(&trial);
    let (mut kernels, mut single_precision) = (0, 0);
    for (name, compile) in trial.into_kernels() {
        let compiled = match compile(Target::parse(target).unwrap()) {
            Err(error) if error.kind() == ErrorKind::Unavailable => return skip(error),
            result => result.unwrap_or_else(|error| panic!("{error}")),
        };
        let (assembly, binary) = (compiled.assembly(), compiled.binary());
        let words = assembly.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words.contains(&entry(compiled.entry_name())),
            "{name}: {assembly}"
        );
        assert!(binary.starts_with(b"\x7fELF"), "{name}");
        assert_eq!(binary[18..20], machine.to_le_bytes(), "{name}");
        // Neither a literal nor a maths function may bring `f64` into a kernel on `f32`.
        if name.contains("f32") && !name.contains("f64") {
            assert!(!assembly.contains(wide_float), "{name}: {assembly}");
            single_precision += 1;
        }
        kernels += 1;
    }
    assert!(kernels >= CASES.len(), "only {kernels} kernels");
    assert!(single_precision >= 5, "only {single_precision} in f32");
}

#[test]
fn the_suite_compiles_to_ptx_and_cubins() {
    compile_all("cuda:sm_90", CUDA, |name| format!(".entry {name}("), ".f64");
}

#[test]
fn the_suite_compiles_to_amd_assembly_and_code_objects() {
    compile_all(
        "hip:gfx90a",
        AMDGPU,
        |name| format!(".globl {name} "),
        "_f64",
    );
}
