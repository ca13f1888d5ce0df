//! Recording operations, and walking back over them.

use std::cell::RefCell;
use std::panic::Location;
use std::path::Path;

use anabranch::ranks::{Communicator, Op, Shard};
use anabranch::{Error, Result, Runtime};
use ndarray::{ArcArray, Array, ArrayD, ArrayRefD, Dimension, IxDyn};

use crate::{Real, Variable, expect_room, mistake, require_room};

/// What the ranks' losses mean. There is no default, since the wrong one trains wrongly in silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// All ranks compute the same number, and that is the loss. A gathered or all-reduced array is one
    /// value, with the same gradient on every rank.
    Shared,
    /// Each rank has a loss of its own, and the gradients are those of their sum.
    Summed,
}

/// From an input's position and the result's gradient to that input's gradient.
pub(crate) type Pullback<E> = Box<dyn Fn(usize, &ArrayRefD<E>) -> Result<ArrayD<E>>>;

pub(crate) struct Step<E> {
    shape: IxDyn,
    /// The step of each input that is not a constant.
    inputs: Vec<Option<usize>>,
    pullback: Pullback<E>,
    /// The ranks that all have to run the pullback if one does.
    together: Option<Communicator>,
    location: &'static Location<'static>,
}

/// A record of one rank's operations on [`Variable`]s. It keeps their values, so use a new one for
/// each step of training.
pub struct Tape<E> {
    pub(crate) runtime: Runtime,
    pub(crate) loss: Loss,
    steps: RefCell<Vec<Step<E>>>,
}

impl<E: Real> Tape<E> {
    /// An empty tape, whose matrix products run on `runtime`.
    pub fn new(runtime: &Runtime, loss: Loss) -> Self {
        Self {
            runtime: runtime.clone(),
            loss,
            steps: RefCell::default(),
        }
    }

    /// Where its operations run.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A value whose gradient is not wanted.
    pub fn constant<D: Dimension>(&self, value: impl Into<ArcArray<E, D>>) -> Variable<'_, E> {
        Variable {
            tape: self,
            step: None,
            value: value.into().into_dyn(),
            meta_shape: None,
        }
    }

    /// A value whose gradient can be asked for.
    #[track_caller]
    pub fn watch<D: Dimension>(&self, value: impl Into<ArcArray<E, D>>) -> Variable<'_, E> {
        let pullback = Box::new(|_, gradient: &ArrayRefD<E>| Ok(gradient.to_owned()));
        self.push(self.constant(value), Vec::new(), pullback, None)
    }

    /// As [`watch`](Self::watch), for a shard. Its gradient has the shape of its piece.
    #[track_caller]
    pub fn watch_shard<D: Dimension>(&self, shard: &Shard<E, D>) -> Variable<'_, E> {
        expect_room::<E>(shard.view().len());
        Variable {
            meta_shape: Some(shard.meta_shape().to_vec()),
            ..self.watch(shard.view().to_owned())
        }
    }

    /// Adds an operation that computed `result` from `inputs`.
    ///
    /// `pullback(i, gradient)` turns the result's gradient into that of `inputs[i]`. It is not called
    /// for constants.
    ///
    /// # Errors
    /// If an input is of another tape.
    #[track_caller]
    pub fn record<D: Dimension>(
        &self,
        inputs: &[&Variable<'_, E>],
        result: Array<E, D>,
        pullback: impl Fn(usize, &ArrayRefD<E>) -> Result<ArrayD<E>> + 'static,
    ) -> Result<Variable<'_, E>> {
        self.check_owns(inputs)?;
        Ok(self.derive(inputs, result.into_dyn().into(), Box::new(pullback)))
    }

    /// The gradient of `loss` for each of `sources`. It is zero for one that `loss` does not use.
    ///
    /// If the tape holds collectives, all their ranks have to call this.
    ///
    /// # Errors
    /// If `loss` is not one number, a source is a constant or of another tape, or a pullback fails.
    #[track_caller]
    pub fn gradient(
        &self,
        loss: &Variable<'_, E>,
        sources: &[&Variable<'_, E>],
    ) -> Result<Vec<ArrayD<E>>> {
        self.check_owns(&[&[loss], sources].concat())?;
        if loss.value.len() != 1 {
            let shape = loss.shape();
            return Err(mistake(format!(
                "the loss has the shape {shape:?}, but must be one number"
            )));
        }
        let Some(wanted) = sources
            .iter()
            .map(|source| source.step)
            .collect::<Option<Vec<_>>>()
        else {
            return Err(mistake("a constant has no gradient: watch it instead"));
        };
        let steps = self.steps.borrow();
        let mut gradients = vec![None; steps.len()];
        let mut is_wanted = vec![false; steps.len()];
        wanted.iter().for_each(|&step| is_wanted[step] = true);
        if let Some(last) = loss.step {
            gradients[last] = Some(ArrayD::ones(loss.shape()));
        }
        for (index, step) in steps.iter().enumerate().rev() {
            let (earlier, later) = gradients.split_at_mut(index);
            let pulled = step.pull_back(&mut later[0], earlier, &steps);
            pulled.map_err(|error| step.blame(error))?;
            later[0].take_if(|_| !is_wanted[index]);
        }
        let mut found = Vec::new();
        for step in wanted {
            let shape = &steps[step].shape;
            require_room::<E>(shape.size())?;
            found.push((gradients[step].clone()).unwrap_or_else(|| ArrayD::zeros(shape.clone())));
        }
        Ok(found)
    }

    #[track_caller]
    fn check_owns(&self, variables: &[&Variable<'_, E>]) -> Result {
        match variables
            .iter()
            .all(|variable| std::ptr::eq(variable.tape, self))
        {
            true => Ok(()),
            false => Err(mistake("a variable belongs to another tape")),
        }
    }

    /// Whether a variable was given to the tape, and not computed.
    pub(crate) fn is_source(&self, variable: &Variable<'_, E>) -> bool {
        (variable.step).is_none_or(|step| self.steps.borrow()[step].inputs.is_empty())
    }

    /// What is computed from constants is one.
    #[track_caller]
    pub(crate) fn derive(
        &self,
        inputs: &[&Variable<'_, E>],
        result: ArcArray<E, IxDyn>,
        pullback: Pullback<E>,
    ) -> Variable<'_, E> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.step).collect();
        match inputs.iter().all(Option::is_none) {
            true => self.constant(result),
            false => self.push(self.constant(result), inputs, pullback, None),
        }
    }

    #[track_caller]
    pub(crate) fn push<'t>(
        &self,
        result: Variable<'t, E>,
        inputs: Vec<Option<usize>>,
        pullback: Pullback<E>,
        together: Option<Communicator>,
    ) -> Variable<'t, E> {
        let mut steps = self.steps.borrow_mut();
        steps.push(Step {
            shape: result.value.raw_dim(),
            inputs,
            pullback,
            together,
            location: Location::caller(),
        });
        let step = Some(steps.len() - 1);
        Variable { step, ..result }
    }
}

