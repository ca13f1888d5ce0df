//! MegDNN's trained predictors of cuDNN's convolutions, as networks.

mod arrays;
mod escapes;
mod pickle;

use std::path::{Path, PathBuf};

use super::error::require;
use super::file::{read_bytes, sorted};
use super::input::{Feature, Form, Input};
use super::{Layer, ModelError, Network, NetworkKey, Output, WORK, Work};
use arrays::Array;
use pickle::Pickle;

pub(super) const FEATURES: [&str; 9] = ["n", "c", "h", "w", "k", "r", "s", "pad_h", "pad_w"];
/// Each operation's algorithms, in the order of cuDNN's enumerations.
const ALGORITHMS: [(&str, &str); 3] = [
    (
        "forward",
        "implicit_gemm implicit_precomp_gemm gemm direct fft fft_tiling winograd winograd_nonfused",
    ),
    (
        "backward_data",
        "algo_0 algo_1 fft fft_tiling winograd winograd_nonfused",
    ),
    (
        "backward_filter",
        "algo_0 algo_1 fft algo_3 winograd winograd_nonfused fft_tiling",
    ),
];
/// The published files have 2 KB.
const MOST_BYTES: u64 = 1 << 20;
/// The files say nothing of their errors or their training data, so close rivals are measured.
const SPREAD: f32 = 0.5;

impl Network {
    /// Reads a MegDNN pickle, or all those in a folder. Each one's key comes from its name, such as
    /// `cudnn6.0-5_2-forward.pickle`. Nothing in them is run.
    ///
    /// # Errors
    /// If there is none, or one has another kind of name or holds anything but such weights.
    #[doc(hidden)]
    pub fn import_megdnn(path: impl AsRef<Path>) -> Result<Vec<Self>, ModelError> {
        let path = path.as_ref();
        let read = |file: &PathBuf| import(file).map_err(|e| ModelError::in_file(file, e));
        let files = Self::megdnn_files(path)?;
        let networks = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        sorted(&networks).map_err(|error| ModelError::in_file(path, error))?;
        Ok(networks)
    }

    /// The files that [`Self::import_megdnn`] reads.
    #[doc(hidden)]
    pub fn megdnn_files(path: &Path) -> Result<Vec<PathBuf>, ModelError> {
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            files = (path.read_dir())
                .and_then(|files| files.map(|file| Ok(file?.path())).collect())
                .map_err(|error| ModelError::in_file(path, error))?;
            // macOS leaves hidden companions such as `._name.pickle` in archives.
            let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
            files.retain(|file| {
                file.extension()
                    .is_some_and(|own| own == "pickle" || own == "pkl")
                    && !file.file_name().is_some_and(is_hidden)
                    && file.is_file()
            });
            files.sort();
        }
        if files.is_empty() {
            return Err(ModelError::in_file(path, "the folder has no .pickle files"));
        }
        Ok(files)
    }

    /// Whether it has MegDNN's nine features, from which it counts a convolution's work.
    #[doc(hidden)]
    pub fn has_megdnn_features(&self) -> bool {
        self.work == Work::Convolution
    }
}

fn import(path: &Path) -> Result<Network, ModelError> {
    let bytes = read_bytes(path, MOST_BYTES)?;
    let pickle = pickle::parse(&bytes)?;
    let layers = layers(&pickle)?;
    let (key, algorithms) = key(path).ok_or_else(|| {
        ModelError::new(
            "the name must be like cudnn6.0-5_2-forward.pickle, \
             with forward, backward_data or backward_filter",
        )
    })?;
    // A pickle does not name its inputs. Where they are not the usual ones, the work is a feature.
    let count = layers[0].weights.len() / layers[0].biases.len();
    let (names, work) = if count == FEATURES.len() {
        (FEATURES.map(String::from).into(), Work::Convolution)
    } else {
        let names = (0..count).map(|index| format!("input_{index}"));
        (
            Vec::from_iter(names.chain([WORK.into()])),
            Work::Feature(count),
        )
    };
    let feature = |name| Feature {
        name,
        unit: 1.0,
        reach: 1.0,
    };
    let input = |feature| Input {
        feature,
        form: Form::Raw,
        centre: 0.0,
        scale: 1.0,
    };
    let network = Network {
        key,
        features: names.into_iter().map(feature).collect(),
        work,
        inputs: (0..count).map(input).collect(),
        variants: outputs(&pickle, &layers[layers.len() - 1], algorithms)?,
        members: vec![layers],
    };
    network.check()?;
    Ok(network)
}

