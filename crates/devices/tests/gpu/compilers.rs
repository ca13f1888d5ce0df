//! NVRTC and Clang, which need no GPU.

use anabranch_devices::{Artifact, cuda, hip, opencl};
use anabranch_engine::ErrorKind;
use anabranch_kernel::Type;
use anabranch_kernel::ir::{ArrayId, Binary, Builder, Id, Kernel, Unary, ValueId};

use crate::case::{Case, array, items};
use crate::shorthand::Shorthand;
use crate::{available, cases, fails, in_process, skip};

/// Checks for an ELF file for this machine number, which holds the entry's name.
fn assert_binary(artifact: &Artifact, machine: u8) {
    let (binary, name) = (&artifact.binary, artifact.entry_name.as_bytes());
    assert_eq!((&binary[..4], binary[18]), (&b"\x7fELF"[..], machine));
    assert!(binary.windows(name.len()).any(|window| window == name));
}

fn assembly(artifact: &Artifact) -> Option<&str> {
    if artifact.assembly.is_empty() {
        skip("AMD assembly needs Clang, and only hiprtc is installed");
        return None;
    }
    Some(&artifact.assembly)
}

#[test]
fn cuda_compiles_to_ptx_and_a_cubin() {
    let architectures = ["sm_90", "sm_75", "sm_120"].into_iter().cycle();
    for (case, architecture) in cases::all().iter().zip(architectures) {
        let Some(artifact) = available(cuda::compile(&case.kernel, architecture)) else {
            return;
        };
        let ptx = &artifact.assembly;
        assert!(ptx.contains(&format!(".entry {}(", artifact.entry_name)));
        assert!(ptx.contains(&format!(".target {architecture}")));
        assert!(!ptx.contains(".approx") && !ptx.contains(".ftz"), "{ptx}");
        assert_binary(&artifact, 190);
    }
}

#[test]
fn hip_compiles_to_assembly_and_a_code_object() {
    let architectures = ["gfx90a", "gfx1100", "gfx942:xnack-"].into_iter().cycle();
    for (case, architecture) in cases::all().iter().zip(architectures) {
        let Some(artifact) = available(hip::compile(&case.kernel, architecture)) else {
            return;
        };
        assert_binary(&artifact, 224);
        let Some(assembly) = assembly(&artifact) else {
            continue;
        };
        assert!(assembly.contains(&format!(".globl\t{}\n", artifact.entry_name)));
        assert!(assembly.contains(&format!("amdhsa--{architecture}\"")));
        assert!(!assembly.contains("__ocml") && !assembly.contains("__ockl"));
    }
}

/// `x[i] = operation(x[i])` on `f32`.
fn map(operation: fn(&mut Builder, ValueId) -> ValueId) -> Kernel {
    let inputs = vec![array(Type::F32, &[1], |_| 0)];
    let case = Case::new("map", items([1; 3]), inputs, |b| {
        let i = b.id(Id::Global, 0);
        let x = b.load(ArrayId(0), &[i]);
        let y = operation(b, x);
        b.store(ArrayId(0), &[i], y);
    });
    case.kernel
}

#[test]
fn each_operation_is_rounded_once_and_correctly() {
    let polynomial = map(|b, x| {
        let square = b.binary(Binary::Multiply, x, x);
        b.binary(Binary::Add, square, x)
    });
    let quotient = map(|b, x| {
        let root = b.unary(Unary::Sqrt, x);
        b.binary(Binary::Divide, x, root)
    });
    let kernels = [&polynomial, &quotient];
    if let [Some(a), Some(b)] = kernels.map(|k| available(cuda::compile(k, "sm_90"))) {
        // The assembler may fuse operations that have no rounding mode.
        assert!(a.assembly.contains("mul.rn.f32") && a.assembly.contains("add.rn.f32"));
        assert!(b.assembly.contains("sqrt.rn.f32") && b.assembly.contains("div.rn.f32"));
    }
    if let [Some(a), Some(b)] = kernels.map(|k| available(hip::compile(k, "gfx90a")))
        && assembly(&a).is_some()
    {
        assert!(a.assembly.contains("v_mul_f32") && a.assembly.contains("v_add_f32"));
        assert!(a.assembly.contains(".amdhsa_float_denorm_mode_32 3"));
        // The ends of the sequences that correct the hardware's estimates.
        assert!(b.assembly.contains("v_cmp_class_f32") && b.assembly.contains("v_div_fixup_f32"));
    }
}

#[test]
fn a_malformed_architecture_is_refused_before_any_compiler_sees_it() {
    let kernel = cases::saxpy(1, 1).kernel;
    for name in [
        "",
        "sm_",
        "gfx",
        "90",
        "SM_90",
        "sm_90 -G",
        "gfx90a -v",
        "gfx90a:x",
        "sm_9\0",
    ] {
        for result in [cuda::compile(&kernel, name), hip::compile(&kernel, name)] {
            let refused = fails(&result, ErrorKind::Compile, "such as");
            assert!(refused, "{name:?}: {result:?}");
        }
    }
}

#[test]
fn an_unknown_architecture_is_named() {
    let kernel = cases::saxpy(1, 1).kernel;
    for (result, name) in [
        (cuda::compile(&kernel, "sm_11"), "sm_11"),
        (hip::compile(&kernel, "gfxfff"), "gfxfff"),
        (hip::compile(&kernel, "gfx1100:xnack+"), "gfx1100:xnack+"),
    ] {
        match result {
            Err(why) if why.kind() == ErrorKind::Compile => {
                assert!(why.to_string().contains(name), "{why}")
            }
            other => assert!(available(other).is_none()),
        }
    }
}

#[test]
fn a_missing_tool_is_unavailable() {
    let empty = tempfile::tempdir().unwrap();
    let empty = empty.path().to_str().unwrap();
    // First nothing at all, and then something else.
    for (nvrtc, clang) in [
        ("/absent/libnvrtc.so", "/absent/clang"),
        ("libm.so.6", "true"),
    ] {
        let environment = [
            ("ANABRANCH_NVRTC", nvrtc),
            ("ANABRANCH_HIP_COMPILER", clang),
            ("OCL_ICD_VENDORS", empty),
            ("OCL_ICD_FILENAMES", ""),
        ];
        in_process("compilers::without_tools", &environment);
    }
}

#[test]
#[ignore = "run by a_missing_tool_is_unavailable"]
fn without_tools() {
    let kernel = cases::saxpy(1, 1).kernel;
    for (result, advice) in [
        (cuda::compile(&kernel, "sm_90"), "ANABRANCH_NVRTC"),
        (hip::compile(&kernel, "gfx90a"), "ANABRANCH_HIP_COMPILER"),
        (opencl::compile(&kernel), "apt install"),
    ] {
        let advises = fails(&result, ErrorKind::Unavailable, advice);
        assert!(advises, "{result:?}");
    }
}
