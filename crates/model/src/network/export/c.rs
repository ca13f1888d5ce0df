//! Source that is both C and C++.

use super::super::file::widths;
use super::super::input::{Feature, Form, Input};
use super::super::{Network, Output, Work};
use super::filled;

pub(super) fn source(networks: &[&Network]) -> String {
    let numbered = || networks.iter().enumerate();
    let arrays: String = numbered().map(|(n, network)| arrays(n, network)).collect();
    let models: String = numbered().map(|(n, network)| model(n, network)).collect();
    format!(
        "{}{arrays}\nconst size_t anabranch_model_count = {};\n\
         const struct anabranch_model anabranch_models[] = {{\n{models}}};\n\n#endif\n",
        include_str!("predictor.c.in"),
        networks.len()
    )
}

fn arrays(number: usize, network: &Network) -> String {
    let array = |element: &str, name: &str, items: &mut dyn Iterator<Item = String>| {
        let items = filled(4, items);
        format!("\nstatic {element} anabranch_{name}_{number}[] = {{{items}\n}};\n")
    };
    let scale = |feature: &Feature| format!("{{{:?}f, {:?}f}}", feature.unit, feature.reach);
    let output = |output: &Output| {
        let (gain, rate, spread) = (output.gain, output.rate, output.spread.unwrap_or(-1.0));
        format!("{{{gain:?}f, {rate:?}f, {spread:?}f}}")
    };
    // Without ranges, nothing is outside them.
    let ranges = |output: &'_ Output| {
        let mut ranges = output.ranges.clone();
        ranges.resize(network.features.len(), [-3e38, 3e38]);
        ranges.into_iter().flatten().map(float)
    };
    let (features, inputs, variants) = (&network.features, &network.inputs, &network.variants);
    let (names, floats) = ("const char *const", "const float");
    let [scales_type, inputs_type, outputs_type] =
        ["scale", "input", "output"].map(|name| format!("const struct anabranch_{name}"));
    let mut widths = widths(&network.members[0]).map(|width| width.to_string());
    [
        array(names, "features", &mut network.features().map(text)),
        array(names, "variants", &mut network.variants().map(text)),
        array(&scales_type, "scales", &mut features.iter().map(scale)),
        array(&inputs_type, "inputs", &mut inputs.iter().map(input)),
        array(&outputs_type, "outputs", &mut variants.iter().map(output)),
        array(floats, "ranges", &mut variants.iter().flat_map(ranges)),
        array("const size_t", "widths", &mut widths),
        array(floats, "parameters", &mut network.parameters().map(float)),
    ]
    .concat()
}

fn input(input: &Input) -> String {
    let (form, wanted) = match input.form {
        Form::Raw => ("RAW", 0.0),
        Form::Octaves => ("OCTAVES", 0.0),
        Form::Alignment => ("ALIGNMENT", 0.0),
        Form::Equals(wanted) => ("EQUALS", wanted),
    };
    let numbers = [wanted, input.centre, input.scale].map(float).join(", ");
    format!("{{{}, ANABRANCH_{form}, {numbers}}}", input.feature)
}

fn model(number: usize, network: &Network) -> String {
    let (work, work_feature) = match network.work {
        Work::One => ("ANABRANCH_ONE", 0),
        Work::Feature(index) => ("ANABRANCH_FEATURE", index),
        Work::Convolution => ("ANABRANCH_CONVOLUTION", 0),
    };
    let array = |name| (name, format!("anabranch_{name}_{number}"));
    // In the order of the struct, since C++ cannot name its fields here before 2020.
    let values = [
        ("library", text(&network.key.library)),
        ("device", text(&network.key.device)),
        ("operation", text(&network.key.operation)),
        ("feature_count", network.features.len().to_string()),
        ("variant_count", network.variants.len().to_string()),
        array("features"),
        array("variants"),
        ("input_count", network.inputs.len().to_string()),
        ("member_count", network.members.len().to_string()),
        ("layer_count", network.members[0].len().to_string()),
        ("work_feature", work_feature.to_string()),
        ("work", work.to_owned()),
    ];
    let arrays = ("scales inputs outputs widths ranges parameters".split(' ')).map(array);
    let field = |(name, value)| format!("        /* {name} */ {value},\n");
    let fields: String = values.into_iter().chain(arrays).map(field).collect();
    format!("    {{\n{fields}    }},\n")
}

/// The shortest digits that read back as the same bits.
fn float(x: f32) -> String {
    format!("{x:?}f")
}

/// Octal escapes end after three digits. Question marks could form trigraphs.
fn text(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escaped).collect::<String>())
}
