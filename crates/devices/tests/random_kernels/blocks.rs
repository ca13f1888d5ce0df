//! The block interpreter gives the bits of the one that runs an item at a time, or faults as it does.

use anabranch_devices::interpreter::Interpreter;
use anabranch_kernel::Type::*;
use anabranch_kernel::ir::Binary::*;
use anabranch_kernel::ir::Comparison::*;
use anabranch_kernel::ir::{ArrayId, Builder, Id, Kernel, Unary};
use anabranch_kernel::launch::Grid;
use anabranch_kernel::passes::optimise;
use anabranch_kernel::{Signature, Type};

use crate::data::{Data, Input, interpret};
use crate::random::{Random, TYPES};
use crate::shorthand::Shorthand;
use crate::statements::Case;
use crate::{is_real, seeds};

/// Compares every instruction set, and tells whether the launch ended without a fault.
fn agree(case: &Case, seed: u64, what: &str) -> bool {
    let expected = Data::new(&case.inputs, seed);
    // SAFETY: the data is made for the kernel's signature, and is this thread's.
    let oracle = unsafe { interpret(&case.kernel, &case.grid, &expected.arguments) };
    for (set, blocks) in Interpreter::for_each_set(&case.kernel).enumerate() {
        let (actual, units) = (Data::new(&case.inputs, seed), blocks.units(&case.grid));
        // SAFETY: likewise.
        let run = |units| unsafe { blocks.run(&case.grid, &actual.arguments, units) }.unwrap();
        let what = format!("{what} with seed {seed} and instruction set {set}");
        match (
            oracle,
            run(units / 3..units).and_then(|()| run(0..units / 3)),
        ) {
            (Ok(()), Ok(())) => assert_eq!(expected.first_difference(&actual), None, "{what}"),
            (Err(_), Err(fault)) => assert!(is_real(case, fault), "{what}: {fault:?}"),
            outcomes => panic!("{what}: {outcomes:?}"),
        }
    }
    oracle.is_ok()
}

#[test]
fn blocks_agree_with_items() {
    let (seeds, mut finished) = (seeds(0..300), 0);
    for seed in seeds.clone() {
        let mut case = Case::new(seed);
        finished += usize::from(agree(&case, seed, "a random kernel"));
        let mut program = (*case.kernel).clone();
        optimise(&mut program);
        case.kernel = Kernel::new(program).unwrap();
        agree(&case, seed, "an optimised kernel");
    }
    assert!(finished >= seeds.count() / 2, "most kernels faulted");
}

/// Each integer operation on two numbers that go up evenly with the ids, in a window of the items.
/// They start near where types wrap, so the shortcuts for such ramps are often just out of reach.
fn ramps(random: &mut Random, ty: Type) -> Case {
    const OPERATIONS: usize = 32;
    let items = random.pick(&[[70, 1, 1], [5, 9, 1], [32, 3, 1], [4, 3, 5]]);
    let count = items.iter().product::<u64>();
    let inputs = vec![Input::Array {
        element: U64.into(),
        shape: vec![OPERATIONS, count as usize],
        step: 1,
    }];
    let parameters = inputs.iter().map(Input::parameter).collect();
    let grouped = false;
    let mut b = Builder::new(
        "ramps",
        Signature {
            parameters,
            grouped,
        },
    );
    let ids = [0, 1, 2].map(|dimension| b.id(Id::Global, dimension));
    let ramp = |b: &mut Builder, ty, start, steps: [u64; 3]| {
        (ids.into_iter().zip(steps)).fold(b.constant(ty, start), |sum, (id, step)| {
            let (id, step) = (b.cast(id, ty), b.constant(ty, step));
            let rise = b.binary(Multiply, id, step);
            b.binary(Add, sum, rise)
        })
    };
    let item = ramp(&mut b, U64, 0, [1, items[0], items[0] * items[1]]);
    let [x, y] = [1, 2].map(|flat_in| {
        let edge = random.pick(&[0, 0, 100, ty.mask() / 2]);
        let start = edge.wrapping_add(random.below(160) as u64).wrapping_sub(80);
        let steps = [(); 3].map(|()| random.pick(&[0, 1, 1, 2, u64::MAX, 1 << 62]));
        let is_flat = flat_in == 2 && random.one_in(2);
        ramp(&mut b, ty, start, if is_flat { [0; 3] } else { steps })
    });
    let [first, width] = [0, 1].map(|least| b.u64(least + random.below(count as usize) as u64));
    let offset = b.binary(Subtract, item, first);
    let is_inside = b.compare(Less, offset, width);
    b.when(is_inside, |b| {
        let mut results = vec![b.unary(Unary::Negate, x)];
        let additive = [Add, Subtract, Multiply, Min, Max, ShiftLeft, ShiftRight];
        let dividing = [Divide, Remainder, FloorDivide, Modulo];
        let all = additive
            .into_iter()
            .chain(dividing)
            .chain((ty == I64).then_some(FromEnd));
        results.extend(all.map(|operation| b.binary(operation, x, y)));
        results.extend([Equal, NotEqual, Less, LessOrEqual].map(|test| b.compare(test, x, y)));
        results.extend(TYPES[1..].iter().map(|&to| b.cast(x, to)));
        for (row, result) in (0..).zip(results) {
            let (row, result) = (b.u64(row), b.cast(result, U64));
            b.store(ArrayId(0), &[row, item], result);
        }
    });
    let dimensions = 3;
    Case {
        kernel: b.finish().unwrap(),
        grid: Grid::Items { dimensions, items },
        inputs,
    }
}

#[test]
fn ramps_wrap_as_their_lanes_would() {
    for seed in seeds(0..1200) {
        let ty = [I8, I16, I32, I64, U8, U16, U32, U64][seed as usize % 8];
        assert!(agree(&ramps(&mut Random(seed), ty), seed, "a ramp"));
    }
}
