//! The source of one small kernel for each GPU target. Review changes with `cargo insta review`.

#[path = "support/shorthand.rs"]
mod shorthand;

use anabranch_kernel::emit::items::{Language, emit};
use anabranch_kernel::ir::{ArrayId, Atomic, Binary, Builder, Id, Kernel, Space};
use anabranch_kernel::{ParameterType, Signature, Type};
use shorthand::Shorthand;

/// In each of `turns`, an item adds its neighbour's share of `x` to the total.
fn neighbours() -> Kernel {
    let array = |unit_stride| ParameterType::Array {
        element: Type::F32.into(),
        axes: 1,
        unit_stride,
    };
    let turns = ParameterType::Scalar(Type::U64.into());
    let signature = Signature {
        parameters: vec![array(Some(0)), array(None), turns],
        grouped: true,
    };
    let mut b = Builder::new("neighbours", signature);
    let shares = b.array("shares", Type::F32, Space::Shared(vec![64]));
    let (i, local) = (b.id(Id::Global, 0), b.id(Id::Local, 0));
    let (zero, one, turns) = (b.u64(0), b.u64(1), b.parameter(2, 0));
    let (x, count) = (b.load(ArrayId(1), &[i]), b.cast(turns, Type::F32));
    let share = b.binary(Binary::Divide, x, count);
    b.store(shares, &[local], share);
    b.count(zero, turns, |b, _, _| {
        b.barrier();
        let neighbour = b.binary(Binary::Xor, local, one);
        let share = b.load(shares, &[neighbour]);
        b.atomic(Atomic::Add, ArrayId(0), &[zero], share);
    });
    b.finish().unwrap()
}

#[test]
fn opencl() {
    insta::assert_snapshot!(emit(&neighbours(), Language::OpenCl).text);
}

#[test]
fn cuda() {
    insta::assert_snapshot!(emit(&neighbours(), Language::Cuda).text);
}

#[test]
fn hip() {
    insta::assert_snapshot!(emit(&neighbours(), Language::Hip).text);
}
