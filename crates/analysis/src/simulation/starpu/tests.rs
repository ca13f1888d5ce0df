use std::fs;

use tempfile::TempDir;

use super::*;

const CONFIG: &str = "# Current configuration\n6 # Number of CPUs\n2 # Number of CUDA devices\n\
                      2 # Number of OpenCL devices\n";
const BANDWIDTHS: &str = "# to 0\tto 1\n0 1000 2000 nan\n3000 0 4000 nan\n5000 nan 0 nan\n\
                          nan nan nan nan\n";
const LATENCIES: &str = "0 10 20\n30 0 40\n50 nan 0\n";
const REGRESSIONS: &str = "0 0 0 0 nan -nan 0 0 0\n# a b c\nnan nan nan\n";

/// Each combination is a device's type, id and cores, and the entries of each implementation.
fn model(version: u32, combinations: &[(&str, &[&[String]])]) -> String {
    let mut text = format!("# Version\n{version}\n\n{}\n", combinations.len());
    for (device, implementations) in combinations {
        text += &format!("1\n{device}\n{}\n", implementations.len());
        for entries in *implementations {
            let coefficients = if version == 44 { "" } else { "0\n" };
            text += &format!("{}\n{REGRESSIONS}{coefficients}", entries.len());
            text += &entries.concat();
        }
    }
    text
}

fn entry(footprint: u32, tiles: u32, micros: u32) -> String {
    let bytes = u64::from(tiles) * TILE_BYTES;
    format!("{footprint:08x}\t{bytes}\t0\t{micros}\t0\t1e3\t1e5\t10\n")
}

/// A core takes 100 µs for each tile of a task, and the GPUs 10 and 20.
fn plain_model(version: u32, tiles: u32) -> String {
    let [cpu, first, second] = [100, 10, 20].map(|each| [entry(1, tiles, each * tiles)]);
    let devices: [(_, &[&[String]]); 3] = [
        ("1 1 1", &[&second]),
        ("0 0 1", &[&cpu]),
        ("1 0 1", &[&first]),
    ];
    model(version, &devices)
}

fn folder(changes: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write("bus/h.config", CONFIG);
    write("bus/h.bandwidth", BANDWIDTHS);
    write("bus/h.latency", LATENCIES);
    for [_, (name, tiles)] in KERNELS {
        let name = format!("codelets/44/chol_model_{name}.h");
        write(&name, &plain_model(44, tiles));
    }
    changes.iter().for_each(|(name, text)| write(name, text));
    folder
}

fn micros(kind: &Kind) -> Vec<Option<f64>> {
    let each = kind.seconds.iter();
    each.map(|seconds| Some(((*seconds)? * 1e6).round()))
        .collect()
}

fn link(micros: f64, megabytes: f64) -> Option<Link> {
    Some(Link {
        latency: micros / 1e6,
        bandwidth: megabytes * 1e6,
        shares: None,
    })
}

const GEMM: &str = "codelets/chol_model_gemm.h";

#[test]
fn footprints_are_starpus() {
    assert_eq!(
        [1, 2, 3].map(footprint),
        [0x617e_5fe6, 0xff82_dda0, 0x24c8_4a50]
    );
}

#[test]
fn each_gpu_takes_a_core_and_rows_are_sources() {
    let (machine, kinds) = read(folder(&[]).path(), "h").unwrap();
    let memories = machine.memories.iter().map(|m| (&*m.name, m.workers));
    let expected = [("cpu", 4), ("cuda:0", 1), ("cuda:1", 1)];
    assert_eq!(Vec::from_iter(memories), expected);
    assert_eq!(machine.links[0], [None, link(10., 1e3), link(20., 2e3)]);
    assert_eq!(machine.links[2], [link(50., 5e3), None, None]);
    assert_eq!(micros(&kinds[1]), [200., 20., 40.].map(Some));
    assert_eq!(micros(&kinds[2]), micros(&kinds[3]));
}

#[test]
fn gpus_follow_the_numa_nodes_and_opencl_counts_without_cuda() {
    let config = "3 # Number of CPUs\n2 # Number of NUMA nodes\n0 # Number of CUDA devices\n\
                  1 # Number of OpenCL devices\n";
    let (machine, kinds) = read(folder(&[("bus/h.config", config)]).path(), "h").unwrap();
    assert_eq!(machine.memories[1].name, "opencl:0");
    assert_eq!(machine.links[0][1], link(20., 2e3));
    assert_eq!(micros(&kinds[0]), [Some(100.), None]);
}

