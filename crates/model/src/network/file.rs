//! The files of networks and of samples, as docs/networks.md describes them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anabranch_base::draft;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::require;
use super::input::{Feature, Form, Input};
use super::samples::check_names;
use super::{
    Layer, MOST_FEATURES, MOST_VARIANTS, MOST_WIDTH, ModelError, Network, NetworkKey, Output,
    Samples, Work,
};

const VERSION: u64 = 1;
const NETWORKS: &str = "anabranch networks";
const SAMPLES: &str = "anabranch samples";
/// Hundreds of trained networks.
const MOST_BYTES: u64 = 1 << 27;
const MOST_MEMBERS: usize = 16;
const MOST_LAYERS: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<T> {
    format: String,
    version: u64,
    content: T,
}

/// [`Network`] does not implement `Deserialize`, which would let others skip the checks.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Unchecked(#[serde(with = "StoredNetwork")] Network);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Network", deny_unknown_fields)]
struct StoredNetwork {
    key: NetworkKey,
    features: Vec<Feature>,
    work: Work,
    inputs: Vec<Input>,
    variants: Vec<Output>,
    members: Vec<Vec<Layer>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredSamples {
    key: NetworkKey,
    features: Vec<String>,
    cases: Vec<StoredCase>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredCase {
    values: Vec<f64>,
    /// The variant, the seconds, and whether it was cut short.
    timings: Vec<(String, f64, bool)>,
}

impl Network {
    /// The networks of a model file. There is at least one, and their keys differ.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or has a newer version.
    pub fn read_all(path: impl AsRef<Path>) -> Result<Vec<Self>, ModelError> {
        let path = path.as_ref();
        let networks = read_bytes(path, MOST_BYTES).and_then(|bytes| Self::parse_all(&bytes));
        networks.map_err(|cause| ModelError::in_file(path, cause))
    }

    /// As [`Self::read_all`], from the bytes of the file.
    #[doc(hidden)]
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>, ModelError> {
        let stored: Vec<Unchecked> = parse(bytes, NETWORKS)?;
        let networks: Vec<_> = stored.into_iter().map(|network| network.0).collect();
        (networks.iter().try_for_each(Self::check))
            .and_then(|()| sorted(&networks).map(drop))
            .map_err(|why| ModelError::new(format_args!("the file is damaged: {why}")))?;
        Ok(networks)
    }

    /// The text of a model file with these networks.
    ///
    /// # Errors
    /// If there are none, or two have one key.
    #[doc(hidden)]
    pub fn file_text(networks: &[Self]) -> Result<String, ModelError> {
        let networks = sorted(networks)?.into_iter().cloned().map(Unchecked);
        text(NETWORKS, networks.collect::<Vec<_>>())
    }

    /// Writes a model file with this network. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelError> {
        write(path.as_ref(), &Self::file_text(std::slice::from_ref(self))?)
    }

    /// Whether predicting stays within its arrays, and exporting gives valid source.
    pub(super) fn check(&self) -> Result<(), ModelError> {
        let (features, variants) = (&self.features, &self.variants);
        check_names("feature", features.iter().map(|f| &f.name), MOST_FEATURES)?;
        check_names("variant", variants.iter().map(|v| &v.name), MOST_VARIANTS)?;
        self.key.check()?;
        for feature in features {
            require!(
                is_positive(feature.unit) && is_positive(feature.reach),
                "the unit or the reach of {:?} is not a positive number",
                feature.name
            );
        }
        let fits = match self.work {
            Work::One => true,
            Work::Feature(index) => index < features.len(),
            Work::Convolution => features.len() == super::megdnn::FEATURES.len(),
        };
        require!(fits, "the work needs features that are not there");
        self.check_inputs()?;
        (variants.iter()).try_for_each(|variant| variant.check(features.len()))?;
        require!(
            (1..=MOST_MEMBERS).contains(&self.members.len()),
            "a network must have 1 to {MOST_MEMBERS} members"
        );
        for member in &self.members {
            self.check_layers(member)?;
            require!(
                widths(member).eq(widths(&self.members[0])),
                "the members differ in shape"
            );
        }
        Ok(())
    }

    fn check_inputs(&self) -> Result<(), ModelError> {
        require!(
            (1..=MOST_WIDTH).contains(&self.inputs.len()),
            "a network must have 1 to {MOST_WIDTH} inputs"
        );
        for input in &self.inputs {
            require!(
                input.feature < self.features.len(),
                "an input reads a feature that is not there"
            );
            let wanted = match input.form {
                Form::Equals(wanted) => wanted,
                _ => 0.0,
            };
            require!(
                all_finite(&[input.centre, input.scale, wanted]),
                "an input has a number that is not finite"
            );
        }
        Ok(())
    }

    fn check_layers(&self, layers: &[Layer]) -> Result<(), ModelError> {
        require!(
            (1..=MOST_LAYERS).contains(&layers.len()),
            "a member must have 1 to {MOST_LAYERS} layers"
        );
        let mut inputs = self.inputs.len();
        for (layer, number) in layers.iter().zip(1..) {
            let (weights, outputs) = (layer.weights.len(), layer.biases.len());
            require!(
                (1..=MOST_WIDTH).contains(&outputs),
                "layer {number} must have 1 to {MOST_WIDTH} outputs"
            );
            require!(
                weights == inputs * outputs,
                "layer {number} has {inputs} inputs and {outputs} outputs, but {weights} weights"
            );
            require!(
                all_finite(&layer.weights) && all_finite(&layer.biases),
                "layer {number} has a number that is not finite"
            );
            inputs = outputs;
        }
        let variants = self.variants.len();
        require!(
            inputs == variants,
            "the last layer has {inputs} outputs for {variants} variants"
        );
        Ok(())
    }
}

impl Output {
    fn check(&self, features: usize) -> Result<(), ModelError> {
        let name = &self.name;
        require!(
            is_positive(self.gain) && is_positive(self.rate) && self.spread.is_none_or(is_positive),
            "the gain, the rate or the spread of {name:?} is not a positive number"
        );
        let is_range = |range: &[f32; 2]| all_finite(range) && range[0] <= range[1];
        require!(
            [0, features].contains(&self.ranges.len()) && self.ranges.iter().all(is_range),
            "{name:?} does not have one range for each feature"
        );
        Ok(())
    }
}

pub(super) fn widths(layers: &[Layer]) -> impl Iterator<Item = usize> {
    layers.iter().map(|layer| layer.biases.len())
}

fn is_positive(x: f32) -> bool {
    x > 0.0 && x.is_finite()
}

fn all_finite(values: &[f32]) -> bool {
    values.iter().all(|value| value.is_finite())
}

/// By key, so that what is written does not depend on the order of the arguments.
pub(super) fn sorted(networks: &[Network]) -> Result<Vec<&Network>, ModelError> {
    require!(!networks.is_empty(), "there are no models");
    let mut sorted: Vec<_> = networks.iter().collect();
    sorted.sort_by_key(|network| &network.key);
    for pair in sorted.windows(2) {
        let key = &pair[0].key;
        require!(*key != pair[1].key, "two models are for {key}");
    }
    Ok(sorted)
}

impl Samples {
    pub(crate) fn read(path: &Path) -> Result<Self, ModelError> {
        let samples = read_bytes(path, MOST_BYTES).and_then(|bytes| {
            let stored: StoredSamples = parse(&bytes, SAMPLES)?;
            let mut samples = Self::new(stored.key, stored.features)?;
            for case in stored.cases {
                for (variant, seconds, cut_short) in case.timings {
                    samples.insert(&case.values, &variant, seconds, cut_short)?;
                }
            }
            Ok(samples)
        });
        samples.map_err(|cause| ModelError::in_file(path, cause))
    }

