//! Programs that are not kernels.

use anabranch_kernel::Type;
use anabranch_kernel::ir::{
    ArrayId, Atomic, Binary, Builder, Id, Label, Operation, Space, Statement, ValueId,
};

use crate::harness::signature;
use crate::shorthand::Shorthand;

#[track_caller]
fn invalid(words: &str, write: impl FnOnce(&mut Builder, ValueId)) {
    let mut builder = Builder::new("k", signature::<f32, u8>(false));
    let id = builder.id(Id::Global, 0);
    write(&mut builder, id);
    let message = builder.finish().expect_err(words).to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn names_are_defined_once_and_in_scope() {
    invalid("not in scope", |b, id| {
        let mut inner = id;
        b.block(|b, _| inner = b.u64(1));
        b.load(ArrayId(0), &[inner]);
    });
    invalid("not in scope", |b, _| b.exit(Label(3)));
    invalid("defined twice", |b, id| {
        b.push(Statement::Let(id, Operation::WorkDim))
    });
    invalid("not listed", |b, _| {
        b.push(Statement::Let(ValueId(9), Operation::WorkDim))
    });
    invalid("not last", |b, _| {
        b.repeat(|b, label| {
            b.exit(label);
            b.push(Statement::Fence);
        });
    });
}

#[test]
fn operands_have_the_right_types() {
    invalid("where f32 is needed", |b, id| {
        b.store(ArrayId(0), &[id], id)
    });
    invalid("where bool is needed", |b, id| b.when(id, |_| {}));
    invalid("cannot give", |b, id| _ = b.cast(id, Type::Bool));
    invalid("cannot give", |b, _| _ = b.id(Id::Global, 3));
    invalid("cannot give", |b, _| _ = b.parameter(0, 0));
    invalid("cannot give", |b, _| {
        let half = b.constant(Type::F32, 0.5_f32.to_bits().into());
        b.binary(Binary::Xor, half, half);
    });
}

#[test]
fn accesses_suit_their_arrays() {
    invalid("index for each axis", |b, id| {
        _ = b.load(ArrayId(0), &[id, id])
    });
    invalid("a part", |b, id| {
        let place = b.place(ArrayId(0), &[id], 1);
        b.load_from(place);
    });
    invalid("narrow", |b, id| {
        let byte = b.constant(Type::U8, 1);
        b.atomic(Atomic::Add, ArrayId(1), &[id], byte);
    });
    invalid("empty", |b, _| {
        _ = b.array("a", Type::U8, Space::Local(vec![0]))
    });
}

#[test]
fn items_that_have_no_group_cannot_meet() {
    invalid("needs groups", |b, _| b.barrier());
    invalid("needs groups", |b, _| {
        _ = b.array("a", Type::U8, Space::Shared(vec![1]))
    });
}
