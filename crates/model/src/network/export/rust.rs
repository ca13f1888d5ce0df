//! Rust source. A float's `Debug` form is the shortest that reads back as the same bits.

use super::super::file::widths;
use super::super::input::{Feature, Input};
use super::super::{Network, Output};
use super::filled;

pub(super) fn source(networks: &[&Network]) -> String {
    let models: String = networks.iter().map(|network| model(network)).collect();
    let predictor = include_str!("predictor.rs.in");
    format!("{predictor}pub static MODELS: &[Model] = &[\n{models}];\n")
}

fn model(network: &Network) -> String {
    let scale = |feature: &Feature| format!("[{:?}, {:?}]", feature.unit, feature.reach);
    let input = |input: &Input| {
        let (feature, form, centre, scale) = (input.feature, input.form, input.centre, input.scale);
        format!("({feature}, Form::{form:?}, {centre:?}, {scale:?})")
    };
    let output = |output: &Output| {
        let ranges = filled(16, output.ranges.iter().map(|range| format!("{range:?}")));
        let (gain, rate, spread) = (output.gain, output.rate, output.spread);
        format!(
            "Output {{ gain: {gain:?}, rate: {rate:?}, spread: {spread:?}, ranges: &[{ranges}\n            ] }}"
        )
    };
    let widths: Vec<_> = widths(&network.members[0]).collect();
    let fields = [
        ("library", text(&network.key.library)),
        ("device", text(&network.key.device)),
        ("operation", text(&network.key.operation)),
        ("features", slice(network.features().map(text))),
        ("variants", slice(network.variants().map(text))),
        ("scales", slice(network.features.iter().map(scale))),
        ("work", format!("Work::{:?}", network.work)),
        ("inputs", slice(network.inputs.iter().map(input))),
        ("outputs", slice(network.variants.iter().map(output))),
        ("members", network.members.len().to_string()),
        ("widths", format!("&{widths:?}")),
        (
            "parameters",
            slice(network.parameters().map(|x| format!("{x:?}"))),
        ),
    ];
    let fields = fields.map(|(name, value)| format!("        {name}: {value},\n"));
    format!("    Model {{\n{}    }},\n", fields.concat())
}

fn slice(items: impl Iterator<Item = String>) -> String {
    format!("&[{}\n        ]", filled(12, items))
}

fn text(text: &str) -> String {
    format!("\"{}\"", text.escape_default())
}
