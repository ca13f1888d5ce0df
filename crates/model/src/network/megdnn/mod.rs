//! MegDNN's trained predictors of cuDNN's convolutions, as networks.

mod pickle;

use std::path::Path;

use super::error::require;
use super::file::{read_bytes, sorted};
use super::input::{Feature, Form, Input};
use super::{Layer, ModelError, Network, NetworkKey, Output, Work};
use pickle::{Global, Id, Object, Pickle};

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

/// Of `f32`, with one or two axes.
struct Array {
    shape: Vec<usize>,
    /// The first axis varies fastest.
    values: Vec<f32>,
}

impl Network {
    /// Reads a MegDNN pickle, or all those in a folder. Each one's key comes from its name, such as
    /// `cudnn6.0-5_2-forward.pickle`. Nothing in them is run.
    ///
    /// # Errors
    /// If there is none, or one has another kind of name or holds anything but such weights.
    #[doc(hidden)]
    pub fn import_megdnn(path: impl AsRef<Path>) -> Result<Vec<Self>, ModelError> {
        let path = path.as_ref();
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            files = (path.read_dir())
                .and_then(|files| files.map(|file| Ok(file?.path())).collect())
                .map_err(|error| ModelError::in_file(path, error))?;
            // macOS leaves hidden companions such as `._name.pickle` in archives.
            let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
            files.retain(|file| {
                file.extension().is_some_and(|own| own == "pickle")
                    && !file.file_name().is_some_and(is_hidden)
                    && file.is_file()
            });
            files.sort();
        }
        if files.is_empty() {
            return Err(ModelError::in_file(path, "the folder has no .pickle files"));
        }
        let read =
            |file: &std::path::PathBuf| import(file).map_err(|e| ModelError::in_file(file, e));
        let networks = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        sorted(&networks).map_err(|error| ModelError::in_file(path, error))?;
        Ok(networks)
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
    let feature = |name: &str| Feature {
        name: name.to_owned(),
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
        features: FEATURES.map(feature).into(),
        work: Work::Convolution,
        inputs: (0..FEATURES.len()).map(input).collect(),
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
    let (mut layers, mut inputs) = (Vec::new(), FEATURES.len());
    for ((&matrix, &vector), number) in matrices.iter().zip(vectors).zip(1..) {
        let (weights, biases) = (pickle.array(matrix, "W")?, pickle.array(vector, "b")?);
        let outputs = biases.values.len();
        require!(
            biases.shape == [outputs] && weights.shape == [outputs, inputs],
            "layer {number} has {inputs} inputs, but weights of shape {:?} and biases of shape {:?}",
            weights.shape,
            biases.shape
        );
        inputs = outputs;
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

impl Pickle<'_> {
    fn field(&self, name: &str) -> Result<Id, ModelError> {
        let Object::Dictionary(items) = &self.objects[self.root] else {
            return Err(ModelError::new("the pickle does not hold a dictionary"));
        };
        let is_named = |pair: &&[Id]| self.objects[pair[0]] == Object::Text(name.as_bytes());
        let value = items.chunks(2).rfind(is_named).map(|pair| pair[1]);
        value.ok_or_else(|| ModelError::new(format_args!("the pickle has no {name:?}")))
    }

    fn sequence(&self, id: Id) -> Option<&[Id]> {
        match &self.objects[id] {
            Object::Sequence(items) => Some(items),
            _ => None,
        }
    }

    /// The arguments and the state of what `wanted` would have made.
    fn made_by(&self, id: Id, wanted: Global) -> Option<(&[Id], &[Id])> {
        match self.objects[id] {
            Object::Call {
                function,
                arguments,
                state,
            } if self.objects[function] == Object::Global(wanted) => {
                Some((self.sequence(arguments)?, self.sequence(state?)?))
            }
            _ => None,
        }
    }

    fn array(&self, id: Id, name: &str) -> Result<Array, ModelError> {
        self.try_array(id).ok_or_else(|| {
            let refusal = format!("{name:?} is not made of whole little-endian float32 arrays");
            ModelError::new(refusal)
        })
    }

    fn try_array(&self, id: Id) -> Option<Array> {
        let (_, &[_, shape, element, by_columns, data]) = self.made_by(id, Global::Reconstruct)?
        else {
            return None;
        };
        let (arguments, state) = self.made_by(element, Global::ElementType)?;
        let parts = [*arguments.first()?, *state.get(1)?, by_columns, data];
        let [
            Object::Text(b"f4"),
            Object::Text(b"<"),
            Object::Bool(by_columns),
            Object::Bytes(data),
        ] = parts.map(|id| &self.objects[id])
        else {
            return None;
        };
        let length = |&id: &Id| match self.objects[id] {
            Object::Integer(length @ 1..) => usize::try_from(length).ok(),
            _ => None,
        };
        let shape: Vec<_> = (self.sequence(shape)?.iter().map(length)).collect::<Option<_>>()?;
        let (rows, columns) = match shape[..] {
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            _ => return None,
        };
        let (words, []) = data.as_chunks::<4>() else {
            return None;
        };
        let value = |index: usize| match by_columns {
            true => f32::from_le_bytes(words[index]),
            false => f32::from_le_bytes(words[index % rows * columns + index / rows]),
        };
        (rows.checked_mul(columns)? == words.len()).then(|| Array {
            values: (0..words.len()).map(value).collect(),
            shape,
        })
    }
}
