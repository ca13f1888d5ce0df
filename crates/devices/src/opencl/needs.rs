//! The optional features of OpenCL that a kernel needs.

use anabranch_kernel::ir::{Atomic, Binary, Kernel, Operation, Statement, Unary, walk};
use anabranch_kernel::{PartType, Type};

/// The extensions that `kernel` needs, each with what it is for. `rounds` says whether the device
/// can round `f32` division and square root correctly.
pub(super) fn extensions(kernel: &Kernel, rounds: bool) -> Vec<(&'static str, &'static str)> {
    let mut needs = Vec::new();
    let parts = kernel.arrays.iter().map(|array| array.element.part());
    if parts
        .chain(kernel.values.iter().copied())
        .any(|ty| ty == Type::F64)
    {
        needs.push(("cl_khr_fp64", "f64"));
    }
    walk(&kernel.body, &mut |statement| match *statement {
        Statement::Let(
            value,
            Operation::Binary(Binary::Divide, ..) | Operation::Unary(Unary::Sqrt, _),
        ) if !rounds && kernel.values[value.index()] == Type::F32 => {
            needs.push(("cl_khr_fp64", "correctly rounded f32 division and sqrt"));
        }
        Statement::Atomic { old, operation, .. } if kernel.values[old.index()].size() == 8 => {
            let ordered = matches!(operation, Atomic::Min | Atomic::Max);
            needs.push(match ordered && kernel.values[old.index()].is_integer() {
                true => ("cl_khr_int64_extended_atomics", "64-bit atomic min and max"),
                false => ("cl_khr_int64_base_atomics", "64-bit atomics"),
            });
        }
        _ => {}
    });
    needs
}
