//! The shared passes change neither the results of a random kernel nor its first fault.

use anabranch_kernel::ir::{Kernel, Place, walk};
use anabranch_kernel::passes::optimise;

use crate::data::{Data, interpret};
use crate::statements::Case;
use crate::{nests, seeds};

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

/// The interpreter checks every index, so it faults wherever a proof is wrong.
#[test]
fn finished_kernels_agree_with_their_originals() {
    let wild = seeds(0..150).map(|seed| (seed, Case::new(seed)));
    let (mut proven, mut checked) = (0, 0);
    for (seed, case) in wild.chain(seeds(0..60).map(|seed| (seed, nests::case(seed)))) {
        let finished = case.finished(seed, seed % 2 == 0);
        let [expected, actual] = [(); 2].map(|()| Data::new(&case.inputs, seed));
        let mut places = Vec::new();
        walk(&finished.body, &mut |statement| {
            places.extend(statement.place())
        });
        // SAFETY: the data is made for the kernel's signature, and is this thread's.
        match unsafe {
            [(&case.kernel, &expected), (&finished, &actual)]
                .map(|(kernel, data)| interpret(kernel, &case.grid, &data.arguments))
        } {
            [Ok(()), Ok(())] => assert_eq!(expected.first_difference(&actual), None, "seed {seed}"),
            [Err(_), Err(fault)] => {
                let is_unchecked =
                    |place: &&Place| place.site == fault.site && place.checked().count() == 0;
                assert!(!places.iter().any(is_unchecked), "seed {seed}: {fault:?}");
            }
            outcomes => panic!("seed {seed}: {outcomes:?}"),
        }
        checked += places
            .iter()
            .map(|place| place.checked().count())
            .sum::<usize>();
        proven += places
            .iter()
            .map(|place| place.proven.count_ones() as usize)
            .sum::<usize>();
    }
    assert!(
        proven > checked,
        "{proven} indices are proven, and {checked} checked"
    );
}