#[test]
fn the_fastest_implementation_on_one_core_for_square_tiles_counts() {
    let timed = |micros| [entry(7, 3, 1), entry(footprint(3), 3, micros)];
    let unsampled = [entry(footprint(3), 3, 0).replace("\t10\n", "\t0\n")];
    let devices: [(_, &[&[String]]); 3] = [
        ("0 0 1", &[&timed(90), &timed(80), &[]]),
        ("0 0 4", &[&timed(30)]),
        ("1 0 1", &[&unsampled]),
    ];
    let (_, kinds) = read(folder(&[(GEMM, &model(45, &devices))]).path(), "h").unwrap();
    assert_eq!(micros(&kinds[3]), [Some(80.), None, None]);
}

#[test]
fn line_ends_marks_and_coefficients_change_nothing() {
    let plain = plain_model(45, 3);
    let with_coefficients = plain.replace("nan nan nan\n0\n", "nan nan nan\n2 0.5 1e-3\n");
    let spellings = [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace('\n', "\r"),
        plain.replace("# Version", "").replace("# a b c", ""),
        with_coefficients.replace("\n45\n", "\n44\n"),
        with_coefficients,
    ];
    for text in spellings {
        let (_, kinds) = read(folder(&[(GEMM, &text)]).path(), "h").unwrap();
        assert_eq!(micros(&kinds[3]), [300., 30., 60.].map(Some), "{text}");
    }
}

#[test]
fn a_bad_file_is_named_with_the_line_and_the_cause() {
    let gemm = plain_model(45, 3);
    let (config, bandwidth) = ("bus/h.config", "bus/h.bandwidth");
    let cases = [
        (GEMM, String::new(), "the file is empty"),
        (GEMM, "4\0\n\0".into(), "not UTF-8"),
        (GEMM, plain_model(43, 3), "version 43"),
        (GEMM, plain_model(45, 2), "no worker has a time for gemm"),
        (
            GEMM,
            gemm.replace("\t60\t", "\tnan\t"),
            "line 13: expected a mean",
        ),
        (GEMM, gemm.replace("\t60\t", "\t6,0\t"), "found “6,0”"),
        (GEMM, gemm.replace("\t60\t", "\t-6\t"), "found “-6”"),
        (GEMM, gemm.replace("00000001", "1"), "expected a footprint"),
        (GEMM, gemm.replace("\n3\n", "\n99999999999\n"), "cut short"),
        (GEMM, gemm.repeat(2), "expected the end of the file"),
        (config, "6\n2\n".into(), "“# Number of CPUs”"),
        (
            config,
            CONFIG.replace("6 #", "6 0 #"),
            "line 2: expected a comment",
        ),
        (
            config,
            CONFIG.replace("2 #", "64 #"),
            "line 3: expected a number",
        ),
        (bandwidth, "0 1\n1 0\n".into(), "2 GPUs needs 3"),
        (
            bandwidth,
            BANDWIDTHS.replace("1000 ", ""),
            "line 2: the table",
        ),
        (
            bandwidth,
            BANDWIDTHS.replace("3000", "nan"),
            "line 3: expected a band",
        ),
        (bandwidth, BANDWIDTHS.replace("4000", "-1"), "found “-1”"),
        (
            bandwidth,
            BANDWIDTHS.replace("3000 0", "0 3000"),
            "diagonal",
        ),
    ];
    for (name, text, cause) in cases {
        let error = read(folder(&[(name, &text)]).path(), "h").err();
        let error = error.expect(cause).to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_model_that_is_cut_after_any_word_is_refused() {
    for text in [44, 45].map(|version| plain_model(version, 3)) {
        for (end, _) in text.trim_end().match_indices(char::is_whitespace) {
            assert!(model::parse(&text[..end]).is_err(), "{}", &text[..end]);
        }
    }
}

#[test]
fn a_wrong_folder_or_host_is_told_what_there_is() {
    let folder = folder(&[("bus/g.config", "")]);
    let error = |folder: &Path| read(folder, "x").err().unwrap().to_string();
    assert!(error(folder.path()).ends_with("it has no host “x”, only g, h"));
    assert!(error(&folder.path().join("bus")).contains("the folders bus and codelets"));
}