fn key(path: &Path) -> Option<(NetworkKey, &'static str)> {
    let name = path.file_stem()?.to_str()?.strip_prefix("cudnn")?;
    let [version, capability, kind] = *name.split('-').collect::<Vec<_>>() else {
        return None;
    };
    let dotted = |text: &str| {
        let (major, minor) = text.split_once(['.', '_'])?;
        let (major, minor) = (major.parse::<u16>().ok()?, minor.parse::<u16>().ok()?);
        Some(format!("{major}.{minor}"))
    };
    let (operation, algorithms) = ALGORITHMS.into_iter().find(|known| known.0 == kind)?;
    let key = NetworkKey {
        library: format!("cudnn {}", dotted(version)?),
        device: format!("cuda {}", dotted(capability)?),
        operation: operation.to_owned(),
    };
    Some((key, algorithms))
}

/// There is at least one, and its weights fill its shape.
fn layers(pickle: &Pickle<'_>) -> Result<Vec<Layer>, ModelError> {
    let list = |name| {
        let items = pickle.sequence(pickle.field(name)?);
        items.ok_or_else(|| ModelError::new(format_args!("{name:?} is not a list")))
    };
    let (matrices, vectors) = (list("W")?, list("b")?);
    require!(
        matrices.len() == vectors.len() && (1..=16).contains(&matrices.len()),
        "\"W\" and \"b\" must have one length, from 1 to 16"
    );
    let (mut layers, mut width) = (Vec::new(), None);
    for ((&matrix, &vector), number) in matrices.iter().zip(vectors).zip(1..) {
        let (weights, biases) = (pickle.array(matrix, "W")?, pickle.array(vector, "b")?);
        let outputs = biases.values.len();
        let inputs = (width.replace(outputs)).unwrap_or(weights.shape[weights.shape.len() - 1]);
        require!(
            biases.shape == [outputs] && weights.shape == [outputs, inputs],
            "layer {number} has {inputs} inputs, but weights of shape {:?} and biases of shape {:?}",
            weights.shape,
            biases.shape
        );
        layers.push(Layer {
            weights: weights.values,
            biases: biases.values,
        });
    }
    Ok(layers)
}

fn outputs(pickle: &Pickle<'_>, last: &Layer, names: &str) -> Result<Vec<Output>, ModelError> {
    let count = last.biases.len();
    let vector = |name| {
        let Array { shape, values } = pickle.array(pickle.field(name)?, name)?;
        require!(
            shape == [count],
            "{name:?} has shape {shape:?}, but there are {count} outputs"
        );
        Ok(values)
    };
    let (rates, gains, mut names) = (vector("alpha")?, vector("beta")?, names.split(' '));
    let output = |index: usize| {
        // Weight decay has left next to nothing of an output that had no data.
        let weights = last.weights.iter().skip(index).step_by(count);
        let is_trained = weights
            .chain([&last.biases[index]])
            .any(|w| w.abs() > 1e-20);
        Output {
            name: (names.next()).map_or_else(|| format!("output_{index}"), str::to_owned),
            gain: gains[index],
            rate: rates[index],
            spread: is_trained.then_some(SPREAD),
            ranges: Vec::new(),
        }
    };
    Ok((0..count).map(output).collect())
}
