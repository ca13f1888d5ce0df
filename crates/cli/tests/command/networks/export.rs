//! Exported source compiles without a warning, and gives the library's bits.

use anabranch_model::Network;

use super::*;

/// Each would end a string or a comment, or change a string's meaning.
const AWKWARD: &str = "\"*/ \\ ??/ {é\u{202e}} %s";
/// Feature `i` of case `c` is `VALUES[(c + c / 7 * i) % 7]`.
const VALUES: [f64; 7] = [15.0, 1.0, 64.0, 0.0, 1e5, -3.5, 1e30];
const CASES: usize = 49;

const RUST: &str = r#"
mod models;
fn main() {
    assert!(models::find("sorting 2", "cpu", "sort").is_some());
    assert!(models::find("sorting", "cpu", "sort").is_none());
    for model in models::MODELS {
        println!("{} {}", model.operation, model.variants[0]);
        let (mut seconds, mut spreads) = ([0.0; 64], [0.0; 64]);
        assert!(!model.predict(&[], &mut seconds, &mut spreads));
        for c in 0..CASES {
            let x: Vec<f64> = (0..model.features.len()).map(|i| [VALUES][(c + c / 7 * i) % 7]).collect();
            if model.predict(&x, &mut seconds, &mut spreads) {
                for i in 0..model.variants.len() {
                    print!("{:x} {:x} ", seconds[i].to_bits(), spreads[i].to_bits());
                }
            }
            println!("{}", model.choose(&x, |i| i != 0).map_or(-1, |i| i as i32));
        }
    }
}
"#;

const C: &str = r#"
#include <stdio.h>
#include <string.h>
#define ANABRANCH_DECLARATIONS_ONLY
#include "models.c"
static unsigned long long bits(double x) { unsigned long long b; memcpy(&b, &x, 8); return b; }
int main(void) {
    static const double values[] = {VALUES};
    unsigned char usable[64];
    memset(usable, 1, 64);
    usable[0] = 0;
    if (!anabranch_find("sorting 2", "cpu", "sort") || anabranch_find("sorting", "cpu", "sort")) return 1;
    if (anabranch_choose(NULL, values, NULL) != -1) return 1;
    for (size_t m = 0; m < anabranch_model_count; m++) {
        const struct anabranch_model *model = &anabranch_models[m];
        printf("%s %s\n", model->operation, model->variants[0]);
        for (size_t c = 0; c < CASES; c++) {
            double x[128], seconds[64], spreads[64];
            for (size_t i = 0; i < model->feature_count; i++) x[i] = values[(c + c / 7 * i) % 7];
            if (anabranch_predict(model, x, seconds, spreads))
                for (size_t i = 0; i < model->variant_count; i++)
                    printf("%llx %llx ", bits(seconds[i]), bits(spreads[i]));
            printf("%d\n", anabranch_choose(model, x, usable));
        }
    }
    return 0;
}
"#;

/// What each program must print.
fn expected(mut networks: Vec<Network>) -> String {
    networks.sort_by_key(|network| network.key().clone());
    let mut text = String::new();
    for network in networks {
        let variants: Vec<_> = network.variants().collect();
        text += &format!("{} {}\n", network.key().operation, variants[0]);
        for case in 0..CASES {
            let value = |feature| VALUES[(case + case / 7 * feature) % 7];
            let values: Vec<_> = (0..network.features().count()).map(value).collect();
            for estimate in network.predict(&values).into_iter().flatten() {
                text += &format!(
                    "{:x} {:x} ",
                    estimate.seconds.to_bits(),
                    estimate.spread.to_bits()
                );
            }
            let choice = network.choose(&values, |name| name != variants[0]);
            let position = variants.iter().position(|&name| Some(name) == choice);
            text += &format!("{}\n", position.map_or(-1, |position| position as i32));
        }
    }
    text
}

/// `None` if the program is not installed.
fn run_quietly(work_folder: &WorkFolder, line: &str) -> Option<()> {
    let (program, arguments) = line.split_once(' ').unwrap();
    let mut command = Command::new(program);
    let Ok(output) = command
        .args(arguments.split(' '))
        .current_dir(&work_folder.0)
        .output()
    else {
        skip(&format!("checking exported source with {program}"));
        return None;
    };
    let said = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.is_empty(), "{line}: {said}");
    Some(())
}

#[test]
fn rust_c_and_cpp_predict_the_same_bits_as_the_library() {
    let work_folder = WorkFolder::new();
    let quoted = format!("\"{}\"", AWKWARD.replace('"', "\"\""));
    work_folder.write("t.csv", timings().replace("insertion", &quoted));
    let mut train = anabranch(&["model", "train", "t.csv", "-o", "trained", "--json"]);
    run(train
        .args(["--operation", AWKWARD])
        .current_dir(&work_folder.0))
    .json();
    work_folder.copy(SAMPLE, "sample");
    let mut files = vec!["trained", "sample"];
    if let Some(pickle) = public_data("megdnn/cudnn5.1-5_2-forward.pickle") {
        run(anabranch(&["model", "import", "--json", "-o"])
            .arg(work_folder.path("imported"))
            .arg(pickle))
        .json();
        files.push("imported");
    }
    let networks = files
        .iter()
        .flat_map(|f| Network::read_all(work_folder.path(f)).unwrap());
    let expected = expected(networks.collect());
    for (language, name) in [
        ("rust", "models.rs"),
        ("c", "models.c"),
        ("c++", "models.cpp"),
    ] {
        work_folder.json(&format!(
            "export {} --lang {language} -o {name}",
            files.join(" ")
        ));
        files.reverse();
        work_folder.json(&format!(
            "export {} --lang {language} -o again",
            files.join(" ")
        ));
        assert!(
            work_folder.read(name) == work_folder.read("again")
                && work_folder.read(name).is_ascii()
        );
    }
    let values = VALUES.map(|value| format!("{value:?}")).join(", ");
    let filled = |text: &str| {
        text.replace("VALUES", &values)
            .replace("CASES", &CASES.to_string())
    };
    work_folder.write("main.rs", filled(RUST));
    work_folder.write("main.c", filled(C));
    work_folder.write("bare.rs", "#![no_std]\nmod models;\n");
    let warnings = "-pedantic -Wall -Wextra -Wconversion -Wshadow -Wdouble-promotion";
    let c = format!("cc -std=c99 -O1 {warnings} main.c models.c -o predict");
    let cpp = |year| format!("g++ -std=c++{year} -O1 {warnings} main.c models.cpp -o predict");
    let rust = "rustc --edition 2021 main.rs -o predict";
    for build in [rust, &c, &cpp(11), &cpp(20)] {
        if run_quietly(&work_folder, build).is_some() {
            let outcome = run(&mut Command::new(work_folder.path("predict")));
            assert_eq!((outcome.status, &outcome.stdout), (0, &expected), "{build}");
        }
    }
    run_quietly(
        &work_folder,
        "clippy-driver --edition 2024 --crate-type lib --emit metadata bare.rs",
    );
    run_quietly(&work_folder, "rustfmt --edition 2024 --check models.rs");
}
