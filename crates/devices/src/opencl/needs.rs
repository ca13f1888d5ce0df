//! The optional features of OpenCL that a kernel needs.

use anabranch_kernel::ir::{Atomic, Binary, Kernel, Operation, Statement, Unary, walk};
use anabranch_kernel::{PartType, Type};

pub(super) struct Need {
    pub extension: &'static str,
    pub purpose: &'static str,
}

/// The extensions that `kernel` needs. `rounds` says whether the device can
/// round `f32` division and square root correctly.
pub(super) fn extensions(kernel: &Kernel, rounds: bool) -> Vec<Need> {
    let mut needs = Vec::new();
    let mut need = |extension, purpose| needs.push(Need { extension, purpose });
    let parts = kernel.arrays.iter().map(|array| array.element.part());
    if parts
        .chain(kernel.values.iter().copied())
        .any(|ty| ty == Type::F64)
    {
        need("cl_khr_fp64", "f64");
    }
    walk(&kernel.body, &mut |statement| match *statement {
        Statement::Let(
            value,
            Operation::Binary(Binary::Divide, ..) | Operation::Unary(Unary::Sqrt, _),
        ) if !rounds && kernel.values[value.index()] == Type::F32 => {
            need("cl_khr_fp64", "correctly rounded f32 division and sqrt");
        }
        Statement::Atomic { old, operation, .. } if kernel.values[old.index()].size() == 8 => {
            let ordered = matches!(operation, Atomic::Min | Atomic::Max);
            match ordered && kernel.values[old.index()].is_integer() {
                true => need("cl_khr_int64_extended_atomics", "64-bit atomic min and max"),
                false => need("cl_khr_int64_base_atomics", "64-bit atomics"),
            }
        }
        _ => {}
    });
    needs
}
