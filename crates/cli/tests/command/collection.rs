//! `anabranch solve` on public matrices, against what SciPy found.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use crate::{anabranch, run};

#[test]
fn every_matrix_is_solved_or_refused_as_expected() {
    let data = std::env::var_os("ANABRANCH_TEST_DATA").unwrap_or("../shared/data".into());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(data)
        .join("matrices");
    let Ok(mut table) = csv::Reader::from_path(folder.join("expected.csv")) else {
        // The test harness would hide `eprintln!`.
        let note = "skipped: solving the public matrices; set ANABRANCH_TEST_DATA";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    };
    let rows: Vec<HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    assert!(rows.len() >= 80);
    for row in rows {
        let (file, column) = (row["file"].as_str(), |name: &str| row[name].as_str());
        let outcome = run(anabranch(&["solve", "--json"]).arg(folder.join(file)));
        if file.starts_with("malformed/") {
            outcome.assert_fails_with(&[file, "line "]);
        } else if file.ends_with(".bz2") {
            outcome.assert_fails_with(&[file, "bzip2"]);
        } else if column("rows") != column("cols") || file.contains("/vector_") {
            outcome.assert_fails_with(&[file, "not square"]);
        } else if column("logabsdet") == "-inf" {
            outcome.assert_fails_with(&[file, "singular: pivot "]);
        } else {
            let result = outcome.json();
            let number = |key: &str| result[key].as_f64().unwrap();
            // SciPy cannot read the file with bare CRs, which holds an identity matrix.
            let expected = |name, identity| column(name).parse::<f64>().unwrap_or(identity);
            let (log_abs_det, rcond) = (expected("logabsdet", 0.0), expected("rcond1", 1.0));
            assert!(number("residual") <= 1e-13, "{file}: {result}");
            assert_eq!(result["method"] == "lu", column("spd") == "no", "{file}");
            assert!(
                (number("log_abs_det") - log_abs_det).abs() <= 1e-9 * log_abs_det.abs(),
                "{file}: {result}"
            );
            assert!(
                (number("reciprocal_condition") / rcond).ln().abs() < 3_f64.ln(),
                "{file}: {result}"
            );
            assert_eq!(
                outcome.stderr.contains("nearly singular"),
                rcond < f64::EPSILON,
                "{file}"
            );
        }
    }
}
