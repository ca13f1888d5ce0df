//! Convolution as an operation of the gradient tape.

use anabranch::{Error, Result, Runtime};
use anabranch_grad::Variable;
use ndarray::{Array4, ArrayRefD, Ix4};

use crate::codelets::{Direction, Workload};
use crate::{Convolution, zeros};

impl Convolution {
    /// Convolves two variables, and records that on their tape.
    ///
    /// # Errors
    /// If the shapes do not agree, the variables are of different tapes, or the task fails.
    #[track_caller]
    pub fn record<'t>(
        &self,
        input: &Variable<'t, f32>,
        weights: &Variable<'t, f32>,
    ) -> Result<Variable<'t, f32>> {
        let (tape, settings) = (input.tape(), *self);
        let problem = self.problem(input.shape(), weights.shape())?;
        let (runtime, x, w) = (
            tape.runtime().clone(),
            input.value().clone(),
            weights.value().clone(),
        );
        let workload = Workload::new(problem, runtime.threads());
        let output = self.compute(&runtime, Direction::Forward, workload.clone(), [&x, &w])?;
        tape.record(&[input, weights], output, move |position, gradient| {
            let (direction, operands) = match position {
                0 => (Direction::BackwardData, [gradient, &*w]),
                _ => (Direction::BackwardFilter, [&*x, gradient]),
            };
            let result =
                (settings.for_gradients()).compute(&runtime, direction, workload.clone(), operands);
            result.map(Array4::into_dyn)
        })
    }

    fn compute(
        &self,
        runtime: &Runtime,
        direction: Direction,
        workload: Workload,
        operands: [&ArrayRefD<f32>; 2],
    ) -> Result<Array4<f32>> {
        let blame = |error: Error| error.blaming(workload.caller);
        let mut result = zeros(direction.shapes(&workload.problem)[2]).map_err(blame)?;
        let computed = runtime.flow(|f| {
            let [first, second] = operands.map(|operand| {
                let view = operand.view().into_dimensionality::<Ix4>();
                f.array(view.expect("its shape is the problem's")).read()
            });
            let accesses = (first, second, f.array(&mut result).write());
            self.submit(f, direction, accesses, workload.clone());
            Ok(())
        });
        computed.map(|()| result).map_err(blame)
    }
}
