//! `anabranch bench tasks`.

use crate::{anabranch, run};

/// What `benches/peers/tasks_openmp.c` prints for `PATTERN 3000 5 WIDTH`.
const BASELINE_CHECKSUMS: [(&str, &str, &str); 7] = [
    ("independent", "16", "1235cc196373f3a7"),
    ("chain", "16", "32b8a5c02f645ab1"),
    ("stencil", "16", "a55addd0b06c71de"),
    ("stencil", "1", "e8ce1e9dcff85696"),
    ("stencil", "2", "e96904de20d97a1a"),
    ("fan", "16", "b883f1d267378b62"),
    ("random", "16", "edb9a67e5aeefdac"),
];

#[test]
fn every_pattern_has_the_baselines_checksum_and_keys() {
    let keys = "checksum iters ns_per_task ok pattern runtime seconds sequential_seconds \
                submit_seconds tasks width workers";
    for (pattern, width, checksum) in BASELINE_CHECKSUMS {
        for flags in [&["--json"][..], &["--json", "--no-inline"]] {
            let result =
                run(anabranch(&["bench", "tasks", pattern, "3000", "5", width]).args(flags)).json();
            assert_eq!(
                (&result["checksum"], &result["ok"]),
                (&checksum.into(), &true.into())
            );
            assert!(
                result.as_object().unwrap().keys().eq(keys.split(' ')),
                "{result}"
            );
        }
    }
}

#[test]
fn a_graph_too_large_for_memory_is_refused() {
    let arguments = ["bench", "tasks", "fan", "18000000000000000000", "0", "1"];
    run(&mut anabranch(&arguments)).assert_fails_with(&["memory"]);
}
