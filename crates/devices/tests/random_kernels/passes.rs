//! The shared passes change neither the results of a random kernel nor its first fault.

use anabranch_kernel::ir::Kernel;
use anabranch_kernel::passes::optimise;

use crate::data::{Data, interpret};
use crate::seeds;
use crate::statements::Case;

#[test]
fn optimised_kernels_agree_with_their_originals() {
    for seed in seeds(0..150) {
        let case = Case::new(seed);
        let mut program = (*case.kernel).clone();
        optimise(&mut program);
        let optimised = Kernel::new(program).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let [(expected, original_fault), (actual, fault)] =
            [&case.kernel, &optimised].map(|kernel| {
                let data = Data::new(&case.inputs, seed);
                // SAFETY: the data is made for the kernel's signature, and is this thread's.
                let ended = unsafe { interpret(kernel, &case.grid, &data.arguments) };
                let fault = (ended.err())
                    .map(|fault| (kernel.sites[fault.site.index()].line.clone(), fault.index));
                (data, fault)
            });
        assert_eq!(original_fault, fault, "seed {seed}");
        assert_eq!(expected.first_difference(&actual), None, "seed {seed}");
    }
}
