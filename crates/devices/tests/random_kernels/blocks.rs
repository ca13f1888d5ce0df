//! The block interpreter gives the bits of the one that runs an item at a time, or faults as it does.

use anabranch_devices::interpreter::Interpreter;
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::passes::optimise;

use crate::data::{Data, interpret};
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