impl<E: Real> Step<E> {
    /// The program's line for an error of ours is the one that recorded the step.
    fn blame(&self, error: Error) -> Error {
        let folder = Path::new(file!()).parent();
        match error.location() {
            Some(line) if Path::new(line.file()).parent() == folder => error.blaming(self.location),
            _ => error,
        }
    }

    /// Adds to the gradients of the inputs. `None` stands for zeros.
    fn pull_back(
        &self,
        gradient: &mut Option<ArrayD<E>>,
        earlier: &mut [Option<ArrayD<E>>],
        steps: &[Self],
    ) -> Result {
        // This rank's loss may not use the result, while another's does.
        if let Some(ranks) = &self.together
            && ranks.all_reduce_scalar(gradient.is_some(), Op::Or)?
        {
            require_room::<E>(self.shape.size())?;
            gradient.get_or_insert_with(|| ArrayD::zeros(self.shape.clone()));
        }
        let Some(gradient) = gradient else {
            return Ok(());
        };
        for (position, &input) in self.inputs.iter().enumerate() {
            if input.is_none() && self.together.is_none() {
                continue;
            }
            require_room::<E>(input.map_or(0, |input| steps[input].shape.size()))?;
            let (term, Some(input)) = ((self.pullback)(position, gradient)?, input) else {
                continue;
            };
            let (found, expected) = (term.shape(), steps[input].shape.slice());
            if found != expected {
                return Err(Error::other(format!(
                    "{}: the gradient of input {position} has the shape {found:?}, but must have \
                     {expected:?}",
                    self.location
                )));
            }
            match &mut earlier[input] {
                Some(sum) => *sum += &term,
                none => *none = Some(term),
            }
        }
        Ok(())
    }
}

impl<E> std::fmt::Debug for Tape<E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Tape({:?}, {} steps)",
            self.loss,
            self.steps.borrow().len()
        )
    }
}
