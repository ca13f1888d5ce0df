//! The files of networks: the samples of each version, damage, and MegDNN's pickles.

use std::fs;

use anabranch_model::{Folder, Network, Samples, Subject};

use crate::*;

const SAMPLE: &str = include_str!("../version-1/networks.json");

fn read(text: impl AsRef<[u8]>) -> Result<Network, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let networks = Network::read_all(&file).map_err(|error| error.to_string());
    networks.map(|mut networks| networks.remove(0))
}

#[test]
fn version_1_predicts_as_the_manual_says() {
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert!(read(windows) == read(SAMPLE));
    let network = read(SAMPLE).unwrap();
    for (n, extra) in [(15.0, 0.5), (255.0, 0.0), (24.0, 0.375), (65535.0, 0.0)] {
        let octaves = f64::log2(1.0 + n);
        let [insertion, radix, unused] = network.predict(&[n, 1000.0]).unwrap()[..] else {
            panic!("there are three variants");
        };
        assert_near(
            insertion.seconds,
            (0.5 * (octaves - 4.0)).exp2() * 0.5e-3,
            1e-6,
        );
        assert_near(
            radix.seconds,
            f64::exp2(2.0 * (0.5 - extra - 0.1)) * 1e-3,
            1e-6,
        );
        assert_near(
            insertion.spread,
            0.1 + 0.25 * (octaves - 10.0).max(0.0),
            1e-6,
        );
        assert_near(radix.spread, 0.2 + 0.25 * std::f64::consts::LN_2, 1e-6);
        assert!(unused.seconds < radix.seconds && unused.spread.is_infinite());
    }
    assert_eq!(network.choose(&[255.0, 1000.0], |_| true), Some("radix"));
}

#[test]
fn regret_is_the_chosen_time_over_the_best() {
    let network = read(SAMPLE).unwrap();
    let features = network.features().map(str::to_owned).collect();
    let mut samples = Samples::new(network.key().clone(), features).unwrap();
    let mut add = |n, variant, seconds| samples.add(&[n, 1000.0], variant, seconds).unwrap();
    // It chooses "radix" for these.
    add(255.0, "radix", 3.0);
    add(255.0, "insertion", 2.0);
    add(511.0, "radix", 1.0);
    add(511.0, "unused", 4.0);
    // Here it has no choice, and here it knows none.
    add(1023.0, "insertion", 1.0);
    add(2047.0, "unused", 1.0);
    add(2047.0, "new", 2.0);
    let regret = network.regret(&samples).unwrap();
    let found = (regret.cases, regret.mean, regret.max, regret.share_best);
    assert_eq!(found, (4, 0.375, 1.0, 0.5));
    assert_near(regret.p95, 0.925, 1e-12);
    assert_near(regret.total, 0.4, 1e-12);
}

#[test]
fn each_kind_of_damage_is_named() {
    let edits = [
        ("\"version\": 1", "\"version\": 2", "has version 2"),
        (
            "anabranch networks",
            "other",
            "not a file of anabranch networks",
        ),
        ("\"key\"", "\"new\": 1, \"key\"", "unknown field `new`"),
        ("\"sort\"", "\"\\u001b\"", "control character"),
        ("\"radix\"", "\"insertion\"", "appears twice"),
        ("\"unit\": 1.0", "\"unit\": 0", "not a positive number"),
        ("\"rate\": 1e9", "\"rate\": 1e99", "not a positive number"),
        (
            "{\"feature\": 1}",
            "{\"feature\": 2}",
            "work needs features",
        ),
        ("{\"feature\": 1}", "\"convolution\"", "work needs features"),
        (
            "\"feature\": 0",
            "\"feature\": 9",
            "feature that is not there",
        ),
        ("\"equals\": 15.0", "\"equals\": 1e99", "not finite"),
        ("[1.0, 10.0], ", "", "one range for each feature"),
        ("0.5, 0.0, 1.0]", "0.5, 0.0]", "but 7 weights"),
        ("0.5, 0.0, 1.0]", "0.5, 0.0, 1e39]", "not finite"),
        ("\"members\": [", "\"members\": [[], ", "1 to 16 layers"),
    ];
    for (old, new, why) in edits {
        let error = read(SAMPLE.replacen(old, new, 1)).unwrap_err();
        assert!(error.contains(why), "{new}: {error}");
    }
    let nested = format!("{{\"content\": {}", "[".repeat(100_000));
    let none = r#"{"format": "anabranch networks", "version": 1, "content": []}"#;
    let others: [(&[u8], _); 5] = [
        (b"", "empty"),
        (b"\x80\x03}.", "model import"),
        (b"n,algorithm,time_ms", "not a file of"),
        (nested.as_bytes(), "damaged"),
        (none.as_bytes(), "no models"),
    ];
    for (bytes, why) in others {
        assert!(read(bytes).unwrap_err().contains(why), "{why}");
    }
}

