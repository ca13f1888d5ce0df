//! A convolution with fixed weights.

use std::sync::{Arc, Mutex, PoisonError};

use anabranch::{DeviceArray, Flow, Read, Result, Runtime, Task, Write};
use ndarray::{Array4, ArrayViewMut4, AsArray, Ix4};

use crate::codelets::{Direction, Tensor, Workload};
use crate::cpu::Weights;
use crate::{Algorithm, Convolution, zeros};

/// A layer: a copy of some weights, and the settings to apply them with.
///
/// Each algorithm wants the weights in a form of its own. A layer makes that form when the algorithm
/// first runs, and keeps it. Its weights also stay on the devices that have used them.
pub struct Conv2d {
    weights: DeviceArray<f32, Ix4>,
    convolution: Convolution,
    prepared: Arc<Prepared>,
}

#[derive(Default)]
pub(crate) struct Prepared([Mutex<Option<Arc<Weights>>>; Algorithm::ALL.len()]);

impl Conv2d {
    /// A layer with `weights` of shape `[K, C / groups, R, S]`.
    ///
    /// # Errors
    /// If no input could suit the weights and the settings, or memory cannot be had.
    #[track_caller]
    pub fn new<'a>(weights: impl AsArray<'a, f32, Ix4>, convolution: Convolution) -> Result<Self> {
        let weights = weights.into();
        convolution.check(weights.shape())?;
        Ok(Self {
            weights: DeviceArray::copy_of(weights)?,
            convolution,
            prepared: Arc::default(),
        })
    }

    /// The shape of the output for an input of this shape.
    ///
    /// # Errors
    /// If the input does not suit the layer.
    #[track_caller]
    pub fn output_shape(&self, input: &[usize]) -> Result<[usize; 4]> {
        self.convolution.output_shape(input, self.weights.shape())
    }

    /// Computes the output.
    ///
    /// # Errors
    /// If the input does not suit the layer, or the task fails.
    #[track_caller]
    pub fn apply<'a>(
        &self,
        runtime: &Runtime,
        input: impl AsArray<'a, f32, Ix4>,
    ) -> Result<Array4<f32>> {
        let input = input.into();
        let mut output = zeros(self.output_shape(input.shape())?)?;
        self.apply_into(runtime, input, &mut output)?;
        Ok(output)
    }

    /// As [`apply`](Self::apply), into an array of the right shape.
    #[track_caller]
    pub fn apply_into<'a, 'b>(
        &self,
        runtime: &Runtime,
        input: impl AsArray<'a, f32, Ix4>,
        output: impl Into<ArrayViewMut4<'b, f32>>,
    ) -> Result {
        let (input, mut output) = (input.into(), output.into());
        let workload = self.workload([input.shape(), output.shape()], runtime.threads())?;
        runtime.flow(|f| {
            let (input, output) = (f.array(input.view()), f.array(output.view_mut()));
            let accesses = (input.read(), f.array(&self.weights).read(), output.write());
            (self.convolution).submit(f, Direction::Forward, accesses, workload);
            Ok(())
        })
    }

    /// Submits a task that computes the output, from `(input.read(), output.write())`.
    ///
    /// # Errors
    /// If the shapes do not agree.
    #[track_caller]
    pub fn forward<'env>(
        &'env self,
        f: &mut Flow<'env>,
        (input, output): (Read<Tensor>, Write<Tensor>),
    ) -> Result<Task> {
        let workload = self.workload([input.shape(), output.shape()], f.threads())?;
        let weights = f.array(&self.weights);
        let accesses = (input, weights.read(), output);
        let task = (self.convolution).submit(f, Direction::Forward, accesses, workload);
        f.release(weights).map(|()| task)
    }

    /// The algorithm that the model expects to be fastest on `runtime`'s CPU, for an input of this
    /// shape. Nothing runs. There is none if the shape is far from all that the model has seen.
    ///
    /// # Errors
    /// If the input does not suit the layer.
    #[track_caller]
    pub fn predict(&self, runtime: &Runtime, input: &[usize]) -> Result<Option<Algorithm>> {
        let workload = self.workload([input, &self.output_shape(input)?], runtime.threads())?;
        Ok(self.convolution.choose(runtime, &workload))
    }

    #[track_caller]
    fn workload(&self, [input, output]: [&[usize]; 2], threads: usize) -> Result<Workload> {
        let problem = (self.convolution).matching([input, self.weights.shape(), output])?;
        Ok(Workload {
            prepared: Some(self.prepared.clone()),
            ..Workload::new(problem, threads)
        })
    }
}

impl Prepared {
    pub fn get(
        &self,
        algorithm: Algorithm,
        prepare: impl FnOnce() -> Result<Weights>,
    ) -> Result<Arc<Weights>> {
        let slot = self.0[algorithm as usize].lock();
        let mut slot = slot.unwrap_or_else(PoisonError::into_inner);
        Ok(match &*slot {
            Some(weights) => weights.clone(),
            None => slot.insert(Arc::new(prepare()?)).clone(),
        })
    }
}

impl std::fmt::Debug for Conv2d {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Conv2d({:?}, {:?})",
            self.weights.shape(),
            self.convolution
        )
    }
}
