//! `anabranch.conv`. The package has made the arrays aligned `float32` with four axes, and an output
//! overlaps no input.

use anabranch::{Error, ErrorKind, Result, Runtime};
use anabranch_conv::{Algorithm, Conv2d, Convolution};
use numpy::{PyReadonlyArray4, PyReadwriteArray4};
use pyo3::prelude::*;

use crate::errors;
use crate::interruptible::{self, MOVES, MULTIPLICATIONS};

#[pyclass(frozen, module = "anabranch._native")]
pub struct ConvSettings(Convolution);

#[pyclass(frozen, module = "anabranch._native")]
pub struct ConvLayer {
    layer: Conv2d,
    weights: Vec<usize>,
}

fn detached<T: Send>(
    py: Python<'_>,
    seconds: f64,
    work: impl FnOnce(&Runtime) -> Result<T> + Send,
) -> PyResult<T> {
    interruptible::run(py, seconds, work)?.map_err(exception)
}

/// A guess at the time of any direction, from the shapes of the input, the weights and the output.
fn seconds([input, weights, output]: [&[usize]; 3]) -> f64 {
    let size = |shape: &[usize]| shape.iter().map(|&length| length as f64).product::<f64>();
    size(output) * size(&weights[1..]) / MULTIPLICATIONS + (size(input) + size(output)) / MOVES
}

/// The line that the error names is one of this file, which would only mislead.
fn exception(error: Error) -> PyErr {
    let line = error.location().map(|location| format!("{location}: "));
    let text = error.to_string().replacen(&line.unwrap_or_default(), "", 1);
    let class = match error.kind() {
        ErrorKind::InvalidArgument => "ArgumentError",
        _ if error.task_name().is_some() => "TaskError",
        _ => "Error",
    };
    errors::exception(class, text)
}

#[pyfunction]
pub fn conv_algorithms() -> Vec<&'static str> {
    Algorithm::ALL.iter().map(|each| each.name()).collect()
}

#[pymethods]
impl ConvSettings {
    #[new]
    fn new(
        pairs: [[usize; 2]; 4],
        groups: usize,
        algorithm: Option<&str>,
        workspace_limit: Option<usize>,
    ) -> Self {
        let [stride, dilation, before, after] = pairs;
        let settings = (Convolution::new().stride(stride).dilation(dilation))
            .uneven_padding(before, after)
            .groups(groups)
            .workspace_limit(workspace_limit.unwrap_or(usize::MAX));
        let named = Algorithm::ALL
            .iter()
            .find(|each| Some(each.name()) == algorithm);
        Self(named.map_or(settings, |&named| settings.algorithm(named)))
    }

    fn output_shape(&self, input: Vec<usize>, weights: Vec<usize>) -> PyResult<[usize; 4]> {
        (self.0.output_shape(&input, &weights)).map_err(exception)
    }

    fn run(
        &self,
        direction: &str,
        first: PyReadonlyArray4<'_, f32>,
        second: PyReadonlyArray4<'_, f32>,
        mut out: PyReadwriteArray4<'_, f32>,
    ) -> PyResult<()> {
        let submit = match direction {
            "backward_data" => Convolution::backward_data,
            "backward_filter" => Convolution::backward_filter,
            _ => Convolution::forward,
        };
        let (py, out) = (out.py(), out.as_array_mut());
        let (first, second) = (first.as_array(), second.as_array());
        let seconds = seconds(match direction {
            "backward_data" => [out.shape(), second.shape(), first.shape()],
            "backward_filter" => [first.shape(), out.shape(), second.shape()],
            _ => [first.shape(), second.shape(), out.shape()],
        });
        detached(py, seconds, |runtime| {
            runtime.flow(|f| {
                let (first, second, out) = (f.array(first), f.array(second), f.array(out));
                submit(&self.0, f, (first.read(), second.read(), out.write())).map(drop)
            })
        })
    }
}

#[pymethods]
impl ConvLayer {
    #[new]
    fn new(weights: PyReadonlyArray4<'_, f32>, settings: &ConvSettings) -> PyResult<Self> {
        let weights = weights.as_array();
        Ok(Self {
            layer: Conv2d::new(weights, settings.0).map_err(exception)?,
            weights: weights.shape().to_vec(),
        })
    }

    fn apply(
        &self,
        input: PyReadonlyArray4<'_, f32>,
        mut out: PyReadwriteArray4<'_, f32>,
    ) -> PyResult<()> {
        let (py, input, out) = (input.py(), input.as_array(), out.as_array_mut());
        let seconds = seconds([input.shape(), &self.weights, out.shape()]);
        detached(py, seconds, |runtime| {
            self.layer.apply_into(runtime, input, out)
        })
    }

    fn predict(&self, py: Python<'_>, input: Vec<usize>) -> PyResult<Option<&'static str>> {
        Ok(detached(py, 0.0, |runtime| self.layer.predict(runtime, &input))?.map(Algorithm::name))
    }
}