#[test]
fn no_edit_of_a_model_file_panics() {
    let (mut random, mut readable) = (Random(3), 0);
    for _ in 0..1500 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        let at = (random.unit() * bytes.len() as f64) as usize;
        bytes[at] = b"09-e,]9 "[(random.unit() * 8.0) as usize];
        if let Ok(network) = read(bytes) {
            let estimates = network.predict(&[1e308, 1e-300]).into_iter().flatten();
            assert!(estimates.into_iter().all(|estimate| estimate.seconds > 0.0));
            readable += 1;
        }
    }
    assert!((50..1000).contains(&readable), "{readable}");
}

#[test]
fn the_store_keeps_networks_and_samples_by_key_until_a_reset() {
    let (cache, network) = (tempfile::tempdir().unwrap(), read(SAMPLE).unwrap());
    let (store, key) = (Store::open(Some(cache.path())), network.key());
    store.save_network(&network).unwrap();
    (store.save_samples(&Samples::new(key.clone(), vec!["n".into()]).unwrap())).unwrap();
    let samples_file = files(cache.path(), "samples").remove(0);
    fs::write(samples_file, include_str!("../version-1/samples.json")).unwrap();
    let table = store.samples(key).unwrap().table();
    assert!(table.ends_with("4096,49152,insertion,1,1\n4096,49152,radix,0.05,0\n"));
    assert!(store.network(key).unwrap() == network);
    for part in 0..3 {
        let mut other = key.clone();
        [&mut other.library, &mut other.device, &mut other.operation][part].push('!');
        assert!(store.network(&other).is_none() && store.samples(&other).is_none());
    }
    assert_eq!(store.warning(), None);

    fs::write(files(cache.path(), "network").remove(0), &SAMPLE[..99]).unwrap();
    assert!(store.network(key).is_none() && store.warning().unwrap().contains("damaged"));
    let folder = Folder::new(Some(cache.path())).unwrap();
    let removed = ["other", "sort"].map(|name| folder.remove(&Subject::Codelet(name.into())));
    assert_eq!(removed.map(Result::unwrap), [0, 2]);
}

