//! Kernels that between them use all of the IR. Where one faults, only one fault is possible.

use anabranch_kernel::ir::{
    ArrayId, Atomic, Binary, Builder, Comparison, Id, Operation, Space, Statement, Unary, ValueId,
};
use anabranch_kernel::launch::Grid;
use anabranch_kernel::{ElementType, Type, Type::*};

use crate::case::{Case, array, groups, items, scalar, strided};
use crate::shorthand::Shorthand;

const NUMBERS: [Type; 10] = [I8, I16, I32, I64, U8, U16, U32, U64, F32, F64];
const OUT: ArrayId = ArrayId(0);
const IN: ArrayId = ArrayId(1);

pub fn all() -> Vec<Case> {
    vec![
        saxpy(1000, 1000),
        saxpy(1000, 999),
        saxpy(1, 0),
        arithmetic(),
        ids(items([3, 70, 2])),
        ids(groups([2, 3, 2], [4, 3, 2])),
        many_dispatches(),
        layouts(),
        atomics(),
        shuffles(),
        reduction(),
        endless_without_the_fault(),
        steered_by_a_loop_left_early(),
        missing_an_exit(),
    ]
}

fn noise(i: u64) -> u64 {
    (i + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// `value` as a `U64`, with one pattern for every NaN.
fn widen(b: &mut Builder, value: ValueId) -> ValueId {
    let ty = b.type_of(value);
    if !ty.is_float() {
        return b.cast(value, U64);
    }
    let bits = b.define(
        if ty == F32 { U32 } else { U64 },
        Operation::Reinterpret(value),
    );
    let (bits, nan) = (b.cast(bits, U64), b.u64(u64::MAX));
    let is_number = b.compare(Comparison::Equal, value, value);
    b.select(is_number, bits, nan)
}

/// Stores each of `values` in a row of the output, at `at`.
fn record(b: &mut Builder, values: &[ValueId], at: &[ValueId]) {
    for (row, &value) in (0..).zip(values) {
        let (row, value) = (b.u64(row), widen(b, value));
        b.store(OUT, &[&[row], at].concat(), value);
    }
}

fn with(b: &mut Builder, operation: Binary, value: ValueId, constant: u64) -> ValueId {
    let constant = b.constant(b.type_of(value), constant);
    b.binary(operation, value, constant)
}

fn is(b: &mut Builder, value: ValueId, constant: u64) -> ValueId {
    let constant = b.u64(constant);
    b.compare(Comparison::Equal, value, constant)
}

/// `y += a * x` for `n` items, where `x` runs backwards with gaps and has `length` elements.
pub fn saxpy(n: usize, length: usize) -> Case {
    let floats = |i| noise(i) & 0x3fff_ffff_3fff_ffff | 0x3000_0000_3000_0000;
    let inputs = vec![
        array(F32, &[n], floats),
        strided(F32, &[(length, -3)], floats),
        scalar(F32, [(1.0f32 / 3.0).to_bits().into(), 0]),
    ];
    // Text that would end a comment or a string, were it printed.
    Case::new("saxpy */ \"é\"\n", items([n as u64, 1, 1]), inputs, |b| {
        let (i, a) = (b.id(Id::Global, 0), b.parameter(2, 0));
        let (x, y) = (b.load(IN, &[i]), b.load(OUT, &[i]));
        let sum = b.mul_add(a, x, y);
        b.store(OUT, &[i], sum);
    })
}

/// Every operation on every type, for each pair of awkward operands.
fn arithmetic() -> Case {
    const FLOATS: [f64; 12] = [
        0.0,
        -0.0,
        0.1,
        -2.5,
        3.0,
        1e-40,
        5e-324,
        2_147_483_648.0,
        -1e19,
        3e38,
        f64::INFINITY,
        f64::NAN,
    ];
    let operand = |ty: Type, i: usize| match ty {
        F32 => (FLOATS[i] as f32).to_bits().into(),
        F64 => FLOATS[i].to_bits(),
        _ => {
            let sign = 1 << (8 * ty.size() - 1);
            [
                0,
                1,
                2,
                7,
                33,
                64,
                !0,
                !6,
                sign,
                sign - 1,
                noise(1),
                noise(2),
            ][i]
        }
    };
    let inputs = vec![
        array(U64, &[NUMBERS.len(), 12, 12], noise),
        array(U64, &[NUMBERS.len(), 12], |i| {
            operand(NUMBERS[i as usize / 12], i as usize % 12)
        }),
    ];
    Case::new("arithmetic", items([12, 12, 1]), inputs, |b| {
        let at = [b.id(Id::Global, 0), b.id(Id::Global, 1)];
        let digests = (0..).zip(NUMBERS).map(|(row, ty)| {
            let [x, y] = at.map(|i| {
                let row = b.u64(row);
                let bits = b.load(IN, &[row, i]);
                let bits = if ty == F32 { b.cast(bits, U32) } else { bits };
                match ty.is_float() {
                    true => b.define(ty, Operation::Reinterpret(bits)),
                    false => b.cast(bits, ty),
                }
            });
            // A store for each result would take PoCL many seconds to compile.
            let start = b.u64(0);
            operations(b, x, y)
                .into_iter()
                .fold(start, |digest, result| {
                    let (digest, result) = (
                        with(b, Binary::Multiply, digest, 1_000_003),
                        widen(b, result),
                    );
                    b.binary(Binary::Add, digest, result)
                })
        });
        let digests: Vec<_> = digests.collect();
        record(b, &digests, &at);
    })
}

fn operations(b: &mut Builder, x: ValueId, y: ValueId) -> Vec<ValueId> {
    use {Binary::*, Comparison::*, Unary::*};
    let ty = b.type_of(x);
    let mut results = Vec::from(NUMBERS.map(|to| b.cast(x, to)));
    results.extend([Add, Subtract, Multiply, Divide, Min, Max].map(|o| b.binary(o, x, y)));
    results.extend([Equal, NotEqual, Less, LessOrEqual].map(|o| b.compare(o, x, y)));
    results.push(b.unary(Negate, x));
    if ty.is_float() {
        results.extend([Abs, Sqrt, Floor, Ceil, Truncate, RoundEven].map(|o| b.unary(o, x)));
        // The product's rounding error, and a sum that would give it too if it were contracted.
        let (product, negated) = (b.binary(Multiply, x, y), b.unary(Negate, x));
        let opposite = b.binary(Multiply, negated, y);
        results.extend([b.mul_add(x, y, opposite), b.binary(Add, product, opposite)]);
    } else {
        let operations = [Remainder, And, Or, Xor, ShiftLeft, ShiftRight];
        results.extend(operations.map(|o| b.binary(o, x, y)));
        results.push(b.unary(Not, x));
        results.extend(ty.is_signed().then(|| b.unary(Abs, x)));
    }
    results
}

/// Every id and size, in an array whose contiguous axis follows dimension 1.
fn ids(grid: Grid) -> Case {
    use Id::*;
    let [x, y, z] = grid.global_size().map(|size| size as usize);
    Case::new("ids", grid, vec![array(U64, &[19, z, x, y], noise)], |b| {
        let kinds = [Global, Local, Group, GlobalSize, LocalSize, NumGroups];
        let mut values = kinds.map(|id| [0, 1, 2].map(|d| b.id(id, d))).concat();
        values.push(b.define(U64, Operation::WorkDim));
        record(b, &values, &[values[2], values[0], values[1]]);
    })
}

/// More groups along the second dimension than CUDA starts at once.
fn many_dispatches() -> Case {
    let inputs = vec![array(U32, &[65_540], noise)];
    Case::new(
        "many_dispatches",
        groups([1, 65_540, 1], [1; 3]),
        inputs,
        |b| {
            let i = b.id(Id::Group, 1);
            let (old, new) = (b.load(OUT, &[i]), b.cast(i, U32));
            let sum = b.binary(Binary::Add, old, new);
            b.store(OUT, &[i], sum);
        },
    )
}

/// Strides that are negative, zero, permuted and gapped, a local array, and each kind of scalar.
fn layouts() -> Case {
    let complex = ElementType::Complex32;
    let floats = |i| noise(i) & 0x3fff_ffff_3fff_ffff;
    let inputs = vec![
        strided(complex, &[(3, -70), (4, 1), (2, 300), (2, -9)], floats),
        strided(complex, &[(3, 0), (4, -2), (2, 1)], floats),
        strided(Bool, &[(3, -1), (4, -3)], |i| {
            noise(i) & 0x0101_0101_0101_0101
        }),
        strided(I16, &[(3, 11), (4, -2)], noise),
        scalar(complex, [12f32, 34f32].map(|part| part.to_bits().into())),
        scalar(I8, [0x85, 0]),
        scalar(Bool, [1, 0]),
        scalar(F64, [(1e4f64 / 3.0).to_bits(), 0]),
    ];
    Case::new("layouts", items([3, 4, 2]), inputs, |b| {
        let [i, j, k] = [0, 1, 2].map(|d| b.id(Id::Global, d));
        let local = b.array("local", complex, Space::Local(vec![2, 1]));
        let [zero, one] = [0, 1].map(|index| b.u64(index));
        for (part, row) in [(0, zero), (1, zero), (0, one), (1, one)] {
            let place = b.place(IN, &[i, j, row], part);
            let (x, z) = (b.load_from(place), b.parameter(4, part));
            let (product, place) = (
                b.binary(Binary::Multiply, x, z),
                b.place(local, &[row, zero], part),
            );
            b.push(Statement::Store(place, product));
        }
        for part in [0, 1] {
            let (from, to) = (
                b.place(local, &[k, zero], part),
                b.place(OUT, &[i, j, k, k], 1 - part),
            );
            let value = b.load_from(from);
            b.push(Statement::Store(to, value));
        }
        let first = is(b, k, 0);
        b.when(first, |b| {
            let (flag, flip) = (b.load(ArrayId(2), &[i, j]), b.parameter(6, 0));
            let flag = b.binary(Binary::Xor, flag, flip);
            b.store(ArrayId(2), &[i, j], flag);
            let [small, large] = [5, 7].map(|position| {
                let value = b.parameter(position, 0);
                b.cast(value, I16)
            });
            let chosen = b.select(flag, small, large);
            b.store(ArrayId(3), &[i, j], chosen);
        });
    })
}

/// Each atomic on an item's own element, where the old values are known, and on elements that all
/// items share, in ways whose result does not depend on the order.
fn atomics() -> Case {
    const TYPES: [Type; 6] = [I32, U32, I64, U64, F32, F64];
    let mut inputs = vec![array(U64, &[TYPES.len() * 13, 8], noise)];
    inputs.extend(TYPES.map(|ty| array(ty, &[12], |_| 0)));
    Case::new("atomics", groups([1; 3], [8, 1, 1]), inputs, |b| {
        let i = b.id(Id::Local, 0);
        let mut results = Vec::new();
        for (global, ty) in (1..).map(ArrayId).zip(TYPES) {
            let shared = b.array("shared", ty, Space::Shared(vec![8]));
            let signed = b.cast(i, I64);
            let [x, y] = [3, 6].map(|less| {
                let value = with(b, Binary::Subtract, signed, less);
                b.cast(value, ty)
            });
            // For floats, the least subnormal.
            let tiny = b.constant(ty, 1);
            b.store(shared, &[i], y);
            for array in [global, shared] {
                for (operation, operand) in [
                    (Atomic::Add, x),
                    (Atomic::Min, y),
                    (Atomic::Max, x),
                    (Atomic::CompareExchange(x), tiny),
                    (Atomic::Add, tiny),
                    (Atomic::Exchange, y),
                ] {
                    results.push(b.atomic(operation, array, &[i], operand));
                }
            }
            b.push(Statement::Fence);
            results.push(b.load(shared, &[i]));
            for (cell, operation) in (8..).zip([Atomic::Add, Atomic::Min, Atomic::Max]) {
                let cell = b.u64(cell);
                b.atomic(operation, global, &[cell], x);
            }
        }
        record(b, &results, &[i]);
    })
}

/// Three runs in a group of two dimensions, so a wave of 64 is both full and half empty.
fn shuffles() -> Case {
    let inputs = vec![array(U64, &[6, 6, 16], noise), array(U64, &[6, 16], noise)];
    Case::new("shuffles", groups([1; 3], [16, 6, 1]), inputs, |b| {
        let at = [b.id(Id::Local, 1), b.id(Id::Local, 0)];
        let word = b.load(IN, &at);
        let mut values = Vec::from([I8, U16, I64, F32, F64].map(|ty| b.cast(word, ty)));
        values.push(b.compare(Comparison::Less, at[0], at[1]));
        let results: Vec<_> = values.iter().map(|&value| b.shuffle(value, word)).collect();
        record(b, &results, &at);
    })
}

/// Each group sums its elements by halving, and all but its first item then return early.
pub fn reduction() -> Case {
    let inputs = vec![array(I64, &[3], noise), array(I64, &[48], noise)];
    Case::new("reduction", groups([3, 1, 1], [16, 1, 1]), inputs, |b| {
        let sums = b.array("sums", I64, Space::Shared(vec![16]));
        let [i, local, group, size] =
            [Id::Global, Id::Local, Id::Group, Id::LocalSize].map(|id| b.id(id, 0));
        let x = b.load(IN, &[i]);
        b.store(sums, &[local], x);
        let width = b.declare(size);
        b.repeat(|b, end| {
            b.barrier();
            let whole = b.get(width);
            let half = with(b, Binary::ShiftRight, whole, 1);
            b.set(width, half);
            let done = is(b, half, 0);
            b.when(done, |b| b.exit(end));
            b.block(|b, next| {
                let idle = b.compare(Comparison::LessOrEqual, half, local);
                b.when(idle, |b| b.exit(next));
                let other = b.binary(Binary::Add, local, half);
                let (mine, theirs) = (b.load(sums, &[local]), b.load(sums, &[other]));
                let sum = b.binary(Binary::Add, mine, theirs);
                b.store(sums, &[local], sum);
            });
        });
        let first = is(b, local, 0);
        b.when(first, |b| {
            let sum = b.load(sums, &[local]);
            b.store(OUT, &[group], sum);
        });
    })
}

/// A loop with a barrier, which only the last item's store out of bounds ends.
fn endless_without_the_fault() -> Case {
    let inputs = vec![array(U64, &[8, 12], noise)];
    Case::new("endless", groups([1; 3], [8, 1, 1]), inputs, |b| {
        let (i, start, never) = (b.id(Id::Local, 0), b.u64(0), b.u64(u64::MAX));
        b.count(start, never, |b, turn, _| {
            let column = b.binary(Binary::Add, i, turn);
            b.store(OUT, &[i, column], turn);
            b.barrier();
        });
    })
}

/// Faults in one item, in one turn of a loop.
fn fail_once(b: &mut Builder, turn: ValueId) {
    let i = b.id(Id::Local, 0);
    let (now, here) = (is(b, turn, 1), is(b, i, 5));
    let fails = b.binary(Binary::And, now, here);
    let passes = b.unary(Unary::Not, fails);
    b.check(passes, "planned");
}

/// The item that faults counts less far than its group, and so would not reach the barrier.
fn steered_by_a_loop_left_early() -> Case {
    let inputs = vec![array(U64, &[8], noise)];
    Case::new("steered", groups([1; 3], [8, 1, 1]), inputs, |b| {
        let (start, end) = (b.u64(0), b.length(OUT, 0));
        let count = b.declare(start);
        b.count(start, end, |b, turn, _| {
            fail_once(b, turn);
            b.set(count, turn);
        });
        let count = b.get(count);
        let finished = is(b, count, 7);
        b.when(finished, Builder::barrier);
    })
}

/// The item that faults would miss the exit that takes its group past the barrier.
fn missing_an_exit() -> Case {
    let inputs = vec![array(U64, &[8], noise)];
    Case::new("missing_an_exit", groups([1; 3], [8, 1, 1]), inputs, |b| {
        let (start, end) = (b.u64(0), b.length(OUT, 0));
        b.block(|b, done| {
            b.count(start, end, |b, turn, _| {
                fail_once(b, turn);
                let leaves = is(b, turn, 4);
                b.when(leaves, |b| b.exit(done));
            });
            b.barrier();
        });
    })
}
