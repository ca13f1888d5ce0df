//! NetCDF files: public ones, our own, and damaged ones.
#![allow(clippy::single_range_in_vec_init, reason = "a box of one axis")]

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anabranch_base::draft::Reach;
use anabranch_formats::Draft;
use anabranch_formats::netcdf::{
    Attributes, Dataset, Dimension, Kind, Plan, Value, Variable, Version, Writer,
};

fn public_files() -> Option<PathBuf> {
    let data = std::env::var_os("ANABRANCH_TEST_DATA").unwrap_or("../shared/data".into());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(data)
        .join("netcdf");
    if !folder.exists() {
        // The test harness would hide `eprintln!`.
        let note = "skipped: the public NetCDF files; set ANABRANCH_TEST_DATA";
        writeln!(std::io::stderr(), "{note}").ok()?;
    }
    folder.exists().then_some(folder)
}

#[test]
fn public_files_read_as_netcdf4_python_reads_them() {
    let Some(folder) = public_files() else { return };
    let mut table = csv::Reader::from_path(folder.join("expected.csv")).unwrap();
    let rows: Vec<HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    assert!(rows.len() > 300);
    for rows in rows.chunk_by(|a, b| a["file"] == b["file"]) {
        let file = Dataset::open(folder.join(&rows[0]["file"])).unwrap();
        for row in rows {
            let variable = file.variable(&row["variable"]).unwrap();
            let shape = Vec::from_iter(variable.shape().iter().map(usize::to_string));
            assert_eq!(shape.join("x"), row["shape"]);
            assert_eq!(
                variable.attributes.text("units").unwrap_or(""),
                row["units"]
            );
            let (mut count, mut least, mut most, mut sum) = (0, f64::NAN, f64::NAN, 0.0);
            for value in file
                .read_all(variable)
                .unwrap()
                .into_iter()
                .filter(|x| !x.is_nan())
            {
                (count, least, most, sum) =
                    (count + 1, value.min(least), value.max(most), sum + value);
            }
            assert_eq!(count.to_string(), row["valid"], "{row:?}");
            for (found, name) in [
                (least, "min"),
                (most, "max"),
                (sum / f64::from(count), "mean"),
            ] {
                let is_close =
                    |wanted: f64| (found - wanted).abs() <= 1e-6 * least.abs().max(most.abs());
                assert!(
                    row[name].parse().map_or(count == 0, is_close),
                    "{name} {found}: {row:?}"
                );
            }
        }
    }
}

fn write(path: &Path, variables: &[(Variable, Vec<f64>)], version: Version) {
    let described = Vec::from_iter(variables.iter().map(|pair| pair.0.clone()));
    let mut attributes = Attributes::default();
    attributes.set("title", "Tromsø");
    let plan = Plan::new(&attributes, &described, version).unwrap();
    // In two parts, out of order, and before the header.
    for (index, (_, values)) in variables.iter().enumerate().rev() {
        let (writer, half) = (Writer::open(path, &plan).unwrap(), values.len() / 2);
        writer.write(index, half, &values[half..]).unwrap();
        writer.write(index, 0, &values[..half]).unwrap();
    }
    Writer::open(path, &plan).unwrap().write_header().unwrap();
    assert_eq!(path.metadata().unwrap().len(), plan.bytes());
}

fn samples() -> Vec<(Variable, Vec<f64>)> {
    let (time, x) = (Dimension::unlimited("time", 3), Dimension::new("x", 5));
    let counting = |variable: Variable| {
        let count: usize = variable.shape().iter().product();
        (variable, (0..count).map(|i| i as f64 - 4.0).collect())
    };
    let variables = [
        Variable::new("odd", Kind::I16, [time.clone(), x.clone()]).with("units", "m"),
        Variable::new("single", Kind::I32, [])
            .with("range", Value::Numbers(Kind::I16, vec![1.0, 2.0, 3.0])),
        Variable::new("x", Kind::I8, [x.clone()]),
        Variable::new("field", Kind::F32, [time.clone(), x]),
        Variable::new("time", Kind::F64, [time]),
    ];
    variables.map(counting).into()
}

#[test]
fn what_is_written_reads_back_in_every_version() {
    let folder = tempfile::tempdir().unwrap();
    // A lone variable in the records has no padding.
    for count in [3, 5] {
        for version in [Version::Classic, Version::Offset64, Version::Data64] {
            let (path, samples) = (
                folder.path().join(format!("{count}{version:?}")),
                &samples()[..count],
            );
            write(&path, samples, version);
            assert_eq!(std::fs::read(&path).unwrap()[3], version as u8);
            let file = Dataset::open(&path).unwrap();
            assert_eq!(file.attributes().text("title"), Some("Tromsø"));
            for (variable, values) in samples {
                assert_eq!(file.variable(&variable.name), Some(variable));
                assert_eq!(&file.read_all(variable).unwrap(), values);
            }
            assert_eq!(
                file.read_f32(&samples[0].0, &[1..3, 2..4]).unwrap(),
                [3.0, 4.0, 8.0, 9.0]
            );
            assert_eq!(
                file.read(&samples[0].0, &[1..2, 0..5]).unwrap(),
                samples[0].1[5..10]
            );
            assert!(file.read(&samples[0].0, &[0..4, 0..1]).is_err());
        }
    }
}

