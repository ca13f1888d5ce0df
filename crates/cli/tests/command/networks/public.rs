//! MegDNN's published weights, and AMD's timings of MIOpen.

use super::*;

const LAYER: &str = "n=32 c=64 h=56 w=56 k=64 r=3 s=3 pad_h=1 pad_w=1";
const FIRST_LAYER: &str = "n=1 c=3 h=224 w=224 k=64 r=3 s=3 pad_h=1 pad_w=1";

#[test]
fn imported_weights_give_the_known_times_and_never_choose_an_untrained_output() {
    let Some(folder) = public_data("megdnn") else {
        return;
    };
    let work_folder = WorkFolder::new();
    let mut import = anabranch(&["model", "import", "--json", "-o"]);
    let imported = run(import.arg(work_folder.path("all")).arg(folder)).json();
    let models = imported["models"].as_array().unwrap().iter();
    let counts: Vec<_> = models
        .map(|m| m["variants"].as_array().unwrap().len())
        .collect();
    assert_eq!(counts, [6, 6, 9, 6, 7, 8]);
    #[rustfmt::skip]
    let cases: [(&str, &str, &[f64], usize); 4] = [
        ("forward", LAYER, &[5.3292, 3.3501, 6.3012, 18.497, 18.691, 7.5715, 1.6678, 3.8242], 6),
        ("backward_data", LAYER, &[6.5934, 3.1473, 11.532, 6.7911, 1.9840, 3.0303], 4),
        ("backward_filter", LAYER, &[5.5682, 4.9035, 16.695, 4.7491, 18.497, 3.4570, 56.096], 5),
        ("backward_filter", FIRST_LAYER, &[0.55824, 1.1268, 11.740, 0.73858, 0.43352, 0.63900, 1.1486], 0),
    ];
    for (operation, case, expected, choice) in cases {
        let mut predict = anabranch(&["model", "predict", "--json", "--library", "cudnn 6.0"]);
        predict
            .args(["--operation", operation])
            .arg(work_folder.path("all"));
        let found = run(predict.args(case.split(' '))).json();
        let times = times(&found);
        let is_near = |(time, expected): (&f64, &f64)| (time / expected - 1.0).abs() < 1e-4;
        assert!(
            times.len() == expected.len() && times.iter().zip(expected).all(is_near),
            "{found}"
        );
        assert_eq!(found["choice"], found["variants"][choice]["name"]);
    }
    let unsure = work_folder.model(&format!("predict all --operation forward {LAYER}"));
    unsure.assert_fails_with(&["--library", "cudnn 5.1", "cudnn 6.0"]);
}

/// One table and seed. `scripts/bench regret` has them all.
#[test]
fn unseen_layers_get_less_regret_than_from_the_baseline_network() {
    let Some(table) = public_data("timings/miopen_gfx906_60.csv") else {
        return;
    };
    let work_folder = WorkFolder::new();
    work_folder.copy(table, "t.csv");
    work_folder.json("train t.csv --split split_layer -o model");
    let judged = work_folder.json("eval model t.csv --split split_layer");
    let [mean, p95] = ["regret_mean", "regret_p95"].map(|key| judged[key].as_f64().unwrap());
    assert!(
        judged["cases"] == 2144 && mean < 0.0676 && p95 < 0.297,
        "{judged}"
    );
}