/// As NumPy pickles a float32 array.
fn array(shape: &[u8], by_columns: bool, values: &[f32]) -> Vec<u8> {
    let data: Vec<_> = values.iter().flat_map(|x| x.to_le_bytes()).collect();
    let parts: [&[u8]; 7] = [
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\nK\0\x85C\x01btR(K\x01(",
        &shape.iter().flat_map(|&n| [b'K', n]).collect::<Vec<_>>(),
        b"tcnumpy\ndtype\n(\x8c\x02f4K\0K\x01tR(K\x03\x8c\x01<NNNtb",
        &[0x89 - u8::from(by_columns), b'B'],
        &(data.len() as u32).to_le_bytes(),
        &data,
        b"tb",
    ];
    parts.concat()
}

/// One layer, whose outputs are -1 and half the batch.
fn pickle(weights: Vec<u8>) -> Vec<u8> {
    let vector = |values| array(&[2], false, values);
    let parts: [&[u8]; 9] = [
        b"\x80\x03}(\x8c\x01W]",
        &weights,
        b"a\x8c\x01b]",
        &vector(&[-1.0, 0.0]),
        b"a\x8c\x05alpha",
        &vector(&[2e8, 4e8]),
        b"\x8c\x04beta",
        &vector(&[2.0, 2.0]),
        b"u.",
    ];
    parts.concat()
}

fn weights(by_columns: bool) -> Vec<u8> {
    let mut values = [0.0; 18];
    values[if by_columns { 1 } else { 9 }] = 0.5;
    array(&[2, 9], by_columns, &values)
}

fn import(name: &str, bytes: &[u8]) -> Result<Network, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    let networks = Network::import_megdnn(folder.path()).map_err(|error| error.to_string());
    networks.map(|mut networks| networks.remove(0))
}

const NAME: &str = "cudnn7.1-6_0-backward_data.pickle";

#[test]
fn a_pickle_gives_work_over_throughput_times_its_correction() {
    for by_columns in [true, false] {
        let network = import(NAME, &pickle(weights(by_columns))).unwrap();
        let key = "\"backward_data\" of \"cudnn 7.1\" on \"cuda 6.0\"";
        assert_eq!(network.key().to_string(), key);
        let values = [1.0, 100.0, 98.0, 100.0, 1000.0, 1.0, 1.0, 1.0, 0.0];
        let estimates = network.predict(&values).unwrap();
        assert_near(estimates[0].seconds, 1.25e-3, 1e-7);
        assert_near(estimates[1].seconds, 5e-3, 1e-7);
        assert_eq!(network.choose(&values, |v| v != "algo_0"), Some("algo_1"));
        // The filter is larger than the image both ways.
        assert_eq!(
            network.predict(&[1.0, 1.0, 2.0, 2.0, 1.0, 9.0, 9.0, 0.0, 0.0]),
            None
        );
    }
}

/// Python 3's protocols are tested from Python.
#[test]
fn a_pickle_of_python_2_is_read() {
    let array = |shape: &str, data: &str| {
        format!(
            "cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n({shape}t\
             cnumpy\ndtype\n(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS{data}\ntb"
        )
    };
    let awkward = array("L1L\n", r#"'\'\n\\?'"#);
    let text = format!(
        "(dp0\nS'W'\n(l{}asU\x01b(l{awkward}p12\nasS'alpha'\ng12\nsS'beta'\n{}s.",
        array("I1\nI1\n", r#""\t\r\x00@""#),
        array("K\x01", r"'\x00\x00\x80?'"),
    );
    let network = import("cudnn5.1-5_2-forward.pkl", text.as_bytes()).unwrap();
    assert!(network.features().eq(["input_0", "work"]));
    let [weight, bias] = [b"\t\r\0@", b"'\n\\?"].map(|bytes| f32::from_le_bytes(*bytes));
    let seconds = f64::from((weight + bias).exp2() * 3.0 / bias) * 1e-3;
    assert_near(
        network.predict(&[1.0, 3.0]).unwrap()[0].seconds,
        seconds,
        1e-6,
    );
}

#[test]
fn a_pickle_that_is_not_such_weights_is_refused() {
    let deep = [&b"\x80\x03N"[..], &[0x85; 500_000], b"."].concat();
    let cases: [(&[u8], &str); 10] = [
        (b"\x80\x03cbuiltins\nprint\n)R.", "names \"builtins.print\""),
        (
            b"\x80\x04\x8c\x05numpy\x8c\x04load\x93.",
            "names \"numpy.load\"",
        ),
        (b"\x80\x03(ibuiltins\nprint\n.", "opcode 0x69"),
        (b"\x80\x03B\xff\xff\xff\xff.", "ends early"),
        (b"\x80\x03]q\0h\0a.", "not hold a dictionary"),
        (&deep, "not hold a dictionary"),
        (b"\x80\x03}.", "has no \"W\""),
        (&pickle(array(&[3, 6], true, &[0.0; 18])), "shape [3, 6]"),
        (
            &pickle(array(&[2, 9], true, &[0.0; 17])),
            "whole NumPy arrays",
        ),
        (&pickle(array(&[2, 9], true, &[f32::NAN; 18])), "not finite"),
    ];
    for (bytes, why) in cases {
        let error = import(NAME, bytes).unwrap_err();
        assert!(error.contains(why) && error.contains(NAME), "{error}");
    }
    let good = pickle(weights(true));
    assert!(
        import("weights.pickle", &good)
            .unwrap_err()
            .contains("the name must be like")
    );
    assert!(
        import("notes.txt", &good)
            .unwrap_err()
            .contains("no .pickle files")
    );
    for at in 0..good.len() {
        assert!(import(NAME, &good[..at]).is_err());
        let mut edited = good.clone();
        edited[at] = b"(tbRha\x85\xff"[at % 8];
        if let Ok(network) = import(NAME, &edited) {
            assert_eq!(network.variants().count(), 2);
        }
    }
}

#[test]
fn a_huge_file_is_refused_unread_and_a_huge_name_is_cut_short() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 36).unwrap();
    let error = Network::read_all(file.path()).unwrap_err().to_string();
    assert!(error.contains("over 128 MiB"), "{error}");
    let error = read(SAMPLE.replacen("library", &"x".repeat(10_000), 1)).unwrap_err();
    assert!(
        error.len() < 500 && error.contains("xx... at line"),
        "{error}"
    );
}