#[test]
fn a_large_file_takes_a_later_version_and_a_clash_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let plan =
        |variables: &[Variable]| Plan::new(&Attributes::default(), variables, Version::Classic);
    let of = |name, length| Variable::new(name, Kind::F32, [Dimension::new("x", length)]);
    let header = |length: usize| {
        plan(&[of("a", length), of("b", length)]).unwrap().bytes() - 8 * length as u64
    };
    // Each start takes four more bytes in CDF-2, and each count too in CDF-5.
    assert_eq!([1, 1 << 29, 1 << 30].map(header), [116, 124, 188]);
    for (variables, cause) in [
        ([of("a", 1), of("a", 1)], "two variables"),
        ([of("a", 1), of("b", 2)], "differs"),
    ] {
        assert!(plan(&variables).unwrap_err().to_string().contains(cause));
    }

    let (path, small) = (folder.path().join("out.nc"), plan(&[of("a", 1)]).unwrap());
    let full = Writer::open_as("/dev/full".as_ref(), &path, &small).unwrap();
    let error = full.write_f32(0, 0, &[1.0]).unwrap_err();
    let expected = format!("{}: cannot write: No space left", path.display());
    assert!(error.to_string().starts_with(&expected), "{error}");
    drop(Draft::beside(&path, Reach::FileSystem).unwrap());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn every_mark_of_a_missing_value_is_heeded() {
    let numbers = |kind, numbers: &[f64]| Value::Numbers(kind, numbers.into());
    let of = |kind| Variable::new("v", kind, [Dimension::new("x", 3)]);
    let nan = f64::NAN;
    let cases = [
        (
            of(Kind::F32),
            [1.0, Kind::F32.default_fill(), 2.0],
            [1.0, nan, 2.0],
        ),
        (
            of(Kind::I16).with("_FillValue", numbers(Kind::I16, &[7.0])),
            [7.0, -32767.0, 0.0],
            [nan, -32767.0, 0.0],
        ),
        (
            of(Kind::F32).with("missing_value", numbers(Kind::F64, &[1e20, -9.9])),
            [1e20, -9.9, 0.0],
            [nan, nan, 0.0],
        ),
        (
            of(Kind::F32).with("missing_value", "-999"),
            [-999.0, 0.0, 1.0],
            [nan, 0.0, 1.0],
        ),
        (of(Kind::I8), [-127.0, 0.0, 1.0], [-127.0, 0.0, 1.0]),
        (
            of(Kind::I8)
                .with("_Unsigned", "true")
                .with("add_offset", 1.0),
            [-1.0, 0.0, 1.0],
            [256.0, 1.0, 2.0],
        ),
        (
            of(Kind::I16)
                .with("scale_factor", -0.5)
                .with("valid_range", numbers(Kind::I16, &[0.0, 4.0])),
            [-1.0, 4.0, 5.0],
            [nan, -2.0, nan],
        ),
        (
            of(Kind::I16)
                .with("add_offset", 300.0)
                .with("valid_min", 290.0),
            [-20.0, 0.0, 1.0],
            [nan, 300.0, 301.0],
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (case, (variable, stored, meant)) in cases.into_iter().enumerate() {
        let path = folder.path().join(case.to_string());
        write(
            &path,
            &[(variable.clone(), stored.into())],
            Version::Classic,
        );
        let file = Dataset::open(&path).unwrap();
        assert_eq!(
            format!("{:?}", file.read_all(&variable).unwrap()),
            format!("{meant:?}")
        );
        assert_eq!(
            format!("{:?}", file.read_f32(&variable, &[0..3]).unwrap()),
            format!("{meant:?}")
        );
    }
}

fn read_everything(path: &Path) -> Result<(), anabranch_formats::Error> {
    let file = Dataset::open(path)?;
    file.variables()
        .iter()
        .try_for_each(|variable| match variable.kind {
            Kind::Text => file.read_text(variable).map(drop),
            _ => file.read_all(variable).map(drop),
        })
}

/// `DAMAGE_TRIALS` sets how many bytes of each file are changed in turn.
#[test]
fn truncated_and_damaged_files_are_errors() {
    let folder = tempfile::tempdir().unwrap();
    let [classic, fixed, path] =
        ["classic", "fixed", "bad.nc"].map(|name| folder.path().join(name));
    write(&classic, &samples(), Version::Offset64);
    write(&fixed, &samples()[1..2], Version::Data64);
    let hdf5 = public_files().map(|folder| folder.join("ldasin_aorc/2011082811.LDASIN_DOMAIN1"));
    let trials = std::env::var("DAMAGE_TRIALS").map_or(24, |text| text.parse().unwrap());
    for whole in [classic, fixed]
        .into_iter()
        .chain(hdf5)
        .map(|file| std::fs::read(file).unwrap())
    {
        for length in (8..whole.len()).rev().step_by(whole.len() / 20) {
            std::fs::write(&path, &whole[..length]).unwrap();
            let error = Dataset::open(&path).unwrap_err().to_string();
            assert!(
                error.contains("bad.nc: the file is truncated"),
                "{length}: {error}"
            );
        }
        let mut refused = 0;
        for trial in 0..trials {
            let mut damaged = whole.clone();
            damaged[trial * 7919 % whole.len()] ^= [0xff, 0x7f, 0x01][trial % 3];
            std::fs::write(&path, damaged).unwrap();
            refused += usize::from(read_everything(&path).is_err());
        }
        assert!(refused > 0);
    }
    std::fs::write(&path, "GRIB, and more").unwrap();
    assert!(
        Dataset::open(&path)
            .unwrap_err()
            .to_string()
            .ends_with("not a NetCDF file")
    );
}

/// NCO adds to `history` at every step.
#[test]
fn a_long_attribute_is_read_and_a_streamed_file_tells_its_own_length() {
    let (folder, history) = (tempfile::tempdir().unwrap(), "ncks ".repeat(100_000));
    let (path, mut samples) = (folder.path().join("a.nc"), samples());
    samples[0].0.attributes.set("history", &*history);
    let axes = [Dimension::unlimited("time", 3), Dimension::new("two", 2)];
    let labels = b"ab\0\0c\0".map(f64::from).into();
    samples.insert(1, (Variable::new("labels", Kind::Text, axes), labels));
    write(&path, &samples, Version::Classic);
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[4..8].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    let file = Dataset::open(&path).unwrap();
    assert!(file.variables().iter().eq(samples.iter().map(|s| &s.0)));
    assert_eq!(file.read_text(&samples[1].0).unwrap(), ["ab", "", "c"]);
}

#[test]
fn a_header_that_is_past_a_limit_or_contradicts_itself_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.nc");
    let of = |name, axis, length| {
        let variable = Variable::new(name, Kind::F32, [Dimension::new(axis, length)]);
        (variable, vec![0.0; length])
    };
    write(&path, &[of("a", "x", 1), of("b", "y", 2)], Version::Classic);
    let whole = std::fs::read(&path).unwrap();
    let name = |letter: u8| u32::from(letter) << 24;
    for (position, word, cause) in [
        (8, 11, "expected the start of a list before byte 16"),
        (12, 1 << 30, "1073741824 dimensions, and the limit is 16384"),
        (16, 257, "257 bytes in a name"),
        (32, name(b'x'), "two of \"x\""),
        (60, 99, "expected a type"),
        (64, 16 << 20, "over 16 MiB"),
        (80, 1 << 14 | 1, "16385 variables"),
        (92, 33, "33 dimensions in a variable"),
        (96, 2, "expected a dimension"),
        (116, 8, "overlap"),
        (124, name(b'a'), "two of \"a\""),
        (152, 156, "overlap"),
    ] {
        let mut damaged = whole.clone();
        damaged[position..][..4].copy_from_slice(&word.to_be_bytes());
        std::fs::write(&path, damaged).unwrap();
        let error = Dataset::open(&path).unwrap_err().to_string();
        assert!(error.contains(cause), "{position}: {error}");
    }
}

#[test]
fn packing_that_cannot_be_undone_and_a_variable_of_another_shape_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, single) = (
        folder.path().join("a.nc"),
        Variable::new("v", Kind::I16, []),
    );
    for (name, value, cause) in [
        ("scale_factor", "0,1".into(), "is not a number"),
        ("add_offset", f64::NAN.into(), "is not a number"),
        (
            "missing_value",
            Value::Numbers(Kind::I16, vec![0.0; 40]),
            "over 32 marks",
        ),
    ] {
        write(
            &path,
            &[(single.clone().with(name, value), vec![1.0])],
            Version::Classic,
        );
        let error = read_everything(&path).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let other = Variable::new("v", Kind::I8, []);
    let error = Dataset::open(&path).unwrap().read_all(&other).unwrap_err();
    assert!(error.to_string().ends_with("no such \"v\""), "{error}");
}