    pub(crate) fn save(&self, path: &Path) -> Result<(), ModelError> {
        let cases = self.cases.iter().map(|case| StoredCase {
            values: case.values.clone(),
            timings: (case.timings.iter())
                .map(|t| (self.variants[t.variant].clone(), t.seconds, t.cut_short))
                .collect(),
        });
        let stored = StoredSamples {
            key: self.key.clone(),
            features: self.features.clone(),
            cases: cases.collect(),
        };
        write(path, &text(SAMPLES, stored)?)
    }
}

/// At most `most` bytes, so that a device or a huge file cannot fill the memory.
pub(super) fn read_bytes(path: &Path, most: u64) -> Result<Vec<u8>, ModelError> {
    let file = File::open(path).map_err(ModelError::new)?;
    let (mut bytes, length) = (Vec::new(), file.metadata().map_err(ModelError::new)?.len());
    if length <= most {
        (bytes.try_reserve_exact(length as usize)).map_err(ModelError::new)?;
        (file.take(most + 1).read_to_end(&mut bytes)).map_err(ModelError::new)?;
    }
    require!(
        length.max(bytes.len() as u64) <= most,
        "the file has over {} MiB, which is too large for a model",
        most >> 20
    );
    require!(!bytes.is_empty(), "the file is empty");
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(bytes: &[u8], format: &str) -> Result<T, ModelError> {
    /// All that every version has in common.
    #[derive(Deserialize)]
    struct Header {
        format: String,
        version: u64,
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    require!(
        !bytes.starts_with(b"\x80"),
        "this is a pickle: convert it with `anabranch model import`"
    );
    require!(
        bytes.trim_ascii_start().starts_with(b"{"),
        "this is not a file of {format}"
    );
    let parsed = serde_json::from_slice::<Envelope<T>>(bytes);
    let (found, version) = match &parsed {
        Ok(envelope) => (envelope.format.clone(), envelope.version),
        Err(_) => (serde_json::from_slice(bytes).map(|h: Header| (h.format, h.version)))
            .map_err(damaged)?,
    };
    require!(found == format, "this is not a file of {format}");
    require!(
        version == VERSION,
        "the file has version {version}, and this Anabranch reads version {VERSION}"
    );
    Ok(parsed.map_err(damaged)?.content)
}

/// The parser quotes what it did not expect, however long that is.
fn damaged(error: serde_json::Error) -> ModelError {
    const LONGEST: usize = 300;
    let (why, line, column) = (error.to_string(), error.line(), error.column());
    ModelError::new(match why.len() {
        ..=LONGEST => format!("the file is damaged: {why}"),
        _ => format!("the file is damaged: {why:.LONGEST$}... at line {line} column {column}"),
    })
}

fn text(format: &str, content: impl Serialize) -> Result<String, ModelError> {
    let envelope = Envelope {
        format: format.to_owned(),
        version: VERSION,
        content,
    };
    Ok(serde_json::to_string(&envelope).map_err(ModelError::new)? + "\n")
}

fn write(path: &Path, text: &str) -> Result<(), ModelError> {
    draft::write(path, |out| out.write_all(text.as_bytes()))
        .map_err(|error| ModelError::in_file(path, format_args!("cannot write: {error}")))
}
