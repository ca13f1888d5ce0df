//! Forms that the emitter prints in a faster way, at the edges where that way could differ.

use anabranch_kernel::Type::{F32, F64, I64, U32, U64};
use anabranch_kernel::ir::{Comparison, Kernel, Operation, ValueId};

use super::*;
use crate::shorthand::Shorthand;

const ITEMS: usize = 100;

/// Stores each of the values that `make` gives for an item, in an array of its own.
fn kernel(
    count: usize,
    make: impl Fn(&mut Builder, ValueId) -> Vec<ValueId>,
) -> (Kernel, Vec<Input>) {
    let output = |_| Input::Array {
        element: U64.into(),
        shape: vec![ITEMS],
        step: 1,
    };
    let inputs: Vec<_> = (0..count).map(output).collect();
    let signature = Signature {
        parameters: inputs.iter().map(Input::parameter).collect(),
        grouped: false,
    };
    let mut b = Builder::new("shortcut", signature);
    let item = b.id(Id::Global, 0);
    for (array, value) in (0..).map(ArrayId).zip(make(&mut b, item)) {
        let integer = if b.type_of(value) == F32 { U32 } else { U64 };
        let bits = b.define(integer, Operation::Reinterpret(value));
        let bits = b.cast(bits, U64);
        b.store(array, &[item], bits);
    }
    (b.finish().unwrap(), inputs)
}

fn assert_agrees((kernel, inputs): (Kernel, Vec<Input>)) {
    let folder = tempfile::tempdir().unwrap();
    let grid = Grid::Items {
        dimensions: 1,
        items: [ITEMS as u64, 1, 1],
    };
    for compiler in (cpu::instruction_sets().iter()).filter_map(|&set| compiler("cc", set)) {
        let loaded = Loaded::build(&kernel, &Cache::new(Some(folder.path())), &compiler);
        let loaded = loaded.unwrap();
        let [expected, actual] = [(); 2].map(|()| Data::new(&inputs, 0));
        // SAFETY: the data is made for the kernel's signature, and is this thread's.
        unsafe {
            interpret(&kernel, &grid, &expected.arguments).unwrap();
            let outcome = loaded.run(&grid, &actual.arguments, 0..loaded.units(&grid));
            outcome.unwrap().unwrap();
        }
        assert_eq!(expected.first_difference(&actual), None, "{compiler:?}");
    }
}

#[test]
fn consecutive_integers_become_floats_on_both_sides_of_each_edge() {
    let edges = [(0, I64), (0, U64), (1 << 24, U64), (1 << 31, U64)];
    assert_agrees(kernel(2 * edges.len(), |b, item| {
        let floats = |(edge, ty): (u64, _)| {
            let start = b.u64(edge.wrapping_sub(53));
            let number = b.binary(Binary::Add, item, start);
            let number = b.cast(number, ty);
            [F32, F64].map(|float| b.cast(number, float))
        };
        edges.into_iter().flat_map(floats).collect()
    }));
}

#[test]
fn choosing_the_lesser_float_keeps_the_right_zero_and_nan() {
    assert_agrees(kernel(4, |b, item| {
        let choices = |ty| {
            // Every pair of 0, -0, 1, -1, ∞ and NaN.
            let special = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NAN];
            let six = b.u64(6);
            let [x, y] = [Binary::Divide, Binary::Remainder].map(|operator| {
                let index = b.binary(operator, item, six);
                let mut chosen = b.constant(ty, 0);
                for (position, value) in (0..).zip(special) {
                    let bits = match ty {
                        F32 => (value as f32).to_bits().into(),
                        _ => value.to_bits(),
                    };
                    let (position, value) = (b.u64(position), b.constant(ty, bits));
                    let here = b.compare(Comparison::Equal, index, position);
                    chosen = b.select(here, value, chosen);
                }
                chosen
            });
            let less = b.compare(Comparison::Less, x, y);
            [b.select(less, x, y), b.select(less, y, x)]
        };
        [F32, F64].into_iter().flat_map(choices).collect()
    }));
}

#[test]
fn lanes_that_leave_a_flat_loop_keep_their_values() {
    assert_agrees(kernel(4, |b, item| {
        let counters = |types: [Type; 2]| {
            let firsts = types.map(|ty| b.cast(item, ty));
            let counters = firsts.map(|first| b.declare(first));
            let step = |b: &mut Builder, index: usize, by: u64| {
                let (old, by) = (b.get(counters[index]), b.u64(by));
                let by = b.cast(by, types[index]);
                let new = b.binary(Binary::Add, old, by);
                b.set(counters[index], new);
                new
            };
            // Both exits are taken: one if its condition holds, and the other if its own fails.
            b.repeat(|b, label| {
                let (first, limit) = (step(b, 0, 7), b.u64(150));
                let limit = b.cast(limit, types[0]);
                let past = b.compare(Comparison::Less, limit, first);
                b.when(past, |b| b.exit(label));
                let (second, limit) = (step(b, 1, 3), b.u64(100));
                let limit = b.cast(limit, types[1]);
                let within = b.compare(Comparison::Less, second, limit);
                b.branch(within, |_| {}, |b| b.exit(label));
            });
            counters.map(|counter| b.get(counter))
        };
        [[F64, F32], [F32, F64]]
            .into_iter()
            .flat_map(counters)
            .collect()
    }));
}
