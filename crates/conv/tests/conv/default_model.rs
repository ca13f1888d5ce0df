//! The files of the default model. Training it anew changes the numbers here.

use std::fs::File;
use std::io;

use anabranch::Network;
use flate2::read::GzDecoder;

/// The features of one image of 56 × 56 pixels, with 64 channels and 64 filters of 3 × 3.
const CASE: [f64; 21] = [
    1.0,
    1.0,
    64.0,
    64.0,
    56.0,
    56.0,
    3.0,
    3.0,
    1.0,
    1.0,
    1.0,
    1.0,
    0.0,
    3136.0,
    576.0,
    1.0,
    1.0,
    1.0,
    1.0,
    1.0,
    115605504.0,
];

/// The seconds and the spread of `variant` on [`CASE`].
fn prediction(direction: &str, variant: &str) -> [f64; 2] {
    let packed = File::open(format!("default-model/conv.{direction}.json.gz")).unwrap();
    let mut plain = tempfile::NamedTempFile::new().unwrap();
    io::copy(&mut GzDecoder::new(packed), &mut plain).unwrap();
    let network = Network::read_all(plain.path()).unwrap().remove(0);
    let position = network.variants().position(|name| name == variant).unwrap();
    let estimate = network.predict(&CASE).unwrap()[position];
    [estimate.seconds, estimate.spread]
}

#[test]
#[rustfmt::skip]
fn it_predicts_what_it_did_in_the_first_release() {
    for (direction, variant, expected) in [
        ("forward", "winograd4", [0.000616251456986488, 0.17092007398605347]),
        ("forward", "im2col", [0.0015444107370377839, 0.13717783987522125]),
        ("forward", "depthwise", [0.005659245950322002, 2.480276584625244]),
        ("backward_data", "direct", [0.0014178836188103521, 0.14495398104190826]),
        ("backward_data", "fft", [0.0016690808917711746, 0.40123942494392395]),
        ("backward_filter", "im2col", [0.0017596781733669165, 0.19539780914783478]),
    ] {
        assert_eq!(prediction(direction, variant), expected, "{direction} {variant}");
    }
}
